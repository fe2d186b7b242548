//! The access log of every path that a run touches.
//!
//! A path is written down as it is when the run first names it, before the call goes ahead. So the
//! access log needs no results of calls: what a call will find can be seen from here.

mod access;
mod content;
mod frames;
mod interpreter;
mod listing;
mod queue;
mod resolve;
mod settle;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::OFlags;
use rustix::io::Errno;

pub use content::Copier;
use content::{Content, Pending};
use queue::Queue;
pub use settle::Files;

use super::view::{Identity, View};
use crate::linux::tracer::Tracee;
use crate::model::thin::LargeFiles;
use crate::model::{Entry, Gap, GapKind, Node, Tree, layer, path};
use crate::store::data_size;

pub struct AccessLog {
    copier: Arc<Copier>,
    queue: Queue,
    project: BString,
    /// `None` in a sandbox, which does not have it.
    store: Option<BString>,
    given: Option<Given>,
    large: Option<LargeFiles>,
    paths: HashMap<BString, Seen>,
    /// The names under which each file with several hard links was seen.
    names: HashMap<(u64, u64), Vec<BString>>,
    /// Where the folders lead that calls have named, for as long as nothing on the way to them can go.
    folders: HashMap<BString, BString>,
    outside: Option<frames::Outside>,
    has_renamed: bool,
    has_read_git_index: bool,
    lacking: BTreeSet<BString>,
    kernel_files: BTreeSet<BString>,
    gaps: BTreeSet<Gap>,
}

/// What a sandbox was built from. Its files need no copying, and what it lacks is worth naming.
#[derive(Clone)]
pub struct Given {
    pub files: Tree,
    /// Folders and files that come from this machine instead.
    pub shared: Vec<BString>,
}

#[derive(Clone)]
struct Seen {
    /// As the run found it.
    entry: Entry,
    identity: Identity,
    content: Option<Arc<Pending>>,
    /// The threads that have opened, altered or moved it.
    users: Vec<i32>,
    /// The run may have changed it, so it has to be looked at afresh.
    touched: bool,
    /// Its first content is gone for certain.
    truncated: bool,
    /// The run has asked to remove it, or to move another file over it.
    is_replaced: bool,
    /// The run has asked to remove or rename it, which may happen at any moment.
    may_go: bool,
    /// A rename may have put a whole tree here. What was below it before is all in the access log.
    renamed: bool,
    /// The run made it without asking whether it was there, so its absence is no input.
    made_unseen: bool,
    /// Git has compared it with its index.
    is_tracked: bool,
    order_is_current: bool,
    interpreter_is_known: bool,
}

impl AccessLog {
    pub fn new(copier: Copier, project: BString, store: Option<BString>, given: Option<Given>) -> Self {
        let (paths, names, lacking, kernel_files, gaps) = Default::default();
        Self {
            copier: Arc::new(copier),
            queue: Queue::default(),
            project,
            store,
            given,
            large: None,
            paths,
            names,
            folders: HashMap::new(),
            outside: None,
            has_renamed: false,
            has_read_git_index: false,
            lacking,
            kernel_files,
            gaps,
        }
    }

    /// These inputs are held by digest only. For a run on this machine's own files.
    pub fn with_large_files(self, large: LargeFiles) -> Self {
        Self { large: Some(large), ..self }
    }

    pub fn view(&self) -> &View {
        &self.copier.view
    }

    pub fn is_of_sandbox(&self) -> bool {
        self.given.is_some()
    }

    pub fn note(&mut self, kind: GapKind, detail: String) {
        self.gaps.insert(Gap::new(kind, detail));
    }

    fn is_store(&self, path: &[u8]) -> bool {
        self.store.as_ref().is_some_and(|store| store == path)
    }

    fn shown(&self, path: &[u8]) -> String {
        path::shown(path, &self.project)
    }

    /// What is at `path` now; `None` if that cannot be known. Its parent has been seen.
    fn see(&mut self, path: &BStr) -> Option<Node> {
        let known = self.paths.get(path);
        if let Some(seen) = known.filter(|seen| !seen.touched && seen.entry.exists()) {
            return Some(seen.entry.node.clone());
        }
        let was_absent = known.map(|seen| !seen.touched);
        let (entry, identity) = match self.copier.view.entry(path) {
            Ok(found) => found,
            Err(errno) => {
                self.note_unseen(path, errno);
                return None;
            }
        };
        let node = entry.node.clone();
        match was_absent {
            None => self.add(path, entry, identity),
            Some(true) if entry.exists() && self.is_below_rename(path) => self.update(path, |seen| seen.touched = true),
            Some(true) if entry.exists() => {
                self.note(GapKind::ChangedInput, format!("someone else created {} during the run", self.shown(path)));
                self.add(path, entry, identity);
            }
            Some(_) => {}
        }
        Some(node)
    }

    fn note_unseen(&mut self, path: &BStr, errno: Errno) {
        match (errno, path::parent(path)) {
            (Errno::ACCESS, Some(parent)) if !self.allows(parent, 1) => {}
            // The run's own call fails in the same way.
            (Errno::NAMETOOLONG, _) if path::name(path).len() > 255 => {}
            _ => self.note(GapKind::Unreadable, format!("cannot look at {}: {errno}", self.shown(path))),
        }
    }

