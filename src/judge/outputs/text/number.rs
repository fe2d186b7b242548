//! Numbers as programs print them, and when two agree.

use bstr::ByteSlice;

use crate::model::number::readings;

const TOLERANCE: f64 = 1e-6;

#[derive(Clone, Copy)]
pub struct Number {
    pub value: f64,
    pub is_integer: bool,
    /// One unit of its last digit.
    pub resolution: f64,
}

impl Number {
    /// Takes a number field. `1,234` is read as a thousand, `0,75` and `1,5` as decimals.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = text.to_str().ok()?.replace(['d', 'D', 'E'], "e");
        let [point, comma] = readings(&text);
        let value = point.or(comma).filter(|value| value.is_finite())?;
        let has_fraction = text.contains('.') || point.is_none();
        // `1234e56` may be part of a digest, and what underflows is not zero.
        let underflows = value == 0.0 && text.split('e').next()?.contains(|digit| ('1'..='9').contains(&digit));
        let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
        let decimals =
            digits.rsplit_once(['.', ',']).filter(|_| has_fraction).map_or(0, |(_, decimals)| decimals.len());
        let resolution = 10f64.powf(exponent.parse::<f64>().ok()? - decimals as f64);
        let is_integer = !has_fraction && !text.contains("e-") && !text.contains("e+");
        (!underflows).then_some(Self { value, is_integer, resolution })
    }

    /// For two numbers whose texts differ.
    pub fn is_close_to(self, other: Self) -> bool {
        let allowed = TOLERANCE * self.value.abs().max(other.value.abs());
        !(self.is_integer && other.is_integer) && (self.value - other.value).abs() <= allowed
    }
}
