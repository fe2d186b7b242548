//! The one runner: any world, once, in a fresh sandbox.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::workspace::now;
use crate::capture::files::{Copier, Files, Given, Ledger};
use crate::capture::secrets::Secrets;
use crate::capture::streams::StreamHooks;
use crate::capture::trace::{self, Tracer};
use crate::capture::view::View;
use crate::capture::{Observer, outputs, reorder};
use crate::error::Result;
use crate::model::{Interrupt, Run, Tree, World, path, pid_shift};
use crate::run::{Base, Change, Ending, Launch, Sandbox, SandboxOptions, Signaller, Spawned, Wiring};
use crate::store::Staging;

/// How long a command's children may take to follow it, as `tee` in `>(...)` or Python's helpers do.
pub const GRACE: Duration = Duration::from_millis(250);
const PAUSES: u32 = 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(120);

pub struct Runner {
    pub base: Base,
    pub options: SandboxOptions,
    pub time_limit: Duration,
    pub staging: Staging,
    pub secrets: Arc<Secrets>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// Paused at intervals, so that every duration changes. It holds the time of a plain run.
    Slowed(Duration),
    Traced,
}

pub struct Ran {
    /// Its secrets are masked.
    pub run: Run,
    pub timed_out: bool,
    pub not_started: Option<std::io::Error>,
    /// What a traced run used.
    pub trace: Option<Files>,
}

impl Runner {
    /// Runs with another `turn` get other process ids.
    pub fn run(&self, world: &World, manner: Manner, turn: u32) -> Result<Ran> {
        let options = SandboxOptions { skipped_pids: pid_shift(turn), ..self.options.clone() };
        let sandbox = Sandbox::open(&self.base, world, &options, &self.staging)?;
        let view = Arc::new(View::new(sandbox.root.try_clone()?));
        let (wiring, ends) =
            Wiring::new(&world.process.streams, sandbox.root.as_fd(), sandbox.scratch(), &self.staging)?;
        let filter = match manner {
            Manner::Traced => Some(trace::filter::program(&Default::default())),
            _ => reorder::is_needed(&world.files).then(trace::filter::listings_only),
        };
        let has_tracer = filter.is_some();
        let launch = Launch {
            process: world.process.clone(),
            descriptors: ends.numbers,
            terminal: ends.terminal,
            cpus: world.hardware.get("cpu:affinity").and_then(|count| count.parse().ok()),
            filter,
        };
        let started = now();
        let mut spawned = sandbox.supervisor.spawn(launch, ends.descriptors)?;
        let attach = || spawned.attach(|pid| Tracer::attach(pid, self.observer(world, view.clone())));
        let tracer = has_tracer.then(attach).transpose()?;
        let (ending, timed_out) =
            self.wait(&mut spawned, &sandbox.supervisor.signaller(), manner, world.process.interrupt)?;
        let survivors = sandbox.supervisor.finish(GRACE)?.survivors;
        let [stdout, stderr] = wiring.finish(&self.staging)?;

        let observer = tracer.filter(|_| manner == Manner::Traced).map(|tracer| tracer.conclude(GRACE)).transpose()?;
        let trace = observer.map(|(observer, _)| observer.finish(ending.exit, survivors)).transpose()?;
        let outputs = self.outputs(&sandbox, &view, &world.files)?;
        let mut run = Run { cell: None, started, exit: ending.exit, usage: ending.usage, stdout, stderr, outputs };
        self.secrets.seal_run(&mut run, &self.staging)?;
        let not_started = ending.not_executed.map(std::io::Error::from_raw_os_error);
        Ok(Ran { run, timed_out, not_started, trace: trace.map(|observed| observed.files) })
    }

    fn observer(&self, world: &World, view: Arc<View>) -> Observer {
        let shared = self.options.binds.iter().map(|bind| bind.target.clone()).collect();
        let given = Given { files: world.files.clone(), shared };
        let copier = Copier { view, staging: self.staging.clone(), secrets: self.secrets.clone() };
        Observer::new(Ledger::new(copier, world.project.clone(), None, Some(given)), StreamHooks::default())
    }

    /// Also says whether the time limit ended it.
    fn wait(
        &self,
        spawned: &mut Spawned,
        all: &Signaller,
        manner: Manner,
        interrupt: Option<Interrupt>,
    ) -> Result<(Ending, bool)> {
        let mut start = Instant::now();
        if let Manner::Slowed(usual) = manner {
            let slice = (usual / PAUSES).max(Duration::from_micros(500));
            for _ in 0..2 * PAUSES {
                if let Some(ending) = spawned.wait(Some(Instant::now() + slice))? {
                    return Ok((ending, false));
                }
                all.signal_all(libc::SIGSTOP);
                std::thread::sleep(slice.max(SHORTEST_PAUSE));
                all.signal_all(libc::SIGCONT);
                start += slice.max(SHORTEST_PAUSE);
            }
        }
        let after = |delay: Duration| start.checked_add(delay.min(self.time_limit));
        if let Some(Interrupt { signal, after_ms }) = interrupt {
            // A run that killed itself must get as far as doing so again.
            let margin = if signal == libc::SIGKILL { after_ms / 2 + 500 } else { 0 };
            match spawned.wait(after(Duration::from_millis(after_ms.saturating_add(margin))))? {
                Some(ending) => return Ok((ending, false)),
                None => all.signal_all(signal),
            }
        }
        let mut deadline = after(Duration::MAX);
        let mut timed_out = false;
        loop {
            match spawned.next_change(deadline)? {
                Some(Change::Ended(ending)) => return Ok((ending, timed_out)),
                // Whoever continued the recorded run is not here.
                Some(Change::Stopped(_)) => all.signal_all(libc::SIGCONT),
                Some(Change::Continued) => {}
                None => {
                    all.signal_all(libc::SIGKILL);
                    (deadline, timed_out) = (None, true);
                }
            }
        }
    }

    fn outputs(&self, sandbox: &Sandbox, view: &View, before: &Tree) -> Result<Tree> {
        let mut candidates = outputs::candidates_in(&View::new(sandbox.upper.try_clone()?), before);
        let is_mounted = |path: &[u8]| self.options.binds.iter().any(|bind| path::is_within(path, &bind.target));
        candidates.retain(|path, _| !path::is_kernel(path) && !is_mounted(path));
        let (mut outputs, _) = outputs::collect(view, candidates, before, &self.staging)?;
        let holds_mount = |dir: &[u8]| {
            path::is_within(b"/dev/shm", dir)
                || self.options.binds.iter().any(|bind| path::is_within(&bind.target, dir))
        };
        outputs.retain(|path, _| !holds_mount(path));
        Ok(outputs)
    }
}
