//! Short runs of instructions that make system calls.

use crate::linux::arch::shed::SystemCall;

/// `svc #0`
const SYSTEM_CALL: u32 = 0xd400_0001;
/// The same, as a word of memory.
pub const SYSTEM_CALL_CODE: u64 = SYSTEM_CALL as u64;
/// `svc #0; mov x8, #221; svc #0`, as words of memory. It follows `prepare_mapping`.
pub const MAP_AND_STOP_CODE: [u64; 2] = [SYSTEM_CALL_CODE | (number(libc::SYS_execve) as u64) << 32, SYSTEM_CALL_CODE];
/// A function that returns 32 bits from `getrandom`.
pub const DRAW_CODE: [&[u8]; 9] = [
    &0xd503_245f_u32.to_le_bytes(), // bti c
    &0xd100_43ff_u32.to_le_bytes(), // sub sp, sp, #16
    &0x9100_03e0_u32.to_le_bytes(), // mov x0, sp
    &0xd280_0081_u32.to_le_bytes(), // mov x1, #4
    &0xd280_0002_u32.to_le_bytes(), // mov x2, #0
    &number(libc::SYS_getrandom).to_le_bytes(),
    &SYSTEM_CALL.to_le_bytes(),
    &0xb841_07e0_u32.to_le_bytes(), // ldr w0, [sp], #16
    &0xd65f_03c0_u32.to_le_bytes(), // ret
];

/// `mov x8, #call`
const fn number(call: libc::c_long) -> u32 {
    0xd280_0008 | (call as u32) << 5
}

/// Returns the result of the last. There must be at least one.
#[unsafe(naked)]
pub unsafe extern "C" fn make_calls(calls: *const SystemCall, count: usize) -> isize {
    std::arch::naked_asm!(
        "mov x9, x0",
        "mov x10, x1",
        "2:",
        "ldp x8, x0, [x9]",
        "ldp x1, x2, [x9, #16]",
        "svc #0",
        "add x9, x9, #32",
        "subs x10, x10, #1",
        "b.ne 2b",
        "ret",
    )
}
