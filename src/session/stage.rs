//! A recorded world with the reviewer's changes, ready to run.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use bstr::BString;

use super::runner::{Job, Observation, Probe, Runner, usable_cpus, usual_time_limit};
use super::workspace::{Workspace, new_bundle, world_of};
use super::{Meter, Slot, Variant, changes, image, supply, thin};
use crate::error::Result;
use crate::linux::emulator::Emulator;
use crate::linux::host::hardware;
use crate::linux::host::packages::{self, Places};
use crate::linux::observe::files::Files;
use crate::linux::sandbox::rootfs::Rootfs;
use crate::linux::sandbox::{Mode, SandboxOptions, clear_outputs, host};
use crate::model::component::Key;
use crate::model::fact;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{
    Bundle, Entry, Evaluation, Gap, GapKind, Hardware, Image, Kind, Node, Sample, Tree, World, layer, path,
};
use crate::privacy::Secrets;
use crate::session::Changes;
use crate::store::Found;
use crate::sync::locked;

const EMULATED_SLOWER: f64 = 10.0;

pub struct Stage {
    pub runner: Runner,
    /// It holds the secrets that were supplied, and is never stored as it is.
    pub world: World,
    /// Where its cells are started in another way than the session's own.
    pub evaluation: Option<Evaluation>,
    /// What `--with` has put into it.
    pub given: Vec<supply::Given>,
    /// The variables whose time zone or locale neither the bundle nor this machine has.
    pub cannot_apply: Vec<Key>,
    /// The places that were given from outside, and that `prepare` must leave as they are.
    pub supplied: Vec<BString>,
    /// A `--with` that only says where the recorded content is changes nothing.
    pub is_changed: bool,
    secret_files: Vec<BString>,
    pub takes_host_software: bool,
    /// Where that is an image's.
    rootfs: Option<Rootfs>,
}

impl Stage {
    pub fn set(workspace: &Workspace, recorded: &Bundle, changes: &Changes) -> Result<Self> {
        let recorded_world = world_of(recorded)?;
        let architecture = recorded_world.hardware.get(fact::ARCH).filter(|_| !changes.host);
        let emulator = architecture.map(|it| Emulator::of(it)).transpose()?.flatten();
        let (rootfs, image) = changes.image.as_ref().map(|typed| image::open(workspace, typed)).transpose()?.unzip();
        let (mut world, mut binds) = if changes.host {
            host::adopt(recorded_world, rootfs.as_ref())
        } else {
            (recorded_world.clone(), Vec::new())
        };
        if changes.host {
            // The recorded entry point is part of the command, and stays.
            let entry_point = world.behind_entry_point(Vec::new());
            world.image = image.map(|image| Image { entry_point, ..image });
        }
        thin::complete(workspace, &world, &changes.with, |_| true)?;
        if !changes.asks_servers {
            thin::complete_downloads(workspace, recorded, &changes.with)?;
        }
        workspace.watcher.step("unpacking");
        if workspace.is_isolated_by(Mode::Container) {
            clear_outputs(&world, &recorded.runs);
        }
        let longest = recorded.runs.iter().map(|run| run.usage.time).fold(0.0, f64::max);
        let longest = if emulator.is_some() { EMULATED_SLOWER * longest } else { longest };
        let time_limit = changes.timeout.unwrap_or(usual_time_limit(longest));
        let mut runner = Runner::new(workspace, world.clone(), Arc::new(Secrets::for_replay(recorded)), time_limit)?;
        let (support, cannot_apply) =
            if changes.host { Default::default() } else { supply::for_settings(&changes.env, &world) };
        let mut variant = Variant::of(&runner, Cow::Owned(world));
        variant.edit(&support, None)?;
        let supplied = variant.edit(&changes.edits(recorded), None)?;
        let world = variant.world.into_owned();
        if changes.network {
            binds.extend(changes::resolver_files(&binds));
        }
        // A real server would take a made-up token for an attack.
        if !changes.network || world.http.is_some() && !changes.asks_servers {
            runner.dummies = recorded.withheld_components().filter_map(Key::variable_name).collect();
        }
        (runner.answering.is_live, runner.answering.ignored) =
            (changes.asks_servers, recorded.rules.ignore_fields.clone());
        let is_rewritten = |(file, entry): &(&BString, &Entry)| {
            entry.content().is_some() && recorded_world.files.get(*file).is_some_and(|old| old.mtime == entry.mtime)
        };
        let rewritten = recorded
            .runs
            .iter()
            .flat_map(|run| &run.outputs)
            .filter(is_rewritten)
            .map(|(file, _)| file.clone())
            .collect();
        binds.extend(emulator.iter().flat_map(|emulator| emulator.binds.clone()));
        runner.emulator = emulator.map(Arc::new);
        let options = SandboxOptions { network: changes.network, binds, rewritten, ..SandboxOptions::default() };
        runner.options = options.with_gpus(&recorded.gaps, &world);
        warn(workspace, &runner.options, &recorded.gaps)?;
        Ok(Self {
            is_changed: changes.alter_settings() || supplied.has_news,
            runner,
            world,
            evaluation: None,
            cannot_apply,
            supplied: supplied.given.iter().map(|given| given.place.clone()).collect(),
            given: supplied.given,
            secret_files: supplied.secret_files,
            takes_host_software: changes.host,
            rootfs,
        })
    }

