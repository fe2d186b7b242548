//! Reads text as a terminal would leave it, so that a progress bar is its last state.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead};
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::super::content::Input;
use super::token::{pattern, plain};

/// How far the cursor can move up.
const MAX_ROWS: usize = 64;
/// A long line is cut after a number of gaps, so that fields of changed width leave the pieces in step.
const MAX_GAPS: usize = 2048;
const MAX_PIECE: usize = 128 << 10;
const MAX_ESCAPE: usize = 64;

static BAR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\d ?%|\d ?/ ?\d|\d:\d\d|/s\b|\bETA\b|\xe2[\x94\x96\xa0-\xa3]|\[[=#>. -]{4,}\]"));

#[derive(Default)]
pub struct Line {
    pub number: u64,
    pub text: Vec<u8>,
    pub ending: &'static str,
    /// It is a later piece of a long line.
    pub continues: bool,
    pub redraws: Redraws,
}

impl Line {
    /// What follows the last line ending.
    pub fn is_void(&self) -> bool {
        self.text.is_empty() && self.ending.is_empty()
    }
}

/// What was overwritten.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Redraws {
    pub count: u64,
    digest: u64,
}

impl Redraws {
    fn add(&mut self, text: &[u8]) {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(self.digest);
        hasher.write(text);
        *self = Self { count: self.count + 1, digest: hasher.finish() };
    }
}

pub struct Screen<'a> {
    input: Input<'a>,
    /// In a table, a carriage return ends a row.
    is_table: bool,
    /// Never empty before the end. The cursor cannot reach the first `done` of them.
    rows: VecDeque<Line>,
    done: usize,
    cursor: usize,
    /// Text that is yet to be put on the cursor's row.
    written: Vec<u8>,
    gaps: usize,
    backspaces: usize,
    returned: bool,
    ended: bool,
}

impl<'a> Screen<'a> {
    pub fn new(input: Input<'a>, is_table: bool) -> Self {
        let rows = VecDeque::from([Line { number: 1, ..Line::default() }]);
        let written = Vec::new();
        Self {
            input,
            is_table,
            rows,
            done: 0,
            cursor: 0,
            written,
            gaps: 0,
            backspaces: 0,
            returned: false,
            ended: false,
        }
    }

    pub fn next(&mut self) -> io::Result<Option<Line>> {
        while self.done == 0 && !self.ended {
            self.advance()?;
        }
        self.done = self.done.saturating_sub(1);
        self.cursor = self.cursor.saturating_sub(1);
        let mut line = self.rows.pop_front();
        if let Some(line) = line.as_mut().filter(|line| line.redraws.count > 0) {
            // Spaces that wiped out a longer state.
            line.text.truncate(line.text.trim_ascii_end().len());
        }
        Ok(line)
    }

    fn advance(&mut self) -> io::Result<()> {
        let ahead = self.input.fill_buf()?;
        let mut previous = self.written.last().copied().unwrap_or_default();
        let room = MAX_PIECE.saturating_sub(self.written.len());
        let mut stop = None;
        let mut length = 0;
        for &byte in ahead {
            let is_gap = matches!(byte, b' ' | b'\t' | b',' | b';');
            self.gaps += usize::from(is_gap && previous != byte);
            // A comma may be part of a number, so it is the last resort.
            let is_full = length == room || (is_gap && self.gaps > MAX_GAPS * if byte == b',' { 2 } else { 1 });
            if is_full || matches!(byte, b'\n' | b'\r' | 0x08 | 0x1b) {
                stop = Some((byte, is_full));
                break;
            }
            (previous, length) = (byte, length + 1);
        }
        self.ended = ahead.is_empty();
        if length > 0 && self.backspaces > 0 {
            let kept = self.written.len().saturating_sub(std::mem::take(&mut self.backspaces));
            self.rows[self.cursor].redraws.add(&self.written.split_off(kept));
        }
        self.written.extend_from_slice(&ahead[..length]);
        self.input.consume(length + usize::from(matches!(stop, Some((_, false)))));
        match stop {
            Some((_, true)) => self.cut(),
            Some((b'\r', _)) if !self.is_table || self.input.fill_buf()?.starts_with(b"\n") => {
                self.put();
                self.returned = true;
            }
            Some((b'\n' | b'\r', _)) => self.new_line(),
            Some((0x08, _)) => self.backspaces += 1,
            Some(_) => self.escape()?,
            None if self.ended => {
                self.put();
                if self.returned && !self.rows[self.cursor].text.is_empty() {
                    self.rows[self.cursor].ending = "\r";
                }
            }
            None => {}
        }
        Ok(())
    }

