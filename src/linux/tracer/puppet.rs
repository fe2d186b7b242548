//! A program that has not run its first instruction, made to make calls.

use rustix::io::{Errno, Result};

use super::{RETURN_FROM_CALL, Resume, Tracee};
use crate::linux::arch::registers::{Registers, SYSTEM_CALL_CODE};
use crate::linux::process::signals;

pub struct Puppet {
    tracee: Tracee,
    pub start: Registers,
    code: u64,
}

impl Puppet {
    /// On the way out of its `execve`.
    pub fn take(tracee: Tracee) -> Result<Self> {
        let start = tracee.registers().map_err(|_| Errno::CHILD)?;
        let code = tracee.read_word(start.instruction()).map_err(|_| Errno::FAULT)?;
        tracee.write_code(start.instruction(), SYSTEM_CALL_CODE).map_err(|_| Errno::FAULT)?;
        Ok(Self { tracee, start, code })
    }

    /// `SRCH` means that the process has ended and was waited for.
    pub fn call(&self, number: libc::c_long, args: &[u64]) -> Result<u64> {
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

    pub fn release(self) -> Result<()> {
        let Self { tracee, start, code } = self;
        tracee
            .write_code(start.instruction(), code)
            .and_then(|()| tracee.set_registers(&start))
            .map_err(|_| Errno::CHILD)
    }
}
