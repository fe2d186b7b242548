//! Compares text line by line. Tables and JSON are text too: their headers and keys name the fields.

mod date;
mod fields;
mod form;
mod keys;
mod label;
mod number;
mod screen;
mod table;
mod token;

use std::io;

pub use self::date::Window;
use self::fields::{Comparison, Layout};
use self::keys::Keys;
use self::screen::{Line, Screen};
use self::table::Table;
use self::token::{Class, Syntax};
use super::content::{Input, Location};
use super::findings::{Change, Findings, Form, within};
use super::setting::Setting;
use super::sides::Sides;
use crate::model::path;

struct Reader<'a> {
    screen: Screen<'a>,
    line: Option<Line>,
}

impl Reader<'_> {
    fn advance(&mut self) -> io::Result<()> {
        self.screen.next().map(|line| self.line = line)
    }
}

pub fn compare(inputs: Sides<Input>, at: Location, findings: &mut Findings) -> io::Result<()> {
    let extension = path::extension(at.name).to_ascii_lowercase();
    let is_table = matches!(&extension[..], b"csv" | b"tsv");
    let is_json = matches!(&extension[..], b"json" | b"jsonl" | b"ndjson");
    let is_svg = extension == b"svg" || at.name.ends_with(b"svg+xml");
    let mut readers = inputs.into_map(|input| Reader { screen: Screen::new(input, is_table), line: None });
    let (mut table, mut keys, mut layout) = (Table::new(is_table), Keys::default(), Layout::default());
    while readers.can_tell_more(findings) {
        readers.iter_mut().try_for_each(Reader::advance)?;
        skip_ignored_lines(&mut readers, at, findings)?;
        readers.align(findings, |a, b| unlike_ends(a.line.as_ref(), b.line.as_ref(), at));
        let Some(lines) = readers.map(|reader| &reader.line).filter_map(Option::as_ref) else { break };
        let (first, texts) = (*lines.first(), lines.map(|line| &line.text[..]));
        let place = || within(at.place, format_args!("line {}", lines.recorded().unwrap_or(&first).number));
        if !first.continues {
            keys.start_line(&first.text);
        }
        if texts.agree() && !texts.vary() {
            keys.feed(&first.text);
        } else {
            let row = table.row(&first.text).filter(|_| !first.continues);
            let has_cells =
                row.as_ref().and_then(|row| row.delimiter).map_or(table.is_comma_file(), |mark| mark == b',');
            let has_items = is_json || keys.is_open() || matches!(first.text[..], [b'{', b'"', ..]);
            let syntax = Syntax { commas_separate: has_cells || has_items, is_svg };
            let comparison =
                Comparison { setting: at.setting, place: &place(), syntax, row: row.as_ref(), is_name: false };
            comparison.run(&texts, &mut keys, &mut layout, findings);
        }
        compare_redraws(&lines, place, findings);
        table.see(&first.text);
    }
    layout.finish(findings);
    Ok(())
}

/// A line that the author ignores as a whole may be missing on other sides.
fn skip_ignored_lines(readers: &mut Sides<Reader>, at: Location, findings: &mut Findings) -> io::Result<()> {
    let is_ignored = |reader: &Reader| {
        let text = reader.line.as_ref().map_or(&[][..], |line| &line.text);
        let mut patterns = at.setting.masks.iter().filter(|(form, _)| *form == Form::Ignored);
        !text.is_empty() && patterns.any(|(_, regex)| regex.find(text).is_some_and(|found| found.len() == text.len()))
    };
    while readers.iter().any(is_ignored) {
        let lines = readers.map(|reader| reader.line.as_ref().filter(|_| is_ignored(reader)));
        if let Some((a, b)) = lines.map(|line| line.map(|line| &line.text)).changed() {
            let number = lines.iter().flatten().next().map_or(0, |line| line.number);
            let [a, b] = [a, b].map(|text| text.map_or("nothing".into(), |text| path::text(text)));
            findings.list_volatile(Form::Ignored, || Change::new(within(at.place, format!("line {number}")), "", a, b));
        }
        readers.iter_mut().filter(|reader| is_ignored(reader)).try_for_each(Reader::advance)?;
    }
    Ok(())
}

/// One text ends before the other, or two lines end in different ways.
fn unlike_ends(a: Option<&Line>, b: Option<&Line>, at: Location) -> Option<Change> {
    let is_redrawn = [a, b].iter().flatten().any(|line| line.redraws.count > 0);
    let ending = |line: &Line| if is_redrawn { line.ending.trim_start_matches('\r') } else { line.ending };
    if a.map(ending) == b.map(ending) {
        return None;
    }
    let place = within(at.place, format_args!("line {}", a.or(b)?.number));
    let same_text = a.map(|line| &line.text) == b.map(|line| &line.text);
    let show = |line: Option<&Line>| match line {
        Some(line) if same_text => format!("{:?}", line.ending),
        Some(line) if !line.text.is_empty() => path::text(&token::plain(&line.text)),
        Some(line) if !line.ending.is_empty() => "an empty line".into(),
        _ => "the end".into(),
    };
    Some(Change::new(place, if same_text { "line ending" } else { "" }, show(a), show(b)))
}

fn compare_redraws(lines: &Sides<&Line>, place: impl Fn() -> String, findings: &mut Findings) {
    if lines.iter().all(|line| line.redraws.count == 0) {
        return;
    }
    let redraws = lines.map(|line| line.redraws);
    // All bars of an output are drawn by one clock.
    const COLUMN: u64 = 0;
    if redraws.vary() {
        findings.column_varies(COLUMN);
    }
    let Some((a, b)) = redraws.changed() else { return };
    let change =
        || Change::new(place(), "overwritten text", format!("{} states", a.count), format!("{} other states", b.count));
    if a.bars != b.bars {
        findings.list_volatile(Form::Progress, change);
    } else {
        findings.suspects(Form::Progress, Some(COLUMN), change);
    }
}

/// Compares paths, or other names that may hold volatile parts.
pub fn compare_names(names: &Sides<&[u8]>, place: &str, setting: &Setting, findings: &mut Findings) {
    if !names.agree() {
        let mut layout = Layout::default();
        let comparison = Comparison { setting, place, syntax: Syntax::default(), row: None, is_name: true };
        comparison.run(names, &mut Keys::default(), &mut layout, findings);
        layout.finish(findings);
    }
}

/// A path without the parts that may be volatile.
pub fn shape_of_name(name: &[u8]) -> Vec<u8> {
    let part = |token: token::Token| match token.class {
        Class::Number | Class::Clock | Class::Shaped(_) => &b"\0"[..],
        _ => &name[token.span],
    };
    token::tokens(name, Syntax::default(), &[]).into_iter().flat_map(part).copied().collect()
}
