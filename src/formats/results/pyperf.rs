//! pyperf's JSON. Each worker process is a trial.

use serde_json::Value;

use super::json::{items, numbers, picked};
use super::trial::{Figure, Report};
use crate::error::{Error, Result};
use crate::model::fact;

const MACHINE: [(&str, &str); 5] = [
    (fact::CPU_MODEL, "/metadata/cpu_model_name"),
    (fact::CPU_COUNT, "/metadata/cpu_count"),
    ("platform", "/metadata/platform"),
    ("python", "/metadata/python_implementation"),
    ("python:version", "/metadata/python_version"),
];

pub fn read(file: &Value) -> Option<Result<Report>> {
    let benchmarks = file["benchmarks"].as_array()?;
    benchmarks.first()?["runs"].as_array()?;
    let mut report = Report::new("pyperf");
    Some(benchmarks.iter().try_for_each(|benchmark| add(&mut report, file, benchmark)).map(|()| report))
}

fn add(report: &mut Report, file: &Value, benchmark: &Value) -> Result<()> {
    // A run that only calibrates has no values.
    for run in items(&benchmark["runs"]).iter().filter(|run| !items(&run["values"]).is_empty()) {
        // What all runs or all benchmarks share is written once, further out.
        let scopes = [file, benchmark, run];
        let metadata = |key: &str| scopes.iter().rev().find_map(|scope| scope["metadata"][key].as_str());
        let name = metadata("name").ok_or_else(|| Error::new("one of its results has no `name`"))?;
        let (quantity, unit) = match metadata("unit") {
            None | Some("second") => ("time", "s"),
            Some("byte") => ("memory", "B"),
            Some(_) => ("count", ""),
        };
        let machine = scopes.iter().flat_map(|scope| picked(scope, &MACHINE)).collect();
        report.trials.push(report.benchmark(name, &machine).with(Figure::new(quantity, unit, numbers(&run["values"]))));
    }
    Ok(())
}
