//! System V's shared memory, semaphores and queues, which are the whole machine's without a namespace.
//!
//! A run gets keys of its own, can use only what it has made, and leaves nothing.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use rustix::io::Errno;

use super::edit::Edit;
use super::{After, Outcome, Step};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Family {
    Memory,
    Semaphores,
    Messages,
}

#[derive(Default)]
pub struct Objects {
    own: HashSet<(Family, i32)>,
    keys: RandomState,
}

impl Objects {
    pub fn open(&self, call: &mut Edit, family: Family) -> Step {
        if call.int(0) != libc::IPC_PRIVATE {
            call.args[0] = (self.keys.hash_one(call.int(0)) as u32).max(1).into();
        }
        Step::Run(After::OpenedIpc(family))
    }

    pub fn add(&mut self, family: Family, id: i32) {
        self.own.insert((family, id));
    }

    pub fn reach(&self, family: Family, id: i32) -> Outcome {
        if self.own.contains(&(family, id)) { Ok(Step::Pass) } else { Err(Errno::INVAL) }
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        for (family, id) in self.own.drain() {
            // SAFETY: removal reads and writes no memory.
            unsafe {
                match family {
                    Family::Memory => libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut()),
                    Family::Semaphores => libc::semctl(id, 0, libc::IPC_RMID),
                    Family::Messages => libc::msgctl(id, libc::IPC_RMID, std::ptr::null_mut()),
                }
            };
        }
    }
}
