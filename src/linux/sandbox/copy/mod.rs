//! A world's files in a folder that commands may change as they like.
//!
//! One copy serves run after run: only what a run changed is made again. Software and large files are not copied until a run
//! is about to change them.

pub mod container;
pub mod plan;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs::{self, File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bstr::{BStr, BString, ByteSlice};

use super::isolation::can_borrow_descriptors;
use super::layout::{State, TERMINALS};
use super::scratch::Scratch;
use super::unpack::{alike, unpack};
use super::{Base, Layout, SandboxOptions};
use crate::error::{Context, Result};
use crate::linux::process::Supervisor;
use crate::linux::process::protocol::{ROOT_FOLDER, Request};
use crate::linux::process::removal::remove_any;
use crate::model::{Entry, Tree, World, path};
use crate::store::Staging;

const SPARE_FOLDER: &str = "s";
const OWNER: u32 = 0o700;

pub struct PrivateCopy {
    root: PathBuf,
    placed: BTreeMap<BString, (Entry, Stamp)>,
    /// What is not evarc's to change, where the root is a container's.
    foreign: BTreeSet<BString>,
    /// Of the latest run.
    layout: Option<Arc<Layout>>,
    /// Removes the folder, even if evarc is killed.
    _keeper: Supervisor,
    scratch: Scratch,
}

/// Moves whenever a file is changed, moved or replaced.
type Stamp = [i64; 7];

fn stamp(found: &Metadata) -> Stamp {
    let (inode, mode, size) = (found.ino() as i64, found.mode().into(), found.size() as i64);
    [inode, mode, size, found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()]
}

#[derive(Default)]
pub struct Changes {
    /// Paths that were placed, and may be different now or gone.
    pub altered: BTreeSet<BString>,
    /// New names in folders that were placed.
    pub added: BTreeSet<BString>,
}

impl PrivateCopy {
    pub(super) fn new() -> Result<Self> {
        let (scratch, keeper) = (Scratch::for_programs()?, Supervisor::start()?);
        keeper.ask(&Request::RemoveAtEnd(path::of(scratch.path()).into()))?;
        Ok(Self {
            root: scratch.path().join(ROOT_FOLDER),
            placed: BTreeMap::new(),
            foreign: BTreeSet::new(),
            layout: None,
            _keeper: keeper,
            scratch,
        })
    }

    pub(super) fn spare_folder(&self) -> PathBuf {
        self.scratch.path().join(SPARE_FOLDER)
    }

    fn real(&self, path: &[u8]) -> PathBuf {
        self.root.join(path::as_path(&path[1..])).components().collect()
    }

    fn is_foreign(&self, path: &[u8]) -> bool {
        self.foreign.contains(path.as_bstr())
    }

    /// Brings it to the state in which this world starts.
    pub(super) fn holding(
        mut self,
        base: &Base,
        world: &World,
        options: &SandboxOptions,
        staging: &Staging,
    ) -> Result<(Self, Arc<Layout>)> {
        let canonical = |place: &std::path::Path| {
            let found = place.canonicalize().with_context(|| format!("cannot share {}", place.display()))?;
            Result::<BString>::Ok(path::of(&found).into())
        };
        let devices = options.devices();
        let of_kernel = ["/proc", "/sys", TERMINALS].map(BString::from).into_iter().chain(devices.iter().cloned());
        let mut shared = BTreeMap::new();
        for bind in &options.binds {
            shared.insert(bind.target.clone(), canonical(path::as_path(&bind.source))?);
        }
        shared.extend(options.writable.iter().map(|folder| (folder.clone(), folder.clone())));
        shared.extend(of_kernel.filter(|place| path::as_path(place).exists()).map(|place| (place.clone(), place)));
        let layers = base.layers.iter().map(|layer| canonical(&layer.folder)).collect::<Result<Vec<_>>>()?;

        let mut files = plan::files(world, &shared);
        let lent = plan::lend(&mut files, base, &layers, &world.project);
        self.become_like(files, staging, |_| Ok(())).context("cannot copy the world")?;
        let orders = world.files.iter().filter_map(|(dir, entry)| Some((dir.clone(), entry.order.clone()?)));
        let layout = Arc::new(Layout {
            root: path::of(&self.real(b"/")).into(),
            spare: path::of(&self.spare_folder()).into(),
            process: world.process.clone(),
            network: options.network,
            tracer_connects: can_borrow_descriptors(),
            orders: orders.collect(),
            layers,
            shared,
            writable: options.writable.clone(),
            devices,
            state: Mutex::new(State { lent, ..State::default() }),
        });
        self.layout = Some(layout.clone());
        Ok((self, layout))
    }

