//! One run: what is asked for, what comes of it, and the machine that carries it out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bstr::BString;

use super::gateway::Answering;
use super::{Watcher, Workspace};
use crate::error::{ErrorKind, Result};
use crate::judge::outputs::Wants;
use crate::linux::emulator::Emulator;
use crate::linux::gateway::Passed;
use crate::linux::observe::Dealt;
use crate::linux::observe::files::Files;
use crate::linux::process::Server;
use crate::linux::sandbox::{Isolation, Sandbox, SandboxOptions};
use crate::model::chance::Chance;
use crate::model::fact;
use crate::model::{Failure, FailureCause, Hardware, Process, Run, Sealed, World};
use crate::privacy::{Secrets, dummy};
use crate::store::Staging;

/// Where worlds run: this machine, or in tests a fake.
pub trait Machine: Send + Sync {
    fn isolation(&self) -> Result<Isolation>;
    /// Each call of the result times some fixed work, to show how fast the machine is at that moment.
    fn calibration(&self) -> Calibration;
    /// Makes a world's files ready. Worlds that are like it then run at little cost.
    fn lay_out(&self, world: &Sealed<World>, secrets: Arc<Secrets>, staging: &Staging) -> Result<Box<dyn Launcher>>;
}

pub type Calibration = Box<dyn FnMut() -> BTreeMap<String, f64>>;

pub trait Launcher {
    /// Runs with another `repeat` get other process ids.
    fn run(&self, world: &World, options: &SandboxOptions, job: &Job, probe: Probe, repeat: u32)
    -> Result<Observation>;
    /// For a command that the user steers.
    fn open(&self, world: &World, options: &SandboxOptions) -> Result<Sandbox>;
}

/// A world that is laid out, with what all runs on it share.
pub struct Runner {
    pub launcher: Box<dyn Launcher>,
    pub options: SandboxOptions,
    pub time_limit: Duration,
    pub staging: Staging,
    pub secrets: Arc<Secrets>,
    /// The withheld variables that get a made-up value, unless a run has them.
    pub dummies: Vec<BString>,
    pub answering: Answering,
    /// For a world of another architecture.
    pub emulator: Option<Arc<Emulator>>,
}

impl Runner {
    /// What is laid out stays in the store's cache, so it is sealed first.
    pub fn new(workspace: &Workspace, world: World, secrets: Arc<Secrets>, time_limit: Duration) -> Result<Self> {
        let staging = workspace.staging.clone();
        let launcher = workspace.machine.lay_out(&secrets.seal_world(world, &staging)?, secrets.clone(), &staging)?;
        let (options, dummies, answering, emulator) = Default::default();
        Ok(Self { launcher, options, time_limit, staging, secrets, dummies, answering, emulator })
    }

    /// Returns their values.
    pub fn give_dummies(&self, process: &mut Process, repeat: u32) -> Vec<BString> {
        let lacking = self.dummies.iter().filter(|name| process.variable(name).is_none());
        let dummies = Vec::from_iter(lacking.map(|name| (name, dummy(name, repeat))));
        dummies.iter().for_each(|(name, value)| process.set_variable((*name).clone(), value.clone()));
        dummies.into_iter().map(|(_, value)| value).collect()
    }

    pub fn run_job(&self, world: &World, given: &Job, probe: Probe, repeat: u32) -> Result<Observation> {
        let mut job = Job { emulator: self.emulator.clone(), ..given.clone() };
        job.answering =
            Answering { asker: job.answering.asker, is_slowed: probe.is_slowed(), ..self.answering.clone() };
        job.answering.dummies = self.give_dummies(&mut job.process, repeat);
        job.chance = job.chance.filter(|_| !self.options.network && job.may_trace);
        if let Some(entropy) = job.chance.as_ref().and_then(|chance| chance.entropy.as_ref()) {
            entropy.pad(&mut job.process.env);
        }
        let mut result = self.launcher.run(world, &self.options, &job, probe, repeat);
        if job.chance.is_some() && result.as_ref().is_err_and(|error| error.kind() == ErrorKind::TracingForbidden) {
            result = self.run_job(world, &Job { chance: None, ..given.clone() }, probe, repeat);
        }
        let observation = result?;
        let Run { exit, usage, .. } = observation.run;
        tracing::debug!(?probe, repeat, dealt = ?observation.dealt, %exit, seconds = usage.time, "a run has ended");
        Ok(observation)
    }
}

