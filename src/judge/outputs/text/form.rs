//! Which form a field has, by its text and by what stands around it.

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::super::findings::Form;
use super::keys::Keys;
use super::label::{Meaning, meaning, words};
use super::number::Number;
use super::table::Row;
use super::token::{Class, Token, pattern, plain};
use crate::model::path;

const MAX_LABEL: usize = 80;
const MAX_AFTER: usize = 40;

/// The line of `time -p`.
static POSIX_TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:real|user|sys)\s+\d+[.,]\d\d$"));
/// As in `3.2 ± 0.1 ms`.
static SPREAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ?(?:\xc2\xb1|\+/?-) ?"));
/// As in `took 37 flips`; a word with a value of its own is the next label.
static NOUN: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ([A-Za-z]+)(?:$|[^\w:= ]| [^\d:=-])"));
/// What follows the pid in `sshd[4711]:`, `==4711==` and Spring's `4711 --- [main]`.
static AROUND_PID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|\s)[a-z][\w./-]{2,}\[#\]: |==#==| # --- \[|/proc/#"));

/// For each token, the words just before it. A list and the spread of a value share one label.
pub fn labels(text: &[u8], tokens: &[Token]) -> Vec<Range<usize>> {
    let (mut label, mut closed, mut in_list) = (0..0usize, true, false);
    let mut label_of = |token: &Token| {
        let own = label.end.saturating_sub(MAX_LABEL).max(label.start)..label.end;
        match (token.class, &text[token.span.clone()]) {
            (Class::Word, _) => {
                label = if closed { token.span.start } else { label.start }..token.span.end;
                (closed, in_list) = (false, false);
            }
            (Class::Mark, b"[") => in_list = true,
            (Class::Mark, b"]") if closed => (label, in_list) = (0..0, false),
            (Class::Mark, b"]") => in_list = false,
            (Class::Mark, b"\r" | b"\\n") => (label, closed) = (0..0, true),
            (Class::Mark, b"," | b";" | b"|" | b"\t") => closed = true,
            (class, _) if class.is_value() => {
                closed = true;
                if !in_list && !SPREAD.is_match(&text[token.span.end..]) {
                    label = 0..0;
                }
            }
            _ => {}
        }
        own
    };
    tokens.iter().map(&mut label_of).collect()
}

/// A field in its place.
pub struct Field<'a> {
    pub text: &'a [u8],
    pub token: &'a Token,
    pub following: &'a [Token],
    pub words: Range<usize>,
    pub keys: &'a Keys,
    pub row: Option<&'a Row>,
}

