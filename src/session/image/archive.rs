//! The files of an image on this machine: an OCI layout, or an archive of one or of what `docker save` writes.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use bstr::BString;

use crate::error::{Context, Error, Result};
use crate::model::path;
use crate::store::Staging;
use crate::store::pack::Range;

/// An image has a few for each layer.
const MOST_MEMBERS: usize = 100_000;

pub enum Archive {
    Folder(PathBuf),
    Tar { file: File, members: HashMap<BString, Member> },
}

pub enum Member {
    /// Its offset and size.
    File(u64, u64),
    /// `docker save` stores a layer that comes twice only once.
    Link(BString),
}

/// Layers and archives are plain, or packed by gzip or zstd.
pub fn unpacked<'a>(content: impl Read + 'a) -> Result<(Box<dyn Read + 'a>, bool)> {
    let mut content = BufReader::with_capacity(128 << 10, content);
    Ok(match content.fill_buf()? {
        [0x1f, 0x8b, ..] => (Box::new(flate2::bufread::MultiGzDecoder::new(content)), true),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => (Box::new(zstd::Decoder::with_buffer(content)?), true),
        _ => (Box::new(content), false),
    })
}

impl Archive {
    pub fn of_file(place: &Path, staging: &Staging) -> Result<Self> {
        let mut file = File::open(place)?;
        if let (mut content, true) = unpacked(File::open(place)?)? {
            file = staging.scratch_file()?;
            io::copy(&mut content, &mut file).context("cannot unpack it")?;
            io::Seek::rewind(&mut file)?;
        }
        let mut members = HashMap::new();
        for entry in tar::Archive::new(&file).entries_with_seek()?.take(MOST_MEMBERS) {
            let entry = entry.map_err(|_| not_an_image())?;
            let name = path::absolute(b"/", &entry.path_bytes());
            let member = match entry.link_name_bytes() {
                Some(target) if entry.header().entry_type().is_hard_link() => {
                    Member::Link(path::absolute(b"/", &target))
                }
                Some(target) => Member::Link(path::absolute(path::parent(&name).unwrap_or_default(), &target)),
                None => Member::File(entry.raw_file_position(), entry.size()),
            };
            members.insert(name, member);
        }
        Ok(Self::Tar { file, members })
    }

    /// `None` if it has no such file.
    pub fn open(&self, name: &str) -> Option<Box<dyn Read + '_>> {
        let name = path::absolute(b"/", name.as_bytes());
        match self {
            Self::Folder(folder) => {
                let file = Some(folder.join(path::as_path(path::relative(&name)))).filter(|file| file.is_file())?;
                Some(Box::new(File::open(file).ok()?))
            }
            Self::Tar { file, members } => {
                let member = match members.get(&name)? {
                    Member::Link(target) => members.get(target)?,
                    member => member,
                };
                let Member::File(offset, size) = *member else { return None };
                Some(Box::new(Range::new(file, offset, size)))
            }
        }
    }
}

pub fn not_an_image() -> Error {
    Error::new("it is not a whole image").with_hint(
        "name an archive of `docker save`, an OCI archive or layout, an unpacked folder, or docker://HOST/NAME:TAG; \
         `apptainer build --sandbox` unpacks a .sif file",
    )
}
