//! Moves a bundle from staging into the store: packs first, then the ref, each synced.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::time::{SystemTime, UNIX_EPOCH};

use super::digest_cache::FileKey;
use super::index::Change;
use super::layout::{PACKS, sync_folder};
use super::links::Links;
use super::pack::{NewPack, PackWriter, Packed, SMALL};
use super::rows::{self, Stored};
use super::spool::Spool;
use super::staging::Place;
use super::{Found, Logged, Staging, refs};
use crate::error::{Context, Error, Result};
use crate::model::manifest::Manifest;
use crate::model::{Blob, Bundle, Digest, Sealed};

/// A smaller spool is copied, which saves a pack and its sync.
const WORTH_A_PACK: u64 = 8 << 20;

impl Staging {
    /// Keeps a new bundle, and those staged objects that it names. Returns its id.
    pub fn commit(&self, bundle: &Sealed<Bundle>) -> Result<Digest> {
        let store = || {
            let (head, manifest) = self.put_manifest(bundle)?;
            let objects = [vec![head], manifest.parts(), bundle.blobs()].concat();
            self.publish(head.digest, bundle, None, &objects).map(|()| head.digest)
        };
        store().context("cannot store the bundle")
    }

    #[cfg(any(test, fuzzing))]
    pub fn commit_made_up(&self, bundle: &Bundle) -> Result<Digest> {
        self.commit(&Sealed::made_up(bundle.clone()))
    }

    /// Makes a new bundle ready to be exported, and does not keep it.
    pub fn draft(&self, bundle: Sealed<Bundle>) -> Result<Found> {
        Ok(Found { id: self.put_manifest(&bundle)?.0.digest, bundle: bundle.into_inner() })
    }

    fn put_manifest(&self, bundle: &Bundle) -> Result<(Blob, Manifest)> {
        let manifest = Manifest::of(bundle, &mut |part| self.put_bytes(part))?;
        Ok((self.put_bytes(&manifest.encode()?)?, manifest))
    }

    /// Imports a bundle, as the newest, under `name` or else the one that it has.
    ///
    /// To heal what has rotted, this reads all that the store has of a bundle whose file `resolve` did not read.
    pub fn keep(&self, found: &Found, name: Option<&str>) -> Result<()> {
        let store = || {
            let unread = self.state().unread_files.remove(&found.id);
            if let Some(file) = unread {
                self.stage_file(&file)?;
            }
            self.publish(found.id, &found.bundle, name, &self.objects(found)?)?;
            self.keep_signatures(found.id)
        };
        store().with_context(|| format!("cannot import bundle {}", found.id.short()))
    }

    fn publish(&self, id: Digest, bundle: &Bundle, name: Option<&str>, objects: &[Blob]) -> Result<()> {
        let mut left_out = self.lacking(bundle)?;
        left_out.retain(|blob| self.is_left_out(*blob));
        let absent: HashSet<&Blob> = left_out.iter().collect();
        let objects: Vec<Blob> = objects.iter().filter(|blob| !absent.contains(blob)).copied().collect();
        let objects = self.with_chunks(&objects, |place| !matches!(place, Place::Store(_)))?;
        let mut named: HashSet<Digest> = objects.iter().map(|blob| blob.digest).collect();
        let (packs, links) = rayon::join(|| self.pack_staged(&objects, &named), || Links::of(id, bundle));
        let packs = packs?;
        named.extend(bundle.input_files().filter_map(|entry| Some(entry.content()?.digest)));
        let hashed: Vec<(FileKey, Digest)> =
            self.state().hashed.extract_if(.., |file| named.contains(&file.1)).collect();

        let mut change = self.store().index.lock()?;
        self.check_still_stored(&objects, &mut change)?;
        let earlier = change.run(|db| rows::bundle(db, id))?.filter(|earlier| *earlier != Logged::of_damaged_ref(id));
        let name =
            name.map(String::from).or(earlier.map(|earlier| earlier.name)).unwrap_or_else(|| bundle.name.clone());
        let logged = Logged { left_out, ..Logged::of(id, bundle, name, next_number(&mut change)?) };
        let packs = self.place_packs(packs, logged.arrival)?;
        refs::write(&self.store().layout, &logged)?;
        change.finish(|db| {
            packs.iter().try_for_each(|(number, table)| rows::insert_pack(db, *number, table))?;
            hashed.iter().try_for_each(|(key, digest)| rows::insert_file(db, key, *digest))?;
            links.insert(db)?;
            rows::insert_bundle(db, &logged)
        })
    }

