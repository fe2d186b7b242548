//! Readers of files that people and other tools write.

pub mod http;
pub mod image;
pub mod pdf;
pub mod results;
pub mod spec;
