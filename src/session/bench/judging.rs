//! Compares a run with those of a world, by the rules of a replay.

use std::rc::Rc;
use std::time::Duration;

use super::{Bench, Kept, REFERENCE_RUNS, Trial, slot};
use crate::error::Result;
use crate::judge::outputs;
use crate::judge::outputs::{Case, Judgement, Replayed, Side, Wants};
use crate::model::{Run, Verdict, World, path};
use crate::search::{Set, Stopped};
use crate::session::runner::Probe;

const SLOWED_RUNS: usize = 2;

impl Bench<'_> {
    /// How `side` stands to the runs of `world`. That is run again where this can show a field to be volatile.
    pub fn judge(&mut self, side: Side, world: &Set, cell: u32) -> Result<Judgement, Stopped> {
        let usual = Duration::from_secs_f64(self.kept(world, cell, 0)?.run.usage.time);
        let key = (world.clone(), slot(cell, 0));
        loop {
            let Kept { plain, slowed } = &self.kept[&key];
            let runs =
                plain.iter().take(REFERENCE_RUNS).map(|it| (it, false)).chain(slowed.iter().map(|it| (it, true)));
            let replays: Vec<_> =
                runs.map(|(trial, slowed)| Replayed { side: trial.side(), slowed, pids: &trial.pids }).collect();
            let (counts, judgement) = ((plain.len(), slowed.len()), self.judge_sides(side, &replays));
            let judgement = self.unless_failed(judgement)?;
            if counts.0 < REFERENCE_RUNS && judgement.outcomes.iter().any(|it| it.verdict == Verdict::Inconclusive) {
                self.kept(world, cell, counts.0)?;
            } else if counts.1 < SLOWED_RUNS && judgement.wants == Wants::SlowedRerun {
                let trial = self.trial(world, key.1, Probe::Slowed(usual), (REFERENCE_RUNS + counts.1) as u32)?;
                self.kept.entry(key.clone()).or_default().slowed.push(trial);
            } else {
                return Ok(judgement);
            }
        }
    }

    pub fn judge_trial(&mut self, trial: &Trial, world: &Set, cell: u32) -> Result<Rc<Judgement>, Stopped> {
        let key = (trial.id, self.kept(world, cell, 0)?.id);
        if !self.judged.contains_key(&key) {
            let judgement = self.judge(trial.side(), world, cell)?;
            self.judged.insert(key, judgement.into());
        }
        Ok(self.judged[&key].clone())
    }

    fn judge_sides(&self, recorded: Side, replays: &[Replayed]) -> Result<Judgement> {
        let open = |blob| self.workspace.staging.open(blob);
        outputs::judge(&Case { recorded, replays, rules: &self.bundle.rules, world_changed: true, open: &open })
    }

    pub(super) fn around_outputs(&self, world: &World, run: &Run) -> World {
        let project = self.bundle.world.as_ref().map_or(&world.project, |recorded| &recorded.project);
        let recorded = self.bundle.runs.iter().flat_map(|run| run.outputs.keys());
        let written = recorded.map(|file| path::absolute(&world.project, path::portable(file, project)));
        let before = written
            .chain(run.outputs.keys().cloned())
            .filter_map(|it| Some((it.clone(), world.files.get(&it)?.clone())));
        World {
            project: world.project.clone(),
            process: world.process.clone(),
            files: before.collect(),
            ..World::default()
        }
    }
}
