//! The one grammar of numbers as people and programs write them: with either decimal mark, and groups of thousands.
//!
//! Text such as `1,234` has a reading for each mark. Which one holds is for the caller to know.

use super::DecimalMark;

/// `None` where it is no number with this mark.
pub fn read(text: &str, mark: DecimalMark) -> Option<f64> {
    let (decimal, other) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let is_gap = |letter: char| letter == other || " '’\u{a0}\u{202f}\u{2009}".contains(letter);
    let text = text.replace('−', "-");
    let (whole, rest) = text.split_at(text.find([decimal, 'e', 'E']).unwrap_or(text.len()));
    let mut groups = whole.trim_start_matches(['+', '-']).split(is_gap);
    let first = groups.next()?;
    let may_lead = (1..=3).contains(&first.len()) && !first.starts_with('0');
    let is_sound = groups.all(|group| may_lead && group.len() == 3) && !rest.contains(other);
    let has_digits = text.contains(|letter: char| letter.is_ascii_digit());
    (is_sound && has_digits).then(|| (whole.replace(is_gap, "") + &rest.replace(decimal, ".")).parse().ok())?
}

/// With a decimal point, and with a decimal comma.
pub fn readings(text: &str) -> [Option<f64>; 2] {
    [DecimalMark::Point, DecimalMark::Comma].map(|mark| read(text, mark))
}
