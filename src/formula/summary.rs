//! What one bundle's samples say.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Unit;
use super::compile::Figure;
use super::machines::{Machine, machines, mixture};
use super::ranking::{Ranking, baseline_cells, rank};
use super::reading::Reading;
use super::steps::{Formula, Key};
use super::study::Study;
use crate::model::{Curve, Direction, Evaluation, ReportedSpread, Sample, SampleKind, rows};
use crate::stats::{self, Interval};
use crate::{Error, Result};

const ONE_PROCESS: &str = "iterations of one process are not independent trials, and give no interval";
const ONLY_A_MEAN: &str = "the results hold a mean and no samples";

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub measurements: Vec<Measurement>,
    pub values: Vec<Value>,
    pub claims: Vec<Claim>,
    pub rankings: Vec<Ranking>,
    /// Where the trials ran on others than the world's own.
    pub machines: Vec<Machine>,
    /// Each trial that failed or has a note, and anything else that a reader of the figures should know.
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Measurement {
    /// The outcome's name, such as `time(gzip, novel)`.
    pub name: String,
    pub subject: String,
    pub instance: Option<String>,
    /// The level of each factor that the subject uses; a number where it is written as one.
    pub factors: BTreeMap<String, serde_json::Value>,
    pub quantity: String,
    pub unit: Option<String>,
    pub better: Option<Direction>,
    /// One for each trial, or as `samples_are` says; `None` where it failed or gave no finite number.
    pub samples: Vec<Option<f64>>,
    pub samples_are: SamplesAre,
    /// How many independent trials there were, failed ones included.
    pub trials: usize,
    /// Of each trial, where there are several and they repeated the work within their process.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub iterations: Vec<Vec<Option<f64>>>,
    /// What another tool said of the spread, where it gave only a mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported: Option<ReportedSpread>,
    /// For each trial, its place in the summary's `machines`, where there are any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<Option<u32>>,
    /// Of each trial that is the end of a training log.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub curves: Vec<Curve>,
    /// Of the good trials.
    pub mean: Option<f64>,
    pub interval: Option<Interval>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SamplesAre {
    Trials,
    /// Repeats within the process of the only trial. They give no interval.
    Iterations,
    /// Another tool kept only their mean, and so there are none.
    Summarised,
}

#[derive(Clone, Debug, Serialize)]
pub struct Value {
    pub name: String,
    /// For a comparison, 1 if it holds, 0 if it fails, and `None` while it is unsettled.
    pub value: Option<f64>,
    #[serde(skip)]
    pub is_truth: bool,
    pub interval: Option<Interval>,
    pub unit: Option<String>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Claim {
    pub name: String,
    pub formula: String,
    /// `None` while it is unsettled.
    pub holds: Option<bool>,
    /// For an unsettled one: about how many further trials would settle it, if any number would.
    pub more_trials: Option<u32>,
    pub note: Option<String>,
}

pub fn summarize(evaluation: &Evaluation, samples: &[Sample]) -> Result<Summary> {
    let samples = &*rows::unfold(samples);
    let study = Study::new(evaluation, samples)?;
    let claim = |(figure, definition): (&Figure, &crate::model::Definition)| {
        let reading = Reading::new(&figure.formula, &study.table);
        let holds = reading.holds(study.alpha_of_claims(), 1.0);
        Claim {
            name: figure.name.clone(),
            formula: definition.formula.clone(),
            holds,
            more_trials: holds.is_none().then(|| reading.more_trials(study.alpha_of_claims())).flatten(),
            note: reading.note(),
        }
    };
    let cells = baseline_cells(&study.table);
    let measurements: Vec<Measurement> = study.table.keys().map(|key| measurement(&study, key)).collect();
    Ok(Summary {
        warnings: [harness_warnings(evaluation, &measurements), warnings(evaluation, samples)].concat(),
        measurements,
        values: study.values.iter().map(|figure| value(&study, figure)).collect(),
        claims: study.claims.iter().zip(&evaluation.claims).map(claim).collect(),
        rankings: (0..evaluation.quantities.len())
            .filter_map(|quantity| rank(&study.table, &cells, quantity, study.alpha()))
            .collect(),
        machines: machines(evaluation, samples.iter().filter(|sample| sample.kind == SampleKind::Trial)),
    })
}

/// Asks a new question of old samples. A number that the samples cannot give is an error.
pub fn score(evaluation: &Evaluation, samples: &[Sample], formula: &str) -> Result<Value> {
    let mut study = Study::new(evaluation, samples)?;
    let figure = study.compiler.query(formula).map_err(|mistake| mistake.pointing_at(formula, None))?;
    match value(&study, &figure) {
        Value { value: None, note: Some(note), .. } if !figure.is_truth => {
            Err(Error::new(format!("the formula has no value: {note}")).with_hint("`evarc show` lists the trials"))
        }
        value => Ok(value),
    }
}

/// For `trials = "auto"`: the number of rounds at which to look again, or `None` when it is time to stop.
/// Without claims, it goes on until the values, or failing those the quantities, are known within the tolerance.
pub fn next_auto_look(evaluation: &Evaluation, samples: &[Sample]) -> Result<Option<u32>> {
    let study = Study::new(evaluation, samples)?;
    let is_open = |claim: &Figure| {
        let reading = Reading::new(&claim.formula, &study.table);
        reading.lost == 0 && reading.holds(study.alpha_per_look(), 1.0).is_none()
    };
    let is_vague = |formula: &Formula| {
        Reading::new(formula, &study.table).estimate().is_some_and(|estimate| {
            let half = estimate.interval(study.alpha()).high - estimate.center;
            half > evaluation.requirements.tolerance * estimate.center.abs()
        })
    };
    let rounds = study.table.rounds();
    let wants_more = rounds < stats::LOOKS[0]
        || match (&study.claims[..], &study.values[..]) {
            ([], []) => study.table.keys().any(|key| is_vague(&Formula::mean_of(key))),
            ([], values) => values.iter().any(|value| is_vague(&value.formula)),
            (claims, _) => claims.iter().any(is_open),
        };
    Ok(stats::next_look(rounds).filter(|_| wants_more))
}

/// Whether timings or memory figures matter: a formula uses one, or the author asks for nothing else.
pub fn uses_performance(evaluation: &Evaluation) -> Result<bool> {
    let Study { table, values, claims, .. } = Study::new(evaluation, &[])?;
    let uses = |figure: &Figure| figure.formula.keys().any(|key| table.natures[key.quantity].is_performance());
    Ok(values.is_empty() && claims.is_empty() || values.iter().chain(&claims).any(uses))
}

fn value(study: &Study, figure: &Figure) -> Value {
    let reading = Reading::new(&figure.formula, &study.table);
    let (value, interval) = match figure.is_truth {
        true => (reading.holds(study.alpha_of_claims(), 1.0).map(f64::from), None),
        false => (reading.value, reading.estimate().map(|estimate| estimate.interval(study.alpha()))),
    };
    let unit = figure.unit.as_ref().and_then(Unit::label);
    let is_one_process = interval.is_none() && reading.keys.iter().any(|key| study.table.column(*key).within.varies());
    let note = reading.note().or(is_one_process.then(|| ONE_PROCESS.into()));
    Value { name: figure.name.clone(), value, is_truth: figure.is_truth, interval, unit, note }
}

fn measurement(study: &Study, key: Key) -> Measurement {
    let (table, evaluation) = (&study.table, study.table.evaluation);
    let (cell, nature, column) = (&evaluation.cells[key.cell], &table.natures[key.quantity], table.column(key));
    let formula = Formula::mean_of(key);
    let reading = Reading::new(&formula, table);
    let level = |text: &String| match text.parse::<serde_json::Number>() {
        Ok(number) if number.to_string() == *text => number.into(),
        _ => text.as_str().into(),
    };
    let sample = |trial: &&Sample| column.rounds.binary_search(&trial.round).ok().map(|place| column.values[place]);
    let (quantity, trials) = (&evaluation.quantities[key.quantity].name, Vec::from_iter(table.trials_of(key)));
    let repeats = |trial: &&Sample| {
        let all = trial.iterations.get(quantity).into_iter().flatten();
        all.map(|value| nature.convert(*value).filter(|_| trial.fault().is_none())).collect::<Vec<_>>()
    };
    let mut iterations: Vec<_> = trials.iter().map(repeats).collect();
    if iterations.iter().all(Vec::is_empty) {
        iterations.clear();
    }
    let (samples, samples_are, remark) = match (trials.len(), column.within.reported) {
        (1, Some(_)) => (Vec::new(), SamplesAre::Summarised, Some(ONLY_A_MEAN)),
        (1, None) if !iterations.is_empty() => (iterations.remove(0), SamplesAre::Iterations, Some(ONE_PROCESS)),
        _ => (trials.iter().map(sample).collect(), SamplesAre::Trials, None),
    };
    let machines = Some(Vec::from_iter(trials.iter().map(|trial| trial.machine)));
    let curves = Vec::from_iter(trials.iter().filter_map(|trial| trial.curves.get(quantity)).cloned());
    let lost = curves.iter().find_map(|it| Some(format!("it is not a number from {} {} on", it.axis, it.lost_from?)));
    Measurement {
        curves,
        name: table.name(key),
        subject: evaluation.subjects[cell.subject as usize].name.clone(),
        instance: cell.instance.map(|instance| evaluation.instances[instance as usize].name.clone()),
        factors: cell.levels.iter().map(|(factor, text)| (factor.clone(), level(text))).collect(),
        quantity: quantity.clone(),
        unit: nature.label(),
        better: nature.better,
        samples,
        samples_are,
        trials: trials.len(),
        iterations,
        reported: column.within.reported,
        machines: machines.filter(|all| all.iter().any(Option::is_some)).unwrap_or_default(),
        mean: reading.value,
        interval: reading.estimate().map(|estimate| estimate.interval(study.alpha())),
        note: lost.or(reading.note()).or(remark.map(String::from)),
    }
}

fn harness_warnings(evaluation: &Evaluation, measurements: &[Measurement]) -> Vec<String> {
    let any = |is_so: fn(&Measurement) -> bool| measurements.iter().any(is_so);
    let is_unshuffled = evaluation.is_from_harness() && evaluation.subjects.len() > 1 && any(|it| it.trials > 1);
    let warnings = [
        (any(|it| it.samples_are == SamplesAre::Iterations), ONE_PROCESS),
        (any(|it| !it.iterations.is_empty()), "each process is one trial: its iterations are not independent"),
        (any(|it| it.samples_are == SamplesAre::Summarised), ONLY_A_MEAN),
        (is_unshuffled, "the subjects are not known to have run in shuffled rounds: drift may favour one of them"),
    ];
    let own = evaluation.origin.iter().flat_map(|origin| origin.notes.clone());
    let axis = measurements.iter().find_map(|it| it.curves.first()).map(|curve| &curve.axis);
    let log =
        axis.map(|axis| format!("this is a training log: each figure is its number at the last {axis} that has one"));
    let lost = measurements.iter().filter(|it| it.curves.iter().any(|curve| curve.lost_from.is_some()));
    let lost = lost.filter_map(|it| Some(format!("{}: {}", it.name, it.note.as_ref()?)));
    own.chain(log)
        .chain(lost)
        .chain(warnings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.into()))
        .collect()
}

fn warnings(evaluation: &Evaluation, samples: &[Sample]) -> Vec<String> {
    let trials = || samples.iter().filter(|sample| sample.kind == SampleKind::Trial);
    // First, so that no number of failed trials hides it.
    let mut warnings = Vec::from_iter(mixture(evaluation, trials()));
    for sample in trials() {
        for remark in sample.fault().iter().chain(&sample.notes) {
            let cell = evaluation.cell_name(&evaluation.cells[sample.cell as usize]);
            warnings.push(format!("trial {} of {cell}: {remark}", u64::from(sample.round) + 1));
        }
    }
    if trials().any(|sample| sample.traced) {
        warnings.push("some trials ran under the tracer, and their timings include its cost".into());
    }
    warnings
}
