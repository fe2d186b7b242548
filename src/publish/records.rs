//! What the JSON records of PROV and RO-Crate have in common.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// A path as part of an identifier.
pub fn escaped(path: &str) -> String {
    utf8_percent_encode(path, ESCAPED).to_string()
}

/// Neither PROV nor JSON-LD has a use for null or an empty list, so such attributes are left out.
pub fn with(mut record: Value, attributes: Value) -> Value {
    let known = attributes.as_object().into_iter().flatten().filter(|(_, it)| !it.is_null() && **it != json!([]));
    known.for_each(|(name, value)| record[name] = value.clone());
    record
}
