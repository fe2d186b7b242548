//! Cells that hold `{trial}`: each of their rounds is another run, and no repeat of the first.

use std::collections::{BTreeSet, HashMap};
use std::time::Instant;

use super::reruns::Reruns;
use super::trials::Trials;
use super::{Outcome, Replay, ReplayReport};
use crate::error::Result;
use crate::judge::figures::{self, ChangedRound, Judgement};
use crate::model::judgement::Note;
use crate::model::{Sample, SampleKind, Verdict};
use crate::session::Slot;
use crate::session::execution::Job;
use crate::session::runner::{Observation, Probe};
use crate::session::stage::Stage;

#[derive(Default)]
pub struct Numbered {
    pub cells: BTreeSet<u32>,
    pub recorded_rounds: u32,
    /// Runs that were made to see whether a changed number comes again.
    pub repeats: HashMap<Slot, Sample>,
    /// Of the recorded rounds after the first, in both worlds. The bundle has only the first round's outputs.
    runs: HashMap<Slot, Observation>,
}

impl Numbered {
    pub fn new(Replay { meter, stage, setting, .. }: &Replay) -> Self {
        let cells = meter.cells().filter(|cell| meter.changes_by_round(&stage.world, *cell)).collect();
        Self { cells, recorded_rounds: meter.recorded_rounds(&setting.recorded.samples), ..Self::default() }
    }

    /// Whether a paired trial's outputs are judged.
    pub fn keeps_outputs(&self, slot: Slot) -> bool {
        self.cells.contains(&slot.cell) && (1..self.recorded_rounds).contains(&slot.round)
    }

    /// Runs one of a pair of trials, and keeps its outputs where they are to be judged.
    pub fn paired_trial(&mut self, Replay { meter, .. }: &Replay, stage: &Stage, slot: Slot) -> Result<Sample> {
        if !self.keeps_outputs(slot) {
            return stage.trial(meter, slot);
        }
        let job = Job { keeps_outputs: true, ..stage.job(meter, slot) };
        let ran = stage.runner.run_job(&stage.world, &job, Probe::Plain, 0)?;
        let sample = meter.measure(&stage.world, slot, &ran)?.sample;
        self.runs.insert(slot, ran);
        Ok(sample)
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
    pub fn judge_numbers(&mut self, replay: &Replay, samples: &[Sample], judgement: &mut Judgement) -> Result<()> {
        let Replay { meter, stage, setting, .. } = replay;
        for changed in figures::changed_rounds(meter.evaluation, &setting.recorded.samples, samples) {
            let ChangedRound { outcome, quantity, cell, round } = changed;
            let is_open = |it: &&mut figures::Outcome| it.name == outcome && it.verdict != Verdict::Diverged;
            let Some(outcome) = judgement.outcomes.iter_mut().find(is_open).filter(|_| self.cells.contains(&cell))
            else {
                continue;
            };
            let slot = Slot { kind: SampleKind::Trial, cell, round };
            let again = match self.repeats.remove(&slot) {
                Some(sample) => sample,
                None => stage.trial(meter, slot)?,
            };
            let number = |samples: &[Sample]| {
                let sample = samples.iter().find(|it| (it.kind, it.cell, it.round) == (slot.kind, cell, round))?;
                sample.values.get(&quantity).copied()
            };
            if let (Some(before), Some(now)) = (number(&setting.recorded.samples), number(samples))
                && again.values.get(&quantity).is_some_and(|again| crate::stats::agree(now, *again, None))
            {
                (outcome.verdict, outcome.counts, outcome.more_trials) = (Verdict::Diverged, true, None);
                outcome.interval = None;
                outcome.note = Some(format!("trial {} gives {now} each time, and gave {before}", round + 1));
                judgement.next_look = None;
            }
            self.repeats.insert(slot, again);
        }
        Ok(())
    }

    /// Judges each later round's outputs against the recorded world's run of that round, until one diverges.
    /// Returns the reasons why runs did not come to their own end.
    pub fn judge_outputs(mut self, replay: &Replay, trials: &Trials, report: &mut ReplayReport) -> Result<Vec<Note>> {
        let Replay { meter, options, setting, .. } = replay;
        let budget = options.budget.map(|it| it.as_secs_f64()).or(meter.evaluation.requirements.budget);
        let (start, mut failures, mut unjudged) = (Instant::now(), Vec::new(), BTreeSet::new());
        for &cell in &self.cells {
            let mut has_diverged = false;
            for round in 1..self.recorded_rounds {
                let [control, fresh] =
                    [SampleKind::Control, SampleKind::Trial].map(|kind| self.runs.remove(&Slot { kind, cell, round }));
                let is_over_budget = budget.is_some_and(|budget| start.elapsed().as_secs_f64() > budget);
                let why = match (control.filter(|control| control.failure.is_none()), fresh) {
                    _ if has_diverged => "an earlier trial has diverged",
                    (Some(_), Some(_)) if is_over_budget => "the budget ran out",
                    (Some(control), Some(fresh)) => {
                        failures.extend(setting.failure(&fresh));
                        let mut reruns = Reruns::new(replay, cell, round, &control.run, trials, start);
                        for outcome in reruns.settle(fresh)? {
                            has_diverged |= outcome.counts && outcome.verdict == Verdict::Diverged;
                            let name = setting.recorded.outcome_name(&outcome.name, Some(cell));
                            keep_the_worse(&mut report.outcomes, Outcome { name, ..outcome }, round);
                        }
                        reruns.add_to(report);
                        continue;
                    }
                    _ if setting.world_changed => "they were not run in both worlds",
                    _ => "the bundle holds only the first trial's",
                };
                unjudged.insert((why, round + 1));
            }
        }
        for same in Vec::from_iter(unjudged).chunk_by(|one, other| one.0 == other.0 && one.1 + 1 == other.1) {
            let ((why, first), (_, last)) = (same[0], same[same.len() - 1]);
            let which = if first == last { format!("trial {first}") } else { format!("trials {first} to {last}") };
            let text =
                format!("where a command holds {{trial}}, the stdout and files of {which} were not judged: {why}");
            report.notes.push(Note::new(text, None));
        }
        Ok(failures)
    }
}

/// An output has one outcome for all rounds.
fn keep_the_worse(outcomes: &mut Vec<Outcome>, mut later: Outcome, round: u32) {
    if !later.counts || later.verdict <= Verdict::Identical {
        return;
    }
    let trial = format!("in trial {}", round + 1);
    later.detail = Some(later.detail.map_or(trial.clone(), |detail| format!("{trial}, {detail}")));
    match outcomes.iter_mut().find(|outcome| outcome.name == later.name) {
        Some(earlier) if earlier.verdict < later.verdict => *earlier = later,
        Some(_) => {}
        None => outcomes.push(later),
    }
}
