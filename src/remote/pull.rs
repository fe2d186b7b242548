//! Fetches what the store lacks of a bundle from a remote that anyone may have written.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::Write;
use std::sync::Mutex;

use super::catalog::{Catalog, Located, pack_name};
use super::partial::Journal;
use super::{MANIFESTS, Moved, Outcome, Ref, Remote, damaged, in_parallel};
use crate::error::{Error, Result};
use crate::model::manifest::{MAX_MANIFEST, Manifest};
use crate::model::{Blob, Digest};
use crate::store::staging::Meter;
use crate::store::{Found, ObjectWriter, Staging};
use crate::sync::locked;

/// Frames this close are fetched in one request, with what lies between.
const WORTH_BRIDGING: u64 = 64 << 10;
const LARGEST_REQUEST: u64 = 8 << 20;

pub struct Pull<'a> {
    remote: &'a Remote,
    staging: &'a Staging,
    catalog: Catalog,
    /// Objects of which the store is known to have a good copy.
    sound: HashSet<Blob>,
    /// What has moved of bundles that `fetch` has yet to report.
    manifests: HashMap<Digest, Moved>,
}

impl<'a> Pull<'a> {
    /// Call this after reading the refs, so that the packs of those bundles are all there.
    pub fn begin(remote: &'a Remote, staging: &'a Staging) -> Result<Self> {
        let catalog = Catalog::read(remote, staging.store())?;
        Ok(Self { remote, staging, catalog, sound: HashSet::new(), manifests: HashMap::new() })
    }

    pub fn parents(&mut self, id: Digest) -> Result<Vec<Digest>> {
        let moved = self.stage_manifest(id)?;
        self.manifests.insert(id, moved);
        Ok(self.staging.manifest(id)?.1.parents().to_vec())
    }

    /// Stages the bundle, and hands it to `keep`. What was fetched is set aside until that has succeeded.
    pub fn fetch(&mut self, wanted: &Ref, keep: impl FnOnce(&Found, Moved) -> Result<()>) -> Result<Outcome> {
        let journal = Journal::open(self.staging.store(), wanted.id)?;
        let mut moved = self.manifests.remove(&wanted.id).map_or_else(|| self.stage_manifest(wanted.id), Ok)?;
        moved += self.stage(self.staging.manifest(wanted.id)?.1.parts(), &journal)?;
        let found = self.staging.load(wanted.id)?;
        let absent = if wanted.thin { self.on_neither_side(&found)? } else { HashSet::new() };
        moved +=
            self.stage(found.bundle.blobs().into_iter().filter(|blob| !absent.contains(blob)).collect(), &journal)?;
        let outcome = Outcome { new: !self.staging.store().has(found.id)?, moved, lacking: absent.len() };
        self.staging.leave_out(found.id, &found.bundle, absent)?;
        for signature in self.remote.signatures(found.id)? {
            self.staging.add_signature(found.id, &signature)?;
        }
        keep(&found, moved)?;
        journal.remove();
        Ok(outcome)
    }

    /// Of what a thin bundle may lack.
    fn on_neither_side(&self, found: &Found) -> Result<HashSet<Blob>> {
        let (omissible, lacking) = (found.bundle.omissible(), self.staging.lacking(&found.bundle)?);
        Ok(lacking
            .into_iter()
            .filter(|blob| omissible.contains(blob) && self.catalog.pieces_of(*blob).is_none())
            .collect())
    }

    fn stage_manifest(&mut self, id: Digest) -> Result<Moved> {
        if let Some(place) = self.staging.place(id)?
            && self.is_sound(place.blob())?
        {
            return Ok(Moved::default());
        }
        let name = format!("{MANIFESTS}/{id}");
        let bytes =
            self.remote.backend.read(&name, 0..MAX_MANIFEST)?.ok_or_else(|| damaged(format!("{name} is missing")))?;
        if Digest::of(&bytes) != id {
            return Err(damaged(format!("{name} does not match its digest")));
        }
        Manifest::decode(&bytes)?;
        Ok(Moved { objects: 1, bytes: self.staging.put_bytes(&bytes)?.size })
    }

    /// Reads the store's copy, so that a damaged one is replaced.
    fn is_sound(&mut self, blob: Blob) -> Result<bool> {
        if !self.sound.contains(&blob)
            && self.staging.has(blob)?
            && self.staging.damage_of(blob, &mut Meter::default())?.is_none()
        {
            self.sound.insert(blob);
        }
        Ok(self.sound.contains(&blob))
    }

