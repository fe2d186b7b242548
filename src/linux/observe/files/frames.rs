//! Follows a process that has a root or mounts of its own, as in a container, back to the run's own paths.

use std::fs;

use bstr::{BString, ByteSlice};

use super::AccessLog;
use super::resolve::through_process_link;
use crate::linux::tracer::Tracee;
use crate::model::path::{self, as_path};

/// The mounts with which the run began.
pub struct Outside {
    namespace: BString,
    mounts: Vec<Mount>,
}

struct Mount {
    device: BString,
    /// The folder of the file system that is mounted.
    source: BString,
    place: BString,
}

/// For each of a process's mounts, the latest last: where the run has it, unless the run made it.
struct Frame(Vec<(BString, Option<BString>)>);

impl Outside {
    /// Of a process that has not changed its view yet.
    pub fn of(tracee: Tracee) -> Option<Self> {
        Some(Self { namespace: tracee.link("ns/mnt").ok()?, mounts: mounts_of(tracee) })
    }

    /// `None` for a process that sees what the run began with.
    fn frame_of(&self, tracee: Tracee) -> Option<Frame> {
        let root = tracee.link("root").ok()?;
        if root == "/" && tracee.link("ns/mnt").ok()? == self.namespace {
            return None;
        }
        let outer = |mount: &Mount| {
            let alike = self.mounts.iter().filter(|it| it.device == mount.device);
            let holders = alike.filter_map(|it| Some((it, path::below(&mount.source, &it.source)?)));
            // One that is where it was stays there, although another may show the same folder.
            let (holder, rest) = holders.min_by_key(|(it, rest)| (it.place != mount.place, rest.len()))?;
            Some(path::absolute(&holder.place, rest))
        };
        // A process does not see the mount that its root lies in.
        let mounts = mounts_of(tracee).into_iter().map(|mount| (mount.place.clone(), outer(&mount)));
        Some(Frame([("/".into(), Some(root))].into_iter().chain(mounts).collect()))
    }
}

impl Frame {
    fn outer(&self, inner: &[u8]) -> Option<BString> {
        let holders = self.0.iter().filter_map(|(place, outer)| Some((place.len(), outer, path::below(inner, place)?)));
        let (_, outer, rest) = holders.max_by_key(|(length, ..)| *length)?;
        Some(path::absolute(outer.as_ref()?, rest))
    }
}

fn mounts_of(tracee: Tracee) -> Vec<Mount> {
    let table = fs::read(format!("/proc/{}/mountinfo", tracee.0)).unwrap_or_default();
    let plain = |text: &[u8]| {
        text.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\").into()
    };
    let mount = |line: &[u8]| match line.splitn_str(6, " ").collect::<Vec<_>>()[..] {
        [_, _, device, source, place, _] => {
            Some(Mount { device: device.into(), source: plain(source), place: plain(place) })
        }
        _ => None,
    };
    table.lines().filter_map(mount).collect()
}

impl AccessLog {
    pub fn begin_with(&mut self, tracee: Tracee) {
        self.outside = Outside::of(tracee);
    }

    /// The run's own path for what this process names, after the links on the way have been written down.
    /// The outer `None` says that the process has no view of its own; the inner, that the run made the place.
    pub(super) fn seen_from_outside(&mut self, tracee: Tracee, raw: &[u8], follow: bool) -> Option<Option<BString>> {
        let frame = self.outside.as_ref().filter(|_| self.view().has_inner_views())?.frame_of(tracee)?;
        let parts = |text: &[u8]| Vec::from_iter(text.rsplit_str("/").filter(|it| !it.is_empty()).map(BString::from));
        let (mut ahead, mut current, mut links) = (parts(raw), BString::from("/"), 0);
        while let Some(name) = ahead.pop().filter(|_| links < path::MOST_LINKS) {
            let next = path::absolute(&current, &name);
            let whole = || ahead.iter().rev().fold(next.clone(), |path, part| path::join(&path, part));
            let own = [format!("/proc/{}/root", tracee.0).as_bytes(), &next].concat();
            let target = match through_process_link(self.view(), tracee, &whole(), follow) {
                Some(target) => Some(target).inspect(|_| ahead.clear()),
                None if path::is_within(&next, b"/proc") && next != "/proc" => return Some(Some(whole())),
                None if ahead.is_empty() && !follow => None,
                None => fs::read_link(as_path(&own)).ok().map(|target| path::of(&target).into()),
            };
            let Some(target) = target else {
                current = next;
                continue;
            };
            if let Some(link) = frame.outer(&next) {
                self.resolve_outside(None, tracee, &link, false);
            }
            links += 1;
            ahead.extend(parts(&target));
            if target.starts_with(b"/") {
                current = "/".into();
            }
        }
        Some(frame.outer(&current))
    }
}
