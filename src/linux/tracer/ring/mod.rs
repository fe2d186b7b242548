//! The tracer's fast path: calls that only read are logged to shared memory by the program itself, and do not stop.
//!
//! A call site is patched when it first stops. A site that is not known, a process that cannot be patched, a long
//! path and a full ring all stop as before, so nothing is missed. The ring is emptied before each stop is looked at,
//! so a handler learns of a read before any change that the run makes afterwards.
//!
//! Seccomp notification would be cheaper than a stop too, but a signal can make a notified call fail, which breaks
//! ordinary shell scripts.

mod answers;
#[cfg(target_arch = "x86_64")]
mod patcher;
#[cfg(target_arch = "x86_64")]
mod patches;
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code, reason = "only the patcher makes one"))]
mod segment;
mod slots;

use bstr::BString;

pub use self::answers::{Answers, Given};
use self::segment::Segment;
pub use self::slots::Slots;
use super::{Handler, SystemCall, Tracee};
use crate::linux::arch::stub::kind::{ANSWERED, MESSAGE, UNNAMED};

/// A call that was made without a stop.
pub struct Logged {
    /// It may have ended since.
    pub tracee: Tracee,
    pub call: SystemCall,
    /// Absolute, but not yet resolved.
    pub path: BString,
}

/// For a run that is observed: the handler that patches it, and the memory that it writes to.
pub fn for_logging() -> Option<(Box<dyn Handler>, Slots)> {
    patcher(0, |kind| kind).map(|(patcher, segment)| (patcher, Slots(segment)))
}

/// For a run whose paths are translated.
pub fn for_answering() -> Option<(Box<dyn Handler>, Answers)> {
    let answered = |kind| if kind & (UNNAMED | MESSAGE) == 0 { kind | ANSWERED } else { 0 };
    patcher(libc::SHM_RDONLY, answered).map(|(patcher, segment)| (patcher, Answers(segment)))
}

#[cfg(target_arch = "x86_64")]
fn patcher(rights: i32, adapt: fn(u8) -> u8) -> Option<(Box<dyn Handler>, Segment)> {
    patcher::Patcher::new(rights, adapt).map(|(patcher, segment)| (Box::new(patcher) as _, segment))
}

/// No call site is known on another processor.
#[cfg(not(target_arch = "x86_64"))]
fn patcher(_rights: i32, _adapt: fn(u8) -> u8) -> Option<(Box<dyn Handler>, Segment)> {
    None
}
