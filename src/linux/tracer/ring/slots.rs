//! The tracer's side of the shared memory.
//!
//! Each slot has a state of its own, so a writer that is slow or was killed holds up no other. A call is made only
//! after its slot is ready.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};

use bstr::ByteSlice;

use super::Logged;
use crate::linux::arch::stub::{FIRST_SLOT, IS_CLOSED, READY, RING_SIZE, SLOT_SIZE, SLOTS, STATES, Slot};
use crate::linux::process::signals::checked;
use crate::linux::tracer::{SystemCall, Tracee};

#[derive(Clone)]
pub struct Slots(Arc<Segment>);

/// System V memory, since a process can attach that by its number alone, without a descriptor or a name.
struct Segment {
    id: i32,
    address: usize,
}

impl Slots {
    pub(super) fn new() -> io::Result<Self> {
        // SAFETY: the kernel chooses the address. A segment that is removed lasts until its last user has gone.
        unsafe {
            let id = checked(libc::shmget(libc::IPC_PRIVATE, RING_SIZE as usize, 0o600))?;
            let address = checked(libc::shmat(id, std::ptr::null(), 0) as isize);
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            Ok(Self(Arc::new(Segment { id, address: address? as usize })))
        }
    }

    pub(super) fn id(&self) -> i32 {
        self.0.id
    }

    /// From now on every call stops.
    pub(super) fn close(&self) {
        self.byte(IS_CLOSED).store(1, Ordering::SeqCst);
    }

    pub(super) fn is_closed(&self) -> bool {
        self.byte(IS_CLOSED).load(Ordering::Relaxed) != 0
    }

    /// The calls that were logged before now, in their order. Only one thread at a time may take them.
    pub fn take(&self) -> Vec<Logged> {
        // SAFETY: the segment begins with this number, which is only changed atomically.
        let next = unsafe { AtomicU32::from_ptr(self.0.address as *mut u32) }.load(Ordering::Acquire);
        let mut taken = Vec::new();
        for index in (0..SLOTS).filter(|index| self.byte(STATES + index).load(Ordering::Acquire) == READY) {
            let place = self.0.address + (FIRST_SLOT + index * SLOT_SIZE) as usize;
            // SAFETY: it lies within the segment, nobody writes to a slot that is ready, and any bytes are a slot.
            let Slot { sequence, thread, number, args, path } = unsafe { (place as *const Slot).read() };
            // A later one may follow one of its own thread that this pass has already gone by.
            let age = next.wrapping_sub(sequence) as i32;
            if age > 0 {
                self.byte(STATES + index).store(0, Ordering::Release);
                let path = path[..path.find_byte(0).unwrap_or(0)].into();
                taken.push((age, Logged { tracee: Tracee(thread), call: SystemCall::of(number, args), path }));
            }
        }
        taken.sort_unstable_by_key(|(age, _)| -age);
        taken.into_iter().map(|(_, logged)| logged).collect()
    }

    fn byte(&self, offset: u64) -> &AtomicU8 {
        // SAFETY: every offset that is used lies within the segment, which outlives `self`.
        unsafe { AtomicU8::from_ptr((self.0.address + offset as usize) as *mut u8) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: nothing refers to it any more.
        unsafe { libc::shmdt(self.address as *const _) };
    }
}
