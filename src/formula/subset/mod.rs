//! The pragmatic evaluation model: a random subset of the instances that estimates the values of the whole suite.

mod count;
pub mod report;
mod restrict;
mod target;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::Serialize;

use count::Pool;
use restrict::{Outline, Place};
use target::{Target, evaluate};

use super::compile::Figure;
use super::steps::Formula;
use super::study::Study;
use crate::Result;
use crate::model::{Evaluation, Sample};
use crate::stats::{self, Interval};

/// No round has this number, so the draw has nothing to do with the order of any round.
const STREAM: u32 = u32::MAX;

/// How large a subset has to be, before any is drawn.
pub struct Plan {
    pool: Pool,
    count: usize,
    /// Each with the half width of its interval.
    targets: Vec<(Target, f64)>,
}

pub struct Subset {
    /// Rising.
    pub instances: Vec<u32>,
    /// Those of them that a formula names.
    pub named: Vec<u32>,
    /// How many instances the suite has.
    pub of: usize,
    pub values: Vec<Estimated>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Estimated {
    pub name: String,
    /// From the subset alone.
    pub estimate: Option<f64>,
    /// For the value of the whole suite, as it was measured.
    pub interval: Option<Interval>,
    pub whole: Option<f64>,
    pub unit: Option<String>,
    pub note: Option<String>,
}

impl Plan {
    pub fn new(evaluation: &Evaluation, samples: &[Sample]) -> Result<Self> {
        let study = Study::new(evaluation, samples)?;
        let (named, targets) = (study.named_instances(), study.targets());
        let used: BTreeSet<u32> = evaluation.cells.iter().filter_map(|cell| cell.instance).collect();
        let pool = Pool {
            members: used.difference(&named).copied().collect(),
            places: places(evaluation, &named, |_| false),
            tolerance: evaluation.requirements.tolerance,
            alpha: study.alpha(),
        };
        let sampled: Vec<&Target> = targets.iter().filter(|target| target.is_sampled()).collect();
        let (count, margins) = match targets.iter().any(|target| target.outline.has_summary()) || named.is_empty() {
            false => (0, Vec::new()),
            true if sampled.is_empty() => (pool.members.len(), Vec::new()),
            true => pool.count_for(&sampled),
        };
        let mut margins = margins.into_iter();
        let with_margin = |target: Target| {
            let margin = if target.is_sampled() { margins.next() } else { None };
            (target, margin.unwrap_or(0.0))
        };
        Ok(Self { pool, count, targets: targets.into_iter().map(with_margin).collect() })
    }

    /// A draw that misses is never drawn again: a subset that was chosen for its fit has no valid interval.
    pub fn draw(&self, seed: u64) -> Subset {
        let order = stats::round_order(seed, STREAM, self.pool.members.len());
        let first = |count| self.pool.with(order.iter().copied().take(count));
        // A summary over part of the suite needs at least one instance from that part.
        let is_enough = |places: &Vec<Place>| {
            self.targets.iter().all(|(target, _)| !target.is_sampled() || target.estimate(places).is_some())
        };
        let places = (self.count..order.len()).map(first).find(is_enough).unwrap_or_else(|| first(order.len()));
        let those =
            |is_wanted: fn(Place) -> bool| (0..).zip(&places).filter(|it| is_wanted(*it.1)).map(|it| it.0).collect();
        let named: Vec<u32> = those(|place| place == Place::Always);
        Subset {
            instances: those(|place| place != Place::Out),
            of: order.len() + named.len(),
            values: self.targets.iter().map(|(target, margin)| self.estimated(target, *margin, &places)).collect(),
            named,
        }
    }

    fn estimated(&self, target: &Target, margin: f64, places: &[Place]) -> Estimated {
        let estimate = target.estimate(places).filter(|_| target.whole.is_some());
        let note = match (estimate, target.whole) {
            (_, None) => Some("it has no value in this bundle"),
            (None, _) => Some("a minimum, maximum, median or other quantile cannot be estimated from a subset"),
            _ if !target.outline.has_summary() => Some("exact: it names its instances, which are always included"),
            (Some(estimate), Some(whole)) if !stats::agree(whole, estimate, Some(self.pool.tolerance.max(1e-9))) => {
                Some("this draw is one of the few that miss the tolerance")
            }
            _ => None,
        };
        // The whole suite, summed in another order, may differ in its last bits.
        let margin = margin.max(1e-12 * estimate.unwrap_or(0.0).abs());
        Estimated {
            name: target.name.clone(),
            estimate,
            interval: estimate.map(|estimate| Interval { low: estimate - margin, high: estimate + margin }),
            whole: target.whole,
            unit: target.unit.clone(),
            note: note.map(String::from),
        }
    }
}

fn places(evaluation: &Evaluation, named: &BTreeSet<u32>, is_drawn: impl Fn(u32) -> bool) -> Vec<Place> {
    let place = |instance| match (named.contains(&instance), is_drawn(instance)) {
        (true, _) => Place::Always,
        (false, true) => Place::Drawn,
        (false, false) => Place::Out,
    };
    (0..evaluation.instances.len() as u32).map(place).collect()
}

impl Study<'_> {
    /// With values and claims that need only the evaluation's subset, if it has one. Those that cannot do without the
    /// other instances are left out.
    pub fn on_subset(mut self) -> Self {
        let (table, subset) = (&self.table, &self.table.evaluation.subset);
        if subset.is_empty() {
            return self;
        }
        let places = places(table.evaluation, &self.named_instances(), |it| subset.binary_search(&it).is_ok());
        let result = |formula: &Formula| evaluate(formula, table).pop().filter(|result| !result.is_nan());
        let restrict = |figure: &Figure| {
            let restricted = Outline::of(&figure.formula, table.evaluation).restrict(&figure.formula, &places)?;
            let formula = restricted.calibrated(&figure.formula, |formula| evaluate(formula, table));
            // A claim about every instance may fail on just those that are left out.
            let is_faithful = !figure.is_truth || result(&figure.formula).is_none_or(|it| result(&formula) == Some(it));
            is_faithful.then(|| Figure { formula, ..figure.clone() })
        };
        [self.values, self.claims] = [&self.values, &self.claims].map(|all| all.iter().filter_map(restrict).collect());
        self
    }
}
