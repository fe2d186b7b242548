//! Commands that hold `{trial}`.

use crate::explain;
use crate::lab::Lab;

fn folds() -> Lab {
    let spec = "[requirements]\ntrials=3\n[subjects]\na={run='cat fold{trial}'}\n[quantities]\nacc={match='[0-9]+'}\n";
    (1..=3).fold(Lab::new().with_file("evarc.toml", spec), |lab, fold| lab.with_file(format!("fold{fold}"), "80\n"))
}

#[test]
fn a_cause_in_a_later_trial_is_proven() {
    let explained = explain(&folds(), ["", "echo 20 > fold2"], "");
    explained.is_only("acc(a)", "file:fold2");
    assert!((explained.number("file:fold2", "factor") - 0.75).abs() < 1e-9);
}

#[test]
fn each_trial_that_differs_has_its_cause() {
    explain(&folds(), ["", "echo 20 > fold1; echo 50 > fold3"], "").proves("acc(a)", &["file:fold1", "file:fold3"]);
}
