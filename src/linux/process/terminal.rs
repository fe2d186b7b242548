//! Pseudo-terminals.

use std::os::fd::{AsFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::io::Result;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, unlockpt};
use rustix::termios::{self, OptionalActions::Now, OutputModes, Termios, Winsize};

pub struct Pty {
    pub master: OwnedFd,
    pub slave: OwnedFd,
}

impl Pty {
    /// Opens one through the `dev/ptmx` below `root`. Output passes through it unchanged.
    pub fn open(root: impl AsFd, rows: u16, columns: u16) -> Result<Self> {
        let master =
            rustix::fs::openat(root, "dev/ptmx", OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
        unlockpt(&master)?;
        let slave = ioctl_tiocgptpeer(&master, OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        termios::tcsetwinsize(&master, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 })?;
        let pty = Self { master, slave };
        pty.configure(|settings| settings.output_modes.remove(OutputModes::OPOST))?;
        Ok(pty)
    }

    pub fn configure(&self, change: impl FnOnce(&mut Termios)) -> Result<()> {
        let mut settings = termios::tcgetattr(&self.slave)?;
        change(&mut settings);
        termios::tcsetattr(&self.slave, Now, &settings)
    }
}

/// Keeps a pseudo-terminal and the real terminal behind it alike: the command's settings go to the
/// real one (curses makes them through standard output), and the real one's size comes back.
pub struct Mirror {
    settings: Termios,
    processes_output: bool,
}

impl Mirror {
    pub fn new(pty: &Pty, real: impl AsFd) -> Result<Self> {
        let mut settings = termios::tcgetattr(real)?;
        let processes_output = settings.output_modes.contains(OutputModes::OPOST);
        settings.output_modes.remove(OutputModes::OPOST);
        termios::tcsetattr(&pty.slave, Now, &settings)?;
        Ok(Self { settings: termios::tcgetattr(&pty.slave)?, processes_output })
    }

    pub fn update(&mut self, master: impl AsFd, real: impl AsFd) {
        let modes = |of: &Termios| (of.input_modes, of.output_modes, of.local_modes, format!("{:?}", of.special_codes));
        if let Ok(mut settings) = termios::tcgetattr(&master)
            && modes(&settings) != modes(&self.settings)
        {
            self.settings = settings.clone();
            let done_already = settings.output_modes.contains(OutputModes::OPOST);
            settings.output_modes.set(OutputModes::OPOST, self.processes_output && !done_already);
            let _ = termios::tcsetattr(&real, Now, &settings);
        }
        if follow_size(&real, &master) {
            // The command may have asked for the size before it was passed on.
            let _ = rustix::process::kill_current_process_group(rustix::process::Signal::WINCH);
        }
    }
}

/// Returns whether the size changed.
pub fn follow_size(real: impl AsFd, master: impl AsFd) -> bool {
    match (termios::tcgetwinsize(real), termios::tcgetwinsize(&master)) {
        (Ok(size), Ok(old)) if (size.ws_row, size.ws_col) != (old.ws_row, old.ws_col) => {
            termios::tcsetwinsize(master, size).is_ok()
        }
        _ => false,
    }
}
