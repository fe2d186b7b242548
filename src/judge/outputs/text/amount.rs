//! The size of a number with its unit, so that `900 ms` and `1.2 s` can be compared.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::super::behaviour::Amount;
use super::number::Number;
use super::token::{Class, pattern};
use crate::formula::Unit;

static TERM: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"([+-]?[\d.,]*\d(?:[eEdD][+-]?\d+\b)?) ?((?:[A-Za-z]|[\xc2\xce][\xb5\xbc])*)"));

pub fn amount(text: &[u8], class: Class) -> Option<Amount> {
    let terms =
        TERM.captures_iter(text).map(|term| Some((Number::parse(&term[1])?, term.get(2)?.as_bytes().to_str().ok()?)));
    let terms: Vec<(Number, &str)> = terms.collect::<Option<_>>()?;
    let scaled = |(number, _): &(Number, &str), scale: f64| (number.value * scale, number.resolution * scale);
    let sum = |(sum, _), (value, resolution)| (sum + value, resolution);
    let first = terms.first()?;
    let (value, resolution) = match class {
        Class::Number => scaled(first, 1.0),
        Class::Clock => terms
            .iter()
            .zip((0..terms.len() as i32).rev())
            .map(|(term, power)| scaled(term, 60f64.powi(power)))
            .reduce(sum)?,
        Class::Duration => terms.iter().map(|term| scaled(term, seconds_in(term.1).unwrap_or(1.0))).reduce(sum)?,
        // A progress bar turns its rate round once that falls below one.
        Class::Rate if text.ends_with(b"s/it") && first.0.value > 0.0 => {
            (1.0 / first.0.value, first.0.resolution / first.0.value.powi(2))
        }
        Class::Rate => scaled(first, seconds_in(first.1).unwrap_or_else(|| prefix_of(first.1))),
        Class::Sized => scaled(first, prefix_of(first.1)),
        _ => return None,
    };
    let is_seconds = matches!(class, Class::Duration | Class::Clock);
    (value.is_finite() && resolution > 0.0).then_some(Amount { value, resolution, is_seconds })
}

fn seconds_in(word: &str) -> Option<f64> {
    let unit = Unit::parse(match word {
        "m" | "mins" => "min",
        "hr" | "hrs" => "h",
        "d" => "day",
        "millis" => "ms",
        _ if word.ends_with("secs") => &word[..word.len() - 1],
        _ => word,
    });
    (unit.power_of("s") == 1).then_some(unit.scale)
}

/// Of `k`, `MiB` or `GFLOPS`, and not of `keys`.
fn prefix_of(word: &str) -> f64 {
    let mut letters = word.chars();
    let power = letters.next().and_then(|first| "KMGT".find(if first == 'k' { 'K' } else { first }));
    let (base, rest) = if letters.as_str().starts_with("iB") { (1024f64, "") } else { (1000.0, letters.as_str()) };
    let is_prefix = !rest.starts_with(char::is_lowercase)
        || ["ops", "bps", "bit", "byte", "fps"].iter().any(|unit| rest.starts_with(unit));
    power.filter(|_| is_prefix).map_or(1.0, |power| base.powi(power as i32 + 1))
}
