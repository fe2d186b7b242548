//! Runs worlds: the one loop, its log and journal, and the executors.

pub mod bench;
mod calibration;
pub mod changes;
pub mod checkout;
pub mod execution;
mod executor;
pub mod harness;
pub mod journal;
pub mod meter;
pub mod prepare;
mod rounds;
pub mod runner;
pub mod slurm;
pub mod stage;
pub mod thin;
mod watcher;
pub mod workspace;

pub use calibration::CalibrationLoops;
pub use executor::{Executor, Local};
pub use meter::{Meter, Slot};
pub use rounds::Rounds;
pub use slurm::{Cluster, Placement, Task, Work};
pub use watcher::{Unwatched, Watcher};
pub use workspace::Workspace;
