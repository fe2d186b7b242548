//! hyperfine's `--export-json`. Each command is a subject, each parameter a factor, and each run a trial.

use std::collections::HashSet;

use serde_json::Value;

use super::json::{entries, items, number, picked, required, text};
use super::trial::{Figure, Report, Trial, distinct};
use crate::error::Result;
use crate::model::fact;
use crate::model::{Direction, Exit, ReportedSpread};

pub fn read(file: &Value) -> Option<Result<Report>> {
    let results = file["results"].as_array()?;
    results.iter().all(|result| result["command"].is_string()).then(|| {
        let machine = picked(file, &[("os", "/metadata/platform/os"), (fact::ARCH, "/metadata/platform/architecture")]);
        let mut report = Report::new("hyperfine");
        let mut taken = HashSet::new();
        for result in results {
            let name = required(result, "name").or_else(|_| required(result, "command"))?;
            let parameters = entries(&result["parameters"])
                .filter_map(|(name, level)| Some((name.to_owned(), text(level.get("value").unwrap_or(level))?)));
            let mut command = Trial { levels: parameters.collect(), machine: machine.clone(), ..Trial::default() };
            // A command that is listed twice is there to be compared with itself.
            let levels = format!("{:?}", command.levels);
            command.subject = distinct(&format!("{levels}{name}"), &mut taken).split_off(levels.len());
            report.trials.extend(runs(result, &command));
        }
        Ok(report)
    })
}

fn runs(result: &Value, command: &Trial) -> Vec<Trial> {
    let mut runs: Vec<Trial> = items(&result["measurements"]).iter().map(|run| measured(run, command)).collect();
    for (run, time) in items(&result["times"]).iter().enumerate() {
        let mut trial = command.clone().with(Figure::new("time", "s", [number(time)]));
        if let Some(bytes) = result["memory_usage_byte"].get(run) {
            trial.add(Figure::new("memory", "B", [number(bytes)]));
        }
        runs.push(ended(trial, result["exit_codes"].get(run)));
    }
    if runs.is_empty() {
        let spread = ReportedSpread { standard_deviation: result["stddev"].as_f64(), ..ReportedSpread::default() };
        runs.push(command.clone().with(Figure::new("time", "s", [number(&result["mean"])]).reported(spread)));
    }
    runs
}

/// A run in the second schema.
fn measured(run: &Value, command: &Trial) -> Trial {
    let mut trial = command.clone();
    for (metric, measure) in entries(run).filter(|(_, measure)| measure.get("value").is_some()) {
        let name = match metric {
            "time_wall_clock" => "time",
            "time_cpu" => "cpu_time",
            "time_user" => "user_time",
            "time_system" => "system_time",
            "memory_peak_resident" => "memory",
            other => other,
        };
        let unit = measure["unit"].as_str().unwrap_or_default();
        trial.add(Figure::new(name, unit, [number(&measure["value"])]).better(Direction::Lower));
    }
    trial.figures.sort_by_key(|figure| figure.quantity != "time");
    ended(trial, run.get("exit_code"))
}

fn ended(trial: Trial, code: Option<&Value>) -> Trial {
    match code.map(number) {
        Some(code) if code.is_nan() => trial.failed("ended by a signal"),
        Some(code) => Trial { exit: Some(Exit::Code(code as i32)), ..trial },
        None => trial,
    }
}
