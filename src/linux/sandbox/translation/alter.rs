//! The calls that the tracer makes on the command's behalf.
//!
//! Landlock does not cover modes, owners, dates and attributes, nor sizes before its third version, and its first
//! version forbids every move from one folder to another.

use std::os::fd::AsFd;

use bstr::ByteSlice;
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, RenameFlags, Timespec, Timestamps, XattrFlags};
use rustix::io::Errno;

use super::edit::Edit;
use super::resolve::{Kind, Place};
use super::{Outcome, Step, Translator};
use crate::linux::sandbox::Pinned;
use crate::linux::tracer::arguments::{Follow, PathArgs};
use crate::model::path;

const DONE: Step = Step::Return(0);
const LARGEST_ATTRIBUTE: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub enum Change {
    Size,
    Mode,
    Owner,
    /// Two times, in whole seconds.
    Seconds,
    /// Two times, each in seconds and in parts of so many nanoseconds.
    Times(i64),
    SetAttribute,
    RemoveAttribute,
}

impl Translator {
    fn pin(&self, place: &Place) -> Outcome<Pinned> {
        self.claim_alone(place)?;
        self.layout
            .pin(&place.for_kernel(), if place.kind == Kind::Unnamed { OFlags::empty() } else { OFlags::NOFOLLOW })
    }

    /// The arguments from `first` on say what the change is.
    pub(super) fn alter(&self, call: &Edit, place: &Place, change: Change, first: usize) -> Outcome {
        let pinned = self.pin(place)?;
        let (file, args) = (pinned.path(), &call.args[first..]);
        let set_times = |[access, modification]: [(u64, i64); 2]| {
            let time = |(seconds, tv_nsec): (u64, i64)| Timespec { tv_sec: seconds as i64, tv_nsec };
            let times = Timestamps { last_access: time(access), last_modification: time(modification) };
            fs::utimensat(CWD, &file, &times, AtFlags::empty())
        };
        match change {
            Change::Size if !is_regular(&pinned)? => Err(Errno::INVAL),
            Change::Size => fs::ftruncate(fs::open(&file, OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())?, args[0]),
            Change::Mode => fs::chmod(&file, Mode::from_bits_truncate(args[0] as u32)),
            Change::Owner => self.ids.check_owner(args[0] as u32, args[1] as u32),
            Change::Seconds | Change::Times(_) if args[0] == 0 => set_times([(0, fs::UTIME_NOW); 2]),
            Change::Seconds => set_times(call.words(args[0])?.map(|seconds| (seconds, 0))),
            Change::Times(unit) => {
                let [a, a_part, m, m_part] = call.words(args[0])?;
                set_times(
                    [(a, a_part), (m, m_part)].map(|(seconds, part)| (seconds, (part as i64).saturating_mul(unit))),
                )
            }
            Change::SetAttribute if args[2] > LARGEST_ATTRIBUTE => Err(Errno::TOOBIG),
            Change::SetAttribute => {
                self.layout.note_written(place.path.as_bstr());
                let (value, flags) =
                    (call.read(args[1], args[2] as usize)?, XattrFlags::from_bits_retain(args[3] as _));
                fs::setxattr(&file, call.text(first)?.as_slice(), &value, flags)
            }
            Change::RemoveAttribute => fs::removexattr(&file, call.text(first)?.as_slice()),
        }?;
        Ok(DONE)
    }

    /// Its folder, and its name there.
    fn pin_name(&self, place: &Place) -> Outcome<(Pinned, Vec<u8>)> {
        if place.kind != Kind::Own {
            return Err(Errno::XDEV);
        }
        let folder =
            path::parent(&place.real).filter(|_| place.path != "/" && place.ending != b"/.").ok_or(Errno::BUSY)?;
        Ok((self.layout.pin(folder, OFlags::DIRECTORY)?, [path::name(&place.real), place.ending].concat()))
    }

    pub(super) fn rename(&self, call: &Edit, from: PathArgs, to: PathArgs) -> Outcome {
        let (from, to) = (self.place_of_name(call, from)?, self.place_of_name(call, to)?);
        let ((old_folder, old_name), (new_folder, new_name)) = (self.pin_name(&from)?, self.pin_name(&to)?);
        if self.layout.holds_shared(&from.path) || self.layout.holds_shared(&to.path) {
            return Err(Errno::BUSY);
        }
        self.claim(&from)?;
        self.claim(&to)?;
        let flags = RenameFlags::from_bits_retain(if call.is(libc::SYS_renameat2) { call.args[4] as _ } else { 0 });
        fs::renameat_with(&old_folder.0, old_name, &new_folder.0, new_name, flags)?;
        Ok(DONE)
    }

    pub(super) fn link(&self, call: &Edit, from: PathArgs, to: PathArgs, follow: Follow) -> Outcome {
        let (from, to) = (self.place(call, from, call.follows(follow))?, self.place_of_name(call, to)?);
        if to.exists {
            return Err(Errno::EXIST);
        } else if from.kind == Kind::Shared {
            return Err(Errno::XDEV);
        }
        let (file, (folder, name)) = (self.pin(&from)?, self.pin_name(&to)?);
        self.claim_alone(&to)?;
        fs::linkat(CWD, file.path(), &folder.0, name, AtFlags::SYMLINK_FOLLOW)?;
        Ok(DONE)
    }
}

/// Opening anything else could block.
fn is_regular(pinned: &Pinned) -> Outcome<bool> {
    match fs::FileType::from_raw_mode(fs::fstat(pinned.0.as_fd())?.st_mode) {
        fs::FileType::Directory => Err(Errno::ISDIR),
        kind => Ok(kind == fs::FileType::RegularFile),
    }
}
