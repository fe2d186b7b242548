//! A field's label, and what its text and label suggest. Running decides; looks only tell stamps, and stand in where
//! no run can tell.

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::super::columns::Looks;
use super::super::findings::Form;
use super::keys::Keys;
use super::table::Row;
use super::token::{Class, Token, pattern, plain};
use crate::model::path;

const MAX_LABEL: usize = 80;
const MAX_AROUND: usize = 40;
const WORDS: [(&str, Looks); 5] = [
    (
        "time timing elapsed took duration runtime latency seconds sec ms us ns throughput real user sys wall",
        Looks::Timing,
    ),
    ("memory mem rss maxrss heap resident maxresident", Looks::Memory),
    ("accuracy acc loss error score precision recall f1 auc mse rmse reward result estimate", Looks::Result),
    ("pid ppid tid", Looks::Stamp(Form::Pid)),
    ("timestamp", Looks::Stamp(Form::Date)),
];

/// As in `3.2 ± 0.1 ms`.
static SPREAD: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ?(?:\xc2\xb1|\+/?-) ?"));
/// The pid in `sshd[4711]:`, `==4711==` and Spring's `4711 --- [main]`.
static AROUND_PID: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|\s)[a-z][\w./-]{2,}\[#\]: |==#==| # --- \[|/proc/#|process group \(?#"));
/// As in `port 37212` and `127.0.0.1:37212`. The kernel chooses a client's.
static BEFORE_PORT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\b[Pp]ort[ :=]+|(?:\d\.\d+\.\d+|localhost):)$"));
/// As in `train.py:12: UserWarning` and `File "train.py", line 12`.
static BEFORE_LINE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\.[A-Za-z]\w*(?::\d+)?[:(]$|\bline $"));
/// A random UUID without its dashes.
static BARE_UUID: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[0-9a-f]{12}4[0-9a-f]{3}[89ab][0-9a-f]{15}$"));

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
pub struct Spot<'a> {
    pub text: &'a [u8],
    pub token: &'a Token,
    pub words: Range<usize>,
    pub keys: &'a Keys,
    pub row: Option<&'a Row>,
}

