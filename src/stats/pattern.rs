//! Signs that a series of trials is not a run of draws from one distribution with one peak.

use super::{Estimate, mean, median};

/// A shorter series shows no pattern that chance would not.
pub const SHORTEST_SERIES: usize = 5;
/// A drift is at least this many times the scatter about its line. Real timings wander, which a test of the slope
/// alone takes for a trend.
const DRIFT_OVER_SCATTER: f64 = 4.0;
const WARM_UP_OVER_SCATTER: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// The first trials stand above all the others.
    WarmUp,
    Drift,
    TwoModes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub shape: Shape,
    /// The places of the lower and of the higher trials, rising. Of a drift, they are its first and last third.
    pub low: Vec<usize>,
    pub high: Vec<usize>,
    /// How far the high trials lie above the low ones; for a drift, from end to end.
    pub size: f64,
}

/// Those of a series in run order, where higher is worse. Drift and modes are each tested at `alpha`.
pub fn patterns(series: &[f64], alpha: f64) -> Vec<Pattern> {
    if series.len() < SHORTEST_SERIES {
        return Vec::new();
    }
    [warm_up(series), two_modes(series, alpha), drift(series, alpha)].into_iter().flatten().collect()
}

/// How far the worst trial in the second half lies above the usual one there.
pub fn worst_stall(series: &[f64]) -> f64 {
    let later = &series[series.len() / 2..];
    let usual = median(later.iter().copied());
    later.iter().map(|value| value - usual).fold(0.0, f64::max)
}

fn warm_up(series: &[f64]) -> Option<Pattern> {
    let later = &series[series.len() / 2..];
    let usual = median(later.iter().copied());
    let scatter = 1.4826 * median(later.iter().map(|value| (value - usual).abs()));
    let size = series[0] - usual;
    let (high, low): (Vec<_>, Vec<_>) = (0..series.len()).partition(|place| series[*place] - usual > size / 3.0);
    let leads = high.last().is_some_and(|last| last + 1 == high.len() && 3 * high.len() <= series.len());
    // The scatter of a few trials can be small by chance, or none where they are counts.
    let is_settled = low.iter().all(|place| usual - series[*place] <= size / 3.0);
    (leads && is_settled && size > WARM_UP_OVER_SCATTER * scatter).then_some(Pattern {
        shape: Shape::WarmUp,
        low,
        high,
        size,
    })
}

fn drift(series: &[f64], alpha: f64) -> Option<Pattern> {
    let (count, level) = (series.len() as f64, mean(series));
    let points = || series.iter().enumerate().map(|(place, value)| (place as f64 - (count - 1.0) / 2.0, value - level));
    let span: f64 = points().map(|(x, _)| x * x).sum();
    let slope = points().map(|(x, y)| x * y).sum::<f64>() / span;
    let scatter = points().map(|(x, y)| (y - slope * x).powi(2)).sum::<f64>() / (count - 2.0);
    let size = slope.abs() * (count - 1.0);
    let estimate = Estimate { center: slope, variance: scatter / span, freedom: count - 2.0 };
    if size <= DRIFT_OVER_SCATTER * scatter.sqrt() || estimate.interval(alpha).contains(0.0) {
        return None;
    }
    let third = series.len().div_ceil(3);
    let (first, last) = (Vec::from_iter(0..third), Vec::from_iter(series.len() - third..series.len()));
    let (low, high) = if slope > 0.0 { (first, last) } else { (last, first) };
    Some(Pattern { shape: Shape::Drift, low, high, size })
}

/// Of all distributions with one peak, the uniform is the likeliest to leave a wide gap among its middle values.
fn two_modes(series: &[f64], alpha: f64) -> Option<Pattern> {
    let mut order = Vec::from_iter(0..series.len());
    order.sort_by(|one, other| series[*one].total_cmp(&series[*other]));
    let at = |rank: usize| series[order[rank]];
    // Stalls are no mode, and must not hide one.
    let (kept, fewest) = (series.len() - series.len() / 10, (series.len() / 5).max(3));
    let cuts = fewest..(series.len() + 1).saturating_sub(fewest);
    let gap = |cut: &usize| at(*cut) - at(cut - 1);
    let cut = cuts.clone().max_by(|one, other| gap(one).total_cmp(&gap(other)))?;
    let chance = cuts.len() as f64 * (1.0 - gap(&cut) / (at(kept - 1) - at(0))).powi(kept as i32 - 2);
    let [low, high] = [&order[..cut], &order[cut..]].map(|places| {
        let mut places = places.to_vec();
        places.sort_unstable();
        places
    });
    let level = |places: &[usize]| median(places.iter().map(|place| series[*place]));
    let size = level(&high) - level(&low);
    (chance < alpha).then_some(Pattern { shape: Shape::TwoModes, low, high, size })
}
