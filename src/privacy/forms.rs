//! The spellings in which a secret recurs. A mark names the spelling, so that it can be put back.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bstr::ByteSlice;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

/// A shorter value would match by chance, so it is masked only beside its name.
pub const SHORTEST: usize = 8;
const MOST_LINES: usize = 512;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// From the way in which a value was written down to the value that a program sees.
const READINGS: [&str; 3] = ["", ":decoded", ":unescaped"];
const WRITINGS: [&str; 14] = [
    "",
    ":json",
    ":json-ascii",
    ":json-slash",
    ":url",
    ":url-path",
    ":url-form",
    ":hex",
    ":base64",
    ":base64-url",
    ":base64-echo",
    ":base64-0",
    ":base64-1",
    ":base64-2",
];

/// Each distinct spelling with the name of its form. The value itself comes first.
pub fn spellings(value: &[u8]) -> Vec<(String, Vec<u8>)> {
    let mut all: Vec<(String, Vec<u8>)> = Vec::new();
    let mut add = |form: String, shortest: usize| {
        let spelling = spell(value, &form).filter(|spelling| spelling.len() >= shortest);
        if let Some(spelling) = spelling.filter(|new| all.iter().all(|(_, old)| old != new)) {
            all.push((form, spelling));
        }
    };
    for reading in READINGS {
        WRITINGS.iter().for_each(|writing| add(format!("{reading}{writing}"), SHORTEST));
        // A terminal changes the line ends of a key, and a log indents them.
        let lines = spell(value, reading).map_or(0, |text| text.lines().count());
        (0..lines.min(MOST_LINES)).for_each(|line| add(format!("{reading}:line{line}"), 2 * SHORTEST));
    }
    // A base64 key in a path is spread over several names.
    if !value.starts_with(b"/") && value.len() <= 128 && super::names::looks_random(value) {
        (0..value.split_str("/").count()).for_each(|part| add(format!(":part{part}"), SHORTEST));
    }
    all
}

/// `form` is empty, or up to two steps that each start with a colon.
pub fn spell(value: &[u8], form: &str) -> Option<Vec<u8>> {
    let mut steps = form.split(':').skip(1);
    let spelling = steps.by_ref().take(2).try_fold(value.to_vec(), |value, name| step(&value, name))?;
    steps.next().is_none().then_some(spelling)
}

fn step(value: &[u8], name: &str) -> Option<Vec<u8>> {
    let json = || serde_json::to_string(value.to_str().ok()?).ok().map(|text| text[1..text.len() - 1].to_owned());
    let url = || percent_encode(value, RESERVED).to_string();
    let numbered = |prefix: &str| name.strip_prefix(prefix)?.parse::<usize>().ok();
    let text = match name {
        "decoded" => return Some(percent_decode(value).collect()),
        "unescaped" => serde_json::from_slice(&[b"\"", value, b"\""].concat()).ok()?,
        "json" => json()?,
        "json-ascii" => json()?.encode_utf16().map(ascii_escape).collect(),
        "json-slash" => json()?.replace('/', "\\/"),
        "url" => url(),
        "url-path" => url().replace("%2F", "/"),
        "url-form" => url().replace("%20", "+"),
        "hex" => hex::encode(value),
        "base64" => STANDARD.encode(value),
        "base64-url" => URL_SAFE_NO_PAD.encode(value),
        // As `echo "$SECRET" | base64` prints it.
        "base64-echo" => {
            [value, b"\n"].concat().chunks(57).map(|line| STANDARD.encode(line)).collect::<Vec<_>>().join("\n")
        }
        _ => {
            let line = |n| value.lines().nth(n).map(|line| line.trim()).filter(|line| !line.starts_with(b"-----"));
            let piece = numbered("line").and_then(line).or_else(|| value.split_str("/").nth(numbered("part")?));
            return piece.map(<[u8]>::to_vec).or_else(|| Some(base64_core(value, numbered("base64-")? % 3)));
        }
    };
    Some(text.into_bytes())
}

fn ascii_escape(unit: u16) -> String {
    match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    }
}

/// The characters that depend on `value` alone, when it starts `offset` bytes into a group of three.
fn base64_core(value: &[u8], offset: usize) -> Vec<u8> {
    let text = STANDARD.encode([&[0; 2][..offset], value].concat());
    text.as_bytes().get((offset * 4).div_ceil(3)..(offset + value.len()) * 4 / 3).unwrap_or_default().to_vec()
}
