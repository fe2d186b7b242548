//! Numbers as tables hold them: with either decimal mark, groups of thousands, a unit or an error.

use crate::formula::Unit;
use crate::model::DecimalMark;
use crate::model::number::read;

/// The text of a number, taken apart.
#[derive(Clone, Copy, Debug)]
pub struct Written<'a> {
    pub number: &'a str,
    /// What follows a `±`.
    pub error: Option<&'a str>,
    pub unit: Option<&'a str>,
}

impl<'a> Written<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let split = ["±", "+/-", "+-"].into_iter().find_map(|sign| text.split_once(sign));
        let (number, unit) = with_unit(split.map_or(text, |(number, _)| number))?;
        let Some((_, error)) = split else { return Some(Self { number, error: None, unit }) };
        let (error, last_unit) = with_unit(error)?;
        // In `12 ms ± 3%` the error is of another kind, and is not kept.
        let is_alike = unit.is_none() || last_unit.is_none() || unit == last_unit;
        Some(Self { number, error: is_alike.then_some(error), unit: unit.or(last_unit) })
    }
}

fn with_unit(text: &str) -> Option<(&str, Option<&str>)> {
    let text = text.trim();
    if !text.starts_with(|letter: char| letter.is_ascii_digit() || "+-−.,".contains(letter)) {
        return None;
    }
    let (number, unit) = text.split_at(text.rfind(|letter: char| letter.is_ascii_digit() || letter == '.')? + 1);
    let unit = unit.trim();
    let is_known = matches!(unit, "" | "%" | "x" | "×") || unit.split('/').all(Unit::is_convertible);
    let is_number = [DecimalMark::Point, DecimalMark::Comma].into_iter().any(|mark| read(number, mark).is_some());
    (is_known && is_number).then(|| (number, (!matches!(unit, "" | "x" | "×")).then_some(unit)))
}

/// What the numbers of a table show of how they are written.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// As in `0.5`.
    point: bool,
    /// As in `0,5`.
    comma: bool,
    /// As in `1,234.5`.
    commas_group: bool,
    /// As in `1.234,5`.
    points_group: bool,
    /// As in `1.234`.
    points_may_group: bool,
}

impl Habits {
    pub fn observe(&mut self, text: &str) {
        if !text.contains([',', '.']) {
            return;
        }
        match (read(text, DecimalMark::Point), read(text, DecimalMark::Comma)) {
            (Some(_), None) => (self.point, self.commas_group) = (true, self.commas_group || text.contains(',')),
            (None, Some(_)) => (self.comma, self.points_group) = (true, self.points_group || text.contains('.')),
            (Some(_), Some(_)) => self.points_may_group |= text.contains('.'),
            (None, None) => {}
        }
    }

    /// A point is taken as the decimal mark, though no number shows that it is.
    pub fn presumes_point(self) -> bool {
        self.points_may_group && !self.point && !self.comma
    }

    /// The number, or else its two readings: with a decimal point, and with a decimal comma.
    pub fn read(self, text: &str) -> Result<f64, [f64; 2]> {
        let (point, comma) = match (read(text, DecimalMark::Point), read(text, DecimalMark::Comma)) {
            (Some(point), Some(comma)) if point != comma => (point, comma),
            (point, comma) => return Ok(point.or(comma).unwrap_or(f64::NAN)),
        };
        match (text.contains(','), self.point, self.comma) {
            (false, _, false) => Ok(point),
            (false, false, true) if self.points_group => Ok(comma),
            (true, false, true) => Ok(comma),
            (true, true, false) if self.commas_group => Ok(point),
            _ => Err([point, comma]),
        }
    }
}
