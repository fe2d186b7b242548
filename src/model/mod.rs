//! The things that evarc stores and compares. Pure: no files, processes or clocks.

mod bundle;
pub mod cbor;
pub mod chance;
pub mod component;
mod digest;
mod edit;
mod entry;
mod evaluation;
#[cfg(test)]
pub mod example;
pub mod flow;
mod gap;
mod hashed;
pub mod http;
pub mod hybrid;
pub mod judgement;
pub mod layer;
pub mod manifest;
pub mod notice;
pub mod number;
mod outcome;
pub mod path;
pub mod rows;
mod sample;
mod sealed;
mod sparse;
mod table_layout;
pub mod thin;
mod validate;
mod verdict;
mod world;

pub use bundle::*;
pub use digest::*;
pub use edit::Edit;
pub use entry::*;
pub use evaluation::*;
pub use gap::*;
pub use hashed::*;
pub use outcome::*;
pub use sample::*;
pub use sealed::*;
pub use sparse::Sparse;
pub use table_layout::*;
pub use verdict::*;
pub use world::*;
