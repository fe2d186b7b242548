//! Text from people, and words and figures for them.

use std::borrow::Cow;

use bstr::{BString, ByteSlice};
use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use serde::Serialize;

use crate::error::{Error, Result};

/// Text as people save it, in any encoding, with `\n` at the end of each line. UTF-8 is not copied.
pub fn decode_lines(bytes: impl Into<Vec<u8>>) -> Result<String> {
    // The detector is slow, and ASCII tells it nothing.
    const SAMPLE: usize = 1 << 16;
    // A table has few letters to go by, and its `±` or `µ` is Western. The detector takes such a hint as a domain.
    const WESTERN: &[u8] = b"edu";
    let mut bytes = bytes.into();
    let end = bytes.len().min(Encoding::ascii_valid_up_to(&bytes) + SAMPLE);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..end], end == bytes.len());
    match detector.guess(Some(WESTERN), Utf8Detection::Allow).decode(&bytes).0 {
        Cow::Owned(text) => bytes = text.into_bytes(),
        Cow::Borrowed(text) => drop(bytes.drain(..bytes.len() - text.len())),
    }
    end_lines_plainly(&mut bytes);
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    text.ok_or_else(|| {
        Error::new("it is not text, or is UTF-16 without a byte-order mark").with_hint("save the file as UTF-8")
    })
}

fn end_lines_plainly(bytes: &mut Vec<u8>) {
    if memchr::memchr(b'\r', bytes).is_none() {
        return;
    }
    let mut follows_return = false;
    bytes.retain_mut(|byte| {
        let is_second_half = std::mem::replace(&mut follows_return, *byte == b'\r') && *byte == b'\n';
        if follows_return {
            *byte = b'\n';
        }
        !is_second_half
    });
}

/// For bytes that have to stay as they are, because places in them matter.
pub fn after_byte_order_mark(bytes: &[u8]) -> &[u8] {
    &bytes[Encoding::for_bom(bytes).map_or(0, |(_, length)| length)..]
}

/// In one Unicode form, so that an accent is the same whether it was saved with its letter or after it.
pub fn composed(text: &str) -> String {
    if text.is_ascii() { text.into() } else { unicode_normalization::UnicodeNormalization::nfc(text).collect() }
}

/// Spells out whatever a terminal would act on or that reorders text.
pub fn safe(text: &str) -> String {
    let is_active = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_active(c) { c.escape_default().collect() } else { String::from(c) }).collect()
}

pub fn safe_lines(text: &str) -> String {
    text.split('\n').map(safe).collect::<Vec<_>>().join("\n")
}

/// One word for a shell, whatever it holds.
pub fn shell_quoted(word: impl AsRef<[u8]>) -> BString {
    [&b"'"[..], &word.as_ref().replace("'", r"'\''"), b"'"].concat().into()
}

/// As it would be typed into a shell.
pub fn command_line(args: &[String]) -> String {
    let is_plain = |arg: &str| !arg.is_empty() && arg.chars().all(|c| c.is_alphanumeric() || "_-+=@%:,./".contains(c));
    let quote = |arg: &String| if is_plain(arg) { arg.clone() } else { shell_quoted(arg).to_string() };
    args.iter().map(quote).collect::<Vec<_>>().join(" ")
}

pub fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.into(),
    }
}

/// Each in so many letters. Long ones begin near where the two part.
pub fn from_where_they_part(sides: [&str; 2], most: usize) -> [String; 2] {
    let shared = sides[0].chars().zip(sides[1].chars()).take_while(|(a, b)| a == b).count();
    let (skipped, dots) = if shared > most * 3 / 4 { (shared - most / 3, "...") } else { (0, "") };
    sides.map(|side| dots.to_owned() + &shortened(&side.chars().skip(skipped).collect::<String>(), most))
}

/// The first few, and how many more there are.
pub fn some_of(items: &[impl AsRef<str>], most: usize) -> String {
    let shown = items.iter().take(most).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if items.len() > most { format!("{shown} and {} more", grouped(items.len() - most)) } else { shown }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

fn grouped(number: usize) -> String {
    indicatif::HumanCount(number as u64).to_string()
}

/// Such as `4.2%` or `130%`.
pub fn percent(share: f64) -> String {
    let text = format!("{:.*}", usize::from(share.abs() < 0.1), 100.0 * share);
    format!("{}%", text.strip_suffix(".0").unwrap_or(&text))
}

pub fn size(bytes: u64) -> String {
    let (value, unit) = match bytes {
        0..1000 => return format!("{bytes} B"),
        1000..999_500 => (bytes as f64 / 1e3, "kB"),
        999_500..999_500_000 => (bytes as f64 / 1e6, "MB"),
        999_500_000..999_500_000_000 => (bytes as f64 / 1e9, "GB"),
        _ => (bytes as f64 / 1e12, "TB"),
    };
    format!("{value:.*} {unit}", usize::from(value < 9.95))
}

pub fn seconds(time: f64) -> String {
    if time < 1.0 { format!("{:.1} ms", time * 1e3) } else { format!("{time:.2} s") }
}

/// A variant's name as JSON has it, so that the two outputs use the same words.
pub fn word(value: impl Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|value| value.as_str().map(String::from)).unwrap_or_default()
}

pub fn short_id(id: &str) -> &str {
    id.get(..8).unwrap_or(id)
}

pub fn local_time(nanoseconds: i64) -> String {
    let time = jiff::Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default();
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M").to_string()
}

/// Two values of a figure, each to as many digits as tell them apart. A whole number has all of its own.
pub fn change(from: f64, to: f64) -> String {
    let rounded = |value: f64, digits: usize| match value.fract() == 0.0 {
        true => value,
        false => format!("{value:.digits$e}").parse().unwrap_or(value),
    };
    let digits = (3..17).find(|digits| rounded(from, *digits) != rounded(to, *digits)).unwrap_or(3);
    format!("{} -> {}", rounded(from, digits), rounded(to, digits))
}

/// In UTC and to the microsecond, so that the texts sort as the times do.
pub fn timestamp(nanoseconds: i64) -> String {
    jiff::Timestamp::from_nanosecond(nanoseconds.into()).map(|time| format!("{time:.6}")).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_reordering_marks_are_spelt_out() {
        assert_eq!(safe("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn a_command_line_can_be_pasted() {
        assert_eq!(command_line(&["sh", "-c", "echo 'a' $b", ""].map(String::from)), r"sh -c 'echo '\''a'\'' $b' ''");
    }

    #[test]
    fn text_reads_the_same_however_it_was_saved() {
        let wide = |unit: fn(u16) -> [u8; 2]| "\u{feff}durée\r\nb".encode_utf16().flat_map(unit).collect::<Vec<_>>();
        let narrow = ["durée\nb".as_bytes(), "\u{feff}durée\rb".as_bytes(), b"dur\xe9e\r\nb"].map(Vec::from);
        for saved in narrow.into_iter().chain([wide(u16::to_le_bytes), wide(u16::to_be_bytes)]) {
            assert_eq!(decode_lines(saved).unwrap(), "durée\nb");
        }
    }
}
