//! Signatures lie beside a bundle and are no part of its id. To the store they are opaque bytes.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;

use super::layout::{SIGNATURES, sync_folder};
use super::{Staging, Store};
use crate::error::{Context, Error, Result};
use crate::model::Digest;

const MAX_SIZE: u64 = 64 << 10;
const MAX_COUNT: usize = 256;

/// The armoured signatures of one bundle, each by its own digest.
pub type Signatures = BTreeMap<Digest, Vec<u8>>;

/// A bundle's manifest, and the signatures that claim to be over it.
#[derive(Clone, Debug)]
pub struct Signed {
    pub manifest: Vec<u8>,
    pub signatures: Signatures,
}

/// In the store and in a bundle file.
pub fn file_name(digest: Digest) -> String {
    format!("{digest}.sig")
}

pub fn digest_in(name: &str) -> Option<Digest> {
    Digest::from_hex(name.strip_suffix(".sig")?)
}

pub fn check_limits(count: usize, size: u64) -> Result<()> {
    match () {
        () if count > MAX_COUNT => Err(Error::new(format!("a bundle can have at most {MAX_COUNT} signatures"))),
        () if size > MAX_SIZE => Err(Error::new(format!("a signature can have at most {} KiB", MAX_SIZE >> 10))),
        () => Ok(()),
    }
}

impl Store {
    pub(crate) fn signatures(&self, id: Digest) -> Result<Signatures> {
        let folder = format!("{SIGNATURES}/{id}");
        if !self.root().join(&folder).exists() {
            return Ok(Signatures::new());
        }
        let read = |digest| {
            let path = self.root().join(&folder).join(file_name(digest));
            let signature = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            Ok((Digest::of(&signature), signature))
        };
        self.layout.list(&folder, digest_in)?.into_iter().map(read).collect()
    }

    pub(super) fn remove_signatures(&self, id: Digest) -> Result<()> {
        match fs::remove_dir_all(self.root().join(format!("{SIGNATURES}/{id}"))) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl Staging {
    /// Those in the store, those that were added here, and those of the file that the bundle was read from.
    pub fn signatures(&self, id: Digest) -> Result<Signatures> {
        let mut all = self.signatures_in_file(id)?;
        all.extend(self.store().signatures(id)?);
        Ok(all)
    }

    /// Without those that only the store has.
    pub fn signatures_in_file(&self, id: Digest) -> Result<Signatures> {
        let unread = self.state().unread_files.remove(&id);
        if let Some(file) = unread {
            self.stage_file(&file)?;
        }
        Ok(self.state().signatures.get(&id).cloned().unwrap_or_default())
    }

    /// The signature is stored at once if the bundle is kept, and otherwise when it is.
    pub fn add_signature(&self, id: Digest, signature: &[u8]) -> Result<()> {
        let mut all = self.signatures(id)?;
        all.insert(Digest::of(signature), signature.to_vec());
        check_limits(all.len(), signature.len() as u64)?;
        self.state().signatures.insert(id, all);
        if self.store().has(id)? { self.keep_signatures(id) } else { Ok(()) }
    }

    pub fn signed(&self, id: Digest) -> Result<Signed> {
        Ok(Signed { manifest: self.read(self.manifest(id)?.0)?, signatures: self.signatures(id)? })
    }

    pub(super) fn keep_signatures(&self, id: Digest) -> Result<()> {
        let Some(staged) = self.state().signatures.get(&id).filter(|staged| !staged.is_empty()).cloned() else {
            return Ok(());
        };
        check_limits(self.signatures(id)?.len(), 0)?;
        let (store, all) = (self.store(), self.store().root().join(SIGNATURES));
        let folder = all.join(id.to_string());
        DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        for (digest, signature) in staged {
            store.layout.write_durably(&folder, &file_name(digest), &signature)?;
        }
        sync_folder(&all).and_then(|()| sync_folder(store.root()))
    }
}
