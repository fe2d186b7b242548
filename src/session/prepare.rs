//! Carries the reviewer's changes through `prepare`.
//!
//! The recorded world already holds what that command made, so a plain replay does not run it.

use bstr::BString;

use super::Meter;
use super::runner::{Observation, Probe};
use super::stage::Stage;
use super::workspace::{Workspace, world_of};
use crate::error::Result;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Bundle, Entry, Exit, Gap, Layer, Run, layer, path};
use crate::session::Changes;

/// Returns the run whose outputs the stage holds now, unless those are the recorded ones.
pub fn prepare_again(
    workspace: &Workspace,
    recorded: &Bundle,
    meter: &Meter,
    stage: &mut Stage,
    changes: &Changes,
    is_traced: bool,
    notes: &mut Vec<Note>,
) -> Result<Option<Observation>> {
    let Some(first) = recorded.prepare_run() else { return Ok(None) };
    let Some(fresh) = run(workspace, meter, stage, first, is_traced)? else { return Ok(None) };
    notes.extend(devices_lacked(recorded, stage));
    let made = |run: &Run, file: &BString| run.outputs.get(file).map(|entry| (entry.node.clone(), entry.mode));
    let has_failed = |ran: &Observation| ran.run.exit != Exit::Code(0) || ran.failure.is_some();
    let differing: Vec<&BString> = first
        .outputs
        .keys()
        .chain(fresh.run.outputs.keys())
        .filter(|file| made(first, file) != made(&fresh.run, file))
        .collect();
    if differing.is_empty() && !has_failed(&fresh) {
        return Ok(Some(fresh));
    }

    // Only the unchanged world can tell what the changes did from what the command does by itself.
    let unchanged = Changes { network: changes.network, timeout: changes.timeout, ..Changes::default() };
    let as_recorded = recorded.evaluation_or_command();
    let baseline = Stage::set(workspace, recorded, &unchanged)
        .and_then(|stage| run(workspace, &Meter::new(&as_recorded, workspace)?, &stage, first, false));
    let baseline = baseline.ok().flatten().filter(|ran| !has_failed(ran));
    if has_failed(&fresh) {
        if baseline.is_some() {
            let error = meter.failure_of("with these changes, `prepare`", &fresh)?;
            return Err(stage
                .runner
                .secrets
                .mask_error(&error)
                .with_hint("--with supplies a file that the bundle lacks"));
        }
        notes.push(Notice::PrepareNotRepeated.into());
        return Ok(None);
    }
    let recorded_world = world_of(recorded)?;
    let mut kept = Vec::new();
    for file in differing {
        let entry = fresh.run.outputs.get(file).cloned().unwrap_or_else(Entry::absent);
        let was_supplied = stage.supplied.iter().any(|place| path::is_within(file, place));
        let is_by_chance = baseline.as_ref().is_some_and(|ran| made(&ran.run, file) != made(first, file));
        if is_by_chance && layer::of_file(file, &entry, &recorded_world.project) == Layer::Instance {
            let is_read = recorded_world.files.get(file).is_some_and(|entry| entry.content().is_some());
            kept.extend(is_read.then(|| path::shown(file, &recorded_world.project)));
        } else if !was_supplied {
            stage.world.put(file, entry);
        }
    }
    notes.extend(kept.into_iter().min().map(|file| Notice::PreparedByChance(file).into()));
    stage.world.mend_hard_links();
    Ok(Some(fresh))
}

/// The sandbox has only the GPUs that the cells used.
fn devices_lacked(recorded: &Bundle, stage: &Stage) -> Option<Note> {
    let devices = recorded.gaps.iter().filter(|gap| gap.is_of_prepare).filter_map(Gap::device);
    let lacked =
        devices.map(|path| Gap::of_device(path.into())).find(|gap| !stage.runner.options.gpus.answers_for(gap))?;
    Some(Notice::PreparedWithout(lacked).into())
}

/// In the stage's world without what the recorded run of `prepare` made.
fn run(
    workspace: &Workspace,
    meter: &Meter,
    stage: &Stage,
    first: &Run,
    is_traced: bool,
) -> Result<Option<Observation>> {
    let Some(job) = meter.prepare_job(&stage.world, stage.runner.time_limit) else { return Ok(None) };
    workspace.watcher.step("preparing");
    let mut world = stage.world.clone();
    first.outputs.keys().rev().for_each(|file| world.put(file, Entry::absent()));
    world.mend_hard_links();
    stage.runner.run_job(&world, &job, if is_traced { Probe::Traced } else { Probe::Plain }, 0).map(Some)
}
