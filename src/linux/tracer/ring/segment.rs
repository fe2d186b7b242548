//! Memory that the tracer shares with patched processes.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};

use crate::linux::arch::stub::{IS_CLOSED, RING_SIZE};
use crate::linux::process::signals::checked;

#[derive(Clone)]
pub struct Segment(Arc<Attached>);

/// It is of System V, since a process can attach that by its number alone, without a descriptor or a name.
struct Attached {
    id: i32,
    address: usize,
}

impl Segment {
    pub fn new() -> io::Result<Self> {
        // SAFETY: the kernel chooses the address. A segment that is removed lasts until its last user has gone.
        unsafe {
            let id = checked(libc::shmget(libc::IPC_PRIVATE, RING_SIZE as usize, 0o600))?;
            let address = checked(libc::shmat(id, std::ptr::null(), 0) as isize);
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            Ok(Self(Arc::new(Attached { id, address: address? as usize })))
        }
    }

    pub fn id(&self) -> i32 {
        self.0.id
    }

    /// From now on every call stops.
    pub fn close(&self) {
        self.bytes()[IS_CLOSED as usize].store(1, Ordering::SeqCst);
    }

    pub fn is_closed(&self) -> bool {
        self.bytes()[IS_CLOSED as usize].load(Ordering::Relaxed) != 0
    }

    pub fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: the memory is attached for as long as `self` lives.
        unsafe { std::slice::from_raw_parts(self.0.address as *const _, RING_SIZE as usize) }
    }

    pub fn word(&self, offset: u64) -> &AtomicU32 {
        let bytes = &self.bytes()[offset as usize & !3..][..4];
        // SAFETY: these four bytes are aligned, and are never used one by one.
        unsafe { &*bytes.as_ptr().cast() }
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        // SAFETY: nothing refers to it any more.
        unsafe { libc::shmdt(self.address as *const _) };
    }
}
