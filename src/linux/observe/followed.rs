//! The system calls that are observed, and the seccomp programs that follow from them.

use std::sync::LazyLock;

use Shape::*;

use super::ipc::Object;
use crate::linux::arch::{CallTable, Convention, stub};
use crate::linux::process::Instruction;
use crate::linux::tracer::arguments::Follow::{self, *};
use crate::linux::tracer::arguments::{PathArgs, at, cwd};
use crate::linux::tracer::filter::{self, ALLOW, IF_EQUAL, TRACE, low_half};

/// What a call does, and where its arguments are.
#[derive(Clone, Copy)]
pub enum Shape {
    Open {
        path: PathArgs,
        flags: usize,
    },
    OpenHow,
    Creat,
    Look(PathArgs, Follow),
    /// The rights asked for follow the path.
    Access(PathArgs, Follow),
    List,
    ListInOldForm,
    Execute(PathArgs),
    Alter(PathArgs, Follow),
    AlterOpenFile,
    Create(PathArgs),
    Remove(PathArgs),
    Rename(PathArgs, PathArgs),
    RenameWithFlags,
    Link(PathArgs, PathArgs, Follow),
    Connect,
    SendTo,
    SendMessage,
    SendMessages,
    Bind,
    Listen,
    Accept,
    Keyed(fn(i32) -> Object),
    OpenQueue,
    IoUring,
    Ptrace,
    /// Reads the CPUs that a thread may use, or passes them on to a new one.
    UseAffinity,
    SetAffinity,
    Mount,
    /// With a folder that has to be there.
    ChangeView(PathArgs),
    NewFileSystem,
    Unfollowed(&'static str),
    Read,
    ReadParts,
    UseDescriptor,
}

impl Shape {
    pub fn names_a_peer(self) -> bool {
        matches!(self, Connect | SendTo | SendMessage | SendMessages | Bind | Listen | Accept)
    }
}

pub static CALLS: LazyLock<CallTable<Shape>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Shape)] = &[
    ("openat", Open { path: at(0), flags: 2 }),
    ("open", Open { path: cwd(0), flags: 1 }),
    ("openat2", OpenHow),
    ("creat", Creat),
    ("newfstatat fstatat64", Look(at(0), Unless(3))),
    ("statx getxattrat listxattrat", Look(at(0), Unless(2))),
    ("file_getattr", Look(at(0), Unless(4))),
    ("open_tree open_tree_attr", Look(at(0), Unless(2))),
    ("fanotify_mark", Look(at(3), Always)),
    ("stat stat64 chdir statfs statfs64 getxattr listxattr", Look(cwd(0), Always)),
    ("lstat lstat64 readlink lgetxattr llistxattr", Look(cwd(0), Never)),
    ("readlinkat", Look(at(0), Never)),
    ("inotify_add_watch", Look(cwd(1), Always)),
    ("name_to_handle_at", Look(at(0), If(4))),
    ("access", Access(cwd(0), Always)),
    ("faccessat", Access(at(0), Always)),
    ("faccessat2", Access(at(0), Unless(3))),
    ("getdents64", List),
    ("getdents", ListInOldForm),
    ("execve", Execute(cwd(0))),
    ("execveat", Execute(at(0))),
    ("truncate truncate64 chmod chown chown32 setxattr removexattr utime utimes", Alter(cwd(0), Always)),
    ("lchown lchown32 lsetxattr lremovexattr", Alter(cwd(0), Never)),
    ("fchmodat futimesat", Alter(at(0), Always)),
    ("fchmodat2 utimensat utimensat_time64", Alter(at(0), Unless(3))),
    ("setxattrat removexattrat", Alter(at(0), Unless(2))),
    ("fchownat file_setattr", Alter(at(0), Unless(4))),
    ("fchmod", AlterOpenFile),
    ("mkdir mknod", Create(cwd(0))),
    ("mkdirat mknodat", Create(at(0))),
    ("symlink", Create(cwd(1))),
    ("symlinkat", Create(at(1))),
    ("unlink rmdir", Remove(cwd(0))),
    ("unlinkat", Remove(at(0))),
    ("rename", Rename(cwd(0), cwd(1))),
    ("renameat", Rename(at(0), at(2))),
    ("renameat2", RenameWithFlags),
    ("link", Link(cwd(0), cwd(1), Never)),
    ("linkat", Link(at(0), at(2), If(4))),
    ("connect", Connect),
    ("sendto", SendTo),
    ("sendmsg", SendMessage),
    ("sendmmsg", SendMessages),
    ("bind", Bind),
    ("listen", Listen),
    ("accept accept4", Accept),
    ("socketcall", Unfollowed("used sockets from a 32-bit program")),
    ("mount", Mount),
    ("chroot pivot_root", ChangeView(cwd(0))),
    ("move_mount", ChangeView(at(2))),
    ("fsopen", NewFileSystem),
    ("setns", Unfollowed("entered another namespace")),
    ("shmget", Keyed(Object::Memory)),
    ("semget", Keyed(Object::Semaphores)),
    ("msgget", Keyed(Object::Messages)),
    ("mq_open", OpenQueue),
    ("open_by_handle_at", Unfollowed("opened a file by handle")),
    ("io_uring_setup", IoUring),
    ("ptrace", Ptrace),
    ("clone clone3 fork vfork sched_getaffinity", UseAffinity),
    ("sched_setaffinity", SetAffinity),
    ("read", Read),
    ("readv", ReadParts),
    ("write writev dup dup2 dup3 pread64 pwrite64 sendfile sendfile64 recvfrom recvmsg splice", UseDescriptor),
];

/// Calls that are frequent, and so are followed only when the streams need it.
#[derive(Default)]
pub struct StreamCalls {
    /// Descriptors whose reads are followed.
    pub read: Vec<i32>,
    /// Descriptors whose other uses are followed.
    pub used: Vec<i32>,
}

/// More would make the program longer than the kernel allows.
pub const MOST_DESCRIPTORS: usize = 32;

/// What it lets through is left to `others`.
pub fn filter(streams: &StreamCalls, others: &[Instruction]) -> Vec<Instruction> {
    assemble(|shape| decision(shape, streams), others)
}

/// For a run that is not observed, but whose listings have to be put in order.
pub fn filter_of_listings(others: &[Instruction]) -> Vec<Instruction> {
    assemble(|shape| Vec::from_iter(matches!(shape, List).then_some(TRACE)), others)
}

fn assemble(decide: impl Fn(Shape) -> Vec<Instruction>, others: &[Instruction]) -> Vec<Instruction> {
    let decisions = |convention| CALLS.column(convention).map(|(number, shape)| (number, decide(shape)));
    filter::assemble(Convention::ALL, decisions, others)
}

fn decision(shape: Shape, streams: &StreamCalls) -> Vec<Instruction> {
    let on_descriptors = |numbers: &[i32]| filter::if_among(0, numbers, &[TRACE]);
    let unless_logged = || [filter::if_made_within(stub::STUB, stub::STUB_SIZE, ALLOW), vec![TRACE]].concat();
    match shape {
        Open { .. } | Look(..) | Access(..) | List => unless_logged(),
        SendMessage => [on_descriptors(&streams.used), unless_logged()].concat(),
        // Without an address, it goes to a peer that `connect` has named.
        SendTo => vec![low_half(5), Instruction(IF_EQUAL, 1, 0, 0), TRACE, ALLOW],
        Read | ReadParts => on_descriptors(&streams.read),
        UseDescriptor => on_descriptors(&streams.used),
        _ => vec![TRACE],
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
