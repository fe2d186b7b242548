//! Causes that act on each other, hybrids that fail, and results that have no cause.

use std::process::Stdio;

use crate::lab::{Done, Lab, wait_until};
use crate::{Explained, explain, record_pair};

#[test]
fn a_pair_that_acts_only_together_is_one_cause() {
    let before = ["export X=0; echo 0 > y", "export X=1; echo 1 > y"];
    explain(&Lab::new(), before, "-- sh -c 'echo $((X * $(cat y)))'").is_only("stdout", "env:X+file:y");
}

#[test]
fn causes_that_cancel_have_opposite_shares() {
    let before = ["export X=1 Y=1 Z=1", "export X=2 Y=2 Z=4"];
    let explained = explain(&Lab::new(), before, "-- sh -c 'echo total $((100 * X / Y * Z))'");
    explained.proves("stdout", &["env:X", "env:Y", "env:Z"]);
    let shares = ["env:X", "env:Y", "env:Z"].map(|name| (explained.number(name, "share") * 100.0).round());
    assert_eq!(shares, [50.0, -50.0, 100.0]);
}

#[test]
fn parts_that_crash_or_hang_apart_are_not_blamed() {
    let script = "sleep 0; [ $A1 = $Z1 ] || exit 9; [ $CAUSE -le $NEEDED ] || exec sleep 999; echo $CAUSE";
    let before = ["export A1=1 Z1=1 CAUSE=1 NEEDED=1", "export A1=2 Z1=2 CAUSE=2 NEEDED=2"];
    let found = explain(&Lab::new().with_file("run", script), before, "-- sh run");
    assert_eq!(found.proves("stdout", &["env:CAUSE"]).0["causes"][0]["needs"][0], "env:NEEDED");
}

#[test]
fn a_difference_within_tolerance_is_explained_beside_a_timing() {
    let script = "echo loss $X; start=$(date +%s%N); sleep 0.05; echo took $(($(date +%s%N) - start))ns";
    explain(&Lab::new().with_file("run", script), ["export X=0.123456781", "export X=0.123456782"], "-- sh run")
        .is_only("stdout", "env:X");
}

#[test]
fn an_unseeded_script_without_its_entropy_gets_no_cause() {
    let explained = explain(&Lab::new(), ["", ""], "--withhold entropy -- od -An -N32 -tu8 /dev/urandom");
    assert!(
        explained.0["causes"] == serde_json::json!([]) && explained.reasons().contains("varies by chance"),
        "{:#}",
        explained.0
    );
}

#[test]
fn a_withheld_secret_is_only_a_suspect() {
    let before = ["export API_TOKEN=made-up-token-0001", "export API_TOKEN=made-up-token-000002"];
    let explained = explain(&Lab::new(), before, "-- sh -c 'echo ${#API_TOKEN}'");
    assert_eq!(explained.proves("stdout", &[]).causes("stdout", "suspected")[0]["components"][0], "env:API_TOKEN");
}

#[test]
fn a_spent_budget_is_reported_and_a_mistyped_outcome_is_refused() {
    let lab = Lab::new();
    record_pair(&lab, ["export X=1", "export X=2"], "-- sh -c 'echo $X'");
    let explained = Explained(lab.evarc(&["explain", "a", "b", "--json", "--budget", "0"]).succeeded().json());
    assert!(explained.proves("stdout", &[]).0["stopped"] == "budget" && explained.reasons().contains("stopped"));
    lab.evarc(&["explain", "a", "b", "--outcome", "stdot"]).refused(2, "stdout");
}

#[test]
fn ctrl_c_keeps_the_cause_that_is_proven() {
    // Only the search for the second file's cause comes to a world with Y alone, and waits there.
    let script = "sleep 0; echo $X > first; echo $Y > second; [ $X$Y != 12 ] || exec sleep 987.654";
    let lab = Lab::new().with_file("run", script);
    record_pair(&lab, ["export X=1 Y=1", "export X=2 Y=2"], "-- sh run");
    let mut command = lab.command("evarc");
    let child =
        command.args(["explain", "a", "b", "--json"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let is_waiting = |process: std::fs::DirEntry| {
        std::fs::read(process.path().join("cmdline")).is_ok_and(|it| it == b"sleep\x00987.654\0")
    };
    wait_until("the hybrid that waits", || std::fs::read_dir("/proc").unwrap().flatten().any(is_waiting));
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    let explained = Explained(Done::of(child.wait_with_output().unwrap()).succeeded().json());
    assert_eq!(explained.proves("file:first", &["env:X"]).0["stopped"], "interrupted");
}
