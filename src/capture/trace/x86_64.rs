//! The system calls that capture follows, for x86-64 and its 32-bit children.

use super::shape::{Follow::*, Shape, Shape::*, at, cwd};

/// The kernel's names for the two calling conventions, in the order of the numbers below.
pub const CONVENTIONS: [u32; 2] = [0xc000_003e, 0x4000_0003];
/// Call numbers from here up belong to x32, which is not followed.
pub const FOREIGN_NUMBERS: u32 = 0x4000_0000;

const NONE: u32 = u32::MAX;

#[rustfmt::skip]
pub const CALLS: &[([u32; 2], Shape)] = &[
    ([257, 295], Open { path: at(0), flags: 2 }),
    ([2, 5], Open { path: cwd(0), flags: 1 }),
    ([437, 437], OpenHow),
    ([85, 8], Creat),
    ([262, 300], Stat { flags: 3 }),
    ([332, 383], Stat { flags: 2 }),
    ([4, 195], Look(cwd(0), Always)),      // stat
    ([NONE, 106], Look(cwd(0), Always)),
    ([6, 196], Look(cwd(0), Never)),       // lstat
    ([NONE, 107], Look(cwd(0), Never)),
    ([89, 85], Look(cwd(0), Never)),       // readlink
    ([267, 305], Look(at(0), Never)),
    ([80, 12], Look(cwd(0), Always)),      // chdir
    ([137, 99], Look(cwd(0), Always)),     // statfs
    ([NONE, 268], Look(cwd(0), Always)),
    ([191, 229], Look(cwd(0), Always)),    // getxattr
    ([192, 230], Look(cwd(0), Never)),
    ([194, 232], Look(cwd(0), Always)),    // listxattr
    ([195, 233], Look(cwd(0), Never)),
    ([254, 292], Look(cwd(1), Always)),    // inotify_add_watch
    ([303, 341], Look(at(0), If(4))),      // name_to_handle_at
    ([21, 33], Access(cwd(0), Always)),
    ([269, 307], Access(at(0), Always)),
    ([439, 439], Access(at(0), Unless(3))),
    ([217, 220], List),
    ([78, 141], ListInOldForm),
    ([59, 11], Execute(cwd(0))),
    ([322, 358], Execute(at(0))),
    ([76, 92], Alter(cwd(0), Always)),     // truncate
    ([NONE, 193], Alter(cwd(0), Always)),
    ([90, 15], Alter(cwd(0), Always)),     // chmod
    ([268, 306], Alter(at(0), Always)),
    ([452, 452], Alter(at(0), Unless(3))),
    ([92, 212], Alter(cwd(0), Always)),    // chown
    ([94, 198], Alter(cwd(0), Never)),
    ([260, 298], Alter(at(0), Unless(4))),
    ([188, 226], Alter(cwd(0), Always)),   // setxattr
    ([189, 227], Alter(cwd(0), Never)),
    ([132, 30], Alter(cwd(0), Always)),    // utime
    ([235, 271], Alter(cwd(0), Always)),
    ([261, 299], Alter(at(0), Always)),
    ([280, 320], Alter(at(0), Unless(3))),
    ([NONE, 412], Alter(at(0), Unless(3))),
    ([91, 94], AlterOpenFile),             // fchmod
    ([83, 39], Create(cwd(0))),            // mkdir
    ([258, 296], Create(at(0))),
    ([133, 14], Create(cwd(0))),           // mknod
    ([259, 297], Create(at(0))),
    ([88, 83], Create(cwd(1))),            // symlink
    ([266, 304], Create(at(1))),
    ([87, 10], Remove(cwd(0))),            // unlink
    ([263, 301], Remove(at(0))),
    ([84, 40], Remove(cwd(0))),            // rmdir
    ([82, 38], Rename(cwd(0), cwd(1))),
    ([264, 302], Rename(at(0), at(2))),
    ([316, 353], RenameWithFlags),
    ([86, 9], Link(cwd(0), cwd(1), Never)),
    ([265, 303], Link(at(0), at(2), If(4))),
    ([42, 362], Connect),
    ([44, 369], SendTo),
    ([46, 370], SendMessage),
    ([307, 345], SendMessage),             // sendmmsg
    ([49, 361], Bind),
    ([50, 363], Listen),
    ([43, NONE], Accept),
    ([288, 364], Accept),
    ([NONE, 102], Unfollowed("used sockets from a 32-bit program")),
    ([165, 21], Unfollowed("changed its view of the file system")),   // mount
    ([429, 429], Unfollowed("changed its view of the file system")),  // move_mount
    ([161, 61], Unfollowed("changed its view of the file system")),   // chroot
    ([155, 217], Unfollowed("changed its view of the file system")),  // pivot_root
    ([304, 342], Unfollowed("opened a file by handle")),
    ([425, 425], IoUring),
    ([101, 26], Ptrace),
    ([56, 120], UseAffinity),              // clone
    ([435, 435], UseAffinity),
    ([57, 2], UseAffinity),                // fork
    ([58, 190], UseAffinity),
    ([204, 242], UseAffinity),             // sched_getaffinity
    ([203, 241], SetAffinity),
    ([0, 3], Read),
    ([19, NONE], ReadParts),
    ([1, 4], UseDescriptor),               // write
    ([20, 146], UseDescriptor),            // writev
    ([33, 63], UseDescriptor),             // dup2
    ([292, 330], UseDescriptor),           // dup3
    ([32, 41], UseDescriptor),             // dup
    ([17, 180], UseDescriptor),            // pread
    ([18, 181], UseDescriptor),            // pwrite
    ([40, 239], UseDescriptor),            // sendfile
    ([45, 371], UseDescriptor),            // recvfrom
    ([47, 372], UseDescriptor),            // recvmsg
    ([275, 313], UseDescriptor),           // splice
];
