//! How many instances to draw. The count never depends on which ones are then drawn.

use super::restrict::Place;
use super::target::Target;
use crate::stats::{self, Estimate};

/// The spread is taken to be this much larger than it is, since estimates from few instances are not quite normal.
const INFLATION: f64 = 1.2;
const FEWEST: usize = 3;
/// The spread comes from leaving out each instance in turn; in a larger suite, each of this many groups.
const MOST_GROUPS: usize = 200;
/// The count is tried on this many random subsets; in a large suite on fewer, to keep within `WORK` steps.
const TRIES: std::ops::RangeInclusive<usize> = 200..=1000;
const WORK: usize = 2_000_000;

/// The instances to draw from.
pub struct Pool {
    pub members: Vec<u32>,
    /// By instance, with every member out.
    pub places: Vec<Place>,
    pub tolerance: f64,
    pub alpha: f64,
}

impl Pool {
    /// `drawn` has places among the members.
    pub fn with(&self, drawn: impl IntoIterator<Item = usize>) -> Vec<Place> {
        let mut places = self.places.clone();
        drawn.into_iter().for_each(|member| places[self.members[member] as usize] = Place::Drawn);
        places
    }

    /// The smallest count that is enough for every target, and for each the half width of its interval.
    pub fn count_for(&self, targets: &[&Target]) -> (usize, Vec<f64>) {
        let all = self.members.len();
        let spreads: Vec<f64> = targets.iter().map(|target| self.spread(target)).collect();
        let are_within = |margins: &[f64]| {
            margins.iter().zip(targets).all(|(margin, it)| *margin <= self.tolerance * it.whole.unwrap_or(0.0).abs())
        };
        let margins = |count| spreads.iter().map(|spread| self.margin(*spread, count)).collect::<Vec<_>>();
        let mut count = FEWEST + Vec::from_iter(FEWEST..all).partition_point(|count| !are_within(&margins(*count)));
        let work: usize = targets.iter().map(|target| target.size()).sum();
        let tries = (WORK / work.max(1)).clamp(*TRIES.start(), *TRIES.end());
        // A few outlying instances defeat any formula, so the count has to pass in practice too.
        while count < all {
            let errors = self.errors(targets, count, tries);
            if are_within(&errors) {
                return (count, margins(count).into_iter().zip(errors).map(|(one, other)| one.max(other)).collect());
            }
            count += count.min(all - count).div_ceil(6);
        }
        (all, vec![0.0; targets.len()])
    }

    /// The square of the spread between instances: an estimate from n of N has this times (1/n - 1/N) for its variance.
    fn spread(&self, target: &Target) -> f64 {
        let (all, order) = (self.members.len(), stats::round_order(0, 0, self.members.len()));
        let groups = all.min(MOST_GROUPS);
        let without = |group: usize| {
            let kept: Vec<usize> = (0..all).filter(|rank| rank % groups != group).map(|rank| order[rank]).collect();
            let share = 1.0 / kept.len() as f64 - 1.0 / all as f64;
            Some((target.estimate(&self.with(kept))? - target.whole?).powi(2) / share)
        };
        (0..groups).map(|group| without(group).unwrap_or(f64::INFINITY)).sum::<f64>() / groups as f64
    }

    fn margin(&self, spread: f64, count: usize) -> f64 {
        let variance = INFLATION.powi(2) * spread * (1.0 / count as f64 - 1.0 / self.members.len() as f64);
        Estimate { center: 0.0, variance, freedom: count as f64 - 1.0 }.interval(self.alpha).high
    }

    /// For each target, the error that no more than half of `alpha` of the tries exceed.
    fn errors(&self, targets: &[&Target], count: usize, tries: usize) -> Vec<f64> {
        let mut errors = vec![Vec::with_capacity(tries); targets.len()];
        for draw in 1..=tries as u32 {
            let places = self.with(stats::round_order(0, draw, self.members.len()).into_iter().take(count));
            for (target, errors) in targets.iter().zip(&mut errors) {
                let error = target.estimate(&places).zip(target.whole).map(|(one, other)| (one - other).abs());
                errors.push(error.unwrap_or(f64::INFINITY));
            }
        }
        let spared = (self.alpha / 2.0 * tries as f64) as usize;
        let nth = |mut errors: Vec<f64>| *errors.select_nth_unstable_by(tries - 1 - spared, f64::total_cmp).1;
        errors.into_iter().map(nth).collect()
    }
}
