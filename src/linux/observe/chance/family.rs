//! Names each thread by its place in the process tree.

use std::collections::{BTreeSet, HashMap};

use bstr::BString;

use crate::linux::tracer::{SystemCall, Tracee};
use crate::model::Digest;
use crate::model::chance::{Contact, Contacts, ThreadName};

/// Later ones get the kernel's own bytes.
const MOST_THREADS: usize = 50_000;
pub const FIRST: ThreadName = 0;

#[derive(Default)]
pub struct Family {
    pub processes: Vec<Process>,
    /// Of every thread, by the name that it was born with.
    pub ids: Vec<(ThreadName, i32)>,
    living: HashMap<Tracee, Thread>,
    /// The processes in which each id has been used.
    owners: HashMap<i32, Vec<usize>>,
    /// What the first process had as its standard streams.
    own_streams: Vec<BString>,
    /// The processes that had each other file or pipe as standard input, and as standard output.
    streams: HashMap<BString, [Vec<usize>; 2]>,
}

#[derive(Default)]
pub struct Process {
    pub contact: Contact,
    /// Those of the program that it runs now, ended ones too.
    pub threads: HashMap<i32, Origin>,
    programs: u64,
}

#[derive(Clone, Copy)]
pub struct Origin {
    pub name: ThreadName,
    /// Where its stack begins.
    pub stack: u64,
}

pub struct Thread {
    pub origin: Origin,
    pub process: usize,
    /// By size.
    pub draws: HashMap<u64, u64>,
    /// Processes and threads are counted apart, since the number of threads follows the number of CPUs.
    children: [u64; 2],
    next: Child,
}

#[derive(Clone, Copy, Default)]
struct Child {
    is_thread: bool,
    stack: Option<u64>,
}

pub fn name_of(parts: [u64; 3]) -> ThreadName {
    u64::from_le_bytes(Digest::of(parts.map(u64::to_le_bytes).as_flattened()).0.as_chunks().0[0])
}

impl Thread {
    fn new(origin: Origin, process: usize) -> Self {
        Self { origin, process, draws: HashMap::new(), children: [0; 2], next: Child::default() }
    }

    /// On the way into a call that makes a child. Returns the name that it will have.
    pub fn expect_child(&mut self, tracee: Tracee, call: &SystemCall) -> ThreadName {
        let word = |index: u64| tracee.read_word(call.args[0].wrapping_add(8 * index)).unwrap_or(0);
        let (flags, stack) = match call.number as i64 {
            libc::SYS_clone => (call.args[0], call.args[1]),
            libc::SYS_clone3 => (word(0), word(5).wrapping_add(word(6))),
            _ => (0, 0),
        };
        self.next = Child { is_thread: flags & libc::CLONE_THREAD as u64 != 0, stack: (stack != 0).then_some(stack) };
        self.next_name()
    }

    fn next_name(&self) -> ThreadName {
        name_of([self.origin.name, self.next.is_thread.into(), self.children[usize::from(self.next.is_thread)]])
    }
}

impl Family {
    pub fn begin(&mut self, first: Tracee) {
        self.own_streams = (0..3).filter_map(|fd| first.link(format_args!("fd/{fd}")).ok()).collect();
        self.processes.push(Process::default());
        self.add(first, Origin { name: FIRST, stack: 0 }, 0);
    }

    pub fn thread(&mut self, tracee: Tracee) -> Option<&mut Thread> {
        self.living.get_mut(&tracee)
    }

    pub fn process_of(&self, tracee: Tracee) -> Option<usize> {
        self.living.get(&tracee).map(|thread| thread.process)
    }

    /// Returns the parent's process, if the child is a new one.
    pub fn on_fork(&mut self, parent: Tracee, child: Tracee) -> Option<usize> {
        let parent = self.living.get_mut(&parent).filter(|_| self.ids.len() < MOST_THREADS)?;
        let (name, Child { is_thread, stack }) = (parent.next_name(), std::mem::take(&mut parent.next));
        parent.children[usize::from(is_thread)] += 1;
        let (origin, own) = (Origin { name, stack: stack.unwrap_or(parent.origin.stack) }, parent.process);
        if !is_thread {
            self.processes
                .push(Process { contact: Contact { parent: Some(own), ..Contact::default() }, ..Process::default() });
        }
        self.add(child, origin, if is_thread { own } else { self.processes.len() - 1 });
        (!is_thread).then_some(own)
    }

    fn add(&mut self, tracee: Tracee, origin: Origin, process: usize) {
        self.ids.push((origin.name, tracee.0));
        self.owners.entry(tracee.0).or_default().push(process);
        self.enter(tracee, origin, process);
    }

    fn enter(&mut self, tracee: Tracee, origin: Origin, process: usize) {
        self.processes[process].contact.threads.push(origin.name);
        self.processes[process].threads.insert(tracee.0, origin);
        self.living.insert(tracee, Thread::new(origin, process));
    }

    /// A new program begins to count anew, under a new name. Returns its process.
    pub fn on_start(&mut self, tracee: Tracee, stack: u64) -> Option<usize> {
        let index = self.process_of(tracee)?;
        let process = &mut self.processes[index];
        (process.programs, process.contact.has_executed) = (process.programs + 1, true);
        process.threads.clear();
        let name = name_of([process.contact.threads[0], 2, process.programs]);
        self.enter(tracee, Origin { name, stack }, index);
        Some(index)
    }

    pub fn note_streams(&mut self, tracee: Tracee, process: usize) {
        for fd in 0..2 {
            if let Some(target) = tracee.link(format_args!("fd/{fd}")).ok().filter(|it| !self.own_streams.contains(it))
            {
                self.streams.entry(target).or_default()[fd].push(process);
            }
        }
    }

    pub fn on_exit(&mut self, tracee: Tracee) {
        self.living.remove(&tracee);
    }

    /// `users` and `exposed` have the ids of threads.
    pub fn contacts(mut self, users: Vec<(BString, Vec<i32>)>, exposed: &BTreeSet<i32>) -> Contacts {
        // What a thread without a name did may rest on any draw.
        let owners = |id: &i32| self.owners.get(id).map_or(&[0][..], Vec::as_slice).iter().copied();
        for process in exposed.iter().flat_map(owners).chain(self.living.values().map(|thread| thread.process)) {
            self.processes[process].contact.is_exposed = true;
        }
        let of_file = |(file, ids): (BString, Vec<i32>)| {
            let inheritors = self.streams.remove(&file).into_iter().flatten().flatten();
            (file, ids.iter().flat_map(owners).chain(inheritors).collect())
        };
        let files = users.into_iter().map(of_file).collect();
        let mut pipes = Vec::new();
        for (_, [readers, writers]) in self.streams.into_iter().filter(|(name, _)| !name.starts_with(b"/")) {
            let mut ends = [&readers[..], &writers].concat();
            if readers.is_empty() || writers.is_empty() {
                ends.extend(Vec::from_iter(ends.iter().filter_map(|end| self.processes[*end].contact.parent)));
                writers.iter().for_each(|writer| self.processes[*writer].contact.is_captured = true);
            }
            pipes.push(ends);
        }
        Contacts { processes: self.processes.into_iter().map(|process| process.contact).collect(), files, pipes }
    }
}
