//! Proves why two results differ, by running hybrids of their worlds. `search/` has the method.

mod causes;
mod chance;
mod choice;
mod inquiry;
mod items;
mod report;
mod rounds;
mod scoring;
mod stages;
#[cfg(test)]
mod tests;

use std::rc::Rc;
use std::time::Instant;

use chance::Chances;
use choice::Choice;
use inquiry::Inquiry;
use items::Items;
pub use report::ExplainReport;
use stages::Stages;

use crate::error::{Error, Result};
use crate::judge::outputs;
use crate::model::chance::Pinning;
use crate::model::hybrid::Hybrid;
use crate::model::judgement::Cause;
use crate::model::{Bundle, World};
use crate::search::Set;
use crate::session::explorer::{ExplainOptions, Explorer, evaluation_of};
use crate::session::workspace::{Workspace, world_of};
use crate::session::{Meter, Trial};
use crate::text::change;

/// `runs_of_b` were made on this machine just now, as by the replay that is to be explained.
pub fn explain(
    workspace: &Workspace,
    a: &Bundle,
    b: &Bundle,
    runs_of_b: &[Rc<Trial>],
    options: &ExplainOptions,
) -> Result<ExplainReport> {
    outputs::check_rules(&a.rules)?;
    let mut report = ExplainReport::default();
    let mut evaluations = [a, b].map(evaluation_of);
    if evaluations[0].subset.is_empty() && evaluations[0].instances == evaluations[1].instances {
        // What a quick replay left out is not run to explain it either.
        evaluations[0].subset = evaluations[1].subset.clone();
    }
    let choice = Choice::new(workspace, [a, b], &evaluations, options)?;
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
        let (start, worlds) = (Instant::now(), [world_of(a)?, world_of(b)?]);
        let items = Items::new(&hybrid, worlds, &evaluations, None);
        let stages = Stages::set(workspace, [a, b], &items, options.supplies())?;
        let make = |set: &Set| stages.variant(&items, set);
        let mut explorer = Explorer::new(workspace, &stages.union, &meter, &make, options.budget);
        let (all, of_b) = ((0..items.count).collect(), world_of(b)?);
        // Only a hybrid that is that very world may answer with its runs.
        let is_b = |hybrid: World| (&hybrid.process, &hybrid.files) == (&of_b.process, &of_b.files);
        if items.count > 0 && !runs_of_b.is_empty() && is_b(items.world(&all)) {
            explorer.adopt(&all, runs_of_b)?;
        }
        let mut open = Inquiry::new(explorer, &items, &stages.union, &mut report).run(&choice, &mut measured)?;
        for (pinning, chances) in Chances::to_try([a, b]).into_iter().filter(|_| !options.network) {
            // With every reading of the clock as recorded, a timing would seem to be caused by it.
            let choice = choice.only(&open, &evaluations[0], pinning == Pinning::Seeds);
            if report.stopped.is_some() || choice.outputs.is_empty() && choice.figures.is_empty() {
                break;
            }
            let items = Items::new(&hybrid, worlds, &evaluations, Some(chances));
            let make = |set: &Set| stages.variant(&items, set);
            let budget = options.budget.map(|budget| budget.saturating_sub(start.elapsed()));
            let mut held = ExplainReport::default();
            let explorer = Explorer::new(workspace, &stages.union, &meter, &make, budget);
            Inquiry::new(explorer, &items, &stages.union, &mut held).run(&choice, &mut Vec::new())?;
            report.take_proofs(held, &mut open);
        }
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
