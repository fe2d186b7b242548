//! Proves why two results differ, by running hybrids of their worlds. `docs/explain.md` has the method.

mod choice;
mod inquiry;
mod items;
mod remedy;
mod report;
mod rounds;
mod scoring;
mod stages;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use inquiry::Inquiry;
use items::Items;
pub use remedy::{Next, after_replay};
pub use report::{Cause, Differing, Evidence, ExplainReport, Unexplained};
use stages::Stages;

use super::replay::ReplayOptions;
use crate::error::{Error, Result};
use crate::judge::outputs;
use crate::model::Bundle;
use crate::model::hybrid::Hybrid;
use crate::search::Set;
use crate::session::Meter;
use crate::session::bench::{Bench, evaluation_of};
use crate::session::workspace::{Workspace, world_of};
use crate::text::change;

/// What to explain, and what the runs are given.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// The names of the outcomes to look at. By default, all that differ.
    pub outcomes: Vec<String>,
    /// No run is started that would end after this time. By default ten minutes, or the time of fifty runs.
    pub budget: Option<Duration>,
    /// Variables to set in every run, such as withheld secrets.
    pub env: Vec<(OsString, OsString)>,
    /// Paths, each with the local file that takes its place in every run.
    pub with: Vec<(PathBuf, PathBuf)>,
    /// Let the runs use this machine's network.
    pub network: bool,
}

impl ExplainOptions {
    pub(crate) fn supplies(&self) -> ReplayOptions {
        ReplayOptions {
            env: self.env.clone(),
            with: self.with.clone(),
            network: self.network,
            ..ReplayOptions::default()
        }
    }

    pub(crate) fn check_names(&self, known: &[String]) -> Result<()> {
        let unknown = self.outcomes.iter().find(|name| !known.contains(name) && !name.starts_with("claim:"));
        let hint = || format!("among the outcomes are {}", known[..known.len().min(12)].join(", "));
        unknown.map_or(Ok(()), |name| Err(Error::new(format!("no outcome is named `{name}`")).with_hint(hint())))
    }

    fn names_a_claim(&self) -> bool {
        self.outcomes.iter().any(|name| name.starts_with("claim:"))
    }

    pub(crate) fn wants(&self, outcome: &str) -> bool {
        self.outcomes.is_empty() || self.outcomes.iter().any(|name| name == outcome)
    }
}

pub fn explain(workspace: &Workspace, a: &Bundle, b: &Bundle, options: &ExplainOptions) -> Result<ExplainReport> {
    outputs::check_rules(&a.rules)?;
    let mut report = ExplainReport::default();
    let mut evaluations = [a, b].map(evaluation_of);
    if evaluations[0].subset.is_empty() && evaluations[0].instances == evaluations[1].instances {
        // What a quick replay left out is not run to explain it either.
        evaluations[0].subset = evaluations[1].subset.clone();
    }
    let choice = choice::Choice::new(workspace, [a, b], &evaluations, options)?;
    if choice.names.is_empty() {
        return Err(Error::new("the two bundles share no outcome").with_hint("`evarc diff` lists how they differ"));
    }
    // A claim has no cause of its own. It follows the values, which follow the quantities.
    let is_wanted = |name: &str| options.wants(name) || options.names_a_claim();
    let mut measured = scoring::explain([a, b], is_wanted, &mut report)?;
    report.names = choice.names.clone();
    if a.world.is_some() && b.world.is_some() {
        let hybrid = Hybrid::new(a, b)?;
        let meter = Meter::new(&evaluations[0], workspace)?.or_reading_as(&evaluations[1]);
        let items = Items::new(&hybrid, [world_of(a)?, world_of(b)?], &evaluations);
        let stages = Stages::set(workspace, [a, b], &items, options.supplies())?;
        let make = |set: &Set| stages.variant(items.mix(set));
        let bench = Bench::new(workspace, &stages.union, &meter, &make, options.budget);
        Inquiry::new(bench, &items, &stages.union, &mut report).run(&choice, &mut measured)?;
    } else {
        for (figure, other) in choice.figures.iter().filter(|(figure, other)| figure.value != other.value) {
            if report.outcomes.iter().all(|outcome| outcome.name != figure.name) {
                report.differs(&figure.name, change(figure.value, other.value));
                report.leaves(&figure.name, "a bundle of measurements alone has nothing to run");
            }
        }
    }
    report.unexplained.extend(measured);
    let ExplainReport { outcomes, causes, .. } = &mut report;
    let place = |cause: &Cause| outcomes.iter().position(|outcome| outcome.name == cause.outcome);
    let size = |cause: &Cause| cause.share.map_or(0.0, f64::abs);
    causes.sort_by(|a, b| place(a).cmp(&place(b)).then(size(b).total_cmp(&size(a))));
    Ok(report)
}
