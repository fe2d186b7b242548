//! Orders the subjects by one quantity.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::steps::{Aggregate, Key};
use super::table::{Column, Table};
use crate::model::Direction;
use crate::stats::{self, Contrast, Estimate};

/// Each subject is tested against this many that follow it.
const NEIGHBOURS: usize = 32;

/// At the baseline of every factor, over the instances that all ranked subjects have.
#[derive(Clone, Debug, Serialize)]
pub struct Ranking {
    pub quantity: String,
    pub unit: Option<String>,
    pub better: Direction,
    /// The best first.
    pub subjects: Vec<Ranked>,
    /// Subjects with a failed trial or a missing number.
    pub unranked: Vec<String>,
    /// Instances that some subject lacks.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Ranked {
    pub subject: String,
    /// One more than the number of subjects that are clearly better.
    pub rank: usize,
    /// The geometric mean over the instances; the arithmetic one where a number is not positive.
    pub value: f64,
    /// The subjects that the data cannot separate from this one.
    pub tied_with: Vec<String>,
}

/// By subject, and then by instance, the cells at the baseline of every factor.
pub fn baseline_cells(table: &Table) -> BTreeMap<u32, BTreeMap<Option<u32>, usize>> {
    let mut subjects: BTreeMap<u32, BTreeMap<_, _>> = BTreeMap::new();
    for (index, cell) in table.evaluation.cells.iter().enumerate() {
        if table.evaluation.varied(cell).next().is_none() {
            subjects.entry(cell.subject).or_default().insert(cell.instance, index);
        }
    }
    subjects
}

/// `None` where the quantity has no direction, or fewer than two subjects have an instance in common.
pub fn rank(
    table: &Table,
    cells: &BTreeMap<u32, BTreeMap<Option<u32>, usize>>,
    quantity: usize,
    alpha: f64,
) -> Option<Ranking> {
    let (evaluation, nature) = (table.evaluation, &table.natures[quantity]);
    let better = nature.better?;
    let name = |subject: u32| evaluation.subjects[subject as usize].name.clone();
    let is_whole = |cell: &usize| {
        let key = Key { cell: *cell, quantity };
        table.lost(key) == 0 && !table.column(key).values.is_empty()
    };
    // A harness need not measure every quantity of every subject.
    let is_measured = |cell: &usize| table.is_due(Key { cell: *cell, quantity });
    let cells = Vec::from_iter(cells.iter().filter(|(_, own)| own.values().any(is_measured)));
    let (whole, broken): (Vec<_>, Vec<_>) = cells.iter().copied().partition(|(_, own)| own.values().all(is_whole));
    let all: BTreeSet<u32> = whole.iter().flat_map(|(_, own)| own.keys().flatten()).copied().collect();
    let cell_of = |own: &BTreeMap<Option<u32>, usize>, instance| own.get(&instance).or(own.get(&None)).copied();
    let (shared, left_out): (Vec<u32>, Vec<u32>) =
        all.iter().partition(|instance| whole.iter().all(|(_, own)| cell_of(own, Some(**instance)).is_some()));
    let instances: Vec<Option<u32>> = if all.is_empty() { vec![None] } else { shared.into_iter().map(Some).collect() };
    if whole.is_empty() || cells.len() < 2 || instances.is_empty() {
        return None;
    }
    let columns = |own| {
        let cells = instances.iter().filter_map(|instance| cell_of(own, *instance));
        cells.map(|cell| table.column(Key { cell, quantity })).collect::<Vec<_>>()
    };
    let is_positive =
        whole.iter().flat_map(|(_, own)| columns(own)).flat_map(|column| &column.values).all(|v| *v > 0.0);
    let average = if is_positive { Aggregate::Geomean } else { Aggregate::Mean };
    let mut scores: Vec<Score> =
        whole.iter().map(|(subject, own)| Score::new(**subject, &columns(own), average)).collect();
    scores.sort_by(|one, other| one.value.total_cmp(&other.value));
    if better == Direction::Higher {
        scores.reverse();
    }

    let count = scores.len();
    let pairs: Vec<(usize, usize)> =
        (0..count).flat_map(|one| (one + 1..count.min(one + 1 + NEIGHBOURS)).map(move |other| (one, other))).collect();
    let ranked = |(place, score): (usize, &Score)| Ranked {
        subject: name(score.subject),
        rank: place + 1,
        value: score.value,
        tied_with: Vec::new(),
    };
    let mut subjects: Vec<Ranked> = scores.iter().enumerate().map(ranked).collect();
    for (one, other) in pairs.iter().copied() {
        let (is_paired, alpha) = (!table.is_from_harness(quantity), alpha / pairs.len() as f64);
        if !scores[one].differs(&scores[other], nature.is_performance(), is_paired, alpha) {
            subjects[one].tied_with.push(name(scores[other].subject));
            subjects[other].tied_with.push(name(scores[one].subject));
            subjects[other].rank -= 1;
        }
    }
    Some(Ranking {
        quantity: evaluation.quantities[quantity].name.clone(),
        unit: nature.label(),
        better,
        subjects,
        unranked: broken.into_iter().map(|(subject, _)| name(*subject)).collect(),
        left_out: left_out.into_iter().map(|instance| evaluation.instances[instance as usize].name.clone()).collect(),
    })
}

