//! Python's pickles, with those of NumPy, pandas, joblib and PyTorch.
//!
//! Loading a pickle runs whatever it names, so none is ever loaded. Its opcodes are followed only to learn which
//! value lies where.

mod graph;
mod listing;
mod numpy;
mod opcodes;
mod torch;

use std::io::{self, Cursor};

use bytes::Bytes;

use self::listing::Listing;
use self::opcodes::Reader;
pub use self::torch::Storages;
use super::{Member, damaged};
use crate::model::path;

/// Protocols 0 and 1 have no signature. The first is text, and is compared as such.
pub fn begins(head: &[u8]) -> bool {
    matches!(head, [0x80, 2..=5, _, ..])
}

pub(super) fn open(file: Bytes) -> io::Result<std::vec::IntoIter<Member<'static>>> {
    let members = if torch::is_old_format(&file) { old_checkpoint(file) } else { pickles(file) };
    members.map(Vec::into_iter).ok_or_else(damaged)
}

/// A program may write several to one file.
fn pickles(file: Bytes) -> Option<Vec<Member<'static>>> {
    let mut reader = Reader::new(file);
    let mut roots = vec![reader.load()?];
    while !reader.is_at_end() {
        roots.push(reader.load()?);
    }
    let mut listing = Listing::new(&reader.graph);
    for (index, root) in roots.into_iter().enumerate() {
        listing.add(&if index == 0 { String::new() } else { format!("pickle {}", index + 1) }, root)?;
    }
    Some(members(listing))
}

/// Five pickles, and then the storages in the order of their keys. Those are addresses, so the order varies.
fn old_checkpoint(file: Bytes) -> Option<Vec<Member<'static>>> {
    let mut reader = Reader::new(file);
    let [_magic, _version, _system] = [reader.load()?, reader.load()?, reader.load()?];
    let (root, keys) = (reader.load()?, reader.load()?);
    let graph = std::mem::take(&mut reader.graph);
    let mut listing = Listing::new(&graph);
    listing.add("", root)?;

    let mut storages = Vec::new();
    for &key in graph.sequence(keys)? {
        let key = graph.text(key)?;
        let storage = listing.storages.take(key)?;
        let size = reader.number(8)?.checked_mul(storage.item.size() as u64)?;
        let (number, member) = (storage.number, storage.member(Cursor::new(reader.take(size)?)));
        storages.push((number, Member { stamps: vec![("address", path::text(key))], ..member }));
    }
    storages.sort_by_key(|(number, _)| *number);
    listing.members.extend(storages.into_iter().map(|(_, member)| member));
    reader.is_at_end().then(|| members(listing))
}

fn members(Listing { table, mut members, .. }: Listing) -> Vec<Member<'static>> {
    members.insert(0, Member::table("", Cursor::new(table)));
    members
}

impl Storages {
    /// Those in this folder of an archive, which its pickle names; none if it is not PyTorch's.
    pub fn of_checkpoint(folder: &[u8], pickle: Bytes) -> Self {
        let mut reader = Reader::new(pickle);
        let root = reader.load();
        let mut listing = Listing::new(&reader.graph);
        if root.and_then(|root| listing.add("", root)).is_none() {
            return Self::default();
        }
        listing.storages.prefix = [folder, b"/"].concat();
        listing.storages
    }
}
