//! Runs numbered variants of a world and keeps what they gave, within a budget. Explain and sensitivity share it.

mod baseline;
mod crash;
mod figure;
mod judging;
mod output;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use baseline::{given_components, still_withheld, unlike_quantities};
use bstr::BString;
pub use figure::{Figure, FigureWatch};
pub use output::{Output, OutputWatch, differs};
use serde::Serialize;

use super::runner::{Observation, Probe, Runner};
use super::workspace::Workspace;
use super::{Meter, Slot};
use crate::error::Result;
use crate::judge::outputs::{Judgement, Side};
use crate::model::{Bundle, Evaluation, Exit, Run, Sample, SampleKind, World};
use crate::search::{Age, Set, Stopped};

/// A world's first runs show what is volatile in it. Those after them serve only as proof.
const REFERENCE_RUNS: usize = 2;
const WORLDS_KEPT: usize = 4;
const USUAL_BUDGET: Duration = Duration::from_secs(600);
const USUAL_RUNS: f64 = 50.0;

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

pub struct Variant<'a> {
    pub runner: &'a Runner,
    pub world: World,
    /// Where its cells are started in another way than the bench's own.
    pub evaluation: Option<Evaluation>,
    pub fixed_addresses: bool,
}

/// One run of one cell.
pub struct Trial {
    id: usize,
    pub run: Run,
    pub sample: Sample,
    /// It hung, or something that it needed could not be started.
    pub has_failed: bool,
    /// Only as much of it as judging the outputs takes.
    world: World,
    complaint: BString,
    pids: Vec<u32>,
}

#[derive(Default)]
struct Kept {
    plain: Vec<Rc<Trial>>,
    slowed: Vec<Rc<Trial>>,
}

pub struct Bench<'a> {
    pub workspace: &'a Workspace,
    pub meter: &'a Meter<'a>,
    pub runs: usize,
    /// What the runs are for, as progress shows it.
    pub purpose: String,
    /// The two worlds whose results are known to be no crash. Without them, every result counts.
    pub ends: Option<[Set; 2]>,
    pub bundle: &'a Bundle,
    make: &'a dyn Fn(&Set) -> Result<Variant<'a>>,
    deadline: Option<Instant>,
    /// Writes have to cost what they would outside a sandbox.
    is_timing: bool,
    halt: Option<Result<Stop>>,
    variants: Vec<(Set, Rc<Variant<'a>>)>,
    kept: HashMap<(Set, Slot), Kept>,
    judged: HashMap<(usize, usize), Rc<Judgement>>,
}

/// A single command counts as one cell whose time and memory are measured.
pub fn evaluation_of(bundle: &Bundle) -> Evaluation {
    bundle.evaluation_or_command().into_owned()
}

/// The cell of `other` that has the same name.
pub fn namesake(cell: u32, own: &Evaluation, other: &Evaluation) -> Option<u32> {
    let name = own.cell_name(&own.cells[cell as usize]);
    let is_only = own.cells_with_runs().len() == 1 && other.cells_with_runs().len() == 1;
    other.cells_with_runs().iter().position(|it| is_only || other.cell_name(it) == name).map(|place| place as u32)
}

impl<'a> Bench<'a> {
    /// `bundle` gives the rules for judging and the usual length of a run.
    pub fn new(
        workspace: &'a Workspace,
        bundle: &'a Bundle,
        meter: &'a Meter<'a>,
        make: &'a dyn Fn(&Set) -> Result<Variant<'a>>,
        budget: Option<Duration>,
    ) -> Self {
        let longest = bundle.runs.iter().map(|run| run.usage.time).fold(0.0, f64::max);
        let seconds = |time: f64| Duration::try_from_secs_f64(time).unwrap_or(Duration::MAX);
        let usual = seconds(USUAL_RUNS * longest).max(USUAL_BUDGET);
        let deadline = Instant::now().checked_add(budget.unwrap_or(usual).saturating_sub(seconds(longest)));
        workspace.watcher.trials_started();
        Self {
            workspace,
            meter,
            runs: 0,
            purpose: String::new(),
            ends: None,
            bundle,
            make,
            deadline,
            is_timing: false,
            halt: None,
            variants: Vec::new(),
            kept: HashMap::new(),
            judged: HashMap::new(),
        }
    }

    /// Why it stopped, if it did.
    pub fn finish(self) -> Result<Option<Stop>> {
        self.halt.transpose()
    }

