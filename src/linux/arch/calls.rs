//! System calls by name. The numbers come from the kernel's own tables, a column for each calling convention.

use std::collections::HashMap;

/// Call numbers from here up belong to x32, or to nothing, and are not followed.
pub const FOREIGN_NUMBERS: u32 = 0x4000_0000;

/// A way to make system calls. A process may use any that its kernel has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Convention {
    X86_64,
    X86,
    Aarch64,
}

impl Convention {
    pub const NATIVE: Self = Self::ALL[0];
    /// Those that are followed on this machine. Few 64-bit Arm processors still run 32-bit programs.
    pub const ALL: &[Self] = if cfg!(target_arch = "x86_64") { &[Self::X86_64, Self::X86] } else { &[Self::Aarch64] };

    /// How seccomp and ptrace name it.
    pub fn id(self) -> u32 {
        match self {
            Self::X86_64 => 0xc000_003e,
            Self::X86 => 0x4000_0003,
            Self::Aarch64 => 0xc000_00b7,
        }
    }

    /// In bytes.
    pub fn word_size(self) -> u64 {
        match self {
            Self::X86_64 | Self::Aarch64 => 8,
            Self::X86 => 4,
        }
    }

    /// `None` where it has no such call.
    pub fn number(self, name: &str) -> Option<u32> {
        match self {
            Self::X86_64 => name.parse::<syscalls::x86_64::Sysno>().ok().map(|call| call.id() as u32),
            Self::X86 => name.parse::<syscalls::x86::Sysno>().ok().map(|call| call.id() as u32),
            // Its table has the call under the name without "new".
            Self::Aarch64 => {
                name.trim_start_matches("new").parse::<syscalls::aarch64::Sysno>().ok().map(|call| call.id() as u32)
            }
        }
    }
}

/// What a handler of the tracer does about each call that it follows.
pub struct CallTable<T: 'static> {
    rows: &'static [(&'static str, T)],
    by_number: HashMap<(Convention, u32), T>,
}

impl<T: Copy> CallTable<T> {
    /// A row names one call or several, apart by spaces. The most frequent come first, as filters test them in order.
    pub fn new(rows: &'static [(&'static str, T)]) -> Self {
        let mut table = Self { rows, by_number: HashMap::new() };
        let numbered = |convention| table.column(convention).map(move |(number, row)| ((convention, number), row));
        table.by_number = Convention::ALL.iter().copied().flat_map(numbered).collect();
        table
    }

    pub fn column(&self, convention: Convention) -> impl Iterator<Item = (u32, T)> + use<T> {
        self.rows.iter().flat_map(move |(names, row)| {
            names.split(' ').filter_map(move |name| Some((convention.number(name)?, *row)))
        })
    }

    pub fn get(&self, convention: Convention, number: u32) -> Option<T> {
        self.by_number.get(&(convention, number)).copied()
    }

    /// A misspelt call would not be followed, and nothing would say so.
    #[cfg(test)]
    pub fn assert_sound(&self) {
        let names: Vec<_> = self.rows.iter().flat_map(|(names, _)| names.split(' ')).collect();
        for name in &names {
            let known = [Convention::X86_64, Convention::X86, Convention::Aarch64];
            assert!(known.iter().any(|convention| convention.number(name).is_some()), "no call {name}");
            assert_eq!(names.iter().filter(|other| *other == name).count(), 1, "{name} has two rows");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arm_has_the_calls_that_take_a_folder_and_not_the_older_ones() {
        let numbers = ["openat", "newfstatat", "open", "stat"].map(|name| Convention::Aarch64.number(name));
        assert_eq!(numbers, [Some(56), Some(79), None, None]);
    }
}
