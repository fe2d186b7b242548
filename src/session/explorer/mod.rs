//! A session over the many worlds of a search, within a budget. Explain and sensitivity share it.

mod baseline;
mod figure;
mod options;
mod output;
mod paired;

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

pub use baseline::{given_components, still_withheld, unlike_quantities};
use bstr::{BString, ByteSlice};
pub use figure::{Figure, FigureWatch};
pub use options::ExplainOptions;
pub use output::{Output, OutputWatch, differs};

use super::runner::{Observation, Probe};
use super::{
    Assessment, Draws, Local, Meter, Purpose, RunLog, RunSpec, Session, Slot, Stop, Trial, Variant, Workspace, unedited,
};
use crate::error::{Error, Result};
use crate::judge::outputs::{self, Case, Judgement, MOST_SLOWED_RUNS, Replayed, Side};
use crate::model::{Bundle, Evaluation, Exit, SampleKind, Verdict};
use crate::search::{Age, Set, Stopped};

/// A world's first runs show what varies in it. Those after them serve only as proof.
const REFERENCE_RUNS: usize = 2;
const USUAL_BUDGET: Duration = Duration::from_secs(600);
const USUAL_RUNS: f64 = 50.0;

pub struct Explorer<'a> {
    pub workspace: &'a Workspace,
    pub meter: &'a Meter<'a>,
    /// The two worlds whose results are known to be no crash. Without them, every result counts.
    pub ends: Option<[Set; 2]>,
    pub bundle: &'a Bundle,
    session: Session<'a, Local<'a>>,
    /// Writes have to cost what they would outside a sandbox.
    is_timing: bool,
    failure: Option<Error>,
    /// By the ids of a trial, and of the first run of the world that it was held against.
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

