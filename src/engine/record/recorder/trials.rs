//! The rounds that follow the traced runs, in the sandbox or in place.

use std::time::Duration;

use super::{IN_PLACE, LONG_RUN, Recorder};
use crate::error::{Error, Result};
use crate::formula;
use crate::linux::sandbox::{Mode, SandboxOptions};
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Evaluation, Exit, Failure, FailureCause, Sample, SampleKind};
use crate::session::gateway::Answering;
use crate::session::runner::{Job, Observation, Probe, Runner, usual_time_limit};
use crate::session::stage::out_of_reach;
use crate::session::{Assessment, Executor, RunLog, RunSpec, Session, Slot};

const MOST_REPEATS: u32 = 20;
const SAME_START: &str =
    "a trial has only what was there before the cells ran, or what `prepare` made; see also --in-place";

const SAME_REQUESTS: &str =
    "set a seed, or name a date or an id with --ignore-field; --in-place asks the real servers each time";

/// As many rounds as the evaluation asks for, or as it takes to settle it.
pub(super) fn assess(evaluation: &Evaluation, log: &RunLog) -> Result<Assessment<()>> {
    let wanted = match evaluation.requirements.trials {
        _ if log.rounds_have_ended => None,
        Some(trials) => (log.rounds < trials).then_some(trials),
        None => formula::next_auto_look(evaluation, &log.samples)?,
    };
    Ok(wanted.map_or(Assessment::Settled(()), Assessment::WantsRounds))
}

impl Executor for &mut Recorder<'_, '_> {
    /// What the trial has added to the world reaches the journal before its sample does.
    fn run(&mut self, spec: RunSpec, log: &mut RunLog) -> Result<()> {
        self.trial(spec.slot, &mut log.samples).and_then(|()| self.save_news(spec.slot.cell))
    }
}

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
        let (samples, recorded_env, cold) = (std::mem::take(&mut self.samples), self.enter_job(), self.cold_cells());
        let mut session = Session::new(&mut *self, meter, watcher);
        session.log.samples = samples;
        session.schedule.resume(earlier.unwrap_or_default(), &mut session.log);
        session.schedule.journal = log;
        let result = session.warm_up(cold).and_then(|()| session.settle(|log| assess(meter.evaluation, log)));
        let Session { log: RunLog { samples, rounds, .. }, schedule, .. } = session;
        self.builder.world.process.env = recorded_env;
        if schedule.is_over_budget {
            self.remarks.push(format!("the budget ran out after round {rounds}"));
        }
        if self.sandbox.is_some() && !self.in_place && self.workspace.is_isolated_by(Mode::Translation) {
            self.remarks.push("without user namespaces the sandbox needs the tracer; --in-place needs neither".into());
        }
        self.samples = [samples, schedule.into_waiting()].concat();
        let has_trials = self.samples.iter().any(|sample| sample.kind == SampleKind::Trial);
        let is_unfinished = watcher.is_interrupted() || result.is_err() && has_trials;
        if let Some(attempt) = self.attempt {
            attempt.is_unfinished.set(is_unfinished);
        }
        result?;
        self.unread.pop_first().filter(|_| !watcher.is_interrupted()).map_or(Ok(()), |(_, (_, error))| Err(error))
    }

    /// A pattern that no cell matches is a mistake, and the trials would be in vain.
    pub(super) fn check_patterns(&self) -> Result<()> {
        let unmatched = self.unread.values().find(|(count, _)| *count == self.meter.cells().len());
        unmatched.map_or(Ok(()), |(_, error)| Err(error.clone()))
    }

    /// A cell for each warm-up that is due. What an earlier attempt traced has warmed nothing in this one.
    fn cold_cells(&self) -> Vec<u32> {
        let is_resumed = self.attempt.is_some_and(|attempt| attempt.tally.is_surveyed);
        let cold = self.meter.cells().filter(|cell| is_resumed && self.needs_warming(*cell));
        cold.chain((1..self.meter.evaluation.requirements.warmup).flat_map(|_| self.meter.cells())).collect()
    }

    pub(super) fn needs_warming(&self, cell: u32) -> bool {
        self.uses_timings && self.traced[cell as usize].run.usage.time < LONG_RUN
    }

    /// On the real file system, for the files that it needs.
    pub(super) fn trace_again(&mut self, job: &Job) -> Result<()> {
        self.written.extend(self.builder.trace(job)?.0.run.outputs.into_keys());
        self.has_grown = true;
        Ok(())
    }

    pub(super) fn trial(&mut self, slot: Slot, samples: &mut Vec<Sample>) -> Result<()> {
        let usual = self.traced[slot.cell as usize].run.usage.time;
        // A single command's first run has no limit, so it may be known to need more than the budget.
        let known = Duration::from_secs_f64(if self.meter.evaluation.is_matrix() { 0.0 } else { 3.0 * usual });
        let time_limit = usual_time_limit(usual).min(self.meter.patience().max(known));
        let job = self.meter.job(&self.builder.world, slot, time_limit);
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
            if let Some(miss) = ran.passed.miss.clone() {
                let Note { text, .. } = Notice::Missed { miss, lacks_entropy: false }.into();
                return Err(
                    Error::new(format!("a trial cannot be served from the recording: {text}")).with_hint(SAME_REQUESTS)
                );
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
            Some((runner, _)) => runner,
            None => {
                let found = self.builder.bundle(Vec::new()).world.unwrap_or_default();
                Runner::new(self.workspace, found, self.builder.secrets.clone(), Duration::MAX)?
            }
        };
        let answering = Answering { ignored: self.builder.ignored_fields.clone(), ..Answering::default() };
        self.sandbox = Some((Runner { options, answering, ..runner }, world));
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
