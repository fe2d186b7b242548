//! Figures as text for people: a fitting unit, and no more digits than the data supports.

use super::{Measurement, Ranking, Value};
use crate::model::Scale;
use crate::stats::Interval;
use crate::text::some_of;

const SECONDS: [(f64, &str); 5] = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns"), (1e-12, "ps")];
const BYTES: [(f64, &str); 4] = [(1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1.0, "B")];

/// To four digits, but whole numbers in full.
pub fn number(value: f64) -> String {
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
pub fn multiple(size: f64, unit: Option<&str>) -> (f64, String) {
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
pub fn estimate(value: f64, interval: Option<Interval>, unit: Option<&str>) -> String {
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

pub fn mean(measurement: &Measurement) -> String {
    let Measurement { mean, interval, unit, samples, .. } = measurement;
    let Some(mean) = mean else { return if samples.is_empty() { "-" } else { "failed" }.into() };
    let shown = estimate(*mean, *interval, unit.as_deref());
    match samples.iter().flatten().count() {
        good if good < samples.len() => format!("{shown} ({good} of {})", samples.len()),
        _ => shown,
    }
}

/// The best first.
pub fn order(ranking: &Ranking) -> String {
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
