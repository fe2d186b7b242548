//! What this machine says of itself: packages, git and hardware.

pub mod git;
pub mod hardware;
pub mod inquire;
pub mod mount_table;
pub mod packages;
mod person;
pub mod program;

pub use person::ThisMachine;
