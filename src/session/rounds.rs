//! Runs trials round by round, each round in an order of its own, within a budget.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::journal::{Log, Share, Tally};
use super::slurm::client;
use super::{CalibrationLoops, Meter, Slot, Watcher};
use crate::error::Result;
use crate::model::{Exit, Sample, SampleKind};
use crate::stats::round_order;

/// A signal for a whole job may reach a trial this much sooner than it reaches evarc.
pub const SIGNAL_SPREAD: Duration = Duration::from_millis(300);

pub struct Rounds<'a> {
    /// In run order.
    pub samples: Vec<Sample>,
    /// How many are complete.
    pub done: u32,
    pub budget: Option<Duration>,
    pub is_over_budget: bool,
    /// Gets each sample as soon as it is taken.
    pub log: Option<&'a Log>,
    /// What an earlier process has measured, and stands in for a run when its turn comes.
    earlier: HashMap<Slot, Sample>,
    spent: Duration,
    meter: &'a Meter<'a>,
    watcher: &'a dyn Watcher,
    kinds: Vec<SampleKind>,
    calibration: CalibrationLoops,
}

impl<'a> Rounds<'a> {
    /// `samples` are those of earlier runs. A trial among them is not run again.
    pub fn new(meter: &'a Meter, watcher: &'a dyn Watcher, samples: Vec<Sample>, is_paired: bool) -> Self {
        let kinds = [SampleKind::Trial].into_iter().chain(is_paired.then_some(SampleKind::Control)).collect();
        let budget = meter.evaluation.requirements.budget.map(Duration::from_secs_f64);
        let (spent, calibration, log, earlier) = (Duration::ZERO, CalibrationLoops::new(), None, HashMap::new());
        Self {
            samples,
            done: 0,
            budget,
            spent,
            is_over_budget: false,
            log,
            earlier,
            meter,
            watcher,
            kinds,
            calibration,
        }
    }

    /// Goes on from the samples of a journal, so that every look and the budget see what they would have seen.
    pub fn resume(&mut self, samples: Vec<Sample>) {
        for sample in samples {
            match sample.kind {
                SampleKind::WarmUp => self.samples.push(sample),
                // Each task that had a part of the round has calibrated its own node.
                SampleKind::Calibration => self.samples.extend(self.earlier.insert(Slot::of(&sample), sample)),
                _ => drop(self.earlier.insert(Slot::of(&sample), sample)),
            }
        }
    }

    /// After an early end, also those of the journal whose turn had not come.
    pub fn into_samples(mut self) -> Vec<Sample> {
        let mut waiting: Vec<_> = self.earlier.into_values().collect();
        waiting.sort_by_key(|sample| (sample.round, sample.cell));
        self.samples.append(&mut waiting);
        self.samples
    }

    /// Says whether it got as far as `rounds`. `run` adds the slot's sample, and those of any other runs that it took.
    pub fn run_until(
        &mut self,
        rounds: u32,
        mut run: impl FnMut(Slot, &mut Vec<Sample>) -> Result<()>,
    ) -> Result<bool> {
        let filled: HashSet<Slot> = self.samples.iter().map(Slot::of).collect();
        while self.done < rounds {
            let (round, slots) = (self.done, self.order(self.done));
            let is_begun = slots.iter().any(|slot| self.earlier.contains_key(slot));
            // A round is never cut short: the cells that came first would have more trials.
            if round > 0 && !is_begun && self.budget.is_some_and(|budget| self.spent + self.spent / round > budget) {
                self.is_over_budget = true;
                return Ok(false);
            }
            for (place, slot) in slots.iter().enumerate().filter(|(_, slot)| !filled.contains(slot)) {
                if self.watcher.is_interrupted() {
                    return Ok(false);
                }
                self.report(*slot, rounds, f64::from(round) + place as f64 / slots.len() as f64);
                self.fill(*slot, &mut run)?;
            }
            if self.watcher.is_interrupted() {
                return Ok(false);
            }
            self.done += 1;
        }
        Ok(true)
    }

