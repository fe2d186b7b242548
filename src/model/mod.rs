//! The things that evarc stores and compares. Pure: no files, processes or clocks.

mod bundle;
mod digest;
mod entry;
mod evaluation;
pub mod layer;
pub mod path;
mod verdict;
mod world;

pub use bundle::*;
pub use digest::*;
pub use entry::*;
pub use evaluation::*;
pub use verdict::*;
pub use world::*;
