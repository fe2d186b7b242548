//! A cause is named, and not the way to it.

use serde_json::json;

use crate::lab::{Lab, needs};
use crate::{Explained, explain};

/// A virtual environment whose library gives this score.
fn environment(lab: &Lab, place: &str, version: &str, score: &str) {
    needs("python3", "python3");
    lab.sh(&format!(
        "python3 -m venv --without-pip {place}; cd {place}/lib/python3*/site-packages; info=chrf-{version}.dist-info
        mkdir $info; echo 'score = {score}' > chrf.py; printf 'Name: chrf\\nVersion: {version}\\n' > $info/METADATA
        printf \"chrf.py,,\\n$info/METADATA,,\\n\" > $info/RECORD"
    ));
}

#[test]
fn a_library_in_another_environment_is_the_cause_and_not_the_path() {
    let lab = Lab::new().with_file("main.py", "import chrf; print('chrf', chrf.score)");
    environment(&lab, ".venv", "1.0", "0.88");
    environment(&lab, "~/theirs", "2.0", "88.0");
    lab.sh("PATH=$PWD/.venv/bin:$PATH evarc record -- python -B main.py");
    let replay = Explained(lab.try_sh("PATH=~/theirs/bin:$PATH evarc replay latest --host --json").json());
    replay.proves("stdout", &["pkg:pypi/chrf"]);
    assert_eq!(replay.0["no_effect"], json!(["env:PATH"]), "{:#}", replay.0);
}

#[test]
fn a_path_that_alone_makes_the_difference_leads_on_to_its_program() {
    let lab = Lab::new();
    let install = |version| {
        format!(
            "d=~/tool{version}/bin; mkdir -p $d; echo 'echo score {version}' > $d/tool; chmod +x $d/tool; PATH=$d:$PATH"
        )
    };
    let found = explain(&lab, [&install(1), &install(2)], "-- sh -c tool");
    found.proves("stdout", &[&format!("file:{}", lab.beside("home/tool2/bin/tool").display())]);
    assert_eq!(found.0["causes"][0]["route"], json!(["env:PATH"]));
}

#[test]
fn the_data_of_a_sites_module_belongs_to_its_package() {
    let load = |version| {
        format!(
            "d=~/sw/tool/{version}; mkdir -p $d/bin $d/share; echo {version} > $d/share/table
            echo \"cat $d/share/table\" > $d/bin/tool; chmod +x $d/bin/tool; PATH=$d/bin:$PATH"
        )
    };
    explain(&Lab::new(), [&load(1), &load(2)], "-- sh -c tool").proves("stdout", &["pkg:module/tool"]);
}

#[test]
fn a_path_to_the_projects_own_code_stays_the_cause() {
    let lab = Lab::new().with_file("one/m.py", "print(1)").with_file("two/m.py", "print(2)");
    explain(&lab, ["export PYTHONPATH=one", "export PYTHONPATH=two"], "-- python3 -B -c 'import m'")
        .is_only("stdout", "env:PYTHONPATH");
}

#[test]
fn the_folders_above_a_file_that_is_gone_are_no_causes() {
    let lab = Lab::new();
    let read = "-- sh -c 'cat cache/tool/score 2>/dev/null || echo 19'";
    explain(&lab, ["mkdir -p cache/tool; echo 6 > cache/tool/score", "rm -r cache"], read)
        .proves("stdout", &["file:cache/tool/score"]);
}

#[test]
fn stale_bytecode_is_named_and_fresh_bytecode_is_no_difference() {
    let lab = Lab::new().with_file("main.py", "import cfg; print('k', cfg.K)");
    let stale = "for k in 1 2; do echo K = $k > cfg.py; touch -d 2020-01-01 cfg.py; python3 main.py; done";
    let found = explain(&lab, [stale, "rm -r __pycache__"], "-- python3 main.py");
    let cause = found.0["causes"][0]["components"][0].as_str().unwrap();
    assert!(cause.starts_with("file:__pycache__/cfg.") && found.0["causes"][1].is_null(), "{:#}", found.0);
    assert!(lab.evarc(&["diff", "a", "b"]).stdout.contains(cause));
    lab.sh("rm -r __pycache__; for name in c d; do evarc record --name $name -- python3 main.py; done; evarc diff c d");
}

#[test]
fn the_reader_may_have_a_folder_on_the_path_that_the_author_lacked() {
    let lab = Lab::new().with_file("in", "1");
    lab.sh("PATH=~/tools/bin:$PATH; evarc record -- sh -c 'cat in'; mkdir -p ~/tools/bin; evarc replay latest --host");
}

#[test]
fn whole_numbers_keep_their_digits() {
    let lab = Lab::new();
    let found = explain(&lab, ["export N=4995872", "export N=4995901"], r"--metric 'size=(\d+)' -- sh -c 'echo $N'");
    assert_eq!(crate::lab::named(&found.0["outcomes"], "size")["detail"], "4995872 -> 4995901");
}
