//! What a replay found, as plain values.

use serde::Serialize;

use super::Note;
use crate::model::component::{Comparison, Equivalence};
use crate::model::{Layer, Verdict, judge};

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
    pub(crate) causes: Vec<Cause>,
    /// Files that the run wanted and that the bundle lacks.
    pub missing: Vec<String>,
    /// Why the verdict is what it is, and what to try.
    pub notes: Vec<Note>,
    /// How often the command was run.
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
    /// Of the replayed value over the recorded one, where there are trials.
    pub interval: Option<[f64; 2]>,
    /// Where and how it differs.
    pub detail: Option<String>,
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

#[derive(Clone, Debug, Serialize)]
pub struct Cause {
    pub components: Vec<String>,
    pub files: Vec<String>,
    pub outcome: String,
    pub evidence: Evidence,
    pub share: Option<f64>,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Suspected,
}

impl From<judge::Outcome> for Outcome {
    fn from(outcome: judge::Outcome) -> Self {
        let judge::Outcome { name, verdict, recorded, replayed, detail, volatile, more_volatile, .. } = outcome;
        Self {
            name,
            verdict,
            recorded: recorded.into(),
            replayed: replayed.into(),
            interval: None,
            detail,
            volatile,
            more_volatile: more_volatile as usize,
        }
    }
}

impl Outcome {
    /// A figure of a single run, which says too little to be judged.
    pub(crate) fn shown(name: &str, recorded: f64, replayed: f64) -> Self {
        Self {
            name: name.into(),
            verdict: Verdict::Unjudged,
            recorded: recorded.into(),
            replayed: replayed.into(),
            interval: None,
            detail: None,
            volatile: Vec::new(),
            more_volatile: 0,
        }
    }
}

impl Difference {
    pub(crate) fn all_of(comparison: &Comparison) -> Vec<Self> {
        let shown = comparison.differences.iter().filter(|difference| !difference.is_leftover);
        shown
            .map(|it| Self { component: it.key.to_string(), layer: it.layer, a: it.a.clone(), b: it.b.clone() })
            .collect()
    }
}
