//! A formula applied to samples: its value, its uncertainty, and whether it holds.

mod apart;

use std::cell::OnceCell;
use std::collections::BTreeSet;

use super::nature::Nature;
use super::steps::{Aggregate, Formula, Key, Op, Relation, Step};
use super::table::Table;
use crate::model::Sample;
use crate::stats::{self, Estimate};

pub struct Reading<'a> {
    pub formula: &'a Formula,
    pub table: &'a Table<'a>,
    pub keys: BTreeSet<Key>,
    /// `None` where a cell has no good trial, or the arithmetic is undefined.
    pub value: Option<f64>,
    /// The fewest good trials of any of its cells.
    pub trials: usize,
    /// How many trials gave no usable number.
    pub lost: usize,
    /// Each cell gave the same number in every trial.
    pub is_constant: bool,
    results: Vec<f64>,
    variances: OnceCell<Vec<f64>>,
}

impl<'a> Reading<'a> {
    pub fn new(formula: &'a Formula, table: &'a Table<'a>) -> Self {
        let keys: BTreeSet<Key> = formula.keys().collect();
        let results = formula.evaluate(|key, aggregate| aggregate.apply(&mut table.column(key).values.clone()));
        Self {
            value: results.last().copied().filter(|value| !value.is_nan()),
            trials: keys.iter().map(|key| table.column(*key).values.len()).min().unwrap_or(usize::MAX),
            lost: keys.iter().map(|key| table.lost(*key)).sum(),
            is_constant: keys.iter().all(|key| table.column(*key).is_constant()),
            variances: OnceCell::new(),
            formula,
            table,
            keys,
            results,
        }
    }

    /// The cell and quantity, if it is just their mean.
    pub fn single(&self) -> Option<Key> {
        match self.formula.steps[..] {
            [Step { op: Op::Trials(key, Aggregate::Mean), .. }] => Some(key),
            _ => None,
        }
    }

    pub fn natures(&self) -> impl Iterator<Item = &Nature> {
        self.keys.iter().map(|key| &self.table.natures[key.quantity])
    }

    pub fn is_performance(&self) -> bool {
        self.natures().any(Nature::is_performance)
    }

    /// Its trials were not run in shared rounds.
    pub fn is_from_harness(&self) -> bool {
        self.keys.iter().any(|key| self.table.is_from_harness(key.quantity))
    }

    /// Each of its numbers is another tool's mean with a standard error.
    pub fn has_reported_errors(&self) -> bool {
        self.trials == 1 && self.keys.iter().all(|key| self.table.column(*key).within.error().is_some())
    }

    /// It does not vary, and no tool says that it is uncertain.
    pub fn is_exact(&self) -> bool {
        self.is_constant && self.keys.iter().all(|key| self.table.column(*key).within.error().is_none())
    }

    /// One traced run among the trials of a long command is no reason to set them all aside.
    pub fn is_traced(&self) -> bool {
        let is_mostly_traced =
            |trials: &Vec<&Sample>| 2 * trials.iter().filter(|sample| sample.traced).count() > trials.len();
        self.keys.iter().any(|key| is_mostly_traced(&self.table.trials[key.cell]))
    }

    /// What is wrong with the trials behind it.
    pub fn note(&self) -> Option<String> {
        let table = self.table;
        let empty = self.keys.iter().find(|key| table.column(**key).values.is_empty());
        let Some(key) = empty.or_else(|| self.keys.iter().find(|key| table.lost(**key) > 0)) else {
            let undefined = "undefined: it divides by zero, overflows, or needs a positive number where it has none";
            return self.value.is_none().then(|| undefined.into());
        };
        let (name, trials) = (table.name(*key), Vec::from_iter(table.trials_of(*key)));
        let cause = trials.iter().find_map(|sample| sample.fault()).unwrap_or_else(|| "missing or not finite".into());
        Some(match trials.len() {
            0 => format!("{name} has no trial"),
            count => format!("{} of {count} trials gave no {name} ({cause})", table.lost(*key)),
        })
    }

    /// The power of a change of machine that it follows, where `power` gives that of each quantity.
    /// It is 0 for a ratio of two times, and 1 for a time or its cost.
    pub fn follows(&self, power: impl Fn(&Nature) -> i32) -> f64 {
        let doubled = self.formula.evaluate(|key, aggregate| {
            let factor = 2f64.powi(power(&self.table.natures[key.quantity]));
            aggregate.apply(&mut self.table.column(key).values.iter().map(|value| value * factor).collect::<Vec<_>>())
        });
        let last = self.results.len() - 1;
        let (before, after) = (self.results[last], doubled[last]);
        match (after / before).abs().log2() {
            _ if (after - before).abs() <= 1e-9 * before.abs().max(1e-6) => 0.0,
            power if power.is_finite() => power,
            _ => 1.0,
        }
    }

    /// The rounds of all its cells.
    pub fn rounds(&self) -> BTreeSet<u32> {
        self.keys.iter().flat_map(|key| &self.table.column(*key).rounds).copied().collect()
    }

    /// About how many steps one call of `resampled` takes.
    pub fn cost(&self) -> usize {
        self.formula.size() + self.formula.keys().map(|key| self.table.column(key).values.len()).sum::<usize>()
    }

