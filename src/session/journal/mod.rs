//! What an unfinished run has done so far, in a folder of the store that `gc` spares for a month.
//!
//! Each process writes a log of its own, and all other files appear by a rename. So the tasks of a cluster share
//! the folder without locks. Only the process in charge holds one, which tells a live run from a killed one.

mod checkpoint;
mod condition;
mod log;
mod parcel;
mod tally;

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs::{self, DirBuilder, File};
use std::io::{BufReader, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use checkpoint::{Checkpoint, Role};
pub use condition::{Condition, refusal};
pub use log::{Log, Note, Problem};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use tally::{Machine, Share, Tally};

use super::workspace::{Workspace, now};
use crate::error::{Context, Error, Result};
use crate::model::Digest;
use crate::store::Store;
use crate::store::lock::{Access, Lock};

const CONDITION: &str = "condition";
const LOCK: &str = "lock";
/// A process that was killed just now may take this long to let go.
const LAST_BREATH: Duration = Duration::from_secs(2);
const KEPT_FOR: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Journal {
    folder: PathBuf,
    /// `None` in a task.
    lock: Option<Lock>,
    loaded_parcels: RefCell<HashSet<String>>,
}

impl Journal {
    /// With `--resume`, the unfinished run of this `key` that has come furthest and fits; else a new journal.
    /// `changes` names what keeps a journal with the right condition from being continued.
    pub fn open(
        workspace: &Workspace,
        key: &[u8],
        condition: &Condition,
        resume: bool,
        mut changes: impl FnMut(&Self) -> Result<Vec<String>>,
    ) -> Result<Self> {
        let stem = workspace.store.journal_dir().join(Digest::of(key).short());
        let mut refused = None;
        for (journal, before) in Self::unfinished(&stem, condition, resume)? {
            let mut changed = before.changes(condition);
            if !resume && changed.is_empty() {
                workspace
                    .watcher
                    .remark("this starts afresh; --resume would go on with the run that was left unfinished");
                break;
            } else if !resume {
                continue;
            } else if changed.is_empty() {
                changed = changes(&journal)?;
            }
            if changed.is_empty() {
                return Ok(journal);
            }
            refused.get_or_insert_with(|| refusal(&changed, &journal.folder));
        }
        refused.map_or(Ok(()), Err)?;
        if resume {
            workspace.watcher.remark("there is no unfinished run to resume, so this starts afresh");
        }
        Self::create(&stem, condition).context("cannot begin the journal")
    }

    /// For a task.
    pub fn visit(folder: &Path) -> Self {
        Self { folder: folder.into(), lock: None, loaded_parcels: RefCell::default() }
    }

    fn create(stem: &Path, condition: &Condition) -> Result<Self> {
        let id = Digest::of(format!("{} {} {:?}", now(), std::process::id(), rustix::system::uname().nodename()));
        let folder = stem.with_extension(id.short());
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let lock = Lock::take(&File::create(folder.join(LOCK))?, &folder.join(LOCK), Access::Exclusive)?;
        let journal = Self { folder, lock: Some(lock), loaded_parcels: RefCell::default() };
        // Until this file is there, nobody else looks at the folder.
        journal.put(CONDITION, condition).map(|()| journal)
    }

    /// Those that nobody is working on and that bear no other name, the largest first.
    fn unfinished(stem: &Path, condition: &Condition, insists: bool) -> Result<Vec<(Self, Condition)>> {
        let mut found = Vec::new();
        for entry in stem.parent().into_iter().flat_map(fs::read_dir).flatten().flatten() {
            let mut journal = Self::visit(&entry.path());
            let before = (journal.folder.with_extension("") == stem).then(|| journal.condition().ok()).flatten();
            let Some(before) = before.filter(|before| before.may_be_named_as(condition)) else { continue };
            let Ok(lock) = journal.try_lock() else { continue };
            let tries = if insists { LAST_BREATH.as_millis() / 50 } else { 0 };
            let wait = |_| {
                std::thread::sleep(Duration::from_millis(50));
                journal.try_lock().ok()?
            };
            if let Some(lock) = lock.or_else(|| (0..tries).find_map(wait)) {
                journal.lock = Some(lock);
                found.extend(journal.has_begun().then_some((journal, before)));
            } else if insists && before.changes(condition).is_empty() {
                return Err(Error::new("cannot resume: another evarc is still working on this run")
                    .with_hint("wait for it, or end it first"));
            }
        }
        let size = |journal: &Self| -> u64 {
            journal
                .names("log")
                .iter()
                .flat_map(|name| fs::metadata(journal.path(name, "log")))
                .map(|it| it.len())
                .sum()
        };
        found.sort_by_cached_key(|(journal, _)| std::cmp::Reverse(size(journal)));
        Ok(found)
    }

    fn try_lock(&self) -> std::io::Result<Option<Lock>> {
        let path = self.folder.join(LOCK);
        Lock::try_exclusive(&File::options().write(true).open(&path)?, &path)
    }

    pub fn has_begun(&self) -> bool {
        !self.names("log").is_empty() || !self.names("batch").is_empty()
    }

    /// The run is in the store now, which makes its journal needless, and those of earlier tries at the same run.
    pub fn finish(&self) {
        if let (Some(_), Ok(condition)) = (&self.lock, self.condition()) {
            let earlier = Self::unfinished(&self.folder.with_extension(""), &condition, false).unwrap_or_default();
            let same = earlier.iter().filter(|(_, before)| *before == condition).map(|(journal, _)| journal);
            same.chain([self]).for_each(Self::remove);
        }
    }

    pub fn remove(&self) {
        // On NFS the open lock file keeps the folder, which without its condition is no journal.
        let _ = fs::remove_file(self.folder.join(CONDITION));
        let _ = fs::remove_dir_all(&self.folder);
    }

    pub fn condition(&self) -> Result<Condition> {
        self.get(CONDITION)?.ok_or_else(|| Error::new(format!("the journal {} is gone", self.folder.display())))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Unique among all runs.
    pub fn id(&self) -> String {
        self.folder.extension().unwrap_or_default().to_string_lossy().into()
    }

    pub fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.folder.join(name).with_extension(extension)
    }

    /// Of the files with this extension, oldest first.
    pub fn names(&self, extension: &str) -> Vec<String> {
        let name = |file: String| Some(file.strip_suffix(extension)?.strip_suffix('.')?.to_owned());
        let mut names: Vec<_> = self.files().filter_map(name).collect();
        names.sort();
        names
    }

    fn files(&self) -> impl Iterator<Item = String> {
        fs::read_dir(&self.folder).into_iter().flatten().flatten().filter_map(|it| it.file_name().into_string().ok())
    }

    /// For a log or a batch of tasks. It sorts after all earlier ones.
    pub fn next_name(&self) -> String {
        let last = self.files().filter_map(|file| file.split(['-', '.']).next()?.parse::<u32>().ok()).max();
        format!("{:06}", last.map_or(0, |last| last + 1))
    }

    /// The file appears whole, and synced.
    pub fn write(&self, file: &str, write: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(&self.folder).context("cannot write the journal")?;
        write(draft.as_file_mut())
            .and_then(|()| Ok(draft.as_file().sync_data()?))
            .context("cannot write the journal")?;
        draft.persist(self.folder.join(file)).map_err(|failed| failed.error)?;
        Ok(())
    }

    pub fn put(&self, file: &str, value: &impl Serialize) -> Result<()> {
        self.write(file, |file| Ok(file.write_all(&encode(value)?)?))
    }

    pub fn get<T: DeserializeOwned>(&self, file: &str) -> Result<Option<T>> {
        let path = self.folder.join(file);
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            opened => ciborium::from_reader(BufReader::new(opened?)).map_err(|_| damaged(&path)),
        }
    }
}

