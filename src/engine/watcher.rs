//! How long work reports on itself. The library never prints.

use crate::run::Signaller;

/// Every method does nothing unless it is overridden.
pub trait Watcher: Send + Sync {
    /// A new step has begun.
    fn step(&self, _what: &str) {}
    fn bytes(&self, _done: u64, _total: u64) {}
    /// The recorded command is running, and has the terminal.
    fn command_started(&self, _signaller: Signaller) {}
    fn command_stopped(&self, _signal: i32) {}
    fn command_continued(&self) {}
    fn command_ended(&self) {}
}

pub struct Unwatched;

impl Watcher for Unwatched {}
