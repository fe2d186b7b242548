//! Record an experiment once, replay it anywhere from one file, and learn why a number differs.
//!
//! ```no_run
//! # fn main() -> evarc::Result<()> {
//! let store = evarc::Store::open(evarc::Store::default_path()?)?;
//! let mut options = evarc::RecordOptions::default();
//! options.command = vec!["python3".into(), "train.py".into()];
//! let recorded = evarc::record(&store, &options)?;
//! let report = evarc::replay(&store, &recorded.id, &evarc::ReplayOptions::default())?;
//! assert_eq!(report.verdict, evarc::Verdict::Identical);
//! # Ok(())
//! # }
//! ```
//!
//! Wherever a function takes a bundle, it is a file, an id prefix, a name or `latest`.
//! `record`, `replay` and `explain` start the calling program again as a helper, which takes over before `main`.
//! They are there on Linux only.

#![warn(missing_docs)]
#![cfg_attr(not(target_os = "linux"), allow(unused, reason = "much of the portable code serves only runs"))]

#[cfg(not(all(any(target_os = "linux", target_os = "macos"), any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!(
    "evarc needs Linux or macOS, on x86-64 or aarch64; on another system, run it in a virtual machine or under WSL 2"
);

mod audit;
#[doc(hidden)]
pub mod cli;
mod engine;
mod error;
mod formats;
mod formula;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod judge;
mod linux;
mod model;
mod privacy;
mod publish;
mod remote;
mod search;
mod session;
mod stats;
mod store;
mod sync;
mod text;

use std::ffi::OsStr;
use std::sync::Arc;

pub use engine::diff::{Change, DiffReport};
#[cfg(target_os = "linux")]
pub use engine::explain::ExplainReport;
#[cfg(target_os = "linux")]
pub use engine::record::RecordOptions;
#[cfg(target_os = "linux")]
pub use engine::replay::{Next, ReplayOptions, ReplayReport, Subset};
pub use engine::show::{ComponentSummary, Summary};
pub use error::{Error, Result};
pub use model::component::Equivalence;
pub use model::judgement::{Cause, Difference, Differing, Evidence, Note, Unexplained};
pub use model::{Layer, Outcome, Verdict};
#[cfg(target_os = "linux")]
pub use session::Stop;
#[cfg(target_os = "linux")]
pub use session::explorer::ExplainOptions;
use session::{Unwatched, Workspace};
pub use store::Store;

/// Runs a command with this process's streams and environment, and keeps it as a bundle.
///
/// A daemon that the command leaves behind is served by a thread, and ends with this process.
#[cfg(target_os = "linux")]
pub fn record(store: &Store, options: &RecordOptions) -> Result<Summary> {
    let workspace = Workspace::open(store, Arc::new(Unwatched))?;
    match engine::record::record(&workspace, options, &mut Vec::new())? {
        engine::record::Recording::Kept(kept) => kept.problem.map_or_else(|| engine::show::summarise(&kept.found), Err),
        engine::record::Recording::NotStarted(reason) => Err(Error::from(reason).during("cannot start the command")),
        engine::record::Recording::Contributed => Err(Error::new("a task of a cluster makes no bundle")),
    }
}

/// Runs a bundle again in a sandbox and judges the result.
#[cfg(target_os = "linux")]
pub fn replay(store: &Store, bundle: impl AsRef<OsStr>, options: &ReplayOptions) -> Result<ReplayReport> {
    let workspace = Workspace::open(store, Arc::new(Unwatched))?;
    engine::remedy::replay(&workspace, &workspace.resolve(bundle.as_ref())?, options)
}

/// Lists what differs between two bundles.
pub fn diff(store: &Store, a: impl AsRef<OsStr>, b: impl AsRef<OsStr>) -> Result<DiffReport> {
    let workspace = Workspace::open(store, Arc::new(Unwatched))?;
    engine::diff::diff(&workspace, &workspace.resolve(a.as_ref())?.bundle, &workspace.resolve(b.as_ref())?.bundle)
}

/// Runs hybrids of two bundles to prove which of their differences make their results differ.
#[cfg(target_os = "linux")]
pub fn explain(
    store: &Store,
    a: impl AsRef<OsStr>,
    b: impl AsRef<OsStr>,
    options: &ExplainOptions,
) -> Result<ExplainReport> {
    let workspace = Workspace::open(store, Arc::new(Unwatched))?;
    let (a, b) = (workspace.resolve(a.as_ref())?, workspace.resolve(b.as_ref())?);
    let report = engine::explain::explain(&workspace, &a.bundle, &b.bundle, &[], options)?;
    report.check_names(options).map(|()| report)
}

/// Reads what a bundle holds.
pub fn read(store: &Store, bundle: impl AsRef<OsStr>) -> Result<Summary> {
    engine::show::summarise(&store.stage()?.resolve(bundle.as_ref())?)
}
