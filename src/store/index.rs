//! Keeps the SQLite index in step with the packs and refs, which are the truth.
//!
//! The index notes the modification times of their two folders. Other times mean a crash or a change by hand,
//! and it is filled again. An index that fails is replaced, by one in memory if need be, as on a full disk.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use rusqlite::{Connection, OpenFlags};

use super::layout::{INDEX_FILES, Layout, PACKS, REFS};
use super::lock::Lock;
use super::site::has_shared_locks;
use super::{Logged, pack, refs, rows};
use crate::error::{Context, Error, Result};
use crate::model::Digest;
use crate::sync::locked;

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::new(format!("the store's index failed: {error}"))
    }
}

pub struct Index {
    layout: Layout,
    db: Mutex<Option<Connection>>,
}

/// The sole right to change packs, refs and the index, which was up to date when this was granted.
pub struct Change<'a> {
    layout: &'a Layout,
    db: MutexGuard<'a, Option<Connection>>,
    _lock: Lock,
}

impl Index {
    pub fn new(layout: Layout) -> Self {
        Self { layout, db: Mutex::new(None) }
    }

    /// One that has no file.
    pub fn in_memory(layout: Layout) -> Result<Self> {
        Ok(Self { db: Mutex::new(Some(create_in_memory(&layout)?)), layout })
    }

    /// Reads from a snapshot that lasts until `refresh` or a change, which spares each query its system calls.
    pub fn read<T>(&self, query: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        let in_snapshot = |db: &Connection| {
            if db.is_autocommit() {
                db.execute_batch("BEGIN")?;
            }
            query(db)
        };
        let answer = locked(&self.db).as_ref().map(in_snapshot);
        match answer {
            Some(Ok(answer)) => Ok(answer),
            _ => self.lock()?.run(query),
        }
    }

    /// Catches up with other processes.
    pub fn refresh(&self) -> Result<()> {
        let mut db = locked(&self.db);
        if db.is_none() {
            *db = connect(&self.layout).ok();
        }
        if db.as_ref().is_some_and(|db| end_snapshot(db).is_ok() && is_current(db, &self.layout).unwrap_or(false)) {
            return Ok(());
        }
        drop(db);
        self.lock().map(drop)
    }

    /// For work that must not rest on a row that may have rotted.
    pub fn rebuild(&self) -> Result<()> {
        self.lock()?.run(|db| fill(db, &self.layout))
    }

    pub fn lock(&self) -> Result<Change<'_>> {
        let db = locked(&self.db);
        let mut change = Change { layout: &self.layout, db, _lock: self.layout.lock_for_change()? };
        change.run(|db| catch_up(db, &self.layout))?;
        Ok(change)
    }
}

impl Change<'_> {
    /// Runs `work` in a transaction, and again on a fresh index for as long as it fails.
    pub fn run<T>(&mut self, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
        if let Some(Ok(answer)) = self.db.as_ref().map(|db| transact(db, &work)) {
            return Ok(answer);
        }
        let layout = self.layout;
        let mut attempt = |open: fn(&Layout) -> Result<Connection>| {
            *self.db = None;
            let db = open(layout)?;
            let answer = transact(&db, |db| catch_up(db, layout).and_then(|()| work(db)))?;
            *self.db = Some(db);
            Ok(answer)
        };
        attempt(connect).or_else(|_: Error| attempt(create)).or_else(|_| attempt(create_in_memory))
    }

    /// Tells the index, through `work`, what has just been done to the packs and refs.
    pub fn finish(&mut self, work: impl Fn(&Connection) -> Result<()>) -> Result<()> {
        let layout = self.layout;
        // Set back, the times differ from those of any later change, even one in the same clock tick.
        let past = SystemTime::now() - Duration::from_secs(3);
        for folder in [PACKS, REFS] {
            let _ = File::open(layout.root().join(folder)).and_then(|folder| folder.set_modified(past));
        }
        self.run(|db| work(db).and_then(|()| rows::set_stamp(db, &stamp(layout)?)))
    }
}

fn transact<T>(db: &Connection, work: impl Fn(&Connection) -> Result<T>) -> Result<T> {
    end_snapshot(db)?;
    let transaction = db.unchecked_transaction()?;
    let answer = work(db)?;
    transaction.commit()?;
    Ok(answer)
}

fn end_snapshot(db: &Connection) -> Result<()> {
    if !db.is_autocommit() {
        db.execute_batch("COMMIT")?;
    }
    Ok(())
}

fn check_locks(layout: &Layout) -> Result<()> {
    if has_shared_locks(layout.local()) { Ok(()) } else { Err(Error::new("SQLite needs locks")) }
}

fn connect(layout: &Layout) -> Result<Connection> {
    check_locks(layout)?;
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let db = Connection::open_with_flags(layout.local().join(INDEX_FILES[0]), flags)?;
    db.busy_timeout(Duration::from_secs(10))?;
    // Nothing here is worth a sync: what a power cut spoils is rebuilt.
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA cache_size = -16000; PRAGMA temp_store = MEMORY")?;
    Ok(db)
}

fn create(layout: &Layout) -> Result<Connection> {
    check_locks(layout)?;
    for name in INDEX_FILES {
        let _ = fs::remove_file(layout.local().join(name));
    }
    File::options().write(true).create_new(true).mode(0o600).open(layout.local().join(INDEX_FILES[0]))?;
    let db = connect(layout)?;
    db.execute_batch("PRAGMA journal_mode = WAL")?;
    transact(&db, rows::create_tables)?;
    Ok(db)
}

fn create_in_memory(_: &Layout) -> Result<Connection> {
    let db = Connection::open_in_memory()?;
    rows::create_tables(&db)?;
    Ok(db)
}

fn stamp(layout: &Layout) -> Result<String> {
    let of = |folder| {
        let found = fs::metadata(layout.root().join(folder)).with_context(|| format!("the store lacks `{folder}`"))?;
        let mut stamp = format!("{}.{}", found.mtime(), found.mtime_nsec());
        // Another node's change may not show in a date, which Lustre keeps in seconds and NFS in a cache.
        if layout.local() != layout.root() {
            let mut names = layout.list(folder, |name| Some(name.to_owned()))?;
            names.sort();
            stamp += &format!("+{}", Digest::of_parts(names));
        }
        Ok::<_, Error>(stamp)
    };
    Ok(format!("{} {}", of(PACKS)?, of(REFS)?))
}

fn is_current(db: &Connection, layout: &Layout) -> Result<bool> {
    Ok(rows::stamp(db)? == stamp(layout)?)
}

fn catch_up(db: &Connection, layout: &Layout) -> Result<()> {
    if is_current(db, layout)? { Ok(()) } else { fill(db, layout) }
}

/// Of two copies of an object the newer counts, which is how an import heals a damaged one.
fn fill(db: &Connection, layout: &Layout) -> Result<()> {
    rows::clear(db)?;
    rows::set_stamp(db, &stamp(layout)?)?;
    for number in layout.packs()? {
        let path = layout.pack(number);
        let table = pack::read_table(&path).with_context(|| format!("cannot read {}", path.display()))?;
        rows::insert_pack(db, number, &table.unwrap_or_default())?;
    }
    for id in refs::list(layout)? {
        rows::insert_bundle(db, &refs::read(layout, id).unwrap_or_else(|_| Logged::of_damaged_ref(id)))?;
    }
    Ok(())
}
