mod formulas;
mod simulation;
mod stored;
mod verdicts;

use rand::RngExt;
use rand_chacha::ChaCha8Rng;

use crate::formats::spec::read_spec;
use crate::model::{Evaluation, Sample, SampleKind};

pub fn evaluation(text: &str) -> Evaluation {
    read_spec("evarc.toml", text.as_bytes()).unwrap().evaluation
}

/// Trials of each cell, from the values of one quantity in each round.
pub fn trials(quantity: &str, cells: &[&[f64]]) -> Vec<Sample> {
    let mut samples = Vec::new();
    for (cell, values) in (0..).zip(cells) {
        for (round, value) in (0..).zip(*values) {
            samples.push(Sample { cell, round, values: [(quantity.into(), *value)].into(), ..Sample::default() });
        }
    }
    samples
}

fn of_kind(kind: SampleKind, samples: Vec<Sample>) -> Vec<Sample> {
    samples.into_iter().map(|sample| Sample { kind, ..sample }).collect()
}

/// Ten values within 1% of `level`; `phase` makes two series differ.
pub fn around(level: f64, phase: f64) -> Vec<f64> {
    (0..10).map(|round| level * (1.0 + 0.01 * (f64::from(round) * 2.3 + phase).sin())).collect()
}

pub fn normal(generator: &mut ChaCha8Rng) -> f64 {
    let (radius, angle): (f64, f64) = generator.random();
    (-2.0 * (1.0 - radius).ln()).sqrt() * (std::f64::consts::TAU * angle).cos()
}
