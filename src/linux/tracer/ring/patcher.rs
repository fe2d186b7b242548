//! The handler that gives processes the ring, and patches them.

use std::collections::HashMap;
use std::io;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::Segment;
use super::patches::Patches;
use crate::linux::arch::stub::{self, kind::*};
use crate::linux::arch::{CallTable, Convention, call_site};
use crate::linux::process::Instruction;
use crate::linux::tracer::borrow::Borrowed;
use crate::linux::tracer::filter::{self, TRACE};
use crate::linux::tracer::tracee::PAGE;
use crate::linux::tracer::{Handler, Resume, SystemCall, Tracee};

const END: u64 = stub::RING + stub::RING_SIZE;
const SWITCH: &str = "EVARC_RING";
/// To set the ring up costs about as much as this many stops, and many a command makes fewer.
const STOPS_BEFORE: u32 = 8;
/// A thread that draws this often within this time takes the kernel for its generator, and would crawl.
const FLOOD: (u32, Duration) = (50_000, Duration::from_secs(10));

#[derive(Clone, Copy)]
enum Shape {
    Logged(u8),
    /// The stub's own calls could break the rules of the run's filter, and its paths mean nothing in another view.
    Closes,
    /// Likewise, if its first argument is `PR_SET_SECCOMP`.
    Prctl,
    /// It changes what /proc says of the caller, so the ring has to be emptied first.
    Empties,
    /// It may want the addresses that the stub and the ring have, as Valgrind does.
    Maps,
    /// It stops unless it comes in a flood.
    Draws,
}

static CALLS: LazyLock<CallTable<Shape>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Shape)] = &[
    ("openat", Shape::Logged(AT | OPENS)),
    ("open", Shape::Logged(PATH | OPENS)),
    ("readlinkat", Shape::Logged(AT | READS_LINK)),
    ("readlink", Shape::Logged(PATH | READS_LINK)),
    ("newfstatat statx faccessat faccessat2", Shape::Logged(AT)),
    ("stat lstat access statfs getxattr lgetxattr listxattr llistxattr", Shape::Logged(PATH)),
    ("getdents64", Shape::Logged(AT | UNNAMED)),
    ("sendmsg", Shape::Logged(AT | MESSAGE)),
    ("seccomp chroot pivot_root unshare setns", Shape::Closes),
    ("mmap munmap mprotect", Shape::Maps),
    ("prctl", Shape::Prctl),
    ("getrandom", Shape::Draws),
    ("fchdir exit_group", Shape::Empties),
];

pub struct Patcher {
    segment: Segment,
    /// The `kind` of each call.
    table: [u8; stub::NUMBERS as usize],
    /// The flags with which a process attaches the segment.
    rights: i32,
    /// How often each thread has stopped where a patch would help. `None` once one was refused.
    stops: HashMap<Tracee, Option<u32>>,
    /// How often each thread has drawn, and since when.
    draws: HashMap<Tracee, (u32, Instant)>,
    borrowed: Borrowed<Step>,
}

/// What a process is made to do. It needs the first three before it can be patched.
#[derive(Clone, Copy)]
enum Step {
    Code,
    Ring,
    /// Room for trampolines within a jump of its libraries.
    HighCells,
    /// It gives the addresses back.
    Leave,
}

impl Patcher {
    /// `None` if it is switched off, or this machine has no shared memory to give.
    pub fn new(rights: i32, adapt: fn(u8) -> u8) -> Option<(Self, Segment)> {
        if std::env::var_os(SWITCH).is_some_and(|value| value == "off") {
            return None;
        }
        let (segment, mut table) = (Segment::new().ok()?, [0; stub::NUMBERS as usize]);
        for (number, shape) in CALLS.column(Convention::NATIVE) {
            table[number as usize] = if let Shape::Logged(kind) = shape { adapt(kind) } else { 0 };
        }
        let (stops, draws, borrowed) = Default::default();
        Some((Self { segment: segment.clone(), table, rights, stops, draws, borrowed }, segment))
    }

    fn patch(&mut self, tracee: Tracee, call: &SystemCall) -> io::Result<Resume> {
        let Some(stops) = self.stops.entry(tracee).or_insert(Some(0)) else { return Ok(Resume::Run) };
        let site = call.instruction();
        let before = tracee.read(site.wrapping_sub(call_site::REACH as u64), call_site::REACH).unwrap_or_default();
        let whole = Some(&before).filter(|before| before.len() == call_site::REACH);
        let Some(moved) = whole.and_then(|code| call_site::movable(code, call.number as u32)) else {
            return Ok(Resume::Run);
        };
        *stops += 1;
        let code = |address, size, flags: i32| {
            let (rights, flags) = (libc::PROT_READ | libc::PROT_EXEC, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | flags);
            [address, size, rights as u64, flags as u64, u64::MAX, 0]
        };
        let (step, number, args) = match Patches::of(tracee) {
            None if *stops < STOPS_BEFORE => return Ok(Resume::Run),
            // Up to the end, so that all that is there is the tracer's to take away again.
            None => (Step::Code, libc::SYS_mmap, code(stub::CODE, END - stub::CODE, libc::MAP_FIXED_NOREPLACE)),
            Some(patches) if !patches.has_ring => {
                let flags = (self.rights | libc::SHM_REMAP) as u64;
                (Step::Ring, libc::SYS_shmat, [self.segment.id() as u64, stub::RING, flags, 0, 0, 0])
            }
            Some(patches) if patches.high_cells == 0 => {
                (Step::HighCells, libc::SYS_mmap, code(above_libraries(tracee), PAGE, 0))
            }
            Some(patches) => {
                if matches!(call.native(&CALLS), Some(Shape::Draws)) {
                    Patches::let_pass(tracee, call.number as u32 as u64)?;
                }
                return patches.add(tracee, moved, site).map(|()| Resume::Run);
            }
        };
        Ok(self.borrowed.begin(tracee, call, number, args, step))
    }

