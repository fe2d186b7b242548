//! A machine for tests, on which a function stands in for the command. No process is started.

use std::sync::{Arc, Mutex};

use bstr::ByteSlice;

use super::runner::{Calibration, Job, Launcher, Machine, Observation, Probe};
use super::{Meter, Slot, Unwatched, Workspace};
use crate::error::{Error, Result};
use crate::linux::host::hardware;
use crate::linux::sandbox::{Isolation, Mode, Sandbox, SandboxOptions};
use crate::model::{Entry, Evaluation, Node, Run, SampleKind, Sealed, World, example};
use crate::privacy::Secrets;
use crate::store::{Found, Staging, Store};
use crate::sync::locked;

/// What the command can know of a run.
pub struct Call<'a> {
    world: &'a World,
    /// How many runs came before it.
    pub index: usize,
    pub is_slowed: bool,
}

impl Call<'_> {
    /// 0 where the variable is unset or no number.
    pub fn number(&self, name: &str) -> f64 {
        self.world.process.variable(name).and_then(|value| value.to_str().ok()?.parse().ok()).unwrap_or(0.0)
    }
}

/// Gives what the command prints, and the seconds that it takes.
type Program = fn(&Call) -> (String, f64);

#[derive(Clone)]
struct Fake {
    program: Program,
    staging: Staging,
    probes: Arc<Mutex<Vec<Probe>>>,
}

impl Machine for Fake {
    fn isolation(&self) -> Result<Isolation> {
        Ok(Isolation { mode: Mode::Namespaces, landlock: None, summary: "none".into(), unprotected: Vec::new() })
    }

    fn calibration(&self) -> Calibration {
        Box::new(|| [("cpu".into(), 1.0), ("memory".into(), 1.0)].into())
    }

    fn lay_out(&self, _: &Sealed<World>, _: Arc<Secrets>, _: &Staging) -> Result<Box<dyn Launcher>> {
        Ok(Box::new(self.clone()))
    }
}

impl Launcher for Fake {
    fn run(&self, world: &World, _: &SandboxOptions, _: &Job, probe: Probe, _: u32) -> Result<Observation> {
        self.observe(world, probe)
    }

    fn open(&self, _: &World, _: &SandboxOptions) -> Result<Sandbox> {
        Err(Error::new("the fake machine has no sandbox"))
    }
}

impl Fake {
    fn observe(&self, world: &World, probe: Probe) -> Result<Observation> {
        let mut probes = locked(&self.probes);
        let call = Call { world, index: probes.len(), is_slowed: probe.is_slowed() };
        let (printed, seconds) = (self.program)(&call);
        probes.push(probe);
        let mut run = Run { stdout: self.staging.put_bytes(printed.as_bytes())?, ..example::run() };
        run.usage.time = seconds;
        Ok(Observation::of(run))
    }
}

pub struct FakeLab {
    pub workspace: Workspace,
    machine: Fake,
    _store: tempfile::TempDir,
}

impl FakeLab {
    pub fn new(program: Program) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let workspace = Workspace::open(&Store::open_private(folder.path()).unwrap(), Arc::new(Unwatched)).unwrap();
        workspace.staging.put_bytes(b"").unwrap();
        let machine = Fake { program, staging: workspace.staging.clone(), probes: Arc::default() };
        Self { workspace: Workspace { machine: Arc::new(machine.clone()), ..workspace }, machine, _store: folder }
    }

    /// With these variables, and so many trials after the first run.
    pub fn record(&self, variables: &[(&str, &str)], trials: u32) -> Found {
        let mut bundle = example::bundle::<&str>("fake", []);
        let world = example::world(&mut bundle);
        world.hardware = hardware::fingerprint();
        world.files.insert("/".into(), Entry::new(Node::Dir, 0o755, 0));
        for (name, value) in variables {
            world.process.set_variable(*name, *value);
        }
        let world = world.clone();
        let observe = || self.machine.observe(&world, Probe::Plain).unwrap();
        bundle.runs = vec![observe().run];
        let evaluation = Evaluation::of_command(trials, Vec::new(), 0);
        let meter = Meter::new(&evaluation, &self.workspace).unwrap();
        let slots = (0..trials).map(|round| Slot { kind: SampleKind::Trial, cell: 0, round });
        bundle.samples = slots.map(|slot| meter.measure(&world, slot, &observe()).unwrap().sample).collect();
        bundle.evaluation = (trials > 0).then_some(evaluation.clone());
        self.workspace.commit(bundle, &Secrets::default()).unwrap()
    }

    /// Of all runs so far, the recorded ones first.
    pub fn probes(&self) -> Vec<Probe> {
        locked(&self.machine.probes).clone()
    }
}
