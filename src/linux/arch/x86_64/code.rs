//! Short runs of instructions that make system calls.

use crate::linux::arch::shed::SystemCall;

/// The `syscall` instruction, as a word of memory.
pub const SYSTEM_CALL_CODE: u64 = 0x050f;
/// `mov al, 9; syscall; xchg rax, rbx; syscall`, as words of memory. It follows `prepare_mapping`.
pub const MAP_AND_STOP_CODE: [u64; 1] = [u64::from_le_bytes([0xb0, 9, 0x0f, 0x05, 0x48, 0x93, 0x0f, 0x05])];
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

/// Returns the result of the last. There must be at least one.
#[unsafe(naked)]
pub unsafe extern "C" fn make_calls(calls: *const SystemCall, count: usize) -> isize {
    std::arch::naked_asm!(
        "mov r8, rdi",
        "mov r9, rsi",
        "2:",
        "mov rax, [r8]",
        "mov rdi, [r8 + 8]",
        "mov rsi, [r8 + 16]",
        "mov rdx, [r8 + 24]",
        "syscall",
        "add r8, 32",
        "dec r9",
        "jnz 2b",
        "ret",
    )
}
