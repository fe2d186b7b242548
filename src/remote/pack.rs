//! A pack at a remote: zstd frames, then a table. It is named after the table's digest.
//!
//! It has its own table, and not that of a store's pack, because a remote is shared by many releases at once.
//!
//! The last frame is skippable. It has the table, the table's length (8 bytes, little-endian) and `evarc-r1`.
//!
//! ```cddl
//! table = { frames: [* { length: uint, pieces: [* blob] }], joins: [* { whole: blob, pieces: [* blob] }] }
//! ```
//!
//! A frame's content is its pieces, one after another: whole objects, or chunks of one above 4 MiB. A join lists such an
//! object's chunks, which may lie in any pack. So no file needs a multipart upload.

use std::io::Read;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::model::{Blob, Digest, cbor};
use crate::store::chunks::{LONGEST, WHOLE, first_cut};
use crate::store::pack::{BLOCK, LEVEL};

/// A pack is closed once it has this much content. An interrupted push loses only the packs that were under way.
const FULL: u64 = 16 << 20;
/// A reader's limit for a frame, compressed or not.
const LARGEST_FRAME: u64 = 16 << 20;
const LARGEST_TABLE: u64 = 128 << 20;
/// Keeps a table within the limits of CBOR items.
const MOST_PIECES: usize = 1_400_000;
/// The table sits in a frame that zstd skips.
const SKIPPABLE_FRAME: [u8; 4] = [0x50, 0x2a, 0x4d, 0x18];
const MARK: [u8; 8] = *b"evarc-r1";
/// The table's length, and the mark.
pub const FOOTER: u64 = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Table {
    /// They follow one another from the pack's start.
    pub frames: Vec<Frame>,
    pub joins: Vec<Join>,
}

#[derive(Serialize, Deserialize)]
pub struct Frame {
    /// Compressed.
    pub length: u64,
    /// Whole objects, and pieces of larger ones.
    pub pieces: Vec<Blob>,
}

/// An object that was cut. Its pieces may lie in any pack.
#[derive(Serialize, Deserialize)]
pub struct Join {
    pub whole: Blob,
    pub pieces: Vec<Blob>,
}

/// Cuts where a store does, so that a pull can use the chunks that the store has.
pub fn cut(mut content: impl Read, size: u64, mut take: impl FnMut(Vec<u8>) -> Result<()>) -> Result<()> {
    let mut pending = Vec::with_capacity(size.min(WHOLE as u64) as usize);
    if size <= WHOLE as u64 {
        content.read_to_end(&mut pending)?;
        return take(pending);
    }
    loop {
        content.by_ref().take((LONGEST - pending.len()) as u64).read_to_end(&mut pending)?;
        if pending.is_empty() {
            return Ok(());
        }
        let length = first_cut(&pending);
        take(pending[..length].to_vec())?;
        pending.drain(..length);
    }
}

/// A pack before it is compressed.
#[derive(Default)]
pub struct Draft {
    blocks: Vec<(Vec<u8>, Vec<Blob>)>,
    joins: Vec<Join>,
    /// The content so far.
    pub size: u64,
    rows: usize,
}

impl Draft {
    pub fn add(&mut self, piece: Blob, content: Vec<u8>) {
        match self.blocks.last_mut().filter(|(block, _)| block.len() as u64 + piece.size <= BLOCK) {
            Some((block, pieces)) => {
                block.extend(content);
                pieces.push(piece);
            }
            None => self.blocks.push((content, vec![piece])),
        }
        self.size += piece.size;
        self.rows += 1;
    }

