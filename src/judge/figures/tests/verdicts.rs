use super::{around, evaluation, of_kind, trials};
use crate::judge::figures::Pairing::{self, ByRound, OtherHardware, OtherSession};
use crate::judge::figures::{Compared, Standing, compare, judge_replay};
use crate::model::Verdict::{self, Diverged, Incomparable, Inconclusive, Reproduced, Unjudged};
use crate::model::{Evaluation, Exit, Outcome, Quantity, Sample, SampleKind, Scale, Source};

fn only(quantity: Quantity) -> Evaluation {
    Evaluation { quantities: vec![quantity], ..Evaluation::of_command(10, Vec::new(), 0) }
}

fn metric(name: &str) -> Quantity {
    Quantity::new(name, Source::Match { pattern: r"\S+".into(), file: None })
}

fn time() -> Quantity {
    Quantity::of_usage()[0].clone()
}

fn attempt(quantity: &str, values: &[f64], kernel: f64) -> Vec<Sample> {
    [trials(quantity, &[values]), of_kind(SampleKind::Calibration, trials("compute", &[&around(kernel, 1.0)]))].concat()
}

fn replay(
    quantity: Quantity,
    recorded: &[f64],
    replayed: &[f64],
    kernel: f64,
    pairing: Pairing,
) -> (Outcome, Option<u32>) {
    let (recorded, replayed) = (attempt(&quantity.name, recorded, 1.0), attempt(&quantity.name, replayed, kernel));
    let mut judgement = judge_replay(&only(quantity), &recorded, &replayed, pairing).unwrap();
    (judgement.outcomes.remove(0), judgement.next_look)
}

fn verdict(quantity: Quantity, recorded: &[f64], replayed: &[f64]) -> Verdict {
    replay(quantity, recorded, replayed, 1.0, OtherSession).0.verdict
}

#[test]
fn a_steady_timing_is_reproduced_under_its_bare_name() {
    let (outcome, next_look) = replay(time(), &around(1.0, 0.0), &around(1.01, 2.0), 1.0, OtherSession);
    assert_eq!((outcome.name.as_str(), outcome.verdict, outcome.counts, next_look), ("time", Reproduced, true, None));
}

#[test]
fn drift_is_not_divergence_and_does_not_count() {
    for (level, kernel) in [(1.7, 1.7), (1.2, 1.0)] {
        let (outcome, next_look) = replay(time(), &around(1.0, 0.0), &around(level, 2.0), kernel, OtherSession);
        assert_eq!((outcome.verdict, outcome.counts, next_look), (Inconclusive, false, None));
    }
    for name in ["elapsed", "t"] {
        assert_eq!(
            replay(metric(name), &around(1.0, 0.0), &around(1.7, 2.0), 1.7, OtherSession).0.verdict,
            Inconclusive
        );
    }
    assert_eq!(verdict(time(), &around(1.0, 0.0), &around(1.7, 2.0)), Diverged);
}

#[test]
fn paired_timings_are_judged_against_the_control_and_not_the_recording() {
    for (level, expected) in [(3.0, Reproduced), (3.3, Diverged)] {
        let control = of_kind(SampleKind::Control, trials("time", &[&around(3.0, 1.0)]));
        let replayed = [trials("time", &[&around(level, 2.0)]), control].concat();
        let judgement = judge_replay(&only(time()), &trials("time", &[&around(1.0, 0.0)]), &replayed, ByRound).unwrap();
        assert_eq!(judgement.outcomes[0].verdict, expected);
    }
}

#[test]
fn one_timing_is_never_diverged() {
    assert_eq!(verdict(time(), &[1.0], &around(9.0, 0.0)), Unjudged);
    assert_eq!(verdict(metric("latency"), &[1.0], &[9.0, 9.0]), Unjudged);
}

#[test]
fn the_tolerance_for_noise_does_not_pass_a_changed_accuracy() {
    assert_eq!(verdict(metric("accuracy"), &[0.93; 3], &[0.92; 3]), Diverged);
    assert_eq!(verdict(Quantity { tolerance: Some(0.02), ..metric("accuracy") }, &[0.93; 3], &[0.92; 3]), Reproduced);
    assert_eq!(verdict(metric("accuracy"), &[0.93; 10], &around(0.92, 0.0)), Inconclusive);
    assert_eq!(verdict(Quantity::of_usage()[2].clone(), &[1e8; 3], &[1.001e8; 3]), Reproduced);
}

#[test]
fn one_differing_run_is_run_again_before_it_is_called_diverged() {
    let (outcome, next_look) = replay(metric("accuracy"), &[0.93], &[0.5], 1.0, OtherSession);
    assert_eq!((outcome.verdict, next_look), (Inconclusive, Some(2)));
    assert_eq!(verdict(metric("accuracy"), &[0.93], &[0.5, 0.5]), Diverged);
    let (outcome, next_look) = replay(metric("accuracy"), &[0.93], &[0.5, 0.6], 1.0, OtherSession);
    assert!(outcome.counts && next_look.is_none() && outcome.detail.unwrap().starts_with("varies by chance"));
}

#[test]
fn trials_seeded_by_their_round_are_reproduced_however_much_they_vary() {
    assert_eq!(verdict(metric("reward"), &[1.0, 9.0, 4.0], &[1.0, 9.0, 4.0]), Reproduced);
    let (outcome, next_look) = replay(metric("reward"), &around(1.0, 0.0), &[0.9, 1.1, 1.0], 1.0, OtherSession);
    assert!(outcome.verdict == Inconclusive && outcome.more_trials.is_some() && next_look == Some(5));
}

