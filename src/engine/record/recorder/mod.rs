//! The author's own trials. They run in the world that is being recorded, and so prove it complete.

mod attempt;
mod cluster;
mod gpu;
mod missing;
mod recheck;
mod saving;
mod trials;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use attempt::Attempt;
use bstr::BString;
use saving::Saved;

use super::WorldBuilder;
use crate::error::{Error, Result};
use crate::formula;
use crate::model::{Exit, FailureCause, Hardware, Run, Sample, SampleKind, World};
use crate::session::meter::Measured;
use crate::session::runner::{Observation, Runner};
use crate::session::workspace::Workspace;
use crate::session::{Meter, Slot};
use crate::text::seconds;

/// From this many seconds, a traced run stands in for a trial: always, or where no formula uses a timing.
const LONG_RUN: f64 = 60.0;
const WORTH_SAVING: f64 = 2.0;
const IN_PLACE: &str = "--in-place runs the trials on this machine as it is";
const CORRECT_IT: &str = "correct its line in evarc.toml; it runs in the working folder";

pub struct Recorder<'a, 'w> {
    pub prepared: Option<Run>,
    /// By cell: the run whose outputs a replay is judged against.
    pub references: BTreeMap<u32, Run>,
    pub samples: Vec<Sample>,
    /// What the author should know about the trials as a whole.
    pub remarks: Vec<String>,
    /// The nodes that the samples name.
    pub machines: Vec<Hardware>,
    builder: &'a mut WorldBuilder<'w>,
    meter: &'a Meter<'a>,
    workspace: &'a Workspace,
    in_place: bool,
    uses_timings: bool,
    traced: Vec<Traced>,
    /// By quantity: in how many runs it was not found, and why in the first.
    unread: BTreeMap<String, (usize, Error)>,
    sandbox: Option<(Runner, World)>,
    /// `None` where no trial follows the one run.
    attempt: Option<&'a Attempt>,
    saved: Saved,
    samples_saved: usize,
    /// Whether trials get other variables of Slurm than the world has.
    is_in_other_job: bool,
    /// Since it was last saved.
    has_grown: bool,
    /// By traced runs, on the real file system. Secrets in their names are masked.
    written: BTreeSet<BString>,
}

/// A cell's first run.
struct Traced {
    run: Run,
    /// Traced runs that found nothing, and were made only because the output is not the same every time.
    idle_probes: u32,
}

impl<'a, 'w> Recorder<'a, 'w> {
    pub fn new(
        workspace: &'a Workspace,
        meter: &'a Meter,
        builder: &'a mut WorldBuilder<'w>,
        in_place: bool,
        attempt: Option<&'a Attempt>,
    ) -> Result<Self> {
        let mut recorder = Self {
            prepared: None,
            references: BTreeMap::new(),
            samples: Vec::new(),
            remarks: Vec::new(),
            machines: Vec::new(),
            builder,
            meter,
            workspace,
            in_place,
            uses_timings: formula::uses_performance(meter.evaluation)?,
            traced: Vec::new(),
            unread: BTreeMap::new(),
            sandbox: None,
            attempt,
            saved: Saved::default(),
            samples_saved: 0,
            is_in_other_job: false,
            has_grown: false,
            written: BTreeSet::new(),
        };
        let runs_here = |attempt: &&Attempt| !attempt.placement.on_slurm || attempt.placement.task.is_some();
        if let Some(Attempt { tally, .. }) = attempt.filter(runs_here)
            && let Some(checkpoint) = &tally.checkpoint
        {
            recorder.take_up(checkpoint.clone(), tally.is_surveyed);
        }
        Ok(recorder)
    }

    /// All of an evaluation, or this process's part in it.
    pub fn run_matrix(&mut self) -> Result<()> {
        match self.attempt.filter(|attempt| attempt.placement.on_slurm) {
            Some(attempt) => match &attempt.placement.task {
                Some(task) => self.assist(attempt, task.work()?),
                None => self.direct(attempt),
            },
            None => self.trace_matrix().and_then(|()| self.run_trials()),
        }
    }

