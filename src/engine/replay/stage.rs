//! A recorded world with the reviewer's changes, ready to run.

use std::sync::Arc;
use std::time::Duration;

use bstr::BString;

use super::{ReplayOptions, changes};
use crate::capture::files::Files;
use crate::capture::secrets::Secrets;
use crate::capture::{hardware, packages};
use crate::engine::runner::{Ran, Runner};
use crate::engine::workspace::{Workspace, new_bundle, world_of};
use crate::error::{Error, Result};
use crate::model::{Bundle, Entry, Gap, Kind, Node, Tree, World, path};
use crate::run::{Base, SandboxOptions, host};
use crate::store::Found;

pub struct Stage {
    pub runner: Runner,
    /// It holds the secrets that were supplied, and is never stored as it is.
    pub world: World,
    /// Paths given to `--with` that the recording does not know.
    pub unknown: Vec<String>,
    secret_files: Vec<BString>,
    takes_host_software: bool,
}

impl Stage {
    pub fn set(workspace: &Workspace, recorded: &Bundle, options: &ReplayOptions) -> Result<Self> {
        let recorded_world = world_of(recorded)?;
        if let Some(arch) =
            recorded_world.hardware.get("arch").filter(|arch| *arch != std::env::consts::ARCH && !options.host)
        {
            return Err(
                Error::new(format!("the bundle was recorded on {arch}")).with_hint("try --host, or such a machine")
            );
        }
        let (mut world, mut binds) =
            if options.host { host::adopt(recorded_world) } else { (recorded_world.clone(), Vec::new()) };
        workspace.watcher.step("unpacking");
        let base = Base::unpack(&world, &workspace.store, &workspace.staging)?;
        let secrets = Arc::new(Secrets::for_replay(&recorded.withheld, recorded_world));
        let supplied = changes::apply(&mut world, options, &secrets, &workspace.staging)?;
        if options.network {
            binds.extend(changes::resolver_files(&binds));
        }
        let longest = recorded.runs.iter().map(|run| run.usage.time).fold(0.0, f64::max);
        let time_limit =
            options.timeout.or(Duration::try_from_secs_f64(60.0 + 50.0 * longest).ok()).unwrap_or(Duration::MAX);
        let sandbox = SandboxOptions { network: options.network, binds, ..SandboxOptions::default() };
        let runner = Runner { base, options: sandbox, time_limit, staging: workspace.staging.clone(), secrets };
        Ok(Self {
            runner,
            world,
            unknown: supplied.unknown,
            secret_files: supplied.secret_files,
            takes_host_software: options.host,
        })
    }

    /// The replay as a bundle of its own, sealed but not yet kept.
    pub fn bundle(&self, workspace: &Workspace, parent: &Found, ran: &Ran) -> Result<Bundle> {
        let mut world = self.world.clone();
        let mut gaps = parent.bundle.gaps.clone();
        if let Some(trace) = ran.trace.as_ref().filter(|_| self.takes_host_software) {
            gaps = self.take_in(&mut world, trace, workspace);
        }
        world.hardware = hardware_used(&world);
        for path in &self.secret_files {
            world.files.entry(path.clone()).and_modify(|entry| entry.node = Node::Withheld);
        }
        let withheld = self.runner.secrets.seal(&mut world, &mut [], &mut gaps, &workspace.staging)?;
        let mut bundle = new_bundle(parent.bundle.name.clone(), Kind::Replay, world, parent.bundle.rules.clone());
        (bundle.parents, bundle.runs, bundle.gaps, bundle.withheld) =
            (vec![parent.id], vec![ran.run.clone()], gaps, withheld);
        Ok(bundle)
    }

    /// Adds what a traced run took from this machine, and returns the gaps of that trace.
    fn take_in(&self, world: &mut World, trace: &Files, workspace: &Workspace) -> Vec<Gap> {
        let is_shared =
            |path: &BString| self.runner.options.binds.iter().any(|bind| path::is_within(path, &bind.target));
        let is_new = |path: &BString, entry: &Entry| {
            let above_is_kept = path::parent(path).is_none_or(|dir| trace.inputs.contains_key(dir));
            is_shared(path) || !world.files.contains_key(path) && (entry.is_dir() || !entry.exists()) && above_is_kept
        };
        let mut taken: Tree = trace
            .inputs
            .iter()
            .filter(|(path, entry)| is_new(path, entry))
            .map(|(path, entry)| (path.clone(), entry.clone()))
            .collect();
        let (packages, gaps) = packages::attribute(&mut taken, &workspace.store.cache_dir().join("packages"));
        world.files.retain(|path, _| !is_shared(path));
        world.files.extend(taken);
        world.packages.extend(packages);
        // The links that stood in for this machine's system folders count only if the run used them.
        let is_unused_link = |path: &BString, entry: &Entry| {
            matches!(entry.node, Node::Link(_))
                && !trace.inputs.contains_key(path)
                && !path::is_within(path, &world.project)
        };
        world.files.retain(|path, entry| !is_unused_link(path, entry));
        world.mend_hard_links();
        gaps.into_iter().chain(trace.gaps.iter().cloned()).collect()
    }
}

/// This machine, held to no more CPUs than the world asks for.
fn hardware_used(world: &World) -> crate::model::Hardware {
    let mut here = hardware::fingerprint();
    let number = |text: &String| text.parse::<usize>().ok();
    if let Some(most) = world.hardware.get("cpu:affinity").and_then(number) {
        for name in ["cpu:affinity", "cpu:count"] {
            here.entry(name.into())
                .and_modify(|count| *count = number(count).map_or(most, |count| count.min(most)).max(1).to_string());
        }
    }
    here
}
