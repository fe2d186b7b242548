//! A pack: zstd frames, then a table of the objects in them. It is written once and never changed.
//!
//! Objects of up to 128 KiB share frames of up to 512 KiB. The last frame is skippable, and holds the table in numbers of
//! 8 bytes, little-endian. A row has an object's digest and size, its frame's offset and length, the size of that frame's
//! content, and its offset in that. Then come the rows' checksum, the length of rows and checksum, and `evarc-p1`, or
//! `evarc-p2` if a row is that of a list of chunks.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use tempfile::{NamedTempFile, TempPath};

use super::layout::Layout;
use super::{seal, unseal, workers};
use crate::error::{Error, Result};
use crate::model::{Blob, Digest};

pub const LEVEL: i32 = 2;
/// Objects up to this size share frames; a larger one has a frame to itself.
pub const SMALL: u64 = 128 << 10;
/// The most content in a shared frame. Reading one object decodes all of it.
pub const BLOCK: u64 = 512 << 10;
const BLOCKS_AT_ONCE: usize = 16;

/// The table sits in a frame that zstd skips.
const SKIPPABLE_FRAME: [u8; 4] = [0x50, 0x2a, 0x4d, 0x18];
/// Ends the pack, and tells this kind of table from later ones.
const TABLE_MARK: [u8; 8] = *b"evarc-p1";
/// In its place where the table has a row that is a list.
const TABLE_WITH_LISTS_MARK: [u8; 8] = *b"evarc-p2";
/// As an extent's `skip`: the frame holds the list of the object's chunks.
pub const LIST: u64 = u64::MAX;

/// Where an object lies in a file of frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extent {
    pub offset: u64,
    pub length: u64,
    /// The size of the frame's content.
    pub plain: u64,
    /// How much of that content comes before the object.
    pub skip: u64,
}

/// A row of the table.
#[derive(Clone, Copy, Debug)]
pub struct Packed {
    pub blob: Blob,
    pub extent: Extent,
}

impl Packed {
    const BYTES: usize = 72;

    pub fn is_list(&self) -> bool {
        self.extent.skip == LIST
    }

    pub fn to_bytes(self) -> Vec<u8> {
        let Extent { offset, length, plain, skip } = self.extent;
        [self.blob.digest.as_ref(), [self.blob.size, offset, length, plain, skip].map(u64::to_le_bytes).as_flattened()]
            .concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (digest, numbers) = bytes.split_first_chunk()?;
        let numbers: [[u8; 8]; 5] = numbers.as_chunks().0.try_into().ok()?;
        let [size, offset, length, plain, skip] = numbers.map(u64::from_le_bytes);
        Some(Self { blob: Blob { digest: Digest(*digest), size }, extent: Extent { offset, length, plain, skip } })
    }
}

/// A whole pack, synced, that waits for its place in the store.
pub struct NewPack {
    pub path: TempPath,
    pub table: Vec<Packed>,
}

impl NewPack {
    /// Puts the table after the frames, which end at `end`.
    pub fn finish(file: &File, path: TempPath, end: u64, table: Vec<Packed>) -> Result<Self> {
        let rows = seal(table.iter().flat_map(|row| row.to_bytes()).collect());
        let length = u32::try_from(rows.len() + 16).map_err(|_| Error::new("too many objects for one pack"))?;
        let size = (rows.len() as u64).to_le_bytes();
        let mark = if table.iter().any(Packed::is_list) { TABLE_WITH_LISTS_MARK } else { TABLE_MARK };
        let frame = [&SKIPPABLE_FRAME[..], &length.to_le_bytes(), &rows, &size, &mark].concat();
        file.write_all_at(&frame, end)?;
        file.sync_data()?;
        Ok(Self { path, table })
    }
}

/// `None` if the table is damaged.
pub fn read_table(path: &Path) -> Result<Option<Vec<Packed>>> {
    let file = File::open(path)?;
    let Some(end) = file.metadata()?.len().checked_sub(16) else { return Ok(None) };
    let mut footer = [[0; 8]; 2];
    file.read_exact_at(footer.as_flattened_mut(), end)?;
    let size = u64::from_le_bytes(footer[0]);
    if ![TABLE_MARK, TABLE_WITH_LISTS_MARK].contains(&footer[1]) || size > end.min(u32::MAX.into()) {
        return Ok(None);
    }
    let mut rows = vec![0; size as usize];
    file.read_exact_at(&mut rows, end - size)?;
    Ok(unseal(&rows).ok().and_then(|rows| rows.chunks(Packed::BYTES).map(Packed::from_bytes).collect()))
}

