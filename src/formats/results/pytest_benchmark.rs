//! pytest-benchmark's JSON. A test's rounds are iterations of one trial.

use std::collections::HashMap;

use serde_json::Value;

use super::json::{number, numbers, picked, required};
use super::trial::{Figure, Report};
use crate::error::Result;
use crate::model::ReportedSpread;
use crate::model::fact;

const MACHINE: [(&str, &str); 7] = [
    (fact::CPU_MODEL, "/cpu/brand_raw"),
    (fact::CPU_COUNT, "/cpu/count"),
    (fact::ARCH, "/machine"),
    ("os", "/system"),
    (fact::KERNEL, "/release"),
    ("python", "/python_implementation"),
    ("python:version", "/python_version"),
];

pub fn read(file: &Value) -> Option<Result<Report>> {
    let (machine, tests) = (picked(file.get("machine_info")?, &MACHINE), file["benchmarks"].as_array()?);
    let mut namesakes: HashMap<Option<&str>, usize> = HashMap::new();
    tests.iter().for_each(|test| *namesakes.entry(test["name"].as_str()).or_default() += 1);
    let mut report = Report::new("pytest-benchmark");
    let trial = |test: &Value| {
        let name = required(test, if namesakes[&test["name"].as_str()] > 1 { "fullname" } else { "name" })?;
        Ok(report.benchmark(name, &machine).with(time(&test["stats"])))
    };
    let trials: Result<Vec<_>> = tests.iter().map(trial).collect();
    Some(trials.map(|trials| {
        report.trials = trials;
        report
    }))
}

fn time(stats: &Value) -> Figure {
    let rounds = Figure::new("time", "s", numbers(&stats["data"]));
    if !rounds.values.is_empty() {
        return rounds;
    }
    let (count, standard_deviation) = (stats["rounds"].as_u64(), stats["stddev"].as_f64());
    let spread = ReportedSpread { count, standard_deviation, standard_error: None };
    Figure::new("time", "s", [number(&stats["mean"])]).reported(spread)
}