    /// Takes the recorded command as the one cell's traced run: as its only trial, or as the warm-up of more.
    pub fn adopt(&mut self, mut run: Run, is_trial: bool) -> Result<()> {
        if !self.traced.is_empty() {
            return Ok(());
        }
        self.builder.note_changes(&run.outputs);
        self.builder.secrets.learn_process(&self.builder.world.process);
        self.builder.mask(&mut run)?;
        self.take_traced(0, &Observation::of(run), is_trial)
    }

    /// Runs `prepare` and then each cell, traced, on the real file system.
    fn trace_matrix(&mut self) -> Result<()> {
        let watcher = &self.workspace.watcher;
        if let Some(job) = self.meter.prepare_job(&self.builder.world, Duration::MAX)
            && self.prepared.as_ref().is_none_or(|run| run.exit != Exit::Code(0))
        {
            watcher.step("preparing");
            let ran = self.builder.prepare(&job)?;
            self.remarks.extend(ran.notes.iter().map(|note| format!("prepare: {note}")));
            self.prepared = Some(ran.run.clone());
            if (ran.run.exit != Exit::Code(0) || ran.failure.is_some()) && !watcher.is_interrupted() {
                return Err(self.meter.failure_of("`prepare`", &ran)?.with_hint(CORRECT_IT));
            }
            if ran.run.usage.time >= LONG_RUN {
                self.save_traced(false)?;
            }
        }
        for cell in self.meter.cells().skip(self.traced.len()).take_while(|_| !watcher.is_interrupted()) {
            let name = self.meter.cell_name(cell);
            watcher.step(&format!("tracing cell {} of {}: {name}", cell + 1, self.meter.cells().len()));
            let (ran, is_clean) =
                self.builder.trace(&self.meter.job(&self.builder.world, Slot::warm_up(cell), self.meter.patience()))?;
            let is_trial =
                is_clean && self.meter.evaluation.requirements.warmup <= 1 && self.may_trace(ran.run.usage.time);
            self.take_traced(cell, &ran, is_trial)?;
            if !is_clean {
                self.references.remove(&cell);
            }
            match ran.failure_cause() {
                Some(FailureCause::Server) => {
                    return Err(self.meter.failure_of(&format!("`{name}`"), &ran)?.with_hint(CORRECT_IT));
                }
                Some(FailureCause::Timeout) if self.meter.evaluation.requirements.timeout.is_none() => {
                    let ended = format!("`{name}` was ended after {}", seconds(ran.run.usage.time));
                    self.remarks.push(format!("{ended}, far beyond the budget; if it needs longer, set `timeout`"));
                }
                None | Some(FailureCause::Error) if ran.run.exit != Exit::Code(0) => {
                    self.remarks.push(self.meter.failure_of(&format!("`{name}`"), &ran)?.to_string());
                }
                _ => {}
            }
            if is_trial {
                self.save_traced(false)?;
            }
        }
        Ok(())
    }

    fn may_trace(&self, seconds: f64) -> bool {
        seconds >= if self.uses_timings { LONG_RUN } else { WORTH_SAVING }
    }

    fn take_traced(&mut self, cell: u32, ran: &Observation, is_trial: bool) -> Result<()> {
        let slot = Slot { kind: if is_trial { SampleKind::Trial } else { SampleKind::WarmUp }, cell, round: 0 };
        let measured = self.meter.measure(&self.builder.world, slot, ran)?;
        let sample = Sample { traced: true, ..self.note_unread(measured) };
        if sample.failure.is_none() {
            self.references.insert(cell, ran.run.clone());
        }
        self.samples.push(sample);
        self.written.extend(ran.run.outputs.keys().cloned());
        self.traced.push(Traced { run: ran.run.clone(), idle_probes: 0 });
        Ok(())
    }

    fn note_unread(&mut self, Measured { sample, unread }: Measured) -> Sample {
        for (quantity, error) in unread {
            let error =
                if self.meter.cells().len() > 1 { error.during(self.meter.cell_name(sample.cell)) } else { error };
            self.unread.entry(quantity).or_insert((0, error)).0 += 1;
        }
        sample
    }
}
