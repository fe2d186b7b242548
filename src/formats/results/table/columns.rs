//! Gives each column its part: by the flags, else by its header, else by its place.

use std::sync::LazyLock;

use regex::Regex;

use super::grid::{Row, Table};
use super::header::{Header, Meaning, without_mean};
use crate::error::{Error, Result};
use crate::model::TableLayout;

/// The header of a factor, as `export` writes it.
pub const FACTOR_PREFIX: &str = "factor:";

#[derive(Debug, Default)]
pub struct Columns {
    pub subject: Vec<usize>,
    pub instance: Vec<usize>,
    pub factors: Vec<usize>,
    pub quantities: Vec<Measured>,
    /// Together they tell one trial from another, as a fold and a seed do.
    pub trials: Vec<usize>,
    pub iteration: Option<usize>,
    /// It counts the steps of a training log.
    pub step: Option<usize>,
    /// Those that the user has said to be quantities.
    measurements: Vec<usize>,
    pub status: Option<usize>,
    /// These three describe the one column of numbers, row by row.
    pub quantity: Option<usize>,
    pub unit: Option<usize>,
    pub better: Option<usize>,
    pub count: Option<usize>,
}

#[derive(Debug)]
pub struct Measured {
    pub column: usize,
    pub deviation: Option<usize>,
    pub error: Option<usize>,
}

/// The columns that have no part yet.
struct Free<'a> {
    table: &'a Table,
    columns: Vec<usize>,
    /// By column: most of what it holds is numbers, or it holds nothing.
    is_numeric: Vec<bool>,
}

impl Free<'_> {
    fn all(&mut self, is_wanted: impl Fn(&Self, usize) -> bool) -> Vec<usize> {
        let (taken, rest) = self.columns.iter().partition(|column| is_wanted(self, **column));
        self.columns = rest;
        taken
    }

    fn first(&mut self, is_wanted: impl Fn(&Self, usize) -> bool) -> Option<usize> {
        let place = self.columns.iter().position(|column| is_wanted(self, *column))?;
        Some(self.columns.remove(place))
    }

    fn means(&self, column: usize, meaning: Meaning) -> bool {
        self.table.headers[column].means(meaning)
    }

    fn is_blank(&self, column: usize) -> bool {
        self.table.rows.iter().all(|row| row.fields[column].is_empty())
    }

    /// Numbers with a fraction measure something, whatever their header says.
    fn is_label(&self, column: usize) -> bool {
        // pandas writes `1.0` once a column has a gap.
        let is_counter = self.table.headers[column].numbers_trials();
        let is_whole =
            |text: &str| !text.strip_suffix(".0").filter(|_| is_counter).unwrap_or(text).contains(['.', ',']);
        !self.is_numeric[column]
            || matches!(self.table.headers[column].name.as_str(), "subject" | "instance" | "version")
            || self.table.rows.iter().all(|row| is_whole(&row.fields[column].label()))
    }

    /// As in `run1`, `run2`: one word before a number. Other words may well name what is compared.
    fn is_numbered(&self, column: usize) -> bool {
        let stem = |row: &Row| Some(row.fields[column].numbered()?.0);
        let first =
            self.table.rows.first().and_then(stem).filter(|stem| {
                ["r", "t", "#"].contains(&&*stem.to_lowercase()) || Header::parse(stem).numbers_trials()
            });
        first.is_some() && self.table.rows.iter().all(|row| stem(row) == first)
    }

    /// It holds the times of day at which the rows were measured, or, as Snakemake's does, their times once more.
    fn is_clock(&self, column: usize) -> bool {
        static MOMENT: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"^([0-9]+[-/.]){2}[0-9]+[T ]+[0-9]{1,2}:[0-9]{2}").expect("the pattern is sound")
        });
        let is_named = self.means(column, Meaning::Subject) || self.means(column, Meaning::Instance);
        self.table.headers[column].text == "h:m:s"
            || !is_named && self.table.rows.iter().all(|row| MOMENT.is_match(&row.fields[column].label()))
    }

    fn named(&mut self, names: &[String], flag: &str) -> Result<Vec<usize>> {
        let headers = &self.table.headers;
        let find = |name: &String| {
            let wanted = name.trim().to_lowercase();
            let column = (headers.iter().position(|header| header.text.to_lowercase() == wanted))
                .or_else(|| headers.iter().position(|header| header.name == wanted))
                .or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1).filter(|column| *column < headers.len()));
            let all = || headers.iter().map(|header| header.text.as_str()).collect::<Vec<_>>().join(", ");
            let column = column.ok_or_else(|| {
                Error::new(format!("{flag} {name}: it has no such column")).with_hint(format!("it has {}", all()))
            })?;
            self.first(|_, own| own == column).ok_or_else(|| {
                Error::new(format!("the column `{name}` is named twice")).with_hint("give each column one part")
            })
        };
        names.iter().map(find).collect()
    }
}

