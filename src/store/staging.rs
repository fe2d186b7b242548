//! A transaction: objects wait here, outside the store, until a committed bundle names them.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard};

use super::borrowed::Borrowed;
use super::digest_cache::{FileKey, Meaning};
use super::lock::Lock;
use super::pack::{Packed, Range, SMALL};
use super::reader::{BlockCache, hash, pour};
use super::rows::{self, Stored};
use super::spool::{Heap, Spool};
use super::{ObjectWriter, Store};
use crate::error::{Error, Result};
use crate::model::{Blob, Digest};
use crate::sync::locked;

type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// Reads the store and adds to it. While a clone of it lives, `gc` removes nothing.
#[derive(Clone)]
pub struct Staging(Arc<Shared>);

struct Shared {
    store: Store,
    state: Mutex<State>,
    blocks: BlockCache,
    _lock: Lock,
}

#[derive(Default)]
pub(super) struct State {
    /// Staged objects, and stored ones that have been looked up.
    pub places: HashMap<Digest, Place>,
    pub heap: Heap,
    pub idle_spools: Vec<Spool>,
    /// What the digest cache is to learn, if a commit names the digest.
    pub hashed: Vec<(FileKey, Digest)>,
    /// Bundle files, by id, that were taken on trust from the digest cache.
    pub unread_files: HashMap<Digest, File>,
    /// By bundle: those that were read from its file or added, for when it is kept.
    pub signatures: HashMap<Digest, super::Signatures>,
    /// By id, what thin bundles lack.
    pub left_out: HashMap<Digest, HashSet<Blob>>,
    pub borrowed: HashMap<Blob, Borrowed>,
    pub index_rebuilt: bool,
    progress: Option<Progress>,
}

#[derive(Clone)]
pub enum Place {
    Heap { file: Arc<File>, offset: u64, blob: Blob },
    Spool { file: Arc<File>, packed: Packed },
    Store(Stored),
}

impl Place {
    pub fn blob(&self) -> Blob {
        match self {
            Self::Heap { blob, .. } => *blob,
            Self::Spool { packed, .. } | Self::Store(Stored { packed, .. }) => packed.blob,
        }
    }

    /// The row, if the object is stored in chunks.
    pub fn list(&self) -> Option<Packed> {
        match self {
            Self::Heap { .. } => None,
            Self::Spool { packed, .. } | Self::Store(Stored { packed, .. }) => Some(*packed).filter(Packed::is_list),
        }
    }

    pub fn is_damaged(&self) -> bool {
        matches!(self, Self::Store(Stored { damaged: true, .. }))
    }
}

impl Staging {
    pub(super) fn new(store: &Store, lock: Lock) -> Result<Self> {
        store.index.refresh()?;
        Ok(Self(Arc::new(Shared {
            store: store.clone(),
            state: Mutex::default(),
            blocks: BlockCache::default(),
            _lock: lock,
        })))
    }

    /// `report` gets the bytes done and the total, during import, export and verify.
    pub fn set_progress(&self, report: Progress) {
        self.state().progress = Some(report);
    }

    pub fn put_bytes(&self, content: &[u8]) -> Result<Blob> {
        let blob = Blob::of(content);
        if self.has(blob)? {
            return Ok(blob);
        }
        if blob.size > SMALL {
            let mut writer = ObjectWriter::new(self);
            writer.write_all(content)?;
            return writer.finish();
        }
        let (file, offset) = self.state().heap.add(&self.store().layout, content)?;
        self.state().places.insert(blob.digest, Place::Heap { file, offset, blob });
        Ok(blob)
    }

    /// Takes the whole content, and leaves the file's offset alone.
    pub fn put_file(&self, file: &File) -> Result<Blob> {
        let before = file.metadata()?;
        if !before.is_file() {
            return Err(Error::new("it is not a regular file"));
        }
        let key = FileKey::of(&before, Meaning::Content);
        if let Some(blob) = self.recall(key)? {
            return Ok(blob);
        }
        let blob = self.put_content(file, before.len())?;
        if let Some(key) = key
            && blob.size == before.len()
            && FileKey::of(&file.metadata()?, Meaning::Content) == Some(key)
        {
            self.state().hashed.push((key, blob.digest));
        }
        Ok(blob)
    }