    pub fn add_join(&mut self, join: Join) -> Result<()> {
        if join.pieces.len() > MOST_PIECES {
            return Err(Error::new(format!("object {} is too large for a remote", join.whole.digest.short()))
                .with_hint("a remote takes files of up to about 700 GB; hold larger ones by digest only"));
        }
        self.rows += join.pieces.len();
        self.joins.push(join);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    pub fn is_full(&self) -> bool {
        self.size >= FULL || self.rows >= 1 << 16
    }

    /// The table's digest, and the pack.
    pub fn finish(self) -> Result<(Digest, Vec<u8>)> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        let (mut pack, mut frames) = (Vec::with_capacity(self.size as usize + (1 << 20)), Vec::new());
        for (block, pieces) in self.blocks {
            let frame = compressor.compress(&block)?;
            frames.push(Frame { length: frame.len() as u64, pieces });
            pack.extend(frame);
        }
        let table = cbor::encode(&Table { frames, joins: self.joins })?;
        let (length, skipped) = (table.len() as u64, table.len() as u32 + FOOTER as u32);
        pack.extend([&SKIPPABLE_FRAME[..], &skipped.to_le_bytes(), &table, &length.to_le_bytes(), &MARK].concat());
        Ok((Digest::of(&table), pack))
    }
}

impl Table {
    /// Its length, from the last bytes of a pack.
    pub fn length(tail: &[u8]) -> Option<u64> {
        let length = u64::from_le_bytes(*tail.strip_suffix(&MARK)?.last_chunk()?);
        (length <= LARGEST_TABLE).then_some(length)
    }

    /// `None` unless it is within the limits, and accounts for every byte of the pack.
    pub fn decode(bytes: &[u8], name: Digest, pack_size: u64) -> Option<Self> {
        let table: Self = (Digest::of(bytes) == name).then(|| cbor::decode_leniently(bytes).ok())??;
        let frames = || table.frames.iter();
        let is_sound = frames().all(|frame| frame.length.max(total(&frame.pieces)) <= LARGEST_FRAME)
            && frames().map(|frame| frame.length).sum::<u64>() + 8 + bytes.len() as u64 + FOOTER == pack_size
            && table.joins.iter().all(|join| total(&join.pieces) == join.whole.size);
        is_sound.then_some(table)
    }
}

impl Frame {
    /// Names the content, wherever it lies and however it was compressed.
    pub fn key(&self) -> Digest {
        Digest::of_parts(self.pieces.iter().map(|piece| piece.digest))
    }

    /// The content of each piece; `None` unless all match their digests.
    pub fn decode(&self, compressed: &[u8]) -> Option<Vec<Vec<u8>>> {
        let content = zstd::bulk::decompress(compressed, total(&self.pieces) as usize).ok()?;
        let mut rest = content.as_slice();
        let next = |piece: &Blob| {
            rest.split_off(..piece.size as usize).filter(|bytes| Blob::of(bytes) == *piece).map(<[u8]>::to_vec)
        };
        self.pieces.iter().map(next).collect()
    }
}

pub fn total(blobs: &[Blob]) -> u64 {
    blobs.iter().fold(0, |sum, blob| sum.saturating_add(blob.size))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table_of(frames: Vec<Frame>, joins: Vec<Join>, frame_bytes: u64) -> Option<Table> {
        let bytes = cbor::encode(&Table { frames, joins }).unwrap();
        Table::decode(&bytes, Digest::of(&bytes), frame_bytes + 8 + bytes.len() as u64 + FOOTER)
    }

    #[test]
    fn a_table_that_overstates_a_size_is_refused() {
        let (small, huge) = (Blob::of("a"), Blob { size: u64::MAX, ..Blob::of("a") });
        let frame = |length, piece| vec![Frame { length, pieces: vec![piece, piece] }];
        assert!(table_of(frame(9, small), vec![], 9).is_some());
        assert!(table_of(frame(9, small), vec![], 8).is_none());
        assert!(table_of(frame(9, huge), vec![], 9).is_none());
        assert!(table_of(frame(u64::MAX, small), vec![], 9).is_none());
        assert!(table_of(vec![], vec![Join { whole: small, pieces: vec![small; 2] }], 0).is_none());
    }

    #[test]
    fn a_frame_gives_no_more_and_nothing_else_than_its_table_states() {
        let frame = Frame { length: 0, pieces: ["ab", "", "c"].map(Blob::of).into() };
        let decode = |content: &[u8]| frame.decode(&zstd::bulk::compress(content, 1).unwrap());
        assert_eq!(decode(b"abc").unwrap(), [&b"ab"[..], b"", b"c"]);
        for wrong in [&b"abd"[..], b"ab", &[0; 1 << 20]] {
            assert_eq!(decode(wrong), None);
        }
    }
}
