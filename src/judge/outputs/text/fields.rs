//! Compares the versions of one line, field by field.

use std::hash::{DefaultHasher, Hash, Hasher};

use bstr::ByteSlice;

use super::super::findings::{Change, Findings, Form};
use super::super::setting::Setting;
use super::super::sides::{Role, Sides};
use super::date::are_clocks_of;
use super::form::{Field, labels};
use super::keys::Keys;
use super::number::Number;
use super::table::Row;
use super::token::{Class, Syntax, Token, plain, tokens};
use crate::model::{PID_SHIFTS, path, pid_shift};

/// How much of two unlike lines is shown before the first difference.
const LEAD: usize = 24;

/// Differences in padding. They count unless another field changed its width.
#[derive(Default)]
pub struct Layout {
    difference: Option<Change>,
    variation: Option<Change>,
    recorded_moved: bool,
    replays_moved: bool,
}

impl Layout {
    pub fn finish(self, findings: &mut Findings) {
        if let Some(change) = self.difference.filter(|_| !self.recorded_moved) {
            findings.differs(change);
        }
        if let Some(change) = self.variation.filter(|_| !self.replays_moved) {
            findings.varies(change);
        }
    }
}

pub struct Comparison<'a> {
    pub setting: &'a Setting<'a>,
    pub place: &'a str,
    pub syntax: Syntax,
    pub row: Option<&'a Row>,
    /// The line is a file's name, in which a bare number may be a pid.
    pub is_name: bool,
}

struct Split<'a> {
    text: &'a [u8],
    /// Without the spaces, which come and go as the widths of fields change.
    tokens: Vec<Token>,
}

impl<'a> Split<'a> {
    fn value(&self, index: usize) -> Value<'a> {
        let token = &self.tokens[index];
        Value { text: &self.text[token.span.clone()], class: token.class }
    }

    /// The spaces before a token, or after the last.
    fn gap(&self, index: usize) -> usize {
        let start = index.checked_sub(1).map_or(0, |before| self.tokens[before].span.end);
        self.tokens.get(index).map_or(self.text.len(), |token| token.span.start) - start
    }

    /// Names a field in all lines that differ from this one only in their values.
    fn shape(&self) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        for value in (0..self.tokens.len()).map(|index| self.value(index)) {
            (if value.class == Class::Word { value.text } else { b"" }).hash(&mut hasher);
        }
        hasher
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Value<'a> {
    text: &'a [u8],
    class: Class,
}

impl Value<'_> {
    fn number(self) -> Option<Number> {
        match self.class {
            Class::Number => Number::parse(self.text),
            _ => None,
        }
    }

    /// A duration may change its unit, or gain an hour.
    fn is_like(self, other: Self) -> bool {
        let is_timing = |class| matches!(class, Class::Clock | Class::Shaped(Form::Duration | Form::Rate));
        self.class == other.class || (is_timing(self.class) && is_timing(other.class))
    }

    /// The number and its unit.
    fn quantity(&self) -> Option<(Number, &[u8])> {
        let end = self.text.find_not_byteset("0123456789.,").unwrap_or(self.text.len());
        let has_unit = matches!(self.class, Class::Shaped(Form::Duration | Form::Rate));
        if has_unit {
            Some((Number::parse(&self.text[..end])?, &self.text[end..]))
        } else {
            Some((self.number()?, b""))
        }
    }
}

