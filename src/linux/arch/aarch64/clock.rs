//! The code of the vDSO's stand-in.

use crate::linux::arch::vdso::*;
use crate::model::chance::{MOST_TURNS, TickPlace};

const CODE_SIZE: usize = 0x280;
pub const PLAIN_CALL: u64 = 0x40;
const GETTIMEOFDAY: u64 = 0x50;
/// Of the names in the kernel's vDSO.
pub const PREFIX: &[u8] = b"__kernel_";
pub const ENTRIES: &[(&[u8], u64)] = &[(b"clock_gettime", 0), (b"gettimeofday", GETTIMEOFDAY)];

std::arch::global_asm!(
    r#"
    .pushsection .rodata
    .balign 16
    .globl evarc_clock
    .hidden evarc_clock

    // Clocks 2 and 3 count CPU time, which is left as it is. The C library's `time` reads the coarse clock.
evarc_clock:
.Levarc_clock:
    cmp w0, #{coarse}
    mov w2, #{whole_seconds}
    csel w2, w2, w0, eq
    cmp w0, #{clocks}
    b.hs 2f
    sub w9, w0, #2
    cmp w9, #1
    b.hi .Levarc_read
2:  adr x16, .Levarc_clock + {data}
    ldr x16, [x16]
    br x16

    .org evarc_clock + {plain_call}
    mov x8, #{clock_gettime}
    mov x2, #0
    svc #0
    ret

    .org evarc_clock + {gettimeofday_entry}
    cbz x1, 2f
    mov x9, x0
    mov x0, #0
    mov x8, #{gettimeofday}
    svc #0
    mov x0, x9
2:  cbz x0, 2f
    stp x0, x30, [sp, #-16]!
    mov x1, x0
    mov w0, #0
    mov w2, #0
    bl .Levarc_read
    ldp x1, x30, [sp], #16
    ldr x9, [x1, #8]
    mov x10, #1000
    udiv x9, x9, x10
    str x9, [x1, #8]
2:  mov w0, #0
    ret

    // As clock_gettime. w2 has the clock as the log names it.
.Levarc_read:
    stp x29, x30, [sp, #-96]!
    stp x19, x20, [sp, #16]
    stp x21, x22, [sp, #32]
    stp x23, x24, [sp, #48]
    stp x25, x26, [sp, #64]
    stp x27, x28, [sp, #80]
    mov x29, sp
    // From here on x22 has the data, and w23 the reading's number if it is one of those that count.
    mov x19, x1
    mov w20, w0
    mov w21, w2
    adr x22, .Levarc_clock + {data}
    mov w23, #0
    ldr w14, [x22, #{mode}]
    cmp w14, #{pass}
    b.eq 3f
    lsr x9, x29, #16
    add w9, w29, w9, lsl #9
    add w9, w9, w2
    add x9, x22, w9, uxth
    add x9, x9, #{turns}
    ldrb w10, [x9]
    cmp w10, #{most_turns}
    b.hs 3f
    mov w11, #{wall_clocks}
    lsr w11, w11, w2
    tst w11, #1
    mov w11, #{most_readings}
    mov w12, #{most_monotonic}
    csel w11, w11, w12, ne
    add x12, x22, #{count}
    ldr w13, [x12]
    cmp w13, w11
    b.hs 3f
    add w10, w10, #1
    strb w10, [x9]
2:  ldxr w23, [x12]
    add w23, w23, #1
    stxr w13, w23, [x12]
    cbnz w13, 2b
    cmp w14, #{show}
    b.ne 3f
    mov w3, w2
    mov x4, x29
    mov w2, #({shown} & 0xffff)
    movk w2, #({shown} >> 16), lsl #16
    mov x8, #{clock_gettime}
    svc #0
    mov w23, #0
    b 4f
3:  ldr x16, [x22]
    blr x16
4:  cbnz w0, 5f
    sub w23, w23, #1
    cmp w23, #{most_readings}
    b.hs 4f

    add x9, x22, x23, lsl #5
    add x9, x9, #{log}
    mov x8, #{gettid}
    svc #0
    strb w21, [x9, #4]
    mov x10, #16
    mov w11, #0
2:  ldr w12, [x29, x10]
    cmp w12, w0
    csinc w11, w11, wzr, ne
    add x10, x10, #8
    cmp x10, #96
    b.lo 2b
    strb w11, [x9, #5]
    str x29, [x9, #8]
    ldp x10, x11, [x19]
    stp x10, x11, [x9, #16]
    stlr w0, [x9]

4:  add x9, x22, w20, uxtw #4
    ldp x10, x11, [x9, #{offsets}]
    ldp x12, x13, [x19]
    add x10, x10, x12
    add x11, x11, x13
    mov w12, #(1000000000 & 0xffff)
    movk w12, #(1000000000 >> 16), lsl #16
    subs x12, x11, x12
    csel x11, x11, x12, lo
    cinc x10, x10, hs
    stp x10, x11, [x19]
    mov w0, #0
5:  ldp x19, x20, [sp, #16]
    ldp x21, x22, [sp, #32]
    ldr x23, [sp, #48]
    ldp x29, x30, [sp], #96
    ret

    .org evarc_clock + {size}
    .popsection
    "#,
    size = const CODE_SIZE,
    plain_call = const PLAIN_CALL,
    gettimeofday_entry = const GETTIMEOFDAY,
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
