//! A ref says that a bundle is kept, and holds what `log` shows of it.

use std::fs;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::layout::{Layout, REFS, sync_folder};
use super::{Store, rows, seal, unseal};
use crate::error::Result;
use crate::model::{Blob, Bundle, Digest, Exit, Kind, cbor};

/// A kept bundle, as the log lists it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logged {
    pub id: Digest,
    /// The name in this store, which an import may have chosen.
    pub name: String,
    pub kind: Kind,
    /// Nanoseconds since 1970.
    pub created: i64,
    /// When it was last recorded or imported here. No two bundles share a value.
    pub arrival: i64,
    pub args: Vec<BString>,
    /// That of the first run.
    pub exit: Option<Exit>,
    /// The objects that a thin bundle came without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<Blob>,
}

impl Logged {
    pub(super) fn of(id: Digest, bundle: &Bundle, name: String, arrival: i64) -> Self {
        let args = bundle.world.as_ref().map(|world| world.process.args.clone()).unwrap_or_default();
        let exit = bundle.runs.first().map(|run| run.exit);
        Self { id, name, kind: bundle.kind, created: bundle.created, arrival, args, exit, left_out: Vec::new() }
    }

    /// A damaged ref still keeps its bundle, which can be named by its id.
    pub(super) fn of_damaged_ref(id: Digest) -> Self {
        Self {
            id,
            name: id.short(),
            kind: Kind::Record,
            created: 0,
            arrival: 0,
            args: Vec::new(),
            exit: None,
            left_out: Vec::new(),
        }
    }

    pub(super) fn encode(&self) -> Result<Vec<u8>> {
        cbor::encode(self).map(seal)
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self> {
        cbor::decode_leniently(unseal(bytes)?)
    }
}

pub fn list(layout: &Layout) -> Result<Vec<Digest>> {
    layout.list(REFS, Digest::from_hex)
}

pub fn read(layout: &Layout, id: Digest) -> Result<Logged> {
    Logged::decode(&fs::read(layout.root().join(format!("{REFS}/{id}")))?)
}

pub fn write(layout: &Layout, logged: &Logged) -> Result<()> {
    layout.write_durably(&layout.root().join(REFS), &logged.id.to_string(), &logged.encode()?)
}

pub fn remove(layout: &Layout, id: Digest) -> Result<()> {
    let folder = layout.root().join(REFS);
    fs::remove_file(folder.join(id.to_string()))?;
    sync_folder(&folder)
}

impl Store {
    /// The name that a bundle has here, if it is kept.
    pub(crate) fn kept_name(&self, id: Digest) -> Result<Option<String>> {
        self.index.refresh()?;
        Ok(self.index.read(|db| rows::bundle(db, id))?.map(|logged| logged.name))
    }
}
