//! 64-bit Arm. It has no stub for the ring, so every call that is followed stops.

pub(super) mod clock;
pub(super) mod code;
pub mod cpu;
pub mod registers;

pub use code::{DRAW_CODE, MAP_AND_STOP_CODE, SYSTEM_CALL_CODE};

pub const ELF_MACHINE: object::elf::Machine = object::elf::EM_AARCH64;
