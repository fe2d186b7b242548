//! Runs rounds as tasks on Slurm. Each task is evarc again, with the same arguments, on a node.

mod attempt;
mod batches;
pub mod client;
mod queue;
mod task;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::time::Duration;

use queue::{Queue, Rest};
pub use task::{Task, Work};

use super::journal::{Journal, Share, Tally};
use super::schedule::Schedule;
use super::{Executor, RunLog, RunSpec, Watcher};
use crate::error::{Error, Result};
use crate::formats::spec::SlurmSettings;
use crate::model::{Evaluation, Failure, FailureCause, Sample, SampleKind};
use crate::text::count;

/// A task should have this much to do, to be worth its scheduling and unpacking.
const TASK_SECONDS: f64 = 120.0;
/// Even quick trials are spread, for the differences between nodes to show.
const FEWEST_TASKS: usize = 4;
const MOST_TASKS: usize = 1000;

/// Where a command's trials run, and whether it takes up an earlier run's.
#[derive(Clone, Debug, Default)]
pub struct Placement {
    pub on_slurm: bool,
    pub resume: bool,
    pub slurm: SlurmSettings,
    /// Those that evarc was started with.
    pub arguments: Vec<OsString>,
    /// Present in a process that Slurm has started.
    pub task: Option<Task>,
}

pub struct Cluster<'a> {
    pub tally: Tally,
    /// The rounds before this one are not for the cluster to run.
    pub done: u32,
    /// What a round takes, as far as is known before any has run.
    pub round_seconds: f64,
    pub budget: Option<Duration>,
    pub is_over_budget: bool,
    /// Why trials were given up.
    pub loss: Option<Error>,
    queue: Queue<'a>,
    journal: &'a Journal,
    watcher: &'a dyn Watcher,
}

impl<'a> Cluster<'a> {
    /// Takes over the tasks that an earlier process left in the queue.
    pub fn new(
        journal: &'a Journal,
        evaluation: &Evaluation,
        placement: &'a Placement,
        watcher: &'a dyn Watcher,
    ) -> Result<Self> {
        let queue = Queue::adopt(journal, placement, watcher)?;
        let tally = Tally::of(evaluation, journal, |log| queue.live().all(|(name, _)| name != log))?;
        let budget = evaluation.requirements.budget.map(Duration::from_secs_f64);
        Ok(Self {
            tally,
            done: 0,
            round_seconds: 0.0,
            budget,
            is_over_budget: false,
            loss: None,
            queue,
            journal,
            watcher,
        })
    }

    pub fn run_one_at_a_time(&mut self) {
        self.queue.most_live = 1;
    }

    pub fn is_running(&self, work: &Work) -> bool {
        self.queue.live().any(|(_, other)| other.name() == work.name())
    }

    /// Runs work that cannot be divided. Returns its task's name and exit code, unless it was interrupted.
    pub fn run_whole(&mut self, work: Work) -> Result<Option<(String, u8)>> {
        let is_adopted = self.is_running(&work);
        let (tally, journal, mut ended) = (&mut self.tally, self.journal, None);
        let lost = self.queue.drain(Vec::from_iter((!is_adopted).then_some(work)), |name, work, ending| {
            let steps = tally.steps;
            tally.read(journal, name)?;
            ended = ending.map(|ending| ending.map(|code| (name.to_owned(), code)));
            Ok(Rest { work: Vec::from_iter(ended.is_none().then(|| work.clone())), has_advanced: tally.steps > steps })
        })?;
        lost.into_iter().next().map_or(ended.transpose(), |(_, error)| Err(error))
    }

    /// Says whether it got as far as `rounds`.
    pub fn run_until(&mut self, rounds: u32) -> Result<bool> {
        let goal = self.affordable(rounds.max(self.done.max(1)));
        self.is_over_budget = goal < rounds;
        let (work, journal) = (self.divide(goal), self.journal);
        let tally = &mut self.tally;
        let lost = self.queue.drain(work, |name, work, ending| {
            let steps = tally.steps;
            tally.read(journal, name)?;
            let groups = match work {
                // It has found that no trial can run, which the judge of a replay will say.
                _ if matches!(ending, Some(Ok(_))) && !journal.path(name, "log").exists() => &[],
                Work::Trials(share) => &share.groups[..],
                _ => &[],
            };
            let work = tally.shares(groups.iter().copied()).into_iter().map(Work::Trials).collect();
            Ok(Rest { work, has_advanced: tally.steps > steps })
        })?;
        self.give_up(lost);
        let is_whole = self.loss.is_none() && !self.watcher.is_interrupted();
        self.done = if is_whole { goal } else { self.done };
        Ok(is_whole && !self.is_over_budget)
    }

