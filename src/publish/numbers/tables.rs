//! The measurements as tables: one of all results, and one of each quantity with a column for each subject.

use std::collections::HashMap;

use super::cells::Setter;
use super::{Piece, Style, Table};
use crate::formula::Measurement;

pub fn of(measurements: &[Measurement], style: Style) -> Vec<Table> {
    let (all, setter) = (Vec::from_iter(measurements), Setter::new(measurements, style));
    let pivot = |name, all: &[&Measurement], row, column| pivot(name, all, row, column, &setter);
    let of_quantity = |quantity: String| {
        let own: Vec<_> = measurements.iter().filter(|it| it.quantity == quantity).collect();
        match own.iter().all(|it| it.instance.is_some()) {
            true => {
                pivot(quantity, &own, only_instance as fn(&Measurement) -> Place, variant as fn(&Measurement) -> String)
            }
            false => pivot(quantity, &own, place, |it| it.quantity.clone()),
        }
    };
    let whole = (!all.is_empty()).then(|| pivot(String::new(), &all, place, |it| it.quantity.clone()));
    whole.into_iter().chain(distinct(all.iter().map(|it| it.quantity.clone())).into_iter().map(of_quantity)).collect()
}

/// A row's subject, instance and factors.
type Place = [String; 3];

fn place(it: &Measurement) -> Place {
    [it.subject.clone(), instance(it), levels(it)]
}

fn only_instance(it: &Measurement) -> Place {
    [String::new(), instance(it), String::new()]
}

fn instance(it: &Measurement) -> String {
    it.instance.clone().unwrap_or_default()
}

fn levels(it: &Measurement) -> String {
    crate::engine::show::levels(it).collect::<Vec<_>>().join(" ")
}

fn variant(it: &Measurement) -> String {
    format!("{} {}", it.subject, levels(it)).trim_end().into()
}

fn pivot(
    name: String,
    all: &[&Measurement],
    row: fn(&Measurement) -> Place,
    column: fn(&Measurement) -> String,
    setter: &Setter,
) -> Table {
    let (rows, columns) = (distinct(all.iter().map(|it| row(it))), distinct(all.iter().map(|it| column(it))));
    let cells: HashMap<_, _> = all.iter().map(|it| ((row(it), column(it)), *it)).collect();
    let used: Vec<usize> = (0..3).filter(|label| rows.iter().any(|row| !row[*label].is_empty())).collect();
    let text = |text: &str| vec![Piece::Text(text.into())];
    let heading = used.iter().map(|label| ["subject", "instance", "factors"][*label]);
    let heading = heading.chain(columns.iter().map(String::as_str)).map(text).collect();
    let body = rows.iter().map(|row| {
        let figure =
            |column: &String| cells.get(&(row.clone(), column.clone())).map_or_else(|| text("-"), |it| setter.cell(it));
        used.iter().map(|label| text(&row[*label])).chain(columns.iter().map(figure)).collect()
    });
    let places = (0..rows.len()).flat_map(|row| (0..columns.len()).map(move |column| (row, column)));
    let wins = |(row, column): &(usize, usize)| {
        cells.get(&(rows[*row].clone(), columns[*column].clone())).is_some_and(|it| setter.wins(it))
    };
    let bold =
        places.filter(|_| setter.style.bold).filter(wins).map(|(row, column)| (1 + row, used.len() + column)).collect();
    Table { name, labels: used.len(), rows: [heading].into_iter().chain(body).collect(), bold }
}

/// In the order in which they first come.
fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
