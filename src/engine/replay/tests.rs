use std::time::Duration;

use super::{ReplayOptions, ReplayReport, replay};
use crate::model::{SampleKind, Verdict};
use crate::session::fake::{Call, FakeLab};
use crate::session::runner::Probe;

fn with_scale(value: &str) -> ReplayOptions {
    ReplayOptions { env: vec![("SCALE".into(), value.into())], ..ReplayOptions::default() }
}

fn report_of(lab: &FakeLab, options: &ReplayOptions) -> ReplayReport {
    replay(&lab.workspace, &lab.record(&[], 0), options).unwrap().report
}

#[test]
fn a_result_that_comes_again_takes_one_run() {
    let report = report_of(&FakeLab::new(|_| ("sum 3".into(), 0.1)), &ReplayOptions::default());
    assert_eq!((report.verdict, report.runs), (Verdict::Identical, 1));
}

#[test]
fn a_difference_is_traced_once_and_repeated_before_it_counts() {
    let lab = FakeLab::new(|call| (format!("sum {}", call.number("SCALE")), 0.1));
    let report = report_of(&lab, &with_scale("2"));
    assert_eq!((report.verdict, report.runs), (Verdict::Diverged, 4));
    assert_eq!(
        lab.probes()[1..],
        [Probe::Plain, Probe::Traced, Probe::Slowed(Duration::from_millis(100)), Probe::Plain]
    );
}

#[test]
fn a_result_that_changes_by_itself_is_blamed_on_nothing() {
    let report = report_of(&FakeLab::new(|call| (format!("sum {}", 100 + call.index), 0.1)), &ReplayOptions::default());
    assert_eq!((report.verdict, report.runs), (Verdict::Inconclusive, 3));
}

/// It prints a rate without a label or unit, which SCALE divides.
fn benchmark(call: &Call) -> (String, f64) {
    let slowing = (1.0 + call.number("SCALE")) * if call.is_slowed { 12.0 } else { 1.0 };
    (format!("{:.1}", (9000 + call.index * 37 % 100) as f64 / slowing), 0.1)
}

#[test]
fn a_printed_measurement_takes_three_runs_and_is_not_confirmed() {
    let report = report_of(&FakeLab::new(benchmark), &ReplayOptions::default());
    assert_eq!((report.verdict, report.runs, report.scope.unconfirmed), (Verdict::Consistent, 3, 1));
}

#[test]
fn in_a_changed_world_it_is_judged_in_paired_rounds() {
    let verdict = |scale| report_of(&FakeLab::new(benchmark), &with_scale(scale));
    let (halved, harmless) = (verdict("1"), verdict("0"));
    assert_eq!(
        [(halved.verdict, halved.runs), (harmless.verdict, harmless.runs)],
        [(Verdict::Diverged, 17), (Verdict::Consistent, 13)]
    );
    assert!(halved.outcomes[1].detail.as_ref().unwrap().ends_with("0.50 to 0.50 times, in 5 paired rounds"));
}

#[test]
fn a_run_of_over_a_minute_is_repeated_only_if_the_reader_allows_it() {
    let lab = FakeLab::new(|call| (format!("sum {} took {} s", call.number("SCALE"), 61 + call.index), 61.0));
    let allowed = ReplayOptions { budget: Some(Duration::from_secs(3600)), ..with_scale("2") };
    let reports = [ReplayOptions::default(), with_scale("2"), allowed].map(|options| report_of(&lab, &options));
    let verdicts = reports.map(|report| (report.verdict, report.runs == 1));
    assert_eq!(verdicts, [(Verdict::Consistent, true), (Verdict::Inconclusive, true), (Verdict::Diverged, false)]);
}

#[test]
fn a_changed_world_is_timed_against_the_recorded_one_in_the_same_rounds() {
    // The machine grows slower with each run, which only the controls can take out.
    let lab = FakeLab::new(|call| (String::new(), (1.0 + call.number("SCALE")) * (1.0 + 0.002 * call.index as f64)));
    let recorded = lab.record(&[], 5);
    let replayed = replay(&lab.workspace, &recorded, &with_scale("1")).unwrap();
    let time = replayed.report.outcomes.iter().find(|outcome| outcome.name == "time").unwrap();
    assert!(time.verdict == Verdict::Diverged && time.interval.is_some_and(|[low, high]| low > 1.9 && high < 2.1));
    let count = |kind| replayed.kept.bundle.samples.iter().filter(|sample| sample.kind == kind).count();
    assert_eq!([SampleKind::Trial, SampleKind::Control].map(count), [5, 5]);
}
