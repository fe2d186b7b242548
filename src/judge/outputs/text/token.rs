//! Cuts a line into fields.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Regex, RegexBuilder};

use super::super::findings::Form;
use super::date;

/// No field with a form is longer, and looking no further keeps the time linear.
const MAX_FIELD: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Class {
    Word,
    Number,
    /// `12:34` or `1:02:03`: a time of day, a duration, or something else.
    Clock,
    Duration,
    Rate,
    /// A number with a prefix or a unit of size, as `12k` or `1.5 MiB`.
    Sized,
    /// It has the form of this stamp by its text alone.
    Shaped(Form),
    /// A rule makes it volatile.
    Masked(Form),
    /// Spaces, or a rule of `=` or `-`.
    Padding,
    Escape,
    Mark,
}

impl Class {
    pub fn is_value(self) -> bool {
        self.is_amount() || matches!(self, Self::Shaped(_) | Self::Masked(_))
    }

    pub fn is_amount(self) -> bool {
        matches!(self, Self::Number | Self::Clock | Self::Duration | Self::Rate | Self::Sized)
    }
}

#[derive(Clone, Debug)]
pub struct Token {
    pub class: Class,
    pub span: Range<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Syntax {
    /// A comma parts cells or items, and is not in a number.
    pub commas_separate: bool,
}

pub fn pattern(text: &str) -> Regex {
    RegexBuilder::new(text).unicode(false).build().expect("the pattern is valid")
}

/// Matches at the start, and takes one more byte to see that the field ends.
fn field(text: &str) -> Regex {
    pattern(&format!("^(?:{text})[^A-Za-z0-9]"))
}

struct Numeric {
    rate: Regex,
    duration: Regex,
    number: Regex,
}

impl Numeric {
    fn new(digits: &str) -> Self {
        let n = format!(r"(?:{digits})(?:[eE][+-]\d{{1,3}})?");
        let small = r"(?:[nuµμm]s(?:ecs?)?|(?:nano|micro|milli)seconds?|millis|s(?:ec(?:ond)?s?)?)"
            .replace("[nuµμm]", r"(?:[num]|\xc2\xb5|\xce\xbc)");
        let large = "(?:min(?:ute)?s?|h(?:ou)?rs?)";
        let per = "(?:s|sec|second|min|minute)";
        let named_rate = "[kKMG]?(?:fps|FPS|qps|QPS|bps)|[kMGT]FLOPS";
        let in_several_units = format!(r"(?:\d+ ?(?:[dhm]|{large}),? ?){{1,3}}\d+(?:[.,]\d+)? ?(?:{small}|m|{large})");
        Self {
            rate: field(&format!(
                r"(?:{n}|\?) ?(?:[kKMG] )?(?:{small}/[A-Za-z]+|[A-Za-z]*/{per}|[A-Za-z]+ per {per}|{named_rate})"
            )),
            duration: field(&format!(r"{in_several_units}|{n} ?(?:{small}|{large})|{n}(?:user|system)|PT[\d.HM]*\dS")),
            number: pattern(&format!(r"^[+-]?(?:{digits})(?:[eEdD][+-]?\d{{1,4}}\b)?")),
        }
    }
}

static WITH_POINT: LazyLock<Numeric> = LazyLock::new(|| Numeric::new(r"\d+(?:\.\d+)?|\.\d+"));
static WITH_COMMA: LazyLock<Numeric> =
    LazyLock::new(|| Numeric::new(r"[1-9]\d{0,2}(?:,\d{3})+\.\d+|[1-9]\d{0,2}(?:,\d{3}){2,}|\d+(?:[.,]\d+)?|\.\d+"));
static DATE: LazyLock<Regex> = LazyLock::new(|| field(&date::pattern()));
static CLOCK: LazyLock<Regex> = LazyLock::new(|| field(r"\d{1,3}(?::[0-5]\d){1,2}(?:\.\d+)?(?: ?[AP]M|elapsed)?"));
static MILLISECONDS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^,\d{3}(?:[\]:]|\s+\S)"));
static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^v?\d+(?:\.\d+){2,}|^v\d+\.\d+"));
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| field("0x[0-9a-fA-F]{6,16}"));
static UUID: LazyLock<Regex> = LazyLock::new(|| field("[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
static SIZE: LazyLock<Regex> = LazyLock::new(|| field(r" ?(?:[kKMGT](?:i?[Bb])?|B|[kKMG]?[Bb]ytes)|x"));
/// The blocks, lines and dots of which a bar or a spinner is drawn.
static BAR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\xe2[\x94-\x96\xa0-\xa3][\x80-\xbf])+|^##+|^\*\*+"));
static TEMPORARY: LazyLock<Regex> = LazyLock::new(|| {
    field(r"(?:/var)?/tmp/[\w.-]*\w|/dev/shm/[\w.-]*\w|tmp[a-z0-9_]{8}|tmp\.[A-Za-z0-9]{10}|R?tmp[A-Za-z0-9]{6}")
});
static BARE_NUMBER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ *[:=]? *-?\d"));
static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern(r"\x1b(?:\[[ -?]*[@-~]|\(B)?"));

