//! Runs numbered variants of a world and keeps what they gave, within a budget. Explain and sensitivity share it.

mod figure;
pub mod instructions;
mod output;

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;
use std::time::{Duration, Instant};

use bstr::{BString, ByteSlice};
pub use figure::{Figure, FigureWatch};
pub use output::{Output, OutputWatch, differs};
use serde::Serialize;

use super::evaluate::{Meter, Slot};
use super::runner::{Manner, Ran, Runner};
use super::workspace::Workspace;
use crate::error::Result;
use crate::model::judge::{self, Case, Judgement, Replayed, Side, Wants};
use crate::model::{Blob, Bundle, Evaluation, Exit, Run, Sample, SampleKind, Verdict, World, path};
use crate::stats::search::{Age, Set, Stopped};

/// A world's first runs show what is volatile in it. Those after them serve only as proof.
const REFERENCE_RUNS: usize = 2;
const SLOWED_RUNS: usize = 2;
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

pub struct Variant {
    pub world: World,
    /// Where its cells are started in another way than the bench's own.
    pub evaluation: Option<Evaluation>,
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
    bundle: &'a Bundle,
    runner: &'a Runner,
    make: &'a dyn Fn(&Set) -> Result<Variant>,
    deadline: Option<Instant>,
    halt: Option<Result<Stop>>,
    variants: Vec<(Set, Rc<Variant>)>,
    kept: BTreeMap<(Set, u32), Kept>,
    judged: HashMap<(usize, usize), Rc<Judgement>>,
}

/// A single command counts as one cell whose time and memory are measured.
pub fn evaluation_of(bundle: &Bundle) -> Evaluation {
    bundle.evaluation.clone().unwrap_or_else(|| Evaluation::of_command(1, Vec::new(), 0))
}

/// The cell of `other` that has the same name.
pub fn namesake(cell: u32, own: &Evaluation, other: &Evaluation) -> Option<u32> {
    let name = own.cell_name(&own.cells[cell as usize]);
    let is_only = own.cells.len() == 1 && other.cells.len() == 1;
    other.cells.iter().position(|it| is_only || other.cell_name(it) == name).map(|place| place as u32)
}

