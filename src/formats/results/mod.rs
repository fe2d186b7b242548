//! The results that other harnesses write, and plain tables. The content tells the format.

mod assemble;
mod criterion;
mod curve;
mod go;
mod google_benchmark;
mod hyperfine;
mod jmh;
mod json;
mod limits;
mod lm_eval;
mod pyperf;
mod pytest_benchmark;
mod spec_cpu;
pub mod table;
mod trainer_state;
mod trial;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, Read};

use bstr::{BStr, BString};

pub use self::limits::{MAX_BYTES, check_size};
use self::trial::Report;
use crate::error::{Context, Error, Result};
use crate::model::{Evaluation, Hardware, Sample, TableLayout};
use crate::text::decode_lines;

const FORMATS: &str = "evarc reads the results of hyperfine, Google Benchmark, JMH, pytest-benchmark, pyperf, \
    Criterion, lm-evaluation-harness and Hugging Face's Trainer as JSON, Go's benchmark text, SPEC CPU reports, and tables with a header and \
    a column of numbers (CSV, TSV, JSON lines, xlsx)";

/// The disk, or the outputs of a run.
pub trait Files {
    /// `None` where there is no regular file.
    fn read(&self, path: &[u8]) -> Result<Option<Vec<u8>>>;
    /// Every file at any depth, as `read` takes it. It is empty where there is no such folder.
    fn below(&self, folder: &[u8]) -> Result<Vec<BString>>;
}

#[derive(Clone, Debug)]
pub struct Results {
    pub format: &'static str,
    /// Its quantities name no file, and it has no machines.
    pub evaluation: Evaluation,
    /// One for each independent trial, in seconds and bytes. The rounds of each cell count from 0.
    pub samples: Vec<Sample>,
    /// What the harness says of the machine and the toolchain.
    pub hardware: Hardware,
    /// What the harness warns of, and what was left out.
    pub notes: Vec<String>,
    /// The header of the column by which a table was read as a training log.
    pub step_column: Option<String>,
}

/// Reads a file of results, or a folder of Criterion's. A file without any is an error.
pub fn read(files: &dyn Files, path: &[u8], layout: &TableLayout) -> Result<Results> {
    read_masked(files, path, layout, |_| Ok(str::to_owned))
}

/// As `read`. `masker` is shown all text that would be kept, and gives the function that it is passed through.
pub fn read_masked<Mask: Fn(&str) -> String>(
    files: &dyn Files,
    path: &[u8],
    layout: &TableLayout,
    masker: impl FnOnce(&BTreeSet<String>) -> Result<Mask>,
) -> Result<Results> {
    let results = detect(files, path, layout).and_then(|mut report| {
        report.trials.iter_mut().for_each(trial::Trial::compose_labels);
        let mut tally = limits::Tally::default();
        report.trials.iter().try_for_each(|trial| tally.count(trial))?;
        let texts = RefCell::new(BTreeSet::new());
        let report = report.masked(&|text| {
            texts.borrow_mut().insert(text.to_owned());
            text.into()
        });
        assemble::assemble(report.masked(&masker(&texts.into_inner())?), layout)
    });
    let hinted = results.map_err(|error| if error.hint().is_some() { error } else { error.with_hint(FORMATS) });
    hinted.with_context(|| format!("cannot read results from {}", BStr::new(path)))
}

fn detect(files: &dyn Files, path: &[u8], layout: &TableLayout) -> Result<Report> {
    let Some(mut content) = files.read(path)? else { return criterion::read_folder(files, path) };
    check_size(content.len() as u64)?;
    if content.starts_with(b"\x1f\x8b") {
        content = gunzip(&content)?;
    }
    if content.starts_with(b"PK\x03\x04") {
        return table::read_workbook(&content, layout);
    }
    let text = decode(content)?;
    let report = if json::is_json(&text) {
        if json::is_table_of_lines(&text) {
            table::check_cells_in_parts(&text, layout, table::read_json)?;
        }
        let values = json::parse(&text)?;
        match &values[..] {
            [one] if criterion::is_sample(one) => criterion::read_sample(files, path, one),
            _ => match json::read_harness(&values) {
                Some(report) => report,
                None => {
                    drop(values);
                    return table::read_json(&text, layout);
                }
            },
        }
    } else if let Some(report) = spec_cpu::read(&text).or_else(|| go::read(&text)) {
        report
    } else {
        table::check_cells_in_parts(&text, layout, table::read_text)?;
        return table::read_text(&text, layout);
    }?;
    let directions = TableLayout { higher: layout.higher.clone(), lower: layout.lower.clone(), ..Default::default() };
    if *layout != (TableLayout { recorded_factors: layout.recorded_factors.clone(), ..directions }) {
        return Err(Error::new(format!("it is from {}, and has no columns to choose", report.format))
            .with_hint("leave out the flags for tables"));
    }
    Ok(report)
}

/// It is measured first, so that too much is refused without taking room.
fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    let unpacked = || flate2::read::MultiGzDecoder::new(packed).take(MAX_BYTES + 1);
    let size = io::copy(&mut unpacked(), &mut io::sink()).context("its gzip data is damaged or cut off")?;
    check_size(size)?;
    let mut plain = Vec::with_capacity(size as usize);
    unpacked().read_to_end(&mut plain)?;
    Ok(plain)
}

fn decode(content: Vec<u8>) -> Result<String> {
    limits::check_text(&content)?;
    let text = decode_lines(content).map_err(|error| error.during("its format is unknown").with_hint(FORMATS))?;
    if text.trim().is_empty() { Err(Error::new("it is empty")) } else { Ok(text) }
}