impl Field<'_> {
    fn own(&self) -> &[u8] {
        &self.text[self.token.span.clone()]
    }

    fn before(&self) -> &[u8] {
        &self.text[self.token.span.start.saturating_sub(MAX_AFTER)..self.token.span.start]
    }

    fn after(&self) -> &[u8] {
        &self.text[self.token.span.end..self.text.len().min(self.token.span.end + MAX_AFTER)]
    }

    /// The label that decides, and its meaning.
    fn naming(&self) -> (&[u8], Meaning) {
        if let Some(key) = self.keys.path().next().filter(|_| !self.keys.is_in_prose()) {
            let mut outer = self.keys.path().skip(1).map(meaning).filter(|meaning| *meaning != Meaning::Empty);
            return match (meaning(key), outer.next()) {
                (Meaning::Empty, Some(outer)) => (key, outer),
                (Meaning::Unknown, Some(Meaning::Measured(Form::Duration) | Meaning::DurationIfFractional)) => {
                    (key, Meaning::DurationIfFractional)
                }
                (inner, _) => (key, inner),
            };
        }
        let words = &self.text[self.words.clone()];
        let own = (words, meaning(words));
        let Some((row, (cell, heading))) = self.row.and_then(|row| Some((row, row.cell(self.token.span.start)?)))
        else {
            return own;
        };
        match meaning(heading) {
            _ if cell.contains(&self.words.start) && !words.is_empty() => own,
            _ if own.1 == Meaning::Result && row.delimiter.is_none() => own,
            // R's `system.time`.
            _ if matches!(heading, b"user" | b"system") && row.has_heading("elapsed") => {
                (heading, Meaning::DurationIfFractional)
            }
            Meaning::Empty if !words.is_empty() => own,
            Meaning::Unknown if row.delimiter.is_none() && own.1 != Meaning::Empty => own,
            of_heading => (heading, of_heading),
        }
    }

    pub fn label(&self) -> String {
        let label = path::text(&plain(self.naming().0));
        let words: Vec<_> = label.split_whitespace().collect();
        let label = words[words.len().saturating_sub(4)..].join(" ");
        if label.matches('(').count() > label.matches(')').count() { label + ")" } else { label }
    }

    /// Whether `3.10` is not `3.1`.
    pub fn is_version(&self) -> bool {
        let names = ["version", "release", "python", "v"];
        words(self.naming().0).iter().any(|word| names.contains(&word.as_str()))
    }

    /// The form that the field would have if it were a number in a file's name.
    pub fn form_in_name(&self) -> Option<Form> {
        let counts = ["epoch", "step", "iter", "iteration", "checkpoint", "ckpt", "k", "class", "cluster"];
        let last = words(&self.text[self.words.clone()]).pop().unwrap_or_default();
        let is_count = counts.contains(&last.as_str()) || meaning(last.as_bytes()) == Meaning::Result;
        (is_pid(self.own()) && !is_count).then_some(Form::Pid)
    }

    pub fn form(&self) -> Option<Form> {
        let meaning = self.naming().1;
        let is_result = meaning == Meaning::Result && !matches!(self.before().last(), Some(b'(' | b'['));
        match self.token.class {
            Class::Shaped(Form::Duration | Form::Rate) if is_result => None,
            Class::Shaped(Form::Address) => self.is_address().then_some(Form::Address),
            Class::Shaped(form) | Class::Masked(form) => Some(form),
            Class::Clock => {
                let in_bar = matches!(self.before().last(), Some(b'[' | b'<')) || self.after().starts_with(b"<");
                let is_plain = self.own().len() <= "100:00".len() && !in_bar;
                (matches!(meaning, Meaning::Measured(_)) || !(is_plain || is_result)).then_some(Form::Duration)
            }
            Class::Number => self.form_of_number(meaning),
            _ => None,
        }
    }

    fn is_address(&self) -> bool {
        let names = ["at", "address", "addr", "pointer", "ptr", "environment", "bytecode"];
        let digits = &self.own()[2..];
        (digits.len() == 12 && (digits.starts_with(b"7f") || digits.starts_with(b"55") || digits.starts_with(b"56")))
            || words(self.naming().0).last().is_some_and(|word| names.contains(&word.as_str()))
    }

    fn form_of_number(&self, meaning: Meaning) -> Option<Form> {
        let is_integer = Number::parse(self.own())?.is_integer;
        let noun = NOUN.captures(self.after()).and_then(|found| found.get(1)).map(|noun| noun.as_bytes());
        let counts_things = noun.is_some_and(|noun| {
            super::label::meaning(noun) == Meaning::Result || (is_integer && noun.len() > 3 && noun.ends_with(b"s"))
        });
        let has_unit = noun.is_some_and(|noun| matches!(super::label::meaning(noun), Meaning::Measured(_)));
        let next_value = self.following.iter().take(6).find(|token| token.class.is_value());
        match (meaning, next_value.map(|token| token.class)) {
            (Meaning::Result, _) => None,
            (Meaning::Measured(Form::Pid), _) => is_pid(self.own()).then_some(Form::Pid),
            _ if self.after().starts_with(b"%") || (counts_things && !has_unit) => None,
            (Meaning::Measured(form), _) => Some(form),
            (Meaning::DurationIfFractional, _) if !is_integer => Some(Form::Duration),
            (_, Some(Class::Shaped(form @ (Form::Duration | Form::Rate)))) if SPREAD.is_match(self.after()) => {
                Some(form)
            }
            _ if POSIX_TIME.is_match(self.text) => Some(Form::Duration),
            _ if !is_pid(self.own()) => None,
            _ => AROUND_PID.is_match(&[self.before(), b"#", self.after()].concat()).then_some(Form::Pid),
        }
    }
}

fn is_pid(text: &[u8]) -> bool {
    text.len() <= 7 && text.find_not_byteset("0123456789").is_none()
}