struct Score {
    subject: u32,
    value: f64,
    is_constant: bool,
    /// The average over the instances in each round that all of them have; its logarithm if that is geometric.
    by_round: Column,
    /// Where every number came with a standard error.
    reported: Option<Estimate>,
}

impl Score {
    fn new(subject: u32, columns: &[&Column], average: Aggregate) -> Self {
        let mut by_round = Column::default();
        for round in &columns[0].rounds {
            let in_round = |column: &&Column| Some(column.values[column.rounds.binary_search(round).ok()?]);
            if let Some(mut values) = columns.iter().map(in_round).collect::<Option<Vec<f64>>>() {
                let value = average.apply(&mut values);
                by_round.rounds.push(*round);
                by_round.values.push(if average == Aggregate::Geomean { value.ln() } else { value });
            }
        }
        let mut means: Vec<f64> = columns.iter().map(|column| stats::mean(&column.values)).collect();
        let value = if means.len() == 1 { means[0] } else { average.apply(&mut means) };
        let share = |column: &&Column| {
            let slope = if average == Aggregate::Geomean { value / column.values[0] } else { 1.0 };
            Some((column.within.error()? * slope / columns.len() as f64).powi(2))
        };
        let freedom = columns.iter().map(|column| column.within.freedom()).fold(1e6, f64::min);
        let variance = columns.iter().map(share).sum::<Option<f64>>();
        let reported = variance.map(|variance| Estimate { center: value, variance, freedom });
        let is_constant = columns.iter().all(|column| column.is_constant() && column.within.error().is_none());
        Self { subject, value, is_constant, by_round, reported }
    }

    /// The trimmed rounds must also point the same way as the means that set the order.
    fn differs(&self, other: &Self, is_performance: bool, is_paired: bool, alpha: f64) -> bool {
        if let (Some(own), Some(other)) = (self.reported, other.reported) {
            return !other.minus(own).interval(alpha).contains(0.0);
        }
        if self.is_constant && other.is_constant && !is_performance {
            return !stats::agree(self.value, other.value, None);
        }
        let (own, others) = (&self.by_round, &other.by_round);
        let contrast = match is_paired && own.rounds == others.rounds {
            true => Contrast::paired(&own.pairs(others).map(|(own, other)| other - own).collect::<Vec<_>>()),
            false => Contrast::unpaired(&own.values, &others.values),
        };
        contrast.map(Contrast::difference).is_some_and(|difference| {
            !difference.interval(alpha).contains(0.0) && (difference.center > 0.0) == (other.value > self.value)
        })
    }
}
