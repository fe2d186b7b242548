//! Runs trials round by round, each round in an order of its own, within a budget.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::{Meter, Slot};
use crate::engine::Watcher;
use crate::error::Result;
use crate::model::{Sample, SampleKind};
use crate::run::Kernels;
use crate::stats::round_order;

pub struct Rounds<'a> {
    /// In run order.
    pub samples: Vec<Sample>,
    /// How many are complete.
    pub done: u32,
    pub budget: Option<Duration>,
    pub is_over_budget: bool,
    spent: Duration,
    meter: &'a Meter<'a>,
    watcher: &'a dyn Watcher,
    kinds: Vec<SampleKind>,
    kernels: Kernels,
}

impl<'a> Rounds<'a> {
    /// `samples` are those of earlier runs. A trial among them is not run again.
    pub fn new(meter: &'a Meter, watcher: &'a dyn Watcher, samples: Vec<Sample>, is_paired: bool) -> Self {
        let kinds = [SampleKind::Trial].into_iter().chain(is_paired.then_some(SampleKind::Control)).collect();
        let budget = meter.evaluation.requirements.budget.map(Duration::from_secs_f64);
        let (spent, kernels) = (Duration::ZERO, Kernels::new());
        Self { samples, done: 0, budget, spent, is_over_budget: false, meter, watcher, kinds, kernels }
    }

    /// Says whether it got as far as `rounds`. `run` adds the slot's sample, and those of any other runs that it took.
    pub fn run_until(
        &mut self,
        rounds: u32,
        mut run: impl FnMut(Slot, &mut Vec<Sample>) -> Result<()>,
    ) -> Result<bool> {
        let filled: HashSet<Slot> = self
            .samples
            .iter()
            .map(|sample| Slot { kind: sample.kind, cell: sample.cell, round: sample.round })
            .collect();
        while self.done < rounds {
            let round = self.done;
            // A round is never cut short: the cells that came first would have more trials.
            if round > 0 && self.budget.is_some_and(|budget| self.spent + self.spent / round > budget) {
                self.is_over_budget = true;
                return Ok(false);
            }
            let mut slots: Vec<Slot> = self
                .kinds
                .iter()
                .flat_map(|kind| self.meter.cells().map(|cell| Slot { kind: *kind, cell, round }))
                .collect();
            slots.push(Slot { kind: SampleKind::Calibration, cell: 0, round });
            let order = round_order(self.meter.evaluation.seed, round, slots.len());
            for (place, slot) in
                order.into_iter().map(|index| slots[index]).enumerate().filter(|(_, slot)| !filled.contains(slot))
            {
                if self.watcher.is_interrupted() {
                    return Ok(false);
                }
                self.report(slot, rounds, f64::from(round) + place as f64 / slots.len() as f64);
                let start = Instant::now();
                match slot.kind {
                    SampleKind::Calibration => {
                        self.samples.push(Sample {
                            kind: slot.kind,
                            round,
                            values: self.kernels.time(),
                            ..Sample::default()
                        });
                    }
                    _ => run(slot, &mut self.samples)?,
                }
                self.spent += start.elapsed();
            }
            if self.watcher.is_interrupted() {
                return Ok(false);
            }
            self.done += 1;
        }
        Ok(true)
    }

    /// Where nobody set a budget, rounds that were not asked for may take a minute, or twice what the others did.
    pub fn limit_further_rounds(&mut self) {
        self.budget.get_or_insert(self.spent + (2 * self.spent).max(Duration::from_secs(60)));
    }

    fn report(&self, slot: Slot, rounds: u32, progress: f64) {
        let name = match slot.kind {
            SampleKind::Calibration => "calibration".into(),
            _ => self.meter.cell_name(slot.cell),
        };
        self.watcher.step(&format!("round {} of {rounds}: {name}", slot.round + 1));
        if let Ok(left) =
            Duration::try_from_secs_f64(self.spent.as_secs_f64() / progress * (f64::from(rounds) - progress))
        {
            self.watcher.time_left(self.budget.map_or(left, |budget| left.min(budget.saturating_sub(self.spent))));
        }
    }
}
