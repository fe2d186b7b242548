//! Gives a replay chosen readings of the clock as they were recorded. All others are real, and waits keep their length.

use std::collections::HashMap;

use super::family::Thread;
use crate::linux::arch::vdso;
use crate::linux::observe::deadlines::{Deadline, SECOND, read_time, time_bytes, write_time};
use crate::linux::tracer::{Resume, SystemCall, Tracee};
use crate::model::chance::{Tick, TickPlace, TickRole};

/// No monotonic clock has run for these thirty years, so a later time is one of the wall clock.
const LEAST_WALL_TIME: i64 = 1_000_000_000 * SECOND;
const LONGEST_WAIT: i64 = 86_400 * SECOND;

/// How far a process's monotonic clocks and its wall clocks are ahead of the real ones.
pub type Offsets = [i64; 2];

#[derive(Default)]
pub struct Pins {
    all: HashMap<(TickPlace, u32), Tick>,
    turns: HashMap<TickPlace, u32>,
    unfinished: HashMap<Tracee, Unfinished>,
    /// By thread and kind of clock: its last reading if that was pinned, and how far ahead of the real one it was.
    latest: HashMap<(Tracee, bool), (i64, i64)>,
}

enum Unfinished {
    /// With the address of the result.
    Reading(Tick, u64),
    /// With the number and the arguments as the program gave them.
    Wait(u64, [u64; 6]),
}

impl Pins {
    pub fn of(ticks: &[Tick]) -> Self {
        Self { all: ticks.iter().map(|tick| ((tick.place, tick.turn), *tick)).collect(), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// For a reading that the stand-in shows.
    pub fn on_reading(&mut self, tracee: Tracee, thread: &Thread, call: &SystemCall) -> Resume {
        let [_, address, _, clock, stack, _] = call.args;
        let depth = thread.origin.stack.wrapping_sub(stack) as i64;
        let place = TickPlace { thread: thread.origin.name, clock: clock as u8, depth };
        let turn = self.turns.entry(place).or_default();
        let pin = self.all.get(&(place, *turn));
        *turn += 1;
        self.latest.remove(&(tracee, place.is_wall_clock()));
        self.unfinished.extend(pin.map(|pin| (tracee, Unfinished::Reading(*pin, address))));
        if pin.is_some() { Resume::UntilCallReturns } else { Resume::Run }
    }

    /// The kernel gets a copy of the deadline, in real time.
    pub fn on_wait(&mut self, tracee: Tracee, call: &SystemCall, offsets: Offsets) -> Option<Resume> {
        let deadline = Deadline::of(call)?;
        let time = deadline.time(tracee, call)?;
        let is_wall = time >= LEAST_WALL_TIME;
        let follows = |(pinned, _): &&(i64, i64)| (0..LONGEST_WAIT).contains(&time.saturating_sub(*pinned));
        let ahead =
            self.latest.get(&(tracee, is_wall)).filter(follows).map_or(offsets[usize::from(is_wall)], |pin| pin.1);
        let real = (ahead != 0).then(|| time.saturating_sub(ahead).max(1))?;
        let before = tracee.read(call.args[deadline.argument], deadline.offset as usize).ok()?;
        let mut args = call.args;
        args[deadline.argument] = tracee.put_below(call.stack, &[before, time_bytes(real, 1)].concat()).ok()?;
        tracee.change_registers(|registers| registers.set_call(call.number, args)).ok()?;
        self.unfinished.insert(tracee, Unfinished::Wait(call.number, call.args));
        Some(Resume::UntilCallReturns)
    }

    pub fn on_return(&mut self, tracee: Tracee, stand_in: u64, offsets: &mut Offsets) -> Option<()> {
        let (pin, address) = match self.unfinished.remove(&tracee)? {
            Unfinished::Reading(pin, address) => (pin, address),
            Unfinished::Wait(number, args) => return tracee.change_registers(|it| it.restore_call(number, args)).ok(),
        };
        let (is_wall, ahead) =
            (pin.place.is_wall_clock(), pin.nanos.saturating_sub(read_time(tracee, address, 1).ok()?));
        if pin.role == TickRole::Start {
            offsets[usize::from(is_wall)] = ahead;
            return set_offsets(tracee, stand_in, *offsets);
        }
        self.latest.insert((tracee, is_wall), (pin.nanos, ahead));
        // The stand-in is about to add the offset.
        write_time(tracee, address, pin.nanos.saturating_sub(offsets[usize::from(is_wall)]), 1).ok()
    }

    pub fn on_exit(&mut self, tracee: Tracee) {
        self.unfinished.remove(&tracee);
        self.latest.retain(|(thread, _), _| *thread != tracee);
    }
}

pub fn set_offsets(tracee: Tracee, stand_in: u64, offsets: Offsets) -> Option<()> {
    let of_clock = |clock| time_bytes(offsets[usize::from(TickPlace::WALL_CLOCKS.contains(&clock))], 1);
    tracee.write(stand_in + vdso::OFFSETS, &Vec::from_iter((0..vdso::CLOCKS).flat_map(of_clock))).ok()
}
