//! A judged outcome: the one type that outputs, figures and claims all end in.

use serde::Serialize;

use super::judgement::{Judged, Seen};
use super::{Usage, Verdict, is_default};

/// One result of a run, such as `stdout` or `file:results.csv`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Its name.
    pub name: String,
    /// How it stands to the recorded one.
    pub verdict: Verdict,
    /// A number, or the part of the text that differs.
    pub recorded: serde_json::Value,
    /// Likewise.
    pub replayed: serde_json::Value,
    /// Of the replayed value over the recorded one, or minus it where either can be zero or less.
    pub interval: Option<[f64; 2]>,
    /// Where and how it differs.
    pub detail: Option<String>,
    /// Whether it goes into the overall verdict.
    pub counts: bool,
    /// For an inconclusive one: about how many further trials would settle it, if any number would.
    pub more_trials: Option<u32>,
    /// Of a number: times are in seconds, sizes in bytes.
    pub unit: Option<String>,
    /// What the recorded world gave in the replay's own rounds, where it was judged against that.
    pub control: Option<f64>,
    pub(crate) scale: Scale,
    pub(crate) volatile: Vec<Volatile>,
    pub(crate) more_volatile: usize,
    #[serde(skip)]
    pub(crate) id: OutcomeId,
    /// A file whose path holds a stamp has another one in the replay.
    #[serde(skip)]
    pub(crate) replayed_as: OutcomeId,
    /// How many of its fields are measurements that are not as recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) measurements: u64,
    /// Those of its numbers that vary.
    #[serde(rename = "measured", skip_serializing_if = "Vec::is_empty", serialize_with = "first_few")]
    pub(crate) readings: Vec<Reading>,
    /// The whole line that differs, as recorded and as replayed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) lines: Option<[String; 2]>,
    /// A difference that is shown and does not count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) aside: Option<String>,
    /// Something in it varies, and is neither a stamp nor a measurement.
    #[serde(skip)]
    pub(crate) is_by_chance: bool,
    /// Numbers among its readings vary by chance, and all else agrees.
    #[serde(skip)]
    pub(crate) varies_only_in_readings: bool,
    /// Its first change is one that the tolerance allows.
    #[serde(skip)]
    pub(crate) is_within_tolerance: bool,
    /// The looks of a field have stood in for a run.
    #[serde(skip)]
    pub(crate) is_guessed: bool,
    /// Where it has diverged in paired rounds: the typical number in each world.
    #[serde(skip)]
    pub(crate) paired: Option<[f64; 2]>,
    /// Of one cell or instance, and not of the whole evaluation.
    #[serde(skip)]
    pub(crate) is_of_part: bool,
    /// It tells of a change that did not reach the run, and of no result.
    #[serde(skip)]
    pub(crate) is_of_setting: bool,
    /// Of an output.
    #[serde(skip)]
    pub(crate) first_change: Option<FirstChange>,
}

/// What an outcome is of, whichever cell it belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OutcomeId {
    Exit,
    Stdout,
    Stderr,
    /// Its path, as it is shown.
    File(String),
    /// Of a run, on the wall clock.
    Time,
    /// Any other quantity, or a value.
    Figure(String),
    Claim(String),
}

impl OutcomeId {
    pub fn is_output(&self) -> bool {
        matches!(self, Self::Exit | Self::Stdout | Self::Stderr | Self::File(_))
    }

    /// Of a quantity or a value. Their own names hold no bracket, so one can only begin the name of a cell.
    pub fn of_figure(name: &str) -> Self {
        Self::Figure(name.split_once('(').map_or(name, |(own, _)| own).into())
    }
}

impl std::fmt::Display for OutcomeId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Exit => f.write_str("exit"),
            Self::Stdout => f.write_str("stdout"),
            Self::Stderr => f.write_str("stderr"),
            Self::File(path) => write!(f, "file:{path}"),
            Self::Time => f.write_str("time"),
            Self::Figure(name) => f.write_str(name),
            Self::Claim(name) => write!(f, "claim:{name}"),
        }
    }
}

/// The first field in which two versions of an output differ.
#[derive(Clone, Debug, PartialEq)]
pub struct FirstChange {
    /// Such as `line 3`.
    pub place: String,
    pub label: String,
    /// The place with both values.
    pub text: String,
    pub values: [String; 2],
    /// The two values, if both are finite numbers.
    pub numbers: Option<(f64, f64)>,
    pub lines: Option<[String; 2]>,
}

