//! A thread under ptrace.

use std::io;
use std::os::unix::ffi::OsStringExt;

use bstr::{BString, ByteSlice};

use crate::run::signals::checked;

const PAGE: u64 = 4096;
const GET_SYSCALL_INFO: libc::c_long = 0x420e;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tracee(pub i32);

/// The kernel's `ptrace_syscall_info`.
#[derive(Default)]
#[repr(C)]
pub struct SystemCall {
    kind: u32,
    pub convention: u32,
    registers: [u64; 2],
    /// On the way out of the call, its result.
    pub number: u64,
    pub args: [u64; 6],
    filter_data: u64,
}

#[derive(Clone, Copy)]
pub enum Resume {
    Run,
    WithSignal(i32),
    UntilCallReturns,
    /// Stays stopped until it is sent SIGCONT.
    Listen,
}

impl Tracee {
    /// Its threads and children are traced too. They die if the tracer does, as they could open no file.
    pub fn seize(self) -> io::Result<()> {
        let options = libc::PTRACE_O_TRACESECCOMP
            | libc::PTRACE_O_TRACEFORK
            | libc::PTRACE_O_TRACEVFORK
            | libc::PTRACE_O_TRACECLONE
            | libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESYSGOOD
            | libc::PTRACE_O_EXITKILL;
        // SAFETY: this request takes no pointers.
        unsafe { self.request(libc::PTRACE_SEIZE as _, 0, options as usize) }
    }

    /// It may have been killed meanwhile, which the next wait reports.
    pub fn resume(self, how: Resume) {
        let (request, signal) = match how {
            Resume::Run => (libc::PTRACE_CONT, 0),
            Resume::WithSignal(signal) => (libc::PTRACE_CONT, signal),
            Resume::UntilCallReturns => (libc::PTRACE_SYSCALL, 0),
            Resume::Listen => (libc::PTRACE_LISTEN, 0),
        };
        // SAFETY: these requests take no pointers.
        let _ = unsafe { self.request(request as _, 0, signal as usize) };
    }

    pub fn system_call(self) -> io::Result<SystemCall> {
        let mut call = SystemCall::default();
        // SAFETY: the kernel writes at most the given size.
        unsafe { self.request(GET_SYSCALL_INFO, size_of::<SystemCall>(), &raw mut call as usize) }?;
        Ok(call)
    }

    /// Who sent the signal at which it has stopped: 0 for the kernel, as with Ctrl-C.
    pub fn signal_sender(self) -> io::Result<i32> {
        // SAFETY: zeroes are a valid siginfo, and the kernel writes exactly one.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            self.request(libc::PTRACE_GETSIGINFO as _, 0, &raw mut info as usize)?;
            Ok(info.si_pid())
        }
    }

    unsafe fn request(self, request: libc::c_long, address: usize, data: usize) -> io::Result<()> {
        // SAFETY: the caller's.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0 as libc::c_long, address, data) }).map(drop)
    }

    pub fn read(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0u8; length];
        let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: length };
        // SAFETY: only `bytes` is written in this process, within its length.
        let read = checked(unsafe { libc::process_vm_readv(self.0, &local, 1, &remote, 1, 0) })?;
        bytes.truncate(read as usize);
        Ok(bytes)
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let remote = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
        // SAFETY: in this process, `bytes` is only read.
        checked(unsafe { libc::process_vm_writev(self.0, &local, 1, &remote, 1, 0) }).map(drop)
    }

    pub fn read_word(self, address: u64) -> io::Result<u64> {
        let bytes = self.read(address, 8)?.try_into();
        bytes.map(u64::from_ne_bytes).map_err(|_| io::Error::from_raw_os_error(libc::EFAULT))
    }

    pub fn read_path(self, address: u64) -> io::Result<BString> {
        let mut path = Vec::new();
        while path.len() < libc::PATH_MAX as usize {
            // A read must not run on into a page that may be unmapped.
            let from = address.wrapping_add(path.len() as u64);
            let part = self.read(from, (PAGE - from % PAGE).min(512) as usize)?;
            let end = part.find_byte(0);
            path.extend_from_slice(&part[..end.unwrap_or(part.len())]);
            if end.is_some() {
                return Ok(path.into());
            }
        }
        Err(io::Error::from_raw_os_error(libc::ENAMETOOLONG))
    }

    /// The target of one of its links in /proc, such as `cwd` or `fd/3`.
    pub fn link(self, name: impl std::fmt::Display) -> io::Result<BString> {
        Ok(std::fs::read_link(format!("/proc/{}/{name}", self.0))?.into_os_string().into_vec().into())
    }

    pub fn name(self) -> String {
        let name = std::fs::read(format!("/proc/{}/comm", self.0)).unwrap_or_default();
        name.trim_end().to_str_lossy().into_owned()
    }
}
