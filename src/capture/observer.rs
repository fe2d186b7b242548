//! Takes in what the tracer reports.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use rustix::io::Errno;

use super::files::{Files, Ledger};
use super::network::Network;
use super::reorder::reorder;
use super::streams::{StreamHooks, Typed};
use super::trace::{Call, Resume, Tracee, decode};
use crate::error::{Error, Result};
use crate::model::{Exit, GapKind, Interrupt};
use crate::run::Space;

const INTERRUPTS: [i32; 6] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

pub struct Observer {
    files: Ledger,
    network: Network,
    streams: StreamHooks,
    /// The calls whose results are awaited.
    unfinished: HashMap<Tracee, Call>,
    started: Option<Instant>,
    interrupt: Option<Interrupt>,
    space: Option<Arc<Space>>,
}

pub struct Observed {
    pub files: Files,
    pub interrupt: Option<Interrupt>,
    pub typed: Option<Typed>,
}

impl Observer {
    pub fn new(files: Ledger, streams: StreamHooks) -> Self {
        Self {
            files,
            network: Network::default(),
            streams,
            unfinished: HashMap::new(),
            started: None,
            interrupt: None,
            space: None,
        }
    }

    /// At each call, so that a full disk is seen before the run removes what filled it.
    pub fn watching(self, space: Arc<Space>) -> Self {
        Self { space: Some(space), ..self }
    }

    /// The translator puts listings in order itself, so no result is needed.
    pub(super) fn on_translated_call(&mut self, tracee: Tracee) {
        if let Ok(Some(call)) = decode(tracee, self.files.view()) {
            self.take_in(tracee, call);
        }
    }

    pub(super) fn on_call(&mut self, tracee: Tracee) -> Resume {
        match decode(tracee, self.files.view()) {
            Ok(Some(call)) if self.needs_result(tracee, &call) => {
                self.unfinished.insert(tracee, call);
                return Resume::UntilCallReturns;
            }
            Ok(Some(call)) => {
                let resume = call.resumption();
                self.take_in(tracee, call);
                return resume;
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.note(tracee, GapKind::Untraced, "is not dumpable, so the files that it used are not recorded");
            }
            // A bad address or descriptor fails the call itself too.
            Ok(None) | Err(_) => {}
        }
        Resume::Run
    }

    fn needs_result(&self, tracee: Tracee, call: &Call) -> bool {
        match call {
            Call::Read(0, _) => self.streams.reads_terminal(tracee),
            Call::List(dir, Some(_)) => self.files.order_to_restore(dir).is_some(),
            _ => false,
        }
    }

    fn take_in(&mut self, tracee: Tracee, call: Call) {
        if let Some(space) = &self.space {
            space.look();
        }
        let files = &mut self.files;
        match call {
            Call::Open { path, flags } => {
                self.streams.before_open(tracee, &path);
                files.open(tracee, &path, flags);
            }
            Call::Look { path, follow, rights } => drop(files.look(tracee, &path, follow, rights)),
            Call::List(path, _) => files.list(tracee, &path),
            Call::Execute(path) => {
                if self.started.is_none() {
                    self.started = Some(Instant::now());
                    files.look(tracee, b"/proc/self/cwd", true, 0);
                }
                files.execute(tracee, &path);
            }
            Call::Alter { path, follow } => files.alter(tracee, &path, follow),
            Call::Create(path) => files.create(tracee, &path),
            Call::Remove(path) => files.remove(tracee, &path),
            Call::Rename { from, to, exchange } => files.rename(tracee, &from, &to, exchange),
            Call::Link { from, to, follow } => files.link(tracee, &from, &to, follow),
            Call::Connect(address) => self.network.connect(tracee, address, files),
            Call::Bind(address, socket) => self.network.bind(tracee, address, socket, files),
            Call::Listen(socket) => self.network.listen(socket),
            Call::Accept => self.network.accept(tracee),
            Call::IoUring => {
                self.note(tracee, GapKind::IoUring, "set up io_uring; files opened through it are not recorded")
            }
            Call::Ptrace => self.note(
                tracee,
                GapKind::Untraced,
                "called ptrace, which fails while evarc traces it: strace, gdb, a nested evarc and LeakSanitizer \
                 (set ASAN_OPTIONS=detect_leaks=0) cannot be recorded",
            ),
            Call::UseAffinity | Call::SetAffinity => {}
            Call::Unfollowed(what) => self.note(tracee, GapKind::Untraced, &format!("{what}, which is not followed")),
            Call::Read(fd, _) | Call::UseDescriptor(fd) => self.streams.before_use(tracee, fd),
        }
    }

    fn note(&mut self, tracee: Tracee, kind: GapKind, what: &str) {
        self.files.note(kind, format!("{} {what}", tracee.name()));
    }

    /// Catches an interpreter that the kernel chose by rules of its own (binfmt_misc).
    pub(super) fn on_exec(&mut self, tracee: Tracee) {
        self.files.execute(tracee, b"/proc/self/exe");
    }

    pub(super) fn on_return(&mut self, tracee: Tracee, result: i64) {
        match (self.unfinished.remove(&tracee), u64::try_from(result)) {
            (Some(Call::Read(_, buffers)), Ok(mut left)) => {
                let mut bytes = Vec::new();
                for (address, length) in buffers {
                    bytes.extend(tracee.read(address, length.min(left) as usize).unwrap_or_default());
                    left -= length.min(left);
                }
                self.streams.after_terminal_read(&bytes);
            }
            (Some(Call::List(dir, Some(address))), Ok(length)) => {
                let records = tracee.read(address, length as usize).unwrap_or_default();
                if let Some(sorted) = self.files.order_to_restore(&dir).and_then(|order| reorder(&records, order)) {
                    // It fails only if the process has been killed.
                    let _ = tracee.write(address, &sorted);
                }
                self.files.list(tracee, &dir);
            }
            _ => {}
        }
    }

    pub(super) fn true_error(&self, tracee: Tracee, fd: u64) -> Option<Errno> {
        self.streams.true_error(tracee, fd)
    }

    pub(super) fn on_outside_signal(&mut self, signal: i32) {
        if INTERRUPTS.contains(&signal) {
            self.interrupted(signal);
        }
    }

    fn interrupted(&mut self, signal: i32) {
        let after_ms = self.started.map_or(0, |started| started.elapsed().as_millis() as u64);
        self.interrupt.get_or_insert(Interrupt { signal, after_ms });
    }

    pub fn finish(mut self, exit: Exit, survivors: Vec<String>) -> Result<Observed> {
        // The command's own exec is the canary: every run makes it.
        if self.started.is_none() {
            return Err(Error::new("the tracer saw no system call").with_hint("see `evarc doctor`"));
        }
        if exit == Exit::Signal(libc::SIGKILL) {
            // No tracer is shown this signal, nor who sent it.
            self.interrupted(libc::SIGKILL);
        }
        if let Some(interrupt) = self.interrupt {
            let (signal, after) = (Exit::Signal(interrupt.signal), interrupt.after_ms as f64 / 1000.0);
            self.files.note(GapKind::Interrupted, format!("the run was sent {signal} after {after:.1} s"));
        }
        for name in survivors {
            self.files.note(GapKind::Daemon, format!("{name} outlived the command; what it did later is not recorded"));
        }
        for fd in self.streams.used_unseen() {
            self.files
                .note(GapKind::Stream, format!("what passed through the inherited descriptor {fd} is not recorded"));
        }
        self.network.note_gaps(&mut self.files);
        Ok(Observed { files: self.files.settle()?, interrupt: self.interrupt, typed: self.streams.typed() })
    }
}