/// Removes the journals that nobody works on and that have not grown for `KEPT_FOR`. Returns the folders of the others.
pub fn sweep(store: &Store) -> Vec<PathBuf> {
    let is_recent = |file: fs::DirEntry| {
        file.metadata().and_then(|it| it.modified()).is_ok_and(|time| !time.elapsed().is_ok_and(|age| age > KEPT_FOR))
    };
    let mut kept = Vec::new();
    for entry in fs::read_dir(store.journal_dir()).into_iter().flatten().flatten() {
        let journal = Journal::visit(&entry.path());
        // Before the lock, which may be a file of its own.
        let has_grown = fs::read_dir(&journal.folder).into_iter().flatten().flatten().any(is_recent);
        let lock = journal.try_lock();
        if matches!(lock, Ok(None)) {
            continue;
        }
        match has_grown {
            true => kept.push(entry.path()),
            // One without a lock is being made, or is what a removal left.
            false if lock.is_err() && is_recent(entry) => {}
            false => journal.remove(),
        }
    }
    kept
}

impl Drop for Journal {
    fn drop(&mut self) {
        if self.lock.is_some() && !self.has_begun() {
            self.remove();
        }
        if self.lock.take().map(drop).is_some() && !self.folder.join(CONDITION).exists() {
            let _ = fs::remove_dir(&self.folder);
        }
    }
}

fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    ciborium::into_writer(value, &mut bytes).map_err(|error| Error::new(error.to_string()))?;
    Ok(bytes)
}

fn damaged(file: &Path) -> Error {
    Error::new(format!("the journal's file {} is damaged", file.display())).with_hint("start afresh, without --resume")
}
