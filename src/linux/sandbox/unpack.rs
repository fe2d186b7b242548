//! Lays a tree out as real files.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::BorrowedFd;

use bstr::{BStr, ByteSlice};
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use crate::error::{Context, Result};
use crate::model::path::{self, relative};
use crate::model::{Entry, Node};
use crate::store::Staging;

/// A larger file that the run did not read takes no space.
const LARGEST_ALLOCATED_OUTLINE: u64 = 1 << 16;

/// Whether unpacking it makes anything.
pub fn is_there(entry: &Entry) -> bool {
    !matches!(entry.node, Node::Absent | Node::Withheld | Node::Device)
}

/// Whether the two unpack to the same.
pub fn alike(a: &Entry, b: &Entry) -> bool {
    (&a.node, a.mode, a.mtime, a.denied) == (&b.node, b.mode, b.mtime, b.denied)
}

/// Writes these entries, and the folders above them, into a folder that has at most those folders. Every file is
/// a copy of its own, and links come last, so that nothing is ever written through one.
pub fn unpack(target: BorrowedFd, entries: &BTreeMap<&BStr, &Entry>, staging: &Staging) -> Result<()> {
    unpack_with(target, entries, staging, || Ok(()))
}

/// `while_writable` is called when the folders exist and do not have their own modes yet.
pub fn unpack_with(
    target: BorrowedFd,
    entries: &BTreeMap<&BStr, &Entry>,
    staging: &Staging,
    while_writable: impl FnOnce() -> Result<(), Errno>,
) -> Result<()> {
    let folders = make_folders(target, entries)?;
    while_writable()?;
    let is_second_name = |entry: &Entry| {
        let first = entry.same_as.as_ref().and_then(|first| entries.get(first.as_bstr()));
        first.is_some_and(|first| first.node == entry.node && first.same_as.is_none())
    };
    let (links, files): (Vec<_>, Vec<_>) =
        entries.iter().partition(|(_, entry)| matches!(entry.node, Node::Link(_)) || is_second_name(entry));
    let failed = |path: &BStr| format!("cannot write {}", path::text(path));
    files
        .into_par_iter()
        .try_for_each(|(path, entry)| make_file(target, path, entry, staging).with_context(|| failed(path)))?;
    links.into_iter().try_for_each(|(path, entry)| make_link(target, path, entry).with_context(|| failed(path)))?;
    for (path, entry) in folders.into_iter().rev() {
        if let Some(entry) = entry {
            set_time(target, path, entry)?;
            rustix::fs::chmodat(target, relative(path), mode(entry), AtFlags::empty())?;
        }
    }
    Ok(())
}

fn make_folders<'a>(
    target: BorrowedFd,
    entries: &BTreeMap<&'a BStr, &'a Entry>,
) -> Result<BTreeMap<&'a BStr, Option<&'a Entry>>> {
    let mut folders = BTreeMap::new();
    for (path, entry) in entries.iter().filter(|(_, entry)| entry.exists()) {
        for folder in path::ancestors(path) {
            if folders.contains_key(folder) {
                break;
            }
            folders.insert(folder, None);
        }
        if entry.is_dir() {
            folders.insert(*path, Some(*entry));
        }
    }
    for folder in folders.keys().filter(|folder| **folder != "/") {
        let is_folder = || {
            let found = rustix::fs::statat(target, relative(folder), AtFlags::SYMLINK_NOFOLLOW);
            found.is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::Directory)
        };
        match rustix::fs::mkdirat(target, relative(folder), Mode::from_bits_truncate(0o755)) {
            Err(Errno::EXIST) if is_folder() => {}
            made => made.with_context(|| format!("cannot make the folder {}", path::text(folder)))?,
        }
    }
    Ok(folders)
}

fn make_file(target: BorrowedFd, path: &BStr, entry: &Entry, staging: &Staging) -> Result<()> {
    let create = || {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        rustix::fs::openat(target, relative(path), flags, Mode::RUSR | Mode::WUSR).map(File::from)
    };
    let special = |kind| rustix::fs::mknodat(target, relative(path), kind, Mode::empty(), 0);
    match entry.node {
        Node::File(content) => staging.unpack(content, &create()?)?,
        Node::Sparse(ref sparse) => staging.unpack_sparse(sparse, &create()?)?,
        Node::Outline(size) => {
            let file = create()?;
            file.set_len(size)?;
            if size <= LARGEST_ALLOCATED_OUTLINE {
                // Only `ls -l` and `du` could tell, so a file system that cannot do it is no failure.
                let _ = rustix::fs::fallocate(file, rustix::fs::FallocateFlags::empty(), 0, size);
            }
        }
        Node::Fifo => special(FileType::Fifo)?,
        Node::Socket => special(FileType::Socket)?,
        Node::Dir | Node::Link(_) | Node::Withheld | Node::Device | Node::Absent => return Ok(()),
    }
    rustix::fs::chmodat(target, relative(path), mode(entry), AtFlags::empty())?;
    Ok(set_time(target, path, entry)?)
}

fn make_link(target: BorrowedFd, path: &BStr, entry: &Entry) -> rustix::io::Result<()> {
    match (&entry.node, &entry.same_as) {
        (Node::Link(to), _) => rustix::fs::symlinkat(to.as_slice(), target, relative(path))?,
        (Node::Withheld, _) | (_, None) => return Ok(()),
        (_, Some(first)) => rustix::fs::linkat(target, relative(first), target, relative(path), AtFlags::empty())?,
    }
    set_time(target, path, entry)
}

/// Everything belongs to one user here, so a right that the run was refused is taken from the owner.
/// A stranger's file never becomes setuid.
fn mode(entry: &Entry) -> Mode {
    let kept = if entry.is_dir() { 0o3777 } else { 0o777 };
    Mode::from_bits_truncate(entry.mode & kept & !(entry.denied << 6))
}

fn set_time(target: BorrowedFd, path: &BStr, entry: &Entry) -> rustix::io::Result<()> {
    let time =
        Timespec { tv_sec: entry.mtime.div_euclid(1_000_000_000), tv_nsec: entry.mtime.rem_euclid(1_000_000_000) };
    let times = Timestamps { last_access: time, last_modification: time };
    rustix::fs::utimensat(target, relative(path), &times, AtFlags::SYMLINK_NOFOLLOW)
}

/// In an overlay, this hides the same name in the layers below.
pub fn make_whiteout(dir: BorrowedFd, name: &[u8]) -> Result<(), Errno> {
    rustix::fs::mknodat(dir, name, FileType::CharacterDevice, Mode::empty(), 0)
}
