//! Decides whether runs agree. Pure: no files, processes or clocks.

pub mod figures;
pub mod outputs;
