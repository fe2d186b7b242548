//! The overlay's lowest layer, which gives every listed folder its recorded names and order.
//!
//! An overlay lists a folder in the order of its lowest layer, and a tmpfs lists by time of creation.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bstr::BStr;
use rayon::prelude::*;
use rustix::fs::{Dir, FileType, Mode, OFlags, mkdirat, mknodat, openat, symlinkat};
use rustix::io::{Errno, Result};

use super::unpack::make_whiteout;
use crate::model::{Listed, ListedKind, Node, Tree, path};

pub const FOLDER: &str = "order";
/// The target of a link that was only listed.
pub const UNKNOWN_TARGET: &str = "not-recorded";
const FOLDER_MODE: Mode = Mode::from_bits_truncate(0o755);

pub fn lay_out(memory: BorrowedFd, files: &Tree) -> Result<()> {
    let newest_first = lists_newest_first(memory)?;
    mkdirat(memory, FOLDER, FOLDER_MODE)?;
    let layer = open_folder(memory, FOLDER.as_bytes())?;
    let mut listed: Vec<_> = files
        .iter()
        .filter(|(_, entry)| entry.is_dir())
        .filter_map(|(dir, entry)| Some((dir, entry.order.as_ref()?)))
        .collect();
    // A folder has to take its place among its siblings before it is filled.
    let depth = |dir: &[u8]| path::ancestors(dir).count();
    listed.sort_by_cached_key(|(dir, _)| depth(dir));
    for level in listed.chunk_by(|a, b| depth(a.0) == depth(b.0)) {
        level.par_iter().try_for_each(|(dir, order)| {
            let folder = reach(layer.as_fd(), BStr::new(dir))?;
            let place = |listed: &Listed| {
                stand_in(folder.as_fd(), listed, files.get(&path::join(dir, &listed.0)).map(|entry| &entry.node))
            };
            if newest_first { order.iter().rev().try_for_each(place) } else { order.iter().try_for_each(place) }
        })?;
    }
    Ok(())
}

/// A name that the run only saw listed is there but cannot be read. One that the run made holds its
/// place as a whiteout until the replay makes it again.
fn stand_in(folder: BorrowedFd, Listed(name, kind): &Listed, known: Option<&Node>) -> Result<()> {
    let name = name.as_slice();
    let made = match (known, kind) {
        (Some(Node::Absent | Node::Withheld), _) => make_whiteout(folder, name),
        (Some(Node::Dir), _) | (None, ListedKind::Dir) => mkdirat(folder, name, FOLDER_MODE),
        (None, ListedKind::Link) => symlinkat(UNKNOWN_TARGET, folder, name),
        (None, ListedKind::Other) => mknodat(folder, name, FileType::Socket, Mode::empty(), 0),
        _ => mknodat(folder, name, FileType::RegularFile, Mode::empty(), 0),
    };
    or_existing(made)
}

fn reach(layer: BorrowedFd, dir: &BStr) -> Result<OwnedFd> {
    match open_folder(layer, path::relative(dir)) {
        Err(Errno::NOENT) => {
            let parent = reach(layer, path::parent(dir).ok_or(Errno::NOENT)?)?;
            or_existing(mkdirat(&parent, &**path::name(dir), FOLDER_MODE))?;
            open_folder(parent.as_fd(), path::name(dir))
        }
        result => result,
    }
}

fn or_existing(result: Result<()>) -> Result<()> {
    if result == Err(Errno::EXIST) { Ok(()) } else { result }
}

fn open_folder(parent: BorrowedFd, name: &[u8]) -> Result<OwnedFd> {
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

/// It depends on the kernel's version.
fn lists_newest_first(memory: BorrowedFd) -> Result<bool> {
    for name in ["probe", "probe/older", "probe/newer"] {
        mkdirat(memory, name, FOLDER_MODE)?;
    }
    let names = Dir::new(open_folder(memory, b"probe")?)?.collect::<Result<Vec<_>>>()?;
    Ok(names.last().is_some_and(|last| last.file_name() == c"older"))
}
