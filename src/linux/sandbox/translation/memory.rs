//! What the translator remembers of the private copy, until a command is about to change it.

use std::collections::{HashMap, HashSet};

use bstr::{BStr, BString, ByteSlice};
use rustix::fs::{FileType, ResolveFlags};
use rustix::io::Errno;

use super::Translator;
use super::edit::Edit;
use super::resolve::{Kind, Last, Place};
use crate::linux::tracer::arguments::PathArgs;
use crate::linux::tracer::ring::{Answers, Given};

#[derive(Default)]
pub struct Memory {
    /// Names on the way to others that are there, and are no links.
    folders: HashSet<BString>,
    answers: Option<Answers>,
    /// By the name on whose presence or kind they rest.
    given: HashMap<BString, HashSet<Given>>,
    /// The current call is about to change something.
    pub is_changing: bool,
    /// While a change is under way, what is found may be wrong a moment later.
    pub is_in_flux: bool,
    /// What the latest walk met: the name that it lacked, and whether it left the private copy.
    pub lacked: Option<BString>,
    pub has_left: bool,
}

impl Memory {
    pub fn with(answers: Option<Answers>) -> Self {
        Self { answers, ..Self::default() }
    }

    pub fn is_folder(&self, path: &BStr) -> bool {
        self.folders.contains(path)
    }

    pub fn note_folder(&mut self, path: &BStr) {
        self.folders.extend((!self.is_in_flux && !self.is_changing).then(|| path.to_owned()));
    }

    /// To be called before anything at this place changes.
    pub fn forget(&mut self, place: &Place) {
        self.is_changing = true;
        let kind = rustix::fs::lstat(place.real.as_slice()).map(|found| FileType::from_raw_mode(found.st_mode));
        let stale: HashSet<_> = if matches!(kind, Ok(FileType::Directory | FileType::Symlink)) {
            self.folders.clear();
            std::mem::take(&mut self.given).into_values().flatten().collect()
        } else {
            self.folders.remove(&place.path);
            self.given.remove(&place.path).unwrap_or_default()
        };
        self.answers.iter().for_each(|answers| stale.iter().for_each(|given| answers.take_back(*given)));
    }
}

impl Translator {
    /// After a call that only reads has failed. A compiler asks the same thousand times for each file.
    pub(super) fn share_answer(&self, call: &Edit, path: PathArgs) -> Option<()> {
        let is_wanted = |memory: &Memory| memory.answers.is_some() && !memory.is_in_flux && !memory.is_changing;
        let name = is_wanted(&self.memory.borrow()).then(|| call.text(path.path))?.ok()?;
        let last = name.strip_prefix(b"/")?.rsplit_str("/").next()?;
        // Those follow a link at the end, whatever the call.
        let is_plain = !matches!(last, b"" | b"." | b"..");
        let found = self.resolve(call.tracee, libc::AT_FDCWD, &name, Last::Name, ResolveFlags::empty());
        let memory = &mut *self.memory.borrow_mut();
        let (ground, errno) = match (found, memory.lacked.take()) {
            _ if memory.has_left || !is_plain => return None,
            (_, Some(lacked)) => (lacked, Errno::NOENT),
            (Ok(Place { kind: Kind::Own, path, real, .. }), _) => {
                (path, rustix::fs::readlink(real.as_slice(), []).err().filter(|errno| *errno == Errno::INVAL)?)
            }
            _ => return None,
        };
        let (given, all) = (memory.answers.as_ref()?.give(&name, errno)?, memory.given.entry(ground).or_default());
        all.insert(given);
        Some(())
    }
}
