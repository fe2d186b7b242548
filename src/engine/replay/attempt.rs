//! The journal of a replay's trials, and the trials that earlier processes left in it.

use std::borrow::Cow;

use super::{Replay, ReplayOptions};
use crate::error::Result;
use crate::model::component::Key;
use crate::model::{Bundle, Digest, Evaluation, Hardware, MACHINE, Sample, SampleKind, cbor, path, same_machine_kind};
use crate::privacy::Secrets;
use crate::session::Slot;
use crate::session::journal::{Condition, Journal, Log, Machine, Note, Tally, refusal};
use crate::session::workspace::Workspace;

pub struct Attempt {
    pub journal: Journal,
    pub log: Log,
    tally: Tally,
    /// On a cluster, this node's place among the tally's machines.
    here: Option<u32>,
}

impl Attempt {
    /// A task that runs a share needs no other task's trials.
    pub fn open(replay: &Replay, wants_trials: bool) -> Result<Self> {
        let Replay { workspace, options, meter, setting, stage, .. } = replay;
        let (world, mut tally) = (differences(replay), Tally::new(meter.evaluation));
        let mut take_up = |journal: &Journal| {
            tally = Tally::new(meter.evaluation);
            for log in journal.names("log") {
                if wants_trials || tally.conditions.is_empty() {
                    tally.read(journal, &log)?;
                }
            }
            Ok(tally.conditions.iter().map(|it| it.changes(&world)).find(|it| !it.is_empty()).unwrap_or_default())
        };
        let (journal, name) = match &options.placement.task {
            Some(task) => match take_up(&task.journal())? {
                changed if changed.is_empty() => (task.journal(), task.name.clone()),
                changed => return Err(refusal(&changed, task.journal().folder())),
            },
            None => {
                let journal = open_journal(workspace, replay.replayed.parents[0], setting.recorded, options, take_up)?;
                let name = journal.next_name();
                (journal, name)
            }
        };
        let log = Log::new(&journal, name, stage.runner.secrets.clone());
        log.begin_with(Note::Condition(world));
        let machine = options.placement.task.as_ref().map(|_| Machine::here());
        if let Some(machine) = &machine {
            log.begin_with(Note::Machine(machine.clone()));
        }
        Ok(Self { here: machine.map(|machine| tally.index_of(machine)), journal, log, tally })
    }

    /// The journal has no outputs, so a trial whose outputs are judged is run again.
    pub fn earlier_samples(&self, needs_outputs: impl Fn(Slot) -> bool) -> Vec<Sample> {
        let mut samples = self.tally.usable_on(self.here);
        samples.retain(|sample| sample.kind == SampleKind::Calibration || !needs_outputs(Slot::of(sample)));
        samples
    }

    /// Whether every machine that ran or runs a trial is of the kind that the recording's were.
    pub fn is_on_like_machines(&self, Replay { setting, .. }: &Replay) -> bool {
        let recorded = setting.recorded.evaluation.iter().flat_map(|evaluation| &evaluation.machines);
        let own = self.tally.machines.first().into_iter().flat_map(|first| {
            // The sandbox may hold a run to fewer CPUs than its node has, so nodes are compared with each other.
            self.tally.machines.iter().map(|machine| (&first.hardware, &machine.hardware))
        });
        let others = recorded.chain([&setting.recorded_world.hardware]).map(|hardware| (hardware, setting.here));
        own.chain(others).all(|(one, other)| same_machine_kind(one, other))
    }

    pub fn machines(&self, recorded: &Bundle) -> Vec<Hardware> {
        self.tally.fingerprints(recorded.withheld.iter().any(|name| name == MACHINE))
    }

    /// Names the machine of each sample, counting from `first`.
    pub fn place<'s>(&self, samples: &'s [Sample], first: usize) -> Cow<'s, [Sample]> {
        let Some(here) = self.here else { return Cow::Borrowed(samples) };
        let placed = |it: &Sample| Sample { machine: Some(first as u32 + it.machine.unwrap_or(here)), ..it.clone() };
        samples.iter().map(placed).collect()
    }

    /// The evaluation with this replay's machines after the recorded ones.
    pub fn with_machines(&self, Replay { meter, setting, .. }: &Replay) -> Evaluation {
        let machines = [meter.evaluation.machines.clone(), self.machines(setting.recorded)].concat();
        Evaluation { machines, ..meter.evaluation.clone() }
    }
}

pub fn open_journal(
    workspace: &Workspace,
    id: Digest,
    recorded: &Bundle,
    options: &ReplayOptions,
    changes: impl FnMut(&Journal) -> Result<Vec<String>>,
) -> Result<Journal> {
    let (secrets, mut condition) = (Secrets::for_replay(recorded), Condition::default());
    for (name, value) in &options.env {
        secrets.supply_variable(path::of(name), path::of(value));
        let is_withheld = recorded.withholds(&Key::variable(name));
        let given = secrets.mask_text(&format!("{}={}", name.display(), value.display()));
        condition.set(Key::variable(name).to_string(), if is_withheld { "" } else { &given });
    }
    condition.set("--with", Digest::of_parts(options.with.iter().map(|(place, _)| path::of(place))).0);
    condition.set("--on", [options.placement.on_slurm.into()]);
    // More rounds, or more time for them, change no trial.
    let ReplayOptions { host, cpus, network, timeout, quick, seed, .. } = options;
    condition.set("the flags", cbor::encode(&(host, cpus, network, timeout, quick, seed))?);
    condition.set("--fresh", [options.fresh.into()]);
    condition.set("what is judged", cbor::encode(&options.choices())?);
    Journal::open(workspace, &id.0, &condition, options.placement.resume, changes)
}

/// How the world differs from the recorded one, but for what comes out differently each time or on each node.
fn differences(Replay { options, comparison, replayed, setting, .. }: &Replay) -> Condition {
    let is_prepared = |file: &[u8]| {
        let file = path::absolute(&setting.recorded_world.project, file);
        replayed.prepare_run().is_some_and(|run| run.outputs.contains_key(&file))
    };
    let mut condition = Condition::default();
    for difference in &comparison.differences {
        match &difference.key {
            Key::File(file) if is_prepared(file) => {}
            Key::Hardware(_) if options.placement.on_slurm => {}
            key if options.placement.on_slurm && options.takes_other_software() && !matches!(key, Key::Arg(_)) => {}
            key => condition.set_component(key, difference.b.as_deref().unwrap_or_default()),
        }
    }
    for (place, _) in &options.with {
        // So that a file which is given as recorded one time, and changed the next, is seen.
        let name = Key::File(path::of(place).into()).to_string();
        let given = comparison.differences.iter().find(|difference| difference.key.to_string() == name);
        if given.is_none() {
            condition.set(name, "");
        }
    }
    condition
}
