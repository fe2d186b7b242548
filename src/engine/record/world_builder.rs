//! One world from many runs on this machine: each path as the first run to use it found it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::os::fd::AsFd;
use std::sync::Arc;

use bstr::BString;
use rustix::fs::OFlags;

use super::ground::Ground;
use crate::error::{Context, Error, Result};
use crate::linux::gateway::{Gateway, Trust};
use crate::linux::host::packages;
use crate::linux::observe::Observer;
use crate::linux::observe::files::{AccessLog, Copier, Files};
use crate::linux::observe::streams::StreamHooks;
use crate::linux::observe::view::Identity;
use crate::linux::tracer::Tracee;
use crate::model::http::{Asker, Traffic};
use crate::model::thin::LargeFiles;
use crate::model::{Bundle, Entry, Gap, GapKind, Kind, Node, Process, Rules, Run, Tree, World, path};
use crate::privacy::{Secrets, git};
use crate::session::execution::Site;
use crate::session::runner::{Job, Observation, Probe};
use crate::session::workspace::{Workspace, new_bundle};

pub struct WorldBuilder<'a> {
    /// The state from which every trial starts. It still holds its secrets.
    pub world: World,
    pub gaps: BTreeSet<Gap>,
    pub secrets: Arc<Secrets>,
    /// Names that sealing the world would not give.
    pub withheld: Vec<String>,
    /// The inputs to hold by digest only.
    pub large: LargeFiles,
    /// Those by which the trials' requests are not matched.
    pub ignored_fields: Vec<String>,
    /// In a task with a store of its own: the user's, which is never captured.
    pub other_store: Option<std::path::PathBuf>,
    /// Output of the recorded command that did not arrive where it was sent.
    pub lost_output: Option<Error>,
    /// The nodes of a cluster have found them, and this machine may have others.
    pub has_packages: bool,
    pub ground: Ground,
    workspace: &'a Workspace,
    /// The paths that are no longer as in the starting state.
    changed: BTreeSet<BString>,
}

impl<'a> WorldBuilder<'a> {
    pub fn new(workspace: &'a Workspace, world: World, gaps: Vec<Gap>, secrets: Arc<Secrets>) -> Self {
        Self {
            world,
            gaps: gaps.into_iter().collect(),
            secrets,
            withheld: Vec::new(),
            large: LargeFiles::default(),
            ignored_fields: Vec::new(),
            other_store: None,
            lost_output: None,
            has_packages: false,
            ground: Ground::default(),
            workspace,
            changed: BTreeSet::new(),
        }
    }

    pub fn access_log(&self) -> Result<AccessLog> {
        let (view, staging) = (Arc::new(self.ground.view()?), self.workspace.staging.clone());
        let store = path::of(self.other_store.as_deref().unwrap_or(self.workspace.store.root())).into();
        Ok(AccessLog::new(
            Copier { view, staging, secrets: self.secrets.clone() },
            self.world.project.clone(),
            Some(store),
            None,
        )
        .with_large_files(self.large.clone()))
    }

    /// The secrets in a job's command lines and environment.
    pub fn learn(&self, job: &Job) {
        let lines = job.server.iter().flat_map(|server| server.ready.iter().chain([&server.serve]));
        for args in lines.chain([&job.process.args]) {
            self.secrets.learn_process(&Process { args: args.clone(), ..job.process.clone() });
        }
    }

    /// So that its outputs can be compared with those of runs in a sandbox.
    pub fn mask(&self, run: &mut Run) -> Result<()> {
        self.secrets.mask_run(run, &self.world.process, &self.workspace.staging)
    }

    /// All that is known so far, with its packages, as a bundle that is still to be sealed.
    pub fn bundle(&self, runs: Vec<Run>) -> Bundle {
        let (mut world, mut gaps) = (self.world.clone(), Vec::from_iter(self.gaps.iter().cloned()));
        if !self.has_packages {
            let cache = self.workspace.store.cache_dir().join("packages");
            let (packages, lacking) = packages::attribute(&mut world.files, &self.ground.places(&self.world), &cache);
            world.packages = packages;
            gaps.extend(lacking);
        }
        world.mend_hard_links();
        let empty = new_bundle(String::new(), Kind::Record, world, Rules::default());
        Bundle { runs, gaps, withheld: self.withheld.clone(), ..empty }
    }

