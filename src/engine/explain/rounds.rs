//! Which rounds to run for a figure whose commands hold `{trial}`: each of them is an experiment of its own.

use std::collections::BTreeMap;

use crate::model::{Bundle, Evaluation, Sample, SampleKind};
use crate::session::explorer::Figure;

/// Those in which the recordings differ. Timings differ in all, so they get the one in which they differ most.
pub fn choose(figure: &mut Figure, other: &Figure, bundles: [&Bundle; 2], evaluations: &[Evaluation; 2]) {
    let (own, others) = (by_round(bundles[0], figure), by_round(bundles[1], other));
    let gap = |(round, samples): (&u32, &Vec<Sample>)| {
        let numbers = figure.number(&evaluations[0], samples).zip(other.number(&evaluations[1], others.get(round)?));
        Some((*round, numbers.map_or(f64::INFINITY, |(from, to)| (to - from).abs())))
    };
    let differing = own.iter().filter_map(gap).filter(|(_, gap)| *gap != 0.0);
    if figure.is_usage() {
        let widest = differing.filter(|(_, gap)| gap.is_finite()).max_by(|a, b| a.1.total_cmp(&b.1));
        figure.rounds = vec![widest.map_or(0, |(round, _)| round)];
        return;
    }
    let rounds: Vec<_> = differing.map(|(round, _)| round).collect();
    if !rounds.is_empty() {
        figure.unchanged = own.into_values().flatten().filter(|sample| !rounds.contains(&sample.round)).collect();
        figure.rounds = rounds;
    }
}

/// Such as ` in trials 2, 3`.
pub fn text(figure: &Figure) -> String {
    let numbers: Vec<_> = figure.rounds.iter().map(|round| (u64::from(*round) + 1).to_string()).collect();
    format!(" in trial{} {}", if numbers.len() == 1 { "" } else { "s" }, numbers.join(", "))
}

fn by_round(bundle: &Bundle, figure: &Figure) -> BTreeMap<u32, Vec<Sample>> {
    let mut rounds = BTreeMap::<_, Vec<_>>::new();
    for sample in bundle.samples.iter().filter(|it| it.kind == SampleKind::Trial && figure.cells.contains(&it.cell)) {
        rounds.entry(sample.round).or_default().push(sample.clone());
    }
    rounds
}
