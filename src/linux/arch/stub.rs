//! The places of the ring's stub in a traced program, and the memory that it shares with the tracer.

/// A process's private code. It lies below where linkers put programs, so that no heap grows into it.
pub const CODE: u64 = 0x11_0000;
/// A byte of `kind` bits for each call number. The bytes before it are the tracer's.
pub const TABLE: u64 = CODE + 0x600;
pub const NUMBERS: u64 = 0x200;
pub const STUB: u64 = CODE + 0x800;
pub const STUB_SIZE: u64 = 0x800;
/// `STUB` is the `syscall` instruction for logged calls. From here to `BODY`, the stack is still untouched.
pub const ENTRY: u64 = STUB + 0x20;
pub const BODY: u64 = STUB + 0x60;
/// What the stub has on the stack as it makes a logged call: the red zone, and the address that it came from.
pub const FRAME: u64 = 136;
/// For trampolines.
pub const LOW_CELLS: u64 = STUB + STUB_SIZE;

/// The memory that all processes share. It begins with the number of the next entry.
pub const RING: u64 = CODE + 0x2000;
pub const IS_CLOSED: u64 = 64;
/// A byte for each slot: free, `WRITING` or `READY`.
pub const STATES: u64 = 0x400;
pub const WRITING: u8 = 1;
pub const READY: u8 = 2;
pub const FIRST_SLOT: u64 = 0x1000;
pub const SLOTS: u64 = 1024;
pub const SLOT_SIZE: u64 = 512;
pub const RING_SIZE: u64 = FIRST_SLOT + SLOTS * SLOT_SIZE;

/// Under translation the memory holds answers in place of slots. Each is a word whose lowest byte is an error number,
/// and a path that ends with a zero.
pub const ANSWER_SIZE: u64 = 256;
/// A path may stand in any of so many places, from that of its hash on.
pub const WAYS: u64 = 4;
pub const HASH_SHIFT: u32 = 32 - (SLOTS * SLOT_SIZE / ANSWER_SIZE / WAYS).ilog2();
pub const HASH_FACTOR: u32 = 0x2f0b_4c47;

/// The path is absolute, and ends with a zero.
#[repr(C)]
pub struct Slot {
    pub sequence: u32,
    pub thread: i32,
    pub number: u64,
    pub args: [u64; 6],
    pub path: [u8; SLOT_SIZE as usize - 64],
}

/// The bits that say how a call is logged.
pub mod kind {
    /// Its first argument is a path.
    pub const PATH: u8 = 1;
    /// Its first argument is a descriptor, and the second a path.
    pub const AT: u8 = 2;
    /// The flags of `open` follow the path.
    pub const OPENS: u8 = 4;
    /// With `AT`: it has no path.
    pub const UNNAMED: u8 = 8;
    /// With `AT`: it has a message in place of a path, and is let through if that has no address.
    pub const MESSAGE: u8 = 16;
    /// It is not logged, but looked up among the answers.
    pub const ANSWERED: u8 = 32;
    /// With `ANSWERED`: it reads a link.
    pub const READS_LINK: u8 = 64;
    /// It is not logged, but only let through.
    pub const PASSES: u8 = 128;
}
