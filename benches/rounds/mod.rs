//! Times several ways to do one thing in the same rounds, so that the machine's drift hits all alike.
#![allow(dead_code, reason = "each benchmark uses a part of it")]

pub mod cost;

use std::time::Instant;

/// For each way, what it gave in each round. Each round begins with another way.
pub fn interleave<const WAYS: usize>(rounds: usize, mut measure: impl FnMut(usize) -> f64) -> [Vec<f64>; WAYS] {
    let mut results = [const { Vec::new() }; WAYS];
    for way in (0..rounds).flat_map(|round| (0..WAYS).map(move |step| (round + step) % WAYS)) {
        results[way].push(measure(way));
    }
    results
}

pub fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn median(numbers: &[f64]) -> f64 {
    *numbers.to_vec().select_nth_unstable_by(numbers.len() / 2, f64::total_cmp).1
}

/// Round by round: the median, the lowest and the highest.
pub fn ratio(times: &[f64], base: &[f64]) -> String {
    let mut ratios: Vec<_> = times.iter().zip(base).map(|(time, base)| time / base).collect();
    ratios.sort_by(f64::total_cmp);
    format!("{:.2}x ({:.2} to {:.2})", median(&ratios), ratios[0], ratios[ratios.len() - 1])
}

/// A number among the arguments, or else `usual`.
pub fn asked_for(usual: usize) -> usize {
    std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(usual).max(1)
}