    /// Puts what was written over the row. What it covers is kept, unless that was a state of a display.
    fn put(&mut self) {
        (self.backspaces, self.gaps) = (0, 0);
        let new = std::mem::take(&mut self.written);
        let row = &mut self.rows[self.cursor];
        if new.is_empty() || row.text.is_empty() {
            if !new.is_empty() {
                (row.text, self.returned) = (new, false);
            }
            return;
        }
        self.returned = false;
        let start = row.text.rfind_byte(b'\r').map_or(0, |at| at + 1);
        let (old, shown) = (plain(&row.text[start..]), plain(&new));
        let letters = |text: &[u8]| text.iter().copied().filter(u8::is_ascii_alphabetic).collect::<Vec<_>>();
        let is_bar = BAR.is_match(&old) || old.trim_ascii().is_empty();
        let is_counter = letters(&old) == letters(&shown) && (old.trim_ascii().len() == 1 || !letters(&old).is_empty());
        // A few characters leave most of a display's last state on the screen, where it is the result.
        let is_left_standing =
            !shown.trim_ascii().is_empty() && 4 * shown.len() < old.trim_ascii_end().len() && !BAR.is_match(&shown);
        let is_wiped = shown.trim_ascii().is_empty() && shown.len() >= old.trim_ascii_end().len();
        if shown.is_empty() {
            // Only colours: they cover nothing.
        } else if is_bar && !is_left_standing || is_counter || is_wiped {
            row.redraws.add(&row.text.split_off(start));
        } else {
            row.text.push(b'\r');
        }
        row.text.extend(new);
        if row.text.len() > MAX_PIECE {
            self.cut();
        }
    }

    fn new_line(&mut self) {
        self.put();
        self.rows[self.cursor].ending = if std::mem::take(&mut self.returned) { "\r\n" } else { "\n" };
        let number = self.rows[self.cursor].number + 1;
        self.cursor += 1;
        if self.cursor == self.rows.len() {
            self.rows.push_back(Line { number, ..Line::default() });
        }
        self.done = self.done.max(self.cursor.saturating_sub(MAX_ROWS));
    }

    fn cut(&mut self) {
        if !self.written.is_empty() {
            self.put();
        }
        self.gaps = 0;
        let number = self.rows[self.cursor].number;
        self.cursor += 1;
        self.rows.insert(self.cursor, Line { number, continues: true, ..Line::default() });
        self.done = self.cursor;
    }

    fn escape(&mut self) -> io::Result<()> {
        let mut sequence = vec![0x1b];
        while let Some(&byte) = self.input.fill_buf()?.first() {
            let fits = if sequence.len() == 1 { byte == b'[' } else { (0x20..0x7f).contains(&byte) };
            if !fits || sequence.len() == MAX_ESCAPE {
                break;
            }
            sequence.push(byte);
            self.input.consume(1);
            if sequence.len() > 2 && byte >= 0x40 {
                break;
            }
        }
        match &sequence[1..] {
            [b'[', count @ .., b'A' | b'F'] => {
                self.put();
                let count = count.to_str().ok().and_then(|count| count.parse().ok()).unwrap_or(1);
                self.cursor = self.cursor.saturating_sub(count).max(self.done);
            }
            b"[G" | b"[0G" | b"[1G" => self.put(),
            b"[2K" | b"[K" | b"[0K" if sequence[2] == b'2' || self.written.is_empty() => {
                self.put();
                if !self.rows[self.cursor].text.is_empty() {
                    self.written.push(b' ');
                    self.put();
                }
            }
            _ => self.written.extend(sequence),
        }
        Ok(())
    }
}
