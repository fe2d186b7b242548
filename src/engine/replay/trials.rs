//! A replay's trials: as many as it takes to settle the verdict, or as the budget allows.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::attempt::Attempt;
use super::numbered::Numbered;
use super::reruns::FRESH_RUNS;
use super::{Replay, edited, harness};
use crate::error::Result;
use crate::formula;
use crate::judge::figures::{self, Judgement, Pairing};
use crate::linux::sandbox::Mode;
use crate::model::component::Key;
use crate::model::fact;
use crate::model::judgement::Note;
use crate::model::notice::{Notice, Placing, Whose};
use crate::model::{Evaluation, Hardware, Node, Outcome, Sample, SampleKind, Verdict, path};
use crate::session::harness::calibrations;
use crate::session::stage::Stage;
use crate::session::{Assessment, Changes, Local, RunLog, Session, Slot, journal, supply};

#[derive(Default)]
pub struct Trials {
    pub samples: Vec<Sample>,
    /// Of every quantity, value and claim.
    pub outcomes: Vec<Outcome>,
    /// In the rounds and their warm-ups, the first run of each cell included.
    pub runs: usize,
    /// The nodes that the samples name.
    pub machines: Vec<Hardware>,
    /// `None` if there are no trials.
    pub pairing: Option<Pairing>,
}

/// What is known before the first round.
pub struct Plan {
    /// The recorded world, where the trials are paired.
    pub control: Option<Stage>,
    /// Its journal is to be finished once the replay is kept.
    pub attempt: Attempt,
    first_look: u32,
    /// Why no trial can run.
    obstacles: Vec<String>,
    numbered: Numbered,
}

impl Plan {
    pub fn new(replay: &Replay, notes: &mut Vec<Note>) -> Result<Self> {
        let numbered = Numbered::new(replay);
        let usual = numbered.recorded_rounds.max(harness::paired_rounds(replay));
        let first_look = replay.options.trials.unwrap_or(usual).max(1);
        let obstacles = replay.stage.obstacles(replay.setting.recorded);
        let control = if obstacles.is_empty() { control(replay, first_look, notes)? } else { None };
        let attempt = Attempt::open(replay, true)?;
        if control.is_some() {
            attempt.log.begin_with(journal::Note::Paired);
        }
        Ok(Self { control, attempt, first_look, obstacles, numbered })
    }

