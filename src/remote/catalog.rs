//! What a remote holds, read from the tables of its packs.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use super::pack::{FOOTER, Frame, Table};
use super::{PACKS, Remote, in_parallel};
use crate::error::Result;
use crate::model::{Blob, Digest};
use crate::store::Store;

/// Most tables come with the first read of a pack's end.
const TAIL: u64 = 16 << 10;

/// A frame, and where it lies.
pub struct Located {
    pub pack: Digest,
    pub offset: u64,
    pub frame: Frame,
}

impl Located {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.frame.length
    }
}

#[derive(Default)]
pub struct Catalog {
    /// In the order of packs and offsets.
    pub frames: Vec<Located>,
    /// Each piece with an index into `frames`, sorted. A piece may have several copies.
    pieces: Vec<(Blob, usize)>,
    joins: HashMap<Blob, Vec<Vec<Blob>>>,
    /// Packs whose tables are damaged.
    pub unreadable: Vec<Digest>,
}

pub fn pack_name(pack: Digest) -> String {
    format!("{PACKS}/{pack}.pack")
}

impl Catalog {
    /// Tables are cached in the store. Since a pack is named after its table, the cache cannot be out of date.
    pub fn read(remote: &Remote, store: &Store) -> Result<Self> {
        let named = |(name, size): (String, u64)| Some((Digest::from_hex(name.strip_suffix(".pack")?)?, size));
        let packs: Vec<_> = remote.backend.list(PACKS)?.into_iter().filter_map(named).collect();
        let cache = store.cache_dir().join("remote-tables");
        let _ = fs::create_dir_all(&cache);
        let tables = in_parallel(&packs, |&(pack, size)| read_table(remote, pack, size, &cache))?;
        let mut catalog = Self::default();
        for ((pack, _), table) in packs.into_iter().zip(tables) {
            match table {
                Some(table) => catalog.add(pack, table),
                None => catalog.unreadable.push(pack),
            }
        }
        catalog.pieces.sort_unstable();
        Ok(catalog)
    }

    fn add(&mut self, pack: Digest, table: Table) {
        let mut end = 0;
        for frame in table.frames {
            self.pieces.extend(frame.pieces.iter().map(|piece| (*piece, self.frames.len())));
            end += frame.length;
            self.frames.push(Located { pack, offset: end - frame.length, frame });
        }
        for join in table.joins {
            self.joins.entry(join.whole).or_default().push(join.pieces);
        }
    }

    /// The frames that hold this piece.
    pub fn copies(&self, piece: Blob) -> impl Iterator<Item = usize> {
        let first = self.pieces.partition_point(|row| row.0 < piece);
        self.pieces[first..].iter().take_while(move |row| row.0 == piece).map(|row| row.1)
    }

    pub fn has_piece(&self, piece: Blob) -> bool {
        self.copies(piece).next().is_some()
    }

    /// `None` unless all of the object is there. A push that was killed may have left a part.
    pub fn pieces_of(&self, object: Blob) -> Option<Vec<Blob>> {
        if self.has_piece(object) {
            return Some(vec![object]);
        }
        self.joins.get(&object)?.iter().find(|pieces| pieces.iter().all(|piece| self.has_piece(*piece))).cloned()
    }
}

fn read_table(remote: &Remote, pack: Digest, size: u64, cache: &Path) -> Result<Option<Table>> {
    let cached = cache.join(pack.to_string());
    if let Some(table) = fs::read(&cached).ok().and_then(|bytes| Table::decode(&bytes, pack, size)) {
        return Ok(Some(table));
    }
    let last =
        |bytes| remote.backend.read(&pack_name(pack), size.saturating_sub(bytes)..size).map(Option::unwrap_or_default);
    let mut tail = last(TAIL)?;
    let Some(length) = Table::length(&tail) else { return Ok(None) };
    if length + FOOTER > TAIL {
        tail = last(length + FOOTER)?;
    }
    let start = tail.len().checked_sub((length + FOOTER) as usize);
    let bytes = start.map_or(&[][..], |start| &tail[start..][..length as usize]);
    Ok(Table::decode(bytes, pack, size).inspect(|_| drop(fs::write(&cached, bytes))))
}
