//! The tracer: ptrace, woken by a seccomp filter, stopping on the way out of a call only where it must.
//!
//! It knows nothing of files, peers or sandboxes. It passes each event to its handlers, in their order.

mod address;
pub mod arguments;
pub mod borrow;
pub mod filter;
mod handover;
pub mod libuv;
pub mod ring;
pub mod socket_table;
pub mod tracee;
mod waits;

use std::any::Any;
use std::collections::HashSet;
use std::io;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

pub use address::{Address, Socket};
use handover::Handover;
use ring::{Logged, Slots};
use rustix::io::Errno;
pub use tracee::{Resume, SystemCall, Tracee};
use waits::Waits;
pub use waits::filter as filter_of_waits;

use crate::error::{Error, ErrorKind, Result};
use crate::linux::process::{Instruction, signals};
use crate::sync::locked;

pub const RETURN_FROM_CALL: i32 = libc::SIGTRAP | 0x80;
/// How often the ring is emptied while nothing stops: when it was just used, and at the least. Only a change that
/// someone else makes within this time of a read goes unnoticed.
const EMPTYING: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(8)];

const FORKS: [i32; 3] = [libc::PTRACE_EVENT_FORK, libc::PTRACE_EVENT_VFORK, libc::PTRACE_EVENT_CLONE];
const FORBIDDEN: &str =
    "ptrace is forbidden here, or evarc itself runs under strace, gdb or another evarc; see `evarc doctor`";
const TOO_OLD: &str = "this kernel does not tell a tracer about system calls; Linux 5.3 and later do";

/// A user of the tracer. All its methods but `on_logged` are called in the tracer's thread, while the tracee is stopped.
pub trait Handler: Any + Send {
    /// A command has one filter. Each handler adds the calls that it wants to see to that of the ones before it.
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        others
    }
    /// Whether that filter stops each call that reads, sets or passes on a thread's CPUs, as `Resume::RunNearby` needs.
    fn follows_affinity(&self, others: bool) -> bool {
        others
    }
    fn begin(&mut self, _first: Tracee) -> io::Result<()> {
        Ok(())
    }
    /// On the way into a call.
    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume;
    /// For a call that went by the ring.
    fn on_logged(&mut self, _logged: &Logged) {}
    /// On the way out, if any handler has asked for that.
    fn on_return(&mut self, _tracee: Tracee) {}
    fn on_exec(&mut self, _tracee: Tracee) -> Resume {
        Resume::Run
    }
    /// Before any event of the child.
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
    ring: Option<Slots>,
}

impl Shared {
    /// Says whether it held anything.
    fn empty_ring(&mut self) -> bool {
        let all = self.ring.as_mut().map(Slots::take).unwrap_or_default();
        for logged in &all {
            self.handlers.iter_mut().for_each(|handler| handler.on_logged(logged));
        }
        !all.is_empty()
    }
}

