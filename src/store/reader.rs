//! Reads objects, and checks each against its digest.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex};

use sha2::{Digest as _, Sha256};

use super::Staging;
use super::chunks::Joined;
use super::pack::{Packed, Range, SMALL};
use super::rows::{self, Stored};
use super::staging::{Meter, Place};
use crate::error::{Error, Result};
use crate::model::{Blob, Digest, Hashed};
use crate::sync::locked;

const PAGE: usize = 4096;
const BUFFER: u64 = 256 << 10;
const CACHED_BLOCKS: usize = 32;
/// Tells damage from a failure to read, such as a lack of descriptors.
pub const DAMAGED: ErrorKind = ErrorKind::InvalidData;
pub const HEALING_HINT: &str = "`evarc verify` lists the bundles affected; importing or pulling a good copy heals it";

impl Staging {
    /// The last bytes are handed over only once the digest has proved right.
    pub fn open(&self, blob: Blob) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(self.reader(blob)?))
    }

    pub fn read(&self, blob: Blob) -> Result<Vec<u8>> {
        let mut reader = self.reader(blob)?;
        let mut content = Vec::new();
        content.try_reserve_exact(blob.size as usize).map_err(io::Error::from)?;
        reader.read_to_end(&mut content)?;
        Ok(content)
    }

    /// Replaces the file's content, with holes for pages of zeros. After an error the file must be discarded.
    pub fn unpack(&self, blob: Blob, file: &File) -> Result<()> {
        let mut reader = self.reader(blob)?;
        if file.metadata()?.len() > 0 {
            file.set_len(0)?;
        }
        let written = pour_sparsely(&mut reader, blob.size, file, 0)?;
        if written < blob.size {
            file.set_len(blob.size)?;
        }
        Ok(())
    }

    pub(super) fn reader(&self, blob: Blob) -> io::Result<ObjectReader> {
        let place = match self.borrowed(blob) {
            Some((file, _)) => Place::Heap { file: file.into(), offset: 0, blob },
            None => self.place_of(blob)?,
        };
        let content = self.content(&place).map_err(|error| self.failure(&place, error))?;
        Ok(ObjectReader { staging: self.clone(), place, content, hasher: Sha256::new(), left: blob.size })
    }

    pub(super) fn place_of(&self, blob: Blob) -> io::Result<Place> {
        let is_left_out = self.is_left_out(blob);
        let place = if is_left_out { self.place(blob.digest) } else { self.search(blob.digest) };
        let place = place.map_err(io::Error::other)?.filter(|place| place.blob() == blob);
        place.ok_or_else(|| if is_left_out { left_out(blob.digest) } else { missing(blob.digest) })
    }

    pub(super) fn file_of(&self, place: &Place) -> io::Result<Arc<File>> {
        match place {
            Place::Heap { file, .. } | Place::Spool { file, .. } => Ok(file.clone()),
            Place::Store(stored) => File::open(self.store().layout.pack(stored.pack)).map(Arc::new),
        }
    }

    /// Unchecked, and perhaps with more after it.
    pub(super) fn content(&self, place: &Place) -> io::Result<Box<dyn Read + Send>> {
        let decode =
            |Packed { extent, .. }| zstd::Decoder::new(Range::new(self.file_of(place)?, extent.offset, extent.length));
        Ok(match *place {
            _ if place.list().is_some() => Box::new(Joined::new(self, self.chunks_at(place)?)),
            Place::Heap { ref file, offset, blob } => match self.state().heap.waiting(file, offset, blob.size) {
                Some(content) => Box::new(Cursor::new(content)),
                None => Box::new(Range::new(file.clone(), offset, blob.size)),
            },
            Place::Spool { packed, .. } => Box::new(decode(packed)?),
            Place::Store(Stored { packed, .. }) if packed.blob.size > SMALL => Box::new(decode(packed)?),
            Place::Store(Stored { pack, packed: Packed { extent, .. }, .. }) => {
                let mut block = Cursor::new(self.blocks().get((pack, extent.offset), || {
                    let mut frame = vec![0; extent.length as usize];
                    self.file_of(place)?.read_exact_at(&mut frame, extent.offset)?;
                    zstd::bulk::decompress(&frame, extent.plain as usize)
                })?);
                block.set_position(extent.skip);
                Box::new(block)
            }
        })
    }

    pub(super) fn failure(&self, place: &Place, error: io::Error) -> io::Error {
        match error.raw_os_error() {
            None | Some(libc::EIO | libc::ENOENT) => self.damage(place, error),
            Some(_) => error,
        }
    }

    /// Notes the damage, so that the next record or import that has the content stores it again.
    fn damage(&self, place: &Place, cause: impl Display) -> io::Error {
        let digest = place.blob().digest;
        for chunk in self.chunks_at(place).unwrap_or_default() {
            let _ = self.damage_of(chunk, &mut Meter::default());
        }
        if let Place::Store(stored) = *place {
            if let Some(Place::Store(known)) = self.state().places.get_mut(&digest) {
                known.damaged |= known.pack == stored.pack;
            }
            let mark = |db: &_| rows::mark_damaged(db, stored.pack, digest);
            let _ = self.store().index.lock().and_then(|mut change| change.run(mark));
        }
        io::Error::new(DAMAGED, Error::new(format!("object {digest} is damaged: {cause}")).with_hint(HEALING_HINT))
    }
}

