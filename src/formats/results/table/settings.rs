//! Finds the columns of numbers that say what was run, and so keep rows from being pooled as trials.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::columns::Columns;
use super::grid::{Field, Row, Table};
use super::header::Meaning;
use crate::error::{Error, Result};
use crate::formula::is_known_quantity;
use crate::model::number::read;
use crate::model::{DecimalMark, TableLayout};

/// What a column that varies among the rows of one cell may be.
enum Looks {
    Setting,
    Doubtful,
    Measurement,
}

/// Moves steps and settings out of the quantities. Those that the user has named as quantities stay.
pub fn take_out(table: &Table, columns: &mut Columns, layout: &TableLayout, notes: &mut Vec<String>) -> Result<()> {
    if let Some(recorded) = &layout.recorded_factors {
        for column in columns.open() {
            if recorded.contains(&table.headers[column].name) {
                columns.make_factor(column);
            }
        }
    } else if columns.step.is_none() {
        columns.step = step_column(table, columns);
    }
    if let Some(step) = columns.step {
        let (open, headers) = (columns.open(), &table.headers);
        columns
            .quantities
            .retain(|it| it.column != step && !(open.contains(&it.column) && headers[it.column].counts_steps()));
        columns.trials.retain(|column| *column != step);
        columns.iteration.take_if(|column| *column == step);
    }
    if layout.recorded_factors.is_some() {
        return Ok(());
    }
    for column in columns.open() {
        let mut labels = table.rows.iter().map(|row| row.fields[column].label());
        let varies = labels.next().is_some_and(|first| labels.any(|label| label != first));
        if table.headers[column].is_configuration() && varies && columns.quantities.len() > 1 {
            columns.make_factor(column);
        }
    }
    // One that has its name goes first, since it may leave no rows for another to tell apart.
    let (named, unnamed): (Vec<_>, Vec<_>) =
        columns.open().into_iter().partition(|it| table.headers[*it].means(Meaning::Setting));
    let mut pools = pools(table, columns);
    for column in named.into_iter().chain(unnamed) {
        let header = &table.headers[column];
        match looks(table, columns, &pools, column) {
            _ if columns.quantities.len() < 2 => break,
            Looks::Measurement => continue,
            Looks::Doubtful => {
                let name = &header.name;
                return Err(Error::new(format!("rows differ in `{name}`, which may be a setting or a measurement"))
                    .with_hint(format!(
                        "--factor-column {name} keeps such rows apart; --quantity-column {name} pools them as trials"
                    )));
            }
            Looks::Setting if header.means(Meaning::Setting) => {}
            Looks::Setting => notes.push(format!(
                "`{0}` is read as a setting, as it takes the same values throughout; else use --quantity-column {0}",
                header.name
            )),
        }
        columns.make_factor(column);
        pools = self::pools(table, columns);
    }
    Ok(())
}

/// The rows of each cell, and of each step in it, where there are several.
fn pools<'t>(table: &'t Table, columns: &Columns) -> Vec<Vec<&'t Row>> {
    let labels = Vec::from_iter(
        columns
            .subject
            .iter()
            .chain(&columns.instance)
            .chain(&columns.factors)
            .chain(&columns.quantity)
            .chain(&columns.step),
    );
    let (mut places, mut pools) = (HashMap::new(), Vec::<Vec<&Row>>::new());
    for row in &table.rows {
        let key = Vec::from_iter(labels.iter().map(|column| row.fields[**column].label()));
        let place = *places.entry(key).or_insert(pools.len());
        pools.resize_with(pools.len().max(place + 1), Vec::new);
        pools[place].push(row);
    }
    pools.retain(|rows| rows.len() > 1);
    pools
}

