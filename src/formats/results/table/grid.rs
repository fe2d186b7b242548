//! Finds the table among the rows of a file: its header, and the rows that are data.

use std::borrow::Cow;

use super::header::{Header, is_unit};
use super::number::Written;
use crate::error::{Error, Result};
use crate::formats::results::limits;
use crate::text::composed;

/// The header is looked for in this many rows.
pub const HEAD: usize = 200;

const MISSING: [&str; 14] =
    ["na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "—", "?", "inf", "-inf", "infinity"];
const FAILED: [&str; 10] = ["timeout", "timed out", "t/o", "oom", "fail", "failed", "error", "crash", "crashed", "dnf"];
const TOTALS: [&str; 9] = ["total", "sum", "mean", "average", "avg", "median", "geomean", "geometric mean", "geo mean"];

#[derive(Clone, Debug, PartialEq)]
pub enum Field {
    /// The key is not in this JSON object.
    Absent,
    Empty,
    /// A number in a format that has numbers.
    Number(f64),
    Text(String),
}

#[derive(Debug, Default)]
pub struct Row {
    pub line: usize,
    pub fields: Vec<Field>,
}

#[derive(Default)]
pub struct Grid {
    pub rows: Vec<Row>,
    pub has_header_first: bool,
    /// The last line has no line end.
    pub is_open_ended: bool,
    pub may_have_merged_cells: bool,
    pub has_semicolons: bool,
    /// Of fields, and of their bytes.
    pub size: (usize, usize),
}

pub struct Table {
    pub headers: Vec<Header>,
    /// Each has a field for every header.
    pub rows: Vec<Row>,
    pub may_have_merged_cells: bool,
    /// They divide its fields, as is usual where a point groups thousands.
    pub has_semicolons: bool,
}

/// Whether a spreadsheet could take the text for a formula, or it looks guarded already. An apostrophe guards it.
pub fn needs_guard(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
}

pub fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(text)
}

impl Field {
    pub fn text(text: &str) -> Self {
        let text = text.trim();
        // After `, ` a quote does not begin its field, and so is still there.
        let text = text
            .strip_prefix('"')
            .and_then(|own| own.strip_suffix('"'))
            .filter(|own| !own.contains('"'))
            .unwrap_or(text);
        if text.is_empty() { Self::Empty } else { Self::Text(composed(unguarded(text))) }
    }

    pub fn label(&self) -> Cow<'_, str> {
        match self {
            Self::Absent | Self::Empty => "".into(),
            Self::Number(number) => number.to_string().into(),
            Self::Text(text) => text.into(),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Absent | Self::Empty)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number(_)) || matches!(self, Self::Text(text) if Written::parse(text).is_some())
    }

    /// It stands where a number is lacking.
    pub fn is_gap(&self) -> bool {
        self.is_empty() || self.is_one_of(&MISSING) || self.is_one_of(&FAILED)
    }

    pub fn is_one_of(&self, words: &[&str]) -> bool {
        matches!(self, Self::Text(text) if words.iter().any(|word| word.eq_ignore_ascii_case(text)))
    }

    /// The word and the number of `run 3`, `3` or `3.0`.
    pub fn numbered(&self) -> Option<(String, u64)> {
        let label = self.label();
        let label = label.strip_suffix(".0").unwrap_or(&label);
        let stem = label.trim_end_matches(|letter: char| letter.is_ascii_digit());
        Some((stem.into(), label[stem.len()..].parse().ok()?))
    }

    /// From `ms`, `(ms)` or `[ms]`.
    fn as_unit(&self) -> Option<String> {
        let bare = self.is_word().then(|| self.label().trim_matches(['(', ')', '[', ']']).to_owned())?;
        Header::parse(&format!("({bare})")).unit.filter(|_| !bare.contains(['(', '[']))
    }

    fn is_word(&self) -> bool {
        !self.is_gap() && !self.is_number()
    }
}

impl Row {
    fn first(&self) -> &Field {
        self.fields.iter().find(|field| !field.is_empty()).unwrap_or(&Field::Empty)
    }

    fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }

    /// It has words only where the next row has numbers, and one of them is a known unit.
    fn is_of_units(&self, next: &Row) -> bool {
        let fits = |(own, below): (&Field, &Field)| own.is_gap() || own.is_word() && !below.is_word();
        self.fields.iter().zip(&next.fields).all(fits)
            && self.fields.iter().filter_map(Field::as_unit).any(|unit| is_unit(&unit))
    }

    fn headers(&self) -> Vec<Header> {
        self.fields.iter().map(|field| Header::parse(&field.label())).collect()
    }
}

impl Grid {
    /// An empty row or a ruler is left out.
    pub fn push(&mut self, row: Row) -> Result<()> {
        let is_ruler = |field: &Field| field.label().len() >= 3 && field.label().chars().all(|own| "-:=".contains(own));
        if row.fields.iter().all(|field| field.is_empty() || is_ruler(field)) {
            return Ok(());
        }
        let bytes = row.fields.iter().map(|field| if let Field::Text(text) = field { text.len() } else { 0 });
        self.size = (self.size.0 + row.fields.len(), self.size.1 + bytes.sum::<usize>());
        limits::check_size(self.size.1 as u64)?;
        check_shape(self.rows.len(), row.fields.len(), self.size.0)?;
        self.rows.push(row);
        Ok(())
    }

    pub fn into_table(mut self, header_line: Option<u32>, notes: &mut Vec<String>) -> Result<Table> {
        let place = match header_line {
            _ if self.has_header_first => 0,
            Some(line) => (self.rows.iter().position(|row| row.line == line as usize))
                .ok_or_else(|| Error::new(format!("line {line} is empty")).with_hint("correct --header-line"))?,
            None => self.find_header()?,
        };
        let mut body = self.rows.split_off(place + 1);
        let header = self.rows.pop().unwrap_or_default();
        if self.rows.iter().any(|row| row.filled() > 1) {
            notes.push(format!("line {} is read as the header, and what is above it is left out", header.line));
        }
        let (width, last) = (header.fields.len(), body.last().map(|row| row.line));
        check_shape(body.len(), width, body.len() * width)?;
        let mut headers = header.headers();
        if body.len() > 1 && !self.has_header_first && body[0].is_of_units(&body[1]) {
            for (header, field) in headers.iter_mut().zip(body.remove(0).fields) {
                header.unit = header.unit.take().or(field.as_unit());
            }
        }
        let trial = headers.iter().position(Header::numbers_trials);
        let is_summary = |row: &&Row| row.first().is_one_of(&TOTALS);
        let summaries = body.iter().rev().take_while(is_summary).last().map_or(usize::MAX, |row| row.line);
        let (mut rows, mut left_out) = (Vec::new(), Vec::new());
        for mut row in body {
            let line = row.line;
            let first = row.first();
            if self.is_open_ended && Some(line) == last && row.fields.len() < width && !first.label().starts_with('#') {
                return Err(Error::new(format!("line {line} is cut off: it has fewer fields than the header")));
            }
            let is_remark = row.filled() == 1
                && first.is_word()
                && width > 1
                && (row.fields.len() == 1 || first.label().contains(' '));
            // A subject that is named `mean` has a trial's number and all its labels.
            let lacks_label =
                |above: &Row| above.fields.iter().zip(&row.fields).any(|(it, own)| it.is_word() && own.is_empty());
            let is_total = line >= summaries
                && rows.len() > 1
                && (trial.and_then(|column| row.fields.get(column)).is_none_or(Field::is_empty)
                    || rows.last().is_some_and(lacks_label))
                && rows.iter().all(|row: &Row| !row.fields.contains(first));
            let is_header = row.fields.iter().zip(&header.fields).all(|(own, other)| own == other);
            if is_remark || is_total || first.label().starts_with("# ") && row.fields.len() != width {
                left_out.push(line.to_string());
            } else if row.fields.iter().skip(width).any(|field| !field.is_empty()) {
                let problem =
                    format!("as a table, line {line} has more fields than the header on line {}", header.line);
                let cure = "put quotes around a field that holds a comma, or name the header with --header-line";
                return Err(Error::new(format!("{problem} ({cure})")));
            } else if !is_header {
                row.fields.resize(width, if self.has_header_first { Field::Absent } else { Field::Empty });
                rows.push(row);
            }
        }
        if !left_out.is_empty() {
            let more = if left_out.len() > 10 { " and more" } else { "" };
            left_out.truncate(10);
            notes.push(format!("left out as a remark or a total: line {}{more}", left_out.join(", ")));
        }
        Ok(Table {
            headers,
            rows,
            may_have_merged_cells: self.may_have_merged_cells,
            has_semicolons: self.has_semicolons,
        })
    }

