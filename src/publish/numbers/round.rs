//! Decimal digits for a figure, no more than the data supports.

use crate::stats::Interval;

/// A number with more digits than this was computed, and not printed by someone who meant them.
const MEANT_DIGITS: usize = 10;

/// A figure and its interval, each as `-12.30` or `1.2e-7`.
#[derive(Debug, PartialEq)]
pub struct Rounded {
    pub value: String,
    /// Low, high and half the width. The ends are rounded outwards.
    pub spread: Option<[String; 3]>,
}

/// Whether the trials disagreed, by more than the arithmetic's own error.
pub fn varies(value: f64, interval: Option<Interval>) -> bool {
    interval.is_some_and(|Interval { low, high }| high - low > 1e-12 * value.abs())
}

/// `is_clocked`: the last digits of a time or a memory peak are noise, even where no interval says so.
pub fn round(value: f64, interval: Option<Interval>, is_clocked: bool) -> Rounded {
    let interval = interval.filter(|interval| (interval.high - interval.low).is_finite());
    let Some(Interval { low, high }) = interval.filter(|_| varies(value, interval)) else {
        let value = match exact_place(value) {
            Some(place) if !is_clocked || place > magnitude(value) - 3 => written(value, place, f64::round),
            _ if is_clocked => written(value, magnitude(value) - 2, f64::round),
            _ => {
                let place = magnitude(value) - if interval.is_some() { 3 } else { 2 };
                written(value, if value.abs() < 1e15 { place.min(0) } else { place }, f64::round)
            }
        };
        return Rounded { spread: interval.map(|_| [value.clone(), value.clone(), "0".into()]), value };
    };
    // One digit of the margin counts, or two where the first is so small that rounding would distort it.
    let half = (high - low) / 2.0;
    let supported = magnitude(half) - i32::from(scaled(half, magnitude(half)) < 3.0);
    // A figure that its margin dwarfs still shows its first digit.
    let place = if value != 0.0 && magnitude(value) == supported - 1 { supported - 1 } else { supported };
    let spread = [written(low, place, f64::floor), written(high, place, f64::ceil), written(half, place, f64::ceil)];
    Rounded { value: written(value, place, f64::round), spread: Some(spread) }
}

/// The significant digits but for the arithmetic's error, and the power of ten of the first.
fn digits(value: f64) -> (String, i32) {
    let text = format!("{:.13e}", value.abs());
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (mantissa.replace('.', "").trim_end_matches('0').into(), exponent.parse().unwrap_or(0))
}

fn magnitude(value: f64) -> i32 {
    digits(value).1
}

/// The power of ten of the last digit, for a whole number or a short decimal.
fn exact_place(value: f64) -> Option<i32> {
    let (digits, first) = digits(value);
    match value.fract() == 0.0 && value.abs() <= 2f64.powi(53) {
        true => Some(0),
        false => (digits.len() <= MEANT_DIGITS).then(|| first + 1 - digits.len() as i32),
    }
}

/// In steps of ten to the `place`. By way of text, so that 0.3 is exactly 3 tenths.
fn scaled(value: f64, place: i32) -> f64 {
    let text = if place == 0 && value.fract() == 0.0 { format!("{value:e}") } else { format!("{value:.13e}") };
    let (mantissa, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{mantissa}e{}", exponent.parse().unwrap_or(0) - place).parse().unwrap_or(0.0)
}

fn written(value: f64, place: i32, to_whole: fn(f64) -> f64) -> String {
    let steps = to_whole(scaled(value, place));
    let (sign, digits) = (if steps < 0.0 { "-" } else { "" }, format!("{:.0}", steps.abs()));
    let first = digits.len() as i32 - 1 + place;
    match place {
        _ if steps == 0.0 && !(-8..0).contains(&place) => "0".into(),
        _ if steps != 0.0 && !(-5..16).contains(&first) => {
            let point = if digits.len() > 1 { "." } else { "" };
            format!("{sign}{}{point}{}e{first}", &digits[..1], &digits[1..])
        }
        0.. => format!("{sign}{digits}{}", "0".repeat(place as usize)),
        _ => {
            let decimals = place.unsigned_abs() as usize;
            let padded = format!("{digits:0>width$}", width = decimals + 1);
            let (whole, fraction) = padded.split_at(padded.len() - decimals);
            format!("{sign}{whole}.{fraction}")
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn around(value: f64, half: f64) -> Rounded {
        round(value, Some(Interval { low: value - half, high: value + half }), false)
    }

    #[test]
    fn the_margin_decides_the_last_digit() {
        let cases = [
            (3.41789, 0.052, "3.42", ["3.36", "3.47", "0.06"]),
            (3.41789, 0.0123, "3.418", ["3.405", "3.431", "0.013"]),
            (123_456.0, 4000.0, "123000", ["119000", "128000", "4000"]),
            (-0.004, 0.5, "0.0", ["-0.6", "0.5", "0.5"]),
            (2.1, 40.0, "2", ["-38", "43", "40"]),
            (9.996, 0.049, "10.00", ["9.94", "10.05", "0.05"]),
            (1.234e-9, 5e-11, "1.23e-9", ["1.18e-9", "1.29e-9", "5e-11"]),
        ];
        for (value, half, shown, spread) in cases {
            assert_eq!(around(value, half), Rounded { value: shown.into(), spread: Some(spread.map(String::from)) });
        }
    }

    #[test]
    fn an_exact_number_keeps_the_digits_that_were_meant() {
        let cases = [
            (0.9312, "0.9312"),
            (0.1 + 0.2, "0.3"),
            (9_007_199_254_740_991.0, "9007199254740991"),
            (1_234_567.25, "1234567.25"),
            (-0.0, "0"),
            (1.0 / 3.0, "0.3333"),
            (1e7 / 3.0, "3333333"),
            (6.02e23, "6.02e23"),
            (5e-324, "4.941e-324"),
        ];
        for (value, shown) in cases {
            assert_eq!(around(value, 0.0).value, shown);
        }
    }

    #[test]
    fn a_single_timing_has_three_digits_and_no_interval() {
        assert_eq!(round(1.234_567, None, true), Rounded { value: "1.23".into(), spread: None });
        assert_eq!(round(0.5, None, true).value, "0.5");
        assert_eq!(round(0.9312, None, false).value, "0.9312");
        assert_eq!(round(2.0 / 3.0, None, false).value, "0.667");
    }

    #[test]
    fn the_printed_interval_holds_the_true_one() {
        let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(6);
        for _ in 0..2000 {
            let value = random.random_range(-1.0..1.0) * 10f64.powi(random.random_range(-30..30));
            let half = value.abs() * 10f64.powf(random.random_range(-8.0..2.0));
            let Rounded { value: shown, spread } = around(value, half);
            let [low, high, _] = spread.unwrap().map(|text| text.parse::<f64>().unwrap());
            let slack = half * 1e-4;
            assert!(low <= value - half + slack && value + half - slack <= high, "{value} {half}");
            assert!((shown.parse::<f64>().unwrap() - value).abs() <= half / 5.0, "{value} {half} {shown}");
        }
    }
}