    pub fn evaluation(&self) -> &'a Evaluation {
        self.meter.evaluation
    }

    /// The run of this world with that index, which is made only once.
    pub fn kept(&mut self, world: &Set, cell: u32, index: usize) -> Result<Rc<Trial>, Stopped> {
        self.kept_at(world, slot(cell, 0), index)
    }

    fn kept_at(&mut self, world: &Set, slot: Slot, index: usize) -> Result<Rc<Trial>, Stopped> {
        loop {
            let count = match self.kept.get(&(world.clone(), slot)) {
                Some(kept) if index < kept.plain.len() => return Ok(kept.plain[index].clone()),
                kept => kept.map_or(0, |kept| kept.plain.len()),
            };
            let trial = self.trial(world, slot, Probe::Plain, count as u32)?;
            self.kept.entry((world.clone(), slot)).or_default().plain.push(trial);
        }
    }

    /// Why the unchanged world cannot stand for the recording here, if it cannot.
    pub fn unlike_the_recording(&mut self) -> Result<Option<String>, Stopped> {
        for (cell, recorded) in self.meter.cells().filter_map(|cell| Some((cell, self.bundle.run_of(cell)?.exit))) {
            let exit = self.kept(&Set::new(), cell, 0)?.run.exit;
            if exit != recorded && exit != Exit::Code(0) {
                return Ok(Some(format!("the run ended with {recorded} when recorded, and ends with {exit} here")));
            }
        }
        Ok(None)
    }

    /// The paths that a run of this world wants and does not get.
    pub fn lacking(&mut self, world: &Set, cell: u32) -> Result<Vec<BString>, Stopped> {
        self.check()?;
        // Where tracing is forbidden, nothing is known to be lacking.
        let trace = self.execute(world, slot(cell, 0), Probe::Traced, 0).ok().and_then(|(ran, ..)| ran.trace);
        Ok(trace.into_iter().flat_map(|trace| trace.lacking).collect())
    }

    /// The run that `age` asks for. `drawn` counts the fresh ones that one outcome has had of each world.
    fn draw(&mut self, world: &Set, slot: Slot, age: Age, drawn: &mut Drawn) -> Result<Rc<Trial>, Stopped> {
        if age == Age::Any {
            return self.kept_at(world, slot, 0);
        }
        let count = drawn.entry((world.clone(), slot)).or_default();
        *count += 1;
        self.kept_at(world, slot, REFERENCE_RUNS + *count - 1)
    }

    fn check(&mut self) -> Result<(), Stopped> {
        if self.halt.is_none() && self.workspace.watcher.is_interrupted() {
            self.halt = Some(Ok(Stop::Interrupted));
        } else if self.halt.is_none() && self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.halt = Some(Ok(Stop::Budget));
        }
        self.halt.as_ref().map_or(Ok(()), |_| Err(Stopped))
    }

    fn unless_failed<T>(&mut self, result: Result<T>) -> Result<T, Stopped> {
        result.map_err(|error| {
            let is_interrupted = self.workspace.watcher.is_interrupted();
            self.halt = Some(if is_interrupted { Ok(Stop::Interrupted) } else { Err(error) });
            Stopped
        })
    }

    fn trial(&mut self, world: &Set, slot: Slot, probe: Probe, turn: u32) -> Result<Rc<Trial>, Stopped> {
        self.check()?;
        let trial = self.execute(world, slot, probe, turn).and_then(|(ran, sample, variant)| {
            let complaint = self.last_words(ran.run.stderr)?;
            let has_failed = ran.failure.is_some() && ran.not_started.is_none();
            let world = self.around_outputs(&variant.world, &ran.run);
            Ok(Trial { id: self.runs, run: ran.run, sample, has_failed, world, complaint, pids: ran.pids })
        });
        // A run that was broken off is no result.
        if self.workspace.watcher.is_interrupted() {
            self.check()?;
        }
        self.unless_failed(trial).map(Rc::new)
    }

    fn execute(
        &mut self,
        set: &Set,
        slot: Slot,
        probe: Probe,
        turn: u32,
    ) -> Result<(Observation, Sample, Rc<Variant<'a>>)> {
        self.runs += 1;
        self.workspace.watcher.step(&format!("run {}: {}", self.runs, self.purpose));
        let variant = self.variant(set)?;
        let own = variant.evaluation.as_ref().map(|evaluation| Meter::new(evaluation, self.workspace)).transpose()?;
        let meter = own.as_ref().unwrap_or(self.meter);
        let mut job = meter.job(&variant.world, slot, variant.runner.time_limit);
        (job.time_limit, job.fixed_addresses) = (job.time_limit.min(self.patience(set, slot)), variant.fixed_addresses);
        job.is_timed = self.is_timing;
        let ran = variant.runner.run_job(&variant.world, &job, probe, turn)?;
        let sample = meter.measure(&variant.world, slot, &ran)?.sample;
        Ok((ran, sample, variant.clone()))
    }

    fn variant(&mut self, set: &Set) -> Result<Rc<Variant<'a>>> {
        let variant = match self.variants.iter().position(|(made, _)| made == set) {
            Some(place) => self.variants.remove(place).1,
            None => (self.make)(set)?.into(),
        };
        self.variants.insert(0, (set.clone(), variant.clone()));
        self.variants.truncate(WORLDS_KEPT);
        Ok(variant)
    }
}

type Drawn = HashMap<(Set, Slot), usize>;

fn slot(cell: u32, round: u32) -> Slot {
    Slot { kind: SampleKind::Trial, cell, round }
}

impl Trial {
    pub fn side(&self) -> Side<'_> {
        Side { run: &self.run, world: &self.world }
    }
}
