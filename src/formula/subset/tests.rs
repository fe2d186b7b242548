use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{Plan, Subset};
use crate::formula::score;
use crate::judge::figures::tests::{evaluation, normal, trials};
use crate::judge::figures::{Pairing, judge_replay};
use crate::model::{Evaluation, Sample, Verdict};

/// Two subjects on `count` instances, whose sizes and ratios spread by so much. A few ratios are far out.
fn suite(seed: u64, count: usize, [sizes, ratios, outliers]: [f64; 3], formulas: &str) -> (Evaluation, Vec<Sample>) {
    let role = |index| if index % 3 == 0 { "test" } else { "train" };
    let instances: String = (0..count).map(|it| format!("i{it} = {{ n = {it}, role = '{}' }}\n", role(it))).collect();
    let rest = "[subjects]\na = { run = 'a {n}' }\nb = { run = 'b {n}' }\n[quantities]\ncost = { match = '(.+)' }";
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    let mut pair = || {
        let (size, far) = (100.0 * (sizes * normal(&mut generator)).exp(), generator.random_bool(outliers));
        [size * (0.5 + ratios * normal(&mut generator) + f64::from(far)).exp(), size]
    };
    let pairs: Vec<[f64; 2]> = (0..count).map(|_| pair()).collect();
    let cells: Vec<&[f64]> = [0, 1].iter().flat_map(|side| pairs.iter().map(|pair| &pair[*side..=*side])).collect();
    (evaluation(&format!("[instances]\n{instances}{rest}\n{formulas}")), trials("cost", &cells))
}

fn drawn(formulas: &str) -> Subset {
    let (evaluation, samples) = suite(1, 40, [0.05, 0.03, 0.0], formulas);
    Plan::new(&evaluation, &samples).unwrap().draw(0)
}

const FORMULAS: [&str; 5] = [
    "geomean(cost(a) / cost(b))",
    "sum(cost(a)) / sum(cost(b))",
    "sum(cost(a))",
    "harmean(cost(a), n + 20)",
    "geomean(cost(a, role=test) / cost(b, role=test))",
];
const SPREADS: [[f64; 3]; 4] = [[0.1, 0.05, 0.0], [0.2, 0.15, 0.0], [1.0, 0.08, 0.0], [0.1, 0.03, 0.04]];

/// Of so many draws from one suite: the shares within tolerance, covered by the interval, and of the instances taken.
fn shares(case: usize, count: usize, draws: u64) -> [f64; 3] {
    let formula = FORMULAS[case % FORMULAS.len()];
    let spreads = SPREADS[case / FORMULAS.len() % SPREADS.len()];
    let (evaluation, samples) = suite(case as u64, count, spreads, &format!("[values]\nv = '{formula}'"));
    let (plan, whole) = (Plan::new(&evaluation, &samples).unwrap(), score(&evaluation, &samples, formula).unwrap());
    let (whole, mut shares) = (whole.value.unwrap(), [0.0; 3]);
    for subset in (1..=draws).map(|seed| plan.draw(seed)) {
        let (estimate, interval) = (subset.values[0].estimate.unwrap(), subset.values[0].interval.unwrap());
        let (is_near, is_covered) = ((estimate / whole - 1.0).abs() <= 0.05, interval.contains(whole));
        let own = [f64::from(is_near), f64::from(is_covered), subset.instances.len() as f64 / count as f64];
        shares.iter_mut().zip(own).for_each(|(share, own)| *share += own / draws as f64);
    }
    shares
}

#[test]
fn the_estimate_is_within_tolerance_of_the_whole_suite_at_least_95_times_in_100() {
    let all: Vec<[f64; 3]> = (0..20).into_par_iter().map(|case| shares(case, 36, 400)).collect();
    assert!(all.iter().all(|[near, covered, _]| *near >= 0.95 && *covered >= 0.95), "{all:.3?}");
    assert!(all[0][2] < 0.35 && all[1][2] < 0.35, "a suite that spreads little needs few instances: {all:.3?}");
}

#[test]
#[ignore = "takes minutes"]
fn subsets_in_a_long_simulation_are_as_the_manual_says() {
    let all: Vec<[f64; 3]> = (0..60).into_par_iter().map(|case| shares(case, [30, 60, 120][case / 20], 1000)).collect();
    let [near, taken] = [0, 2].map(|place| all.iter().map(|shares| 100.0 * shares[place]).collect::<Vec<_>>());
    let (mean, least) = (crate::stats::mean, |shares: &[f64]| shares.iter().copied().fold(100.0, f64::min));
    for words in [
        format!("in {:.1}% of the draws, and in {:.1}% for the worst", mean(&near), least(&near)),
        format!("took {:.0}% of the instances\non average, and {:.0}% at the least", mean(&taken), least(&taken)),
    ] {
        assert!(include_str!("../../../docs/figures.md").contains(&words), "docs/figures.md does not say: {words}");
    }
}

#[test]
fn a_named_instance_is_always_included_and_a_maximum_is_not_estimated() {
    let subset = drawn("[values]\nall = 'mean(cost(a))'\none = 'cost(a, i7)'\nworst = 'max(cost(a))'");
    assert!(subset.named == [7] && subset.instances.contains(&7) && subset.instances.len() < 20);
    let [_, one, worst] = &subset.values[..] else { panic!() };
    assert_eq!((one.estimate, worst.estimate), (one.whole, None));
    assert_eq!(drawn("[values]\nworst = 'max(cost(a))'").instances.len(), 40);
    assert_eq!(drawn("[values]\none = 'cost(a, i7) / cost(b, i7)'").instances, [7]);
}

#[test]
fn without_values_the_sides_of_claims_or_each_subjects_average_are_estimated() {
    let names = |formulas| drawn(formulas).values.into_iter().map(|value| value.name).collect::<Vec<_>>();
    assert_eq!(names(""), ["geomean(cost(a))", "geomean(cost(b))"]);
    assert_eq!(names("[claims]\nc = 'cost(a) > cost(b)'"), ["geomean(cost(a))", "geomean(cost(b))"]);
    assert_eq!(names("[claims]\nc = 'sum(cost(a)) > 5'"), ["the left side of claim:c"]);
}

#[test]
fn a_replay_of_a_subset_is_judged_against_the_whole_suites_values() {
    let (mut evaluation, recorded) = suite(1, 40, [0.5, 0.2, 0.0], "[values]\ntotal = 'sum(cost(a))'");
    let whole = score(&evaluation, &recorded, "total").unwrap().value.unwrap();
    // No subset's own estimate lies in so narrow a range.
    let formula = format!("total > {} and total < {}", whole * 0.9999, whole * 1.0001);
    evaluation.claims.push(crate::model::Definition { name: "narrow".into(), formula });
    evaluation.subset = vec![2, 3, 5];
    let mut replayed = recorded.clone();
    replayed.retain(|sample| evaluation.runs(&evaluation.cells[sample.cell as usize]));
    let outcomes = judge_replay(&evaluation, &recorded, &replayed, Pairing::OtherSession).unwrap().outcomes;
    let [.., total, narrow] = &outcomes[..] else { panic!() };
    assert_eq!([total.verdict, narrow.verdict], [Verdict::Reproduced; 2]);
    assert!((serde_json::json!(total.replayed).as_f64().unwrap() / whole - 1.0).abs() < 1e-12);
}
