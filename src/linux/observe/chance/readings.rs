//! Collects what a recorded run has read from its clocks, and marks the readings that look like seeds.

use std::collections::HashMap;

use super::family::Process;
use crate::linux::arch::vdso::{self, Logged};
use crate::linux::observe::deadlines::SECOND;
use crate::linux::tracer::Tracee;
use crate::model::chance::{Tick, TickPlace, TickRole};

/// Of a whole run.
const MOST_TICKS: usize = 50_000;

#[derive(Default)]
pub struct Readings {
    ticks: Vec<Tick>,
    turns: HashMap<TickPlace, u32>,
    /// By the name of a program: its readings of whole seconds, as places in `ticks`.
    whole_seconds: HashMap<String, Vec<usize>>,
    beside_ids: Vec<usize>,
}

impl Readings {
    /// Takes the entries of a stand-in's log from `first` on. Returns where to go on from.
    pub fn collect(&mut self, tracee: Tracee, process: &Process, stand_in: u64, first: u32) -> Option<u32> {
        let count = (tracee.read_word(stand_in + vdso::COUNT).ok()? as u32).min(vdso::MOST_READINGS);
        let wanted = count.checked_sub(first).filter(|wanted| *wanted > 0 && self.ticks.len() < MOST_TICKS)?;
        let start = stand_in + vdso::LOG + u64::from(first) * Logged::SIZE as u64;
        for logged in tracee.read(start, wanted as usize * Logged::SIZE).ok()?.as_chunks().0.iter().map(Logged::of) {
            // A child has a copy of its parent's log.
            let Some(thread) = process.threads.get(&logged.thread) else { continue };
            let depth = thread.stack.wrapping_sub(logged.stack) as i64;
            let place = TickPlace { thread: thread.name, clock: logged.clock, depth };
            if place.clock == TickPlace::WHOLE_SECONDS {
                self.whole_seconds.entry(tracee.name()).or_default().push(self.ticks.len());
            } else if logged.is_beside_id && place.is_wall_clock() {
                self.beside_ids.push(self.ticks.len());
            }
            let (turn, [seconds, part]) = (self.turns.entry(place).or_default(), logged.time);
            let nanos = seconds.saturating_mul(SECOND).saturating_add(part);
            self.ticks.push(Tick { place, turn: *turn, nanos, role: TickRole::Unknown });
            *turn += 1;
        }
        Some(count)
    }

    /// A duration takes two readings. So a program's only call of `time` is a seed, as in `srand(time(0))`, and so is a
    /// lone reading with the process id at hand, which is how R makes its own.
    pub fn finish(mut self) -> Vec<Tick> {
        let only = self.whole_seconds.into_values().filter(|all| all.len() == 1).flatten();
        let lone = self.beside_ids.into_iter().filter(|index| self.turns[&self.ticks[*index].place] == 1);
        for index in Vec::from_iter(only.chain(lone)) {
            self.ticks[index].role = TickRole::Seed;
        }
        self.ticks
    }
}
