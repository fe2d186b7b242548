//! The recording as its reader chooses to judge it: with results named, or fields and files left out.

use std::borrow::Cow;

use super::{ReplayOptions, edited};
use crate::error::{Error, Result};
use crate::formats::spec::{self, Spec};
use crate::formula;
use crate::model::{Bundle, Evaluation, Rules, Sample, SampleKind, rows};
use crate::session::harness::{self, Outputs};
use crate::session::runner::Observation;
use crate::session::workspace::{Workspace, world_of};
use crate::session::{Meter, Slot};
use crate::store::Found;

/// The result keeps the recording's id, and is never stored.
pub fn as_read<'a>(workspace: &Workspace, found: &'a Found, options: &ReplayOptions) -> Result<Cow<'a, Found>> {
    if !options.command.is_empty() && found.bundle.evaluation.as_ref().is_some_and(Evaluation::is_matrix) {
        return Err(Error::new("the bundle is an evaluation, and has no one command to replace")
            .with_hint("edit the evarc.toml that `evarc checkout` writes, and replay with --with evarc.toml=FILE"));
    }
    let edited = edited::read(&found.bundle, options)?;
    if options.choices().is_empty() && edited.is_none() {
        return Ok(Cow::Borrowed(found));
    }
    let mut bundle = found.bundle.clone();
    if let Some(Spec { evaluation, rules, .. }) = edited {
        edited::reshape(&mut bundle, &evaluation)?;
        bundle.rules = Rules { ignore_stdout: bundle.rules.ignore_stdout, ..rules };
    }
    bundle.rules.ignore_text.extend(options.ignore.iter().cloned());
    bundle.rules.ignore_files.extend(options.ignore_files.iter().cloned());
    bundle.rules.ignore_fields.extend(options.ignore_fields.iter().cloned());
    if options.names_results() {
        measure_again(workspace, &mut bundle, options)?;
    }
    workspace.keep_parent(found)?;
    Ok(Cow::Owned(Found { id: found.id, bundle }))
}

/// The bundle holds the output of one run, so that run becomes its only trial.
fn measure_again(workspace: &Workspace, bundle: &mut Bundle, options: &ReplayOptions) -> Result<()> {
    let (world, own) = (world_of(bundle)?, bundle.evaluation_or_command());
    let Some(run) = bundle.runs.first().filter(|_| !own.is_matrix()) else {
        return Err(Error::new("--metric and --read go with a single command")
            .with_hint("an evaluation names its results in evarc.toml, under [quantities]"));
    };
    let declared = own.quantities.iter().filter(|it| !it.source.is_usage() && !it.source.is_harness()).cloned().map(Ok);
    let metrics =
        declared.chain(options.metrics.iter().map(|metric| spec::parse_metric(metric))).collect::<Result<_>>()?;
    let (mut evaluation, mut rules) = (Evaluation::of_command(1, metrics, own.seed), bundle.rules.clone());
    formula::validate(&evaluation, &[])?;
    if let Some(file) = options.read.as_deref().or(own.results_file()) {
        let outputs = Outputs { world, run, staging: &workspace.staging };
        evaluation = harness::evaluation_of(&outputs, file, &own.layout, &evaluation, &mut rules)?;
    }
    let slot = Slot { kind: SampleKind::Trial, cell: 0, round: 0 };
    let measured = Meter::new(&evaluation, workspace)?.measure(world, slot, &Observation::of(run.clone()))?;
    if let Some((_, error)) = measured.unread.into_iter().next() {
        return Err(error.during("in the recorded run"));
    }
    bundle.samples = rows::unfold(&[Sample { traced: true, ..measured.sample }]).into_owned();
    (bundle.evaluation, bundle.rules) = (Some(evaluation), rules);
    Ok(())
}
