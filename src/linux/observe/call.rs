//! Reads a system call out of a stopped thread.

use std::io;

use bstr::BString;

use super::followed::{CALLS, Shape};
use super::ipc::Object;
use super::view::View;
use crate::linux::arch::Convention;
use crate::linux::tracer::arguments::{Follow, PathArgs, at, cwd};
use crate::linux::tracer::ring::Logged;
use crate::linux::tracer::{Address, Resume, Socket, SystemCall, Tracee, libuv};
use crate::model::path;

/// A call that is about to be made. Paths are absolute, but not yet resolved.
pub enum Call {
    Open {
        path: BString,
        flags: i32,
        /// The folder that stands for the root, if that is another.
        root: Option<BString>,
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
    Connect(Vec<Address>),
    Bind(Address, Socket),
    Listen(Socket),
    Accept(Socket),
    Ipc(Object),
    IoUring(Option<libuv::Ring>),
    Ptrace,
    UseAffinity,
    SetAffinity,
    /// A new root or mount, with the paths that it needs.
    ChangeView(Vec<BString>),
    Unfollowed(&'static str),
    /// From a descriptor into the buffers at these addresses, of these lengths.
    Read(i32, Vec<(u64, u64)>),
    UseDescriptor(i32),
    /// It uses nothing that has not been seen already.
    Nothing,
}

impl Call {
    /// Only a call on a file leaves the thread's CPUs out of it, and not if the file is in /proc, which tells of them.
    pub fn resumption(&self) -> Resume {
        match self {
            Self::Open { path, .. } if path::has_component(path, &["proc"]) => Resume::Run,
            Self::Open { .. } | Self::Look { .. } | Self::List(..) => Resume::RunNearby,
            Self::Alter { .. } | Self::Create(_) | Self::Remove(_) | Self::Nothing => Resume::RunNearby,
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
    let arguments = Arguments { tracee, call, convention, view, logged: None };
    CALLS.get(convention, number).map(|shape| arguments.read(shape)).transpose()
}

pub fn decode_logged(Logged { tracee, call, path }: &Logged, view: &View) -> Option<Call> {
    Arguments { tracee: *tracee, call, convention: Convention::NATIVE, view, logged: Some(path) }
        .read(shape_of(call)?)
        .ok()
}

struct Arguments<'a> {
    view: &'a View,
    tracee: Tracee,
    call: &'a SystemCall,
    convention: Convention,
    /// The call's one path, if it went by the ring.
    logged: Option<&'a BString>,
}

impl Arguments<'_> {
    fn read(&self, shape: Shape) -> io::Result<Call> {
        let args = &self.call.args;
        let look = |path, follow: Follow, rights| {
            let name = self.name(path)?;
            // As in fstat.
            if name.is_empty() {
                return Ok(Call::Nothing);
            }
            Ok(Call::Look { path: self.locate(path.dir, name)?, follow: follow.given(args), rights })
        };
        let open = |path, flags| Ok(Call::Open { path: self.path(path)?, flags, root: None });
        Ok(match shape {
            Shape::Open { path, flags } => return open(path, args[flags] as i32),
            Shape::OpenHow => {
                let [flags, limits] = [0, 16].map(|offset| self.tracee.read_word(args[2].wrapping_add(offset)));
                if limits? & libc::RESOLVE_IN_ROOT == 0 {
                    return open(at(0), flags? as i32);
                }
                Call::Open {
                    path: path::join(b"/", self.name(at(0))?),
                    flags: flags? as i32,
                    root: Some(self.descriptor(0)?),
                }
            }
            Shape::Creat => return open(cwd(0), libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC),
            Shape::Look(path, follow) => return look(path, follow, 0),
            Shape::Access(path, follow) => return look(path, follow, args[path.path + 1] as u32 & 7),
            Shape::List => Call::List(self.logged.cloned().map_or_else(|| self.descriptor(0), Ok)?, Some(args[1])),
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
            Shape::Connect => Call::Connect(vec![self.address(1)?]),
            Shape::SendTo => Call::Connect(vec![self.address(4)?]),
            Shape::SendMessage => self.messages(1)?,
            Shape::SendMessages => self.messages(u64::from(args[2] as u32).min(libc::UIO_MAXIOV as u64))?,
            Shape::Bind => Call::Bind(self.address(1)?, self.descriptor(0)?),
            Shape::Listen => Call::Listen(self.descriptor(0)?),
            Shape::Accept => Call::Accept(self.descriptor(0)?),
            Shape::Keyed(object) => Call::Ipc(object(args[0] as i32)),
            Shape::OpenQueue => Call::Ipc(Object::Queue(self.tracee.read_path(args[0])?)),
            Shape::IoUring => Call::IoUring(libuv::ring(self.tracee, self.call)),
            Shape::Mount if args[3] & (libc::MS_BIND | libc::MS_MOVE) != 0 && args[0] != 0 => {
                Call::ChangeView(vec![self.path(cwd(0))?, self.path(cwd(1))?])
            }
            Shape::Mount | Shape::NewFileSystem if self.mounts_other_files(shape)? => {
                Call::Unfollowed("mounted an overlay or a file system of its own")
            }
            Shape::Mount => Call::ChangeView(vec![self.path(cwd(1))?]),
            Shape::NewFileSystem => Call::ChangeView(Vec::new()),
            Shape::ChangeView(path) => Call::ChangeView(vec![self.path(path)?]),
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

    /// Whether the new file system shows files that come from elsewhere.
    fn mounts_other_files(&self, shape: Shape) -> io::Result<bool> {
        let kind = self.name(cwd(if matches!(shape, Shape::Mount) { 2 } else { 0 }))?;
        Ok(!["", "none", "tmpfs", "ramfs", "proc", "sysfs", "devpts", "mqueue", "cgroup2"].iter().any(|it| kind == *it))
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

    /// Each has eight words, and begins with a pointer to its address and that address's length.
    fn messages(&self, count: u64) -> io::Result<Call> {
        let [fd, first, ..] = self.call.args;
        let mut addresses = Vec::new();
        for start in (0..count).map(|index| 8 * index) {
            let (name, length) = (self.word(first, start)?, self.word(first, start + 1)? as u32);
            addresses.extend((name != 0 && length != 0).then(|| self.address_at(name, length)).transpose()?);
        }
        Ok(if addresses.is_empty() { Call::UseDescriptor(fd as i32) } else { Call::Connect(addresses) })
    }

    fn name(&self, place: PathArgs) -> io::Result<BString> {
        match (self.logged, self.call.args[place.path]) {
            (Some(path), _) => Ok(path.clone()),
            (None, 0) => Ok(BString::default()),
            (None, address) => self.tracee.read_path(address),
        }
    }

    fn path(&self, place: PathArgs) -> io::Result<BString> {
        self.locate(place.dir, self.name(place)?)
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
