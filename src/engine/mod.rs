//! A module for each command. It chooses worlds and returns a plain report. Only `remedy` imports another.

pub mod audit;
pub mod compare;
pub mod diff;
#[cfg(target_os = "linux")]
pub mod doctor;
#[cfg(target_os = "linux")]
pub mod explain;
pub mod import;
pub mod lineage;
#[cfg(target_os = "linux")]
pub mod record;
#[cfg(target_os = "linux")]
pub mod remedy;
#[cfg(target_os = "linux")]
pub mod replay;
pub mod score;
#[cfg(target_os = "linux")]
pub mod sensitivity;
#[cfg(target_os = "linux")]
pub mod shell;
pub mod show;
#[cfg(test)]
mod tests;
pub mod transfer;
