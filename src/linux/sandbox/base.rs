//! A bundle's files, unpacked once and kept for later runs.
//!
//! They are copies, not hard links into a pool: a link would share its modification time between
//! paths, and gzip and xz refuse a file that has two names. Software has a layer of its own, which
//! every recording of one experiment shares.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use bstr::{BStr, ByteSlice};
use rustix::fs::AtFlags;

use super::copy::PrivateCopy;
use super::{Mode, unpack};
use crate::error::{Context, Result};
use crate::linux::process::remove_tree;
use crate::model::{Digest, Entry, Node, Sealed, Tree, World, layer, path};
use crate::store::lock::{Access, Lock};
use crate::store::{Staging, Store};

const LAYERS_KEPT: usize = 8;
const IN_USE: &str = "in-use";

pub struct Base {
    pub(super) files: Tree,
    /// The upper one first.
    pub(super) layers: Vec<Layer>,
    /// The store has none of its files.
    pub(super) is_image: bool,
    /// Those that earlier runs have finished with.
    pub(super) copies: Mutex<Vec<PrivateCopy>>,
}

pub(super) struct Layer {
    pub folder: PathBuf,
    /// Keeps it from being evicted.
    pub in_use: Option<Arc<Lock>>,
}

impl Base {
    /// What is unpacked here stays in the store's folder.
    pub fn unpack(world: &Sealed<World>, store: &Store, staging: &Staging) -> Result<Self> {
        store.check_writable()?;
        let mut files = world.files.clone();
        // An image has its files already.
        let is_needed = Mode::chosen()? != Mode::Container;
        files.retain(|_, entry| is_needed && entry.digest_only.is_none());
        let existing = files.iter().filter(|(_, entry)| entry.exists()).map(|(path, entry)| (path.as_bstr(), entry));
        let (software, rest): (BTreeMap<_, _>, _) =
            existing.partition(|(path, entry)| entry.content().is_some() && layer::is_software(path, &world.project));
        let cache = cache_folder(store);
        let layer = |entries| Layer::open(&cache, entries, staging).context("cannot unpack the bundle");
        let layers = vec![layer(&rest)?, layer(&software)?];
        Ok(Self { files, layers, is_image: false, copies: Mutex::default() })
    }

    pub(super) fn of_image(files: Tree, layer: Layer) -> Self {
        Self { files, layers: vec![layer], is_image: true, copies: Mutex::default() }
    }

    /// Removes every unpacked layer and image that no run is using.
    pub fn clear_cache(store: &Store) {
        evict(&cache_folder(store), 0);
        evict(&image_folder(store), 0);
    }
}

fn cache_folder(store: &Store) -> PathBuf {
    store.cache_dir().join("layers")
}

pub(super) fn image_folder(store: &Store) -> PathBuf {
    store.cache_dir().join("images")
}

impl Layer {
    fn open(cache: &Path, entries: &BTreeMap<&BStr, &Entry>, staging: &Staging) -> Result<Self> {
        let build = |folder: &Path| unpack(File::open(folder)?.as_fd(), entries, staging);
        Self::kept(cache, key(entries), |folder| stamp(folder, entries), build)
    }

    /// It is built anew unless `stamp` gives what it gave after the last building.
    pub(super) fn kept(
        cache: &Path,
        key: Digest,
        stamp: impl Fn(&Path) -> std::io::Result<Digest>,
        build: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Self> {
        let home = cache.join(key.to_string());
        let in_use = Some(claim(&home)?.into());
        let building = home.join("building");
        let _building = Lock::take(&lock_file(&building)?, &building, Access::Exclusive)?;
        let (folder, stamp_file) = (home.join("files"), home.join("stamp"));
        if !fs::read(&stamp_file).is_ok_and(|kept| folder.is_dir() && stamp(&folder).is_ok_and(|now| kept == now.0)) {
            evict(cache, LAYERS_KEPT);
            let _ = fs::remove_file(&stamp_file);
            remove_tree(&folder)?;
            fs::create_dir(&folder)?;
            // Half a layer would keep a full disk full.
            build(&folder).inspect_err(|_| drop(remove_tree(&folder)))?;
            fs::write(&stamp_file, stamp(&folder)?)?;
        }
        Ok(Self { folder, in_use })
    }
}

fn lock_file(path: &Path) -> std::io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

/// An eviction may remove the folder between its making and its locking.
fn claim(home: &Path) -> Result<Lock> {
    loop {
        fs::create_dir_all(home)?;
        let path = home.join(IN_USE);
        match lock_file(&path).and_then(|file| Ok((Lock::take(&file, &path, Access::Shared)?, file))) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
            result => {
                let (lock, file) = result?;
                if file.metadata()?.nlink() > 0 {
                    file.set_modified(SystemTime::now())?;
                    return Ok(lock);
                }
            }
        }
    }
}

fn key(entries: &BTreeMap<&BStr, &Entry>) -> Digest {
    let describe = |(path, entry): (&&BStr, &&Entry)| {
        let (kind, content): (u8, &[u8]) = match &entry.node {
            Node::File(content) => (0, &content.digest.0),
            Node::Link(target) => (1, target),
            Node::Outline(size) => (2, &size.to_le_bytes()),
            Node::Dir => (3, &[]),
            Node::Fifo => (4, &[]),
            Node::Socket => (5, &[]),
            Node::Device => (6, &[]),
            Node::Withheld => (7, &[]),
            Node::Absent => (8, &[]),
            Node::Sparse(sparse) => (9, &sparse.digest().0),
        };
        let numbers = [kind.into(), entry.mode.into(), entry.denied.into(), entry.mtime].map(i64::to_le_bytes);
        [path.to_vec(), content.to_vec(), numbers.concat(), entry.same_as.clone().unwrap_or_default().into()]
    };
    Digest::of_parts(entries.iter().flat_map(describe))
}

/// Changes if anything in the layer does. Its files are never synced, so a reboot voids it too.
fn stamp(folder: &Path, entries: &BTreeMap<&BStr, &Entry>) -> std::io::Result<Digest> {
    let folder = File::open(folder)?;
    let mut facts = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    for path in entries.keys() {
        let stat = rustix::fs::statat(&folder, path::relative(path), AtFlags::SYMLINK_NOFOLLOW);
        let found = stat.map_or([0; 3], |stat| [stat.st_size, stat.st_ctime, stat.st_ctime_nsec as i64]);
        facts.extend(found.into_iter().flat_map(i64::to_le_bytes));
    }
    Ok(Digest::of(facts))
}

/// What cannot be removed now is left for the next time.
fn evict(cache: &Path, keep: usize) {
    let last_used = |home: &PathBuf| fs::metadata(home.join(IN_USE)).and_then(|found| found.modified()).ok();
    let mut homes: Vec<_> = fs::read_dir(cache).into_iter().flatten().flatten().map(|found| found.path()).collect();
    homes.sort_by_cached_key(|home| std::cmp::Reverse(last_used(home)));
    for home in homes.iter().skip(keep) {
        let path = home.join(IN_USE);
        if let Ok(Some(lock)) = lock_file(&path).and_then(|file| Lock::try_exclusive(&file, &path)) {
            // The lock goes last: once it has gone, a newcomer may start to build here.
            let _ = remove_tree(&home.join("files"));
            let _ = ["stamp", "building", IN_USE].map(|name| fs::remove_file(home.join(name)));
            drop(lock);
            let _ = fs::remove_dir(home);
        }
    }
}
