//! Reads everything again, to find damage before a replay does.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::path::Path;

use super::archive::{self, Archive, Fault};
use super::find::Source;
use super::reader::{DAMAGED, HEALING_HINT, hash, missing, pour};
use super::staging::Meter;
use super::{Signed, Staging, refs};
use crate::error::{Context, Error, Result};
use crate::model::thin::Lack;
use crate::model::{Blob, Digest};

/// What was checked, and what is wrong with it.
#[derive(Clone, Debug, Default)]
pub struct Verification {
    pub bundles: Vec<Digest>,
    pub objects: u64,
    pub bytes: u64,
    pub damage: Vec<Damage>,
    /// Of a sound bundle file: the signatures that it holds itself.
    pub signed: Option<Signed>,
    /// By bundle, the input files that it names and does not hold. That is no damage.
    pub lacking: Vec<(Digest, Vec<Lack>)>,
}

/// The objects of a kept bundle, as far as it can be read.
pub(super) struct Known {
    pub objects: Vec<Blob>,
    pub lacks: Vec<Lack>,
    /// Why it can be read no further.
    pub failure: Option<Error>,
}

#[derive(Clone, Debug)]
pub struct Damage {
    /// `None` where it is a bundle file or a ref that is damaged.
    pub object: Option<Digest>,
    /// The kept bundles that it affects.
    pub bundles: Vec<Digest>,
    /// What is wrong, with the next step as its hint.
    pub cause: Error,
}

impl Staging {
    /// Checks every kept bundle.
    pub fn verify_all(&self) -> Result<Verification> {
        self.rebuild_index_once()?;
        self.verify_kept(self.store().log()?.iter().map(|logged| logged.id).collect())
    }

    /// Checks one that has been staged, as a download is.
    pub fn verify_staged(&self, id: Digest) -> Result<Verification> {
        Ok(Verification { signed: Some(self.signed(id)?), ..self.verify_bundles(vec![id])? })
    }

    /// Checks what `resolve` would find, even if it is too damaged for that.
    pub fn verify_named(&self, what: &OsStr) -> Result<Verification> {
        match self.store().source(what)? {
            Source::File(path) => self.verify_file(path),
            Source::Kept(id) => self.verify_kept(vec![id]),
        }
    }

    /// Reads the file alone. It is an error, not damage, if it cannot be read or has a newer format.
    pub fn verify_file(&self, path: &Path) -> Result<Verification> {
        let action = || format!("cannot read the bundle {}", path.display());
        let file = self.open_bundle_file(path).with_context(action)?;
        let (mut objects, mut bytes) = (0, 0);
        let mut check = |blob: Blob, content: &mut dyn Read| {
            (objects, bytes) = (objects + 1, bytes + blob.size);
            Ok(hash(content, blob.size)?)
        };
        let read = archive::read(&file, self.meter(file.metadata()?.len()), &mut check);
        let read = read.map_err(|fault| match fault {
            Fault::Failed(_) if file.metadata().is_ok_and(|found| found.is_file()) => {
                archive::check_checksum(&file).err().unwrap_or(fault)
            }
            _ => fault,
        });
        match read {
            Ok(Archive { found, signed, left_out }) => {
                let lacks = found.bundle.lacks(&left_out);
                let lacking = Vec::from_iter((!lacks.is_empty()).then_some((found.id, lacks)));
                Ok(Verification {
                    bundles: vec![found.id],
                    objects,
                    bytes,
                    damage: Vec::new(),
                    signed: Some(signed),
                    lacking,
                })
            }
            Err(Fault::Damaged(cause)) => {
                let damage = vec![Damage { object: None, bundles: Vec::new(), cause: cause.during(path.display()) }];
                Ok(Verification { objects, bytes, damage, ..Verification::default() })
            }
            Err(Fault::Failed(error)) => Err(error.during(action())),
        }
    }

    fn verify_kept(&self, ids: Vec<Digest>) -> Result<Verification> {
        let mut verification = self.verify_bundles(ids)?;
        for &id in &verification.bundles {
            // A bundle that has just been removed is not damaged.
            if let Err(error) = refs::read(&self.store().layout, id)
                && self.store().has(id)?
            {
                let cause = error.during(format!("the ref of bundle {} is damaged", id.short()));
                verification.damage.push(Damage {
                    object: None,
                    bundles: vec![id],
                    cause: cause.with_hint("export the bundle and import it again"),
                });
            }
        }
        Ok(verification)
    }

    fn verify_bundles(&self, ids: Vec<Digest>) -> Result<Verification> {
        let mut seen = HashSet::new();
        let mut blobs = Vec::new();
        let (mut unloadable, mut lacking) = (Vec::new(), Vec::new());
        for &id in &ids {
            let Known { objects, lacks, failure } = self.known_objects(id);
            lacking.extend((!lacks.is_empty()).then_some((id, lacks)));
            blobs.extend(objects.into_iter().filter(|blob| seen.insert(*blob)));
            unloadable.extend(failure.map(|cause| (id, cause)));
        }
        let bytes = blobs.iter().fold(0u64, |sum, blob| sum.saturating_add(blob.size));
        let mut meter = self.meter(bytes);
        let mut damage = BTreeMap::new();
        for &blob in &blobs {
            if let Some(cause) = self.damage_of(blob, &mut meter)? {
                damage.insert(blob.digest, Damage { object: Some(blob.digest), bundles: Vec::new(), cause });
            }
        }
        // The lists are read again rather than held, which would take memory for every bundle.
        for &id in if damage.is_empty() { &[] } else { ids.as_slice() } {
            for blob in self.known_objects(id).objects {
                damage.entry(blob.digest).and_modify(|damage| damage.bundles.push(id));
            }
        }
        for (id, cause) in unloadable {
            if !damage.values().any(|damage| damage.bundles.contains(&id)) {
                damage.insert(id, Damage { object: Some(id), bundles: vec![id], cause: cause.with_hint(HEALING_HINT) });
            }
        }
        Ok(Verification {
            bundles: ids,
            lacking,
            objects: blobs.len() as u64,
            bytes,
            damage: damage.into_values().collect(),
            signed: None,
        })
    }

    pub(super) fn known_objects(&self, id: Digest) -> Known {
        let (mut objects, mut lacks) = (Vec::new(), Vec::new());
        let mut list = || {
            objects.push(self.search(id)?.ok_or_else(|| missing(id))?.blob());
            let (_, manifest) = self.manifest(id)?;
            objects.extend(manifest.parts());
            let (bundle, left_out) = (manifest.assemble(&mut |part| self.read(part))?, self.still_left_out(id)?);
            objects.extend(bundle.blobs().into_iter().filter(|blob| !left_out.contains(blob)));
            lacks = bundle.lacks(&left_out);
            Ok(())
        };
        let failure = list().err();
        Known { objects, lacks, failure }
    }

    pub fn damage_of(&self, blob: Blob, meter: &mut Meter) -> Result<Option<Error>> {
        let read = |reader| pour(&mut meter.watch(reader), blob.size, |_| io::Result::Ok(()));
        match self.reader(blob).and_then(read) {
            Ok(()) => Ok(None),
            Err(error) if error.kind() == DAMAGED => Ok(Some(error.into())),
            Err(error) => Err(error.into()),
        }
    }
}
