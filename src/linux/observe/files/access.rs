//! What each kind of call means for the access log.

use bstr::{BStr, BString, ByteSlice};

use super::AccessLog;
use super::resolve::Place;
use crate::linux::tracer::Tracee;
use crate::model::{Gap, GapKind, Node, path};

const READ: u32 = 4;
const WRITE: u32 = 2;
const MOST_KERNEL_FILES: usize = 1000;
/// Every sandbox has these.
const COMMON_DEVICES: &[&str] =
    &["null", "zero", "full", "random", "urandom", "ptmx", "pts", "fd", "stdin", "stdout", "stderr"];

impl AccessLog {
    /// Returns what is there, and whether the run made it.
    pub fn look(&mut self, tracee: Tracee, raw: &[u8], follow: bool, rights: u32) -> Option<(Node, bool)> {
        let Place::File { path, node, .. } = self.resolve(tracee, raw, follow) else { return None };
        if node == Node::Absent {
            self.note_if_lacking(path.as_bstr(), &path);
        } else if rights != 0 {
            self.allows(path.as_bstr(), rights);
        } else if self.has_read_git_index && matches!(node, Node::Outline(_)) && tracee.name() == "git" {
            self.update(path.as_bstr(), |seen| seen.is_tracked = true);
        }
        Some((node, self.paths.get(&path).is_some_and(|seen| seen.touched)))
    }

    pub fn open(&mut self, tracee: Tracee, raw: &[u8], flags: i32, root: Option<&BString>) {
        let has = |flag: i32| flags & flag == flag;
        let exclusive = has(libc::O_CREAT | libc::O_EXCL);
        let writes = flags & libc::O_ACCMODE != libc::O_RDONLY || has(libc::O_TRUNC);
        let (path, node, is_new) = match self.resolve_below(root, tracee, raw, !has(libc::O_NOFOLLOW) && !exclusive) {
            Place::File { path, node, is_new_to_ledger } => (path, node, is_new_to_ledger),
            Place::Kernel(path) if path::is_within(&path, b"/dev") => return self.open_device(&path, flags),
            Place::Kernel(path) => {
                return self.kernel_files.extend((self.kernel_files.len() < MOST_KERNEL_FILES).then_some(path));
            }
            Place::Nowhere => return,
        };
        let path = path.as_bstr();
        if matches!(node, Node::Outline(_) | Node::Fifo) || has(libc::O_CREAT) {
            self.note_user(path, tracee);
        }
        match node {
            Node::Absent if has(libc::O_CREAT) => self.make(path, is_new && (exclusive || has(libc::O_TRUNC))),
            Node::Absent => self.note_if_lacking(path, path),
            _ if exclusive || has(libc::O_PATH) => {}
            Node::Dir => drop(self.allows(path, if writes { WRITE } else { READ })),
            Node::Outline(_) if has(libc::O_DIRECTORY) => {}
            Node::Outline(_) if !writes => self.read(path),
            Node::Outline(_) if self.allows(path, WRITE) => {
                if !has(libc::O_TRUNC) {
                    self.keep(path);
                }
                self.touch(path);
                self.update(path, |seen| seen.truncated |= has(libc::O_TRUNC));
            }
            Node::Fifo if self.paths.get(path).is_some_and(|seen| !seen.touched) => {
                self.note(
                    GapKind::Stream,
                    format!("what passed through the FIFO {} is not recorded", self.shown(path)),
                );
            }
            Node::Device => _ = self.gaps.insert(Gap::of_device(self.shown(path))),
            _ => {}
        }
    }

    /// Before the command's own `exec`, it was evarc that read them.
    pub fn forget_kernel_files(&mut self) {
        self.kernel_files.clear();
    }

    fn read(&mut self, path: &BStr) {
        self.keep(path);
        // Python only checks the date of a source file whose compiled form it reads, yet depends on it.
        if let Some(source) = path::python_source(path) {
            self.keep_if_available(source.as_bstr());
        }
        self.has_read_git_index |= path::name(path) == "index" && path::has_component(path, &[".git"]);
    }

    /// For a file that the run did not read itself, and so does not lack.
    pub(super) fn keep_if_available(&mut self, path: &BStr) {
        if self.given(path).is_none_or(|given| given.is_some_and(|entry| entry.content().is_some())) {
            self.keep(path);
        }
    }

    fn open_device(&mut self, path: &[u8], flags: i32) {
        let Some(name) = path::below(path, b"/dev") else { return };
        if name == "tty" {
            // Shells open it in this way just to learn whether there is one.
            if flags & libc::O_NONBLOCK == 0 && std::fs::File::open("/dev/tty").is_ok() {
                self.note(GapKind::Stream, "what passed through /dev/tty is not recorded".into());
            }
        } else if !path::has_component(name, COMMON_DEVICES)
            && self.copier.view.entry(path).is_ok_and(|(entry, _)| entry.exists() && !entry.is_dir())
            && self.copier.view.refused(path, READ) == 0
        {
            self.gaps.insert(Gap::of_device(path::text(path)));
        }
    }

