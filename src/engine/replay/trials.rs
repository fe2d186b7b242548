//! A replay's trials: as many as it takes to settle the verdict, or as the budget allows.

use std::collections::BTreeMap;

use super::attempt::Attempt;
use super::numbered::Numbered;
use super::{Outcome, Replay, ReplayOptions, harness, was_warmed};
use crate::error::Result;
use crate::formula;
use crate::judge::figures::{self, Pairing};
use crate::linux::sandbox::Mode;
use crate::model::component::Key;
use crate::model::judgement::Note;
use crate::model::{Hardware, Node, Sample, SampleKind, Verdict, path};
use crate::session::harness::calibrations;
use crate::session::journal::{self, Journal};
use crate::session::runner::Observation;
use crate::session::stage::Stage;
use crate::session::{Rounds, Slot, changes};

#[derive(Default)]
pub struct Trials {
    pub samples: Vec<Sample>,
    /// Of every quantity, value and claim.
    pub outcomes: Vec<Outcome>,
    pub notes: Vec<Note>,
    /// Beyond the first of each cell.
    pub runs: usize,
    /// The nodes that the samples name.
    pub machines: Vec<Hardware>,
    /// To be finished once the replay is kept.
    pub journal: Option<Journal>,
}

impl Trials {
    pub fn run(replay: &Replay, firsts: &[(u32, Observation)], numbered: &mut Numbered) -> Result<Self> {
        let Replay { workspace, options, stage, meter, setting, .. } = replay;
        let (recorded, mut notes) = (&setting.recorded.samples, Vec::new());
        let (mut samples, paired_rounds) = (calibrations(meter.evaluation), harness::paired_rounds(replay));
        for (cell, first) in firsts {
            let is_warm_up = was_warmed(setting.recorded, *cell) || paired_rounds > 0;
            let kind = if is_warm_up { SampleKind::WarmUp } else { SampleKind::Trial };
            samples.push(meter.measure(&stage.world, Slot { kind, cell: *cell, round: 0 }, first)?.sample);
        }
        let mut wanted = options.trials.unwrap_or(numbered.recorded_rounds.max(paired_rounds)).max(1);
        let obstacles = stage.obstacles(setting.recorded);
        let control = if obstacles.is_empty() { control(replay, wanted, &mut notes)? } else { None };
        let attempt = Attempt::open(replay, true)?;
        control.iter().for_each(|_| attempt.log.begin_with(journal::Note::Paired));
        let pairing = match &control {
            Some(_) => Pairing::ByRound,
            // Its runtime may ration or emulate the processor.
            None if Mode::chosen()? == Mode::Container => Pairing::OtherHardware,
            None if attempt.is_on_like_machines(replay) => Pairing::OtherSession,
            None => Pairing::OtherHardware,
        };
        let (evaluation, first_own) = (attempt.with_machines(replay), meter.evaluation.machines.len());
        let judge = |samples: &[Sample]| {
            figures::judge_replay(&evaluation, recorded, &attempt.place(samples, first_own), pairing)
        };
        let mut rounds = Rounds::new(meter, &*workspace.watcher, samples, control.is_some());
        rounds.budget = options.budget.or(rounds.budget);
        rounds.log = Some(&attempt.log);
        rounds.resume(attempt.earlier_samples(|slot| control.is_some() && numbered.keeps_outputs(slot)));
        let mut left_out = 0;
        let judgement = if let Some(obstacle) = obstacles.first() {
            let is_needed = wanted > 1 || rounds.samples.iter().any(|sample| sample.kind == SampleKind::WarmUp);
            notes.extend(
                is_needed.then(|| Note::new(format!("no trial was run, since the recorded command {obstacle}"), None)),
            );
            judge(&rounds.samples)?
        } else {
            for _ in 1..meter.evaluation.requirements.warmup {
                meter
                    .cells()
                    .try_for_each(|cell| stage.trial(meter, Slot::warm_up(cell)).map(|it| rounds.samples.push(it)))?;
            }
            loop {
                // A round that the author never ran may lack its input, so such rounds are tried one by one.
                let safe = if numbered.cells.is_empty() { wanted } else { numbered.recorded_rounds };
                let goal = wanted.min(safe.max(rounds.done + 1));
                let mut is_complete = rounds.run_until(goal, |slot, samples| {
                    samples.push(match &control {
                        Some(control) if slot.kind == SampleKind::Control => {
                            numbered.paired_trial(replay, control, slot)?
                        }
                        Some(_) => numbered.paired_trial(replay, stage, slot)?,
                        None => stage.trial(meter, slot)?,
                    });
                    Ok(())
                })?;
                if let Some(why) = numbered.obstacle(replay, &rounds.samples, goal - 1, control.is_some()) {
                    let last = rounds.samples.extract_if(.., |sample| sample.round == goal - 1);
                    left_out = last.filter(|sample| sample.kind != SampleKind::Calibration).count();
                    let text =
                        format!("round {goal} was not recorded and fails ({why}), so it is left out and is the last");
                    notes.push(Note::new(text, None));
                    is_complete = false;
                } else if is_complete && goal < wanted {
                    continue;
                }
                let mut judgement = judge(&rounds.samples)?;
                numbered.judge_numbers(replay, &rounds.samples, &mut judgement)?;
                match judgement.next_look.filter(|_| is_complete) {
                    Some(next) => wanted = next,
                    None => break judgement,
                }
                rounds.limit_further_rounds();
            }
        };
        let open =
            judgement.outcomes.iter().filter(|outcome| outcome.counts && outcome.verdict == Verdict::Inconclusive);
        let has_diverged = judgement.outcomes.iter().any(|outcome| outcome.verdict == Verdict::Diverged);
        let could_go_on = obstacles.is_empty() && left_out == 0 && !has_diverged;
        if let Some(more) = open.filter_map(|outcome| outcome.more_trials).max().filter(|_| could_go_on) {
            let cause = if rounds.is_over_budget { "the budget ran out" } else { "the trials ended" };
            let text = format!("{cause} after round {}; about {more} more would settle what is open", rounds.done);
            let budget = if rounds.budget.is_some() { " and a larger --budget" } else { "" };
            notes.push(Note::new(text, format!("replay with --trials {}{budget}", rounds.done + more)));
        }
        let runs = rounds.samples.iter().filter(|sample| sample.kind != SampleKind::Calibration).count() - firsts.len();
        let runs = runs + left_out + numbered.repeats.len();
        let samples = attempt.place(&rounds.samples, 0).into_owned();
        for (whose, samples) in [("recorded", &recorded[..]), ("replayed", &attempt.place(&rounds.samples, first_own))]
        {
            let trials = samples.iter().filter(|sample| sample.kind == SampleKind::Trial);
            let text = formula::mixture(&evaluation, trials).map(|mixture| format!("as {whose}, {mixture}"));
            notes.extend(text.map(|text| Note::new(text, "--sbatch=--constraint=NAME keeps to one kind".to_owned())));
        }
        Ok(Self {
            samples,
            machines: attempt.machines(setting.recorded),
            journal: Some(attempt.journal),
            outcomes: judgement.outcomes.into_iter().map(Outcome::from).collect(),
            notes,
            runs,
        })
    }

