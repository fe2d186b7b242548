//! The part of stream capture that needs the tracer.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bstr::ByteSlice;
use rustix::fs::Stat;
use rustix::io::Errno;

use super::Typed;
use super::stand_in::{Output, StandIns};
use crate::linux::observe::followed::{MOST_DESCRIPTORS, StreamCalls};
use crate::linux::tracer::Tracee;

#[derive(Default)]
pub struct StreamHooks {
    pub(super) terminal: Option<Typed>,
    pub(super) outputs: Vec<Arc<Output>>,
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

    pub fn stand_ins(&self) -> StandIns {
        StandIns::new(self.outputs.clone())
    }

    /// Standard error, if it leads to the same place as standard output, where their order shows.
    fn shared(&self) -> Option<&Arc<Output>> {
        self.outputs.iter().find(|output| output.tap > 0)
    }

    pub fn calls(&self) -> StreamCalls {
        let unseen = || self.unseen.iter().filter(|unseen| !unseen.used).map(|unseen| unseen.fd);
        StreamCalls {
            read: unseen().chain(self.terminal.as_ref().map(|_| 0)).collect(),
            used: unseen().chain(self.shared().map(|_| 2)).collect(),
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
        if let Some(stderr) = self.shared().filter(|stderr| fd == 2 || stderr.is_open_in(tracee, fd)) {
            stderr.pump.drain();
        }
        if let Some(unseen) = self.unseen.iter_mut().find(|unseen| unseen.fd == fd && !unseen.used) {
            let now = rustix::fs::stat(format!("/proc/{}/fd/{fd}", tracee.0));
            unseen.used = now.is_ok_and(|stat| (stat.st_dev, stat.st_ino) == unseen.inode);
        }
    }

    /// The error that a write to this descriptor would have met without evarc, where it has met a closed pipe.
    pub fn true_error(&self, tracee: Tracee, fd: u64) -> Option<Errno> {
        let refusal = &self.outputs.iter().find(|output| output.is_open_in(tracee, fd as i32))?.refusal;
        refusal.error.get().copied().inspect(|_| refusal.is_unnoticed.store(false, Ordering::Relaxed))
    }

    /// Opening `/dev/fd/N` is a use of N.
    pub fn before_open(&mut self, tracee: Tracee, path: &[u8]) {
        let number = ["/dev/fd/", "/proc/self/fd/"].iter().find_map(|dir| path.strip_prefix(dir.as_bytes()));
        let named = [(1, "/dev/stdout"), (2, "/dev/stderr")].into_iter().find(|(_, name)| name.as_bytes() == path);
        if let Some(fd) = number.and_then(|number| number.to_str().ok()?.parse().ok()).or(named.map(|(fd, _)| fd)) {
            self.before_use(tracee, fd);
            for output in self.outputs.iter().filter(|output| output.is_open_in(tracee, fd)) {
                output.was_reopened.store(true, Ordering::Relaxed);
            }
        }
    }

    pub fn used_unseen(&self) -> impl Iterator<Item = i32> {
        self.unseen.iter().filter(|unseen| unseen.used).map(|unseen| unseen.fd)
    }

    pub fn typed(self) -> Option<Typed> {
        self.terminal
    }
}
