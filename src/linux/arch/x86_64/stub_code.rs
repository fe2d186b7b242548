//! The code that a traced program runs in place of a stop.
//!
//! It is entered just before a system call, with the address of the `syscall` instruction in `rcx`. A call that it
//! can log is written to the ring, and then made from here, which the filter lets through. Any other call is made at
//! its own instruction, as if nothing had been patched. Like the kernel, it changes only `rax`, `rcx` and `r11`.

use crate::linux::arch::stub::*;

std::arch::global_asm!(
    r#"
    .pushsection .rodata
    .balign 16
    .globl evarc_stub
    .hidden evarc_stub

    // Whether the page at r9 can be read. The kernel fetches the set before it finds fault with the operation.
    .macro evarc_probe
    mov rsi, r9
    and rsi, -8
    mov edi, -1
    xor edx, edx
    mov r10d, 8
    mov eax, {rt_sigprocmask}
    syscall
    cmp eax, -{invalid}
    .endm

    .macro evarc_restore
    .irp register, rbx, rax, rdi, rsi, rdx, r10, r8, r9
    pop \register
    .endr
    .endm

evarc_stub:
    syscall
    pop rcx
    lea rsp, [rsp + 128]
    lea rcx, [rcx + 2]
    jmp rcx

    .org evarc_stub + {entry}
    cmp rax, {numbers}
    jae 2f
    movzx r11d, byte ptr [rax + {table}]
    test r11d, r11d
    jz 2f
    cmp byte ptr [{ring} + {is_closed}], 0
    je .Levarc_body
2:  jmp rcx

    .org evarc_stub + {body}
.Levarc_body:
    lea rsp, [rsp - 128]
    .irp register, rcx, r9, r8, r10, rdx, rsi, rdi, rax, rbx
    push \register
    .endr
    // From here on r8 has the kind, r9 the name and rbx the slot.
    mov r8d, r11d
    test r8b, {passes}
    jnz .Levarc_pass
    mov r9, rdi
    mov eax, esi
    test r8b, {at}
    cmovnz r9, rsi
    cmovnz eax, edx
    test r8b, {opens}
    jz 2f
    test eax, {writes}
    jnz .Levarc_stop
2:  test r8b, {unnamed}
    jz 2f
    lea r9, [rip + .Levarc_nothing]
    jmp .Levarc_claim
2:  evarc_probe
    jne .Levarc_stop
    test r8b, {message}
    jz 2f
    test r9b, 7
    jnz .Levarc_stop
    cmp qword ptr [r9], 0
    je .Levarc_pass
    jmp .Levarc_stop
    // An empty name is how C libraries spell fstat.
2:  test r8b, {answered}
    jnz .Levarc_answer
    cmp byte ptr [r9], 0
    je .Levarc_pass

.Levarc_claim:
    mov esi, 1
    lock xadd dword ptr [{ring}], esi
    mov ebx, esi
    and ebx, {slots} - 1
    xor eax, eax
    mov cl, {writing}
    lock cmpxchg byte ptr [rbx + {ring} + {states}], cl
    jne .Levarc_stop
    imul ebx, ebx, {slot_size}
    add ebx, {ring} + {first_slot}
    mov dword ptr [rbx], esi
    .irp place, 8, 16, 24, 32, 40, 48, 56
    mov rax, qword ptr [rsp + \place]
    mov qword ptr [rbx + \place], rax
    .endr
    mov eax, {gettid}
    syscall
    mov dword ptr [rbx + 4], eax

    // The folder is looked up now: by the time that the tracer reads this, the descriptor may be another.
    lea edi, [rbx + 64]
    cmp byte ptr [r9], 0x2f
    je .Levarc_name
    mov eax, dword ptr [rbx + 16]
    test r8b, {at}
    jz 2f
    cmp eax, {working_folder}
    jne 3f
2:  mov esi, {room}
    mov eax, {getcwd}
    syscall
    dec rax
    jmp 4f
3:  lea edi, [rbx + {slot_size} - 1]
    mov byte ptr [rdi], 0
    mov ecx, 10
2:  xor edx, edx
    div ecx
    add dl, 0x30
    dec edi
    mov byte ptr [rdi], dl
    test eax, eax
    jnz 2b
    sub edi, 21
    .irp place, 0, 8, 13
    mov rax, qword ptr [rip + .Levarc_descriptors + \place]
    mov qword ptr [rdi + \place], rax
    .endr
    lea esi, [rbx + 64]
    mov edx, {room}
    mov eax, {readlink}
    syscall
4:  cmp rax, {room} - 1
    jae .Levarc_release
    cmp byte ptr [rbx + 64], 0x2f
    jne .Levarc_release
    lea edi, [rbx + rax + 64]
    cmp eax, 1
    je 2f
    mov byte ptr [rdi], 0x2f
    inc edi
2:

.Levarc_name:
    mov r8d, edi
2:  lea eax, [rbx + {slot_size}]
    cmp r8d, eax
    jae .Levarc_release
    mov al, byte ptr [r9]
    mov byte ptr [r8], al
    inc r8d
    inc r9
    test al, al
    jz 3f
    test r9d, 4095
    jnz 2b
    evarc_probe
    je 2b
    jmp .Levarc_release
    // What lies below /proc and /dev depends on the caller, so the tracer has to see it at once.
3:  mov rax, qword ptr [rbx + 64]
    shl rax, 16
    mov rdx, {proc}
    cmp rax, rdx
    je .Levarc_release
    shl rax, 8
    mov rdx, {dev}
    cmp rax, rdx
    je .Levarc_release
    mov eax, dword ptr [rbx]
    and eax, {slots} - 1
    mov byte ptr [rax + {ring} + {states}], {ready}
.Levarc_pass:
    evarc_restore
    lea rcx, [rip + evarc_stub]
    jmp rcx

.Levarc_release:
    mov eax, dword ptr [rbx]
    and eax, {slots} - 1
    mov byte ptr [rax + {ring} + {states}], 0
.Levarc_stop:
    evarc_restore
    pop rcx
    lea rsp, [rsp + 128]
    jmp rcx

.Levarc_answer:
    cmp byte ptr [r9], 0x2f
    jne .Levarc_open_file
    xor ebx, ebx
2:  movzx eax, byte ptr [r9]
    test eax, eax
    jz 3f
    add ebx, eax
    imul ebx, ebx, {hash_factor}
    inc r9
    test r9d, 4095
    jnz 2b
    evarc_probe
    je 2b
    jmp .Levarc_stop
3:  shr ebx, {hash_shift}
    imul ebx, ebx, {answer_size} * {ways}
    add ebx, {ring} + {first_slot}
.Levarc_look_up:
    mov edx, dword ptr [rbx]
    cmp dl, {absent}
    je 2f
    test r8b, {reads_link}
    jz .Levarc_other
    cmp dl, {invalid}
    jne .Levarc_other
2:  mov r9, qword ptr [rsp + 16]
    test r8b, {at}
    cmovnz r9, qword ptr [rsp + 24]
    xor ecx, ecx
2:  mov al, byte ptr [r9 + rcx]
    cmp al, byte ptr [rbx + rcx + 4]
    jne .Levarc_other
    inc ecx
    test al, al
    jnz 2b
    cmp edx, dword ptr [rbx]
    jne .Levarc_stop
    movzx eax, dl
    neg rax
    jmp .Levarc_return
.Levarc_other:
    add ebx, {answer_size}
    test ebx, {answer_size} * ({ways} - 1)
    jnz .Levarc_look_up
    jmp .Levarc_stop

    // The filter cannot tell this spelling of fstat from a call with a path, but it lets the plain one through.
.Levarc_open_file:
    cmp byte ptr [r9], 0
    jne .Levarc_stop
    cmp qword ptr [rsp + 8], {newfstatat}
    jne .Levarc_stop
    cmp dword ptr [rsp + 40], {empty_path}
    jne .Levarc_stop
    mov edi, dword ptr [rsp + 16]
    test edi, edi
    js .Levarc_stop
    mov rsi, qword ptr [rsp + 32]
    mov eax, {fstat}
    syscall
.Levarc_return:
    mov qword ptr [rsp + 8], rax
    evarc_restore
    pop rcx
    lea rsp, [rsp + 128]
    lea rcx, [rcx + 2]
    jmp rcx

.Levarc_descriptors:
    .ascii "/proc/thread-self/fd/"
.Levarc_nothing:
    .org evarc_stub + {size}
    .purgem evarc_probe
    .purgem evarc_restore
    .popsection
    "#,
    entry = const ENTRY - STUB,
    body = const BODY - STUB,
    size = const STUB_SIZE,
    table = const TABLE,
    numbers = const NUMBERS,
    ring = const RING,
    is_closed = const IS_CLOSED,
    states = const STATES,
    writing = const WRITING,
    ready = const READY,
    first_slot = const FIRST_SLOT,
    slots = const SLOTS,
    slot_size = const SLOT_SIZE,
    room = const SLOT_SIZE - 64,
    at = const kind::AT,
    opens = const kind::OPENS,
    unnamed = const kind::UNNAMED,
    message = const kind::MESSAGE,
    answered = const kind::ANSWERED,
    reads_link = const kind::READS_LINK,
    passes = const kind::PASSES,
    answer_size = const ANSWER_SIZE,
    hash_factor = const HASH_FACTOR,
    hash_shift = const HASH_SHIFT,
    ways = const WAYS,
    absent = const libc::ENOENT,
    empty_path = const libc::AT_EMPTY_PATH,
    newfstatat = const libc::SYS_newfstatat,
    fstat = const libc::SYS_fstat,
    writes = const libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC,
    working_folder = const libc::AT_FDCWD,
    invalid = const libc::EINVAL,
    proc = const u64::from_le_bytes(*b"\0\0/proc/"),
    dev = const u64::from_le_bytes(*b"\0\0\0/dev/"),
    rt_sigprocmask = const libc::SYS_rt_sigprocmask,
    gettid = const libc::SYS_gettid,
    getcwd = const libc::SYS_getcwd,
    readlink = const libc::SYS_readlink,
);

unsafe extern "C" {
    /// It is only ever read here, and runs in other processes.
    #[link_name = "evarc_stub"]
    pub safe static MACHINE_CODE: [u8; STUB_SIZE as usize];
}
