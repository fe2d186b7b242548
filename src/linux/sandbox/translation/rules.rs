//! What the translator does about each system call, and the seccomp program that follows from it.
//!
//! A call that is not listed names no path, peer or other process, unless it is newer than this list.

use std::sync::LazyLock;

use Rule::*;
use libc::*;

use super::alter::Change;
use super::ipc::Family;
use crate::linux::arch::{CallTable, Convention};
use crate::linux::process::Instruction;
use crate::linux::tracer::arguments::Follow::{self, *};
use crate::linux::tracer::arguments::{PathArgs, at, cwd};
use crate::linux::tracer::filter::{self, ALLOW, IF_ANY_BIT, IF_AT_LEAST, IF_EQUAL, RETURN, TRACE, if_among, low_half};

#[derive(Clone, Copy)]
pub enum Rule {
    Open(PathArgs),
    OpenHow,
    Creat,
    Look(PathArgs, Follow),
    /// With the argument that points at the result.
    Stat(PathArgs, Follow, usize),
    StatOpenFile,
    Access(PathArgs, Follow),
    ReadLink(PathArgs),
    WorkingFolder,
    List,
    Execute(PathArgs, Follow),
    Create(PathArgs),
    Remove(PathArgs),
    Rename(PathArgs, PathArgs),
    Link(PathArgs, PathArgs, Follow),
    Alter(PathArgs, Follow, Change),
    AlterOpenFile(Change),
    Socket,
    Bind,
    Listen,
    Connect,
    SendTo,
    SendMessage,
    SendMessages,
    SocketName,
    Kill,
    /// This argument is a process, or 0 for the caller.
    Process(usize),
    /// Likewise, where the first argument is this value.
    Priority(u64),
    OpenIpc(Family),
    UseIpc(Family),
    UserId,
    GroupId,
    AllIds,
    /// With the number of its arguments.
    SetIds(usize),
    HostName,
    IoUring,
    /// Reads the CPUs that a thread may use, or passes them on to a new one.
    UseAffinity,
    SetAffinity,
    NewTask,
    /// Fails, and the reader is told that the command did this.
    Unsupported(&'static str, i32),
    /// Fails as it would for want of rights, or on an older kernel.
    Fails(i32),
    /// Fails where this argument has any of these bits.
    FailsWithBits(usize, u32),
    /// Ends with this error number, or with none, where this argument is one of these.
    EndsWith(usize, &'static [i32], i32),
}

impl Rule {
    pub fn path_read(self) -> Option<PathArgs> {
        match self {
            Open(path) | Stat(path, ..) | Access(path, _) | ReadLink(path) => Some(path),
            _ => None,
        }
    }

    /// Whether it leaves the thread's CPUs out of it, unless it opens a file in /proc.
    pub fn is_about_files(self) -> bool {
        matches!(self, Open(_) | Look(..) | Stat(..) | StatOpenFile | Access(..) | ReadLink(_) | WorkingFolder | List)
            || matches!(self, Create(_) | Remove(_) | Rename(..) | Alter(..))
    }
}

const NEWEST_KNOWN: u32 = SYS_mseal as u32;
/// Calls have been added in the gap below 424, of which these are the kernel's own for probes.
const UNASSIGNED: std::ops::Range<u32> = 337..424;
const VIEW: Rule = Unsupported("changed its view of the file system", EPERM);
/// They change a file through a descriptor that is only open for reading: its flags, project, version, verity
/// and encryption, and whether a Btrfs volume is read-only.
const FILE_CONTROLS: &[i32] = &[
    0x4008_6602,
    0x4004_6602,
    0x401c_5820,
    0x4008_7602,
    0x4008_6604,
    0x4080_6685,
    0x800c_6613_u32 as i32,
    0x4008_941a,
];

pub static RULES: LazyLock<CallTable<Rule>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Rule)] = &[
    ("openat", Open(at(0))),
    ("newfstatat", Stat(at(0), Unless(3), 2)),
    ("statx", Stat(at(0), Unless(2), 4)),
    ("stat", Stat(cwd(0), Always, 1)),
    ("lstat", Stat(cwd(0), Never, 1)),
    ("fstat", StatOpenFile),
    ("open", Open(cwd(0))),
    ("openat2", OpenHow),
    ("creat", Creat),
    ("chdir statfs getxattr", Look(cwd(0), Always)),
    ("lgetxattr", Look(cwd(0), Never)),
    ("listxattr", Look(cwd(0), Always)),
    ("llistxattr", Look(cwd(0), Never)),
    ("inotify_add_watch", Look(cwd(1), Always)),
    ("access", Access(cwd(0), Always)),
    ("faccessat", Access(at(0), Always)),
    ("faccessat2", Access(at(0), Unless(3))),
    ("readlink", ReadLink(cwd(0))),
    ("readlinkat", ReadLink(at(0))),
    ("getcwd", WorkingFolder),
    ("getdents64", List),
    ("execve", Execute(cwd(0), Always)),
    ("execveat", Execute(at(0), Unless(4))),
    ("mkdir", Create(cwd(0))),
    ("mkdirat", Create(at(0))),
    ("mknod", Create(cwd(0))),
    ("mknodat", Create(at(0))),
    ("symlink", Create(cwd(1))),
    ("symlinkat", Create(at(1))),
    ("unlink", Remove(cwd(0))),
    ("unlinkat", Remove(at(0))),
    ("rmdir", Remove(cwd(0))),
    ("rename", Rename(cwd(0), cwd(1))),
    ("renameat renameat2", Rename(at(0), at(2))),
    ("link", Link(cwd(0), cwd(1), Never)),
    ("linkat", Link(at(0), at(2), If(4))),
    ("truncate", Alter(cwd(0), Always, Change::Size)),
    ("chmod", Alter(cwd(0), Always, Change::Mode)),
    ("fchmodat", Alter(at(0), Always, Change::Mode)),
    ("fchmodat2", Alter(at(0), Unless(3), Change::Mode)),
    ("fchmod", AlterOpenFile(Change::Mode)),
    ("chown", Alter(cwd(0), Always, Change::Owner)),
    ("lchown", Alter(cwd(0), Never, Change::Owner)),
    ("fchownat", Alter(at(0), Unless(4), Change::Owner)),
    ("fchown", AlterOpenFile(Change::Owner)),
    ("utime", Alter(cwd(0), Always, Change::Seconds)),
    ("utimes", Alter(cwd(0), Always, Change::Times(1000))),
    ("futimesat", Alter(at(0), Always, Change::Times(1000))),
    ("utimensat", Alter(at(0), Unless(3), Change::Times(1))),
    ("setxattr", Alter(cwd(0), Always, Change::SetAttribute)),
    ("lsetxattr", Alter(cwd(0), Never, Change::SetAttribute)),
    ("fsetxattr", AlterOpenFile(Change::SetAttribute)),
    ("removexattr", Alter(cwd(0), Always, Change::RemoveAttribute)),
    ("lremovexattr", Alter(cwd(0), Never, Change::RemoveAttribute)),
    ("fremovexattr", AlterOpenFile(Change::RemoveAttribute)),
    ("ioctl", EndsWith(1, FILE_CONTROLS, ENOTTY)),
    ("name_to_handle_at", Fails(EOPNOTSUPP)),
    ("open_by_handle_at fanotify_init fanotify_mark", Fails(EPERM)),
    ("uselib", Fails(ENOSYS)),
    ("acct swapon", Fails(EPERM)),
    ("swapoff quotactl quotactl_fd", Fails(EPERM)),
    ("mount umount2", VIEW),
    ("chroot pivot_root", VIEW),
    ("open_tree move_mount", VIEW),
    ("fsopen fsconfig", VIEW),
    ("fsmount fspick", VIEW),
    ("mount_setattr setns", VIEW),
    ("io_uring_setup", IoUring),
    ("io_uring_enter io_uring_register", Fails(ENOSYS)),
    ("socket socketpair", Socket),
    ("bind", Bind),
    ("listen", Listen),
    ("connect", Connect),
    ("sendto", SendTo),
    ("sendmsg", SendMessage),
    ("sendmmsg", SendMessages),
    ("getsockname getpeername", SocketName),
    ("kill", Kill),
    ("tkill tgkill", Process(0)),
    ("rt_sigqueueinfo rt_tgsigqueueinfo", Process(0)),
    ("pidfd_open prlimit64", Process(0)),
    ("sched_setaffinity", SetAffinity),
    ("sched_getaffinity fork vfork", UseAffinity),
    ("sched_setparam", Process(0)),
    ("sched_setscheduler sched_setattr", Process(0)),
    ("migrate_pages move_pages", Process(0)),
    ("process_vm_readv process_vm_writev", Process(0)),
    ("perf_event_open", Process(1)),
    ("setpriority", Priority(0)),
    ("ioprio_set", Priority(1)),
    ("ptrace", Unsupported("called ptrace", EPERM)),
    ("pidfd_getfd bpf syslog", Fails(EPERM)),
    ("add_key request_key keyctl", Fails(ENOSYS)),
    ("clone", NewTask),
    ("unshare", FailsWithBits(0, CLONE_NEWUSER as u32)),
    // Its flags are out of a filter's sight. C libraries go on to `clone`.
    ("clone3", Fails(ENOSYS)),
    // A listener could let calls through ahead of the tracer.
    ("seccomp", FailsWithBits(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)),
    // The tracer could no longer read the process.
    ("prctl", EndsWith(0, &[PR_SET_DUMPABLE], 0)),
    ("shmget", OpenIpc(Family::Memory)),
    ("shmat shmctl", UseIpc(Family::Memory)),
    ("semget", OpenIpc(Family::Semaphores)),
    ("semop semtimedop semctl", UseIpc(Family::Semaphores)),
    ("msgget", OpenIpc(Family::Messages)),
    ("msgsnd msgrcv msgctl", UseIpc(Family::Messages)),
    ("mq_open", Unsupported("opened a POSIX message queue", ENOSYS)),
    ("mq_unlink", Fails(ENOSYS)),
    ("getuid geteuid", UserId),
    ("getgid getegid", GroupId),
    ("getresuid getresgid", AllIds),
    ("setuid setgid", SetIds(1)),
    ("setreuid setregid", SetIds(2)),
    ("setresuid setresgid", SetIds(3)),
    ("uname", HostName),
];

