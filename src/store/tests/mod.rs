mod chunks;
mod content;
mod damage;
mod keeping;

use std::fs;
use std::path::PathBuf;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tempfile::TempDir;

use super::*;
use crate::model::{Blob, Bundle, example};

/// A store of its own, and a folder beside it.
pub struct Backend {
    folder: TempDir,
    pub store: Store,
}

impl Backend {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        Self { store: Store::open(folder.path().join("store")).unwrap(), folder }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn stage(&self) -> Staging {
        self.store.stage().unwrap()
    }

    /// As a new process would see it, after `meanwhile` has had the folder to itself.
    pub fn reopen(self, meanwhile: impl FnOnce(&Path)) -> Self {
        let Self { folder, store } = self;
        let root = store.root().to_owned();
        drop(store);
        meanwhile(&root);
        Self { store: Store::open(root).unwrap(), folder }
    }

    pub fn record(&self, name: &str, contents: &[&[u8]]) -> Digest {
        record(&self.store, name, contents)
    }

    pub fn export(&self, name: &str) -> PathBuf {
        let (staging, path) = (self.stage(), self.path(&format!("{name}.evarc")));
        let size = staging.export(&staging.resolve(name.as_ref()).unwrap(), &path).unwrap();
        assert_eq!(size, fs::metadata(&path).unwrap().len());
        path
    }

    pub fn import(&self, path: &Path, name: Option<&str>) -> Result<Digest> {
        let staging = self.stage();
        let found = staging.resolve(path.as_os_str())?;
        staging.keep(&found, name).map(|()| found.id)
    }

    pub fn files(&self, folder: &str) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            fs::read_dir(self.store.root().join(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    pub fn pack_bytes(&self) -> u64 {
        self.files("packs").iter().map(|pack| fs::metadata(pack).unwrap().len()).sum()
    }

    pub fn names(&self) -> Vec<String> {
        self.store.log().unwrap().into_iter().map(|logged| logged.name).collect()
    }

    pub fn is_sound(&self) -> bool {
        self.store.stage().unwrap().verify_all().unwrap().damage.is_empty()
    }
}

pub fn record(store: &Store, name: &str, contents: &[&[u8]]) -> Digest {
    let staging = store.stage().unwrap();
    let blobs: Vec<_> = contents.iter().map(|content| staging.put_bytes(content).unwrap()).collect();
    staging.commit_made_up(&bundle_of(&staging, name, &blobs)).unwrap()
}

pub fn bundle_of(staging: &Staging, name: &str, blobs: &[Blob]) -> Bundle {
    staging.put_bytes(b"").unwrap();
    example::bundle(name, blobs.iter().enumerate().map(|(number, blob)| (format!("/data/{number}"), *blob)))
}

/// Does not compress.
pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    let mut bytes = vec![0; size];
    ChaCha8Rng::seed_from_u64(seed).fill_bytes(&mut bytes);
    bytes
}

pub fn flip(path: &Path, place: impl FnOnce(&[u8]) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let place = place(&bytes);
    bytes[place] ^= 1;
    fs::write(path, bytes).unwrap();
}

pub fn message<T>(result: Result<T>) -> String {
    let error = result.err().expect("it should have failed");
    format!("{error}\nhint: {}", error.hint().unwrap_or_default())
}
