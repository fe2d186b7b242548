//! Each rule has a planted study that trips it and no other, and a sound twin without any finding.

use std::net::TcpListener;

use serde_json::Value;

use crate::lab::{Lab, strings};

/// Two subjects, one three times as costly, with 2% of noise from round to round.
const SOUND: &str = r#"
[requirements]
trials = 6
[instances]
small = { n = 1000 }
large = { n = 5000 }
[subjects]
a = { run = "echo $(( {n} + {n} * ({trial} * 7 % 3) / 100 ))" }
b = { run = "echo $(( 3 * {n} + {n} * ({trial} * 5 % 4) / 100 ))" }
[quantities]
cost = { match = '(\d+)' }
[values]
gain = "geomean(cost(b) / cost(a))"
[claims]
a_wins = "gain > 1"
"#;

/// The audit of the latest bundle, which has findings of just these rules.
#[track_caller]
pub fn audit(lab: &Lab, rules: &[&str]) -> Value {
    let done = lab.evarc(&["audit", "latest", "--json"]);
    let report = done.json();
    assert_eq!(strings(&report["findings"], "rule"), rules, "{report:#}");
    assert_eq!(done.code(), i32::from(!rules.is_empty()));
    for finding in report["findings"].as_array().unwrap() {
        assert!(["detail", "effect", "fix", "source"].iter().all(|key| finding[key].as_str().unwrap().len() > 10));
        let is_against = |axiom: &Value| axiom["standing"] == "unmet" && axiom["rules"][0] == finding["rule"];
        assert!(rules.len() > 1 || report["axioms"].as_array().unwrap().iter().any(is_against), "{report:#}");
    }
    report
}

#[track_caller]
pub fn assert_finds(lab: &Lab, rule: &str, text: &str) {
    let findings = audit(lab, &[rule])["findings"].to_string();
    assert!(findings.contains(text), "no {text:?} in {findings}");
}

/// The sound study with one thing changed.
#[track_caller]
fn assert_planted(sound: &str, planted: &str, rule: &str, text: &str) {
    assert!(SOUND.contains(sound));
    let lab = Lab::new();
    lab.record_spec(&SOUND.replace(sound, planted));
    assert_finds(&lab, rule, text);
}

fn figure(report: &Value, kind: &str, between: &str) -> Option<f64> {
    report[kind].as_array().unwrap().iter().find(|it| it["between"] == between)?["value"].as_f64()
}

#[test]
fn a_sound_study_has_no_finding_and_its_replays_count_towards_reliability() {
    let lab = Lab::new();
    lab.record_spec(SOUND);
    let report = audit(&lab, &[]);
    assert_eq!(strings(&report["axioms"], "standing"), ["met"; 5]);
    assert_eq!([figure(&report, "reliability", "rounds"), figure(&report, "validity", "instances")], [Some(1.0); 2]);
    assert_eq!(figure(&report, "reliability", "replays"), None);

    let replay = lab.replay(&[]).0["replay"].as_str().unwrap().to_owned();
    assert_eq!(figure(&audit(&lab, &[]), "reliability", "replays"), Some(1.0));
    assert_eq!(figure(&lab.json(&["audit", &replay]), "reliability", "replays"), Some(1.0));
    assert!(lab.evarc(&["audit", "latest"]).succeeded().stdout.ends_with("no finding\n"));
}

#[test]
fn an_arithmetic_mean_of_ratios() {
    assert_planted("geomean(cost(b) / cost(a))", "sum(cost(b) / cost(a)) / 2", "mean-of-ratios", "`gain`, `a_wins`");
}

#[test]
fn one_instance_or_one_workload_for_each_program() {
    assert_planted("large = { n = 5000 }", "", "single-instance", "`small`");
    let planted = "000, program = 'x' }\nlarge = { program = 'y',";
    assert_planted("000 }\nlarge = {", planted, "single-instance", "each program has one workload");
}

#[test]
fn two_trials_of_a_number_that_varies() {
    assert_planted("trials = 6", "trials = 2", "too-few-trials", "rests on 2 trials");
}

#[test]
fn a_claim_about_subjects_that_the_trials_cannot_separate() {
    assert_planted("3 * {n}", "{n} - {n} / 200", "unresolved-ranking", "`a_wins`");
}

