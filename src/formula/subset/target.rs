//! The numbers that a subset has to estimate.

use std::collections::{BTreeMap, BTreeSet};

use super::restrict::{Outline, Place};
use crate::formula::Unit;
use crate::formula::compile::Figure;
use crate::formula::steps::{Aggregate, Formula, Key, Op, Step};
use crate::formula::study::Study;
use crate::formula::table::Table;

pub struct Target {
    pub name: String,
    pub unit: Option<String>,
    /// Over the whole suite.
    pub whole: Option<f64>,
    pub outline: Outline,
    /// With the measurements in it as numbers.
    formula: Formula,
}

pub fn evaluate(formula: &Formula, table: &Table) -> Vec<f64> {
    formula.evaluate(|key, aggregate| aggregate.apply(&mut table.column(key).values.clone()))
}

impl Target {
    fn new(name: String, unit: Option<String>, mut formula: Formula, table: &Table) -> Self {
        let (outline, results) = (Outline::of(&formula, table.evaluation), evaluate(&formula, table));
        for (step, result) in formula.steps.iter_mut().zip(&results) {
            if matches!(step.op, Op::Trials(..)) {
                step.op = Op::Number(*result);
            }
        }
        Self { name, unit, whole: results.last().copied().filter(|whole| !whole.is_nan()), outline, formula }
    }

    /// Whether the size of the subset bears on it.
    pub fn is_sampled(&self) -> bool {
        self.whole.is_some() && self.outline.has_summary() && !self.outline.has_quantile
    }

    pub fn size(&self) -> usize {
        self.formula.size()
    }

    pub fn estimate(&self, places: &[Place]) -> Option<f64> {
        let restricted = self.outline.restrict(&self.formula, places)?;
        restricted.formula.evaluate(|_, _| f64::NAN).pop().filter(|estimate| !estimate.is_nan())
    }
}

impl Study<'_> {
    /// The values and claims, but for a value that is one number for each instance.
    pub(super) fn summaries(&self) -> impl Iterator<Item = &Figure> {
        let names: BTreeSet<&String> = self.table.evaluation.values.iter().map(|value| &value.name).collect();
        self.figures().filter(move |figure| figure.is_truth || names.contains(&figure.name))
    }

    /// The instances that a value or claim names.
    pub(super) fn named_instances(&self) -> BTreeSet<u32> {
        let named = |figure: &Figure| Vec::from_iter(Outline::of(&figure.formula, self.table.evaluation).named());
        self.summaries().flat_map(named).collect()
    }

    /// The values, and the summaries that claims compare. Failing those, each subject's average of each quantity.
    pub(super) fn targets(&self) -> Vec<Target> {
        let (table, mut targets) = (&self.table, Vec::<Target>::new());
        for Figure { name, unit, formula, is_truth } in self.summaries() {
            if !is_truth {
                targets.push(Target::new(name.clone(), unit.as_ref().and_then(Unit::label), formula.clone(), table));
            }
            let comparisons = formula.steps.iter().filter(|step| *is_truth && matches!(step.op, Op::Compare(_)));
            for (side, root) in comparisons.flat_map(|step| ["left", "right"].into_iter().zip(&step.inputs[1..])) {
                let name = format!("the {side} side of claim:{name}");
                let target = Target::new(name, None, Formula::cut_from(&formula.steps, *root), table);
                if target.outline.has_summary() && targets.iter().all(|known| known.whole != target.whole) {
                    targets.push(target);
                }
            }
        }
        let named = self.named_instances();
        let is_named = |key: Key| table.evaluation.cells[key.cell].instance.is_none_or(|it| named.contains(&it));
        let needs_no_more = !named.is_empty() && self.figures().all(|figure| figure.formula.keys().all(is_named));
        if !needs_no_more && !targets.iter().any(|target| target.outline.has_summary()) {
            targets.splice(..0, self.averages());
        }
        targets
    }

    fn averages(&self) -> Vec<Target> {
        let (table, evaluation) = (&self.table, self.table.evaluation);
        let mut groups: BTreeMap<_, Vec<Key>> = BTreeMap::new();
        for key in self.focus().into_iter().filter(|key| !table.column(*key).values.is_empty()) {
            let cell = &evaluation.cells[key.cell];
            let levels: Vec<_> = evaluation.varied(cell).collect();
            groups.entry((key.quantity, cell.subject, levels)).or_default().push(key);
        }
        let average = |keys: Vec<Key>| {
            let is_positive = keys.iter().flat_map(|key| &table.column(*key).values).all(|value| *value > 0.0);
            let (name, how) = if is_positive { ("geomean", Aggregate::Geomean) } else { ("mean", Aggregate::Mean) };
            let mut steps: Vec<Step> = keys.iter().flat_map(|key| Formula::mean_of(*key).steps).collect();
            steps.push(Step { op: Op::Aggregate(how), inputs: (0..keys.len()).collect() });
            let name = format!("{name}({})", table.name_over_instances(keys[0]));
            Target::new(name, table.natures[keys[0].quantity].label(), Formula { steps }, table)
        };
        groups.into_values().map(average).collect()
    }
}
