//! The registers through which x86-64 makes a system call.

/// The `syscall` instruction, as a word of memory.
pub const SYSTEM_CALL_CODE: u64 = 0x050f;
const SYSTEM_CALL_LENGTH: u64 = 2;
const NO_CALL: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct Registers(pub libc::user_regs_struct);

impl Registers {
    pub fn instruction(&self) -> u64 {
        self.0.rip
    }

    /// Otherwise it runs a 32-bit program.
    pub fn is_native(&self) -> bool {
        const NATIVE_SEGMENT: u64 = 0x33;
        self.0.cs == NATIVE_SEGMENT
    }

    pub fn stack(&self) -> u64 {
        self.0.rsp
    }

    pub fn first_argument(&self) -> u64 {
        self.0.rdi
    }

    pub fn result(&self) -> i64 {
        self.0.rax as i64
    }

    pub fn set_result(&mut self, result: i64) {
        self.0.rax = result as u64;
    }

    /// Of the call in which the thread has stopped.
    pub fn set_call(&mut self, number: u64, args: [u64; 6]) {
        let all = &mut self.0;
        all.orig_rax = number;
        [all.rdi, all.rsi, all.rdx, all.r10, all.r8, all.r9] = args;
    }

    /// For the call that the next instruction makes.
    pub fn prepare(&mut self, number: u64, args: [u64; 6]) {
        self.set_call(NO_CALL, args);
        self.0.rax = number;
    }

    /// On the way into a call.
    pub fn skip(&mut self, result: i64) {
        self.0.orig_rax = NO_CALL;
        self.set_result(result);
    }

    /// On the way out of a call.
    pub fn repeat(&mut self, number: u64) {
        self.0.rip -= SYSTEM_CALL_LENGTH;
        self.0.rax = number;
    }
}