#[test]
fn subjects_that_are_compared_on_different_inputs() {
    assert_planted("geomean(cost(b) / cost(a))", "cost(b, large) / cost(a, small)", "confounded", "`b` has `large`");
    let lab = Lab::new().with_file("long.txt", "1\n2\n3\n").with_file("short.txt", "1\n");
    let spec = "[requirements]\ntrials = 1\n[instances]\nlong = { input = 'long.txt' }\nshort = { input = 'short.txt' }
        [quantities]\nsize = { match = '(\\d+)' }\n[subjects]\na = { run = 'wc -c < {input}' }\nb = { run = 'wc -l < ";
    lab.record_spec(&format!("{spec}short.txt' }}"));
    assert_finds(&lab, "confounded", "`b` has short.txt");
    lab.record_spec(&format!("{spec}{{input}}' }}"));
    audit(&lab, &[]);
}

#[test]
fn drift_warm_up_and_two_modes() {
    assert_planted("3 * {n}", "(20 + {trial}) * {n}", "unstable", "has a drift");
    assert_planted("3 * {n}", "({trial} == 1 ? 9 : 3) * {n}", "unstable", "has a warm-up");
    assert_planted("3 * {n}", "({trial} % 2 ? 9 : 6) * {n}", "unstable", "has two modes");
}

#[test]
fn a_cell_that_fails() {
    assert_planted(
        "% 4) / 100 ))",
        "% 4) / 100 )); test {n}{trial} != 50003",
        "missing-cells",
        "`b, large` failed in 1",
    );
}

#[test]
fn test_data_that_was_trained_on() {
    let rows =
        |range: std::ops::Range<u32>| range.fold("id,label\n".to_owned(), |text, id| text + &format!("{id},a\n"));
    let lab = Lab::new().with_file("train/1.csv", rows(0..50)).with_file("train/2.csv", rows(50..90));
    lab.write("words.txt", "a vocabulary that both use\n");
    let spec = r#"
        requirements = { trials = 1 }
        instances.fit = { data = "train", words = "words.txt", role = "train" }
        instances.check = { data = "test", words = "words.txt", role = "test" }
        subjects.model = { run = "cat {words} {data}/*.csv | wc -l" }
        quantities.rows = { match = '(\d+)' }"#;
    for (range, found) in [(50..90, "the same content as train/2.csv"), (85..105, "shares 5 of its 20 rows")] {
        lab.write("test/rest.csv", rows(range));
        lab.record_spec(spec);
        assert_finds(&lab, "train-test-overlap", found);
    }
    lab.write("test/rest.csv", rows(90..110));
    lab.record_spec(spec);
    audit(&lab, &[]);
}

#[test]
fn lines_that_scripts_and_settings_share_are_no_overlap() {
    let lab = Lab::new();
    for role in ["train", "test"] {
        lab.write(format!("{role}.py"), format!("import numpy as np\n{role}()\n"));
        lab.write(format!("{role}.yaml"), format!("mode: {role}\nlearning_rate: 0.001\n"));
        lab.write(format!("{role}.csv"), format!("id,label\n{role}1,a\n{role}2,b\n"));
    }
    lab.record_spec(
        r#"requirements = { trials = 1 }
        instances.fit = { stem = "train", role = "train" }
        instances.check = { stem = "test", role = "test" }
        subjects.model = { run = "cat {stem}.py {stem}.yaml {stem}.csv | wc -l" }
        quantities.rows = { match = '(\d+)' }"#,
    );
    audit(&lab, &[]);
}

#[test]
fn a_command_that_reached_a_peer_outside() {
    let (lab, server) = (Lab::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let port = server.local_addr().unwrap().port();
    lab.evarc(&["record", "--", "bash", "-c", &format!("echo hello > /dev/tcp/127.0.0.1/{port}")]).succeeded();
    assert_finds(&lab, "incomplete-capture", &port.to_string());
    lab.record("echo hello");
    lab.replay(&[]).is("identical");
    assert_eq!(figure(&audit(&lab, &[]), "reliability", "replays"), Some(1.0));
}

#[test]
fn real_timings_of_a_short_command_need_five_trials() {
    let lab = Lab::new();
    lab.evarc(&["record", "-n", "2", "--", "true"]).succeeded();
    assert_finds(&lab, "too-few-trials", "time rests on 2 trials");
    lab.evarc(&["record", "-n", "5", "--", "true"]).succeeded();
    // Load that comes or goes between the trials does make their times unstable.
    let rules = strings(&lab.json(&["audit", "latest"])["findings"], "rule");
    assert!(rules.iter().all(|rule| rule == "unstable"), "{rules:?}");
}
