//! A remote in a folder. It takes no lock, so any file system will do, and any number of writers.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use super::Backend;
use crate::error::{Context, Error, Result};
use crate::store::layout::{TEMPORARY, sync_folder};
use crate::store::pack;

/// No write takes this long, so an unfinished file of this age was left by a writer that was killed.
const ABANDONED: Duration = Duration::from_secs(24 * 3600);

pub struct Folder {
    root: PathBuf,
    swept: Once,
}

impl Folder {
    pub fn new(root: PathBuf) -> Self {
        Self { root, swept: Once::new() }
    }

    /// What is made gets the root's permissions whatever the umask, so that all who may use the root may use it.
    fn place(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.root)?;
        let mode = fs::metadata(&self.root)?.permissions().mode() & 0o7777;
        let (unfinished, folder) = (self.root.join(TEMPORARY), path.parent().unwrap_or(&self.root));
        self.make_folder(&unfinished, mode)?;
        self.make_folder(folder, mode)?;
        self.swept.call_once(|| sweep(&unfinished));

        let mut file = tempfile::NamedTempFile::new_in(&unfinished)?;
        // Some file systems have no modes.
        let _ = file.as_file().set_permissions(Permissions::from_mode(mode & 0o644));
        file.as_file_mut().write_all(content)?;
        file.as_file().sync_data()?;
        match file.persist(path) {
            // In a sticky folder, another user may just have written the same.
            Err(failed) if read(path, 0..content.len() as u64 + 1).ok().as_deref() != Some(content) => {
                Err(failed.error)
            }
            _ => sync_folder(folder).map_err(io::Error::other),
        }
    }

    fn make_folder(&self, folder: &Path, mode: u32) -> io::Result<()> {
        let Some(parent) = folder.parent().filter(|_| !folder.is_dir()) else { return Ok(()) };
        self.make_folder(parent, mode)?;
        match DirBuilder::new().mode(mode).create(folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => {
                let _ = fs::set_permissions(folder, Permissions::from_mode(mode));
                sync_folder(parent).map_err(io::Error::other)
            }
        }
    }
}

impl Backend for Folder {
    fn list(&self, folder: &str) -> Result<Vec<(String, u64)>> {
        let list = || -> io::Result<_> {
            let mut files = Vec::new();
            for entry in unless_absent(fs::read_dir(self.root.join(folder)))?.into_iter().flatten() {
                let entry = entry?;
                let found = unless_absent(fs::metadata(entry.path()))?.filter(|found| found.is_file());
                files.extend(entry.file_name().into_string().ok().zip(found.map(|found| found.len())));
            }
            Ok(files)
        };
        list().with_context(|| format!("cannot list {folder}"))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        if self.root.is_file() {
            return Err(Error::new("it is a file, not a folder").with_hint("`evarc import` reads a bundle file"));
        }
        unless_absent(read(&self.root.join(name), range)).with_context(|| format!("cannot read {name}"))
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        self.place(&self.root.join(name), content).map_err(|error| {
            Error::from(error)
                .during(format!("cannot write {name}"))
                .with_hint("check that the folder has space and that you may write to it; pushing again goes on")
        })
    }
}

fn read(path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
    // Opening a FIFO would wait for ever.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let mut bytes = Vec::new();
    pack::Range::new(file, range.start, range.end - range.start).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// Removes only what `NamedTempFile` names, and follows no link: others can write here.
fn sweep(folder: &Path) {
    let entries = (!folder.is_symlink()).then(|| fs::read_dir(folder).ok()).flatten();
    for entry in entries.into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|found| found.modified()).ok().and_then(|time| time.elapsed().ok());
        if entry.file_name().as_encoded_bytes().starts_with(b".tmp") && age.is_some_and(|age| age > ABANDONED) {
            let _ = fs::remove_file(entry.path());
        }
    }
}
