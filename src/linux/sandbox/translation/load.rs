//! Does the kernel's part in loading a dynamic program, after the kernel has started only its loader.
//!
//! The loader then finds all as it usually does. Handing it the program as an argument instead would change the
//! command line, and not every loader can be run in that way.

use std::fs::File;

use bstr::BString;
use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_PRIVATE, PROT_EXEC, PROT_READ, PROT_WRITE};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{LittleEndian as LE, ReadCache};
use rustix::io::Errno;

use super::edit::USUAL_AREA;
use super::exec::{Dynamic, Program};
use super::{Outcome, errno};
use crate::linux::arch::registers::Registers;
use crate::linux::arch::{ELF_MACHINE, SYSTEM_CALL_CODE, page_size};
use crate::linux::process::signals;
use crate::linux::tracer::borrow::anonymous_mapping;
use crate::linux::tracer::tracee::PAGE;
use crate::linux::tracer::{RETURN_FROM_CALL, Resume, Tracee};
use crate::model::path;

/// No address in a process is higher. It keeps a stranger's numbers from overflowing.
const HIGHEST: u64 = 1 << 47;

pub struct Image {
    pub interpreter: Option<BString>,
    pub entry: u64,
    is_movable: bool,
    executes_stack: bool,
    /// The address of its program headers, and their number.
    headers: (u64, u64),
    segments: Vec<Segment>,
}

struct Segment {
    address: u64,
    offset: u64,
    in_file: u64,
    in_memory: u64,
    rights: i32,
}

impl Image {
    /// `LIBBAD` for a 32-bit program.
    pub fn of(file: &File) -> Outcome<Self> {
        let data = &ReadCache::new(file);
        if elf::FileHeader32::<LE>::parse(data).is_ok() {
            return Err(Errno::LIBBAD);
        }
        Self::parse(data).ok_or(Errno::NOEXEC)
    }

    fn parse(data: &ReadCache<&File>) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(data).ok().filter(|header| header.e_machine(LE) == ELF_MACHINE)?;
        let all = header.program_headers(LE, data).ok()?;
        let of_type = |kind| all.iter().filter(move |it| it.p_type(LE) == kind);
        let rights = |it: &elf::ProgramHeader64<LE>| -> i32 {
            let known = [(elf::PF_R, PROT_READ), (elf::PF_W, PROT_WRITE), (elf::PF_X, PROT_EXEC)];
            known.into_iter().filter(|(flag, _)| it.p_flags(LE).0 & flag.0 != 0).map(|(_, right)| right).sum()
        };
        let segment = |it: &elf::ProgramHeader64<LE>| {
            let (address, offset, in_file, in_memory) =
                (it.p_vaddr(LE), it.p_offset(LE), it.p_filesz(LE), it.p_memsz(LE));
            let is_sane = address.max(offset).max(in_memory) < HIGHEST && in_file <= in_memory;
            (is_sane && address % page_size() == offset % page_size()).then(|| Segment {
                address,
                offset,
                in_file,
                in_memory,
                rights: rights(it),
            })
        };
        let segments: Vec<_> = of_type(elf::PT_LOAD).map(segment).collect::<Option<_>>()?;
        let table = header.e_phoff(LE);
        let holder = segments.iter().find(|it| (it.offset..it.offset + it.in_file).contains(&table));
        let mut interpreters = of_type(elf::PT_INTERP).map(|it| it.interpreter(LE, data).ok().flatten());
        Some(Self {
            // One that cannot be read here must not be left for the kernel to read.
            interpreter: interpreters.next().map_or(Some(None), |name| Some(Some(name?.into())))?,
            entry: header.e_entry(LE),
            is_movable: header.e_type(LE) == elf::ET_DYN,
            executes_stack: of_type(elf::PT_GNU_STACK).any(|it| rights(it) & PROT_EXEC != 0),
            headers: (holder.map_or(0, |it| it.address + table - it.offset), all.len() as u64),
            segments,
        })
    }
}

/// Returns the address of an area for the translator. `SRCH` means that the process has ended and was waited for.
pub fn complete(tracee: Tracee, program: &Program) -> Outcome<u64> {
    let start = tracee.registers().map_err(|_| Errno::CHILD)?;
    let code = tracee.read_word(start.instruction()).map_err(errno)?;
    tracee.write_code(start.instruction(), SYSTEM_CALL_CODE).map_err(errno)?;
    let puppet = Puppet { tracee, start };
    let name = puppet.call(libc::SYS_mmap, &anonymous_mapping(PAGE as usize + USUAL_AREA))?;
    let area = name + PAGE;
    tracee.write(name, &program.name[..program.name.len().min(PAGE as usize - 1)]).map_err(errno)?;
    let last_part = (program.name.len() - path::name(&program.name).len()) as u64;
    puppet.call(libc::SYS_prctl, &[libc::PR_SET_NAME as u64, name + last_part])?;
    let mut facts = vec![(libc::AT_EXECFN, name)];
    if let Some(dynamic) = &program.dynamic {
        facts.extend(puppet.map(dynamic, area)?);
    }
    puppet.tell(&facts).map_err(errno)?;
    tracee.write_code(start.instruction(), code).and_then(|()| tracee.set_registers(&start)).map_err(errno)?;
    Ok(area)
}

