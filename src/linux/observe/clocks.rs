//! The handler that makes a run's clocks go fast, so that all that is read from them shows itself by moving.
//!
//! Programs read the time from the vDSO without a system call, so each new program is told that there is none.
//! Sleeps keep their real length. The use of CPU and memory that the kernel reports is scaled like the time.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use rustix::time::{ClockId, clock_gettime};

use super::deadlines::{self, Deadline, SECOND, read_time, write_time};
use crate::linux::arch::{CallTable, Convention};
use crate::linux::process::Instruction;
use crate::linux::tracer::filter::{self, ALLOW, IF_EQUAL, TRACE, low_half};
use crate::linux::tracer::{Handler, Resume, SystemCall, Tracee, skip};

/// A program's own time limits shrink by as much, so it is no larger than it has to be.
const SPEED: i64 = 4;
/// A program that stops this often, and more than once in 200 microseconds, would take far too long.
const MOST_STOPS: i64 = 50_000;
const TICK: i64 = SECOND / 100;

#[derive(Clone, Copy)]
enum Shape {
    ClockGettime,
    Gettimeofday,
    Time,
    Times,
    /// Its `rusage` is at this argument.
    Usage(usize),
}

static CALLS: LazyLock<CallTable<Shape>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Shape)] = &[
    ("clock_gettime", Shape::ClockGettime),
    ("gettimeofday", Shape::Gettimeofday),
    ("time", Shape::Time),
    ("times", Shape::Times),
    ("getrusage", Shape::Usage(1)),
    ("wait4", Shape::Usage(3)),
];

pub struct FastClocks {
    /// The monotonic time at which the clocks began to gain.
    start: i64,
    /// The calls whose results are yet to be scaled, with the address of those.
    unfinished: HashMap<Tracee, (Shape, u64)>,
    /// The last deadline that each thread was given. A call that is restarted has it already.
    deadlines: HashMap<Tracee, i64>,
    stops: i64,
    is_overrun: Arc<AtomicBool>,
}

impl FastClocks {
    /// `is_overrun` is set once the run reads its clocks too often.
    pub fn new(is_overrun: Arc<AtomicBool>) -> Self {
        Self {
            start: now(ClockId::Monotonic),
            unfinished: HashMap::new(),
            deadlines: HashMap::new(),
            stops: 0,
            is_overrun,
        }
    }

    fn gain(&self) -> i64 {
        (SPEED - 1) * (now(ClockId::Monotonic) - self.start)
    }

    fn answer(&mut self, tracee: Tracee, shape: Shape, args: [u64; 6]) -> io::Result<Resume> {
        self.stops += 1;
        if self.stops > MOST_STOPS && self.stops * 200_000 > now(ClockId::Monotonic) - self.start {
            self.is_overrun.store(true, Ordering::Relaxed);
        }
        let gain = self.gain();
        let wall = || now(ClockId::Realtime) + gain;
        match shape {
            Shape::ClockGettime if args[0] as i32 >= libc::CLOCK_REALTIME_ALARM => Ok(Resume::Run),
            Shape::ClockGettime => match shared_clock(args[0] as i32) {
                Some(clock) => write_time(tracee, args[1], now(clock) + gain, 1).map(|()| skip(tracee, 0)),
                None => Ok(self.await_result(tracee, shape, args[1])),
            },
            Shape::Gettimeofday if args[0] != 0 => write_time(tracee, args[0], wall(), 1000).map(|()| skip(tracee, 0)),
            Shape::Gettimeofday => Ok(Resume::Run),
            Shape::Time if args[0] == 0 => Ok(skip(tracee, wall() / SECOND)),
            Shape::Time => {
                let seconds = wall() / SECOND;
                tracee.write(args[0], &seconds.to_ne_bytes()).map(|()| skip(tracee, seconds))
            }
            Shape::Times => Ok(self.await_result(tracee, shape, args[0])),
            Shape::Usage(place) => Ok(self.await_result(tracee, shape, args[place])),
        }
    }

