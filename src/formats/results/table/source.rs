//! The fields of delimited text, and of JSON objects.

use std::collections::HashMap;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::Value;

use super::grid::{Field, Grid, Row};
use super::header::Header;
use super::number::Written;
use crate::error::{Error, Result};
use crate::formats::results::json;
use crate::formats::results::limits::{self, MAX_COLUMNS};
use crate::formula;

/// The comma comes last, since it may also be a decimal mark.
const DELIMITERS: [u8; 4] = *b"\t;|,";

pub fn delimited(text: &str) -> Result<Grid> {
    limits::check_values(limits::count(b'\t', text.as_bytes()))?;
    let declared = text.lines().next().and_then(|line| line.trim_matches('"').strip_prefix("sep=")?.bytes().next());
    let delimiter = declared.filter(u8::is_ascii).unwrap_or_else(|| guess_delimiter(text));
    limits::check_values(limits::count(delimiter, text.as_bytes()) + limits::count(b'\n', text.as_bytes()))?;
    let mut grid = Grid { is_open_ended: !text.ends_with('\n'), has_semicolons: delimiter == b';', ..Grid::default() };
    for (line, record) in records(text, delimiter).skip(usize::from(declared.is_some())) {
        // Only a quote that is never closed takes in the line end that closes the file.
        let rest = record.position().and_then(|start| text.get(start.byte() as usize..)).unwrap_or_default();
        if record.iter().next_back().is_some_and(|last| rest.strip_suffix(last).is_some_and(|own| own.ends_with('"')))
            && rest.matches('"').count() % 2 == 1
        {
            return Err(Error::new(format!("a quote on line {line} is never closed: the file may be cut off")));
        }
        limits::check_columns(record.len())?;
        grid.push(Row { line, fields: record.iter().map(Field::text).collect() })?;
    }
    Ok(grid)
}

/// Each with the line on which it begins.
fn records(text: &str, delimiter: u8) -> impl Iterator<Item = (usize, csv::StringRecord)> {
    let reader =
        csv::ReaderBuilder::new().has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes());
    reader.into_records().map_while(Result::ok).map(move |record| {
        let (line, byte) = record.position().map_or((1, 0), |start| (start.line() as usize, start.byte() as usize));
        (line + text.as_bytes()[byte..].iter().take_while(|byte| **byte == b'\n').count(), record)
    })
}

/// The one that gives the most lines the same number of fields.
fn guess_delimiter(text: &str) -> u8 {
    let mut lines = text.lines().filter(|line| !line.trim().is_empty()).take(200);
    if lines.next().is_some_and(|first| !first.contains(',')) && lines.all(|line| Written::parse(line).is_some()) {
        return b'\t';
    }
    let agreement = |delimiter: &u8| {
        let mut widths: HashMap<usize, usize> = HashMap::new();
        for (_, record) in records(text, *delimiter).take(200).filter(|(_, record)| record.len() > 1) {
            // A line that the other delimiter splits well leaves no number by itself.
            let has_number = record.iter().take(MAX_COLUMNS).any(|field| Written::parse(field).is_some());
            *widths.entry(record.len()).or_default() += 2 + usize::from(has_number);
        }
        widths.into_values().max().unwrap_or(0)
    };
    DELIMITERS.into_iter().rev().max_by_key(agreement).unwrap_or(b',')
}

/// JSON lines, or one array of objects. The keys of a nested object follow their parent's, as in `eval.loss`.
pub fn objects(text: &str) -> Result<Grid> {
    let objects: Vec<Object> = match text.trim_start().starts_with('[') {
        true => json::parse::<Vec<Object>>(text)?.into_iter().flatten().collect(),
        false => json::parse(text)?,
    };
    if matches!(&objects[..], [one] if !one.is_of_metrics()) || objects.is_empty() {
        return Err(Error::new("its JSON is of no known format"));
    }
    let mut grid = Grid { has_header_first: true, ..Grid::default() };
    let (mut header, mut places) = (Vec::new(), HashMap::new());
    for (Object(mut pairs), line) in objects.into_iter().zip(1..) {
        let mut fields = Vec::new();
        pairs.reverse();
        while let Some((key, value)) = pairs.pop() {
            let field = match value {
                Value::Object(inner) => {
                    pairs.extend(inner.into_iter().rev().map(|(name, value)| (format!("{key}.{name}"), value)));
                    continue;
                }
                Value::Number(number) => Field::Number(number.as_f64().unwrap_or(f64::NAN)),
                // With spaces between them, 100 and 200 would read as one number with groups of thousands.
                Value::Array(ref all) if all.len() > 1 && all.iter().all(Value::is_number) => {
                    Field::Text(value.to_string())
                }
                other => Field::text(&json::text(&other).unwrap_or_default()),
            };
            let place = *places.entry(key.to_lowercase()).or_insert_with(|| {
                header.push(Field::text(&key));
                header.len() - 1
            });
            fields.resize(fields.len().max(place + 1), Field::Absent);
            fields[place] = field;
        }
        grid.push(Row { line, fields })?;
    }
    grid.rows.insert(0, Row { line: 0, fields: header });
    Ok(grid)
}

/// Keeps the order of its keys, by which columns are told apart.
struct Object(Vec<(String, Value)>);

impl Object {
    /// Any program's settings are one object too. A row is flat, and has a fraction or a quantity that is known.
    fn is_of_metrics(&self) -> bool {
        let is_metric = |(key, value): &(String, Value)| {
            let Header { name, unit, .. } = Header::parse(key);
            value.is_f64() || value.is_number() && (unit.is_some() || formula::is_known_quantity(&name))
        };
        self.0.iter().any(is_metric) && self.0.iter().all(|(_, value)| !value.is_array() && !value.is_object())
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(pair) = map.next_entry()? {
            self.0.push(pair);
        }
        Ok(self)
    }
}
