//! What a comparison of one outcome has found, in bounded space.

use std::collections::HashMap;
use std::fmt::{self, Display};

use crate::model::Volatile;
use crate::text::shortened;

const MAX_LISTED: usize = 20;
const MAX_COLUMNS: usize = 65_536;
const MAX_EXCERPT: usize = 80;
const MAX_PLACE: usize = 200;

/// The forms that a volatile field can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Date,
    Duration,
    Rate,
    Progress,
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
            Self::Duration => "duration",
            Self::Rate => "rate",
            Self::Progress => "progress display",
            Self::Pid => "pid",
            Self::TemporaryName => "temporary name",
            Self::Address => "address",
            Self::Stamp => "stamp",
            Self::Ignored => "ignored",
            Self::Project => "project folder",
        }
    }

    /// Two ordinary replays may agree on such a field by chance; a slowed one should not.
    pub fn follows_the_clock(self) -> bool {
        matches!(self, Self::Date | Self::Duration | Self::Rate | Self::Progress)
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
}

impl Change {
    pub fn new(place: impl Display, label: impl Display, from: impl Display, to: impl Display) -> Self {
        let [label, from, to] =
            [&label as &dyn Display, &from, &to].map(|text| shortened(&text.to_string(), MAX_EXCERPT));
        Self { place: shortened(&place.to_string(), MAX_PLACE), label, from, to, numbers: None }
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

/// A field with a volatile form that differs from the recording and that no two replays differ in.
#[derive(Clone)]
pub struct Suspect {
    pub form: Form,
    pub change: Change,
    order: u64,
    count: u64,
}

#[derive(Clone)]
enum Column {
    Varies,
    Suspect(Box<Suspect>),
}

#[derive(Clone, Default)]
pub struct Findings {
    /// The first real difference between the recording and the replay.
    pub difference: Option<Change>,
    /// The first real difference between two ordinary replays.
    pub variation: Option<Change>,
    /// The first difference that is within tolerance.
    pub close: Option<Change>,
    /// Why the comparison was given up.
    pub unfinished: Option<String>,
    /// The bytes differ, though no field may: an archive that was compressed in another way.
    pub bytes_differ: bool,
    pub volatile: Vec<Volatile>,
    pub more_volatile: u64,
    columns: HashMap<u64, Column>,
    suspect: Option<Suspect>,
    suspects_seen: u64,
}

impl Findings {
    pub fn differs(&mut self, change: Change) {
        self.difference.get_or_insert(change);
    }

    pub fn varies(&mut self, change: Change) {
        self.variation.get_or_insert(change);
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

    /// Notes a suspect. A `column` names the same field in all lines of one shape: if it varies in any of
    /// them, it is a measurement in all.
    pub fn suspects(&mut self, form: Form, column: Option<u64>, change: impl FnOnce() -> Change) {
        self.suspects_seen += 1;
        let order = self.suspects_seen;
        let has_room = self.columns.len() < MAX_COLUMNS;
        match (column.and_then(|column| self.columns.get_mut(&column)), column) {
            (Some(Column::Varies), _) => self.list_volatile(form, change),
            (Some(Column::Suspect(suspect)), _) => suspect.count += 1,
            (None, Some(column)) if has_room => {
                let suspect = Suspect { form, change: change(), order, count: 1 };
                self.columns.insert(column, Column::Suspect(Box::new(suspect)));
            }
            (None, _) => drop(self.suspect.get_or_insert_with(|| Suspect { form, change: change(), order, count: 1 })),
        }
    }

    pub fn column_varies(&mut self, column: u64) {
        if self.columns.len() == MAX_COLUMNS && !self.columns.contains_key(&column) {
            return;
        }
        if let Some(Column::Suspect(suspect)) = self.columns.insert(column, Column::Varies) {
            self.more_volatile += suspect.count - 1;
            self.list_volatile(suspect.form, || suspect.change);
        }
    }

    pub fn first_suspect(&self) -> Option<&Suspect> {
        let in_columns = self.columns.values().filter_map(|column| match column {
            Column::Suspect(suspect) => Some(&**suspect),
            Column::Varies => None,
        });
        in_columns.chain(&self.suspect).min_by_key(|suspect| suspect.order)
    }

    /// Frees what only a running comparison needs.
    pub fn finish(mut self) -> Self {
        self.suspect = self.first_suspect().cloned();
        self.columns = HashMap::new();
        self
    }
}
