//! How one field behaves from run to run, and when the run is slowed.

use super::columns::Looks;
use super::sides::{Role, Sides};
use crate::model::{FirstChange, Reading};
use crate::stats::Estimate;

/// A slowed run's clocks go four times as fast, and it is paused for two thirds of the time.
const LEAST_MOVE: f64 = 2.0;
/// A number that moves further is more likely a draw near zero.
const MOST_MOVE: f64 = 30.0;
/// How often chance alone may pass for a move: after one slowed run, and at each later look.
const BY_CHANCE: [f64; 2] = [0.002, 0.0005];
/// A number that this many slowed runs all move, clear of as many plain runs, is a measurement however it scatters.
pub const MOST_SLOWED_RUNS: usize = 5;
/// It also has to leave the range of the other replays by this factor.
const LEAST_CLEARANCE: f64 = 1.25;
/// Below this many units of its last digit, a number doubles by chance too easily.
const FEW_UNITS: f64 = 10.0;
/// A shorter change in a duration is no result.
const LEAST_SECONDS: f64 = 0.001;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    /// The same in every replay, the slowed ones too.
    Steady,
    /// The same so far, but no replay could have shown otherwise.
    Untested,
    Varies,
    /// It was far from its usual value in each slowed run, which may have been chance.
    MayMove {
        rises: bool,
        /// Enough to go by, where no further run can be had.
        is_likely: bool,
    },
    Moves,
}

impl Behaviour {
    pub fn has_moved(self) -> bool {
        matches!(self, Self::MayMove { .. } | Self::Moves)
    }
}

/// Whether it has so many digits that two runs hardly share it by luck.
pub fn is_precise(reading: &Reading) -> bool {
    reading.replayed.abs() >= FEW_UNITS.powi(3) * reading.resolution
}

/// A number in its base unit, such as seconds or bytes.
#[derive(Clone, Copy)]
pub struct Amount {
    pub value: f64,
    /// One unit of its last digit.
    pub resolution: f64,
    pub is_seconds: bool,
}

/// One field's number in each run.
#[derive(Clone)]
pub struct Amounts {
    pub recorded: Option<f64>,
    /// The first replay's comes first.
    ordinary: Vec<f64>,
    slowed: Vec<f64>,
    resolution: f64,
    is_seconds: bool,
}

impl Amounts {
    /// `None` unless every replay that is not slowed has a number there.
    pub fn of(sides: &Sides<Option<Amount>>) -> Option<Self> {
        let Amount { resolution, is_seconds, .. } = (*sides.first())?;
        let value = |side: &Option<Amount>| side.map(|amount| amount.value);
        Some(Self {
            recorded: sides.recorded().and_then(value),
            ordinary: sides.with(Role::First).chain(sides.with(Role::Rerun)).map(value).collect::<Option<_>>()?,
            slowed: sides.with(Role::Slowed).filter_map(value).collect(),
            resolution,
            is_seconds,
        })
    }

    pub fn first(&self) -> f64 {
        self.ordinary[0]
    }

    fn range(&self) -> [f64; 2] {
        [f64::min, f64::max].map(|pick| self.ordinary.iter().copied().fold(self.first(), pick))
    }

    /// Of the size of a value, which is never zero.
    fn logarithm(&self, value: f64) -> f64 {
        (value.abs() + self.resolution / 2.0).ln()
    }

    pub fn spread(&self) -> f64 {
        let [low, high] = self.range();
        if low < 0.0 && high > 0.0 { f64::INFINITY } else { (self.logarithm(high) - self.logarithm(low)).abs() }
    }

