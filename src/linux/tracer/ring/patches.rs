//! The patches of one address space. Their list is kept in that memory itself, so it follows forks and threads.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::linux::arch::call_site::{self, BREAKPOINT, CELL_SIZE};
use crate::linux::arch::registers::Registers;
use crate::linux::arch::stub::{self, BODY, CODE, ENTRY, FRAME, LOW_CELLS, STUB, TABLE};
use crate::linux::arch::stub_code;
use crate::linux::tracer::Tracee;
use crate::linux::tracer::tracee::PAGE;

const MARK: u64 = u64::from_le_bytes(*b"evarc\xff\xfe\x02");
/// The list's words: the mark, these two, and a pair for each patch.
const HAS_RING: usize = 1;
const HIGH_CELLS: usize = 2;
const FIRST_PATCH: usize = 3;
const MOST_PATCHES: usize = (PAGE / CELL_SIZE) as usize;

pub struct Patches {
    pub has_ring: bool,
    pub high_cells: u64,
    all: Vec<Patch>,
}

#[derive(Clone, Copy)]
struct Patch {
    /// Of the instruction that was replaced.
    start: u64,
    /// Of the `syscall` instruction.
    call: u64,
}

impl Patches {
    /// `None` if it has no code area.
    pub fn of(tracee: Tracee) -> Option<Self> {
        let bytes = tracee.read(CODE, 8 * (FIRST_PATCH + 2 * MOST_PATCHES)).ok()?;
        let words: Vec<u64> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        let [MARK, has_ring, high_cells, ref pairs @ ..] = words[..] else { return None };
        let all = pairs.as_chunks().0.iter().map(|&[start, call]| Patch { start, call });
        Some(Self { has_ring: has_ring != 0, high_cells, all: all.take_while(|patch| patch.call != 0).collect() })
    }

    pub fn install(tracee: Tracee, table: &[u8; stub::NUMBERS as usize]) -> io::Result<()> {
        let mut list = MARK.to_ne_bytes().to_vec();
        list.resize((TABLE - CODE) as usize, 0);
        tracee.memory()?.write_all_at(&[&list[..], table, &stub_code::MACHINE_CODE].concat(), CODE)
    }

    /// From now on the stub makes this call itself, without a word.
    pub fn let_pass(tracee: Tracee, number: u64) -> io::Result<()> {
        tracee.memory()?.write_all_at(&[stub::kind::PASSES], TABLE + number)
    }

    pub fn note_ring(tracee: Tracee) -> io::Result<()> {
        tracee.write_code(word(HAS_RING), 1)
    }

    pub fn note_high_cells(tracee: Tracee, address: u64) -> io::Result<()> {
        tracee.write_code(word(HIGH_CELLS), address)
    }

    /// A site that is out of reach, or one too many, goes on stopping.
    pub fn add(&self, tracee: Tracee, moved: &[u8], call: u64) -> io::Result<()> {
        let (patch, index) = (Patch { start: call - moved.len() as u64, call }, self.all.len());
        let is_due = index < MOST_PATCHES && self.all.iter().all(|other| other.call != call);
        let Some((cell, jump)) = self.cell(index, patch).filter(|_| is_due) else { return Ok(()) };
        let memory = tracee.memory()?;
        memory.write_all_at(&call_site::trampoline(moved, call), cell)?;
        memory.write_all_at([patch.start, call].map(u64::to_ne_bytes).as_flattened(), word(FIRST_PATCH + 2 * index))?;
        // Another thread may run this instruction meanwhile, and only one byte is sure to change at once.
        memory.write_all_at(&[BREAKPOINT], patch.start)?;
        complete(&memory, patch, jump)
    }

    /// Puts back the instructions that were replaced, and ends the list.
    pub fn remove(&self, tracee: Tracee) -> io::Result<()> {
        let memory = tracee.memory()?;
        for (index, patch) in self.all.iter().enumerate() {
            // A library may have been unloaded since.
            let is_there =
                |(_, jump): &(u64, [u8; _])| tracee.read(patch.start, jump.len()).is_ok_and(|code| code == jump);
            if let Some((cell, jump)) = self.cell(index, *patch).filter(is_there) {
                memory.write_all_at(&tracee.read(cell, jump.len())?, patch.start)?;
            }
        }
        memory.write_all_at(&[0], CODE)
    }

    /// Its trampoline, and the jump to that.
    fn cell(&self, index: usize, patch: Patch) -> Option<(u64, [u8; call_site::JUMP_SIZE])> {
        let cells = [LOW_CELLS, self.high_cells].map(|first| first + CELL_SIZE * index as u64);
        cells.into_iter().find_map(|cell| Some((cell, call_site::jump(patch.start, cell)?)))
    }

    /// Whether the thread has met a patch that was half made. A child that was forked just then keeps it so.
    pub fn pass_breakpoint(&self, tracee: Tracee, registers: &mut Registers) -> bool {
        let start = registers.instruction().wrapping_sub(1);
        let Some(index) = self.all.iter().position(|patch| patch.start == start) else { return false };
        registers.jump(start);
        let (patch, cell) = (self.all[index], self.cell(index, self.all[index]));
        cell.is_some_and(|(_, jump)| tracee.memory().and_then(|memory| complete(&memory, patch, jump)).is_ok())
    }

    /// Moves a thread that is about to get a signal back to its own code, where that can be done. glibc cancels a
    /// thread that waits in a call only if it finds it at the instruction that it expects.
    pub fn leave(&self, tracee: Tracee, registers: &mut Registers) -> bool {
        let here = registers.instruction();
        let in_cell = |(index, patch): (usize, &Patch)| {
            let done = here.checked_sub(self.cell(index, *patch)?.0).filter(|done| *done < CELL_SIZE)?;
            Some((patch.start + done).min(patch.call))
        };
        let own = if (STUB..=STUB + Registers::CALL_LENGTH).contains(&here) {
            let Ok(call) = tracee.read_word(registers.stack()) else { return false };
            registers.set_stack(registers.stack() + FRAME);
            Some(call + (here - STUB))
        } else if (ENTRY..BODY).contains(&here) {
            Some(registers.patched_call())
        } else {
            self.all.iter().enumerate().find_map(in_cell)
        };
        own.map(|own| registers.jump(own)).is_some()
    }
}

fn complete(memory: &File, patch: Patch, jump: [u8; call_site::JUMP_SIZE]) -> io::Result<()> {
    memory.write_all_at(&jump[1..], patch.start + 1)?;
    memory.write_all_at(&jump[..1], patch.start)
}

fn word(index: usize) -> u64 {
    CODE + 8 * index as u64
}
