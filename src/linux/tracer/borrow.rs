//! Has a stopped thread make a call for the tracer, and then its own call again.

use std::collections::HashMap;

use super::{Resume, SystemCall, Tracee};
use crate::linux::process::Instruction;

/// Each call that is under way, with the thread's own and what it is for.
pub struct Borrowed<Purpose>(HashMap<Tracee, (u64, [u64; 6], Purpose)>);

impl<Purpose> Default for Borrowed<Purpose> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<Purpose> Borrowed<Purpose> {
    /// On the way into `own`, which must be native.
    pub fn begin(&mut self, tracee: Tracee, own: &SystemCall, number: i64, args: [u64; 6], purpose: Purpose) -> Resume {
        // It fails only if the thread has been killed.
        let _ = tracee.change_registers(|registers| registers.set_call(number as u64, args));
        self.0.insert(tracee, (own.number, own.args, purpose));
        Resume::Borrowed
    }

    /// Likewise, to give its process one more seccomp program.
    pub fn add_filter(
        &mut self,
        tracee: Tracee,
        own: &SystemCall,
        program: &[Instruction],
        purpose: Purpose,
    ) -> Option<Resume> {
        let code = Vec::from_iter(program.iter().flat_map(|instruction| instruction.to_bytes()));
        let address = tracee.put_below(own.stack, &code).ok()?;
        let header = [program.len() as u64, address].map(u64::to_ne_bytes);
        let header = tracee.put_below(own.stack - code.len() as u64, header.as_flattened()).ok()?;
        let flags = libc::SECCOMP_FILTER_FLAG_TSYNC | libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW;
        let args = [libc::SECCOMP_SET_MODE_FILTER.into(), flags, header, 0, 0, 0];
        Some(self.begin(tracee, own, libc::SYS_seccomp, args, purpose))
    }

    /// On the way out of any call. Gives the result, if it was a borrowed one.
    pub fn end(&mut self, tracee: Tracee) -> Option<(Purpose, i64)> {
        let (number, args, purpose) = self.0.remove(&tracee)?;
        let mut registers = tracee.registers().ok()?;
        let result = registers.result();
        registers.repeat(number, args);
        tracee.set_registers(&registers).ok().map(|()| (purpose, result))
    }

    pub fn forget(&mut self, tracee: Tracee) {
        self.0.remove(&tracee);
    }
}

/// The arguments of `mmap`.
pub fn anonymous_mapping(size: usize) -> [u64; 6] {
    let (rights, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    [0, size as u64, rights as u64, kind as u64, u64::MAX, 0]
}
