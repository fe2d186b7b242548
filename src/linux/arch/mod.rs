//! What depends on the processor.

mod calls;
pub mod cpuid;
pub mod instructions;
pub mod registers;
pub mod shed;

pub use calls::{CallTable, Convention, FOREIGN_NUMBERS};
