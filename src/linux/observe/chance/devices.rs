//! Makes the reads of /dev/urandom and /dev/random wake the tracer.
//!
//! A filter knows a descriptor only by its number, and the usual numbers are used again for files. So a device that is
//! opened moves to a number that is seldom used, and that the filter watches from the start.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::linux::tracer::borrow::Borrowed;
use crate::linux::tracer::{Resume, SystemCall, Tracee, filter};

/// Below the usual limit on open files, which is also that of `select`.
pub const WATCHED: Range<u64> = 1008..1016;
const DEVICES: [(u32, u32); 2] = [(1, 8), (1, 9)];
const LONGEST_NAME: usize = 32;

#[derive(Default)]
pub struct Devices {
    pub were_opened: bool,
    /// The threads that are opening one.
    opening: HashMap<Tracee, (Open, Stage)>,
    /// The low numbers that have a filter of their own.
    followed: HashSet<(Tracee, i32)>,
    borrowed: Borrowed<()>,
}

struct Open {
    number: u64,
    args: [u64; 6],
    stack: u64,
    /// The `fcntl` that copies a descriptor with these flags.
    request: i32,
}

/// After each but the last, the thread makes its `open` again, and so stops for the next.
#[derive(Clone, Copy)]
enum Stage {
    Opening,
    Copying { low: u64 },
    Closing { low: u64, high: u64 },
}

pub fn is_device(tracee: Tracee, fd: u64) -> bool {
    rustix::fs::stat(format!("/proc/{}/fd/{}", tracee.0, fd as i32)).is_ok_and(|stat| {
        let number = (rustix::fs::major(stat.st_rdev), rustix::fs::minor(stat.st_rdev));
        stat.st_mode & libc::S_IFMT == libc::S_IFCHR && DEVICES.contains(&number)
    })
}

impl Devices {
    /// `path` is the argument that has it. The flags follow.
    pub fn on_open(&mut self, tracee: Tracee, call: &SystemCall, path: usize) -> Option<Resume> {
        let name = tracee.read(call.args[path], LONGEST_NAME).ok()?;
        name.split(|byte| *byte == 0).next().filter(|name| name.ends_with(b"random"))?;
        let is_private = call.args[path + 1] as i32 & libc::O_CLOEXEC != 0;
        let request = if is_private { libc::F_DUPFD_CLOEXEC } else { libc::F_DUPFD };
        self.opening.insert(
            tracee,
            (Open { number: call.number, args: call.args, stack: call.stack, request }, Stage::Opening),
        );
        Some(Resume::UntilCallReturns)
    }

    /// At any call. `None` unless it is an `open` that is made again.
    pub fn go_on(&mut self, tracee: Tracee, call: &SystemCall) -> Option<Resume> {
        let (open, stage) =
            self.opening.get(&tracee).filter(|(open, _)| (open.number, open.stack) == (call.number, call.stack))?;
        let (number, args) = match *stage {
            Stage::Opening => return None,
            Stage::Copying { low } => (libc::SYS_fcntl, [low, open.request as u64, WATCHED.start, 0, 0, 0]),
            Stage::Closing { low, .. } => (libc::SYS_close, [low, 0, 0, 0, 0, 0]),
        };
        Some(self.borrowed.begin(tracee, call, number, args, ()))
    }

    /// A shell puts the device in the place of standard input. That number is followed from then on, in children too.
    pub fn on_copy(&mut self, tracee: Tracee, call: &SystemCall) -> Option<Resume> {
        let copy = call.args[1] as i32;
        (is_device(tracee, call.args[0]) && self.followed.insert((tracee, copy))).then_some(())?;
        self.borrowed.add_filter(tracee, call, &filter::of_descriptor(&[libc::SYS_read], copy), ())
    }

    pub fn on_return(&mut self, tracee: Tracee) -> Option<()> {
        let borrowed = self.borrowed.end(tracee).map(|((), result)| result);
        let (open, stage) = self.opening.remove(&tracee)?;
        let mut registers = tracee.registers().ok()?;
        let next = match (stage, borrowed.map(u64::try_from)) {
            (Stage::Opening, _) => {
                // A standard stream has to keep its number.
                let low = u64::try_from(registers.result()).ok().filter(|fd| *fd > 2 && is_device(tracee, *fd))?;
                self.were_opened = true;
                registers.repeat(open.number, open.args);
                Some(Stage::Copying { low })
            }
            // The call of a signal handler, which has come between.
            (_, None) => Some(stage),
            (Stage::Copying { low }, Some(Ok(high))) => Some(Stage::Closing { low, high }),
            (Stage::Copying { low: fd } | Stage::Closing { high: fd, .. }, _) => {
                registers.conclude(fd as i64);
                None
            }
        };
        self.opening.extend(next.map(|next| (tracee, (open, next))));
        tracee.set_registers(&registers).ok()
    }

    pub fn on_exit(&mut self, tracee: Tracee) {
        self.opening.remove(&tracee);
        self.borrowed.forget(tracee);
        self.followed.retain(|(holder, _)| *holder != tracee);
    }
}
