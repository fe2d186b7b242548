//! Deterministic CBOR (RFC 8949, 4.2.1): a value has one encoding, and no other is read.

use ciborium::Value;
use ciborium_ll::{Decoder, Header};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

pub const MAX_DEPTH: usize = 32;
/// Bounds the memory that a document can take once decoded.
pub const MAX_ITEMS: usize = 8_000_000;

pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>> {
    let mut value = Value::serialized(value).map_err(|error| Error::new(error.to_string()))?;
    normalise(&mut value)?;
    let mut bytes = Vec::new();
    ciborium::into_writer(&value, &mut bytes).map_err(|error| Error::new(error.to_string()))?;
    Ok(bytes)
}

/// Comparing with a fresh encoding refuses unknown, repeated and unsorted keys, tags and padded numbers alike.
pub fn decode<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    check_limits(bytes)?;
    let value = decode_leniently(bytes)?;
    if encode(&value)? != bytes {
        return Err(Error::new("it has unknown keys, or is not in deterministic CBOR"));
    }
    Ok(value)
}

/// Ignores unknown keys and the form of the encoding.
pub fn decode_leniently<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    use ciborium::de::Error::{Io, RecursionLimitExceeded, Semantic, Syntax};
    // ciborium counts an enum's map and its content as two levels.
    ciborium::de::from_reader_with_recursion_limit(bytes, 2 * MAX_DEPTH).map_err(|error| match error {
        Io(_) => cut_short(),
        Syntax(offset) => not_cbor(offset),
        Semantic(_, message) => Error::new(printable(&message)),
        RecursionLimitExceeded => too_deep(),
    })
}

/// Walks the headers alone, so that nothing is allocated for a document that is past the limits.
pub fn check_limits(bytes: &[u8]) -> Result<()> {
    let mut rest = bytes;
    let mut awaited = vec![1];
    let mut items = 1usize;
    while let Some(left) = awaited.last_mut() {
        if *left == 0 {
            awaited.pop();
            continue;
        }
        *left -= 1;
        let offset = bytes.len() - rest.len();
        let children = match Decoder::from(&mut rest).pull() {
            Ok(Header::Bytes(Some(length)) | Header::Text(Some(length))) => {
                rest = rest.get(length..).ok_or_else(cut_short)?;
                continue;
            }
            Ok(Header::Positive(_) | Header::Negative(_) | Header::Float(_) | Header::Simple(_)) => continue,
            Ok(Header::Array(Some(length))) => length,
            Ok(Header::Map(Some(length))) => length.saturating_mul(2),
            Ok(_) => return Err(Error::new(format!("it has a tag or an indefinite length at byte {offset}"))),
            Err(ciborium_ll::Error::Io(_)) => return Err(cut_short()),
            Err(ciborium_ll::Error::Syntax(_)) => return Err(not_cbor(offset)),
        };
        items = items.saturating_add(children);
        if items > MAX_ITEMS {
            return Err(Error::new(format!("it has more than {MAX_ITEMS} items")));
        }
        if awaited.len() > MAX_DEPTH {
            return Err(too_deep());
        }
        awaited.push(children);
    }
    if rest.is_empty() { Ok(()) } else { Err(Error::new("it has trailing bytes")) }
}

fn normalise(value: &mut Value) -> Result<()> {
    match value {
        Value::Float(number) if number.is_nan() => *number = f64::NAN,
        Value::Array(items) => items.iter_mut().try_for_each(normalise)?,
        Value::Map(pairs) => {
            if !pairs.iter().all(|(key, _)| key.is_text()) {
                return Err(Error::new("a map has a key that is not text"));
            }
            pairs.sort_by(|a, b| encoded_order(&a.0).cmp(&encoded_order(&b.0)));
            pairs.iter_mut().try_for_each(|(_, value)| normalise(value))?;
        }
        _ => {}
    }
    Ok(())
}

/// Text is encoded with its length first.
fn encoded_order(key: &Value) -> Option<(usize, &str)> {
    key.as_text().map(|text| (text.len(), text))
}

/// serde's messages quote the input, which may be a stranger's.
fn printable(message: &str) -> String {
    message.chars().take(300).map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

fn cut_short() -> Error {
    Error::new("it is cut short")
}

fn not_cbor(offset: usize) -> Error {
    Error::new(format!("it is not CBOR at byte {offset}"))
}

fn too_deep() -> Error {
    Error::new(format!("it is nested more than {MAX_DEPTH} levels deep"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn refusal(bytes: &str) -> String {
        decode::<BTreeMap<String, Value>>(&hex::decode(bytes).unwrap()).unwrap_err().to_string()
    }

    #[test]
    fn keys_sort_by_their_encoding_and_floats_are_shortest() {
        let map = BTreeMap::from([("aa", 1.5), ("z", -f64::NAN)]);
        assert_eq!(hex::encode(encode(&map).unwrap()), "a2617af97e00626161f93e00");
    }

    #[test]
    fn every_other_encoding_of_a_value_is_refused() {
        let (unsorted, repeated, padded, wide_float) =
            ("a2616201616101", "a2616101616101", "a161611801", "a16161fa3fc00000");
        for bytes in [unsorted, repeated, padded, wide_float] {
            assert!(refusal(bytes).contains("deterministic"), "{bytes}");
        }
        assert!(refusal("bf616101ff").contains("indefinite"));
        assert!(refusal("a16161c101").contains("tag"));
        assert!(refusal("a000").contains("trailing"));
    }

    #[test]
    fn lengths_and_nesting_past_the_limits_are_refused() {
        assert!(refusal("9bffffffffffffffff").contains("items"));
        assert!(refusal("5bffffffffffffffff").contains("cut short"));
        assert!(refusal(&"81".repeat(100_000)).contains("nested"));
        assert!(check_limits(&[[0x81; MAX_DEPTH].as_slice(), &[0]].concat()).is_ok());
        assert!(check_limits(&[[0x81; MAX_DEPTH + 1].as_slice(), &[0]].concat()).is_err());
    }
}
