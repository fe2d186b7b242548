//! The handler that deals a run its chance: fresh while it is recorded, and as recorded in a replay.
//!
//! No thread waits for another. All that is dealt goes by the name of the thread that asks, and not by the order.

mod devices;
mod draws;
mod family;
mod ids;
mod pins;
mod random_device;
mod readings;
mod start;

use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use bstr::BString;

use self::devices::{Devices, WATCHED, is_device};
use self::draws::Draws;
use self::family::{FIRST, Family};
use self::ids::Ids;
use self::pins::{Offsets, Pins};
use self::random_device::{LEAST_OFFSET, RandomDevice};
use self::readings::Readings;
use self::start::Starts;
use super::deadlines;
use crate::linux::arch::{CallTable, Convention, stub, vdso};
use crate::linux::process::{Errands, Instruction};
use crate::linux::tracer::filter::{self, ALLOW, IF_ANY_BIT, IF_AT_LEAST, TRACE, low_half};
use crate::linux::tracer::{Handler, Resume, SystemCall, Tracee, skip};
use crate::model::chance::{Chance, Entropy, Tick};

const RANDOM_FLAGS: u32 = libc::GRND_NONBLOCK | libc::GRND_RANDOM | libc::GRND_INSECURE;
const AT_RANDOM_SIZE: u64 = 16;

#[derive(Clone, Copy)]
enum Shape {
    Draw,
    Read,
    /// With the argument that has the path.
    Open(usize),
    CopyTo,
    Map,
    NewChild,
    ParentId,
    ReadClock,
    /// The program's memory is about to go, and its log of readings with it.
    End,
}

static CALLS: LazyLock<CallTable<Shape>> = LazyLock::new(|| CallTable::new(ROWS));

const ROWS: &[(&str, Shape)] = &[
    ("read pread64", Shape::Read),
    ("mmap", Shape::Map),
    ("getrandom", Shape::Draw),
    ("openat", Shape::Open(1)),
    ("open", Shape::Open(0)),
    ("dup2 dup3", Shape::CopyTo),
    ("clone clone3 fork vfork", Shape::NewChild),
    ("getppid", Shape::ParentId),
    ("clock_gettime", Shape::ReadClock),
    ("execve execveat exit_group", Shape::End),
];

pub struct Dealer {
    family: Family,
    draws: Draws,
    devices: Devices,
    follows_devices: bool,
    random_device: RandomDevice,
    /// `None` in a replay.
    readings: Option<Readings>,
    pins: Pins,
    ids: Option<Ids>,
    /// The id of the command's parent, as the recorded run saw it.
    parent: i32,
    /// By process.
    clocks: Vec<Clocks>,
    starts: Starts,
    /// Where programs are emulated: the emulators that have not yet drawn their program's `AT_RANDOM`. Until then they
    /// draw for themselves, which must not use up the program's turns.
    emulators: Option<HashSet<Tracee>>,
}

#[derive(Clone, Copy, Default)]
struct Clocks {
    stand_in: Option<u64>,
    /// How much of its log has been read.
    collected: u32,
    offsets: Offsets,
}

/// What a replay could be given of the recorded chance.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dealt {
    /// It asked for the very draws that the recording did.
    pub is_in_step: bool,
    pub has_ids: bool,
    pub has_addresses: bool,
    /// Processes included.
    pub threads: usize,
}

/// What a recorded run was dealt.
pub struct Drawn {
    entropy: Entropy,
    clock: Vec<Tick>,
    family: Family,
}

impl Drawn {
    /// `users` has the threads that opened each file, and `exposed` those that reached a peer outside the run.
    pub fn with_contacts(self, users: Vec<(BString, Vec<i32>)>, exposed: &BTreeSet<i32>) -> Chance {
        let contacts = Some(self.family.contacts(users, exposed).into());
        Chance { entropy: Some(self.entropy), clock: self.clock, contacts }
    }
}

impl Dealer {
    pub fn recording() -> Self {
        Self { readings: Some(Readings::default()), follows_devices: true, ..Self::of(Draws::fresh()) }
    }

    /// To be made just before the command, whose id it chooses.
    pub fn replaying(Chance { entropy, clock, .. }: &Chance, chooser: Option<Errands>) -> Self {
        let mut ids = chooser.zip(entropy.as_ref()).map(|(chooser, entropy)| Ids::new(chooser, &entropy.ids));
        if let Some(ids) = &mut ids {
            ids.choose(FIRST);
        }
        let (follows_devices, parent) = entropy.as_ref().map_or((false, 0), |it| (it.reads_device, it.parent));
        Self { ids, follows_devices, parent, pins: Pins::of(clock), ..Self::of(Draws::of(entropy.as_ref())) }
    }

