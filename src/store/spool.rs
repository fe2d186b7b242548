//! Unlinked files in which staged objects wait for a commit.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::{AtFlags, CWD, linkat};
use tempfile::TempPath;

use super::layout::{Layout, TEMPORARY};
use super::pack::Packed;
use crate::error::Result;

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

    pub fn cut_back(&mut self, end: u64) -> Result<()> {
        self.end = end;
        Ok(self.file.set_len(end)?)
    }

    /// Gives the file a name, so that it can become a pack without being copied. Not every file system can.
    pub fn link(&self, layout: &Layout) -> Option<TempPath> {
        let source = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let link = |path: &std::path::Path| Ok(linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW)?);
        let linked = tempfile::Builder::new().make_in(layout.root().join(TEMPORARY), link);
        linked.ok().map(|linked| linked.into_temp_path())
    }
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write_at(bytes, self.end)?;
        self.end += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Small objects, uncompressed: a commit groups them in the order in which they will be read.
#[derive(Default)]
pub struct Heap {
    file: Option<Arc<File>>,
    end: u64,
}

impl Heap {
    /// A file and an offset at which the caller may write `size` bytes.
    pub fn reserve(&mut self, layout: &Layout, size: u64) -> Result<(Arc<File>, u64)> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(Arc::new(layout.unlinked_file()?)),
        };
        self.end += size;
        Ok((file.clone(), self.end - size))
    }
}
