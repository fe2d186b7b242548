//! A bundle for double-blind review.

#[cfg(target_os = "linux")]
mod check;

#[cfg(target_os = "linux")]
pub use check::check;
use serde::Serialize;

use crate::error::Result;
use crate::model::Verdict;
use crate::privacy::Secrets;
use crate::privacy::identity::{self, Anonymous};
use crate::session::thin::{self, Whereabouts};
use crate::session::workspace::Workspace;
use crate::store::Found;

pub struct Draft {
    /// It is in no store, so that the recording stays the latest of its name.
    pub found: Found,
    pub rewritten: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    /// Of its outputs. One round cannot confirm a timing.
    Replayed(Verdict),
    NotReplayed(String),
}

/// It is full, whatever the original lacked.
pub fn draft(workspace: &Workspace, original: &Found, with: &Whereabouts) -> Result<Draft> {
    thin::make_full(workspace, original, with)?;
    workspace.watcher.step("taking out the author's names");
    let Anonymous { bundle, rewritten } = identity::anonymous(original.bundle.clone(), &workspace.staging)?;
    let sealed = Secrets::for_replay(&bundle).seal(bundle, &workspace.staging)?;
    Ok(Draft { found: workspace.staging.draft(sealed)?, rewritten })
}

#[cfg(not(target_os = "linux"))]
pub fn check(_: &Workspace, _: &Found, _: &Draft, _: &std::path::Path) -> Result<Check> {
    Ok(Check::NotReplayed("a replay needs Linux".into()))
}
