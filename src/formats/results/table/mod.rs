//! Plain tables: CSV, TSV, JSON lines and xlsx, as people save them.

mod columns;
mod grid;
mod header;
mod number;
mod rows;
mod settings;
mod source;
mod spelling;
mod workbook;

pub use columns::FACTOR_PREFIX;
pub use grid::needs_guard;

use self::grid::Grid;
use super::limits;
use super::trial::Report;
use crate::error::Result;
use crate::formula::MAX_CELLS;
use crate::model::TableLayout;

pub(super) fn read_text(text: &str, layout: &TableLayout) -> Result<Report> {
    read(source::delimited(text)?, layout)
}

pub(super) fn read_json(text: &str, layout: &TableLayout) -> Result<Report> {
    read(source::objects(text)?, layout)
}

pub(super) fn read_workbook(content: &[u8], layout: &TableLayout) -> Result<Report> {
    read(workbook::sheet(content, layout.sheet.as_deref())?, layout)
}

/// A table with too many cells is refused before all its rows take room. Each part is read below the first lines.
pub(super) fn check_cells_in_parts(
    text: &str,
    layout: &TableLayout,
    read: fn(&str, &TableLayout) -> Result<Report>,
) -> Result<()> {
    const PART: usize = 10_000;
    if limits::count(b'\n', text.as_bytes()) <= MAX_CELLS {
        return Ok(());
    }
    let (mut lines, mut tally) = (text.split_inclusive('\n').peekable(), limits::Tally::default());
    let head: String = lines.by_ref().take(grid::HEAD).collect();
    while lines.peek().is_some() {
        let part = head.clone() + &String::from_iter(lines.by_ref().take(PART));
        // What else is wrong with a part is told of the whole, with its true line.
        read(&part, layout).iter().flat_map(|report| &report.trials).try_for_each(|trial| tally.count(trial))?;
    }
    Ok(())
}

fn read(grid: Grid, layout: &TableLayout) -> Result<Report> {
    let mut report = Report::new("table");
    let mut table = grid.into_table(layout.header, &mut report.notes)?;
    let mut columns = columns::Columns::of(&table, layout, &mut report.notes)?;
    spelling::unify(&mut table, &columns, &mut report.notes);
    if !columns.is_exported() {
        settings::take_out(&table, &mut columns, layout, &mut report.notes)?;
    }
    report.step_column = columns.step.map(|column| table.headers[column].name.clone());
    rows::add_trials(&table, &columns, layout.decimal, &mut report)?;
    Ok(report)
}
