//! What depends on the processor.

pub mod call_site;
mod calls;
pub mod cpuid;
pub mod instructions;
pub mod registers;
pub mod shed;
pub mod stub;
pub mod vdso;

pub use calls::{CallTable, Convention, FOREIGN_NUMBERS};