impl Tracer {
    /// The command must have the handlers' filter.
    pub fn attach(pid: i32, handlers: Vec<Box<dyn Handler>>, ring: Option<Slots>) -> Result<Self> {
        let handover = handlers.iter().fold(false, |others, handler| handler.follows_affinity(others));
        let (handover, has_ring) = (handover.then(Handover::default), ring.is_some());
        let shared = Arc::new(Mutex::new(Shared { handlers, living: HashSet::from([Tracee(pid)]), ring }));
        if has_ring {
            let shared = Arc::downgrade(&shared);
            std::thread::Builder::new().spawn(move || keep_emptying(&shared))?;
        }
        let (report_seizure, seized) = mpsc::channel();
        let (running, ended) = mpsc::channel();
        let thread_shared = shared.clone();
        std::thread::Builder::new().spawn(move || {
            let _running = running;
            let begun = locked(&thread_shared).handlers.iter_mut().try_for_each(|handler| handler.begin(Tracee(pid)));
            let seized = begun.and_then(|()| Tracee(pid).seize()).map_err(|error| (error, FORBIDDEN));
            let _ =
                report_seizure.send(seized.and_then(|()| Tracee(pid).try_asking().map_err(|error| (error, TOO_OLD))));
            serve(&thread_shared, handover);
            let shared = &mut *locked(&thread_shared);
            shared.empty_ring();
            shared.ring = None;
        })?;
        match seized.recv() {
            Ok(Err((error, hint))) => Err(Error::new(format!("cannot trace the command: {error}"))
                .of_kind(ErrorKind::TracingForbidden)
                .with_hint(hint)),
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
        let shared = &mut *locked(&self.shared);
        shared.empty_ring();
        let handlers = &mut shared.handlers;
        let place = handlers.iter().position(|handler| (&**handler as &dyn Any).is::<H>())?;
        (handlers.remove(place) as Box<dyn Any>).downcast().ok().map(|handler| *handler)
    }

    /// For a handler that has to see through what it has begun.
    pub fn with<H: Handler, T>(&self, work: impl FnOnce(&mut H) -> T) -> Option<T> {
        let handlers = &mut locked(&self.shared).handlers;
        handlers.iter_mut().find_map(|handler| (&mut **handler as &mut dyn Any).downcast_mut()).map(work)
    }

    /// Serves the processes that outlived the command until they end.
    pub fn outlast(self) {
        let _ = self.ended.recv();
    }
}

fn keep_emptying(shared: &Weak<Mutex<Shared>>) {
    let [shortest, longest] = EMPTYING;
    let mut pause = shortest;
    let empty = |shared: Arc<Mutex<Shared>>| {
        let shared = &mut *locked(&shared);
        shared.ring.is_some().then(|| shared.empty_ring())
    };
    while let Some(was_used) = shared.upgrade().and_then(empty) {
        pause = if was_used { shortest } else { longest.min(2 * pause) };
        std::thread::sleep(pause);
    }
}

fn serve(shared: &Mutex<Shared>, mut handover: Option<Handover>) {
    let (mut members, mut waits, mut bound) = (locked(shared).living.clone(), Waits::default(), None);
    // The children that have stopped before their parents have told of them.
    let mut early = HashSet::new();
    while let Ok(Some(waited)) = signals::wait(-1, libc::__WALL | libc::__WNOTHREAD) {
        drop(bound.take());
        let tracee = Tracee(waited.pid);
        let shared = &mut *locked(shared);
        shared.empty_ring();
        let Shared { handlers, living, .. } = shared;
        if waited.exit().is_some() {
            living.remove(&tracee);
            early.remove(&tracee);
            waits.forget(tracee);
            handlers.iter_mut().for_each(|handler| handler.on_exit(tracee));
            early.extract_if(|child| is_orphan(*child, living)).for_each(|child| child.resume(Resume::Run));
            continue;
        }
        if living.insert(tracee) {
            members.insert(tracee);
            if libc::WSTOPSIG(waited.status) == libc::SIGTRAP && !is_orphan(tracee, living) {
                early.insert(tracee);
                continue;
            }
        }
        let is_fork = FORKS.contains(&(waited.status >> 16));
        let child = is_fork.then(|| tracee.event_subject().ok()).flatten();
        let resume = dispatch(handlers, tracee, waited.status, &members, &mut waits);
        if let Some(child) = child {
            members.insert(child);
            if early.remove(&child) {
                child.resume(Resume::Run);
            } else {
                living.insert(child);
            }
        }
        match &mut handover {
            Some(handover) if libc::WSTOPSIG(waited.status) == RETURN_FROM_CALL && matches!(resume, Resume::Run) => {
                bound = handover.resume(tracee, handover.after_call(tracee));
            }
            Some(handover) => bound = handover.resume(tracee, resume),
            None => tracee.resume(resume),
        }
    }
}

/// A parent that is killed tells of nobody. Its threads go with it.
fn is_orphan(child: Tracee, living: &HashSet<Tracee>) -> bool {
    !living.contains(&Tracee(child.parent())) && child.process() == child.0
}

fn dispatch(
    handlers: &mut [Box<dyn Handler>],
    tracee: Tracee,
    status: i32,
    members: &HashSet<Tracee>,
    waits: &mut Waits,
) -> Resume {
    // The last handler that asks for more than to go on has its way, but none can deny another the result.
    let combine = |earlier, later| match (earlier, later) {
        (_, Resume::Run) | (Resume::UntilCallReturns, Resume::RunNearby) => earlier,
        _ => later,
    };
    let handlers = handlers.iter_mut();
    match (status >> 16, libc::WSTOPSIG(status)) {
        (libc::PTRACE_EVENT_SECCOMP, _) if handlers.len() > 0 => match tracee.system_call() {
            Ok(call) if waits.on_call(tracee, &call) => Resume::UntilCallReturns,
            Ok(call) => handlers.fold(Resume::Run, |earlier, handler| match earlier {
                Resume::Borrowed | Resume::Answered => earlier,
                _ => combine(earlier, handler.on_call(tracee, &call)),
            }),
            // A call that no handler could look at must not get past a sandbox.
            Err(_) => fail(tracee, Errno::NOSYS),
        },
        (libc::PTRACE_EVENT_EXEC, _) => {
            waits.forget(tracee);
            handlers.map(|handler| handler.on_exec(tracee)).fold(Resume::Run, combine)
        }
        (event, _) if FORKS.contains(&event) => {
            handlers.for_each(|handler| handler.on_fork(tracee));
            Resume::Run
        }
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Resume::Listen,
        (0, RETURN_FROM_CALL) => waits.on_step(tracee).unwrap_or_else(|| {
            handlers.for_each(|handler| handler.on_return(tracee));
            Resume::Run
        }),
        (0, signal) => {
            let is_from_outside = tracee.signal_sender().is_ok_and(|sender| !members.contains(&Tracee(sender)));
            let mut consents = handlers.map(|handler| handler.on_signal(tracee, signal, is_from_outside));
            match consents.all(|consent| consent) {
                true => waits.on_signal(tracee, signal).unwrap_or(Resume::WithSignal(signal)),
                false => Resume::Run,
            }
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
