//! A large object is stored as a list of chunks, each an object itself. An edit changes only the chunks around it.
//!
//! An object above 4 MiB is cut by FastCDC (2020). Its own row in a pack ends with 2^64 - 1, and its frame holds the digest
//! and size of each chunk, 40 bytes a row, then a checksum. Readers accept any cut into chunks of up to 4 MiB, and large
//! objects that are stored whole. Chunks never show in a bundle.

use std::io::{self, Read};

use fastcdc::v2020::FastCDC;

use super::pack::{Packed, Range, SMALL};
use super::reader::missing;
use super::staging::Place;
use super::{Staging, seal, unseal};
use crate::error::Result;
use crate::model::{Blob, Digest};

/// An object up to this size is not cut.
pub const WHOLE: usize = 4 << 20;
/// Above `SMALL`, so that each chunk but the last has a frame to itself.
const SHORTEST: usize = 2 * SMALL as usize;
const USUAL: usize = 512 << 10;
pub const LONGEST: usize = 2 << 20;
const ROW: usize = 40;

/// The length of the first chunk. `content` holds `LONGEST` bytes at least, or else all that is left.
pub fn first_cut(content: &[u8]) -> usize {
    FastCDC::new(content, SHORTEST, USUAL, LONGEST).cut(0, content.len()).1
}

pub fn encode_list(chunks: &[Blob]) -> Vec<u8> {
    seal(chunks.iter().flat_map(|chunk| chunk.digest.0.into_iter().chain(chunk.size.to_le_bytes())).collect())
}

fn decode_list(bytes: &[u8]) -> Option<Vec<Blob>> {
    let chunk = |row: &[u8]| {
        let (digest, size) = row.split_first_chunk()?;
        Some(Blob { digest: Digest(*digest), size: u64::from_le_bytes(size.try_into().ok()?) })
    };
    unseal(bytes).ok()?.chunks(ROW).map(chunk).collect::<Option<Vec<_>>>()
}

impl Staging {
    /// Empty for an object that is stored whole.
    pub(super) fn chunks_at(&self, place: &Place) -> io::Result<Vec<Blob>> {
        let Some(Packed { extent, .. }) = place.list() else { return Ok(Vec::new()) };
        let frame = Range::new(self.file_of(place)?, extent.offset, extent.length);
        let mut bytes = Vec::new();
        zstd::Decoder::new(frame)?.take(extent.plain).read_to_end(&mut bytes)?;
        let chunks = decode_list(&bytes).filter(|chunks| chunks.iter().all(|chunk| chunk.size <= WHOLE as u64));
        chunks.ok_or_else(|| io::Error::other("its list of chunks cannot be read"))
    }

    /// The objects, and the chunks of those whose place is chosen.
    pub(super) fn with_chunks(&self, objects: &[Blob], is_chosen: impl Fn(&Place) -> bool) -> Result<Vec<Blob>> {
        let mut all = objects.to_vec();
        for blob in objects.iter().filter(|blob| blob.size > WHOLE as u64) {
            if let Some(place) = self.place(blob.digest)?.filter(&is_chosen) {
                all.extend(self.chunks_at(&place).map_err(|error| self.failure(&place, error))?);
            }
        }
        Ok(all)
    }
}

/// Reads chunk after chunk. They are not checked one by one, since the digest of the whole is.
pub struct Joined {
    staging: Staging,
    ahead: std::vec::IntoIter<Blob>,
    current: Box<dyn Read + Send>,
}

impl Joined {
    pub fn new(staging: &Staging, chunks: Vec<Blob>) -> Self {
        Self { staging: staging.clone(), ahead: chunks.into_iter(), current: Box::new(io::empty()) }
    }
}

impl Read for Joined {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let got = self.current.read(buffer)?;
            if got > 0 || buffer.is_empty() {
                return Ok(got);
            }
            let Some(chunk) = self.ahead.next() else { return Ok(0) };
            let place = Some(self.staging.place_of(chunk)?).filter(|place| place.list().is_none());
            self.current =
                Box::new(self.staging.content(&place.ok_or_else(|| missing(chunk.digest))?)?.take(chunk.size));
        }
    }
}
