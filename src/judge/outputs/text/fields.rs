//! Compares the versions of one line, field by field.

use std::hash::{DefaultHasher, Hash, Hasher};

use bstr::ByteSlice;

use super::super::behaviour::{Amounts, Behaviour};
use super::super::columns::{Field, Looks, Part};
use super::super::findings::{Change, Findings, Form, Leniency};
use super::super::setting::Setting;
use super::super::sides::{Role, Sides};
use super::align::is_no_number;
use super::amount::amount;
use super::date::are_clocks_of;
use super::keys::Keys;
use super::looks::{Spot, labels};
use super::number::Number;
use super::table::Row;
use super::token::{Class, Syntax, Token, fields, plain};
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
        match self.variation {
            Some(change) if !self.replays_moved => drop(findings.variation.get_or_insert(change)),
            Some(_) => {}
            None => {
                if let Some(change) = self.difference.filter(|_| !self.recorded_moved) {
                    findings.differs(change);
                }
            }
        }
    }
}

pub struct Comparison<'a> {
    pub setting: &'a Setting<'a>,
    pub place: &'a str,
    pub syntax: Syntax,
    pub row: Option<&'a Row>,
    /// What the line shares with those like it, and what tells it from them.
    pub line: [u64; 2],
    /// The line is a file's name, in which a bare number may be a pid.
    pub is_name: bool,
    /// HTML or SVG, whose ids are made up anew each time.
    pub is_markup: bool,
    /// It is the last state of a display, which may hold a spinner.
    pub is_redrawn: bool,
    /// The run ended while that display still stood at some state, which depends on when it was last drawn.
    pub is_abandoned: bool,
    /// The slowed runs have this line, if there are any.
    pub was_slowed: bool,
}

struct Split<'a> {
    text: &'a [u8],
    tokens: Vec<Token>,
}

impl<'a> Split<'a> {
    fn value(&self, index: usize) -> Value<'a> {
        let token = &self.tokens[index];
        Value { text: &self.text[token.span.clone()], class: token.class }
    }

    fn sorted(&self) -> Vec<&'a [u8]> {
        let mut texts: Vec<_> = (0..self.tokens.len()).map(|index| self.value(index).text).collect();
        texts.sort();
        texts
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
    /// The number and its unit.
    fn quantity(&self) -> Option<(Number, &[u8])> {
        let end = self.text.find_not_byteset("0123456789.,").unwrap_or(self.text.len());
        match self.class {
            Class::Number => Some((Number::parse(self.text)?, b"")),
            Class::Duration | Class::Rate | Class::Sized => {
                Some((Number::parse(&self.text[..end])?, &self.text[end..]))
            }
            _ => None,
        }
    }

    fn is_number(&self) -> bool {
        self.class.is_amount() || is_no_number(self.text)
    }

    fn is_spinner(&self) -> bool {
        matches!(self.text, b"|" | b"/" | b"-" | b"\\")
    }
}

