//! The one loop: run what an assessment wants, log it, and assess again.

use std::rc::Rc;
use std::time::Instant;

use serde::Serialize;

use super::schedule::Schedule;
use super::{Meter, RunLog, RunSpec, Trial, Watcher, journal};
use crate::error::{Error, Result};

/// Carries out runs: here, in the world that is being recorded, or on a cluster.
pub trait Executor: Sized {
    /// Adds the run to the log, with any others that it took.
    fn run(&mut self, spec: RunSpec, log: &mut RunLog) -> Result<()>;

    /// Says whether it got as far as `rounds`. The budget or the user may stop it sooner.
    fn run_rounds(&mut self, rounds: u32, schedule: &mut Schedule, log: &mut RunLog) -> Result<bool> {
        schedule.run_until(rounds, self, log)
    }
}

/// What the runs so far amount to.
pub enum Assessment<T> {
    /// This many rounds have to be complete.
    WantsRounds(u32),
    /// Likewise, but nobody asked for so many: without a budget, they get a short one.
    WantsFurtherRounds(u32),
    WantsRun(RunSpec),
    Settled(T),
}

/// Why the work ended early.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stop {
    /// The time for it was used up.
    Budget,
    /// By Ctrl-C or a like signal.
    Interrupted,
}

pub struct Session<'a, E> {
    pub executor: E,
    pub log: RunLog,
    /// The order, budget and journal of the rounds.
    pub schedule: Schedule<'a>,
    /// No single run is started after this.
    pub deadline: Option<Instant>,
    /// What the single runs are for, as progress shows it.
    pub purpose: String,
    pub stop: Option<Stop>,
    watcher: &'a dyn Watcher,
}

impl<'a, E: Executor> Session<'a, E> {
    pub fn new(executor: E, meter: &'a Meter, watcher: &'a dyn Watcher) -> Self {
        let (log, schedule) = (RunLog::default(), Schedule::new(meter, watcher));
        Self { executor, log, schedule, deadline: None, purpose: String::new(), stop: None, watcher }
    }

    /// The one loop. `assess` runs nothing itself, and must settle once `RunLog::rounds_have_ended`.
    pub fn settle<T>(&mut self, mut assess: impl FnMut(&RunLog) -> Result<Assessment<T>>) -> Result<T> {
        loop {
            match assess(&self.log)? {
                Assessment::WantsRounds(rounds) => self.run_rounds(rounds)?,
                Assessment::WantsFurtherRounds(rounds) => {
                    self.schedule.limit_further_rounds();
                    self.run_rounds(rounds)?;
                }
                Assessment::WantsRun(spec) => drop(self.run(spec)?),
                Assessment::Settled(finding) => return Ok(finding),
            }
        }
    }

    fn run_rounds(&mut self, rounds: u32) -> Result<()> {
        if self.log.rounds_have_ended {
            return Err(Error::new("more rounds were wanted after the last"));
        }
        tracing::debug!(done = self.log.rounds, wanted = rounds, "running rounds");
        self.log.rounds_have_ended = !self.executor.run_rounds(rounds, &mut self.schedule, &mut self.log)?;
        Ok(())
    }

    /// One run, outside the rounds. It fails, and `stop` says why, once the time is up or the user has interrupted.
    pub fn run(&mut self, spec: RunSpec) -> Result<Rc<Trial>> {
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        self.check(is_late)?;
        self.log.single_runs += 1;
        self.watcher.step(&format!("run {}: {}", self.log.single_runs, self.purpose));
        let result = self.executor.run(spec, &mut self.log);
        self.check(false).and(result)?;
        self.log.latest.take().ok_or_else(|| Error::new("the run left no result"))
    }

    fn check(&mut self, is_late: bool) -> Result<()> {
        let stop = self.watcher.is_interrupted().then_some(Stop::Interrupted).or(is_late.then_some(Stop::Budget));
        self.stop = self.stop.or(stop);
        self.stop.map_or(Ok(()), |_| Err(Error::new("the runs were stopped")))
    }

    /// A task's part of the rounds, on a node of a cluster.
    pub fn run_share(&mut self, share: &journal::Share, needs_warming: impl Fn(u32) -> bool) -> Result<()> {
        self.schedule.run_share(share, needs_warming, &mut self.executor, &mut self.log)
    }

    /// One untimed run of each of these cells.
    pub fn warm_up(&mut self, cells: impl IntoIterator<Item = u32>) -> Result<()> {
        self.schedule.warm_up(cells, &mut self.executor, &mut self.log)
    }
}
