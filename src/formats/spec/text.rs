//! Text as editors save it.

use crate::{Error, Result};

/// UTF-8 or UTF-16, with or without a byte-order mark, as text whose lines end in `\n`.
pub fn decode(content: &[u8]) -> Result<String> {
    let utf16 = |content: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = content.as_chunks::<2>();
        let text: Result<String, _> = char::decode_utf16(pairs.iter().copied().map(unit)).collect();
        text.ok().filter(|_| odd.is_empty()).ok_or_else(|| "it is damaged UTF-16".to_owned())
    };
    let text = match content {
        [0xff, 0xfe, ..] | [1..=0xff, 0, ..] => utf16(content, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, ..] => utf16(content, u16::from_be_bytes),
        _ => str::from_utf8(content).map(String::from).map_err(|error| {
            let line = content[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count() + 1;
            format!("line {line} is not UTF-8")
        }),
    };
    text.map(plain_lines).map_err(|problem| Error::new(problem).with_hint("save the file as UTF-8"))
}

/// Takes out the byte-order mark and makes each line end `\n`, in place.
pub fn plain_lines(mut text: String) -> String {
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    if !text.contains('\r') {
        return text;
    }
    let (mut bytes, mut follows_return) = (text.into_bytes(), false);
    bytes.retain_mut(|byte| {
        let is_second_half = std::mem::replace(&mut follows_return, *byte == b'\r') && *byte == b'\n';
        if follows_return {
            *byte = b'\n';
        }
        !is_second_half
    });
    String::from_utf8(bytes).expect("only ASCII was changed")
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_kind_of_line_end_becomes_one_line_feed() {
        assert_eq!(super::decode("\u{feff}é\r\nb\r\rc\n\r\n".as_bytes()).unwrap(), "é\nb\n\nc\n\n");
    }
}
