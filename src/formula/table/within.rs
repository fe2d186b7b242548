//! What a single trial shows of its own spread: its iterations, or what another tool reported of them.
//!
//! Iterations share a process, and with it a memory layout, a compiler's choices and the load of the moment. They
//! tell nothing of how far the next process will lie from this one, and so never give an interval.

use crate::formula::nature::Nature;
use crate::model::{ReportedSpread, Sample};
use crate::stats::{self, Interval};

/// Four fifths of a normal distribution lie within this many standard deviations.
const BULK_DEVIATIONS: f64 = 1.28;

/// In seconds and bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Within {
    /// Where the middle four fifths of the iterations lie.
    pub bulk: Option<Interval>,
    pub reported: Option<ReportedSpread>,
}

impl Within {
    pub fn of(sample: &Sample, quantity: &str, nature: &Nature, mean: f64) -> Self {
        let convert = |spread: Option<f64>| nature.convert(spread?).map(f64::abs);
        let reported = sample.reported.get(quantity).map(|own| ReportedSpread {
            count: own.count,
            standard_deviation: convert(own.standard_deviation),
            standard_error: convert(own.standard_error),
        });
        let iterations = sample.iterations.get(quantity).into_iter().flatten();
        let mut sorted: Vec<f64> = iterations.filter_map(|value| nature.convert(*value)).collect();
        sorted.sort_by(f64::total_cmp);
        let bulk = match sorted[sorted.len() / 10..sorted.len() - sorted.len() / 10] {
            [low, .., high] => Some(Interval { low: low.min(mean), high: high.max(mean) }),
            _ => (reported.and_then(|own| own.standard_deviation))
                .map(|deviation| BULK_DEVIATIONS * deviation)
                .map(|half| Interval { low: mean - half, high: mean + half }),
        };
        Self { bulk, reported }
    }

    pub fn varies(&self) -> bool {
        self.bulk.is_some_and(|bulk| !stats::agree(bulk.low, bulk.high, None))
    }

    /// A standard error is over independent things, such as the documents of a test set.
    pub fn error(&self) -> Option<f64> {
        self.reported?.standard_error
    }

    /// The degrees of freedom of `error`.
    pub fn freedom(&self) -> f64 {
        self.reported.and_then(|own| own.count).map_or(f64::MAX, |count| count.saturating_sub(1).max(1) as f64)
    }
}
