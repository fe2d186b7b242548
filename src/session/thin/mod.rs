//! Bundles that lack inputs: what a thin export leaves out, and how that and large data are found again.

mod complete;
mod downloads;
mod installed;
mod places;
mod refusal;
mod space;

use std::collections::HashSet;

use bstr::BString;
pub use complete::{Whereabouts, complete, find_both_versions};
pub use downloads::{complete_downloads, names_downloads};
use installed::Installed;
pub use space::Space;

use super::Workspace;
use crate::error::Result;
use crate::model::http::Exchange;
use crate::model::thin::{Lack, LargeData};
use crate::model::{Blob, Bundle, Entry, Layer, World, layer};
use crate::store::Found;

/// A thin export leaves out data files above this size, unless the author says otherwise.
const THIN_ABOVE: u64 = 10_000_000;

/// The inputs of a bundle that neither it nor the store holds, and those that are held by digest only.
pub fn lacks(workspace: &Workspace, found: &Found) -> Result<Vec<Lack>> {
    Ok(found.bundle.lacks(&absent(workspace, found)?))
}

fn absent(workspace: &Workspace, found: &Found) -> Result<HashSet<Blob>> {
    let is_thin = !workspace.staging.left_out(found.id).is_empty();
    Ok(if is_thin { workspace.staging.lacking(&found.bundle)?.into_iter().collect() } else { HashSet::new() })
}

/// Finds what a thin bundle lacks, so that its next export is a full one.
pub fn make_full(workspace: &Workspace, found: &Found, with: &Whereabouts) -> Result<()> {
    if let Some(world) = &found.bundle.world {
        complete(workspace, world, with, |entry| entry.digest_only.is_none())?;
    }
    complete_downloads(workspace, &found.bundle, with)?;
    workspace.staging.leave_out(found.id, &found.bundle, HashSet::new())
}

/// Makes the bundle's next export lack only what neither the store nor this machine has.
pub fn add_what_is_at_hand(workspace: &Workspace, found: &Found, with: &Whereabouts) -> Result<()> {
    // Whoever reads the export looks for the rest, and names it.
    make_full(workspace, found, with)
        .or_else(|_| workspace.staging.leave_out(found.id, &found.bundle, absent(workspace, found)?))
}

/// Makes the bundle's next export a thin one. Returns what the author should know.
pub fn make_thin(workspace: &Workspace, found: &Found, data: &LargeData) -> Result<Vec<String>> {
    let (bundle, large) = (&found.bundle, data.compile(THIN_ABOVE)?);
    let Some(world) = &bundle.world else { return Ok(Vec::new()) };
    workspace.watcher.step("choosing what to leave out");
    let (absent, mut left_out) = (absent(workspace, found)?, bundle.omissible());
    let mut installed = Installed::new(world, &workspace.staging);
    let is_kept = |blob: &Blob| !absent.contains(blob) && blob.size <= data.above.unwrap_or(THIN_ABOVE);
    // What was masked cannot be downloaded again, and nobody can what answers a write.
    let is_unique =
        |exchange: &Exchange| exchange.request.is_write() || exchange.reply.as_ref().is_some_and(|it| it.masked);
    for (exchange, blob) in world.http.iter().flat_map(|traffic| traffic.downloads()) {
        if is_kept(&blob) || is_unique(exchange) {
            left_out.remove(&blob);
        }
    }
    for (file, entry) in &world.files {
        let Some(blob) = entry.held_content().filter(|blob| !absent.contains(blob)) else { continue };
        let is_large = large.include(file, blob.size, &world.project) && is_data(file, entry, world);
        let comes_again = blob.size > 0
            && !entry.masked
            && !is_changed_by_a_run(file, bundle)
            && (is_large || large.is_named(file, &world.project) || installed.comes_again(file, entry, blob)?);
        if !comes_again {
            left_out.remove(&blob);
        }
    }
    workspace.staging.leave_out(found.id, bundle, left_out)?;
    Ok(large.remarks_on_idle_patterns(world).collect())
}

fn is_data(file: &[u8], entry: &Entry, world: &World) -> bool {
    layer::of_file(file, entry, &world.project) == Layer::Instance
}

/// Then the author may no longer have it.
fn is_changed_by_a_run(file: &BString, bundle: &Bundle) -> bool {
    bundle.runs.iter().any(|run| run.outputs.contains_key(file))
}

/// Large inputs that the recorded run overwrote, moved or removed.
pub fn remarks_on_changed_data(bundle: &Bundle) -> Vec<String> {
    let changed = bundle.lacks(&HashSet::new()).into_iter().filter(|lack| is_changed_by_a_run(&lack.path, bundle));
    let remark = |lack: Lack| {
        format!("the run changed {}, which is held by digest only: a replay needs a copy of it as it was", lack.name)
    };
    changed.map(remark).collect()
}