impl Comparison<'_> {
    /// Feeds the first replay's line to `keys`.
    pub fn run(&self, texts: &Sides<&[u8]>, keys: &mut Keys, layout: &mut Layout, findings: &mut Findings) {
        let mut lines = texts.map(|&text| {
            let mut tokens = tokens(text, self.syntax, &self.setting.masks);
            tokens.retain(|token| token.class != Class::Padding || text[token.span.start] != b' ');
            Split { text, tokens }
        });
        lines.align(findings, |a, b| (a.tokens.len() != b.tokens.len()).then(|| self.unlike(a, b)));
        let first = lines.first();
        let (labels, shape) = (labels(first.text, &first.tokens), first.shape());
        let has_words = first.tokens.iter().any(|token| token.class == Class::Word || token.class.is_value());
        let (mut fed, mut rules) = (0, Layout::default());
        for (index, token) in first.tokens.iter().enumerate() {
            if lines.iter().all(|line| line.value(index) == first.value(index)) {
                continue;
            }
            let values = lines.map(|line| line.value(index));
            if values.iter().all(|value| value.class == Class::Padding && value.text[0] == values.first().text[0]) {
                self.note_padding(&values.map(|value| value.text.len()), if has_words { &mut rules } else { layout });
                continue;
            }
            keys.feed(&first.text[fed..token.span.start]);
            fed = token.span.start;
            let (following, words) = (&first.tokens[index + 1..], labels[index].clone());
            let field = Field { text: first.text, token, following, words, keys, row: self.row };
            let mut column = shape.clone();
            (index, keys.path().collect::<Vec<_>>(), self.row.and_then(|row| row.cell(fed)).map(|cell| cell.1))
                .hash(&mut column);
            self.weigh(&field, values.clone(), column.finish(), findings);

            let widths = values.map(|value| value.text.len());
            for layout in [&mut rules, &mut *layout] {
                layout.recorded_moved |= widths.changed().is_some();
                layout.replays_moved |= widths.vary();
            }
        }
        keys.feed(&first.text[fed..]);
        rules.finish(findings);
        for index in 0..=first.tokens.len() {
            if lines.iter().any(|line| line.gap(index) != first.gap(index)) {
                self.note_padding(&lines.map(|line| line.gap(index)), layout);
            }
        }
    }

    fn note_padding(&self, widths: &Sides<usize>, layout: &mut Layout) {
        let change = |a, b| Change::new(self.place, "width of padding", a, b);
        if let Some((a, b)) = widths.changed() {
            layout.difference.get_or_insert_with(|| change(a, b));
        }
        if let Some(other) = widths.with(Role::Rerun).find(|width| *width != widths.first()) {
            layout.variation.get_or_insert_with(|| change(widths.first(), other));
        }
    }

    fn weigh(&self, field: &Field, mut values: Sides<Value>, column: u64, findings: &mut Findings) {
        let change = |a: &Value, b: &Value| Change {
            numbers: a.quantity().zip(b.quantity()).filter(|(a, b)| a.1 == b.1).map(|(a, b)| (a.0.value, b.0.value)),
            ..Change::new(self.place, field.label(), path::text(a.text), path::text(b.text))
        };
        let first = *values.first();
        let is_now = self.is_now(&values);
        let names_a_file = |recorded: &Value| self.setting.pids.contains(&[recorded.text.into(), first.text.into()]);
        let may_be_pid = self.is_name || values.recorded().is_some_and(names_a_file);
        let form = if is_now {
            Some(Form::Date)
        } else {
            moves_as_pids_do(&values, &self.setting.known_pids).then_some(Form::Pid).or(field.form())
        };
        let Some(form) = form.or_else(|| field.form_in_name().filter(|_| may_be_pid)) else {
            values.align(findings, |a, b| (a != b && !self.are_close(field, *a, *b)).then(|| change(a, b)));
            if let Some((a, b)) = values.changed() {
                findings.close.get_or_insert_with(|| change(a, b));
            }
            return;
        };

        values.align(findings, |a, b| (!a.is_like(*b)).then(|| change(a, b)));
        let column = matches!(form, Form::Duration | Form::Rate).then_some(column);
        if let Some(column) = column.filter(|_| values.vary()) {
            findings.column_varies(column);
        }
        match values.changed() {
            None => {}
            Some((a, b)) if is_now || values.vary() || matches!(first.class, Class::Masked(_)) => {
                findings.list_volatile(form, || change(a, b));
            }
            Some((a, b)) if form != Form::Date && self.are_close(field, *a, *b) => {
                findings.close.get_or_insert_with(|| change(a, b));
            }
            Some((a, b)) => findings.suspects(form, column, || change(a, b)),
        }
    }

    /// Whether the field tells the time at which it was written.
    fn is_now(&self, values: &Sides<Value>) -> bool {
        let [then, now] = self.setting.windows;
        let (recorded, first) = (values.recorded(), values.first());
        match first.class {
            Class::Clock => recorded.is_some_and(|recorded| are_clocks_of([then, now], recorded.text, first.text)),
            Class::Number if first.text.iter().take_while(|byte| byte.is_ascii_digit()).count() < 8 => false,
            Class::Number | Class::Shaped(Form::Date) => {
                now.holds(first.text) && recorded.is_none_or(|recorded| then.holds(recorded.text))
            }
            _ => false,
        }
    }

    fn are_close(&self, field: &Field, a: Value, b: Value) -> bool {
        // A line such as `7,1000001` may be two integers.
        let is_ambiguous = field.token.span.start == 0
            && a.text.contains(&b',')
            && !a.text.starts_with(b"0,")
            && field.text.find_byteset(";\t").is_none();
        let close = a.quantity().zip(b.quantity()).is_some_and(|(a, b)| a.1 == b.1 && a.0.is_close_to(b.0));
        close && !is_ambiguous && !self.is_name && !field.is_version()
    }

    /// Shows two lines from shortly before the first field that cannot be a volatile one.
    fn unlike(&self, a: &Split, b: &Split) -> Change {
        let pairs = (0..a.tokens.len().min(b.tokens.len())).map(|index| (a.value(index), b.value(index)));
        let same =
            pairs.take_while(|(a, b)| a == b || (a.is_like(*b) && a.class.is_value() && a.class != Class::Number));
        let same = same.count();
        let offset =
            |line: &Split, index: usize| line.tokens.get(index).map_or(line.text.len(), |token| token.span.start);
        let from = (0..same).find(|&index| offset(a, index) + LEAD >= offset(a, same)).unwrap_or(same);
        let show = |line: &Split| match plain(&line.text[offset(line, from)..]).trim_ascii() {
            [] => "nothing".into(),
            text => path::text(text),
        };
        Change::new(self.place, "", show(a), show(b))
    }
}

/// A number needs no label to be a process id if every rerun moved it just as far as it moved the ids.
fn moves_as_pids_do(values: &Sides<Value>, known: &[&[u32]]) -> bool {
    let id = |value: &Value| value.text.to_str().ok()?.parse::<u32>().ok();
    if let [first @ [_, ..], reruns @ ..] = known {
        let Some(place) = first.iter().position(|pid| Some(*pid) == id(values.first())) else { return false };
        let is_counterpart =
            |value: &Value| reruns.iter().filter_map(|pids| pids.get(place)).any(|pid| Some(*pid) == id(value));
        return values.vary() && values.replays().skip(1).all(is_counterpart);
    }
    let is_moved = |value: &Value| {
        let distance = id(value).zip(id(values.first())).and_then(|(later, first)| later.checked_sub(first));
        (1..=PID_SHIFTS).any(|turn| distance == Some(pid_shift(turn)))
    };
    values.vary() && values.replays().skip(1).all(is_moved)
}
