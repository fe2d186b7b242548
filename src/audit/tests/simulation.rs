//! The false alarms and the power of `unstable`.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::audit::{Case, stability};
use crate::judge::figures::tests::{evaluation, normal, trials};
use crate::model::{Cell, Evaluation, Instance, Quantity, Source, Subject};

/// Of imported timings, which have neither kernels nor CPU times to excuse a change by.
fn is_unstable(cells: &[Vec<f64>]) -> bool {
    let time =
        Quantity { source: Source::Harness { format: "csv".into(), file: None }, ..Quantity::of_usage()[0].clone() };
    let evaluation = Evaluation {
        instances: (0..cells.len()).map(|it| Instance { name: it.to_string(), ..Instance::default() }).collect(),
        subjects: vec![Subject::default()],
        cells: (0..cells.len() as u32).map(|it| Cell { instance: Some(it), ..Cell::default() }).collect(),
        quantities: vec![time],
        ..evaluation("[subjects]\na = { run = 'a' }")
    };
    let samples = trials("time", &cells.iter().map(Vec::as_slice).collect::<Vec<_>>());
    stability::unstable(&Case::new(&evaluation, &samples).unwrap()).is_some()
}

/// What a fault multiplies a trial by, from its round, the number of rounds and a coin.
type Fault = fn(usize, usize, bool) -> f64;

const SOUND: Fault = |_, _, _| 1.0;
const FAULTS: [(&str, Fault); 4] = [
    ("a drift of 50%", |round, rounds, _| 1.0 + 0.5 * round as f64 / (rounds - 1) as f64),
    ("a first trial of 3x", |round, _, _| if round == 0 { 3.0 } else { 1.0 }),
    ("a first fifth of 2x", |round, rounds, _| if round < rounds / 5 { 2.0 } else { 1.0 }),
    ("modes of 1x and 2x", |_, _, coin| if coin { 2.0 } else { 1.0 }),
];

/// The share of studies with a finding. Each has eight cells with 1% to 10% of noise and a stall in 3% of the trials,
/// and the fault is in one of them.
fn rate(studies: u64, rounds: usize, fault: Fault) -> f64 {
    let study = |seed: &u64| {
        let (mut generator, noise) = (ChaCha8Rng::seed_from_u64(*seed), [0.01, 0.03, 0.1][*seed as usize % 3]);
        let mut trial = |cell: usize, round: usize| {
            let stall = if generator.random_bool(0.03) { 4.0 } else { 0.0 };
            let planted = if cell == 0 { fault(round, rounds, generator.random()) } else { 1.0 };
            planted * (noise * (normal(&mut generator) + stall)).exp()
        };
        is_unstable(&(0..8).map(|cell| (0..rounds).map(|round| trial(cell, round)).collect()).collect::<Vec<_>>())
    };
    (0..studies).filter(study).count() as f64 / studies as f64
}

#[test]
fn noise_is_seldom_called_unstable_and_planted_faults_mostly_are() {
    for rounds in [10, 30] {
        assert!(rate(400, rounds, SOUND) <= 0.015, "{rounds} rounds");
        for (name, fault) in FAULTS {
            assert!(rate(90, rounds, fault) >= 0.5, "{name}, {rounds} rounds");
        }
    }
}

/// As `rate`, for sound studies whose numbers are far from normal.
fn rates_on_other_noise(studies: u64, rounds: usize) -> [f64; 4] {
    let kinds: [fn(&mut ChaCha8Rng) -> f64; 4] = [
        |draws| 1.0 + (0..20).filter(|_| draws.random_bool(0.15)).count() as f64,
        |draws| (2.5 * (0.2 * normal(draws)).exp()).round() / 100.0,
        |draws| 1.0 - draws.random::<f64>().ln(),
        |draws| 1.0 + draws.random::<f64>(),
    ];
    kinds.map(|draw| {
        let study = |seed: &u64| {
            let mut generator = ChaCha8Rng::seed_from_u64(*seed);
            is_unstable(&(0..8).map(|_| (0..rounds).map(|_| draw(&mut generator)).collect()).collect::<Vec<_>>())
        };
        (0..studies).filter(study).count() as f64 / studies as f64
    })
}

#[test]
fn counts_coarse_clocks_and_skewed_or_flat_noise_are_seldom_called_unstable() {
    for rounds in [5, 10, 30] {
        let rates = rates_on_other_noise(150, rounds);
        assert!(rates.iter().all(|rate| *rate <= 0.03), "{rounds} rounds: {rates:?}");
    }
}

#[test]
#[ignore = "takes minutes"]
fn the_rates_of_unstable_are_those_in_the_manual() {
    let page = include_str!("../../../docs/figures.md");
    let check = |rate: &dyn Fn(usize) -> f64, digits: usize| {
        let row = [5, 10, 20, 30].map(|rounds| format!("{:.digits$}%", 100.0 * rate(rounds))).join(" | ");
        assert!(page.contains(&row), "docs/figures.md has no row {row}");
    };
    check(&|rounds| rate(1500, rounds, SOUND), 1);
    check(&|rounds| rates_on_other_noise(1500, rounds).into_iter().fold(0.0, f64::max), 1);
    for (_, fault) in FAULTS {
        check(&|rounds| rate(1500, rounds, fault), 0);
    }
}

#[test]
#[ignore = "needs EVARC_TIMINGS: see docs/figures.md"]
fn the_false_alarms_of_unstable_on_real_timings() {
    let mut file = csv::Reader::from_path(std::env::var("EVARC_TIMINGS").unwrap()).unwrap();
    let rows: Vec<std::collections::BTreeMap<String, f64>> = file.deserialize().map(Result::unwrap).collect();
    for rounds in [5, 10, 15, 30] {
        let studies =
            rows.chunk_by(|one, other| one["sitting"] == other["sitting"]).flat_map(|it| it.chunks_exact(rounds));
        let cells = |study: &[std::collections::BTreeMap<String, f64>]| {
            ["cpu", "memory", "python", "python_again"].map(|name| study.iter().map(|row| row[name]).collect())
        };
        let alarms: Vec<bool> = studies.map(|study| is_unstable(&cells(study))).collect();
        let false_alarms = alarms.iter().filter(|is_alarm| **is_alarm).count();
        assert!(5 * false_alarms <= alarms.len(), "{rounds} rounds: {false_alarms} of {}", alarms.len());
    }
}
