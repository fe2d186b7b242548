//! The executor that runs any of a session's worlds on this machine.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::runner::{Job, Observation, Probe, Runner};
use super::stage::Stage;
use super::workspace::wait_for_second_after;
use super::{Draws, Executor, Meter, Purpose, RunLog, RunSpec, Session, Trial, Workspace};
use crate::error::{Error, ErrorKind, Result};
use crate::model::chance::Chance;
use crate::model::{Bundle, Evaluation, Run, World, path};
use crate::search::Set;

/// A search tries hundreds of worlds, each with a copy of the tree.
const WORLDS_KEPT: usize = 4;

/// A world that is ready to run.
#[derive(Clone)]
pub struct Variant<'a> {
    pub runner: &'a Runner,
    pub world: Cow<'a, World>,
    /// Where its cells are started in another way than the session's own.
    pub evaluation: Option<Evaluation>,
    pub fixed_addresses: bool,
    /// What its runs are served in place of fresh draws.
    pub chance: Option<Arc<Chance>>,
}

impl<'a> Variant<'a> {
    pub fn of(runner: &'a Runner, world: Cow<'a, World>) -> Self {
        Self { runner, world, evaluation: None, fixed_addresses: false, chance: None }
    }
}

type Maker<'a> = dyn Fn(&Set) -> Result<Variant<'a>> + 'a;

pub struct Local<'a> {
    workspace: &'a Workspace,
    meter: &'a Meter<'a>,
    /// The recording that the runs are held against.
    bundle: &'a Bundle,
    make: Box<Maker<'a>>,
    /// The latest first.
    variants: Vec<(Set, Rc<Variant<'a>>)>,
    trials: usize,
}

impl<'a> Session<'a, Local<'a>> {
    /// `make` gives the world that has a set of edits.
    pub fn of_worlds(
        workspace: &'a Workspace,
        meter: &'a Meter<'a>,
        bundle: &'a Bundle,
        make: impl Fn(&Set) -> Result<Variant<'a>> + 'a,
    ) -> Self {
        let local = Local { workspace, meter, bundle, make: Box::new(make), variants: Vec::new(), trials: 0 };
        Self::new(local, meter, &*workspace.watcher)
    }

    /// With a control, each round runs both worlds.
    pub fn of_pair(
        workspace: &'a Workspace,
        meter: &'a Meter<'a>,
        bundle: &'a Bundle,
        control: Option<&'a Stage>,
        edited: Variant<'a>,
    ) -> Self {
        let make = move |edits: &Set| Ok(control.filter(|_| edits.is_empty()).map_or(edited.clone(), Stage::variant));
        let mut session = Self::of_worlds(workspace, meter, bundle, make);
        session.schedule.is_paired = control.is_some();
        session
    }

    /// Logs a run that was made before the session began.
    pub fn adopt(&mut self, spec: RunSpec, observation: Observation) -> Result<Rc<Trial>> {
        let variant = self.executor.variant(&spec.world)?;
        Ok(self.log.add(self.executor.measure(self.executor.meter, &variant, spec, observation)?))
    }
}

impl Executor for Local<'_> {
    fn run(&mut self, mut spec: RunSpec, log: &mut RunLog) -> Result<()> {
        let variant = self.variant(&spec.world)?;
        let own = variant.evaluation.as_ref().map(|evaluation| Meter::new(evaluation, self.workspace)).transpose()?;
        let (meter, Variant { runner, world, fixed_addresses, .. }) = (own.as_ref().unwrap_or(self.meter), &*variant);
        if let (Draws::AsItsWorld, Some(chance)) = (&spec.draws, &variant.chance) {
            spec.draws = Draws::Held(chance.clone());
        }
        if let Some(instant) = spec.later_than {
            wait_for_second_after(instant);
        }
        let job = meter.job(world, spec.slot, runner.time_limit);
        let job = Job {
            time_limit: job.time_limit.min(spec.patience),
            fixed_addresses: *fixed_addresses,
            chance: if let Draws::Held(chance) = &spec.draws { Some(chance.clone()) } else { None },
            cpus: spec.cpus,
            is_timed: spec.is_timed,
            keeps_outputs: spec.keeps_outputs,
            ..job
        };
        let observation = match runner.run_job(world, &job, spec.probe, spec.repeat) {
            // Where ptrace is forbidden, a plain run will do, or one that is only paused.
            Err(error) if spec.probe != Probe::Plain && error.kind() == ErrorKind::TracingForbidden => {
                spec.probe = if spec.probe == Probe::Traced { Probe::Plain } else { spec.probe };
                runner.run_job(world, &Job { may_trace: false, ..job }, spec.probe, spec.repeat)?
            }
            result => result?,
        };
        if spec.purpose != Purpose::Round && self.workspace.watcher.is_interrupted() {
            return Err(Error::new("the run was broken off, and so has no result"));
        }
        log.add(self.measure(meter, &variant, spec, observation)?);
        Ok(())
    }
}

impl<'a> Local<'a> {
    fn variant(&mut self, edits: &Set) -> Result<Rc<Variant<'a>>> {
        let variant = match self.variants.iter().position(|(made, _)| made == edits) {
            Some(place) => self.variants.remove(place).1,
            None => (self.make)(edits)?.into(),
        };
        self.variants.insert(0, (edits.clone(), variant.clone()));
        self.variants.truncate(WORLDS_KEPT);
        Ok(variant)
    }

    fn measure(&mut self, meter: &Meter, variant: &Variant, spec: RunSpec, observation: Observation) -> Result<Trial> {
        let sample = meter.measure(&variant.world, spec.slot, &observation)?.sample;
        let world =
            if spec.keeps_outputs { self.around_outputs(&variant.world, &observation.run) } else { World::default() };
        self.trials += 1;
        Ok(Trial { id: self.trials, spec, observation, sample, world })
    }

    fn around_outputs(&self, world: &World, run: &Run) -> World {
        let project = self.bundle.world.as_ref().map_or(&world.project, |recorded| &recorded.project);
        let recorded = self.bundle.runs.iter().flat_map(|run| run.outputs.keys());
        let written = recorded.map(|file| path::absolute(&world.project, path::portable(file, project)));
        let before = written
            .chain(run.outputs.keys().cloned())
            .filter_map(|file| Some((file.clone(), world.files.get(&file)?.clone())));
        World {
            project: world.project.clone(),
            process: world.process.clone(),
            files: before.collect(),
            ..World::default()
        }
    }
}
