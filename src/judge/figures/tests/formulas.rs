use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::{around, evaluation, trials};
use crate::formula::{next_auto_look, score, summarize};
use crate::model::{Evaluation, Exit, Sample};

const SHOP: &str = r#"
[instances]
server = { item = "server", weight = 3, role = "train" }
player = { item = "player", weight = 1, role = "test" }
[subjects]
list = { run = "price {item}" }
on-sale = { run = "price {item} {off}" }
[factors]
off = [1, 2]
[quantities]
price = { match = '(\d+)', unit = "USD" }
latency = { match = '(\d+)', unit = "ms" }
count = { match = '(\d+)' }
[constants]
rent = { value = 7200, unit = "USD/h" }
[values]
discount = "1 - sum(price(on-sale)) / sum(price(list))"
"#;

fn shop() -> (Evaluation, Vec<Sample>) {
    let mut samples = trials("price", &[&[3000.0; 2], &[200.0; 2], &[2700.0; 2], &[1.0; 2], &[100.0; 2], &[2.0; 2]]);
    for sample in &mut samples {
        sample.values.extend([("latency".into(), 250.0), ("count".into(), 7.0)]);
    }
    (evaluation(SHOP), samples)
}

#[track_caller]
fn assert_scores(cases: &[(&str, f64)], (evaluation, samples): (Evaluation, Vec<Sample>)) {
    for (formula, expected) in cases {
        let value = score(&evaluation, &samples, formula).unwrap().value.unwrap();
        assert!((value - expected).abs() < 1e-9, "{formula} = {value}");
    }
}

#[track_caller]
fn refusal(formula: &str, (evaluation, samples): &(Evaluation, Vec<Sample>)) -> String {
    let error = score(evaluation, samples, formula).unwrap_err();
    format!("{error}\n{}", error.hint().unwrap_or_default())
}

#[test]
fn a_tenth_off_the_server_and_half_off_the_player_is_an_eighth_off_the_bill() {
    assert_scores(
        &[("discount", 0.125), ("mean(1 - price(on-sale) / price(list))", 0.3), ("discount == 12.5%", 1.0)],
        shop(),
    );
}

#[test]
fn operators_bind_as_in_mathematics() {
    let cases =
        [("2 + 3 * 4", 14.0), ("8 / 4 / 2 - 1 - 1", -1.0), ("-2 ^ 2", -4.0), ("2 ^ 3 ^ 2", 512.0), ("1e3 * .5", 500.0)];
    assert_scores(&cases, shop());
    assert_scores(&[("not 1 > 2 and 1 > 2 or 2 >= 2", 1.0), ("1 - 0.9 >= 0.1", 1.0)], shop());
}

#[test]
fn aggregates_run_over_instances_with_or_without_weights() {
    let cases = [
        ("geomean(price(list))", 600_000f64.sqrt()),
        ("harmean(price(list))", 375.0),
        ("quantile(price(list), 0.25)", 900.0),
        ("max(price(list)) - min(price(list))", 2800.0),
        ("mean(price(list), weight)", 2300.0),
        ("sum(price(list) * [1, 2])", 3400.0),
        ("count(price(list) > 1000) + count(price(list)) + sum(count(list))", 17.0),
        ("min(price(list, server), 5)", 5.0),
    ];
    assert_scores(&cases, shop());
}

#[test]
fn instances_roles_and_levels_can_be_selected() {
    let cases = [
        ("sum(price(on-sale, off=2))", 3.0),
        ("price(list, player, off=2)", 200.0),
        ("sum(price(list, role=test))", 200.0),
    ];
    assert_scores(&cases, shop());
}

#[test]
fn aggregates_of_one_cell_run_over_its_trials() {
    let samples = trials("time", &[&[1.0, 2.0, 9.0]]);
    let cases = [("time", 4.0), ("median(time)", 2.0), ("max(time(command))", 9.0), ("count(time)", 3.0)];
    assert_scores(&cases, (Evaluation::of_command(3, Vec::new(), 0), samples));
}

#[test]
fn units_are_converted_and_a_bare_number_takes_the_declared_one() {
    let cases = [("latency(list, server)", 0.25), ("latency(list) < 200", 0.0), ("latency(list) < 0.3 s", 1.0)];
    assert_scores(&cases, shop());
    assert_scores(&[("latency(list, server) * rent + price(list, player)", 200.5)], shop());
}

