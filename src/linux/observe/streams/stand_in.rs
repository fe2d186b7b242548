//! The handler that makes evarc's pipes and terminals answer as the real standard output and error would.
//!
//! The command cannot be given the real ones: other jobs may write there too, and what they write is not its output.

use std::collections::HashSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use rustix::fs::{SeekFrom, seek, tell};
use rustix::io::{Errno, Result};
use rustix::process::Pid;
use rustix::termios;

use crate::linux::arch::{CallTable, Convention};
use crate::linux::process::pump::{Pump, Refusal};
use crate::linux::process::{Instruction, OutputCopy};
use crate::linux::tracer::borrow::Borrowed;
use crate::linux::tracer::filter::{self, TRACE, if_among};
use crate::linux::tracer::{Handler, Resume, SystemCall, Tracee, fail, skip};
use crate::model::StreamKind;

const OUTPUTS: [i32; 2] = [1, 2];
const JOB_CONTROL: [i32; 3] = [libc::TIOCGPGRP as i32, libc::TIOCSPGRP as i32, libc::TIOCGSID as i32];
/// A filter sticks to a descriptor's number, also in children. Shells park their own copies above these.
const FOLLOWED_COPIES: std::ops::Range<i32> = 3..10;
const MOST_WRITTEN: u64 = 1 << 30;

#[derive(Clone, Copy)]
enum Shape {
    Seek,
    Sync,
    Truncate,
    WriteAt,
    /// With the argument that points at the result.
    Stat(usize),
    Ioctl,
    Duplicate,
    DuplicateTo,
    Fcntl,
}

static CALLS: LazyLock<CallTable<Shape>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Shape)] = &[
    ("lseek", Shape::Seek),
    ("fstat", Shape::Stat(1)),
    ("newfstatat", Shape::Stat(2)),
    ("statx", Shape::Stat(4)),
    ("ioctl", Shape::Ioctl),
    ("fcntl", Shape::Fcntl),
    ("dup", Shape::Duplicate),
    ("dup2 dup3", Shape::DuplicateTo),
    ("fsync fdatasync", Shape::Sync),
    ("ftruncate", Shape::Truncate),
    ("pwrite64", Shape::WriteAt),
];

/// Standard output or error.
pub struct Output {
    pub fd: i32,
    pub kind: StreamKind,
    /// Of the end that the command writes to.
    pub inode: (u64, u64),
    pub real: OwnedFd,
    pub pump: Pump,
    /// Its place among the pump's taps. The second shares its place with the first, where their order shows.
    pub tap: usize,
    pub refusal: Arc<Refusal>,
    /// The command has done more with it than a pipe allows.
    pub needs_file: AtomicBool,
    pub was_reopened: AtomicBool,
}

pub struct StandIns {
    outputs: Vec<Arc<Output>>,
    /// The copies of an output that wake the tracer.
    followed: HashSet<(Tracee, i32)>,
    borrowed: Borrowed<()>,
}

impl Output {
    pub fn is_open_in(&self, tracee: Tracee, fd: i32) -> bool {
        rustix::fs::stat(format!("/proc/{}/fd/{fd}", tracee.0))
            .is_ok_and(|stat| (stat.st_dev, stat.st_ino) == self.inode)
    }

    /// To open `/dev/stderr` anew would empty a file, and did not empty the pipe that the run had.
    pub fn kind_to_replay(&self) -> StreamKind {
        let is_lossy = self.was_reopened.load(Ordering::Relaxed) && !self.needs_file.load(Ordering::Relaxed);
        if self.is_file() && is_lossy { StreamKind::Pipe } else { self.kind }
    }

    fn is_file(&self) -> bool {
        matches!(self.kind, StreamKind::File { .. })
    }

    /// The command's file begins where its own output does.
    fn as_file(&self, tracee: Tracee, shape: Shape, call: &SystemCall, copy: &mut OutputCopy) -> Result<u64> {
        let (args, real) = (call.args, &self.real);
        let place = |offset: i64| u64::try_from(offset).map_err(|_| Errno::INVAL);
        let in_real = |offset: u64| Ok::<_, Errno>(tell(real)?.saturating_add(offset).saturating_sub(copy.position));
        match shape {
            Shape::Seek => {
                let from = [0, copy.position, copy.length].get(args[2] as u32 as usize).copied().ok_or(Errno::INVAL)?;
                let position = place((from as i64).saturating_add(args[1] as i64))?;
                seek(real, SeekFrom::Current(position as i64 - copy.position as i64))?;
                copy.position = position;
                Ok(position)
            }
            Shape::Truncate => {
                rustix::fs::ftruncate(real, in_real(place(args[1] as i64)?)?)?;
                copy.truncate(args[1]);
                Ok(0)
            }
            Shape::WriteAt => {
                let bytes = tracee.read(args[1], args[2].min(MOST_WRITTEN) as usize).map_err(|_| Errno::FAULT)?;
                let written = rustix::io::pwrite(real, &bytes, in_real(place(args[3] as i64)?)?)?;
                copy.write_at(&bytes[..written], args[3]);
                Ok(written as u64)
            }
            Shape::Stat(result) => tracee.stat_for(call.number, args, result, real.as_raw_fd(), b"").map(|()| 0),
            _ => rustix::fs::fsync(real).map(|()| 0),
        }
    }

