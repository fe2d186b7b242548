//! Recreates a world's streams: its pipes, files and terminals.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::{InputModes, LocalModes};

use super::copy::{OutputCopy, beginning_of};
use super::pump::{Patient, Pump, Tap};
use super::signals::SignalSet;
use super::terminal::Pty;
use crate::error::{Context, Result};
use crate::model::{Blob, Stream, StreamKind};
use crate::store::Staging;

/// The command's ends of its streams.
#[derive(Default)]
pub struct Ends {
    pub numbers: Vec<i32>,
    pub descriptors: Vec<OwnedFd>,
    pub terminal: Option<i32>,
}

impl Ends {
    pub fn add(&mut self, number: i32, descriptor: OwnedFd) {
        self.numbers.push(number);
        self.descriptors.push(descriptor);
    }
}

/// evarc's ends.
#[derive(Default)]
pub struct Wiring {
    outputs: [Option<Output>; 2],
}

enum Output {
    Pumped(Pump),
    File(File),
}

impl Wiring {
    /// Terminals come from the `dev` below `root`, and files are put in `scratch`.
    pub fn new(streams: &[Stream], root: BorrowedFd, scratch: &Path, staging: &Staging) -> Result<(Self, Ends)> {
        let (mut wiring, mut ends) = (Self::default(), Ends::default());
        for stream in streams {
            let end = match stream.fd {
                1 | 2 if matches!(stream.kind, StreamKind::File { .. }) => {
                    let file = tempfile::tempfile_in(scratch)?;
                    wiring.outputs[stream.fd as usize - 1] = Some(Output::File(file.try_clone()?));
                    file.into()
                }
                1 | 2 => {
                    let (ours, theirs) = match stream.kind {
                        StreamKind::Terminal { rows, columns } => {
                            terminal(root, rows, columns).map(|pty| (pty.master, pty.slave))?
                        }
                        _ => pipe_with(PipeFlags::CLOEXEC)?,
                    };
                    let tap = Tap::new(ours, Some(OutputCopy::new(staging)))?.closing_after(stream.closed_after);
                    wiring.outputs[stream.fd as usize - 1] = Some(Output::Pumped(Pump::start(vec![tap])?));
                    theirs
                }
                fd => {
                    input(stream, root, scratch, staging).with_context(|| format!("cannot recreate descriptor {fd}"))?
                }
            };
            // Standard output controls last, or what goes to /dev/tty would be judged with it.
            if matches!(stream.kind, StreamKind::Terminal { .. }) && ends.terminal.is_none_or(|fd| fd == 1) {
                ends.terminal = Some(stream.fd);
            }
            ends.add(stream.fd, end);
        }
        Ok((wiring, ends))
    }

    /// The beginnings of standard output and standard error, while the command runs.
    pub fn so_far(&self, most: u64) -> [Vec<u8>; 2] {
        let beginning = |output: &Output| match output {
            Output::File(file) => beginning_of(file, most).ok(),
            Output::Pumped(pump) => pump.with_copy(0, |copy| copy.beginning(most)),
        };
        self.outputs.each_ref().map(|output| output.as_ref().and_then(beginning).unwrap_or_default())
    }

    /// Standard output and standard error.
    pub fn finish(self, staging: &Staging) -> Result<[Blob; 2]> {
        let content = |output| match output {
            Some(Output::File(file)) => staging.put_file(&file),
            Some(Output::Pumped(pump)) => {
                pump.finish()?.pop().map_or_else(|| staging.put_bytes(b""), |tapped| Ok(tapped.content))
            }
            None => staging.put_bytes(b""),
        };
        let [stdout, stderr] = self.outputs;
        Ok([content(stdout)?, content(stderr)?])
    }
}

fn terminal(root: BorrowedFd, rows: u16, columns: u16) -> Result<Pty> {
    Pty::open(root, rows, columns).context("the recorded command had a terminal, and /dev/ptmx gives none").map_err(
        |error| error.with_hint("a chroot needs `mount -t devpts -o newinstance,ptmxmode=666 devpts ROOT/dev/pts`"),
    )
}

fn input(stream: &Stream, root: BorrowedFd, scratch: &Path, staging: &Staging) -> Result<OwnedFd> {
    let (ours, theirs) = match stream.kind {
        // This machine's own /dev/null could have its mode changed through the descriptor.
        StreamKind::Null => {
            let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::CLOEXEC;
            return Ok(rustix::fs::openat(root, "dev/null", flags, rustix::fs::Mode::empty())?);
        }
        StreamKind::File { offset } => {
            let mut file = tempfile::tempfile_in(scratch)?;
            stream.input.map(|content| staging.unpack(content, &file)).transpose()?;
            file.seek(SeekFrom::Start(offset))?;
            return Ok(file.into());
        }
        StreamKind::Pipe => pipe_with(PipeFlags::CLOEXEC).map(|(reader, writer)| (writer, reader))?,
        StreamKind::Terminal { rows, columns } => {
            let pty = terminal(root, rows, columns)?;
            // What was recorded has been through a terminal once already.
            pty.configure(|settings| {
                settings.input_modes.remove(InputModes::ICRNL | InputModes::IXON);
                settings.local_modes.remove(LocalModes::ISIG | LocalModes::IEXTEN | LocalModes::ECHO);
            })?;
            // Nobody reads what the command shows there, but it must not block, nor hang up.
            Pump::start(vec![Tap::new(pty.master.try_clone()?, None)?])?;
            (pty.master, pty.slave)
        }
    };
    if let Some(content) = stream.input.filter(|content| content.size > 0) {
        let mut content = staging.open(content)?;
        std::thread::Builder::new().spawn(move || {
            SignalSet::of([libc::SIGPIPE]).block_only();
            // The command is free to stop reading.
            let _ = std::io::copy(&mut content, &mut Patient(ours));
        })?;
    }
    Ok(theirs)
}
