//! A thread under ptrace.

use std::ffi::CString;
use std::io;
use std::os::unix::ffi::OsStringExt;

use bstr::{BString, ByteSlice};
use rustix::io::Errno;

use crate::linux::arch::registers::Registers;
use crate::linux::arch::{CallTable, Convention, FOREIGN_NUMBERS};
use crate::linux::process::signals::{self, checked};

/// The smallest that any machine has.
pub const PAGE: u64 = 4096;
const GET_SYSCALL_INFO: libc::c_long = 0x420e;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tracee(pub i32);

/// The kernel's `ptrace_syscall_info`.
#[derive(Default)]
#[repr(C)]
pub struct SystemCall {
    kind: u32,
    convention: u32,
    instruction: u64,
    pub stack: u64,
    /// On the way out of the call, its result.
    pub number: u64,
    pub args: [u64; 6],
    filter_data: u64,
}

impl SystemCall {
    /// A native one.
    pub fn of(number: u64, args: [u64; 6]) -> Self {
        Self { convention: Convention::NATIVE.id(), number, args, ..Self::default() }
    }

    /// Its row, if it is native.
    pub fn native<T: Copy>(&self, table: &CallTable<T>) -> Option<T> {
        table.get(self.convention().filter(|convention| *convention == Convention::NATIVE)?, self.number as u32)
    }

    pub fn is_native(&self, number: i64) -> bool {
        self.convention() == Some(Convention::NATIVE) && self.number == number as u64
    }

    /// The address of the instruction that makes it.
    pub fn instruction(&self) -> u64 {
        self.instruction.wrapping_sub(Registers::CALL_LENGTH)
    }

    /// `None` for one that evarc does not know.
    pub fn convention(&self) -> Option<Convention> {
        let known = Convention::ALL.iter().copied().find(|known| known.id() == self.convention);
        known.filter(|_| (self.number as u32) < FOREIGN_NUMBERS)
    }

    /// `None` on the way in.
    pub fn result(&self) -> Option<i64> {
        const ON_THE_WAY_OUT: u8 = 2;
        (self.kind as u8 == ON_THE_WAY_OUT).then_some(self.number as i64)
    }
}

/// One of the facts that the kernel tells a new program.
pub struct Auxiliary {
    pub address: u64,
    pub key: u64,
    pub value: u64,
}

#[derive(Clone, Copy)]
pub enum Resume {
    Run,
    /// The same, for a call that has nothing to do with the CPUs that the thread may use.
    RunNearby,
    /// The same, for a call that was only meant for this handler, and that no later one sees.
    Answered,
    /// The same, for a call that sets them.
    RunPinned,
    WithSignal(i32),
    UntilCallReturns,
    /// The same, for a call that has nothing to do with the CPUs that the thread may use.
    NearbyUntilCallReturns,
    /// The same, for a call that the tracer has put in place of the thread's own, which no later handler sees yet.
    Borrowed,
    /// Until a call begins or returns.
    StepWithSignal(i32),
    /// Stays stopped until the handler resumes it.
    Later,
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

    /// Stops it once, to learn whether this kernel tells a tracer about calls.
    pub fn try_asking(self) -> io::Result<()> {
        // SAFETY: this request takes no pointers.
        unsafe { self.request(libc::PTRACE_INTERRUPT as _, 0, 0) }?;
        let stop =
            signals::wait(self.0, libc::__WALL)?.map(|waited| (waited.status >> 16, libc::WSTOPSIG(waited.status)));
        let answer = self.system_call().map(drop);
        self.resume(match stop {
            Some((0, signal)) => Resume::WithSignal(signal),
            Some((_, libc::SIGTRAP)) | None => Resume::Run,
            Some(_) => Resume::Listen,
        });
        answer
    }

