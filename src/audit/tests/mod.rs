//! Planted faults and their sound twins, on samples whose truth is known.

mod simulation;

use super::{Between, Case, Finding, FixedInputs, Rule};
use crate::judge::figures::tests::{around, evaluation, trials};
use crate::model::{Evaluation, Sample, Source};

const TWO_BY_TWO: &str = r#"
    [instances]
    x = { n = 1, ref_cost = 30 }
    y = { n = 2, ref_cost = 70 }
    [subjects]
    a = { run = "a {n}" }
    b = { run = "b {n}" }
    [quantities]
    cost = { match = '(\d+)' }
"#;

fn findings(evaluation: &Evaluation, samples: &[Sample]) -> Vec<Finding> {
    Case::new(evaluation, samples).unwrap().findings(&FixedInputs::new())
}

fn rules(evaluation: &Evaluation, samples: &[Sample]) -> Vec<Rule> {
    findings(evaluation, samples).iter().map(|finding| finding.rule).collect()
}

/// Of `a` on `x` and `y`, then of `b`.
fn of_formula(formula: &str, costs: [f64; 4]) -> Vec<Finding> {
    let values = "[constants]\nk = 2\n[values]\nr = 'cost(a) / cost(b)'";
    let evaluation = evaluation(&format!("{TWO_BY_TWO}\n{values}\nv = '{formula}'"));
    findings(&evaluation, &trials("cost", &costs.each_ref().map(std::slice::from_ref)))
}

#[test]
fn a_mean_of_ratios_is_found_however_it_is_spelt() {
    for formula in [
        "mean(cost(a) / cost(b))",
        "sum(cost(a) / cost(b)) / count(cost(a))",
        "sum(cost(a) / cost(b)) / 2",
        "sum(r) / k",
        "0.5 * sum(100 * cost(a) / cost(b))",
        "mean(1 - cost(a) / cost(b))",
        "mean((cost(b) - cost(a)) / cost(b)) * 100",
        "mean(cost(a) * (1 / cost(b)))",
        "mean(cost(a) * cost(b) ^ -1)",
        "sum(cost(a) / (2 * cost(b)))",
        "1 / mean(1 / r)",
        "harmean(r)",
        "harmean(cost(b) / cost(a), [3, 1]) - 1",
        "mean(exp(ln(cost(a)) - ln(cost(b))))",
        "mean(r, [3, 1])",
        "(cost(a, x) / cost(b, x) + cost(a, y) / cost(b, y)) / 2",
        "cost(a, x) / cost(b, x) / 2 + cost(a, y) / cost(b, y) / 2",
        "mean(cost(a, x) / cost(b, x), cost(a, y) / cost(b, y))",
    ] {
        let found = of_formula(formula, [10.0, 400.0, 40.0, 200.0]);
        assert_eq!(found.iter().map(|it| it.rule).collect::<Vec<_>>(), [Rule::MeanOfRatios], "{formula}");
        assert!(found[0].detail.ends_with("the winner flips with the baseline"), "{formula}: {found:?}");
        assert!(found[0].evidence[0].contains("1.125") && found[0].evidence[0].contains("2.250"), "{found:?}");
    }
    for formula in ["mean(ref_cost / cost(a))", "sum(100 * cost(a) / ref_cost) / 2"] {
        assert_eq!(of_formula(formula, [10.0, 400.0, 40.0, 200.0])[0].rule, Rule::MeanOfRatios, "{formula}");
    }
    let steady = of_formula("mean(r)", [10.0, 100.0, 40.0, 200.0]);
    assert!(steady[0].detail.contains("the same with either baseline"), "{steady:?}");
}

#[test]
fn a_ratio_of_two_quantities_counts_where_one_is_a_baseline() {
    for (other, expected) in [("before", &[Rule::MeanOfRatios][..]), ("total", &[])] {
        let more = format!("{other} = {{ match = '(.+)' }}\n[values]\nv = 'mean({other}(a) / cost(a))'");
        let mut samples = trials("cost", &[&[10.0], &[20.0], &[30.0], &[40.0]]);
        samples.iter_mut().for_each(|sample| sample.values.extend([(other.into(), 50.0)]));
        assert_eq!(rules(&evaluation(&format!("{TWO_BY_TWO}{more}")), &samples), expected);
    }
}

#[test]
fn sound_summaries_of_ratios_are_no_finding() {
    for formula in [
        "geomean(r)",
        "exp(mean(ln(r)))",
        "exp(sum(ln(cost(a)) - ln(cost(b))) / 2)",
        "sum(cost(a)) / sum(cost(b))",
        "1 - mean(cost(a)) / mean(cost(b))",
        "(cost(a, x) + cost(a, y)) / (cost(b, x) + cost(b, y))",
        "sum(cost(a) / sum(cost(b)))",
        "mean(r, cost(b))",
        "sum(r * cost(b) / sum(cost(b)))",
        "mean(cost(a) / n)",
        "mean(cost(a) - cost(b))",
        "2 / sum(1 / cost(a))",
        "harmean(r, cost(a))",
        "harmean(cost(a)) / harmean(cost(b))",
        "harmean(n / cost(a))",
        "harmean(cost(a) / sum(cost(b)))",
        "median(r)",
        "geomean(ref_cost / cost(a))",
        "sum(ref_cost) / sum(cost(a))",
        "mean(cost(a) - ref_cost)",
        "max(r) - min(r)",
    ] {
        let found = of_formula(formula, [10.0, 400.0, 40.0, 200.0]);
        assert!(found.is_empty(), "{formula}: {found:?}");
    }
}

