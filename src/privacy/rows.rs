//! Knows the rows of withheld data again in an output, whatever delimiters, quotes or further columns it has.
//!
//! A row is kept as digests of its words, a few at a time. So is a cell that only one row has, such as a person's name.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::ops::Range;

use bstr::ByteSlice;

use super::content::{self, Reach};
use super::edit::{Edit, Editor};
use super::mask::PLAIN_MARK;
use crate::error::Result;
use crate::model::{Blob, Hashed};
use crate::text::after_byte_order_mark;

/// A longer row is known by each stretch of this many words.
const PHRASE: usize = 8;
/// Fewer letters and digits would recur by chance.
const FEWEST_LETTERS: usize = 6;
const LONGEST_LINE: usize = 64 << 10;

#[derive(Default)]
pub struct Rows {
    /// Whole files, for a copy of one that is not text.
    files: HashSet<Blob>,
    phrases: HashSet<u64>,
    cells: HashSet<u64>,
    /// Of the first word of each phrase and cell, which spares most words the rest of the search.
    openings: HashSet<u64>,
}

impl Rows {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn learn(&mut self, input: impl Read) -> Result<()> {
        // By cell: the row that has it, unless several do. Pieces overlap, so a row may come twice.
        let mut cells: HashMap<u64, Option<u64>> = HashMap::new();
        let (mut input, mut is_first) = (Hashed::new(input), true);
        content::read(&mut input, Reach::All, |piece| {
            for line in piece.bytes.lines().filter(|_| piece.is_text) {
                if std::mem::take(&mut is_first) && is_header(line) && piece.bytes.lines().nth(1).is_some() {
                    continue;
                }
                let row: Vec<_> = words(line).map(|word| &line[word]).collect();
                let starts = (0..row.len()).step_by(PHRASE).map(|at| at.min(row.len().saturating_sub(PHRASE)));
                for phrase in starts.map(|at| &row[at..row.len().min(at + PHRASE)]).filter(|it| is_telling(it)) {
                    self.phrases.insert(digest(phrase));
                    self.openings.insert(digest(&phrase[..1]));
                }
                for cell in line.split(|byte| b",;\t|\"".contains(byte)) {
                    let cell: Vec<_> = words(cell).take(PHRASE).map(|word| &cell[word]).collect();
                    if is_name(&cell) {
                        let own = Some(digest(&row));
                        cells.entry(digest(&cell)).and_modify(|row| *row = own.filter(|_| *row == own)).or_insert(own);
                        self.openings.insert(digest(&cell[..1]));
                    }
                }
            }
        })?;
        self.cells.extend(cells.into_iter().filter_map(|(cell, row)| row.map(|_| cell)));
        self.files.insert(input.blob());
        Ok(())
    }

    /// For what a recording shows in the clear, which its replay must show too.
    pub fn forget(&mut self, blob: Blob, input: impl Read) -> Result<()> {
        let mut shown = Vec::new();
        content::read(input, Reach::All, |piece| {
            piece.bytes.lines().for_each(|line| shown.extend(self.repeats(line).into_iter().map(|(_, digest)| digest)));
        })?;
        for digest in shown {
            self.phrases.remove(&digest);
            self.cells.remove(&digest);
        }
        if self.files.remove(&blob) {
            self.files.insert(Blob::of(""));
        }
        Ok(())
    }

    pub fn is_copy(&self, blob: Blob) -> bool {
        blob.size > FEWEST_LETTERS as u64 && self.files.contains(&blob)
    }

    pub fn occur_in(&self, text: &[u8]) -> bool {
        text.lines().any(|line| !self.repeats(line).is_empty())
    }

