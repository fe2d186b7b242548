//! A task, as the process on the node sees it. It reads and writes only the journal, and a store of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::client::NodeFolder;
use crate::error::{Error, Result};
use crate::session::journal::{Journal, Problem, Share};
use crate::session::{Watcher, Workspace};
use crate::store::Store;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Work {
    /// `prepare`, and the traced run of each cell.
    Survey,
    Trials(Share),
    /// The rest of a replay.
    Verdict,
}

/// An exit code, or why there is none.
pub type Ending = std::result::Result<u8, Problem>;

#[derive(Clone, Debug)]
pub struct Task {
    folder: PathBuf,
    /// That of its batch, a dash and its index.
    pub name: String,
}

impl Work {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Survey => "tracing",
            Self::Trials(_) => "trials",
            Self::Verdict => "judging",
        }
    }
}

impl Task {
    pub fn at(stem: &Path) -> Self {
        let name = stem.file_name().unwrap_or_default().to_string_lossy().into();
        Self { folder: stem.parent().unwrap_or(stem).into(), name }
    }

    pub fn journal(&self) -> Journal {
        Journal::visit(&self.folder)
    }

    /// The folder of the user's store.
    pub fn store(&self) -> &Path {
        self.folder.ancestors().nth(2).unwrap_or(&self.folder)
    }

    pub fn work(&self) -> Result<Work> {
        let (batch, index) = self.name.split_once('-').unwrap_or_default();
        let batch: Option<Vec<Work>> = self.journal().get(&format!("{batch}.batch"))?;
        let work = batch.zip(index.parse().ok()).and_then(|(batch, index)| batch.into_iter().nth(index));
        work.ok_or_else(|| Error::new("the task was withdrawn"))
    }

    /// One that is interrupted leaves no ending, and is tried again.
    pub fn carry_out(&self, watcher: Arc<dyn Watcher>, run: impl FnOnce(&Workspace) -> Result<u8>) -> Result<()> {
        let ending = self.work().and_then(|_| NodeFolder::new()).and_then(|folder| {
            let workspace = Workspace::open(&Store::open_private(&folder.path())?, watcher.clone())?;
            run(&workspace)
        });
        if ending.is_err() {
            // Slurm signals a job's processes one by one, and the failure may be the first sign of that.
            std::thread::sleep(crate::session::schedule::SIGNAL_SPREAD);
        }
        if watcher.is_interrupted() {
            return Err(Error::new("the task was interrupted"));
        }
        let ending: Ending = ending.map_err(|error| Problem::from(&error));
        self.journal().put(&format!("{}.end", self.name), &ending)
    }
}