    fn become_like(
        &mut self,
        files: Tree,
        staging: &Staging,
        check_removal: impl Fn(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let Changes { altered, added } = self.changes();
        let written = self.layout.take().map(|layout| layout.state().written.clone()).unwrap_or_default();
        let linked = plan::hard_links(&files);
        let is_kept = |path: &BString, old: &Entry| match files.get(path) {
            _ if written.contains(path) || linked.contains(path) || old.same_as.is_some() => false,
            Some(new) if new.is_dir() && old.is_dir() => {
                !altered.contains(path) || fs::symlink_metadata(self.real(path)).is_ok_and(|found| found.is_dir())
            }
            new => !altered.contains(path) && new.is_some_and(|new| alike(old, new)),
        };
        // Each folder comes before what it holds, so none is looked into before it is known to be a folder.
        let (mut stale, mut touched) = (BTreeSet::<BString>::new(), BTreeSet::<BString>::new());
        for (path, (old, _)) in &self.placed {
            if path::parent(path).is_some_and(|dir| stale.contains(dir)) || !is_kept(path, old) {
                stale.insert(path.clone());
            } else if altered.contains(path) || !alike(old, &files[path]) {
                self.open_up(path)?;
                touched.insert(path.clone());
            }
        }
        self.placed.retain(|path, _| !stale.contains(path));
        let missing = files.keys().filter(|path| !self.placed.contains_key(*path));
        let above: BTreeSet<&BStr> =
            missing.clone().chain(&stale).chain(&touched).flat_map(|path| path::ancestors(path)).collect();
        let above: Vec<_> = above.into_iter().filter(|dir| self.placed.contains_key(*dir)).collect();
        above.iter().try_for_each(|dir| self.open_up(dir))?;
        for path in stale.iter().chain(&added).filter(|path| path::parent(path).is_none_or(|dir| !stale.contains(dir)))
        {
            check_removal(path)?;
            remove_any(&self.real(path))?;
        }
        remove_any(&self.spare_folder())?;
        [self.spare_folder(), self.real(b"/")].iter().try_for_each(fs::create_dir_all)?;

        let due = missing.chain(&touched).map(|path| path.as_bstr()).chain(above).filter(|path| !self.is_foreign(path));
        let due: BTreeMap<&BStr, &Entry> =
            due.filter_map(|path| files.get_key_value(path)).map(|(path, entry)| (path.as_bstr(), entry)).collect();
        unpack(File::open(self.real(b"/"))?.as_fd(), &due, staging)?;
        let mut looking = Looking::default();
        for (path, entry) in due {
            let found = looking.at(self.real(path))?;
            self.placed.insert(path.to_owned(), (entry.clone(), stamp(&found)));
        }
        drop(looking);
        self.await_next_tick()
    }

    fn open_up(&self, dir: &[u8]) -> std::io::Result<()> {
        if self.is_foreign(dir) {
            Ok(())
        } else {
            fs::set_permissions(self.real(dir), PermissionsExt::from_mode(OWNER))
        }
    }

    /// A file system's clock is coarse, and a change within the tick in which a file was made would not show.
    fn await_next_tick(&self) -> Result<()> {
        let now = || {
            fs::set_permissions(self.spare_folder(), PermissionsExt::from_mode(OWNER))?;
            fs::metadata(self.spare_folder()).map(|found| (found.ctime(), found.ctime_nsec()))
        };
        let start = now()?;
        for _ in 0..2000 {
            if now()? != start {
                break;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(())
    }

    /// Every command must have ended.
    pub fn changes(&self) -> Changes {
        let (mut changes, mut looking) = (Changes::default(), Looking::default());
        let written = self.layout.as_ref().map(|layout| layout.state().written.clone()).unwrap_or_default();
        let mut no_folders = HashSet::<&BStr>::new();
        for (path, (entry, placed)) in &self.placed {
            let is_cut_off = path::parent(path).is_some_and(|dir| no_folders.contains(dir));
            let found = if is_cut_off { None } else { looking.at(self.real(path)).ok() };
            if found.as_ref().is_some_and(|found| stamp(found) == *placed) && !written.contains(path) {
                continue;
            }
            changes.altered.insert(path.clone());
            if found.is_some_and(|found| found.is_dir()) {
                let names = fs::read_dir(self.real(path)).into_iter().flatten().flatten();
                let names = names.map(|found| path::join(path, path::of(&found.file_name())));
                changes.added.extend(names.filter(|name| !self.placed.contains_key(name) && !self.is_foreign(name)));
            } else if entry.is_dir() {
                no_folders.insert(path.as_bstr());
            }
        }
        changes
    }
}

/// Opens the closed folders that it looks at, and closes them again when dropped.
#[derive(Default)]
struct Looking(Vec<(PathBuf, fs::Permissions)>);

impl Looking {
    fn at(&mut self, real: PathBuf) -> std::io::Result<Metadata> {
        let found = fs::symlink_metadata(&real)?;
        if found.is_dir() && found.mode() & 0o500 != 0o500 {
            fs::set_permissions(&real, PermissionsExt::from_mode(OWNER))?;
            self.0.push((real, found.permissions()));
        }
        Ok(found)
    }
}

impl Drop for Looking {
    fn drop(&mut self) {
        for (dir, permissions) in self.0.drain(..).rev() {
            let _ = fs::set_permissions(dir, permissions);
        }
    }
}
