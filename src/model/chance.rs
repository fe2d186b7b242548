//! What chance gave a run: its random bytes, its process ids, and its readings of the clock.

use std::collections::HashSet;
use std::sync::Arc;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{Digest, Variable, is_default};

/// Follows from a thread's place in the process tree, so that it is the same in every run.
pub type ThreadName = u64;

/// The readings that are kept of one place. Java needs this many, since its interpreter calls from few depths.
pub const MOST_TURNS: u8 = 64;
/// Of dropped variables together. The kernel allows a command little more.
const MOST_PADDING: u64 = 2 << 20;

/// A replay that is given one serves all of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Chance {
    #[serde(default, skip_serializing_if = "is_default")]
    pub entropy: Option<Entropy>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub clock: Vec<Tick>,
    /// Only until the recording is sealed.
    #[serde(skip)]
    pub contacts: Option<Arc<Contacts>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entropy {
    /// Each process has its own, so that one can be withheld without the others.
    pub seeds: Vec<Seed>,
    /// Of threads and processes.
    pub ids: Vec<(ThreadName, i32)>,
    /// The id of the command's parent.
    pub parent: i32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads_device: bool,
    /// The variables that the bundle leaves out. They took up memory, so addresses depend on their sizes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub padding: Vec<Padding>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seed {
    pub process: ThreadName,
    /// All its draws are made from these.
    pub bytes: Digest,
    /// A checksum of which threads drew how much, in any order.
    pub tally: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Padding {
    pub place: u32,
    pub name: u32,
    pub value: u32,
}

/// One reading of a clock. `turn` counts those at its place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "TickFields", into = "TickFields")]
pub struct Tick {
    pub place: TickPlace,
    pub turn: u32,
    pub nanos: i64,
    pub role: TickRole,
}

/// The depth of the stack tells one caller from another, whatever else has read the clock meanwhile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TickPlace {
    pub thread: ThreadName,
    /// The kernel's number for it, or `WHOLE_SECONDS`.
    pub clock: u8,
    pub depth: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TickRole {
    Unknown,
    Seed,
    /// A seed from which a duration is measured too, so the clock has to run on from it.
    Start,
}

type TickFields = (ThreadName, u8, i64, u32, i64, TickRole);

/// Which readings to serve, the likeliest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pinning {
    Seeds,
    WallClock,
    /// Those too from places that were not read again and again.
    Seldom,
    All,
}

/// What each process of a recording had to do with files, peers and the others. Numbers are places in `processes`.
#[derive(Debug, Default, PartialEq)]
pub struct Contacts {
    /// A parent comes before its children.
    pub processes: Vec<Contact>,
    /// Who has opened, moved or inherited each file.
    pub files: Vec<(BString, Vec<usize>)>,
    /// Who is at the ends of each pipe.
    pub pipes: Vec<Vec<usize>>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Contact {
    /// Its own name comes first.
    pub threads: Vec<ThreadName>,
    pub parent: Option<usize>,
    /// Otherwise it has its parent's memory, generators included.
    pub has_executed: bool,
    /// It has reached a peer outside the run, or has outlived the run.
    pub is_exposed: bool,
    /// Its parent reads what it prints.
    pub is_captured: bool,
}

impl Chance {
    pub fn is_empty(&self) -> bool {
        self.entropy.is_none() && self.clock.is_empty()
    }

    pub fn pinning(&self, which: Pinning) -> Self {
        let busy: HashSet<_> =
            self.clock.iter().filter(|tick| tick.turn == u32::from(MOST_TURNS - 1)).map(|tick| tick.place).collect();
        let is_pinned = |tick: &&Tick| match which {
            Pinning::Seeds => tick.role != TickRole::Unknown,
            Pinning::WallClock => tick.role != TickRole::Unknown || tick.place.is_wall_clock(),
            Pinning::Seldom => tick.place.is_wall_clock() || !busy.contains(&tick.place),
            Pinning::All => true,
        };
        self.with_pins(self.clock.iter().filter(is_pinned).copied().collect())
    }

    pub fn with_pins(&self, clock: Vec<Tick>) -> Self {
        Self { entropy: self.entropy.clone(), clock, contacts: None }
    }
}

impl Entropy {
    pub(super) fn fault(&self) -> Option<&'static str> {
        let size: u64 = self.padding.iter().map(|it| u64::from(it.name) + u64::from(it.value) + 2).sum();
        (size > MOST_PADDING).then_some("the padding of the variables is too large")
    }

    /// Puts meaningless variables where the dropped ones were.
    pub fn pad(&self, env: &mut Vec<Variable>) {
        for Padding { place, name, value } in self.padding.iter().copied() {
            let unique = "Z".repeat(name as usize) + &place.to_string();
            let name = format!("Z{}", &unique[(unique.len() + 1).saturating_sub(name.max(1) as usize)..]);
            env.insert(env.len().min(place as usize), Variable(name.into(), "z".repeat(value as usize).into()));
        }
    }
}

impl TickPlace {
    /// Stands for `time`.
    pub const WHOLE_SECONDS: u8 = 8;
    pub const WALL_CLOCKS: [u8; 3] = [0, 5, Self::WHOLE_SECONDS];

    pub fn is_wall_clock(self) -> bool {
        Self::WALL_CLOCKS.contains(&self.clock)
    }
}

impl From<TickFields> for Tick {
    fn from((thread, clock, depth, turn, nanos, role): TickFields) -> Self {
        Self { place: TickPlace { thread, clock, depth }, turn, nanos, role }
    }
}

impl From<Tick> for TickFields {
    fn from(Tick { place, turn, nanos, role }: Tick) -> Self {
        (place.thread, place.clock, place.depth, turn, nanos, role)
    }
}
