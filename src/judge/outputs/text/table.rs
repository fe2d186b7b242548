//! Follows the header of a table: CSV, TSV, Markdown, or columns aligned with spaces.

use std::ops::Range;

use bstr::ByteSlice;

use super::super::columns::Looks;
use super::looks::looks_of;
use super::token::plain;

#[derive(Default)]
pub struct Table {
    /// The whole file is a table, and so its first line is the header.
    is_file: bool,
    header: Vec<u8>,
}

/// The cells of one row, each with its heading.
pub struct Row {
    cells: Vec<(Range<usize>, Vec<u8>)>,
    /// `None` where spaces align the columns.
    pub delimiter: Option<u8>,
}

impl Row {
    pub fn cell(&self, at: usize) -> Option<(Range<usize>, &[u8])> {
        let (span, heading) = self.cells.get(self.cells.partition_point(|(span, _)| span.end <= at))?;
        span.contains(&at).then(|| (span.clone(), &heading[..]))
    }
}

impl Table {
    pub fn new(is_file: bool) -> Self {
        Self { is_file, header: Vec::new() }
    }

    /// A line of words is the header of what follows, up to an empty line.
    pub fn see(&mut self, text: &[u8]) {
        let starts_number = |pair: &[u8]| pair[1].is_ascii_digit() && b" \t,;|=:\"".contains(&pair[0]);
        let has_number = || text.first().is_some_and(u8::is_ascii_digit) || text.windows(2).any(starts_number);
        let is_header = match (self.is_file, self.header.is_empty()) {
            (true, true) => !text.starts_with(b"#"),
            (true, false) => !has_number() && text.split_str(",").any(|cell| looks_of(cell) == Some(Looks::Result)),
            (false, _) => !has_number() && (text.trim_ascii().is_empty() || text.iter().any(u8::is_ascii_alphabetic)),
        };
        if is_header {
            text.clone_into(&mut self.header);
        }
    }

    /// The columns of `text`, if it fits the header.
    pub fn row(&self, text: &[u8]) -> Option<Row> {
        let heading =
            |span: &Range<usize>| plain(&self.header[span.clone()]).trim_with(|c| c == ' ' || c == '"').to_vec();
        for delimiter in b"\t;|,".iter().copied().filter(|delimiter| self.header.contains(delimiter)) {
            let (headings, cells) = (delimited(&self.header, delimiter), delimited(text, delimiter));
            if headings.len() == cells.len() {
                let cells = cells.into_iter().zip(headings.iter().map(heading)).collect();
                return Some(Row { cells, delimiter: Some(delimiter) });
            }
        }
        let (headings, cells) = (spaced(&self.header), spaced(text));
        let is_numeric = |cell: &Range<usize>| text[cell.clone()].iter().any(u8::is_ascii_digit);
        let in_order =
            headings.len() == cells.len() && (cells.len() > 1 || self.is_file) && cells.iter().all(is_numeric);
        let cells = if in_order {
            cells.into_iter().zip(headings.iter().map(heading)).collect()
        } else if self.header.contains_str("  ") {
            let headings = columns(&self.header, headings, &cells);
            let above = |cell: &Range<usize>| {
                let by_end = headings.binary_search_by_key(&cell.end, |heading| heading.end);
                by_end.or_else(|_| headings.binary_search_by_key(&cell.start, |heading| heading.start)).ok()
            };
            cells.into_iter().filter_map(|cell| above(&cell).map(|index| (cell, heading(&headings[index])))).collect()
        } else {
            return None;
        };
        Some(Row { cells, delimiter: None })
    }

    /// Whether commas part the cells of a file whose row does not fit a header.
    pub fn is_comma_file(&self) -> bool {
        self.is_file && self.header.contains(&b',') && self.header.find_byteset(";\t").is_none()
    }
}

fn delimited(text: &[u8], delimiter: u8) -> Vec<Range<usize>> {
    let (mut cells, mut start, mut quoted) = (Vec::new(), 0, false);
    for (at, &byte) in text.iter().enumerate() {
        quoted ^= byte == b'"';
        if byte == delimiter && !quoted {
            cells.push(start..at);
            start = at + 1;
        }
    }
    cells.push(start..text.len());
    cells
}

fn spaced(text: &[u8]) -> Vec<Range<usize>> {
    delimited(text, b' ').into_iter().filter(|cell| !cell.is_empty()).collect()
}

/// Joins the words of one heading, as in `fit time`: one space parts them, and no cell ends below the first.
fn columns(header: &[u8], words: Vec<Range<usize>>, cells: &[Range<usize>]) -> Vec<Range<usize>> {
    let mut headings: Vec<Range<usize>> = Vec::new();
    for word in words {
        match headings.last_mut() {
            Some(last)
                if &header[last.end..word.start] == b" "
                    && cells.binary_search_by_key(&last.end, |cell| cell.end).is_err()
                    && (cells.binary_search_by_key(&word.start, |cell| cell.start).is_err()
                        || cells.binary_search_by_key(&last.start, |cell| cell.start).is_err()) =>
            {
                last.end = word.end;
            }
            _ => headings.push(word),
        }
    }
    headings
}
