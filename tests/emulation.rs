//! Bundles from the other architecture, replayed under qemu-user.

mod lab;

use lab::{Lab, Machine, needs, strings};

const FOREIGN: &str = if cfg!(target_arch = "x86_64") { "aarch64" } else { "x86_64" };

fn foreign_bundles() -> Lab {
    needs(&format!("qemu-{FOREIGN}-static"), "qemu-user-static");
    Lab::holding(if FOREIGN == "aarch64" { "tests/golden/aarch64" } else { "bundles" })
}

#[test]
fn it_replays_in_both_sandboxes_and_so_does_its_replay() {
    for machine in [Machine::Open, Machine::Ubuntu] {
        let lab = foreign_bundles().on(machine);
        let replay = lab.replay_of("knn.evarc", &[]);
        replay.is("identical").notes(&format!("ran under the emulator qemu-{FOREIGN}"));
        lab.replay_of(replay.0["replay"].as_str().unwrap(), &[]).is("identical");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_program_starts_a_script_behind_a_link_whose_interpreter_starts_another_program() {
    for machine in [Machine::Open, Machine::Ubuntu] {
        foreign_bundles().on(machine).replay_of("chain.evarc", &[]).is("identical");
    }
}

#[test]
fn where_results_differ_the_emulator_is_a_suspect_and_a_change_is_still_proven() {
    let changed = foreign_bundles().replay_of("knn.evarc", &["--env", "K=1"]);
    changed.is("diverged").notes(&format!("qemu-{FOREIGN} is a suspect"));
    assert_eq!(changed.0["missing"], serde_json::json!([]), "the emulator's own files are none of the run's");
    assert_eq!(changed.0["causes"][0]["components"][0], "env:K", "{:#}", changed.0);
}

#[test]
fn no_timing_is_judged_but_a_count_is() {
    let replay = foreign_bundles().replay_of("sorting.evarc", &["-n", "2"]);
    for timing in ["time(merge, shuffled)", "speedup", "claim:merge_is_faster"] {
        assert_eq!(replay.outcome(timing)["verdict"], "incomparable", "{timing}");
    }
    assert_eq!(replay.outcome("claim:merge_compares_less")["verdict"], "reproduced");
    replay.is("consistent");
}

#[test]
fn a_shell_runs_the_recorded_program() {
    assert!(foreign_bundles().sh("evarc shell knn.evarc -- ./knn points.csv").stdout.contains("accuracy 0.9140"));
}

#[test]
fn without_an_emulator_the_message_says_what_to_install_and_the_bundle_can_be_read() {
    let mut lab = foreign_bundles();
    lab.set_env("PATH", &lab.beside("bin").display().to_string());
    lab.evarc(&["replay", "knn.evarc"]).refused(2, "install qemu-user-static");
    lab.evarc(&["verify", "knn.evarc"]).succeeded();
    assert!(strings(&lab.json(&["show", "knn.evarc"])["components"], "name").contains(&"file:knn".into()));
}
