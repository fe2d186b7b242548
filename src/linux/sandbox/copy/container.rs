//! A container's own root as the private copy.
//!
//! What the runtime or the user has put there is foreign: evarc neither changes nor removes it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use bstr::{BStr, BString};
use rustix::fs::{AtFlags, CWD, StatxAttributes, StatxFlags};

use super::{Changes, PrivateCopy, plan, stamp};
use crate::error::{Context, Error, Result};
use crate::linux::host::mount_table;
use crate::linux::process::Bind;
use crate::linux::process::removal::remove_any;
use crate::linux::sandbox::image;
use crate::model::path::{self, as_path};
use crate::model::{Entry, Node, Run, Tree, World, nanoseconds};
use crate::store::Staging;
use crate::sync::locked;

/// There is one root, so runs take turns.
static CONTAINER: Mutex<Option<PrivateCopy>> = Mutex::new(None);

pub struct Container(MutexGuard<'static, Option<PrivateCopy>>);

impl Container {
    pub fn changes(&self) -> Changes {
        self.0.as_ref().map(PrivateCopy::changes).unwrap_or_default()
    }

    pub fn spare_folder(&self) -> PathBuf {
        self.0.as_ref().map(PrivateCopy::spare_folder).unwrap_or_default()
    }
}

/// Brings the container to the state in which this world starts.
pub fn holding(world: &World, binds: &[Bind], staging: &Staging) -> Result<Container> {
    let mut container = locked(&CONTAINER);
    let mounts = Mounts::read();
    let files = placeable(world, binds, &mounts)?;
    let mut copy = container.take().map_or_else(|| adopt(&files, staging), Ok)?;
    copy.become_like(files, staging, |file| mounts.check_removal(file)).context("cannot restore the image's files")?;
    *container = Some(copy);
    Ok(Container(container))
}

/// Removes what these runs made, which an earlier start of this container may have left.
pub fn clear_outputs(world: &World, runs: &[Run]) {
    let mounts = Mounts::read();
    let is_ours = |dir: &BStr| {
        let is_folder = fs::symlink_metadata(as_path(dir)).is_ok_and(|found| found.is_dir());
        dir == "/" || is_folder && dir != image::HOME && !mounts.has(as_path(dir))
    };
    for file in runs.iter().flat_map(|run| run.outputs.keys()) {
        let is_made = !world.files.get(file).is_some_and(Entry::exists) && *file != image::HOME;
        if is_made && path::ancestors(file).all(is_ours) && !mounts.lie_within(as_path(file)) {
            // If it stays, the run finds it there, and the verdict shows it.
            let _ = remove_any(as_path(file));
        }
    }
}

/// Without a mount of its own, the world reaches this machine's files by links.
fn placeable(world: &World, binds: &[Bind], mounts: &Mounts) -> Result<Tree> {
    let (in_place, elsewhere): (Vec<_>, Vec<_>) = binds.iter().partition(|bind| bind.source == bind.target);
    let mut world = World { files: world.files.clone(), ..World::default() };
    for bind in elsewhere {
        world.put(&bind.target, Entry::new(Node::Link(bind.source.clone()), 0o777, 0));
    }
    let mut files = plan::files(&world, &BTreeMap::new());
    let is_given = |file: &BString| in_place.iter().any(|bind| bind.target == *file);
    let is_apart = |file: &BString| *file == image::HOME || image::OF_KERNEL.iter().any(|apart| file == apart);
    let is_covered = |file: &&BString| *file != "/" && (is_apart(file) || is_given(file) || mounts.has(as_path(file)));
    let covered: BTreeSet<BString> = files.keys().filter(is_covered).cloned().collect();
    let is_needed = |file: &&BString| world.files.contains_key(*file) && !image::is_runtimes(file) && !is_given(file);
    if let Some(file) = covered.iter().find(is_needed) {
        return Err(Error::new(format!("a mount hides the recorded {}", path::text(file))).with_hint(
            "mount it in another place (--with PATH=LOCAL takes files from there), or set EVARC_ISOLATION=translation",
        ));
    }
    files.retain(|file, _| !covered.contains(file) && !path::ancestors(file).any(|dir| covered.contains(dir)));
    Ok(files)
}

/// Takes stock of the files as the image has them.
fn adopt(files: &Tree, staging: &Staging) -> Result<PrivateCopy> {
    let mut copy = PrivateCopy::new()?;
    // Docker gives the root to user 0, whatever the image says.
    let mut foreign = BTreeSet::from([BString::from("/")]);
    for (file, wanted) in files {
        let is_in_folder =
            path::parent(file).is_none_or(|dir| copy.placed.get(dir).is_some_and(|(dir, _)| dir.is_dir()));
        let Some(found) = fs::symlink_metadata(as_path(file)).ok().filter(|_| is_in_folder) else { continue };
        let node = match wanted.node {
            _ if found.is_dir() => Node::Dir,
            _ if found.is_symlink() => Node::Link(path::of(&fs::read_link(as_path(file))?).into()),
            Node::File(_) | Node::Sparse(_) if found.is_file() => match File::open(as_path(file)) {
                Ok(content) => staging.put_node(&content)?,
                Err(_) => Node::Absent,
            },
            _ if found.is_file() => Node::Outline(found.size()),
            _ => Node::Absent,
        };
        if node == Node::Dir {
            let names = fs::read_dir(as_path(file)).into_iter().flatten().flatten();
            let names = names.map(|name| path::join(file, path::of(&name.file_name())));
            foreign.extend(names.filter(|name| !files.contains_key(name)));
        }
        let mtime = nanoseconds(found.mtime(), found.mtime_nsec());
        copy.placed.insert(file.clone(), (Entry::new(node, found.mode() & 0o7777, mtime), stamp(&found)));
    }
    Ok(PrivateCopy { root: "/".into(), foreign, ..copy })
}

struct Mounts(BTreeSet<BString>);

impl Mounts {
    fn read() -> Self {
        let table = fs::read("/proc/self/mountinfo").unwrap_or_default();
        Self(mount_table::parse(&table).map(|mount| mount.place).collect())
    }

    /// The table is missing without /proc, and the attribute before Linux 5.8.
    fn has(&self, place: &Path) -> bool {
        let found = rustix::fs::statx(CWD, place, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty());
        self.0.contains(path::of(place))
            || found.is_ok_and(|found| found.stx_attributes.contains(StatxAttributes::MOUNT_ROOT))
    }

    fn lie_within(&self, top: &Path) -> bool {
        let is_folder = fs::symlink_metadata(top).is_ok_and(|found| found.is_dir());
        let mut inside = is_folder.then(|| fs::read_dir(top)).into_iter().flatten().flatten().flatten();
        self.has(top) || inside.any(|found| self.lie_within(&found.path()))
    }

    /// A run can move a folder with all that is mounted in it.
    fn check_removal(&self, file: &[u8]) -> Result<()> {
        if self.lie_within(as_path(file)) {
            return Err(Error::new(format!("{} has to be made anew, and holds a mount", path::text(file)))
                .with_hint("mount it outside the recorded folders"));
        }
        Ok(())
    }
}
