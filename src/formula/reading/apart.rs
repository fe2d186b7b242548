//! The uncertainty of a formula over a harness's results, whose trials did not run in shared rounds.

use std::collections::{BTreeMap, BTreeSet};

use super::Reading;
use crate::formula::steps::Key;
use crate::stats;

/// Each cell with a reported error costs two evaluations of the formula.
const MOST_WORK: usize = 200_000_000;

/// Of every step, when the trials of each cell are drawn without regard to those of the others.
pub fn resampled_variances(reading: &Reading) -> Vec<f64> {
    let table = reading.table;
    let mut rounds: BTreeMap<usize, BTreeSet<u32>> = BTreeMap::new();
    for key in &reading.keys {
        rounds.entry(key.cell).or_default().extend(&table.column(*key).rounds);
    }
    let sizes: Vec<usize> = rounds.values().map(BTreeSet::len).collect();
    let trials = rounds.iter().flat_map(|(cell, rounds)| rounds.iter().map(|round| (*cell, *round)));
    let places: BTreeMap<(usize, u32), usize> = trials.zip(0..).collect();
    let places_of = |key: &Key| table.column(*key).rounds.iter().map(|round| places[&(key.cell, *round)]).collect();
    let places: BTreeMap<Key, Vec<usize>> = reading.keys.iter().map(|key| (*key, places_of(key))).collect();
    let mut values = Vec::new();
    stats::resample_groups(table.evaluation.seed, &sizes, reading.cost(), |drawn| {
        reading.formula.evaluate(|key, aggregate| {
            let column = table.column(key);
            values.clear();
            for (place, value) in places[&key].iter().zip(&column.values) {
                values.resize(values.len() + drawn[*place] as usize, *value);
            }
            if values.is_empty() {
                values.extend(&column.values);
            }
            aggregate.apply(&mut values)
        })
    })
}

/// Of every step, to first order, where each number has a reported standard error. Those of one cell may come from
/// the same documents, and so are taken to err together.
pub fn propagated_variances(reading: &Reading) -> Vec<f64> {
    let (table, steps) = (reading.table, reading.formula.steps.len());
    if reading.keys.len().saturating_mul(reading.cost()) > MOST_WORK {
        return vec![f64::NAN; steps];
    }
    let moved = |one: Key, errors: f64| {
        reading.formula.evaluate(|key, aggregate| {
            let column = table.column(key);
            let shift = column.within.error().filter(|_| key == one).unwrap_or(0.0) * errors;
            aggregate.apply(&mut column.values.iter().map(|value| value + shift).collect::<Vec<_>>())
        })
    };
    let mut variances = vec![0.0; steps];
    for cell in Vec::from_iter(&reading.keys).chunk_by(|one, other| one.cell == other.cell) {
        let mut errors = vec![0.0; steps];
        for key in cell {
            let changes = moved(**key, 0.5).into_iter().zip(moved(**key, -0.5));
            errors.iter_mut().zip(changes).for_each(|(error, (up, down))| *error += (up - down).abs());
        }
        variances.iter_mut().zip(errors).for_each(|(variance, error)| *variance += error * error);
    }
    variances
}