impl<'a> Bench<'a> {
    /// `bundle` gives the rules for judging and the usual length of a run.
    pub fn new(
        workspace: &'a Workspace,
        bundle: &'a Bundle,
        runner: &'a Runner,
        meter: &'a Meter<'a>,
        make: &'a dyn Fn(&Set) -> Result<Variant>,
        budget: Option<Duration>,
    ) -> Self {
        let longest = bundle.runs.iter().map(|run| run.usage.time).fold(0.0, f64::max);
        let seconds = |time: f64| Duration::try_from_secs_f64(time).unwrap_or(Duration::MAX);
        let usual = seconds(USUAL_RUNS * longest).max(USUAL_BUDGET);
        let deadline = Instant::now().checked_add(budget.unwrap_or(usual).saturating_sub(seconds(longest)));
        let (runs, purpose, ends, halt, variants, kept, judged) = Default::default();
        Self { workspace, meter, runs, purpose, ends, bundle, runner, make, deadline, halt, variants, kept, judged }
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
        loop {
            let count = match self.kept.get(&(world.clone(), cell)) {
                Some(kept) if index < kept.plain.len() => return Ok(kept.plain[index].clone()),
                kept => kept.map_or(0, |kept| kept.plain.len()),
            };
            let trial = self.trial(world, cell, Manner::Plain, count as u32)?;
            self.kept.entry((world.clone(), cell)).or_default().plain.push(trial);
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
        let trace = self.execute(world, cell, Manner::Traced, 0).ok().and_then(|(ran, ..)| ran.trace);
        Ok(trace.into_iter().flat_map(|trace| trace.lacking).collect())
    }

    /// How `side` stands to the runs of `world`. That is run again where this can show a field to be volatile.
    pub fn judge(&mut self, side: Side, world: &Set, cell: u32) -> Result<Judgement, Stopped> {
        let usual = Duration::from_secs_f64(self.kept(world, cell, 0)?.run.usage.time);
        let key = (world.clone(), cell);
        loop {
            let Kept { plain, slowed } = &self.kept[&key];
            let runs =
                plain.iter().take(REFERENCE_RUNS).map(|it| (it, false)).chain(slowed.iter().map(|it| (it, true)));
            let replays: Vec<_> = runs.map(|(trial, slowed)| Replayed { side: trial.side(), slowed }).collect();
            let (counts, judgement) = ((plain.len(), slowed.len()), self.judge_sides(side, &replays));
            let judgement = self.unless_failed(judgement)?;
            if counts.0 < REFERENCE_RUNS && judgement.outcomes.iter().any(|it| it.verdict == Verdict::Inconclusive) {
                self.kept(world, cell, counts.0)?;
            } else if counts.1 < SLOWED_RUNS && judgement.wants == Wants::SlowedRerun {
                let trial = self.trial(world, cell, Manner::Slowed(usual), (REFERENCE_RUNS + counts.1) as u32)?;
                self.kept.entry(key.clone()).or_default().slowed.push(trial);
            } else {
                return Ok(judgement);
            }
        }
    }

    pub fn judge_trial(&mut self, trial: &Trial, world: &Set, cell: u32) -> Result<Rc<Judgement>, Stopped> {
        let key = (trial.id, self.kept(world, cell, 0)?.id);
        if !self.judged.contains_key(&key) {
            let judgement = self.judge(trial.side(), world, cell)?;
            self.judged.insert(key, judgement.into());
        }
        Ok(self.judged[&key].clone())
    }

    pub fn judge_sides(&self, recorded: Side, replays: &[Replayed]) -> Result<Judgement> {
        let open = |blob| self.workspace.staging.open(blob);
        judge::judge(&Case { recorded, replays, rules: &self.bundle.rules, world_changed: true, open: &open })
    }

    /// It ended as neither end does. Two failures with one status are told apart by their last words.
    fn has_crashed(&mut self, trial: &Trial, cell: u32) -> Result<bool, Stopped> {
        let Some(ends) = self.ends.clone() else { return Ok(false) };
        for end in ends.iter().filter(|_| !trial.has_failed) {
            let first = self.kept(end, cell, 0)?;
            if first.run.exit == trial.run.exit
                && (first.run.exit == Exit::Code(0)
                    || first.complaint == trial.complaint
                    || first.complaint != self.kept(end, cell, 1)?.complaint)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// It complained where neither end does, as a pipeline does that hides the failure of a part.
    fn has_complained(&mut self, trial: &Trial, cell: u32) -> Result<bool, Stopped> {
        let Some([first, last]) = self.ends.clone().filter(|_| trial.run.stderr.size > 0) else { return Ok(false) };
        Ok(self.kept(&first, cell, 0)?.run.stderr.size + self.kept(&last, cell, 0)?.run.stderr.size == 0)
    }

    /// The run that `age` asks for. `drawn` counts the fresh ones that one outcome has had of each world.
    fn draw(&mut self, world: &Set, cell: u32, age: Age, drawn: &mut Drawn) -> Result<Rc<Trial>, Stopped> {
        if age == Age::Any {
            return self.kept(world, cell, 0);
        }
        let count = drawn.entry((world.clone(), cell)).or_default();
        *count += 1;
        self.kept(world, cell, REFERENCE_RUNS + *count - 1)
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

    fn trial(&mut self, world: &Set, cell: u32, manner: Manner, turn: u32) -> Result<Rc<Trial>, Stopped> {
        self.check()?;
        let trial = self.execute(world, cell, manner, turn).and_then(|(ran, sample, variant)| {
            let complaint = self.last_words(ran.run.stderr)?;
            let has_failed = ran.failure.is_some() && ran.not_started.is_none();
            let world = self.around_outputs(&variant.world, &ran.run);
            Ok(Trial { id: self.runs, run: ran.run, sample, has_failed, world, complaint })
        });
        // A run that was broken off is no result.
        if self.workspace.watcher.is_interrupted() {
            self.check()?;
        }
        self.unless_failed(trial).map(Rc::new)
    }

    fn execute(&mut self, set: &Set, cell: u32, manner: Manner, turn: u32) -> Result<(Ran, Sample, Rc<Variant>)> {
        self.runs += 1;
        self.workspace.watcher.step(&format!("run {}: {}", self.runs, self.purpose));
        let variant = self.variant(set)?;
        let own = variant.evaluation.as_ref().map(|evaluation| Meter::new(evaluation, self.workspace)).transpose()?;
        let (meter, slot) = (own.as_ref().unwrap_or(self.meter), Slot { kind: SampleKind::Trial, cell, round: 0 });
        let mut job = meter.job(&variant.world, slot, self.runner.time_limit);
        job.time_limit = job.time_limit.min(self.patience(set, cell));
        let ran = self.runner.run_job(&variant.world, &job, manner, turn)?;
        let sample = meter.measure(&variant.world, slot, &ran)?.sample;
        Ok((ran, sample, variant.clone()))
    }

    /// A hybrid that takes far longer than both ends has hung.
    fn patience(&self, world: &Set, cell: u32) -> Duration {
        let ends = self.ends.iter().filter(|ends| !ends.contains(world)).flatten();
        let times = ends.filter_map(|end| Some(self.kept.get(&(end.clone(), cell))?.plain.first()?.run.usage.time));
        times.reduce(f64::max).map_or(Duration::MAX, |longest| Duration::from_secs_f64(5.0 + 10.0 * longest))
    }

    fn variant(&mut self, set: &Set) -> Result<Rc<Variant>> {
        let variant = match self.variants.iter().position(|(made, _)| made == set) {
            Some(place) => self.variants.remove(place).1,
            None => (self.make)(set)?.into(),
        };
        self.variants.insert(0, (set.clone(), variant.clone()));
        self.variants.truncate(WORLDS_KEPT);
        Ok(variant)
    }

    fn around_outputs(&self, world: &World, run: &Run) -> World {
        let project = self.bundle.world.as_ref().map_or(&world.project, |recorded| &recorded.project);
        let recorded = self.bundle.runs.iter().flat_map(|run| run.outputs.keys());
        let written = recorded.map(|file| path::absolute(&world.project, path::portable(file, project)));
        let before = written
            .chain(run.outputs.keys().cloned())
            .filter_map(|it| Some((it.clone(), world.files.get(&it)?.clone())));
        World {
            project: world.project.clone(),
            process: world.process.clone(),
            files: before.collect(),
            ..World::default()
        }
    }

    /// The first plain words of the last line: paths and numbers are left out, since they differ for other reasons.
    fn last_words(&self, stderr: Blob) -> Result<BString> {
        let text = self.meter.read(stderr)?;
        let words = text.trim_end().lines().next_back().unwrap_or_default().fields();
        let plain = words.filter(|word| !word.iter().any(|byte| byte.is_ascii_digit() || *byte == b'/'));
        Ok(bstr::join(" ", plain.take(4)).into())
    }
}

type Drawn = BTreeMap<(Set, u32), usize>;

impl Trial {
    pub fn side(&self) -> Side<'_> {
        Side { run: &self.run, world: &self.world }
    }
}
