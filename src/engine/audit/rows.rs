//! The rows of text files, as hashes, so that files of any size can be searched for each other's rows.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, Read};

use crate::text::after_byte_order_mark;

use bstr::ByteSlice;

/// Beyond this many distinct rows, only a fixed share of all rows is kept, chosen by their hashes.
const MOST_ROWS: usize = 7_000_000;
/// A longer line is taken piece by piece.
const LONGEST_ROW: u64 = 1 << 20;
/// A shorter row, such as a label or a small number, may well be in two files by chance.
const TELLING_BYTES: usize = 16;
/// A row that is there more often is syntax or a label.
const MOST_REPEATS: u8 = 3;

#[derive(Default)]
pub struct Rows {
    seen: HashMap<u64, Seen>,
    /// The rows that are kept have this many zeros at the end of their hashes.
    thinning: u32,
    short_rows: usize,
}

struct Seen {
    source: u32,
    count: u8,
    is_short: bool,
    may_be_header: bool,
}

struct Row {
    hash: u64,
    line: usize,
    is_short: bool,
    may_be_header: bool,
}

pub struct Shared {
    /// Both count the rows that were looked up.
    pub rows: usize,
    pub shared: usize,
    /// The first line that is shared, and the source that has it too.
    pub line: usize,
    pub source: u32,
}

impl Rows {
    pub fn add(&mut self, content: impl Read, source: u32) -> io::Result<()> {
        each_row(content, |Row { hash, is_short, may_be_header, .. }| {
            if hash.trailing_zeros() >= self.thinning {
                let seen = self.seen.entry(hash).or_insert(Seen { source, count: 0, is_short, may_be_header });
                seen.count = seen.count.saturating_add(1);
                self.short_rows += usize::from(is_short);
            }
            if self.seen.len() > MOST_ROWS {
                self.thinning += 1;
                self.short_rows /= 2;
                self.seen.retain(|hash, _| hash.trailing_zeros() >= self.thinning);
            }
        })
    }

    /// `None` unless the content shares more rows than chance accounts for.
    pub fn shared_with(&self, content: impl Read) -> io::Result<Option<Shared>> {
        let (mut rows, mut short_rows, mut shared, mut short_shared, mut first) = (0, 0, 0, 0, None);
        each_row(content, |row| {
            if row.hash.trailing_zeros() < self.thinning {
                return;
            }
            let seen = self.seen.get(&row.hash);
            if row.may_be_header && seen.is_some_and(|seen| seen.may_be_header) {
                return;
            }
            rows += 1;
            short_rows += usize::from(row.is_short);
            if let Some(seen) = seen.filter(|seen| seen.count <= if row.is_short { 1 } else { MOST_REPEATS }) {
                shared += 1;
                short_shared += usize::from(row.is_short);
                first.get_or_insert((row.line, seen.source));
            }
        })?;
        let is_overlap = shared > short_shared || short_shared > 0 && short_shared as f64 > self.by_chance(short_rows);
        Ok(first.filter(|_| is_overlap).map(|(line, source)| Shared { rows, shared, line, source }))
    }

    /// The most of so many fresh short rows that would match a row that was seen once. By Good and Turing's estimate,
    /// the rows that were seen twice tell how likely that is.
    fn by_chance(&self, short_rows: usize) -> f64 {
        let repeated = |count: fn(u8) -> bool| self.seen.values().filter(|it| it.is_short && count(it.count)).count();
        let pairs = repeated(|count| count == 2) + usize::from(repeated(|count| count > 1) > 0);
        let expected = 2.0 * pairs as f64 / self.short_rows.max(1) as f64 * short_rows as f64;
        2.0 * expected + 3.0 * expected.sqrt()
    }
}

/// Binary content has no rows. Blank lines, comments and bare punctuation are none.
fn each_row(content: impl Read, mut take: impl FnMut(Row)) -> io::Result<()> {
    let mut content = BufReader::new(content);
    let mut text: Box<dyn BufRead> = match content.fill_buf()?.starts_with(&[0x1f, 0x8b]) {
        true => Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(content))),
        false => Box::new(content),
    };
    if text.fill_buf()?.contains(&0) {
        return Ok(());
    }
    let (mut bytes, mut line, mut is_first) = (Vec::new(), 0, true);
    while text.by_ref().take(LONGEST_ROW).read_until(b'\n', &mut bytes)? > 0 {
        line += 1;
        let row = after_byte_order_mark(&bytes).trim_ascii();
        let has_content = row.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
        if has_content && !row.starts_with(b"#") && !row.starts_with(b"@") {
            let is_number = |field: &[u8]| field.trim_ascii().to_str().is_ok_and(|text| text.parse::<f64>().is_ok());
            let may_be_header =
                is_first && !row.starts_with(b"{") && !row.split(|byte| b",;\t".contains(byte)).all(is_number);
            let mut hasher = DefaultHasher::new();
            hasher.write(row);
            take(Row { hash: hasher.finish(), line, is_short: row.len() < TELLING_BYTES, may_be_header });
            is_first = false;
        }
        bytes.clear();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared(train: &str, test: &str) -> Option<(usize, usize, usize)> {
        let mut rows = Rows::default();
        rows.add(train.as_bytes(), 0).unwrap();
        rows.shared_with(test.as_bytes()).unwrap().map(|found| (found.shared, found.rows, found.line))
    }

    #[test]
    fn one_shared_row_is_found_whatever_the_line_ends() {
        assert_eq!(shared("x,y\n1,2\n3,4\n", "\u{feff}x,y\r\n5,6\r\n3,4"), Some((1, 2, 3)));
        assert_eq!(shared("1,2\n3,4\n", "1,2\n5,6\n"), Some((1, 2, 1)));
    }

    #[test]
    fn a_header_comments_and_syntax_are_no_shared_rows() {
        assert_eq!(
            shared("# made by hand\nwidth,height,label\n1,2,a\n\n", "# made by hand\nwidth,height,label\n3,4,b\n\n"),
            None
        );
        let json = |from: u32| {
            (from..from + 9)
                .map(|id| format!("{{\n \"id\": {id},\n \"label\": \"positive\"\n}},\n"))
                .collect::<String>()
        };
        assert_eq!(shared(&json(0), &json(100)), None);
    }

    #[test]
    fn short_rows_that_meet_by_chance_are_no_overlap() {
        let draws =
            |seed| (0..40).flat_map(move |round| crate::stats::round_order(seed, round, 3000).into_iter().take(25));
        let text = |seed| draws(seed).map(|number| format!("{number}\n")).collect::<String>();
        assert_eq!(shared(&text(1), &text(2)), None);
    }
}