impl<'a> Explorer<'a> {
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
        let mut session = Session::of_worlds(workspace, meter, bundle, make);
        session.deadline = Instant::now().checked_add(budget.unwrap_or(usual).saturating_sub(seconds(longest)));
        workspace.watcher.trials_started();
        Self { workspace, meter, ends: None, bundle, session, is_timing: false, failure: None, judged: HashMap::new() }
    }

    /// Takes runs that another session has made of this world as its first ones. Proof still takes new runs.
    pub fn adopt(&mut self, world: &Set, trials: &[Rc<Trial>]) -> Result<()> {
        for Trial { spec, observation, .. } in trials.iter().map(Rc::as_ref) {
            let own = RunSpec { repeat: spec.repeat, ..self.spec(world, slot(spec.slot.cell, 0)) };
            if self.session.log.runs(world, own.slot).len() < REFERENCE_RUNS {
                let pids = observation.pids.clone();
                self.session.adopt(own, Observation { pids, ..Observation::of(observation.run.clone()) })?;
            }
        }
        Ok(())
    }

    /// Says what the next runs are for.
    pub fn announce(&mut self, purpose: String) {
        self.session.purpose = purpose;
    }

    pub fn runs(&self) -> usize {
        self.session.log.single_runs
    }

    /// Why it stopped, if it did.
    pub fn finish(self) -> Result<Option<Stop>> {
        self.failure.map_or(Ok(self.session.stop), Err)
    }

    pub fn evaluation(&self) -> &'a Evaluation {
        self.meter.evaluation
    }

    /// The run of this world with that index, which is made only once.
    pub fn kept(&mut self, world: &Set, cell: u32, index: usize) -> Result<Rc<Trial>, Stopped> {
        self.kept_at(world, slot(cell, 0), index)
    }

    fn kept_at(&mut self, world: &Set, slot: Slot, index: usize) -> Result<Rc<Trial>, Stopped> {
        let spec = self.spec(world, slot);
        self.attempt(|session| {
            session.settle(|log| {
                let (plain, _) = runs_by_probe(log, world, slot);
                Ok(match plain.get(index) {
                    Some(trial) => Assessment::Settled(Rc::clone(trial)),
                    None => Assessment::WantsRun(RunSpec { repeat: plain.len() as u32, ..spec.clone() }),
                })
            })
        })
    }

    fn fresh(&mut self, world: &Set, slot: Slot) -> Result<Rc<Trial>, Stopped> {
        let spec = RunSpec { purpose: Purpose::Fresh, ..self.spec(world, slot) };
        self.attempt(|session| session.run(spec))
    }

    /// Why the unchanged world cannot stand for the recording here, if it cannot.
    pub fn unlike_the_recording(&mut self) -> Result<Option<String>, Stopped> {
        for (cell, recorded) in self.meter.cells().filter_map(|cell| Some((cell, self.bundle.run_of(cell)?.exit))) {
            let exit = self.kept(&unedited(), cell, 0)?.observation.run.exit;
            if exit != recorded && exit != Exit::Code(0) {
                return Ok(Some(format!("the run ended with {recorded} when recorded, and ends with {exit} here")));
            }
        }
        Ok(None)
    }

    /// Where tracing is forbidden, the run has no trace.
    pub fn traced(&mut self, world: &Set, cell: u32) -> Result<Rc<Trial>, Stopped> {
        let spec = RunSpec { purpose: Purpose::Fresh, probe: Probe::Traced, ..self.spec(world, slot(cell, 0)) };
        self.attempt(|session| session.run(spec))
    }

    /// The paths that a run of this world wants and does not get. Where tracing is forbidden, none are known.
    pub fn lacking(&mut self, world: &Set, cell: u32) -> Result<Vec<BString>, Stopped> {
        let trial = self.traced(world, cell)?;
        Ok(trial.observation.trace.iter().flat_map(|trace| trace.lacking.iter().cloned()).collect())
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

    /// How `side` stands to the runs of `world`. That is run again where this can show a field to be a stamp or a measurement.
    pub fn judge(&mut self, side: Side, world: &Set, cell: u32) -> Result<Judgement, Stopped> {
        let usual = Duration::from_secs_f64(self.kept(world, cell, 0)?.observation.run.usage.time);
        let (spec, rules, staging) = (self.spec(world, slot(cell, 0)), &self.bundle.rules, &self.workspace.staging);
        let again =
            |probe, repeat: usize| Assessment::WantsRun(RunSpec { probe, repeat: repeat as u32, ..spec.clone() });
        let assess = |log: &RunLog| {
            let (plain, slowed) = runs_by_probe(log, world, spec.slot);
            let references = REFERENCE_RUNS + slowed.len();
            let replays: Vec<_> = (plain.iter().take(references).chain(&slowed))
                .map(|trial| Replayed { side: trial.side(), slowed: trial.is_slowed(), pids: &trial.observation.pids })
                .collect();
            let open = &|blob| staging.open(blob);
            let judgement =
                outputs::judge(&Case { recorded: side, replays: &replays, rules, world_changed: true, open })?;
            let is_open =
                judgement.outcomes.iter().any(|outcome| outcome.verdict == Verdict::Inconclusive || outcome.is_guessed);
            // A lone number may have moved by luck, and would hide the only difference.
            let is_untested = judgement.wants != outputs::Wants::Nothing
                && judgement.outcomes.iter().all(|outcome| outcome.verdict != Verdict::Diverged)
                && judgement.outcomes.iter().any(|outcome| outcome.verdict == Verdict::Consistent);
            Ok(match Probe::wanted(judgement.wants, usual) {
                _ if !is_open && !is_untested => Assessment::Settled(judgement),
                _ if plain.len() < REFERENCE_RUNS => again(Probe::Plain, plain.len()),
                Some(Probe::Plain) if plain.len() < references => again(Probe::Plain, plain.len()),
                Some(probe) if probe.is_slowed() && slowed.len() < MOST_SLOWED_RUNS => again(probe, references),
                _ => Assessment::Settled(judgement),
            })
        };
        self.attempt(|session| session.settle(assess))
    }

    pub fn judge_trial(&mut self, trial: &Trial, world: &Set, cell: u32) -> Result<Rc<Judgement>, Stopped> {
        let key = (trial.id, self.kept(world, cell, 0)?.id);
        if !self.judged.contains_key(&key) {
            let judgement = self.judge(trial.side(), world, cell)?;
            self.judged.insert(key, judgement.into());
        }
        Ok(self.judged[&key].clone())
    }

    /// It ended as neither end does. Two failures with one status are told apart by their last words.
    fn has_crashed(&mut self, trial: &Trial, slot: Slot) -> Result<bool, Stopped> {
        let Some(ends) = self.ends.clone() else { return Ok(false) };
        let has_failed = trial.observation.failure.is_some() && trial.observation.not_started.is_none();
        for end in ends.iter().filter(|_| !has_failed) {
            let first = self.kept_at(end, slot, 0)?;
            if first.observation.run.exit == trial.observation.run.exit
                && (first.observation.run.exit == Exit::Code(0)
                    || self.last_words(&first)? == self.last_words(trial)?
                    || self.complains_by_chance(end, slot)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// It complained where neither end does, as a pipeline does that hides the failure of a part.
    fn has_complained(&mut self, trial: &Trial, cell: u32) -> Result<bool, Stopped> {
        let Some([first, last]) = self.ends.clone().filter(|_| trial.observation.run.stderr.size > 0) else {
            return Ok(false);
        };
        Ok(self.kept(&first, cell, 0)?.observation.run.stderr.size
            + self.kept(&last, cell, 0)?.observation.run.stderr.size
            == 0)
    }

    fn complains_by_chance(&mut self, world: &Set, slot: Slot) -> Result<bool, Stopped> {
        let (first, second) = (self.kept_at(world, slot, 0)?, self.kept_at(world, slot, 1)?);
        Ok(self.last_words(&first)? != self.last_words(&second)?)
    }

    /// The first plain words of the last line: paths and numbers are left out, since they differ for other reasons.
    fn last_words(&mut self, trial: &Trial) -> Result<BString, Stopped> {
        let meter = self.meter;
        let text = self.attempt(|_| meter.read(trial.observation.run.stderr))?;
        let words = text.trim_end().lines().next_back().unwrap_or_default().fields();
        let plain = words.filter(|word| !word.iter().any(|byte| byte.is_ascii_digit() || *byte == b'/'));
        Ok(bstr::join(" ", plain.take(4)).into())
    }

    /// A hybrid that takes far longer than both ends has hung.
    fn spec(&self, world: &Set, slot: Slot) -> RunSpec {
        let ends = self.ends.iter().filter(|ends| !ends.contains(world)).flatten();
        let times = ends.filter_map(|end| Some(self.session.log.runs(end, slot).first()?.observation.run.usage.time));
        RunSpec {
            world: world.clone(),
            purpose: Purpose::Reference,
            draws: if self.is_timing { Draws::Fresh } else { Draws::AsItsWorld },
            is_timed: self.is_timing,
            keeps_outputs: slot.round == 0,
            patience: times
                .reduce(f64::max)
                .map_or(Duration::MAX, |longest| Duration::from_secs_f64(5.0 + 10.0 * longest)),
            ..RunSpec::of_round(slot)
        }
    }

    /// A search only learns that it has to stop. `finish` tells why.
    fn attempt<T>(&mut self, work: impl FnOnce(&mut Session<'a, Local<'a>>) -> Result<T>) -> Result<T, Stopped> {
        if self.failure.is_some() {
            return Err(Stopped);
        }
        work(&mut self.session).map_err(|error| {
            self.failure = self.session.stop.is_none().then_some(error);
            Stopped
        })
    }
}

type Drawn = HashMap<(Set, Slot), usize>;

fn slot(cell: u32, round: u32) -> Slot {
    Slot { kind: SampleKind::Trial, cell, round }
}

/// The plain ones, and the slowed ones.
fn runs_by_probe<'l>(log: &'l RunLog, world: &Set, slot: Slot) -> (Vec<&'l Rc<Trial>>, Vec<&'l Rc<Trial>>) {
    log.runs(world, slot).iter().partition(|trial| !trial.is_slowed())
}