impl Columns {
    pub fn of(table: &Table, layout: &TableLayout, notes: &mut Vec<String>) -> Result<Self> {
        let is_numeric = |column: usize| {
            let mut given = table.rows.iter().map(|row| &row.fields[column]).filter(|field| !field.is_gap());
            let (count, numbers) = (given.clone().count(), given.by_ref().filter(|field| field.is_number()).count());
            count == 0
                || 2 * numbers > count
                || numbers > 0 && (table.headers[column].unit.is_some() || 2 * numbers == count)
        };
        let width = table.headers.len();
        let mut free = Free { table, columns: (0..width).collect(), is_numeric: (0..width).map(is_numeric).collect() };
        let mut own = Self {
            subject: free.named(&layout.subject, "--subject-column")?,
            instance: free.named(&layout.instance, "--instance-column")?,
            factors: free.named(&layout.factors, "--factor-column")?,
            step: free.named(layout.step.as_slice(), "--step-column")?.pop(),
            measurements: free.named(&layout.quantities, "--quantity-column")?,
            ..Self::default()
        };
        free.named(&layout.skipped, "--skip-column")?;
        own.factors.extend(free.all(|_, column| table.headers[column].text.starts_with(FACTOR_PREFIX)));
        let remarks = free.all(|free, column| {
            let is_index = table.headers[column].text.is_empty() && free.is_numeric[column];
            is_index || free.means(column, Meaning::Remark) || free.is_clock(column)
        });
        for column in remarks.into_iter().filter(|column| !free.is_blank(*column)) {
            notes.push(left_out(table, column));
        }
        own.take_bookkeeping(&mut free);
        own.take_labels(&mut free);
        free.columns.extend(&own.measurements);
        free.columns.sort_unstable();
        own.take_quantities(&mut free, notes);
        if own.quantities.iter().all(|own| table.rows.iter().all(|row| !row.fields[own.column].is_number())) {
            return Err(Error::new("as a table, it has no column of measurements"));
        }
        if own.quantities.len() > 1 {
            let unused = own.unit.take_if(|_| own.quantity.is_none()).into_iter().chain(own.better.take());
            notes.extend(unused.map(|column| left_out(table, column)));
        }
        Ok(own)
    }

    /// A table with these columns is one that `export` wrote, whose names and parts are exact.
    pub fn is_exported(&self) -> bool {
        self.quantity.and(self.unit).and(self.better).is_some()
    }

    /// The quantities that may yet turn out to be settings or steps.
    pub fn open(&self) -> Vec<usize> {
        let bare = self.quantities.iter().filter(|it| it.deviation.or(it.error).is_none()).map(|it| it.column);
        bare.filter(|column| !self.measurements.contains(column)).collect()
    }

    pub fn make_factor(&mut self, column: usize) {
        self.quantities.retain(|it| it.column != column);
        self.factors.push(column);
    }

