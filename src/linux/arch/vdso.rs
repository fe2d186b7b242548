//! A stand-in for the vDSO, through which programs read the clock and draw random bytes without a system call.
//!
//! It is a copy of the kernel's, in which the clock's functions lead to that of `clock.rs` and `getrandom` is not to be
//! found. That code asks the real vDSO. The first readings at each depth of the stack it also logs, or shows the tracer.

use std::sync::LazyLock;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::clock::{ENTRIES, MACHINE_CODE, PLAIN_CALL, PREFIX};
use crate::model::chance::TickPlace;

pub(super) const CODE: u64 = 0x4000;

/// It begins with the address of the real `clock_gettime`, and the mode.
pub(super) const DATA: u64 = CODE + 0x1000;
pub(super) const MODE: u64 = 8;
/// Of the readings that were logged or shown.
pub const COUNT: u64 = DATA + 12;
/// A `timespec` for each clock, which is added to its readings.
pub const OFFSETS: u64 = DATA + 64;
pub const CLOCKS: u8 = 8;
pub(super) const TURNS: u64 = DATA + 0x1000;
pub const LOG: u64 = TURNS + 0x1_0000;
pub const MOST_READINGS: u32 = 8192;
/// Runtimes read the monotonic clock all the time, and must leave room for the wall clock.
pub(super) const MOST_MONOTONIC: u32 = 6144;
pub(super) const WALL_CLOCK_BITS: u32 = {
    let [exact, coarse, whole] = TickPlace::WALL_CLOCKS;
    1 << exact | 1 << coarse | 1 << whole
};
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
            let name = name.strip_prefix(PREFIX).unwrap_or(name);
            clock_gettime = clock_gettime.or((name == b"clock_gettime").then(|| symbol.st_value(LE)));
            match ENTRIES.iter().find(|(own, _)| *own == name) {
                Some((_, entry)) => lead(&mut bytes, place, CODE + entry),
                None if name == b"getrandom" => hide(&mut bytes, place),
                None => others.push((place, symbol.st_value(LE))),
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
