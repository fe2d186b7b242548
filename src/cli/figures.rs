//! Measurements, values, claims and rankings for people.

use super::output::{BAD, BOLD, DIM, DOUBTFUL, GOOD, Page};
use super::text::{count, some_of};
use crate::model::Requirements;
use crate::stats::Interval;
use crate::value::{Measurement, Ranking, Scale, Summary, Value};

const WARNINGS_SHOWN: usize = 8;
const SECONDS: [(f64, &str); 4] = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")];
const BYTES: [(f64, &str); 4] = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")];

/// To four digits, but whole numbers in full.
fn number(value: f64) -> String {
    match value.abs() {
        size if size != 0.0 && !(1e-4..1e15).contains(&size) => format!("{value:.3e}"),
        size if size.fract() == 0.0 => format!("{value:.0}"),
        size => format!("{value:.*}", decimals(size, 4)),
    }
}

fn decimals(size: f64, digits: i32) -> usize {
    (digits - 1 - size.log10().floor().clamp(-20.0, 20.0) as i32).clamp(0, 12) as usize
}

/// The multiple of the unit that suits a number of this size, and its name after a space.
fn multiple(size: f64, unit: Option<&str>) -> (f64, String) {
    let Some(unit) = unit else { return (1.0, String::new()) };
    let (base, rest) = unit.split_at(unit.find('/').unwrap_or(unit.len()));
    let steps: &[(f64, &str)] = match base {
        "s" => &SECONDS,
        "B" => &BYTES,
        _ => &[],
    };
    let (factor, name) = steps.iter().copied().find(|(factor, _)| size.abs() >= *factor).unwrap_or((1.0, base));
    (factor, format!(" {name}{rest}"))
}

pub fn amount(value: f64, unit: Option<&str>) -> String {
    let (factor, name) = multiple(value, unit);
    format!("{}{name}", number(value / factor))
}

/// Such as `41.2 ± 1.3 ms`: the second digit of the margin is the last one shown.
fn estimate(value: f64, interval: Option<Interval>, unit: Option<&str>) -> String {
    let (factor, name) = multiple(value, unit);
    match interval.map(|interval| (interval.high - interval.low) / 2.0 / factor) {
        Some(half) if half > 1e-9 * (value / factor).abs() && half < 1e15 => {
            format!("{:.2$} ± {half:.2$}{1}", value / factor, name, decimals(half, 2))
        }
        _ => amount(value, unit),
    }
}

pub fn change([low, high]: [f64; 2], scale: Scale, unit: Option<&str>) -> String {
    match scale {
        Scale::Ratio => format!("ratio {low:.3} to {high:.3}"),
        Scale::Difference => format!("change {} to {}", amount(low, unit), amount(high, unit)),
    }
}

pub fn truth(holds: Option<bool>) -> &'static str {
    holds.map_or("unsettled", |holds| if holds { "holds" } else { "fails" })
}

pub fn value(value: &Value) -> String {
    let shown = match value.value {
        truth_value if value.is_truth => truth(truth_value.map(|number| number == 1.0)).into(),
        Some(number) => estimate(number, value.interval, value.unit.as_deref()),
        None => "no value".into(),
    };
    value.note.as_ref().map_or(shown.clone(), |note| format!("{shown} ({note})"))
}

fn mean(measurement: &Measurement) -> String {
    let Measurement { mean, interval, unit, samples, .. } = measurement;
    let Some(mean) = mean else { return if samples.is_empty() { "-" } else { "failed" }.into() };
    let shown = estimate(*mean, *interval, unit.as_deref());
    match samples.iter().flatten().count() {
        good if good < samples.len() => format!("{shown} ({good} of {})", samples.len()),
        _ => shown,
    }
}

fn trials(results: &Summary) -> usize {
    results.measurements.iter().map(|measurement| measurement.samples.len()).max().unwrap_or(0)
}

fn warnings(results: &Summary) -> impl Iterator<Item = String> {
    let more = results.warnings.len().checked_sub(WARNINGS_SHOWN).filter(|more| *more > 0);
    let rest = more.map(|more| format!("{more} more; `evarc show --json` lists them"));
    results.warnings.iter().take(WARNINGS_SHOWN).cloned().chain(rest)
}

/// For the one cell of a single command.
pub fn in_short(results: &Summary) -> Vec<String> {
    let figures: Vec<_> = results.measurements.iter().map(|it| format!("{} {}", it.name, mean(it))).collect();
    [format!("{}: {}", count(trials(results), "trial"), figures.join(", "))]
        .into_iter()
        .chain(warnings(results))
        .collect()
}

pub fn write(results: &Summary, requirements: &Requirements, page: &mut Page) {
    write_table(&results.measurements, page);
    let confidence = number((requirements.confidence * 1e6).round() / 1e4);
    page.styled(DIM, format!("means of {}, with {confidence}% intervals", count(trials(results), "trial")));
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
        let more =
            claim.more_trials.map(|more| format!("about {} would settle it", count(more as usize, "more trial")));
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
        let factors = it
            .factors
            .iter()
            .map(|(name, level)| format!("{name}={}", level.as_str().map_or(level.to_string(), String::from)));
        [it.subject.clone(), it.instance.clone().unwrap_or_default(), factors.collect::<Vec<_>>().join(" ")]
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
    page.table([heading.collect()].into_iter().chain(rows));
}

/// The best first.
fn order(ranking: &Ranking) -> String {
    let mut text = String::new();
    for (place, ranked) in ranking.subjects.iter().enumerate() {
        let joint = place.checked_sub(1).map_or("", |before| {
            if ranked.tied_with.contains(&ranking.subjects[before].subject) { " ~ " } else { ", then " }
        });
        text += &format!("{joint}{} ({})", ranked.subject, amount(ranked.value, ranking.unit.as_deref()));
    }
    for (names, label) in [(&ranking.unranked, "not ranked, for failed trials"), (&ranking.left_out, "leaving out")] {
        if !names.is_empty() {
            text += &format!("; {label}: {}", some_of(names, 6));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_has_a_fitting_unit_and_no_more_digits_than_its_margin() {
        let interval = |low, high| Some(Interval { low, high });
        assert_eq!(estimate(0.041_234, interval(0.04, 0.042_6), Some("s")), "41.2 ± 1.3 ms");
        assert_eq!(estimate(2_500_000.0, interval(2.5e6, 2.5e6), Some("B/s")), "2.500 MB/s");
        assert_eq!(estimate(123_456.0, None, None), "123456");
        assert_eq!(amount(0.0, Some("s")), "0 s");
    }
}
