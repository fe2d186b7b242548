//! A call that is being changed, and the memory in the command that holds its new arguments.
//!
//! That memory is mapped for the purpose: below a stack pointer there may be no room, as in Go.

use std::collections::{HashMap, VecDeque};

use bstr::BString;
use rustix::io::Errno;

use super::{Outcome, errno};
use crate::linux::tracer::Tracee;
use crate::linux::tracer::arguments::{Follow, PathArgs};
use crate::linux::tracer::borrow::anonymous_mapping;

pub const USUAL_AREA: usize = 16 << 10;
const MARK: usize = 16;
const SPARE_AREAS: usize = 16;

pub struct Edit {
    pub tracee: Tracee,
    pub number: u64,
    pub args: [u64; 6],
    /// It opens a file of this machine, such as one in /proc.
    pub opens_shared: bool,
    area: Option<Area>,
    data: Vec<u8>,
}

impl Edit {
    pub fn new(tracee: Tracee, number: u64, args: [u64; 6], area: Option<Area>) -> Self {
        Self { tracee, number, args, opens_shared: false, area, data: Vec::new() }
    }

    pub fn is(&self, number: libc::c_long) -> bool {
        self.number == number as u64
    }

    pub fn int(&self, argument: usize) -> i32 {
        self.args[argument] as i32
    }

    pub fn follows(&self, follow: Follow) -> bool {
        follow.given(&self.args)
    }

    pub fn dir(&self, path: PathArgs) -> i32 {
        path.dir.map_or(libc::AT_FDCWD, |dir| self.int(dir))
    }

    pub fn text(&self, argument: usize) -> Outcome<BString> {
        self.tracee.read_path(self.args[argument]).map_err(errno)
    }

    pub fn read(&self, address: u64, length: usize) -> Outcome<Vec<u8>> {
        self.tracee.read(address, length).ok().filter(|bytes| bytes.len() == length).ok_or(Errno::FAULT)
    }

    pub fn words<const COUNT: usize>(&self, address: u64) -> Outcome<[u64; COUNT]> {
        let bytes = self.read(address, 8 * COUNT)?;
        Ok(std::array::from_fn(|index| u64::from_ne_bytes(bytes.as_chunks().0[index])))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Outcome<()> {
        self.tracee.write(address, bytes).map_err(|_| Errno::FAULT)
    }

    /// Returns the address at which the command will have these bytes, with a zero after them.
    pub fn put(&mut self, bytes: &[u8]) -> u64 {
        let address = self.area.map_or(0, |area| area.address) + (MARK + self.data.len()) as u64;
        self.data.extend(bytes);
        self.data.resize((self.data.len() + 1).next_multiple_of(8), 0);
        address
    }

    pub fn put_words(&mut self, words: &[u64]) -> u64 {
        self.put(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())
    }

    pub fn replace(&mut self, number: libc::c_long, args: &[u64]) {
        self.number = number as u64;
        self.args[..args.len()].copy_from_slice(args);
    }

    /// Writes what was `put`. Where there is no room, the call becomes one that maps an area of the size returned.
    pub fn deliver(&mut self) -> Result<(), usize> {
        let needed = MARK + self.data.len();
        let area = self.area.filter(|area| area.size >= needed);
        if self.data.is_empty() || area.is_some_and(|area| self.write(area.address + MARK as u64, &self.data).is_ok()) {
            return Ok(());
        }
        let size = needed.next_multiple_of(USUAL_AREA);
        self.replace(libc::SYS_mmap, &anonymous_mapping(size));
        Err(size)
    }
}

#[derive(Clone, Copy)]
pub struct Area {
    address: u64,
    size: usize,
    /// It begins with these bytes, by which another thread can tell that it has this area in its memory too.
    mark: [u8; MARK],
}

/// One for each thread.
#[derive(Default)]
pub struct Areas {
    in_use: HashMap<Tracee, Area>,
    /// Without these, a process would grow with each thread that it starts, and with each `vfork`.
    spare: VecDeque<Area>,
    made: u64,
}

impl Areas {
    pub fn of(&mut self, tracee: Tracee) -> Option<Area> {
        if let Some(area) = self.in_use.get(&tracee) {
            return Some(*area);
        }
        let is_mapped = |area: &Area| tracee.read(area.address, MARK).is_ok_and(|found| found == area.mark);
        let area = self.spare.remove(self.spare.iter().position(is_mapped)?)?;
        self.in_use.insert(tracee, area);
        Some(area)
    }

    pub fn add(&mut self, tracee: Tracee, address: u64, size: usize) {
        self.made += 1;
        let mark = (u128::from(self.made) << 64 | u128::from(u64::from_ne_bytes(*b"evarc\xff\xfe\x01"))).to_ne_bytes();
        if tracee.write(address, &mark).is_ok() {
            self.in_use.insert(tracee, Area { address, size, mark });
        }
    }

    pub fn release(&mut self, tracee: Tracee) {
        if let Some(area) = self.in_use.remove(&tracee) {
            self.spare.push_front(area);
        }
        self.spare.truncate(SPARE_AREAS);
    }
}