    /// What to hide in a line, which is all of it for a row, each with the digest that it was known by.
    fn repeats(&self, line: &[u8]) -> Vec<(Range<usize>, u64)> {
        let words: Vec<_> = words(line).collect();
        let mut found = Vec::new();
        for (at, first) in words.iter().enumerate() {
            if !self.openings.contains(&digest(&[&line[first.clone()]])) {
                continue;
            }
            let mut so_far = START;
            for word in words[at..].iter().take(PHRASE) {
                so_far = add(so_far, &line[word.clone()]);
                if self.phrases.contains(&so_far) {
                    found.push((0..line.len(), so_far));
                } else if self.cells.contains(&so_far) {
                    found.push((first.start..word.end, so_far));
                }
            }
        }
        found
    }
}

/// For standard output and error, of which the other lines stay.
impl Editor for Rows {
    fn edits(&self, text: &[u8]) -> Vec<Edit> {
        let (mut edits, mut start) = (Vec::new(), 0);
        for line in text.lines_with_terminator() {
            let mut hidden: Vec<_> = self.repeats(line.trim_end()).into_iter().map(|(range, _)| range).collect();
            hidden.sort_by_key(|range| (range.start, std::cmp::Reverse(range.end)));
            let edit = |range: Range<usize>| Edit {
                range: start + range.start..start + range.end,
                replacement: PLAIN_MARK.into(),
            };
            edits.extend(hidden.into_iter().map(edit));
            start += line.len();
        }
        edits
    }

    fn reach(&self) -> usize {
        LONGEST_LINE
    }
}

/// Runs of letters and digits. A number keeps its point, and loses the zeros that programs add after it.
fn words(line: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_digit = |at: usize| line.get(at).is_some_and(u8::is_ascii_digit);
    let in_word = move |at: usize| {
        line[at].is_ascii_alphanumeric()
            || line[at] >= 0x80
            || line[at] == b'.' && at > 0 && is_digit(at - 1) && is_digit(at + 1)
    };
    let mut end = line.len() - after_byte_order_mark(line).len();
    std::iter::from_fn(move || {
        let start = (end..line.len()).find(|at| in_word(*at))?;
        end = (start..line.len()).find(|at| !in_word(*at)).unwrap_or(line.len());
        let word = &line[start..end];
        let bare =
            if word.contains(&b'.') { word.trim_end_with(|c| c == '0').trim_end_with(|c| c == '.') } else { word };
        Some(start..start + bare.len())
    })
}

/// Column names say nothing of a row, and a summary repeats them.
fn is_header(line: &[u8]) -> bool {
    let is_label = |cell: &[u8]| {
        let cell = cell.trim().trim_with(|c| c == '"' || c == '\u{feff}');
        !cell.first().is_some_and(u8::is_ascii_digit)
            && cell.iter().filter(|byte| byte.is_ascii_digit()).count() < 3
            && cell.find_byteset(" @{").is_none()
    };
    line.split(|byte| b",;\t|".contains(byte)).all(is_label)
}

fn is_telling(phrase: &[&[u8]]) -> bool {
    let letters: usize = phrase.iter().map(|word| word.len()).sum();
    letters >= FEWEST_LETTERS && phrase.iter().any(|word| *word != phrase[0]) || is_name(phrase) || phrase[0].len() >= 8
}

/// Several words, or a code such as `P004217`. One plain word is more often a category, and a number a measurement.
fn is_name(cell: &[&[u8]]) -> bool {
    let count = |is: fn(&u8) -> bool| cell.iter().flat_map(|word| word.iter()).filter(|byte| is(byte)).count();
    let (letters, digits) = (count(|byte| byte.is_ascii_alphabetic() || *byte >= 0x80), count(u8::is_ascii_digit));
    cell.len() > 1 && letters >= 8 || letters > 0 && digits >= 4 && letters + digits >= FEWEST_LETTERS
}

const START: u64 = 0xcbf2_9ce4_8422_2325;

/// FNV-1a, which can be carried on word by word.
fn add(so_far: u64, word: &[u8]) -> u64 {
    word.iter().chain(b" ").fold(so_far, |digest, byte| (digest ^ u64::from(*byte)).wrapping_mul(0x100_0000_01b3))
}

fn digest(phrase: &[&[u8]]) -> u64 {
    phrase.iter().fold(START, |so_far, word| add(so_far, word))
}
