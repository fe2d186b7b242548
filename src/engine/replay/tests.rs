use super::{ReplayOptions, ReplayReport, replay};
use crate::model::{SampleKind, Verdict};
use crate::session::fake::FakeLab;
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
    assert_eq!(lab.probes()[1..], [Probe::Plain, Probe::Traced, Probe::Plain, Probe::Plain]);
}

#[test]
fn a_result_that_changes_by_itself_is_blamed_on_nothing() {
    let report = report_of(&FakeLab::new(|call| (format!("sum {}", call.index), 0.1)), &ReplayOptions::default());
    assert_eq!((report.verdict, report.runs), (Verdict::Inconclusive, 2));
}

#[test]
fn a_duration_shows_itself_in_a_slowed_run() {
    let lab =
        FakeLab::new(|call| (format!("took {} s", if call.is_slowed { 9.5 } else { 0.5 + call.number("SCALE") }), 0.1));
    assert_eq!(report_of(&lab, &with_scale("1")).verdict, Verdict::Identical);
    assert!(matches!(lab.probes().last(), Some(Probe::Slowed(_))));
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
