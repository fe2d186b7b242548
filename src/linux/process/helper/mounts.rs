//! Assembles the sandbox's root. Paths are relative to the scratch folder.

use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use rustix::mount::{self, MountFlags};

use super::namespaces::pivot_here;
use crate::error::{Context, Result};
use crate::linux::process::protocol::{Bind, DEVICE_LINKS, MEMORY_FOLDER, Mounts, ROOT_FOLDER};
use crate::linux::process::signals::checked;
use crate::model::path::{self, as_path};

/// Writable for this machine's root even without capabilities.
const KERNEL_CONTROLS: [&str; 8] = ["acpi", "asound", "bus", "fs", "irq", "scsi", "sys", "sysrq-trigger"];

pub fn memory() -> Result<OwnedFd> {
    mount_new("tmpfs", MEMORY_FOLDER.as_ref(), "mode=700,size=90%,nr_inodes=0")?;
    Ok(File::open(MEMORY_FOLDER)?.into())
}

pub fn switch_root(mounts: &Mounts) -> Result<OwnedFd> {
    mount_new("overlay", ROOT_FOLDER.as_ref(), &mounts.overlay)?;
    let share = |bind: &Bind| {
        let (source, target) = (OsStr::from_bytes(&bind.source), OsStr::from_bytes(&bind.target));
        bind_read_only(source.as_ref(), target.as_ref()).with_context(|| format!("cannot share {}", bind.source))
    };
    let is_over_view = |bind: &&Bind| ["/proc", "/sys"].iter().any(|view| path::is_within(&bind.target, view));
    let of_kernel = ["/dev", "/proc", "/sys"].map(Path::new).into_iter().filter(|_| !mounts.writable.is_empty());
    for place in of_kernel.filter(|place| place.exists()).chain(mounts.writable.iter().map(|place| as_path(place))) {
        let mounted = mount_point(place, place.is_dir()).and_then(|at| Ok(mount::mount_bind_recursive(place, at)?));
        mounted.with_context(|| format!("cannot mount {}", place.display()))?;
    }
    let is_mounted = |bind: &&Bind| mounts.writable.iter().any(|place| path::is_within(&bind.target, place));
    mounts.binds.iter().filter(|bind| !is_over_view(bind) && !is_mounted(bind)).try_for_each(share)?;
    if mounts.writable.is_empty() {
        mount_devices(mounts).context("cannot set up /dev")?;
        mount_kernel_views().context("cannot set up /proc and /sys")?;
    }
    mounts.binds.iter().filter(is_over_view).try_for_each(share)?;
    rustix::process::chdir(ROOT_FOLDER)?;
    pivot_here().context("cannot switch to the sandbox's root")?;
    Ok(File::open("/")?.into())
}

fn mount_devices(mounts: &Mounts) -> Result<()> {
    for device in mounts.devices.iter().map(|device| as_path(device)) {
        bind_read_only(device, device)?;
    }
    for (link, target) in DEVICE_LINKS {
        let place = mount_point(link.as_ref(), false)?;
        fs::remove_file(&place)?;
        symlink(target, place)?;
    }
    mount_new("devpts", &mount_point("/dev/pts".as_ref(), true)?, "newinstance,ptmxmode=0666,mode=0620")?;
    let shm = mount_point("/dev/shm".as_ref(), true)?;
    if mounts.shared_memory {
        mount_new("tmpfs", &shm, "mode=1777")?;
    }
    Ok(())
}

fn mount_kernel_views() -> Result<()> {
    let proc = mount_point("/proc".as_ref(), true)?;
    let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
    if mount::mount("proc", &proc, "proc", flags, None).is_err() {
        // A container masks parts of its /proc, and the kernel then refuses a fresh one.
        bind_read_only("/proc".as_ref(), "/proc".as_ref())?;
    } else if is_machines_root(&proc)? {
        for control in KERNEL_CONTROLS.map(|name| proc.join(name)).iter().filter(|control| control.exists()) {
            mount::mount_bind_recursive(control, control)?;
            make_read_only(control)?;
        }
    }
    if Path::new("/sys/devices").exists() {
        bind_read_only("/sys".as_ref(), "/sys".as_ref())?;
    } else {
        // A bare chroot has none to share; programs then count CPUs by other means.
        let _ = mount::mount("sysfs", mount_point("/sys".as_ref(), true)?, "sysfs", flags | MountFlags::RDONLY, None);
    }
    Ok(())
}

/// Root's files show as `nobody`'s where root has no name, and the command may be `nobody` too.
fn is_machines_root(proc: &Path) -> io::Result<bool> {
    let may_write = rustix::fs::access(proc.join("sys/kernel/panic"), rustix::fs::Access::WRITE_OK);
    Ok(fs::metadata(proc)?.uid() == rustix::process::geteuid().as_raw() && may_write != Err(rustix::io::Errno::ACCESS))
}

fn mount_new(kind: &str, target: &Path, options: &str) -> Result<()> {
    let options = CString::new(options).map_err(io::Error::from)?;
    mount::mount(kind, target, kind, MountFlags::NOSUID, options.as_c_str())
        .with_context(|| format!("cannot mount a file system of type {kind}"))
}

fn bind_read_only(source: &Path, target: &Path) -> io::Result<()> {
    let place = mount_point(target, source.is_dir())?;
    mount::mount_bind_recursive(source, &place)?;
    make_read_only(&place)
}

/// With everything mounted below it.
fn make_read_only(place: &Path) -> io::Result<()> {
    let place = CString::new(place.as_os_str().as_bytes())?;
    let attributes = libc::mount_attr { attr_set: libc::MOUNT_ATTR_RDONLY, attr_clr: 0, propagation: 0, userns_fd: 0 };
    let size = size_of_val(&attributes);
    // SAFETY: the path and the attributes outlive the call, and the size is theirs.
    checked(unsafe {
        libc::syscall(libc::SYS_mount_setattr, libc::AT_FDCWD, place.as_ptr(), libc::AT_RECURSIVE, &attributes, size)
    })
    .map(drop)
}

/// Makes a folder or file to mount on. Whatever a bundle put in the way is replaced, never followed:
/// until the root is switched, its links lead to this machine's files.
fn mount_point(target: &Path, is_dir: bool) -> io::Result<PathBuf> {
    let mut place = PathBuf::from(ROOT_FOLDER);
    let mut parts = target.iter().skip(1).peekable();
    while let Some(part) = parts.next() {
        place.push(part);
        let wants_dir = is_dir || parts.peek().is_some();
        match fs::symlink_metadata(&place) {
            Ok(found) if found.is_dir() && wants_dir || found.is_file() && !wants_dir => continue,
            Ok(found) if found.is_dir() => fs::remove_dir_all(&place)?,
            Ok(_) => fs::remove_file(&place)?,
            Err(_) => {}
        }
        if wants_dir { fs::create_dir(&place)? } else { drop(File::create_new(&place)?) }
    }
    Ok(place)
}