    pub fn alter(&mut self, tracee: Tracee, raw: &[u8], follow: bool) {
        if let Place::File { path, node, .. } = self.resolve(tracee, raw, follow)
            && node != Node::Absent
        {
            if node == Node::Dir {
                // Its new mode may shut out the copies that are still queued.
                self.wait_for_copies_below(&path);
            }
            self.keep(path.as_bstr());
            self.touch(path.as_bstr());
            self.note_user(path.as_bstr(), tracee);
        }
    }

    pub fn create(&mut self, tracee: Tracee, raw: &[u8]) {
        if let Place::File { path, node: Node::Absent, is_new_to_ledger } = self.resolve(tracee, raw, false) {
            self.make(path.as_bstr(), is_new_to_ledger);
        }
    }

    fn make(&mut self, path: &BStr, unseen: bool) {
        if self.may_change_name(path) {
            self.touch(path);
            self.update(path, |seen| seen.made_unseen |= unseen);
        }
    }

    fn may_change_name(&mut self, path: &BStr) -> bool {
        path::parent(path).is_some_and(|parent| self.allows(parent, WRITE))
    }

    pub fn remove(&mut self, tracee: Tracee, raw: &[u8]) {
        if let Place::File { path, node, .. } = self.resolve(tracee, raw, false)
            && node != Node::Absent
            && self.may_change_name(path.as_bstr())
        {
            if node == Node::Dir {
                // Whether the call succeeds depends on what the folder holds.
                self.note_order(path.as_bstr());
            }
            self.touch(path.as_bstr());
            self.update(path.as_bstr(), |seen| seen.is_replaced = true);
            self.doubt(path.as_bstr(), &node);
        }
    }

    pub fn rename(&mut self, tracee: Tracee, from: &[u8], to: &[u8], exchange: bool) {
        let Place::File { path: from, node, .. } = self.resolve(tracee, from, false) else { return };
        let Place::File { path: to, node: replaced, is_new_to_ledger } = self.resolve(tracee, to, false) else {
            return;
        };
        if node == Node::Absent || !self.may_change_name(from.as_bstr()) || !self.may_change_name(to.as_bstr()) {
            return;
        }
        self.has_renamed = true;
        [&from, &to].into_iter().for_each(|path| self.note_user(path.as_bstr(), tracee));
        self.doubt(from.as_bstr(), &node);
        self.doubt(to.as_bstr(), &replaced);
        self.keep_tree(from.as_bstr());
        if exchange || replaced == Node::Dir {
            self.keep_tree(to.as_bstr());
        }
        self.make(to.as_bstr(), is_new_to_ledger && replaced == Node::Absent);
        self.update(to.as_bstr(), |seen| (seen.renamed, seen.is_replaced, seen.order_is_current) = (true, true, false));
    }

    /// Keeps all that is about to be moved, for the run may read it under its new name.
    fn keep_tree(&mut self, top: &BStr) {
        let (mut ahead, mut tree) = (vec![top.to_owned()], Vec::new());
        while let Some(path) = ahead.pop() {
            let is_dir = self.see(path.as_bstr()) == Some(Node::Dir) && !self.is_store(&path);
            if is_dir {
                self.note_order(path.as_bstr());
                let names = self.copier.view.list(&path).unwrap_or_default();
                ahead.extend(names.into_iter().map(|name| path::join(&path, name.0)));
            }
            self.keep(path.as_bstr());
            tree.push((path, is_dir));
        }
        // Only now, for a name that turns up below a renamed folder is taken for the run's own.
        for (path, is_dir) in tree {
            self.touch(path.as_bstr());
            if is_dir {
                self.update(path.as_bstr(), |seen| (seen.renamed, seen.entry.moved) = (true, seen.entry.is_dir()));
            }
        }
    }

    pub fn link(&mut self, tracee: Tracee, from: &[u8], to: &[u8], follow: bool) {
        self.alter(tracee, from, follow);
        self.create(tracee, to);
    }

    fn wait_for_copies_below(&self, dir: &[u8]) {
        if self.paths.get(dir.as_bstr()).is_some_and(|seen| seen.entry.is_dir()) {
            let below = self.paths.iter().filter(|(path, _)| path::is_within(path, dir));
            for pending in below.filter_map(|(_, seen)| seen.content.as_ref()) {
                self.copier.wait(pending);
            }
        }
    }
}
