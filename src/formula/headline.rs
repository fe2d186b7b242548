//! The measurements that a study is about.

use std::collections::BTreeSet;

use super::steps::Key;
use super::study::Study;
use super::table::Table;
use crate::model::{Cell, Quantity, Source};

/// What evarc and the harnesses measure beside the time, whether or not anybody asked.
const ASIDES: [&str; 7] = ["cpu_time", "memory", "user", "system", "user_time", "system_time", "iterations"];

impl Study<'_> {
    /// What its conclusions rest on: the keys that its formulas use, or without formulas the headline ones.
    pub fn focus(&self) -> BTreeSet<Key> {
        let used: BTreeSet<Key> = self.figures().flat_map(|figure| figure.formula.keys()).collect();
        if used.is_empty() { self.table.headline_keys() } else { used }
    }
}

impl Table<'_> {
    /// Such as `time(xz, threads=2)`: the vector that a key is one number of.
    pub fn name_over_instances(&self, key: Key) -> String {
        let cell = Cell { instance: None, ..self.evaluation.cells[key.cell].clone() };
        format!("{}({})", self.evaluation.quantities[key.quantity].name, self.evaluation.cell_name(&cell))
    }

    /// Those of the author's own quantities, or failing these of the time.
    pub fn headline_keys(&self) -> BTreeSet<Key> {
        let quantities = &self.evaluation.quantities;
        let has_time = quantities.iter().any(|quantity| quantity.name == "time");
        let is_own = |it: &Quantity| !(it.source.is_usage() || has_time && ASIDES.contains(&it.name.as_str()));
        let has_own = quantities.iter().any(is_own);
        let is_headline = |it: &Quantity| if has_own { is_own(it) } else { it.source == Source::Time };
        self.keys().filter(|key| is_headline(&quantities[key.quantity])).collect()
    }
}