    /// Only the real terminal controls the command's session, in which evarc is too.
    fn control_job(&self, tracee: Tracee, request: libc::Ioctl, address: u64) -> Result<u64> {
        let id = match request {
            libc::TIOCGPGRP => termios::tcgetpgrp(&self.real)?,
            libc::TIOCGSID => termios::tcgetsid(&self.real)?,
            _ => {
                let bytes = tracee.read(address, 4).ok().and_then(|bytes| bytes.try_into().ok()).ok_or(Errno::FAULT)?;
                let group = Pid::from_raw(i32::from_ne_bytes(bytes).max(0)).ok_or(Errno::INVAL)?;
                return termios::tcsetpgrp(&self.real, group).map(|()| 0);
            }
        };
        tracee.write(address, &id.as_raw_pid().to_ne_bytes()).map(|()| 0).map_err(|_| Errno::FAULT)
    }
}

impl StandIns {
    pub fn new(outputs: Vec<Arc<Output>>) -> Self {
        Self { outputs, followed: HashSet::new(), borrowed: Borrowed::default() }
    }

    /// Before the copy is made, the process gets one more filter, for the number that it will have.
    fn follow_copy(&mut self, tracee: Tracee, call: &SystemCall, output: &Output, copy: Option<i32>) -> Option<Resume> {
        let of_file = [libc::SYS_lseek, libc::SYS_fsync, libc::SYS_fdatasync, libc::SYS_ftruncate, libc::SYS_pwrite64];
        let dup2 = Convention::NATIVE.number("dup2").map_or(libc::SYS_dup3, i64::from);
        let of_order = [libc::SYS_write, libc::SYS_writev, dup2];
        let calls =
            [if output.is_file() { &of_file[..] } else { &[] }, if output.tap > 0 { &of_order } else { &[] }].concat();
        let copy = copy.filter(|copy| FOLLOWED_COPIES.contains(copy) && !calls.is_empty())?;
        self.followed.insert((tracee, copy)).then_some(())?;
        self.borrowed.add_filter(tracee, call, &filter::of_descriptor(&calls, copy), ())
    }

    fn answer(&mut self, tracee: Tracee, call: &SystemCall) -> Option<Resume> {
        let (shape, args) = (call.native(&CALLS)?, call.args);
        let is_named = || tracee.read(args[1], 1).is_ok_and(|name| name != [0]);
        if (args[0] as i32) < 0 || matches!(shape, Shape::Stat(2..)) && is_named() {
            return None;
        }
        let output = self.outputs.iter().find(|output| output.is_open_in(tracee, args[0] as i32))?.clone();
        let first_free =
            |from: i32| (from..FOLLOWED_COPIES.end).find(|fd| tracee.link(format_args!("fd/{fd}")).is_err());
        let result = match shape {
            Shape::Duplicate => return self.follow_copy(tracee, call, &output, first_free(0)),
            Shape::DuplicateTo => return self.follow_copy(tracee, call, &output, Some(args[1] as i32)),
            Shape::Fcntl => return self.follow_copy(tracee, call, &output, first_free((args[2] as i32).max(0))),
            Shape::Ioctl if JOB_CONTROL.contains(&(args[1] as i32)) => {
                output.control_job(tracee, args[1] as u32 as _, args[2])
            }
            _ if output.is_file() => {
                let only_asks = matches!(
                    (shape, args[1], args[2] as i32),
                    (Shape::Stat(..), ..) | (Shape::Seek, 0, libc::SEEK_CUR)
                );
                output.needs_file.fetch_or(!only_asks, Ordering::Relaxed);
                output.pump.with_copy(output.tap, |copy| output.as_file(tracee, shape, call, copy))?
            }
            _ => return None,
        };
        Some(result.map_or_else(|errno| fail(tracee, errno), |result| skip(tracee, result as i64)))
    }
}

impl Handler for StandIns {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        let any = |is_so: fn(&Output) -> bool| self.outputs.iter().any(|output| is_so(output));
        let (has_file, is_shared) = (any(Output::is_file), any(|output| output.tap > 0));
        let has_terminal = any(|output| matches!(output.kind, StreamKind::Terminal { .. }));
        let decide = |shape| match shape {
            Shape::Ioctl => has_terminal.then(|| if_among(1, &JOB_CONTROL, &[TRACE])),
            Shape::Duplicate | Shape::DuplicateTo => (has_file || is_shared).then(|| if_among(0, &OUTPUTS, &[TRACE])),
            Shape::Fcntl => (has_file || is_shared)
                .then(|| if_among(0, &OUTPUTS, &if_among(1, &[libc::F_DUPFD, libc::F_DUPFD_CLOEXEC], &[TRACE]))),
            _ => has_file.then(|| if_among(0, &OUTPUTS, &[TRACE])),
        };
        filter::ahead_of(
            CALLS.column(Convention::NATIVE).filter_map(|(number, shape)| Some((number, decide(shape)?))),
            &others,
        )
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        self.answer(tracee, call).unwrap_or(Resume::Run)
    }

    fn on_return(&mut self, tracee: Tracee) {
        self.borrowed.end(tracee);
    }

    fn on_exit(&mut self, tracee: Tracee) {
        self.borrowed.forget(tracee);
        self.followed.retain(|(holder, _)| *holder != tracee);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
