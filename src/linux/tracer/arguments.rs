//! Where a system call has its paths, and whether it follows a link at their end.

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
