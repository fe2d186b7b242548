//! The registers through which x86-64 makes a system call.

/// The `syscall` instruction, as a word of memory.
pub const SYSTEM_CALL_CODE: u64 = 0x050f;
/// `mov al, 9; syscall; xchg rax, rbx; syscall`, as a word of memory. It follows `prepare_mapping`.
pub const MAP_AND_STOP_CODE: u64 = u64::from_le_bytes([0xb0, 9, 0x0f, 0x05, 0x48, 0x93, 0x0f, 0x05]);
/// A function that returns 32 bits from `getrandom`.
pub const DRAW_CODE: [&[u8]; 8] = [
    &[0x50],                // push rax
    &[0x48, 0x89, 0xe7],    // mov rdi, rsp
    &[0xbe, 4, 0, 0, 0],    // mov esi, 4
    &[0x31, 0xd2],          // xor edx, edx
    &[0xb8, 0x3e, 1, 0, 0], // mov eax, 318
    &[0x0f, 0x05],          // syscall
    &[0x58],                // pop rax
    &[0xc3],                // ret
];
const NO_CALL: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct Registers(pub libc::user_regs_struct);

impl Registers {
    /// Of the `syscall` instruction.
    pub const CALL_LENGTH: u64 = 2;
    /// The bytes below the stack pointer that a function may use.
    pub const RED_ZONE: u64 = 128;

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

    /// The number of the call in which the thread has stopped.
    pub fn call(&self) -> u64 {
        self.0.orig_rax
    }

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

    /// At an `exec`: for an `mmap`, and then an `execve` that only stops the thread. No filter of its own forbids that.
    pub fn prepare_mapping(&mut self, args: [u64; 6]) {
        self.set_call(self.call(), args);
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

    /// On the way out of a call.
    pub fn repeat(&mut self, number: u64) {
        self.0.rip -= Self::CALL_LENGTH;
        self.0.rax = number;
    }
}
