//! The measurements as tables: one of all results, and one of each quantity with a column for each subject.

use std::collections::HashMap;

use super::{Figure, Line, Piece, Table};
use crate::formula::Measurement;

pub fn of(measurements: &[Measurement]) -> Vec<Table> {
    let all: Vec<&Measurement> = measurements.iter().collect();
    let of_quantity = |quantity: String| {
        let own: Vec<_> = measurements.iter().filter(|it| it.quantity == quantity).collect();
        match own.iter().all(|it| it.instance.is_some()) {
            true => pivot(quantity, &own, |it| [String::new(), instance(it), String::new()], variant),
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
) -> Table {
    let (rows, columns) = (distinct(all.iter().map(|it| row(it))), distinct(all.iter().map(|it| column(it))));
    let cells: HashMap<_, _> = all.iter().map(|it| ((row(it), column(it)), *it)).collect();
    let used: Vec<usize> = (0..3).filter(|label| rows.iter().any(|row| !row[*label].is_empty())).collect();
    let text = |text: &str| vec![Piece::Text(text.into())];
    let heading = used.iter().map(|label| ["subject", "instance", "factors"][*label]);
    let heading = heading.chain(columns.iter().map(String::as_str)).map(text).collect();
    let body = rows.iter().map(|row| {
        let figure =
            |column: &String| cells.get(&(row.clone(), column.clone())).map_or_else(|| text("-"), |it| cell(it));
        used.iter().map(|label| text(&row[*label])).chain(columns.iter().map(figure)).collect()
    });
    Table { name, labels: used.len(), rows: [heading].into_iter().chain(body).collect() }
}

/// The mean with its margin, and how many trials it stands on if some failed.
fn cell(it: &Measurement) -> Line {
    let [Some(mut line), _, _, _, margin, ..] = Figure::of_mean(it).forms else {
        return vec![Piece::Text(if it.samples.is_empty() { "-" } else { "failed" }.into())];
    };
    if let Some(margin) = margin.filter(|margin| margin[0] != Piece::Number("0".into())) {
        line.splice(1.., [Piece::PlusMinus].into_iter().chain(margin));
    }
    let good = it.samples.iter().flatten().count();
    line.extend((good < it.samples.len()).then(|| Piece::Plain(format!(" ({good} of {})", it.samples.len()))));
    line
}

/// In the order in which they first come.
fn distinct<T: Clone + Eq + std::hash::Hash>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::HashSet::new();
    items.filter(|item| seen.insert(item.clone())).collect()
}
