//! Input from a pipe or socket, taken from it only as far as the command reads.
//!
//! The bytes are shown to the command without being consumed, one page at a time. So whoever reads
//! the same pipe after evarc, such as the next turn of a shell loop, loses nothing.

use std::io::Write;
use std::os::fd::OwnedFd;
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, ioctl_fionread, retry_on_intr};
use rustix::net::RecvFlags;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, tee};

use crate::error::{Error, Result};
use crate::model::Blob;
use crate::store::ObjectWriter;

const PAGE: usize = 4096;

pub struct Piped {
    stop: OwnedFd,
    thread: JoinHandle<Result<Blob>>,
}

struct Feeder {
    source: OwnedFd,
    is_socket: bool,
    feed: OwnedFd,
    stopped: OwnedFd,
}

impl Piped {
    /// Also returns the command's end.
    pub fn start(source: OwnedFd, is_socket: bool, copy: ObjectWriter) -> Result<(Self, OwnedFd)> {
        let (end, feed) = pipe_with(PipeFlags::CLOEXEC)?;
        // A pipe of one page is writable exactly when the command has emptied it.
        fcntl_setpipe_size(&feed, PAGE)?;
        let (stopped, stop) = pipe_with(PipeFlags::CLOEXEC)?;
        let thread =
            std::thread::Builder::new().spawn(move || Feeder { source, is_socket, feed, stopped }.run(copy))?;
        Ok((Self { stop, thread }, end))
    }

    pub fn finish(self) -> Result<Blob> {
        drop(self.stop);
        self.thread.join().unwrap_or_else(|_| Err(Error::new("the thread that passes on the input failed")))
    }
}

impl Feeder {
    fn run(self, mut copy: ObjectWriter) -> Result<Blob> {
        let mut page = [0; PAGE];
        // A full disk must not cut the command's input short.
        let mut copied = Ok(());
        while self.is_ready(&self.source, PollFlags::IN)? {
            let shown = match self.show(&mut page) {
                Err(Errno::AGAIN | Errno::INTR) => continue,
                Ok(0) | Err(Errno::PIPE | Errno::CONNRESET | Errno::NOTCONN) => break,
                result => result?,
            };
            let goes_on = self.is_ready(&self.feed, PollFlags::OUT)?;
            let unread = ioctl_fionread(&self.feed)? as usize;
            let read = shown.saturating_sub(unread).min(ioctl_fionread(&self.source)? as usize);
            if read > 0 {
                let taken = retry_on_intr(|| rustix::io::read(&self.source, &mut page[..read]))?;
                copied = copied.and_then(|()| copy.write_all(&page[..taken]));
            }
            if !goes_on || unread > 0 {
                break;
            }
        }
        drop(self);
        copied?;
        copy.finish()
    }

    fn show(&self, page: &mut [u8]) -> rustix::io::Result<usize> {
        if !self.is_socket {
            return tee(&self.source, &self.feed, page.len(), SpliceFlags::NONBLOCK);
        }
        let (length, _) = rustix::net::recv(&self.source, &mut *page, RecvFlags::PEEK | RecvFlags::DONTWAIT)?;
        rustix::io::write(&self.feed, &page[..length])
    }

    /// False once the command has ended.
    fn is_ready(&self, end: &OwnedFd, wanted: PollFlags) -> rustix::io::Result<bool> {
        let mut ends = [PollFd::new(end, wanted), PollFd::new(&self.stopped, PollFlags::IN)];
        retry_on_intr(|| poll(&mut ends, None))?;
        Ok(ends[1].revents().is_empty())
    }
}