    fn is_due(&mut self, tracee: Tracee, shape: Shape, number: u64) -> bool {
        if !matches!(shape, Shape::Draws) {
            return self.table[number as u32 as usize] != 0;
        }
        let (count, since) = self.draws.entry(tracee).or_insert((0, Instant::now()));
        if *count < FLOOD.0 && since.elapsed() > FLOOD.1 {
            (*count, *since) = (0, Instant::now());
        }
        *count = count.saturating_add(1);
        *count >= FLOOD.0
    }

    fn make_way(&mut self, tracee: Tracee, call: &SystemCall) -> Option<Resume> {
        let [start, length, ..] = call.args;
        (start < END && start.saturating_add(length) > stub::CODE)
            .then(|| Patches::of(tracee))??
            .remove(tracee)
            .ok()?;
        Some(self.borrowed.begin(
            tracee,
            call,
            libc::SYS_munmap,
            [stub::CODE, END - stub::CODE, 0, 0, 0, 0],
            Step::Leave,
        ))
    }

    fn take_step(&self, tracee: Tracee, step: Step, result: i64) -> io::Result<()> {
        match (step, u64::try_from(result)) {
            (Step::Code, Ok(stub::CODE)) => Patches::install(tracee, &self.table),
            (Step::Ring, Ok(stub::RING)) => Patches::note_ring(tracee),
            (Step::HighCells, Ok(address)) => Patches::note_high_cells(tracee, address),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}

/// The kernel puts nothing there, so the program's own mappings lie where they would without the ring.
fn above_libraries(tracee: Tracee) -> u64 {
    let below_stack = tracee.mappings().into_iter().take_while(|(_, line)| !line.ends_with(b"[stack]"));
    below_stack.last().map_or(0, |(range, _)| range.end)
}

impl Handler for Patcher {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        let decide = |shape| match shape {
            // The handler that wants these lets them through from the stub.
            Shape::Logged(_) | Shape::Draws => None,
            Shape::Closes | Shape::Empties => Some(vec![TRACE]),
            Shape::Maps => Some(filter::if_between(0, 1, END, TRACE)),
            Shape::Prctl => Some(filter::if_among(0, &[libc::PR_SET_SECCOMP], &[TRACE])),
        };
        filter::ahead_of(
            CALLS.column(Convention::NATIVE).filter_map(|(number, shape)| Some((number, decide(shape)?))),
            &others,
        )
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        match call.native(&CALLS) {
            Some(shape @ (Shape::Logged(_) | Shape::Draws))
                if self.is_due(tracee, shape, call.number) && !self.segment.is_closed() =>
            {
                return self.patch(tracee, call).unwrap_or_else(|_| {
                    self.stops.insert(tracee, None);
                    Resume::Run
                });
            }
            Some(Shape::Maps) => return self.make_way(tracee, call).unwrap_or(Resume::Run),
            Some(Shape::Prctl) if call.args[0] as i32 != libc::PR_SET_SECCOMP => {}
            Some(Shape::Closes | Shape::Prctl) => self.segment.close(),
            _ => {}
        }
        Resume::Run
    }

    fn on_return(&mut self, tracee: Tracee) {
        if let Some((step, result)) = self.borrowed.end(tracee)
            && self.take_step(tracee, step, result).is_err()
        {
            self.stops.insert(tracee, None);
        }
    }

    fn on_exec(&mut self, tracee: Tracee) -> Resume {
        self.on_exit(tracee);
        Resume::Run
    }

    fn on_exit(&mut self, tracee: Tracee) {
        self.stops.remove(&tracee);
        self.draws.remove(&tracee);
        self.borrowed.forget(tracee);
    }

    fn on_signal(&mut self, tracee: Tracee, signal: i32, _is_from_outside: bool) -> bool {
        let (Some(patches), Ok(mut registers)) = (Patches::of(tracee), tracee.registers()) else { return true };
        let was_ours = signal == libc::SIGTRAP && patches.pass_breakpoint(tracee, &mut registers);
        if was_ours || patches.leave(tracee, &mut registers) {
            // It fails only if the thread has been killed.
            let _ = tracee.set_registers(&registers);
        }
        !was_ours
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
