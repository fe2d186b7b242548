//! The store's folder: its names, its format number and its locks.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::Access;
use tempfile::NamedTempFile;

use super::lock::{self, Lock};
use super::site::local_folder;
use crate::error::{Context, Error, Result};

/// Format 2 adds objects in chunks.
const FORMAT: u64 = 2;
const FORMAT_FILE: &str = "format";
const FORMAT_PREFIX: &str = "evarc store ";
pub const PACKS: &str = "packs";
pub const REFS: &str = "refs";
pub const SIGNATURES: &str = "signatures";
pub const TEMPORARY: &str = "unfinished";
pub const CACHE: &str = "cache";
pub const JOURNALS: &str = "journals";
pub const INDEX_FILES: [&str; 3] = ["index.sqlite", "index.sqlite-wal", "index.sqlite-shm"];
const USE_LOCK: &str = "use.lock";
const CHANGE_LOCK: &str = "change.lock";
const OTHER_STORE: &str = "name a folder that you can write with --store or EVARC_STORE";

#[derive(Clone)]
pub struct Layout {
    root: Arc<Path>,
    local: Arc<Path>,
}

impl Layout {
    pub fn open(path: &Path) -> Result<Self> {
        let hint = |error: Error| match error.hint() {
            Some(_) => error,
            None => error.with_hint(OTHER_STORE),
        };
        Self::open_or_create(path).map_err(hint)
    }

