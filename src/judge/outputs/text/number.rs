//! Numbers as programs print them, and when two agree.

use bstr::ByteSlice;

const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Number {
    pub value: f64,
    pub is_integer: bool,
}

impl Number {
    /// Takes a number field. `1,234` is read as a thousand, `0,75` and `1,5` as decimals.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.to_str().ok()?;
        let groups_digits = text.split_once(',').is_some_and(|(head, tail)| {
            let head = head.trim_start_matches(['+', '-']);
            tail.contains([',', '.']) || (tail.len() == 3 && head.len() <= 3 && !head.starts_with('0'))
        });
        let text = text.replace(',', if groups_digits { "" } else { "." }).replace(['d', 'D', 'E'], "e");
        let value = text.parse().ok().filter(|value: &f64| value.is_finite())?;
        // `1234e56` may be part of a digest, and what underflows is not zero.
        let underflows = value == 0.0 && text.split('e').next()?.contains(|digit| ('1'..='9').contains(&digit));
        (!underflows)
            .then_some(Self { value, is_integer: !text.contains('.') && !text.contains("e-") && !text.contains("e+") })
    }

    /// For two numbers whose texts differ.
    pub fn is_close_to(self, other: Self) -> bool {
        let allowed = TOLERANCE * self.value.abs().max(other.value.abs());
        !(self.is_integer && other.is_integer) && (self.value - other.value).abs() <= allowed
    }
}