    fn await_result(&mut self, tracee: Tracee, shape: Shape, address: u64) -> Resume {
        self.unfinished.insert(tracee, (shape, address));
        Resume::UntilCallReturns
    }

    /// A deadline has to lose what the fast clock has gained.
    fn bring_forward(&mut self, tracee: Tracee, call: &SystemCall) -> Option<()> {
        let deadline = Deadline::of(call)?;
        let time = deadline.time(tracee, call).filter(|time| self.deadlines.get(&tracee) != Some(time))?;
        let real = (time - self.gain()).max(1);
        self.deadlines.insert(tracee, real);
        write_time(tracee, deadline.address(call), real, 1).ok()
    }

    fn scale(&self, tracee: Tracee, shape: Shape, address: u64) -> io::Result<()> {
        let scale_time =
            |address, unit| write_time(tracee, address, read_time(tracee, address, unit)?.saturating_mul(SPEED), unit);
        let scale_word =
            |address| tracee.write(address, &(tracee.read_word(address)? as i64).saturating_mul(SPEED).to_ne_bytes());
        match shape {
            Shape::Usage(_) => {
                scale_time(address, 1000).and(scale_time(address + 16, 1000)).and(scale_word(address + 32))
            }
            Shape::Times => {
                tracee.change_registers(|registers| registers.set_result(registers.result() + self.gain() / TICK))?;
                (0..4).try_for_each(|word| scale_word(address + 8 * word))
            }
            _ => scale_time(address, 1),
        }
    }
}

impl Handler for FastClocks {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        let unless_null = |argument| vec![low_half(argument), Instruction(IF_EQUAL, 1, 0, 0), TRACE, ALLOW];
        let decide = |shape| match shape {
            Shape::Usage(place) => unless_null(place),
            _ => vec![TRACE],
        };
        filter::ahead_of(
            CALLS.column(Convention::NATIVE).map(|(number, shape)| (number, decide(shape))),
            &deadlines::filter(&others),
        )
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        self.bring_forward(tracee, call);
        // Where an address is bad, the kernel gives the error.
        call.native(&CALLS).and_then(|shape| self.answer(tracee, shape, call.args).ok()).unwrap_or(Resume::Run)
    }

    fn on_return(&mut self, tracee: Tracee) {
        let Some((shape, address)) = self.unfinished.remove(&tracee) else { return };
        if tracee.registers().is_ok_and(|registers| registers.result() >= 0) {
            let _ = self.scale(tracee, shape, address);
        }
    }

    /// A program that keeps its vDSO reads the real time, and then only the pauses slow it.
    fn on_exec(&mut self, tracee: Tracee) -> Resume {
        let stack =
            tracee.registers().ok().filter(|registers| registers.is_native()).map(|registers| registers.stack());
        let facts = stack.and_then(|stack| tracee.auxiliary_vector(stack).ok()).unwrap_or_default();
        if let Some(vdso) = facts.iter().find(|fact| fact.key == libc::AT_SYSINFO_EHDR) {
            let _ = tracee.write(vdso.address, &libc::AT_IGNORE.to_ne_bytes());
        }
        Resume::Run
    }

    fn on_exit(&mut self, tracee: Tracee) {
        self.unfinished.remove(&tracee);
        self.deadlines.remove(&tracee);
    }
}

/// `None` for a clock of CPU time, which only the kernel can read for the caller.
fn shared_clock(id: i32) -> Option<ClockId> {
    match id {
        libc::CLOCK_REALTIME | libc::CLOCK_REALTIME_COARSE => Some(ClockId::Realtime),
        libc::CLOCK_MONOTONIC | libc::CLOCK_MONOTONIC_COARSE => Some(ClockId::Monotonic),
        libc::CLOCK_MONOTONIC_RAW => Some(ClockId::MonotonicRaw),
        libc::CLOCK_BOOTTIME => Some(ClockId::Boottime),
        _ => None,
    }
}

fn now(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * SECOND + time.tv_nsec
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