/// The finest of those that count steps and vary. `iteration` counts repeats, unless something is learnt.
fn step_column(table: &Table, columns: &Columns) -> Option<usize> {
    let learns = columns.quantities.iter().any(|it| table.headers[it.column].is_learnt());
    let iterations = columns.iteration.iter().chain(&columns.trials).copied();
    let iterations = iterations.filter(|column| learns && table.headers[*column].means(Meaning::Iteration));
    let counters = columns.open().into_iter().filter(|column| table.headers[*column].counts_steps());
    let counters = Vec::from_iter(counters.chain(iterations));
    let pools = pools(table, columns);
    let spread = |column: &usize| pools.iter().map(|rows| levels(rows, *column).len()).max().unwrap_or(0);
    let is_measured = columns.quantities.iter().any(|it| !counters.contains(&it.column));
    counters.into_iter().rev().max_by_key(spread).filter(|column| is_measured && spread(column) > 1)
}

/// With how often each comes.
fn levels(rows: &[&Row], column: usize) -> BTreeMap<String, usize> {
    let mut levels = BTreeMap::new();
    for field in rows.iter().map(|row| &row.fields[column]).filter(|field| !field.is_gap()) {
        *levels.entry(field.label().into_owned()).or_default() += 1;
    }
    levels
}

fn looks(table: &Table, columns: &Columns, pools: &[Vec<&Row>], column: usize) -> Looks {
    let header = &table.headers[column];
    let is_named = header.means(Meaning::Setting);
    // `size` may be either, and the values decide.
    let is_result =
        is_known_quantity(&header.name) && !header.name.split('_').any(|word| word == "size" || word == "bytes");
    if !is_named && (is_result || header.better.is_some() || header.is_time()) {
        return Looks::Measurement;
    }
    let all = Vec::from_iter(pools.iter().map(|rows| levels(rows, column)));
    let Some(first) = all.iter().find(|levels| levels.len() > 1) else { return Looks::Measurement };
    let numbers = |rows: &[&Row]| Option::<Vec<f64>>::from_iter(rows.iter().map(|row| number(&row.fields[column])));
    let is_flag = all.iter().flat_map(BTreeMap::keys).all(|level| matches!(level.as_str(), "0" | "1"));
    let is_round = |rows: &Vec<&Row>| numbers(rows).is_some_and(|numbers| numbers.iter().copied().all(is_chosen));
    let is_grid =
        all.len() > 1 && all.iter().all(|levels| levels.keys().eq(first.keys())) && pools.iter().all(is_round);
    let is_balanced = all.iter().all(|levels| levels.values().collect::<HashSet<_>>().len() == 1);
    let is_swept = |rows: &Vec<&Row>| {
        let is_sorted = |numbers: Vec<f64>| numbers.is_sorted() || numbers.iter().rev().is_sorted();
        levels(rows, column).len() > 2 && is_round(rows) && numbers(rows).is_some_and(is_sorted)
    };
    let is_numbered = |rows: &Vec<&Row>| {
        let numbers = rows.iter().map(|row| {
            Vec::from_iter(columns.trials.iter().chain(&columns.iteration).map(|it| row.fields[*it].label()))
        });
        !columns.trials.is_empty() && numbers.collect::<HashSet<_>>().len() == rows.len()
    };
    match () {
        () if is_named => Looks::Setting,
        () if is_flag || !is_balanced || pools.iter().all(is_numbered) => Looks::Measurement,
        () if is_grid => Looks::Setting,
        () if pools.iter().all(is_swept) && header.name.ends_with("size") => Looks::Setting,
        () if pools.iter().all(is_swept) => Looks::Doubtful,
        () if pools.iter().all(is_round) && first.values().all(|count| *count > 1) => Looks::Doubtful,
        () => Looks::Measurement,
    }
}

fn number(field: &Field) -> Option<f64> {
    match field {
        Field::Number(number) => Some(*number),
        field => read(&field.label(), DecimalMark::Point),
    }
}

/// People choose numbers of two digits and powers of two.
fn is_chosen(number: f64) -> bool {
    format!("{number:.1e}").parse() == Ok(number) || number.log2().fract() == 0.0
}
