//! What a replay found, as plain values.

use serde::Serialize;

use super::Note;
use crate::engine::explain::{Cause, Next, Unexplained};
use crate::model::component::{self, Comparison, Equivalence};
use crate::model::{Layer, Usage, Verdict, judge};
use crate::value::{self, Scale};

/// The result of a replay. It serialises to what `evarc replay --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReplayReport {
    /// The id of the bundle that was replayed.
    pub bundle: String,
    /// The id of the bundle that this replay made.
    pub replay: String,
    /// The worst of the outcomes that count.
    pub verdict: Verdict,
    /// How the replay's evaluation condition stands to the recorded one.
    pub equivalence: Equivalence,
    /// Everything that was judged or shown.
    pub outcomes: Vec<Outcome>,
    /// The components that were not as recorded.
    pub differences: Vec<Difference>,
    /// Why it diverged.
    pub causes: Vec<Cause>,
    /// What no proven cause accounts for.
    pub unexplained: Vec<Unexplained>,
    /// The differences that were swapped and moved nothing.
    pub no_effect: Vec<String>,
    /// How many further runs the explanation took.
    pub explain_runs: usize,
    /// The command that follows from a divergence.
    pub next: Option<Next>,
    /// Files that the run wanted and that the bundle lacks.
    pub missing: Vec<String>,
    /// Why the verdict is what it is, and what to try.
    pub notes: Vec<Note>,
    /// How often the command was run, or any cell.
    pub runs: usize,
}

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
    pub(crate) volatile: Vec<judge::Volatile>,
    pub(crate) more_volatile: usize,
}

/// A component that is not the same in two worlds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Its name, such as `pkg:pypi/numpy`.
    pub component: String,
    /// Its layer.
    pub layer: Layer,
    /// Its first value; `None` where it is unset or absent.
    pub a: Option<String>,
    /// Its second value.
    pub b: Option<String>,
}

impl From<judge::Outcome> for Outcome {
    fn from(outcome: judge::Outcome) -> Self {
        let judge::Outcome { name, verdict, recorded, replayed, detail, volatile, more_volatile, .. } = outcome;
        Self {
            recorded: recorded.into(),
            replayed: replayed.into(),
            detail,
            volatile,
            more_volatile: more_volatile as usize,
            ..Self::new(name, verdict)
        }
    }
}

impl From<value::Outcome> for Outcome {
    fn from(outcome: value::Outcome) -> Self {
        let value::Outcome {
            name,
            verdict,
            recorded,
            replayed,
            control,
            unit,
            interval,
            scale,
            counts,
            more_trials,
            note,
        } = outcome;
        let [recorded, replayed] = [recorded, replayed].map(|observed| serde_json::json!(observed));
        let interval = interval.map(Into::into);
        Self {
            recorded,
            replayed,
            interval,
            detail: note,
            counts,
            more_trials,
            unit,
            control,
            scale,
            ..Self::new(name, verdict)
        }
    }
}

impl Outcome {
    fn new(name: String, verdict: Verdict) -> Self {
        Self {
            name,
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
        }
    }

    /// The figures of a single run, which say too little to be judged.
    pub(crate) fn of_usage(recorded: Usage, replayed: Usage) -> [Self; 3] {
        let shown = |name: &str, unit: &str, figure: fn(Usage) -> f64| Self {
            recorded: figure(recorded).into(),
            replayed: figure(replayed).into(),
            unit: Some(unit.into()),
            ..Self::new(name.into(), Verdict::Unjudged)
        };
        [
            shown("time", "s", |it| it.time),
            shown("cpu_time", "s", |it| it.cpu_time),
            shown("memory", "B", |it| it.memory as f64),
        ]
    }
}

impl Difference {
    pub(crate) fn all_of(comparison: &Comparison) -> Vec<Self> {
        let shown = comparison.differences.iter().filter(|difference| !difference.is_leftover);
        shown.map(Self::from).collect()
    }
}

impl From<&component::Difference> for Difference {
    fn from(difference: &component::Difference) -> Self {
        let component::Difference { key, layer, a, b, .. } = difference;
        Self { component: key.to_string(), layer: *layer, a: a.clone(), b: b.clone() }
    }
}
