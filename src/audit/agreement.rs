//! Reliability, which is how far repeats agree, and validity, which is how far different views of the subjects do.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::Case;
use crate::formula::steps::{Aggregate, Key};
use crate::formula::table::Table;
use crate::model::{Direction, Sample, SampleKind};
use crate::stats;
use crate::text::{count, percent, some_of};

/// Orders are compared among the first this many subjects.
const MOST_SUBJECTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Between {
    Rounds,
    Replays,
    Quantities,
    Instances,
    Levels,
}

#[derive(Clone, Debug, Serialize)]
pub struct Agreement {
    pub between: Between,
    /// What agrees, such as `means of time` or `ranking by size`.
    pub of: String,
    /// 1 is full agreement. For rankings it is Kendall's tau, from -1; otherwise a share, from 0.
    pub value: f64,
    pub detail: String,
}

/// For each subject, the numbers that one view has of it, by instance.
type View = BTreeMap<u32, BTreeMap<Option<u32>, f64>>;

impl Case<'_> {
    /// Between its own rounds, and between it and the samples of each of its `replays`.
    pub fn reliability(&self, replays: &[&[Sample]]) -> Vec<Agreement> {
        let table = self.table();
        let replays: Vec<Table> = replays.iter().map(|it| Table::new(self.evaluation, it, SampleKind::Trial)).collect();
        let mut all = Vec::new();
        for quantity in self.quantities() {
            let keys = || self.focus.iter().copied().filter(move |key| key.quantity == quantity);
            let halves = keys().map(|key| table.column(key).values.split_at(table.column(key).values.len() / 2));
            all.extend(self.means_agree(
                Between::Rounds,
                quantity,
                halves,
                "between the first half of the rounds and the second",
            ));
            let rounds: BTreeSet<u32> = keys().flat_map(|key| &table.column(key).rounds).copied().collect();
            let in_round = |round: &u32| {
                self.view(quantity, None, |key| {
                    let column = table.column(key);
                    Some(column.values[column.rounds.binary_search(round).ok()?])
                })
            };
            all.extend(self.orders_agree(Between::Rounds, quantity, "round", rounds.iter().map(in_round).collect()));

            let again = keys().flat_map(|key| {
                replays.iter().map(move |it| (&table.column(key).values[..], &it.column(key).values[..]))
            });
            let with = format!("with {}", count(replays.len(), "other run"));
            all.extend(self.means_agree(Between::Replays, quantity, again, &with));
            let views = replays.iter().chain([table]).map(|table| self.view(quantity, None, |key| mean(table, key)));
            all.extend(self.orders_agree(Between::Replays, quantity, "run", views.collect()));
        }
        all
    }

    pub fn validity(&self) -> Vec<Agreement> {
        let means = |quantity, level| self.view(quantity, level, |key| mean(self.table(), key));
        let reported: BTreeSet<usize> =
            self.table().headline_keys().iter().chain(&self.focus).map(|key| key.quantity).collect();
        let directed: Vec<usize> = reported.into_iter().filter(|quantity| self.is_directed[*quantity]).collect();
        let names: Vec<_> = directed.iter().map(|quantity| &self.evaluation.quantities[*quantity].name).collect();
        let views = directed.iter().map(|quantity| (*quantity, means(*quantity, None))).collect();
        let mut all = Vec::from_iter(self.ranked(Between::Quantities, some_of(&names, 4), "quantity", views));
        for quantity in self.quantities() {
            let mut views: BTreeMap<u32, View> = BTreeMap::new();
            for (subject, own) in means(quantity, None) {
                for (instance, mean) in own.into_iter().filter_map(|(instance, mean)| Some((instance?, mean))) {
                    views.entry(instance).or_default().insert(subject, [(None, mean)].into());
                }
            }
            all.extend(self.orders_agree(Between::Instances, quantity, "instance", views.into_values().collect()));
            for factor in self.evaluation.factors.iter().filter(|factor| !factor.is_label) {
                let views = factor.levels.iter().map(|level| means(quantity, Some((&factor.name, level))));
                let agreement = self.orders_agree(Between::Levels, quantity, "level", views.collect());
                all.extend(
                    agreement.map(|it| Agreement { detail: format!("{} of `{}`", it.detail, factor.name), ..it }),
                );
            }
        }
        all
    }

    /// At the baseline of every factor, but for one that is at another `level`.
    fn view(&self, quantity: usize, level: Option<(&String, &String)>, number: impl Fn(Key) -> Option<f64>) -> View {
        let mut view = View::new();
        for (index, cell) in self.evaluation.cells.iter().enumerate() {
            let is_at_level =
                level.is_none_or(|(factor, level)| cell.levels.get(factor).is_none_or(|own| own == level));
            let is_else_plain =
                self.evaluation.varied(cell).all(|(name, _)| level.is_some_and(|(factor, _)| factor == name));
            if let Some(number) = number(Key { cell: index, quantity }).filter(|_| is_at_level && is_else_plain) {
                view.entry(cell.subject).or_default().insert(cell.instance, number);
            }
        }
        view
    }

    fn means_agree<'s>(
        &self,
        between: Between,
        quantity: usize,
        pairs: impl Iterator<Item = (&'s [f64], &'s [f64])>,
        how: &str,
    ) -> Option<Agreement> {
        let tolerance = self.table().natures[quantity].tolerance.unwrap_or(self.evaluation.requirements.tolerance);
        let pairs = pairs.filter(|(one, other)| !one.is_empty() && !other.is_empty());
        let pairs: Vec<(f64, f64)> = pairs.map(|(one, other)| (stats::mean(one), stats::mean(other))).collect();
        let agreeing = pairs.iter().filter(|(one, other)| stats::agree(*one, *other, Some(tolerance))).count();
        (!pairs.is_empty()).then(|| Agreement {
            between,
            of: format!("means of {}", self.evaluation.quantities[quantity].name),
            value: agreeing as f64 / pairs.len() as f64,
            detail: format!("{agreeing} of {} agree within {} {how}", pairs.len(), percent(tolerance)),
        })
    }

    fn orders_agree(&self, between: Between, quantity: usize, noun: &str, views: Vec<View>) -> Option<Agreement> {
        let views = views.into_iter().map(|view| (quantity, view)).collect();
        self.ranked(between, self.evaluation.quantities[quantity].name.clone(), noun, views)
    }

    /// Each of the `views` comes with its quantity.
    fn ranked(&self, between: Between, by: String, noun: &str, views: Vec<(usize, View)>) -> Option<Agreement> {
        let subjects = self.evaluation.subjects.len().min(MOST_SUBJECTS) as u32;
        let scores = |(quantity, view): &(usize, View)| {
            let sign = if self.table().natures[*quantity].better == Some(Direction::Higher) { -1.0 } else { 1.0 };
            (0..subjects).map(|subject| Some(sign * score(view, subject)?)).collect()
        };
        let value = stats::concordance(&views.iter().map(scores).collect::<Vec<_>>())?;
        let among = if noun == "quantity" { format!("{} quantities", views.len()) } else { count(views.len(), noun) };
        let detail =
            format!("two subjects keep their order {} of the time across {among}", percent(f64::midpoint(value, 1.0)));
        Some(Agreement { between, of: format!("ranking by {by}"), value, detail })
    }
}

fn mean(table: &Table, key: Key) -> Option<f64> {
    Some(stats::mean(&table.column(key).values)).filter(|mean| !mean.is_nan())
}

/// As in a ranking: the geometric mean over the instances that all subjects have.
fn score(view: &View, subject: u32) -> Option<f64> {
    let is_shared = |instance: &Option<u32>| {
        instance.is_none() || view.values().all(|own| own.contains_key(instance) || own.contains_key(&None))
    };
    let mut numbers: Vec<f64> = view.get(&subject)?.iter().filter(|(it, _)| is_shared(it)).map(|(_, it)| *it).collect();
    let is_positive = view.values().flat_map(|own| own.values()).all(|number| *number > 0.0);
    Some(if is_positive { Aggregate::Geomean } else { Aggregate::Mean }.apply(&mut numbers)).filter(|it| !it.is_nan())
}
