//! Runs a cell until it is clear whether a difference in its outputs is steady, a stamp, a measurement or chance.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bstr::BString;

use super::{Replay, ReplayOptions};
use crate::error::Result;
use crate::judge::outputs::{self, Case, Judgement, Replayed, Side, Wants};
use crate::model::chance::Chance;
use crate::model::{Outcome, Run, Verdict};
use crate::session::runner::{Observation, Probe};
use crate::session::workspace::world_of;
use crate::session::{Assessment, Draws, Purpose, RunLog, RunSpec, Slot, Trial, edited};

/// A difference is always tested by this many runs, and by more while they are cheap.
const FEWEST_RUNS: usize = 3;
/// A random number may happen to move in one slowed run, but hardly in the three that these hold.
const RUNS_FOR_A_GUESS: usize = 7;
const MOST_RUNS: usize = 16;
/// For all cells together.
const RERUN_BUDGET: Duration = Duration::from_secs(10);
/// A run of this many seconds is not repeated unless the reader allows it.
const LONG_RUN: f64 = 60.0;
/// A slowed run that takes this many times as long, and ten seconds more, is stuck.
const MOST_SLOWING: u32 = 10;

/// The runs that `--fresh` makes of a result that varies.
pub const FRESH_RUNS: usize = 10;

/// Which of a cell's runs are judged together.
#[derive(Clone)]
pub enum Series {
    /// Fresh ones. If there is a recorded chance, one plain run and one slowed run have that.
    Mixed(Option<Arc<Chance>>),
    Held(Arc<Chance>),
}

#[derive(Clone, Copy, PartialEq)]
enum Shortcut {
    Allowed,
    /// The one run with the recorded chance has given the recorded results, so no more fresh ones were made.
    Taken,
    Closed,
}

#[derive(Clone)]
pub struct Reruns<'a> {
    series: Series,
    shortcut: Shortcut,
    replay: &'a Replay<'a>,
    pub slot: Slot,
    /// The quantities whose numbers are left out of the text, since they are judged as numbers.
    judged_apart: BTreeMap<String, Verdict>,
    /// Each output that has lost a number so, with that quantity.
    blanked: Vec<(String, String)>,
    /// Without those numbers, as are the runs.
    recorded: Run,
    runs: Vec<(Rc<Trial>, Run)>,
    start: Instant,
}

impl<'a> Reruns<'a> {
    pub fn new(
        replay: &'a Replay,
        slot: Slot,
        recorded: &Run,
        judged_apart: BTreeMap<String, Verdict>,
        start: Instant,
    ) -> Result<Self> {
        let (recorded, blanked) =
            replay.meter.blank(&replay.stage.world, slot, recorded, |name| judged_apart.contains_key(name))?;
        let (series, shortcut) = (Series::Mixed(replay.chance.clone()), Shortcut::Allowed);
        Ok(Self { series, shortcut, replay, slot, judged_apart, blanked, recorded, runs: Vec::new(), start })
    }

    pub fn of_series(&self, series: Series) -> Self {
        Self { series, shortcut: Shortcut::Closed, runs: Vec::new(), start: Instant::now(), ..self.clone() }
    }

    pub fn chance(&self) -> Option<Arc<Chance>> {
        match &self.series {
            Series::Mixed(chance) => chance.clone(),
            Series::Held(chance) => Some(chance.clone()),
        }
    }

    pub fn has_held_run(&self) -> bool {
        self.runs.iter().any(|(trial, _)| trial.held().is_some())
    }

    /// The way of slowing a run that this one is not known to fail in.
    pub fn slowing(&self) -> Probe {
        let (first, mut slowed) =
            (&self.first().run, self.runs.iter().filter(|(trial, _)| trial.is_slowed()).peekable());
        match slowed.peek() {
            None => Probe::Slowed(Duration::from_secs_f64(first.usage.time)),
            Some(_) => {
                slowed.find(|(_, run)| run.exit == first.exit).map_or(Probe::Plain, |(trial, _)| trial.spec.probe)
            }
        }
    }

    pub fn is_cut_short(&self) -> bool {
        self.shortcut == Shortcut::Taken
    }

    pub fn go_on(&mut self) {
        self.shortcut = Shortcut::Closed;
    }

    /// Takes the series' new runs from the log.
    fn take_in(&mut self, log: &RunLog) -> Result<()> {
        let (Replay { stage, meter, .. }, own) = (self.replay, self.chance());
        let is_member = |trial: &&Rc<Trial>| match trial.held() {
            _ if !trial.spec.keeps_outputs => false,
            Some(held) => own.as_ref().is_some_and(|own| Arc::ptr_eq(own, held)),
            None => matches!((&self.series, &trial.spec.draws), (Series::Mixed(_), _) | (_, Draws::Held(_))),
        };
        let members = Vec::from_iter(log.runs(&edited(), self.slot).iter().filter(is_member).skip(self.runs.len()));
        for trial in members {
            let is_apart = |name: &str| self.judged_apart.contains_key(name);
            let (run, _) = meter.blank(&stage.world, self.slot, &trial.observation.run, is_apart)?;
            self.runs.push((trial.clone(), run));
        }
        Ok(())
    }

