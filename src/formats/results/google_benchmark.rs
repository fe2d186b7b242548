//! Google Benchmark's JSON. The repetitions of a benchmark are iterations of one trial.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::json::{entries, number, picked, required, text};
use super::trial::{Figure, Report, Trial};
use crate::error::Result;
use crate::model::ReportedSpread;
use crate::model::fact;

/// The numbers in a row that are not measurements.
const BOOKKEEPING: [&str; 6] =
    ["family_index", "per_family_instance_index", "repetitions", "repetition_index", "threads", "iterations"];
/// Before rows had a `run_type`, only these endings told an aggregate.
const AGGREGATES: [&str; 6] = ["mean", "median", "stddev", "cv", "BigO", "RMS"];

pub fn read(file: &Value) -> Option<Result<Report>> {
    let (context, rows) = (file.get("context")?, file["benchmarks"].as_array()?);
    Some(report(context, rows))
}

fn report(context: &Value, rows: &[Value]) -> Result<Report> {
    let machine = picked(context, &[(fact::CPU_COUNT, "/num_cpus"), ("library_build", "/library_build_type")])
        .into_iter()
        .chain(caches(context).map(|caches| (fact::CPU_CACHES.into(), caches)))
        .collect();
    let mut report = Report::new("google-benchmark");
    if context["cpu_scaling_enabled"] == true {
        report.notes.push("the processor's frequency was free to change during the run".into());
    }
    let names: HashSet<&str> = rows.iter().filter_map(|row| row["name"].as_str()).collect();
    let mut aggregates = HashMap::new();
    let mut places = HashMap::new();
    for row in rows {
        let (name, aggregate) = identify(row, &names)?;
        if let Some(aggregate) = aggregate {
            aggregates.insert((name, aggregate), row);
        }
        if matches!(aggregate, None | Some("mean")) {
            let place = *places.entry(name).or_insert_with(|| {
                report.trials.push(report.benchmark(name, &machine));
                report.trials.len() - 1
            });
            aggregate.is_none().then(|| repeat(&mut report.trials[place], row));
        }
    }
    // With `--benchmark_report_aggregates_only` there is nothing else.
    for (name, place) in places {
        let trial = &mut report.trials[place];
        if let (true, Some(mean)) = (trial.figures.is_empty(), aggregates.get(&(name, "mean"))) {
            let deviations = aggregates.get(&(name, "stddev")).map(|row| figures(row)).unwrap_or_default();
            for figure in figures(mean) {
                let deviation = deviations.iter().find(|other| other.quantity == figure.quantity);
                let (count, standard_deviation) = (mean["repetitions"].as_u64(), deviation.map(|own| own.values[0]));
                trial.add(figure.reported(ReportedSpread { count, standard_deviation, standard_error: None }));
            }
        }
    }
    Ok(report)
}

/// The row's benchmark, and which aggregate of it the row is.
fn identify<'a>(row: &'a Value, names: &HashSet<&str>) -> Result<(&'a str, Option<&'a str>)> {
    let name = required(row, "name")?;
    let ending = name.rsplit_once('_');
    Ok(match (row["run_type"].as_str(), ending) {
        (Some("aggregate"), _) => {
            let benchmark = row["run_name"].as_str().or(ending.map(|(stem, _)| stem)).unwrap_or(name);
            (benchmark, row["aggregate_name"].as_str().or(ending.map(|(_, last)| last)).or(Some("")))
        }
        (None, Some((stem, last))) if AGGREGATES.contains(&last) => {
            // A benchmark may be named `BM_mean`; an aggregate never comes alone.
            let has_sibling = ["stddev", "RMS"].iter().any(|other| names.contains(format!("{stem}_{other}").as_str()));
            if has_sibling || names.contains(stem) { (stem, Some(last)) } else { (name, None) }
        }
        _ => (name, None),
    })
}

fn repeat(trial: &mut Trial, row: &Value) {
    let troubles = [("error_occurred", "error_message", "it failed"), ("skipped", "skip_message", "skipped")];
    match troubles.into_iter().find(|(flag, ..)| row[*flag] == true) {
        Some((_, message, what)) => {
            trial.failure = Some(text(&row[message]).map_or(what.into(), |message| format!("{what}: {message}")));
            trial.add(Figure::new("time", "s", []));
        }
        None => figures(row).into_iter().for_each(|figure| trial.add(figure)),
    }
}

fn figures(row: &Value) -> Vec<Figure> {
    let time_unit = row["time_unit"].as_str().unwrap_or("ns");
    let is_number = |value: &Value| value.is_number() || value.as_str().is_some_and(|own| own.parse::<f64>().is_ok());
    let mut figures = vec![Figure::new("time", time_unit, [number(&row["real_time"])])];
    for (key, value) in entries(row).filter(|(key, value)| !BOOKKEEPING.contains(key) && is_number(value)) {
        let unit = match key {
            "real_time" | "name" | "run_name" | "label" => continue,
            "cpu_time" => time_unit,
            "bytes_per_second" => "B/s",
            "items_per_second" => "items/s",
            _ => "",
        };
        figures.push(Figure::new(key, unit, [number(value)]));
    }
    figures
}

/// The file names no model, so these are what tells two processors apart.
fn caches(context: &Value) -> Option<String> {
    let cache = |cache: &Value| {
        let kind = match cache["type"].as_str()? {
            "Data" => "d",
            "Instruction" => "i",
            _ => "",
        };
        Some(format!("L{}{kind} {}K", cache["level"].as_u64()?, cache["size"].as_u64()? >> 10))
    };
    let all: Vec<String> = context["caches"].as_array()?.iter().filter_map(cache).collect();
    (!all.is_empty()).then(|| all.join(", "))
}
