//! Made-up values for withheld variables, so that a program which only loads its token still runs.

use bstr::{BString, ByteSlice};

use crate::model::Digest;

/// By the start of the name: how its provider's tokens begin, and how many characters follow.
const SHAPES: [(&str, &str, usize); 8] = [
    ("HF_", "hf_", 34),
    ("HUGGING", "hf_", 34),
    ("OPENAI_", "sk-", 48),
    ("ANTHROPIC_", "sk-ant-", 48),
    ("GITHUB_", "ghp_", 36),
    ("GH_", "ghp_", 36),
    ("AWS_ACCESS_KEY_ID", "AKIA", 16),
    ("", "", 40),
];

/// Each repeat gets another, so that a result which rests on the value shows itself by varying.
pub fn dummy(name: &[u8], repeat: u32) -> BString {
    let digits = Digest::of_parts([name, &repeat.to_le_bytes()]).to_string();
    let shape = SHAPES.iter().find(|(start, ..)| name.starts_with_str(start));
    shape.map(|(_, prefix, length)| format!("{prefix}{}", &digits[..*length])).unwrap_or_default().into()
}
