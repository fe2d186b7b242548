//! The handler that observes files, streams and signals.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::io::Errno;

use super::call::{Call, decode, decode_logged};
use super::files::{AccessLog, Files};
use super::followed;
use super::ipc;
use super::peers::{Peers, Reach};
use super::streams::{StandIns, StreamHooks, Typed};
use crate::error::{Error, Result};
use crate::linux::process::Instruction;
use crate::linux::sandbox::Space;
use crate::linux::sandbox::reorder::reorder;
use crate::linux::tracer::ring::Logged;
use crate::linux::tracer::{Handler, Resume, SystemCall, Tracee, fail, libuv};
use crate::model::{Exit, GapKind, Interrupt};
use crate::sync::locked;

const INTERRUPTS: [i32; 6] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2];

pub struct Observer {
    files: Arc<Mutex<AccessLog>>,
    streams: StreamHooks,
    /// The calls whose results are awaited.
    unfinished: HashMap<Tracee, Call>,
    ipc: ipc::Objects,
    started: Option<Instant>,
    interrupt: Option<Interrupt>,
    space: Option<Arc<Space>>,
    only_orders_listings: bool,
    /// As its `Peers` have found.
    pub reach: Reach,
}

pub struct Observed {
    pub files: Files,
    pub interrupt: Option<Interrupt>,
    pub typed: Option<Typed>,
    pub reach: Reach,
}

impl Observer {
    pub fn new(files: AccessLog, streams: StreamHooks) -> Self {
        Self {
            files: Arc::new(Mutex::new(files)),
            streams,
            unfinished: HashMap::new(),
            ipc: ipc::Objects::default(),
            started: None,
            interrupt: None,
            space: None,
            only_orders_listings: false,
            reach: Reach::default(),
        }
    }

    /// The handler that goes with it, unless it only orders listings.
    pub fn peers(&self) -> Option<Peers> {
        (!self.only_orders_listings).then(|| Peers::new(self.files.clone()))
    }

    /// Otherwise the run is in a sandbox, which the ring's memory does not reach.
    pub fn sees_this_machine(&self) -> bool {
        !locked(&self.files).is_of_sandbox()
    }

    pub fn stand_ins(&self) -> StandIns {
        self.streams.stand_ins()
    }

    /// At each call, so that a full disk is seen before the run removes what filled it.
    pub fn watching(self, space: Arc<Space>) -> Self {
        Self { space: Some(space), ..self }
    }

    /// For a run that is not traced, but makes folders whose recorded order has to be restored.
    pub fn only_ordering_listings(self) -> Self {
        Self { only_orders_listings: true, ..self }
    }

    fn needs_result(&self, tracee: Tracee, call: &Call) -> bool {
        match call {
            Call::Read(0, _) => self.streams.reads_terminal(tracee),
            Call::List(dir, Some(_)) => {
                let files = locked(&self.files);
                !files.view().is_translated() && files.order_to_restore(dir).is_some()
            }
            _ => false,
        }
    }

    fn take_in(&mut self, tracee: Tracee, call: Call) {
        if let Some(space) = &self.space {
            space.look();
        }
        let files = &mut *locked(&self.files);
        match call {
            Call::Open { path, flags, root } => {
                self.streams.before_open(tracee, &path);
                files.open(tracee, &path, flags, root.as_ref());
            }
            Call::Look { path, follow, rights } => drop(files.look(tracee, &path, follow, rights)),
            Call::List(path, _) => files.list(tracee, &path),
            Call::Execute(path) => {
                if self.started.is_none() {
                    self.started = Some(Instant::now());
                    files.forget_kernel_files();
                    files.begin_with(tracee);
                    files.look(tracee, b"/proc/self/cwd", true, 0);
                }
                files.execute(tracee, &path);
            }
            Call::Alter { path, follow } => files.alter(tracee, &path, follow),
            Call::Create(path) => files.create(tracee, &path),
            Call::Remove(path) => files.remove(tracee, &path),
            Call::Rename { from, to, exchange } => files.rename(tracee, &from, &to, exchange),
            Call::Link { from, to, follow } => files.link(tracee, &from, &to, follow),
            Call::Connect(_) | Call::Bind(..) | Call::Listen(_) | Call::Accept(_) => {}
            Call::IoUring(Some(_)) => {}
            Call::IoUring(None) => {
                note(files, tracee, GapKind::IoUring, "set up io_uring; files opened through it are not recorded")
            }
            Call::Ptrace => note(
                files,
                tracee,
                GapKind::Untraced,
                "called ptrace, which fails while evarc traces it: strace, gdb, a nested evarc and LeakSanitizer \
                 (set ASAN_OPTIONS=detect_leaks=0) cannot be recorded",
            ),
            Call::Ipc(object) => {
                if let Some(found) = self.ipc.found(object) {
                    files.note(
                        GapKind::Stream,
                        format!("what passed through {found}, made outside the run, is not recorded"),
                    );
                }
            }
            Call::UseAffinity | Call::SetAffinity | Call::Nothing => {}
            Call::ChangeView(paths) => {
                paths.iter().for_each(|path| drop(files.look(tracee, path, true, 0)));
                files.view().note_inner_view();
            }
            Call::Unfollowed(what) => note(files, tracee, GapKind::Untraced, &format!("{what}, which is not followed")),
            Call::Read(fd, _) | Call::UseDescriptor(fd) => self.streams.before_use(tracee, fd),
        }
    }

