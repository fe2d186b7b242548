//! Gives a folder that a replay makes the order in which the recorded run listed it.
//!
//! The sandbox can prepare the order only of folders that it is built with. For the others the
//! tracer sorts what each call returns, which is the whole listing up to about a thousand names.

use std::collections::HashMap;

use bstr::ByteSlice;

use crate::model::{Entry, Listed, Tree};

/// In a `linux_dirent64`.
const POSITION: std::ops::Range<usize> = 8..16;
const LENGTH: usize = 16;
pub const NAME_OFFSET: usize = 19;

/// Whether a run of these files needs it.
pub fn is_needed(files: &Tree) -> bool {
    files.values().any(|entry| order_to_restore(entry).is_some())
}

pub fn order_to_restore(entry: &Entry) -> Option<&[Listed]> {
    entry.order.as_deref().filter(|order| order.len() > 1 && (!entry.exists() || entry.moved))
}

/// The key that sorts names into this order: the two dots come first, and names that it lacks last.
pub fn ranking(order: &[Listed]) -> impl Fn(&[u8]) -> usize {
    let names = [&b"."[..], b".."].into_iter().chain(order.iter().map(|listed| listed.0.as_slice()));
    let ranks: HashMap<&[u8], usize> = names.zip(0..).collect();
    move |name| ranks.get(name).copied().unwrap_or(usize::MAX)
}

pub fn reorder(records: &[u8], order: &[Listed]) -> Option<Vec<u8>> {
    let rank = ranking(order);
    let mut found = Vec::new();
    let mut rest = records;
    while !rest.is_empty() {
        let length = u16::from_ne_bytes(*rest.get(LENGTH..)?.first_chunk()?);
        let record;
        (record, rest) = rest.split_at_checked(length.into())?;
        found.push((rank(record.get(NAME_OFFSET..)?.split_str("\0").next()?), record));
    }
    // The positions stay where they were, for the last one says where the next call goes on.
    let positions: Vec<_> = found.iter().map(|(_, record)| &record[POSITION]).collect();
    found.sort_by_key(|(rank, _)| *rank);
    let rebuilt = found
        .iter()
        .zip(positions)
        .flat_map(|((_, record), position)| [&record[..POSITION.start], position, &record[POSITION.end..]]);
    Some(rebuilt.flatten().copied().collect())
}
