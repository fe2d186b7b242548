//! What a replay found, as plain values.

use serde::Serialize;

use crate::engine::explain::{Cause, Next, Unexplained};
use crate::judge::figures::{self, Scale};
use crate::judge::outputs;
use crate::linux::sandbox::Isolation;
use crate::model::component::{self, Comparison, Equivalence};
use crate::model::judgement::{Difference, Judged, Judgement, Note, Seen};
use crate::model::{Usage, Verdict};

/// Of outcomes, and of differences: it keeps a judgement within the limits of a part.
const MOST_KEPT: usize = 20_000;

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
    /// The instances that were run, where they were not all.
    pub subset: Option<super::Subset>,
    /// Files that the run wanted and that the bundle lacks.
    pub missing: Vec<String>,
    /// Why the verdict is what it is, and what to try.
    pub notes: Vec<Note>,
    /// How often the command was run, or any cell.
    pub runs: usize,
    pub(crate) isolation: Isolation,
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
    pub(crate) volatile: Vec<outputs::Volatile>,
    pub(crate) more_volatile: usize,
    /// The exit, a stream or a file, and no figure.
    #[serde(skip)]
    pub(crate) is_of_output: bool,
}

impl ReplayReport {
    /// What the replay's bundle keeps of this.
    pub(super) fn judgement(&self) -> Judgement {
        let mut outcomes: Vec<&Outcome> = self.outcomes.iter().collect();
        outcomes.sort_by_key(|outcome| std::cmp::Reverse((outcome.counts, outcome.verdict)));
        Judgement {
            verdict: self.verdict,
            equivalence: self.equivalence,
            more_outcomes: outcomes.len().saturating_sub(MOST_KEPT) as u64,
            outcomes: outcomes.into_iter().take(MOST_KEPT).map(Judged::from).collect(),
            more_differences: self.differences.len().saturating_sub(MOST_KEPT) as u64,
            differences: self.differences.iter().take(MOST_KEPT).cloned().collect(),
            causes: self.causes.iter().take(MOST_KEPT).cloned().collect(),
            unexplained: self.unexplained.iter().take(MOST_KEPT).cloned().collect(),
            no_effect: self.no_effect.iter().take(MOST_KEPT).cloned().collect(),
            notes: self.notes.clone(),
            runs: self.runs as u64,
            explain_runs: self.explain_runs as u64,
        }
    }
}

impl From<&Outcome> for Judged {
    fn from(outcome: &Outcome) -> Self {
        let seen = |value: &serde_json::Value| serde_json::from_value::<Seen>(value.clone()).ok();
        Self {
            name: outcome.name.clone(),
            verdict: outcome.verdict,
            counts: outcome.counts,
            recorded: seen(&outcome.recorded),
            replayed: seen(&outcome.replayed),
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

impl From<outputs::Outcome> for Outcome {
    fn from(outcome: outputs::Outcome) -> Self {
        let outputs::Outcome { name, verdict, recorded, replayed, detail, volatile, more_volatile, .. } = outcome;
        Self {
            recorded: recorded.into(),
            replayed: replayed.into(),
            detail,
            volatile,
            more_volatile: more_volatile as usize,
            is_of_output: true,
            ..Self::new(name, verdict)
        }
    }
}

impl From<figures::Outcome> for Outcome {
    fn from(outcome: figures::Outcome) -> Self {
        let figures::Outcome {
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
    pub(super) fn new(name: String, verdict: Verdict) -> Self {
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
            is_of_output: false,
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
