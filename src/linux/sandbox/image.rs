//! An exported image, and evarc as its entry point.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

use rustix::fs::Access;

use super::copy::plan;
use crate::linux::process::startup;
use crate::model::{Entry, Node, Tree, World, path};

pub const HOME: &str = "/.evarc";
pub const PROGRAM: &str = "/.evarc/evarc";
pub const BUNDLE: &str = "/.evarc/bundle.evarc";
pub(super) const OF_KERNEL: [&str; 3] = ["/dev", "/proc", "/sys"];

/// What an image of this world holds, beside evarc's own folder and the device files.
pub fn files(world: &World) -> Tree {
    let mut held = World { files: world.files.clone(), ..World::default() };
    held.files.retain(|_, entry| entry.digest_only.is_none());
    for folder in OF_KERNEL {
        held.put(folder.as_bytes(), Entry::new(Node::Dir, 0o755, 0));
    }
    let mut files = plan::files(&held, &BTreeMap::new());
    let is_large = |file: &[u8]| world.files.get(file).is_some_and(|entry| entry.digest_only.is_some());
    files.retain(|file, entry| !is_large(file) && (!path::is_kernel(file) || is_kept_of_kernel(file, entry)));
    files
}

fn is_kept_of_kernel(file: &[u8], entry: &Entry) -> bool {
    OF_KERNEL.iter().any(|folder| folder.as_bytes() == file)
        || crate::linux::process::protocol::DEVICE_LINKS.iter().any(|(link, _)| link.as_bytes() == file)
            && !entry.is_dir()
}

/// Whether container runtimes mount things of their own here, such as /etc/hosts and /etc/passwd.
pub fn is_runtimes(file: &[u8]) -> bool {
    OF_KERNEL.iter().chain(&["/etc", "/run"]).any(|folder| path::is_within(file, folder))
}

/// evarc's own folder, if this process is an image's entry point and may change the image's files. Under Apptainer
/// or `docker run --read-only` it may not, and works as on any other machine.
pub fn own_folder() -> Option<&'static Path> {
    static IS_OWN: OnceLock<bool> = OnceLock::new();
    let is_own = || {
        let user = rustix::process::geteuid();
        startup::own_executable().canonicalize().is_ok_and(|program| program == Path::new(PROGRAM))
            && Path::new(BUNDLE).is_file()
            && fs::metadata(HOME).is_ok_and(|found| user.is_root() || found.uid() == user.as_raw())
            && rustix::fs::access(HOME, Access::WRITE_OK).is_ok()
    };
    IS_OWN.get_or_init(is_own).then_some(Path::new(HOME))
}
