//! Where each path of a world really is, when no mount puts it in its place.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{File, FileTimes};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Mutex, MutexGuard};

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::linux::process::protocol::Confinement;
use crate::model::path::{self, as_path};
use crate::model::{Listed, Process};
use crate::sync::locked;

pub struct Layout {
    /// The private copy.
    pub root: BString,
    /// A private folder outside the world.
    pub spare: BString,
    pub process: Process,
    pub network: bool,
    /// Whether the tracer has to make the commands' TCP connections for them.
    pub tracer_connects: bool,
    /// The recorded order of each folder that was listed.
    pub orders: HashMap<BString, Vec<Listed>>,
    pub(super) layers: Vec<BString>,
    /// This machine's files and folders, by the path at which commands see them.
    pub(super) shared: BTreeMap<BString, BString>,
    /// Those of them that commands may change.
    pub(super) writable: Vec<BString>,
    pub(super) devices: Vec<BString>,
    pub(super) state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// Files for which the copy has an empty one, each with the file in a cached layer that is read instead.
    pub lent: BTreeMap<BString, BString>,
    /// What may have changed without a trace in its dates, as through a mapping.
    pub written: BTreeSet<BString>,
}

impl Layout {
    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        locked(&self.state)
    }

    /// What of this machine stands at exactly this path.
    pub fn shared_at(&self, path: &[u8]) -> Option<&BString> {
        self.shared.get(path.as_bstr())
    }

    pub fn is_shared(&self, path: &[u8]) -> bool {
        self.in_shared(path).is_some()
    }

    /// Whether commands may change what is at this real path.
    pub fn is_own(&self, real: &[u8]) -> bool {
        [&self.root].into_iter().chain(&self.writable).any(|top| path::is_within(real, top))
    }

    pub fn holds_shared(&self, path: &[u8]) -> bool {
        path::range_below(&self.shared, path).next().is_some()
    }

    pub fn is_device(&self, path: &[u8]) -> bool {
        self.devices.iter().any(|device| device == path)
    }

    fn in_shared(&self, path: &[u8]) -> Option<BString> {
        let (top, source) =
            [path.as_bstr()].into_iter().chain(path::ancestors(path)).find_map(|top| self.shared.get_key_value(top))?;
        Some(under(source, path::below(path, top)?))
    }

    /// The real path of one that passes through no link.
    pub fn locate(&self, path: &[u8]) -> BString {
        self.in_shared(path).unwrap_or_else(|| under(&self.root, &path[1..]))
    }

    /// The file to read in place of this one.
    pub fn lent(&self, path: &[u8]) -> Option<BString> {
        self.state().lent.get(path.as_bstr()).cloned()
    }

    /// The path at which commands see this real one, if they see it.
    pub fn seen_as(&self, real: &[u8]) -> Option<BString> {
        self.unpacked_as(real).or_else(|| {
            let holders = self.shared.iter().filter_map(|(top, source)| Some((top, path::below(real, source)?)));
            holders.min_by_key(|(_, rest)| rest.len()).map(|(top, rest)| under(top, rest))
        })
    }

    /// Likewise, for the world's own files only.
    pub fn unpacked_as(&self, real: &[u8]) -> Option<BString> {
        let rest = [&self.root].into_iter().chain(&self.layers).find_map(|top| path::below(real, top))?;
        Some(path::join(b"/", rest))
    }

    pub fn note_written(&self, path: &BStr) {
        self.state().written.insert(path.to_owned());
    }

    /// To be called before anything at or below `path` is changed or moved: gives lent files their content.
    pub fn take_over(&self, path: &[u8]) -> io::Result<()> {
        let lent = &mut self.state().lent;
        let files = lent.get_key_value(path.as_bstr()).into_iter().chain(path::range_below(lent, path));
        for (file, source) in files.map(|(file, source)| (file.clone(), source.clone())).collect::<Vec<_>>() {
            self.fill(&self.locate(&file), &source)?;
            lent.remove(&file);
        }
        Ok(())
    }

    fn fill(&self, outline: &[u8], source: &[u8]) -> io::Result<()> {
        let pinned = self.pin(outline, OFlags::NOFOLLOW)?;
        let (handle, mut source) = (pinned.path(), File::open(as_path(source))?);
        let before = std::fs::metadata(&handle)?;
        std::fs::set_permissions(&handle, PermissionsExt::from_mode(0o600))?;
        let filled = File::options().write(true).open(&handle).and_then(|mut file| {
            io::copy(&mut source, &mut file)?;
            file.set_times(FileTimes::new().set_modified(before.modified()?))
        });
        std::fs::set_permissions(&handle, before.permissions())?;
        filled
    }

    /// Holds on to what is at a real path, and refuses it unless it is the run's own. A command can swap a folder
    /// for a link at any moment, so evarc changes nothing on its behalf by path alone.
    pub fn pin(&self, real: &[u8], flags: OFlags) -> rustix::io::Result<Pinned> {
        let pinned = Pinned(rustix::fs::open(real, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?);
        let found = rustix::fs::readlink(pinned.path(), [])?.into_bytes();
        let is_anonymous = !found.starts_with(b"/") || found.starts_with(b"/memfd:");
        let is_own = self.is_own(&found) || path::is_within(&found, &self.spare);
        if is_own || is_anonymous { Ok(pinned) } else { Err(Errno::ROFS) }
    }

    pub(super) fn confinement(&self) -> Confinement {
        let shared = self.shared.values().filter(|source| !path::is_within(source, TERMINALS));
        Confinement {
            own: [&self.root, &self.spare].into_iter().chain(&self.writable).cloned().collect(),
            readable: self.layers.iter().chain(shared).cloned().collect(),
            devices: self.devices.clone(),
            uid: self.process.uid,
            network: self.network,
            tracer_connects: self.tracer_connects,
        }
    }
}

/// Commands may open only those that they were given.
pub(super) const TERMINALS: &str = "/dev/pts";

pub struct Pinned(pub OwnedFd);

impl Pinned {
    /// It leads to the pinned file itself, even if that is a link.
    pub fn path(&self) -> String {
        format!("/proc/thread-self/fd/{}", self.0.as_raw_fd())
    }
}

fn under(top: &[u8], rest: &[u8]) -> BString {
    if rest.is_empty() { top.into() } else { path::join(top, rest) }
}
