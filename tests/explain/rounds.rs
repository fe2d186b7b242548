//! Commands that hold `{trial}`.

use crate::lab::Lab;
use crate::{Explained, record_pair};

/// Only the accuracy is asked about, since the times of two recordings may differ by the machine's doing.
fn explain_folds(change: &str) -> Explained {
    let spec = "[requirements]\ntrials=3\n[subjects]\na={run='cat fold{trial}'}\n[quantities]\nacc={match='[0-9]+'}\n";
    let lab = (1..=3)
        .fold(Lab::new().with_file("evarc.toml", spec), |lab, fold| lab.with_file(format!("fold{fold}"), "80\n"));
    record_pair(&lab, ["", change], "");
    Explained(lab.evarc(&["explain", "a", "b", "--outcome", "acc(a)", "--json"]).succeeded().json())
}

#[test]
fn a_cause_in_a_later_trial_is_proven() {
    let explained = explain_folds("echo 20 > fold2");
    explained.is_only("acc(a)", "file:fold2");
    assert!((explained.number("file:fold2", "factor") - 0.75).abs() < 1e-9);
}

#[test]
fn each_trial_that_differs_has_its_cause() {
    explain_folds("echo 20 > fold1; echo 50 > fold3").proves("acc(a)", &["file:fold1", "file:fold3"]);
}
