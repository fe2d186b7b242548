//! Folder listings, with their order.

use std::collections::{HashMap, HashSet};

use bstr::{BStr, ByteSlice};

use super::AccessLog;
use super::resolve::Place;
use crate::linux::sandbox::reorder;
use crate::linux::tracer::Tracee;
use crate::model::{Listed, Node};

impl AccessLog {
    pub fn list(&mut self, tracee: Tracee, raw: &[u8]) {
        match self.resolve(tracee, raw, true) {
            Place::File { path, .. } if self.is_store(&path) => self.note_store_use(),
            Place::File { path, node: Node::Dir, .. } if path != "/dev" => self.note_order(path.as_bstr()),
            _ => {}
        }
    }

    /// The recorded order of a folder that the sandbox could not be built with.
    pub fn order_to_restore(&self, dir: &[u8]) -> Option<&[Listed]> {
        reorder::order_to_restore(self.given(dir)??)
    }

    pub(super) fn note_order(&mut self, dir: &BStr) {
        if self.paths.get(dir).is_none_or(|seen| seen.order_is_current) {
            return;
        }
        if let Some(given) = self.given(dir)
            && self.paths.get(dir).is_some_and(|seen| seen.entry.is_dir())
            && given.is_none_or(|entry| entry.order.is_none())
        {
            // The sandbox holds only those of its names that the recording used.
            self.lacking.insert(dir.to_owned());
            return;
        }
        let Ok(mut names) =
            self.order_to_restore(dir).map_or_else(|| self.copier.view.list(dir), |order| Ok(order.to_vec()))
        else {
            return;
        };
        if self.paths.get(dir).is_some_and(|seen| seen.entry.is_dir() && (seen.renamed || self.is_below_rename(dir))) {
            // A name that was not here before the rename is the run's own, and must be known as that.
            names.retain(|name| self.see(crate::model::path::join(dir, &name.0).as_bstr()).is_some());
        }
        self.update(dir, |seen| {
            seen.entry.order = Some(merge(seen.entry.order.take().unwrap_or_default(), names));
            seen.order_is_current = true;
        });
    }
}

/// One order that agrees with the later listing, and keeps names that have gone since in their place.
fn merge(earlier: Vec<Listed>, later: Vec<Listed>) -> Vec<Listed> {
    let remaining: HashSet<_> = later.iter().map(|listed| &listed.0).collect();
    let mut gone_before: HashMap<_, Vec<Listed>> = HashMap::new();
    let mut gone = Vec::new();
    for listed in earlier {
        if remaining.contains(&listed.0) {
            gone_before.insert(listed.0, std::mem::take(&mut gone));
        } else {
            gone.push(listed);
        }
    }
    let mut merged = Vec::new();
    for listed in later {
        merged.extend(gone_before.remove(&listed.0).unwrap_or_default());
        merged.push(listed);
    }
    merged.extend(gone);
    merged
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ListedKind;

    #[test]
    fn a_merged_order_agrees_with_both_listings() {
        let listing = |names: &str| names.split(' ').map(|name| Listed(name.into(), ListedKind::File)).collect();
        assert_eq!(merge(listing("gone b c last"), listing("b new c")), listing("gone b new c last"));
    }
}
