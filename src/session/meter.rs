//! From a cell to its job, and from its run to a sample.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use bstr::BString;

use super::gateway::Answering;
use super::harness::{self, Outputs};
use super::runner::{Job, Observation};
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::formats::spec::{Extractor, Placeholders, tail};
use crate::judge::figures;
use crate::judge::outputs::printed_numbers;
use crate::linux::process::Server;
use crate::model::http::Asker;
use crate::model::{
    Blob, Cell, CommandLine, Evaluation, Node, Process, Quantity, Run, Sample, SampleKind, Source, World, path,
};

/// Of a longer output, quantities are looked for in this much at its end.
const LONGEST_TEXT: u64 = 256 << 20;
/// Of a longer stream, no undeclared number is sampled.
const LONGEST_SAMPLED: u64 = 1 << 20;
const SHORTEST_PATIENCE: f64 = 5.0;
const SERVER_PATIENCE: Duration = Duration::from_secs(60);

/// The place of one run in an evaluation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Slot {
    pub kind: SampleKind,
    pub cell: u32,
    pub round: u32,
}

pub struct Meter<'a> {
    pub evaluation: &'a Evaluation,
    pub(super) workspace: &'a Workspace,
    extractors: Vec<(&'a Quantity, Extractor)>,
    /// Where a harness writes its results: the first of these that a run wrote.
    results_files: Vec<&'a str>,
}

pub struct Measured {
    pub sample: Sample,
    /// The quantities that a run which ended well did not give, each with the reason.
    pub unread: Vec<(String, Error)>,
}

impl Slot {
    pub fn warm_up(cell: u32) -> Self {
        Self { kind: SampleKind::WarmUp, cell, round: 0 }
    }
}

impl<'a> Meter<'a> {
    pub fn new(evaluation: &'a Evaluation, workspace: &'a Workspace) -> Result<Self> {
        let mut extractors = Vec::new();
        for quantity in &evaluation.quantities {
            extractors.extend(Extractor::new(quantity)?.map(|extractor| (quantity, extractor)));
        }
        Ok(Self { evaluation, workspace, extractors, results_files: Vec::from_iter(evaluation.results_file()) })
    }

    /// For worlds that may have the arguments of another recording, and so write their results where it did.
    pub fn or_reading_as(mut self, other: &'a Evaluation) -> Self {
        if !self.results_files.is_empty() {
            self.results_files.extend(other.results_file());
        }
        self
    }

    /// How many rounds the author ran. The trials of a harness that ran once are its own rows.
    pub fn recorded_rounds(&self, recorded: &[Sample]) -> u32 {
        let asked = self.evaluation.requirements.trials.filter(|_| !self.results_files.is_empty());
        figures::first_look(recorded).min(asked.unwrap_or(u32::MAX))
    }

    /// Those that are to be run.
    pub fn cells(&self) -> std::vec::IntoIter<u32> {
        let run = (0..).zip(self.evaluation.cells_with_runs()).filter(|(_, cell)| self.evaluation.runs(cell));
        run.map(|(index, _)| index).collect::<Vec<_>>().into_iter()
    }

    pub fn cell_name(&self, cell: u32) -> String {
        match self.results_files.is_empty() {
            true => self.evaluation.cell_name(&self.evaluation.cells[cell as usize]),
            false => "command".into(),
        }
    }

