//! What a replay found, as plain values.

use serde::Serialize;

use crate::linux::sandbox::Isolation;
use crate::model::component::Equivalence;
use crate::model::judgement::{Cause, Difference, Judged, Judgement, Note, Unexplained};
use crate::model::notice::Reach;
use crate::model::{Digest, Outcome, Verdict, is_default};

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
    /// The command that follows from the verdict.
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
    #[serde(flatten)]
    pub(crate) scope: Scope,
}

/// What a verdict does not cover.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Scope {
    /// How many measurements and figures are neither confirmed nor refuted.
    #[serde(skip_serializing_if = "is_default")]
    pub unconfirmed: u64,
    /// The flags with which the reader chose what is judged.
    #[serde(skip_serializing_if = "is_default")]
    pub chosen: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub recording_failed: bool,
    /// The recorded command left some of its work to a process that outlived it.
    #[serde(skip_serializing_if = "is_default")]
    pub left_a_daemon: bool,
    /// The results came again only with the recorded entropy or clock.
    #[serde(skip_serializing_if = "is_default")]
    pub needed_chance: bool,
    /// Its requests were answered from the recording.
    #[serde(skip_serializing_if = "is_default")]
    pub recorded_replies: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub paper_prints_other: bool,
    /// The run was ended early, and only so much of it is judged.
    #[serde(skip_serializing_if = "is_default")]
    pub prefix: Option<Reach>,
}

impl ReplayReport {
    /// What the replay's bundle keeps of this.
    pub(crate) fn judgement(&self) -> Judgement {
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
            chosen: self.scope.chosen.clone(),
            needed_chance: self.scope.needed_chance,
        }
    }
}

/// A command that follows from the verdict.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Next {
    /// This replay leaves out the causes, and agrees with the recording.
    Agree(Vec<String>),
    /// This goes on with an explanation for which there was no time.
    GoOn(Vec<String>),
    /// This gets further than a replay that was inconclusive.
    Further(Vec<String>),
}

impl Next {
    /// A replay's id changes when its causes are added to it.
    pub(crate) fn rename(&mut self, old: Digest, new: Digest) {
        let (Self::Agree(words) | Self::GoOn(words) | Self::Further(words)) = self;
        words.iter_mut().filter(|word| **word == old.short()).for_each(|word| *word = new.short());
    }
}