/// A number in an output that is not the same in every run, in its base unit.
#[derive(Clone, Debug, Serialize)]
pub struct Reading {
    /// Its place in the replay's output.
    #[serde(skip)]
    pub id: u64,
    #[serde(serialize_with = "its_text")]
    pub change: FirstChange,
    pub recorded: Option<f64>,
    /// In the first replay.
    pub replayed: f64,
    /// In all that were not slowed.
    pub range: [f64; 2],
    /// How many of those were less than the recorded one, and how many there were.
    #[serde(skip)]
    pub rank: [usize; 2],
    /// More than 1 where it is the geometric mean of a long column.
    pub rows: u64,
    /// One unit of its last digit.
    #[serde(skip)]
    pub resolution: f64,
    #[serde(skip)]
    pub least_change: f64,
    /// It has moved far in every slowed run.
    #[serde(skip)]
    pub has_moved: bool,
    /// It does not move when the run is slowed.
    pub is_chance: bool,
}

fn its_text<S: serde::Serializer>(change: &FirstChange, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&change.text)
}

fn first_few<S: serde::Serializer>(readings: &[Reading], serializer: S) -> Result<S::Ok, S::Error> {
    const MOST_LISTED: usize = 100;
    serializer.collect_seq(readings.iter().take(MOST_LISTED))
}

/// A field that differs and does not count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Volatile {
    /// Such as `date` or `pid`.
    pub kind: &'static str,
    pub place: String,
    pub recorded: String,
    pub replayed: String,
}

/// What an interval is an interval of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// The second side over the first.
    Ratio,
    /// The second side minus the first, for figures that can be zero or negative.
    Difference,
}

impl Outcome {
    pub(crate) fn new(id: OutcomeId, verdict: Verdict) -> Self {
        Self {
            name: id.to_string(),
            verdict,
            recorded: serde_json::Value::Null,
            replayed: serde_json::Value::Null,
            interval: None,
            detail: None,
            counts: verdict >= Verdict::Identical,
            more_trials: None,
            unit: None,
            control: None,
            scale: Scale::Ratio,
            volatile: Vec::new(),
            more_volatile: 0,
            replayed_as: id.clone(),
            id,
            measurements: 0,
            readings: Vec::new(),
            lines: None,
            aside: None,
            is_by_chance: false,
            varies_only_in_readings: false,
            is_within_tolerance: false,
            is_guessed: false,
            paired: None,
            is_of_part: false,
            is_of_setting: false,
            first_change: None,
        }
    }

    /// Makes this the difference that it reports.
    pub(crate) fn show(&mut self, change: FirstChange) {
        [self.recorded, self.replayed] = change.values.clone().map(Into::into);
        (self.lines, self.first_change) = (change.lines.clone(), Some(change));
    }

    /// With its whole name, which may add that of a cell.
    pub(crate) fn named(self, name: String) -> Self {
        Self { is_of_part: name != self.id.to_string(), name, ..self }
    }

    /// For a reason that the numbers do not show, and that no further trial would change.
    pub(crate) fn overrule(&mut self, verdict: Verdict, why: Option<String>) {
        (self.verdict, self.more_trials, self.detail) = (verdict, None, why);
    }

    pub(crate) fn numbers(&self) -> Option<(f64, f64)> {
        self.first_change.as_ref()?.numbers
    }

    /// The figures of a single run, which say too little to be judged.
    pub(crate) fn of_usage(recorded: Usage, replayed: Usage) -> [Self; 3] {
        let shown = |id, unit: &str, figure: fn(Usage) -> f64| Self {
            recorded: figure(recorded).into(),
            replayed: figure(replayed).into(),
            unit: Some(unit.into()),
            ..Self::new(id, Verdict::Unjudged)
        };
        [
            shown(OutcomeId::Time, "s", |usage| usage.time),
            shown(OutcomeId::Figure("cpu_time".into()), "s", |usage| usage.cpu_time),
            shown(OutcomeId::Figure("memory".into()), "B", |usage| usage.memory as f64),
        ]
    }
}

impl From<&Outcome> for Judged {
    fn from(outcome: &Outcome) -> Self {
        let seen = |value: &serde_json::Value| serde_json::from_value::<Seen>(value.clone()).ok();
        let line = |side: usize| outcome.lines.as_ref().map(|lines| Seen::Text(lines[side].clone()));
        Self {
            name: outcome.name.clone(),
            verdict: outcome.verdict,
            counts: outcome.counts,
            recorded: line(0).or(seen(&outcome.recorded)),
            replayed: line(1).or(seen(&outcome.replayed)),
            control: outcome.control,
            unit: outcome.unit.clone(),
            ratio: outcome.interval.filter(|_| outcome.scale == Scale::Ratio),
            change: outcome.interval.filter(|_| outcome.scale == Scale::Difference),
            detail: outcome.detail.clone(),
            more_trials: outcome.more_trials,
            volatile: (outcome.volatile.len() + outcome.more_volatile) as u64,
        }
    }
}
