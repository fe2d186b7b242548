//! A study under audit, and the measurements that its conclusions rest on.

use std::collections::{BTreeMap, BTreeSet};

use crate::Result;
use crate::formula::compile::Figure;
use crate::formula::reading::Reading;
use crate::formula::shown::amount;
use crate::formula::steps::Key;
use crate::formula::study::Study;
use crate::formula::table::Table;
use crate::model::{Direction, Evaluation, Sample};
use crate::text::some_of;

pub struct Case<'a> {
    pub(super) study: Study<'a>,
    pub(super) evaluation: &'a Evaluation,
    /// In run order.
    pub(super) samples: &'a [Sample],
    /// What the conclusions rest on. A fault elsewhere, such as noise in a time that nobody uses, is no finding.
    pub(super) focus: BTreeSet<Key>,
    /// By quantity: whether it is known which way is better.
    pub(super) is_directed: Vec<bool>,
    /// By claim.
    pub(super) holds: Vec<Option<bool>>,
}

/// The keys of one quantity that are set against each other, by subject.
pub type Contest = BTreeMap<u32, Vec<Key>>;

impl<'a> Case<'a> {
    pub fn new(evaluation: &'a Evaluation, samples: &'a [Sample]) -> Result<Self> {
        let mut study = Study::new(evaluation, samples)?;
        let is_directed = study.table.natures.iter().map(|nature| nature.better.is_some()).collect();
        // Subjects are tied or apart whichever way is better.
        study.table.natures.iter_mut().for_each(|nature| nature.better = nature.better.or(Some(Direction::Lower)));
        // A harness counts the iterations of one process, but whoever sums up a table counts trials.
        if evaluation.harness() == Some("table") {
            study.table.derive_errors();
        }
        let holds = |claim: &Figure| Reading::new(&claim.formula, &study.table).holds(study.alpha_of_claims(), 1.0);
        let holds = study.claims.iter().map(holds).collect();
        let mut focus = study.focus();
        focus.retain(|key| evaluation.runs(&evaluation.cells[key.cell]));
        Ok(Self { study, evaluation, samples, focus, is_directed, holds })
    }

    pub(super) fn table(&self) -> &Table<'a> {
        &self.study.table
    }

    pub(super) fn is_table(&self) -> bool {
        self.evaluation.harness() == Some("table")
    }

    pub(super) fn subject_of(&self, key: Key) -> u32 {
        self.evaluation.cells[key.cell].subject
    }

    pub(super) fn subject_name(&self, subject: u32) -> &str {
        &self.evaluation.subjects[subject as usize].name
    }

    pub(super) fn instance_name(&self, instance: u32) -> &str {
        &self.evaluation.instances[instance as usize].name
    }

    pub(super) fn amount(&self, quantity: usize, value: f64) -> String {
        amount(value, self.table().natures[quantity].label().as_deref())
    }

    pub(super) fn quantities(&self) -> BTreeSet<usize> {
        self.focus.iter().map(|key| key.quantity).collect()
    }

    /// Those among `keys` that have two subjects or more, by quantity.
    pub(super) fn contests(&self, keys: impl Iterator<Item = Key>) -> BTreeMap<usize, Contest> {
        let mut contests: BTreeMap<usize, Contest> = BTreeMap::new();
        for key in BTreeSet::from_iter(keys) {
            contests.entry(key.quantity).or_default().entry(self.subject_of(key)).or_default().push(key);
        }
        contests.retain(|_, subjects| subjects.len() > 1);
        contests
    }

    /// The keys of each claim that is settled, either way.
    pub(super) fn settled_claims(&self) -> impl Iterator<Item = impl Iterator<Item = Key>> {
        let claims = self.study.claims.iter().zip(&self.holds);
        claims.filter(|(_, holds)| holds.is_some()).map(|(claim, _)| claim.formula.keys())
    }

    /// Such as "`speedup`, `is_faster`": what rests on the keys of which `is_faulty` holds.
    pub(super) fn resting_on(&self, is_faulty: impl Fn(Key) -> bool) -> String {
        let figures = self.study.figures().filter(|figure| figure.formula.keys().any(&is_faulty));
        match figures.map(|figure| format!("`{}`", figure.name)).collect::<Vec<_>>() {
            names if names.is_empty() => "the means and rankings".into(),
            names => some_of(&names, 4),
        }
    }
}
