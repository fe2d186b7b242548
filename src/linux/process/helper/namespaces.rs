//! Moves the helper into namespaces of its own, where it is process 1.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags, UnmountFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{self, DumpableBehavior, PidfdFlags};
use rustix::thread::{ThreadNameSpaceType, UnshareFlags};

use crate::error::{Context, Error, Result};
use crate::linux::netlink;
use crate::linux::process::protocol::{Namespaces, ROOT_FOLDER};
use crate::linux::process::signals::{self, checked};

/// That of the writer's own namespace.
pub const LAST_ID: &str = "/proc/sys/kernel/ns_last_pid";

/// Returns in a child, with the scratch folder as its working folder. The parent stays behind to
/// remove that folder: as the namespace's owner it is not stopped by folders of mode 000.
pub fn enter(wanted: &Namespaces) -> Result<()> {
    let scratch = Path::new(OsStr::from_bytes(&wanted.scratch));
    become_owner(wanted, scratch)?;
    if !wanted.only_mounts {
        unshare(UnshareFlags::NEWPID).context("cannot create a process namespace")?;
    }
    // SAFETY: a helper never starts a thread.
    if let Some(child) = unsafe { signals::fork() }? {
        let _ = signals::wait(child, 0);
        let _ = fs::remove_dir_all(scratch);
        signals::exit_at_once(0);
    }
    if wanted.only_mounts {
        unshare(UnshareFlags::NEWNS).and_then(|()| make_mounts_private()).context("cannot create a mount namespace")?;
        return Ok(process::chdir(scratch)?);
    }
    let network = if wanted.network { UnshareFlags::empty() } else { UnshareFlags::NEWNET };
    unshare(UnshareFlags::NEWNS | UnshareFlags::NEWIPC | UnshareFlags::NEWUTS | network)
        .context("cannot create mount and network namespaces")?;
    make_mounts_private().context("cannot detach from this machine's mounts")?;
    if !wanted.network {
        raise_loopback().context("cannot start the private loopback")?;
        if wanted.own_address {
            netlink::make_all_addresses_local(libc::AF_INET).context("cannot route to the private loopback")?;
            // A machine may have no IPv6.
            let _ = netlink::make_all_addresses_local(libc::AF_INET6);
            let _ = fs::write("/proc/sys/net/ipv6/ip_nonlocal_bind", "1");
        }
    }
    rustix::system::sethostname(&wanted.hostname).context("cannot set the host name")?;
    leave_session_keyring();
    // Keeps the command out of /proc/1, which leads to this machine's files.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    skip_pids(wanted.skipped_pids)?;
    Ok(process::chdir(scratch)?)
}

/// Where /proc/sys is read-only, a few ids are used up instead, which still makes them differ.
fn skip_pids(count: u32) -> Result<()> {
    if count > 0 && fs::write(LAST_ID, (count + 1).to_string()).is_err() {
        for _ in 0..count % 100 {
            // SAFETY: a helper never starts a thread.
            let Some(child) = (unsafe { signals::fork() })? else { signals::exit_at_once(0) };
            signals::wait(child, 0)?;
        }
    }
    Ok(())
}

fn become_owner(wanted: &Namespaces, scratch: &Path) -> Result<()> {
    let (uid, gid) = (process::geteuid(), process::getegid());
    if uid.is_root() && !Path::new("/proc/self").exists() {
        adopt_chroot(scratch).context("cannot mount /proc")?;
    }
    let mut result = unshare(UnshareFlags::NEWUSER);
    if result == Err(Errno::PERM) && uid.is_root() && adopt_chroot(scratch).is_ok() {
        result = unshare(UnshareFlags::NEWUSER);
    }
    if result.is_err() && uid.is_root() && unshare(UnshareFlags::NEWNS).is_ok() {
        // Root can make the other namespaces without this one; only the recorded user id is lost.
        return Ok(());
    }
    let cause = |errno: Errno| if errno == Errno::NOSPC { Error::new("no more are allowed") } else { errno.into() };
    result.map_err(cause).context("cannot create a user namespace")?;
    fs::write("/proc/self/setgroups", "deny")
        .and_then(|()| fs::write("/proc/self/uid_map", format!("{} {} 1", wanted.uid, uid.as_raw())))
        .and_then(|()| fs::write("/proc/self/gid_map", format!("{} {} 1", wanted.gid, gid.as_raw())))
        .context("cannot take the recorded user id in a user namespace")
}

/// The kernel refuses user namespaces inside a chroot. This makes the chroot's folder the real root
/// of a private mount namespace, which shows the same files and no others.
fn adopt_chroot(scratch: &Path) -> rustix::io::Result<()> {
    unshare(UnshareFlags::NEWNS)?;
    let chroot = rustix::fs::open("/", OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
    let this_process = process::pidfd_open(process::getpid(), PidfdFlags::empty())?;
    rustix::thread::move_into_thread_name_spaces(this_process.as_fd(), ThreadNameSpaceType::MOUNT)?;
    make_mounts_private()?;
    process::fchdir(&chroot)?;
    let target = scratch.strip_prefix("/").unwrap_or(scratch).join(ROOT_FOLDER);
    mount::mount_bind_recursive(".", &target)?;
    process::chdir(&target)?;
    pivot_here()?;
    if !Path::new("/proc/self").exists() {
        mount::mount("proc", "/proc", "proc", MountFlags::empty(), None)?;
    }
    Ok(())
}

/// Makes the working folder the root, and lets go of the old one.
pub fn pivot_here() -> rustix::io::Result<()> {
    process::pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    process::chdir("/")
}

fn make_mounts_private() -> rustix::io::Result<()> {
    mount::mount_change("/", MountPropagationFlags::REC | MountPropagationFlags::PRIVATE)
}

fn unshare(flags: UnshareFlags) -> rustix::io::Result<()> {
    // SAFETY: the descriptor table, which other threads could share, is not among the flags.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}

fn raise_loopback() -> std::io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeroes are a valid ifreq, and the call only reads it.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as libc::c_char, b'o' as libc::c_char]);
        request.ifr_ifru.ifru_flags = (libc::IFF_UP | libc::IFF_RUNNING) as libc::c_short;
        checked(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)).map(drop)
    }
}

/// Kerberos tickets and the like live there. Where the call is refused, so are the others on keys.
fn leave_session_keyring() {
    // SAFETY: a null name asks for a new, anonymous keyring.
    unsafe { libc::syscall(libc::SYS_keyctl, libc::KEYCTL_JOIN_SESSION_KEYRING, 0) };
}
