//! Reads a system call out of a stopped thread.

use std::io;

use bstr::BString;

use super::followed::{CALLS, Shape};
use super::view::View;
use crate::linux::arch::Convention;
use crate::linux::tracer::arguments::{Follow, PathArgs, at, cwd};
use crate::linux::tracer::{Address, Resume, Socket, SystemCall, Tracee};
use crate::model::path;

/// A call that is about to be made. Paths are absolute, but not yet resolved.
pub enum Call {
    Open {
        path: BString,
        flags: i32,
    },
    /// `rights` are those of `access`; none for `stat`.
    Look {
        path: BString,
        follow: bool,
        rights: u32,
    },
    /// With the address of the buffer, if that gets `linux_dirent64` records.
    List(BString, Option<u64>),
    Execute(BString),
    /// Changes a file and keeps at least part of what it held.
    Alter {
        path: BString,
        follow: bool,
    },
    Create(BString),
    Remove(BString),
    Rename {
        from: BString,
        to: BString,
        exchange: bool,
    },
    Link {
        from: BString,
        to: BString,
        follow: bool,
    },
    Connect(Address),
    Bind(Address, Socket),
    Listen(Socket),
    Accept(Socket),
    IoUring,
    Ptrace,
    UseAffinity,
    SetAffinity,
    Unfollowed(&'static str),
    /// From a descriptor into the buffers at these addresses, of these lengths.
    Read(i32, Vec<(u64, u64)>),
    UseDescriptor(i32),
}

impl Call {
    /// Only a call on a file leaves the thread's CPUs out of it, and not if the file is in /proc, which tells of them.
    pub fn resumption(&self) -> Resume {
        match self {
            Self::Open { path, .. } if path::has_component(path, &["proc"]) => Resume::Run,
            Self::Open { .. } | Self::Look { .. } | Self::List(..) => Resume::RunNearby,
            Self::Alter { .. } | Self::Create(_) | Self::Remove(_) => Resume::RunNearby,
            Self::SetAffinity => Resume::RunPinned,
            _ => Resume::Run,
        }
    }
}

pub fn shape_of(call: &SystemCall) -> Option<Shape> {
    CALLS.get(call.convention()?, call.number as u32)
}

/// `None` for a call that some other filter trapped.
pub fn decode(tracee: Tracee, call: &SystemCall, view: &View) -> io::Result<Option<Call>> {
    let number = call.number as u32;
    let Some(convention) = call.convention() else {
        return Ok((number != u32::MAX).then_some(Call::Unfollowed("made system calls of another architecture")));
    };
    CALLS.get(convention, number).map(|shape| Arguments { tracee, call, convention, view }.read(shape)).transpose()
}

struct Arguments<'a> {
    view: &'a View,
    tracee: Tracee,
    call: &'a SystemCall,
    convention: Convention,
}

