//! A sandbox without namespaces: the tracer turns each path that a command names into its place in a private copy.
//!
//! The kernel's confinement stands behind it, for a command can change a path after the tracer has read it. What
//! that confinement does not cover, such as `chmod`, the tracer does itself.

mod alter;
mod edit;
mod exec;
mod files;
mod identity;
mod ipc;
mod listing;
mod load;
mod memory;
mod processes;
mod resolve;
mod rules;
mod sockets;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use edit::{Areas, Edit};
use rules::{RULES, Rule};
use rustix::io::Errno;

use super::Layout;
use crate::linux::arch::Convention;
use crate::linux::process::{Instruction, shed_rights};
use crate::linux::tracer::ring::Answers;
use crate::linux::tracer::{Handler, Resume, Socket, SystemCall, Tracee, fail, libuv, skip};

pub struct Translator {
    layout: Arc<Layout>,
    areas: Areas,
    memory: RefCell<memory::Memory>,
    /// The calls that were changed, until they return.
    pending: HashMap<Tracee, Pending>,
    processes: processes::Processes,
    listings: listing::Listings,
    sockets: sockets::Sockets,
    ipc: ipc::Objects,
    ids: identity::Ids,
    /// What commands tried that only namespaces allow.
    unsupported: BTreeSet<String>,
}

/// What the translator learnt of a run.
#[derive(Default)]
pub struct Translated {
    pub unsupported: BTreeSet<String>,
    pub pids: Vec<u32>,
}

struct Pending {
    /// As the command made the call.
    number: u64,
    args: [u64; 6],
    after: After,
    is_changing: bool,
}

/// What becomes of a call.
enum Step {
    /// It goes ahead as it is.
    Pass,
    /// It is not made, and seems to return this.
    Return(i64),
    /// It is made as edited.
    Run(After),
}

/// What is left to do when an edited call returns.
enum After {
    Nothing,
    /// If it went well, it seems to return this.
    Return(i64),
    /// It only prepared the command's own call, which is made again.
    Retry,
    /// Likewise, for this socket.
    KeptLocal(Socket),
    /// It mapped an area of this size. The command's own call is made again.
    Mapped(usize),
    /// The owner's ids lie at this address.
    Owner(u64),
    HostName(u64),
    SocketName {
        room: u32,
    },
    OpenedIpc(ipc::Family),
    Execute(Box<exec::Program>),
}

type Outcome<T = Step> = Result<T, Errno>;

fn errno(error: std::io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::IO)
}

impl Translator {
    pub fn new(layout: Arc<Layout>, answers: Option<Answers>) -> Self {
        let (areas, pending, processes, listings, sockets, ipc, unsupported) = Default::default();
        let ids = identity::Ids::of(&layout.process);
        let memory = memory::Memory::with(answers).into();
        Self { layout, areas, memory, pending, processes, listings, sockets, ipc, ids, unsupported }
    }

    /// Removes what the commands left on this machine.
    pub fn end(self) -> Translated {
        Translated { unsupported: self.unsupported, pids: self.processes.ids }
    }

    fn apply(&mut self, rule: Rule, call: &mut Edit) -> Outcome {
        match rule {
            Rule::Open(path) => self.open(call, path),
            Rule::OpenHow => self.open_how(call),
            Rule::Creat => self.creat(call),
            Rule::Look(path, follow) => self.look(call, path, follow),
            Rule::Stat(path, follow, result) => self.stat(call, path, follow, result),
            Rule::StatOpenFile => Ok(self.ids.with_owner(Step::Pass, call, 1)),
            Rule::Access(path, follow) => self.access(call, path, follow),
            Rule::ReadLink(path) => self.read_link(call, path),
            Rule::WorkingFolder => self.working_folder(call),
            Rule::List => self.list(call),
            Rule::Execute(path, follow) => self.execute(call, path, follow),
            Rule::Create(path) => self.create(call, path),
            Rule::Remove(path) => self.remove(call, path),
            Rule::Rename(from, to) => self.rename(call, from, to),
            Rule::Link(from, to, follow) => self.link(call, from, to, follow),
            Rule::Alter(path, follow, change) => {
                self.alter(call, &self.place(call, path, call.follows(follow))?, change, path.path + 1)
            }
            Rule::AlterOpenFile(change) => self.alter(call, &self.open_file(call.tracee, call.int(0))?, change, 1),
            Rule::Socket => self.socket(call),
            Rule::Bind => self.bind(call),
            Rule::Listen => self.keep_local(call),
            Rule::Connect => self.connect(call),
            Rule::SendTo => self.send_to(call),
            Rule::SendMessage => self.send_message(call),
            Rule::SendMessages => self.send_messages(call),
            Rule::SocketName => self.socket_name(call),
            Rule::Kill => self.processes.kill(call.int(0)),
            Rule::Process(argument) => self.processes.reach(call.int(argument)),
            Rule::SetAffinity if call.int(0) != 0 => self.processes.reach(call.int(0)),
            Rule::SetAffinity | Rule::UseAffinity | Rule::NewTask => Ok(Step::Pass),
            Rule::Priority(of_process) if call.int(0) as u64 == of_process => self.processes.reach(call.int(1)),
            Rule::Priority(_) => Err(Errno::PERM),
            Rule::OpenIpc(family) => Ok(self.ipc.open(call, family)),
            Rule::UseIpc(family) => self.ipc.reach(family, call.int(0)),
            Rule::UserId => Ok(Step::Return(self.layout.process.uid.into())),
            Rule::GroupId => Ok(Step::Return(self.layout.process.gid.into())),
            Rule::AllIds => self.ids.get_all(call),
            Rule::SetIds(count) => self.ids.set(call, count),
            Rule::HostName => Ok(Step::Run(After::HostName(call.args[0]))),
            // libuv does without.
            Rule::IoUring if call.tracee.system_call().is_ok_and(|made| libuv::ring(call.tracee, &made).is_some()) => {
                Err(Errno::NOSYS)
            }
            Rule::IoUring => self.refuse(call.tracee, "set up io_uring", Errno::NOSYS),
            Rule::Unsupported(what, errno) => self.refuse(call.tracee, what, Errno::from_raw_os_error(errno)),
            // The filter has decided.
            Rule::Fails(_) | Rule::FailsWithBits(..) | Rule::EndsWith(..) => Ok(Step::Pass),
        }
    }

