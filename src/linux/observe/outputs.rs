//! The final state of the paths that a run may have changed.

use std::collections::{BTreeMap, HashMap};

use bstr::BString;
use rayon::prelude::*;
use rustix::fs::OFlags;

use super::view::{Identity, View};
use crate::error::{Context, Result};
use crate::linux::sandbox::{Backing, Sandbox, has_own_shared_memory};
use crate::model::{Entry, Gap, GapKind, Node, Tree, path};
use crate::store::Staging;

#[derive(Clone, Copy, PartialEq)]
pub enum Candidate {
    /// It can only have been deleted.
    Beside,
    Touched,
    /// If it is a folder, all that it holds may be new too.
    Tree,
}

/// Whether a file was written anew, although its size and date may be as before.
pub type IsNew<'a> = &'a dyn Fn(&BString, Identity) -> bool;

/// What a run in a sandbox may have changed.
pub fn candidates_in(sandbox: &Sandbox, before: &Tree) -> Result<BTreeMap<BString, Candidate>> {
    let changes = match &sandbox.backing {
        Backing::Overlay(overlay) => return Ok(in_upper_layer(&View::new(overlay.upper.try_clone()?), before)),
        Backing::Copy(copy) => copy.changes(),
        Backing::Container(container) => container.changes(),
    };
    let altered = changes.altered.into_iter().map(|path| (path, Candidate::Touched));
    Ok(altered.chain(changes.added.into_iter().map(|path| (path, Candidate::Tree))).collect())
}

fn in_upper_layer(upper: &View, before: &Tree) -> BTreeMap<BString, Candidate> {
    let mut opened = OpenedUp { view: upper, modes: Vec::new() };
    let mut candidates = BTreeMap::new();
    if has_own_shared_memory(before) {
        candidates.insert("/dev/shm".into(), Candidate::Tree);
    }
    let mut ahead = vec![BString::from("/")];
    while let Some(path) = ahead.pop() {
        if let Ok((entry, _)) = upper.entry(&path)
            && entry.is_dir()
        {
            opened.open_up(&path, &entry);
            ahead.extend(upper.list(&path).unwrap_or_default().into_iter().map(|name| path::join(&path, name.0)));
        }
        candidates.entry(path).or_insert(Candidate::Touched);
    }
    // A folder that was removed, or removed and made again, leaves no trace of each file in it.
    let in_changed_folder = |path: &&BString| path::parent(path).is_some_and(|dir| candidates.contains_key(dir));
    for path in before.keys().filter(in_changed_folder).collect::<Vec<_>>() {
        candidates.entry(path.clone()).or_insert(Candidate::Beside);
    }
    candidates
}

/// Those candidates that are no longer as in `before`.
pub fn collect(
    view: &View,
    mut candidates: BTreeMap<BString, Candidate>,
    before: &Tree,
    is_new: IsNew,
    staging: &Staging,
) -> Result<(Tree, Vec<Gap>)> {
    let mut opened = OpenedUp { view, modes: Vec::new() };
    let mut found = Vec::new();
    let mut gaps = Vec::new();
    let mut is_folder: HashMap<BString, bool> = HashMap::new();
    // A folder sorts before what it holds, so it has been opened up by the time its files come.
    while let Some((path, candidate)) = candidates.pop_first() {
        let is_cut_off = path::ancestors(&path).find_map(|dir| is_folder.get(dir)) == Some(&false);
        let (entry, is_rewritten) = match view.entry(&path) {
            _ if is_cut_off => (Entry::absent(), false),
            Ok((entry, identity)) => (entry, is_new(&path, identity)),
            Err(errno) => {
                gaps.push(unreadable(&path, errno));
                continue;
            }
        };
        if candidate != Candidate::Beside {
            opened.open_up(&path, &entry);
        }
        is_folder.insert(path.clone(), entry.is_dir());
        if !entry.is_dir() {
            for (gone, _) in path::range_below(before, &path).filter(|(_, entry)| entry.exists()) {
                candidates.entry(gone.clone()).or_insert(Candidate::Beside);
            }
        } else if candidate == Candidate::Tree {
            let names = view.list(&path).map_err(|errno| gaps.push(unreadable(&path, errno))).unwrap_or_default();
            candidates.extend(names.into_iter().map(|name| (path::join(&path, name.0), candidate)));
        }
        if candidate != Candidate::Beside || !entry.exists() {
            found.push((path, entry, is_rewritten));
        }
    }
    let read = |(path, mut entry, is_rewritten): (BString, Entry, bool)| {
        let earlier = before.get(&path);
        let looks_untouched = !is_rewritten && earlier.is_some_and(|earlier| same_outline(earlier, &entry));
        if matches!(entry.node, Node::Outline(_))
            && (!looks_untouched || earlier.and_then(Entry::held_content).is_some())
        {
            match view.open(&path, OFlags::RDONLY) {
                Ok(file) => entry.node = staging.put_node(&file).with_context(|| format!("cannot keep {path}"))?,
                Err(errno) => return Ok(Some(Err(unreadable(&path, errno)))),
            }
        }
        let is_output = match (&entry.node, earlier) {
            (Node::Socket | Node::Fifo | Node::Device, _) => false,
            (Node::File(_) | Node::Sparse(_), Some(earlier)) => !looks_untouched || earlier.node != entry.node,
            (_, Some(_)) => !looks_untouched,
            (_, None) => entry.exists(),
        };
        Ok(is_output.then_some(Ok((path, entry))))
    };
    let mut outputs = Tree::new();
    for result in found.into_par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter().flatten() {
        match result {
            Ok((path, entry)) => drop(outputs.insert(path, entry)),
            Err(gap) => gaps.push(gap),
        }
    }
    Ok((outputs, gaps))
}

fn unreadable(path: &[u8], errno: rustix::io::Errno) -> Gap {
    Gap::new(GapKind::Unreadable, format!("cannot read the output {}: {errno}", path::text(path)))
}

fn same_outline(earlier: &Entry, now: &Entry) -> bool {
    // A sandbox has no setuid bits, and stands in for refused rights by leaving them out.
    let rights = |entry: &Entry| entry.mode & 0o777 & !(earlier.denied << 6);
    let same_file = rights(earlier) == rights(now) && earlier.mtime == now.mtime;
    match (&earlier.node, &now.node) {
        (Node::File(_) | Node::Sparse(_), Node::Outline(size)) => earlier.node.size() == Some(*size) && same_file,
        (Node::Outline(earlier), Node::Outline(size)) => earlier == size && same_file,
        (Node::Withheld, Node::Outline(_)) => same_file,
        (Node::Withheld | Node::Device, Node::Absent) => true,
        (earlier, now) => earlier == now,
    }
}

/// Lends the owner's rights to outputs that the run left unreadable, and takes them back when dropped.
struct OpenedUp<'a> {
    view: &'a View,
    modes: Vec<(BString, u32)>,
}

impl OpenedUp<'_> {
    fn open_up(&mut self, path: &BString, entry: &Entry) {
        let needed = match entry.node {
            Node::Dir => 0o500,
            Node::Outline(_) => 0o400,
            _ => 0,
        };
        if entry.mode & needed != needed
            && self.view.refused(path, needed >> 6) != 0
            && self.view.set_mode(path, entry.mode | needed).is_ok()
        {
            self.modes.push((path.clone(), entry.mode));
        }
    }
}

impl Drop for OpenedUp<'_> {
    fn drop(&mut self) {
        for (path, mode) in self.modes.iter().rev() {
            let _ = self.view.set_mode(path, *mode);
        }
    }
}