    /// An earlier process may have come further, but each look must see what it saw then.
    fn report_to(&self, log: &mut RunLog) {
        let known = self.tally.samples.iter().filter(|sample| sample.round < self.done);
        log.samples = known.map(|sample| Sample { machine: None, ..sample.clone() }).collect();
        log.rounds = self.done;
    }

    /// How many rounds fit into the budget, which is for all trials together as if they ran one by one.
    fn affordable(&self, rounds: u32) -> u32 {
        let trials = self.tally.samples.iter().filter(|it| it.kind == SampleKind::Trial && it.round < self.done);
        let spent: f64 = trials.filter_map(|sample| sample.values.get("time")).sum();
        let each = if spent > 0.0 { spent / f64::from(self.done) } else { self.round_seconds };
        self.budget.map_or(rounds, |budget| ((budget.as_secs_f64() / each) as u32).clamp(self.done.max(1), rounds))
    }

    fn divide(&self, rounds: u32) -> Vec<Work> {
        let of_work =
            |(_, work): (_, &Work)| if let Work::Trials(share) = work { share.groups.clone() } else { vec![] };
        let taken: BTreeSet<_> = self.queue.live().flat_map(of_work).collect();
        let mut shares = self.tally.shares(self.tally.groups(self.done..rounds).filter(|it| !taken.contains(it)));
        if let Some(Share { groups, .. }) = shares.pop_if(|share| share.node.is_none()) {
            let seconds = self.round_seconds * groups.len() as f64 / self.tally.groups(0..1).count() as f64;
            let usual = ((seconds / TASK_SECONDS) as usize).clamp(FEWEST_TASKS, MOST_TASKS);
            let tasks = self.queue.settings.jobs.map_or(usual, |jobs| jobs as usize).min(self.queue.most_tasks());
            let tasks = tasks.min(groups.len());
            let piece = |task: usize| groups[task * groups.len() / tasks..(task + 1) * groups.len() / tasks].to_vec();
            shares.extend((0..tasks).map(|task| Share { groups: piece(task), ..Share::default() }));
        }
        shares.into_iter().map(Work::Trials).collect()
    }

    /// Each trial that never ran is shown as such.
    fn give_up(&mut self, lost: Vec<(Work, Error)>) {
        let mut missing = Vec::new();
        for (work, error) in &lost {
            let Work::Trials(share) = work else { continue };
            let detail = error.to_string().lines().next().unwrap_or_default().to_owned();
            let failure = Some(Failure { cause: FailureCause::Interrupted, detail });
            let sample = |cell, round| Sample { cell, round, failure: failure.clone(), ..Sample::default() };
            missing
                .extend(share.groups.iter().flat_map(|it| self.tally.lacking(*it).map(|cell| sample(cell, it.round))));
        }
        if let Some((_, error)) = lost.into_iter().next() {
            let hints: Vec<_> = error.hint().into_iter().chain(["--resume runs what is missing"]).collect();
            let hint = hints.join("; ");
            self.loss = Some(error.during(format!("{} did not run", count(missing.len(), "trial"))).with_hint(hint));
        }
        self.tally.samples.extend(missing);
    }
}

impl Executor for &mut Cluster<'_> {
    /// A task runs no less than its part of a round.
    fn run(&mut self, spec: RunSpec, log: &mut RunLog) -> Result<()> {
        self.run_until(spec.slot.round + 1)?;
        self.report_to(log);
        Ok(())
    }

    fn run_rounds(&mut self, rounds: u32, _: &mut Schedule, log: &mut RunLog) -> Result<bool> {
        self.run_until(rounds).inspect(|_| self.report_to(log))
    }
}
