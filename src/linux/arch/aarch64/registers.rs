//! The registers through which aarch64 makes a system call.
//!
//! `x0` is both the first argument and the result. The kernel keeps the number of the call that is under way apart from
//! `x8`, which stays as the program set it; and it restarts a call with its own copy of the first argument. In newer
//! kernels that copy follows the tracer's change, so a call that can block has to keep its first argument.

use std::io;

use crate::linux::arch::move_registers;

const GENERAL: usize = 1;
const CALL_NUMBER: usize = 0x404;
const NO_CALL: i32 = -1;
const ALWAYS_RESTARTED: i64 = -513;

#[derive(Clone, Copy)]
pub struct Registers {
    all: libc::user_regs_struct,
    /// A 32-bit program fills only a part of them.
    size: usize,
    /// Where it is to be changed.
    call: Option<i32>,
}

impl Registers {
    /// Of the `svc` instruction.
    pub const CALL_LENGTH: u64 = 4;
    /// The rules give a function nothing below the stack pointer, but Go keeps a word there.
    pub const RED_ZONE: u64 = 16;

    pub const KNOWS_LAST_CALL: bool = false;

    pub fn of(thread: i32) -> io::Result<Self> {
        let mut all = libc::user_regs_struct { regs: [0; 31], sp: 0, pc: 0, pstate: 0 };
        let size = transfer(libc::PTRACE_GETREGSET as _, thread, GENERAL, &mut all, usize::MAX)?;
        Ok(Self { all, size, call: None })
    }

    pub fn give_to(mut self, thread: i32) -> io::Result<()> {
        self.call.map_or(Ok(()), |number| set_number(thread, number))?;
        transfer(libc::PTRACE_SETREGSET as _, thread, GENERAL, &mut self.all, self.size).map(drop)
    }

    pub fn instruction(&self) -> u64 {
        self.all.pc
    }

    /// Otherwise it runs a 32-bit program.
    pub fn is_native(&self) -> bool {
        self.size == size_of_val(&self.all)
    }

    pub fn stack(&self) -> u64 {
        self.all.sp
    }

    /// In a function that has called no other: where it returns to.
    pub fn caller(&self, _read_word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        Some(self.all.regs[30])
    }

    /// At a signal, the first argument of the last call is lost.
    pub fn last_call(&self) -> Option<(u64, [u64; 6])> {
        None
    }

    /// Of the call that the next instruction would make.
    pub fn arguments(&self) -> [u64; 6] {
        std::array::from_fn(|index| self.all.regs[index])
    }

    pub fn result(&self) -> i64 {
        self.all.regs[0] as i64
    }

    pub fn set_result(&mut self, result: i64) {
        self.all.regs[0] = result as u64;
    }

    /// On the way into a call.
    pub fn set_call(&mut self, number: u64, args: [u64; 6]) {
        self.call = Some(number as i32);
        self.all.regs[..6].copy_from_slice(&args);
    }

    /// On the way out of a call that was changed. A program may count on its arguments being where it put them, and
    /// so does a call that is restarted.
    pub fn restore_call(&mut self, number: u64, args: [u64; 6]) {
        self.all.regs[1..6].copy_from_slice(&args[1..]);
        if self.result() == ALWAYS_RESTARTED {
            self.repeat(number, args);
        }
    }

    /// For the call that the next instruction makes.
    pub fn prepare(&mut self, number: u64, args: [u64; 6]) {
        self.set_call(NO_CALL as u64, args);
        self.all.regs[8] = number;
    }

    /// At an `exec`: for an `mmap` at no given address, and then an `execve` that only stops the thread. No filter of
    /// its own forbids that.
    pub fn prepare_mapping(&mut self, args: [u64; 6]) {
        self.all.regs[..6].copy_from_slice(&args);
        self.all.regs[8] = libc::SYS_mmap as u64;
    }

    /// At that stop: the result of the `mmap`.
    pub fn mapping(&self) -> i64 {
        self.result()
    }

    /// On the way into a call.
    pub fn skip(&mut self, result: i64) {
        self.call = Some(NO_CALL);
        self.set_result(result);
    }

    /// Takes a `repeat` back.
    pub fn conclude(&mut self, result: i64) {
        self.all.pc += Self::CALL_LENGTH;
        self.set_result(result);
    }

    /// On the way out of a call: its instruction runs once more, and makes this one.
    pub fn repeat(&mut self, number: u64, args: [u64; 6]) {
        self.all.pc -= Self::CALL_LENGTH;
        self.prepare(number, args);
    }
}

fn set_number(thread: i32, mut number: i32) -> io::Result<()> {
    transfer(libc::PTRACE_SETREGSET as _, thread, CALL_NUMBER, &mut number, usize::MAX).map(drop)
}

/// `numbers` has to hold nothing but integers. Returns how many of its bytes were moved.
fn transfer<T>(request: libc::c_long, thread: i32, set: usize, numbers: &mut T, most: usize) -> io::Result<usize> {
    let mut room = libc::iovec { iov_base: std::ptr::from_mut(numbers).cast(), iov_len: most.min(size_of::<T>()) };
    // SAFETY: the kernel keeps within the room.
    unsafe { move_registers(request, thread, set, &raw mut room) }.map(|()| room.iov_len)
}
