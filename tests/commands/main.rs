//! Record, replay and the everyday commands, end to end.

#[path = "../lab/mod.rs"]
mod lab;

mod everyday;
mod faults;
mod files;
mod gaps;
mod processes;
mod replaying;
mod result_files;
#[cfg(target_arch = "x86_64")]
mod ring;
mod sequences;
mod streams;
mod terminal;
mod verdicts;