pub fn missing(digest: Digest) -> io::Error {
    io::Error::new(DAMAGED, Error::new(format!("object {digest} is missing from the store")).with_hint(HEALING_HINT))
}

fn left_out(digest: Digest) -> io::Error {
    let error = Error::new(format!("the bundle is thin, and lacks object {}", digest.short()));
    io::Error::new(DAMAGED, error.with_hint("a replay finds it on this machine, or says what to install"))
}

pub struct ObjectReader {
    staging: Staging,
    place: Place,
    content: Box<dyn Read + Send>,
    hasher: Sha256,
    left: u64,
}

impl Read for ObjectReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let got = self.content.read(&mut buffer[..wanted]).map_err(|error| self.staging.failure(&self.place, error))?;
        if got == 0 {
            return Err(self.staging.damage(&self.place, "it is cut short"));
        }
        self.hasher.update(&buffer[..got]);
        if self.left == got as u64 && self.hasher.finalize_reset()[..] != self.place.blob().digest.0 {
            return Err(self.staging.damage(&self.place, "its content does not match its digest"));
        }
        self.left -= got as u64;
        Ok(got)
    }
}

type Block = Arc<[u8]>;

/// The shared frames that were decoded last, by pack and offset.
#[derive(Default)]
pub struct BlockCache(Mutex<VecDeque<((i64, u64), Block)>>);

impl BlockCache {
    fn get(&self, key: (i64, u64), decode: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<Block> {
        let cached = {
            let mut blocks = locked(&self.0);
            blocks
                .iter()
                .position(|block| block.0 == key)
                .and_then(|index| blocks.remove(index))
                .inspect(|block| blocks.push_front(block.clone()))
        };
        if let Some((_, block)) = cached {
            return Ok(block);
        }
        let block = Block::from(decode()?);
        let mut blocks = locked(&self.0);
        blocks.truncate(CACHED_BLOCKS - 1);
        blocks.push_front((key, block.clone()));
        Ok(block)
    }
}

/// Hands all of `source` to `sink`, in whole pages but for the last piece.
pub fn pour(
    source: &mut dyn Read,
    expected_size: u64,
    mut sink: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let capacity = (expected_size + 1).min(BUFFER).next_multiple_of(PAGE as u64);
    let mut buffer = vec![0; capacity as usize];
    let mut filled = 0;
    loop {
        match source.read(&mut buffer[filled..]) {
            Ok(0) => return sink(&buffer[..filled]),
            Ok(got) => filled += got,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        if filled == buffer.len() {
            sink(&buffer)?;
            filled = 0;
        }
    }
}

/// Writes all but the pages of zeros, from this offset on. Returns where the last write ended.
pub fn pour_sparsely(source: &mut dyn Read, expected_size: u64, file: &File, mut offset: u64) -> io::Result<u64> {
    let mut written = offset;
    pour(source, expected_size.min(BUFFER), |bytes| {
        let pages: Vec<_> = bytes.chunks(PAGE).map(|page| (page == [0; PAGE], page.len())).collect();
        let mut rest = bytes;
        for stretch in pages.chunk_by(|a, b| a.0 == b.0) {
            let content;
            (content, rest) = rest.split_at(stretch.iter().map(|page| page.1).sum());
            if !stretch[0].0 {
                file.write_all_at(content, offset)?;
                written = offset + content.len() as u64;
            }
            offset = offset.saturating_add(content.len() as u64);
        }
        Ok(())
    })?;
    Ok(written)
}

pub fn hash(source: &mut dyn Read, expected_size: u64) -> io::Result<Blob> {
    let mut hashed = Hashed::new(source);
    pour(&mut hashed, expected_size, |_| Ok(()))?;
    Ok(hashed.blob())
}
