//! A run's job arrays. Each is a job in Slurm, and a file of the journal from which its tasks learn their work.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::io::ErrorKind;
use std::path::PathBuf;

use super::client::{Limits, Script, Slurm, State, Submitted};
use super::{Placement, Work};
use crate::error::{Context, Result};
use crate::session::Watcher;
use crate::session::journal::Journal;

pub struct Batches<'a> {
    placement: &'a Placement,
    journal: &'a Journal,
    watcher: &'a dyn Watcher,
    program: PathBuf,
    working_folder: PathBuf,
    /// Those that the user has been told.
    hindrances: BTreeSet<String>,
    clusters: RefCell<BTreeSet<String>>,
}

impl<'a> Batches<'a> {
    pub fn new(journal: &'a Journal, placement: &'a Placement, watcher: &'a dyn Watcher) -> Result<Self> {
        let program = std::env::current_exe().context("cannot tell where evarc is")?;
        let working_folder = std::env::current_dir().context("cannot tell the working folder")?;
        Ok(Self {
            placement,
            journal,
            watcher,
            program,
            working_folder,
            hindrances: BTreeSet::new(),
            clusters: RefCell::default(),
        })
    }

    pub fn limits(&self) -> Result<Limits> {
        self.with_slurm(|slurm| slurm.limits())
    }

    /// One that Slurm does not take is withdrawn.
    pub fn submit(&self, batch: &str, work: &[&Work], node: Option<&str>) -> Result<Submitted> {
        self.journal.put(&format!("{batch}.batch"), &work)?;
        let (name, script) = (self.job_name(batch), self.script(batch));
        let submitted = self.with_slurm(|slurm| slurm.submit(&name, work.len(), node, &script));
        if !matches!(submitted, Ok(Submitted::Job(_))) {
            self.withdraw(batch)?;
        }
        submitted
    }

    pub fn cancel(&self, batch: &str) -> Result<()> {
        self.with_slurm(|slurm| slurm.cancel(&self.job_name(batch)))
    }

    /// A task of it that starts later does nothing. Its number stays taken.
    pub fn withdraw(&self, batch: &str) -> Result<()> {
        match std::fs::rename(self.journal.path(batch, "batch"), self.journal.path(batch, "withdrawn")) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error).context("cannot write the journal"),
            _ => Ok(()),
        }
    }

    /// By the task's name. Slurm accepts jobs that can never start, so its reasons are passed on.
    pub fn states(&mut self) -> Result<HashMap<String, State>> {
        let prefix = self.job_name("");
        let queued = self.with_slurm(|slurm| slurm.queue(&prefix))?;
        for reason in queued.iter().filter_map(|task| task.hindrance.as_ref()) {
            if self.hindrances.insert(reason.clone()) {
                self.watcher.remark(&format!("Slurm holds a task back: {reason}"));
            }
        }
        Ok(queued.into_iter().map(|it| (format!("{}-{}", &it.job_name[prefix.len()..], it.index), it.state)).collect())
    }

    pub fn script(&self, batch: &str) -> Script<'_> {
        let (program, working_folder, arguments) = (&self.program, &self.working_folder, &self.placement.arguments);
        Script { program, working_folder, arguments, stem: self.journal.folder().join(batch) }
    }

    fn job_name(&self, batch: &str) -> String {
        format!("evarc-{}-{batch}", self.journal.id())
    }

    fn with_slurm<T>(&self, ask: impl FnOnce(&Slurm) -> T) -> T {
        ask(&Slurm {
            options: &self.placement.slurm.options,
            clusters: &self.clusters,
            is_interrupted: &|| self.watcher.is_interrupted(),
        })
    }
}
