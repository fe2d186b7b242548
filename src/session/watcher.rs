//! How long work reports on itself. The library never prints.

use std::time::Duration;

#[cfg(target_os = "linux")]
use crate::linux::process::Signaller;

/// Every method does nothing unless it is overridden.
pub trait Watcher: Send + Sync {
    /// A new step has begun.
    fn step(&self, _what: &str) {}
    /// How far a run has come that may take hours.
    fn progress(&self, _how_far: &str) {}
    fn bytes(&self, _done: u64, _total: u64) {}
    /// Something that the user should know, and that no report holds.
    fn remark(&self, _text: &str) {}
    /// The recorded command is running, and has the terminal.
    #[cfg(target_os = "linux")]
    fn command_started(&self, _signaller: Signaller) {}
    fn command_stopped(&self, _signal: i32) {}
    fn command_continued(&self) {}
    fn command_ended(&self) {}
    /// Those of an evaluation or of a search. From now on, the user may ask for an early end that keeps what is done.
    fn trials_started(&self) {}
    fn is_interrupted(&self) -> bool {
        false
    }
    /// An estimate for the trials that are planned so far.
    fn time_left(&self, _left: Duration) {}
}

pub struct Unwatched;

impl Watcher for Unwatched {}