    /// The session's log has the first run of each cell.
    pub fn run<'a>(
        &'a self,
        replay: &Replay,
        session: &mut Session<'a, Local<'a>>,
        notes: &mut Vec<Note>,
    ) -> Result<Trials> {
        let (Replay { options, meter, setting, .. }, Self { attempt, obstacles, .. }) = (replay, self);
        let keeps_outputs = |slot| self.control.is_some() && self.numbered.keeps_outputs(slot);
        session.log.samples.splice(..0, calibrations(meter.evaluation));
        session.schedule.budget = options.budget.or(session.schedule.budget);
        session.schedule.journal = Some(&attempt.log);
        session.schedule.keeps_outputs = Box::new(keeps_outputs);
        session.schedule.resume(attempt.earlier_samples(keeps_outputs), &mut session.log);

        let (evaluation, first_own) = (attempt.with_machines(replay), meter.evaluation.machines.len());
        let (recorded, pairing) = (&setting.recorded.samples, self.pairing(replay));
        let as_recorded = edited::file(setting.recorded, options).and(setting.recorded.evaluation.as_ref());
        let as_recorded = as_recorded.map(|old| Evaluation {
            machines: evaluation.machines.clone(),
            subset: evaluation.subset.clone(),
            ..old.clone()
        });
        let judge = |samples: &[Sample]| {
            let evaluations = [as_recorded.as_ref().unwrap_or(&evaluation), &evaluation];
            figures::judge_edited(evaluations, recorded, &attempt.place(samples, first_own), pairing)
        };
        let (judgement, failure) = if let Some(obstacle) = obstacles.first() {
            if self.first_look > 1 || session.log.samples.iter().any(|sample| sample.kind == SampleKind::WarmUp) {
                notes.push(Notice::NoTrials(obstacle.clone()).into());
            }
            (judge(&session.log.samples)?, None)
        } else {
            session.warm_up((1..meter.evaluation.requirements.warmup).flat_map(|_| meter.cells()))?;
            let mut look = Look { wanted: self.first_look, goal: 0 };
            session.settle(|log| self.assess(replay, log, &mut look, judge))?
        };
        let runs = session.log.samples.iter().filter(|sample| sample.kind != SampleKind::Calibration).count();
        if let Some(FailedRound { round, why }) = &failure {
            session.log.samples.retain(|sample| sample.round != *round);
            notes.push(Notice::RoundFails { round: *round, why: why.clone() }.into());
        }
        let open =
            judgement.outcomes.iter().filter(|outcome| outcome.counts && outcome.verdict == Verdict::Inconclusive);
        let has_diverged = judgement.outcomes.iter().any(|outcome| outcome.verdict == Verdict::Diverged);
        let could_go_on = obstacles.is_empty() && failure.is_none() && !has_diverged;
        if let Some(more) = open.filter_map(|outcome| outcome.more_trials).max().filter(|_| could_go_on) {
            let (has_budget, is_over_budget) = (session.schedule.budget.is_some(), session.schedule.is_over_budget);
            notes.push(Notice::MoreTrials { done: session.log.rounds, more, has_budget, is_over_budget }.into());
        }
        let placed = Vec::from_iter(placings(replay, &session.log.samples).into_iter().filter(Placing::varies));
        notes.extend((!placed.is_empty()).then(|| Notice::AmongFresh(placed).into()));
        for (whose, samples) in
            [(Whose::Recorded, &recorded[..]), (Whose::Replayed, &attempt.place(&session.log.samples, first_own))]
        {
            let trials = samples.iter().filter(|sample| sample.kind == SampleKind::Trial);
            notes.extend(
                formula::mixture(&evaluation, trials).map(|mixture| Notice::MixedMachines { whose, mixture }.into()),
            );
        }
        Ok(Trials {
            samples: attempt.place(&session.log.samples, 0).into_owned(),
            machines: attempt.machines(setting.recorded),
            outcomes: judgement.outcomes,
            runs,
            pairing: Some(pairing),
        })
    }

    fn pairing(&self, replay: &Replay) -> Pairing {
        match &self.control {
            Some(_) => Pairing::ByRound,
            None if replay.setting.here.contains_key(fact::EMULATOR) => Pairing::Emulated,
            // No server is waited for.
            None if replay.setting.recorded.traffic().is_some_and(|it| !it.exchanges.is_empty()) => {
                Pairing::OtherHardware
            }
            // Its runtime may ration or emulate the processor.
            None if replay.setting.isolation.mode == Mode::Container => Pairing::OtherHardware,
            None if self.attempt.is_on_like_machines(replay) => Pairing::OtherSession,
            None => Pairing::OtherHardware,
        }
    }

    fn assess(
        &self,
        replay: &Replay,
        log: &RunLog,
        look: &mut Look,
        judge: impl Fn(&[Sample]) -> Result<Judgement>,
    ) -> Result<Assessment<(Judgement, Option<FailedRound>)>> {
        let failure = look.goal.checked_sub(1).and_then(|round| {
            let why = self.numbered.obstacle(replay, &log.samples, round, self.control.is_some())?;
            Some(FailedRound { round, why })
        });
        let may_go_on = !log.rounds_have_ended && failure.is_none();
        if may_go_on && look.goal < look.wanted {
            return Ok(Assessment::WantsRounds(look.advance(&self.numbered, log)));
        }
        let mut samples = Cow::Borrowed(&log.samples[..]);
        if let Some(FailedRound { round, .. }) = &failure {
            samples.to_mut().retain(|sample| sample.round != *round);
        }
        let mut judgement = judge(&samples)?;
        if let Some(repeat) = self.numbered.judge_numbers(replay, log, &samples, &mut judgement) {
            return Ok(Assessment::WantsRun(repeat));
        }
        let is_to_be_placed = replay.options.trials.is_none() && !placings(replay, &samples).is_empty();
        let to_place = Some(FRESH_RUNS as u32).filter(|rounds| is_to_be_placed && log.rounds < *rounds);
        let Some(next) = judgement.next_look.or(to_place).filter(|_| may_go_on) else {
            return Ok(Assessment::Settled((judgement, failure)));
        };
        look.wanted = next;
        Ok(Assessment::WantsFurtherRounds(look.advance(&self.numbered, log)))
    }
}

