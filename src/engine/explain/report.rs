//! What an explanation found, as plain values.

use serde::Serialize;

use crate::error::Result;
use crate::model::Layer;
use crate::model::judgement::{Cause, Difference, Differing, Evidence, Unexplained};
use crate::session::Stop;
use crate::session::explorer::ExplainOptions;

/// Why two results differ. It serialises to what `evarc explain --json` prints.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ExplainReport {
    /// The outcomes that differ.
    pub outcomes: Vec<Differing>,
    /// For each outcome, the largest share first.
    pub causes: Vec<Cause>,
    /// What no proven cause accounts for.
    pub unexplained: Vec<Unexplained>,
    /// The differences that were swapped and moved no outcome. Empty unless every search came to its end.
    pub no_effect: Vec<String>,
    /// How often a command was run.
    pub runs: usize,
    /// Why it ended early, if it did.
    pub stopped: Option<Stop>,
    /// Of all the outcomes that the two bundles share.
    #[serde(skip)]
    pub(super) names: Vec<String>,
}

impl Cause {
    pub(crate) fn new(outcome: &str, evidence: Evidence, differences: Vec<Difference>) -> Self {
        Self {
            components: differences.iter().map(|difference| difference.component.clone()).collect(),
            needs: Vec::new(),
            route: Vec::new(),
            files: Vec::new(),
            outcome: outcome.into(),
            evidence,
            share: None,
            factor: None,
            layer: differences.iter().map(|difference| difference.layer).min().unwrap_or(Layer::Support),
            differences,
        }
    }
}

impl ExplainReport {
    /// What a second search has proven in full replaces what the first had to say, and is no longer `open`.
    pub(super) fn take_proofs(&mut self, second: Self, open: &mut Vec<String>) {
        let is_whole = |name: &String| second.proves(name) && second.unexplained.iter().all(|it| it.outcome != *name);
        let proven = Vec::from_iter(open.extract_if(.., |name| is_whole(name)));
        self.causes.retain(|cause| !proven.contains(&cause.outcome));
        self.unexplained.retain(|it| !proven.contains(&it.outcome));
        self.causes.extend(second.causes.iter().filter(|cause| proven.contains(&cause.outcome)).cloned());
        let is_cause =
            |name: &String| self.causes.iter().any(|cause| cause.differences.iter().any(|it| it.component == *name));
        self.no_effect = self.no_effect.iter().filter(|name| !is_cause(name)).cloned().collect();
        (self.runs, self.stopped) = (self.runs + second.runs, second.stopped);
    }

    /// A mistyped name must not pass for an outcome that does not differ.
    pub(crate) fn check_names(&self, options: &ExplainOptions) -> Result<()> {
        options.check_names(&self.names)
    }

    pub(super) fn differs(&mut self, name: &str, detail: String) {
        if self.outcomes.iter().all(|outcome| outcome.name != name) {
            self.outcomes.push(Differing { name: name.into(), detail });
        }
    }

    pub(super) fn leaves(&mut self, outcome: &str, reason: impl Into<String>) {
        self.unexplained.push(Unexplained {
            outcome: outcome.into(),
            reason: reason.into(),
            share: None,
            factor: None,
        });
    }

    pub(super) fn proves(&self, outcome: &str) -> bool {
        self.causes.iter().any(|cause| cause.outcome == outcome && cause.evidence == Evidence::Proven)
    }
}
