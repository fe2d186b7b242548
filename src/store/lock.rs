//! Locks that hold wherever a store lies.
//!
//! Some file systems refuse `flock`, and some keep it within one node. There a lock is a claim: an empty file beside
//! the locked one. Each claimant makes its own and then looks for the others', so two never both find none.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rustix::fs::{Timespec, Timestamps, UTIME_NOW};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use tempfile::TempPath;

use super::site::has_shared_locks;
use crate::model::Digest;

const RENEWED_EVERY: Duration = Duration::from_secs(10);
/// Of a claim whose holder cannot be looked for, as on another node.
const EXPIRES_AFTER_SECONDS: i64 = 180;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Shared,
    Exclusive,
}

/// It ends when its holder is killed.
pub struct Lock {
    file: Option<File>,
    _claim: Option<Claim>,
}

struct Claim {
    _path: TempPath,
    _ends_renewal: mpsc::Sender<()>,
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child still has the descriptor.
        let _ = self.file.as_ref().map(File::unlock);
    }
}

impl Lock {
    /// `file` is the one at `path`.
    pub fn take(file: &File, path: &Path, access: Access) -> io::Result<Self> {
        if has_shared_locks(folder_of(path)) {
            let take = if access == Access::Shared { File::lock_shared } else { File::lock };
            loop {
                match take(file) {
                    Err(error) if error.kind() == ErrorKind::Interrupted => {}
                    taken => return taken.and_then(|()| Self::of_kernel(file)),
                }
            }
        }
        let mut longest_pause = 4;
        loop {
            if let Some(lock) = Self::try_to_claim(path, access)? {
                return Ok(lock);
            }
            // Two that met have both stepped back, and must not come again together.
            longest_pause = (2 * longest_pause).min(500);
            let scatter = jiff::Timestamp::now().subsec_microsecond().unsigned_abs() % longest_pause;
            std::thread::sleep(Duration::from_millis(scatter.into()));
        }
    }

    /// `None` while another holds it in any way.
    pub fn try_exclusive(file: &File, path: &Path) -> io::Result<Option<Self>> {
        if !has_shared_locks(folder_of(path)) {
            return Self::try_to_claim(path, Access::Exclusive);
        }
        match file.try_lock() {
            Ok(()) => Self::of_kernel(file).map(Some),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn of_kernel(file: &File) -> io::Result<Self> {
        Ok(Self { file: Some(file.try_clone()?), _claim: None })
    }

    fn try_to_claim(path: &Path, access: Access) -> io::Result<Option<Self>> {
        let (folder, stem) = (folder_of(path), format!(".{}+", path.file_name().unwrap_or_default().display()));
        let kind = if access == Access::Shared { "shared" } else { "exclusive" };
        let prefix = format!("{stem}{kind}+{}+{}+", *NODE, std::process::id());
        let (file, own) = match tempfile::Builder::new().prefix(&prefix).tempfile_in(folder) {
            // One who can only read disturbs nobody.
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
                return Ok(Some(Self { file: None, _claim: None }));
            }
            made => made?.into_parts(),
        };
        // The file server's clock dates all claims.
        let now = file.metadata()?.mtime();
        for other in fs::read_dir(folder)? {
            let other = other?;
            let name = other.file_name();
            let Some(rest) = name.to_str().and_then(|name| name.strip_prefix(&stem)) else { continue };
            let [kind, node, pid, _] = rest.split('+').collect::<Vec<_>>()[..] else { continue };
            if Some(&*name) == own.file_name() || kind == "shared" && access == Access::Shared {
                continue;
            }
            if is_held(other.path(), node, pid, now) {
                return Ok(None);
            }
            let _ = fs::remove_file(other.path());
        }
        let (ends_renewal, ended) = mpsc::channel();
        std::thread::Builder::new().spawn(move || {
            let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
            while ended.recv_timeout(RENEWED_EVERY) == Err(RecvTimeoutError::Timeout) {
                let _ = rustix::fs::futimens(&file, &Timestamps { last_access: now, last_modification: now });
            }
        })?;
        Ok(Some(Self { file: None, _claim: Some(Claim { _path: own, _ends_renewal: ends_renewal }) }))
    }
}

/// Alike for the processes whose ids mean the same.
static NODE: LazyLock<String> = LazyLock::new(|| {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok();
    let ids = fs::read_link("/proc/self/ns/pid").ok();
    Digest::of(format!("{boot:?} {ids:?} {:?}", rustix::system::uname().nodename())).short()
});

fn is_held(claim: PathBuf, node: &str, pid: &str, now: i64) -> bool {
    match pid.parse().ok().and_then(Pid::from_raw).filter(|_| node == *NODE) {
        Some(pid) => test_kill_process(pid) != Err(Errno::SRCH),
        // Opening it makes NFS ask the server for its date.
        None => match File::open(claim).and_then(|claim| claim.metadata()) {
            Ok(found) => now - found.mtime() < EXPIRES_AFTER_SECONDS,
            Err(error) => error.kind() != ErrorKind::NotFound,
        },
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_claim_shuts_out_others_until_it_is_dropped_or_expires() {
        let folder = tempfile::tempdir().unwrap();
        let claim = |access| Lock::try_to_claim(&folder.path().join("use"), access).unwrap();
        let readers = [claim(Access::Shared).unwrap(), claim(Access::Shared).unwrap()];
        assert!(claim(Access::Exclusive).is_none());
        drop(readers);
        let writer = claim(Access::Exclusive).unwrap();
        assert!(claim(Access::Shared).is_none());
        drop(writer);

        let elsewhere = File::create(folder.path().join(".use+exclusive+other+1+x")).unwrap();
        assert!(claim(Access::Shared).is_none());
        elsewhere.set_modified(SystemTime::now() - Duration::from_secs(200)).unwrap();
        File::create(folder.path().join(format!(".use+exclusive+{}+{}+x", *NODE, i32::MAX))).unwrap();
        assert!(claim(Access::Shared).is_some());
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0);
    }
}
