//! Finds a quantity's number in what a trial wrote.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, Match, Regex, RegexBuilder};
use serde_json::Value;

use super::number;
use crate::formula::Mistake;
use crate::model::{Quantity, Source};
use crate::text::decode_lines;
use crate::{Error, Result};

const BLANK: &str = "0";

static COLOURS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\x1b\[[0-9;?]*[A-Za-z]").expect("the pattern is fixed and valid"));

/// Reads one quantity; made once, and used for every trial.
pub struct Extractor {
    name: String,
    file: Option<String>,
    method: Method,
}

enum Method {
    Match(Regex),
    Json(String),
    Csv(String),
}

pub(super) fn compile_regex(pattern: &str) -> Result<Regex, Mistake> {
    RegexBuilder::new(pattern).multi_line(true).crlf(true).build().map_err(|error| {
        let report = error.to_string();
        let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
        Mistake::new(0..pattern.len(), format!("bad regular expression: {cause}"))
            .with_hint("put a backslash before a bracket or sign that stands for itself")
    })
}

pub(super) fn compile_pattern(pattern: &str) -> Result<Regex, Mistake> {
    let regex = compile_regex(pattern)?;
    if regex.is_match(b"") {
        return Err(Mistake::new(0..pattern.len(), "the pattern matches even where there is no number")
            .with_hint("use `+` in place of `*`, as in `accuracy (\\S+)`"));
    }
    Ok(regex)
}

/// The quantity of `--metric NAME=REGEX`.
pub fn parse_metric(argument: &str) -> Result<Quantity> {
    let wrong = |problem: String| Error::new(problem).with_hint(r"write it like --metric 'accuracy=accuracy (\S+)'");
    let named = argument.split_once('=').filter(|(name, _)| super::template::is_name(&name.replace('.', "_")));
    let (name, pattern) = named.ok_or_else(|| wrong(format!("--metric needs NAME=REGEX, not `{argument}`")))?;
    if super::sections::RESERVED.contains(&name) || Quantity::of_usage().iter().any(|usage| usage.name == name) {
        return Err(wrong(format!("evarc has an outcome named `{name}` already; give the metric another name")));
    }
    compile_pattern(pattern)
        .map_err(|mistake| mistake.pointing_at(pattern, None).during(format!("--metric {name}")))?;
    Ok(Quantity::new(name, Source::Match { pattern: pattern.into(), file: None }))
}

impl Extractor {
    /// `None` for a quantity that evarc measures, or that a harness reports.
    pub fn new(quantity: &Quantity) -> Result<Option<Self>> {
        let method = match &quantity.source {
            Source::Match { pattern, .. } => Method::Match(
                compile_pattern(pattern)
                    .map_err(|mistake| mistake.pointing_at(pattern, None).during(&quantity.name))?,
            ),
            Source::Json { key, .. } => Method::Json(key.clone()),
            Source::Csv { column, .. } => Method::Csv(column.clone()),
            Source::Time | Source::CpuTime | Source::Memory | Source::Harness { .. } => return Ok(None),
        };
        Ok(Some(Self { name: quantity.name.clone(), file: quantity.source.file().map(String::from), method }))
    }

    /// The number, in the quantity's own unit. `texts` are stdout and stderr, or the content of the quantity's file.
    pub fn extract(&self, texts: &[&[u8]]) -> Result<f64> {
        let first = texts.first().copied().unwrap_or_default();
        let found = match &self.method {
            Method::Match(regex) => texts.iter().find_map(|text| last_match(regex, text)).unwrap_or_else(|| {
                Err(Error::new(format!("nothing matches `{regex}`")).with_hint("adapt the pattern to this output"))
            }),
            Method::Json(key) => from_json(first, key),
            Method::Csv(column) => from_csv(first, column),
        };
        found.map_err(|error| {
            let labels = self.file.as_deref().map_or(vec!["stdout", "stderr"], |file| vec![file]);
            let shown: String = labels.iter().zip(texts).map(|(label, text)| tail(label, text)).collect();
            let whole = Error::new(format!("cannot read `{}`: {error}{shown}", self.name));
            error.hint().into_iter().fold(whole, Error::with_hint)
        })
    }

    /// The text with a fixed mark for this quantity's numbers, so that the rest can be compared; `None` if it has none.
    pub fn blank(&self, content: &[u8]) -> Option<Vec<u8>> {
        match &self.method {
            Method::Match(regex) => blank_matches(regex, &COLOURS.replace_all(content, b"")),
            Method::Json(key) => {
                // The last name of the path, and the array that it may hold.
                let name = key.rsplit('.').find(|part| part.parse::<isize>().is_err())?;
                let pattern = format!(r#"[".]{}"\s*:\s*(\[[^\[\]{{}}]*\]|[^\s,}}\[{{]+)"#, regex::escape(name));
                blank_matches(&Regex::new(&pattern).ok()?, content)
            }
            Method::Csv(column) => blank_column(&decode_lines(content).ok()?, column),
        }
    }
}

/// The last lines of `text`, harmless to print.
pub fn tail(label: &str, text: &[u8]) -> String {
    let end =
        text[text.len().saturating_sub(1000)..].to_str_lossy().replace(|c: char| c.is_control() && c != '\n', " ");
    let lines: Vec<&str> = end.trim_end().lines().collect();
    match &lines[lines.len().saturating_sub(10)..] {
        [] => format!("\n{label} is empty"),
        lines => format!("\n{label} ends with:\n  | {}", lines.join("\n  | ")),
    }
}

/// The group named `value`, else the first group that took part, else the whole match.
fn number_in<'a>(groups: &Captures<'a>) -> Match<'a> {
    groups.name("value").or_else(|| groups.iter().skip(1).flatten().next()).unwrap_or_else(|| groups.get_match())
}

