//! Closes the access log: the files as the run found them, and as it left them.

use std::collections::{BTreeSet, HashSet};

use bstr::{BStr, BString, ByteSlice};
use rayon::prelude::*;

use super::content::Content;
use super::{AccessLog, Seen};
use crate::error::Result;
use crate::linux::observe::outputs::{self, Candidate};
use crate::linux::observe::view::Identity;
use crate::model::{Entry, Gap, GapKind, Need, Node, Tree, path};

pub struct Files {
    pub inputs: Tree,
    pub outputs: Tree,
    /// What a run in a sandbox asked for and the sandbox could not give.
    pub lacking: BTreeSet<BString>,
    /// What it opened in /proc and /sys, which are the machine's.
    pub kernel_files: BTreeSet<BString>,
    pub gaps: BTreeSet<Gap>,
    /// The threads that used each file.
    pub users: Vec<(BString, Vec<i32>)>,
}

impl AccessLog {
    pub fn settle(mut self) -> Result<Files> {
        let paths = std::mem::take(&mut self.paths);
        let settle = |(path, seen): (&BString, &Seen)| {
            let (mut entry, has_changed) = self.input(path.as_bstr(), seen)?;
            // Also a folder that the run had removed by the time it renamed the one above.
            let is_moved = |dir: &BStr| paths.get(dir).is_some_and(|above| above.entry.moved);
            entry.moved |= self.has_renamed && entry.is_dir() && seen.touched && path::ancestors(path).any(is_moved);
            Ok(((path.clone(), entry), has_changed.then(|| self.shown(path))))
        };
        let settled = paths.par_iter().map(settle).collect::<Result<Vec<_>>>()?;
        let changed = Vec::from_iter(settled.iter().filter_map(|(_, changed)| changed.clone()));
        let mut inputs = Tree::from_iter(settled.into_iter().map(|(input, _)| input));
        for name in changed {
            self.note(GapKind::ChangedInput, format!("someone else changed {name} during the run"));
        }
        for names in self.names.values() {
            share_content(&mut inputs, names);
        }
        let touched = paths.iter().filter(|(_, seen)| seen.touched);
        let candidates = touched
            .map(|(path, seen)| (path.clone(), if seen.renamed { Candidate::Tree } else { Candidate::Touched }))
            .collect();
        let is_replaced =
            |seen: &&Seen| matches!(seen.entry.node, Node::Outline(_)) && (seen.truncated || seen.is_replaced);
        let is_new = |path: &BString, now: Identity| {
            paths.get(path).filter(is_replaced).is_some_and(|seen| seen.identity.ctime != now.ctime)
        };
        let (outputs, gaps) = outputs::collect(&self.copier.view, candidates, &inputs, &is_new, &self.copier.staging)?;
        self.gaps.extend(gaps);
        drop_needless_absences(&mut inputs, |path| paths[path].made_unseen);
        self.lacking.retain(|path| !paths.get(path).is_some_and(|seen| seen.touched && !seen.entry.exists()));
        let users = paths.into_iter().map(|(path, seen)| (path, seen.users)).filter(|(_, users)| !users.is_empty());
        Ok(Files {
            inputs,
            outputs,
            users: users.collect(),
            lacking: self.lacking,
            kernel_files: self.kernel_files,
            gaps: self.gaps,
        })
    }

    /// Also says whether someone else has changed it.
    fn input(&self, path: &BStr, seen: &Seen) -> Result<(Entry, bool)> {
        let mut entry = seen.entry.clone();
        let content = seen.content.as_ref().map(|pending| self.copier.wait(pending).clone());
        let mut changed = !seen.touched && self.has_changed(path, seen, content.as_ref());
        match content {
            Some(Content::Kept(node)) => {
                let need = if seen.touched { Need::Write } else { Need::Read };
                (entry.node, entry.digest_only) = (node, seen.is_large().then_some(need));
            }
            Some(Content::Withheld) => entry.node = Node::Withheld,
            Some(Content::Changed) => changed = true,
            Some(Content::Denied) => entry.denied |= 4,
            Some(Content::Failed(error)) => return Err(error.during(format!("cannot keep {}", self.shown(path)))),
            None => {}
        }
        Ok((entry, changed))
    }

    fn has_changed(&self, path: &BStr, seen: &Seen, content: Option<&Content>) -> bool {
        if content.is_none() && !matches!(seen.entry.node, Node::Link(_)) || self.given(path).is_some() {
            return false;
        }
        // An error here means that the run has shut the folder, which leaves the file as it was.
        let Ok((entry, now)) = self.copier.view.entry(path) else { return false };
        match content {
            None => entry.node != seen.entry.node,
            _ if !now.same_but_for_ctime(&seen.identity) => true,
            Some(Content::Kept(node)) if now.ctime != seen.identity.ctime => {
                !matches!(self.copier.copy(path, now, seen.is_large()), Content::Kept(again) if again == *node)
            }
            _ => false,
        }
    }
}

impl Seen {
    fn is_large(&self) -> bool {
        self.content.as_ref().is_some_and(|pending| pending.is_large)
    }
}

/// What was read under one name of a file is the content of all its names.
fn share_content(inputs: &mut Tree, names: &[BString]) {
    let content_of = |entry: &Entry| entry.content().map(|_| (entry.node.clone(), entry.digest_only));
    if let Some((content, digest_only)) = names.iter().find_map(|name| content_of(inputs.get(name)?)) {
        for name in names {
            if let Some(entry) = inputs.get_mut(name).filter(|entry| matches!(entry.node, Node::Outline(_))) {
                (entry.node, entry.digest_only) = (content.clone(), digest_only);
            }
        }
    }
}

/// Temporary files would make every recording differ. An absence stays where the run asked about
/// it, or where a listing has to tell a name that the run made from one that it found.
fn drop_needless_absences(inputs: &mut Tree, made_unseen: impl Fn(&BString) -> bool) {
    let listed_in = |(dir, entry): (&BString, &Entry)| {
        entry.order.iter().flatten().map(|listed| path::join(dir, &listed.0)).collect::<Vec<_>>()
    };
    let mut needed: HashSet<BString> = inputs.iter().filter(|(_, entry)| entry.is_dir()).flat_map(listed_in).collect();
    let is_ordered = |entry: &Entry| entry.order.as_ref().is_some_and(|order| order.len() > 1);
    let is_in_file = |path: &BString| {
        let nearest = path::ancestors(path).filter_map(|dir| inputs.get(dir)).find(|dir| dir.exists());
        nearest.is_some_and(|dir| !dir.is_dir())
    };
    let mut needless = Vec::new();
    for (path, entry) in inputs.iter().rev().filter(|(_, entry)| !entry.exists()) {
        if (!made_unseen(path) || is_ordered(entry) || needed.contains(path)) && !is_in_file(path) {
            needed.extend(path::parent(path).map(BStr::to_owned));
        } else {
            needless.push(path.clone());
        }
    }
    for path in needless {
        inputs.remove(&path);
    }
    for entry in inputs.values_mut().filter(|entry| entry.exists() && !entry.is_dir()) {
        entry.order = None;
    }
}
