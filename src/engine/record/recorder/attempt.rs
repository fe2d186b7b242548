//! One process's part in a recording with trials: its journal, and what earlier processes left there.

use std::cell::Cell;

use super::recheck::{self, Reach};
use crate::engine::record::{RecordOptions, WorldBuilder};
use crate::error::{Error, Result};
use crate::formats::spec::{self, SlurmSettings};
use crate::model::component::Key;
use crate::model::{Evaluation, Kind, Rules, Run, World, cbor};
use crate::privacy::{Overrules, Secrets};
use crate::session::journal::{Condition, Journal, Log, Machine, Note, Tally};
use crate::session::workspace::{Workspace, new_bundle};
use crate::session::{Meter, Placement};

pub struct Attempt {
    pub placement: Placement,
    pub(super) journal: Journal,
    pub(super) log: Log,
    /// What there is to go on from.
    pub(super) tally: Tally,
    /// Whether `--resume` could add to the bundle that is made now.
    pub(super) is_unfinished: Cell<bool>,
}

impl Attempt {
    /// Where it takes up earlier work, the builder gets that work's world.
    pub fn open(
        workspace: &Workspace,
        meter: &Meter,
        builder: &mut WorldBuilder,
        options: &RecordOptions,
        (rules, overrules, slurm): (&Rules, &Overrules, SlurmSettings),
    ) -> Result<Self> {
        let placement = Placement { slurm: slurm.overruled_by(&options.placement.slurm), ..options.placement.clone() };
        let condition = condition(workspace, meter.evaluation, &builder.world, options, rules, overrules)?;
        let reach = match (&placement.task, placement.on_slurm) {
            (Some(_), _) => Reach::Task,
            (None, true) => Reach::Driver,
            (None, false) => Reach::Local { in_place: options.in_place },
        };
        if placement.resume || placement.on_slurm {
            // From here on, a signal ends the wait.
            workspace.watcher.trials_started();
        }
        let (mut tally, mut world) = (Tally::new(meter.evaluation), None);
        let mut take_up = |journal: &Journal| -> Result<Vec<String>> {
            tally = Tally::new(meter.evaluation);
            for log in journal.names("log") {
                if reach != Reach::Task || !tally.is_surveyed {
                    tally.read(journal, &log)?;
                }
            }
            let Some(checkpoint) = &tally.checkpoint else { return Ok(Vec::new()) };
            let (restored, changed) = recheck::restore(workspace, meter, builder, journal, checkpoint, reach)?;
            world = changed.is_empty().then_some(restored);
            Ok(changed)
        };
        let (journal, name) = match &placement.task {
            Some(task) => {
                let journal = task.journal();
                let is_same = journal.condition()?.agrees_on(&condition, spec::FILE_NAME);
                let changed = if is_same { take_up(&journal)? } else { vec![spec::FILE_NAME.into()] };
                if !changed.is_empty() {
                    return Err(Error::new(format!("{} changed while the task was queued", changed.join(", ")))
                        .with_hint("undo the change"));
                }
                (journal, task.name.clone())
            }
            None => {
                let journal =
                    Journal::open(workspace, &builder.world.process.cwd, &condition, placement.resume, &mut take_up)?;
                let name = journal.next_name();
                (journal, name)
            }
        };
        builder.world = world.unwrap_or_else(|| std::mem::take(&mut builder.world));
        builder.other_store = placement.task.as_ref().map(|task| task.store().into());
        let log = Log::new(&journal, name, builder.secrets.clone());
        if placement.task.is_some() {
            log.begin_with(Note::Machine(Machine::here()));
        }
        Ok(Self { placement, journal, log, tally, is_unfinished: Cell::new(false) })
    }

    /// Of a single command that an earlier process has observed.
    pub fn recorded_run(&self) -> Option<Run> {
        Some(self.tally.checkpoint.as_ref()?.runs().next()?.1.clone())
    }

    /// Once the bundle is in the store. Says whether the journal stays, for `--resume`.
    pub fn close(self) -> bool {
        if !self.is_unfinished.get() {
            self.journal.finish();
        }
        self.is_unfinished.get() && self.journal.has_begun()
    }
}

/// It is taken before anything has run, so that every sitting knows the same secrets.
fn condition(
    workspace: &Workspace,
    evaluation: &Evaluation,
    world: &World,
    options: &RecordOptions,
    rules: &Rules,
    overrules: &Overrules,
) -> Result<Condition> {
    let secrets = Secrets::for_recording(overrules, world, None)?;
    if evaluation.is_matrix() {
        options.screen_spec(&secrets, &world.project);
    }
    // One login node is as good as another: it runs nothing.
    let hardware = if options.placement.on_slurm { Default::default() } else { world.hardware.clone() };
    let mut bundle = new_bundle(String::new(), Kind::Record, world.clone(), Rules::default());
    bundle.evaluation = Some(evaluation.clone());
    let mut bundle = secrets.seal(bundle, &workspace.staging)?.into_inner();
    bundle.world = bundle.world.map(|world| World { hardware, ..world });
    let mut masked = bundle.evaluation.take().unwrap_or_default();
    let mut condition = Condition::default();
    condition.set("the number of trials", cbor::encode(&masked.requirements.trials.take())?);
    if evaluation.is_matrix() {
        condition.set(spec::FILE_NAME, cbor::encode(&(&masked, rules, &overrules.withhold, &overrules.reveal))?);
    }
    condition.set("the flags", secrets.mask_text(&options.flags_that_bind()));
    condition.set("--in-place", [options.in_place.into()]);
    condition.set("--on", [options.placement.on_slurm.into()]);
    let spec = options.spec.as_ref().and_then(|file| Some(file.canonicalize().ok()?.display().to_string()));
    let spec = spec.or(evaluation.is_matrix().then(|| format!("{}/{}", world.process.cwd, spec::FILE_NAME)));
    let labels = [("name", &options.name), ("file", &options.default_name), ("spec", &Some(spec.unwrap_or_default()))];
    condition
        .labels
        .extend(labels.into_iter().filter_map(|(kind, it)| Some((kind.into(), secrets.mask_text(it.as_ref()?)))));

    for variable in bundle.withheld_components().filter(|key| matches!(key, Key::Env(_))) {
        condition.set_component(&variable, "withheld");
    }
    bundle.evaluation = evaluation.is_matrix().then_some(masked);
    for (key, component) in bundle.components()? {
        let value = if matches!(key, Key::Hardware(_)) { component.summary } else { component.digest.to_string() };
        condition.set_component(&key, &value);
    }
    Ok(condition)
}