    fn open_or_create(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        }
        let root = path.canonicalize()?;
        let layout = Self { local: local_folder(&root).into(), root: root.into() };
        match fs::read(layout.root.join(FORMAT_FILE)) {
            Ok(text) => drop(known_format(&text)?),
            Err(error) if error.kind() == ErrorKind::NotFound => layout.create()?,
            Err(error) => return Err(error.into()),
        }
        if layout.check_writable().is_ok() {
            layout.make_folders()?;
        }
        Ok(layout)
    }

    fn create(&self) -> Result<()> {
        let ours =
            [FORMAT_FILE, PACKS, REFS, SIGNATURES, TEMPORARY, CACHE, JOURNALS, USE_LOCK, CHANGE_LOCK, "lost+found"];
        for entry in fs::read_dir(&self.root)? {
            let name = entry?.file_name();
            if !ours.iter().chain(&INDEX_FILES).any(|ours| name == *ours) && !name.as_encoded_bytes().starts_with(b".")
            {
                return Err(Error::new(format!("the folder is not a store, and holds other files such as {name:?}"))
                    .with_hint("name a new or empty folder with --store or EVARC_STORE"));
            }
        }
        // Only the owner may do this. In someone else's folder, the modes of what we make protect it.
        let _ = fs::set_permissions(&self.root, Permissions::from_mode(0o700));
        self.make_folders()?;
        self.write_format()?;
        // The parent may be searchable without being readable.
        let _ = self.root.parent().map(sync_folder);
        Ok(())
    }

    fn write_format(&self) -> Result<()> {
        self.write_durably(&self.root, FORMAT_FILE, format!("{FORMAT_PREFIX}{FORMAT}\n").as_bytes())
    }

    /// Shuts out older releases, which would take chunks for garbage.
    pub fn upgrade(&self) -> Result<()> {
        if known_format(&fs::read(self.root.join(FORMAT_FILE))?)? < FORMAT { self.write_format() } else { Ok(()) }
    }

    fn make_folders(&self) -> Result<()> {
        for folder in [PACKS, REFS, TEMPORARY] {
            DirBuilder::new().recursive(true).mode(0o700).create(self.root.join(folder))?;
        }
        Ok(())
    }

    /// A store that fails this, such as one on a read-only disk, can still be read.
    pub fn check_writable(&self) -> Result<()> {
        let access = |folder: &Path| rustix::fs::access(folder, Access::WRITE_OK);
        access(&self.root.join(TEMPORARY)).or_else(|_| access(&self.root)).map_err(|errno| {
            let action = format!("cannot write to the store {}", self.root.display());
            Error::from(errno).during(action).with_hint(OTHER_STORE)
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Holds the index and the caches.
    pub fn local(&self) -> &Path {
        &self.local
    }

    pub fn pack(&self, number: i64) -> PathBuf {
        self.root.join(format!("{PACKS}/{number:016x}.pack"))
    }

    /// Oldest first.
    pub fn packs(&self) -> Result<Vec<i64>> {
        let number =
            |name: &str| i64::from_str_radix(name.strip_suffix(".pack").filter(|hex| hex.len() == 16)?, 16).ok();
        let mut numbers = self.list(PACKS, number)?;
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Passes over the names that `parse` does not know.
    pub fn list<T>(&self, folder: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let folder = self.root.join(folder);
        let mut found = Vec::new();
        for entry in fs::read_dir(&folder).with_context(|| format!("cannot list {}", folder.display()))? {
            found.extend(entry?.file_name().to_str().and_then(&parse));
        }
        Ok(found)
    }

    /// A file without a name, which vanishes with the process.
    pub fn unlinked_file(&self) -> Result<File> {
        self.check_writable()?;
        tempfile::tempfile_in(self.root.join(TEMPORARY)).context("cannot write to the store")
    }

    /// A file to be renamed into place. `gc` clears those that a killed process left.
    pub fn temporary_file(&self) -> Result<NamedTempFile> {
        self.check_writable()?;
        NamedTempFile::new_in(self.root.join(TEMPORARY)).context("cannot write to the store")
    }

    pub fn write_durably(&self, folder: &Path, name: &str, content: &[u8]) -> Result<()> {
        let mut file = self.temporary_file()?;
        file.as_file_mut().write_all(content)?;
        file.as_file().sync_data()?;
        file.persist(folder.join(name)).map_err(|failed| failed.error)?;
        sync_folder(folder)
    }

    /// Shared by everyone who counts on objects staying where they are.
    pub fn lock_for_use(&self) -> Result<Lock> {
        self.lock(USE_LOCK, lock::Access::Shared)
    }

    /// `None` while the store is in use.
    pub fn try_lock_for_gc(&self) -> Result<Option<Lock>> {
        self.check_writable()?;
        Lock::try_exclusive(&self.lock_file(USE_LOCK)?, &self.root.join(USE_LOCK)).context("cannot lock the store")
    }

    /// Held for the moment in which packs, refs and the index change.
    pub fn lock_for_change(&self) -> Result<Lock> {
        self.lock(CHANGE_LOCK, lock::Access::Exclusive)
    }

    fn lock(&self, name: &str, access: lock::Access) -> Result<Lock> {
        let taken = Lock::take(&self.lock_file(name)?, &self.root.join(name), access);
        taken.map_err(|error| Error::from(error).during("cannot lock the store").with_hint(OTHER_STORE))
    }

    fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.root.join(name);
        let file = match self.check_writable() {
            Ok(()) => File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path),
            // Where a reader finds no lock, no writer is at work, and a folder can stand in for it.
            Err(_) => {
                File::open(path).or_else(|_| File::open(self.root.join(if name == USE_LOCK { PACKS } else { REFS })))
            }
        };
        file.with_context(|| format!("cannot write to the store {}", self.root.display()))
    }
}

fn known_format(text: &[u8]) -> Result<u64> {
    match str::from_utf8(text).ok().and_then(|text| text.trim_end().strip_prefix(FORMAT_PREFIX)?.parse().ok()) {
        Some(known @ 1..=FORMAT) => Ok(known),
        Some(newer) if newer > FORMAT => {
            Err(Error::new(format!("it has the newer store format {newer}, and this evarc reads up to {FORMAT}"))
                .with_hint("upgrade evarc, or name another folder with --store"))
        }
        _ => Err(Error::new(format!("its file `{FORMAT_FILE}` is damaged, or is not evarc's"))
            .with_hint("if the folder is a store, delete that file: it is written again")),
    }
}

pub fn sync_folder(folder: &Path) -> Result<()> {
    match File::open(folder)?.sync_all() {
        // Some network file systems cannot sync a folder, and need not.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        result => Ok(result?),
    }
}
