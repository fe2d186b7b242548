//! Finds what a run depends on.

mod cpuid;
pub mod files;
pub mod git;
pub mod hardware;
mod host;
pub mod inquire;
mod network;
mod observer;
pub mod outputs;
pub mod packages;
pub mod process;
pub mod reorder;
mod socket_table;
pub mod streams;
pub mod trace;
pub mod view;

pub use host::ThisMachine;
pub use observer::Observer;
