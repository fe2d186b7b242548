//! A Jupyter notebook as the text of its cells and outputs.

use std::io::{self, Cursor, Read};

use bstr::ByteSlice;
use serde_json::Value;

use super::{Input, Kind, MAX_DOCUMENT, Member, read_up_to};

pub fn begins(head: &[u8]) -> bool {
    let first_key = head.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    first_key.is_some_and(|key| key.starts_with(b"\"cells\"")) && head.contains_str("\"cell_type\"")
}

pub(super) fn open(mut input: Input) -> io::Result<std::vec::IntoIter<Member>> {
    let document = read_up_to(&mut input, MAX_DOCUMENT)?;
    let members = match serde_json::from_slice::<Value>(&document) {
        Ok(notebook) if notebook["cells"].is_array() && (document.len() as u64) < MAX_DOCUMENT => members(notebook),
        _ => vec![Member { kind: Some(Kind::Text), ..Member::new("", Cursor::new(document).chain(input)) }],
    };
    Ok(members.into_iter())
}

fn members(mut notebook: Value) -> Vec<Member<'static>> {
    let mut members = Vec::new();
    for (index, mut cell) in list(take(&mut notebook, "/cells")).into_iter().enumerate() {
        let name = format!("cell {}", index + 1);
        let mut stamps = stamps(&mut cell, &[("id", "/id"), ("metadata", "/metadata")]);
        members.push(text(format!("{name} source"), joined(take(&mut cell, "/source"))));
        // A kernel cuts a stream into pieces wherever it happens to flush.
        let (mut stdout, mut stderr, mut shown) = (String::new(), String::new(), Vec::new());
        for mut output in list(take(&mut cell, "/outputs")) {
            match output["name"].as_str() {
                Some("stdout") => stdout += &joined(take(&mut output, "/text")),
                Some("stderr") => stderr += &joined(take(&mut output, "/text")),
                _ => shown.push(output),
            }
        }
        stamps.push(("stderr", stderr));
        members.push(text(format!("{name} stdout"), stdout));
        for mut output in shown {
            let Value::Object(data) = take(&mut output, "/data") else {
                members.push(text(format!("{name} output"), format!("{output:#}")));
                continue;
            };
            for (media, mut value) in data {
                stamps.extend(self::stamps(&mut value, &[("widget", "/model_id")]));
                members.push(text(format!("{name} {media}"), joined(value)));
            }
            members.push(text(format!("{name} output"), format!("{output:#}")));
        }
        members.push(Member { stamps, ..text(name, format!("{cell:#}")) });
    }
    let stamps = stamps(&mut notebook, &[("metadata", "/metadata"), ("format", "/nbformat_minor")]);
    members.push(Member { stamps, ..text("metadata".into(), format!("{notebook:#}")) });
    members
}

fn text(name: String, content: String) -> Member<'static> {
    Member { kind: Some(Kind::Text), ..Member::new(name, Cursor::new(content)) }
}

fn stamps(value: &mut Value, pointers: &[(&'static str, &str)]) -> Vec<(&'static str, String)> {
    pointers.iter().map(|&(label, pointer)| (label, take(value, pointer).to_string())).collect()
}

fn take(value: &mut Value, pointer: &str) -> Value {
    value.pointer_mut(pointer).map(Value::take).unwrap_or_default()
}

fn list(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { Vec::new() }
}

/// Text is stored as one string or as a list of lines.
fn joined(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Array(lines) if lines.iter().all(Value::is_string) => lines.iter().filter_map(Value::as_str).collect(),
        other => format!("{other:#}"),
    }
}
