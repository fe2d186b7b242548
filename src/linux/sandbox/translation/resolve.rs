//! Follows a path through the world, so that the kernel has no link left to follow.

use bstr::{BString, ByteSlice};
use rustix::fs::ResolveFlags;
use rustix::io::Errno;

use super::edit::Edit;
use super::{Outcome, Translator, errno};
use crate::linux::tracer::Tracee;
use crate::linux::tracer::arguments::PathArgs;
use crate::model::path;

const DELETED: &[u8] = b" (deleted)";

pub struct Place {
    /// As the command would name it.
    pub path: BString,
    pub real: BString,
    pub kind: Kind,
    pub exists: bool,
    /// A final `/` or `/.`, which the kernel has to see.
    pub ending: &'static [u8],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Own,
    /// This machine's.
    Shared,
    /// A pipe, a deleted file or the like, reached through a descriptor.
    Unnamed,
}

/// What to do about a link at the end of a path.
#[derive(Clone, Copy, PartialEq)]
pub enum Last {
    Follow,
    /// Unless a slash follows it.
    Keep,
    /// The call is about the name itself.
    Name,
}

impl Place {
    pub fn for_kernel(&self) -> Vec<u8> {
        [&self.real, self.ending].concat()
    }

    pub fn existing(self) -> Outcome<Self> {
        if self.exists { Ok(self) } else { Err(Errno::NOENT) }
    }
}

impl Translator {
    /// Where the call has a descriptor and no name, that descriptor's file.
    pub(super) fn place(&self, call: &Edit, path: PathArgs, follow: bool) -> Outcome<Place> {
        match self.name(call, path)? {
            None => self.open_file(call.tracee, call.dir(path)),
            Some(name) => self.place_named(call, path, &name, follow),
        }
    }

    pub(super) fn place_named(&self, call: &Edit, path: PathArgs, name: &[u8], follow: bool) -> Outcome<Place> {
        let last = if follow { Last::Follow } else { Last::Keep };
        self.resolve(call.tracee, call.dir(path), name, last, ResolveFlags::empty())?.existing()
    }

    /// For a call that makes, moves or removes a name.
    pub(super) fn place_of_name(&self, call: &Edit, path: PathArgs) -> Outcome<Place> {
        self.resolve(call.tracee, call.dir(path), &call.text(path.path)?, Last::Name, ResolveFlags::empty())
    }

    pub(super) fn name(&self, call: &Edit, path: PathArgs) -> Outcome<Option<BString>> {
        if path.dir.is_some() && call.args[path.path] == 0 {
            return Ok(None);
        }
        Ok(Some(call.text(path.path)?).filter(|name| path.dir.is_none() || !name.is_empty()))
    }

    pub(super) fn open_file(&self, tracee: Tracee, fd: i32) -> Outcome<Place> {
        let link = format!("/proc/{}/{}", tracee.0, link_name(fd));
        let found = self.resolve(tracee, fd, link.as_bytes(), Last::Follow, ResolveFlags::empty())?;
        found.existing().map_err(|_| Errno::BADF)
    }

    /// The folder that a descriptor, or `AT_FDCWD`, stands for.
    pub(super) fn folder(&self, tracee: Tracee, fd: i32) -> Outcome<BString> {
        let real = tracee.link(link_name(fd)).map_err(|error| match errno(error) {
            Errno::NOENT => Errno::BADF,
            other => other,
        })?;
        if !real.starts_with(b"/") {
            return Err(Errno::NOTDIR);
        }
        self.layout.seen_as(&real).filter(|_| !is_deleted(&real)).ok_or(Errno::NOENT)
    }

