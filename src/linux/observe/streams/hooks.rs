//! The part of stream capture that needs the tracer.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bstr::ByteSlice;
use rustix::fs::Stat;
use rustix::io::Errno;

use super::Typed;
use crate::linux::observe::followed::{MOST_DESCRIPTORS, StreamCalls};
use crate::linux::process::pump::{Pump, Refusal};
use crate::linux::tracer::Tracee;

#[derive(Default)]
pub struct StreamHooks {
    pub(super) terminal: Option<Typed>,
    /// Standard output and standard error lead to one place, where their order shows.
    pub(super) shared: Option<Pump>,
    /// By the inode of the pipe that the command writes to.
    pub(super) outputs: Vec<(u64, Arc<Refusal>)>,
    unseen: Vec<Unseen>,
}

/// An inherited descriptor whose traffic cannot be recorded. Most are leaked by a parent and never used.
struct Unseen {
    fd: i32,
    inode: (u64, u64),
    used: bool,
}

impl StreamHooks {
    pub(super) fn watch_unseen(&mut self, fd: i32, stat: &Stat) {
        let cannot_be_watched = self.unseen.len() >= MOST_DESCRIPTORS;
        self.unseen.push(Unseen { fd, inode: (stat.st_dev, stat.st_ino), used: cannot_be_watched });
    }

    pub fn calls(&self) -> StreamCalls {
        let unseen = || self.unseen.iter().filter(|unseen| !unseen.used).map(|unseen| unseen.fd);
        StreamCalls {
            read: unseen().chain(self.terminal.as_ref().map(|_| 0)).collect(),
            used: unseen().chain(self.shared.as_ref().map(|_| 2)).collect(),
        }
    }

    pub fn reads_terminal(&self, tracee: Tracee) -> bool {
        self.terminal.as_ref().is_some_and(|terminal| terminal.is_input_of(tracee))
    }

    pub fn after_terminal_read(&mut self, bytes: &[u8]) {
        if let Some(terminal) = &mut self.terminal {
            terminal.add(bytes);
        }
    }

    pub fn before_use(&mut self, tracee: Tracee, fd: i32) {
        self.shared.iter().filter(|_| fd == 2).for_each(Pump::drain);
        if let Some(unseen) = self.unseen.iter_mut().find(|unseen| unseen.fd == fd && !unseen.used) {
            let now = rustix::fs::stat(format!("/proc/{}/fd/{fd}", tracee.0));
            unseen.used = now.is_ok_and(|stat| (stat.st_dev, stat.st_ino) == unseen.inode);
        }
    }

    /// The error that a write to this descriptor would have met without evarc, where it has met a closed pipe.
    pub fn true_error(&self, tracee: Tracee, fd: u64) -> Option<Errno> {
        let pipe = rustix::fs::stat(format!("/proc/{}/fd/{fd}", tracee.0)).ok()?;
        let (_, refusal) = self.outputs.iter().find(|(inode, _)| *inode == pipe.st_ino)?;
        refusal.error.get().copied().inspect(|_| refusal.is_unnoticed.store(false, Ordering::Relaxed))
    }

    /// Opening `/dev/fd/N` is a use of N.
    pub fn before_open(&mut self, tracee: Tracee, path: &[u8]) {
        let number = ["/dev/fd/", "/proc/self/fd/"].iter().find_map(|dir| path.strip_prefix(dir.as_bytes()));
        if let Some(fd) = number.and_then(|number| number.to_str().ok()?.parse().ok()) {
            self.before_use(tracee, fd);
        }
    }

    pub fn used_unseen(&self) -> impl Iterator<Item = i32> {
        self.unseen.iter().filter(|unseen| unseen.used).map(|unseen| unseen.fd)
    }

    pub fn typed(self) -> Option<Typed> {
        self.terminal
    }
}
