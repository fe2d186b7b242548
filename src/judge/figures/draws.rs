//! Where a result that was drawn once lies among new draws.

use crate::formula;
use crate::model::notice::Placing;
use crate::model::{Evaluation, Quantity, Sample, SampleKind};

/// For each result that has one recorded trial, and that some fresh trial gives otherwise.
pub fn place_single_draws(evaluation: &Evaluation, recorded: &[Sample], fresh: &[Sample]) -> Vec<Placing> {
    let is_result = |quantity: &&Quantity| !quantity.source.is_usage() && !formula::is_performance(quantity);
    let mut placings = Vec::new();
    for quantity in evaluation.quantities.iter().filter(is_result) {
        for (index, cell) in (0..).zip(&evaluation.cells) {
            let numbers = |samples: &[Sample]| -> Vec<f64> {
                let trials = samples.iter().filter(|it| it.kind == SampleKind::Trial && it.cell == index);
                trials.filter_map(|trial| trial.values.get(&quantity.name).copied()).collect()
            };
            let ([own], fresh) = (&numbers(recorded)[..], numbers(fresh)) else { continue };
            placings.extend(fresh.iter().any(|it| it != own).then(|| Placing {
                name: evaluation.outcome_name(&quantity.name, cell),
                recorded: *own,
                range: [f64::min, f64::max].map(|pick| fresh.iter().copied().fold(fresh[0], pick)),
                lower: fresh.iter().filter(|it| *it < own).count(),
                runs: fresh.len(),
            }));
        }
    }
    placings
}