    /// Gives a write the error that the real standard output gave, in place of a broken pipe's. Says whether it did.
    fn mend_failed_write(&self, tracee: Tracee) -> bool {
        let Ok(mut registers) = tracee.registers() else { return false };
        let has_failed = registers.result() == -i64::from(libc::EPIPE);
        let standard = if has_failed { vec![1, 2] } else { Vec::new() };
        let written = registers.last_call().map_or(standard, |(_, args)| vec![args[0]]);
        let Some(error) = written.into_iter().find_map(|fd| self.streams.true_error(tracee, fd)) else { return false };
        if has_failed {
            registers.set_result(-i64::from(error.raw_os_error()));
        }
        tracee.set_registers(&registers).is_ok()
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
        let files = Arc::into_inner(self.files).and_then(|files| files.into_inner().ok());
        let mut files = files.ok_or_else(|| Error::new("the run is still being observed"))?;
        if let Some(interrupt) = self.interrupt {
            let (signal, after) = (Exit::Signal(interrupt.signal), interrupt.after_ms as f64 / 1000.0);
            files.note(GapKind::Interrupted, format!("the run was sent {signal} after {after:.1} s"));
        }
        for name in survivors {
            files.note(GapKind::Daemon, format!("{name} outlived the command; what it did later is not recorded"));
        }
        for fd in self.streams.used_unseen() {
            files.note(GapKind::Stream, format!("what passed through the inherited descriptor {fd} is not recorded"));
        }
        Ok(Observed {
            files: files.settle()?,
            interrupt: self.interrupt,
            typed: self.streams.typed(),
            reach: self.reach,
        })
    }
}

fn note(files: &mut AccessLog, tracee: Tracee, kind: GapKind, what: &str) {
    files.note(kind, format!("{} {what}", tracee.name()));
}

impl Handler for Observer {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        if self.only_orders_listings {
            followed::filter_of_listings(&others)
        } else {
            followed::filter(&self.streams.calls(), &others)
        }
    }

    fn follows_affinity(&self, _others: bool) -> bool {
        !self.only_orders_listings
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        let decoded = decode(tracee, call, locked(&self.files).view());
        match decoded {
            // Its files are then opened in plain sight.
            Ok(Some(Call::IoUring(Some(libuv::Ring::ForFiles)))) => return fail(tracee, Errno::NOSYS),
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
                note(
                    &mut locked(&self.files),
                    tracee,
                    GapKind::Untraced,
                    "is not dumpable, so the files that it used are not recorded",
                );
            }
            // A bad address or descriptor fails the call itself too.
            Ok(None) | Err(_) => {}
        }
        Resume::Run
    }

    fn on_logged(&mut self, logged: &Logged) {
        let decoded = decode_logged(logged, locked(&self.files).view());
        if let Some(call) = decoded {
            self.take_in(logged.tracee, call);
        }
    }

    fn on_return(&mut self, tracee: Tracee) {
        let Some(call) = self.unfinished.remove(&tracee) else { return };
        let Some(result) = tracee.system_call().ok().and_then(|ended| ended.result()) else { return };
        match (call, u64::try_from(result)) {
            (Call::Read(_, buffers), Ok(mut left)) => {
                let mut bytes = Vec::new();
                for (address, length) in buffers {
                    bytes.extend(tracee.read(address, length.min(left) as usize).unwrap_or_default());
                    left -= length.min(left);
                }
                self.streams.after_terminal_read(&bytes);
            }
            (Call::List(dir, Some(address)), Ok(length)) => {
                let records = tracee.read(address, length as usize).unwrap_or_default();
                let mut files = locked(&self.files);
                if let Some(sorted) = files.order_to_restore(&dir).and_then(|order| reorder(&records, order)) {
                    // It fails only if the process has been killed.
                    let _ = tracee.write(address, &sorted);
                }
                files.list(tracee, &dir);
            }
            _ => {}
        }
    }

    /// Catches an interpreter that the kernel chose by rules of its own (binfmt_misc).
    fn on_exec(&mut self, tracee: Tracee) -> Resume {
        let mut files = locked(&self.files);
        if !files.view().is_translated() {
            files.execute(tracee, b"/proc/self/exe");
        }
        Resume::Run
    }

    fn on_signal(&mut self, tracee: Tracee, signal: i32, is_from_outside: bool) -> bool {
        if is_from_outside && INTERRUPTS.contains(&signal) {
            self.interrupted(signal);
        }
        !(signal == libc::SIGPIPE && self.mend_failed_write(tracee))
    }
}
