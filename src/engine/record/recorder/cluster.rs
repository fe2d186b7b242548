//! A recording on a cluster. One task traces the cells, others run the trials, and the login node only gathers.

use std::collections::BTreeMap;
use std::io::IsTerminal;

use bstr::BString;

use super::trials::assess;
use super::{Attempt, LONG_RUN, Recorder, recheck};
use crate::error::{Error, Result};
use crate::model::{Blob, MACHINE, Run, path};
use crate::session::journal::{Note, Role, Share};
use crate::session::{Cluster, Session, Slot, Work};

/// A longer file is not looked at to see whether it is a log.
const LONGEST_LOG: u64 = 1 << 20;

impl Recorder<'_, '_> {
    /// What has come back stays where this fails.
    pub(super) fn direct(&mut self, attempt: &Attempt) -> Result<()> {
        let (evaluation, watcher) = (self.meter.evaluation, &*self.workspace.watcher);
        let input = std::io::stdin();
        if !input.is_terminal() && rustix::io::ioctl_fionread(&input).is_ok_and(|waiting| waiting > 0) {
            watcher.remark("standard input does not reach the nodes; redirect it there: sh -c 'COMMAND < FILE'");
        }
        let mut cluster = Cluster::new(&attempt.journal, evaluation, &attempt.placement, watcher)?;
        let result = self.run_on(&mut cluster, attempt);
        let Cluster { tally, loss, is_over_budget, done, .. } = cluster;
        attempt.is_unfinished.set(watcher.is_interrupted() || loss.is_some() || result.is_err() && tally.steps > 1);
        let Some(checkpoint) = tally.checkpoint.clone() else {
            return result.and(Err(Error::new("it was interrupted before anything was recorded")));
        };
        watcher.step("gathering the results");
        attempt.journal.load_parcels(&checkpoint.parcels, &self.workspace.staging)?;
        let world = checkpoint.whole_world();
        recheck::learn_secrets(self.meter, self.builder, &world)?;
        self.machines = tally.fingerprints(checkpoint.withheld.contains(MACHINE));
        (self.builder.world, self.builder.has_packages, self.samples) = (world, true, tally.samples);
        self.take_up(checkpoint, tally.is_surveyed);
        self.remarks.extend(is_over_budget.then(|| format!("the budget allows no more than {done} rounds")));
        result?;
        loss.or(tally.problem.map(Error::from)).map_or(Ok(()), Err)
    }

    fn run_on(&self, cluster: &mut Cluster, attempt: &Attempt) -> Result<()> {
        if !cluster.tally.is_surveyed && cluster.run_whole(Work::Survey)?.is_none() {
            return Ok(());
        }
        let checkpoint = cluster.tally.checkpoint.clone().unwrap_or_default();
        let is_traced = |(role, _): &(Role, &Run)| matches!(role, Role::Traced(_));
        let traced: Vec<&Run> = checkpoint.runs().filter(is_traced).map(|(_, run)| run).collect();
        cluster.round_seconds = traced.iter().map(|run| run.usage.time).sum();
        if self.in_place && attempt.placement.slurm.parallel.is_none() {
            attempt.journal.load_parcels(&checkpoint.parcels, &self.workspace.staging)?;
            if let Some(file) = self.overwritten_file(&traced) {
                let name = path::shown(file, &checkpoint.world.project);
                self.workspace.watcher.remark(&format!(
                    "the tasks run one at a time, since trials in place write {name}; \
                     `parallel` in [slurm] overrules this"
                ));
                cluster.run_one_at_a_time();
            }
        }
        Session::new(cluster, self.meter, &*self.workspace.watcher).settle(|log| assess(self.meter.evaluation, log))
    }

    /// One that tasks side by side would spoil for each other. A log that each run adds to is none.
    fn overwritten_file<'r>(&self, runs: &[&'r Run]) -> Option<&'r BString> {
        let mut versions: BTreeMap<&BString, Vec<Blob>> = BTreeMap::new();
        for (file, entry) in runs.iter().flat_map(|run| &run.outputs) {
            if let Some(content) = entry.content() {
                versions.entry(file).or_default().push(content);
            }
        }
        let read = |content: Blob| self.meter.read(content).unwrap_or_default();
        let grows = |pair: &[Blob]| {
            (1..pair[1].size).contains(&pair[0].size)
                && pair[1].size <= LONGEST_LOG
                && read(pair[1]).starts_with(&read(pair[0]))
        };
        let is_log = |versions: &[Blob]| versions.len() > 1 && versions.windows(2).all(grows);
        let mut files = versions.into_iter().filter(|(file, _)| !path::has_component(file, &["__pycache__"]));
        files.find(|(_, versions)| !is_log(versions)).map(|(file, _)| file)
    }

    pub(super) fn assist(&mut self, attempt: &Attempt, work: Work) -> Result<()> {
        self.enter_job();
        match work {
            Work::Trials(share) => self.run_share(attempt, &share),
            _ if self.saved.is_surveyed => Ok(()),
            _ => {
                let checked = self.trace_matrix().and_then(|()| self.check_patterns());
                let checked = checked.and_then(|()| if self.in_place { Ok(()) } else { self.find_references() });
                if self.prepared.is_some() || !self.traced.is_empty() {
                    self.save_traced(checked.is_ok())?;
                }
                checked
            }
        }
    }

    /// A trial in another job has other variables than a replay will have, so its outputs should not stand for a cell.
    fn find_references(&mut self) -> Result<()> {
        self.refresh_world()?;
        let is_lacking = |cell: &u32| {
            !self.references.contains_key(cell)
                && self.traced.get(*cell as usize).is_some_and(|it| it.run.usage.time < LONG_RUN)
        };
        let (lacking, mut samples) = (Vec::from_iter(self.meter.cells().filter(is_lacking)), Vec::new());
        lacking.into_iter().try_for_each(|cell| self.trial(Slot::warm_up(cell), &mut samples))?;
        self.samples.extend(samples);
        Ok(())
    }

    fn run_share(&mut self, attempt: &Attempt, share: &Share) -> Result<()> {
        if !self.saved.is_surveyed {
            return Err(Error::new("the traced runs have not reached this node yet"));
        }
        let (meter, workspace) = (self.meter, self.workspace);
        // The traced runs have warmed another node.
        let needs_warming = Vec::from_iter(meter.cells().map(|cell| self.needs_warming(cell)));
        let mut session = Session::new(&mut *self, meter, &*workspace.watcher);
        session.schedule.journal = Some(&attempt.log);
        session.run_share(share, |cell| needs_warming[cell as usize])?;
        attempt.log.add(self.unread.pop_first().map(|(_, (_, error))| Note::Problem((&error).into())))
    }
}