#[test]
fn each_mistake_is_named() {
    let long = "1+".repeat(9000) + "1";
    let deep = "(".repeat(5000);
    for (formula, expected) in [
        ("time(list) + memory(list)", "the units differ: `s` and `B`"),
        ("sum(price(lst))", "did you mean `list`?"),
        ("geomaen(price(list))", "did you mean `geomean`?"),
        ("price(list)", "one number for each instance"),
        ("sum(price(on-sale, off=3))", "no level is named `3`"),
        ("latency(list, server) + time(list, server) < 5", "unit of the bare number is unclear"),
        ("1 < 2 < 3", "where a number is needed"),
        ("1 +", "ends where a number or a name is expected"),
        ("0,75", "decimal point"),
        ("1 / (discount - discount)", "undefined"),
        ("time(list, server)", "2 of 2 trials gave no time(list, server)"),
        (&long, "longer than"),
        (&deep, "nests more than"),
    ] {
        let refusal = refusal(formula, &shop());
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn summaries_over_different_instances_are_never_set_against_each_other() {
    let (mut evaluation, mut samples) = shop();
    evaluation.values.clear();
    evaluation.cells.truncate(4);
    samples.retain(|sample| sample.cell < 4);
    let study = (evaluation, samples);
    for formula in ["sum(price(on-sale)) / sum(price(list))", "geomean(price(on-sale) / price(list))"] {
        assert!(refusal(formula, &study).contains("only one has `player`"));
    }
    assert_scores(
        &[("sum(price(on-sale)) / sum(price(list, [server]))", 0.9), ("mean(price(on-sale), weight)", 2700.0)],
        study,
    );
}

const RACE: &str = r#"
subjects = { a.run = "a", b.run = "b", c.run = "c" }
values.speedup = "time(b) / time(a)"
[claims]
faster = "speedup > 1.5"
much_faster = "speedup > 3"
twice = "speedup > 2"
either = "twice or faster"
"#;

fn race() -> Vec<Sample> {
    trials("time", &[&around(1.0, 0.0), &around(2.0, 2.0), &around(2.0, 4.0)])
}

#[test]
fn a_claim_holds_fails_or_is_unsettled() {
    let summary = summarize(&evaluation(RACE), &race()).unwrap();
    let holds: Vec<_> = summary.claims.iter().map(|claim| claim.holds).collect();
    assert_eq!(holds, [Some(true), Some(false), None, Some(true)]);
    assert!(summary.values[0].interval.is_some_and(|interval| interval.contains(2.0) && interval.high < 2.05));
}

#[test]
fn auto_trials_go_on_while_a_claim_is_unsettled() {
    let mut evaluation = evaluation(RACE);
    assert_eq!(next_auto_look(&evaluation, &[]).unwrap(), Some(5));
    assert_eq!(next_auto_look(&evaluation, &race()).unwrap(), Some(20));
    evaluation.claims.truncate(2);
    assert_eq!(next_auto_look(&evaluation, &race()).unwrap(), None);
}

#[test]
fn the_ranking_marks_subjects_that_the_data_cannot_separate() {
    let ranking = summarize(&evaluation(RACE), &race()).unwrap().rankings.remove(0);
    let ranks: Vec<_> = ranking.subjects.iter().map(|subject| (subject.rank, subject.tied_with.len())).collect();
    assert_eq!((ranking.subjects[0].subject.as_str(), ranks), ("a", vec![(1, 0), (2, 1), (2, 1)]));
}

#[test]
fn a_failed_trial_is_shown_and_is_never_a_fast_time() {
    let mut samples = race();
    samples[3] = Sample { exit: Some(Exit::Signal(11)), values: [("time".into(), 0.001)].into(), ..samples[3].clone() };
    let summary = summarize(&evaluation(RACE), &samples).unwrap();
    let time = &summary.measurements[0];
    assert_eq!((time.samples.len(), time.samples[3]), (10, None));
    assert!(time.mean.unwrap() > 0.99 && summary.values[0].note.as_ref().unwrap().contains("SIGSEGV"));
    assert_eq!((summary.claims[0].holds, &summary.rankings[0].unranked[..]), (None, &["a".to_owned()][..]));
    assert_eq!(summary.warnings, ["trial 4 of a: exit SIGSEGV"]);
}

#[test]
fn values_that_double_at_every_step_stay_small() {
    let doubling: String = (1..200).map(|step| format!("v{step} = 'v{0} + v{0}'\n", step - 1)).collect();
    let evaluation = evaluation(&format!("subjects.a.run = 'a'\n[values]\nv0 = '1'\n{doubling}"));
    assert_scores(&[("log2(v199)", 199.0)], (evaluation.clone(), Vec::new()));
    let backwards = Evaluation { values: evaluation.values.iter().rev().cloned().collect(), ..evaluation };
    assert!(refusal("1", &(backwards, Vec::new())).contains("nest more than"));
}

proptest! {
    #![proptest_config(Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_formula_gives_a_finite_number_or_an_error(parts in prop::collection::vec(prop::sample::select(vec![
        "price(list)", "latency(on-sale, server)", "weight", "mean(", "quantile(", "count(", "(", ")", ",", "[", "]", "0",
        "2", "1e308", " ms", "+", "-", "/", "^", "<", " and ", "not ", "é", "\"", "\n", "rent",
    ]), 1..8)) {
        let (evaluation, samples) = shop();
        match score(&evaluation, &samples, &parts.concat()) {
            Ok(value) => prop_assert!(value.value.is_none_or(f64::is_finite)),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
    }
}
