//! Estimates with a standard error, and their intervals.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};

/// From this many trials, a fifth is trimmed from each end, so that one stall does not hide a difference.
const TRIM_FROM: usize = 10;

/// In JSON, `[low, high]`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(into = "[f64; 2]")]
pub struct Interval {
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub center: f64,
    /// The square of the standard error.
    pub variance: f64,
    /// Degrees of freedom.
    pub freedom: f64,
}

/// How far a fresh side lies from a base. The two are kept apart because more trials narrow only the fresh one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contrast {
    pub base: Estimate,
    pub fresh: Estimate,
}

impl From<Interval> for [f64; 2] {
    fn from(interval: Interval) -> Self {
        [interval.low, interval.high]
    }
}

impl Interval {
    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn exp(self) -> Self {
        Self { low: self.low.exp(), high: self.high.exp() }
    }

    pub fn contains(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }
}

impl Estimate {
    pub fn exact(center: f64) -> Self {
        Self { center, variance: 0.0, freedom: 1.0 }
    }

    /// The arithmetic mean. `None` below two values.
    pub fn of_mean(values: &[f64]) -> Option<Self> {
        Self::trimmed(values, false)
    }

    /// How far the second mean lies from the first, if both sets scatter alike, and by at least `least_deviation`.
    /// `None` below three values in all.
    pub fn pooled(base: &[f64], fresh: &[f64], least_deviation: f64) -> Option<Self> {
        let freedom = (base.len() + fresh.len()).checked_sub(2).filter(|freedom| *freedom > 0)? as f64;
        let squares = |values: &[f64]| values.iter().map(|value| (value - mean(values)).powi(2)).sum::<f64>();
        let each = ((squares(base) + squares(fresh)) / freedom).max(least_deviation.powi(2));
        let variance = each / base.len() as f64 + each / fresh.len() as f64;
        Some(Self { center: mean(fresh) - mean(base), variance, freedom })
    }

    /// With `trim`, the 20% trimmed mean and Yuen's variance.
    fn trimmed(values: &[f64], trim: bool) -> Option<Self> {
        let count = values.len();
        if count < 2 {
            return None;
        }
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let cut = if trim { count / 5 } else { 0 };
        let kept = &sorted[cut..count - cut];
        let winsorised: Vec<f64> = sorted.iter().map(|value| value.max(kept[0]).min(kept[kept.len() - 1])).collect();
        let middle = mean(&winsorised);
        let squares: f64 = winsorised.iter().map(|value| (value - middle).powi(2)).sum();
        let size = kept.len() as f64;
        Some(Self { center: mean(kept), variance: squares / (size * (size - 1.0)), freedom: size - 1.0 })
    }

    /// The difference from an independent estimate, with Welch's degrees of freedom.
    pub fn minus(self, other: Self) -> Self {
        let variance = self.variance + other.variance;
        let weight = |part: Self| (part.variance / variance).powi(2) / part.freedom;
        let freedom = if variance > 0.0 { 1.0 / (weight(self) + weight(other)) } else { self.freedom };
        Self { center: self.center - other.center, variance, freedom }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { center: self.center * factor, variance: self.variance * factor * factor, ..self }
    }

    /// The estimate of the logarithm, to first order.
    pub fn ln(self) -> Self {
        Self { center: self.center.ln(), ..self.times(1.0 / self.center) }
    }

    /// What it would be after `growth` times as many trials with the same mean and spread.
    pub fn grown(self, growth: f64) -> Self {
        Self { variance: self.variance / growth, freedom: (self.freedom + 1.0) * growth - 1.0, ..self }
    }

    /// Two-sided; it misses the truth with probability `alpha`. It is unbounded where the numbers overflowed.
    pub fn interval(self, alpha: f64) -> Interval {
        let half = if self.variance == 0.0 { 0.0 } else { self.variance.sqrt() * critical_t(alpha, self.freedom) };
        if half.is_finite() && self.center.is_finite() {
            Interval { low: self.center - half, high: self.center + half }
        } else {
            Interval { low: f64::NEG_INFINITY, high: f64::INFINITY }
        }
    }
}

impl Contrast {
    /// Welch's method, or Yuen's where both sides have ten values. `None` below two values a side.
    pub fn unpaired(base: &[f64], fresh: &[f64]) -> Option<Self> {
        let trim = base.len().min(fresh.len()) >= TRIM_FROM;
        Some(Self { base: Estimate::trimmed(base, trim)?, fresh: Estimate::trimmed(fresh, trim)? })
    }

    /// From fresh minus base in each shared round; trimmed from ten rounds. `None` below two.
    pub fn paired(differences: &[f64]) -> Option<Self> {
        let fresh = Estimate::trimmed(differences, differences.len() >= TRIM_FROM)?;
        Some(Self { base: Estimate::exact(0.0), fresh })
    }

    pub fn difference(self) -> Estimate {
        self.fresh.minus(self.base)
    }

    pub fn times(self, factor: f64) -> Self {
        Self { base: self.base.times(factor), fresh: self.fresh.times(factor) }
    }

    pub fn grown(self, growth: f64) -> Self {
        Self { fresh: self.fresh.grown(growth), ..self }
    }
}

/// NaN for no values. Equal values give exactly that value.
pub fn mean(values: &[f64]) -> f64 {
    match values {
        [first, rest @ ..] if rest.iter().all(|value| value == first) => *first,
        _ => values.iter().sum::<f64>() / values.len() as f64,
    }
}

/// NaN for no values.
/// Of a sample: the squares are divided by one less than their number. NaN for fewer than two values.
pub fn deviation(values: &[f64]) -> f64 {
    if values.len() < 2 {
        return f64::NAN;
    }
    let mean = mean(values);
    (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len() - 1) as f64).sqrt()
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = values.collect();
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => f64::NAN,
        count => f64::midpoint(sorted[(count - 1) / 2], sorted[count / 2]),
    }
}

fn critical_t(alpha: f64, freedom: f64) -> f64 {
    // statrs searches for the quantile, and is reliable only within these bounds and for results below a million.
    let distribution = StudentsT::new(0.0, 1.0, freedom.clamp(1.0, 2000.0)).ok().filter(|_| alpha > 0.0);
    let critical = distribution.map(|distribution| -distribution.inverse_cdf(alpha.clamp(1e-10, 0.5) / 2.0));
    critical.filter(|critical| *critical < 1e6).unwrap_or(f64::INFINITY)
}