impl Comparison<'_> {
    /// Feeds the first replay's line to `keys`.
    pub fn run(&self, texts: &Sides<&[u8]>, keys: &mut Keys, layout: &mut Layout, findings: &mut Findings) {
        let all = texts.map(|&text| Split { text, tokens: fields(text, self.syntax, &self.setting.masks) });
        let first = all.first();
        let is_alike = |line: &Split| line.tokens.len() == first.tokens.len();
        if !all.iter().all(is_alike) {
            self.see_unlike(&all, is_alike, findings);
        }
        // A log may list a set, whose order is not fixed.
        if findings.leniency == Leniency::OnlyNumbers && texts.vary() && all.map(Split::sorted).agree() {
            return keys.feed(first.text);
        }
        let lines = all.map(|line| line).filter_map(|line| is_alike(line).then_some(line));
        let has = |lines: &Sides<&Split>, role| all.with(role).next().is_none() || lines.with(role).next().is_some();
        // Without its reruns, nothing in it is known to be steady.
        let Some(lines) = lines.filter(|lines| has(lines, Role::Rerun)) else { return keys.feed(first.text) };
        let was_slowed = self.was_slowed && has(&lines, Role::Slowed) && self.setting.evidence.slowed > 0;
        let (labels, shape) = (labels(first.text, &first.tokens), first.shape());
        let has_words = first.tokens.iter().any(|token| token.class == Class::Word || token.class.is_value());
        // A title between two rules is as wide as the table under it.
        let is_title =
            [first.tokens.first(), first.tokens.last()].iter().flatten().all(|end| end.class == Class::Padding);
        let (mut fed, mut rules) = (0, Layout::default());
        for (index, token) in first.tokens.iter().enumerate() {
            if lines.iter().all(|line| line.value(index) == first.value(index)) {
                continue;
            }
            let values = lines.map(|line| line.value(index));
            if values.iter().all(|value| value.class == Class::Padding && value.text[0] == values.first().text[0]) {
                self.note_padding(
                    &values.map(|value| value.text.len()),
                    if has_words && !is_title { &mut rules } else { layout },
                );
                continue;
            }
            keys.feed(&first.text[fed..token.span.start]);
            fed = token.span.start;
            let spot = Spot { text: first.text, token, words: labels[index].clone(), keys, row: self.row };
            let mut column = shape.clone();
            let heading = self.row.and_then(|row| row.cell(fed)).map(|cell| cell.1);
            (self.line[0], index, keys.path().collect::<Vec<_>>(), heading).hash(&mut column);
            let whole = lines.recorded().map(|recorded| [recorded.text, first.text]);
            self.weigh(&spot, &values, whole, (column.finish(), was_slowed), findings);

            let widths = values.map(|value| value.text.len());
            layout.recorded_moved |= widths.changed().is_some();
            layout.replays_moved |= widths.vary();
            // A bar or a rule may be as long as a number is large.
            (rules.recorded_moved, rules.replays_moved) = (true, true);
        }
        keys.feed(&first.text[fed..]);
        findings.columns.end_line();
        if findings.leniency != Leniency::OnlyNumbers {
            rules.finish(findings);
        }
        for index in 0..=first.tokens.len() {
            if lines.iter().any(|line| line.gap(index) != first.gap(index)) && !self.is_redrawn {
                self.note_padding(&lines.map(|line| line.gap(index)), layout);
            }
        }
    }

    /// Some run has more fields in this line, or fewer.
    fn see_unlike(&self, all: &Sides<Split>, is_alike: impl Fn(&Split) -> bool, findings: &mut Findings) {
        let (first, recorded) = (all.first(), all.recorded().filter(|line| !is_alike(line)));
        let change = || self.unlike(recorded.unwrap_or(first), first);
        if findings.leniency == Leniency::OnlyNumbers {
            findings.aside = findings.aside.take().or(recorded.map(|_| change()));
            return;
        }
        let behaviour = if all.replays().all(&is_alike) { Behaviour::Steady } else { Behaviour::Varies };
        let ([line, row], differs) = (self.line, recorded.is_some());
        let field = Field {
            column: !line,
            line,
            row,
            part: Part::Words,
            looks: Looks::Nothing,
            behaviour,
            differs,
            amounts: None,
        };
        let variation = || all.with(Role::Rerun).find(|line| !is_alike(line)).map(|line| self.unlike(first, line));
        findings.columns.see(field, change, variation);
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

    /// `whole` has the recorded line and the replayed one.
    fn weigh(
        &self,
        spot: &Spot,
        values: &Sides<Value>,
        whole: Option<[&[u8]; 2]>,
        (column, was_slowed): (u64, bool),
        findings: &mut Findings,
    ) {
        let (first, recorded) = (values.first(), values.recorded());
        let between = |a: &Value, b: &Value| Change {
            numbers: a.quantity().zip(b.quantity()).filter(|(a, b)| a.1 == b.1).map(|(a, b)| (a.0.value, b.0.value)),
            ..Change::new(self.place, spot.label(), path::text(a.text), path::text(b.text))
        };
        let change = || {
            between(recorded.unwrap_or(first), first).in_lines(whole.map(|lines| lines.map(|line| around(line, spot))))
        };
        let versions: Vec<&[u8]> = values.iter().map(|value| value.text).collect();
        let looks = spot.looks(&versions, self.is_markup);
        let looks = spot.looks_in_name().filter(|_| self.is_name && !matches!(looks, Looks::Stamp(_))).unwrap_or(looks);
        let is_far = |rerun: &Value| self.setting.windows[1].finds_far_apart(first.text, rerun.text);
        let is_drawn = first.class == Class::Shaped(Form::Date) && values.with(Role::Rerun).any(is_far);
        let looks = if is_drawn { Looks::Nothing } else { looks };
        if let Some(form) = self.stamp(values, looks, spot.text) {
            if values.changed().is_some() {
                findings.list_volatile(form, change);
            }
            return;
        }
        let is_number = values.iter().all(Value::is_number);
        if findings.leniency == Leniency::OnlyNumbers && (!is_number || spot.is_line_number()) {
            findings.aside = findings.aside.take().or(values.changed().map(|_| change()));
            return;
        }
        let is_same = |other: &Value| other == first || self.are_close(spot, *other, *first);
        let (differs, varies) = (recorded.is_some_and(|it| !is_same(it)), !values.replays().all(is_same));
        if !differs && values.changed().is_some() {
            findings.close.get_or_insert_with(change);
        }
        let amounts = Amounts::of(&values.map(|value| amount(value.text, value.class)));
        let evidence = self.setting.evidence;
        let behaviour = match (&amounts, looks) {
            (Some(amounts), _) if varies => amounts.behaviour(looks, evidence.world_changed),
            _ if varies => Behaviour::Varies,
            _ if !differs => return,
            (_, Looks::Stamp(form)) if was_slowed || evidence.ordinary > 1 && form != Form::Date => Behaviour::Steady,
            (_, Looks::Stamp(_)) => Behaviour::Untested,
            (Some(_), Looks::Timing) if is_number && evidence.failed_slowed > 0 => Behaviour::Untested,
            (Some(amounts), _) if is_number && (!was_slowed || amounts.may_hide_a_change(looks)) => Behaviour::Untested,
            _ => Behaviour::Steady,
        };
        let ([line, row], part) = (self.line, if amounts.is_some() { Part::Number } else { Part::Words });
        let variation = || values.with(Role::Rerun).find(|it| !is_same(it)).map(|other| between(first, other));
        findings.columns.see(Field { column, line, row, part, looks, behaviour, differs, amounts }, change, variation);
    }

    /// The kind of stamp that the field is, if it follows its own run or looks like one and varies.
    fn stamp(&self, values: &Sides<Value>, looks: Looks, line: &[u8]) -> Option<Form> {
        let (first, recorded) = (values.first(), values.recorded());
        let names_a_file = recorded.is_some_and(|it| self.setting.ids.contains(&[it.text.into(), first.text.into()]));
        let is_alike = values.iter().all(|value| value.class == first.class);
        match (first.class, looks) {
            (Class::Masked(form), _) if is_alike => Some(form),
            _ if self.is_now(values) => Some(Form::Date),
            _ if moves_as_pids_do(values, &self.setting.known_pids) => Some(Form::Pid),
            // The command's parent, whose id the sandbox never shifts.
            (_, Looks::Stamp(Form::Pid)) if !self.is_name && first.text == b"1" => Some(Form::Pid),
            _ if self.is_redrawn && values.iter().all(Value::is_spinner) => Some(Form::Progress),
            (Class::Sized, _) if first.text.ends_with(b" bytes") && self.names_an_output(line) => Some(Form::Size),
            (_, Looks::Stamp(Form::Address)) if is_alike && is_unrandomised(first.text) => Some(Form::Address),
            _ if !values.vary() => None,
            _ if self.is_abandoned && looks != Looks::Timing && looks != Looks::Result => Some(Form::Progress),
            (_, Looks::Stamp(form)) if is_alike || form == Form::Id => Some(form),
            _ => names_a_file.then_some(Form::Id),
        }
    }

    /// As `wrote 121 bytes to out.txt` does. That file is judged itself, and its size may follow a timing in it.
    fn names_an_output(&self, line: &[u8]) -> bool {
        line.fields().last().is_some_and(|word| self.setting.written.contains(path::name(word)))
    }

    /// Whether the field tells the time at which it was written.
    fn is_now(&self, values: &Sides<Value>) -> bool {
        let [then, now] = self.setting.windows;
        let (recorded, first) = (values.recorded(), values.first());
        match first.class {
            Class::Clock => are_clocks_of(
                [if recorded.is_some() { then } else { now }, now],
                recorded.unwrap_or(first).text,
                first.text,
            ),
            Class::Number if first.text.iter().take_while(|byte| byte.is_ascii_digit()).count() < 8 => false,
            Class::Number | Class::Shaped(Form::Date) => {
                now.holds(first.text) && recorded.is_none_or(|recorded| then.holds(recorded.text))
            }
            _ => false,
        }
    }

    fn are_close(&self, field: &Spot, a: Value, b: Value) -> bool {
        // A line such as `7,1000001` may be two integers.
        let is_ambiguous = field.token.span.start == 0
            && a.text.contains(&b',')
            && !a.text.starts_with(b"0,")
            && field.text.find_byteset(";\t").is_none();
        let close = a.quantity().zip(b.quantity()).is_some_and(|(a, b)| a.1 == b.1 && a.0.is_close_to(b.0));
        close && !is_ambiguous && !self.is_name && !field.is_version()
    }

    /// Shows two lines from shortly before the first field that cannot be a stamp or a timing.
    fn unlike(&self, a: &Split, b: &Split) -> Change {
        let pairs = (0..a.tokens.len().min(b.tokens.len())).map(|index| (a.value(index), b.value(index)));
        let same =
            pairs.take_while(|(a, b)| a == b || (a.class == b.class && a.class.is_value() && a.class != Class::Number));
        let same = same.count();
        let offset =
            |line: &Split, index: usize| line.tokens.get(index).map_or(line.text.len(), |token| token.span.start);
        let from = (0..same).find(|&index| offset(a, index) + LEAD >= offset(a, same)).unwrap_or(same);
        let show = |line: &Split| match plain(&line.text[offset(line, from)..]).trim_ascii() {
            [] => "nothing".into(),
            text => path::text(text),
        };
        let whole = |line: &Split| path::text(&plain(line.text));
        Change::new(self.place, "", show(a), show(b)).in_lines(Some([a, b].map(whole)))
    }
}

