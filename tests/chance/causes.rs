//! Chance as a cause, as a thing to be fragile to, and as a fault of method.

use serde_json::json;

use crate::lab::{Lab, strings, unseeded as programs};
use crate::{UNSEEDED, unseeded};

#[track_caller]
fn causes_between(lab: &Lab, line: &str) -> serde_json::Value {
    for name in ["a", "b"] {
        lab.sh(&format!("evarc record --name {name} -- {line}"));
    }
    assert_eq!(lab.json(&["diff", "a", "b"])["equivalence"], "eec");
    let report = lab.json(&["explain", "a", "b"]);
    assert_eq!(
        (strings(&report["causes"], "evidence"), &report["unexplained"]),
        (vec!["proven".into()], &json!([])),
        "{report:#}"
    );
    report["causes"][0]["components"].clone()
}

#[test]
fn two_recordings_differ_by_their_entropy_or_their_clock() {
    let lab = Lab::new();
    assert_eq!(causes_between(&lab, "shuf -i 1-1000000000 -n 1"), json!(["entropy"]));
    let seeded = "python3 -c 'import random, time; random.seed(time.time()); print(random.random())'";
    assert_eq!(causes_between(&lab, seeded), json!(["clock"]));
}

#[test]
fn a_change_is_not_drowned_in_seed_noise() {
    let lab = unseeded();
    let id = lab.id_of("latest");
    let replay = lab.replay_of(&id, &["--env", "SCALE=1.01"]);
    assert_eq!(replay.is("diverged").0["causes"][0]["components"], json!(["env:SCALE"]), "{:#}", replay.0);
    lab.replay_of(&id, &["--env", "UNREAD=1"]).is("identical");
}

#[test]
fn an_address_that_a_harmless_change_moves_is_no_result() {
    let lab = Lab::new();
    let program = "#include <stdio.h>\n#include <stdlib.h>\n\
        int main(void) { int here; printf(\"at %p loss %u\\n\", (void *)&here, arc4random()); }";
    lab.compile("main", program, "");
    lab.record("./main");
    lab.replay(&["--env", &format!("UNREAD={}", "x".repeat(300))]).is("identical");
}

#[test]
fn a_change_that_only_draws_once_more_has_not_diverged() {
    let lab = Lab::new();
    lab.record_python("import os\nif 'LOG' in os.environ: os.urandom(6)\nprint('loss', int.from_bytes(os.urandom(6)))");
    assert_ne!(lab.replay(&["--env", "LOG=1", "--budget", "2s"]).0["verdict"], "diverged");
}

#[test]
fn sensitivity_says_how_far_the_seed_moves_a_result() {
    let report = programs::recorded("shuf").json(&["sensitivity", "latest"]);
    let factor = &report["factors"][0];
    assert_eq!((&factor["component"], &factor["matters"]), (&json!("entropy"), &json!(true)), "{report:#}");
    assert!(factor["detail"].as_str().unwrap().ends_with(" in 9 runs"), "{report:#}");
}

#[test]
fn audit_flags_a_result_of_one_draw() {
    let lab = Lab::new().with_file("main.py", UNSEEDED);
    lab.sh(r"evarc record --name once --metric 'accuracy=accuracy (\S+)' -- python3 main.py");
    let id = lab.id_of("once");
    let lucky = || {
        let findings = lab.json(&["audit", &id])["findings"].as_array().unwrap().clone();
        findings
            .into_iter()
            .find(|finding| finding["rule"] == "lucky-draw")
            .map(|finding| finding["detail"].to_string())
    };
    assert_eq!(lucky(), None);
    lab.replay_of(&id, &[]);
    assert!(lucky().unwrap().contains("drawn once"));
    lab.replay_of(&id, &["--fresh", "-n", "5", "--budget", "2s"]);
    assert!(lucky().unwrap().contains("fresh runs gave"));
}
