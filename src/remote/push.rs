//! Sends a bundle: the packs of what the remote lacks, then the manifest, then the ref.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::mpsc::{SyncSender, sync_channel};

use super::catalog::{Catalog, pack_name};
use super::pack::{Draft, Join, cut, total};
use super::{FORMAT, FORMAT_FILE, MANIFESTS, Moved, Outcome, Ref, Remote};
use crate::error::{Error, Result};
use crate::model::Blob;
use crate::store::{Found, Staging};
use crate::sync::locked;

/// Each holds a pack in memory.
const SENDERS: usize = 4;

pub struct Push<'a> {
    remote: &'a Remote,
    staging: &'a Staging,
    catalog: Catalog,
    /// The objects and pieces that this push has added to the catalog's.
    sent: HashSet<Blob>,
}

impl<'a> Push<'a> {
    /// Makes the remote if there is none. With `force`, it is taken to hold no content.
    pub fn begin(remote: &'a Remote, staging: &'a Staging, force: bool) -> Result<Self> {
        if !remote.exists()? {
            remote.backend.write(FORMAT_FILE, format!("{FORMAT}\n").as_bytes())?;
        }
        let catalog = if force { Catalog::default() } else { Catalog::read(remote, staging.store())? };
        Ok(Self { remote, staging, catalog, sent: HashSet::new() })
    }

    pub fn send(&mut self, found: &Found, name: &str) -> Result<Outcome> {
        let (head, manifest) = self.staging.manifest(found.id)?;
        let mut seen = HashSet::new();
        let mut missing = [manifest.parts(), found.bundle.blobs()].concat();
        missing
            .retain(|blob| seen.insert(*blob) && !self.sent.contains(blob) && self.catalog.pieces_of(*blob).is_none());
        let (left_out, at_hand) = (self.staging.left_out(found.id), |blob: &Blob| self.staging.holds(*blob));
        let lacking =
            missing.extract_if(.., |blob| left_out.contains(blob) && matches!(at_hand(blob), Ok(false))).count();
        let mut moved = Moved { objects: missing.len() as u64, bytes: self.send_packs(&missing)? };

        if self.remote.write_unless_there(&format!("{MANIFESTS}/{}", found.id), &self.staging.read(head)?)? {
            moved += Moved { objects: 1, bytes: head.size };
        }
        self.remote.add_signatures(found.id, self.staging.signatures(found.id)?)?;
        let arrival = jiff::Timestamp::now().as_nanosecond() as i64;
        let pushed = Ref { id: found.id, name: name.into(), kind: found.bundle.kind, arrival, thin: lacking > 0 };
        Ok(Outcome { new: self.remote.write_ref(pushed)?, moved, lacking })
    }

    /// This thread reads and cuts, while others compress and upload.
    fn send_packs(&mut self, objects: &[Blob]) -> Result<u64> {
        let (remote, meter) = (self.remote, Mutex::new(self.staging.meter(total(objects))));
        let (queue, drafts) = sync_channel::<Draft>(0);
        let drafts = Mutex::new(Some(drafts));
        let advance = |bytes: u64| locked(&meter).advance(bytes as usize);
        let next = || locked(&drafts).as_ref()?.recv().ok();
        let upload = |draft: Draft| -> Result<u64> {
            let size = draft.size;
            let (table, pack) = draft.finish()?;
            remote.backend.write(&pack_name(table), &pack)?;
            advance(size);
            Ok(pack.len() as u64)
        };
        // The first failure closes the queue, which stops the others.
        let sender =
            || std::iter::from_fn(next).map(upload).sum::<Result<u64>>().inspect_err(|_| *locked(&drafts) = None);
        std::thread::scope(|scope| {
            let senders = (0..SENDERS).map(|_| std::thread::Builder::new().spawn_scoped(scope, sender));
            let senders = senders.collect::<Result<Vec<_>, _>>();
            let filled = if senders.is_ok() { self.fill(objects, &queue, &advance) } else { Ok(()) };
            drop(queue);
            let ended = |sender: std::thread::ScopedJoinHandle<Result<u64>>| sender.join().map_err(|_| stopped())?;
            let bytes = senders?.into_iter().map(ended).sum::<Result<u64>>()?;
            filled.map(|()| bytes)
        })
    }

    fn fill(&mut self, objects: &[Blob], queue: &SyncSender<Draft>, skip: &dyn Fn(u64)) -> Result<()> {
        let mut draft = Draft::default();
        let pass_on = |draft: &mut Draft| queue.send(std::mem::take(draft)).map_err(|_| stopped());
        for &whole in objects {
            let mut pieces = Vec::new();
            // The reader fails before a damaged object's last bytes, so such an object never gets its join.
            cut(self.staging.open(whole)?, whole.size, |content| {
                if draft.is_full() {
                    pass_on(&mut draft)?;
                }
                let piece = if content.len() as u64 == whole.size { whole } else { Blob::of(&content) };
                pieces.push(piece);
                if !self.catalog.has_piece(piece) && self.sent.insert(piece) {
                    draft.add(piece, content);
                } else {
                    skip(piece.size);
                }
                Ok(())
            })?;
            if self.sent.insert(whole) && pieces != [whole] {
                draft.add_join(Join { whole, pieces })?;
            }
        }
        if draft.is_empty() { Ok(()) } else { pass_on(&mut draft) }
    }
}

fn stopped() -> Error {
    Error::new("an uploading thread has stopped")
}
