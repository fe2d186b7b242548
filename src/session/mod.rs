//! Runs worlds. One loop, in `settle.rs`, serves every command.

mod calibration;
pub mod changes;
#[cfg(target_os = "linux")]
pub mod checkout;
#[cfg(target_os = "linux")]
pub mod edit;
#[cfg(target_os = "linux")]
pub mod execution;
#[cfg(target_os = "linux")]
pub mod explorer;
#[cfg(test)]
pub mod fake;
#[cfg(target_os = "linux")]
pub mod gateway;
pub mod harness;
#[cfg(target_os = "linux")]
pub mod image;
#[cfg(target_os = "linux")]
mod jobs;
#[cfg(target_os = "linux")]
pub mod journal;
#[cfg(target_os = "linux")]
mod local;
#[cfg(target_os = "linux")]
mod log;
pub mod meter;
#[cfg(target_os = "linux")]
pub mod prepare;
#[cfg(target_os = "linux")]
pub mod runner;
#[cfg(target_os = "linux")]
mod sandboxes;
#[cfg(target_os = "linux")]
mod schedule;
#[cfg(target_os = "linux")]
mod settle;
#[cfg(target_os = "linux")]
pub mod slurm;
#[cfg(target_os = "linux")]
pub mod stage;
pub mod supply;
pub mod thin;
mod watcher;
pub mod workspace;

pub use changes::Changes;
#[cfg(target_os = "linux")]
pub use local::{Local, Variant};
#[cfg(target_os = "linux")]
pub use log::{Draws, Purpose, RunLog, RunSpec, Trial, edited, unedited};
pub use meter::{Meter, Slot};
#[cfg(target_os = "linux")]
pub use settle::{Assessment, Executor, Session, Stop};
#[cfg(target_os = "linux")]
pub use slurm::{Cluster, Placement, Task, Work};
pub use watcher::{Unwatched, Watcher};
pub use workspace::Workspace;
