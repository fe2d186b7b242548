//! The one runner: any world, once, in a fresh sandbox.

use std::collections::BTreeSet;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use bstr::BString;

use super::execution::{Job, Site};
use crate::error::{Error, Result};
use crate::linux::observe::files::{AccessLog, Copier, Files, Given};
use crate::linux::observe::streams::StreamHooks;
use crate::linux::observe::view::View;
use crate::linux::observe::{Observer, outputs};
use crate::linux::process::Bind;
use crate::linux::sandbox::{Base, Mode, Placeholders, Sandbox, SandboxOptions, Space, bind_large_files, reorder};
use crate::model::{Failure, FailureCause, Hardware, Run, Tree, World, path, pid_shift};
use crate::privacy::Secrets;
use crate::store::Staging;

/// For a command that has taken this many seconds before.
pub fn usual_time_limit(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(60.0 + 50.0 * seconds).unwrap_or(Duration::MAX)
}

/// How many CPUs a run with this hardware may use.
pub fn usable_cpus(hardware: &Hardware) -> Option<usize> {
    hardware.get("cpu:affinity")?.parse().ok()
}

pub struct Runner {
    pub base: Base,
    pub options: SandboxOptions,
    pub time_limit: Duration,
    pub staging: Staging,
    pub secrets: Arc<Secrets>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Probe {
    Plain,
    /// Paused at intervals, so that every duration changes. It holds the time of a plain run.
    Slowed(Duration),
    Traced,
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
}

impl Observation {
    /// Of a run that was observed elsewhere.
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
        }
    }

    pub fn failure_cause(&self) -> Option<FailureCause> {
        self.failure.as_ref().map(|failure| failure.cause)
    }
}

impl Runner {
    /// Runs with another `turn` get other process ids.
    pub fn run_job(&self, world: &World, job: &Job, probe: Probe, turn: u32) -> Result<Observation> {
        let mode = Mode::chosen()?;
        if mode == Mode::Container && probe == Probe::Traced {
            return Err(Error::new("the entry point of an image does not trace")
                .with_hint("set EVARC_ISOLATION=translation, if the container allows ptrace"));
        }
        let mut options =
            SandboxOptions { skipped_pids: pid_shift(turn), is_timed: job.is_timed, ..self.options.clone() };
        let unbound = bind_large_files(world, &mut options.binds, &self.staging)?;
        let sandbox = Sandbox::open(&self.base, &unbound, &options, &self.staging)?;
        let (scratch, space) = (sandbox.scratch(), Arc::new(Space::of(sandbox.root.as_fd())?));
        let site = Site {
            supervisor: &sandbox.supervisor,
            layout: sandbox.layout.clone(),
            root: sandbox.device_root.as_fd(),
            scratch: &scratch,
            cpus: usable_cpus(&world.hardware),
            space: Some(&space),
            staging: &self.staging,
        };
        let is_observed = probe == Probe::Traced || mode == Mode::Namespaces && reorder::is_needed(&world.files);
        let observer = is_observed.then(|| self.observer(world, &sandbox)).transpose()?;
        let observer = observer.map(|observer| observer.watching(space.clone()));
        let observer = observer.map(|all| if probe == Probe::Traced { all } else { all.only_ordering_listings() });
        let placeholders = job.watches_placeholders.then(|| Placeholders::watch(sandbox.root.as_fd(), world)).flatten();
        let mut ran = site.execute(job, probe, observer)?;
        space.check(&scratch)?;
        ran.placeholders_read = placeholders.map_or(Some(BTreeSet::new()), Placeholders::read);
        if job.keeps_outputs || !job.result_files.is_empty() {
            ran.run.outputs = self.outputs(&sandbox, &world.files, &options.binds)?;
        }
        sandbox.hand_back(&self.base);
        self.secrets.mask_run(&mut ran.run, &job.process, &self.staging)?;
        Ok(ran)
    }

    fn observer(&self, world: &World, sandbox: &Sandbox) -> Result<Observer> {
        let view = Arc::new(View::of_sandbox(sandbox)?);
        let shared = self.options.binds.iter().map(|bind| bind.target.clone()).collect();
        let given = Given { files: world.files.clone(), shared };
        let copier = Copier { view, staging: self.staging.clone(), secrets: self.secrets.clone() };
        Ok(Observer::new(AccessLog::new(copier, world.project.clone(), None, Some(given)), StreamHooks::default()))
    }

    fn outputs(&self, sandbox: &Sandbox, before: &Tree, binds: &[Bind]) -> Result<Tree> {
        let mut candidates = outputs::candidates_in(sandbox, before)?;
        let is_mounted = |path: &[u8]| binds.iter().any(|bind| path::is_within(path, &bind.target));
        candidates.retain(|path, _| !path::is_kernel(path) && !is_mounted(path));
        let (mut outputs, _) =
            outputs::collect(&View::new(sandbox.root.try_clone()?), candidates, before, &self.staging)?;
        let holds_mount = |dir: &[u8]| {
            path::is_within(b"/dev/shm", dir) || binds.iter().any(|bind| path::is_within(&bind.target, dir))
        };
        outputs.retain(|path, _| !holds_mount(path));
        Ok(outputs)
    }
}
