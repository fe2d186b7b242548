//! Has a new program make room for the vDSO's stand-in before its first instruction, at the cost of one stop.

use std::collections::HashMap;

use crate::linux::arch::registers::Registers;
use crate::linux::arch::{MAP_AND_STOP_CODE, vdso};
use crate::linux::tracer::Tracee;

/// The programs that are doing so, each with its first registers and the code that was replaced.
#[derive(Default)]
pub struct Starts(HashMap<Tracee, (Registers, Vec<u64>)>);

impl Starts {
    /// At its `exec`.
    pub fn begin(&mut self, tracee: Tracee, first: Registers) -> Option<()> {
        let rights = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let words = (first.instruction()..).step_by(8).take(MAP_AND_STOP_CODE.len());
        let (code, mut registers) = (words.map(|word| tracee.read_word(word).ok()).collect::<Option<_>>()?, first);
        registers.prepare_mapping([0, vdso::SIZE, rights as u64, kind as u64, u64::MAX, 0]);
        put(tracee, &first, &MAP_AND_STOP_CODE).ok()?;
        self.0.insert(tracee, (first, code));
        tracee.set_registers(&registers).ok()
    }

    /// At any call. If it is the one that ends the mapping, gives the first registers and the room.
    pub fn end(&mut self, tracee: Tracee) -> Option<(Registers, Option<u64>)> {
        let (mut first, code) = self.0.remove(&tracee)?;
        let room = u64::try_from(tracee.registers().ok()?.mapping()).ok();
        first.skip(0);
        put(tracee, &first, &code).and_then(|()| tracee.set_registers(&first)).ok()?;
        Some((first, room))
    }

    pub fn forget(&mut self, tracee: Tracee) {
        self.0.remove(&tracee);
    }
}

fn put(tracee: Tracee, first: &Registers, code: &[u64]) -> std::io::Result<()> {
    (first.instruction()..).step_by(8).zip(code).try_for_each(|(address, word)| tracee.write_code(address, *word))
}
