//! What a comparison of one outcome has found, in bounded space.

use std::fmt::{self, Display};

use super::columns::Columns;
use crate::model::{FirstChange, Reading, Volatile};
use crate::text::shortened;

const MAX_LISTED: usize = 20;
const MAX_EXCERPT: usize = 80;
const MAX_LINE: usize = 300;
const MAX_PLACE: usize = 200;

/// The kinds of stamp.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Date,
    Id,
    Progress,
    Size,
    Pid,
    TemporaryName,
    Address,
    Stamp,
    Ignored,
    Project,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Date => "date",
            Self::Id => "random id",
            Self::Progress => "progress display",
            Self::Size => "size of an output",
            Self::Pid => "pid",
            Self::TemporaryName => "temporary name",
            Self::Address => "address",
            Self::Stamp => "stamp",
            Self::Ignored => "ignored",
            Self::Project => "project folder",
        }
    }
}

/// Two values of one field.
#[derive(Clone, Debug)]
pub struct Change {
    pub place: String,
    pub label: String,
    pub from: String,
    pub to: String,
    pub numbers: Option<(f64, f64)>,
    /// The whole line on each side.
    pub lines: Option<[String; 2]>,
}

impl Change {
    pub fn new(place: impl Display, label: impl Display, from: impl Display, to: impl Display) -> Self {
        let [label, from, to] =
            [&label as &dyn Display, &from, &to].map(|text| shortened(&text.to_string(), MAX_EXCERPT));
        Self { place: shortened(&place.to_string(), MAX_PLACE), label, from, to, numbers: None, lines: None }
    }

    pub fn in_lines(self, lines: Option<[String; 2]>) -> Self {
        Self { lines: lines.map(|lines| lines.map(|line| shortened(&line, MAX_LINE))), ..self }
    }
}

impl From<Change> for FirstChange {
    fn from(change: Change) -> Self {
        let text = change.to_string();
        let Change { place, label, from, to, numbers, lines } = change;
        Self { place, label, text, values: [from, to], numbers, lines }
    }
}

impl Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.place.is_empty() {
            write!(f, "{}: ", self.place)?;
        }
        if !self.label.is_empty() {
            write!(f, "{} ", self.label)?;
        }
        write!(f, "{} -> {}", self.from, self.to)
    }
}

/// A place within another, such as a line of an archive's member.
pub fn within(outer: &str, inner: impl Display) -> String {
    if outer.is_empty() { inner.to_string() } else { format!("{outer}, {inner}") }
}

/// What does not count in an output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Leniency {
    #[default]
    None,
    /// All but the numbers in lines that both sides have. Standard error holds warnings beside results.
    OnlyNumbers,
    /// The lines in which words vary. A tracker's log gives each run a random name.
    RandomNames,
}

#[derive(Clone, Default)]
pub struct Findings {
    /// The first difference between the recording and the replay in which the replays agree.
    pub difference: Option<Change>,
    /// The first difference between two ordinary replays that is down to chance.
    pub variation: Option<Change>,
    /// The first difference that is within tolerance.
    pub close: Option<Change>,
    /// The first that is shown and does not count.
    pub aside: Option<Change>,
    /// Why the comparison was given up.
    pub unfinished: Option<String>,
    /// The bytes differ, though no field may: an archive that was compressed in another way.
    pub bytes_differ: bool,
    pub volatile: Vec<Volatile>,
    pub more_volatile: u64,
    pub leniency: Leniency,
    /// The fields of text, until `finish` has told their kinds.
    pub columns: Columns,
    /// How many measurements are not as recorded, and the first of them.
    pub measurements: u64,
    pub first_measured: Option<Change>,
    /// The numbers that vary.
    pub readings: Vec<Reading>,
    /// Something varies by chance that is not among them.
    pub varies_otherwise: bool,
    /// Looks have stood in for a run.
    pub is_guessed: bool,
    pub slowed_runs_wanted: usize,
    /// A rerun has fallen out of step, so nothing after that is known to be steady.
    is_blind: bool,
}

impl Findings {
    pub fn with(leniency: Leniency) -> Self {
        Self { leniency, ..Self::default() }
    }

    pub fn differs(&mut self, change: Change) {
        if !self.is_blind {
            self.difference.get_or_insert(change);
        }
    }

    pub fn varies(&mut self, change: Change) {
        self.variation.get_or_insert(change);
        self.is_blind = true;
    }

    /// A number that moved within its tolerance. Lines in another order are `close` too, but may follow a timing.
    pub fn rounding(&self) -> Option<&Change> {
        self.close.as_ref().filter(|change| change.numbers.is_some())
    }

    pub fn is_blind(&self) -> bool {
        self.is_blind
    }

    /// For a part that is one value, as an array or a block of bytes is. If it varies, it is not steady anywhere, and
    /// says nothing about the other parts.
    pub fn of_one_value<T>(&mut self, compare: impl FnOnce(&mut Self) -> T) -> T {
        let (difference, was_blind) = (self.difference.clone(), self.is_blind);
        let result = compare(self);
        if std::mem::replace(&mut self.is_blind, was_blind) {
            self.difference = difference;
        }
        result
    }

    pub fn list_volatile(&mut self, form: Form, change: impl FnOnce() -> Change) {
        if self.volatile.len() == MAX_LISTED {
            self.more_volatile += 1;
            return;
        }
        let Change { place, label, from, to, .. } = change();
        let place = if label.is_empty() { place } else { within(&place, label) };
        self.volatile.push(Volatile { kind: form.name(), place, recorded: from, replayed: to });
    }

    /// Tells the kind of each field, and frees what only a running comparison needs.
    pub fn finish(mut self, was_slowed: bool) -> Self {
        self.varies_otherwise = self.variation.is_some();
        std::mem::take(&mut self.columns).settle(was_slowed, &mut self);
        self
    }
}
