//! Trials: the cells of an evaluation, run in shuffled rounds and measured.

mod author;
mod cluster;
mod executor;
pub mod harness;
pub mod journal;
mod meter;
mod rounds;
mod survey;

pub use author::{Author, Sitting};
pub use cluster::{Cluster, Placement, Task, Work};
pub use executor::{Executor, Local};
pub use meter::{Meter, Slot};
pub use rounds::Rounds;
pub use survey::Survey;

use crate::model::{Gap, GapKind};
use crate::run::SandboxOptions;

/// Begins the detail of each gap of `prepare`. What that command made is in the bundle, so trials do not need
/// what it used.
pub const DURING_PREPARE: &str = "prepare: ";

/// The devices and network peers without which trials would time something else.
pub fn out_of_reach(gaps: &[Gap], sandbox: &SandboxOptions) -> impl Iterator<Item = String> {
    let is_needed = move |gap: &&Gap| {
        (gap.kind == GapKind::Device && !sandbox.gpus.answers_for(gap)
            || gap.kind == GapKind::Network && !sandbox.network)
            && !gap.detail.starts_with(DURING_PREPARE)
    };
    gaps.iter().filter(is_needed).map(|gap| gap.detail.clone()).chain(sandbox.gpus.lacks.iter().cloned())
}
