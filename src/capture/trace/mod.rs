//! The tracer: ptrace, woken by a seccomp filter, stopping only on the way into a call.

mod call;
pub mod filter;
mod shape;
mod tracee;
mod x86_64;

use std::collections::HashSet;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

pub use call::{Address, Call, Socket};
pub use tracee::{Resume, Tracee};
use x86_64 as arch;

use super::Observer;
use crate::error::{Error, Result};
use crate::run::signals;

const RETURN_FROM_CALL: i32 = libc::SIGTRAP | 0x80;

/// A thread that traces one process tree until its last member has ended.
pub struct Tracer {
    shared: Arc<Mutex<Shared>>,
    ended: Receiver<()>,
}

struct Shared {
    /// Once it is taken, calls are only let through.
    observer: Option<Observer>,
    living: HashSet<Tracee>,
}

impl Tracer {
    pub fn attach(pid: i32, observer: Observer) -> Result<Self> {
        let shared = Arc::new(Mutex::new(Shared { observer: Some(observer), living: HashSet::from([Tracee(pid)]) }));
        let (report_seizure, seized) = mpsc::channel();
        let (running, ended) = mpsc::channel();
        let thread_shared = shared.clone();
        std::thread::Builder::new().spawn(move || {
            let _running = running;
            let _ = report_seizure.send(Tracee(pid).seize());
            serve(&thread_shared);
        })?;
        match seized.recv() {
            Ok(Err(error)) => Err(Error::new(format!("cannot trace the command: {error}")).with_hint(
                "ptrace is forbidden here, or evarc itself runs under strace, gdb or another evarc; see `evarc doctor`",
            )),
            _ => Ok(Self { shared, ended }),
        }
    }

    /// Stops observing once the tree has ended or the grace is over, and names what is still running.
    pub fn conclude(&self, grace: Duration) -> Result<(Observer, Vec<String>)> {
        let _ = self.ended.recv_timeout(grace);
        let mut shared = lock(&self.shared);
        let observer = shared.observer.take().ok_or_else(|| Error::new("the trace has already been concluded"))?;
        let is_process = |tracee: &&Tracee| {
            let status = std::fs::read_to_string(format!("/proc/{}/status", tracee.0)).unwrap_or_default();
            status.contains(&format!("\nTgid:\t{}\n", tracee.0))
        };
        Ok((observer, shared.living.iter().filter(is_process).map(|tracee| tracee.name()).collect()))
    }

    /// Serves the processes that outlived the command until they end.
    pub fn outlast(self) {
        let _ = self.ended.recv();
    }
}

fn lock(shared: &Mutex<Shared>) -> MutexGuard<'_, Shared> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn serve(shared: &Mutex<Shared>) {
    let mut members = HashSet::new();
    while let Ok(Some(waited)) = signals::wait(-1, libc::__WALL | libc::__WNOTHREAD) {
        let tracee = Tracee(waited.pid);
        let Shared { observer, living } = &mut *lock(shared);
        if waited.exit().is_some() {
            living.remove(&tracee);
            continue;
        }
        if living.insert(tracee) || members.is_empty() {
            members.insert(tracee);
        }
        let resume = match (waited.status >> 16, libc::WSTOPSIG(waited.status), observer) {
            (libc::PTRACE_EVENT_SECCOMP, _, Some(observer)) => observer.on_call(tracee, call::decode(tracee)),
            (libc::PTRACE_EVENT_EXEC, _, Some(observer)) => {
                observer.on_exec(tracee);
                Resume::Run
            }
            (libc::PTRACE_EVENT_STOP, signal, _) if signal != libc::SIGTRAP => Resume::Listen,
            (0, RETURN_FROM_CALL, observer) => {
                if let (Some(observer), Ok(call)) = (observer, tracee.system_call()) {
                    observer.on_return(tracee, call.number as i64);
                }
                Resume::Run
            }
            (0, signal, observer) => {
                if let Some(observer) = observer
                    && tracee.signal_sender().is_ok_and(|sender| !members.contains(&Tracee(sender)))
                {
                    observer.on_outside_signal(signal);
                }
                Resume::WithSignal(signal)
            }
            _ => Resume::Run,
        };
        tracee.resume(resume);
    }
}
