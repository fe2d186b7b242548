//! x86-64.

pub mod call_site;
pub(super) mod clock;
pub(super) mod code;
pub mod cpu;
pub mod registers;
pub mod stub_code;

pub use code::{DRAW_CODE, MAP_AND_STOP_CODE, SYSTEM_CALL_CODE};

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_X86_64;
