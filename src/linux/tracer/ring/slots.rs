//! Takes the logged calls out of the ring.
//!
//! Each slot has a state of its own, so a writer that is slow or was killed holds up no other. A call is made only
//! after its slot is ready.

use std::sync::atomic::Ordering;

use bstr::ByteSlice;

use super::{Logged, Segment};
use crate::linux::arch::stub::{FIRST_SLOT, READY, SLOT_SIZE, SLOTS, STATES, Slot};
use crate::linux::tracer::{SystemCall, Tracee};

pub struct Slots(pub(super) Segment);

impl Slots {
    /// The calls that were logged before now, in their order.
    pub fn take(&mut self) -> Vec<Logged> {
        let (next, bytes) = (self.0.word(0).load(Ordering::Acquire), self.0.bytes());
        let states = bytes[STATES as usize..][..SLOTS as usize].iter();
        let slots = states.zip(bytes[FIRST_SLOT as usize..].chunks_exact(SLOT_SIZE as usize));
        let mut taken = Vec::new();
        for (state, slot) in slots.filter(|(state, _)| state.load(Ordering::Acquire) == READY) {
            // SAFETY: it is aligned, nobody writes to a slot that is ready, and any bytes are a slot.
            let Slot { sequence, thread, number, args, path } = unsafe { slot.as_ptr().cast::<Slot>().read() };
            // A later one may follow one of its own thread that this pass has already gone by.
            let age = next.wrapping_sub(sequence) as i32;
            if age > 0 {
                state.store(0, Ordering::Release);
                let path = path[..path.find_byte(0).unwrap_or(0)].into();
                taken.push((age, Logged { tracee: Tracee(thread), call: SystemCall::of(number, args), path }));
            }
        }
        taken.sort_unstable_by_key(|(age, _)| -age);
        taken.into_iter().map(|(_, logged)| logged).collect()
    }
}