/// Earlier matches are the same quantity at earlier steps, unless the pattern takes any number at all.
fn blank_matches(regex: &Regex, text: &[u8]) -> Option<Vec<u8>> {
    let all: Vec<_> =
        regex.captures_iter(text).map(|groups| (groups.get_match().range(), number_in(&groups).range())).collect();
    let (last, mut blanked, mut done) = (all.last()?, Vec::new(), 0);
    for (_, number) in all.iter().filter(|found| *found == last || found.0 != found.1) {
        blanked.extend([&text[done..number.start], BLANK.as_bytes()].concat());
        done = number.end;
    }
    Some([&blanked, &text[done..]].concat())
}

fn blank_column(text: &str, column: &str) -> Option<Vec<u8>> {
    let Column { delimiter, header, place, mut rows } = Column::find(text, column)?;
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).flexible(true).from_writer(Vec::new());
    for row in &mut rows[header + 1..] {
        *row = row.iter().enumerate().map(|(index, cell)| if index == place { BLANK } else { cell }).collect();
    }
    rows.iter().try_for_each(|row| writer.write_record(row)).ok()?;
    writer.into_inner().ok()
}

fn last_match(regex: &Regex, text: &[u8]) -> Option<Result<f64>> {
    let text = COLOURS.replace_all(text, b"");
    let groups = regex.captures_at(&text, regex.find_iter(&text).last()?.start())?;
    let (whole, part) = (groups.get_match(), number_in(&groups));
    let found = part.as_bytes().to_str_lossy();
    if number::is_cut(&text, part.range(), whole.range()) {
        let problem = Error::new(format!("`{regex}` takes `{found}`, which may be only a part of a number"));
        return Some(Err(problem.with_hint(r"match the whole number, as `(\S+)` does, or also the mark that ends it")));
    }
    Some(number::parse(&found))
}