    /// To the real servers, if the world keeps its exchanges.
    pub fn gateway(&self, asker: Asker) -> Result<Option<Gateway>> {
        let World { http, process, .. } = &self.world;
        let trust = Trust::Below(self.ground.shared_folder());
        http.as_ref().map(|it| Gateway::live(process, asker, &it.spared, trust, &self.workspace.staging)).transpose()
    }

    /// A command that is traced again keeps the replies on which its recorded results rest.
    pub fn add_traffic(&mut self, mut new: Traffic, asker: Asker) -> Result<()> {
        self.secrets.learn_traffic(&new, &self.workspace.staging)?;
        if let Some(traffic) = self.world.http.as_mut().filter(|traffic| !traffic.has_asked(asker)) {
            if traffic.exchanges.is_empty() {
                traffic.trust = std::mem::take(&mut new.trust);
            }
            traffic.extend(new);
        }
        Ok(())
    }

    /// Runs a job on the real file system. Its secrets are not masked.
    fn execute(&self, job: &Job, observer: Option<Observer>) -> Result<Observation> {
        self.learn(job);
        let (supervisor, root, staging) =
            (self.ground.supervisor()?, self.ground.device_root()?, &self.workspace.staging);
        let site = Site {
            supervisor: &supervisor,
            layout: self.ground.layout(),
            root: root.as_fd(),
            scratch: &std::env::temp_dir(),
            cpus: None,
            space: None,
            view: None,
            gateway: if observer.is_some() { self.gateway(job.answering.asker)? } else { None },
            recording: Some(self.secrets.clone()),
            staging,
        };
        site.execute(job, if observer.is_some() { Probe::Traced } else { Probe::Plain }, observer)
    }

    fn execute_traced(&mut self, job: &Job) -> Result<(Observation, Tree, Vec<Gap>)> {
        let mut ran = self.execute(job, Some(Observer::new(self.access_log()?, StreamHooks::default())))?;
        self.add_traffic(std::mem::take(&mut ran.passed.traffic), job.answering.asker)?;
        let trace = ran.trace.as_mut().ok_or_else(|| Error::new("the run was not traced"))?;
        let Files { inputs, outputs, gaps, .. } = trace;
        ran.run.outputs = std::mem::take(outputs);
        // Here only evarc sends signals, and it ends what a command leaves behind.
        let gaps =
            gaps.iter().filter(|gap| !matches!(gap.kind, GapKind::Interrupted | GapKind::Daemon)).cloned().collect();
        let inputs = std::mem::take(inputs);
        Ok((ran, inputs, gaps))
    }

    /// What the job leaves behind becomes part of the starting state.
    pub fn prepare(&mut self, job: &Job) -> Result<Observation> {
        let (mut ran, mut inputs, gaps) = self.execute_traced(job)?;
        // Trials must not be refused for want of credentials that only a download needed.
        for (file, entry) in inputs.iter_mut().filter(|(_, entry)| entry.node == Node::Withheld) {
            self.withheld.push(path::component_name(file, &self.world.project));
            entry.node = Node::Outline(0);
        }
        self.merge(inputs);
        self.gaps.extend(gaps.into_iter().map(Gap::of_prepare));
        for (path, entry) in &ran.run.outputs {
            // Its content comes in when a cell reads it, and is screened for secrets then.
            let node = entry.content().map_or(entry.node.clone(), |content| Node::Outline(content.size));
            self.world.put(path, Entry { node, ..entry.clone() });
        }
        self.mask(&mut ran.run)?;
        Ok(ran)
    }

    /// Also says whether it started from the starting state, as far as it looked.
    pub fn trace(&mut self, job: &Job) -> Result<(Observation, bool)> {
        let (mut ran, inputs, gaps) = self.execute_traced(job)?;
        let is_clean = self.merge(inputs);
        self.gaps.extend(gaps);
        self.note_changes(&ran.run.outputs);
        self.mask(&mut ran.run)?;
        Ok((ran, is_clean))
    }

    pub fn note_changes(&mut self, outputs: &Tree) {
        self.changed.extend(outputs.keys().cloned());
    }

