//! The `trainer_state.json` of Hugging Face's Trainer: a training log, and the best value of its chosen metric.

use serde_json::Value;

use super::curve;
use super::json::{entries, items, number};
use super::trial::{Figure, Report, Trial};
use crate::error::Result;

const STEP: &str = "step";

pub fn read(file: &Value) -> Option<Result<Report>> {
    (file["log_history"].is_array() && file["global_step"].is_number()).then(|| {
        let mut report = Report::new("trainer");
        let row = |entry: &Value| {
            let is_figure = |(name, value): &(&str, &Value)| {
                ![STEP, "epoch"].contains(name)
                    && (value.is_number() || value.as_str().is_some_and(|it| it.parse::<f64>().is_ok()))
            };
            let figure = |(name, value): (&str, &Value)| {
                Figure::new(name, if name.ends_with("_runtime") { "s" } else { "" }, [number(value)])
            };
            let figures = entries(entry).filter(is_figure).map(figure).collect();
            Some((entry[STEP].as_f64()?, Trial { subject: report.format.into(), figures, ..Trial::default() }))
        };
        let mut rows = Vec::from_iter(items(&file["log_history"]).iter().filter_map(row));
        // The file is of one run, even if that was resumed from an earlier step.
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        report.trials = curve::runs(STEP, rows);
        if let Some((trial, best)) = report.trials.last_mut().zip(file["best_metric"].as_f64()) {
            trial.add(Figure::new("best_metric", "", [best]));
        }
        Ok(report)
    })
}
