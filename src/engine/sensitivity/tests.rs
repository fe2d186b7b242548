use super::{SensitivityReport, sensitivity};
use crate::session::explorer::ExplainOptions;
use crate::session::fake::FakeLab;

fn report_of(lab: &FakeLab) -> SensitivityReport {
    let recorded = lab.record(&[("SEED", "7"), ("IDLE", "1")], 0);
    sensitivity(&lab.workspace, &recorded.bundle, &ExplainOptions::default()).unwrap()
}

#[test]
fn only_the_variable_that_is_read_matters() {
    let report = report_of(&FakeLab::new(|call| (format!("score {}", call.number("SEED")), 0.1)));
    let named =
        |matters| report.factors.iter().filter(move |factor| factor.matters == matters).map(|factor| &factor.component);
    assert_eq!(Vec::from_iter(named(true)), ["env:SEED"]);
    assert!(named(false).any(|component| component == "env:IDLE"));
}

#[test]
fn what_differs_in_every_run_has_no_factor() {
    let report = report_of(&FakeLab::new(|call| (format!("score {}", 1000 + call.index), 0.1)));
    assert_eq!(report.nondeterministic, ["stdout"]);
    assert!(report.factors.iter().all(|factor| !factor.matters));
}