    /// The claim of a run that was suspended expires, and another node's `gc` may then free what it counts on.
    fn check_still_stored(&self, objects: &[Blob], change: &mut Change) -> Result<()> {
        let mut packs = HashMap::new();
        for blob in objects {
            let Some(Place::Store(Stored { pack, .. })) = self.state().places.get(&blob.digest).cloned() else {
                continue;
            };
            let is_there = *packs.entry(pack).or_insert_with(|| self.store().layout.pack(pack).exists());
            if !is_there && change.run(|db| rows::object(db, blob.digest))?.is_none() {
                return Err(Error::new(format!("object {} was removed from the store meanwhile", blob.digest.short()))
                    .with_hint("run the command again"));
            }
        }
        Ok(())
    }

    /// Renames the packs into the store, numbered from `first`, and reads their objects there from now on.
    pub(super) fn place_packs(&self, packs: Vec<NewPack>, first: i64) -> Result<Vec<(i64, Vec<Packed>)>> {
        let layout = &self.store().layout;
        if packs.iter().flat_map(|pack| &pack.table).any(Packed::is_list) {
            layout.upgrade()?;
        }
        let mut placed = Vec::new();
        for (NewPack { path, table }, number) in packs.into_iter().zip(first..) {
            path.persist(layout.pack(number)).map_err(|failed| failed.error)?;
            placed.push((number, table));
        }
        // Even with no new pack: a writer that was killed may have left one that we count on unsynced.
        sync_folder(&layout.root().join(PACKS))?;
        for (pack, table) in &placed {
            let place =
                |&packed: &Packed| (packed.blob.digest, Place::Store(Stored { pack: *pack, packed, damaged: false }));
            self.state().places.extend(table.iter().map(place));
        }
        Ok(placed)
    }

    fn pack_staged(&self, objects: &[Blob], named: &HashSet<Digest>) -> Result<Vec<NewPack>> {
        let mut staged = Vec::new();
        for &blob in objects {
            let place = self.place_of(blob)?;
            if !matches!(place, Place::Store(_)) {
                staged.push(place);
            }
        }
        let mut packs = self.adopt_spools(named)?;
        let mut packed: HashSet<Digest> =
            packs.iter().flat_map(|pack| &pack.table).map(|row| row.blob.digest).collect();
        staged.retain(|place| packed.insert(place.blob().digest));
        if !staged.is_empty() {
            packs.push(self.pack(&staged)?);
        }
        Ok(packs)
    }

    /// A spool that holds nothing but named objects becomes a pack as it is.
    fn adopt_spools(&self, named: &HashSet<Digest>) -> Result<Vec<NewPack>> {
        let is_wanted = |spool: &mut Spool| {
            spool.end >= WORTH_A_PACK && spool.table.iter().all(|row| named.contains(&row.blob.digest))
        };
        let wanted: Vec<Spool> = self.state().idle_spools.extract_if(.., is_wanted).collect();
        let adopt = |spool: Spool| {
            Some(NewPack::finish(&spool.file, spool.link(&self.store().layout)?, spool.end, spool.table))
        };
        wanted.into_iter().filter_map(adopt).collect()
    }

    /// Copies objects into a new pack.
    pub(super) fn pack(&self, places: &[Place]) -> Result<NewPack> {
        let layout = &self.store().layout;
        let mut writer = PackWriter::new(layout)?;
        for place in places {
            match place {
                Place::Spool { file, packed } => writer.add_frame(file, *packed)?,
                Place::Store(Stored { pack, packed, .. }) if packed.blob.size > SMALL => {
                    writer.add_frame(&File::open(layout.pack(*pack))?, *packed)?;
                }
                small => writer.add_small(small.blob(), &self.read(small.blob())?)?,
            }
        }
        writer.finish()
    }
}

/// For packs and arrivals: the time in nanoseconds, but rising even where the clock does not.
pub fn next_number(change: &mut Change) -> Result<i64> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64);
    Ok(now.max(change.run(rows::last_number)?.saturating_add(1)))
}
