//! The calls that the command makes itself, with a real path in place of its own.

use rustix::fs::{FileType, ResolveFlags};
use rustix::io::Errno;

use super::edit::Edit;
use super::identity::owner_in;
use super::resolve::{Kind, Last, Place};
use super::{After, Outcome, Step, Translator, errno};
use crate::linux::tracer::arguments::{Follow, PathArgs, at, cwd};
use crate::model::path;

const RUN: Outcome = Ok(Step::Run(After::Nothing));

impl Translator {
    /// The path through which to read it.
    pub(super) fn readable(&self, place: &Place) -> Vec<u8> {
        [self.layout.lent(&place.path).as_ref().unwrap_or(&place.real), place.ending].concat()
    }

    /// To be called before it is changed.
    pub(super) fn claim(&self, place: &Place) -> Outcome<()> {
        self.memory.borrow_mut().forget(place);
        match place.kind {
            Kind::Own => self.layout.take_over(&place.path).map_err(errno),
            Kind::Shared => Err(Errno::ROFS),
            Kind::Unnamed => Ok(()),
        }
    }

    /// Likewise, where what a folder holds stays as it is.
    pub(super) fn claim_alone(&self, place: &Place) -> Outcome<()> {
        if place.kind != Kind::Own || self.layout.lent(&place.path).is_some() {
            return self.claim(place);
        }
        self.memory.borrow_mut().forget(place);
        Ok(())
    }

    /// Some of this machine's files can be written to and stay as they are.
    fn takes_writes(&self, place: &Place) -> bool {
        let is_of_process =
            path::below(&place.path, b"/proc").is_some_and(|rest| rest.first().is_some_and(u8::is_ascii_digit));
        self.layout.is_device(&place.path)
            || is_of_process
            || path::parent(&place.path).is_some_and(|dir| dir == "/dev/pts")
    }

    pub(super) fn open(&mut self, call: &mut Edit, path: PathArgs) -> Outcome {
        self.open_as(call, path, call.args[path.path + 1], call.args[path.path + 2], ResolveFlags::empty())
    }

    pub(super) fn creat(&mut self, call: &mut Edit) -> Outcome {
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC;
        self.open_as(call, cwd(0), flags as u64, call.args[1], ResolveFlags::empty())
    }

    pub(super) fn open_how(&mut self, call: &mut Edit) -> Outcome {
        if call.args[3] < 24 {
            return Err(Errno::INVAL);
        }
        let [flags, mode, limits] = call.words(call.args[2])?;
        self.open_as(call, at(0), flags, mode, ResolveFlags::from_bits_retain(limits))
    }

    fn open_as(&mut self, call: &mut Edit, path: PathArgs, flags: u64, mode: u64, limits: ResolveFlags) -> Outcome {
        let has = |flag: i32| flags as i32 & flag == flag;
        let (creates, is_path) = (has(libc::O_CREAT), has(libc::O_PATH));
        let last =
            if has(libc::O_NOFOLLOW) || creates && has(libc::O_EXCL) && !is_path { Last::Keep } else { Last::Follow };
        let place = self.resolve(call.tracee, call.dir(path), &call.text(path.path)?, last, limits)?;
        let place = if creates { place } else { place.existing()? };
        call.opens_shared = place.kind != Kind::Own;
        if place.path == "/dev/pts/ptmx" {
            return self.refuse(call.tracee, "asked for a new terminal", Errno::ACCESS);
        }
        let writes = (flags as i32 & libc::O_ACCMODE != libc::O_RDONLY || has(libc::O_TRUNC)) && !is_path;
        // That reader has the lent file, and will not see the change.
        if writes && self.layout.lent(&place.path).is_some_and(|source| self.processes.any_holds(&source)) {
            self.note_unsupported(call.tracee, "wrote to a large input or to software that was open for reading");
        }
        if (writes || !place.exists) && !self.takes_writes(&place) {
            self.claim_alone(&place)?;
            if place.exists && !has(libc::O_DIRECTORY) && !is_folder(&place) {
                self.layout.note_written(place.path.as_ref());
            }
        }
        // Landlock cannot open /proc to the run's processes alone, and CUDA gives up if it cannot name its threads.
        let names_thread = writes && path::is_within(&place.path, b"/proc") && path::name(&place.path) == "comm";
        let real = call.put(&if names_thread { b"/dev/null".into() } else { self.readable(&place) });
        // The path is absolute, so the first argument can stay as a restart needs it.
        call.replace(libc::SYS_openat, &[call.args[0], real, flags, mode]);
        RUN
    }

