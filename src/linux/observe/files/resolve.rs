//! Follows a path as the kernel will, writing down every folder and link on the way.

use bstr::{BStr, BString, ByteSlice};

use super::AccessLog;
use crate::linux::observe::view::View;
use crate::linux::tracer::Tracee;
use crate::model::{GapKind, Node, path};

pub enum Place {
    /// A path with no link in it, and what is there now. Its parent exists.
    File {
        path: BString,
        node: Node,
        is_new_to_ledger: bool,
    },
    /// Below /dev, /proc or /sys, which are the machine's and are not copied.
    Kernel(BString),
    Nowhere,
}

impl AccessLog {
    pub(super) fn resolve(&mut self, tracee: Tracee, raw: &[u8], follow: bool) -> Place {
        self.resolve_below(None, tracee, raw, follow)
    }

    /// `root` is a folder that stands for the root.
    pub(super) fn resolve_below(&mut self, root: Option<&BString>, tracee: Tracee, raw: &[u8], follow: bool) -> Place {
        if !raw.starts_with(b"/") {
            return Place::Nowhere;
        }
        let follow = follow || raw.ends_with(b"/");
        let whole = root.map(|root| path::join(root, path::relative(raw)));
        match self.seen_from_outside(tracee, whole.as_ref().map_or(raw, |whole| whole), follow) {
            None => self.resolve_outside(root, tracee, raw, follow),
            Some(outer) => outer.map_or(Place::Nowhere, |outer| self.resolve_outside(None, tracee, &outer, false)),
        }
    }

    /// For a path as the run had it when it began.
    pub(super) fn resolve_outside(
        &mut self,
        root: Option<&BString>,
        tracee: Tracee,
        raw: &[u8],
        follow: bool,
    ) -> Place {
        let parts = |path: &[u8]| path::parts(path).rev().filter(|part| !part.is_empty()).map(BString::from).collect();
        let top = root.cloned().unwrap_or_else(|| "/".into());
        let known = |dir: &BStr| Some((self.folders.get(dir)?.clone(), parts(&raw[dir.len()..])));
        let start = path::ancestors(raw).filter(|_| root.is_none()).find_map(known);
        let (mut current, mut ahead): (BString, Vec<BString>) = start.unwrap_or_else(|| {
            self.see(top.as_bstr());
            (top.clone(), parts(raw))
        });
        // The call's own folder, while it may be worth remembering.
        let mut folder = path::parent(raw).filter(|_| root.is_none() && ahead.len() > 1 && !raw.ends_with(b"/"));
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if ahead.is_empty()
                && let Some(folder) = folder.take()
            {
                self.folders.insert(folder.to_owned(), current.clone());
            }
            if name == "." || name == ".." {
                current = if current == top { current } else { path::absolute(&current, &name) };
                continue;
            }
            let next = path::join(&current, &name);
            if self.is_store(&current) {
                self.note_store_use();
                return Place::Nowhere;
            }
            let target = if path::is_kernel(&next) {
                folder = None;
                let whole = ahead.drain(..).rev().fold(next, |path, part| path::join(&path, part));
                match through_process_link(self.view(), tracee, &whole, follow) {
                    Some(target) => target,
                    None => return Place::Kernel(whole),
                }
            } else {
                let may_go = self.paths.get(&next).map(|seen| seen.may_go);
                let is_new_to_ledger = may_go.is_none();
                folder = folder.filter(|_| may_go != Some(true));
                match self.see(next.as_bstr()) {
                    Some(Node::Link(target)) if follow || !ahead.is_empty() => target,
                    Some(node) if ahead.is_empty() => return Place::File { path: next, node, is_new_to_ledger },
                    Some(Node::Dir) => {
                        current = next;
                        continue;
                    }
                    Some(Node::Absent) => {
                        let whole = ahead.iter().rev().fold(next.clone(), |path, part| path::join(&path, part));
                        self.note_if_lacking(next.as_bstr(), &path::absolute(b"/", &whole));
                        return Place::Nowhere;
                    }
                    _ => return Place::Nowhere,
                }
            };
            links += 1;
            if links > path::MOST_LINKS {
                return Place::Nowhere;
            }
            if target.starts_with(b"/") {
                current = top.clone();
            }
            ahead.extend(parts(&target));
        }
        Place::File { path: current, node: Node::Dir, is_new_to_ledger: false }
    }

    pub(super) fn note_store_use(&mut self) {
        self.note(GapKind::Unreadable, "the run looked into evarc's store, which is never captured".into());
    }

    /// A sandbox has nothing at `absent`. That is a lack unless the recording found nothing there too.
    pub(super) fn note_if_lacking(&mut self, absent: &BStr, wanted: &[u8]) {
        let is_listed = |dir: &[u8]| self.given(dir).flatten().is_some_and(|dir| dir.order.is_some());
        let lacks = match self.given(absent) {
            None => false,
            Some(Some(entry)) => entry.exists(),
            Some(None) => !path::parent(absent).is_some_and(|parent| is_listed(parent)),
        };
        if lacks && self.paths.get(absent).is_some_and(|seen| !seen.touched) {
            self.lacking.insert(wanted.into());
        }
    }
}

/// Where `/proc/self/cwd/x` or `/dev/fd/3/x` leads for this process.
pub(super) fn through_process_link(view: &View, tracee: Tracee, path: &[u8], follow: bool) -> Option<BString> {
    let own = format!("/proc/{}/", tracee.0);
    let rest = match path.strip_prefix(b"/dev/") {
        Some(rest) => rest,
        None => ["/proc/self/", "/proc/thread-self/", &own].iter().find_map(|dir| path.strip_prefix(dir.as_bytes()))?,
    };
    let parts: Vec<_> = rest.split_str("/").collect();
    let (link, below) = match parts[..] {
        [b"fd", _, ..] => parts.split_at(2),
        [b"cwd" | b"root" | b"exe", ..] => parts.split_at(1),
        _ => return None,
    };
    let target = view.link(tracee, link.join(&b'/').as_bstr()).ok()?;
    let leads_to_file = target.starts_with(b"/") && !target.ends_with(b" (deleted)");
    (leads_to_file && (follow || !below.is_empty()))
        .then(|| below.iter().fold(target, |path, part| path::join(&path, part)))
}