    fn take_bookkeeping(&mut self, free: &mut Free) {
        let mut label = |meaning| free.first(|free, column| free.means(column, meaning) && free.is_label(column));
        self.status = label(Meaning::Status);
        (self.unit, self.better) = (label(Meaning::Unit), label(Meaning::Better));
        self.quantity = free.first(|free, column| free.means(column, Meaning::Quantity) && !free.is_numeric[column]);
        let is_counter = |free: &Free, column: usize| free.is_numeric[column] && free.is_label(column);
        self.trials = free.all(|free, column| {
            let is_numbered = free.means(column, Meaning::Trial) && free.is_numbered(column);
            is_numbered || free.table.headers[column].numbers_trials() && is_counter(free, column)
        });
        self.iteration = free.first(|free, column| free.means(column, Meaning::Iteration) && is_counter(free, column));
        if self.trials.is_empty() {
            self.trials.extend(self.iteration.take());
        }
    }

    fn take_labels(&mut self, free: &mut Free) {
        // Some numbers must be left to measure.
        let can_spare = |free: &Free, column: usize| {
            !free.is_numeric[column] || free.columns.iter().filter(|own| free.is_numeric[**own]).count() > 1
        };
        let parts =
            [(&mut self.subject, Meaning::Subject, "subject"), (&mut self.instance, Meaning::Instance, "instance")];
        for (part, meaning, name) in parts.into_iter().filter(|(part, ..)| part.is_empty()) {
            let exact = free.first(|free, column| free.table.headers[column].name == name);
            let is_named =
                |free: &Free, own: usize| free.means(own, meaning) && free.is_label(own) && can_spare(free, own);
            part.extend(
                exact.or_else(|| free.first(|free, column| is_named(free, column) && !free.is_numeric[column])),
            );
            if part.is_empty() {
                part.extend(free.first(is_named));
            }
        }
        for part in [&mut self.subject, &mut self.instance].into_iter().filter(|part| part.is_empty()) {
            part.extend(free.first(|free, column| !free.is_numeric[column]));
        }
        // Rows that any other label tells apart are never pooled.
        self.factors.extend(free.all(|free, column| {
            let is_named = free.means(column, Meaning::Subject) || free.means(column, Meaning::Instance);
            !free.is_numeric[column] || is_named && free.is_label(column) && can_spare(free, column)
        }));
    }

    /// A spread belongs to the quantity that it names, else to the one before it.
    fn take_quantities(&mut self, free: &mut Free, notes: &mut Vec<String>) {
        let headers = &free.table.headers;
        let is_spread = |free: &Free, own| free.means(own, Meaning::Deviation) || free.means(own, Meaning::Error);
        let spreads = free.all(is_spread);
        let margins = free.all(|free, own| {
            own > 0 && free.columns.contains(&(own - 1)) && headers[own].is_margin_of(&headers[own - 1])
        });
        if spreads.len() + margins.len() > 0 && free.columns.len() > 1 {
            self.count = free.first(|free, column| free.means(column, Meaning::Count) && free.is_label(column));
        }
        let measured = |column| Measured { column, deviation: None, error: None };
        self.quantities = free.all(|_, _| true).into_iter().map(measured).collect();
        for column in spreads {
            let (deviation, error) = (Meaning::Deviation, Meaning::Error);
            let is_error = headers[column].means(error);
            let stem = headers[column].spread_of(if is_error { error } else { deviation }).unwrap_or_default();
            let owner = match stem {
                "" => self.quantities.iter().rposition(|own| own.column < column),
                _ => self.quantities.iter().position(|own| without_mean(&headers[own.column].name) == stem),
            };
            match owner.map(|owner| &mut self.quantities[owner]) {
                Some(owner) if is_error => owner.error = Some(column),
                Some(owner) => owner.deviation = Some(column),
                None => self.quantities.push(measured(column)),
            }
        }
        // Like a `±`, it is kept as a standard deviation, which gives no interval.
        for column in margins {
            match self.quantities.iter_mut().find(|own| own.column + 1 == column && own.deviation.is_none()) {
                Some(owner) => owner.deviation = Some(column),
                None => notes.push(left_out(free.table, column)),
            }
        }
    }
}

fn left_out(table: &Table, column: usize) -> String {
    format!("column {} `{}` is left out", column + 1, table.headers[column].text)
}