    fn of(draws: Draws) -> Self {
        let (family, devices, random_device, pins, clocks, starts) = Default::default();
        let (readings, ids, parent, follows_devices, emulators) = (None, None, 0, false, None);
        Self {
            family,
            draws,
            devices,
            follows_devices,
            random_device,
            readings,
            pins,
            ids,
            parent,
            clocks,
            starts,
            emulators,
        }
    }

    pub fn expect_emulators(&mut self) {
        self.emulators = Some(HashSet::new());
    }

    /// From here on, all draws are the kernel's.
    pub fn end_recording(&mut self) -> Drawn {
        let (family, draws) = (std::mem::take(&mut self.family), std::mem::replace(&mut self.draws, Draws::of(None)));
        let (ids, parent, reads_device) = (family.ids.clone(), self.parent, self.devices.were_opened);
        let entropy = Entropy { seeds: draws.into_seeds(), ids, parent, reads_device, padding: Vec::new() };
        Drawn { entropy, clock: self.readings.take().map(Readings::finish).unwrap_or_default(), family }
    }

    pub fn dealt(&self, has_addresses: bool) -> Dealt {
        let has_ids = self.ids.as_ref().is_some_and(|ids| !ids.has_failed);
        Dealt { is_in_step: self.draws.is_in_step(), has_ids, has_addresses, threads: self.family.ids.len() }
    }

    fn answer(&mut self, tracee: Tracee, call: &SystemCall) -> Option<Resume> {
        let (thread, args) = (self.family.thread(tracee)?, call.args);
        let Some(shape) = call.native(&CALLS) else {
            return self.pins.on_wait(tracee, call, self.clocks[thread.process].offsets);
        };
        if let (Shape::Draw, Some(emulators)) = (shape, self.emulators.as_mut().filter(|all| all.contains(&tracee))) {
            (args[1] == AT_RANDOM_SIZE).then(|| emulators.remove(&tracee))?;
        }
        let mut give = |address, size| {
            skip(tracee, self.draws.give(tracee, thread, address, size)? as i64);
            Some(Resume::RunNearby)
        };
        match shape {
            Shape::Draw if args[2] as u32 & !RANDOM_FLAGS == 0 => give(args[0], args[1]),
            Shape::Read if self.devices.were_opened && is_device(tracee, args[0]) => give(args[1], args[2]),
            Shape::Open(path) if self.follows_devices => self.devices.on_open(tracee, call, path),
            Shape::CopyTo if self.devices.were_opened => self.devices.on_copy(tracee, call),
            Shape::Map => self.random_device.on_map(tracee, call).then_some(Resume::UntilCallReturns),
            Shape::NewChild => {
                let name = thread.expect_child(tracee, call);
                Some(self.ids.as_mut()?.before_child(tracee, name))
            }
            Shape::ParentId if self.ids.is_some() && thread.process == 0 => Some(skip(tracee, self.parent.into())),
            Shape::ReadClock if args[2] as i32 == vdso::SHOWN => Some(self.pins.on_reading(tracee, thread, call)),
            Shape::End => self.collect(tracee).and(None),
            _ => None,
        }
    }

    fn collect(&mut self, tracee: Tracee) -> Option<()> {
        let process = self.family.process_of(tracee)?;
        let Clocks { stand_in, collected, .. } = &mut self.clocks[process];
        *collected =
            self.readings.as_mut()?.collect(tracee, &self.family.processes[process], (*stand_in)?, *collected)?;
        Some(())
    }

    /// Before a new program's first instruction.
    fn start(&mut self, tracee: Tracee, stack: u64, room: Option<u64>) -> Option<()> {
        let (process, facts) = (self.family.process_of(tracee)?, tracee.auxiliary_vector(stack).ok()?);
        let fact = |key| facts.iter().find(|fact| fact.key == key);
        if let Some(emulators) = &mut self.emulators {
            emulators.insert(tracee);
        } else {
            self.draws.give(tracee, self.family.thread(tracee)?, fact(libc::AT_RANDOM)?.value, AT_RANDOM_SIZE);
        }
        self.random_device.on_start(tracee, fact(libc::AT_ENTRY)?.value);

        // A slowed run has been told that there is no vDSO.
        let real = fact(libc::AT_SYSINFO_EHDR);
        let (place, address) = (real.or(fact(libc::AT_IGNORE))?.address, room?);
        let mode = match (&self.readings, self.pins.is_empty()) {
            (Some(_), _) => vdso::Mode::Log,
            (None, true) => vdso::Mode::Pass,
            (None, false) => vdso::Mode::Show,
        };
        let code = vdso::stand_in(address, real.map(|real| real.value), mode)?;
        tracee.memory().and_then(|memory| memory.write_all_at(&code, address)).ok()?;
        tracee.write(place, [libc::AT_SYSINFO_EHDR, address].map(u64::to_ne_bytes).as_flattened()).ok()?;
        self.clocks[process].stand_in = Some(address);
        Some(self.clocks[process].offsets)
            .filter(|it| *it != [0; 2])
            .and_then(|it| pins::set_offsets(tracee, address, it))
    }

