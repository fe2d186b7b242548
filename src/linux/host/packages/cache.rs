//! Keeps the index of a database until that database changes.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::Database;
use super::index::{Builder, Index};
use crate::error::Error;
use crate::linux::host::inquire;
use crate::model::{Digest, path};

/// The index of `database`, and what could not be read.
pub fn index(database: &Database, cache_dir: &Path) -> (Index, Vec<Error>) {
    let name = format!("{}-{:.16}", database.kind, Digest::of(path::of(&database.location)));
    let file = cache_dir.join(name);
    // Taken first, so that a change during the reading makes the entry stale.
    let stamp = stamp(database);
    if let Some(index) = load(&file, stamp) {
        return (index, Vec::new());
    }
    let mut builder = Builder::new(&database.base);
    let result = (database.read)(database, &mut builder);
    builder.tolerate(result);
    let (index, problems) = builder.finish();
    if problems.is_empty() {
        save(&file, stamp, &index);
    }
    (index, problems)
}

/// Uses the hash of the index's rows, so an entry from a build with another hash is stale too.
fn stamp(database: &Database) -> u64 {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), &database.base).hash(&mut hasher);
    for witness in &database.witnesses {
        let status = fs::metadata(witness).ok();
        let status = status.map(|it| (it.ino(), it.size(), it.mtime(), it.mtime_nsec(), it.ctime(), it.ctime_nsec()));
        (witness, status).hash(&mut hasher);
    }
    hasher.finish()
}

/// Ends an entry; it fits only the same database state and undamaged content.
fn seal(stamp: u64, content: &[u8]) -> Vec<u8> {
    let mut crc = flate2::Crc::new();
    crc.update(content);
    [&stamp.to_be_bytes()[..], &crc.sum().to_be_bytes()].concat()
}

fn load(file: &Path, stamp: u64) -> Option<Index> {
    let mut content = inquire::read(file).ok()??;
    let found = content.split_off(content.len().checked_sub(size_of::<u64>() + size_of::<u32>())?);
    (found == seal(stamp, &content)).then(|| Index::decode(content))?
}

/// A failure costs only time.
fn save(file: &Path, stamp: u64, index: &Index) -> Option<()> {
    let dir = file.parent()?;
    fs::create_dir_all(dir).ok()?;
    let content = index.encode()?;
    let mut temporary = tempfile::NamedTempFile::new_in(dir).ok()?;
    temporary.write_all(&content).and_then(|()| temporary.write_all(&seal(stamp, &content))).ok()?;
    temporary.persist(file).ok().map(drop)
}
