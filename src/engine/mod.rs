//! What the commands do. Each returns a plain report value.

pub mod bench;
pub mod checkout;
pub mod compare;
pub mod diff;
pub mod doctor;
mod evaluate;
mod execution;
pub mod explain;
pub mod record;
pub mod replay;
mod runner;
pub mod score;
pub mod sensitivity;
pub mod shell;
pub mod show;
#[cfg(test)]
mod tests;
mod watcher;
mod workspace;

pub use watcher::{Unwatched, Watcher};
pub use workspace::Workspace;
