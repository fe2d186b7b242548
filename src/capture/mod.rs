//! Finds what a run depends on.

mod cpuid;
pub mod git;
pub mod hardware;
mod inquire;
pub mod packages;
pub mod secrets;