#[test]
fn numbers_around_zero_are_judged_by_their_difference() {
    let quantity = Quantity { absolute_tolerance: Some(0.5), ..metric("bias") };
    let (outcome, _) = replay(quantity, &[-0.1, 0.0, 0.1, 0.0], &[0.1, 0.0, 0.2, 0.1], 1.0, OtherSession);
    assert_eq!((outcome.verdict, outcome.scale), (Reproduced, Scale::Difference));
    assert_eq!(verdict(metric("bias"), &around(-1.0, 0.0), &around(-2.0, 1.0)), Diverged);
}

#[test]
fn trials_that_now_fail_are_never_reproduced() {
    let recorded = trials("time", &[&around(1.0, 0.0)]);
    for (failures, expected) in [(1, Inconclusive), (10, Diverged)] {
        let mut replayed = recorded.clone();
        replayed[..failures].iter_mut().for_each(|sample| sample.exit = Some(Exit::Code(3)));
        let outcome = judge_replay(&only(time()), &recorded, &replayed, OtherSession).unwrap().outcomes.remove(0);
        assert_eq!((outcome.verdict, outcome.counts), (expected, true));
    }
}

fn race(claim: &str, a: f64, b: f64, pairing: Pairing) -> Vec<(Verdict, bool)> {
    let values = "speedup = 'time(b) / time(a)', cost = 'time(a) * 0.3'";
    let text = format!("subjects = {{ a.run = 'a', b.run = 'b' }}\nvalues = {{ {values} }}\nclaims.it = '{claim}'");
    let evaluation = Evaluation { quantities: vec![time()], ..evaluation(&text) };
    let recorded = trials("time", &[&around(1.0, 0.0), &around(3.0, 1.0)]);
    let judgement = judge_replay(&evaluation, &recorded, &trials("time", &[&around(a, 2.0), &around(b, 3.0)]), pairing);
    judgement.unwrap().outcomes.iter().map(|outcome| (outcome.verdict, outcome.counts)).collect()
}

#[test]
fn on_other_hardware_ratios_and_claims_are_still_judged() {
    let absolute = (Incomparable, false);
    for (b, verdict) in [(15.0, Reproduced), (6.0, Diverged)] {
        assert_eq!(
            race("speedup > 2", 5.0, b, OtherHardware),
            [absolute, absolute, (verdict, true), absolute, (verdict, true)]
        );
    }
}

#[test]
fn a_claim_on_timings_is_not_refuted_by_the_tracers_cost() {
    let text = "subjects = { a.run = 'a', b.run = 'b' }\nclaims.it = 'time(a) < time(b)'";
    let evaluation = Evaluation { quantities: vec![time()], ..evaluation(text) };
    let side = |a: f64, traced: bool| -> Vec<Sample> {
        let samples = trials("time", &[&around(a, 0.0), &around(3.0, 1.0)]);
        samples.into_iter().map(|sample| Sample { traced, ..sample }).collect()
    };
    for (was_traced, a, verdict) in [(false, 6.0, Inconclusive), (false, 2.0, Reproduced), (true, 6.0, Diverged)] {
        let judgement = judge_replay(&evaluation, &side(1.0, was_traced), &side(a, true), OtherSession).unwrap();
        assert_eq!(judgement.outcomes.last().unwrap().verdict, verdict);
    }
}

#[test]
fn a_settled_claim_counts_without_the_open_times_that_it_uses() {
    for claim in ["time(a) < time(b)", "time(a) < 2 s"] {
        let outcomes = race(claim, 1.1, 3.3, OtherSession);
        assert_eq!((&outcomes[..2], outcomes.last()), (&[(Inconclusive, false); 2][..], Some(&(Reproduced, true))));
    }
}

fn compared(units: [&str; 2], levels: [f64; 2], pairing: Pairing) -> Compared {
    let [a, b] = units.map(|unit| only(Quantity { unit: Some(unit.into()), ..metric("x") }));
    let samples = [trials("x", &[&around(levels[0], 0.0)]), trials("x", &[&around(levels[1], 2.0)])];
    compare((&a, &samples[0]), (&b, &samples[1]), pairing).unwrap().outcomes.remove(0)
}

#[test]
fn compare_converts_units_and_respects_direction() {
    let slower = compared(["ms", "ns"], [1.0, 2e6], OtherSession);
    assert!(
        slower.standing() == Standing::Worse
            && slower.outcome.interval.is_some_and(|[low, high]| low < 2.0 && 2.0 < high)
    );
    assert!((slower.ratio.unwrap() - 2.0).abs() < 0.02);
    assert_eq!(compared(["MB/s", "GB/s"], [500.0, 1.0], ByRound).standing(), Standing::Better);
    assert_eq!(compared(["s", "ms"], [1.0, 1000.0], OtherSession).standing(), Standing::Equivalent);
    assert_eq!(compared(["s", "B"], [1.0, 1.0], OtherSession).standing(), Standing::Incomparable);
    assert_eq!(compared(["s", "s"], [1.0, 2.0], OtherHardware).standing(), Standing::Incomparable);
    assert_eq!(compared(["widgets", "widgets"], [1.0, 2.0], ByRound).standing(), Standing::Inconclusive);
}

#[test]
fn compare_lists_what_only_one_side_has() {
    let side = |text| Evaluation { quantities: vec![time()], ..evaluation(text) };
    let (a, b) = (side("subjects = { x.run = 'x', y.run = 'y' }"), side("subjects = { y.run = 'y', z.run = 'z' }"));
    let samples = trials("time", &[&around(1.0, 0.0), &around(2.0, 0.0)]);
    let comparison = compare((&a, &samples), (&b, &samples), OtherSession).unwrap();
    assert_eq!([comparison.only_in_a, comparison.only_in_b], [["time(x)"], ["time(z)"]]);
    assert_eq!((comparison.outcomes.len(), comparison.outcomes[0].standing()), (1, Standing::Better));
}