    fn add(&mut self, path: &BStr, entry: Entry, identity: Identity) {
        let parent = path::parent(path).and_then(|parent| self.paths.get(parent));
        let is_made = parent.is_some_and(|parent| !parent.entry.is_dir()) || self.is_below_rename(path);
        let mut seen = Seen {
            entry: if is_made { Entry::absent() } else { entry },
            identity: if is_made { Identity::default() } else { identity },
            content: None,
            users: Vec::new(),
            touched: is_made,
            truncated: false,
            is_replaced: false,
            may_go: false,
            renamed: false,
            made_unseen: is_made,
            is_tracked: false,
            order_is_current: false,
            interpreter_is_known: false,
        };
        if matches!(seen.entry.node, Node::Outline(_)) && identity.links > 1 && !layer::is_software(path, &self.project)
        {
            let names = self.names.entry(identity.inode).or_default();
            if let Some(first) = names.first()
                && let Some(other) = self.paths.get(first)
            {
                if other.touched {
                    seen = other.clone();
                }
                seen.entry.same_as = Some(first.clone());
            }
            names.push(path.to_owned());
        }
        self.paths.insert(path.to_owned(), seen);
    }

    fn is_below_rename(&self, path: &[u8]) -> bool {
        self.has_renamed && path::ancestors(path).any(|dir| self.paths.get(dir).is_some_and(|seen| seen.renamed))
    }

    fn deny(&mut self, path: &BStr, rights: u32) {
        if let Some(seen) = self.paths.get_mut(path).filter(|seen| !seen.touched) {
            seen.entry.denied |= rights;
        }
    }

    /// Whether the run has these rights; a refusal is written down.
    fn allows(&mut self, path: &BStr, rights: u32) -> bool {
        let refused = self.copier.view.refused(path, rights);
        self.deny(path, refused);
        refused == 0
    }

    /// What a sandbox was given at `path`, unless that part of it comes from this machine.
    fn given(&self, path: &[u8]) -> Option<Option<&Entry>> {
        let given = self.given.as_ref()?;
        (!given.shared.iter().any(|shared| path::is_within(path, shared))).then(|| given.files.get(path.as_bstr()))
    }

    /// Makes sure that the content with which the run found this file is kept.
    fn keep(&mut self, path: &BStr) {
        let Some(seen) = self.paths.get(path) else { return };
        if seen.content.is_some() || seen.truncated || !matches!(seen.entry.node, Node::Outline(_)) {
            return;
        }
        let is_original = || self.copier.view.entry(path).is_ok_and(|(_, now)| now.same_but_for_ctime(&seen.identity));
        if seen.touched && !is_original() {
            return;
        }
        let is_large_at = |size| self.large.as_ref().is_some_and(|it| it.include(path, size, &self.project));
        let data = || data_size(&self.copier.view.open(path, OFlags::RDONLY).ok()?).ok();
        let is_large = || is_large_at(seen.identity.size) && data().is_none_or(is_large_at);
        let pending = match self.given(path).map(|entry| entry.filter(|it| it.content().is_some())) {
            None => {
                let pending = Pending::new(path.to_owned(), seen.identity, is_large());
                self.queue.add(&self.copier, &pending);
                pending
            }
            Some(Some(given)) => Pending::settled(Content::Kept(given.node.clone()), given.digest_only.is_some()),
            Some(None) => {
                self.lacking.insert(path.to_owned());
                return;
            }
        };
        if seen.touched {
            // It may be open for writing already.
            self.copier.wait(&pending);
        }
        self.update(path, |seen| seen.content = Some(pending));
    }

    /// To be called before the run changes what is at `path`.
    fn touch(&mut self, path: &BStr) {
        if self.paths.get(path).is_some_and(|seen| seen.is_tracked && !seen.touched) {
            // In a replay git is told to trust the tracked files, but it has to read one that the run goes on to change.
            self.keep_if_available(path);
        }
        let Some(seen) = self.paths.get(path) else { return };
        let names = self.names.get(&seen.identity.inode).cloned().unwrap_or_else(|| vec![path.to_owned()]);
        for name in names.iter().map(|name| name.as_bstr()).chain([path]) {
            if let Some(seen) = self.paths.get_mut(name) {
                seen.touched = true;
                if let Some(pending) = &seen.content {
                    self.copier.wait(pending);
                }
            }
        }
        if let Some(parent) = path::parent(path) {
            self.update(parent, |seen| seen.order_is_current = false);
        }
    }

    /// To be called before the run removes or replaces this name, where it has found `node`.
    fn doubt(&mut self, path: &BStr, node: &Node) {
        self.update(path, |seen| seen.may_go = true);
        if matches!(node, Node::Dir | Node::Link(_)) {
            self.folders.clear();
        }
    }

    fn note_user(&mut self, path: &BStr, tracee: Tracee) {
        if let Some(seen) = self.paths.get_mut(path).filter(|seen| seen.users.last() != Some(&tracee.0)) {
            seen.users.push(tracee.0);
        }
    }

    fn update(&mut self, path: &BStr, change: impl FnOnce(&mut Seen)) {
        self.paths.get_mut(path).map(change);
    }
}
