//! Tells the shared memory, semaphores and message queues that a run makes from those that it finds.

use std::collections::HashSet;
use std::ffi::CString;

use bstr::BString;

use crate::model::path;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Object {
    /// Those of System V, by key.
    Memory(i32),
    Semaphores(i32),
    Messages(i32),
    Queue(BString),
}

#[derive(Default)]
pub struct Objects(HashSet<Object>);

impl Objects {
    /// What it is, if the run names it for the first time and it is there already.
    pub fn found(&mut self, object: Object) -> Option<String> {
        (self.0.insert(object.clone()) && object.exists()).then(|| match object {
            Object::Memory(key) => format!("the shared memory with key {key:#x}"),
            Object::Semaphores(key) => format!("the semaphores with key {key:#x}"),
            Object::Messages(key) => format!("the message queue with key {key:#x}"),
            Object::Queue(name) => format!("the message queue /{}", path::text(&name)),
        })
    }
}

impl Object {
    fn exists(&self) -> bool {
        // SAFETY: without flags these calls only look, the name ends with a zero, and the descriptor is nobody else's.
        unsafe {
            match *self {
                Self::Memory(libc::IPC_PRIVATE)
                | Self::Semaphores(libc::IPC_PRIVATE)
                | Self::Messages(libc::IPC_PRIVATE) => false,
                Self::Memory(key) => libc::shmget(key, 0, 0) >= 0,
                Self::Semaphores(key) => libc::semget(key, 0, 0) >= 0,
                Self::Messages(key) => libc::msgget(key, 0) >= 0,
                Self::Queue(ref name) => CString::new(name.to_vec()).is_ok_and(|name| {
                    let queue = libc::syscall(libc::SYS_mq_open, name.as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC, 0, 0);
                    queue >= 0 && libc::close(queue as i32) == 0
                }),
            }
        }
    }
}
