//! What a replay found, as its bundle keeps it. All of this is part of the format: a new field must be optional.

use serde::{Deserialize, Serialize};

use super::component::{self, Comparison, Equivalence, Key};
use super::{Layer, Verdict, is_default};

/// How a replay stands to its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    pub equivalence: Equivalence,
    /// Those that count first, and among them the worst.
    pub outcomes: Vec<Judged>,
    /// How many further outcomes there were, none of them worse.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_outcomes: u64,
    pub differences: Vec<Difference>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_differences: u64,
    pub causes: Vec<Cause>,
    pub unexplained: Vec<Unexplained>,
    /// The differences that were swapped and moved nothing.
    pub no_effect: Vec<String>,
    pub notes: Vec<Note>,
    pub runs: u64,
    /// The further runs that the explanation took.
    pub explain_runs: u64,
    /// The flags with which the reader chose what is judged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chosen: Vec<String>,
    /// The results came again only with the recorded entropy or clock.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needed_chance: bool,
}

/// An outcome with its verdict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Judged {
    pub name: String,
    pub verdict: Verdict,
    /// Whether it goes into the overall verdict.
    pub counts: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub recorded: Option<Seen>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub replayed: Option<Seen>,
    /// What the recorded world gave in the replay's own rounds, where it was judged against that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub control: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unit: Option<String>,
    /// The interval of the replayed value over the recorded one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ratio: Option<[f64; 2]>,
    /// That of the one minus the other, where either can be zero or less.
    #[serde(default, skip_serializing_if = "is_default")]
    pub change: Option<[f64; 2]>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub more_trials: Option<u32>,
    /// How many fields differed and did not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub volatile: u64,
}

/// A figure, whether a claim holds, or the part of a text that differs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Seen {
    Number(f64),
    Holds(bool),
    Text(String),
}

/// A component that is not the same in two worlds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

/// Differences that move an outcome. Where there are several, they do so only together, or cannot run apart.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cause {
    /// Their names.
    pub components: Vec<String>,
    /// What has to be swapped along, or they crash.
    pub needs: Vec<String>,
    /// The variables, links and folders that lead to them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub route: Vec<String>,
    /// The files to which its packages could be narrowed.
    pub files: Vec<String>,
    /// The name of what it moves.
    pub outcome: String,
    /// How sure it is.
    pub evidence: Evidence,
    /// Its part of the difference. The parts add up to 1; one that works against the difference is negative.
    pub share: Option<f64>,
    /// What it multiplies a positive number by.
    pub factor: Option<f64>,
    /// The first layer that one of its components is in.
    pub layer: Layer,
    /// Each component with its two values, then the route and what is needed.
    pub differences: Vec<Difference>,
}

/// How sure a cause is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Evidence {
    /// Swapping it moved the outcome in runs that played no part in finding it, or when scoring again.
    Proven,
    /// It could not be swapped here, or the search was stopped before its proof.
    Suspected,
}

/// A difference, or a part of one, that has no proven cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unexplained {
    /// The name of the outcome.
    pub outcome: String,
    /// Why it has none.
    pub reason: String,
    /// Its part of the difference, where that is known.
    pub share: Option<f64>,
    /// What that part multiplies a positive number by.
    pub factor: Option<f64>,
}

/// Something that the reader should know, and what can be done about it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Note {
    /// What was found.
    pub text: String,
    /// The next step.
    pub hint: Option<String>,
    /// That step as words to type, where it gets an inconclusive replay further.
    #[serde(skip)]
    pub(crate) step: Option<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    /// For the same replay.
    Flags(Vec<String>),
    Command(Vec<String>),
}

/// An outcome that is not the same in two bundles.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Differing {
    /// Its name, such as `stdout` or `time(gzip, novel)`.
    pub name: String,
    /// Where and how it differs.
    pub detail: String,
}

impl Difference {
    pub(crate) fn key(&self) -> Key {
        Key::named(&self.component)
    }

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

/// With its hint, for a remark.
impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)?;
        self.hint.iter().try_for_each(|hint| write!(f, "; {hint}"))
    }
}

impl Judgement {
    /// Lets `change` rewrite every text that may quote a run or its world.
    pub fn rewrite(&mut self, change: impl Fn(&mut String)) {
        let of_difference = |Difference { component, a, b, .. }: &mut Difference| {
            [component].into_iter().chain(a).chain(b).for_each(&change);
        };
        for Judged { name, recorded, replayed, detail, .. } in &mut self.outcomes {
            let seen = recorded.iter_mut().chain(replayed);
            let texts = seen.filter_map(|seen| if let Seen::Text(text) = seen { Some(text) } else { None });
            texts.chain([name]).chain(detail).for_each(&change);
        }
        self.differences.iter_mut().for_each(of_difference);
        for Cause { components, needs, files, outcome, differences, .. } in &mut self.causes {
            components.iter_mut().chain(needs).chain(files).chain([outcome]).for_each(&change);
            differences.iter_mut().for_each(of_difference);
        }
        self.unexplained.iter_mut().flat_map(|it| [&mut it.outcome, &mut it.reason]).for_each(&change);
        self.notes.iter_mut().flat_map(|Note { text, hint, .. }| [text].into_iter().chain(hint)).for_each(&change);
        self.no_effect.iter_mut().chain(&mut self.chosen).for_each(&change);
    }

    /// Whether it says what format 1 has no words for.
    pub(super) fn needs_format_2(&self) -> bool {
        let mut verdicts = self.outcomes.iter().map(|outcome| outcome.verdict).chain([self.verdict]);
        !self.chosen.is_empty()
            || self.needed_chance
            || self.causes.iter().any(|cause| !cause.route.is_empty())
            || verdicts.any(|verdict| verdict == Verdict::Consistent)
    }

    /// What no replay would have written.
    pub(super) fn fault(&self) -> Option<&'static str> {
        let counting = self.outcomes.iter().filter(|outcome| outcome.counts);
        let worst = Verdict::overall(counting.map(|outcome| outcome.verdict));
        // A figure that is not confirmed does not count, and yet makes a replay consistent at best.
        if self.verdict != worst && (self.verdict != Verdict::Consistent || worst > Verdict::Consistent) {
            return Some("its verdict is not the worst of its outcomes");
        }
        self.causes.iter().any(|cause| cause.components.is_empty()).then_some("a cause names no component")
    }
}
