//! What this machine says of itself: packages, git and hardware.

#[cfg(target_os = "linux")]
pub mod addresses;
pub mod git;
#[cfg(target_os = "linux")]
pub mod hardware;
pub mod inquire;
#[cfg(target_os = "linux")]
pub mod mount_table;
pub mod packages;
#[cfg(target_os = "linux")]
mod person;
pub mod program;
pub mod settings;

#[cfg(target_os = "linux")]
pub use person::ThisMachine;

use crate::model::path;

/// As the batch system calls this machine, if there is one.
pub fn node_name() -> String {
    std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| path::text(rustix::system::uname().nodename().to_bytes()))
}
