//! Carries a command's output to where it goes, keeping a copy.

use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

use super::OutputCopy;
use super::terminal::Mirror;
use crate::error::{Error, Result};
use crate::model::Blob;
use crate::sync::locked;

/// More than a pipe or a terminal holds, so one read empties it.
const CHUNK: usize = 1 << 17;
/// A program that never stops writing must not keep a drain going for ever.
const ROUNDS_TO_DRAIN: usize = 64;
const MIRROR_INTERVAL: Timespec = Timespec { tv_sec: 0, tv_nsec: 50_000_000 };

/// One stream of output.
pub struct Tap {
    source: Option<Arc<OwnedFd>>,
    sink: Option<OwnedFd>,
    mirror: Option<Mirror>,
    copy: Option<OutputCopy>,
    length: u64,
    limit: u64,
    reader_left: bool,
    refusal: Arc<Refusal>,
}

/// Why the place where a stream goes takes no more, such as a full disk. A reader that has left is no such case.
#[derive(Default)]
pub struct Refusal {
    pub error: OnceLock<Errno>,
    /// The command took a write for done that never arrived, and has not been told since.
    pub is_unnoticed: AtomicBool,
}

pub struct Tapped {
    pub content: Blob,
    pub reader_left: bool,
}

impl Tap {
    pub fn new(source: OwnedFd, copy: Option<OutputCopy>) -> Result<Self> {
        rustix::io::ioctl_fionbio(&source, true)?;
        Ok(Self {
            source: Some(Arc::new(source)),
            sink: None,
            mirror: None,
            copy,
            length: 0,
            limit: u64::MAX,
            reader_left: false,
            refusal: Arc::default(),
        })
    }

    pub fn passing_on_to(self, sink: OwnedFd, mirror: Option<Mirror>) -> Self {
        Self { sink: Some(sink), mirror, ..self }
    }

    pub fn refusal(&self) -> Arc<Refusal> {
        self.refusal.clone()
    }

    /// For a place that is known to take nothing, so that even the first write fails.
    pub fn refused(self, error: Errno) -> Self {
        let _ = self.refusal.error.set(error);
        Self { source: None, ..self }
    }

    pub fn closing_after(self, limit: Option<u64>) -> Self {
        Self { limit: limit.unwrap_or(u64::MAX), source: self.source.filter(|_| limit != Some(0)), ..self }
    }

    fn read<'a>(&mut self, buffer: &'a mut [u8]) -> &'a [u8] {
        let Some(source) = &self.source else { return &[] };
        let most = (self.limit - self.length).min(buffer.len() as u64) as usize;
        let length = match rustix::io::retry_on_intr(|| rustix::io::read(source, &mut buffer[..most])) {
            Err(Errno::AGAIN) => return &[],
            // A terminal reports its end as an error.
            result => result.unwrap_or(0),
        };
        self.length += length as u64;
        if length == 0 || self.length == self.limit {
            self.source = None;
        }
        &buffer[..length]
    }

    fn deliver(&mut self, bytes: &[u8]) {
        if let Some(copy) = &mut self.copy {
            copy.write(bytes);
        }
        if let (Some(source), Some(sink), Some(mirror)) = (&self.source, &self.sink, &mut self.mirror) {
            mirror.update(source, sink);
        }
        if let Some(Err(error)) = self.sink.as_ref().map(|sink| Patient(sink).write_all(bytes)) {
            match Errno::from_io_error(&error).filter(|_| self.mirror.is_none()) {
                None | Some(Errno::PIPE | Errno::CONNRESET) => self.reader_left = true,
                Some(error) => {
                    self.refusal.is_unnoticed.store(true, Ordering::Relaxed);
                    let _ = self.refusal.error.set(error);
                }
            }
            // Closing this end fails the command's next write, as it would have failed without evarc.
            self.source = None;
        }
        if self.source.is_none() {
            self.sink = None;
        }
    }
}

/// Writes to a descriptor that may be non-blocking, which is not evarc's to change.
pub struct Patient<Fd>(pub Fd);

impl<Fd: AsFd> Write for Patient<Fd> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match rustix::io::write(&self.0, bytes) {
                Err(Errno::AGAIN) => {
                    let mut sink = [PollFd::new(&self.0, PollFlags::OUT)];
                    poll(&mut sink, None)?;
                    if sink[0].revents().contains(PollFlags::HUP) {
                        return Err(io::ErrorKind::BrokenPipe.into());
                    }
                }
                result => return Ok(result?),
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Buffered = (Tap, Vec<u8>);

/// A thread that serves one tap, or two that lead to one place, until their writers have gone.
#[derive(Clone)]
pub struct Pump(Arc<Mutex<Vec<Buffered>>>);

impl Pump {
    /// Of two, standard output comes first.
    pub fn start(taps: Vec<Tap>) -> Result<Self> {
        let pump = Self(Arc::new(Mutex::new(taps.into_iter().map(|tap| (tap, vec![0; CHUNK])).collect())));
        let working = pump.clone();
        std::thread::Builder::new().spawn(move || working.serve())?;
        Ok(pump)
    }

    fn taps(&self) -> MutexGuard<'_, Vec<Buffered>> {
        locked(&self.0)
    }

    fn serve(&self) {
        let interval = self.taps().iter().any(|(tap, _)| tap.mirror.is_some()).then_some(&MIRROR_INTERVAL);
        loop {
            let sources: Vec<_> = self.taps().iter().filter_map(|(tap, _)| tap.source.clone()).collect();
            if sources.is_empty() {
                return;
            }
            let _ = poll(
                &mut sources.iter().map(|source| PollFd::new(source, PollFlags::IN)).collect::<Vec<_>>(),
                interval,
            );
            round(&mut self.taps());
        }
    }

    /// Passes on all that has been written so far.
    pub fn drain(&self) {
        let mut taps = self.taps();
        for _ in 0..ROUNDS_TO_DRAIN {
            if !round(&mut taps) {
                break;
            }
        }
    }

    /// For work on the place where a tap leads, once all that was written has arrived there.
    pub fn with_copy<T>(&self, tap: usize, work: impl FnOnce(&mut OutputCopy) -> T) -> Option<T> {
        self.drain();
        self.taps().get_mut(tap)?.0.copy.as_mut().map(work)
    }

    /// Ends the copies. Later output, a daemon's, is still passed on.
    pub fn finish(&self) -> Result<Vec<Tapped>> {
        self.drain();
        let finish = |(tap, _): &mut Buffered| {
            let (copy, reader_left) = (tap.copy.take()?, tap.reader_left);
            Some(copy.finish().map(|content| Tapped { content, reader_left }))
        };
        self.taps().iter_mut().filter_map(finish).collect::<Result<_, Error>>()
    }
}

/// The tracer drains the pump before each use of standard error. So whatever waits there is older
/// than what was just read from standard output, and passing it on first keeps the order of writing.
fn round(taps: &mut [Buffered]) -> bool {
    let Some(((first, buffer), rest)) = taps.split_first_mut() else { return false };
    let bytes = first.read(buffer);
    let mut moved = !bytes.is_empty();
    for _ in 0..ROUNDS_TO_DRAIN {
        if !round(rest) {
            break;
        }
        moved = true;
    }
    first.deliver(bytes);
    moved
}