/// Without escape sequences.
pub fn plain(text: &[u8]) -> Cow<'_, [u8]> {
    COLOUR.replace_all(text, b"")
}

/// The tokens but for the spaces, which come and go as the widths of fields change.
pub fn fields(text: &[u8], syntax: Syntax, masks: &[(Form, Regex)]) -> Vec<Token> {
    let mut tokens = tokens(text, syntax, masks);
    tokens.retain(|token| token.class != Class::Padding || text[token.span.start] != b' ');
    tokens
}

pub fn tokens(text: &[u8], syntax: Syntax, masks: &[(Form, Regex)]) -> Vec<Token> {
    let mut masked: Vec<_> =
        masks.iter().flat_map(|(form, regex)| regex.find_iter(text).map(|found| (found.range(), *form))).collect();
    masked.sort_by_key(|(span, _)| (span.start, usize::MAX - span.end));
    let mut tokens = Vec::new();
    let mut start = 0;
    for (span, form) in masked.into_iter().filter(|(span, _)| !span.is_empty()) {
        if span.start >= start {
            split(&text[..span.start], start, syntax, &mut tokens);
            start = span.end;
            tokens.push(Token { class: Class::Masked(form), span });
        }
    }
    split(text, start, syntax, &mut tokens);
    tokens
}

fn split(text: &[u8], offset: usize, syntax: Syntax, tokens: &mut Vec<Token>) {
    let text = [&text[offset..], b"\n"].concat();
    let mut start = 0;
    // The byte before this token that shows, and the word before it if only a gap lies between.
    let (mut previous, mut word) = (b'\n', &text[..0]);
    while start < text.len() - 1 {
        let (class, length) = next(&text[start..], previous, word, syntax);
        let token = &text[start..start + length];
        if class != Class::Escape {
            previous = token[length - 1];
        }
        match class {
            Class::Word => word = token,
            Class::Padding | Class::Escape => {}
            _ if matches!(token, b":" | b"=") => {}
            _ => word = b"",
        }
        tokens.push(Token { class, span: offset + start..offset + start + length });
        start += length;
    }
}

/// `rest` ends with a newline, which is in no token.
fn next(rest: &[u8], previous: u8, word: &[u8], syntax: Syntax) -> (Class, usize) {
    let run = |fits: &dyn Fn(u8) -> bool| rest[..rest.len() - 1].iter().take_while(|&&byte| fits(byte)).count();
    let near = &rest[..rest.len().min(MAX_FIELD)];
    let shaped = |regex: &Regex, class| length(regex, near).map(|length| (class, length));
    let is_free = !previous.is_ascii_alphanumeric();
    let found = match rest {
        [_, _, _, _, _, _, _, _, b'-', ..] if is_free && UUID.is_match(near) => shaped(&UUID, Class::Shaped(Form::Id)),
        [0xe2 | b'#' | b'*', ..] => BAR.find(&rest[..rest.len() - 1]).map(|found| (Class::Padding, found.end())),
        [b' ', ..] => Some((Class::Padding, run(&|byte| byte == b' '))),
        [b'=', b'=', b'=', ..] | [b'-', b'-', b'-', ..] => Some((Class::Padding, run(&|byte| byte == rest[0]))),
        [0x1b, ..] => COLOUR.find(near).map(|found| (Class::Escape, found.end())),
        [b'\\', b'n' | b'r' | b't', ..] => Some((Class::Mark, 2)),
        [b'/', ..] if is_free => shaped(&TEMPORARY, Class::Shaped(Form::TemporaryName)),
        [b'?', ..] => shaped(&WITH_POINT.rate, Class::Rate),
        [b'0'..=b'9', ..] => numeric(near, previous, word, syntax),
        [b'.', b'0'..=b'9', ..] | [b'-' | b'+', b'0'..=b'9' | b'.', ..] if is_free => {
            numeric(near, previous, word, syntax)
        }
        [b'a'..=b'z' | b'A'..=b'Z', ..] => moment(near, syntax)
            .or_else(|| shaped(&TEMPORARY, Class::Shaped(Form::TemporaryName)))
            .or_else(|| near.starts_with(b"PT").then(|| shaped(&WITH_POINT.duration, Class::Duration))?)
            .or_else(|| (near[0] == b'v').then(|| VERSION.find(near).map(|found| (Class::Word, found.end())))?),
        _ => None,
    };
    found.unwrap_or_else(|| match run(&|byte| byte.is_ascii_alphanumeric()) {
        0 => (Class::Mark, bstr::decode_utf8(&rest[..rest.len() - 1]).1),
        length => (Class::Word, length),
    })
}

