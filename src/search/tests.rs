//! Seeded simulations. With `--nocapture` they print the figures of `docs/figures.md`.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::stats::round_order;

/// Each end is run twice before a search begins.
const SECOND_RUNS: usize = 2;

fn plan(count: usize, probes: bool) -> Plan {
    Plan { order: (0..count).collect(), probes, ..Plan::default() }
}

/// Searches a world whose outcome is `result`, and counts the runs. `None` is a crash.
fn explain(count: usize, most_runs: usize, mut result: impl FnMut(&Set) -> Option<f64>) -> (Finding, usize) {
    let (mut kept, mut runs) = (HashMap::new(), SECOND_RUNS);
    let run = |world: &Set, age| {
        if age == Age::Any
            && let Some(seen) = kept.get(world)
        {
            return Ok(*seen);
        }
        runs += 1;
        let seen = result(world).map(|number| Seen { class: number.to_bits() as usize, number: Some(number) });
        if runs > most_runs {
            return Err(Stopped);
        }
        kept.entry(world.clone()).or_insert(seen);
        Ok(seen)
    };
    (search(&mut Exact::new(run), &plan(count, true)), runs)
}

fn some_of<const N: usize>(count: usize, seed: u64) -> [usize; N] {
    round_order(seed, 0, count)[..N].try_into().unwrap()
}

fn on(world: &Set, item: usize) -> f64 {
    f64::from(world.contains(&item))
}

fn proven(finding: &Finding) -> BTreeSet<Set> {
    finding.groups.iter().filter(|group| group.is_proven).map(|group| group.members.clone()).collect()
}

fn groups(members: &[&[usize]]) -> BTreeSet<Set> {
    members.iter().map(|group| group.iter().copied().collect()).collect()
}

fn share(finding: &Finding, item: usize) -> f64 {
    finding.groups.iter().find(|group| group.members.contains(&item)).unwrap().share.unwrap()
}

#[test]
fn one_cause_among_300_takes_at_most_50_runs() {
    for count in [10, 50, 300] {
        let runs = (0..1000).map(|seed| {
            let [cause] = some_of(count, seed);
            let (finding, runs) = explain(count, usize::MAX, |world| Some(1.0 + on(world, cause)));
            assert_eq!(
                (proven(&finding), finding.ending, share(&finding, cause)),
                (groups(&[&[cause]]), Ending::Complete, 1.0)
            );
            runs
        });
        let most = runs.max().unwrap();
        println!("one cause among {count}: at most {most} runs");
        assert!(most <= 50);
    }
}

#[test]
fn several_causes_get_their_shares_in_log_space() {
    for seed in 0..300 {
        let [x, y, z] = some_of(100, seed);
        let product = |world: &Set| Some(8f64.powf(on(world, x)) * 0.5f64.powf(on(world, y)) * 4f64.powf(on(world, z)));
        let (finding, _) = explain(100, usize::MAX, product);
        for (item, expected) in [(x, 0.75), (y, -0.25), (z, 0.5)] {
            assert!((share(&finding, item) - expected).abs() < 1e-9, "{finding:?}");
        }
    }
}

#[test]
fn more_causes_than_can_be_combined_in_every_way_still_get_shares() {
    let (finding, _) = explain(40, usize::MAX, |world| Some(world.iter().filter(|item| *item % 4 == 0).count() as f64));
    assert_eq!(finding.groups.len(), 10);
    assert!((share(&finding, 12) - 0.1).abs() < 1e-9);
    let (finding, _) = explain(100, usize::MAX, |world| Some(world.len() as f64));
    assert!(finding.ending == Ending::Many && (share(&finding, 3) - 0.01).abs() < 1e-9);
}

#[test]
fn causes_that_act_only_together_are_one_group() {
    for seed in 0..300 {
        let [x, y, z] = some_of(100, seed);
        let (finding, _) = explain(100, usize::MAX, |world| Some(on(world, x) * on(world, y) * on(world, z)));
        assert_eq!(proven(&finding), groups(&[&[x, y, z]]));
    }
}

#[test]
fn causes_that_cancel_or_repeat_each_other_are_all_found() {
    for seed in 0..300 {
        let [x, y, z] = some_of(100, seed);
        let (finding, _) = explain(100, usize::MAX, |world| Some(3.0 * (on(world, x) - on(world, y)) + on(world, z)));
        assert_eq!([x, y, z].map(|item| share(&finding, item).round()), [3.0, -3.0, 1.0]);
        let (finding, _) = explain(100, usize::MAX, |world| Some(on(world, x).max(on(world, y))));
        assert_eq!([x, y].map(|item| share(&finding, item)), [0.5, 0.5]);
    }
}

#[test]
fn a_cause_is_merged_with_what_it_needs_and_not_with_other_fragile_parts() {
    for seed in 0..500 {
        let [cause, needed, u, v, p, q] = some_of(100, seed);
        let (finding, _) = explain(100, usize::MAX, |world| {
            let crashes =
                on(world, cause) > on(world, needed) || on(world, u) != on(world, v) || on(world, p) > on(world, q);
            (!crashes).then(|| on(world, cause))
        });
        assert_eq!(proven(&finding), groups(&[&[cause, needed]]), "seed {seed}");
        assert!(finding.groups.iter().any(|group| group.needs == Set::from([needed])));
    }
}

