//! The rounds that follow the traced runs, in the sandbox or in place.

use std::time::Duration;

use super::{IN_PLACE, LONG_RUN, Recorder};
use crate::error::{Error, Result};
use crate::linux::sandbox::{Base, Mode, SandboxOptions};
use crate::model::{Exit, Failure, FailureCause, Sample, SampleKind};
use crate::session::execution::Job;
use crate::session::runner::{Observation, Probe, Runner, usual_time_limit};
use crate::session::stage::out_of_reach;
use crate::session::workspace::Workspace;
use crate::session::{Executor, Local, Rounds, Slot};

const MOST_REPEATS: u32 = 20;
const SAME_START: &str =
    "a trial has only what was there before the cells ran, or what `prepare` made; see also --in-place";

impl Recorder<'_, '_> {
    /// The samples stay where this fails.
    pub fn run_trials(&mut self) -> Result<()> {
        let (meter, watcher) = (self.meter, &*self.workspace.watcher);
        let (earlier, log) = self.attempt.map(|attempt| (attempt.tally.samples.clone(), &attempt.log)).unzip();
        if !watcher.is_interrupted() {
            self.check_patterns()?;
        }
        if !self.saved.is_surveyed {
            self.save_traced(true)?;
        }
        let mut rounds = Rounds::new(meter, watcher, std::mem::take(&mut self.samples), false);
        rounds.resume(earlier.unwrap_or_default());
        rounds.log = log;
        let recorded_env = self.enter_job();
        let result = self.run_rounds(&mut rounds);
        self.builder.world.process.env = recorded_env;
        if rounds.is_over_budget {
            self.remarks.push(format!("the budget ran out after round {}", rounds.done));
        }
        if self.sandbox.is_some() && !self.in_place && Mode::chosen().is_ok_and(|mode| mode == Mode::Translation) {
            self.remarks.push("without user namespaces the sandbox needs the tracer; --in-place needs neither".into());
        }
        self.samples = rounds.into_samples();
        let has_trials = self.samples.iter().any(|sample| sample.kind == SampleKind::Trial);
        let is_unfinished = watcher.is_interrupted() || result.is_err() && has_trials;
        self.attempt.iter().for_each(|attempt| attempt.is_unfinished.set(is_unfinished));
        result?;
        self.unread.pop_first().filter(|_| !watcher.is_interrupted()).map_or(Ok(()), |(_, (_, error))| Err(error))
    }