/// A command, and how it is to be run.
#[derive(Clone)]
pub struct Job {
    pub process: Process,
    pub server: Option<Server>,
    pub time_limit: Duration,
    /// Its writes have to cost what they would outside a sandbox.
    pub is_timed: bool,
    /// The files that quantities are read from.
    pub result_files: Vec<BString>,
    /// Otherwise the files that it writes need not be kept, but for the result files.
    pub keeps_outputs: bool,
    /// Whether to notice that it reads files whose content the world lacks.
    pub watches_placeholders: bool,
    /// Switches address randomisation off.
    pub fixed_addresses: bool,
    /// What it is served in place of fresh draws, where it can be traced.
    pub chance: Option<Arc<Chance>>,
    pub answering: Answering,
    pub emulator: Option<Arc<Emulator>>,
    /// In place of the world's own count.
    pub cpus: Option<usize>,
    /// Otherwise a slowed run is only paused.
    pub may_trace: bool,
    /// Asked whether to break off.
    pub watcher: Arc<dyn Watcher>,
    pub follower: Option<Arc<dyn Follower>>,
}

/// Is asked several times a second whether to end a run.
pub trait Follower: Send + Sync {
    /// `streams` gives standard output and standard error so far, up to a length, with their secrets.
    fn has_seen_enough(&self, streams: &dyn Fn(u64) -> [Vec<u8>; 2]) -> bool;
}

impl Job {
    pub fn new(process: Process, time_limit: Duration, watcher: Arc<dyn Watcher>) -> Self {
        Self {
            process,
            server: None,
            time_limit,
            is_timed: false,
            result_files: Vec::new(),
            keeps_outputs: true,
            watches_placeholders: false,
            fixed_addresses: false,
            chance: None,
            answering: Answering::default(),
            emulator: None,
            cpus: None,
            may_trace: true,
            watcher,
            follower: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Probe {
    Plain,
    /// With fast clocks, and paused at intervals, so that every measurement moves. It holds the time of a plain run.
    Slowed(Duration),
    /// Only paused, for a run that does not bear fast clocks.
    Paused(Duration),
    Traced,
}

impl Probe {
    /// For the run that the judge wants. `usual` is the time of a plain one.
    pub fn wanted(wants: Wants, usual: Duration) -> Option<Self> {
        match wants {
            Wants::Nothing => None,
            Wants::Rerun => Some(Self::Plain),
            Wants::SlowedRerun => Some(Self::Slowed(usual)),
            Wants::PausedRerun => Some(Self::Paused(usual)),
        }
    }

    pub fn is_slowed(self) -> bool {
        matches!(self, Self::Slowed(_) | Self::Paused(_))
    }
}

pub struct Observation {
    /// Its secrets are masked.
    pub run: Run,
    pub not_started: Option<std::io::Error>,
    /// What went wrong, beyond an exit that is not 0.
    pub failure: Option<Failure>,
    /// Such as a child that outlived it.
    pub notes: Vec<String>,
    /// Files that it read and of which the world has only the name or size, if the job asks for them.
    /// `None` where only a traced run can tell.
    pub placeholders_read: Option<BTreeSet<BString>>,
    /// What a traced run used.
    pub trace: Option<Files>,
    /// The tracer translated its paths, which took time.
    pub is_translated: bool,
    /// What it tried that translation does not allow.
    pub unsupported: BTreeSet<String>,
    /// Its process ids in order, where the sandbox could not choose them.
    pub pids: Vec<u32>,
    /// Present if it was served the recorded chance.
    pub dealt: Option<Dealt>,
    pub passed: Passed,
}

impl Observation {
    /// For a run of which nothing more is known, such as one that a bundle holds.
    pub fn of(run: Run) -> Self {
        Self {
            run,
            not_started: None,
            failure: None,
            notes: Vec::new(),
            placeholders_read: None,
            trace: None,
            is_translated: false,
            unsupported: BTreeSet::new(),
            pids: Vec::new(),
            dealt: None,
            passed: Passed::default(),
        }
    }

    pub fn failure_cause(&self) -> Option<FailureCause> {
        self.failure.as_ref().map(|failure| failure.cause)
    }
}

/// For a command that has taken this many seconds before.
pub fn usual_time_limit(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(60.0 + 50.0 * seconds).unwrap_or(Duration::MAX)
}

/// How many CPUs a run with this hardware may use.
pub fn usable_cpus(hardware: &Hardware) -> Option<usize> {
    hardware.get(fact::AFFINITY)?.parse().ok()
}
