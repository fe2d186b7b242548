//! From intervals to verdicts.

use super::{Contrast, Interval};
use crate::model::Verdict;

/// The numbers of rounds after which adaptive trials are judged. The error rate is shared among them.
pub const LOOKS: [u32; 4] = [5, 10, 20, 30];

/// The relative difference within which numbers that do not vary are the same.
const ROUNDING: f64 = 1e-6;

/// The first look after `rounds`.
pub fn next_look(rounds: u32) -> Option<u32> {
    LOOKS.into_iter().find(|look| *look > rounds)
}

/// Whether two deterministic numbers agree: within the relative `tolerance` if there is one, else but for rounding.
pub fn agree(base: f64, fresh: f64, tolerance: Option<f64>) -> bool {
    let is_integer = |value: f64| value.fract() == 0.0 && value.abs() < 2f64.powi(53);
    let rounding = if is_integer(base) && is_integer(fresh) { 0.0 } else { ROUNDING };
    (fresh - base).abs() <= tolerance.unwrap_or(rounding) * base.abs()
}

/// What the data must show for each verdict, on the scale of the contrast.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    /// Reproduced needs an interval inside ± this.
    pub inner: f64,
    /// The error rate of that interval.
    pub inner_alpha: f64,
    /// Diverged needs an interval wholly outside ± this.
    pub outer: f64,
    pub alpha: f64,
    /// How many outcomes are judged together. Any one of them can make the whole diverged, so they share `alpha`.
    pub outcomes: usize,
}

/// A difference, and the changes in the machine's own speed that might account for it.
#[derive(Clone, Debug)]
pub struct Evidence {
    pub contrast: Contrast,
    /// For each calibration kernel, the contrast that its drift alone would cause.
    pub drifts: Vec<Contrast>,
    /// The same, for a figure that is not known to follow the machine's speed. They only stand against diverged.
    pub caveats: Vec<Contrast>,
}

impl Evidence {
    /// The hull of the raw interval and the calibrated ones.
    pub fn interval(&self, alpha: f64) -> Interval {
        self.hull(self.drifts.iter(), alpha)
    }

    pub fn judge(&self, rule: Rule) -> Verdict {
        let interval = self.interval(rule.alpha);
        let is_outside = |interval: Interval| interval.low > rule.outer || interval.high < -rule.outer;
        let shared = rule.alpha / rule.outcomes.max(1) as f64;
        let near = self.interval(rule.inner_alpha);
        if near.low >= -rule.inner && near.high <= rule.inner {
            Verdict::Reproduced
        } else if is_outside(interval) && is_outside(self.hull(self.drifts.iter().chain(&self.caveats), shared)) {
            Verdict::Diverged
        } else {
            Verdict::Inconclusive
        }
    }

    /// How many trials beyond the fresh side's `trials` would settle it, if means and spreads stayed as they are.
    pub fn more_trials(&self, rule: Rule, trials: usize) -> Option<u32> {
        more_trials(trials, |growth| {
            let grow = |contrasts: &[Contrast]| contrasts.iter().map(|contrast| contrast.grown(growth)).collect();
            let grown = Self {
                contrast: self.contrast.grown(growth),
                drifts: grow(&self.drifts),
                caveats: grow(&self.caveats),
            };
            grown.judge(rule) != Verdict::Inconclusive
        })
    }

    fn hull<'a>(&self, drifts: impl Iterator<Item = &'a Contrast>, alpha: f64) -> Interval {
        let raw = self.contrast.difference();
        drifts.map(|drift| raw.minus(drift.difference()).interval(alpha)).fold(raw.interval(alpha), Interval::hull)
    }
}

/// The fewest further trials, up to 10,000, with which `settles` holds; it is given the growth of the sample.
pub fn more_trials(trials: usize, settles: impl Fn(f64) -> bool) -> Option<u32> {
    let settles = |more: u32| settles(1.0 + f64::from(more) / trials.max(1) as f64);
    let (mut too_few, mut enough) = (0, 10_000);
    if !settles(enough) {
        return None;
    }
    while enough - too_few > 1 {
        let middle = u32::midpoint(too_few, enough);
        *(if settles(middle) { &mut enough } else { &mut too_few }) = middle;
    }
    Some(enough)
}
