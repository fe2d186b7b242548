//! Durations as people write them, in flags and in evarc.toml alike.

use jiff::{Span, SpanTotal};

use crate::formula::Unit;

/// The seconds in `90`, `90s`, `1h 30m`, `1.5d`, `01:30:00` or `PT90M`. Their range is for the caller to check.
pub fn parse_seconds(text: &str) -> Option<f64> {
    let text = text.trim();
    text.parse().ok().or_else(|| sum_of_terms(text)).or_else(|| span(text))
}

/// Unlike a span's, they may come in any order, and each may have a fraction.
fn sum_of_terms(mut rest: &str) -> Option<f64> {
    let mut seconds = 0.0;
    loop {
        let (number, tail) = rest.split_at(rest.find(char::is_alphabetic)?);
        let (word, tail) = tail.split_at(tail.find(|letter: char| !letter.is_alphabetic()).unwrap_or(tail.len()));
        let unit = Unit::parse(match word {
            "m" | "mins" => "min",
            "d" => "day",
            word => word,
        });
        seconds += unit.convert(number.trim().parse().ok().filter(|_| unit.power_of("s") == 1)?);
        if tail.is_empty() {
            return Some(seconds);
        }
        rest = tail;
    }
}

fn span(text: &str) -> Option<f64> {
    text.parse::<Span>().ok()?.total(SpanTotal::from(jiff::Unit::Second).days_are_24_hours()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_is_understood() {
        for text in ["5400", " 5400s", "1h 30m", "30mins 1h", "1.5 Hours", "1hr, 30m", "01:30:00", "PT90M", "0.0625d"] {
            assert_eq!(parse_seconds(text), Some(5400.0), "{text}");
        }
        assert_eq!(["13ms", "1w"].map(parse_seconds), [Some(0.013), Some(604_800.0)]);
    }

    #[test]
    fn what_has_no_fixed_length_is_no_duration() {
        for text in ["", "soon", "h", "1h 30", "5 MB", "1 month", "1-12"] {
            assert_eq!(parse_seconds(text), None, "{text}");
        }
    }
}
