//! A sandbox's private folder.
//!
//! It is not in the store, for a run's raw output may hold secrets, nor in /tmp, which is often in memory.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{StatVfsMountFlags, statvfs};
use tempfile::TempDir;

use crate::error::{Error, Result};
use crate::linux::process::protocol::{MEMORY_FOLDER, ROOT_FOLDER};
use crate::linux::process::remove_tree;

const PREFIX: &str = "evarc-sandbox-";
/// A younger folder may be about to be locked.
const YOUNGEST_SWEPT: Duration = Duration::from_secs(60);

pub struct Scratch {
    folder: TempDir,
    _in_use: File,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::in_one_of(places())
    }

    /// One from which programs can be run directly.
    pub(super) fn for_programs() -> Result<Self> {
        let forbids_programs =
            |place: &PathBuf| statvfs(place).is_ok_and(|found| found.f_flag.contains(StatVfsMountFlags::NOEXEC));
        let (unfit, fit): (Vec<_>, Vec<_>) = places().into_iter().partition(forbids_programs);
        match unfit.first().filter(|_| fit.is_empty()) {
            Some(place) => Err(Error::new(format!("{} is mounted noexec", place.display()))
                .with_hint("set TMPDIR to a folder from which programs may run")),
            None => Self::in_one_of(fit),
        }
    }

    fn in_one_of(places: Vec<PathBuf>) -> Result<Self> {
        let mut failure = Error::new("there is no place for it");
        for place in places {
            match Self::make_in(&place) {
                Ok(scratch) => return Ok(scratch),
                Err(error) => failure = Error::from(error).during(place.display()),
            }
        }
        Err(failure.during("cannot make a scratch folder").with_hint("set TMPDIR to a folder that you can write to"))
    }

    fn make_in(place: &Path) -> std::io::Result<Self> {
        let private = fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(PREFIX).permissions(private).tempdir_in(place.canonicalize()?)?;
        let in_use = File::open(&folder)?;
        // Where a folder cannot be locked, the sweep cannot lock it either.
        let _ = in_use.lock_shared();
        fs::create_dir(folder.path().join(MEMORY_FOLDER))?;
        fs::create_dir(folder.path().join(ROOT_FOLDER))?;
        Ok(Self { folder, _in_use: in_use })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

fn places() -> Vec<PathBuf> {
    if let Some(folder) = super::image::own_folder() {
        return vec![folder.into()];
    }
    match std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()) {
        Some(chosen) => vec![chosen.into()],
        None => vec!["/var/tmp".into(), "/tmp".into()],
    }
}

/// Removes this user's folders whose evarc and helper were both killed, as in a crash.
pub fn sweep() {
    let is_own_and_old = |found: fs::Metadata| {
        let age = found.modified().ok().and_then(|time| time.elapsed().ok());
        found.is_dir() && found.uid() == rustix::process::geteuid().as_raw() && age > Some(YOUNGEST_SWEPT)
    };
    for found in places().into_iter().flat_map(fs::read_dir).flatten().flatten() {
        let folder = found.path();
        if found.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && found.metadata().is_ok_and(is_own_and_old)
            && folder.join(ROOT_FOLDER).is_dir()
            && File::open(&folder).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            let _ = remove_tree(&folder);
        }
    }
}