impl Arguments<'_> {
    fn read(&self, shape: Shape) -> io::Result<Call> {
        let args = &self.call.args;
        let look = |path, follow: Follow, rights| {
            Ok(Call::Look { path: self.path(path)?, follow: follow.given(args), rights })
        };
        Ok(match shape {
            Shape::Open { path, flags } => Call::Open { path: self.path(path)?, flags: args[flags] as i32 },
            Shape::OpenHow => Call::Open { path: self.path(at(0))?, flags: self.tracee.read_word(args[2])? as i32 },
            Shape::Creat => {
                Call::Open { path: self.path(cwd(0))?, flags: libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC }
            }
            Shape::Stat { flags } => return look(at(0), Follow::Unless(flags), 0),
            Shape::Look(path, follow) => return look(path, follow, 0),
            Shape::Access(path, follow) => return look(path, follow, args[path.path + 1] as u32 & 7),
            Shape::List => Call::List(self.descriptor(0)?, Some(args[1])),
            Shape::ListInOldForm => Call::List(self.descriptor(0)?, None),
            Shape::Execute(path) => Call::Execute(self.path(path)?),
            Shape::Alter(path, follow) => Call::Alter { path: self.path(path)?, follow: follow.given(args) },
            Shape::AlterOpenFile => Call::Alter { path: self.descriptor(0)?, follow: false },
            Shape::Create(path) => Call::Create(self.path(path)?),
            Shape::Remove(path) => Call::Remove(self.path(path)?),
            Shape::Rename(from, to) => Call::Rename { from: self.path(from)?, to: self.path(to)?, exchange: false },
            Shape::RenameWithFlags => {
                let exchange = args[4] as u32 & libc::RENAME_EXCHANGE != 0;
                Call::Rename { from: self.path(at(0))?, to: self.path(at(2))?, exchange }
            }
            Shape::Link(from, to, follow) => {
                Call::Link { from: self.path(from)?, to: self.path(to)?, follow: follow.given(args) }
            }
            Shape::Connect => Call::Connect(self.address(1)?),
            Shape::SendTo => Call::Connect(self.address(4)?),
            Shape::SendMessage => {
                // A message begins with a pointer to its address, and that address's length.
                let name = self.word(args[1], 0)?;
                match self.word(args[1], 1)? as u32 {
                    length if name != 0 && length != 0 => Call::Connect(self.address_at(name, length)?),
                    _ => Call::UseDescriptor(args[0] as i32),
                }
            }
            Shape::Bind => Call::Bind(self.address(1)?, self.descriptor(0)?),
            Shape::Listen => Call::Listen(self.descriptor(0)?),
            Shape::Accept => Call::Accept(self.descriptor(0)?),
            Shape::IoUring => Call::IoUring,
            Shape::Ptrace => Call::Ptrace,
            Shape::UseAffinity => Call::UseAffinity,
            Shape::SetAffinity => Call::SetAffinity,
            Shape::Unfollowed(what) => Call::Unfollowed(what),
            Shape::Read => Call::Read(args[0] as i32, vec![(args[1], args[2])]),
            Shape::ReadParts => {
                let word = |index: u64| self.word(args[1], index);
                let part = |index| Ok((word(2 * index)?, word(2 * index + 1)?));
                Call::Read(args[0] as i32, (0..args[2].min(1024)).map(part).collect::<io::Result<_>>()?)
            }
            Shape::UseDescriptor => Call::UseDescriptor(args[0] as i32),
        })
    }

    /// A pointer or a size, of an array at this address.
    fn word(&self, array: u64, index: u64) -> io::Result<u64> {
        let size = self.convention.word_size();
        Ok(self.tracee.read_word(array.wrapping_add(size * index))? & (u64::MAX >> (64 - 8 * size)))
    }

    fn descriptor(&self, argument: usize) -> io::Result<BString> {
        match self.call.args[argument] as i32 {
            libc::AT_FDCWD => self.view.link(self.tracee, "cwd"),
            fd => self.view.link(self.tracee, format_args!("fd/{fd}")),
        }
    }

    fn path(&self, place: PathArgs) -> io::Result<BString> {
        let name = match self.call.args[place.path] {
            0 => BString::default(),
            address => self.tracee.read_path(address)?,
        };
        self.locate(place.dir, name)
    }

    fn locate(&self, dir: Option<usize>, name: BString) -> io::Result<BString> {
        if name.starts_with(b"/") {
            return Ok(name);
        }
        let base = dir.map_or_else(|| self.view.link(self.tracee, "cwd"), |dir| self.descriptor(dir))?;
        Ok(if name.is_empty() { base } else { path::join(&base, name) })
    }

    fn address(&self, argument: usize) -> io::Result<Address> {
        self.address_at(self.call.args[argument], self.call.args[argument + 1] as u32)
    }

    fn address_at(&self, place: u64, length: u32) -> io::Result<Address> {
        Ok(match Address::parse(&self.tracee.read(place, length.min(128) as usize)?) {
            Address::Path(name) => Address::Path(self.locate(None, name)?),
            address => address,
        })
    }
}
