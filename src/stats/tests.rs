use super::*;
use crate::model::Verdict;

fn logs(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| value.ln()).collect()
}

fn paired(a: &[f64], b: &[f64]) -> Option<Contrast> {
    Contrast::paired(&a.iter().zip(b).map(|(a, b)| (b / a).ln()).collect::<Vec<_>>())
}

#[track_caller]
fn assert_ratio(contrast: Option<Contrast>, [low, high]: [f64; 2]) {
    let interval = contrast.unwrap().difference().interval(0.05).exp();
    assert!((interval.low - low).abs() < 1e-7 && (interval.high - high).abs() < 1e-7, "{interval:?}");
}

// The expected figures here are from SciPy 1.10: `ttest_ind`, `ttest_rel`, `mstats.winsorize` and `t`.
#[test]
fn unpaired_intervals_are_welchs_below_ten_trials_and_yuens_from_ten() {
    let (a, b) = ([2.0, 2.061, 1.946], [2.195, 2.293, 2.173, 2.414, 2.744, 2.285]);
    assert_ratio(Contrast::unpaired(&logs(&a), &logs(&b)), [1.066965246, 1.284254625]);
    let a = [1.88, 2.1, 2.073, 2.021, 1.822, 1.994, 2.144, 1.748, 1.911, 1.654, 1.758];
    let b = [1.996, 2.344, 2.114, 2.466, 2.438, 2.356, 1.866, 2.274, 2.388, 2.427, 2.059, 2.288, 2.176, 2.214];
    assert_ratio(Contrast::unpaired(&logs(&a), &logs(&b)), [1.075050922, 1.290182269]);
}

#[test]
fn paired_intervals_are_trimmed_from_ten_rounds() {
    assert_ratio(paired(&[2.224, 1.845, 1.994, 2.185], &[2.264, 2.373, 2.427, 2.415]), [0.977001559, 1.358411673]);
    let a = [1.769, 2.015, 2.291, 1.713, 2.179, 2.024, 1.876, 2.443, 2.158, 1.774, 2.015, 2.119];
    let b = [2.355, 2.57, 2.384, 2.566, 2.771, 2.243, 2.449, 2.291, 2.431, 2.131, 2.265, 2.353];
    assert_ratio(paired(&a, &b), [1.098512562, 1.284428293]);
}

#[test]
fn critical_values_hold_far_into_the_tails() {
    let critical = |alpha, freedom| Estimate { center: 0.0, variance: 1.0, freedom }.interval(alpha).high;
    let known = [(0.05, 1.0, 12.7062047), (1e-4, 1.3, 900.91625), (1e-7, 4.0, 87.992235), (1e-9, 29.0, 8.8405842)];
    for (alpha, freedom, expected) in known.into_iter().chain([(0.0125, 1500.0, 2.5007222)]) {
        assert!((critical(alpha, freedom) / expected - 1.0).abs() < 1e-4, "{alpha} {freedom}");
    }
    for freedom in (0..120).map(|step| 1.07f64.powi(step)) {
        let values: Vec<f64> = (1..40).map(|step| critical(0.5f64.powi(step), freedom)).collect();
        assert!(values.is_sorted() && values[15].is_finite(), "{freedom}: {values:?}");
    }
}

#[test]
fn one_trial_has_no_interval() {
    assert_eq!((Contrast::unpaired(&[1.0], &[1.0, 2.0]), Contrast::paired(&[1.0])), (None, None));
}

fn evidence(center: f64, error: f64) -> Evidence {
    let fresh = Estimate { center, variance: error * error, freedom: 9.0 };
    Evidence { contrast: Contrast { base: Estimate::exact(0.0), fresh }, drifts: Vec::new(), caveats: Vec::new() }
}

const RULE: Rule = Rule { inner: 0.05, outer: 0.05, alpha: 0.05, inner_alpha: 0.05, outcomes: 1 };

#[test]
fn a_verdict_needs_the_whole_interval_on_one_side_of_the_tolerance() {
    assert_eq!(evidence(0.02, 0.01).judge(RULE), Verdict::Reproduced);
    assert_eq!(evidence(0.04, 0.01).judge(RULE), Verdict::Inconclusive);
    assert_eq!(evidence(-0.08, 0.01).judge(RULE), Verdict::Diverged);
    assert_eq!(evidence(-0.08, 0.01).judge(Rule { outcomes: 50, ..RULE }), Verdict::Inconclusive);
}

#[test]
fn a_slowdown_that_the_kernels_share_is_not_diverged() {
    let drifts = vec![evidence(0.3, 0.01).contrast];
    assert_eq!(Evidence { drifts, ..evidence(0.3, 0.01) }.judge(RULE), Verdict::Inconclusive);
}

#[test]
fn the_forecast_of_trials_is_the_fewest_that_settle_it() {
    // 0.03 * sqrt(10 / n) * t(n - 1) first falls below 0.04 at n = 25.
    assert_eq!(evidence(0.01, 0.03).more_trials(RULE, 10), Some(15));
    assert_eq!(evidence(0.05, 0.03).more_trials(RULE, 10), None);
}

#[test]
fn integers_agree_only_when_equal() {
    assert!(agree(0.93, 0.930_000_1, None) && !agree(0.93, 0.9301, None));
    assert!(!agree(1e9, 1e9 + 1.0, None) && agree(1e9, 1e9 + 1.0, Some(0.01)));
}

#[test]
fn each_round_has_its_own_repeatable_order() {
    let orders: Vec<_> = (0..600).map(|round| round_order(7, round, 3)).collect();
    assert_eq!(orders[5], round_order(7, 5, 3));
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        assert!((70..130).contains(&orders.iter().filter(|other| **other == order).count()));
    }
}
