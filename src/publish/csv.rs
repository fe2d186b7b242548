//! A bundle's samples as a table with one number in each row, which `import` reads back.

use std::borrow::Cow;
use std::io::Write;

use bstr::ByteSlice;

use crate::error::{Error, Result};
use crate::formats::results::table::{FACTOR_PREFIX, needs_guard};
use crate::formula::Unit;
use crate::model::{Bundle, Evaluation, FailureCause, Quantity, Run, Sample, SampleKind};
use crate::text::word;

const LABELS: [&str; 2] = ["subject", "instance"];
const FIGURES: [&str; 11] = [
    "quantity",
    "unit",
    "better",
    "trial",
    "iteration",
    "value",
    "count",
    "standard_deviation",
    "standard_error",
    "failure",
    "note",
];

/// The trials in run order, in seconds and bytes. One that failed has no value.
pub fn write(bundle: &Bundle, out: impl Write) -> Result<()> {
    let evaluation = bundle.evaluation_or_command();
    let samples = match bundle.evaluation {
        Some(_) => Cow::Borrowed(&bundle.samples[..]),
        None => Cow::Owned(Vec::from_iter(bundle.runs.first().map(sample_of))),
    };
    let failed = |error: csv::Error| Error::from(std::io::Error::from(error));
    let mut table = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out);
    let factors = evaluation.factors.iter().map(|factor| format!("{FACTOR_PREFIX}{}", factor.name));
    let header = LABELS.map(String::from).into_iter().chain(factors).chain(FIGURES.map(String::from));
    table.write_record(header).map_err(failed)?;
    let is_trial = |own: &&Sample| own.kind == SampleKind::Trial && !own.failed_by(FailureCause::Interrupted);
    for sample in samples.iter().filter(is_trial) {
        let labels = labels(&evaluation, sample);
        for row in evaluation.quantities.iter().flat_map(|quantity| rows(&evaluation, sample, quantity)) {
            table.write_record(labels.iter().chain(&row)).map_err(failed)?;
        }
    }
    Ok(table.flush()?)
}

/// Whether a file that begins so has just the columns of an export.
pub fn is_export(head: &[u8]) -> bool {
    let quoted = |names: &[&str]| names.iter().map(|name| format!("\"{name}\"")).collect::<Vec<_>>().join(",");
    head.lines()
        .next()
        .is_some_and(|line| line.starts_with_str(quoted(&LABELS)) && line.ends_with_str(quoted(&FIGURES)))
}

/// A command that was recorded without trials has its one run.
fn sample_of(run: &Run) -> Sample {
    let names = Quantity::of_usage().map(|quantity| quantity.name);
    let values = names.into_iter().zip([run.usage.time, run.usage.cpu_time, run.usage.memory as f64]).collect();
    Sample { values, exit: Some(run.exit), traced: true, ..Sample::default() }
}

fn labels(evaluation: &Evaluation, sample: &Sample) -> Vec<String> {
    let cell = &evaluation.cells[sample.cell as usize];
    let subject = Some(&evaluation.subjects[cell.subject as usize].name);
    let instance = cell.instance.map(|instance| &evaluation.instances[instance as usize].name);
    let levels = evaluation.factors.iter().map(|factor| cell.levels.get(&factor.name));
    [subject, instance].into_iter().chain(levels).map(|label| guarded(label.map_or("", |own| own))).collect()
}

fn rows(evaluation: &Evaluation, sample: &Sample, quantity: &Quantity) -> Vec<[String; 11]> {
    let name = &quantity.name;
    let value = sample.values.get(name).copied();
    if value.is_none() && !sample.values.is_empty() && quantity.source.is_harness() {
        return Vec::new();
    }
    let (unit, fault) = (quantity.unit.as_deref().map_or_else(Unit::one, Unit::parse), sample.fault());
    let number = |stored: Option<f64>| {
        let number = stored.map(|own| unit.convert(own)).filter(|own| own.is_finite() && fault.is_none());
        number.map(|number| number.to_string()).unwrap_or_default()
    };
    let reported = sample.reported.get(name).copied().unwrap_or_default();
    let mut notes = sample.notes.clone();
    notes.extend(sample.traced.then(|| "traced".into()));
    notes.extend(sample.machine.filter(|_| evaluation.machines.len() > 1).map(|own| format!("machine {}", own + 1)));
    let row = |iteration: String, value: Option<f64>| {
        [
            guarded(name),
            guarded(&unit.label().unwrap_or_default()),
            quantity.better.map(word).unwrap_or_default(),
            (u64::from(sample.round) + 1).to_string(),
            iteration,
            number(value),
            reported.count.map(|count| count.to_string()).unwrap_or_default(),
            number(reported.standard_deviation),
            number(reported.standard_error),
            guarded(fault.as_deref().unwrap_or_default()),
            guarded(&notes.join("; ")),
        ]
    };
    match sample.iterations.get(name).filter(|iterations| !iterations.is_empty()) {
        Some(all) => all.iter().zip(1u64..).map(|(value, place)| row(place.to_string(), Some(*value))).collect(),
        None => vec![row(String::new(), value)],
    }
}

/// A spreadsheet shows text after an apostrophe, and does not run it.
fn guarded(text: &str) -> String {
    if needs_guard(text) { format!("'{text}") } else { text.into() }
}
