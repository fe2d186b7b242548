//! The shared memory's other use: answers that the tracer has given, which a process may then give itself.
//!
//! No call is let through for them, so a sandbox is as tight as it was.

use std::sync::atomic::Ordering;

use rustix::io::Errno;

use super::Segment;
use crate::linux::arch::stub::{ANSWER_SIZE, FIRST_SLOT, HASH_FACTOR, HASH_SHIFT, WAYS};

pub struct Answers(pub(super) Segment);

/// Where an answer stands, until another takes its place.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Given(u64);

impl Answers {
    /// `NOENT` is for every call that only reads this absolute path, and `INVAL` for `readlink`.
    pub fn give(&self, path: &[u8], errno: Errno) -> Option<Given> {
        let hash = path.iter().fold(0u32, |hash, byte| hash.wrapping_add((*byte).into()).wrapping_mul(HASH_FACTOR));
        let way = |way: u64| FIRST_SLOT + (u64::from(hash >> HASH_SHIFT) * WAYS + way % WAYS) * ANSWER_SIZE;
        let is_free = |place: &u64| self.0.word(*place).load(Ordering::Relaxed) as u8 == 0;
        let room = |place: u64| self.0.bytes()[place as usize..][4..ANSWER_SIZE as usize].get(..=path.len());
        // A process that is not patched yet asks again for what has been answered.
        let holds_it = |place: &u64| {
            room(*place).is_some_and(|room| {
                room.iter().map(|byte| byte.load(Ordering::Relaxed)).eq(path.iter().copied().chain([0]))
            })
        };
        let place =
            (0..WAYS).map(way).find(holds_it).or_else(|| (0..WAYS).map(way).find(is_free)).unwrap_or(way(hash.into()));
        let room = room(place)?;
        self.take_back(Given(place));
        room.iter().zip(path.iter().chain(&[0])).for_each(|(place, byte)| place.store(*byte, Ordering::Release));
        self.0.word(place).fetch_or(errno.raw_os_error() as u32, Ordering::SeqCst);
        Some(Given(place))
    }

    /// The rest of the word counts its changes, by which a reader sees that the path has changed under it.
    pub fn take_back(&self, Given(place): Given) {
        let word = self.0.word(place);
        word.store((word.load(Ordering::Relaxed) | 0xff).wrapping_add(1), Ordering::SeqCst);
    }
}