/// Only `--fresh` asks for them.
fn placings(Replay { options, meter, setting, .. }: &Replay, samples: &[Sample]) -> Vec<Placing> {
    if !options.fresh {
        return Vec::new();
    }
    figures::place_single_draws(meter.evaluation, &setting.recorded.samples, samples)
}

/// The way to the next judgement, in rounds.
struct Look {
    wanted: u32,
    /// How many have been asked for so far.
    goal: u32,
}

impl Look {
    /// A round that the author never ran may lack its input, so such rounds are tried one by one.
    fn advance(&mut self, numbered: &Numbered, log: &RunLog) -> u32 {
        let safe = if numbered.cells.is_empty() { self.wanted } else { numbered.recorded_rounds };
        self.goal = self.wanted.min(safe.max(log.rounds + 1));
        self.goal
    }
}

/// One that the author never ran, and that cannot run.
struct FailedRound {
    round: u32,
    why: String,
}

impl Trials {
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

pub fn recorded_stage(Replay { workspace, options, setting, comparison, .. }: &Replay) -> Result<Stage> {
    // A secret that was supplied is no change, and the recorded world needs it too.
    let is_change =
        |name: &[u8]| comparison.differences.iter().any(|difference| difference.key == Key::Env(name.into()));
    let is_secret = |name: &[u8]| {
        let entry = supply::locate(setting.recorded_world, name)
            .ok()
            .and_then(|place| setting.recorded_world.files.get(&place));
        entry.is_some_and(|entry| entry.masked || entry.node == Node::Withheld)
    };
    let supplies = Changes {
        host: false,
        image: None,
        cpus: None,
        command: Vec::new(),
        asks_servers: false,
        env: options.env.iter().filter(|(name, _)| !is_change(path::of(name))).cloned().collect(),
        with: options.with.iter().filter(|(name, _)| is_secret(path::of(name))).cloned().collect(),
        ..options.changes()
    };
    let mut stage = Stage::set(workspace, setting.recorded, &supplies)?;
    if edited::file(setting.recorded, options).is_some() {
        stage.evaluation = setting.recorded.evaluation.clone();
    }
    Ok(stage)
}

/// The recorded world, warmed up, where the replay's is another and both can run here.
pub fn control(replay: &Replay, rounds: u32, notes: &mut Vec<Note>) -> Result<Option<Stage>> {
    let Replay { meter, setting, .. } = replay;
    if !setting.world_changed || rounds < 2 {
        return Ok(None);
    }
    let warm_up = |stage: Stage| {
        for cell in meter.cells() {
            let has_ended_well = setting.recorded.run_of(cell).is_some_and(|run| run.exit.status() == 0);
            if let Some(fault) = stage.trial(meter, Slot::warm_up(cell))?.fault().filter(|_| has_ended_well) {
                return Err(crate::Error::new(fault));
            }
        }
        Ok(stage)
    };
    match recorded_stage(replay).and_then(warm_up) {
        Ok(stage) => Ok(Some(stage)),
        Err(error) => {
            notes.push(Notice::NotPaired(error).into());
            Ok(None)
        }
    }
}
