//! What a system call does and where its arguments are, whatever its number.

/// The arguments that hold a path and the folder to which it is relative.
#[derive(Clone, Copy)]
pub struct PathArgs {
    pub dir: Option<usize>,
    pub path: usize,
}

pub const fn cwd(path: usize) -> PathArgs {
    PathArgs { dir: None, path }
}

pub const fn at(dir: usize) -> PathArgs {
    PathArgs { dir: Some(dir), path: dir + 1 }
}

/// Whether a link at the end of the path is followed, or the argument whose flags say so.
#[derive(Clone, Copy)]
pub enum Follow {
    Always,
    Never,
    If(usize),
    Unless(usize),
}

impl Follow {
    pub fn given(self, args: &[u64; 6]) -> bool {
        match self {
            Self::Always => true,
            Self::Never => false,
            Self::If(flags) => args[flags] as i32 & libc::AT_SYMLINK_FOLLOW != 0,
            Self::Unless(flags) => args[flags] as i32 & libc::AT_SYMLINK_NOFOLLOW == 0,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Shape {
    Open {
        path: PathArgs,
        flags: usize,
    },
    OpenHow,
    Creat,
    Stat {
        flags: usize,
    },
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
    Bind,
    Listen,
    Accept,
    IoUring,
    Ptrace,
    /// Reads the CPUs that a thread may use, or passes them on to a new one.
    UseAffinity,
    SetAffinity,
    Unfollowed(&'static str),
    Read,
    ReadParts,
    UseDescriptor,
}
