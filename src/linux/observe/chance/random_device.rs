//! Has `std::random_device` ask the kernel. libstdc++ would ask the CPU, which no tracer sees.
//!
//! To hide `RDRAND` by trapping `CPUID` would cost milliseconds for each process, and not every CPU can.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};

use bstr::ByteSlice;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, ReadCache};

use crate::linux::arch::DRAW_CODE;
use crate::linux::tracer::{SystemCall, Tracee};

/// `std::random_device::_M_getval()`
const FUNCTION: &[u8] = b"_ZNSt13random_device9_M_getvalEv";
const LIBRARY: &str = "/libstdc++";
/// Its table of symbols is so long that its code begins past this offset, unlike that of most libraries.
pub const LEAST_OFFSET: u32 = 0x7_0000;

#[derive(Default)]
pub struct RandomDevice {
    /// By device and inode.
    known: HashMap<(u64, u64), Option<Function>>,
    /// Where it will be, once the thread's `mmap` has returned.
    mapping: HashMap<Tracee, u64>,
}

#[derive(Clone, Copy)]
struct Function {
    in_file: u64,
    past_entry: u64,
}

impl RandomDevice {
    /// For a program that has the library linked in. `entry` is the address of its first instruction.
    pub fn on_start(&mut self, tracee: Tracee, entry: u64) {
        if let Some(function) = self.find(format!("/proc/{}/exe", tracee.0)) {
            replace(tracee, entry.wrapping_add(function.past_entry));
        }
    }

    /// Says whether the result of this `mmap` is needed.
    pub fn on_map(&mut self, tracee: Tracee, call: &SystemCall) -> bool {
        let [address, length, _, flags, fd, offset] = call.args;
        let is_library = flags as i32 & (libc::MAP_FIXED | libc::MAP_SHARED) == libc::MAP_FIXED
            && tracee.link(format_args!("fd/{fd}")).is_ok_and(|file| file.contains_str(LIBRARY));
        let function = is_library.then(|| self.find(format!("/proc/{}/fd/{fd}", tracee.0))).flatten();
        let within = function.and_then(|it| it.in_file.checked_sub(offset)).filter(|within| *within < length);
        self.mapping.extend(within.map(|within| (tracee, address.wrapping_add(within))));
        within.is_some()
    }

    pub fn on_return(&mut self, tracee: Tracee) {
        if let Some(address) = self.mapping.remove(&tracee)
            && tracee.registers().is_ok_and(|registers| registers.result() > 0)
        {
            replace(tracee, address);
        }
    }

    fn find(&mut self, file: String) -> Option<Function> {
        let found = std::fs::metadata(&file).ok()?;
        let key = (found.dev() ^ found.ctime_nsec().rotate_left(32) as u64, found.ino());
        *self.known.entry(key).or_insert_with(|| Function::in_file(&File::open(file).ok()?))
    }
}

impl Function {
    fn in_file(file: &File) -> Option<Self> {
        let data = &ReadCache::new(file);
        let header = FileHeader64::<LE>::parse(data).ok()?;
        let sections = header.sections(LE, data).ok()?;
        let in_table = |kind| {
            let symbols = sections.symbols(LE, data, kind).ok()?;
            let names = sections.section(symbols.string_section()).ok()?.data(LE, data).ok()?;
            let is_it = |symbol: &&elf::Sym64<LE>| {
                let name = names.get(symbol.st_name(LE) as usize..).and_then(|name| name.strip_prefix(FUNCTION));
                name.is_some_and(|rest| rest.starts_with(b"\0"))
                    && symbol.st_size(LE) >= DRAW_CODE.concat().len() as u64
            };
            symbols.iter().find(is_it).map(|symbol| symbol.st_value(LE))
        };
        let address = in_table(elf::SHT_DYNSYM).or_else(|| in_table(elf::SHT_SYMTAB))?;
        let mut loaded = header.program_headers(LE, data).ok()?.iter().filter(|it| it.p_type(LE) == elf::PT_LOAD);
        let in_file = loaded.find_map(|segment| {
            let within = address.checked_sub(segment.p_vaddr(LE)).filter(|within| *within < segment.p_filesz(LE))?;
            segment.p_offset(LE).checked_add(within)
        })?;
        Some(Self { in_file, past_entry: address.wrapping_sub(header.e_entry(LE)) })
    }
}

/// Where that is refused, the draws stay unseen.
fn replace(tracee: Tracee, address: u64) {
    let _ = tracee.memory().and_then(|memory| memory.write_all_at(&DRAW_CODE.concat(), address));
}