    /// Runs a task's part of the rounds, after warming up those of its cells that need it.
    pub fn run_share(
        &mut self,
        share: &Share,
        needs_warming: impl Fn(u32) -> bool,
        mut run: impl FnMut(Slot, &mut Vec<Sample>) -> Result<()>,
    ) -> Result<()> {
        let (tally, groups) = (Tally::new(self.meter.evaluation), BTreeSet::from_iter(&share.groups));
        let finished: HashSet<_> = share.finished.iter().filter(|_| share.node == Some(client::node_name())).collect();
        let group = |slot: &Slot| (slot.kind != SampleKind::Calibration).then(|| tally.group(slot.cell, slot.round));
        let mut slots = Vec::new();
        for round in BTreeSet::from_iter(groups.iter().map(|group| group.round)) {
            let mut own = self.order(round);
            own.retain(|slot| {
                group(slot).is_none_or(|it| groups.contains(&it)) && !finished.contains(&(slot.kind, slot.cell, round))
            });
            // Group by group, so that a task which is cut short leaves one group unfinished at most.
            let mut firsts = std::collections::BTreeMap::new();
            own.iter().zip(0..).for_each(|(slot, place)| _ = firsts.entry(group(slot)).or_insert(place));
            own.sort_by_key(|slot| firsts[&group(slot)]);
            slots.append(&mut own);
        }
        let cells = BTreeSet::from_iter(slots.iter().filter(|slot| group(slot).is_some()).map(|slot| slot.cell));
        let warm_ups = cells.into_iter().filter(|cell| needs_warming(*cell)).map(Slot::warm_up);
        let warm_ups = Vec::from_iter(warm_ups).repeat(self.meter.evaluation.requirements.warmup as usize);
        let watcher = self.watcher;
        warm_ups
            .into_iter()
            .chain(slots)
            .take_while(|_| !watcher.is_interrupted())
            .try_for_each(|it| self.fill(it, &mut run))
    }

    fn order(&self, round: u32) -> Vec<Slot> {
        let of_kind = |kind: &SampleKind| {
            let kind = *kind;
            self.meter.cells().map(move |cell| Slot { kind, cell, round })
        };
        let mut slots: Vec<Slot> = self.kinds.iter().flat_map(of_kind).collect();
        slots.push(Slot { kind: SampleKind::Calibration, cell: 0, round });
        round_order(self.meter.evaluation.seed, round, slots.len()).into_iter().map(|index| slots[index]).collect()
    }

    fn fill(&mut self, slot: Slot, run: &mut impl FnMut(Slot, &mut Vec<Sample>) -> Result<()>) -> Result<()> {
        if let Some(sample) = self.earlier.remove(&slot) {
            let seconds = sample.values.get("time").and_then(|time| Duration::try_from_secs_f64(*time).ok());
            self.spent += seconds.unwrap_or_default();
            self.samples.push(sample);
            return Ok(());
        }
        let (start, known) = (Instant::now(), self.samples.len());
        match slot.kind {
            SampleKind::Calibration => {
                let values = self.calibration.time();
                self.samples.push(Sample { kind: slot.kind, round: slot.round, values, ..Sample::default() });
            }
            _ => run(slot, &mut self.samples)?,
        }
        self.spent += start.elapsed();
        let (Some(log), fresh) = (self.log, &self.samples[known..]) else { return Ok(()) };
        let statuses = [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGTERM].map(|it| Exit::Signal(it).status());
        if fresh.iter().any(|it| it.failure.is_none() && it.exit.is_some_and(|it| statuses.contains(&it.status()))) {
            std::thread::sleep(SIGNAL_SPREAD);
        }
        if self.watcher.is_interrupted() { Ok(()) } else { log.add_samples(fresh) }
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

impl Slot {
    pub fn of(sample: &Sample) -> Self {
        Self { kind: sample.kind, cell: sample.cell, round: sample.round }
    }
}
