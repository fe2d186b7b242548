//! What a download has brought so far. It outlives a kill, so that the next attempt goes on from there.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Mutex;

use crate::error::{Context, Result};
use crate::model::Digest;
use crate::store::Store;
use crate::store::layout::TEMPORARY;
use crate::store::lock::{Access, Lock};
use crate::store::spool::check_room;
use crate::sync::locked;

/// A file in the store that one process at a time holds. `gc` clears those that are left.
pub struct Partial {
    pub file: File,
    path: PathBuf,
    _lock: Lock,
}

impl Partial {
    pub fn open(store: &Store, key: Digest) -> Result<Self> {
        let path = store.root().join(format!("{TEMPORARY}/download-{key}"));
        let open = || -> std::io::Result<Self> {
            loop {
                let file =
                    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(&path)?;
                let lock = Lock::take(&file, &path, Access::Exclusive)?;
                // Whoever held it may have finished, and removed it.
                if file.metadata()?.nlink() > 0 {
                    return Ok(Self { file, path: path.clone(), _lock: lock });
                }
            }
        };
        open().context("cannot write to the store")
    }

    /// Fails before the disk is full, as staging does.
    pub fn append(&self, bytes: &[u8], end: u64) -> Result<()> {
        check_room(&self.file, end, bytes.len() as u64)?;
        Ok(self.file.write_all_at(bytes, end)?)
    }

    /// The open file stays readable.
    pub fn remove(&self) {
        if self.file.metadata().is_ok_and(|found| found.nlink() > 0) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        if self.file.metadata().is_ok_and(|found| found.len() == 0) {
            self.remove();
        }
    }
}

/// A key and a length.
const HEADER: usize = 40;

/// Frames by key, one after another. It is never synced: whoever reads a frame checks it.
pub struct Journal {
    partial: Partial,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    places: HashMap<Digest, (u64, u64)>,
    end: u64,
}

impl Journal {
    pub fn open(store: &Store, key: Digest) -> Result<Self> {
        let partial = Partial::open(store, key)?;
        let (mut state, size) = (State::default(), partial.file.metadata()?.len());
        let (mut key, mut length) = ([0; 32], [0; 8]);
        while size - state.end >= HEADER as u64 {
            partial.file.read_exact_at(&mut key, state.end)?;
            partial.file.read_exact_at(&mut length, state.end + 32)?;
            let (start, length) = (state.end + HEADER as u64, u64::from_le_bytes(length));
            if !(1..=size - start).contains(&length) || length > u32::MAX.into() {
                break;
            }
            state.places.insert(Digest(key), (start, length));
            state.end = start + length;
        }
        partial.file.set_len(state.end)?;
        Ok(Self { partial, state: Mutex::new(state) })
    }

    pub fn add(&self, key: Digest, frame: &[u8]) -> Result<()> {
        let (mut state, length) = (locked(&self.state), frame.len() as u64);
        let start = state.end + HEADER as u64;
        self.partial.append(&[&key.0[..], &length.to_le_bytes(), frame].concat(), state.end)?;
        state.places.insert(key, (start, length));
        state.end = start + length;
        Ok(())
    }

    pub fn get(&self, key: Digest) -> Result<Option<Vec<u8>>> {
        let Some((start, length)) = locked(&self.state).places.get(&key).copied() else { return Ok(None) };
        let mut frame = vec![0; length as usize];
        self.partial.file.read_exact_at(&mut frame, start)?;
        Ok(Some(frame))
    }

    pub fn remove(&self) {
        self.partial.remove();
    }
}
