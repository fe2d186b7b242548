//! A module for each command. It chooses worlds and returns a plain report. Only `remedy` imports another.

pub mod audit;
pub mod compare;
pub mod diff;
pub mod doctor;
pub mod explain;
pub mod import;
pub mod lineage;
pub mod record;
pub mod remedy;
pub mod replay;
pub mod score;
pub mod sensitivity;
pub mod shell;
pub mod show;
#[cfg(test)]
mod tests;
pub mod transfer;
