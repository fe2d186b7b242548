//! Cells that hold `{trial}`: each of their rounds is another run, and no repeat of the first.

use std::collections::BTreeSet;

use super::Replay;
use crate::judge::figures::{self, ChangedRound, Judgement};
use crate::model::{Outcome, Sample, SampleKind, Verdict};
use crate::session::{Purpose, RunLog, RunSpec, Slot, edited};

pub struct Numbered {
    pub cells: BTreeSet<u32>,
    pub recorded_rounds: u32,
}

impl Numbered {
    pub fn new(Replay { meter, stage, setting, .. }: &Replay) -> Self {
        let cells = meter.cells().filter(|cell| meter.changes_by_round(&stage.world, *cell)).collect();
        Self { cells, recorded_rounds: meter.recorded_rounds(&setting.recorded.samples) }
    }

    /// Whether a paired trial's outputs are judged.
    pub fn keeps_outputs(&self, slot: Slot) -> bool {
        self.cells.contains(&slot.cell) && (1..self.recorded_rounds).contains(&slot.round)
    }

    /// Why a round that the author never ran cannot be run, as when there is no file with its number.
    /// In paired rounds the recorded world decides: a failure of the changed one alone is a result.
    pub fn obstacle(&self, replay: &Replay, samples: &[Sample], round: u32, is_paired: bool) -> Option<String> {
        let kind = if is_paired { SampleKind::Control } else { SampleKind::Trial };
        let is_new = |it: &&Sample| (it.kind, it.round) == (kind, round) && round >= self.recorded_rounds;
        samples.iter().filter(is_new).filter(|sample| self.cells.contains(&sample.cell)).find_map(|sample| {
            let recorded = replay.setting.recorded.samples.iter();
            let mut recorded = recorded.filter(|it| (it.kind, it.cell) == (SampleKind::Trial, sample.cell));
            let fault = sample.fault().or_else(|| {
                let lacking = recorded.clone().next()?.values.keys().find(|name| !sample.values.contains_key(*name))?;
                Some(format!("it gave no {lacking}"))
            })?;
            let name = replay.meter.cell_name(sample.cell);
            recorded.all(|it| it.fault().is_none()).then(|| format!("{name}: {fault}"))
        })
    }

    /// Where each world gives a round the same number every time, a difference between them needs no statistics.
    /// Returns the run that is wanted first, to see whether a changed number comes again.
    pub fn judge_numbers(
        &self,
        replay: &Replay,
        log: &RunLog,
        samples: &[Sample],
        judgement: &mut Judgement,
    ) -> Option<RunSpec> {
        let Replay { meter, setting, .. } = replay;
        for changed in figures::changed_rounds(meter.evaluation, &setting.recorded.samples, samples) {
            let ChangedRound { outcome, quantity, cell, round } = changed;
            let is_open = |it: &&mut Outcome| it.name == outcome && it.verdict != Verdict::Diverged;
            let Some(outcome) = judgement.outcomes.iter_mut().find(is_open).filter(|_| self.cells.contains(&cell))
            else {
                continue;
            };
            let slot = Slot { kind: SampleKind::Trial, cell, round };
            let Some(again) = log.runs(&edited(), slot).iter().find(|trial| !trial.spec.keeps_outputs) else {
                return Some(RunSpec { purpose: Purpose::Reference, ..RunSpec::of_round(slot) });
            };
            let number = |samples: &[Sample]| {
                let sample = samples.iter().find(|it| (it.kind, it.cell, it.round) == (slot.kind, cell, round))?;
                sample.values.get(&quantity).copied()
            };
            if let (Some(before), Some(now)) = (number(&setting.recorded.samples), number(samples))
                && again.sample.values.get(&quantity).is_some_and(|again| crate::stats::agree(now, *again, None))
            {
                (outcome.verdict, outcome.counts, outcome.more_trials) = (Verdict::Diverged, true, None);
                outcome.interval = None;
                outcome.detail = Some(format!("trial {} gives {now} each time, and gave {before}", round + 1));
                judgement.next_look = None;
            }
        }
        None
    }
}
