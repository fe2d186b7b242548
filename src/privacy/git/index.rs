//! Makes git trust the tracked files that the run found unchanged.
//!
//! Git trusts a file by its inode number. In a replay that differs, so git would read every tracked file, and the
//! bundle would have to hold them all. With the flag of `git update-index --assume-unchanged` it reads none.

use bstr::{BString, ByteSlice};

use super::pack::{self, Id, Kind, Object};
use crate::error::Result;
use crate::model::{Entry, Node, World, nanoseconds, path};
use crate::store::Staging;

const LONGEST_PATH: usize = 4096;

const ASSUME_UNCHANGED: u16 = 0x8000;
const HAS_MORE_FLAGS: u16 = 0x4000;
const MERGE_STAGE: u16 = 0x3000;
/// The bytes of `stat` that begin an entry.
const STAT: usize = 40;
const LARGEST_HASHED: u64 = 256 << 20;

/// A file that git tracks.
pub struct Tracked {
    pub name: BString,
    pub id: Id,
    flags: u16,
    /// Where its flags lie in the index.
    place: usize,
    is_regular: bool,
    is_executable: bool,
    mtime: i64,
    size: u32,
}

impl Tracked {
    pub fn is_in_doubt(&self) -> bool {
        self.is_regular && self.flags & ASSUME_UNCHANGED == 0
    }
}

/// `None` for anything but an index of version 2 to 4.
pub fn entries(index: &[u8]) -> Option<Vec<Tracked>> {
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let version = number(4).filter(|version| index.starts_with(b"DIRC") && (2..=4).contains(version))?;
    let (id_length, mut at) = (id_length(index), 12);
    let mut entries: Vec<Tracked> = Vec::new();
    for _ in 0..number(8)? {
        let place = at + STAT + id_length;
        let flags = u16::from_be_bytes(*index.get(place..)?.first_chunk()?);
        let mut start = place + if flags & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        let mut name = BString::default();
        if version == 4 {
            // The name is that of the entry before, less this many bytes, and then the rest.
            let digits = index.get(start..)?.iter().take(3).position(|byte| byte & 0x80 == 0)? + 1;
            let digits = &index[start..start + digits];
            let dropped = digits.iter().fold(0, |number, byte| (number << 7) + usize::from(byte & 0x7f) + 1) - 1;
            let before = entries.last().map_or(&b""[..], |entry| &entry.name);
            name.extend(&before[..before.len().checked_sub(dropped)?]);
            start += digits.len();
        }
        let end = start + index.get(start..)?.find_byte(0)?;
        name.extend(&index[start..end]);
        if name.len() > LONGEST_PATH {
            return None;
        }
        entries.push(Tracked {
            name,
            id: index[at + STAT..place].to_vec(),
            flags,
            place,
            is_regular: number(at + 24)? & 0o170_000 == 0o100_000,
            is_executable: number(at + 24)? & 0o100 != 0,
            mtime: nanoseconds(number(at + 8)?.into(), number(at + 12)?.into()),
            size: number(at + 36)?,
        });
        at = if version == 4 { end + 1 } else { at + (end + 1 - at).next_multiple_of(8) };
    }
    Some(entries)
}

fn id_length(index: &[u8]) -> usize {
    // With `index.skipHash`, the checksum is all zeros.
    let is_sum = |(body, sum): (&[u8], &[u8; 32])| *sum == [0; 32] || pack::hash(body, 32) == sum;
    let is_sha256 = index.split_last_chunk().is_some_and(is_sum);
    if is_sha256 { 32 } else { 20 }
}

/// Each work tree that the run knew, with its git folder.
pub fn work_trees(world: &World, staging: &Staging) -> Vec<(BString, BString)> {
    let of = |(file, entry): (&BString, &Entry)| {
        let top = path::parent(file).filter(|_| file.ends_with(b"/.git"))?;
        let git_dir = match entry.held_content() {
            Some(pointer) => path::absolute(top, staging.read(pointer).ok()?.strip_prefix(b"gitdir:")?.trim()),
            None => file.clone(),
        };
        Some((top.into(), world.resolve(&git_dir)?))
    };
    world.files.iter().filter_map(of).collect()
}

/// `is_written` says which files a run changes, for git must go on noticing that.
pub fn trust_indexes(world: &mut World, is_written: impl Fn(&BString) -> bool, staging: &Staging) -> Result<()> {
    for (top, git_dir) in work_trees(world, staging) {
        let config = world.files.get(&path::join(&git_dir, "config")).and_then(Entry::held_content);
        let config = config.map(|config| staging.read(config)).transpose()?.unwrap_or_default();
        let minds_mode = !config.to_ascii_lowercase().contains_str("filemode = false");
        let is_index = |file: &BString| path::name(file) == "index" || path::name(file).starts_with(b"sharedindex.");
        let files = path::range_below(&world.files, &git_dir)
            .filter(|(file, _)| path::parent(file).is_some_and(|dir| dir == git_dir));
        let indexes = files
            .filter(|(file, _)| is_index(file))
            .filter_map(|(file, it)| Some((file.clone(), it.held_content()?, it.mtime)));
        for (file, content, written) in indexes.collect::<Vec<_>>() {
            let mut index = staging.read(content)?;
            let (id_length, mut is_edited) = (id_length(&index), false);
            for tracked in
                entries(&index).into_iter().flatten().filter(|it| it.is_in_doubt() && it.flags & MERGE_STAGE == 0)
            {
                let place = path::join(&top, &tracked.name);
                if let Some(entry) = world.files.get(&place).filter(|_| !is_written(&place))
                    && is_unchanged(&tracked, entry, written, minds_mode, staging)?
                {
                    index[tracked.place..][..2].copy_from_slice(&(tracked.flags | ASSUME_UNCHANGED).to_be_bytes());
                    is_edited = true;
                }
            }
            // A shared index is named after its checksum, which git compares and does not work out.
            if is_edited && path::name(&file) == "index" {
                index.truncate(index.len() - id_length);
                index.extend(pack::hash(&index, id_length));
            }
            let content = staging.put_bytes(&index)?;
            world.files.entry(file).and_modify(|entry| entry.node = Node::File(content));
        }
    }
    Ok(())
}

/// As git tells: by date and size, unless the file is as new as the index, and then by content.
fn is_unchanged(
    tracked: &Tracked,
    entry: &Entry,
    index_written: i64,
    minds_mode: bool,
    staging: &Staging,
) -> Result<bool> {
    const SECOND: i64 = 1_000_000_000;
    let has_date = tracked.mtime == entry.mtime || tracked.mtime == entry.mtime / SECOND * SECOND;
    let looks_unchanged = |size: u64| has_date && size as u32 == tracked.size;
    Ok(match entry.node {
        Node::File(_) | Node::Outline(_) if tracked.is_executable != (entry.mode & 0o100 != 0) && minds_mode => false,
        Node::Withheld => has_date,
        Node::Outline(size) => looks_unchanged(size),
        Node::File(content) if looks_unchanged(content.size) && entry.mtime < index_written => true,
        Node::File(content) if content.size <= LARGEST_HASHED && entry.digest_only.is_none() => {
            Object { kind: Kind::Blob, body: staging.read(content)? }.id(tracked.id.len()) == tracked.id
        }
        _ => false,
    })
}
