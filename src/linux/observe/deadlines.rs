//! The calls that wait until a clock shows a given time. The kernel goes by the real clock, whatever a run has read.

use std::io;
use std::sync::LazyLock;

use crate::linux::arch::{CallTable, Convention};
use crate::linux::process::Instruction;
use crate::linux::tracer::filter::{self, IF_ANY_BIT, IF_EQUAL, TRACE, low_half};
use crate::linux::tracer::{SystemCall, Tracee};

pub const SECOND: i64 = 1_000_000_000;
/// Of the operations of `futex`, those with this bit take a deadline and not a length of time.
const HAS_DEADLINE: u32 = 8;
const ABSOLUTE: u32 = libc::TIMER_ABSTIME as u32;

#[derive(Clone, Copy)]
pub struct Deadline {
    /// Points at a structure that ends with it.
    pub argument: usize,
    pub offset: u64,
    /// In the second argument.
    flag: u32,
}

static CALLS: LazyLock<CallTable<Deadline>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Deadline)] = &[
    ("futex", Deadline { argument: 3, offset: 0, flag: HAS_DEADLINE }),
    ("clock_nanosleep", Deadline { argument: 2, offset: 0, flag: ABSOLUTE }),
    // The interval comes first.
    ("timer_settime timerfd_settime", Deadline { argument: 2, offset: 16, flag: ABSOLUTE }),
];

impl Deadline {
    pub fn of(call: &SystemCall) -> Option<Self> {
        call.native(&CALLS).filter(|deadline| call.args[1] as u32 & deadline.flag != 0)
    }

    pub fn address(self, call: &SystemCall) -> u64 {
        call.args[self.argument].wrapping_add(self.offset)
    }

    /// Zero switches a timer off, and the largest number stands for never.
    pub fn time(self, tracee: Tracee, call: &SystemCall) -> Option<i64> {
        read_time(tracee, self.address(call), 1).ok().filter(|time| (1..i64::MAX).contains(time))
    }
}

pub fn filter(others: &[Instruction]) -> Vec<Instruction> {
    let decide = |Deadline { argument, flag, .. }| {
        let is_null = Instruction(IF_EQUAL, 1, 0, 0);
        vec![low_half(1), Instruction(IF_ANY_BIT, 0, 3, flag), low_half(argument), is_null, TRACE]
    };
    filter::ahead_of(CALLS.column(Convention::NATIVE).map(|(number, deadline)| (number, decide(deadline))), others)
}

/// In nanoseconds. `unit` is that of the second word, in nanoseconds too.
pub fn read_time(tracee: Tracee, address: u64, unit: i64) -> io::Result<i64> {
    let [seconds, part] = [tracee.read_word(address)? as i64, tracee.read_word(address.wrapping_add(8))? as i64];
    Ok(seconds.saturating_mul(SECOND).saturating_add(part.saturating_mul(unit)))
}

pub fn write_time(tracee: Tracee, address: u64, time: i64, unit: i64) -> io::Result<()> {
    tracee.write(address, &time_bytes(time, unit))
}

pub fn time_bytes(time: i64, unit: i64) -> Vec<u8> {
    [time.div_euclid(SECOND), time.rem_euclid(SECOND) / unit].map(i64::to_ne_bytes).concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
