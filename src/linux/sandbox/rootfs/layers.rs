//! Lays an image's layers over each other in one folder. Nothing is ever written outside it.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use tar::EntryType;

use crate::error::{Error, Result};
use crate::linux::process::removal::remove_any;
use crate::model::path::{self, as_path};
use crate::text::size;

const MOST_BYTES: u64 = 200_000_000_000;
const MOST_ENTRIES: u64 = 5_000_000;
const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

pub struct Unpacker<'a> {
    root: &'a Path,
    bytes: u64,
    entries: u64,
    /// Their modes and dates are set last, since writing into a folder needs the one and moves the other.
    folders: BTreeMap<BString, (u32, i64)>,
}

/// Where `inner` leads for a program whose root is `root`, with no link left in it.
pub fn resolve(root: &Path, inner: &[u8]) -> Result<BString> {
    path::resolve(inner, |place| Some(path::of(&fs::read_link(real(root, place)).ok()?).into()))
        .ok_or_else(|| Error::new(format!("the links at {} form a loop", path::text(inner))))
}

pub fn real(root: &Path, inner: &[u8]) -> PathBuf {
    root.join(as_path(path::relative(inner)))
}

impl<'a> Unpacker<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self { root, bytes: 0, entries: 0, folders: BTreeMap::new() }
    }

    pub fn add(&mut self, layer: &mut dyn Read) -> Result<()> {
        // With the folders above them. A whiteout hides only what lower layers have.
        let mut own = HashSet::<BString>::new();
        for entry in tar::Archive::new(layer).entries()? {
            let mut entry = entry?;
            let place = self.place_of(&entry.path_bytes())?;
            self.count(entry.size())?;
            let (name, folder) = (path::name(&place), path::parent(&place).unwrap_or(b"/".as_bstr()));
            match name.strip_prefix(WHITEOUT) {
                Some(_) if name == OPAQUE => self.hide_below(folder, &own)?,
                Some(b"" | b"." | b"..") => return Err(climbs_out(&place)),
                Some(hidden) if own.contains(&path::join(folder, hidden)) => {
                    self.hide_below(&path::join(folder, hidden), &own)?
                }
                Some(hidden) => remove_any(&real(self.root, &path::join(folder, hidden)))?,
                None => {
                    self.put(&place, &mut entry).map_err(|error| error.during(&place))?;
                    own.extend(path::ancestors(&place).map(Into::into).chain([place.clone()]));
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        for (folder, (mode, date)) in self.folders.iter().rev() {
            let place = real(self.root, folder);
            // A later layer may have put a link there, or above it.
            if resolve(self.root, folder).is_ok_and(|found| found == *folder) && place.is_dir() {
                fs::set_permissions(&place, Permissions::from_mode(*mode))?;
                set_date(&place, *date)?;
            }
        }
        Ok(())
    }

    /// Its folder is resolved, and its own name is not.
    fn place_of(&self, name: &[u8]) -> Result<BString> {
        let depth = |depth: usize, part: &[u8]| match part {
            b".." => depth.checked_sub(1),
            _ => Some(depth + usize::from(!matches!(part, b"" | b"."))),
        };
        name.split_str("/").try_fold(0, depth).ok_or_else(|| climbs_out(name))?;
        let inner = path::absolute(b"/", name);
        match path::parent(&inner) {
            Some(folder) => Ok(path::join(&resolve(self.root, folder)?, path::name(&inner))),
            None => Ok(inner),
        }
    }

    fn count(&mut self, bytes: u64) -> Result<()> {
        (self.bytes, self.entries) = (self.bytes.saturating_add(bytes), self.entries + 1);
        if self.bytes > MOST_BYTES || self.entries > MOST_ENTRIES {
            return Err(Error::new(format!("it unpacks to more than {} or {MOST_ENTRIES} files", size(MOST_BYTES))));
        }
        Ok(())
    }

    fn hide_below(&self, folder: &[u8], own: &HashSet<BString>) -> Result<()> {
        let mut ahead = vec![BString::from(folder)];
        while let Some(folder) = ahead.pop() {
            let place = real(self.root, &folder);
            for found in fs::read_dir(&place).into_iter().flatten().filter(|_| !place.is_symlink()) {
                let name = path::join(&folder, path::of(&found?.file_name()));
                if own.contains(&name) { ahead.push(name) } else { remove_any(&real(self.root, &name))? }
            }
        }
        Ok(())
    }

    /// Its owner may do all that root could, and nothing is setuid. The sandbox has its own devices.
    fn put(&mut self, inner: &BString, entry: &mut tar::Entry<&mut dyn Read>) -> Result<()> {
        let (place, header) = (real(self.root, inner), entry.header());
        let (kind, mode, date) = (header.entry_type(), header.mode()? & 0o1777, header.mtime()?.min(1 << 33) as i64);
        if kind == EntryType::Directory && place.is_dir() && !place.is_symlink() {
            self.folders.insert(inner.clone(), (mode | 0o700, date));
            return Ok(());
        }
        let Some(folder) = path::parent(inner).filter(|_| kind != EntryType::XGlobalHeader) else { return Ok(()) };
        let target = entry.link_name_bytes().map(|target| BString::from(&*target)).unwrap_or_default();
        let first = (kind == EntryType::Link).then(|| self.place_of(&target)).transpose()?;
        if first.as_ref() == Some(inner) {
            return Ok(());
        }
        fs::create_dir_all(real(self.root, folder))?;
        remove_any(&place)?;
        match (kind, first) {
            (_, Some(first)) => return Ok(fs::hard_link(real(self.root, &first), &place)?),
            (EntryType::Directory, _) => {
                self.folders.insert(inner.clone(), (mode | 0o700, date));
                fs::create_dir(&place)?;
            }
            (EntryType::Symlink, _) => symlink(as_path(&target), &place)?,
            (EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse, _) => {
                let mut file = File::create_new(&place)?;
                io::copy(entry, &mut file)?;
                file.set_permissions(Permissions::from_mode(mode | 0o600))?;
            }
            _ => return Ok(()),
        }
        Ok(set_date(&place, date)?)
    }
}

fn set_date(place: &Path, seconds: i64) -> rustix::io::Result<()> {
    let date = Timespec { tv_sec: seconds, tv_nsec: 0 };
    rustix::fs::utimensat(
        CWD,
        place,
        &Timestamps { last_access: date, last_modification: date },
        AtFlags::SYMLINK_NOFOLLOW,
    )
}

fn climbs_out(name: &[u8]) -> Error {
    Error::new(format!("the name {:?} leads out of the image", name.as_bstr())).with_hint("do not trust this image")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each item is `NAME`, `NAME/`, `NAME -> LINK` or `NAME = HARD LINK`. A file holds its own name.
    fn layer(items: &[&str]) -> Vec<u8> {
        let mut archive = tar::Builder::new(Vec::new());
        for item in items {
            let (name, kind, target) = match item.split(' ').collect::<Vec<_>>()[..] {
                [name, "->", target] => (name, EntryType::Symlink, target),
                [name, "=", target] => (name, EntryType::Link, target),
                _ => (*item, if item.ends_with('/') { EntryType::Directory } else { EntryType::Regular }, ""),
            };
            let (mut header, content) = (tar::Header::new_old(), if kind == EntryType::Regular { name } else { "" });
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(kind);
            header.set_size(content.len() as u64);
            header.set_mode(0o4500);
            header.set_mtime(7);
            header.set_cksum();
            archive.append(&header, content.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap()
    }

    /// All that lies in the folder around the root.
    fn unpacked(layers: &[&[&str]]) -> Result<String> {
        let around = tempfile::tempdir().unwrap();
        let root = around.path().join("root");
        fs::create_dir(&root).unwrap();
        fs::write(around.path().join("outside"), "").unwrap();
        let mut unpacker = Unpacker::new(&root);
        layers.iter().try_for_each(|items| unpacker.add(&mut &layer(items)[..]))?;
        unpacker.finish()?;
        let listing = "find . ! -type d -printf '%P:%n:%m ' | xargs -n1 | sort | xargs";
        let found = std::process::Command::new("sh").args(["-c", listing]).current_dir(&around).output().unwrap();
        Ok(found.stdout.trim().to_str_lossy().replace("outside:1:644 ", "").replace("root/", ""))
    }

    #[test]
    fn whiteouts_hide_what_lies_below_and_hard_links_stay_one_file() {
        let lower = ["a/", "a/old", "a/deep/old", "gone/x", "kept", "twin = kept"];
        let upper = ["a/deep/new", "a/.wh..wh..opq", ".wh.gone"];
        assert_eq!(unpacked(&[&lower, &upper]).unwrap(), "a/deep/new:1:700 kept:2:700 twin:2:700");
    }

    #[test]
    fn links_lead_nowhere_but_into_the_image() {
        let links = ["up -> ../..", "top -> /", "up/one", "top/two", "up/.wh.outside"];
        assert_eq!(unpacked(&[&links]).unwrap(), "one:1:700 top:1:777 two:1:700 up:1:777");
        for item in ["../x", "a/../../x", "x = ../outside", ".wh...", "a/.wh."] {
            assert!(unpacked(&[&[item]]).unwrap_err().to_string().contains("leads out of the image"), "{item}");
        }
        assert!(unpacked(&[&["up -> ..", "x = up/outside"]]).is_err());
    }
}
