//! Runs a cell until it is clear whether a difference in its outputs is steady, a stamp, a measurement or chance.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use bstr::BString;

use super::{Replay, ReplayOptions};
use crate::error::Result;
use crate::judge::outputs::{self, Case, Judgement, Replayed, Side};
use crate::model::{Outcome, Run, Verdict};
use crate::session::runner::{Observation, Probe};
use crate::session::workspace::world_of;
use crate::session::{Assessment, Purpose, RunLog, RunSpec, Slot, Trial, edited};

/// A difference is always tested by this many runs, and by more while they are cheap.
const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 16;
/// For all cells together.
const RERUN_BUDGET: Duration = Duration::from_secs(10);
/// A run of this many seconds is not repeated unless the reader allows it.
const LONG_RUN: f64 = 60.0;
/// A slowed run that takes this many times as long, and ten seconds more, is stuck.
const MOST_SLOWING: u32 = 10;

pub struct Reruns<'a> {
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
        Ok(Self { replay, slot, judged_apart, blanked, recorded, runs: Vec::new(), start })
    }

    /// The log has the first run of the slot.
    pub fn assess(&mut self, log: &RunLog) -> Result<Assessment<Vec<Outcome>>> {
        let Replay { stage, meter, setting, .. } = self.replay;
        let with_outputs = log.runs(&edited(), self.slot).iter().filter(|trial| trial.spec.keeps_outputs);
        for trial in with_outputs.skip(self.runs.len()) {
            let is_apart = |name: &str| self.judged_apart.contains_key(name);
            let (run, _) = meter.blank(&stage.world, self.slot, &trial.observation.run, is_apart)?;
            self.runs.push((trial.clone(), run));
        }
        let (judgement, count, first) = (
            self.judge(Side { run: &self.recorded, world: setting.recorded_world })?,
            self.runs.len(),
            &self.runs[0].0.observation,
        );
        let usual = Duration::from_secs_f64(first.run.usage.time);
        let has_failed = setting.failure(first).is_some() && first.not_started.is_none() || !self.may_repeat();
        let is_affordable = count < FEWEST_RUNS || count < MOST_RUNS && self.start.elapsed() + usual < RERUN_BUDGET;
        let was_slowed = self.runs.iter().any(|(trial, run)| trial.is_slowed() && run.exit == first.run.exit);
        let is_due = |probe: &Probe| !has_failed && (is_affordable || probe.is_slowed() && !was_slowed);
        let probe = match Probe::wanted(judgement.wants, usual).filter(is_due) {
            // The trace of the first rerun names the files that the run wanted and did not get.
            Some(Probe::Plain) if first.trace.is_none() && !self.was_repeated() => Probe::Traced,
            Some(probe) => probe,
            None => {
                return Ok(Assessment::Settled(
                    judgement.outcomes.into_iter().map(|one| self.allow_for(one)).collect(),
                ));
            }
        };
        Ok(Assessment::WantsRun(RunSpec {
            repeat: count as u32,
            probe,
            purpose: Purpose::Reference,
            is_timed: false,
            keeps_outputs: true,
            patience: if probe.is_slowed() { RERUN_BUDGET + MOST_SLOWING * usual } else { Duration::MAX },
            ..RunSpec::of_round(self.slot)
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

    fn judge(&self, recorded: Side) -> Result<Judgement> {
        let Replay { workspace, setting, replayed, .. } = self.replay;
        let world = world_of(replayed)?;
        let replays: Vec<_> = (self.runs.iter())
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