    fn after_child(&mut self, parent: Tracee) {
        if let Some(ids) = &mut self.ids {
            ids.after_child(parent);
        }
    }
}

impl Handler for Dealer {
    fn filter(&self, others: Vec<Instruction>) -> Vec<Instruction> {
        let on_devices = || {
            [
                low_half(0),
                Instruction(IF_AT_LEAST, 0, 2, WATCHED.start as u32),
                Instruction(IF_AT_LEAST, 1, 0, WATCHED.end as u32),
                TRACE,
            ]
            .into()
        };
        let decide = |shape| match shape {
            Shape::Draw => Some([filter::if_made_within(stub::STUB, stub::STUB_SIZE, ALLOW), vec![TRACE]].concat()),
            Shape::Read | Shape::CopyTo => self.follows_devices.then(on_devices),
            // While it is recorded, they stop for the observer of files.
            Shape::Open(_) => (self.follows_devices && self.readings.is_none()).then(|| vec![TRACE]),
            Shape::Map => {
                let (is_code, is_late) = (
                    Instruction(IF_ANY_BIT, 0, 3, libc::PROT_EXEC as u32),
                    Instruction(IF_AT_LEAST, 0, 1, LEAST_OFFSET),
                );
                Some(vec![low_half(2), is_code, low_half(5), is_late, TRACE])
            }
            Shape::NewChild | Shape::End => Some(vec![TRACE]),
            Shape::ParentId => self.ids.is_some().then(|| vec![TRACE]),
            Shape::ReadClock => (!self.pins.is_empty()).then(|| filter::if_among(2, &[vdso::SHOWN], &[TRACE])),
        };
        let others = if self.pins.is_empty() { others } else { deadlines::filter(&others) };
        filter::ahead_of(
            CALLS.column(Convention::NATIVE).filter_map(|(number, shape)| Some((number, decide(shape)?))),
            &others,
        )
    }

    fn begin(&mut self, first: Tracee) -> std::io::Result<()> {
        if self.readings.is_some() {
            self.parent = first.parent();
        }
        self.family.begin(first);
        self.draws.add_process(FIRST);
        self.clocks.push(Clocks::default());
        Ok(())
    }

    fn on_call(&mut self, tracee: Tracee, call: &SystemCall) -> Resume {
        if let Some((first, room)) = self.starts.end(tracee) {
            self.start(tracee, first.stack(), room);
            return Resume::Answered;
        }
        self.devices.go_on(tracee, call).or_else(|| self.answer(tracee, call)).unwrap_or(Resume::Run)
    }

    fn on_return(&mut self, tracee: Tracee) {
        self.after_child(tracee);
        self.devices.on_return(tracee);
        self.random_device.on_return(tracee);
        if let Some(Clocks { stand_in: Some(stand_in), offsets, .. }) =
            self.family.process_of(tracee).map(|it| &mut self.clocks[it])
        {
            self.pins.on_return(tracee, *stand_in, offsets);
        }
    }

    /// A thread that executes a program takes over the id of its process.
    fn on_exec(&mut self, tracee: Tracee) -> Resume {
        if let Some(former) = tracee.event_subject().ok().filter(|former| *former != tracee) {
            self.on_exit(former);
        }
        let Ok(registers) = tracee.registers() else { return Resume::Run };
        if let Some(process) = self.family.on_start(tracee, registers.stack()) {
            (self.clocks[process].stand_in, self.clocks[process].collected) = (None, 0);
            if self.readings.is_some() {
                self.family.note_streams(tracee, process);
            }
            if registers.is_native() {
                self.starts.begin(tracee, registers);
            }
        }
        Resume::Run
    }

    fn on_fork(&mut self, parent: Tracee) {
        if let Some(own) = parent.event_subject().ok().and_then(|child| self.family.on_fork(parent, child)) {
            self.draws.add_process(self.family.ids[self.family.ids.len() - 1].0);
            self.clocks.push(self.clocks[own]);
        }
        self.after_child(parent);
    }

    fn on_exit(&mut self, tracee: Tracee) {
        self.starts.forget(tracee);
        self.emulators.as_mut().map(|all| all.remove(&tracee));
        self.after_child(tracee);
        self.family.on_exit(tracee);
        self.devices.on_exit(tracee);
        self.pins.on_exit(tracee);
    }

    /// This is how a pool ends its workers.
    fn on_signal(&mut self, tracee: Tracee, signal: i32, _is_from_outside: bool) -> bool {
        if signal == libc::SIGTERM {
            self.collect(tracee);
        }
        true
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_row_names_a_call_of_its_own() {
        super::CALLS.assert_sound();
    }
}
