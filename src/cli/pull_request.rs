//! A comparison as Markdown, for a comment on a pull request or the summary of a CI job.

use super::figures;
use crate::engine::compare::CompareReport;
use crate::judge::figures::{Compared, Standing};
use crate::publish::numbers::markdown::escape;
use crate::text::{count, some_of, word};

pub fn summary(report: &CompareReport) -> String {
    let outcomes = &report.figures.outcomes;
    let of = |standing| outcomes.iter().filter(move |it| it.standing() == standing);
    let order =
        [Standing::Worse, Standing::Inconclusive, Standing::Better, Standing::Equivalent, Standing::Incomparable];
    let tally = order.into_iter().filter(|standing| of(*standing).next().is_some());
    let tally = Vec::from_iter(tally.map(|standing| format!("{} {}", of(standing).count(), word(standing))));
    let mut lines =
        vec![format!("### evarc: {}", if tally.is_empty() { "nothing to compare".into() } else { tally.join(", ") })];
    if !outcomes.is_empty() {
        lines.push("\n| outcome | verdict | A | B | change |\n|---|---|--:|--:|---|".into());
        lines.extend(order.into_iter().flat_map(of).map(row));
    }
    let names = Vec::from_iter(report.subject.iter().map(|difference| &difference.component));
    let facts = [
        (!names.is_empty()).then(|| format!("Subject: {}.", some_of(&names, 6))),
        report.control.as_ref().map(|_| "Both ran side by side in A's world.".into()),
        (!report.confounders.is_empty()).then(|| {
            format!("{}: {}.", count(report.confounders.len(), "confounder"), some_of(&report.confounders, 6))
        }),
    ];
    let notes = report.notes.iter().map(|note| format!("Note: {}.", note.text));
    lines.push(String::new());
    lines.extend(facts.into_iter().flatten().chain(notes).map(|text| format!("- {}", escape(&text))));
    lines.join("\n") + "\n"
}

fn row(compared: &Compared) -> String {
    let (Compared { outcome, ratio, .. }, standing) = (compared, compared.standing());
    let unit = outcome.unit.as_deref();
    let [a, b] = [&outcome.recorded, &outcome.replayed].map(|side| side.as_f64().map(|it| figures::amount(it, unit)));
    let interval = outcome.interval.map(|interval| figures::change(interval, outcome.scale, unit));
    let change = interval.or(ratio.map(|ratio| format!("ratio {ratio:.3}")));
    let [name, a, b, change] = [Some(outcome.name.clone()), a, b, change].map(|text| escape(&text.unwrap_or_default()));
    let verdict = if standing == Standing::Worse { "**worse**".into() } else { word(standing) };
    format!("| {name} | {verdict} | {a} | {b} | {change} |")
}
