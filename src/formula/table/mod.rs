//! Samples, sorted by cell and quantity.

mod within;

use std::collections::BTreeMap;

use within::Within;

use super::nature::Nature;
use super::steps::Key;
use crate::model::{Evaluation, FailureCause, Sample, SampleKind};
use crate::stats::{self, Interval};

/// The good trials of one quantity in one cell, by rising round, in seconds and bytes.
#[derive(Clone, Debug, Default)]
pub struct Column {
    pub rounds: Vec<u32>,
    pub values: Vec<f64>,
    /// Empty unless there is just one good trial.
    pub within: Within,
}

pub struct Table<'a> {
    pub evaluation: &'a Evaluation,
    /// By quantity.
    pub natures: Vec<Nature>,
    /// By cell, in rising rounds: the trials that were not interrupted, failed ones too.
    pub trials: Vec<Vec<&'a Sample>>,
    /// There is one wherever a trial has a value, good or not.
    columns: BTreeMap<Key, Column>,
    /// By kernel: the logarithms of its times.
    pub calibration: BTreeMap<&'a str, Vec<f64>>,
    /// By quantity: not every cell need have it. A metric beside a harness belongs to one cell.
    is_sparse: Vec<bool>,
}

impl Column {
    pub fn is_constant(&self) -> bool {
        self.values.iter().all(|value| stats::agree(self.values[0], *value, None)) && !self.within.varies()
    }

    /// Where its trials lie, or the iterations of its only one. `None` where there is one number and no more.
    pub fn range(&self) -> Option<Interval> {
        let points = self.values.iter().map(|value| Interval { low: *value, high: *value });
        points.reduce(Interval::hull).filter(|_| self.values.len() > 1).or(self.within.bulk)
    }

    /// This column's value and the other's, in each round that both have.
    pub fn pairs<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (f64, f64)> {
        let own = self.rounds.iter().zip(&self.values);
        own.filter_map(|(round, value)| Some((*value, other.values[other.rounds.binary_search(round).ok()?])))
    }
}

impl<'a> Table<'a> {
    /// Of the samples of one `kind`. The evaluation and its samples must be sound.
    pub fn new(evaluation: &'a Evaluation, samples: &'a [Sample], kind: SampleKind) -> Self {
        let natures: Vec<Nature> = evaluation.quantities.iter().map(Nature::of).collect();
        let places: BTreeMap<&String, usize> = evaluation.quantities.iter().map(|own| &own.name).zip(0..).collect();
        let mut trials = vec![Vec::new(); evaluation.cells.len()];
        let mut calibration: BTreeMap<&str, Vec<f64>> = BTreeMap::new();
        for sample in samples.iter().filter(|sample| !sample.failed_by(FailureCause::Interrupted)) {
            if sample.kind == kind {
                trials[sample.cell as usize].push(sample);
            } else if sample.kind == SampleKind::Calibration && sample.fault().is_none() {
                for (kernel, seconds) in sample.values.iter().filter(|(_, seconds)| seconds.ln().is_finite()) {
                    calibration.entry(kernel).or_default().push(seconds.ln());
                }
            }
        }
        let mut columns: BTreeMap<Key, Column> = BTreeMap::new();
        for (cell, trials) in trials.iter_mut().enumerate() {
            trials.sort_by_key(|sample| sample.round);
            for sample in trials {
                let is_good = sample.fault().is_none();
                for (name, stored) in &sample.values {
                    let quantity = places[name];
                    let column = columns.entry(Key { cell, quantity }).or_default();
                    if let Some(value) = natures[quantity].convert(*stored).filter(|_| is_good) {
                        column.within = match column.values.is_empty() {
                            true => Within::of(sample, name, &natures[quantity], value),
                            false => Within::default(),
                        };
                        column.rounds.push(sample.round);
                        column.values.push(value);
                    }
                }
            }
        }
        let runs_harness = evaluation.results_file().is_some();
        let is_sparse = evaluation.quantities.iter().map(|it| runs_harness || it.source.is_harness()).collect();
        Self { evaluation, natures, trials, columns, calibration, is_sparse }
    }

    /// Takes the count beside a reported standard deviation for one of independent trials.
    pub fn derive_errors(&mut self) {
        for reported in self.columns.values_mut().filter_map(|column| column.within.reported.as_mut()) {
            let spread = reported.standard_deviation.zip(reported.count.filter(|count| *count > 1));
            let derived = spread.map(|(deviation, count)| deviation / (count as f64).sqrt());
            reported.standard_error = reported.standard_error.or(derived);
        }
    }

    pub fn column(&self, key: Key) -> &Column {
        static EMPTY: Column =
            Column { rounds: Vec::new(), values: Vec::new(), within: Within { bulk: None, reported: None } };
        self.columns.get(&key).unwrap_or(&EMPTY)
    }

    /// Every quantity of every cell, but for those that a harness does not report there.
    pub fn keys(&self) -> impl Iterator<Item = Key> {
        let Evaluation { cells, quantities, .. } = self.evaluation;
        let all = (0..cells.len()).flat_map(|cell| (0..quantities.len()).map(move |quantity| Key { cell, quantity }));
        all.filter(|key| self.is_due(*key))
    }

    /// Whether the cell was to give this quantity.
    pub fn is_due(&self, key: Key) -> bool {
        !self.is_sparse[key.quantity] || self.trials_of(key).next().is_some()
    }

    pub fn is_from_harness(&self, quantity: usize) -> bool {
        self.evaluation.quantities[quantity].source.is_harness()
    }

    /// The trials that were to give it. A harness may measure two quantities of a cell in different processes.
    pub fn trials_of(&self, key: Key) -> impl Iterator<Item = &'a Sample> {
        let (name, is_due) = (&self.evaluation.quantities[key.quantity].name, !self.is_sparse[key.quantity]);
        let trials = self.trials[key.cell].iter().copied();
        trials.filter(move |sample| is_due || sample.values.is_empty() || sample.values.contains_key(name))
    }

    pub fn name(&self, key: Key) -> String {
        self.evaluation.outcome_name(&self.evaluation.quantities[key.quantity].name, &self.evaluation.cells[key.cell])
    }

    /// The most trials that any cell has.
    pub fn rounds(&self) -> u32 {
        self.trials.iter().map(|trials| trials.len() as u32).max().unwrap_or(0)
    }

    /// How many trials gave no usable number.
    pub fn lost(&self, key: Key) -> usize {
        self.trials_of(key).count() - self.column(key).values.len()
    }
}
