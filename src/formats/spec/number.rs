//! Numbers as programs print them. What could be read in two ways is refused.

use std::ops::Range;

use crate::model::number::readings;
use crate::{Error, Result};

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether it is a whole number with `mark` between its thousands.
fn is_grouped(text: &str, mark: char) -> bool {
    let Some((first, rest)) = text.trim_start_matches(['-', '+']).split_once(mark) else { return false };
    is_digits(first)
        && first.len() <= 3
        && !first.starts_with('0')
        && rest.split(mark).all(|group| group.len() == 3 && is_digits(group))
}

/// Reads `0.75`, `0,75`, `1,234.5`, `1.234,5`, `1,234,567`, `1e-3` and `nan`, but not `1,234`.
pub fn parse(text: &str) -> Result<f64> {
    let text = text.trim().trim_end_matches(['.', ',']);
    let number = match readings(text) {
        // In a program's output, a space parts two numbers.
        _ if text.contains(' ') => None,
        [Some(_), Some(_)] if text.contains(',') => {
            return Err(Error::new(format!("`{text}` is ambiguous: the comma may mark thousands or decimals"))
                .with_hint("have the program print plain numbers, as it may with LC_ALL=C"));
        }
        [point, comma] => point.or(comma).or_else(|| text.parse().ok()),
    };
    number.ok_or_else(|| {
        let shown: String = text.chars().take(80).collect();
        Error::new(format!("`{shown}` is not a number")).with_hint("select the number alone, without a label or unit")
    })
}

/// Whether `part` of `text` is a piece of a longer number, as `75` is of `0.75`, `0,75` and `-75`. A mark that lies
/// within `matched` was asked for by the pattern, and so separates two numbers.
pub fn is_cut(text: &[u8], part: Range<usize>, matched: Range<usize>) -> bool {
    let number = str::from_utf8(&text[part.clone()]).unwrap_or_default();
    let (before, after) = (&text[..part.start], &text[part.end..]);
    let (open_before, open_after) = (part.start == matched.start, part.end == matched.end);
    let is_whole = is_digits(number.trim_start_matches(['-', '+']));
    let is_cut_before = match before {
        [.., b'0'..=b'9'] => true,
        [.., b'0'..=b'9', b'.'] => open_before,
        [.., b'0'..=b'9', b','] => open_before && (is_whole || number.find('.') == Some(3)),
        [.., b'0'..=b'9', b'e' | b'E'] | [.., b'0'..=b'9', b'e' | b'E', b'-' | b'+'] => open_before,
        [b'-' | b'.'] | [.., b' ' | b'\t' | b'\n' | b'=' | b':' | b'(', b'-' | b'.'] => open_before,
        _ => false,
    };
    let is_cut_after = match after {
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => true,
        [b',', b'0'..=b'9', ..] => is_whole || is_grouped(number, '.'),
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'-' | b'+', b'0'..=b'9', ..] => true,
        _ => false,
    };
    let is_digit = |letter: char| letter.is_ascii_digit();
    is_cut_before && number.starts_with(is_digit) || is_cut_after && open_after && number.ends_with(is_digit)
}
