//! JSON as harnesses write it: several values in a row, and bare `NaN` or `Infinity`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::trial::Report;
use super::{criterion, go, google_benchmark, hyperfine, jmh, lm_eval, pyperf, pytest_benchmark, trainer_state};
use crate::error::{Error, Result};

/// A table's title may begin with a bracket too, but not in this way.
pub fn is_json(text: &str) -> bool {
    let mut signs = text.chars().filter(|letter| !letter.is_whitespace());
    matches!((signs.next(), signs.next()), (Some('{'), Some('"' | '}') | None) | (Some('['), Some('{' | ']') | None))
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<Vec<T>> {
    let values = |text: &str| serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<T>, _>>();
    values(text).or_else(|_| values(&quote_non_finite(text))).map_err(|error| match error.classify() {
        serde_json::error::Category::Eof => Error::new(format!("its JSON is cut off at line {}", error.line())),
        serde_json::error::Category::Data => Error::new("its JSON is of no known format"),
        _ => Error::new(format!("its JSON is damaged: {error}")),
    })
}

fn quote_non_finite(text: &str) -> Cow<'_, str> {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\]|\\.)*"|(-?(?:NaN|nan|Infinity|inf))"#).expect("the pattern is sound")
    });
    WORDS.replace_all(text, |found: &Captures| match found.get(1) {
        Some(word) => format!("\"{}\"", word.as_str()),
        None => found[0].to_owned(),
    })
}

/// Whether its first line is a whole object, and none that a harness writes.
pub fn is_table_of_lines(text: &str) -> bool {
    let first = text.lines().next().and_then(|line| parse::<Value>(line).ok());
    let is_event = |row: &Value| row["Action"].is_string() || row["reason"].is_string();
    first.is_some_and(|first| {
        matches!(&first[..], [row] if row.is_object() && !is_event(row)) && read_harness(&first).is_none()
    })
}

/// `None` where no harness wrote it. Files that were joined by `cat` give the trials of them all.
pub fn read_harness(values: &[Value]) -> Option<Result<Report>> {
    if let Some(report) = criterion::read_messages(values).or_else(|| go::read_events(values)) {
        return Some(report);
    }
    let readers = [
        hyperfine::read,
        google_benchmark::read,
        pytest_benchmark::read,
        pyperf::read,
        jmh::read,
        lm_eval::read,
        trainer_state::read,
    ];
    let (first, rest) = values.split_first()?;
    let (read, first) = readers.into_iter().find_map(|read| Some((read, read(first)?)))?;
    Some(first.and_then(|first| {
        rest.iter().try_fold(first, |mut all, value| {
            let more =
                read(value).ok_or_else(|| Error::new(format!("only its beginning is from {}", all.format)))??;
            all.trials.extend(more.trials);
            all.notes.extend(more.notes);
            Ok(all)
        })
    }))
}

/// NaN for anything but a number, or a word such as `Infinity`.
pub fn number(value: &Value) -> f64 {
    value.as_f64().or_else(|| value.as_str()?.parse().ok()).unwrap_or(f64::NAN)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

pub fn numbers(value: &Value) -> impl Iterator<Item = f64> {
    items(value).iter().map(number)
}

/// `None` for what is absent or empty.
pub fn text(value: &Value) -> Option<String> {
    let text = match value {
        Value::Null => return None,
        Value::String(text) => text.clone(),
        Value::Array(all) => all.iter().filter_map(text).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    };
    (!text.is_empty()).then_some(text)
}

pub fn required<'a>(value: &'a Value, key: &str) -> Result<&'a str> {
    value[key].as_str().ok_or_else(|| Error::new(format!("one of its results has no `{key}`")))
}

/// The text at each pointer that leads to one, under the name before it.
pub fn picked(value: &Value, pointers: &[(&str, &str)]) -> BTreeMap<String, String> {
    pointers.iter().filter_map(|(name, pointer)| Some((name.to_string(), text(value.pointer(pointer)?)?))).collect()
}