    pub(super) fn look(&self, call: &mut Edit, path: PathArgs, follow: Follow) -> Outcome {
        let mut follows = call.follows(follow);
        if call.is(libc::SYS_inotify_add_watch) {
            follows = call.args[2] as u32 & libc::IN_DONT_FOLLOW == 0;
        }
        let Some(name) = self.name(call, path)? else { return Ok(Step::Pass) };
        let place = self.place_named(call, path, &name, follows)?;
        if call.is(libc::SYS_inotify_add_watch) && place.kind == Kind::Own {
            self.claim_alone(&place)?;
        }
        call.args[path.path] = call.put(&self.readable(&place));
        RUN
    }

    /// The tracer answers for the world's own files, which spares the stop on the way out.
    pub(super) fn stat(&self, call: &mut Edit, path: PathArgs, follow: Follow, result: usize) -> Outcome {
        let Some(name) = self.name(call, path)? else { return Ok(self.ids.with_owner(Step::Pass, call, result)) };
        let place = self.place_named(call, path, &name, call.follows(follow))?;
        if place.kind != Kind::Own {
            call.args[path.path] = call.put(&self.readable(&place));
            return Ok(self.ids.with_owner(Step::Run(After::Nothing), call, result));
        }
        call.tracee.stat_for(call.number, call.args, result, libc::AT_FDCWD, &self.readable(&place))?;
        self.ids.show_owner(call.tracee, owner_in(call, result));
        Ok(Step::Return(0))
    }

    pub(super) fn access(&self, call: &mut Edit, path: PathArgs, follow: Follow) -> Outcome {
        if call.int(path.path + 1) & libc::W_OK != 0 && self.name(call, path)?.is_some() {
            let place = self.place(call, path, call.follows(follow))?;
            if place.kind == Kind::Shared && !self.takes_writes(&place) {
                return Err(Errno::ROFS);
            }
        }
        self.look(call, path, follow)
    }

    pub(super) fn read_link(&self, call: &mut Edit, path: PathArgs) -> Outcome {
        let Some(name) = self.name(call, path)? else { return Ok(Step::Pass) };
        let room = usize::try_from(call.int(path.path + 2)).ok().filter(|room| *room > 0).ok_or(Errno::INVAL)?;
        let place = self.place_named(call, path, &name, false)?;
        let target = rustix::fs::readlink(place.for_kernel(), [])?.into_bytes().into();
        let (Ok(target) | Err(target)) = self.link_target(call.tracee, &place.path, target);
        let shown = &target[..target.len().min(room)];
        call.write(call.args[path.path + 1], shown)?;
        Ok(Step::Return(shown.len() as i64))
    }

    pub(super) fn working_folder(&self, call: &mut Edit) -> Outcome {
        let mut folder = self.folder(call.tracee, libc::AT_FDCWD)?;
        folder.push(0);
        if folder.len() as u64 > call.args[1] {
            return Err(Errno::RANGE);
        }
        call.write(call.args[0], &folder)?;
        Ok(Step::Return(folder.len() as i64))
    }

    pub(super) fn create(&self, call: &mut Edit, path: PathArgs) -> Outcome {
        let place = self.place_of_name(call, path)?;
        if place.exists {
            return Err(Errno::EXIST);
        }
        self.claim(&place)?;
        call.args[path.path] = call.put(&place.for_kernel());
        RUN
    }

    pub(super) fn remove(&self, call: &mut Edit, path: PathArgs) -> Outcome {
        let place = self.place_of_name(call, path)?.existing()?;
        if place.path == "/" {
            return Err(Errno::BUSY);
        }
        self.claim_alone(&place)?;
        call.args[path.path] = call.put(&place.for_kernel());
        RUN
    }
}

fn is_folder(place: &Place) -> bool {
    rustix::fs::lstat(place.real.as_slice()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode) == FileType::Directory)
}