fn varying(levels: [f64; 4]) -> Vec<Sample> {
    let cells: Vec<Vec<f64>> = (0..).zip(levels).map(|(phase, level)| around(level, f64::from(phase))).collect();
    trials("cost", &cells.iter().map(Vec::as_slice).collect::<Vec<_>>())
}

#[test]
fn a_tie_is_unresolved_only_where_the_numbers_vary_and_no_claim_settles_it() {
    let (plain, close) = (evaluation(TWO_BY_TWO), varying([100.0, 200.0, 100.0, 200.0]));
    assert_eq!(rules(&plain, &close), [Rule::UnresolvedRanking]);
    assert_eq!(rules(&plain, &varying([100.0, 200.0, 120.0, 240.0])), []);
    assert_eq!(rules(&plain, &trials("cost", &[&[1.0, 1.0], &[2.0, 2.0], &[1.0, 1.0], &[2.0, 2.0]])), []);
    let claiming =
        |relation| evaluation(&format!("{TWO_BY_TWO}\n[claims]\nc = 'sum(cost(a)) {relation} sum(cost(b))'"));
    assert_eq!(rules(&claiming("=="), &close), []);
    assert_eq!(rules(&claiming("<"), &close), [Rule::UnresolvedRanking]);
}

#[test]
fn the_steps_of_a_count_or_of_a_coarse_clock_are_no_modes_and_no_warm_up() {
    let is_unstable = |own: &[f64]| {
        let others = [50.0; 12];
        rules(&evaluation(TWO_BY_TWO), &trials("cost", &[own, &others, &others, &others])).contains(&Rule::Unstable)
    };
    let alternating = |one, other| [one, other].repeat(6);
    assert!(!is_unstable(&alternating(3.0, 4.0)) && !is_unstable(&alternating(0.01, 0.02)));
    assert!(!is_unstable(&[&[2.0][..], &[1.0; 11]].concat()));
    assert!(is_unstable(&alternating(3.0, 9.0)) && is_unstable(&alternating(0.1, 0.2)));
}

#[test]
fn a_trial_without_a_number_counts_where_a_conclusion_needs_it() {
    let mut samples = varying([100.0, 200.0, 300.0, 600.0]);
    assert_eq!(rules(&evaluation(TWO_BY_TWO), &samples), [], "they hold no time, and nothing uses it");
    samples[3].values.clear();
    assert_eq!(rules(&evaluation(TWO_BY_TWO), &samples), [Rule::MissingCells]);
}

#[test]
fn iterations_in_one_process_are_too_few_trials() {
    let mut samples = trials("cost", &[&[10.0], &[20.0], &[30.0], &[40.0]]);
    assert_eq!(rules(&evaluation(TWO_BY_TWO), &samples), []);
    samples[0].iterations.insert("cost".into(), around(10.0, 0.0));
    let found = findings(&evaluation(TWO_BY_TWO), &samples);
    assert!(matches!(&found[..], [only] if only.detail.contains("not independent trials")), "{found:?}");
}

#[test]
fn subjects_on_other_machines_or_in_blocks_are_confounded_where_that_can_matter() {
    let mut timed = evaluation(&TWO_BY_TWO.replace("(\\d+)'", "(\\d+)', unit = 'ms'"));
    let in_blocks = varying([100.0, 200.0, 110.0, 220.0]);
    let mut in_rounds = in_blocks.clone();
    in_rounds.sort_by_key(|sample| sample.round);
    assert_eq!(rules(&timed, &in_blocks), [Rule::Confounded]);
    assert_eq!(rules(&timed, &in_rounds), []);
    assert_eq!(rules(&timed, &varying([100.0, 200.0, 300.0, 600.0])), []);

    timed.machines = ["slow", "fast", "slow"].map(|model| [("cpu:model".into(), model.into())].into()).into();
    let on = |machine: fn(&Sample) -> u32| {
        let samples = in_rounds.iter().map(|sample| Sample { machine: Some(machine(sample)), ..sample.clone() });
        rules(&timed, &samples.collect::<Vec<_>>())
    };
    assert_eq!(on(|sample| sample.cell / 2), [Rule::Confounded]);
    assert_eq!(on(|sample| sample.cell / 2 * 2), []);
    assert_eq!(on(|sample| sample.round % 2), []);

    // The rows of a table say nothing of the order in which they were measured.
    timed.quantities.last_mut().unwrap().source = Source::Harness { format: "csv".into(), file: None };
    assert_eq!(rules(&timed, &in_blocks), []);
}

#[test]
fn agreement_is_full_between_steady_rounds_and_reversed_between_opposed_instances() {
    let (evaluation, samples) = (evaluation(TWO_BY_TWO), varying([100.0, 900.0, 200.0, 300.0]));
    let (case, replay) = (Case::new(&evaluation, &samples).unwrap(), varying([100.0, 900.0, 200.0, 400.0]));
    let figures = |all: Vec<super::Agreement>| all.iter().map(|it| (it.between, it.value)).collect::<Vec<_>>();
    assert_eq!(
        figures(case.reliability(&[&replay])),
        [(Between::Rounds, 1.0), (Between::Rounds, 1.0), (Between::Replays, 0.75), (Between::Replays, 1.0)]
    );
    assert_eq!(figures(case.validity()), [(Between::Instances, -1.0)]);
}
