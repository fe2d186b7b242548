//! The commands that an evaluation has to run, and what their runs add to a sample.

use std::time::Duration;

use bstr::BString;

use super::gateway::Answering;
use super::meter::{Measured, Meter, Slot, located};
use super::runner::{Job, Observation};
use crate::error::{Error, Result};
use crate::formats::spec::{Placeholders, tail};
use crate::linux::process::Server;
use crate::model::http::Asker;
use crate::model::{Cell, CommandLine, Process, Sample, World};

const SERVER_PATIENCE: Duration = Duration::from_secs(60);

impl Meter<'_> {
    /// `time_limit` holds where the evaluation sets none.
    pub fn job(&self, world: &World, slot: Slot, time_limit: Duration) -> Job {
        let placeholders = self.placeholders(slot);
        let subject = &self.evaluation.subjects[placeholders.cell.subject as usize];
        let args = |line: &CommandLine| world.behind_entry_point(arguments(&placeholders, line));
        let timeout = self.evaluation.requirements.timeout.map(Duration::from_secs_f64);
        let patience = timeout.unwrap_or(SERVER_PATIENCE);
        let server = |serve| Server { serve: args(serve), ready: subject.ready.as_ref().map(args), patience };
        let files = self.extractors.iter().filter_map(|(quantity, _)| self.file_of(quantity, world, slot));
        let results = self.results_files.iter().map(|file| located(world, file));
        let asker = Asker { cell: self.evaluation.is_matrix().then_some(slot.cell), round: slot.round };
        let process =
            Process { args: subject.run.as_ref().map_or(world.process.args.clone(), args), ..world.process.clone() };
        Job {
            server: subject.serve.as_ref().map(server),
            is_timed: true,
            answering: Answering { asker, ..Answering::default() },
            result_files: files.chain(results).collect(),
            keeps_outputs: slot.round == 0,
            ..Job::new(process, timeout.unwrap_or(time_limit), self.workspace.watcher.clone())
        }
    }

    pub fn prepare_job(&self, world: &World, time_limit: Duration) -> Option<Job> {
        let placeholders = Placeholders { evaluation: self.evaluation, cell: &Cell::default(), round: 0 };
        let args = world.behind_entry_point(arguments(&placeholders, self.evaluation.prepare.as_ref()?));
        Some(Job::new(Process { args, ..world.process.clone() }, time_limit, self.workspace.watcher.clone()))
    }

    /// Whether the cell's command or result files hold `{trial}`.
    pub fn changes_by_round(&self, world: &World, cell: u32) -> bool {
        let [first, second] = [0, 1].map(|round| self.job(world, Slot { round, ..Slot::warm_up(cell) }, Duration::MAX));
        (first.process.args, first.server, first.result_files)
            != (second.process.args, second.server, second.result_files)
    }

    pub fn measure(&self, world: &World, slot: Slot, ran: &Observation) -> Result<Measured> {
        let (failure, notes, traced) =
            (ran.failure.clone(), ran.notes.clone(), ran.trace.is_some() || ran.is_translated);
        self.measure_run(world, slot, &ran.run, Sample { failure, notes, traced, ..Sample::default() })
    }

    /// How a run failed, with the end of what it printed.
    pub fn failure_of(&self, what: &str, ran: &Observation) -> Result<Error> {
        let cause = ran.failure.as_ref().map_or(format!("exit {}", ran.run.exit), |failure| failure.detail.clone());
        let (label, output) =
            if ran.run.stderr.size > 0 { ("stderr", ran.run.stderr) } else { ("stdout", ran.run.stdout) };
        let shown = if output.size > 0 { tail(label, &self.read(output)?) } else { String::new() };
        Ok(Error::new(format!("{what} failed: {cause}{shown}")))
    }
}

fn arguments(placeholders: &Placeholders, line: &CommandLine) -> Vec<BString> {
    placeholders.command(line).into_iter().map(BString::from).collect()
}