    /// Its world as it is.
    pub fn variant(&self) -> Variant<'_> {
        Variant { evaluation: self.evaluation.clone(), ..Variant::of(&self.runner, Cow::Borrowed(&self.world)) }
    }

    pub fn job(&self, meter: &Meter, slot: Slot) -> Job {
        meter.job(&self.world, slot, self.runner.time_limit)
    }

    pub fn trial(&self, meter: &Meter, slot: Slot) -> Result<Sample> {
        let own = self.evaluation.as_ref().map(|evaluation| Meter::new(evaluation, meter.workspace)).transpose()?;
        let meter = own.as_ref().unwrap_or(meter);
        let job = Job { keeps_outputs: false, ..self.job(meter, slot) };
        let ran = self.runner.run_job(&self.world, &job, Probe::Plain, 0)?;
        Ok(meter.measure(&self.world, slot, &ran)?.sample)
    }

    /// What the recorded run used and trials here would lack, so that they would time something else.
    pub fn obstacles(&self, recorded: &Bundle) -> Vec<String> {
        let files = self.world.files.iter().filter(|(_, entry)| entry.node == Node::Withheld);
        let name = |file: &BString| path::shown(file, &self.world.project);
        let files = files.map(|(file, _)| format!("read the withheld file {}", name(file)));
        out_of_reach(&recorded.gaps, &self.runner.options).chain(files).collect()
    }

    /// The replay as a bundle of its own, without its secrets and not yet kept.
    pub fn bundle(&self, workspace: &Workspace, parent: &Found, runs: &[&Observation]) -> Result<Bundle> {
        let mut world = self.world.clone();
        let mut gaps = parent.bundle.gaps.clone();
        if self.takes_host_software {
            let traces = || runs.iter().filter_map(|ran| ran.trace.as_ref());
            gaps = self.take_in(&mut world, &used_by(traces()), workspace);
            gaps.extend(traces().flat_map(|trace| &trace.gaps).cloned().collect::<BTreeSet<_>>());
        }
        (world.hardware, world.chance) = (hardware_used(&world, self.runner.emulator.as_deref()), Default::default());
        for path in &self.secret_files {
            world.files.entry(path.clone()).and_modify(|entry| entry.node = Node::Withheld);
        }
        let mut bundle = new_bundle(parent.bundle.name.clone(), Kind::Replay, world, parent.bundle.rules.clone());
        (bundle.parents, bundle.runs, bundle.gaps) =
            (vec![parent.id], runs.iter().map(|ran| ran.run.clone()).collect(), gaps);
        bundle.evaluation = parent.bundle.evaluation.clone();
        if bundle.prepare_run().is_none() {
            bundle.runs.splice(..0, parent.bundle.prepare_run().cloned());
        }
        Ok(self.runner.secrets.seal(bundle, &workspace.staging)?.into_inner())
    }

    /// Adds what traced runs took from this machine, and returns the gaps in its packages.
    fn take_in(&self, world: &mut World, used: &Tree, workspace: &Workspace) -> Vec<Gap> {
        let is_shared =
            |path: &BString| self.runner.options.binds.iter().any(|bind| path::is_within(path, &bind.target));
        let is_new = |path: &BString, entry: &Entry| {
            let above_is_kept = path::parent(path).is_none_or(|dir| used.contains_key(dir));
            is_shared(path) || !world.files.contains_key(path) && (entry.is_dir() || !entry.exists()) && above_is_kept
        };
        let mut taken: Tree = used
            .iter()
            .filter(|(path, entry)| is_new(path, entry))
            .map(|(path, entry)| (path.clone(), entry.clone()))
            .collect();
        let root = self.rootfs.as_ref().map_or("/".as_ref(), Rootfs::folder);
        let places = Places { root, ..Places::of(&self.world) };
        let (packages, gaps) = packages::attribute(&mut taken, &places, &workspace.store.cache_dir().join("packages"));
        // An environment inside the project stays, and may have been passed over for the reader's own.
        let is_passed_over = |path: &BString, entry: &Entry| {
            let is_installed = entry.package.is_some() || layer::is_software(path, &world.project);
            is_installed && path::is_within(path, &world.project) && !used.contains_key(path)
        };
        world.files.retain(|path, entry| !is_shared(path) && !is_passed_over(path, entry));
        world.files.extend(taken);
        // A folder that its author lacked may be here, above what was shared.
        let existing = world.files.iter().filter(|(_, entry)| entry.exists());
        let above: BTreeSet<BString> = existing.flat_map(|(file, _)| path::ancestors(file)).map(Into::into).collect();
        for dir in above {
            if !world.files.get(&dir).is_some_and(Entry::exists) {
                world.files.insert(dir, Entry::new(Node::Dir, 0o755, 0));
            }
        }
        let owners: BTreeSet<_> = world.files.values().filter_map(|entry| entry.package.as_ref()).collect();
        world.packages.retain(|name, _| owners.contains(name));
        world.packages.extend(packages);
        // The links that stood in for this machine's system folders count only if the run used them.
        let is_unused_link = |path: &BString, entry: &Entry| {
            matches!(entry.node, Node::Link(_)) && !used.contains_key(path) && !path::is_within(path, &world.project)
        };
        world.files.retain(|path, entry| !is_unused_link(path, entry));
        world.mend_hard_links();
        gaps
    }
}