impl Spot<'_> {
    fn own(&self) -> &[u8] {
        &self.text[self.token.span.clone()]
    }

    fn before(&self) -> &[u8] {
        &self.text[self.token.span.start.saturating_sub(MAX_AROUND)..self.token.span.start]
    }

    fn after(&self) -> &[u8] {
        &self.text[self.token.span.end..self.text.len().min(self.token.span.end + MAX_AROUND)]
    }

    /// All that names it, the nearest first.
    fn names(&self) -> Vec<&[u8]> {
        if self.keys.is_open() && !self.keys.is_in_prose() {
            return self.keys.path().collect();
        }
        let words = &self.text[self.words.clone()];
        let mut names = match self.row.and_then(|row| Some((row, row.cell(self.token.span.start)?))) {
            Some((row, (cell, heading))) if row.delimiter.is_some() && !cell.contains(&self.words.start) => {
                vec![heading, words]
            }
            Some((_, (_, heading))) => vec![words, heading],
            None => vec![words],
        };
        names.retain(|name| !name.is_empty());
        names
    }

    pub fn label(&self) -> String {
        let label = path::text(&plain(self.names().first().copied().unwrap_or_default()));
        let words: Vec<_> = label.split_whitespace().collect();
        let label = words[words.len().saturating_sub(4)..].join(" ");
        if label.matches('(').count() > label.matches(')').count() { label + ")" } else { label }
    }

    fn is_named(&self, names: &[&str]) -> bool {
        self.names().first().is_some_and(|label| words(label).iter().any(|word| names.contains(&word.as_str())))
    }

    /// Whether `3.10` is not `3.1`.
    pub fn is_version(&self) -> bool {
        self.is_named(&["version", "release", "python", "v"])
    }

    pub fn is_line_number(&self) -> bool {
        is_whole(self.own()) && BEFORE_LINE_NUMBER.is_match(self.before())
    }

    /// In a file's name, where ids and pids come without a label.
    pub fn looks_in_name(&self) -> Option<Looks> {
        let (own, last) = (self.own(), words(&self.text[self.words.clone()]).pop().unwrap_or_default());
        let counts = ["epoch", "step", "iter", "iteration", "checkpoint", "ckpt", "k", "class", "cluster"];
        let is_count = counts.contains(&last.as_str()) || looks_of(last.as_bytes()) == Some(Looks::Result);
        let is_id = own.iter().all(u8::is_ascii_alphanumeric) && own.len() >= if is_mixed(own) { 5 } else { 8 };
        // In `events.host.4711.0` the dots part the name.
        let is_pid = is_whole(own) || self.before().ends_with(b".") && own.split_str(".").all(is_whole);
        (is_id || is_pid && !is_count).then_some(Looks::Stamp(if is_id { Form::Id } else { Form::Pid }))
    }

    /// `versions` are its texts in all runs.
    pub fn looks(&self, versions: &[&[u8]], is_markup: bool) -> Looks {
        let named = self.names().into_iter().find_map(looks_of);
        let is_id = |text: &&[u8]| (5..=40).contains(&text.len()) && text.iter().all(u8::is_ascii_alphanumeric);
        let is_generated = is_markup && versions.iter().all(is_id) && versions.iter().any(|text| is_mixed(text));
        // As the short UUIDs of a harness's log are.
        let is_long_id = |text: &&[u8]| text.len() >= 16 && is_id(text) && text.iter().any(u8::is_ascii_alphabetic);
        let is_named_id =
            || self.names().first().and_then(|label| words(label).pop()).is_some_and(|it| it.ends_with("id"));
        let is_generated = is_generated || versions.iter().all(is_long_id) && is_named_id();
        let stands_as_pid = || AROUND_PID.is_match(&[self.before(), b"#", self.after()].concat());
        match self.token.class {
            Class::Shaped(Form::Address) if !self.is_address() => Looks::Nothing,
            Class::Shaped(form) | Class::Masked(form) => Looks::Stamp(form),
            _ if is_generated || versions.iter().all(|text| BARE_UUID.is_match(text)) => Looks::Stamp(Form::Id),
            Class::Duration | Class::Rate => Looks::Timing,
            Class::Clock => named.filter(|looks| *looks == Looks::Result).unwrap_or(Looks::Timing),
            Class::Number if is_whole(self.own()) && stands_as_pid() => Looks::Stamp(Form::Pid),
            Class::Number if is_whole(self.own()) && BEFORE_PORT.is_match(self.before()) => Looks::Stamp(Form::Address),
            Class::Number | Class::Sized => match named {
                Some(Looks::Stamp(Form::Pid)) if !is_whole(self.own()) => Looks::Nothing,
                named => named.unwrap_or(Looks::Nothing),
            },
            _ => named.filter(|looks| *looks == Looks::Result).unwrap_or(Looks::Nothing),
        }
    }

    fn is_address(&self) -> bool {
        let digits = &self.own()[2..];
        (digits.len() == 12 && (digits.starts_with(b"7f") || digits.starts_with(b"55") || digits.starts_with(b"56")))
            || self.is_named(&["at", "address", "addr", "pointer", "ptr", "environment", "bytecode"])
    }
}

/// The last word that is known decides, so `score_time` is a timing.
pub fn looks_of(label: &[u8]) -> Option<Looks> {
    let known = |word: &String| WORDS.into_iter().find(|(list, _)| list.split(' ').any(|known| known == word));
    words(label).iter().rev().find_map(known).map(|(_, looks)| looks)
}

/// In lower case, parted at marks and where `camelCase` rises.
fn words(text: &[u8]) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = b' ';
    for &byte in plain(text).iter() {
        if byte.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push(' ');
        }
        match byte {
            b'n' | b't' if previous == b'\\' => {}
            _ if byte.is_ascii_alphanumeric() => spaced.push(byte.to_ascii_lowercase().into()),
            _ => spaced.push(' '),
        }
        previous = byte;
    }
    spaced.split_whitespace().map(String::from).collect()
}

fn is_whole(text: &[u8]) -> bool {
    text.len() <= 7 && text.find_not_byteset("0123456789").is_none()
}

fn is_mixed(text: &[u8]) -> bool {
    text.iter().any(u8::is_ascii_digit) && text.iter().any(u8::is_ascii_alphabetic)
}
