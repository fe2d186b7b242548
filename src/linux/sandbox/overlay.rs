//! A world's files as an overlay, in namespaces of their own.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::symlink;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{Mode, OFlags, ResolveFlags, XattrFlags};

use super::scratch::Scratch;
use super::unpack::{alike, is_there, make_whiteout, unpack_with};
use super::{Base, SandboxOptions, order};
use crate::error::{Context, Error, Result};
use crate::linux::process::Supervisor;
use crate::linux::process::protocol::{MEMORY_FOLDER, Mounts, Namespaces, Request};
use crate::model::{Entry, Tree, World, path};
use crate::store::Staging;

/// ext4, XFS, Btrfs, F2FS and tmpfs. Elsewhere (NFS, Lustre, a container's overlay) changes are held in memory.
const FIT_FOR_UPPER_LAYER: [u32; 5] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010, 0x0102_1994];
/// More would slow down every trial of a large study, of whose files each trial uses a few.
const MOST_LOOKED_UP: usize = 5_000;

pub struct Overlay {
    /// Holds all that differs from the base.
    pub upper: OwnedFd,
    pub(super) scratch: Scratch,
}

impl Overlay {
    /// Also returns the root. Without a base it is empty, which is enough to learn whether this machine allows it.
    pub(super) fn mount(
        supervisor: &Supervisor,
        base: Option<(&Base, &Staging)>,
        world: &World,
        options: &SandboxOptions,
    ) -> Result<(Self, OwnedFd)> {
        let scratch = Scratch::new()?;
        let process = &world.process;
        let namespaces = Namespaces {
            scratch: path::of(scratch.path()).into(),
            uid: process.uid,
            gid: process.gid,
            hostname: process.hostname.clone(),
            network: options.network,
            own_address: process.uses_own_address,
            skipped_pids: options.skipped_pids,
            only_mounts: !options.writable.is_empty(),
        };
        let memory = open_by(supervisor, &Request::Isolate(namespaces))?;
        order::lay_out(memory.as_fd(), &world.files).context("cannot restore the folder listings")?;

        let disk = File::open(scratch.path())?;
        let on_disk = FIT_FOR_UPPER_LAYER.contains(&(rustix::fs::fstatfs(&disk)?.f_type as u32));
        let (place, place_name) = if on_disk { (disk.as_fd(), ".") } else { (memory.as_fd(), MEMORY_FOLDER) };
        for name in ["upper", "work"] {
            rustix::fs::mkdirat(place, name, Mode::RWXU)?;
        }
        let upper = rustix::fs::openat(place, "upper", OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let mut layers = String::new();
        if let Some((base, staging)) = base {
            write_differences(upper.as_fd(), &base.files, &world.files, staging)?;
            // Short names keep commas and colons in the store's path out of the options.
            for (name, layer) in ["first", "second"].iter().zip(&base.layers) {
                symlink(&layer.folder, scratch.path().join(name))?;
                layers += &format!("{name}:");
            }
        } else {
            // Before Linux 6.6 a tmpfs has no such attributes, and a recorded folder could not be removed.
            rustix::fs::fsetxattr(&upper, "user.evarc", b"", XattrFlags::empty())
                .context("the scratch folder takes no extended attributes")?;
            if let Some(folder) =
                super::isolation::LAYERS.get().filter(|folder| std::fs::create_dir_all(folder).is_ok())
            {
                symlink(folder, scratch.path().join("first"))?;
                layers += "first:";
            }
        }
        // Without `volatile`, every sandbox would end by syncing the whole disk.
        let volatile = if options.is_timed { "" } else { ",volatile" };
        let lower = format!("{layers}{MEMORY_FOLDER}/{}", order::FOLDER);
        let overlay =
            format!("lowerdir={lower},upperdir={place_name}/upper,workdir={place_name}/work,userxattr{volatile}");
        let shared_memory = has_own_shared_memory(&world.files);
        let (binds, writable) = (options.binds.clone(), options.writable.clone());
        let mounts = Mounts { overlay, shared_memory, binds, writable, devices: options.devices() };
        let root = open_by(supervisor, &Request::Mount(mounts))?;
        if options.is_timed {
            look_up(root.as_fd(), &world.files);
        }
        Ok((Self { upper, scratch }, root))
    }
}

/// A new overlay searches its layers at the first use of each path, present or not. This keeps that out of a timing.
fn look_up(root: BorrowedFd, files: &Tree) {
    let (flags, within) = (OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, ResolveFlags::BENEATH);
    for path in files.keys().take(MOST_LOOKED_UP) {
        let _ = rustix::fs::openat2(root, path::relative(path), flags, Mode::empty(), within);
    }
}

/// /dev/shm is a file system of its own, unless it has to hold recorded files.
pub fn has_own_shared_memory(files: &Tree) -> bool {
    !path::range_below(files, b"/dev/shm").any(|(_, entry)| entry.exists())
}

fn open_by(supervisor: &Supervisor, request: &Request) -> Result<OwnedFd> {
    supervisor.ask(request)?.descriptors.pop().ok_or(Error::new("no answer"))
}

fn write_differences(upper: BorrowedFd, base: &Tree, world: &Tree, staging: &Staging) -> Result<()> {
    let mut entries: BTreeMap<&BStr, &Entry> = BTreeMap::new();
    let mut add =
        |path: &BString| entries.extend(world.get_key_value(path).map(|(path, entry)| (path.as_bstr(), entry)));
    for (path, entry) in world.iter().filter(|(_, entry)| is_there(entry)) {
        // An overlay can neither rename a folder of a lower layer nor keep its hard links together.
        let is_moved = entry.moved || path::parent(path).and_then(|dir| world.get(dir)).is_some_and(|dir| dir.moved);
        if is_moved || entry.same_as.is_some() || !base.get(path).is_some_and(|old| alike(old, entry)) {
            add(path);
            if let Some(first) = &entry.same_as {
                add(first);
            }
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
            // Where this fails, the rename fails as it would across two disks.
            let _ = rustix::fs::fsetxattr(dir, "user.overlay.opaque", b"y", XattrFlags::empty());
        }
        removed.iter().try_for_each(|path| make_whiteout(upper, path::relative(path)))
    })
}