    /// The verdicts of the cell's quantities that vary within this round and have not diverged.
    pub fn varying(&self, replay: &Replay, cell: u32, round: u32) -> BTreeMap<String, Verdict> {
        let evaluation = replay.meter.evaluation;
        let is_of_round =
            |sample: &&Sample| (sample.cell, sample.round) == (cell, round) && sample.kind != SampleKind::Calibration;
        let samples: Vec<_> = replay.setting.recorded.samples.iter().chain(&self.samples).filter(is_of_round).collect();
        let verdict = |quantity: &String| {
            let mut numbers =
                samples.iter().filter_map(|sample| sample.values.get(quantity)).map(|number| number.to_bits());
            let first = numbers.next()?;
            numbers.find(|number| *number != first)?;
            let name = evaluation.outcome_name(quantity, &evaluation.cells[cell as usize]);
            let verdict = self.outcomes.iter().find(|outcome| outcome.name == name)?.verdict;
            (verdict != Verdict::Diverged).then(|| (quantity.clone(), verdict))
        };
        evaluation.quantities.iter().filter_map(|quantity| verdict(&quantity.name)).collect()
    }
}

/// The recorded world, warmed up, where the replay's is another and both can run here.
pub fn control(replay: &Replay, rounds: u32, notes: &mut Vec<Note>) -> Result<Option<Stage>> {
    let Replay { workspace, options, meter, setting, comparison, .. } = replay;
    if !setting.world_changed || rounds < 2 {
        return Ok(None);
    }
    // A secret that was supplied is no change, and the recorded world needs it too.
    let is_change =
        |name: &[u8]| comparison.differences.iter().any(|difference| difference.key == Key::Env(name.into()));
    let is_secret = |name: &[u8]| {
        let entry = changes::locate(setting.recorded_world, name)
            .ok()
            .and_then(|place| setting.recorded_world.files.get(&place));
        entry.is_some_and(|entry| entry.masked || entry.node == Node::Withheld)
    };
    let options = ReplayOptions {
        host: false,
        env: options.env.iter().filter(|(name, _)| !is_change(path::of(name))).cloned().collect(),
        with: options.with.iter().filter(|(name, _)| is_secret(path::of(name))).cloned().collect(),
        ..(*options).clone()
    };
    let warm_up = |stage: Stage| {
        for cell in meter.cells() {
            let has_ended_well = setting.recorded.run_of(cell).is_some_and(|run| run.exit.status() == 0);
            if let Some(fault) = stage.trial(meter, Slot::warm_up(cell))?.fault().filter(|_| has_ended_well) {
                return Err(crate::Error::new(fault));
            }
        }
        Ok(stage)
    };
    match Stage::set(workspace, setting.recorded, &options).and_then(warm_up) {
        Ok(stage) => Ok(Some(stage)),
        Err(error) => {
            notes.push(Note::new(
                format!("the recorded world does not run here ({error}), so the trials are not paired"),
                None,
            ));
            Ok(None)
        }
    }
}