#[derive(Default)]
struct Block {
    content: Vec<u8>,
    blobs: Vec<Blob>,
}

pub struct PackWriter {
    file: NamedTempFile,
    end: u64,
    table: Vec<Packed>,
    waiting: Vec<Block>,
}

impl PackWriter {
    pub fn new(layout: &Layout) -> Result<Self> {
        Ok(Self { file: layout.temporary_file()?, end: 0, table: Vec::new(), waiting: Vec::new() })
    }

    /// Objects that are read together should be added together.
    pub fn add_small(&mut self, blob: Blob, content: &[u8]) -> Result<()> {
        if self.waiting.last().is_none_or(|block| block.content.len() as u64 + blob.size > BLOCK) {
            if self.waiting.len() == BLOCKS_AT_ONCE {
                self.write_blocks()?;
            }
            self.waiting.push(Block::default());
        }
        if let Some(block) = self.waiting.last_mut() {
            block.content.extend_from_slice(content);
            block.blobs.push(blob);
        }
        Ok(())
    }

    /// Copies a large object's frame as it is.
    pub fn add_frame(&mut self, source: &File, packed: Packed) -> Result<()> {
        let Extent { offset, length, .. } = packed.extent;
        let (mut from, end) = (offset, offset + length);
        // The kernel's copy can share blocks. Whatever it declines is copied by hand.
        #[cfg(target_os = "linux")]
        while from < end {
            let left = (end - from) as usize;
            if !matches!(rustix::fs::copy_file_range(source, Some(&mut from), self.file.as_file(), None, left), Ok(1..))
            {
                break;
            }
        }
        if io::copy(&mut Range::new(source, from, end - from), self.file.as_file_mut())? != end - from {
            return Err(Error::new(format!("object {} is cut short", packed.blob.digest.short())));
        }
        self.table.push(Packed { extent: Extent { offset: self.end, ..packed.extent }, ..packed });
        self.end += length;
        Ok(())
    }

    pub fn finish(mut self) -> Result<NewPack> {
        self.write_blocks()?;
        let (file, path) = self.file.into_parts();
        NewPack::finish(&file, path, self.end, self.table)
    }

    fn write_blocks(&mut self) -> Result<()> {
        let blocks = std::mem::take(&mut self.waiting);
        for (block, frame) in blocks.iter().zip(compress(&blocks)?) {
            self.file.as_file_mut().write_all(&frame)?;
            let mut extent =
                Extent { offset: self.end, length: frame.len() as u64, plain: block.content.len() as u64, skip: 0 };
            for &blob in &block.blobs {
                self.table.push(Packed { blob, extent });
                extent.skip += blob.size;
            }
            self.end += extent.length;
        }
        Ok(())
    }
}

fn compress(blocks: &[Block]) -> io::Result<Vec<Vec<u8>>> {
    let in_turn = |blocks: &[Block]| -> io::Result<Vec<_>> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        blocks.iter().map(|block| compressor.compress(&block.content)).collect()
    };
    if blocks.len() < 2 {
        return in_turn(blocks);
    }
    std::thread::scope(|scope| {
        let shares = blocks.chunks(blocks.len().div_ceil(workers()));
        let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, move || in_turn(share));
        let mut frames = Vec::new();
        for thread in shares.map(spawn).collect::<io::Result<Vec<_>>>()? {
            frames.extend(thread.join().map_err(|_| io::Error::other("a compressing thread failed"))??);
        }
        Ok(frames)
    })
}

/// Reads a stretch of a file and leaves the file's offset alone.
pub struct Range<F> {
    file: F,
    offset: u64,
    left: u64,
}

impl<F> Range<F> {
    pub fn new(file: F, offset: u64, length: u64) -> Self {
        Self { file, offset, left: length }
    }
}

impl<F: std::borrow::Borrow<File>> io::Read for Range<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64) as usize;
        let got = if wanted == 0 { 0 } else { self.file.borrow().read_at(&mut buffer[..wanted], self.offset)? };
        self.offset += got as u64;
        self.left -= got as u64;
        Ok(got)
    }
}
