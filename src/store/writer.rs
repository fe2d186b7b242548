//! Stages one object as it streams by.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use sha2::{Digest as _, Sha256};
use zstd::bulk::Compressor;

use super::chunks::{LONGEST, WHOLE, encode_list, first_cut};
use super::pack::{Extent, LEVEL, LIST, Packed, SMALL};
use super::spool::Spool;
use super::staging::{Meter, Place};
use super::{Staging, workers};
use crate::error::{Error, Result};
use crate::model::{Blob, Digest};
use crate::sync::locked;

/// It holds a few chunks in memory at most. Dropped without `finish`, it stages no object that anything names.
pub struct ObjectWriter {
    staging: Staging,
    /// What has not been cut off yet.
    pending: Vec<u8>,
    chunked: Option<Chunked>,
}

/// Chunks are hashed and compressed by threads of their own: the caller may be one of rayon's, and be waited for.
struct Chunked {
    hasher: Sha256,
    size: u64,
    count: usize,
    queue: SyncSender<Numbered<Vec<u8>>>,
    threads: Vec<JoinHandle<Result<Vec<Numbered<Blob>>>>>,
    spool: Arc<Mutex<Spool>>,
    /// Where this object's frames begin in the spool.
    start: u64,
}

type Numbered<T> = (usize, T);

impl ObjectWriter {
    pub fn new(staging: &Staging) -> Self {
        Self { staging: staging.clone(), pending: Vec::new(), chunked: None }
    }

    pub fn finish(mut self) -> Result<Blob> {
        if self.chunked.is_some() {
            self.cut_down_to(0)?;
        }
        match self.chunked {
            Some(chunked) => chunked.finish(&self.staging),
            None if self.pending.len() as u64 <= SMALL => self.staging.put_bytes(&self.pending),
            None => {
                let (blob, mut spool) = (Blob::of(&self.pending), self.staging.idle_spool()?);
                if !self.staging.has(blob)? {
                    let frame = zstd::bulk::compress(&self.pending, LEVEL)?;
                    self.staging.append(&mut spool, blob, &frame, (blob.size, 0))?;
                }
                self.staging.state().idle_spools.push(spool);
                Ok(blob)
            }
        }
    }

    fn cut_down_to(&mut self, left: usize) -> Result<()> {
        let mut chunked = self.chunked.take().map_or_else(|| Chunked::start(&self.staging), Ok)?;
        let mut rest = self.pending.as_slice();
        while rest.len() > left {
            let chunk;
            (chunk, rest) = rest.split_at(first_cut(rest));
            chunked.hasher.update(chunk);
            if chunked.queue.send((chunked.count, chunk.to_vec())).is_err() {
                return Err(chunked.finish(&self.staging).err().unwrap_or_else(thread_failure));
            }
            (chunked.count, chunked.size) = (chunked.count + 1, chunked.size + chunk.len() as u64);
        }
        let done = self.pending.len() - rest.len();
        self.pending.drain(..done);
        self.chunked = Some(chunked);
        Ok(())
    }
}

impl Write for ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let taken = bytes.len().min(LONGEST);
        self.pending.extend_from_slice(&bytes[..taken]);
        if self.pending.len() > WHOLE {
            self.cut_down_to(LONGEST).map_err(io::Error::other)?;
        }
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Chunked {
    fn start(staging: &Staging) -> Result<Self> {
        let (queue, waiting) = mpsc::sync_channel(2 * workers());
        let (waiting, spool) = (Arc::new(Mutex::new(waiting)), Arc::new(Mutex::new(staging.idle_spool()?)));
        let spawn = |_| {
            let (staging, waiting, spool) = (staging.clone(), waiting.clone(), spool.clone());
            std::thread::Builder::new().spawn(move || staging.put_chunks(&waiting, &spool))
        };
        let threads = (0..workers()).map(spawn).collect::<io::Result<_>>()?;
        let start = locked(&spool).end;
        Ok(Self { hasher: Sha256::new(), size: 0, count: 0, queue, threads, spool, start })
    }

    fn finish(self, staging: &Staging) -> Result<Blob> {
        drop(self.queue);
        let ended: Vec<_> = self.threads.into_iter().map(|it| it.join().map_err(|_| thread_failure())?).collect();
        let mut spool =
            Arc::into_inner(self.spool).and_then(|spool| spool.into_inner().ok()).ok_or_else(thread_failure)?;
        let shares = ended.into_iter().collect::<Result<Vec<_>>>();
        let mut chunks = shares.inspect_err(|_| staging.give_back(&spool, self.start))?.concat();
        chunks.sort_unstable();
        let blob = Blob { digest: Digest(self.hasher.finalize().into()), size: self.size };
        if !staging.has(blob)? {
            let list = encode_list(&chunks.into_iter().map(|(_, chunk)| chunk).collect::<Vec<_>>());
            staging.append(&mut spool, blob, &zstd::bulk::compress(&list, LEVEL)?, (list.len() as u64, LIST))?;
        }
        staging.state().idle_spools.push(spool);
        Ok(blob)
    }
}

fn thread_failure() -> Error {
    Error::new("a compressing thread failed")
}

impl Staging {
    fn idle_spool(&self) -> Result<Spool> {
        let idle = self.state().idle_spools.pop();
        idle.map_or_else(|| Spool::new(&self.store().layout), Ok)
    }

    /// Frees the space of an object that could not be staged, for the experiment goes on and may need it.
    fn give_back(&self, spool: &Spool, start: u64) {
        self.state().places.retain(|_, place| {
            !matches!(place, Place::Spool { file, packed } if Arc::ptr_eq(file, &spool.file) && packed.extent.offset >= start)
        });
        let _ = spool.file.set_len(start);
    }

    fn put_chunks(
        &self,
        waiting: &Mutex<Receiver<Numbered<Vec<u8>>>>,
        spool: &Mutex<Spool>,
    ) -> Result<Vec<Numbered<Blob>>> {
        let (mut compressor, mut done) = (Compressor::new(LEVEL)?, Vec::new());
        let next = || locked(waiting).recv().ok();
        while let Some((number, content)) = next() {
            let blob = Blob::of(&content);
            done.push((number, blob));
            if self.has_sound_chunk(blob)? {
                continue;
            }
            if blob.size <= SMALL {
                self.put_bytes(&content)?;
            } else {
                let frame = compressor.compress(&content)?;
                self.append(&mut locked(spool), blob, &frame, (blob.size, 0))?;
            }
        }
        Ok(done)
    }

    /// A new object must not inherit damage that nobody has noticed.
    fn has_sound_chunk(&self, blob: Blob) -> Result<bool> {
        let is_stored = matches!(self.place(blob.digest)?, Some(Place::Store(_)));
        Ok(self.has(blob)? && !(is_stored && self.damage_of(blob, &mut Meter::default())?.is_some()))
    }

    fn append(&self, spool: &mut Spool, blob: Blob, frame: &[u8], (plain, skip): (u64, u64)) -> Result<()> {
        let extent = Extent { offset: spool.append(frame)?, length: frame.len() as u64, plain, skip };
        let packed = Packed { blob, extent };
        spool.table.push(packed);
        self.state().places.insert(blob.digest, Place::Spool { file: spool.file.clone(), packed });
        Ok(())
    }
}