    /// The result of every step, if each of `rounds` had been run as often as `drawn` says.
    pub fn resampled(&self, rounds: &[u32], drawn: &[u32]) -> Vec<f64> {
        let mut values = Vec::with_capacity(rounds.len());
        self.formula.evaluate(|key, aggregate| {
            let column = self.table.column(key);
            let is_complete = column.rounds.len() == rounds.len();
            values.clear();
            for (index, (round, value)) in column.rounds.iter().zip(&column.values).enumerate() {
                let place = if is_complete { index } else { rounds.partition_point(|other| other < round) };
                values.resize(values.len() + drawn[place] as usize, *value);
            }
            if values.is_empty() {
                values.extend(&column.values);
            }
            aggregate.apply(&mut values)
        })
    }

    /// `None` with fewer than two trials, unless a tool reported the errors.
    pub fn estimate(&self) -> Option<Estimate> {
        match self.single().filter(|_| !self.has_reported_errors()) {
            Some(key) => Estimate::of_mean(&self.table.column(key).values),
            None => self.estimate_of(self.results.len() - 1),
        }
    }

    fn estimate_of(&self, step: usize) -> Option<Estimate> {
        if self.has_reported_errors() {
            let variance = self.variances.get_or_init(|| apart::propagated_variances(self))[step];
            let freedom = self.keys.iter().map(|key| self.table.column(*key).within.freedom()).fold(1e6, f64::min);
            return variance.is_finite().then_some(Estimate { center: self.results[step], variance, freedom });
        }
        let center = Some(self.results[step]).filter(|center| self.trials >= 2 && !center.is_nan())?;
        if self.is_constant {
            return Some(Estimate::exact(center));
        }
        let variances = self.variances.get_or_init(|| {
            let rounds = Vec::from_iter(self.rounds());
            let seed = self.table.evaluation.seed;
            let by_round = stats::resample(seed, rounds.len(), self.cost(), |drawn| self.resampled(&rounds, drawn));
            if !self.is_from_harness() {
                return by_round;
            }
            // Trials in the same place may have shared a process. That may widen an interval, but never narrow it.
            let wider = |(apart, together): (f64, f64)| if together > apart { together } else { apart };
            apart::resampled_variances(self).into_iter().zip(by_round).map(wider).collect()
        });
        resampled_estimate(center, variances[step], self.trials)
    }

    /// Whether a claim holds; `None` while the data cannot tell. `growth` supposes that many times the trials.
    /// A lost trial leaves it open: the trials that finish are often the fast ones.
    pub fn holds(&self, alpha: f64, growth: f64) -> Option<bool> {
        if self.lost > 0 {
            return None;
        }
        let steps = &self.formula.steps;
        let alpha = alpha / steps.iter().filter(|step| matches!(step.op, Op::Compare(_))).count().max(1) as f64;
        let is_exact = self.is_exact() && !self.is_performance();
        let mut truths: Vec<Option<bool>> = Vec::with_capacity(steps.len());
        for (step, result) in steps.iter().zip(&self.results) {
            let any_is = |truth| step.inputs.iter().any(|input| truths[*input] == truth);
            let decided_by = |truth: bool| match (any_is(Some(truth)), any_is(None)) {
                (true, _) => Some(truth),
                (false, is_open) => (!is_open).then_some(!truth),
            };
            truths.push(match step.op {
                Op::Compare(_) if result.is_nan() => None,
                Op::Compare(_) if is_exact => Some(*result == 1.0),
                Op::Compare(relation) => self.compare(relation, &step.inputs, alpha, growth),
                Op::All => decided_by(false),
                Op::Any => decided_by(true),
                Op::Not => truths[step.inputs[0]].map(|truth| !truth),
                _ => None,
            });
        }
        truths.pop().flatten()
    }

    fn compare(&self, relation: Relation, inputs: &[usize], alpha: f64, growth: f64) -> Option<bool> {
        let difference = self.estimate_of(inputs[0])?;
        let (left, right) = (self.results[inputs[1]], self.results[inputs[2]]);
        if difference.variance.sqrt() <= 1e-12 * left.abs().max(right.abs()) {
            return Some(relation.holds(left, right));
        }
        let interval = difference.grown(growth).interval(alpha);
        if !matches!(relation, Relation::Equal | Relation::Unequal) {
            return (!interval.contains(0.0)).then(|| relation.holds(left, right));
        }
        let margin = self.table.evaluation.requirements.tolerance * right.abs();
        let is_inside = interval.low >= -margin && interval.high <= margin;
        let is_outside = interval.low > margin || interval.high < -margin;
        (is_inside || is_outside).then_some(is_inside == (relation == Relation::Equal))
    }

    /// How many further trials would settle a claim that is open.
    pub fn more_trials(&self, alpha: f64) -> Option<u32> {
        stats::more_trials(self.trials, |growth| self.holds(alpha, growth).is_some())
            .filter(|_| !self.has_reported_errors())
    }
}

/// Resampling understates the variance of few trials by the factor (n - 1) / n.
pub fn resampled_estimate(center: f64, variance: f64, trials: usize) -> Option<Estimate> {
    let count = trials as f64;
    let estimate = Estimate { center, variance: variance * count / (count - 1.0), freedom: count - 1.0 };
    estimate.variance.is_finite().then_some(estimate)
}
