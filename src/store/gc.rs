//! Frees the objects that no kept bundle names.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use super::commit::next_number;
use super::layout::TEMPORARY;
use super::lock::Lock;
use super::pack::{self, Packed};
use super::staging::{Meter, Place};
use super::verify::Known;
use super::{Staging, Store, refs, rows};
use crate::error::{Context, Result};
use crate::model::Digest;

const PAUSE: Duration = Duration::from_millis(50);
const ATTEMPTS: u32 = 40;

/// What `gc` freed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Collected {
    pub objects: u64,
    /// On disk.
    pub bytes: u64,
    /// Another command was using the store, so nothing was done.
    pub postponed: bool,
}

impl Store {
    /// Waits two seconds at most for every `Staging`, in any process, to end.
    pub(crate) fn gc(&self) -> Result<Collected> {
        for _ in 0..ATTEMPTS {
            if let Some(lock) = self.layout.try_lock_for_gc()? {
                return self.collect(lock);
            }
            std::thread::sleep(PAUSE);
        }
        Ok(Collected { postponed: true, ..Collected::default() })
    }

    fn collect(&self, lock: Lock) -> Result<Collected> {
        let staging = Staging::new(self, lock)?;
        staging.rebuild_index_once()?;
        let live = staging.live_objects()?;
        let mut collected = Collected { bytes: self.clear_unfinished()?, ..Collected::default() };
        let is_complete = live.iter().all(|digest| matches!(staging.place(*digest), Ok(Some(_))));

        let mut wasteful = Vec::new();
        for number in self.layout.packs()? {
            match pack::read_table(&self.layout.pack(number))? {
                Some(table) => {
                    let kept = staging.still_needed(number, &table, &live)?;
                    if kept.len() < table.len() {
                        wasteful.push((number, table, kept));
                    }
                }
                None if is_complete => wasteful.push((number, Vec::new(), Vec::new())),
                // It may hold the only copy of what is missing.
                None => {}
            }
        }
        // Packs that need no copying go first, which makes room on a full disk.
        wasteful.sort_by_key(|(_, _, kept)| kept.iter().map(|place| place.blob().size).sum::<u64>());
        let mut freed = HashSet::new();
        for (number, table, kept) in wasteful {
            if let Some(bytes) = staging.repack(number, &table, &kept).context("cannot repack the store")? {
                collected.bytes += bytes;
                freed.extend(table.iter().map(|row| row.blob.digest).filter(|digest| !live.contains(digest)));
            }
        }
        self.index.lock()?.run(rows::delete_files_without_object)?;
        Ok(Collected { objects: freed.len() as u64, ..collected })
    }

    fn clear_unfinished(&self) -> Result<u64> {
        let mut bytes = 0;
        for path in self.layout.list(TEMPORARY, |name| Some(self.root().join(TEMPORARY).join(name)))? {
            let size = fs::symlink_metadata(&path).map_or(0, |found| found.len());
            bytes += fs::remove_file(path).map_or(0, |()| size);
        }
        Ok(bytes)
    }
}

impl Staging {
    fn live_objects(&self) -> Result<HashSet<Digest>> {
        let mut live = HashSet::new();
        for id in refs::list(&self.store().layout)? {
            let Known { objects, failure, .. } = self.known_objects(id);
            let objects = failure.map_or_else(|| self.with_chunks(&objects, |_| true), Err).map_err(|error| {
                let id = id.short();
                error
                    .during(format!("nothing was removed, since what bundle {id} needs is unknown"))
                    .with_hint(format!("import a good copy of it, or give it up with `evarc rm {id}`"))
            })?;
            live.extend(objects.iter().map(|blob| blob.digest));
        }
        Ok(live)
    }

    /// The live objects of which this pack holds the copy that counts.
    fn still_needed(&self, number: i64, table: &[Packed], live: &HashSet<Digest>) -> Result<Vec<Place>> {
        let mut kept = Vec::new();
        for row in table.iter().filter(|row| live.contains(&row.blob.digest)) {
            kept.extend(
                self.place(row.blob.digest)?
                    .filter(|place| matches!(place, Place::Store(stored) if stored.pack == number)),
            );
        }
        Ok(kept)
    }

    /// Replaces a pack by one of `kept`, and returns the bytes saved. One with damage among them is left alone.
    fn repack(&self, number: i64, table: &[Packed], kept: &[Place]) -> Result<Option<u64>> {
        for place in kept {
            if self.damage_of(place.blob(), &mut Meter::default())?.is_some() {
                return Ok(None);
            }
        }
        let new = if kept.is_empty() { None } else { Some(self.pack(kept)?) };
        let old = self.store().layout.pack(number);
        let new_size = new.as_ref().map_or(Ok(0), |new| fs::metadata(&new.path).map(|found| found.len()))?;
        let saved = fs::metadata(&old)?.len().saturating_sub(new_size);

        let mut change = self.store().index.lock()?;
        let placed = self.place_packs(Vec::from_iter(new), next_number(&mut change)?)?;
        fs::remove_file(old)?;
        change.finish(|db| {
            placed.iter().try_for_each(|(number, table)| rows::insert_pack(db, *number, table))?;
            rows::delete_pack(db, number, table)
        })?;
        Ok(Some(saved))
    }
}
