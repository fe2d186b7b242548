//! A command that is a harness: one run of it writes the figures of many cells to a file of results.

mod outputs;
mod rows;

use std::os::unix::fs::MetadataExt;

pub use outputs::{Outputs, whole_path};
pub use rows::rows;

use super::calibration::CalibrationLoops;
use crate::error::Result;
use crate::formula;
use crate::model::{Cell, Evaluation, Rules, Sample, SampleKind, Source, Subject, TableLayout, World, path};
use crate::stats::LOOKS;

/// In place of a file: the command's standard output.
const STDOUT: &str = "-";

/// The file that `--read` names, as an evaluation keeps it.
pub fn file_name(given: &str, world: &World) -> String {
    // In `evarc record --read out.txt -- go test -explorer . > out.txt`, the command writes no such file.
    let identity = |file: &str| std::fs::metadata(file).ok().map(|found| (found.dev(), found.ino()));
    if given == STDOUT || identity(given).is_some_and(|own| Some(own) == identity("/dev/stdout")) {
        return STDOUT.into();
    }
    path::below(given.as_bytes(), &world.process.cwd).map_or(given.into(), |rest| format!("./{rest}"))
}

/// What a run's results measure, with the requirements and the metrics of `plain`. `rules` gain what the figures
/// stand in for.
pub fn evaluation_of(
    outputs: &Outputs,
    file: &str,
    layout: &TableLayout,
    plain: &Evaluation,
    rules: &mut Rules,
) -> Result<Evaluation> {
    let results = outputs.results(file, layout)?;
    let layout = TableLayout { step: results.step_column, ..layout.clone() };
    let mut evaluation = Evaluation { requirements: plain.requirements, layout, ..results.evaluation };
    let source = Source::Harness { format: results.format.into(), file: Some(file.into()) };
    evaluation.quantities.iter_mut().for_each(|quantity| quantity.source = source.clone());
    let metrics = Vec::from_iter(plain.quantities.iter().filter(|quantity| !quantity.source.is_usage()).cloned());
    if !metrics.is_empty() {
        evaluation.cells.insert(0, Cell { subject: evaluation.subjects.len() as u32, ..Cell::default() });
        evaluation.subjects.push(Subject { name: plain.subjects[0].name.clone(), ..Subject::default() });
        evaluation.quantities.extend(metrics);
        formula::validate(&evaluation, &[]).map_err(|error| {
            error.during(format_args!("--metric does not go with {}", shown(file))).with_hint("choose another name")
        })?;
    }
    if file != STDOUT {
        let place = outputs.place(file);
        rules.ignore_files.push(globset::escape(&path::shown(&place, &outputs.world.project)));
    }
    rules.ignore_stdout = file == STDOUT || has_timings(&evaluation);
    Ok(evaluation)
}

/// Whether a harness gives it figures that depend on the machine.
pub fn has_timings(evaluation: &Evaluation) -> bool {
    evaluation.quantities.iter().any(|quantity| quantity.source.is_harness() && formula::is_performance(quantity))
}

/// A harness may run only once, and the one calibration of that round would not show how much the machine varies.
pub fn calibrations(evaluation: &Evaluation) -> Vec<Sample> {
    if !has_timings(evaluation) {
        return Vec::new();
    }
    let mut calibration = CalibrationLoops::new();
    let calibration = |_| Sample { kind: SampleKind::Calibration, values: calibration.time(), ..Sample::default() };
    (0..LOOKS[0]).map(calibration).collect()
}

pub fn shown(file: &str) -> &str {
    if file == STDOUT { "stdout" } else { file }
}
