//! A world that does not give its recorded result here.

use serde_json::{Value, json};

use crate::lab::{Lab, strings};

/// The scripts go by its length, which a made-up value does not have.
const TOKEN: &str = "API_TOKEN=Aa1b2c3d4e5f";

fn report_of(lab: &Lab, args: &[&str]) -> Value {
    lab.evarc(args).succeeded().json()
}

fn names_the_token(report: &Value) -> bool {
    let notes = report["notes"].to_string();
    notes.contains("env:API_TOKEN") && notes.contains("--env API_TOKEN=VALUE")
}

#[test]
fn sensitivity_clears_nothing_until_the_withheld_secret_is_supplied() {
    let lab = Lab::new().with_file("s.sh", r#"[ ${#API_TOKEN} = 12 ] || { echo skipped; exit; }; echo $SEED"#);
    lab.sh(&format!("{TOKEN} SEED=1 evarc record -- sh s.sh"));
    let report = report_of(&lab, &["sensitivity", "latest", "--json"]);
    assert_eq!(strings(&report["unlike_recording"], "name"), ["stdout"]);
    assert!(report["factors"] == json!([]) && names_the_token(&report), "{report:#}");
    lab.sh(
        "evarc sensitivity latest > ../text; grep ^inconclusive ../text && ! grep -E '^(fragile|no effect)' ../text",
    );

    let report = report_of(&lab, &["sensitivity", "latest", "--env", TOKEN, "--json"]);
    assert_eq!(report["unlike_recording"], json!([]));
    assert!(
        report["factors"].as_array().unwrap().iter().any(|it| it["component"] == "env:SEED" && it["matters"] == true)
    );
}

#[test]
fn a_withheld_file_that_was_supplied_is_not_asked_for() {
    let lab = Lab::new().with_file(".env", TOKEN).with_file("../other", "API_TOKEN=x");
    lab.record("cat .env | wc -c");
    let notes =
        |flags: &[&str]| report_of(&lab, &[&["sensitivity", "latest", "--json"], flags].concat())["notes"].take();
    let asks = |notes: Value| notes.to_string().contains("withheld from the recording: file:.env");
    assert!(asks(notes(&[])) && !asks(notes(&["--with", ".env=../other"])));
}

#[test]
fn sensitivity_checks_quantities_and_lets_volatile_fields_pass() {
    let lab = Lab::new().with_file("s.sh", r#"date; [ ${#API_TOKEN} = 12 ] && echo loss 10 >&2 || echo loss 2 >&2"#);
    lab.sh(&format!(r"{TOKEN} evarc record -n 2 --metric 'loss=loss (\d+)' -- sh s.sh"));
    let report = report_of(&lab, &["sensitivity", "latest", "--outcome", "loss", "--outcome", "stdout", "--json"]);
    assert_eq!(strings(&report["unlike_recording"], "name"), ["loss"], "{report:#}");
}

#[test]
fn a_control_run_is_inconclusive_until_the_withheld_secret_is_supplied() {
    let lab = Lab::new();
    for (name, with, without) in [("c1", 10, 2), ("c2", 20, 1)] {
        lab.write("s.sh", format!(r#"[ ${{#API_TOKEN}} = 12 ] && echo loss {with} || echo loss {without}"#));
        lab.sh(&format!(r"{TOKEN} evarc record --name {name} -n 3 --metric 'loss=loss (\d+)' -- sh s.sh"));
    }
    let compare = ["compare", "c1", "c2", "--subject", "s.sh", "--control", "--budget", "1s", "--json"];
    let report = report_of(&lab, &compare);
    assert!(strings(&report["outcomes"], "verdict").iter().all(|it| it == "inconclusive"), "{report:#}");
    assert!(report["notes"].to_string().contains("loss 10 -> 2") && names_the_token(&report), "{report:#}");

    let report = report_of(&lab, &[&compare[..], &["--env", TOKEN]].concat());
    let loss = report["outcomes"].as_array().unwrap().iter().find(|it| it["name"] == "loss").unwrap();
    assert_eq!((&loss["verdict"], &loss["b"]), (&json!("worse"), &json!(20.0)), "{report:#}");
}
