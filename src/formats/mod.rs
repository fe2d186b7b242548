//! Readers of files that people and other tools write.

pub mod spec;
