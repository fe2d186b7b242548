//! The code of the vDSO's stand-in.

use crate::linux::arch::vdso::*;
use crate::model::chance::{MOST_TURNS, TickPlace};

const CODE_SIZE: usize = 0x280;
pub const PLAIN_CALL: u64 = 0x20;
const GETTIMEOFDAY: u64 = 0x40;
const TIME: u64 = 0x90;
/// Of the names in the kernel's vDSO.
pub const PREFIX: &[u8] = b"__vdso_";
pub const ENTRIES: &[(&[u8], u64)] = &[(b"clock_gettime", 0), (b"gettimeofday", GETTIMEOFDAY), (b"time", TIME)];

std::arch::global_asm!(
    r#"
    .pushsection .rodata
    .balign 16
    .globl evarc_clock
    .hidden evarc_clock

    // Clocks 2 and 3 count CPU time, which is left as it is.
evarc_clock:
.Levarc_clock:
    mov edx, edi
    cmp edi, {clocks}
    jae 2f
    lea eax, [rdi - 2]
    cmp eax, 1
    ja .Levarc_read
2:  jmp qword ptr [rip + .Levarc_clock + {data}]

    .org evarc_clock + {plain_call}
    mov eax, {clock_gettime}
    xor edx, edx
    syscall
    ret

    .org evarc_clock + {gettimeofday_entry}
    test rsi, rsi
    jz 2f
    push rdi
    xor edi, edi
    mov eax, {gettimeofday}
    syscall
    pop rdi
2:  test rdi, rdi
    jz 2f
    push rdi
    mov rsi, rdi
    xor edi, edi
    xor edx, edx
    call .Levarc_read
    pop rdi
    mov rax, qword ptr [rdi + 8]
    xor edx, edx
    mov ecx, 1000
    div rcx
    mov qword ptr [rdi + 8], rax
2:  xor eax, eax
    ret

    .org evarc_clock + {time_entry}
    push rdi
    sub rsp, 16
    mov rsi, rsp
    mov edi, {coarse}
    mov edx, {whole_seconds}
    call .Levarc_read
    pop rax
    pop rcx
    pop rdi
    test rdi, rdi
    jz 2f
    mov qword ptr [rdi], rax
2:  ret

    // As clock_gettime. edx has the clock as the log names it.
.Levarc_read:
    .irp register, r15, r14, r13, r12, rbp, rbx, rax
    push \register
    .endr
    // From here on r13 has the data, and r14 the reading's number if it is one of those that count.
    mov rbx, rsi
    mov ebp, edi
    mov r12d, edx
    lea r13, [rip + .Levarc_clock + {data}]
    xor r14d, r14d
    cmp dword ptr [r13 + {mode}], {pass}
    je 3f
    mov rax, rsp
    shr rax, 16
    shl eax, 9
    add eax, esp
    add eax, edx
    movzx eax, ax
    cmp byte ptr [r13 + rax + {turns}], {most_turns}
    jae 3f
    mov ecx, {wall_clocks}
    bt ecx, edx
    mov ecx, {most_readings}
    jc 2f
    mov ecx, {most_monotonic}
2:  cmp dword ptr [r13 + {count}], ecx
    jae 3f
    inc byte ptr [r13 + rax + {turns}]
    inc r14d
    lock xadd dword ptr [r13 + {count}], r14d
    inc r14d
    cmp dword ptr [r13 + {mode}], {show}
    jne 3f
    mov r10d, edx
    mov r8, rsp
    mov edx, {shown}
    mov eax, {clock_gettime}
    syscall
    xor r14d, r14d
    jmp 4f
3:  call qword ptr [r13]
4:  test eax, eax
    jnz 5f
    dec r14d
    cmp r14d, {most_readings}
    jae 4f

    shl r14d, 5
    lea rdx, [r13 + r14 + {log}]
    mov eax, {gettid}
    syscall
    mov byte ptr [rdx + 4], r12b
    mov ecx, 6
2:  cmp eax, dword ptr [rsp + 8 * rcx]
    sete sil
    or byte ptr [rdx + 5], sil
    loop 2b
    mov qword ptr [rdx + 8], rsp
    movups xmm0, xmmword ptr [rbx]
    movups xmmword ptr [rdx + 16], xmm0
    mov dword ptr [rdx], eax

4:  shl ebp, 4
    mov rax, qword ptr [r13 + rbp + {offsets}]
    mov rdx, qword ptr [r13 + rbp + {offsets} + 8]
    add rdx, qword ptr [rbx + 8]
    cmp rdx, 1000000000
    jb 2f
    sub rdx, 1000000000
    inc rax
2:  add qword ptr [rbx], rax
    mov qword ptr [rbx + 8], rdx
    xor eax, eax
5:  .irp register, rcx, rbx, rbp, r12, r13, r14, r15
    pop \register
    .endr
    ret

    .org evarc_clock + {size}
    .popsection
    "#,
    size = const CODE_SIZE,
    plain_call = const PLAIN_CALL,
    gettimeofday_entry = const GETTIMEOFDAY,
    time_entry = const TIME,
    data = const DATA - CODE,
    mode = const MODE,
    count = const COUNT - DATA,
    offsets = const OFFSETS - DATA,
    turns = const TURNS - DATA,
    log = const LOG - DATA,
    pass = const Mode::Pass as u32,
    show = const Mode::Show as u32,
    shown = const SHOWN,
    clocks = const CLOCKS,
    coarse = const libc::CLOCK_REALTIME_COARSE,
    whole_seconds = const TickPlace::WHOLE_SECONDS,
    wall_clocks = const WALL_CLOCK_BITS,
    most_turns = const MOST_TURNS,
    most_readings = const MOST_READINGS,
    most_monotonic = const MOST_MONOTONIC,
    clock_gettime = const libc::SYS_clock_gettime,
    gettimeofday = const libc::SYS_gettimeofday,
    gettid = const libc::SYS_gettid,
);

unsafe extern "C" {
    /// It is only ever read here, and runs in other processes.
    #[link_name = "evarc_clock"]
    pub safe static MACHINE_CODE: [u8; CODE_SIZE];
}
