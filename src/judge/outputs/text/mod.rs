//! Compares text line by line. Tables and JSON are text too: their headers and keys name the fields.

mod align;
mod amount;
mod date;
mod fields;
mod key_order;
mod keys;
mod lines;
mod looks;
mod number;
mod printed;
mod screen;
mod table;
mod token;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;

pub use self::date::Window;
use self::fields::{Comparison, Layout};
use self::keys::Keys;
use self::lines::Lines;
pub use self::printed::printed_numbers;
use self::screen::{Line, Screen};
use self::token::{Class, Syntax};
use super::content::{Input, Location};
use super::findings::{Change, Findings, Form, Leniency, within};
use super::setting::Setting;
use super::sides::Sides;
use crate::model::path;

/// Lines are paired within a stretch of this many, or of this many bytes.
const STRETCH: (usize, usize) = (20_000, 4 << 20);

struct Reader<'a> {
    screen: Screen<'a>,
    lines: Vec<Line>,
    has_ended: bool,
    /// The first of the lines that the rules ignore as a whole, and a digest of them all.
    ignored: (Option<Line>, u64),
}

impl Reader<'_> {
    fn fill(&mut self, setting: &Setting) -> io::Result<()> {
        let mut bytes: usize = self.lines.iter().map(|line| line.text.len()).sum();
        while self.lines.len() < STRETCH.0 && bytes < STRETCH.1 && !self.has_ended {
            match self.screen.next()? {
                None => self.has_ended = true,
                Some(line) if line.is_void() => {}
                Some(line) if is_ignored(&line.text, setting) => {
                    self.ignored.1 = hashed((self.ignored.1, &line.text));
                    self.ignored.0.get_or_insert(line);
                }
                Some(line) => {
                    bytes += line.text.len();
                    self.lines.push(line);
                }
            }
        }
        Ok(())
    }
}

fn is_ignored(text: &[u8], setting: &Setting) -> bool {
    let mut patterns = setting.masks.iter().filter(|(form, _)| *form == Form::Ignored);
    !text.is_empty() && patterns.any(|(_, regex)| regex.find(text).is_some_and(|found| found.len() == text.len()))
}

pub fn compare(inputs: Sides<Input>, at: Location, findings: &mut Findings) -> io::Result<()> {
    let is_table = matches!(&path::extension(at.name).to_ascii_lowercase()[..], b"csv" | b"tsv");
    let reader = |input| Reader {
        screen: Screen::new(input, is_table),
        lines: Vec::new(),
        has_ended: false,
        ignored: (None, 0),
    };
    let inputs = key_order::unify(inputs, at.place, findings)?;
    let (mut readers, mut lines) = (inputs.into_map(reader), Lines::new(at, is_table));
    loop {
        readers.iter_mut().try_for_each(|reader| reader.fill(at.setting))?;
        let is_end = readers.iter().all(|reader| reader.has_ended);
        let used = lines.compare(&readers.map(|reader| &reader.lines[..]), is_end, findings);
        readers.iter_mut().zip(used).for_each(|(reader, used)| drop(reader.lines.drain(..used)));
        if is_end {
            break;
        } else if findings.columns.has_seen_enough() {
            findings.unfinished = Some("differs in too many places to be compared to its end".into());
            break;
        }
    }
    if let Some([recorded, first]) = readers.recorded().map(|recorded| [&recorded.ignored, &readers.first().ignored])
        && let Some(line) = recorded.0.as_ref().or(first.0.as_ref()).filter(|_| recorded.1 != first.1)
    {
        let [a, b] =
            [recorded, first].map(|(line, _)| line.as_ref().map_or("nothing".into(), |line| path::text(&line.text)));
        findings
            .list_volatile(Form::Ignored, || Change::new(within(at.place, format!("line {}", line.number)), "", a, b));
    }
    if findings.leniency != Leniency::OnlyNumbers {
        lines.layout.finish(findings);
    }
    Ok(())
}

fn hashed(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Compares paths, or other names that may hold stamps.
pub fn compare_names(names: &Sides<&[u8]>, place: &str, setting: &Setting, findings: &mut Findings) {
    if !names.agree() {
        let mut layout = Layout::default();
        let comparison = Comparison {
            setting,
            place,
            syntax: Syntax::default(),
            row: None,
            line: [hashed(place), 0],
            is_name: true,
            is_markup: false,
            is_redrawn: false,
            is_abandoned: false,
            was_slowed: true,
        };
        comparison.run(names, &mut Keys::default(), &mut layout, findings);
        layout.finish(findings);
    }
}

/// A path without the parts that may be stamps. A random id of letters alone goes only if it is `loose`.
pub fn shape_of_name(name: &[u8], loose: bool) -> Vec<u8> {
    let is_id = |word: &[u8]| word.len() >= 5 && word.iter().any(u8::is_ascii_digit) || loose && word.len() == 8;
    let part = |token: token::Token| match token.class {
        class if class.is_value() || class == Class::Word && is_id(&name[token.span.clone()]) => &b"\0"[..],
        _ => &name[token.span],
    };
    token::tokens(name, Syntax::default(), &[]).into_iter().flat_map(part).copied().collect()
}
