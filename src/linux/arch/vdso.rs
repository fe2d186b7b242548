//! A stand-in for the vDSO, through which programs read the clock and draw random bytes without a system call.
//!
//! It is a copy of the kernel's, in which the clock's functions lead to the code below and `getrandom` is not to be
//! found. That code asks the real vDSO. The first readings at each depth of the stack it also logs, or shows the tracer.

use std::sync::LazyLock;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use crate::model::chance::{MOST_TURNS, TickPlace};

const CODE: u64 = 0x4000;
const CODE_SIZE: usize = 0x280;
const PLAIN_CALL: u64 = 0x20;
const GETTIMEOFDAY: u64 = 0x40;
const TIME: u64 = 0x90;

/// It begins with the address of the real `clock_gettime`, and the mode.
const DATA: u64 = CODE + 0x1000;
const MODE: u64 = 8;
/// Of the readings that were logged or shown.
pub const COUNT: u64 = DATA + 12;
/// A `timespec` for each clock, which is added to its readings.
pub const OFFSETS: u64 = DATA + 64;
pub const CLOCKS: u8 = 8;
const TURNS: u64 = DATA + 0x1000;
pub const LOG: u64 = TURNS + 0x1_0000;
pub const MOST_READINGS: u32 = 8192;
/// Runtimes read the monotonic clock all the time, and must leave room for the wall clock.
const MOST_MONOTONIC: u32 = 6144;
pub const SIZE: u64 = LOG + MOST_READINGS as u64 * Logged::SIZE as u64;

/// The third argument of a `clock_gettime` that is meant for the tracer. Then come the clock and the stack pointer.
pub const SHOWN: i32 = 0x6576_6172;

#[derive(Clone, Copy)]
pub enum Mode {
    Pass,
    Log,
    Show,
}

pub struct Logged {
    pub thread: i32,
    pub clock: u8,
    /// The caller had the id of its thread in a register.
    pub is_beside_id: bool,
    pub stack: u64,
    pub time: [i64; 2],
}

impl Logged {
    pub const SIZE: usize = 32;

    pub fn of(bytes: &[u8; Self::SIZE]) -> Self {
        let [head, stack, seconds, part] = std::array::from_fn(|word| u64::from_le_bytes(bytes.as_chunks().0[word]));
        let time = [seconds as i64, part as i64];
        Self { thread: head as i32, clock: bytes[4], is_beside_id: bytes[5] != 0, stack, time }
    }
}

/// The stand-in's bytes, to be written at `address`. Without a `real` vDSO, it makes system calls.
pub fn stand_in(address: u64, real: Option<u64>, mode: Mode) -> Option<Vec<u8>> {
    static OWN: LazyLock<Option<Template>> = LazyLock::new(|| Template::of(own_vdso()?));
    let Template { bytes, clock_gettime, others } = OWN.as_ref()?;
    let reader = real.map_or(address + CODE + PLAIN_CALL, |real| real + clock_gettime);
    let mut bytes = [bytes, &reader.to_le_bytes()[..], &(mode as u32).to_le_bytes()].concat();
    for (symbol, entry) in others {
        match real {
            Some(real) => lead(&mut bytes, *symbol, (real + entry).wrapping_sub(address)),
            None => hide(&mut bytes, *symbol),
        }
    }
    Some(bytes)
}

/// `symbol` is a place in `bytes`.
fn lead(bytes: &mut [u8], symbol: usize, entry: u64) {
    bytes[symbol + std::mem::offset_of!(Sym64<LE>, st_value)..][..8].copy_from_slice(&entry.to_le_bytes());
}

fn hide(bytes: &mut [u8], symbol: usize) {
    bytes[symbol + std::mem::offset_of!(Sym64<LE>, st_name)..][..4].fill(0);
}

struct Template {
    /// Up to the data.
    bytes: Vec<u8>,
    /// Where the real one is in the kernel's vDSO.
    clock_gettime: u64,
    /// The other functions, each with its place there. A copy of one would not find the kernel's data.
    others: Vec<(usize, u64)>,
}

impl Template {
    fn of(image: &[u8]) -> Option<Self> {
        let sections = FileHeader64::<LE>::parse(image).ok()?.sections(LE, image).ok()?;
        let symbols = sections.symbols(LE, image, elf::SHT_DYNSYM).ok()?;
        let table = sections.section(symbols.section()).ok()?.sh_offset(LE) as usize;
        let (mut bytes, mut clock_gettime, mut others) = (image.to_vec(), None, Vec::new());
        for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.st_value(LE) != 0) {
            let (name, place) = (symbol.name(LE, symbols.strings()).ok()?, table + index * size_of::<Sym64<LE>>());
            match name.strip_prefix(b"__vdso_").unwrap_or(name) {
                b"clock_gettime" => {
                    clock_gettime = Some(symbol.st_value(LE));
                    lead(&mut bytes, place, CODE);
                }
                b"gettimeofday" => lead(&mut bytes, place, CODE + GETTIMEOFDAY),
                b"time" => lead(&mut bytes, place, CODE + TIME),
                b"getrandom" => hide(&mut bytes, place),
                _ => others.push((place, symbol.st_value(LE))),
            }
        }
        bytes.resize(CODE as usize, 0);
        bytes.extend(MACHINE_CODE);
        bytes.resize(DATA as usize, 0);
        Some(Self { bytes, clock_gettime: clock_gettime?, others })
    }
}

fn own_vdso() -> Option<&'static [u8]> {
    // SAFETY: the kernel maps a whole ELF file there for as long as the process lives. Its section headers come last.
    unsafe {
        let header = (libc::getauxval(libc::AT_SYSINFO_EHDR) as *const libc::Elf64_Ehdr).as_ref()?;
        let size = header.e_shoff + u64::from(header.e_shnum) * u64::from(header.e_shentsize);
        (size <= CODE).then(|| std::slice::from_raw_parts(std::ptr::from_ref(header).cast(), size as usize))
    }
}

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
    wall_clocks = const {
        let [exact, coarse, whole] = TickPlace::WALL_CLOCKS;
        1 << exact | 1 << coarse | 1 << whole
    },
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
    safe static MACHINE_CODE: [u8; CODE_SIZE];
}
