//! What happens before `main`.
//!
//! A helper is this same executable started again: a fresh, small process is safe to fork from, and
//! its memory does not show in a trial's peak. Taking over before `main` lets any program that links
//! this crate serve as one. It is also the only moment at which the inherited state is still intact,
//! for Rust's runtime then ignores SIGPIPE and reopens closed standard streams.

use std::ffi::{CStr, OsStr};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::{helper, signals};

pub const HELPER_VARIABLE: &str = "EVARC_HELPER";

pub struct Inherited {
    pub ignored_signals: Vec<i32>,
    pub closed_streams: Vec<i32>,
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = before_main;

extern "C" fn before_main() {
    if std::env::var_os(HELPER_VARIABLE).is_some() {
        helper::main();
    }
    inherited();
}

pub fn inherited() -> &'static Inherited {
    INHERITED.get_or_init(|| Inherited {
        ignored_signals: signals::all().filter(|signal| signals::is_ignored(*signal)).collect(),
        // SAFETY: F_GETFD only asks whether the number is in use.
        closed_streams: (0..3).filter(|fd| unsafe { libc::fcntl(*fd, libc::F_GETFD) } < 0).collect(),
    })
}

pub fn own_executable() -> PathBuf {
    let by_proc = PathBuf::from("/proc/self/exe");
    // SAFETY: getauxval has no preconditions.
    let as_started = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const libc::c_char;
    if by_proc.exists() || as_started.is_null() {
        return by_proc;
    }
    // SAFETY: AT_EXECFN points at a string on the initial stack, which lasts as long as the process.
    OsStr::from_bytes(unsafe { CStr::from_ptr(as_started) }.to_bytes()).into()
}

/// Whether this program started without a dynamic loader.
pub fn is_static() -> bool {
    // SAFETY: getauxval has no preconditions.
    unsafe { libc::getauxval(libc::AT_BASE) == 0 }
}

/// A static program crashes where its C library loads a name service's module, such as systemd's or SSSD's.
/// It must be called before any thread is started.
pub fn keep_to_built_in_name_services() {
    #[cfg(target_env = "gnu")]
    if is_static() {
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const libc::c_char, services: *const libc::c_char) -> libc::c_int;
        }
        for (database, services) in [(c"passwd", c"files"), (c"hosts", c"files dns"), (c"services", c"files")] {
            // SAFETY: <nss.h> declares it so, both strings last, and no other thread is looking a name up.
            unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
        }
    }
}

/// Copies of the descriptors that a program started from here would get, with their numbers.
pub fn inherited_descriptors() -> std::io::Result<Vec<(i32, OwnedFd)>> {
    let names = std::fs::read_dir("/proc/self/fd")?.flatten();
    let mut numbers: Vec<i32> = names.filter_map(|found| found.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: F_GETFD only reads a descriptor's flags, and fails for a number that is not in use.
    numbers.retain(|fd| unsafe { libc::fcntl(*fd, libc::F_GETFD) } == 0 && !inherited().closed_streams.contains(fd));
    numbers.sort_unstable();
    // SAFETY: these are open, and nothing in this crate closes a descriptor that it did not open.
    numbers.into_iter().map(|fd| Ok((fd, unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned()?))).collect()
}
