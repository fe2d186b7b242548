//! Random bytes. Each draw follows from its process's seed, its thread, its size, and how many like it came before.

use std::collections::HashMap;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::family::{Thread, name_of};
use crate::linux::process::signals::checked;
use crate::linux::tracer::Tracee;
use crate::model::Digest;
use crate::model::chance::{Entropy, Seed, ThreadName};

/// A larger request is answered in part, as the kernel may answer it.
const LARGEST: u64 = (32 << 20) - 1;

pub struct Draws {
    /// `None` while recording.
    recorded: Option<HashMap<ThreadName, Seed>>,
    /// By process. One without a seed gets the kernel's bytes.
    seeds: Vec<Option<Seed>>,
}

impl Draws {
    pub fn fresh() -> Self {
        Self { recorded: None, seeds: Vec::new() }
    }

    pub fn of(entropy: Option<&Entropy>) -> Self {
        let seeds = entropy.into_iter().flat_map(|entropy| &entropy.seeds).map(|seed| (seed.process, seed.clone()));
        Self { recorded: Some(seeds.collect()), seeds: Vec::new() }
    }

    pub fn add_process(&mut self, process: ThreadName) {
        let bytes = self.recorded.as_ref().map_or_else(fresh_seed, |all| Some(all.get(&process)?.bytes));
        self.seeds.push(bytes.map(|bytes| Seed { process, bytes, tally: 0 }));
    }

    /// Returns how many bytes it has written.
    pub fn give(&mut self, tracee: Tracee, thread: &mut Thread, address: u64, size: u64) -> Option<u64> {
        let (seed, size) = (self.seeds[thread.process].as_mut()?, size.min(LARGEST));
        let turn = thread.draws.entry(size).or_default();
        let key = [thread.origin.name, size, *turn];
        let stream = Digest::of_parts([&seed.bytes.0[..], key.map(u64::to_le_bytes).as_flattened()]);
        let mut bytes = vec![0; size as usize];
        ChaCha20Rng::from_seed(stream.0).fill_bytes(&mut bytes);
        tracee.write(address, &bytes).ok()?;
        (*turn, seed.tally) = (*turn + 1, seed.tally.wrapping_add(name_of(key)));
        Some(size)
    }

    /// Whether every recorded process has asked for just the draws that it did when recorded.
    pub fn is_in_step(&self) -> bool {
        let recorded = || self.recorded.iter().flatten();
        let tallies: HashMap<_, _> = self.seeds.iter().flatten().map(|seed| (seed.process, seed.tally)).collect();
        recorded().all(|(process, seed)| tallies.get(process).copied().unwrap_or(0) == seed.tally)
    }

    pub fn into_seeds(self) -> Vec<Seed> {
        self.seeds.into_iter().flatten().filter(|seed| seed.tally != 0).collect()
    }
}

fn fresh_seed() -> Option<Digest> {
    let mut bytes = [0; 32];
    // SAFETY: the kernel writes at most this many bytes.
    let count = checked(unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) }).ok()?;
    (count as usize == bytes.len()).then_some(Digest(bytes))
}
