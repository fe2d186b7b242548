//! Measurements, values, claims and rankings for people.

use super::output::{BAD, BOLD, DIM, DOUBTFUL, GOOD, Page};
use crate::engine::show::levels;
pub use crate::formula::shown::{amount, change, truth, value};
use crate::formula::shown::{mean, number, order};
use crate::formula::{Measurement, Summary};
use crate::model::Requirements;
use crate::text::{count, some_of};

const FIGURES_SHOWN: usize = 12;
const WARNINGS_SHOWN: usize = 8;

fn trials(results: &Summary) -> usize {
    results.measurements.iter().map(|measurement| measurement.trials).max().unwrap_or(0)
}

fn warnings(results: &Summary) -> impl Iterator<Item = String> {
    let more = results.warnings.len().checked_sub(WARNINGS_SHOWN).filter(|more| *more > 0);
    let rest = more.map(|more| format!("{more} more; `evarc show --json` lists them"));
    results.warnings.iter().take(WARNINGS_SHOWN).cloned().chain(rest)
}

pub fn would_settle(more_trials: u32) -> String {
    format!("about {} would settle it", count(more_trials as usize, "more trial"))
}

/// For a single command.
pub fn in_short(results: &Summary) -> Vec<String> {
    let figures: Vec<_> = results.measurements.iter().map(|it| format!("{} {}", it.name, mean(it))).collect();
    [format!("{}: {}", count(trials(results), "trial"), some_of(&figures, FIGURES_SHOWN))]
        .into_iter()
        .chain(warnings(results))
        .collect()
}

pub fn write(results: &Summary, requirements: &Requirements, page: &mut Page) {
    write_table(&results.measurements, page);
    let confidence = number((requirements.confidence * 1e6).round() / 1e4);
    if results.measurements.iter().any(|it| it.interval.is_some()) {
        let basis = match trials(results) {
            1 => "means and errors as reported".into(),
            trials => format!("means of {}", count(trials, "trial")),
        };
        page.styled(DIM, format!("{basis}, with {confidence}% intervals"));
    } else {
        page.styled(DIM, format!("means of {}: too few for intervals", count(trials(results), "trial")));
    }
    if !(results.rankings.is_empty() && results.values.is_empty() && results.claims.is_empty()) {
        page.line("");
    }
    for ranking in &results.rankings {
        page.row(BOLD, "ranking", format!("{}: {}", ranking.quantity, order(ranking)));
    }
    if results.rankings.iter().flat_map(|ranking| &ranking.subjects).any(|ranked| !ranked.tied_with.is_empty()) {
        page.row(DIM, "", "the data cannot separate subjects that are joined by ~");
    }
    results.values.iter().for_each(|it| page.row(BOLD, "value", format!("{} = {}", it.name, value(it))));
    for claim in &results.claims {
        let more = claim.more_trials.map(would_settle);
        let parts: Vec<_> = [Some(format!("{}: {}", claim.name, claim.formula)), more, claim.note.clone()]
            .into_iter()
            .flatten()
            .collect();
        page.row(
            claim.holds.map_or(DOUBTFUL, |holds| if holds { GOOD } else { BAD }),
            truth(claim.holds),
            parts.join("; "),
        );
    }
    warnings(results).for_each(|warning| page.row(DOUBTFUL, "note", warning));
}

/// A row for each cell, and a column for each quantity.
fn write_table(measurements: &[Measurement], page: &mut Page) {
    let mut quantities: Vec<&String> = Vec::new();
    for measurement in measurements {
        if !quantities.contains(&&measurement.quantity) {
            quantities.push(&measurement.quantity);
        }
    }
    let place = |it: &Measurement| {
        [it.subject.clone(), it.instance.clone().unwrap_or_default(), levels(it).collect::<Vec<_>>().join(" ")]
    };
    let is_used: Vec<bool> = (0..3).map(|column| measurements.iter().any(|it| !place(it)[column].is_empty())).collect();
    let used =
        |labels: [String; 3]| labels.into_iter().zip(&is_used).filter(|(_, is_used)| **is_used).map(|(label, _)| label);
    let heading = used(["subject", "instance", "factors"].map(String::from))
        .chain(quantities.iter().map(|name| name.to_string()));
    let rows = measurements.chunk_by(|one, other| place(one) == place(other)).map(|cell| {
        let figure = |quantity: &&String| cell.iter().find(|it| it.quantity == **quantity).map_or("-".into(), mean);
        used(place(&cell[0])).chain(quantities.iter().map(figure)).collect()
    });
    page.table(&heading.collect::<Vec<_>>(), rows);
}
