//! A world's files in namespaces of their own, ready to run commands.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;
use std::path::Path;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{Mode, OFlags, XattrFlags};

use super::protocol::{Bind, Isolation, MEMORY_FOLDER, Mounts, Request};
use super::scratch::Scratch;
use super::unpack::{make_whiteout, unpack_with};
use super::{Base, Supervisor, order};
use crate::error::{Context, Error, Result};
use crate::model::{Entry, Node, Tree, World, path};
use crate::store::Staging;

/// ext4, XFS, Btrfs, F2FS and tmpfs. Elsewhere (NFS, Lustre, a container's overlay) changes are held in memory.
const FIT_FOR_UPPER_LAYER: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];

#[derive(Clone, Default)]
pub struct SandboxOptions {
    pub network: bool,
    pub binds: Vec<Bind>,
    pub skipped_pids: u32,
    /// `fsync` does its work, as a timing needs.
    pub syncs: bool,
}

pub struct Sandbox {
    /// The root as commands see it.
    pub root: OwnedFd,
    /// Holds all that differs from the base.
    pub upper: OwnedFd,
    pub supervisor: Supervisor,
    scratch: Scratch,
}

impl Sandbox {
    /// Where `world` differs from `base`, it wins; those files are written for this sandbox alone.
    pub fn open(base: &Base, world: &World, options: &SandboxOptions, staging: &Staging) -> Result<Self> {
        let scratch = Scratch::new()?;
        let supervisor = Supervisor::start()?;
        let process = &world.process;
        let isolation = Isolation {
            scratch: scratch.path().as_os_str().as_encoded_bytes().into(),
            uid: process.uid,
            gid: process.gid,
            hostname: process.hostname.clone(),
            network: options.network,
            skipped_pids: options.skipped_pids,
        };
        let memory = open_by(&supervisor, &Request::Isolate(isolation))?;
        order::lay_out(memory.as_fd(), &world.files).context("cannot restore the folder listings")?;

        let disk = File::open(scratch.path())?;
        let on_disk = FIT_FOR_UPPER_LAYER.contains(&(rustix::fs::fstatfs(&disk)?.f_type as u32));
        let (place, place_name) = if on_disk { (disk.as_fd(), ".") } else { (memory.as_fd(), MEMORY_FOLDER) };
        for name in ["upper", "work"] {
            rustix::fs::mkdirat(place, name, Mode::RWXU)?;
        }
        let upper = rustix::fs::openat(place, "upper", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        write_differences(upper.as_fd(), &base.files, &world.files, staging)?;

        // Short names keep commas and colons in the store's path out of the options.
        for (name, layer) in ["first", "second"].iter().zip(&base.layers) {
            symlink(&layer.folder, scratch.path().join(name))?;
        }
        // Without `volatile`, every sandbox would end by syncing the whole disk.
        let volatile = if options.syncs { "" } else { ",volatile" };
        let overlay = format!(
            "lowerdir=first:second:{MEMORY_FOLDER}/{},upperdir={place_name}/upper,workdir={place_name}/work,userxattr{volatile}",
            order::FOLDER
        );
        let shared_memory = has_own_shared_memory(&world.files);
        let mounts = Mounts { overlay, shared_memory, binds: options.binds.clone() };
        let root = open_by(&supervisor, &Request::Mount(mounts))?;
        Ok(Self { root, upper, supervisor, scratch })
    }

    /// A private folder that goes with the sandbox.
    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }
}

/// /dev/shm is a file system of its own, unless it has to hold recorded files.
pub fn has_own_shared_memory(files: &Tree) -> bool {
    !path::range_below(files, b"/dev/shm").any(|(_, entry)| entry.exists())
}

fn open_by(supervisor: &Supervisor, request: &Request) -> Result<OwnedFd> {
    let opened = supervisor.ask(request).and_then(|mut reply| reply.descriptors.pop().ok_or(Error::new("no answer")));
    opened.map_err(|error| {
        error.during("cannot set up the sandbox").with_hint("`evarc doctor` says what this machine lacks")
    })
}

fn write_differences(upper: BorrowedFd, base: &Tree, world: &Tree, staging: &Staging) -> Result<()> {
    let is_there = |entry: &Entry| !matches!(entry.node, Node::Absent | Node::Withheld | Node::Device);
    let alike = |a: &Entry, b: &Entry| (&a.node, a.mode, a.mtime, a.denied) == (&b.node, b.mode, b.mtime, b.denied);
    let mut entries: BTreeMap<&BStr, &Entry> = BTreeMap::new();
    let mut add =
        |path: &BString| entries.extend(world.get_key_value(path).map(|(path, entry)| (path.as_bstr(), entry)));
    for (path, entry) in world.iter().filter(|(_, entry)| is_there(entry)) {
        // An overlay can neither rename a folder of a lower layer nor keep its hard links together.
        let is_moved = entry.moved || path::parent(path).and_then(|dir| world.get(dir)).is_some_and(|dir| dir.moved);
        if is_moved || entry.same_as.is_some() || !base.get(path).is_some_and(|old| alike(old, entry)) {
            add(path);
            entry.same_as.iter().for_each(&mut add);
        }
    }
    let is_removed = |(path, old): &(&BString, &Entry)| {
        let has_folder = path::parent(path).and_then(|dir| world.get(dir)).is_some_and(Entry::is_dir);
        is_there(old) && has_folder && !world.get(*path).is_some_and(is_there)
    };
    let removed: Vec<&BStr> = base.iter().filter(is_removed).map(|(path, _)| path.as_bstr()).collect();
    let above = entries.keys().chain(&removed).flat_map(|path| path::ancestors(path)).chain([BStr::new("/")]);
    let folders: Vec<_> = above.filter_map(|dir| Some((dir, world.get(dir)?))).collect();
    entries.extend(folders);
    unpack_with(upper, &entries, staging, || {
        for (dir, _) in entries.iter().filter(|(_, entry)| entry.moved) {
            let dir =
                rustix::fs::openat(upper, path::relative(dir), OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
            // An old tmpfs has no such attributes; the rename then fails as it would across two disks.
            let _ = rustix::fs::fsetxattr(dir, "user.overlay.opaque", b"y", XattrFlags::empty());
        }
        removed.iter().try_for_each(|path| make_whiteout(upper, path::relative(path)))
    })
}