    /// By the runs that the log has already.
    pub fn glance(&mut self, log: &RunLog) -> Result<Vec<Outcome>> {
        self.take_in(log)?;
        Ok(self.judge(self.recording())?.outcomes)
    }

    fn takes_shortcut(&mut self, log: &RunLog, judgement: &Judgement) -> Result<bool> {
        let is_due = self.shortcut == Shortcut::Allowed && self.runs.len() == 2 && judgement.wants != Wants::Nothing;
        let Some(chance) = self.chance().filter(|_| is_due && self.has_held_run() && self.was_repeated()) else {
            return Ok(false);
        };
        let held = self.of_series(Series::Held(chance)).glance(log)?;
        let has_chance = judgement.outcomes.iter().any(|outcome| outcome.is_by_chance);
        let allowed = if has_chance { Verdict::Consistent } else { Verdict::Reproduced };
        if held.iter().all(|outcome| !outcome.counts || outcome.verdict <= allowed) {
            self.shortcut = Shortcut::Taken;
        }
        Ok(self.is_cut_short())
    }

    fn draws_for(&self, probe: Probe) -> Draws {
        let has_like = self
            .runs
            .iter()
            .any(|(it, _)| matches!(it.spec.draws, Draws::Held(_)) && it.is_slowed() == probe.is_slowed());
        match &self.series {
            Series::Mixed(Some(chance)) if !has_like => Draws::Held(chance.clone()),
            Series::Mixed(_) => Draws::Fresh,
            Series::Held(chance) => Draws::Held(chance.clone()),
        }
    }

    /// One run that belongs to no series. Other readings of the clock may make it hang.
    pub fn trial_with(&self, draws: Draws) -> RunSpec {
        let patience = Duration::from_secs(5) + MOST_SLOWING * Duration::from_secs_f64(self.first().run.usage.time);
        RunSpec { draws, purpose: Purpose::Fresh, patience, ..self.spec(Probe::Plain) }
    }

    fn spec(&self, probe: Probe) -> RunSpec {
        RunSpec {
            repeat: self.runs.len() as u32,
            probe,
            draws: self.draws_for(probe),
            purpose: Purpose::Reference,
            is_timed: false,
            keeps_outputs: true,
            ..RunSpec::of_round(self.slot)
        }
    }

    pub fn assess(&mut self, log: &RunLog) -> Result<Assessment<Vec<Outcome>>> {
        let Replay { setting, options, .. } = self.replay;
        self.take_in(log)?;
        if self.runs.is_empty() {
            return Ok(Assessment::WantsRun(self.spec(Probe::Plain)));
        }
        let mut judgement = self.judge(self.recording())?;
        let plain = self.runs.iter().filter(|(trial, _)| !trial.is_slowed()).count();
        let has_chance = judgement.outcomes.iter().any(|outcome| outcome.readings.iter().any(|it| it.is_chance));
        if self.takes_shortcut(log, &judgement)? {
            judgement.wants = Wants::Nothing;
        } else if options.fresh && has_chance && judgement.wants == Wants::Nothing && plain < FRESH_RUNS {
            judgement.wants = Wants::Rerun;
        }
        let (count, first) = (self.runs.len(), self.first());
        let usual = Duration::from_secs_f64(first.run.usage.time);
        let has_failed = setting.failure(first).is_some() && first.not_started.is_none() || !self.may_repeat();
        let is_guessed = judgement.outcomes.iter().any(|it| it.is_guessed && it.verdict == Verdict::Consistent);
        let fewest = if is_guessed { RUNS_FOR_A_GUESS } else { FEWEST_RUNS };
        let is_affordable = count < fewest || count < MOST_RUNS && self.start.elapsed() + usual < RERUN_BUDGET;
        let was_slowed = self.runs.iter().any(|(trial, run)| trial.is_slowed() && run.exit == first.run.exit);
        let is_due = |probe: &Probe| !has_failed && (is_affordable || probe.is_slowed() && !was_slowed);
        let probe = match Probe::wanted(judgement.wants, usual).filter(is_due) {
            // The trace of the first rerun names the files that the run wanted and did not get.
            Some(Probe::Plain)
                if first.trace.is_none() && !self.was_repeated() && matches!(self.series, Series::Mixed(_)) =>
            {
                Probe::Traced
            }
            Some(probe) => probe,
            None => {
                return Ok(Assessment::Settled(
                    judgement.outcomes.into_iter().map(|one| self.allow_for(one)).collect(),
                ));
            }
        };
        // Quick runs may all have the same second for a seed.
        let is_steady = judgement.outcomes.iter().any(|outcome| outcome.verdict == Verdict::Diverged);
        let reads_clock = setting.recorded_world.chance.clock.iter().any(|tick| tick.place.is_wall_clock());
        let started = self.runs.iter().map(|(_, run)| run.started).min();
        Ok(Assessment::WantsRun(RunSpec {
            later_than: started.filter(|_| is_steady && reads_clock && count + 1 >= FEWEST_RUNS),
            patience: if probe.is_slowed() { RERUN_BUDGET + MOST_SLOWING * usual } else { Duration::MAX },
            ..self.spec(probe)
        }))
    }

