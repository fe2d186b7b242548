//! One name that was typed in several ways.

use std::collections::{BTreeMap, HashMap};

use super::columns::Columns;
use super::grid::{Field, Table};
use crate::text::some_of;

/// Labels of a column that differ only in letter case or spacing take their commonest spelling.
pub fn unify(table: &mut Table, columns: &Columns, notes: &mut Vec<String>) {
    if columns.is_exported() {
        return;
    }
    let mut changes = BTreeMap::new();
    for column in columns.subject.iter().chain(&columns.instance).chain(&columns.factors) {
        let mut spellings: HashMap<String, Vec<(String, usize)>> = HashMap::new();
        for label in table.rows.iter().map(|row| row.fields[*column].label()) {
            let alike = spellings.entry(folded(&label)).or_default();
            match alike.iter_mut().take(100).find(|(known, _)| *known == label) {
                Some((_, count)) => *count += 1,
                None => alike.push((label.into(), 1)),
            }
        }
        spellings.values_mut().for_each(|alike| alike.sort_by_key(|(_, count)| std::cmp::Reverse(*count)));
        for row in &mut table.rows {
            if let Field::Text(label) = &mut row.fields[*column]
                && let Some((usual, _)) = spellings[&folded(label)].first().filter(|(usual, _)| usual != label)
            {
                changes.insert(std::mem::replace(label, usual.clone()), usual.clone());
            }
        }
    }
    if !changes.is_empty() {
        let changes: Vec<_> = changes.iter().map(|(rare, usual)| format!("`{rare}` as `{usual}`")).collect();
        notes.push(format!("names that differ only in case or spacing are one name: {}", some_of(&changes, 4)));
    }
}

/// Case does tell apart options such as `-o` and `-O`, single letters, and bits from bytes as in `8Mb`.
fn folded(label: &str) -> String {
    let fold = |word: &str| {
        let is_size = word.starts_with(|first: char| first.is_ascii_digit()) && word.ends_with(['b', 'B']);
        if word.starts_with('-') || word.len() == 1 || is_size { word.into() } else { word.to_lowercase() }
    };
    label.split_whitespace().map(fold).collect::<Vec<String>>().join(" ")
}
