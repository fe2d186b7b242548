//! The shared memory's other use: answers that the tracer has given, which a process may then give itself.
//!
//! No call is let through for them, so a sandbox is as tight as it was.

use std::sync::atomic::Ordering;

use rustix::io::Errno;

use super::Segment;
use crate::linux::arch::stub::{ANSWER_SIZE, ANSWERS, FIRST_SLOT, HASH_FACTOR};

pub struct Answers(pub(super) Segment);

/// Where an answer stands, until another takes its place.
#[derive(Clone, Copy)]
pub struct Given(u64);

impl Answers {
    /// `NOENT` is for every call that only reads this absolute path, and `INVAL` for `readlink`.
    pub fn give(&self, path: &[u8], errno: Errno) -> Option<Given> {
        let hash = path.iter().fold(0u32, |hash, byte| hash.wrapping_add((*byte).into()).wrapping_mul(HASH_FACTOR));
        let place = FIRST_SLOT + u64::from(hash >> (32 - ANSWERS.ilog2())) * ANSWER_SIZE;
        let room = self.0.bytes()[place as usize..][4..ANSWER_SIZE as usize].get(..=path.len())?;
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
