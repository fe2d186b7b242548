//! Error rates of the real reports, on timings whose truth is known.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::Deserialize;

use super::{evaluation, of_kind, trials};
use crate::formula::score;
use crate::judge::figures::{Pairing, compare, first_look, judge_replay};
use crate::model::{Evaluation, Quantity, Sample, SampleKind, Verdict};

/// The seconds of two calibration kernels, and of one program run twice.
#[derive(Clone, Copy, Deserialize)]
struct Round {
    #[serde(default)]
    sitting: u32,
    cpu: f64,
    memory: f64,
    python: f64,
    python_again: f64,
}

/// Two sittings of at least thirty rounds.
type Case = [Vec<Round>; 2];

/// Each run has 1% to 10% of noise and now and then a stall. Rounds drift, and so do sittings, by `drift`; the
/// kernels see most of that, but not all.
fn synthetic(seed: u64, drift: f64) -> Case {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    let noise = [0.01, 0.03, 0.1][seed as usize % 3];
    let mut normal = || super::normal(&mut generator);
    [0, 1].map(|sitting| {
        let (level, unseen) = (drift * normal(), drift / 10.0 * normal());
        let mut round = || {
            let shared = level + noise * normal();
            let mut run = |own: f64| (shared + own + noise * (normal() + if normal() > 1.9 { 4.0 } else { 0.0 })).exp();
            Round { sitting, cpu: run(0.0), memory: run(0.0), python: run(unseen), python_again: run(unseen) }
        };
        (0..30).map(|_| round()).collect()
    })
}

fn column(rounds: &[Round], seconds: impl Fn(&Round) -> f64) -> Vec<f64> {
    rounds.iter().map(seconds).collect()
}

fn sitting(rounds: &[Round], slowdown: f64) -> Vec<Sample> {
    let kernel =
        |name, seconds: fn(&Round) -> f64| of_kind(SampleKind::Calibration, trials(name, &[&column(rounds, seconds)]));
    let times = trials("time", &[&column(rounds, |round| round.python * slowdown)]);
    [times, kernel("compute", |round| round.cpu), kernel("memory", |round| round.memory)].concat()
}

fn again(rounds: &[Round]) -> Vec<Sample> {
    trials("time", &[&column(rounds, |round| round.python_again)])
}

fn both(rounds: &[Round], slowdown: f64) -> Vec<Sample> {
    trials("time", &[&column(rounds, |round| round.python_again), &column(rounds, |round| round.python * slowdown)])
}

fn timed(text: &str) -> Evaluation {
    Evaluation { quantities: Quantity::of_usage()[..1].to_vec(), ..evaluation(text) }
}

/// The verdict on the last outcome, once the replay has run as many rounds as it wants.
fn replay(
    evaluation: &Evaluation,
    recorded: &[Sample],
    pairing: Pairing,
    run: impl Fn(usize) -> Vec<Sample>,
) -> Verdict {
    let mut rounds = first_look(recorded);
    loop {
        let mut judgement = judge_replay(evaluation, recorded, &run(rounds as usize), pairing).unwrap();
        match judgement.next_look {
            Some(next) => rounds = next,
            None => return judgement.outcomes.pop().unwrap().verdict,
        }
    }
}

/// Prints the share of cases in which `happens`, and gives it.
fn share(what: &str, cases: &[Case], happens: impl Fn(usize, &Case) -> bool + Sync) -> f64 {
    let count = cases.par_iter().enumerate().filter(|(index, case)| happens(*index, case)).count();
    let share = count as f64 / cases.len() as f64;
    println!("{:5.1}% of {:4}  {what}", 100.0 * share, cases.len());
    share
}