/// The line, or of a very long one the part near the field.
fn around(line: &[u8], spot: &Spot) -> String {
    const MOST_BEFORE: usize = 160;
    let start = spot.token.span.start.saturating_sub(MOST_BEFORE).min(line.len());
    let part = &line[start..line.len().min(start + 4 * MOST_BEFORE)];
    format!("{}{}", if start > 0 { "..." } else { "" }, path::text(&plain(part)))
}

/// With the recorded chance an address is the same in every replay, and moves with any change of the world.
fn is_unrandomised(address: &[u8]) -> bool {
    const MAPPINGS_AND_HEAP: [&[u8]; 4] = [b"0x7ff", b"0x555", b"0xfff", b"0xaaa"];
    address.len() == 14 && MAPPINGS_AND_HEAP.iter().any(|start| address.starts_with(start))
}

/// A number needs no label to be a process id if every rerun moved it just as far as it moved the ids.
fn moves_as_pids_do(values: &Sides<Value>, known: &[&[u32]]) -> bool {
    let id = |value: &Value| value.text.to_str().ok()?.parse::<u32>().ok();
    if let [first, reruns @ ..] = known
        && known.iter().all(|pids| !pids.is_empty())
    {
        let Some(place) = first.iter().position(|pid| Some(*pid) == id(values.first())) else { return false };
        let is_counterpart =
            |value: &Value| reruns.iter().filter_map(|pids| pids.get(place)).any(|pid| Some(*pid) == id(value));
        return values.vary() && values.replays().skip(1).all(is_counterpart);
    }
    // A run with the recorded chance has the recorded ids.
    let is_recorded = |value: &Value| id(value).is_some_and(|id| known.iter().any(|pids| pids.contains(&id)));
    let unshifted =
        |value: &Value| id(value).map(|id| (0..=PID_SHIFTS).filter_map(move |turn| id.checked_sub(pid_shift(turn))));
    let fresh = || values.replays().filter(|value| !is_recorded(value));
    let is_moved = |base: u32| fresh().all(|value| unshifted(value).is_some_and(|mut ids| ids.any(|id| id == base)));
    // The first run's ids are never shifted.
    let turns = if is_recorded(values.first()) { usize::MAX } else { 1 };
    let bases = fresh().next().and_then(unshifted).into_iter().flatten().take(turns);
    values.vary() && bases.filter(|base| (2..pid_shift(1)).contains(base)).any(is_moved)
}
