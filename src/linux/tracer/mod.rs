//! The tracer: ptrace, woken by a seccomp filter, stopping on the way out of a call only where it must.
//!
//! It knows nothing of files, peers or sandboxes. It passes each event to its handlers, in their order.

mod address;
pub mod arguments;
pub mod filter;
mod handover;
pub mod socket_table;
pub mod tracee;

use std::any::Any;
use std::collections::HashSet;
use std::io;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use address::{Address, Socket};
use handover::Handover;
use rustix::io::Errno;
pub use tracee::{Resume, SystemCall, Tracee};

use crate::error::{Error, ErrorKind, Result};
use crate::linux::process::{Instruction, signals};
use crate::sync::locked;

pub const RETURN_FROM_CALL: i32 = libc::SIGTRAP | 0x80;

/// A user of the tracer. All its methods are called in the tracer's thread, while the tracee is stopped.
pub trait Handler: Any + Send {
    /// The calls that it wants to see. A command has one filter: that of its last handler, which must cover the others'.
    fn filter(&self) -> Vec<Instruction>;
    /// Whether that filter stops each call that reads, sets or passes on a thread's CPUs, as `Resume::RunNearby` needs.
    fn follows_affinity(&self) -> bool {
        false
    }
    fn begin(&mut self, _first: Tracee) -> io::Result<()> {
        Ok(())
    }
    /// On the way into a call.
    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume;
    /// On the way out, if any handler has asked for that.
    fn on_return(&mut self, _tracee: Tracee) {}
    fn on_exec(&mut self, _tracee: Tracee) -> Resume {
        Resume::Run
    }
    fn on_fork(&mut self, _parent: Tracee) {}
    fn on_exit(&mut self, _tracee: Tracee) {}
    /// Says whether the signal is to be delivered.
    fn on_signal(&mut self, _tracee: Tracee, _signal: i32, _is_from_outside: bool) -> bool {
        true
    }
}

/// A thread that traces one process tree until its last member has ended.
pub struct Tracer {
    shared: Arc<Mutex<Shared>>,
    ended: Receiver<()>,
}

struct Shared {
    /// Once they are all taken, calls are only let through.
    handlers: Vec<Box<dyn Handler>>,
    living: HashSet<Tracee>,
}

impl Tracer {
    /// The command must have the filter of the last handler.
    pub fn attach(pid: i32, handlers: Vec<Box<dyn Handler>>) -> Result<Self> {
        let handover = handlers.last().is_some_and(|last| last.follows_affinity()).then(Handover::default);
        let shared = Arc::new(Mutex::new(Shared { handlers, living: HashSet::from([Tracee(pid)]) }));
        let (report_seizure, seized) = mpsc::channel();
        let (running, ended) = mpsc::channel();
        let thread_shared = shared.clone();
        std::thread::Builder::new().spawn(move || {
            let _running = running;
            let begun = locked(&thread_shared).handlers.iter_mut().try_for_each(|handler| handler.begin(Tracee(pid)));
            let _ = report_seizure.send(begun.and_then(|()| Tracee(pid).seize()));
            serve(&thread_shared, handover);
        })?;
        match seized.recv() {
            Ok(Err(error)) => Err(Error::new(format!("cannot trace the command: {error}")).of_kind(ErrorKind::TracingForbidden).with_hint(
                "ptrace is forbidden here, or evarc itself runs under strace, gdb or another evarc; see `evarc doctor`",
            )),
            _ => Ok(Self { shared, ended }),
        }
    }

    /// Waits until the tree has ended or the grace is over, and names the processes that are still running.
    pub fn survivors(&self, grace: Duration) -> Vec<String> {
        let _ = self.ended.recv_timeout(grace);
        let is_process = |tracee: &&Tracee| tracee.process() == tracee.0;
        locked(&self.shared).living.iter().filter(is_process).map(|tracee| tracee.name()).collect()
    }

    /// The handler of this type, which gets no further event.
    pub fn take<H: Handler>(&self) -> Option<H> {
        let handlers = &mut locked(&self.shared).handlers;
        let place = handlers.iter().position(|handler| (&**handler as &dyn Any).is::<H>())?;
        (handlers.remove(place) as Box<dyn Any>).downcast().ok().map(|handler| *handler)
    }

    /// Serves the processes that outlived the command until they end.
    pub fn outlast(self) {
        let _ = self.ended.recv();
    }
}

fn serve(shared: &Mutex<Shared>, mut handover: Option<Handover>) {
    let (mut members, mut bound) = (HashSet::new(), None);
    while let Ok(Some(waited)) = signals::wait(-1, libc::__WALL | libc::__WNOTHREAD) {
        drop(bound.take());
        let tracee = Tracee(waited.pid);
        let Shared { handlers, living } = &mut *locked(shared);
        if waited.exit().is_some() {
            living.remove(&tracee);
            handlers.iter_mut().for_each(|handler| handler.on_exit(tracee));
            continue;
        }
        if living.insert(tracee) || members.is_empty() {
            members.insert(tracee);
        }
        let resume = dispatch(handlers, tracee, waited.status, &members);
        match &mut handover {
            Some(handover) => bound = handover.resume(tracee, resume),
            None => tracee.resume(resume),
        }
    }
}

fn dispatch(handlers: &mut [Box<dyn Handler>], tracee: Tracee, status: i32, members: &HashSet<Tracee>) -> Resume {
    // The last handler that asks for more than to go on has its way.
    let combine = |earlier, later| if matches!(later, Resume::Run) { earlier } else { later };
    let handlers = handlers.iter_mut();
    match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_SECCOMP, _) if handlers.len() > 0 => match tracee.system_call() {
            Ok(call) => handlers.map(|handler| handler.on_call(tracee, &call)).fold(Resume::Run, combine),
            // A call that no handler could look at must not get past a sandbox.
            Err(_) => fail(tracee, Errno::NOSYS),
        },
        (libc::PTRACE_EVENT_EXEC, _) => handlers.map(|handler| handler.on_exec(tracee)).fold(Resume::Run, combine),
        (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _) => {
            handlers.for_each(|handler| handler.on_fork(tracee));
            Resume::Run
        }
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Resume::Listen,
        (0, RETURN_FROM_CALL) => {
            handlers.for_each(|handler| handler.on_return(tracee));
            Resume::Run
        }
        (0, signal) => {
            let is_from_outside = tracee.signal_sender().is_ok_and(|sender| !members.contains(&Tracee(sender)));
            let mut consents = handlers.map(|handler| handler.on_signal(tracee, signal, is_from_outside));
            if consents.all(|consent| consent) { Resume::WithSignal(signal) } else { Resume::Run }
        }
        _ => Resume::Run,
    }
}

/// The call is not made, and seems to return this.
pub fn skip(tracee: Tracee, result: i64) -> Resume {
    // It fails only if the thread has been killed.
    let _ = tracee.change_registers(|registers| registers.skip(result));
    Resume::Run
}

pub fn fail(tracee: Tracee, errno: Errno) -> Resume {
    skip(tracee, -i64::from(errno.raw_os_error()))
}