fn length(regex: &Regex, text: &[u8]) -> Option<usize> {
    regex.find(text).map(|found| found.end() - 1)
}

fn moment(text: &[u8], syntax: Syntax) -> Option<(Class, usize)> {
    let date = length(&DATE, text).map(|length| (Class::Shaped(Form::Date), length));
    let (class, length) = date.or_else(|| Some((Class::Clock, length(&CLOCK, text)?)))?;
    let has_milliseconds = !syntax.commas_separate
        && text[..length].iter().rev().nth(2) == Some(&b':')
        && MILLISECONDS.is_match(&text[length..]);
    Some((class, length + if has_milliseconds { 4 } else { 0 }))
}

fn numeric(text: &[u8], previous: u8, word: &[u8], syntax: Syntax) -> Option<(Class, usize)> {
    let address = || length(&ADDRESS, text).map(|length| (Class::Shaped(Form::Address), length));
    let version = || VERSION.find(text).map(|found| (Class::Word, found.end()));
    if let Some(found) = moment(text, syntax).or_else(address).or_else(version) {
        return Some(found);
    }
    let with_comma = WITH_COMMA.number.find(text).map_or(0, |found| found.end());
    let joins = match (previous, &text[with_comma..]) {
        (b'"', [b'"', ..]) => true,
        (_, [b',' | b'.', b'0'..=b'9', ..]) => false,
        (b'\n', [b'a'..=b'z', ..]) => false,
        _ => !syntax.commas_separate && b"\n \t;:=|".contains(&previous),
    };
    let patterns = if joins { &*WITH_COMMA } else { &*WITH_POINT };
    let number = patterns.number.find(text)?.end();
    let rate = length(&patterns.rate, text).map(|length| (Class::Rate, length));
    let timing = rate.or_else(|| Some((Class::Duration, length(&patterns.duration, text)?)));
    let sized = || Some((Class::Sized, number + length(&SIZE, &text[number..])?));
    if let Some(found) = timing.or_else(sized).filter(|&(_, length)| is_unit(text, number..length, word)) {
        return Some(found);
    }
    // Digits that run into letters are a name, such as a digest. A number that fills the view may go on.
    let is_name =
        text.get(number).is_none_or(|next| next.is_ascii_alphanumeric() && text[..number].find_byteset(".,").is_none());
    (!is_name).then_some((Class::Number, number))
}

/// In `mean 0.9 min 0.1` and `loss 0.5 it/s: 45` the word is the next label; `m/s` is no rate of work.
fn is_unit(text: &[u8], unit: Range<usize>, word: &[u8]) -> bool {
    let (name, after) = (text.get(unit.clone()).unwrap_or_default(), &text[unit.end..]);
    let is_physical = matches!(name.trim_ascii(), b"m/s" | b"km/s" | b"cm/s" | b"mm/s" | b"ft/s" | b"rad/s" | b"deg/s");
    let timing_follows =
        || [&WITH_POINT.duration, &WITH_POINT.rate].iter().any(|regex| regex.is_match(after.trim_ascii_start()));
    let is_label = name.starts_with(b" ")
        && !matches!(word, b"" | b"in" | b"after" | b"took")
        && BARE_NUMBER.is_match(after)
        && !timing_follows();
    !is_physical && !is_label
}