    /// For content of unknown length.
    pub fn writer(&self) -> Result<ObjectWriter> {
        Ok(ObjectWriter::new(self))
    }

    /// On the store's disk, and gone once it is closed.
    pub fn scratch_file(&self) -> Result<File> {
        self.store().layout.unlinked_file()
    }

    fn put_content(&self, file: &File, size: u64) -> Result<Blob> {
        // A file that grows is taken as far as it had come, so that this ends. Those in /proc claim no size.
        let content = || Range::new(file, 0, if size == 0 { u64::MAX } else { size });
        if (1..=SMALL).contains(&size) {
            let mut bytes = Vec::with_capacity(size as usize);
            content().read_to_end(&mut bytes)?;
            return self.put_bytes(&bytes);
        }
        // A pass for the digest alone pays only if the store may have the content.
        if self.store().index.read(|db| rows::has_large_object_of_size(db, size))? {
            let blob = hash(&mut content(), size)?;
            if self.has(blob)? {
                return Ok(blob);
            }
        }
        self.put_stream(&mut content(), size)
    }

    pub(super) fn put_stream(&self, content: &mut dyn Read, expected_size: u64) -> Result<Blob> {
        let mut writer = ObjectWriter::new(self);
        pour(content, expected_size, |bytes| writer.write_all(bytes))?;
        writer.finish()
    }

    /// The undamaged object that the digest cache has for this file.
    pub(super) fn recall(&self, key: Option<FileKey>) -> Result<Option<Blob>> {
        let Some(key) = key else { return Ok(None) };
        let stored = self.store().index.read(|db| rows::object_of_file(db, &key))?.filter(|stored| !stored.damaged);
        Ok(stored.map(|stored| self.note(stored).blob()))
    }

    /// Whether a copy that is not known to be damaged is staged or stored.
    pub fn has(&self, blob: Blob) -> Result<bool> {
        Ok(self.place(blob.digest)?.is_some_and(|place| place.blob() == blob && !place.is_damaged()))
    }

    pub fn place(&self, digest: Digest) -> Result<Option<Place>> {
        if let Some(place) = self.state().places.get(&digest) {
            return Ok(Some(place.clone()));
        }
        Ok(self.store().index.read(|db| rows::object(db, digest))?.map(|stored| self.note(stored)))
    }

    /// For an object that ought to be there: the index is doubted before the object is given up.
    pub(super) fn search(&self, digest: Digest) -> Result<Option<Place>> {
        if let Some(place) = self.place(digest)? {
            return Ok(Some(place));
        }
        self.store().index.refresh()?;
        if self.place(digest)?.is_none() {
            self.rebuild_index_once()?;
        }
        self.place(digest)
    }

    pub(super) fn rebuild_index_once(&self) -> Result<()> {
        let done = std::mem::replace(&mut self.state().index_rebuilt, true);
        if done { Ok(()) } else { self.store().index.rebuild() }
    }

    fn note(&self, stored: Stored) -> Place {
        self.state().places.entry(stored.packed.blob.digest).or_insert(Place::Store(stored)).clone()
    }

    pub fn store(&self) -> &Store {
        &self.0.store
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.0.state)
    }

    pub(super) fn blocks(&self) -> &BlockCache {
        &self.0.blocks
    }

    pub fn meter(&self, total: u64) -> Meter {
        Meter { report: self.state().progress.clone(), done: 0, total }
    }
}

/// Counts the bytes of one long piece of work.
#[derive(Default)]
pub struct Meter {
    report: Option<Progress>,
    done: u64,
    total: u64,
}

impl Meter {
    pub fn advance(&mut self, bytes: usize) {
        self.done += bytes as u64;
        if let Some(report) = &self.report {
            report(self.done, self.total.max(self.done));
        }
    }

    pub fn watch<'a>(&'a mut self, reader: impl Read + 'a) -> impl Read + 'a {
        struct Watched<'a, R>(&'a mut Meter, R);
        impl<R: Read> Read for Watched<'_, R> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.1.read(buffer).inspect(|got| self.0.advance(*got))
            }
        }
        Watched(self, reader)
    }
}
