//! Notices that the disk of a sandbox has filled up. A run that meets a full disk often goes on with a wrong result.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::Errno;

use crate::error::{Error, Result};

/// File systems begin to refuse writes a little before the last block.
const MARGIN: u64 = 512 << 10;

pub struct Space {
    root: OwnedFd,
    was_full: AtomicBool,
}

impl Space {
    pub fn of(root: BorrowedFd) -> Result<Self> {
        Ok(Self { root: root.try_clone_to_owned()?, was_full: false.into() })
    }

    /// To be called often, since the run may remove what filled the disk.
    pub fn look(&self) {
        let is_full = fstatvfs(self.root.as_fd()).is_ok_and(|disk| {
            disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < MARGIN
                || disk.f_files > 0 && disk.f_favail == 0
        });
        self.was_full.fetch_or(is_full, Ordering::Relaxed);
    }

    /// Once the run has ended. A quota shows only to one who asks for room in `scratch`.
    pub fn check(&self, scratch: &Path) -> Result<()> {
        self.look();
        let asked =
            tempfile::tempfile_in(scratch).and_then(|file| Ok(fallocate(file, FallocateFlags::empty(), 0, 1 << 12)?));
        let is_refused =
            asked.is_err_and(|error| matches!(Errno::from_io_error(&error), Some(Errno::NOSPC | Errno::DQUOT)));
        if self.was_full.load(Ordering::Relaxed) || is_refused {
            return Err(Error::lack_of_space("the sandbox's disk filled up, so the run's results prove nothing")
                .with_hint("set TMPDIR to a folder with more room"));
        }
        Ok(())
    }
}