/// A process of one thread, made to make calls.
struct Puppet {
    tracee: Tracee,
    start: Registers,
}

impl Puppet {
    fn call(&self, number: libc::c_long, args: &[u64]) -> Outcome<u64> {
        let mut registers = self.start;
        registers.prepare(number as u64, std::array::from_fn(|index| args.get(index).copied().unwrap_or(0)));
        self.tracee.set_registers(&registers).map_err(|_| Errno::CHILD)?;
        let mut signal = 0;
        loop {
            self.tracee.resume(Resume::StepWithSignal(signal));
            let waited = signals::wait(self.tracee.0, libc::__WALL).ok().flatten().filter(|it| it.exit().is_none());
            // The process has no handlers yet, so a signal runs no code.
            signal = match waited.map(|it| (it.status >> 16, libc::WSTOPSIG(it.status))).ok_or(Errno::SRCH)? {
                (0, RETURN_FROM_CALL) => match self.tracee.system_call().ok().and_then(|it| it.result()) {
                    Some(failure @ -4095..0) => return Err(Errno::from_raw_os_error(-failure as i32)),
                    Some(result) => return Ok(result as u64),
                    None => 0,
                },
                (0, signal) => signal,
                _ => 0,
            };
        }
    }

    /// Returns what the loader has to be told.
    fn map(&self, Dynamic { real, image, loader_entry }: &Dynamic, area: u64) -> Outcome<[(u64, u64); 4]> {
        self.tracee.write(area, &[real, &b"\0"[..]].concat()).map_err(errno)?;
        let file = self.call(libc::SYS_openat, &[libc::AT_FDCWD as u64, area, libc::O_RDONLY as u64])?;
        let map = |range: std::ops::Range<u64>, rights: i32, kind: i32, offset: u64| {
            let args = [range.start, range.end - range.start, rights as u64, (kind | MAP_PRIVATE) as u64, file, offset];
            if range.is_empty() { Ok(range.start) } else { self.call(libc::SYS_mmap, &args) }
        };
        let page = page_size();
        let (down, up) = (|address: u64| address / page * page, |address: u64| address.next_multiple_of(page));
        let low = image.segments.iter().map(|it| down(it.address)).min().ok_or(Errno::NOEXEC)?;
        let high = image.segments.iter().map(|it| up(it.address + it.in_memory)).max().unwrap_or(low);
        let shift = if image.is_movable {
            map(0..high - low, 0, MAP_ANONYMOUS, 0)?.wrapping_sub(low)
        } else {
            map(low..high, 0, MAP_ANONYMOUS | libc::MAP_FIXED_NOREPLACE, 0).map(|_| 0)?
        };
        for Segment { address, offset, in_file, in_memory, rights } in &image.segments {
            let start = address.wrapping_add(shift);
            let content_end = start + in_file;
            let mapped_end = if *in_file == 0 { down(start) } else { up(content_end) };
            map(down(start)..mapped_end, *rights, MAP_FIXED, down(*offset))?;
            if in_memory > in_file {
                if rights & PROT_WRITE != 0 && content_end < mapped_end {
                    self.tracee.write(content_end, &vec![0; (mapped_end - content_end) as usize]).map_err(errno)?;
                }
                map(mapped_end..up(start + in_memory), *rights, MAP_FIXED | MAP_ANONYMOUS, 0)?;
            }
        }
        self.call(libc::SYS_close, &[file])?;
        if image.executes_stack {
            let rights = PROT_READ | PROT_WRITE | PROT_EXEC | libc::PROT_GROWSDOWN;
            self.call(libc::SYS_mprotect, &[down(self.start.stack()), page, rights as u64])?;
        }
        Ok([
            (libc::AT_PHDR, image.headers.0.wrapping_add(shift)),
            (libc::AT_PHNUM, image.headers.1),
            (libc::AT_ENTRY, image.entry.wrapping_add(shift)),
            (libc::AT_BASE, self.start.instruction().wrapping_sub(*loader_entry)),
        ])
    }

    /// Changes the auxiliary vector.
    fn tell(&self, facts: &[(u64, u64)]) -> std::io::Result<()> {
        for entry in self.tracee.auxiliary_vector(self.start.stack())? {
            if let Some((_, value)) = facts.iter().find(|(key, _)| *key == entry.key) {
                self.tracee.write(entry.address + 8, &value.to_ne_bytes())?;
            }
        }
        Ok(())
    }
}