    /// The files that its runs wanted and did not get.
    pub fn missing(&self) -> Vec<String> {
        let mut missing = self.runs.iter().map(|(trial, _)| self.replay.setting.missing(&trial.observation));
        missing.find(|paths| !paths.is_empty()).unwrap_or_default()
    }

    /// What its traced runs read in /proc and /sys.
    pub fn kernel_files(&self) -> impl Iterator<Item = &BString> {
        self.runs.iter().flat_map(|(trial, _)| &trial.observation.trace).flat_map(|trace| &trace.kernel_files)
    }

    pub fn first(&self) -> &Observation {
        &self.runs[0].0.observation
    }

    pub fn first_trial(&self) -> &Rc<Trial> {
        &self.runs[0].0
    }

    pub fn recording(&self) -> Side<'_> {
        Side { run: &self.recorded, world: self.replay.setting.recorded_world }
    }

    pub fn may_repeat(&self) -> bool {
        let (ReplayOptions { budget, trials, .. }, seconds) = (self.replay.options, self.first().run.usage.time);
        let fits = |budget: Duration| self.start.elapsed().as_secs_f64() + seconds <= budget.as_secs_f64();
        seconds < LONG_RUN || budget.map_or(trials.is_some_and(|trials| trials > 1), fits)
    }

    pub fn is_unrepeated(&self) -> bool {
        self.runs.len() == 1 && !self.may_repeat()
    }

    pub fn judge_in_place_of_the_recording(&self, trial: &Trial) -> Result<Vec<Outcome>> {
        Ok(self.judge(trial.side())?.outcomes)
    }

    fn was_repeated(&self) -> bool {
        self.runs[1..].iter().any(|(trial, _)| !trial.is_slowed())
    }

    /// One run cannot tell a change from chance. An output that is the same but for some quantities is no better than they are.
    fn allow_for(&self, outcome: Outcome) -> Outcome {
        if outcome.verdict == Verdict::Diverged && self.is_unrepeated() {
            return Outcome { verdict: Verdict::Inconclusive, ..outcome };
        }
        let quantities: Vec<&str> =
            self.blanked.iter().filter(|(output, _)| *output == outcome.name).map(|(_, it)| &**it).collect();
        if quantities.is_empty() || outcome.verdict != Verdict::Identical {
            return outcome;
        }
        let agree = quantities.iter().all(|quantity| self.judged_apart[*quantity] == Verdict::Reproduced);
        Outcome {
            verdict: if agree { Verdict::Reproduced } else { Verdict::Unjudged },
            counts: agree,
            detail: Some(format!("is the same but for {}", quantities.join(" and "))),
            ..outcome
        }
    }

    /// With no other run to tell the kinds of its fields.
    pub fn judge_alone(&self, recorded: Side, trial: &Trial) -> Result<Judgement> {
        let Replay { stage, meter, .. } = self.replay;
        let (run, _) =
            meter.blank(&stage.world, self.slot, &trial.observation.run, |it| self.judged_apart.contains_key(it))?;
        self.judge_runs(recorded, [(trial, &run)].into_iter())
    }

    fn judge(&self, recorded: Side) -> Result<Judgement> {
        self.judge_runs(recorded, self.runs.iter().map(|(trial, run)| (&**trial, run)))
    }

    fn judge_runs<'r>(&self, recorded: Side, runs: impl Iterator<Item = (&'r Trial, &'r Run)>) -> Result<Judgement> {
        let Replay { workspace, setting, replayed, .. } = self.replay;
        let world = world_of(replayed)?;
        let replays: Vec<_> = runs
            .map(|(trial, run)| Replayed {
                side: Side { run, world },
                slowed: trial.is_slowed(),
                pids: &trial.observation.pids,
            })
            .collect();
        outputs::judge(&Case {
            recorded,
            replays: &replays,
            rules: &setting.recorded.rules,
            world_changed: setting.world_changed,
            open: &|blob| workspace.staging.open(blob),
        })
    }
}
