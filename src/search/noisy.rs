//! An outcome that varies between runs. Two worlds are only ever compared within a round, since machines drift.

use std::collections::BTreeMap;

use super::{Gauge, Set, Stopped};
use crate::stats::{Contrast, Estimate};

/// The rounds after which a claim is tested, and the error rate of each look.
const CLAIM: ([usize; 6], f64) = ([6, 10, 16, 24, 36, 56], 0.002);
/// The same for a step of the search. A wrong one costs runs, and is never reported.
const STEP: ([usize; 6], f64) = ([4, 6, 10, 15, 22, 32], 0.02);
/// A world has left the first side once it shows this part of the gap. At a half, two equal causes would be a tie.
const PART: f64 = 0.4;
/// What is left is not traced once it is known to be below this part of the whole.
const REMAINDER: f64 = 0.2;

/// The error rate at which a difference is dismissed as that small.
const DISMISSAL: f64 = 0.02;
/// With the runs that show whether a world works, one outcome stays below 1,500 runs.
const MOST_ROUNDS: u32 = 720;

#[derive(Clone, Copy, Debug)]
pub struct Noise {
    /// Compare logarithms, as for a positive quantity.
    pub is_relative: bool,
    /// On that scale, the least difference that is worth a cause.
    pub floor: f64,
    pub seed: u64,
}

/// Given the numbers of the rounds so far, says how many rounds have to be complete next; `None` when no more.
pub type Wants<'a> = &'a mut dyn FnMut(&[[f64; 2]]) -> Option<usize>;

/// Whoever runs the worlds.
pub trait PairedRounds {
    /// Whether a run of this world gives a result.
    fn works(&mut self, world: &Set) -> Result<bool, Stopped>;
    /// Runs both in rounds from number `first`, each shuffled by the seed. A run without a number gives NaN.
    fn pair(&mut self, worlds: [&Set; 2], seed: u64, first: u32, wants: Wants) -> Result<(), Stopped>;
}

pub struct Noisy<E> {
    run: E,
    noise: Noise,
    round: u32,
    gaps: BTreeMap<[Set; 2], f64>,
    /// Where only a part of a gap is being traced, its size.
    aims: BTreeMap<[Set; 2], f64>,
    /// The first difference that was found: that between the two sides.
    whole: Option<f64>,
}

impl<E: PairedRounds> Noisy<E> {
    pub fn new(run: E, noise: Noise) -> Self {
        Self { run, noise, round: 0, gaps: BTreeMap::new(), aims: BTreeMap::new(), whole: None }
    }

    /// Asks for rounds until `is_clear` holds at one of the `looks`. `None` if too few runs gave a number.
    fn estimate(
        &mut self,
        worlds: [&Set; 2],
        looks: &[usize],
        is_clear: impl Fn(Estimate) -> bool,
    ) -> Result<Option<Estimate>, Stopped> {
        let (is_relative, first) = (self.noise.is_relative, self.round + 1);
        let (mut estimate, mut done, mut is_exhausted) = (None, 0, false);
        self.run.pair(worlds, self.noise.seed, first, &mut |rounds| {
            let difference = |[from, to]: &[f64; 2]| if is_relative { to.ln() - from.ln() } else { to - from };
            let differences: Vec<f64> = rounds.iter().map(difference).filter(|it| it.is_finite()).collect();
            let enough = Contrast::paired(&differences).filter(|_| 2 * differences.len() > rounds.len());
            (estimate, done) = (enough.map(Contrast::difference), rounds.len());
            let is_settled = done > 0 && estimate.is_none_or(&is_clear);
            let next = looks.iter().copied().find(|look| *look > done).filter(|_| !is_settled)?;
            is_exhausted = first - 1 + next as u32 > MOST_ROUNDS;
            (!is_exhausted).then_some(next)
        })?;
        self.round += done as u32;
        if is_exhausted { Err(Stopped) } else { Ok(estimate) }
    }

    fn test(&mut self, from: &Set, to: &Set, negligible: f64) -> Result<bool, Stopped> {
        let ((looks, alpha), floor) = (CLAIM, self.noise.floor);
        let is_real = |gap: Estimate| !gap.interval(alpha).contains(0.0) && gap.center.abs() > floor;
        let is_small = |gap: Estimate| {
            let interval = gap.interval(DISMISSAL);
            interval.high.max(-interval.low) <= negligible
        };
        let Some(gap) = self.estimate([from, to], &looks, |gap| is_real(gap) || is_small(gap))? else {
            return Ok(false);
        };
        self.gaps.insert([from.clone(), to.clone()], gap.center);
        Ok(is_real(gap))
    }

    fn gap(&mut self, from: &Set, to: &Set) -> Result<Option<f64>, Stopped> {
        let key = [from.clone(), to.clone()];
        if !self.gaps.contains_key(&key) {
            let gap = self.estimate([from, to], &[15], |_| true)?;
            self.gaps.extend(gap.map(|gap| (key.clone(), gap.center)));
        }
        Ok(self.gaps.get(&key).copied())
    }
}

impl<E: PairedRounds> Gauge for Noisy<E> {
    const IS_EXACT: bool = false;

    fn works(&mut self, world: &Set) -> Result<bool, Stopped> {
        self.run.works(world)
    }

    fn differs(&mut self, from: &Set, to: &Set) -> Result<bool, Stopped> {
        let negligible = (2.0 * self.noise.floor).max(REMAINDER * self.whole.unwrap_or(0.0).abs());
        let differs = self.works(from)? && self.works(to)? && self.test(from, to, negligible)?;
        if differs && self.whole.is_none() {
            self.whole = self.gap(from, to)?;
        }
        Ok(differs)
    }

    fn leaves(&mut self, from: &Set, to: &Set, world: &Set) -> Result<bool, Stopped> {
        if !self.works(world)? {
            return Ok(false);
        }
        let Some(gap) = self.gap(from, to)? else { return Ok(false) };
        let (key, (looks, alpha)) = ([from.clone(), to.clone()], STEP);
        let aim = self.aims.get(&key).copied().unwrap_or(gap);
        let is_clear = |moved: Estimate| !moved.interval(alpha).contains(PART * aim);
        let Some(moved) = self.estimate([from, world], &looks, is_clear)? else { return Ok(false) };
        // A cause of about that size would be a tie at every step. It becomes the one to look for.
        if !is_clear(moved) && !moved.interval(CLAIM.1).contains(0.0) && moved.center / aim > 0.0 {
            self.aims.insert(key, moved.center);
            return Ok(true);
        }
        Ok(moved.center / aim > PART)
    }

    fn proves(&mut self, from: &Set, to: &Set) -> Result<bool, Stopped> {
        self.test(from, to, self.noise.floor)
    }

    /// Beside that of the first side, which is taken as 1, or as 0 where the scale is not relative.
    fn number(&mut self, world: &Set) -> Result<Option<f64>, Stopped> {
        let gap = if world.is_empty() { Some(0.0) } else { self.gap(&Set::new(), world)? };
        Ok(gap.map(|gap| if self.noise.is_relative { gap.exp() } else { gap }))
    }
}
