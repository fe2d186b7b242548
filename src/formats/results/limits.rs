//! How much a file of results may hold. Each limit is checked by counting, before parsing or assembling takes its room.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use super::trial::Trial;
use crate::error::{Error, Result};
use crate::formula::{MAX_CELLS, MAX_NAMES};

/// Of one file, both packed and unpacked.
pub const MAX_BYTES: u64 = 128 << 20;
/// Lines of a text, rows of a table, or objects in JSON.
pub const MAX_ROWS: usize = 1_000_000;
pub const MAX_COLUMNS: usize = 2000;
/// Fields of a table, or values in JSON: as many numbers as one part of a manifest holds with room to spare.
pub const MAX_VALUES: usize = 5_000_000;

fn check(count: usize, limit: usize, what: &str) -> Result<()> {
    if count > limit {
        return Err(Error::new(format!("it holds more than {limit} {what}, the limit for results"))
            .with_hint("split it into several files"));
    }
    Ok(())
}

pub fn check_size(size: u64) -> Result<()> {
    check(size.div_ceil(1 << 20) as usize, (MAX_BYTES >> 20) as usize, "MiB")
}

pub fn check_rows(rows: usize) -> Result<()> {
    check(rows, MAX_ROWS, "rows")
}

pub fn check_columns(columns: usize) -> Result<()> {
    check(columns, MAX_COLUMNS, "columns")
}

pub fn check_values(values: usize) -> Result<()> {
    check(values, MAX_VALUES, "values")
}

pub fn check_cells(cells: usize) -> Result<()> {
    check(cells, MAX_CELLS, "cells")
}

pub fn count(sign: u8, content: &[u8]) -> usize {
    memchr::memchr_iter(sign, content).count()
}

/// For text in any encoding. Each of these signs begins or ends a value in some format.
pub fn check_text(content: &[u8]) -> Result<()> {
    let start: String =
        content.iter().take(4096).filter(|byte| byte.is_ascii_graphic()).map(|it| *it as char).collect();
    let row_signs: &[u8] = if super::json::is_json(&start) { b"{" } else { b"\n\r" };
    row_signs.iter().try_for_each(|sign| check_rows(count(*sign, content)))?;
    b",;|[".iter().try_for_each(|sign| check_values(count(*sign, content)))
}

/// What trials ask of the bundle that is to hold them, so far. It keeps hashes in place of names.
#[derive(Default)]
pub struct Tally {
    hasher: RandomState,
    cells: HashSet<u64>,
    quantities: HashSet<u64>,
    levels: HashMap<u64, HashSet<u64>>,
}

impl Tally {
    pub fn count(&mut self, Trial { subject, instance, levels, figures, .. }: &Trial) -> Result<()> {
        if self.cells.insert(self.hasher.hash_one((subject, instance, levels))) {
            for (factor, level) in levels {
                let known = self.levels.entry(self.hasher.hash_one(factor)).or_default();
                known.insert(self.hasher.hash_one(level));
                check(known.len(), MAX_NAMES, &format!("levels of the factor `{factor}`"))?;
            }
        }
        self.quantities.extend(figures.iter().map(|figure| self.hasher.hash_one(&figure.quantity)));
        check(self.quantities.len(), MAX_NAMES, "quantities")?;
        check_cells(self.cells.len())
    }
}
