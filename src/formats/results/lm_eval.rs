//! The results of lm-evaluation-harness. The model is the subject and each task an instance. There are no samples,
//! only a value and its standard error over the task's documents.

use serde_json::Value;

use super::json::{entries, number, picked, text};
use super::trial::{Figure, Report, Trial};
use crate::error::Result;
use crate::model::{Direction, ReportedSpread};

const LOWER: [&str; 6] = ["ppl", "perplexity", "word_perplexity", "byte_perplexity", "bits_per_byte", "ter"];
const HIGHER: [&str; 8] = ["acc", "acc_norm", "exact_match", "em", "f1", "mcc", "mc1", "mc2"];

pub fn read(file: &Value) -> Option<Result<Report>> {
    (file["results"].is_object() && file["versions"].is_object()).then(|| {
        let mut report = Report::new("lm-eval");
        let machine = picked(file, &[("dtype", "/config/model_dtype"), ("transformers", "/transformers_version")]);
        for (task, metrics) in entries(&file["results"]) {
            let shots = text(&file["n-shot"][task]).or_else(|| text(&file["config"]["num_fewshot"]));
            let version = text(&file["versions"][task]);
            let settings = [("shots", shots), ("version", version), ("limit", text(&file["config"]["limit"]))];
            let trial = Trial {
                subject: model(file),
                instance: Some(task.into()),
                settings: settings.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect(),
                machine: machine.clone(),
                figures: entries(metrics).filter_map(|(key, _)| figure(file, task, key)).collect(),
                ..Trial::default()
            };
            // The heading of a group has an alias and nothing else.
            report.trials.extend((!trial.figures.is_empty()).then_some(trial));
        }
        Ok(report)
    })
}

fn model(file: &Value) -> String {
    let arguments = &file["config"]["model_args"];
    let listed = || arguments.as_str()?.split(',').find_map(|argument| argument.trim().strip_prefix("pretrained="));
    let names =
        [file["model_name"].as_str(), listed(), arguments["pretrained"].as_str(), file["config"]["model"].as_str()];
    names.into_iter().flatten().find(|name| !name.is_empty()).unwrap_or("model").into()
}

/// A key is `METRIC`, or `METRIC,FILTER`.
fn figure(file: &Value, task: &str, key: &str) -> Option<Figure> {
    let (metrics, (metric, filter)) = (&file["results"][task], key.split_at(key.find(',').unwrap_or(key.len())));
    let is_text = metrics[key].as_str().is_some_and(|text| text.parse::<f64>().is_err());
    // A group has an object that counts its samples.
    if is_text
        || metrics[key].is_object()
        || metric.ends_with("_stderr")
        || matches!(metric, "alias" | "name" | "samples" | "sample_len")
    {
        return None;
    }
    let better = match file["higher_is_better"][task][metric].as_bool() {
        Some(is_higher) => Some(if is_higher { Direction::Higher } else { Direction::Lower }),
        None if LOWER.contains(&metric) => Some(Direction::Lower),
        None => HIGHER.contains(&metric).then_some(Direction::Higher),
    };
    let spread = ReportedSpread {
        count: file["n-samples"][task]["effective"].as_u64(),
        standard_deviation: None,
        standard_error: metrics[format!("{metric}_stderr{filter}")].as_f64(),
    };
    let name = if filter == ",none" { metric } else { key };
    Some(Figure { better, ..Figure::new(name, "", [number(&metrics[key])]).reported(spread) })
}
