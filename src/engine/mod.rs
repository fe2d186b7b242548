//! What the commands do. Each returns a plain report value.

pub mod anonymous;
pub mod audit;
pub mod bench;
pub mod checkout;
pub mod compare;
pub mod diff;
pub mod doctor;
mod evaluate;
mod execution;
pub mod explain;
pub mod import;
pub mod lineage;
pub mod record;
pub mod replay;
mod runner;
pub mod sample;
pub mod score;
pub mod sensitivity;
pub mod shell;
pub mod show;
#[cfg(test)]
mod tests;
pub mod thin;
pub mod transfer;
mod watcher;
mod workspace;

pub use evaluate::journal::sweep as sweep_journals;
pub use evaluate::{Placement, Task};
pub use watcher::{Unwatched, Watcher};
pub use workspace::Workspace;
#[cfg(any(test, fuzzing))]
pub use workspace::new_bundle;