/// The whole text as one value, else its last line that is a value with this key.
fn from_json(content: &[u8], key: &str) -> Result<f64> {
    // Python writes these bare, although JSON has no such numbers.
    static NON_FINITE: LazyLock<regex::Regex> = LazyLock::new(|| {
        regex::Regex::new(r#"("(?:[^"\\]|\\.)*")|-?Infinity|NaN"#).expect("the pattern is fixed and valid")
    });
    let text = decode_lines(content)?;
    let text = NON_FINITE.replace_all(&text, |found: &regex::Captures| match found.get(1) {
        Some(string) => string.as_str().to_owned(),
        None => format!("\"{}\"", &found[0]),
    });
    let value = match serde_json::from_str::<Value>(&text) {
        Ok(whole) => look_up(&whole, key).cloned(),
        Err(error) => {
            let is_line = |line: &&str| line.starts_with('{');
            let mut lines = text.lines().rev().filter(is_line).map(serde_json::from_str::<Value>).peekable();
            // A last line that is cut off must not let an earlier one stand in for it.
            if !matches!(lines.peek(), Some(Ok(_))) {
                return Err(Error::new(format!("it is not JSON: {error}")));
            }
            lines.flatten().find_map(|line| look_up(&line, key).cloned())
        }
    };
    match value {
        Some(Value::Null) => Ok(f64::NAN),
        Some(Value::String(text)) => number::parse(&text),
        Some(value) => value.as_f64().ok_or_else(|| Error::new(format!("`{key}` is not a number"))),
        None => Err(Error::new(format!("the JSON has no `{key}`"))
            .with_hint("join keys and indices with dots, as in `results.0.mean`; -1 is the last item")),
    }
}

fn look_up<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let child = |name: &str| match (value, name.parse::<isize>()) {
        (Value::Array(items), Ok(index @ 0..)) => items.get(index.unsigned_abs()),
        (Value::Array(items), Ok(index)) => items.get(items.len().checked_add_signed(index)?),
        _ => value.get(name),
    };
    // A key may have dots of its own.
    child(path).or_else(|| path.match_indices('.').find_map(|(at, _)| look_up(child(&path[..at])?, &path[at + 1..])))
}

struct Column {
    delimiter: u8,
    rows: Vec<csv::StringRecord>,
    header: usize,
    place: usize,
}

impl Column {
    /// The header is the first row that has the name, whatever separates its cells.
    fn find(text: &str, column: &str) -> Option<Self> {
        let tables = [b',', b';', b'\t'].into_iter().filter_map(|delimiter| {
            let mut builder = csv::ReaderBuilder::new();
            builder.delimiter(delimiter).has_headers(false).flexible(true).trim(csv::Trim::All);
            let rows = builder.from_reader(text.as_bytes()).into_records().flatten();
            let rows: Vec<_> = rows.filter(|row| row.iter().any(|cell| !cell.is_empty())).collect();
            let (header, place) = rows.iter().enumerate().find_map(|(index, row)| {
                let loosely = || row.iter().position(|name| name.eq_ignore_ascii_case(column));
                Some((index, row.iter().position(|name| name == column).or_else(loosely)?))
            })?;
            Some(Self { delimiter, rows, header, place })
        });
        // With a single column, a comma is a decimal mark: the later delimiters win a tie.
        tables.max_by_key(|table| table.rows[table.header].len())
    }
}

/// The last row's cell in the column.
fn from_csv(content: &[u8], column: &str) -> Result<f64> {
    let table = Column::find(&decode_lines(content)?, column);
    match table.as_ref().map(|it| (it.place, it.rows[it.header].len(), it.rows[it.header + 1..].last())) {
        None => Err(Error::new(format!("no column is named `{column}`")).with_hint("name it as the header row does")),
        Some((_, _, None)) => Err(Error::new("the table has no row below its header")),
        Some((_, width, Some(row))) if row.len() < width || row.iter().skip(width).any(|cell| !cell.is_empty()) => {
            Err(Error::new(format!("the last row has {} cells, but the header has {width}", row.len()))
                .with_hint("numbers with a decimal comma need quotes, or semicolons between them"))
        }
        Some((place, _, Some(row))) if row[place].is_empty() => Ok(f64::NAN),
        Some((place, _, Some(row))) => number::parse(&row[place]),
    }
}
