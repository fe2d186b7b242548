//! A training log: each quantity is a curve over the steps, and its last point is the result.

use std::collections::BTreeMap;

use super::trial::{Figure, Trial};
use crate::model::Curve;

/// A longer curve is thinned evenly. Its last point stays.
const MOST_POINTS: usize = 2000;

/// The rows of one cell, each with its step. Where the steps begin again, so does another run.
pub fn runs(axis: &str, mut rows: Vec<(f64, Trial)>) -> Vec<Trial> {
    let mut seen = std::collections::HashSet::new();
    let mut points = rows.iter().flat_map(|(step, row)| row.figures.iter().map(|it| (step.to_bits(), &it.quantity)));
    if points.all(|point| seen.insert(point)) {
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
    }
    rows.chunk_by(|a, b| a.0 <= b.0).map(|rows| run(axis, rows)).collect()
}

fn run(axis: &str, rows: &[(f64, Trial)]) -> Trial {
    let last = &rows[rows.len() - 1].1;
    let mut trial = Trial { figures: Vec::new(), notes: Vec::new(), ..last.clone() };
    let (mut places, mut curves) = (BTreeMap::new(), Vec::<(&Figure, Vec<[f64; 2]>)>::new());
    for (step, figure) in rows.iter().flat_map(|(step, row)| row.figures.iter().map(move |it| (*step, it))) {
        let place = *places.entry((&figure.quantity, &figure.unit)).or_insert(curves.len());
        curves.extend((place == curves.len()).then(|| (figure, Vec::new())));
        curves[place].1.extend(figure.values.iter().map(|value| [step, *value]));
    }
    for (figure, mut points) in curves {
        let end = points.iter().rposition(|[_, value]| value.is_finite());
        let lost_from = points.get(end.map_or(0, |end| end + 1)).map(|[step, _]| *step);
        let value = end.map_or(f64::NAN, |end| points[end][1]);
        points.retain(|[_, value]| value.is_finite());
        let (stride, count) = (points.len().div_ceil(MOST_POINTS).max(1), points.len());
        let points = points.into_iter().skip(count.saturating_sub(1) % stride).step_by(stride).collect();
        let curve = Some(Box::new(Curve { axis: axis.into(), points, lost_from }));
        trial.figures.push(Figure { values: vec![value], reported: None, curve, ..figure.clone() });
    }
    trial
}
