use std::ffi::OsString;

use serde_json::json;

use super::output::{BAD, BOLD, GOOD};
use super::text::{count, size, some_of};
use super::{Context, Status};
use crate::error::Result;
use crate::model::Digest;
use crate::store::Damage;

/// Check a bundle, or the whole store, against its digests
#[derive(clap::Args)]
pub struct Args {
    bundle: Option<OsString>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let workspace = context.workspace()?;
    workspace.watcher.step("verifying");
    let staging = &workspace.staging;
    let found = args.bundle.map_or_else(|| staging.verify_all(), |bundle| staging.verify_named(&bundle))?;
    let ids = |ids: &[Digest]| ids.iter().map(ToString::to_string).collect::<Vec<_>>();
    let damage = |it: &Damage| json!({ "object": it.object.map(|object| object.to_string()), "bundles": ids(&it.bundles), "detail": it.cause.to_string() });
    let report = json!({
        "ok": found.damage.is_empty(),
        "bundles": ids(&found.bundles),
        "objects": found.objects,
        "bytes": found.bytes,
        "damage": found.damage.iter().map(damage).collect::<Vec<_>>(),
    });
    context.out.show(&report, |page| {
        for damage in &found.damage {
            page.row(BAD, "damaged", damage.cause.to_string());
            if !damage.bundles.is_empty() {
                page.row(BOLD, "affects", some_of(&damage.bundles.iter().map(Digest::short).collect::<Vec<_>>(), 10));
            }
        }
        match found.damage.first() {
            Some(damage) => damage.cause.hint().iter().for_each(|hint| page.row(BOLD, "hint", hint)),
            None => {
                let (bundles, objects) =
                    (count(found.bundles.len(), "bundle"), count(found.objects as usize, "object"));
                page.row(GOOD, "intact", format!("{bundles}, {objects}, {}", size(found.bytes)));
            }
        }
    })?;
    Ok(if found.damage.is_empty() { Status::Yes } else { Status::No })
}
