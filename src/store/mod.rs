//! The per-user store of objects and bundles, and the bundle file. `docs/format.md` describes the file.
//!
//! | path | content | may be deleted |
//! |---|---|---|
//! | `format` | `evarc store 2`. Format 1 is the same without lists of chunks, and becomes 2 with its first | no |
//! | `packs/NUMBER.pack` | objects. Of two copies the newer counts, which heals damage | no |
//! | `refs/ID` | a kept bundle's name, kind, arrival, command, exit and lacking files, as CBOR with a checksum | no |
//! | `signatures/ID/HEX.sig` | its signatures | no |
//! | `index.sqlite` | where objects and bundles are, which bundle made what, and the digest cache | yes |
//! | `cache/` | unpacked files, lists of packages, and which files were searched for secrets | yes |
//! | `journals/` | the finished trials of unfinished runs, for the same release | at the cost of those |
//! | `unfinished/`, `use.lock`, `change.lock` | files that are being written; locks | when no evarc runs |
//!
//! A checksum is the first 8 bytes of a SHA-256. New content waits in unlinked files, and only what a committed bundle
//! names enters a pack. A commit syncs its packs, then its ref. A store that cannot be written can still be read.

mod archive;
mod atomic;
mod borrowed;
mod bundle_file;
pub mod chunks;
mod commit;
mod digest_cache;
mod find;
mod gc;
mod index;
pub mod layout;
mod links;
pub(crate) mod lock;
pub mod pack;
pub mod reader;
mod refs;
pub mod rows;
pub mod signatures;
mod site;
mod sparse;
pub mod spool;
pub mod staging;
#[cfg(test)]
mod tests;
mod thin;
mod verify;
mod writer;

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[cfg(any(test, fuzzing))]
pub use archive::{ZSTD_MAGIC, is_sound as is_sound_file};
pub use archive::{append as append_member, id_in, left_out_of_file, looks_like_bundle};
pub use atomic::write_atomically;
pub use borrowed::open_of_size;
pub use find::Found;
pub use links::Link;
pub use refs::Logged;
pub use signatures::{Signatures, Signed};
pub use sparse::data_size;
pub use staging::Staging;
pub use verify::Damage;
pub use writer::ObjectWriter;

use index::Index;
use layout::Layout;

use crate::error::{Context, Error, Result};
use crate::model::{Blob, Digest};

/// A folder of bundles and the objects that they share. Many threads and processes may use one at once.
#[derive(Clone)]
pub struct Store {
    layout: Layout,
    index: Arc<Index>,
}

impl Store {
    /// `$EVARC_STORE`, else `$XDG_DATA_HOME/evarc`, else `$HOME/.local/share/evarc`.
    pub fn default_path() -> Result<PathBuf> {
        default_path(|name| env::var_os(name).map(PathBuf::from))
    }

    /// Opens the store at `path`, and makes it if there is none.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let layout = Layout::open(path).with_context(|| format!("cannot open the store {}", path.display()))?;
        Ok(Self { index: Arc::new(Index::new(layout.clone())), layout })
    }

    /// For one process alone. Its index is in memory, so that it needs none of SQLite's locks.
    pub(crate) fn open_private(path: &Path) -> Result<Self> {
        let layout = Layout::open(path).with_context(|| format!("cannot make a store in {}", path.display()))?;
        Ok(Self { index: Arc::new(Index::in_memory(layout.clone())?), layout })
    }

    /// The store's folder, with links resolved.
    pub fn root(&self) -> &Path {
        self.layout.root()
    }

    /// For work that would be lost if this showed only at its end.
    pub(crate) fn check_writable(&self) -> Result<()> {
        self.layout.check_writable()
    }

    /// A folder for whatever can be rebuilt from the objects. It may be deleted, and may not exist.
    pub(crate) fn cache_dir(&self) -> PathBuf {
        self.layout.local().join(layout::CACHE)
    }

    /// A folder for what unfinished runs have done so far. It may not exist.
    pub(crate) fn journal_dir(&self) -> PathBuf {
        self.root().join(layout::JOURNALS)
    }

    /// Begins a transaction. Waits for a `gc` that is under way.
    pub(crate) fn stage(&self) -> Result<Staging> {
        Staging::new(self, self.layout.lock_for_use()?)
    }

    /// The kept bundles, newest arrival first.
    pub fn log(&self) -> Result<Vec<Logged>> {
        self.newest(usize::MAX)
    }

    /// The start of the log, in a time that does not depend on its length.
    pub(crate) fn newest(&self, most: usize) -> Result<Vec<Logged>> {
        self.index.refresh()?;
        self.index.read(|db| rows::newest(db, most))
    }

    /// Whether this bundle is kept.
    pub(crate) fn has(&self, id: Digest) -> Result<bool> {
        self.index.refresh()?;
        Ok(self.index.read(|db| rows::bundle(db, id))?.is_some())
    }

    /// What this store lacks of a bundle; `None` if it does not keep it.
    pub(crate) fn left_out_of(&self, id: Digest) -> Result<Option<HashSet<Blob>>> {
        self.has(id)?.then(|| self.stage()?.still_left_out(id)).transpose()
    }

    /// Stops keeping a bundle. Its objects stay until `gc`.
    pub(crate) fn remove(&self, id: Digest) -> Result<()> {
        let mut change = self.index.lock()?;
        refs::remove(&self.layout, id).with_context(|| format!("cannot remove bundle {}", id.short()))?;
        change.finish(|db| rows::delete_bundle(db, id))?;
        self.remove_signatures(id)
    }
}

fn default_path(variable: impl Fn(&str) -> Option<PathBuf>) -> Result<PathBuf> {
    let absolute = |name| variable(name).filter(|path| path.is_absolute());
    variable("EVARC_STORE")
        .filter(|path| !path.as_os_str().is_empty())
        .or_else(|| absolute("XDG_DATA_HOME").map(|data| data.join("evarc")))
        .or_else(|| absolute("HOME").map(|home| home.join(".local/share/evarc")))
        .ok_or_else(|| {
            Error::new("there is no place for the store: HOME is not set to an absolute path")
                .with_hint("name a folder with --store or EVARC_STORE")
        })
}

/// Threads for compression: more would cost memory and take cores from the experiment.
fn workers() -> usize {
    std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4))
}

/// Appends a checksum to what has no digest for a name.
pub fn seal(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend_from_slice(&Digest::of(&bytes).0[..8]);
    bytes
}

pub fn unseal(sealed: &[u8]) -> Result<&[u8]> {
    match sealed.split_last_chunk::<8>() {
        Some((bytes, sum)) if Digest::of(bytes).0.starts_with(sum) => Ok(bytes),
        _ => Err(Error::new("its checksum is wrong")),
    }
}