/// Before anything runs, and once however many stages are set.
fn warn(workspace: &Workspace, sandbox: &SandboxOptions, gaps: &[Gap]) -> Result<()> {
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let lacks = sandbox.gpus.lacks.iter().map(|lack| format!("running without a GPU: the recorded command {lack}"));
    let is_new = |warning: &String| locked(&GIVEN).insert(warning.clone());
    let peer = gaps.iter().find(|gap| gap.kind == GapKind::Network && !gap.is_of_prepare && !sandbox.network);
    let peer = peer.map(|gap| Note::from(Notice::PeerOutOfReach(gap.clone())).to_string());
    let warnings = workspace.machine.isolation()?.warning().into_iter().chain(lacks).chain(peer);
    warnings.filter(is_new).for_each(|warning| workspace.watcher.remark(&warning));
    Ok(())
}

/// Of each path, the most that any run learnt.
fn used_by<'a>(traces: impl Iterator<Item = &'a Files>) -> Tree {
    let mut used = Tree::new();
    for (path, entry) in traces.flat_map(|trace| &trace.inputs) {
        if entry.content().is_some() || entry.order.is_some() || !used.contains_key(path) {
            used.insert(path.clone(), entry.clone());
        }
    }
    used
}

/// This machine, held to no more CPUs than the world asks for.
fn hardware_used(world: &World, emulator: Option<&Emulator>) -> Hardware {
    let mut here = hardware::fingerprint();
    if let Some(Emulator { name, architecture, .. }) = emulator {
        // The programs saw the emulator's processor, and need it again.
        here.remove(fact::CPU_FEATURES);
        here.extend([(fact::ARCH.into(), architecture.to_string()), (fact::EMULATOR.into(), name.clone())]);
    }
    let number = |text: &String| text.parse::<usize>().ok();
    if let Some(most) = usable_cpus(&world.hardware) {
        for name in [fact::AFFINITY, fact::CPU_COUNT] {
            here.entry(name.into())
                .and_modify(|count| *count = number(count).map_or(most, |count| count.min(most)).max(1).to_string());
        }
    }
    here.extend(world.hardware.get_key_value(fact::CPUS_SHOWN).map(|(name, count)| (name.clone(), count.clone())));
    here
}

/// The devices and network peers without which trials would time something else.
pub fn out_of_reach(gaps: &[Gap], sandbox: &SandboxOptions) -> impl Iterator<Item = String> {
    let is_needed = move |gap: &&Gap| {
        (gap.kind == GapKind::Device && !sandbox.gpus.answers_for(gap)
            || gap.kind == GapKind::Network && !sandbox.network)
            && !gap.is_of_prepare
    };
    gaps.iter().filter(is_needed).map(Gap::to_string).chain(sandbox.gpus.lacks.iter().cloned())
}
