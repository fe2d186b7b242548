//! A table from canonical paths to their owners that is used as it lies on disk, without parsing.

use std::collections::HashMap;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

use bstr::{BString, ByteSlice};

use super::Owner;
use crate::error::{Error, Result};
use crate::model::path;
use crate::model::path::as_path;

/// Eight bytes of a path's hash, then four of its owner's number.
const ROW: usize = 12;

pub struct Index {
    base: BString,
    owners: Vec<Owner>,
    /// Sorted rows. Of two for one path, the owner that was added first comes first.
    table: Vec<u8>,
}

impl Index {
    pub fn owner(&self, file: &[u8]) -> Option<&Owner> {
        self.find(key(path::parent(file)?, path::name(file))).or_else(|| {
            let top = path::parts(path::below(file, &self.base)?).next()?;
            self.find(key(&self.base, &[top, b"/"].concat()))
        })
    }

    fn find(&self, key: u64) -> Option<&Owner> {
        let (rows, _) = self.table.as_chunks::<ROW>();
        let key = key.to_be_bytes();
        let number = rows.get(rows.partition_point(|row| row[..8] < key[..]))?.strip_prefix(&key)?;
        self.owners.get(u32::from_be_bytes(number.try_into().ok()?) as usize)
    }

    /// The table, the owners in JSON, and the length of that JSON.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let head = serde_json::to_vec(&(&self.base, &self.owners)).ok()?;
        Some([&self.table[..], &head, &(head.len() as u64).to_be_bytes()].concat())
    }

    pub fn decode(mut bytes: Vec<u8>) -> Option<Self> {
        let (rest, length) = bytes.split_last_chunk()?;
        let table_length = rest.len().checked_sub(u64::from_be_bytes(*length).try_into().ok()?)?;
        let (base, owners) = serde_json::from_slice(&rest[table_length..]).ok()?;
        bytes.truncate(table_length);
        Some(Self { base, owners, table: bytes })
    }
}

/// With a million files installed, one lookup in 10^13 meets another path's hash.
fn key(dir: &[u8], name: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(dir);
    hasher.write_u8(0);
    hasher.write(name);
    hasher.finish()
}

pub struct Builder {
    base: BString,
    owners: Vec<Owner>,
    rows: Vec<(u64, u32)>,
    canonical: HashMap<BString, BString>,
    problems: Vec<Error>,
}

impl Builder {
    pub fn new(base: &Path) -> Self {
        let base = path::of(base).into();
        Self { base, owners: Vec::new(), rows: Vec::new(), canonical: HashMap::new(), problems: Vec::new() }
    }

    /// Adds a package with its files, absolute or relative to the base. `NAME/` stands for all that
    /// lies in that folder of the base.
    pub fn add(&mut self, owner: Owner, files: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let number = self.owners.len() as u32;
        self.owners.push(owner);
        let mut last = (BString::default(), self.base.clone());
        for file in files {
            let file = file.as_ref();
            let start = memchr::memrchr(b'/', &file[..file.len().saturating_sub(1)]).map_or(0, |slash| slash + 1);
            let (dir, name) = file.split_at(start);
            if last.0 != dir {
                last = (dir.into(), self.resolve(&path::absolute(&self.base, dir)));
            }
            self.rows.push((key(&last.1, name), number));
        }
    }

    /// Notes a failure, so that one damaged package does not hide the others.
    pub fn tolerate(&mut self, result: Result<()>) {
        self.problems.extend(result.err());
    }

    /// A package may list `/lib/x` where the file is found as `/usr/lib/x`.
    fn resolve(&mut self, dir: &[u8]) -> BString {
        if let Some(known) = self.canonical.get(dir.as_bstr()) {
            return known.clone();
        }
        let Some(parent) = path::parent(dir).filter(|_| dir.len() < libc::PATH_MAX as usize) else { return dir.into() };
        let mut resolved = path::join(&self.resolve(parent), path::name(dir));
        if as_path(&resolved).is_symlink()
            && let Ok(target) = fs::canonicalize(as_path(&resolved))
        {
            resolved = path::of(&target).into();
        }
        self.canonical.insert(dir.into(), resolved.clone());
        resolved
    }

    pub fn finish(mut self) -> (Index, Vec<Error>) {
        self.rows.sort_unstable();
        let mut table = Vec::with_capacity(self.rows.len() * ROW);
        for (key, number) in self.rows {
            table.extend_from_slice(&key.to_be_bytes());
            table.extend_from_slice(&number.to_be_bytes());
        }
        (Index { base: self.base, owners: self.owners, table }, self.problems)
    }
}
