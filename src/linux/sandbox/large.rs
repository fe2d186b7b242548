//! Gives a sandbox the files that are held by digest only: mounted where they lie, or else as a copy for one run.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;

use crate::error::{Error, Result};
use crate::linux::process::Bind;
use crate::model::{Need, Node, World, nanoseconds, path};
use crate::store::Staging;

/// A copy has the recorded date and mode, and a mounted file its own. Up to this size, copying costs nothing.
const ALWAYS_COPIED: u64 = 1 << 20;
/// Up to this size, the recorded date is worth a copy: gzip and make go by it.
const COPIED_FOR_ITS_DATE: u64 = 256 << 20;
const MOST_MOUNTS: usize = 10_000;

/// Adds the mounts to `binds`, and returns the world with an empty file under each.
pub fn bind_large_files<'a>(world: &'a World, binds: &mut Vec<Bind>, staging: &Staging) -> Result<Cow<'a, World>> {
    let mut fit = Vec::new();
    for (place, entry) in &world.files {
        let (Some(need), Some(blob)) = (entry.digest_only, entry.content()) else { continue };
        let Some((file, source)) = staging.borrowed(blob) else {
            if staging.holds(blob)? {
                continue;
            }
            let name = path::shown(place, &world.project);
            let hint = "have the command write to another file, \
                        or record it without --digest-only and with a higher --digest-above";
            let error = Error::new(format!("{name} is held by digest only, and has changed since it was hashed"));
            return Err(error.with_hint(hint));
        };
        let found = file.metadata()?;
        let has_its_date = nanoseconds(found.mtime(), found.mtime_nsec()) == entry.mtime;
        let is_worth_it = blob.size > if has_its_date { ALWAYS_COPIED } else { COPIED_FOR_ITS_DATE };
        // A program has to be executable, whatever the local copy's mode.
        let has_its_rights = entry.mode & 0o100 & !found.mode() == 0;
        if need == Need::Read && is_worth_it && has_its_rights {
            fit.push((blob.size, Bind { source: path::of(&source).into(), target: place.clone() }));
        }
    }
    fit.sort_by_key(|(size, _)| Reverse(*size));
    let mut world = Cow::Borrowed(world);
    for (_, bind) in fit.into_iter().take(MOST_MOUNTS) {
        let files = &mut world.to_mut().files;
        files.entry(bind.target.clone()).and_modify(|entry| (entry.node, entry.same_as) = (Node::Outline(0), None));
        binds.push(bind);
    }
    Ok(world)
}
