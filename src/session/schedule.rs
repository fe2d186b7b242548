//! Runs trials round by round, each round in an order of its own, within a budget.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use super::journal::{Log, Share, Tally};
use super::runner::Calibration;
use super::{Executor, Meter, RunLog, RunSpec, Slot, Watcher};
use crate::error::Result;
use crate::linux::host::node_name;
use crate::model::{Exit, Sample, SampleKind};
use crate::stats::round_order;

/// A signal for a whole job may reach a trial this much sooner than it reaches evarc.
pub const SIGNAL_SPREAD: Duration = Duration::from_millis(300);

pub struct Schedule<'a> {
    pub budget: Option<Duration>,
    pub is_over_budget: bool,
    /// Each trial has a control in its round.
    pub is_paired: bool,
    /// Each round also times the calibration loops, for those who compare it with another machine or day.
    pub is_calibrated: bool,
    /// Gets each sample as soon as it is taken.
    pub journal: Option<&'a Log>,
    /// Chooses the trials whose outputs are judged.
    pub keeps_outputs: Box<dyn Fn(Slot) -> bool + 'a>,
    /// What an earlier process has measured, and stands in for a run when its turn comes.
    earlier: HashMap<Slot, Sample>,
    spent: Duration,
    meter: &'a Meter<'a>,
    watcher: &'a dyn Watcher,
    /// It takes much memory, and many sessions have no rounds.
    calibration: Option<Calibration>,
}

impl<'a> Schedule<'a> {
    pub(super) fn new(meter: &'a Meter, watcher: &'a dyn Watcher) -> Self {
        Self {
            budget: meter.evaluation.requirements.budget.map(Duration::from_secs_f64),
            is_over_budget: false,
            is_paired: false,
            is_calibrated: true,
            journal: None,
            keeps_outputs: Box::new(|_| false),
            earlier: HashMap::new(),
            spent: Duration::ZERO,
            meter,
            watcher,
            calibration: None,
        }
    }

    /// Goes on from the samples of a journal, so that every look and the budget see what they would have seen.
    pub fn resume(&mut self, samples: Vec<Sample>, log: &mut RunLog) {
        for sample in samples {
            match sample.kind {
                SampleKind::WarmUp => log.samples.push(sample),
                // Each task that had a part of the round has calibrated its own node.
                SampleKind::Calibration => log.samples.extend(self.earlier.insert(Slot::of(&sample), sample)),
                _ => drop(self.earlier.insert(Slot::of(&sample), sample)),
            }
        }
    }

    /// After an early end, the samples of the journal whose turn had not come.
    pub fn into_waiting(self) -> Vec<Sample> {
        let mut waiting: Vec<_> = self.earlier.into_values().collect();
        waiting.sort_by_key(|sample| (sample.round, sample.cell));
        waiting
    }

    pub(super) fn warm_up(
        &mut self,
        cells: impl IntoIterator<Item = u32>,
        executor: &mut impl Executor,
        log: &mut RunLog,
    ) -> Result<()> {
        for cell in cells.into_iter().take_while(|_| !self.watcher.is_interrupted()) {
            self.watcher.step(&format!("warming up: {}", self.meter.cell_name(cell)));
            executor.run(RunSpec::of_round(Slot::warm_up(cell)), log)?;
        }
        Ok(())
    }

    /// Says whether it got as far as `rounds`. A trial that the log has already is not run again.
    pub(super) fn run_until(&mut self, rounds: u32, executor: &mut impl Executor, log: &mut RunLog) -> Result<bool> {
        let filled: HashSet<Slot> = log.samples.iter().map(Slot::of).collect();
        while log.rounds < rounds {
            let (round, slots) = (log.rounds, self.order(log.rounds));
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
                self.fill(*slot, executor, log)?;
            }
            if self.watcher.is_interrupted() {
                return Ok(false);
            }
            log.rounds += 1;
        }
        Ok(true)
    }

    /// Runs a task's part of the rounds, after warming up those of its cells that need it.
    pub(super) fn run_share(
        &mut self,
        share: &Share,
        needs_warming: impl Fn(u32) -> bool,
        executor: &mut impl Executor,
        log: &mut RunLog,
    ) -> Result<()> {
        let (tally, groups) = (Tally::new(self.meter.evaluation), BTreeSet::from_iter(&share.groups));
        let finished: HashSet<_> = share.finished.iter().filter(|_| share.node == Some(node_name())).collect();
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
            .try_for_each(|slot| self.fill(slot, executor, log))
    }

    fn order(&self, round: u32) -> Vec<Slot> {
        let kinds = [SampleKind::Trial].into_iter().chain(self.is_paired.then_some(SampleKind::Control));
        let of_kind = |kind| self.meter.cells().map(move |cell| Slot { kind, cell, round });
        let mut slots: Vec<Slot> = kinds.flat_map(of_kind).collect();
        slots.extend(self.is_calibrated.then_some(Slot { kind: SampleKind::Calibration, cell: 0, round }));
        round_order(self.meter.evaluation.seed, round, slots.len()).into_iter().map(|index| slots[index]).collect()
    }

    fn fill(&mut self, slot: Slot, executor: &mut impl Executor, log: &mut RunLog) -> Result<()> {
        if let Some(sample) = self.earlier.remove(&slot) {
            let seconds = sample.values.get("time").and_then(|time| Duration::try_from_secs_f64(*time).ok());
            self.spent += seconds.unwrap_or_default();
            log.samples.push(sample);
            return Ok(());
        }
        let (start, known) = (Instant::now(), log.samples.len());
        match slot.kind {
            SampleKind::Calibration => {
                let values = self.calibration.get_or_insert_with(|| self.meter.workspace.machine.calibration())();
                log.samples.push(Sample { kind: slot.kind, round: slot.round, values, ..Sample::default() });
            }
            _ => executor.run(RunSpec { keeps_outputs: (self.keeps_outputs)(slot), ..RunSpec::of_round(slot) }, log)?,
        }
        self.spent += start.elapsed();
        let (Some(journal), fresh) = (self.journal, &log.samples[known..]) else { return Ok(()) };
        let statuses = [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGTERM].map(|it| Exit::Signal(it).status());
        if fresh.iter().any(|it| it.failure.is_none() && it.exit.is_some_and(|it| statuses.contains(&it.status()))) {
            std::thread::sleep(SIGNAL_SPREAD);
        }
        if self.watcher.is_interrupted() { Ok(()) } else { journal.add_samples(fresh) }
    }

    /// Where nobody set a budget, rounds that were not asked for may take a minute, or twice what the others did.
    pub(super) fn limit_further_rounds(&mut self) {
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
