//! Proves why two results differ, by running hybrids of their worlds. `docs/explain.md` has the method.

mod choice;
mod inquiry;
mod items;
mod report;
mod scoring;

use std::time::Duration;

use inquiry::Inquiry;
use items::Items;
pub use report::{Cause, Differing, Evidence, ExplainReport, Unexplained, change};

use super::bench::{Bench, evaluation_of};
use super::evaluate::Meter;
use super::replay::{ReplayOptions, Stage};
use super::workspace::{Workspace, world_of};
use crate::error::{Error, Result};
use crate::model::hybrid::Hybrid;
use crate::model::{Bundle, judge};
use crate::stats::search::Set;

/// What to explain, and what the runs are given.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExplainOptions {
    /// The names of the outcomes to look at. By default, all that differ.
    pub outcomes: Vec<String>,
    /// No run is started that would end after this time. By default ten minutes, or the time of fifty runs.
    pub budget: Option<Duration>,
    /// Let the runs use this machine's network.
    pub network: bool,
}

impl ExplainOptions {
    pub(crate) fn supplies(&self) -> ReplayOptions {
        ReplayOptions { network: self.network, ..ReplayOptions::default() }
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
    judge::check_rules(&a.rules)?;
    let mut report = ExplainReport::default();
    let evaluations = [a, b].map(evaluation_of);
    let choice = choice::Choice::new(workspace, [a, b], &evaluations, options)?;
    // A claim has no cause of its own. It follows the values, which follow the quantities.
    let is_wanted = |name: &str| options.wants(name) || options.names_a_claim();
    let mut measured = scoring::explain([a, b], is_wanted, &mut report)?;
    report.names = choice.names.clone();
    if a.world.is_some() && b.world.is_some() {
        let hybrid = Hybrid::new(a, b)?;
        let meter = Meter::new(&evaluations[0], workspace)?;
        let items = Items::new(&hybrid, [world_of(a)?, world_of(b)?], &evaluations);
        // What only the second side touched is unpacked once, with the first side's files.
        let mut union = Bundle { world: Some(hybrid.world(&[])), ..a.clone() };
        union.runs.extend(b.runs.iter().cloned());
        union.withheld.extend(b.withheld.iter().filter(|name| !a.withheld.contains(name)).cloned());
        let supplies = options.supplies();
        let stage = Stage::set(workspace, &union, &supplies)?;
        let make = |set: &Set| Ok(items.variant(set));
        let bench = Bench::new(workspace, &union, &stage.runner, &meter, &make, options.budget);
        Inquiry::new(bench, &items, &union, &mut report).run(&choice, &mut measured)?;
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
