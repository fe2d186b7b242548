//! Lets a wait go on that was broken off by a signal which the program ignores.
//!
//! The kernel drops such a signal unless its target is traced. Most calls then restart by themselves; these fail with
//! EINTR. Nothing tells when a wait began, so its time limit counts from the first such signal.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::filter::{self, ALLOW, TRACE};
use super::{Resume, SystemCall, Tracee};
use crate::linux::arch::registers::Registers;
use crate::linux::arch::{CallTable, Convention};
use crate::linux::process::Instruction;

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
pub struct Waits {
    restarted: HashMap<Tracee, Wait>,
    /// The last wait of each thread, where the registers do not tell at a signal.
    begun: HashMap<Tracee, (Place, u64, [u64; 6])>,
}

/// An instruction and a stack pointer.
type Place = [u64; 2];

struct Wait {
    deadline: Option<Instant>,
    /// As the program gave them.
    number: u64,
    args: [u64; 6],
    /// How the thread stands until the wait begins again.
    ready: (Place, [u64; 6]),
    /// Its arguments were changed, and have to be put back.
    is_running: bool,
}

/// The end of every filter. Reads and writes are too frequent to be stopped for this.
pub fn filter() -> Vec<Instruction> {
    if Registers::KNOWS_LAST_CALL {
        return vec![ALLOW];
    }
    let waits = CALLS.column(Convention::NATIVE).filter(|(_, limit)| !matches!(limit, Limit::Elsewhere));
    filter::ahead_of(waits.map(|(number, _)| (number, vec![TRACE])), &[ALLOW])
}

impl Waits {
    /// At a stop that a filter has asked for. Says whether it is that of a wait which goes on, and has to be followed.
    pub fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> bool {
        if Registers::KNOWS_LAST_CALL || call.native(&CALLS).is_none_or(|limit| matches!(limit, Limit::Elsewhere)) {
            return false;
        }
        let running = self.restarted.get(&tracee).filter(|wait| wait.is_running);
        let place = [call.instruction().wrapping_add(Registers::CALL_LENGTH), call.stack];
        self.begun.insert(tracee, (place, call.number, running.map_or(call.args, |wait| wait.args)));
        running.is_some()
    }

    /// In place of the signal. `None` if it is to be delivered.
    pub fn on_signal(&mut self, tracee: Tracee, signal: i32) -> Option<Resume> {
        let mut registers = tracee.registers().ok().filter(Registers::is_native)?;
        let earlier = self.restarted.remove(&tracee);
        let (number, args) = match &earlier {
            Some(earlier) if earlier.ready == (place(&registers), registers.arguments()) => {
                registers.restore_call(earlier.number, earlier.args);
                registers.conclude(INTERRUPTED);
                tracee.set_registers(&registers).ok()?;
                (earlier.number, earlier.args)
            }
            _ if registers.result() != INTERRUPTED => return None,
            _ => registers.last_call().or_else(|| {
                let begun = self.begun.get(&tracee).filter(|begun| begun.0 == place(&registers));
                begun.map(|&(_, number, args)| (number, args))
            })?,
        };
        let limit = CALLS.get(Convention::NATIVE, number as u32)?;
        if !is_ignored(tracee, signal) {
            // The return from its handler will look like that of the wait.
            self.begun.remove(&tracee);
            return None;
        }
        let earlier = earlier.filter(|earlier| earlier.args == args).and_then(|earlier| earlier.deadline);
        let deadline = earlier.or_else(|| Instant::now().checked_add(length(tracee, limit, &args)?));
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let shortened = left.map_or(Some(args), |left| shorten(tracee, limit, left, args, registers.stack()))?;
        registers.repeat(number, shortened);
        tracee.set_registers(&registers).ok()?;
        let (ready, is_running) = ((place(&registers), shortened), deadline.is_some());
        self.restarted.insert(tracee, Wait { deadline, number, args, ready, is_running });
        Some(if is_running { Resume::UntilCallReturns } else { Resume::Run })
    }

    /// On the way into or out of a call. `None` unless it is a wait that was restarted.
    pub fn on_step(&mut self, tracee: Tracee) -> Option<Resume> {
        let wait = self.restarted.get_mut(&tracee).filter(|wait| wait.is_running)?;
        let Some(result) = tracee.system_call().ok()?.result() else { return Some(Resume::UntilCallReturns) };
        let _ = tracee.change_registers(|registers| registers.restore_call(wait.number, wait.args));
        wait.is_running = false;
        if result != INTERRUPTED {
            self.restarted.remove(&tracee);
        }
        Some(Resume::Run)
    }

    pub fn forget(&mut self, tracee: Tracee) {
        self.restarted.remove(&tracee);
        self.begun.remove(&tracee);
    }
}

fn place(registers: &Registers) -> Place {
    [registers.instruction(), registers.stack()]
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

/// The arguments of a wait for what is left.
fn shorten(tracee: Tracee, limit: Limit, left: Duration, mut args: [u64; 6], stack: u64) -> Option<[u64; 6]> {
    match limit {
        Limit::Milliseconds(place) => args[place] = left.as_micros().div_ceil(1000) as u64,
        Limit::Timespec(place) => {
            let time = [left.as_secs(), left.subsec_nanos().into()].map(u64::to_ne_bytes);
            args[place] = tracee.put_below(stack, time.as_flattened()).ok()?;
        }
        Limit::Elsewhere => {}
    }
    Some(args)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
