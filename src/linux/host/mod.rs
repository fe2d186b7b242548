//! What this machine says of itself: packages, git and hardware.

pub mod addresses;
pub mod git;
pub mod hardware;
pub mod inquire;
pub mod mount_table;
pub mod packages;
mod person;
pub mod program;
pub mod settings;

pub use person::ThisMachine;

use crate::model::path;

/// As the batch system calls this machine, if there is one.
pub fn node_name() -> String {
    std::env::var("SLURMD_NODENAME").unwrap_or_else(|_| path::text(rustix::system::uname().nodename().to_bytes()))
}
