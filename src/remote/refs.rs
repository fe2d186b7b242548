//! A ref at a remote says that a bundle is there. It is written last.

use serde::{Deserialize, Serialize};

use super::{REFS, Remote, damaged, in_parallel};
use crate::error::{Error, Result};
use crate::model::manifest::MAX_MANIFEST;
use crate::model::{Digest, Kind, cbor};
use crate::store::{seal, unseal};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ref {
    pub id: Digest,
    pub name: String,
    pub kind: Kind,
    /// When it was first pushed, in nanoseconds since 1970.
    pub arrival: i64,
    /// It was pushed without some of its inputs, so their absence is no damage.
    pub thin: bool,
}

impl Remote {
    /// Oldest first.
    pub fn refs(&self) -> Result<Vec<Ref>> {
        let mut refs: Vec<Ref> = in_parallel(&self.ids()?, |id| self.read_ref(*id))?.into_iter().flatten().collect();
        refs.sort_by_key(|found| (found.arrival, found.id));
        Ok(refs)
    }

    fn ids(&self) -> Result<Vec<Digest>> {
        if !self.exists()? {
            return Err(Error::new("there is no remote there")
                .with_hint("check the address; `evarc push BUNDLE REMOTE` makes a remote"));
        }
        Ok(self.backend.list(REFS)?.iter().filter_map(|(name, _)| Digest::from_hex(name)).collect())
    }

    /// By name, id prefix or `latest`, as in a store.
    pub fn find(&self, text: &str) -> Result<Option<Ref>> {
        let prefix = text.to_ascii_lowercase();
        let by_id: Vec<_> =
            self.ids()?.into_iter().filter(|id| text.len() >= 4 && id.to_string().starts_with(&prefix)).collect();
        // No name may stand in for a whole id.
        let named = match Digest::from_hex(text) {
            Some(_) => None,
            None => {
                self.refs()?.into_iter().rfind(|it| it.kind != Kind::Replay && (text == "latest" || it.name == text))
            }
        };
        match (named, by_id.as_slice()) {
            (Some(named), _) => Ok(Some(named)),
            (None, []) => Ok(None),
            (None, [only]) => self.read_ref(*only),
            (None, several) => {
                Err(Error::new(format!("`{text}` is ambiguous: it begins the ids of {} bundles", several.len()))
                    .with_hint("give more of the id"))
            }
        }
    }

    /// A damaged ref is an error: passing over it would give an older bundle for a name.
    pub fn read_ref(&self, id: Digest) -> Result<Option<Ref>> {
        let unreadable = || {
            let error = damaged(format!("{REFS}/{id} is not a valid ref"));
            error.with_hint("push that bundle again, or delete the ref; other bundles can be pulled by their whole ids")
        };
        self.ref_file(id)?.map(|bytes| Ref::decode(&bytes, id).ok_or_else(unreadable)).transpose()
    }

    /// Leaves a sound ref of the same name alone. Returns whether there was none.
    pub(super) fn write_ref(&self, new: Ref) -> Result<bool> {
        let old = self.ref_file(new.id)?.and_then(|bytes| Ref::decode(&bytes, new.id));
        let new = Ref { arrival: old.as_ref().map_or(new.arrival, |old| old.arrival), ..new };
        if old.as_ref() != Some(&new) {
            self.backend.write(&format!("{REFS}/{}", new.id), &seal(cbor::encode(&new)?))?;
        }
        Ok(old.is_none())
    }

    fn ref_file(&self, id: Digest) -> Result<Option<Vec<u8>>> {
        self.backend.read(&format!("{REFS}/{id}"), 0..MAX_MANIFEST)
    }
}

impl Ref {
    fn decode(bytes: &[u8], id: Digest) -> Option<Self> {
        cbor::decode_leniently::<Self>(unseal(bytes).ok()?).ok().filter(|found| found.id == id)
    }
}
