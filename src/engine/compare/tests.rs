use std::time::Duration;

use super::{CompareOptions, Control, compare};
use crate::judge::figures::Standing;
use crate::session::Changes;
use crate::session::fake::FakeLab;

/// How the time of B stands to that of A, where B has another LEVEL and, by mistake, another LOAD.
fn standing(control: Option<Control>) -> Standing {
    let lab = FakeLab::new(|call| {
        let noise = 1.0 + 0.001 * (call.index % 3) as f64;
        (String::new(), noise * call.number("LOAD") / call.number("LEVEL"))
    });
    let a = lab.record(&[("LEVEL", "1"), ("LOAD", "1")], 5);
    let b = lab.record(&[("LEVEL", "2"), ("LOAD", "8")], 5);
    let report =
        compare(&lab.workspace, &a, &b, &CompareOptions { subject: vec!["env:LEVEL".into()], control }).unwrap();
    report.figures.outcomes.iter().find(|compared| compared.outcome.name == "time").unwrap().standing()
}

#[test]
fn a_control_run_takes_out_the_confounder() {
    assert_eq!(standing(None), Standing::Worse);
    assert_eq!(
        standing(Some(Control { accepts_same_worlds: false, changes: Changes::default(), trials: None, budget: None })),
        Standing::Better
    );
}

#[test]
fn the_one_round_that_a_budget_allows_settles_nothing() {
    let control =
        Control { accepts_same_worlds: false, changes: Changes::default(), trials: None, budget: Some(Duration::ZERO) };
    assert_eq!(standing(Some(control)), Standing::Inconclusive);
}
