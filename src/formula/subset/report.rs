//! The smallest random subset of a bundle's instances that estimates its values.

use serde::Serialize;

use crate::error::{Error, Result};
pub use crate::formula::subset::Estimated;
use crate::formula::subset::{Plan, Subset};
use crate::formula::{self, Unit};
use crate::model::{Bundle, Evaluation, Requirements, Sample, SampleKind};
use crate::stats::Interval;
use crate::text::percent;

/// Each overrules the bundle's own.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampleOptions {
    pub tolerance: Option<f64>,
    pub confidence: Option<f64>,
    pub seed: Option<u64>,
}

/// It serialises to what `evarc sample --json` prints.
#[derive(Clone, Debug, Serialize)]
pub struct SampleReport {
    pub instances: Vec<String>,
    /// How many instances the suite has.
    pub of: usize,
    /// Those of the `instances` that a formula names, and that were not drawn.
    pub named: Vec<String>,
    /// Of the first value that has them.
    pub estimate: Option<f64>,
    pub interval: Option<Interval>,
    /// Of the recorded runs of the subset's cells, and of all cells, in `cost_unit`.
    pub cost: f64,
    pub full_cost: f64,
    /// `s`, or `trials` where the bundle holds no durations.
    pub cost_unit: &'static str,
    pub values: Vec<Estimated>,
    pub tolerance: f64,
    pub confidence: f64,
    pub seed: u64,
    pub notes: Vec<String>,
    /// The indices of the `instances`.
    #[serde(skip)]
    pub subset: Vec<u32>,
}

pub fn sample(bundle: &Bundle, options: SampleOptions) -> Result<SampleReport> {
    let mut evaluation = bundle.evaluation_or_command().into_owned();
    if !evaluation.subset.is_empty() {
        let parent = bundle.parents.first().map(|id| id.short()).unwrap_or_default();
        return Err(Error::new(format!("this replay of {} ran only a subset itself", bundle.name))
            .with_hint(format!("sample its parent: evarc sample {parent}")));
    }
    let Requirements { tolerance, confidence, .. } = &mut evaluation.requirements;
    (*tolerance, *confidence) = (options.tolerance.unwrap_or(*tolerance), options.confidence.unwrap_or(*confidence));
    let (tolerance, confidence, seed) = (*tolerance, *confidence, options.seed.unwrap_or(evaluation.seed));
    formula::check_requirements(&evaluation.requirements)
        .map_err(|(key, range)| Error::new(format!("--{key} must be {range}")))?;

    let Subset { instances: subset, named, of, values } = Plan::new(&evaluation, &bundle.samples)?.draw(seed);
    let names =
        |instances: &[u32]| instances.iter().map(|it| evaluation.instances[*it as usize].name.clone()).collect();
    let (instances, named) = (names(&subset), names(&named));
    let why_whole = match of {
        0 => "it has no instances to choose among".into(),
        _ if values.iter().all(|value| value.whole.is_none()) => "it holds no value to estimate".into(),
        _ => format!("no smaller random subset estimates the values within {}", percent(tolerance)),
    };
    let notes = Vec::from_iter((subset.len() == of).then(|| format!("only the whole suite will do: {why_whole}")));
    let (full_cost, cost_unit) = cost_of(bundle, &evaluation);
    let (cost, _) = cost_of(bundle, &Evaluation { subset: subset.clone(), ..evaluation });
    let first = values.iter().find(|value| value.estimate.is_some());
    let (estimate, interval) = first.map(|value| (value.estimate, value.interval)).unwrap_or_default();
    Ok(SampleReport {
        instances,
        of,
        named,
        estimate,
        interval,
        cost,
        full_cost,
        cost_unit,
        values,
        tolerance,
        confidence,
        seed,
        notes,
        subset,
    })
}

/// Of the trials and warm-ups of the cells that `evaluation` runs, with its unit.
fn cost_of(bundle: &Bundle, evaluation: &Evaluation) -> (f64, &'static str) {
    if bundle.evaluation.is_none() {
        return (bundle.runs.iter().map(|run| run.usage.time).sum(), "s");
    }
    let is_run = |sample: &&Sample| {
        matches!(sample.kind, SampleKind::Trial | SampleKind::WarmUp)
            && evaluation.runs(&evaluation.cells[sample.cell as usize])
    };
    let runs = bundle.samples.iter().filter(is_run);
    let duration = evaluation.quantities.iter().find_map(|quantity| {
        let named = ["time", "seconds", "secs", "sec"].contains(&quantity.name.as_str()).then_some("s");
        let unit = Unit::parse(quantity.unit.as_deref().or(named)?);
        (unit.label()? == "s").then_some((&quantity.name, unit))
    });
    let Some((name, unit)) = duration else { return (runs.count() as f64, "trials") };
    let seconds = runs.filter_map(|sample| {
        let repeats = sample.iterations.get(name).map_or(1, Vec::len);
        Some(unit.convert(*sample.values.get(name)?) * repeats as f64).filter(|seconds| seconds.is_finite())
    });
    (seconds.fold(0.0, |sum, seconds| sum + seconds), "s")
}
