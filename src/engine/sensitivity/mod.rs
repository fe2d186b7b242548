//! Learns what a result is fragile to, by running its world with one small change at a time.

mod perturb;
mod reach;
mod sweep;
#[cfg(test)]
mod tests;

use perturb::Perturbation;
use serde::Serialize;

use sweep::Sweep;

use crate::error::{Error, Result};
use crate::judge::outputs;
use crate::linux::host::hardware;
use crate::model::judgement::{Differing, Note};
use crate::model::{Bundle, OutcomeId, path};
use crate::search::Set;
use crate::session::explorer::{ExplainOptions, Explorer, Figure, evaluation_of};
use crate::session::stage::Stage;
use crate::session::workspace::{Workspace, world_of};
use crate::session::{Meter, Stop};

#[derive(Clone, Debug, Default, Serialize)]
pub struct SensitivityReport {
    /// The outcomes that repeat here and are not as recorded. If there are any, no component is cleared.
    pub unlike_recording: Vec<Differing>,
    /// What may account for them.
    pub notes: Vec<Note>,
    /// One for each outcome that a component moves, and one for each component that moved none.
    pub factors: Vec<Factor>,
    /// The outcomes that differ from run to run whatever is held fixed. Nothing is known of what moves them.
    pub nondeterministic: Vec<String>,
    /// What could not be tried, and why.
    pub untested: Vec<String>,
    pub runs: usize,
    pub stopped: Option<Stop>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Factor {
    pub component: String,
    /// `all` where it moved none.
    pub outcome: String,
    pub matters: bool,
    /// What was done to it.
    pub tried: Vec<String>,
    /// How the outcome changed.
    pub detail: Option<String>,
    /// What it multiplied a positive number by.
    pub factor: Option<f64>,
}

pub fn sensitivity(workspace: &Workspace, bundle: &Bundle, options: &ExplainOptions) -> Result<SensitivityReport> {
    let (world, evaluation) = (world_of(bundle)?, evaluation_of(bundle));
    outputs::check_rules(&bundle.rules)?;
    let meter = Meter::new(&evaluation, workspace)?;
    if meter.cells().all(|cell| bundle.run_of(cell).is_none()) {
        return Err(Error::new(format!("{} holds no run to repeat", bundle.name)));
    }
    let (pins, families) = (perturb::pins(world), perturb::families(world, &hardware::fingerprint()));
    let mut all: Vec<Perturbation> = Vec::new();
    let mut number = |family: Vec<Perturbation>| -> Vec<usize> {
        let start = all.len();
        all.extend(family);
        (start..all.len()).collect()
    };
    // A later one overrides an earlier one, so the pins come first.
    let (pins, families) = (number(pins), families.into_iter().map(&mut number).collect::<Vec<_>>());
    let stage = Stage::set(workspace, bundle, &options.supplies())?;
    let make = |set: &Set| {
        let (mut variant, edits) = (stage.variant(), set.iter().flat_map(|item| all[*item].edits.clone()));
        variant.edit(&Vec::from_iter(edits), None).map(|_| variant)
    };
    let mut figures = Figure::all_of(bundle, &evaluation)?;
    let mut names: Vec<_> = figures.iter().map(|figure| figure.name.clone()).collect();
    for (cell, run) in meter.cells().filter_map(|cell| Some((cell, bundle.run_of(cell)?))) {
        let files = run.outputs.keys().map(|file| path::component_name(file, &world.project));
        let outputs = [OutcomeId::Exit, OutcomeId::Stdout].map(|id| id.to_string()).into_iter().chain(files);
        names.extend(outputs.map(|name| bundle.outcome_name(&name, Some(cell))));
    }
    options.check_names(&names)?;
    // Of timings, only that of a timed single command is followed unasked.
    let is_timed = |figure: &Figure| figure.name == "time" && figure.interval.is_some();
    figures.retain(|it| options.wants(&it.name) && (!it.is_usage() || is_timed(it) || !options.outcomes.is_empty()));
    let explorer = Explorer::new(workspace, bundle, &meter, &make, options.budget);
    Sweep::new(explorer, world, &all, figures, options).run(&pins, &families)
}
