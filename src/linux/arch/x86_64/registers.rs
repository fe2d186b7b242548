//! The registers through which x86-64 makes a system call.

use std::io;

use crate::linux::arch::move_registers;

const NO_CALL: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct Registers(libc::user_regs_struct);

impl Registers {
    /// Of the `syscall` instruction.
    pub const CALL_LENGTH: u64 = 2;
    /// The bytes below the stack pointer that a function may use.
    pub const RED_ZONE: u64 = 128;

    pub const KNOWS_LAST_CALL: bool = true;

    pub fn of(thread: i32) -> io::Result<Self> {
        // SAFETY: zeroes are valid registers, and the kernel writes exactly one set.
        unsafe {
            let mut registers = Self(std::mem::zeroed());
            move_registers(libc::PTRACE_GETREGS as _, thread, 0, &raw mut registers.0).map(|()| registers)
        }
    }

    pub fn give_to(mut self, thread: i32) -> io::Result<()> {
        // SAFETY: the kernel reads exactly one set.
        unsafe { move_registers(libc::PTRACE_SETREGS as _, thread, 0, &raw mut self.0) }
    }

    pub fn instruction(&self) -> u64 {
        self.0.rip
    }

    pub fn jump(&mut self, address: u64) {
        self.0.rip = address;
    }

    /// As it enters the ring's stub: the `syscall` instruction for which it does so.
    pub fn patched_call(&self) -> u64 {
        self.0.rcx
    }

    /// Otherwise it runs a 32-bit program.
    pub fn is_native(&self) -> bool {
        const NATIVE_SEGMENT: u64 = 0x33;
        self.0.cs == NATIVE_SEGMENT
    }

    pub fn stack(&self) -> u64 {
        self.0.rsp
    }

    pub fn set_stack(&mut self, stack: u64) {
        self.0.rsp = stack;
    }

    /// In a function that has put nothing on the stack: where it returns to.
    pub fn caller(&self, read_word: impl Fn(u64) -> Option<u64>) -> Option<u64> {
        read_word(self.0.rsp)
    }

    /// At a signal: the number and the arguments of the call from which the thread has just returned.
    pub fn last_call(&self) -> Option<(u64, [u64; 6])> {
        (self.0.orig_rax != NO_CALL).then(|| (self.0.orig_rax, self.arguments()))
    }

    /// Of the call that the next instruction would make.
    pub fn arguments(&self) -> [u64; 6] {
        let all = &self.0;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9]
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    /// On the way into a call.
    pub fn set_call(&mut self, number: u64, args: [u64; 6]) {
        let all = &mut self.0;
        all.orig_rax = number;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9] = args;
    }

    /// On the way out of a call that was changed. A program may count on its arguments being where it put them, and
    /// so does a call that is restarted.
    pub fn restore_call(&mut self, number: u64, args: [u64; 6]) {
        self.set_call(number, args);
    }

    /// For the call that the next instruction makes.
    pub fn prepare(&mut self, number: u64, args: [u64; 6]) {
        self.set_call(NO_CALL, args);
        self.0.rax = number;
    }

    /// At an `exec`: for an `mmap`, and then an `execve` that only stops the thread. No filter of its own forbids that.
    pub fn prepare_mapping(&mut self, args: [u64; 6]) {
        self.set_call(self.0.orig_rax, args);
        self.0.rbx = libc::SYS_execve as u64;
    }

    /// At that stop: the result of the `mmap`.
    pub fn mapping(&self) -> i64 {
        self.0.rbx as i64
    }

    /// On the way into a call.
    pub fn skip(&mut self, result: i64) {
        self.0.orig_rax = NO_CALL;
        self.set_result(result);
    }

    /// Takes a `repeat` back.
    pub fn conclude(&mut self, result: i64) {
        self.0.rip += Self::CALL_LENGTH;
        self.set_result(result);
    }

    /// On the way out of a call: its instruction runs once more, and makes this one.
    pub fn repeat(&mut self, number: u64, args: [u64; 6]) {
        self.0.rip -= Self::CALL_LENGTH;
        self.prepare(number, args);
    }
}
