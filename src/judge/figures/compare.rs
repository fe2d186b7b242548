//! Which of two sets of measurements is better.

use std::collections::{BTreeMap, BTreeSet};

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::gauge::{Gauge, Pairing};
use crate::Result;
use crate::formula::Unit;
use crate::formula::nature::direction_by_name;
use crate::formula::reading::Reading;
use crate::formula::steps::Formula;
use crate::formula::study::Study;
use crate::model::{Direction, Evaluation, Outcome, OutcomeId, Sample, SampleKind, Scale, Verdict, rows};
use crate::stats;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Comparison {
    pub outcomes: Vec<Compared>,
    /// The outcomes that the other side lacks.
    pub only_in_a: Vec<String>,
    pub only_in_b: Vec<String>,
    /// For paired trials: the number of rounds at which to compare again, while more would settle something.
    #[serde(skip)]
    pub next_look: Option<u32>,
}

/// An outcome whose two sides are A and B, with what it takes to say which is better.
#[derive(Clone, Debug)]
pub struct Compared {
    pub outcome: Outcome,
    pub better: Option<Direction>,
    /// B over A.
    pub ratio: Option<f64>,
    /// `None` for a value.
    pub quantity: Option<String>,
    /// The instances that this figure was computed from.
    pub instances: BTreeSet<String>,
    pub is_performance: bool,
    /// `None` where there is no estimate of the change.
    has_risen: Option<bool>,
}

impl Compared {
    pub fn standing(&self) -> Standing {
        match (self.outcome.verdict, self.has_risen.zip(self.better)) {
            (Verdict::Reproduced, _) => Standing::Equivalent,
            (Verdict::Incomparable, _) => Standing::Incomparable,
            (Verdict::Diverged, Some((true, Direction::Higher) | (false, Direction::Lower))) => Standing::Better,
            (Verdict::Diverged, Some(_)) => Standing::Worse,
            _ => Standing::Inconclusive,
        }
    }
}

impl Serialize for Compared {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut fields, outcome) = (serializer.serialize_map(None)?, &self.outcome);
        fields.serialize_entry("name", &outcome.name)?;
        fields.serialize_entry("verdict", &self.standing())?;
        fields.serialize_entry("a", &outcome.recorded)?;
        fields.serialize_entry("b", &outcome.replayed)?;
        fields.serialize_entry("unit", &outcome.unit)?;
        fields.serialize_entry("better", &self.better)?;
        fields.serialize_entry("ratio", &self.ratio)?;
        fields.serialize_entry("interval", &outcome.interval)?;
        fields.serialize_entry("scale", &outcome.scale)?;
        fields.serialize_entry("more_trials", &outcome.more_trials)?;
        fields.serialize_entry("note", &outcome.detail)?;
        fields.end()
    }
}

/// How B stands to A.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Better,
    Worse,
    Equivalent,
    Inconclusive,
    Incomparable,
}

struct Entry {
    /// What its counterpart on the other side has too.
    identity: Vec<String>,
    name: String,
    formula: Formula,
    unit: Option<Unit>,
    better: Option<Direction>,
}

/// Cells are matched by their names; where each side has one subject, those two are matched whatever their names.
/// A's requirements apply.
pub fn compare(a: (&Evaluation, &[Sample]), b: (&Evaluation, &[Sample]), pairing: Pairing) -> Result<Comparison> {
    let by_subject = a.0.subjects.len() > 1 || b.0.subjects.len() > 1;
    let (runs, samples) = (rows::runs(b.1, SampleKind::Trial), [a.1, b.1].map(rows::unfold));
    let (a, b) = (Study::new(a.0, &samples[0])?, Study::new(b.0, &samples[1])?);
    let (ours, theirs) = (entries(&a, by_subject), entries(&b, by_subject));
    let mut unmatched: BTreeMap<&[String], &Entry> = theirs.iter().map(|entry| (&*entry.identity, entry)).collect();
    let (mut pairs, mut only_in_a) = (Vec::new(), Vec::new());
    for entry in &ours {
        match unmatched.remove(&*entry.identity) {
            Some(other) => pairs.push((entry, other)),
            None => only_in_a.push(entry.name.clone()),
        }
    }
    let only_in_b = theirs.iter().filter(|entry| unmatched.contains_key(&*entry.identity));
    let is_paired = pairing == Pairing::ByRound;
    let gauge = Gauge {
        pairing,
        tolerance: a.table.evaluation.requirements.tolerance,
        shown_alpha: a.alpha(),
        alpha: if is_paired { a.alpha_per_look() } else { a.alpha() },
        outcomes: pairs.len(),
        expects_same: false,
    };
    let judge = |(one, other): (&Entry, &Entry)| {
        judge(&gauge, one, other, [Reading::new(&one.formula, &a.table), Reading::new(&other.formula, &b.table)])
    };
    let outcomes: Vec<Compared> = pairs.into_iter().map(judge).collect();
    let rounds = runs.unwrap_or(b.table.rounds());
    let is_open = is_paired && (rounds < 2 || outcomes.iter().any(|compared| compared.outcome.more_trials.is_some()));
    Ok(Comparison {
        outcomes,
        only_in_a,
        only_in_b: only_in_b.map(|entry| entry.name.clone()).collect(),
        next_look: stats::next_look(rounds).filter(|_| is_open),
    })
}

