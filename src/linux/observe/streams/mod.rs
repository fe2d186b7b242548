//! Stands between a recorded command and the streams that evarc inherited.

mod hooks;
mod piped;
mod stand_in;
mod typed;

use std::fs::File;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rustix::fs::{FileType, OFlags, Stat};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::{isatty, tcgetwinsize};

pub use hooks::StreamHooks;
use piped::Piped;
use stand_in::Output;
pub use stand_in::StandIns;
pub use typed::Typed;

use crate::error::{Context, Error, Result};
use crate::linux::process::pump::{Pump, Tap};
use crate::linux::process::startup::inherited_descriptors;
use crate::linux::process::terminal::{Mirror, Pty};
use crate::linux::process::{Ends, OutputCopy};
use crate::model::{Blob, Gap, GapKind, Stream, StreamKind};
use crate::privacy::Secrets;
use crate::store::Staging;

const NULL_DEVICE: (u32, u32) = (1, 3);

#[derive(Default)]
pub struct Streams {
    streams: Vec<Stream>,
    piped: Vec<(i32, Piped)>,
    pumps: Vec<Pump>,
    outputs: Vec<Arc<Output>>,
    withheld: Vec<String>,
}

pub struct Recorded {
    pub streams: Vec<Stream>,
    pub stdout: Blob,
    pub stderr: Blob,
    pub withheld: Vec<String>,
    pub gaps: Vec<Gap>,
    /// Output was lost, and the command could not be told.
    pub loss: Option<Error>,
}

struct Inherited {
    number: i32,
    file: OwnedFd,
    stat: Stat,
    readable: bool,
}

