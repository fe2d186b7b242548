//! Remotes: folders and buckets that bundles are pushed to and pulled from.
//!
//! | path | content |
//! |---|---|
//! | `format` | `evarc remote 1` |
//! | `packs/HEX.pack` | content; HEX is the SHA-256 of the pack's table |
//! | `manifests/ID` | a bundle's manifest |
//! | `signatures/ID/HEX.sig` | a signature; HEX is its SHA-256 |
//! | `refs/ID` | `id, name, kind, arrival, thin` as CBOR, then the first 8 bytes of its SHA-256 |
//! | `unfinished/` | in a folder, files that are being written; a push removes those older than a day |
//!
//! A push writes in this order, and each file appears whole or not at all, so nobody takes a lock.

mod backend;
mod catalog;
mod download;
mod link;
mod pack;
mod partial;
mod pull;
mod push;
mod refs;
pub mod registry;
mod signatures;
pub mod web;

use std::ffi::OsStr;
use std::sync::LazyLock;

pub use download::Downloaded;
pub use link::Link;
pub use pull::Pull;
pub use push::Push;
use rayon::prelude::*;
pub use refs::Ref;

use backend::Backend;

use crate::error::{Error, Result};
use crate::store::layout::{PACKS, REFS};

const FORMAT_FILE: &str = "format";
const FORMAT: &str = "evarc remote 1";
const MANIFESTS: &str = "manifests";
/// Requests under way at once.
const PARALLEL: usize = 8;

/// Looks up a variable of the environment.
type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

/// How much content went to or came from a remote.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Moved {
    /// Those that the other side lacked.
    pub objects: u64,
    /// As they travelled: compressed, and without what an interrupted attempt had moved.
    pub bytes: u64,
}

impl std::ops::AddAssign for Moved {
    fn add_assign(&mut self, more: Self) {
        self.objects += more.objects;
        self.bytes += more.bytes;
    }
}

/// What pushing or pulling one bundle did.
#[derive(Clone, Copy, Debug, serde::Serialize)]
pub struct Outcome {
    /// The receiving side did not have this bundle.
    pub new: bool,
    #[serde(flatten)]
    pub moved: Moved,
    /// The objects of a thin bundle that the receiving side still lacks.
    pub lacking: usize,
}

pub struct Remote {
    backend: Box<dyn Backend>,
}

impl Remote {
    /// Contacts nobody yet. Once this has succeeded, the address is known to hold no secret.
    pub fn at(address: &OsStr) -> Result<Self> {
        Ok(Self { backend: backend::open(address)? })
    }

    /// For small files. Returns whether it wrote.
    fn write_unless_there(&self, name: &str, content: &[u8]) -> Result<bool> {
        if self.backend.read(name, 0..content.len() as u64 + 1)?.as_deref() == Some(content) {
            return Ok(false);
        }
        self.backend.write(name, content).map(|()| true)
    }

    /// Whether anything was ever pushed here.
    fn exists(&self) -> Result<bool> {
        let Some(text) = self.backend.read(FORMAT_FILE, 0..64)? else { return Ok(false) };
        match String::from_utf8_lossy(&text).trim_end() {
            FORMAT => Ok(true),
            other if other.starts_with("evarc remote ") => {
                Err(Error::new(format!("it is an {other}, and this evarc reads an {FORMAT}"))
                    .with_hint("upgrade evarc"))
            }
            other if other.starts_with("evarc store ") => Err(Error::new("it is a store, not a remote")
                .with_hint("push from one store to a new folder, and pull from that with --store")),
            _ => Err(Error::new(format!("its file `{FORMAT_FILE}` is damaged, or is not evarc's"))
                .with_hint(format!("name another place; in a remote, that file holds the line `{FORMAT}`"))),
        }
    }
}

/// Keeps the order, and starts nothing more after a failure. The threads mostly wait, so they outnumber the cores.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> Result<R> + Send + Sync) -> Result<Vec<R>> {
    static POOL: LazyLock<Option<rayon::ThreadPool>> =
        LazyLock::new(|| rayon::ThreadPoolBuilder::new().num_threads(PARALLEL).build().ok());
    match &*POOL {
        Some(pool) => pool.install(|| items.par_iter().with_max_len(1).map(work).collect()),
        None => items.iter().map(work).collect(),
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the remote is damaged: {cause}"))
        .with_hint("`evarc push --force` from a store that has a good copy of the bundle heals it")
}
