//! What the file system under a store can do, and where a node keeps what does not belong on a shared one.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use crate::model::Digest;

/// NFS, Lustre, GPFS, PanFS, BeeGFS, Ceph, Weka, SMB (two), AFS (two), 9p, FUSE and eCryptfs. Their locks may not reach
/// other nodes, SQLite's log needs one node, and as a layer of an overlay several are refused or misbehave.
#[cfg(target_os = "linux")]
const FOREIGN: [u32; 14] = [
    0x6969,
    0x0bd0_0bd0,
    0x4750_4653,
    0xaad7_aaea,
    0x1983_0326,
    0x00c3_6400,
    0x1803_1977,
    0xff53_4d42,
    0xfe53_4d42,
    0x5346_414f,
    0x6b41_4653,
    0x0102_1997,
    0x6573_5546,
    0xf15f,
];

#[cfg(target_os = "linux")]
fn is_foreign(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| FOREIGN.contains(&(found.f_type as u32)))
}

#[cfg(target_os = "macos")]
fn is_foreign(folder: &Path) -> bool {
    rustix::fs::statfs(folder).is_ok_and(|found| found.f_flags & libc::MNT_LOCAL as u32 == 0)
}

/// Whether a lock that is taken in this folder shuts out everyone who can reach it.
pub fn has_shared_locks(folder: &Path) -> bool {
    let (Ok(first), Ok(second)) = (File::open(folder), File::open(folder)) else { return false };
    let is_refused = |taken| matches!(taken, Err(TryLockError::WouldBlock));
    let holds = !is_foreign(folder) && (is_refused(first.try_lock_shared()) || is_refused(second.try_lock()));
    let _ = (first.unlock(), second.unlock());
    holds
}

/// The folder for the index and the caches of the store at `root`: the store itself, or a private one on this node.
pub fn local_folder(root: &Path) -> PathBuf {
    if !is_foreign(root) {
        return root.into();
    }
    let user = rustix::process::getuid().as_raw();
    let private_in = |place: PathBuf| {
        let own = place.canonicalize().ok()?.join(format!("evarc-{user}"));
        let _ = DirBuilder::new().mode(0o700).create(&own);
        // Someone else may have taken the name.
        fs::symlink_metadata(&own).ok().filter(|it| it.is_dir() && it.uid() == user && it.mode() & 0o077 == 0)?;
        let folder = own.join(Digest::of(root.as_os_str().as_encoded_bytes()).short());
        fs::create_dir_all(&folder).ok().map(|()| folder)
    };
    let places = std::env::var_os("TMPDIR")
        .map(PathBuf::from)
        .into_iter()
        .chain(["/var/tmp", "/tmp", "/dev/shm"].map(PathBuf::from));
    places.filter(|place| !is_foreign(place)).find_map(private_in).unwrap_or(root.into())
}
