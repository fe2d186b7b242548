//! Lets a wait go on that was broken off by a signal which the program ignores.
//!
//! The kernel drops such a signal unless its target is traced. Most calls then restart by themselves; these fail with
//! EINTR. Nothing tells when a wait began, so its time limit counts from the first such signal.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::{Resume, Tracee};
use crate::linux::arch::registers::Registers;
use crate::linux::arch::{CallTable, Convention};

/// The kernel's own result for a call that restarts unless a handler runs.
const RESTART_UNLESS_HANDLED: i64 = -514;
const INTERRUPTED: i64 = -(libc::EINTR as i64);

/// The argument that has the time limit.
#[derive(Clone, Copy)]
enum Limit {
    Milliseconds(usize),
    Timespec(usize),
    /// Such as a socket's. It starts anew.
    Elsewhere,
}

static CALLS: LazyLock<CallTable<Limit>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Limit)] = &[
    ("epoll_wait epoll_pwait", Limit::Milliseconds(3)),
    ("epoll_pwait2", Limit::Timespec(3)),
    ("rt_sigtimedwait", Limit::Timespec(2)),
    ("io_getevents", Limit::Timespec(4)),
    ("semop semtimedop", Limit::Elsewhere),
    ("read readv write writev accept accept4 recvfrom recvmsg recvmmsg sendto sendmsg sendmmsg", Limit::Elsewhere),
];

#[derive(Default)]
pub struct Waits(HashMap<Tracee, Wait>);

struct Wait {
    deadline: Instant,
    /// As the program gave them.
    args: [u64; 6],
    is_running: bool,
}

impl Waits {
    /// In place of the signal. `None` if it is to be delivered.
    pub fn on_signal(&mut self, tracee: Tracee, signal: i32) -> Option<Resume> {
        let mut registers = tracee.registers().ok()?;
        let limit = CALLS.get(Convention::NATIVE, registers.call() as u32).filter(|_| registers.is_native());
        let (earlier, mut args) = (self.0.remove(&tracee), registers.arguments());
        if let Some(earlier) = earlier.as_ref().filter(|earlier| earlier.is_running) {
            // It has not begun again yet.
            args = earlier.args;
            registers.set_call(registers.call(), args);
            tracee.set_registers(&registers).ok()?;
        }
        let limit = limit.filter(|_| matches!(registers.result(), INTERRUPTED | RESTART_UNLESS_HANDLED))?;
        if !is_ignored(tracee, signal) {
            return None;
        }
        registers.set_result(RESTART_UNLESS_HANDLED);
        let earlier = earlier.filter(|earlier| earlier.args == args).map(|earlier| earlier.deadline);
        let deadline = earlier.or_else(|| Instant::now().checked_add(length(tracee, limit, &args)?));
        if let Some(deadline) = deadline {
            shorten(tracee, limit, deadline.saturating_duration_since(Instant::now()), &mut registers)?;
            self.0.insert(tracee, Wait { deadline, args, is_running: true });
        }
        tracee.set_registers(&registers).ok()?;
        Some(if deadline.is_some() { Resume::UntilCallReturns } else { Resume::Run })
    }

    /// On the way into or out of a call. `None` unless it is a wait that was restarted.
    pub fn on_step(&mut self, tracee: Tracee) -> Option<Resume> {
        let wait = self.0.get_mut(&tracee).filter(|wait| wait.is_running)?;
        let Some(result) = tracee.system_call().ok()?.result() else { return Some(Resume::UntilCallReturns) };
        let _ = tracee.change_registers(|registers| registers.set_call(registers.call(), wait.args));
        wait.is_running = false;
        if result != INTERRUPTED {
            self.forget(tracee);
        }
        Some(Resume::Run)
    }

    pub fn forget(&mut self, tracee: Tracee) {
        self.0.remove(&tracee);
    }
}

fn is_ignored(tracee: Tracee, signal: i32) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{}/status", tracee.0)).unwrap_or_default();
    let is_among = |label: &str| {
        let set = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix(label)?.trim(), 16).ok());
        set.map(|set| set >> (signal - 1) & 1 != 0)
    };
    let is_harmless = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH].contains(&signal);
    is_among("SigIgn:") == Some(true) || is_harmless && is_among("SigCgt:") == Some(false)
}

/// `None` for a wait without end.
fn length(tracee: Tracee, limit: Limit, args: &[u64; 6]) -> Option<Duration> {
    match limit {
        Limit::Milliseconds(place) => u64::try_from(args[place] as i32).ok().map(Duration::from_millis),
        Limit::Timespec(place) => {
            let [seconds, part] = [0, 8].map(|offset| tracee.read_word(args[place].wrapping_add(offset)).ok());
            Duration::from_secs(seconds?).checked_add(Duration::from_nanos(part?))
        }
        Limit::Elsewhere => None,
    }
}

fn shorten(tracee: Tracee, limit: Limit, left: Duration, registers: &mut Registers) -> Option<()> {
    let mut args = registers.arguments();
    match limit {
        Limit::Milliseconds(place) => args[place] = left.as_micros().div_ceil(1000) as u64,
        Limit::Timespec(place) => {
            let time = [left.as_secs(), left.subsec_nanos().into()].map(u64::to_ne_bytes);
            args[place] = tracee.put_below(registers.stack(), time.as_flattened()).ok()?;
        }
        Limit::Elsewhere => {}
    }
    registers.set_call(registers.call(), args);
    Some(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
