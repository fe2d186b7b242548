//! From a cell's run to a sample.

use std::collections::BTreeMap;
use std::io::Read;
use std::time::Duration;

use bstr::BString;

use super::harness::{self, Outputs};
use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::formats::spec::{Extractor, Placeholders};
use crate::judge::figures;
use crate::judge::outputs::printed_numbers;
use crate::model::{Blob, Evaluation, Node, Quantity, Run, Sample, SampleKind, Source, World, path};

/// Of a longer output, quantities are looked for in this much at its end.
const LONGEST_TEXT: u64 = 256 << 20;
/// Of a longer stream, no undeclared number is sampled.
const LONGEST_SAMPLED: u64 = 1 << 20;
const SHORTEST_PATIENCE: f64 = 5.0;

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
    pub(super) extractors: Vec<(&'a Quantity, Extractor)>,
    /// Where a harness writes its results: the first of these that a run wrote.
    pub(super) results_files: Vec<&'a str>,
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

    pub(super) fn placeholders(&self, slot: Slot) -> Placeholders<'a> {
        Placeholders {
            evaluation: self.evaluation,
            cell: &self.evaluation.cells[slot.cell as usize],
            round: slot.round,
        }
    }

    /// A run that takes twice the budget of all trials, and more than a moment, is taken to hang.
    pub fn patience(&self) -> Duration {
        let seconds = self.evaluation.requirements.budget.map(|budget| (2.0 * budget).max(SHORTEST_PATIENCE));
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::MAX)
    }

    pub(super) fn file_of(&self, quantity: &Quantity, world: &World, slot: Slot) -> Option<BString> {
        Some(located(world, &self.placeholders(slot).text(quantity.source.file()?)))
    }

    /// The run's secrets must be masked: an error shows its output. `noted` has what the run itself does not tell.
    pub fn measure_run(&self, world: &World, slot: Slot, run: &Run, noted: Sample) -> Result<Measured> {
        let Run { usage, exit, .. } = *run;
        let mut sample = Sample { kind: slot.kind, cell: slot.cell, round: slot.round, exit: Some(exit), ..noted };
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
            sample.printed = self.printed(run)?;
        }
        let (mut unread, outputs) = (Vec::new(), Outputs { world, run, staging: &self.workspace.staging });
        for (quantity, extractor) in &self.extractors {
            let found = match self.file_of(quantity, world, slot) {
                None => extractor.extract(&[&self.read(run.stdout)?, &self.read(run.stderr)?]),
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

    pub fn read(&self, content: Blob) -> Result<Vec<u8>> {
        let (mut reader, mut text) = (self.workspace.staging.open(content)?, Vec::new());
        std::io::copy(&mut reader.by_ref().take(content.size.saturating_sub(LONGEST_TEXT)), &mut std::io::sink())?;
        reader.read_to_end(&mut text)?;
        Ok(text)
    }
}

pub(super) fn located(world: &World, name: &str) -> BString {
    let whole = harness::whole_path(world, name.as_bytes());
    world.resolve(&whole).unwrap_or(whole)
}
