//! Keeps the tracer and a thread that stops in quick succession on one CPU.
//!
//! The scheduler wakes each of the two on an idle CPU, and in a virtual machine that can cost more than the rest of a
//! stop. So the thread is bound to the tracer's CPU for the moment in which it is woken. It cannot notice: each call
//! that would read or pass on its CPUs stops it first, and by the time that a stop is looked at, it has them back.

use std::time::{Duration, Instant};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

use super::tracee::{Resume, Tracee};

/// Threads that take turns, or that compute between their calls, are left where the scheduler has put them.
const STREAK: u32 = 8;
const QUICK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Handover {
    /// The thread that stopped last, when, and how many times in a row.
    last: Option<(Tracee, Instant, u32)>,
    /// A command that sets the CPUs of its threads is left alone from then on, lest a setting of its own be undone.
    is_pinned: bool,
}

/// Gives a thread its CPUs back when it is dropped.
pub struct Bound(Option<Pid>, CpuSet);

impl Handover {
    /// How to go on from the end of a call: as from its start.
    pub fn after_call(&self, tracee: Tracee) -> Resume {
        if self.last.is_some_and(|(last, ..)| last == tracee) { Resume::RunNearby } else { Resume::Run }
    }

    /// The result binds the tracer, and is for the wait that follows: a thread that it starts must not inherit that.
    pub fn resume(&mut self, tracee: Tracee, how: Resume) -> Option<Bound> {
        self.is_pinned |= matches!(how, Resume::RunPinned);
        let earlier = self.last.take().filter(|(last, at, _)| *last == tracee && at.elapsed() < QUICK);
        let streak = earlier.map_or(0, |(.., streak)| streak.saturating_add(1));
        self.last =
            matches!(how, Resume::RunNearby | Resume::Answered | Resume::NearbyUntilCallReturns | Resume::Borrowed)
                .then(|| (tracee, Instant::now(), streak));
        let cpu = sched_getcpu();
        let is_due = self.last.is_some() && streak >= STREAK && !self.is_pinned;
        let thread = Pid::from_raw(tracee.0).filter(|_| is_due).and_then(|pid| Bound::to(Some(pid), cpu));
        let tracer = thread.as_ref().and_then(|_| Bound::to(None, cpu));
        tracee.resume(how);
        tracer
    }
}

impl Bound {
    /// `None` where the thread may not run there, or has no other CPU.
    fn to(thread: Option<Pid>, cpu: usize) -> Option<Self> {
        let own = sched_getaffinity(thread).ok().filter(|own| cpu < CpuSet::MAX_CPU && own.is_set(cpu))?;
        let mut one = CpuSet::new();
        one.set(cpu);
        (own != one && sched_setaffinity(thread, &one).is_ok()).then(|| Self(thread, own))
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        // It fails only if the thread has ended.
        let _ = sched_setaffinity(self.0, &self.1);
    }
}
