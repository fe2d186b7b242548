//! Runs a cell until it is clear whether a difference in its outputs is stable, volatile or noise.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::trials::Trials;
use super::{Outcome, Replay, ReplayReport};
use crate::error::Result;
use crate::judge::outputs;
use crate::judge::outputs::{Case, Judgement, Replayed, Side, Wants};
use crate::model::{Run, Verdict};
use crate::session::Slot;
use crate::session::execution::Job;
use crate::session::runner::{Observation, Probe};
use crate::session::workspace::world_of;

/// A difference is always tested by this many runs, and by more while they are cheap.
const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 16;
/// For all cells together.
const RERUN_BUDGET: Duration = Duration::from_secs(10);

pub struct Reruns<'a> {
    runs: Vec<(Observation, Probe)>,
    replay: &'a Replay<'a>,
    slot: Slot,
    recorded_run: &'a Run,
    /// The quantities whose numbers are left out of the text, since they are judged as numbers.
    judged_apart: BTreeMap<String, Verdict>,
    start: Instant,
}

impl<'a> Reruns<'a> {
    pub fn new(
        replay: &'a Replay,
        cell: u32,
        round: u32,
        recorded_run: &'a Run,
        trials: &Trials,
        start: Instant,
    ) -> Self {
        let slot = Slot { round, ..Slot::warm_up(cell) };
        Self { runs: Vec::new(), replay, slot, recorded_run, judged_apart: trials.varying(replay, cell, round), start }
    }

    /// Counts the runs after the first, and names the files that they wanted.
    pub fn add_to(&self, report: &mut ReplayReport) {
        report.runs += self.runs.len() - 1;
        if report.missing.is_empty() {
            let mut missing = self.runs.iter().map(|(ran, _)| self.replay.setting.missing(ran));
            report.missing = missing.find(|paths| !paths.is_empty()).unwrap_or_default();
        }
    }

    pub fn settle(&mut self, first: Observation) -> Result<Vec<Outcome>> {
        let Replay { workspace, stage, meter, setting, .. } = self.replay;
        let job = Job { is_timed: false, keeps_outputs: true, ..stage.job(meter, self.slot) };
        let usual = Duration::from_secs_f64(first.run.usage.time);
        let has_failed = setting.failure(&first).is_some() && first.not_started.is_none();
        let mut is_traced = first.trace.is_some();
        let (recorded, blanked) = self.blank(self.recorded_run)?;
        self.add(first, Probe::Plain)?;
        loop {
            let judgement = self.judge(&recorded)?;
            let count = self.runs.len();
            let is_affordable = count < FEWEST_RUNS || count < MOST_RUNS && self.start.elapsed() + usual < RERUN_BUDGET;
            let was_slowed = self.runs.iter().any(|(_, probe)| matches!(probe, Probe::Slowed(_)));
            let probe = match judgement.wants {
                Wants::SlowedRerun if !has_failed && (is_affordable || !was_slowed) => Probe::Slowed(usual),
                // The trace names the files that the run wanted and did not get.
                Wants::Rerun if !has_failed && is_affordable => {
                    if is_traced {
                        Probe::Plain
                    } else {
                        Probe::Traced
                    }
                }
                _ => return Ok(judgement.outcomes.into_iter().map(|it| self.allow_for(it.into(), &blanked)).collect()),
            };
            is_traced |= probe == Probe::Traced;
            workspace.watcher.step(&format!("the result differs: run {} tests whether it is stable", count + 1));
            match stage.runner.run_job(&stage.world, &job, probe, count as u32) {
                // Where ptrace is forbidden, a plain run will do.
                Err(error) if probe == Probe::Traced && !error.is_lack_of_space() => {}
                ran => self.add(ran?, probe)?,
            }
        }
    }

    fn blank(&self, run: &Run) -> Result<(Run, Vec<(String, String)>)> {
        self.replay.meter.blank(&self.replay.stage.world, self.slot, run, |name| self.judged_apart.contains_key(name))
    }

    fn add(&mut self, ran: Observation, probe: Probe) -> Result<()> {
        let (run, _) = self.blank(&ran.run)?;
        self.runs.push((Observation { run, ..ran }, probe));
        Ok(())
    }

    /// An output that is the same but for some quantities is no better than they are.
    fn allow_for(&self, outcome: Outcome, blanked: &[(String, String)]) -> Outcome {
        let quantities: Vec<&str> =
            blanked.iter().filter(|(output, _)| *output == outcome.name).map(|(_, it)| &**it).collect();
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

    fn judge(&self, recorded: &Run) -> Result<Judgement> {
        let Replay { workspace, setting, replayed, .. } = self.replay;
        let world = world_of(replayed)?;
        let replays: Vec<_> = (self.runs.iter())
            .map(|(ran, probe)| Replayed {
                side: Side { run: &ran.run, world },
                slowed: matches!(probe, Probe::Slowed(_)),
                pids: &ran.pids,
            })
            .collect();
        outputs::judge(&Case {
            recorded: Side { run: recorded, world: setting.recorded_world },
            replays: &replays,
            rules: &setting.recorded.rules,
            world_changed: setting.world_changed,
            open: &|blob| workspace.staging.open(blob),
        })
    }
}
