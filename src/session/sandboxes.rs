//! Runs any world on this machine, each time in a fresh sandbox.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::AsFd;
use std::sync::Arc;

use bstr::BString;

use super::calibration::CalibrationLoops;
use super::execution::Site;
use super::runner::{Calibration, Job, Launcher, Machine, Observation, Probe, usable_cpus};
use crate::error::{Error, ErrorKind, Result};
use crate::linux::observe::files::{AccessLog, Copier, Given};
use crate::linux::observe::streams::StreamHooks;
use crate::linux::observe::view::{Identity, View};
use crate::linux::observe::{Observer, outputs};
use crate::linux::process::Bind;
use crate::linux::sandbox::{
    Base, Isolation, Mode, Placeholders, Sandbox, SandboxOptions, Space, bind_large_files, cpus, reorder,
};
use crate::model::{Sealed, Tree, World, fact, path, pid_shift};
use crate::privacy::Secrets;
use crate::store::Staging;

pub struct LocalMachine;

struct Sandboxes {
    mode: Mode,
    base: Base,
    staging: Staging,
    secrets: Arc<Secrets>,
}

impl Machine for LocalMachine {
    fn isolation(&self) -> Result<Isolation> {
        Isolation::in_force()
    }

    fn calibration(&self) -> Calibration {
        let mut loops = CalibrationLoops::new();
        Box::new(move || loops.time())
    }

    fn lay_out(&self, world: &Sealed<World>, secrets: Arc<Secrets>, staging: &Staging) -> Result<Box<dyn Launcher>> {
        let base = Base::unpack(world, staging.store(), staging)?;
        Ok(Box::new(Sandboxes { mode: self.isolation()?.mode, base, staging: staging.clone(), secrets }))
    }
}

impl Launcher for Sandboxes {
    fn run(&self, world: &World, given: &SandboxOptions, job: &Job, probe: Probe, repeat: u32) -> Result<Observation> {
        if self.mode == Mode::Container && (probe != Probe::Plain || job.chance.is_some()) && job.may_trace {
            return Err(Error::new("the entry point of an image does not trace")
                .of_kind(ErrorKind::TracingForbidden)
                .with_hint("set EVARC_ISOLATION=translation, if the container allows ptrace"));
        }
        let mut options = SandboxOptions { skipped_pids: pid_shift(repeat), is_timed: job.is_timed, ..given.clone() };
        let gateway = job.answering.open(world, &mut options, &self.secrets, &self.staging)?;
        let shown = world.hardware.get(fact::CPUS_SHOWN).and_then(|count| count.parse().ok());
        let shown = shown.filter(|_| self.mode != Mode::Container);
        let _cpu_files = shown.map(|count| cpus::show(count, &mut options.binds)).transpose()?;
        let lent = options.binds.clone();
        let unbound = bind_large_files(world, &mut options.binds, &self.staging)?;
        let sandbox = self.open(&unbound, &options)?;
        let (scratch, space) = (sandbox.scratch(), Arc::new(Space::of(sandbox.root.as_fd())?));
        let site = Site {
            supervisor: &sandbox.supervisor,
            layout: sandbox.layout.clone(),
            root: sandbox.device_root.as_fd(),
            scratch: &scratch,
            cpus: job.cpus.or(usable_cpus(&world.hardware)),
            space: Some(&space),
            gateway,
            view: job.emulator.is_some().then(|| View::of_sandbox(&sandbox)).transpose()?.map(Arc::new),
            recording: None,
            staging: &self.staging,
        };
        let is_observed = probe == Probe::Traced || self.mode == Mode::Namespaces && reorder::is_needed(&world.files);
        let observer = is_observed.then(|| self.observer(world, &lent, &sandbox)).transpose()?;
        let observer = observer.map(|observer| observer.watching(space.clone()));
        let observer = observer.map(|all| if probe == Probe::Traced { all } else { all.only_ordering_listings() });
        let placeholders = job.watches_placeholders.then(|| Placeholders::watch(sandbox.root.as_fd(), world)).flatten();
        let view = View::new(sandbox.root.try_clone()?);
        let rewritten = given.rewritten.iter().filter_map(|file| Some((file, view.entry(file).ok()?.1)));
        let rewritten: HashMap<_, _> = rewritten.collect();
        let mut ran = site.execute(job, probe, observer)?;
        space.check(&scratch)?;
        ran.placeholders_read = placeholders.map_or(Some(BTreeSet::new()), Placeholders::read);
        if job.keeps_outputs || !job.result_files.is_empty() {
            let is_new = |file: &BString, now: Identity| {
                rewritten.get(file).is_some_and(|before| (before.inode, before.ctime) != (now.inode, now.ctime))
            };
            ran.run.outputs = self.outputs(&sandbox, &world.files, &options.binds, &is_new)?;
        }
        sandbox.hand_back(&self.base);
        self.secrets.learn_traffic(&ran.passed.traffic, &self.staging)?;
        self.secrets.mask_run(&mut ran.run, &job.process, &self.staging)?;
        Ok(ran)
    }

    fn open(&self, world: &World, options: &SandboxOptions) -> Result<Sandbox> {
        Sandbox::open(&self.base, world, options, &self.staging)
    }
}

impl Sandboxes {
    fn observer(&self, world: &World, lent: &[Bind], sandbox: &Sandbox) -> Result<Observer> {
        let view = Arc::new(View::of_sandbox(sandbox)?);
        let shared = lent.iter().map(|bind| bind.target.clone()).collect();
        let given = Given { files: world.files.clone(), shared };
        let copier = Copier { view, staging: self.staging.clone(), secrets: self.secrets.clone() };
        Ok(Observer::new(AccessLog::new(copier, world.project.clone(), None, Some(given)), StreamHooks::default()))
    }

    fn outputs(&self, sandbox: &Sandbox, before: &Tree, binds: &[Bind], is_new: outputs::IsNew) -> Result<Tree> {
        let mut candidates = outputs::candidates_in(sandbox, before)?;
        let is_mounted = |path: &[u8]| binds.iter().any(|bind| path::is_within(path, &bind.target));
        candidates.retain(|path, _| !path::is_kernel(path) && !is_mounted(path));
        let (mut outputs, _) =
            outputs::collect(&View::new(sandbox.root.try_clone()?), candidates, before, is_new, &self.staging)?;
        let holds_mount = |dir: &[u8]| {
            path::is_within(b"/dev/shm", dir) || binds.iter().any(|bind| path::is_within(&bind.target, dir))
        };
        outputs.retain(|path, _| !holds_mount(path));
        Ok(outputs)
    }
}