    fn stage(&mut self, objects: Vec<Blob>, journal: &Journal) -> Result<Moved> {
        let (mut missing, mut needed) = (Vec::new(), Vec::new());
        for object in objects {
            if self.is_sound(object)? {
                continue;
            }
            let pieces = self.catalog.pieces_of(object).ok_or_else(|| self.lacks(object))?;
            for &piece in &pieces {
                if !self.is_sound(piece)? {
                    needed.push(piece);
                }
            }
            missing.push((object, pieces));
        }
        let (frames, bytes) = self.download(needed, journal)?;
        // In the order of frames, so that each is decoded once.
        missing.sort_by_cached_key(|(_, pieces)| pieces.first().and_then(|piece| frames.get(piece).copied()));
        let mut meter = self.staging.meter(missing.iter().fold(0, |sum, (object, _)| object.size.saturating_add(sum)));
        let mut decoded = HashMap::new();
        for (object, pieces) in &missing {
            let mut writer = ObjectWriter::new(self.staging);
            for piece in pieces {
                if !decoded.contains_key(piece) {
                    decoded = match frames.get(piece).map(|index| &self.catalog.frames[*index]) {
                        Some(at) => {
                            at.frame.pieces.iter().copied().zip(set_aside(at, journal)?.ok_or_else(rotted)?).collect()
                        }
                        None => HashMap::from([(*piece, self.staging.read(*piece)?)]),
                    };
                }
                writer.write_all(&decoded[piece])?;
                meter.advance(piece.size as usize);
            }
            if writer.finish()? != *object {
                return Err(damaged(format!("the pieces of object {} do not match its digest", object.digest)));
            }
            self.sound.insert(*object);
        }
        Ok(Moved { objects: missing.len() as u64, bytes })
    }

    /// Puts a sound frame for each piece into the journal. Returns which frame that is, and the bytes moved.
    fn download(&self, mut needed: Vec<Blob>, journal: &Journal) -> Result<(HashMap<Blob, usize>, u64)> {
        let (mut found, mut tried, mut bytes) = (HashMap::new(), HashSet::new(), 0);
        // Each round turns to other copies of what the last found damaged.
        while !needed.is_empty() {
            let mut chosen = BTreeSet::new();
            for &piece in &needed {
                let untried = self.catalog.copies(piece).find(|index| !tried.contains(index));
                chosen.insert(untried.ok_or_else(|| self.spoilt(piece))?);
            }
            let chosen = Vec::from_iter(chosen);
            let are_here =
                in_parallel(&chosen, |index| Ok(set_aside(&self.catalog.frames[*index], journal)?.is_some()))?;
            let those = |here| chosen.iter().zip(&are_here).filter(move |it| *it.1 == here).map(|it| *it.0);

            let requests = coalesce(&self.catalog.frames, those(false));
            let size = requests.iter().map(|request| self.span(request)).map(|span| span.end - span.start).sum();
            let meter = Mutex::new(self.staging.meter(size));
            let fetched = in_parallel(&requests, |request| self.fetch_frames(request, journal, &meter))?;
            bytes += size;
            for index in those(true).chain(fetched.into_iter().flatten()) {
                found.extend(self.catalog.frames[index].frame.pieces.iter().map(|piece| (*piece, index)));
            }
            tried.extend(chosen);
            needed.retain(|piece| !found.contains_key(piece));
        }
        Ok((found, bytes))
    }

    fn span(&self, request: &[usize]) -> std::ops::Range<u64> {
        self.catalog.frames[request[0]].offset..self.catalog.frames[request[request.len() - 1]].range().end
    }

    /// Returns those of the frames that proved sound.
    fn fetch_frames(&self, request: &[usize], journal: &Journal, meter: &Mutex<Meter>) -> Result<Vec<usize>> {
        let (span, mut sound) = (self.span(request), Vec::new());
        let name = pack_name(self.catalog.frames[request[0]].pack);
        let bytes = self.remote.backend.read(&name, span.clone())?.unwrap_or_default();
        for &index in request {
            let at = &self.catalog.frames[index];
            let frame = bytes.get((at.offset - span.start) as usize..(at.range().end - span.start) as usize);
            if let Some(frame) = frame.filter(|frame| at.frame.decode(frame).is_some()) {
                journal.add(at.frame.key(), frame)?;
                sound.push(index);
            }
        }
        locked(meter).advance(bytes.len());
        Ok(sound)
    }

    fn lacks(&self, object: Blob) -> Error {
        let cause = self.catalog.unreadable.first().map(|pack| format!(", and {} cannot be read", pack_name(*pack)));
        damaged(format!("it lacks object {}{}", object.digest, cause.unwrap_or_default()))
    }

    fn spoilt(&self, piece: Blob) -> Error {
        let packs: Vec<_> =
            self.catalog.copies(piece).map(|index| pack_name(self.catalog.frames[index].pack)).collect();
        damaged(format!("the content of {} does not match its digests", packs.join(" and ")))
    }
}

/// The frame's pieces, if the journal has a sound copy.
fn set_aside(at: &Located, journal: &Journal) -> Result<Option<Vec<Vec<u8>>>> {
    Ok(journal.get(at.frame.key())?.and_then(|frame| at.frame.decode(&frame)))
}

fn rotted() -> Error {
    Error::new("what was downloaded has changed on this machine's disk").with_hint("pull again")
}

/// Groups frames, given in order, into requests.
fn coalesce(frames: &[Located], wanted: impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut requests: Vec<Vec<usize>> = Vec::new();
    for index in wanted {
        let next = &frames[index];
        let fits = |request: &&mut Vec<usize>| {
            let (first, last) = (&frames[request[0]], &frames[request[request.len() - 1]]);
            next.pack == first.pack
                && next.offset.checked_sub(last.range().end).is_some_and(|gap| gap <= WORTH_BRIDGING)
                && next.range().end - first.offset <= LARGEST_REQUEST
        };
        match requests.last_mut().filter(fits) {
            Some(request) => request.push(index),
            None => requests.push(vec![index]),
        }
    }
    requests
}
