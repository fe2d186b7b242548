//! What a command read from the terminal. It keeps the real one, so the tracer reports its reads.

use std::os::fd::OwnedFd;

use bstr::ByteSlice;
use rustix::termios::{LocalModes, tcgetattr};

use crate::linux::tracer::Tracee;
use crate::privacy::Secrets;

const END_OF_INPUT: u8 = 4;

pub struct Typed {
    terminal: OwnedFd,
    bytes: Vec<u8>,
    /// Lines that were typed without echo.
    passwords: Vec<u8>,
}

impl Typed {
    pub(super) fn new(terminal: OwnedFd) -> Self {
        Self { terminal, bytes: Vec::new(), passwords: Vec::new() }
    }

    pub(super) fn is_input_of(&self, tracee: Tracee) -> bool {
        let device = |stat: rustix::fs::Stat| stat.st_rdev;
        rustix::fs::stat(format!("/proc/{}/fd/0", tracee.0)).map(device)
            == rustix::fs::fstat(&self.terminal).map(device)
    }

    pub(super) fn add(&mut self, bytes: &[u8]) {
        let modes = tcgetattr(&self.terminal).map_or(LocalModes::ECHO, |settings| settings.local_modes);
        if modes.contains(LocalModes::ICANON) && !modes.contains(LocalModes::ECHO) {
            self.passwords.extend(bytes);
            self.bytes.extend(bytes.iter().filter(|byte| **byte == b'\n'));
        } else if bytes.is_empty() && modes.contains(LocalModes::ICANON) {
            // After an unfinished line, the first one only hands that line over.
            let unfinished = self.bytes.last().is_some_and(|last| ![b'\n', END_OF_INPUT].contains(last));
            self.bytes.extend(std::iter::repeat_n(END_OF_INPUT, 1 + usize::from(unfinished)));
        } else {
            self.bytes.extend(bytes);
        }
    }

    pub(super) fn finish(self, secrets: &Secrets, withheld: &mut Vec<String>) -> Vec<u8> {
        for password in self.passwords.lines().filter(|line| !line.is_empty()) {
            secrets.learn_value("stdin", password);
            withheld.push("stdin".into());
        }
        self.bytes
    }
}
