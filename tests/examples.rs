//! The example bundles, and a bundle and a store of every format that was ever released.

mod lab;

use lab::{Lab, strings};
use serde_json::json;

#[test]
fn the_classifier_replays_and_diverges_with_another_setting() {
    let lab = Lab::holding("bundles");
    let replay = lab.replay_of("knn.evarc", &[]);
    assert!(!strings(&replay.is("identical").0["differences"], "component").contains(&"kernel".into()));
    let changed = lab.replay_of("knn.evarc", &["--env", "K=1"]);
    assert_eq!(changed.is("diverged").outcome("stdout")["detail"], "line 1: accuracy 0.9140 -> 0.8860");
}

#[test]
fn the_sorting_study_replays_its_count_of_comparisons() {
    let replay = Lab::holding("bundles").replay_of("sorting.evarc", &[]);
    assert!(
        ["identical", "reproduced"].contains(&replay.outcome("claim:merge_compares_less")["verdict"].as_str().unwrap())
    );
}

/// The files in tests/golden are never made again: they stand for what users have kept.
#[test]
fn bundles_and_stores_of_format_1_open_whole() {
    let lab = Lab::holding("tests/golden/1").with_env("EVARC_STORE", "store");
    let ids = lab.read("ids");
    assert_eq!(strings(&lab.json(&["log"]), "id"), ids.lines().collect::<Vec<_>>());
    lab.evarc(&["verify"]).succeeded();
    for name in ["knn", "sorting"] {
        let from_file = lab.json(&["--store", "empty", "show", &format!("{name}.evarc")]);
        assert_eq!(from_file, lab.json(&["show", name]));
        assert!(ids.contains(from_file["id"].as_str().unwrap()));
    }
    assert_eq!(lab.json(&["show", "sorting"])["measurements"][0]["samples"].as_array().unwrap().len(), 10);
    lab.replay_of("knn", &[]).is("identical");
}

#[test]
fn a_store_of_format_2_and_a_thin_file_open_whole() {
    let lab = Lab::holding("tests/golden/2").with_env("EVARC_STORE", "store");
    assert_eq!(strings(&lab.json(&["log"]), "id"), lab.read("ids").lines().collect::<Vec<_>>());
    lab.sh("evarc gc && evarc verify && evarc checkout chunks out");
    let large = ["first\n".repeat(400_000), "second\n".repeat(400_000), "third\n".repeat(100_000)].concat();
    assert!(lab.read("out/data/0") == large);

    let from_file = lab.json(&["--store", "empty", "show", "thin.evarc"]);
    assert_eq!(from_file, lab.json(&["show", "thin"]));
    assert_eq!(strings(&from_file["lacking"], "name"), ["file:data/1", "file:data/2"]);
    lab.sh("echo left out > found && evarc export thin -o full.evarc --with data/1=found");
    assert_eq!(strings(&lab.json(&["--store", "empty", "show", "full.evarc"])["lacking"], "name"), ["file:data/2"]);
}

#[test]
fn an_import_keeps_its_iterations_summaries_failures_and_factors() {
    let lab = Lab::holding("tests/golden/import");
    let shown = lab.json(&["show", "sorts.evarc"]);
    assert_eq!(shown["id"], lab.read("ids").trim());
    let [warm, cold, merge] = &shown["measurements"].as_array().unwrap()[..] else { panic!("{shown:#}") };
    assert_eq!(warm["iterations"], json!([[0.01, 0.012], [0.013, 0.013]]));
    assert!(cold["factors"]["mode"] == "cold" && cold["samples"] == json!([null]), "{cold}");
    assert_eq!(merge["reported"], json!({ "count": 20, "standard_deviation": 0.002, "standard_error": 0.0005 }));
    let ratio = lab.json(&["score", "sorts.evarc", "time(merge, words) / time(quick, words)"]);
    assert!((ratio["value"].as_f64().unwrap() - 2.0).abs() < 1e-9, "{ratio}");
    lab.evarc(&["replay", "sorts.evarc"]).refused(2, "cannot be replayed");
}

#[test]
fn bundles_of_format_2_replay_with_their_entropy_their_replies_and_their_image() {
    let lab = Lab::holding("tests/golden/2");
    for line in lab.read("bundle-ids").lines() {
        let (id, file) = line.split_once(' ').unwrap();
        assert_eq!(lab.id_of(file), id);
        lab.evarc(&["verify", file]).succeeded();
    }
    assert_eq!(lab.replay_of("entropy.evarc", &[]).is("identical").0["needed_chance"], true);
    lab.replay_of("http.evarc", &[]).is("identical").notes("came from the recording");
    assert_eq!(lab.evarc(&["show", "http.evarc", "--stdout"]).stdout, "forty-two\n");
    assert!(strings(&lab.json(&["show", "image.evarc"])["components"], "name").contains(&"image".into()));
    lab.replay_of("image.evarc", &[]).is("identical");
}