    /// For a field that is not the same in all replays. In an unchanged world, the recording is one more plain run.
    pub fn behaviour(&self, looks: Looks, world_changed: bool) -> Behaviour {
        let ([low, high], first) = (self.range().map(|end| self.logarithm(end)), self.logarithm(self.first()));
        let distance = |slowed: &f64| {
            let own = self.logarithm(*slowed);
            let is_clear = (own - high).max(low - own) >= LEAST_CLEARANCE.ln() || looks == Looks::Timing;
            Some(own - first).filter(|distance| is_clear && distance.abs() >= LEAST_MOVE.ln())
        };
        let is_signed = self.ordinary.iter().chain(&self.slowed).any(|value| *value < 0.0);
        let distances: Vec<f64> = self.slowed.iter().filter_map(distance).filter(|_| !is_signed).collect();
        let recorded = self.recorded.filter(|_| !world_changed).map(|value| (self.logarithm(value) - first).abs());
        let noise = self.spread().max(recorded.unwrap_or(0.0));
        let is_coarse = self.first() < FEW_UNITS * self.resolution;
        let Some(&distance) = distances.first() else { return Behaviour::Varies };
        let is_likely = distances.len() > 1 || distance.abs() >= 4.0 * noise && !is_coarse;
        if matches!(looks, Looks::Timing | Looks::Memory) {
            Behaviour::Moves
        } else if distances.len() < self.slowed.len() || distances.iter().any(|other| other * distance < 0.0) {
            Behaviour::Varies
        } else if distances.len() >= MOST_SLOWED_RUNS || distance.abs() <= MOST_MOVE.ln() && self.is_beyond_chance() {
            Behaviour::Moves
        } else {
            Behaviour::MayMove { rises: distance > 0.0, is_likely }
        }
    }

    /// The recording is one more plain run, unless its machine or world has put it elsewhere.
    fn is_beyond_chance(&self) -> bool {
        // A search judges a run against runs that include it.
        let is_a_replay = |value: &f64| self.ordinary.contains(value) && *value > FEW_UNITS.powi(3) * self.resolution;
        [self.recorded.filter(|value| !is_a_replay(value)), None].into_iter().any(|recorded| {
            let plain = Vec::from_iter(self.ordinary.iter().chain(&recorded).map(|value| self.logarithm(*value)));
            let slowed = Vec::from_iter(self.slowed.iter().map(|value| self.logarithm(*value)));
            let rounding = self.resolution / (self.first().abs() + self.resolution) / 12f64.sqrt();
            let alpha = BY_CHANCE[usize::from(self.ordinary.len() + slowed.len() > 3)];
            Estimate::pooled(&plain, &slowed, rounding).is_some_and(|shift| !shift.interval(alpha).contains(0.0))
        })
    }

    /// Whether a measurement could differ from the recording by this much, and yet be the same in every replay.
    pub fn may_hide_a_change(&self, looks: Looks) -> bool {
        let Some(gap) = self.recorded.map(|recorded| (recorded - self.first()).abs()) else { return false };
        match looks {
            // Memory that is read from /proc does not move in a slowed run.
            Looks::Memory => gap <= 0.25 * self.first(),
            _ if self.first() == 0.0 => gap <= 2.0 * FEW_UNITS * self.resolution,
            // A run of a fixed length.
            _ if self.is_seconds => gap <= 0.03 * self.first(),
            _ => looks == Looks::Timing && self.resolution < 1.0 && gap <= 0.005 * self.first(),
        }
    }

    /// Whether it is the one over the other in every replay, plainly or in percent, to the digits that are printed.
    pub fn is_ratio_of(&self, above: &Self, below: &Self) -> bool {
        let replays = |of: &Self| of.ordinary.iter().chain(&of.slowed).copied().collect::<Vec<_>>();
        let (own, tops, bottoms) = (replays(self), replays(above), replays(below));
        let [low, high] = self.range();
        let fits = |scale: f64| {
            own.iter().zip(&tops).zip(&bottoms).all(|((own, top), bottom)| {
                let error = (self.resolution + own * (above.resolution / top + below.resolution / bottom)) / 2.0;
                // Where rounding allows more than it varies by, any ratio of about that size would fit.
                error <= high - low && (scale * top / bottom - own).abs() <= error
            })
        };
        own.len() > 2 && own.len() == tops.len() && own.len() == bottoms.len() && (fits(1.0) || fits(100.0))
    }

    pub fn reading(&self, id: u64, change: FirstChange) -> Reading {
        let least_change = self.resolution.max(if self.is_seconds { LEAST_SECONDS } else { 0.0 });
        let (recorded, replayed, range, resolution) = (self.recorded, self.first(), self.range(), self.resolution);
        let lower = self.ordinary.iter().filter(|value| Some(**value) < recorded).count();
        let rank = [lower, self.ordinary.len()];
        let is_far = |slowed: &f64| (self.logarithm(*slowed) - self.logarithm(replayed)).abs() >= LEAST_MOVE.ln();
        let has_moved = !self.slowed.is_empty() && self.slowed.iter().all(is_far);
        Reading {
            id,
            change,
            recorded,
            replayed,
            range,
            rank,
            has_moved,
            rows: 1,
            resolution,
            least_change,
            is_chance: false,
        }
    }
}