    /// A pattern that no cell matches is a mistake, and the trials would be in vain.
    pub(super) fn check_patterns(&self) -> Result<()> {
        let unmatched = self.unread.values().find(|(count, _)| *count == self.meter.cells().len());
        unmatched.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    fn run_rounds(&mut self, rounds: &mut Rounds) -> Result<()> {
        let (evaluation, watcher) = (self.meter.evaluation, &self.workspace.watcher);
        // What an earlier sitting traced has warmed nothing in this one.
        let is_resumed = self.attempt.is_some_and(|attempt| attempt.tally.is_surveyed);
        let cold = Vec::from_iter(self.meter.cells().filter(|cell| is_resumed && self.needs_warming(*cell)));
        let further = (1..evaluation.requirements.warmup).flat_map(|_| self.meter.cells());
        for cell in cold.into_iter().chain(further.collect::<Vec<_>>()).take_while(|_| !watcher.is_interrupted()) {
            watcher.step(&format!("warming up: {}", self.meter.cell_name(cell)));
            self.trial(Slot::warm_up(cell), &mut rounds.samples)?;
        }
        Local { rounds, trial: |slot, samples: &mut Vec<Sample>| self.saved_trial(slot, samples) }.run_all(evaluation)
    }

    pub(super) fn needs_warming(&self, cell: u32) -> bool {
        self.uses_timings && self.traced[cell as usize].run.usage.time < LONG_RUN
    }

    /// What the trial has added to the world reaches the journal before its sample does.
    pub(super) fn saved_trial(&mut self, slot: Slot, samples: &mut Vec<Sample>) -> Result<()> {
        self.trial(slot, samples).and_then(|()| self.save_news(slot.cell))
    }

    /// On the real file system, for the files that it needs.
    pub(super) fn trace_again(&mut self, job: &Job) -> Result<()> {
        self.written.extend(self.builder.trace(job)?.0.run.outputs.into_keys());
        self.has_grown = true;
        Ok(())
    }

    pub(super) fn trial(&mut self, slot: Slot, samples: &mut Vec<Sample>) -> Result<()> {
        let usual = self.traced[slot.cell as usize].run.usage.time;
        let job = self.meter.job(&self.builder.world, slot, usual_time_limit(usual));
        let is_new_command = slot.round > 0 && self.meter.changes_by_round(&self.builder.world, slot.cell);
        if self.in_place {
            // A look in the sandbox spares the real file system a second run, where there can be one.
            if is_new_command && usual < LONG_RUN && self.complete_world(&job, None).is_err() {
                self.trace_again(&job)?;
            }
            let measured = self.meter.measure(&self.builder.world, slot, &self.builder.run_in_place(&job)?)?;
            samples.push(self.note_unread(measured));
            return Ok(());
        }
        // A command that differs from the traced one may want other files, and miss them without a word.
        let probe =
            if is_new_command && !self.uses_timings && self.may_trace(usual) { Probe::Traced } else { Probe::Plain };
        if is_new_command && probe == Probe::Plain && usual < LONG_RUN {
            self.complete_world(&job, None)?;
        }
        for repeat in 0.. {
            let ran = self.in_sandbox(&Job { watches_placeholders: true, ..job.clone() }, probe)?;
            let mut measured = self.meter.measure(&self.builder.world, slot, &ran)?;
            let has_missed = self.has_missed_a_file(&job, &ran, &measured, is_new_command)?;
            if has_missed && repeat == MOST_REPEATS {
                let detail = format!("it missed another file in each of {MOST_REPEATS} repeats");
                measured.sample.failure = Some(Failure { cause: FailureCause::Error, detail });
            } else if has_missed {
                let notes = vec!["it missed a file, and was run again".into()];
                samples.push(Sample { kind: SampleKind::WarmUp, notes, ..measured.sample });
                continue;
            }
            let was_fine = self.traced[slot.cell as usize].run.exit == Exit::Code(0);
            if slot.kind == SampleKind::Trial
                && slot.round == 0
                && ran.failure.is_none()
                && ran.run.exit != Exit::Code(0)
                && was_fine
            {
                let what =
                    format!("`{}` ended well when it was traced, but its first trial", self.meter.cell_name(slot.cell));
                self.remarks.extend([self.meter.failure_of(&what, &ran)?.to_string(), SAME_START.into()]);
            }
            let has_better = self.is_in_other_job && self.references.contains_key(&slot.cell);
            if slot.round == 0 && ran.failure.is_none() && !has_better {
                // Unlike the traced run, it cannot have met what other cells left behind.
                self.references.insert(slot.cell, ran.run);
            }
            samples.push(self.note_unread(measured));
            break;
        }
        Ok(())
    }

    pub(super) fn refresh_world(&mut self) -> Result<()> {
        let refused = |error: Error| error.during("the trials cannot run in the sandbox").with_hint(IN_PLACE);
        let gaps: Vec<_> = self.builder.gaps.iter().cloned().collect();
        let options = SandboxOptions::default().with_gpus(&gaps, &self.builder.world);
        if let Some(lack) = out_of_reach(&gaps, &options).next() {
            return Err(refused(Error::new(format!("the command {lack}"))));
        }
        let world = self.builder.world_with_secrets().map_err(refused)?;
        let is_first = self.sandbox.is_none();
        let runner = match self.sandbox.take() {
            Some((runner, _)) => Runner { options, ..runner },
            None => {
                let Workspace { store, staging, .. } = self.workspace;
                let secrets = self.builder.secrets.clone();
                let sealed = secrets.seal_world(self.builder.bundle(Vec::new()).world.unwrap_or_default(), staging)?;
                let base = Base::unpack(&sealed, store, staging)?;
                Runner { base, options, time_limit: Duration::MAX, staging: staging.clone(), secrets }
            }
        };
        self.sandbox = Some((runner, world));
        if is_first && !self.in_place { self.check_use_of_gpu() } else { Ok(()) }
    }

    pub(super) fn in_sandbox(&mut self, job: &Job, probe: Probe) -> Result<Observation> {
        match &self.sandbox {
            Some((runner, world)) => runner.run_job(world, job, probe, 0).map_err(|error| {
                let hints: Vec<_> = error.hint().into_iter().chain([IN_PLACE]).collect();
                error.clone().with_hint(hints.join("; "))
            }),
            None => self.refresh_world().and_then(|()| self.in_sandbox(job, probe)),
        }
    }
}