/// Values are resampled, which is slow, so only the first `valued` cases are used for them.
fn check_targets(cases: &[Case], valued: usize, false_diverged: f64) {
    let one = timed("subjects.a.run = 'a'");
    let two = timed("subjects = { a.run = 'a', b.run = 'b' }\nvalues.ratio = 'time(b) / time(a)'");
    let valued = &cases[..valued.min(cases.len())];
    let size = |index: usize| [5, 10, 20, 30][index % 4];
    let covers = |a: &[Sample], b: &[Sample], pairing| {
        compare((&one, a), (&one, b), pairing).unwrap().outcomes[0]
            .outcome
            .interval
            .map(|[low, high]| crate::stats::Interval { low, high })
            .unwrap()
            .contains(1.0)
    };
    let coverage = [
        share("coverage, paired", cases, |at, [rounds, _]| {
            covers(&again(&rounds[..size(at)]), &sitting(&rounds[..size(at)], 1.0), Pairing::ByRound)
        }),
        share("coverage, two sittings", cases, |at, [first, second]| {
            covers(&sitting(&first[..size(at)], 1.0), &sitting(&second[..size(at)], 1.0), Pairing::OtherSession)
        }),
        share("coverage, value", valued, |at, [rounds, _]| {
            score(&two, &both(&rounds[..size(at)], 1.0), "ratio").unwrap().interval.unwrap().contains(1.0)
        }),
    ];
    let apart = |[first, second]: &Case, slowdown| {
        replay(&one, &sitting(&first[..10], 1.0), Pairing::OtherSession, |rounds| sitting(&second[..rounds], slowdown))
    };
    let paired = |[first, second]: &Case, slowdown| {
        replay(&one, &sitting(&second[..10], 1.0), Pairing::ByRound, |rounds| {
            [sitting(&first[..rounds], slowdown), of_kind(SampleKind::Control, again(&first[..rounds]))].concat()
        })
    };
    let ratio = |[first, second]: &Case, slowdown| {
        replay(&two, &both(&first[..10], 1.0), Pairing::OtherSession, |rounds| both(&second[..rounds], slowdown))
    };
    type Replay<'a> = &'a (dyn Fn(&Case, f64) -> Verdict + Sync);
    let modes: [(&str, &[Case], Replay); 3] =
        [("two sittings", cases, &apart), ("paired", cases, &paired), ("value", &valued[..valued.len() / 4], &ratio)];
    let rates = modes.map(|(mode, cases, replay)| {
        let outcomes = [
            (1.0, Verdict::Diverged),
            (1.05, Verdict::Reproduced),
            (1.7, Verdict::Diverged),
            (1.0, Verdict::Reproduced),
        ];
        outcomes.map(|(slowdown, verdict)| {
            share(&format!("{verdict:?} at {slowdown}x, {mode}"), cases, |_, case| replay(case, slowdown) == verdict)
        })
    });
    assert!(coverage.iter().all(|coverage| *coverage >= 0.93), "{coverage:?}");
    assert!(rates.iter().all(|rates| rates[0] <= false_diverged && rates[1] <= 0.035), "{rates:?}");
    assert!(rates[1][2] >= 0.95, "a paired slowdown must be found: {rates:?}");
}

#[test]
fn error_rates_meet_their_targets_on_synthetic_noise() {
    check_targets(&(0..1500).map(|seed| synthetic(seed, 0.1)).collect::<Vec<_>>(), 120, 0.01);
}

#[test]
#[ignore = "takes minutes"]
fn error_rates_meet_their_targets_in_a_long_simulation() {
    check_targets(&(1000..5000).map(|seed| synthetic(seed, 0.1)).collect::<Vec<_>>(), 1600, 0.01);
}

#[test]
#[ignore = "needs EVARC_TIMINGS, a CSV file as docs/figures.md describes"]
fn error_rates_meet_their_targets_on_real_timings() {
    let path = std::env::var("EVARC_TIMINGS").expect("set EVARC_TIMINGS to a CSV file");
    let mut sittings: BTreeMap<u32, Vec<Round>> = BTreeMap::new();
    for round in csv::Reader::from_path(path).unwrap().into_deserialize::<Round>().map(Result::unwrap) {
        sittings.entry(round.sitting).or_default().push(round);
    }
    let sittings: Vec<Vec<Round>> = sittings.into_values().collect();
    // Every ordered pair of sittings, each pair starting at another round.
    let rotated = |index: usize, by: usize| {
        let mut rounds = sittings[index % sittings.len()].clone();
        rounds.rotate_left(by % 30);
        rounds
    };
    let pairs = (1..sittings.len()).flat_map(|gap| (0..sittings.len()).map(move |first| (first, gap)));
    let cases: Vec<Case> =
        pairs.map(|(first, gap)| [rotated(first, 7 * gap), rotated(first + gap, 7 * first)]).collect();
    check_targets(&cases, cases.len(), 0.03);
}
