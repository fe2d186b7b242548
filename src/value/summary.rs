//! What one bundle's samples say.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Unit;
use super::compile::Figure;
use super::formula::{Formula, Key};
use super::ranking::{Ranking, baseline_cells, rank};
use super::reading::Reading;
use super::study::Study;
use crate::model::{Direction, Evaluation, Sample, SampleKind};
use crate::stats::{self, Interval};
use crate::{Error, Result};

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub measurements: Vec<Measurement>,
    pub values: Vec<Value>,
    pub claims: Vec<Claim>,
    pub rankings: Vec<Ranking>,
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
    /// One for each trial; `None` where it failed or gave no finite number.
    pub samples: Vec<Option<f64>>,
    /// Of the good trials.
    pub mean: Option<f64>,
    pub interval: Option<Interval>,
    pub note: Option<String>,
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
    Ok(Summary {
        measurements: study.table.keys().map(|key| measurement(&study, key)).collect(),
        values: study.values.iter().map(|figure| value(&study, figure)).collect(),
        claims: study.claims.iter().zip(&evaluation.claims).map(claim).collect(),
        rankings: (0..evaluation.quantities.len())
            .filter_map(|quantity| rank(&study.table, &cells, quantity, study.alpha()))
            .collect(),
        warnings: warnings(evaluation, samples),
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
    Value { name: figure.name.clone(), value, is_truth: figure.is_truth, interval, unit, note: reading.note() }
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
    Measurement {
        name: table.name(key),
        subject: evaluation.subjects[cell.subject as usize].name.clone(),
        instance: cell.instance.map(|instance| evaluation.instances[instance as usize].name.clone()),
        factors: cell.levels.iter().map(|(factor, text)| (factor.clone(), level(text))).collect(),
        quantity: evaluation.quantities[key.quantity].name.clone(),
        unit: nature.label(),
        better: nature.better,
        samples: table.trials[key.cell].iter().map(sample).collect(),
        mean: reading.value,
        interval: reading.estimate().map(|estimate| estimate.interval(study.alpha())),
        note: reading.note(),
    }
}

fn warnings(evaluation: &Evaluation, samples: &[Sample]) -> Vec<String> {
    let trials = || samples.iter().filter(|sample| sample.kind == SampleKind::Trial);
    let mut warnings = Vec::new();
    for sample in trials() {
        for remark in sample.fault().iter().chain(&sample.notes) {
            let cell = evaluation.cell_name(&evaluation.cells[sample.cell as usize]);
            warnings.push(format!("trial {} of {cell}: {remark}", u64::from(sample.round) + 1));
        }
    }
    let machines: BTreeSet<_> = trials().map(|sample| sample.machine).collect();
    if machines.len() > 1 {
        warnings.push(format!("the figures pool trials from {} machines", machines.len()));
    }
    if trials().any(|sample| sample.traced) {
        warnings.push("some trials ran under the tracer, and their timings include its cost".into());
    }
    warnings
}