    fn placeholders(&self, slot: Slot) -> Placeholders<'a> {
        Placeholders {
            evaluation: self.evaluation,
            cell: &self.evaluation.cells[slot.cell as usize],
            round: slot.round,
        }
    }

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
        Job {
            process: Process {
                args: subject.run.as_ref().map_or(world.process.args.clone(), args),
                ..world.process.clone()
            },
            server: subject.serve.as_ref().map(server),
            time_limit: timeout.unwrap_or(time_limit),
            is_timed: true,
            fixed_addresses: false,
            chance: None,
            answering: Answering { asker, ..Answering::default() },
            cpus: None,
            may_trace: true,
            result_files: files.chain(results).collect(),
            keeps_outputs: slot.round == 0,
            watches_placeholders: false,
            watcher: self.workspace.watcher.clone(),
            follower: None,
        }
    }

    /// A run that takes twice the budget of all trials, and more than a moment, is taken to hang.
    pub fn patience(&self) -> Duration {
        let seconds = self.evaluation.requirements.budget.map(|budget| (2.0 * budget).max(SHORTEST_PATIENCE));
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::MAX)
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

    fn file_of(&self, quantity: &Quantity, world: &World, slot: Slot) -> Option<BString> {
        Some(located(world, &self.placeholders(slot).text(quantity.source.file()?)))
    }

    /// The run's secrets must be masked: an error shows its output.
    pub fn measure(&self, world: &World, slot: Slot, ran: &Observation) -> Result<Measured> {
        let Run { usage, exit, .. } = ran.run;
        let mut sample = Sample {
            kind: slot.kind,
            cell: slot.cell,
            round: slot.round,
            exit: Some(exit),
            failure: ran.failure.clone(),
            notes: ran.notes.clone(),
            traced: ran.trace.is_some() || ran.is_translated,
            ..Sample::default()
        };
        for quantity in &self.evaluation.quantities {
            let value = match quantity.source {
                Source::Time => usage.time,
                Source::CpuTime => usage.cpu_time,
                Source::Memory => usage.memory as f64,
                _ => continue,
            };
            sample.values.insert(quantity.name.clone(), value);
        }
        let has_trials = self.evaluation.requirements.trials.is_some_and(|trials| trials > 1);
        if has_trials && !self.evaluation.is_matrix() && self.extractors.is_empty() && self.results_files.is_empty() {
            sample.printed = self.printed(&ran.run)?;
        }
        let (mut unread, outputs) = (Vec::new(), Outputs { world, run: &ran.run, staging: &self.workspace.staging });
        for (quantity, extractor) in &self.extractors {
            let found = match self.file_of(quantity, world, slot) {
                None => extractor.extract(&[&self.read(ran.run.stdout)?, &self.read(ran.run.stderr)?]),
                Some(file) => match outputs.content(&file) {
                    Some(content) => extractor.extract(&[&self.read(content)?]),
                    None => {
                        let file = path::shown(&file, &world.project);
                        Err(Error::new(format!("cannot read `{}`: the run did not write {file}", quantity.name))
                            .with_hint(
                                "`file` is relative to the working folder, and every trial has to write it anew",
                            ))
                    }
                },
            };
            match found {
                Ok(value) => drop(sample.values.insert(quantity.name.clone(), value)),
                Err(_) if sample.fault().is_some() => {}
                Err(error) => {
                    sample.notes.extend(error.to_string().lines().next().map(String::from));
                    unread.push((quantity.name.clone(), error));
                }
            }
        }
        if let Some(file) = self.results_files.iter().find(|file| outputs.has(file)).or(self.results_files.first()) {
            let results = outputs.results(file, &self.evaluation.layout_of_later_runs());
            harness::rows(self.evaluation, file, &results, &mut sample);
            unread.extend(results.err().filter(|_| sample.fault().is_none()).map(|error| (file.to_string(), error)));
        }
        Ok(Measured { sample, unread })
    }

    pub fn printed(&self, run: &Run) -> Result<BTreeMap<String, f64>> {
        let mut numbers = BTreeMap::new();
        for (name, stream) in [("stdout", run.stdout), ("stderr", run.stderr)] {
            if stream.size <= LONGEST_SAMPLED {
                numbers.extend(printed_numbers(name, &self.read(stream)?));
            }
        }
        Ok(numbers)
    }

    /// The run with the numbers of the chosen quantities blanked, and each such output with its quantity.
    pub fn blank(
        &self,
        world: &World,
        slot: Slot,
        run: &Run,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Result<(Run, Vec<(String, String)>)> {
        let (mut run, mut blanked) = (run.clone(), Vec::new());
        for (quantity, extractor) in self.extractors.iter().filter(|(quantity, _)| is_chosen(&quantity.name)) {
            let (name, content) = match self.file_of(quantity, world, slot) {
                None => ("stdout".into(), Some(&mut run.stdout)),
                Some(file) => {
                    let content = run.outputs.get_mut(&file).and_then(|entry| match &mut entry.node {
                        Node::File(content) => Some(content),
                        _ => None,
                    });
                    (path::component_name(&file, &world.project), content)
                }
            };
            if let Some(content) = content.filter(|content| content.size <= LONGEST_TEXT)
                && let Some(text) = extractor.blank(&self.read(*content)?)
            {
                *content = self.workspace.staging.put_bytes(&text)?;
                blanked.push((name, quantity.name.clone()));
            }
        }
        Ok((run, blanked))
    }

    /// How a run failed, with the end of what it printed.
    pub fn failure_of(&self, what: &str, ran: &Observation) -> Result<Error> {
        let cause = ran.failure.as_ref().map_or(format!("exit {}", ran.run.exit), |failure| failure.detail.clone());
        let (label, output) =
            if ran.run.stderr.size > 0 { ("stderr", ran.run.stderr) } else { ("stdout", ran.run.stdout) };
        let shown = if output.size > 0 { tail(label, &self.read(output)?) } else { String::new() };
        Ok(Error::new(format!("{what} failed: {cause}{shown}")))
    }

    pub fn read(&self, content: Blob) -> Result<Vec<u8>> {
        let (mut reader, mut text) = (self.workspace.staging.open(content)?, Vec::new());
        std::io::copy(&mut reader.by_ref().take(content.size.saturating_sub(LONGEST_TEXT)), &mut std::io::sink())?;
        reader.read_to_end(&mut text)?;
        Ok(text)
    }
}

fn arguments(placeholders: &Placeholders, line: &CommandLine) -> Vec<BString> {
    placeholders.command(line).into_iter().map(BString::from).collect()
}

fn located(world: &World, name: &str) -> BString {
    let whole = harness::whole_path(world, name.as_bytes());
    world.resolve(&whole).unwrap_or(whole)
}