    /// The first row with a word over every column of numbers, unless the next is more like a header.
    fn find_header(&self) -> Result<usize> {
        let head = &self.rows[..self.rows.len().min(HEAD)];
        let has_number = |row: &&Row| row.fields.iter().any(Field::is_number);
        let widest = head.iter().filter(has_number).map(Row::filled).max().unwrap_or(0);
        let data: Vec<&Row> = head.iter().filter(has_number).filter(|row| 2 * row.filled() > widest).collect();
        let width = data.iter().map(|row| row.fields.len()).max().unwrap_or(0);
        let is_numeric = |column: &usize| {
            2 * data.iter().filter(|row| row.fields.get(*column).is_some_and(Field::is_number)).count() > data.len()
        };
        let numeric: Vec<usize> = (0..width).filter(is_numeric).collect();
        let Some(first_data) = data.first() else {
            return Err(Error::new("its format is unknown, and it is no table with a column of numbers"));
        };
        let covers_with = |row: &Row, is_name: fn(&Field) -> bool| {
            // The index that pandas writes has no header.
            let is_named = |column: &usize| row.fields.get(*column).is_none_or(|own| is_name(own) || own.is_empty());
            2 * row.filled() > widest && row.fields.iter().any(is_name) && numeric.iter().all(is_named)
        };
        // `error` or `timeout` may head a column, but below a header it is a lost trial.
        let may_head = |row: &Row| covers_with(row, |own| own.is_word() || own.is_one_of(&FAILED));
        let covers = |row: &Row| covers_with(row, Field::is_word);
        let telling = |row: &Row| (row.headers().iter().filter(|own| own.is_telling()).count(), row.filled());
        let mut place =
            head.iter().position(may_head).filter(|place| data.iter().any(|row| row.line > head[*place].line));
        while let Some(next) = place.map(|place| place + 1)
            && head.get(next).is_some_and(|row| {
                let (own, above) = (telling(row), telling(&head[next - 1]));
                covers(row) && own > above || may_head(row) && own.0 > above.0
            })
            && !head.get(next + 1).is_some_and(|below| head[next].is_of_units(below))
        {
            place = Some(next);
        }
        // BenchExec names the tool and the run set above the headers, one word for all their columns.
        let repeats_itself =
            |row: &Row| row.fields.windows(3).any(|three| three[0].is_word() && three.iter().all(|it| *it == three[0]));
        while let Some(next) = place.filter(|place| repeats_itself(&head[*place])).map(|place| place + 1)
            && head.get(next).is_some_and(covers)
        {
            place = Some(next);
        }
        // Rows of numbers above it would be lost; a title with a year in it is no such row.
        let is_first = |place: &usize| {
            data.iter().filter(|row| row.line < head[*place].line && row.filled() >= widest).count() < 2
        };
        place.filter(is_first).ok_or_else(|| {
            let problem = format!("its format is unknown: as a table, it has no header above line {}", first_data.line);
            Error::new(format!("{problem} (--header-line names one that holds numbers)"))
        })
    }
}

fn check_shape(rows: usize, columns: usize, fields: usize) -> Result<()> {
    limits::check_rows(rows).and(limits::check_columns(columns)).and(limits::check_values(fields))
}
