//! Fixed pieces of work whose times show how fast this machine is at the moment.
//!
//! They run in library code, so that the way evarc was built does not change them.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::model::{Digest, MEMORY_KERNEL};

/// Long enough to be interrupted as often as a trial is.
const LENGTH: Duration = Duration::from_millis(20);
const HASHED: usize = 64 << 10;
/// With its copy, more than a core's share of any cache.
const COPIED: usize = 32 << 20;

pub struct CalibrationLoops {
    source: Vec<u8>,
    target: Vec<u8>,
}

impl CalibrationLoops {
    pub fn new() -> Self {
        Self { source: vec![1; COPIED], target: vec![2; COPIED] }
    }

    /// The seconds that one piece takes, by kernel.
    pub fn time(&mut self) -> BTreeMap<String, f64> {
        let cpu = seconds_each(|| _ = black_box(Digest::of(&self.source[..HASHED])));
        let memory = seconds_each(|| black_box(&mut self.target).copy_from_slice(&self.source));
        [("cpu".into(), cpu), (MEMORY_KERNEL.into(), memory)].into()
    }
}

fn seconds_each(mut piece: impl FnMut()) -> f64 {
    let (start, mut pieces) = (Instant::now(), 0);
    while pieces == 0 || start.elapsed() < LENGTH {
        piece();
        pieces += 1;
    }
    start.elapsed().as_secs_f64() / f64::from(pieces)
}