impl Streams {
    pub fn interpose(staging: &Staging, secrets: &Secrets) -> Result<(Self, StreamHooks, Ends)> {
        let (mut streams, mut hooks, mut ends) = (Self::default(), StreamHooks::default(), Ends::default());
        let mut all = Vec::new();
        for (number, file) in inherited_descriptors()? {
            let readable = rustix::fs::fcntl_getfl(&file)? & OFlags::ACCMODE != OFlags::WRONLY;
            all.push(Inherited { number, stat: rustix::fs::fstat(&file)?, file, readable });
        }
        let (mut taps, mut tapped, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for inherited in &all {
            let mut stream = Stream { fd: inherited.number, kind: kind_of(inherited), input: None, closed_after: None };
            let end = if matches!(stream.fd, 1 | 2) {
                let (tap, end) = tap_output(inherited, stream.kind, staging).context("cannot pass on the output")?;
                tapped.push((inherited, stream.kind, rustix::fs::fstat(&end)?, tap.refusal()));
                taps.push(tap);
                places.extend(
                    (stream.kind != StreamKind::Null).then_some((inherited.stat.st_dev, inherited.stat.st_ino)),
                );
                end
            } else {
                streams.watch_input(inherited, &all, &mut stream, &mut hooks, staging, secrets)?
            };
            ends.add(stream.fd, end);
            streams.streams.push(stream);
        }
        let is_shared = matches!(places[..], [stdout, stderr] if stdout == stderr);
        let groups = if is_shared { vec![taps] } else { taps.into_iter().map(|tap| vec![tap]).collect() };
        streams.pumps = groups.into_iter().map(Pump::start).collect::<Result<_>>()?;
        for (index, (inherited, kind, end, refusal)) in tapped.into_iter().enumerate() {
            let (pump, tap) = if is_shared { (0, index) } else { (index, 0) };
            streams.outputs.push(Arc::new(Output {
                fd: inherited.number,
                kind,
                inode: (end.st_dev, end.st_ino),
                real: inherited.file.try_clone()?,
                pump: streams.pumps[pump].clone(),
                tap,
                refusal,
                needs_file: false.into(),
                was_reopened: false.into(),
            }));
        }
        hooks.outputs = streams.outputs.clone();
        Ok((streams, hooks, ends))
    }

    fn watch_input(
        &mut self,
        inherited: &Inherited,
        all: &[Inherited],
        stream: &mut Stream,
        hooks: &mut StreamHooks,
        staging: &Staging,
        secrets: &Secrets,
    ) -> Result<OwnedFd> {
        let file = inherited.file.try_clone()?;
        // Both ends of one pipe are a job server's tokens, not data.
        let is_other_end =
            |other: &Inherited| other.stat.st_ino == inherited.stat.st_ino && other.readable != inherited.readable;
        match stream.kind {
            StreamKind::Pipe if all.iter().any(is_other_end) => stream.kind = StreamKind::Null,
            StreamKind::Pipe if inherited.readable && (stream.fd == 0 || !is_socket(&inherited.stat)) => {
                let (piped, end) = Piped::start(file, is_socket(&inherited.stat), staging.writer()?)?;
                self.piped.push((stream.fd, piped));
                return Ok(end);
            }
            StreamKind::File { .. } if inherited.readable => {
                stream.input = keep_file(file.as_fd(), staging, secrets)?;
                self.withheld.extend(stream.input.is_none().then(|| stream.name()));
            }
            StreamKind::Terminal { .. } if stream.fd == 0 => hooks.terminal = Some(Typed::new(file.try_clone()?)),
            StreamKind::Null if is_null(&inherited.stat) => {}
            _ => {
                stream.kind = StreamKind::Null;
                hooks.watch_unseen(stream.fd, &inherited.stat);
            }
        }
        Ok(file)
    }

    /// Passes on what the command has written, without waiting for its daemons.
    pub fn drain(&self) {
        self.pumps.iter().for_each(Pump::drain);
    }

    /// They go on passing on what a daemon writes.
    pub fn pumps(&self) -> Vec<Pump> {
        self.pumps.clone()
    }

    pub fn finish(mut self, typed: Option<Typed>, staging: &Staging, secrets: &Secrets) -> Result<Recorded> {
        let mut inputs = Vec::new();
        for (fd, piped) in self.piped {
            inputs.push((fd, piped.finish()?));
        }
        if let Some(typed) = typed {
            inputs.push((0, staging.put_bytes(&typed.finish(secrets, &mut self.withheld))?));
        }
        let mut tapped = self.pumps.iter().map(Pump::finish).collect::<Result<Vec<_>>>()?.into_iter().flatten();
        let mut outputs = [staging.put_bytes(b"")?; 2];
        for stream in &mut self.streams {
            if let Some((_, content)) = inputs.iter().find(|(fd, _)| *fd == stream.fd) {
                stream.input = Some(*content);
            } else if let Some(output) = self.outputs.iter().find(|output| output.fd == stream.fd)
                && let Some(tapped) = tapped.next()
            {
                outputs[stream.fd as usize - 1] = tapped.content;
                stream.kind = output.kind_to_replay();
                stream.closed_after = tapped.reader_left.then_some(tapped.content.size);
            }
        }
        let [stdout, stderr] = outputs;
        let (mut gaps, mut loss) = (Vec::new(), None);
        for Output { fd, refusal, .. } in self.outputs.iter().map(Arc::as_ref) {
            let Some(error) = refusal.error.get() else { continue };
            let text = format!(
                "{} could not be written: {error}",
                if *fd == 1 { "standard output" } else { "standard error" }
            );
            if refusal.is_unnoticed.load(Ordering::Relaxed) {
                loss = Some(
                    Error::new(&text)
                        .with_hint("`evarc show latest` with --stdout or --stderr prints what was recorded of it"),
                );
            }
            gaps.push(Gap::new(GapKind::Stream, text));
        }
        Ok(Recorded { streams: self.streams, stdout, stderr, withheld: self.withheld, gaps, loss })
    }
}

fn kind_of(inherited: &Inherited) -> StreamKind {
    match FileType::from_raw_mode(inherited.stat.st_mode) {
        FileType::Fifo | FileType::Socket => StreamKind::Pipe,
        FileType::RegularFile if matches!(inherited.number, 1 | 2) => StreamKind::File { offset: 0 },
        FileType::RegularFile => StreamKind::File { offset: rustix::fs::tell(&inherited.file).unwrap_or(0) },
        _ if isatty(&inherited.file) => {
            let (rows, columns) = tcgetwinsize(&inherited.file).map_or((0, 0), |size| (size.ws_row, size.ws_col));
            StreamKind::Terminal { rows, columns }
        }
        _ => StreamKind::Null,
    }
}

fn is_socket(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::Socket
}

fn is_null(stat: &Stat) -> bool {
    (rustix::fs::major(stat.st_rdev), rustix::fs::minor(stat.st_rdev)) == NULL_DEVICE
}

fn tap_output(inherited: &Inherited, kind: StreamKind, staging: &Staging) -> Result<(Tap, OwnedFd)> {
    let (ours, theirs, mirror) = match kind {
        StreamKind::Terminal { rows, columns } => {
            let root = rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, rustix::fs::Mode::empty())?;
            let pty = Pty::open(root, rows, columns)?;
            let mirror = Mirror::new(&pty, &inherited.file)?;
            (pty.master, pty.slave, Some(mirror))
        }
        _ => pipe_with(PipeFlags::CLOEXEC).map(|(reader, writer)| (reader, writer, None))?,
    };
    let tap = Tap::new(ours, Some(OutputCopy::new(staging)))?.passing_on_to(inherited.file.try_clone()?, mirror);
    // Such as /dev/full, which refuses even an empty write.
    let refused = (kind == StreamKind::Null).then(|| rustix::io::write(&inherited.file, b"").err()).flatten();
    Ok((if let Some(error) = refused { tap.refused(error) } else { tap }, theirs))
}

/// `None` if it is a secret. It is copied before the command starts, which may overwrite it.
fn keep_file(file: BorrowedFd, staging: &Staging, secrets: &Secrets) -> Result<Option<Blob>> {
    let link = format!("/proc/self/fd/{}", file.as_raw_fd());
    let name = std::fs::read_link(&link).unwrap_or_default();
    let file = File::from(file.try_clone_to_owned()?);
    // Opened anew, so that the command's offset stays where it is.
    if secrets.screen_file(name.as_os_str().as_encoded_bytes(), || File::open(&link).ok()) {
        return Ok(None);
    }
    staging.put_file(&file).map(Some)
}