/// The calls about ids wake the tracer only if the recorded user is another. What passes is left to `others`.
pub fn program(is_other_user: bool, others: &[Instruction]) -> Vec<Instruction> {
    let fail = |errno: i32| Instruction(RETURN, 0, 0, SECCOMP_RET_ERRNO | errno as u32);
    let unless_zero = |argument| vec![low_half(argument), Instruction(IF_EQUAL, 1, 0, 0), TRACE, ALLOW];
    let unless_bits = |argument, bits| vec![low_half(argument), Instruction(IF_ANY_BIT, 0, 1, bits), fail(EPERM)];
    let decide = |(number, rule)| {
        let decision = match rule {
            StatOpenFile | UserId | GroupId | AllIds | SetIds(_) if !is_other_user => return None,
            Fails(errno) => vec![fail(errno)],
            FailsWithBits(argument, bits) => unless_bits(argument, bits),
            NewTask => [unless_bits(0, (CLONE_UNTRACED | CLONE_NEWUSER) as u32), vec![TRACE]].concat(),
            EndsWith(argument, values, errno) => if_among(argument, values, &[fail(errno)]),
            Process(argument) => unless_zero(argument),
            SendTo => unless_zero(5),
            _ => vec![TRACE],
        };
        Some((number, decision))
    };
    let unless_newer = [
        Instruction(IF_AT_LEAST, 2, 0, NEWEST_KNOWN + 1),
        Instruction(IF_AT_LEAST, 2, 0, UNASSIGNED.end),
        Instruction(IF_AT_LEAST, 0, 1, UNASSIGNED.start),
        fail(ENOSYS),
    ];
    filter::assemble(
        &[Convention::NATIVE],
        |native| RULES.column(native).filter_map(&decide),
        &[&unless_newer, others].concat(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::RULES.assert_sound();
    }
}