    /// Untraced, on the real file system as it is now.
    pub fn run_in_place(&self, job: &Job) -> Result<Observation> {
        let state = |file: &BString| rustix::fs::stat(file.as_slice()).ok().map(|stat| Identity::of(&stat));
        let states =
            || BTreeMap::from_iter(with_contents(&job.result_files).into_iter().map(|it| (it.clone(), state(&it))));
        let (before, mut ran) = (states(), self.execute(job, None)?);
        for (file, after) in &states() {
            if before.get(file) != Some(after) && path::as_path(file).is_file() {
                let content = self.workspace.staging.put_file(&File::open(path::as_path(file))?)?;
                ran.run.outputs.insert(file.clone(), Entry::new(Node::File(content), 0o644, ran.run.started));
            }
        }
        self.mask(&mut ran.run)?;
        Ok(ran)
    }

    /// Takes from this machine what a run in a sandbox wanted. Says whether a run could tell the difference.
    pub fn fetch(&mut self, wanted: &BTreeSet<BString>) -> Result<bool> {
        let (mut access_log, this_process) = (self.access_log()?, Tracee(std::process::id() as i32));
        for path in wanted {
            access_log.open(this_process, path, libc::O_RDONLY, None);
            access_log.list(this_process, path);
        }
        let present = |files: &Tree| files.values().filter(|entry| entry.exists()).cloned().collect::<Vec<_>>();
        let before = present(&self.world.files);
        self.merge(access_log.settle()?.inputs);
        Ok(present(&self.world.files) != before)
    }

    /// Says whether the run saw nothing of what earlier ones changed.
    fn merge(&mut self, inputs: Tree) -> bool {
        let mut is_clean = true;
        for (path, entry) in inputs {
            if self.changed.contains(&path) {
                is_clean &= matches!(entry.node, Node::Outline(_) | Node::Dir);
            }
            if path::parent(&path).is_some_and(|dir| self.world.files.get(dir).is_some_and(|dir| !dir.is_dir()))
                || entry.exists() && path::parent(&path).is_some_and(|dir| !self.world.files.contains_key(dir))
            {
                continue;
            }
            if self.changed.contains(&path) {
                self.world.files.entry(path).or_insert_with(Entry::absent);
                continue;
            }
            let listed = entry.order.iter().flatten().map(|listed| path::join(&path, &listed.0));
            for made in listed.filter(|name| self.changed.contains(name)) {
                is_clean &= self.world.files.entry(made).or_insert_with(Entry::absent).exists();
            }
            let known = self.world.files.entry(path).or_insert_with(|| entry.clone());
            if matches!(
                (&known.node, &entry.node),
                (Node::Outline(_), Node::File(_) | Node::Sparse(_) | Node::Withheld)
            ) {
                (known.node, known.mtime) = (entry.node, entry.mtime);
            }
            if known.is_dir() {
                known.order = known.order.take().or(entry.order);
            }
            known.digest_only = known.digest_only.max(entry.digest_only).filter(|_| known.content().is_some());
            known.denied |= entry.denied;
            known.moved |= entry.moved;
        }
        self.world.mend_hard_links();
        is_clean
    }

    /// The world with the content of its withheld files, for the author's own trials.
    pub fn world_with_secrets(&self) -> Result<World> {
        let (mut world, view) = (self.world.clone(), self.ground.view()?);
        for (file, entry) in world.files.iter_mut().filter(|(_, entry)| entry.node == Node::Withheld) {
            let name = path::shown(file, &self.world.project);
            if self.changed.contains(file) {
                return Err(Error::new(format!(
                    "the run changed the withheld file {name}, so its first content is gone"
                )));
            }
            let content =
                view.open(file, OFlags::RDONLY).with_context(|| format!("cannot read the withheld file {name}"))?;
            entry.node = self.workspace.staging.put_node(&content)?;
        }
        git::trust_indexes(&mut world, |file| self.changed.contains(file), &self.workspace.staging)?;
        Ok(world)
    }
}

/// These paths, and all that lies below those that are folders.
fn with_contents(paths: &[BString]) -> Vec<BString> {
    let (mut all, mut ahead) = (paths.to_vec(), paths.to_vec());
    while let Some(folder) = ahead.pop() {
        for entry in std::fs::read_dir(path::as_path(&folder)).into_iter().flatten().flatten() {
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_folder { &mut ahead } else { &mut all }.push(path::of(&entry.path()).into());
        }
    }
    all
}
