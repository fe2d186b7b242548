//! Unlinked files in which staged objects wait for a commit.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, fstatvfs, linkat};
use rustix::io::Errno;
use tempfile::TempPath;

use super::layout::{Layout, TEMPORARY};
use super::pack::Packed;
use crate::error::Result;

/// This much of a disk is left free, or a sixteenth of a small one: an experiment may be writing there too.
const SPARED: u64 = 64 << 20;
/// On a network file system, asking for the free space takes too long to do it for each small object.
const BETWEEN_LOOKS: u64 = 256 << 10;

/// Frames of large objects. One writer at a time has it, and appends.
pub struct Spool {
    pub file: Arc<File>,
    pub end: u64,
    pub table: Vec<Packed>,
}

impl Spool {
    pub fn new(layout: &Layout) -> Result<Self> {
        Ok(Self { file: Arc::new(layout.unlinked_file()?), end: 0, table: Vec::new() })
    }

    /// Returns the frame's offset.
    pub fn append(&mut self, frame: &[u8]) -> Result<u64> {
        let (offset, length) = (self.end, frame.len() as u64);
        check_room(&self.file, offset, length)?;
        self.file.write_all_at(frame, offset)?;
        self.end += length;
        Ok(offset)
    }

    /// Gives the file a name, so that it can become a pack without being copied. Not every file system can.
    pub fn link(&self, layout: &Layout) -> Option<TempPath> {
        let source = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |path: &std::path::Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
        let linked = tempfile::Builder::new().make_in(layout.root().join(TEMPORARY), link);
        linked.ok().map(|linked| linked.into_temp_path())
    }
}

/// Small objects, uncompressed: a commit groups them in the order in which they will be read.
#[derive(Default)]
pub struct Heap {
    file: Option<Arc<File>>,
    /// Of the file.
    end: u64,
    /// What follows that, until it is worth a write.
    waiting: Vec<u8>,
}

impl Heap {
    /// Returns the content's place.
    pub fn add(&mut self, layout: &Layout, content: &[u8]) -> Result<(Arc<File>, u64)> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(layout.unlinked_file()?)),
        };
        if self.waiting.len() as u64 >= BETWEEN_LOOKS {
            check_room(file, self.end, self.waiting.len() as u64)?;
            file.write_all_at(&self.waiting, self.end)?;
            self.end += self.waiting.len() as u64;
            self.waiting.clear();
        }
        let offset = self.end + self.waiting.len() as u64;
        self.waiting.extend_from_slice(content);
        Ok((file.clone(), offset))
    }

    /// The content at this place, if it is not in the file yet.
    pub fn waiting(&self, file: &Arc<File>, offset: u64, size: u64) -> Option<Vec<u8>> {
        let start =
            offset.checked_sub(self.end).filter(|_| self.file.as_ref().is_some_and(|own| Arc::ptr_eq(own, file)))?;
        self.waiting.get(start as usize..(start + size) as usize).map(<[u8]>::to_vec)
    }
}

/// Whether a file of `length` bytes may grow by `more`. Some file systems state no size.
pub fn check_room(file: &File, length: u64, more: u64) -> Result<()> {
    let is_due = (length + more) / BETWEEN_LOOKS > length / BETWEEN_LOOKS;
    let Some(disk) = is_due.then(|| fstatvfs(file).ok()).flatten() else { return Ok(()) };
    let [free, total] = [disk.f_bavail, disk.f_blocks].map(|blocks| blocks.saturating_mul(disk.f_frsize));
    if total > 0 && free < more + SPARED.min(total / 16) { Err(Errno::NOSPC.into()) } else { Ok(()) }
}
