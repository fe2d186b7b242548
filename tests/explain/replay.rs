//! The explanation that follows a divergence.

use crate::lab::{Lab, needs};
use crate::{Explained, cpus, install_toy};

fn next(explained: &Explained, kind: &str) -> Vec<String> {
    serde_json::from_value(explained.0["next"][kind].clone()).unwrap_or_else(|_| panic!("{:#}", explained.0))
}

#[test]
fn a_divergence_is_explained_and_the_last_line_makes_it_agree() {
    let lab = Lab::new().with_file("in", "1\n").with_file("other", "2\n");
    lab.record("cat in");
    let done = lab.evarc(&["replay", "latest", "--env", "IDLE=1", "--with", "in=other"]);
    assert!(done.code() == 1 && done.stdout.contains("cause        file:in"), "{done:?}");
    let command = done.stdout.lines().last().unwrap().strip_prefix("to agree").unwrap();
    assert!(command.ends_with("--env IDLE=1") && lab.sh(command).stdout.contains("identical"));
}

#[test]
fn without_an_explanation_it_names_the_command_that_gives_one() {
    let lab = Lab::new();
    lab.record("echo $X");
    let replay = Explained(lab.replay(&["--env", "X=1", "--no-explain"]).0);
    let command = next(replay.proves("stdout", &[]), "go_on");
    Explained(lab.json(&command[1..].iter().map(String::as_str).collect::<Vec<_>>())).proves("stdout", &["env:X"]);
}

#[test]
fn fewer_cpus_are_a_cause_and_too_many_are_refused() {
    assert!(cpus() > 1, "this test needs two CPUs");
    let lab = Lab::new();
    lab.record("nproc");
    let replay = Explained(lab.replay(&["--cpus", "1"]).0);
    assert_eq!(next(replay.proves("stdout", &["cpu:count"]), "agree").len(), 3);
    lab.evarc(&["replay", "latest", "--cpus", "60000"]).refused(2, "--cpus");
}

#[test]
fn the_software_of_this_machine_is_traced_to_a_package() {
    needs("python3", "python3");
    let mut lab = Lab::new();
    lab.set_env("PYTHONPATH", &lab.beside("site-packages").display().to_string());
    lab.sh(&install_toy("../site-packages", 1));
    lab.record_python("import toy; print(toy.answer)");
    lab.sh(&install_toy("../site-packages", 2));
    let replay = Explained(lab.replay(&["--host"]).0);
    assert!(!next(replay.proves("stdout", &["pkg:pypi/toy"]), "agree").contains(&"--host".into()));
}

#[test]
fn a_supplied_secret_reaches_every_hybrid_and_is_not_printed() {
    let lab = Lab::new().with_env("API_TOKEN", "made-up-token-0001");
    lab.record("echo ${#API_TOKEN} $X");
    let replay = Explained(lab.replay(&["--env", "API_TOKEN", "--env", "X=1"]).0);
    assert_eq!(next(replay.proves("stdout", &["env:X"]), "agree")[3..], ["--env", "API_TOKEN"]);
    assert!(!replay.0.to_string().contains("made-up"));
}
