//! The tracer: ptrace, woken by a seccomp filter, stopping on the way out of a call only where it must.

mod call;
pub mod filter;
mod handover;
mod registers;
mod shape;
mod tracee;
mod translate;
mod x86_64;

use std::collections::HashSet;
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use call::{Address, Call, Socket, decode};
use handover::Handover;
pub use tracee::{Resume, Tracee};
pub use translate::{Translated, Translator};
use x86_64 as arch;

use super::Observer;
use crate::error::{Error, Result};
use crate::run::signals;
use crate::sync::locked;

const RETURN_FROM_CALL: i32 = libc::SIGTRAP | 0x80;

/// A thread that traces one process tree until its last member has ended.
pub struct Tracer {
    shared: Arc<Mutex<Shared>>,
    ended: Receiver<()>,
}

struct Shared {
    /// Once it is taken, calls are only let through.
    observer: Option<Observer>,
    translator: Option<Translator>,
    living: HashSet<Tracee>,
}

impl Tracer {
    /// The command must have the whole `filter::program`.
    pub fn attach(pid: i32, observer: Observer) -> Result<Self> {
        Self::start(pid, Some(observer), None, Some(Handover::default()))
    }

    /// With a translator, the command must have that translator's filter.
    pub fn attach_any(pid: i32, observer: Option<Observer>, translator: Option<Translator>) -> Result<Self> {
        Self::start(pid, observer, translator, None)
    }

    fn start(
        pid: i32,
        observer: Option<Observer>,
        translator: Option<Translator>,
        handover: Option<Handover>,
    ) -> Result<Self> {
        let shared = Arc::new(Mutex::new(Shared { observer, translator, living: HashSet::from([Tracee(pid)]) }));
        let (report_seizure, seized) = mpsc::channel();
        let (running, ended) = mpsc::channel();
        let thread_shared = shared.clone();
        std::thread::Builder::new().spawn(move || {
            let _running = running;
            let begun = locked(&thread_shared).translator.as_mut().map_or(Ok(()), |it| it.begin(Tracee(pid)));
            let _ = report_seizure.send(begun.and_then(|()| Tracee(pid).seize()));
            serve(&thread_shared, handover);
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
        let mut shared = locked(&self.shared);
        let observer = shared.observer.take().ok_or_else(|| Error::new("the trace has already been concluded"))?;
        let is_process = |tracee: &&Tracee| tracee.process() == tracee.0;
        Ok((observer, shared.living.iter().filter(is_process).map(|tracee| tracee.name()).collect()))
    }

    /// Once the commands have ended.
    pub fn end_translation(&self) -> Translated {
        locked(&self.shared).translator.as_mut().map(Translator::end).unwrap_or_default()
    }

    /// Serves the processes that outlived the command until they end.
    pub fn outlast(self) {
        let _ = self.ended.recv();
    }
}

/// Gives a write the error that the real standard output gave, in place of a broken pipe's. Says whether it did.
fn mend_failed_write(tracee: Tracee, observer: &Observer) -> bool {
    let Ok(mut registers) = tracee.registers() else { return false };
    let Some(error) = observer.true_error(tracee, registers.first_argument()) else { return false };
    if registers.result() == -i64::from(libc::EPIPE) {
        registers.set_result(-i64::from(error.raw_os_error()));
    }
    tracee.set_registers(&registers).is_ok()
}

fn serve(shared: &Mutex<Shared>, mut handover: Option<Handover>) {
    let (mut members, mut bound) = (HashSet::new(), None);
    while let Ok(Some(waited)) = signals::wait(-1, libc::__WALL | libc::__WNOTHREAD) {
        drop(bound.take());
        let tracee = Tracee(waited.pid);
        let Shared { observer, translator, living } = &mut *locked(shared);
        if waited.exit().is_some() {
            living.remove(&tracee);
            translator.iter_mut().for_each(|translator| translator.on_exit(tracee));
            continue;
        }
        if living.insert(tracee) || members.is_empty() {
            members.insert(tracee);
        }
        let resume = match (waited.status >> 16, libc::WSTOPSIG(waited.status), observer, translator) {
            (libc::PTRACE_EVENT_SECCOMP, _, observer, Some(translator)) => {
                observer.iter_mut().for_each(|observer| observer.on_translated_call(tracee));
                translator.on_call(tracee)
            }
            (libc::PTRACE_EVENT_SECCOMP, _, Some(observer), None) => observer.on_call(tracee),
            (libc::PTRACE_EVENT_EXEC, _, _, Some(translator)) => translator.on_exec(tracee),
            (libc::PTRACE_EVENT_EXEC, _, Some(observer), None) => {
                observer.on_exec(tracee);
                Resume::Run
            }
            (libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _, _, Some(translator)) => {
                translator.on_fork(tracee);
                Resume::Run
            }
            (libc::PTRACE_EVENT_STOP, signal, ..) if signal != libc::SIGTRAP => Resume::Listen,
            (0, RETURN_FROM_CALL, _, Some(translator)) => {
                translator.on_return(tracee);
                Resume::Run
            }
            (0, RETURN_FROM_CALL, observer, None) => {
                if let (Some(observer), Ok(call)) = (observer, tracee.system_call()) {
                    observer.on_return(tracee, call.number as i64);
                }
                Resume::Run
            }
            (0, libc::SIGPIPE, Some(observer), None) if mend_failed_write(tracee, observer) => Resume::Run,
            (0, signal, observer, _) => {
                if let Some(observer) = observer
                    && tracee.signal_sender().is_ok_and(|sender| !members.contains(&Tracee(sender)))
                {
                    observer.on_outside_signal(signal);
                }
                Resume::WithSignal(signal)
            }
            _ => Resume::Run,
        };
        match &mut handover {
            Some(handover) => bound = handover.resume(tracee, resume),
            None => tracee.resume(resume),
        }
    }
}