    /// It may have been killed meanwhile, which the next wait reports.
    pub fn resume(self, how: Resume) {
        let (request, signal) = match how {
            Resume::Run | Resume::RunNearby | Resume::Answered | Resume::RunPinned => (libc::PTRACE_CONT, 0),
            Resume::WithSignal(signal) => (libc::PTRACE_CONT, signal),
            Resume::UntilCallReturns | Resume::NearbyUntilCallReturns | Resume::Borrowed => (libc::PTRACE_SYSCALL, 0),
            Resume::StepWithSignal(signal) => (libc::PTRACE_SYSCALL, signal),
            Resume::Later => return,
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

    pub fn registers(self) -> io::Result<Registers> {
        Registers::of(self.0)
    }

    pub fn set_registers(self, registers: &Registers) -> io::Result<()> {
        registers.give_to(self.0)
    }

    pub fn change_registers(self, change: impl FnOnce(&mut Registers)) -> io::Result<()> {
        let mut registers = self.registers()?;
        change(&mut registers);
        self.set_registers(&registers)
    }

    /// Also where the memory is not writable.
    pub fn write_code(self, address: u64, word: u64) -> io::Result<()> {
        // SAFETY: the address is not this process's.
        unsafe { self.request(libc::PTRACE_POKETEXT as _, address as usize, word as usize) }
    }

    /// Through it a tracer may write to code, and the processor's cache of instructions learns of that.
    pub fn memory(self) -> io::Result<std::fs::File> {
        std::fs::File::options().write(true).open(format!("/proc/{}/mem", self.0))
    }

    /// Its lines of /proc/PID/maps, each with its addresses.
    pub fn mappings(self) -> Vec<(std::ops::Range<u64>, BString)> {
        let maps = std::fs::read(format!("/proc/{}/maps", self.0)).unwrap_or_default();
        let parsed = maps.lines().filter_map(|line| {
            let mut ends = line.split(|byte| b"- ".contains(byte));
            let mut end = || u64::from_str_radix(ends.next()?.to_str().ok()?, 16).ok();
            Some((end()?..end()?, line.into()))
        });
        parsed.collect()
    }

    /// The child that it has just made, or the id that it had before its `exec`.
    pub fn event_subject(self) -> io::Result<Self> {
        let mut id = 0u64;
        // SAFETY: the kernel writes one word.
        unsafe { self.request(libc::PTRACE_GETEVENTMSG as _, 0, &raw mut id as usize) }?;
        Ok(Self(id as i32))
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

    /// Puts a few bytes where its own code keeps nothing, for the call that it makes next. Returns their address.
    pub fn put_below(self, stack: u64, bytes: &[u8]) -> io::Result<u64> {
        let address = stack.wrapping_sub(Registers::RED_ZONE + bytes.len() as u64) & !7;
        self.write(address, bytes).map(|()| address)
    }

    /// Makes its `stat` or `statx` for it, of this file. `result` is the argument that points at the room for the answer.
    pub fn stat_for(self, number: u64, args: [u64; 6], result: usize, fd: i32, path: &[u8]) -> rustix::io::Result<()> {
        let (path, mut own) = (CString::new(path).map_err(|_| Errno::INVAL)?, args);
        let size =
            if number as i64 == libc::SYS_statx { size_of::<rustix::fs::Statx>() } else { size_of::<libc::stat>() };
        let mut answer = vec![0u8; size];
        // `stat` and `lstat` have nothing but the path before the answer.
        match result {
            1 => own[0] = path.as_ptr() as u64,
            _ => (own[0], own[1]) = (fd as u64, path.as_ptr() as u64),
        }
        own[result] = answer.as_mut_ptr() as u64;
        // SAFETY: the only pointers that these calls take are to the path, and to room for the answer.
        let done = checked(unsafe { libc::syscall(number as i64, own[0], own[1], own[2], own[3], own[4]) });
        done.map_err(|error| Errno::from_io_error(&error).unwrap_or(Errno::IO))?;
        self.write(args[result], &answer).map_err(|_| Errno::FAULT)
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

    /// The words up to one that is zero.
    pub fn read_list(self, address: u64) -> io::Result<Vec<u64>> {
        const LONGEST: usize = 1 << 20;
        let mut list = Vec::new();
        while list.len() < LONGEST {
            let from = address.wrapping_add(8 * list.len() as u64);
            let part = self.read(from, (PAGE - from % PAGE).max(8) as usize)?;
            let words = part.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
            let (before, count) = (list.len(), words.len());
            list.extend(words.take_while(|word| *word != 0));
            if list.len() < before + count.max(1) {
                return Ok(list);
            }
        }
        Err(io::Error::from_raw_os_error(libc::E2BIG))
    }

    /// It follows the arguments and the variables on a new `stack`.
    pub fn auxiliary_vector(self, stack: u64) -> io::Result<Vec<Auxiliary>> {
        const LONGEST: usize = 512;
        let variables = stack + 8 * (self.read_word(stack)? + 2);
        let start = variables + 8 * (self.read_list(variables)?.len() as u64 + 1);
        let words =
            Vec::from_iter(self.read(start, LONGEST)?.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)));
        let entries = (start..).step_by(16).zip(words.as_chunks().0);
        let entries = entries.map(|(address, &[key, value])| Auxiliary { address, key, value });
        Ok(entries.take_while(|entry| entry.key != libc::AT_NULL).collect())
    }

    /// A number from one of its tables in /proc, such as `status`.
    pub fn fact(self, table: impl std::fmt::Display, label: &str) -> Option<i64> {
        let table = std::fs::read(format!("/proc/{}/{table}", self.0)).ok()?;
        let value = table.lines().find_map(|line| line.strip_prefix(label.as_bytes())?.strip_prefix(b":"))?;
        value.trim().to_str().ok()?.parse().ok()
    }

    /// The id of the process of which it is a thread.
    pub fn process(self) -> i32 {
        self.fact("status", "Tgid").unwrap_or(0) as i32
    }

    pub fn parent(self) -> i32 {
        self.fact("status", "PPid").unwrap_or(0) as i32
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