    /// `limits` are those of `openat2`.
    pub(super) fn resolve(
        &self,
        tracee: Tracee,
        dir: i32,
        name: &[u8],
        last: Last,
        limits: ResolveFlags,
    ) -> Outcome<Place> {
        let memory = &mut *self.memory.borrow_mut();
        (memory.lacked, memory.has_left) = (None, false);
        // A program can learn real paths from /proc/self/maps, and from its peer's socket address.
        let name = self.layout.unpacked_as(name).unwrap_or_else(|| name.into());
        let ending: &[u8] = match &**path::name(name.trim_end_with(|c| c == '/')) {
            _ if name.is_empty() => return Err(Errno::NOENT),
            b"." | b".." => b"/.",
            _ if name.ends_with(b"/") => b"/",
            _ => b"",
        };
        let follows = last == Last::Follow || last == Last::Keep && !ending.is_empty();
        let is_bounded = limits.intersects(ResolveFlags::BENEATH | ResolveFlags::IN_ROOT);
        let mut current = if is_bounded || !name.starts_with(b"/") { self.folder(tracee, dir)? } else { "/".into() };
        let top = if is_bounded { current.clone() } else { "/".into() };
        let stay_within = || if limits.contains(ResolveFlags::BENEATH) { Err(Errno::XDEV) } else { Ok(()) };
        let (mut real, mut exists) = (self.layout.locate(&current), true);
        let (mut ahead, mut next_text, mut links) = (Vec::<BString>::new(), Some(name), 0);
        loop {
            if let Some(text) = next_text.take() {
                if text.starts_with(b"/") {
                    stay_within()?;
                    (current, real) = (top.clone(), self.layout.locate(&top));
                }
                ahead.extend(path::parts(&text).rev().filter(|part| !part.is_empty()).map(BString::from));
            }
            let Some(part) = ahead.pop() else { break };
            if part == "." {
                continue;
            } else if part == ".." {
                rustix::fs::stat(path::join(&real, ".").as_slice())?;
                match path::parent(&current).filter(|_| current != top) {
                    Some(parent) => (real, current) = (self.layout.locate(parent), parent.to_owned()),
                    None => stay_within()?,
                }
                continue;
            } else if !self.processes.may_see(tracee, &current, &part) {
                return Err(Errno::NOENT);
            }
            let next = path::join(&current, &part);
            let next_real = self.layout.shared_at(&next).cloned().unwrap_or_else(|| path::join(&real, &part));
            let is_own = path::is_within(&next_real, &self.layout.root);
            memory.has_left |= !is_own;
            let is_known = !ahead.is_empty() && memory.is_folder(next.as_bstr());
            let found = if is_known { Err(Errno::INVAL) } else { rustix::fs::readlink(next_real.as_slice(), []) };
            memory.lacked = (found == Err(Errno::NOENT)).then(|| next.clone());
            match found {
                Ok(_) if ahead.is_empty() && !follows => {}
                Ok(_) if links == path::MOST_LINKS || limits.contains(ResolveFlags::NO_SYMLINKS) => {
                    return Err(Errno::LOOP);
                }
                Ok(target) => match self.link_target(tracee, &next, target.into_bytes().into()) {
                    Ok(target) => {
                        (next_text, links) = (Some(target), links + 1);
                        continue;
                    }
                    Err(_) if !ahead.is_empty() => return Err(Errno::NOENT),
                    Err(_) => return Ok(Place { path: next, real: next_real, kind: Kind::Unnamed, exists, ending }),
                },
                Err(Errno::INVAL) if is_own && !is_known && !ahead.is_empty() => memory.note_folder(next.as_bstr()),
                Err(Errno::INVAL) => {}
                Err(Errno::NOENT) if ahead.is_empty() => exists = false,
                Err(errno) => return Err(errno),
            }
            (current, real) = (next, next_real);
        }
        let kind = if self.layout.is_own(&real) { Kind::Own } else { Kind::Shared };
        Ok(Place { path: current, real, kind, exists, ending })
    }

    /// What a link holds for this process. It is an `Err` where that is a description, and no path to follow.
    pub(super) fn link_target(&self, tracee: Tracee, link: &[u8], target: BString) -> Result<BString, BString> {
        let Some(rest) = path::below(link, b"/proc") else { return Ok(target) };
        let parts: Vec<_> = rest.split_str("/").collect();
        let Some(owner) = parts[0].to_str().ok().and_then(|pid| pid.parse().ok()).map(Tracee) else {
            return Ok(match parts[..] {
                [b"self"] => tracee.process().to_string().into(),
                [b"thread-self"] => format!("{}/task/{}", tracee.process(), tracee.0).into(),
                _ => target,
            });
        };
        match &**path::name(link) {
            b"root" => return Ok("/".into()),
            b"exe" => return Ok(self.processes.program(owner).unwrap_or_default()),
            _ => {}
        }
        match self.layout.seen_as(&target) {
            Some(seen) if !is_deleted(&target) => Ok(seen),
            // Of a file outside the world, only what the world has at that path can be reached.
            None if target.starts_with(b"/") && !target.ends_with(DELETED) => Ok(target),
            seen => Err(seen.unwrap_or(target)),
        }
    }
}

fn link_name(fd: i32) -> String {
    if fd == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") }
}

fn is_deleted(real: &[u8]) -> bool {
    real.ends_with(DELETED) && rustix::fs::lstat(real).is_err()
}