    fn refuse<T>(&mut self, tracee: Tracee, what: &str, errno: Errno) -> Outcome<T> {
        self.note_unsupported(tracee, what);
        Err(errno)
    }

    fn note_unsupported(&mut self, tracee: Tracee, what: &str) {
        const MOST_KEPT: usize = 10;
        if self.unsupported.len() < MOST_KEPT {
            self.unsupported.insert(format!("{} {what}, which fails without user namespaces", tracee.name()));
        }
    }
}

impl Handler for Translator {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        rules::program(self.ids.differ(), &others)
    }

    fn follows_affinity(&self, _others: bool) -> bool {
        true
    }

    /// In the tracer's thread, which then meets the same refusals as the command.
    fn begin(&mut self, first: Tracee) -> std::io::Result<()> {
        self.processes.begin(first);
        Ok(shed_rights(self.layout.process.uid, rustix::thread::CapabilitySet::SYS_PTRACE)?)
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        let mut edit = Edit::new(tracee, call.number, call.args, self.areas.of(tracee));
        let (rule, memory) = (call.native(&RULES), self.memory.get_mut());
        (memory.is_changing, memory.is_in_flux) = (false, self.pending.values().any(|pending| pending.is_changing));
        let step = if call.convention() != Some(Convention::NATIVE) {
            self.refuse(tracee, "made a 32-bit system call", Errno::NOSYS)
        } else {
            // Otherwise a filter of the command's own asked for a tracer.
            rule.map_or(Ok(Step::Pass), |rule| self.apply(rule, &mut edit))
        };
        if let (Err(Errno::NOENT | Errno::INVAL), Some(path)) = (&step, rule.and_then(Rule::path_read)) {
            self.share_answer(&edit, path);
        }
        let is_changing = self.memory.get_mut().is_changing;
        let is_nearby = rule.is_some_and(Rule::is_about_files) && !edit.opens_shared;
        let nearby_or = |other| if is_nearby { Resume::RunNearby } else { other };
        let after = match step {
            Ok(Step::Pass) if matches!(rule, Some(Rule::SetAffinity)) => return Resume::RunPinned,
            Ok(Step::Pass) => return nearby_or(Resume::Run),
            Ok(Step::Return(result)) => return nearby_or(skip(tracee, result)),
            Err(errno) => return nearby_or(fail(tracee, errno)),
            Ok(Step::Run(after)) => edit.deliver().map_or_else(After::Mapped, |()| after),
        };
        // It fails only if the thread has been killed.
        let _ = tracee.change_registers(|registers| registers.set_call(edit.number, edit.args));
        self.pending.insert(tracee, Pending { number: call.number, args: call.args, after, is_changing });
        if is_nearby { Resume::NearbyUntilCallReturns } else { Resume::UntilCallReturns }
    }

    fn on_return(&mut self, tracee: Tracee) {
        let Some(Pending { number, args, after, .. }) = self.pending.remove(&tracee) else { return };
        let Ok(mut registers) = tracee.registers() else { return };
        let result = registers.result();
        registers.restore_call(number, args);
        match after {
            After::Execute(program) if result == 0 => return self.start(tracee, &program),
            After::Retry => registers.repeat(number, args),
            After::KeptLocal(socket) => {
                self.note_local(socket);
                registers.repeat(number, args);
            }
            _ if result < 0 => {}
            After::Mapped(size) => {
                self.areas.add(tracee, result as u64, size);
                registers.repeat(number, args);
            }
            After::Return(result) => registers.set_result(result),
            After::Owner(address) => self.ids.show_owner(tracee, address),
            After::HostName(address) => identity::show_host_name(tracee, address, &self.layout.process.hostname),
            After::SocketName { room } => self.sockets.show_name(tracee, args[1], args[2], room),
            After::OpenedIpc(family) => self.ipc.add(family, result as i32),
            After::Nothing | After::Execute(_) => {}
        }
        let _ = tracee.set_registers(&registers);
    }

    /// A thread that executes a program takes over the id of its process.
    fn on_exec(&mut self, tracee: Tracee) -> Resume {
        let former = tracee.event_subject().unwrap_or(tracee);
        let pending = self.pending.remove(&former);
        self.on_exit(former);
        self.on_exit(tracee);
        self.pending.extend(pending.map(|pending| (tracee, pending)));
        Resume::UntilCallReturns
    }

    fn on_fork(&mut self, parent: Tracee) {
        if let Ok(child) = parent.event_subject() {
            self.processes.inherit(parent, child);
        }
    }

    fn on_exit(&mut self, tracee: Tracee) {
        self.pending.remove(&tracee);
        self.areas.release(tracee);
        self.processes.forget(tracee);
        self.listings.forget(tracee);
    }
}