#[test]
fn a_coin_gets_no_cause() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    let mut blamed =
        |_: &u32| !proven(&explain(60, usize::MAX, |_| Some(f64::from(random.random::<bool>()))).0).is_empty();
    let count = (0..4000).filter(&mut blamed).count();
    println!("a coin: blamed in {count} of 4000 worlds");
    assert!(count <= 40);
}

#[test]
fn a_stop_keeps_what_is_known() {
    let result = |world: &Set| Some(on(world, 7) + 2.0 * on(world, 200));
    let (early, _) = explain(300, 10, result);
    assert!(
        early.ending == Ending::Stopped && early.groups.is_empty() && early.open.contains(&7) && early.open.len() < 8
    );
    let (later, _) = explain(300, 22, result);
    assert_eq!((later.ending, proven(&later)), (Ending::Stopped, groups(&[&[7]])));
}

#[test]
fn a_package_is_narrowed_only_to_a_few_files() {
    let narrowed = |needed: &[usize]| {
        let seen =
            |world: &Set| Seen { class: usize::from(needed.iter().all(|file| world.contains(file))), number: None };
        narrow(&mut Exact::new(|world: &Set, _| Ok(Some(seen(world)))), &Vec::from_iter(0..200), 4).unwrap()
    };
    assert_eq!((narrowed(&[3, 90]), narrowed(&[1, 2, 3, 4, 5])), (Some(Set::from([3, 90])), None));
}

/// Logarithms of one program's times in run order: of a CSV file in `EVARC_NOISE`, else drifting, with stalls.
fn timings() -> Vec<f64> {
    if let Some(file) = std::env::var_os("EVARC_NOISE") {
        let mut reader = csv::Reader::from_path(file).unwrap();
        let columns: Vec<_> = reader.headers().unwrap().iter().map(|name| name.starts_with("python")).collect();
        let times = |row: csv::StringRecord| -> Vec<f64> {
            row.iter()
                .zip(&columns)
                .filter(|(_, is_used)| **is_used)
                .map(|(time, _)| time.parse::<f64>().unwrap().ln())
                .collect()
        };
        return reader.into_records().flat_map(|row| times(row.unwrap())).collect();
    }
    let (mut random, mut level) = (ChaCha8Rng::seed_from_u64(2), 0.0);
    let next = |_| {
        let mut normal = || (0..12).map(|_| random.random::<f64>()).sum::<f64>() - 6.0;
        level = 0.98 * level + 0.04 * normal();
        level + 0.1 * normal() + if normal() > 1.6 { 0.4 } else { 0.0 }
    };
    (0..20_000).map(next).collect()
}

struct Simulated<E>(E);

impl<E: Experiment> PairedRounds for Simulated<E> {
    fn works(&mut self, world: &Set) -> Result<bool, Stopped> {
        Ok(self.0(world, Age::Any)?.is_some())
    }

    fn pair(&mut self, worlds: [&Set; 2], seed: u64, first: u32, wants: Wants) -> Result<(), Stopped> {
        let mut rounds = Vec::new();
        while let Some(wanted) = wants(&rounds) {
            for round in rounds.len()..wanted {
                rounds.push([f64::NAN; 2]);
                for side in round_order(seed, first + round as u32, 2) {
                    rounds[round][side] = self.0(worlds[side], Age::Fresh)?.unwrap().number.unwrap();
                }
            }
        }
        Ok(())
    }
}

/// Each cause is a difference and the slowdown that it brings.
fn explain_timings(timings: &[f64], seed: u64, causes: &[(usize, f64)]) -> (Finding, usize) {
    let (start, mut runs, mut known) = (seed as usize * 7919, 0, BTreeSet::new());
    let run = |world: &Set, age| {
        runs += usize::from(age == Age::Fresh || known.insert(world.clone()));
        let slowdown: f64 = causes.iter().map(|(item, factor)| factor.powf(on(world, *item))).product();
        Ok(Some(Seen { class: 0, number: Some(slowdown * timings[(start + runs) % timings.len()].exp()) }))
    };
    (search(&mut Noisy::new(Simulated(run), Noise { is_relative: true, floor: 0.02, seed }), &plan(300, false)), runs)
}

#[test]
fn a_slowdown_among_300_is_found_under_noise_and_nothing_else_is_blamed() {
    let worlds = if std::env::var_os("EVARC_NOISE").is_some() { 1000 } else { 200 };
    let timings = timings();
    for factors in [&[][..], &[1.3], &[1.5], &[2.0, 1.5]] {
        let (mut right, mut blamed, mut runs) = (0, 0, Vec::new());
        for seed in 0..worlds {
            let causes: Vec<_> = some_of::<2>(300, seed).into_iter().zip(factors.iter().copied()).collect();
            let (finding, count) = explain_timings(&timings, seed, &causes);
            let (found, truth): (Set, Set) =
                (proven(&finding).into_iter().flatten().collect(), causes.iter().map(|it| it.0).collect());
            right += u64::from(found == truth);
            blamed += u64::from(!found.is_subset(&truth));
            runs.push(count);
        }
        runs.sort();
        let (median, most) = (runs[runs.len() / 2], runs[runs.len() - 1]);
        println!(
            "slowdowns {factors:?}: right {right}, false blame {blamed} of {worlds}; runs: median {median}, most {most}"
        );
        assert!(right >= worlds * 95 / 100 && blamed <= worlds / 100 && most <= 1500);
    }
}
