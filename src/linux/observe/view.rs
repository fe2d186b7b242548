//! A file system as a command sees it: this machine's, or a sandbox's from outside.

use std::borrow::Cow;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bstr::BString;
use rustix::fs::{self, Access, AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{Errno, Result};

use crate::linux::sandbox::{Layout, Sandbox};
use crate::linux::tracer::Tracee;
use crate::model::path::{self, relative};
use crate::model::{Entry, Listed, ListedKind, Node, nanoseconds};

/// Paths given to it are absolute, and pass through no link.
pub struct View {
    root: OwnedFd,
    /// Where not all that the command sees lies below the root.
    layout: Option<Arc<Layout>>,
    /// Some process of the run has changed its root or its mounts.
    has_inner_views: AtomicBool,
}

/// What tells one state of a file from the next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Identity {
    pub inode: (u64, u64),
    pub size: u64,
    pub mtime: i64,
    pub ctime: i64,
    pub links: u64,
}

impl Identity {
    pub fn of(stat: &Stat) -> Self {
        Self {
            inode: (stat.st_dev, stat.st_ino),
            size: stat.st_size as u64,
            mtime: nanoseconds(stat.st_mtime, stat.st_mtime_nsec as i64),
            ctime: nanoseconds(stat.st_ctime, stat.st_ctime_nsec as i64),
            links: stat.st_nlink as _,
        }
    }

    /// The change time also moves when a file only gets another mode or name.
    pub fn same_but_for_ctime(&self, other: &Self) -> bool {
        (self.inode, self.size, self.mtime) == (other.inode, other.size, other.mtime)
    }
}

impl View {
    pub fn new(root: OwnedFd) -> Self {
        Self::of(root, None)
    }

    pub fn of(root: OwnedFd, layout: Option<Arc<Layout>>) -> Self {
        Self { root, layout, has_inner_views: false.into() }
    }

    pub fn note_inner_view(&self) {
        self.has_inner_views.store(!self.is_translated(), Ordering::Relaxed);
    }

    pub fn has_inner_views(&self) -> bool {
        self.has_inner_views.load(Ordering::Relaxed)
    }

    pub fn of_sandbox(sandbox: &Sandbox) -> std::io::Result<Self> {
        Ok(Self::of(sandbox.root.try_clone()?, sandbox.layout.clone()))
    }

    /// Whether the tracer stands in for the kernel in loading programs and listing folders.
    pub fn is_translated(&self) -> bool {
        self.layout.is_some()
    }

    /// For a call that starts from the root.
    fn locate<'a>(&self, path: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.layout {
            Some(layout) => Cow::Owned(layout.lent(path).unwrap_or_else(|| layout.locate(path)).into()),
            None => relative(path).into(),
        }
    }

    /// The target of one of a process's links in /proc, as that process would be told it.
    pub fn link(&self, tracee: Tracee, name: impl std::fmt::Display) -> std::io::Result<BString> {
        let target = tracee.link(name)?;
        if self.has_inner_views()
            && let Some(rest) = path::below(&target, &tracee.link("root")?)
        {
            return Ok(path::absolute(b"/", rest));
        }
        Ok(self.layout.as_ref().and_then(|layout| layout.seen_as(&target)).unwrap_or(target))
    }

    pub fn of_this_machine() -> Result<Self> {
        fs::open("/", OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty()).map(Self::new)
    }

    /// A regular file comes as an outline.
    pub fn entry(&self, path: &[u8]) -> Result<(Entry, Identity)> {
        let stat = match fs::statat(&self.root, &*self.locate(path), AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT | Errno::NOTDIR) => return Ok((Entry::absent(), Identity::default())),
            result => result?,
        };
        let identity = Identity::of(&stat);
        let node = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => Node::Outline(identity.size),
            FileType::Directory => Node::Dir,
            FileType::Symlink => Node::Link(fs::readlinkat(&self.root, &*self.locate(path), [])?.into_bytes().into()),
            FileType::Fifo => Node::Fifo,
            FileType::Socket => Node::Socket,
            _ => Node::Device,
        };
        Ok((Entry::new(node, stat.st_mode & 0o7777, identity.mtime), identity))
    }

    /// Never blocks, and never follows a link, which in a sandbox could lead out of it.
    pub fn open(&self, path: &[u8], flags: OFlags) -> Result<File> {
        let flags = flags | OFlags::CLOEXEC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        match fs::openat2(&self.root, &*self.locate(path), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            // Such a kernel is too old for namespaces.
            Err(Errno::NOSYS) => fs::openat(&self.root, &*self.locate(path), flags, Mode::empty()),
            result => result,
        }
        .map(File::from)
    }

    /// In the order in which the file system gives them.
    pub fn list(&self, dir: &[u8]) -> Result<Vec<Listed>> {
        let mut names = Vec::new();
        for found in Dir::new(self.open(dir, OFlags::DIRECTORY)?)? {
            let found = found?;
            let name = BString::from(found.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match found.file_type() {
                FileType::Unknown => {
                    let path = path::join(dir, &name);
                    let stat = fs::statat(&self.root, &*self.locate(&path), AtFlags::SYMLINK_NOFOLLOW);
                    stat.map_or(FileType::Unknown, |stat| FileType::from_raw_mode(stat.st_mode))
                }
                kind => kind,
            };
            let kind = match kind {
                FileType::RegularFile => ListedKind::File,
                FileType::Directory => ListedKind::Dir,
                FileType::Symlink => ListedKind::Link,
                _ => ListedKind::Other,
            };
            names.push(Listed(name, kind));
        }
        Ok(names)
    }

    /// Which of these rights (4 read, 2 write, 1 search or execute) this user is refused.
    pub fn refused(&self, path: &[u8], rights: u32) -> u32 {
        let is_refused = |right: &u32| {
            let access =
                fs::accessat(&self.root, &*self.locate(path), Access::from_bits_retain(*right as _), AtFlags::empty());
            matches!(access, Err(Errno::ACCESS | Errno::ROFS | Errno::PERM))
        };
        [4, 2, 1].into_iter().filter(|right| rights & right != 0).filter(is_refused).sum()
    }

    pub fn set_mode(&self, path: &[u8], mode: u32) -> Result<()> {
        fs::chmodat(&self.root, &*self.locate(path), Mode::from_bits_truncate(mode), AtFlags::empty())
    }
}