fn entries(study: &Study, by_subject: bool) -> Vec<Entry> {
    let evaluation = study.table.evaluation;
    let quantities = study.table.keys().map(|key| {
        let (cell, nature) = (&evaluation.cells[key.cell], &study.table.natures[key.quantity]);
        let subject = by_subject.then(|| evaluation.subjects[cell.subject as usize].name.clone());
        let instance = cell.instance.map(|instance| evaluation.instances[instance as usize].name.clone());
        let quantity = evaluation.quantities[key.quantity].name.clone();
        let levels = cell.levels.iter().flat_map(|(factor, level)| [factor.clone(), level.clone()]);
        Entry {
            identity: [quantity, subject.unwrap_or_default(), instance.unwrap_or_default()]
                .into_iter()
                .chain(levels)
                .collect(),
            name: study.table.name(key),
            formula: Formula::mean_of(key),
            unit: nature.unit.clone(),
            better: nature.better,
        }
    });
    let values = study.values.iter().map(|value| Entry {
        identity: vec![value.name.clone()],
        name: value.name.clone(),
        formula: value.formula.clone(),
        unit: value.unit.clone(),
        better: direction_by_name(&value.name),
    });
    quantities.chain(values).collect()
}

fn instances(reading: &Reading) -> BTreeSet<String> {
    let evaluation = reading.table.evaluation;
    let instances = reading.keys.iter().filter_map(|key| evaluation.cells[key.cell].instance);
    instances.map(|at| evaluation.instances[at as usize].name.clone()).collect()
}

/// Why two figures of one name are not the same figure.
fn mismatch(one: &Entry, other: &Entry, readings: &[Reading; 2]) -> Option<String> {
    let instances = readings.each_ref().map(instances);
    let [unit_a, unit_b] = [one, other].map(|entry| entry.unit.clone().unwrap_or_else(Unit::one));
    if !unit_a.is_like(&unit_b) {
        Some(format!("the units differ: {unit_a} and {unit_b}"))
    } else if one.better.zip(other.better).is_some_and(|(one, other)| one != other) {
        Some("the two sides disagree on which direction is better".into())
    } else {
        (instances[0] != instances[1]).then(|| "the two values cover different instances".into())
    }
}

fn judge(gauge: &Gauge, one: &Entry, other: &Entry, readings: [Reading; 2]) -> Compared {
    let mismatch = mismatch(one, other, &readings);
    let [a, b] = readings;
    let outcome = Outcome {
        recorded: a.value.into(),
        replayed: b.value.into(),
        unit: one.unit.as_ref().and_then(Unit::label),
        detail: mismatch,
        ..Outcome::new(OutcomeId::of_figure(&one.name), Verdict::Incomparable).named(one.name.clone())
    };
    let mut compared = Compared {
        outcome,
        better: one.better.or(other.better),
        ratio: None,
        quantity: a.single().map(|key| a.table.evaluation.quantities[key.quantity].name.clone()),
        instances: instances(&a),
        is_performance: a.is_performance(),
        has_risen: None,
    };
    if compared.outcome.detail.is_some() {
        return compared;
    }
    let finding = gauge.judge(&a, &b);
    let (unchanged, ratio) = match finding.scale {
        Scale::Ratio => (1.0, finding.change),
        Scale::Difference => (0.0, a.value.zip(b.value).map(|(a, b)| b / a).filter(|ratio| ratio.is_finite())),
    };
    let has_risen = finding.change.map(|change| change > unchanged);
    compared.outcome = finding.into_outcome(compared.outcome);
    if compared.outcome.verdict == Verdict::Diverged && has_risen.is_some() && compared.better.is_none() {
        compared.outcome.detail = Some("they differ, but neither side says which direction is better".into());
    }
    Compared { ratio, has_risen, ..compared }
}
