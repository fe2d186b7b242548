//! What kind of thing a quantity is, as far as judging it goes.

use super::Unit;
use crate::model::{Direction, Quantity, Source};

const DURATIONS: &[&str] = &[
    "time", "runtime", "elapsed", "latency", "duration", "wall", "walltime", "seconds", "secs", "sec", "ms", "us", "ns",
];
const RATES: &[&str] = &["throughput", "bandwidth", "qps", "rps", "tps", "fps", "iops", "mbps", "gflops", "mflops"];
const GAINS: &[&str] = &["accuracy", "acc", "f1", "auc", "precision", "recall", "bleu", "reward", "speedup", "score"];
const COSTS: &[&str] = &["loss", "error", "errors", "rmse", "mse", "mae", "perplexity", "size", "bytes", "cost"];

#[derive(Clone, Debug)]
pub struct Nature {
    /// `None` where the author gave none.
    pub unit: Option<Unit>,
    /// The power of a slowdown that it follows: 1 for a duration, -1 for a rate, else 0.
    pub slowdown: i32,
    /// Measured by evarc, and so never deterministic, even where all trials happen to be equal.
    pub is_usage: bool,
    /// The smallest difference that the measurement can vouch for.
    pub resolution: f64,
    pub better: Option<Direction>,
    pub tolerance: Option<f64>,
    pub absolute_tolerance: Option<f64>,
}

pub fn mentions(name: &str, words: &[&str]) -> bool {
    name.to_lowercase().split(|letter: char| !letter.is_alphanumeric()).any(|word| words.contains(&word))
}

pub fn is_known_quantity(name: &str) -> bool {
    [DURATIONS, RATES, GAINS, COSTS].iter().any(|words| mentions(name, words))
}

/// The direction that a name leaves no doubt about.
pub fn direction_by_name(name: &str) -> Option<Direction> {
    match (mentions(name, GAINS), mentions(name, COSTS)) {
        (true, false) => Some(Direction::Higher),
        (false, true) => Some(Direction::Lower),
        _ => None,
    }
}

/// Whether it is a time or memory figure, and so depends on the machine.
pub fn is_performance(quantity: &Quantity) -> bool {
    Nature::of(quantity).is_performance()
}

impl Nature {
    pub fn of(quantity: &Quantity) -> Self {
        let unit = quantity.unit.as_deref().map(Unit::parse);
        let name = quantity.name.as_str();
        // `--metric` cannot give a unit, and a timing that is not known as one would be judged without regard to drift.
        let slowdown = match &unit {
            Some(unit) => unit.power_of("s").clamp(-4, 4),
            None if mentions(name, RATES) || name.contains("per_s") && mentions(name, &["s", "sec", "second"]) => -1,
            None => i32::from(mentions(name, DURATIONS)),
        };
        let implied = match slowdown {
            1.. => Some(Direction::Lower),
            0 if unit.as_ref().is_some_and(|unit| unit.power_of("B") > 0) => Some(Direction::Lower),
            0 => direction_by_name(name),
            _ => Some(Direction::Higher),
        };
        // A harness asks the kernel for the peak, as evarc does.
        let is_peak_memory = quantity.source == Source::Memory
            || quantity.source.is_harness() && name == "memory" && quantity.unit.as_deref() == Some("B");
        Self {
            slowdown,
            is_usage: quantity.source.is_usage() || is_peak_memory,
            resolution: match quantity.source {
                Source::Time | Source::CpuTime => 1e-3,
                _ if is_peak_memory => 1024.0 * 1024.0,
                _ => 0.0,
            },
            better: quantity.better.or(implied),
            tolerance: quantity.tolerance,
            absolute_tolerance: quantity.absolute_tolerance.map(|raw| unit.as_ref().map_or(raw, |u| u.convert(raw))),
            unit,
        }
    }

    /// A time or memory figure: it depends on the machine.
    pub fn is_performance(&self) -> bool {
        self.is_usage || self.slowdown != 0
    }

    /// A stored number in seconds and bytes; `None` unless it is finite.
    pub fn convert(&self, stored: f64) -> Option<f64> {
        Some(self.unit.as_ref().map_or(stored, |unit| unit.convert(stored))).filter(|value| value.is_finite())
    }

    pub fn label(&self) -> Option<String> {
        self.unit.as_ref().and_then(Unit::label)
    }
}
