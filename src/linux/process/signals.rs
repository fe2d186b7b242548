//! Signals, forks and waits by raw number: the typed wrappers leave out real-time signals.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

use crate::model::Exit;

/// Those whose handling can be changed.
pub fn all() -> impl Iterator<Item = i32> {
    (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX()).filter(|signal| ![libc::SIGKILL, libc::SIGSTOP].contains(signal))
}

pub struct SignalSet(libc::sigset_t);

impl SignalSet {
    pub fn of(signals: impl IntoIterator<Item = i32>) -> Self {
        let mut set = MaybeUninit::uninit();
        // SAFETY: sigemptyset initialises the set, and sigaddset refuses numbers out of range.
        unsafe {
            libc::sigemptyset(set.as_mut_ptr());
            for signal in signals {
                libc::sigaddset(set.as_mut_ptr(), signal);
            }
            Self(set.assume_init())
        }
    }

    /// Blocks these signals in this thread, and no others.
    pub fn block_only(&self) {
        // SAFETY: the set is initialised.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, null_mut()) };
    }

    /// Takes one of these signals if it is pending, and returns it with its sender.
    pub fn take_pending(&self) -> Option<(i32, i32)> {
        let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: all three pointers are to initialised values; zeroes are a valid siginfo.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigtimedwait(&self.0, &mut info, &now);
            (signal > 0).then(|| (signal, info.si_pid()))
        }
    }

    /// A descriptor that is readable while one of these signals is pending.
    pub fn watch(&self) -> io::Result<OwnedFd> {
        // SAFETY: the set is initialised, and nothing else owns the new descriptor.
        unsafe { Ok(OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &self.0, libc::SFD_CLOEXEC))?)) }
    }
}

pub fn is_pending(signal: i32) -> bool {
    let mut pending = SignalSet::of([]);
    // SAFETY: the set is initialised, and only it is written.
    unsafe { libc::sigpending(&mut pending.0) == 0 && libc::sigismember(&pending.0, signal) == 1 }
}

pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action, sigaction only fills in the old one; zeroes are a valid value.
    unsafe {
        libc::sigaction(signal, null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

pub fn set_ignored(signal: i32, ignored: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(signal, if ignored { libc::SIG_IGN } else { libc::SIG_DFL }) };
}

/// glibc's posix_spawn leaves the signals that it reserves ignored, and its sigaction will not touch them.
pub fn reset_reserved() {
    let default_action = [0u64; 4];
    for signal in 32..libc::SIGRTMIN() {
        // SAFETY: zeroes are the kernel's form of the default action, and its signal sets have eight bytes.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, &default_action, 0, 8) };
    }
}

/// A process that has already ended is no failure here.
pub fn send(pid: i32, signal: i32) {
    // SAFETY: kill touches no memory.
    unsafe { libc::kill(pid, signal) };
}

/// The child's id in the parent, `None` in the child.
///
/// # Safety
/// The process must have one thread only.
pub unsafe fn fork() -> io::Result<Option<i32>> {
    // SAFETY: the caller's.
    Ok(Some(checked(unsafe { libc::fork() })?).filter(|pid| *pid != 0))
}

/// Ends a forked process without running its parent's exit handlers.
pub fn exit_at_once(code: i32) -> ! {
    // SAFETY: _exit has no preconditions.
    unsafe { libc::_exit(code) }
}

pub struct Waited {
    pub pid: i32,
    pub status: i32,
    pub usage: libc::rusage,
}

impl Waited {
    pub fn exit(&self) -> Option<Exit> {
        if libc::WIFEXITED(self.status) {
            Some(Exit::Code(libc::WEXITSTATUS(self.status)))
        } else {
            libc::WIFSIGNALED(self.status).then(|| Exit::Signal(libc::WTERMSIG(self.status)))
        }
    }
}

/// `None` if `WNOHANG` finds nothing; an error if there is no such child.
pub fn wait(pid: i32, options: i32) -> io::Result<Option<Waited>> {
    let (mut status, mut usage) = (0, MaybeUninit::<libc::rusage>::zeroed());
    loop {
        // SAFETY: both pointers are to writable values, and zeroes are a valid rusage.
        match checked(unsafe { libc::wait4(pid, &mut status, options, usage.as_mut_ptr()) }) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) => return Ok(None),
            // SAFETY: as above.
            result => return Ok(Some(Waited { pid: result?, status, usage: unsafe { usage.assume_init() } })),
        }
    }
}

/// Turns the C convention for failure into a result.
pub fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}
