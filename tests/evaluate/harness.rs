//! `record --read`: the measurements are those that the command wrote.

use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::lab::{Lab, Replay, needs, strings};
use crate::{Evaluating, all, named};

/// The share of `labels` that each model guesses.
const SCORER: &str = r#"echo model,accuracy > out.csv
for guess in a b; do awk -v g=$guess '$1 == g { n++ } END { print "always-" g "," n / NR }' labels; done >> out.csv"#;

fn scoring() -> Lab {
    Lab::new().with_file("labels", "a\na\na\nb\n").with_file("other", "a\nb\nb\nb\n")
}

#[track_caller]
fn assert_proves(report: &Value, outcome: &str, component: &str) {
    let is_it = |cause: &Value| {
        cause["outcome"] == outcome && cause["components"] == json!([component]) && cause["evidence"] == "proven"
    };
    assert!(report["causes"].as_array().unwrap().iter().any(is_it), "{report:#}");
}

#[track_caller]
fn assert_verdict(replay: &Replay, outcome: &str, verdict: &str) {
    assert_eq!(replay.outcome(outcome)["verdict"], verdict, "{:#}", replay.0);
}

fn numbers(file: &str, pointer: &str) -> Vec<Option<f64>> {
    let file: Value = serde_json::from_str(file).unwrap();
    file.pointer(pointer).unwrap().as_array().unwrap().iter().map(Value::as_f64).collect()
}

#[test]
fn a_table_is_reproduced_and_its_change_is_traced_to_the_input() {
    let lab = scoring();
    lab.try_trials(&["--read", "out.csv"], SCORER).succeeded();
    assert_eq!(strings(&lab.show()["measurements"], "name"), ["accuracy(always-a)", "accuracy(always-b)"]);
    assert_eq!(lab.samples("accuracy(always-a)"), all(&[0.75]));
    let changed = lab.replay(&["--with", "labels=other", "--env", "IDLE=1"]);
    assert_eq!(changed.is("diverged").outcome("accuracy(always-a)")["replayed"], 0.25);
    assert_proves(&changed.0, "accuracy(always-a)", "file:labels");
    assert_verdict(
        lab.replay_of(&lab.keep_only_the_bundle(), &[]).is("reproduced"),
        "accuracy(always-b)",
        "reproduced",
    );
}

#[test]
fn two_recordings_are_explained_although_they_name_their_results_differently() {
    let lab = scoring().with_file("score", SCORER.replace("out.csv", "$1"));
    lab.sh("evarc record --name a --read a.csv -- sh score a.csv; cp other labels
        evarc record --name b --read b.csv -- sh score b.csv");
    assert_proves(&lab.json(&["explain", "a", "b"]), "accuracy(always-b)", "file:labels");
    let compared = lab.json(&["compare", "a", "b", "--subject", "file:labels", "--control"]);
    let outcome = named(&compared["outcomes"], "accuracy(always-b)");
    assert_eq!((&outcome["verdict"], &outcome["ratio"]), (&json!("better"), &json!(3.0)), "{compared:#}");
}

#[test]
fn a_small_change_in_rows_for_several_seeds_is_not_taken_for_noise() {
    let lab = Lab::new().with_file("last", "0.93").with_file("other", "0.929");
    let line = r"printf 'model,seed,accuracy\nm,1,0.71\nm,2,0.82\nm,3,%s\n' $(cat last) > out.csv";
    lab.try_trials(&["--read", "out.csv"], line).succeeded();
    assert_eq!(lab.samples("accuracy"), all(&[0.71, 0.82, 0.93]));
    for flags in [&[][..], &["-n", "3"], &["--env", "IDLE=1"]] {
        assert_verdict(&lab.replay(flags), "accuracy", "reproduced");
    }
    assert_proves(&lab.replay(&["--with", "last=other"]).is("diverged").0, "accuracy", "file:last");
    assert_eq!(lab.json(&["sensitivity", "latest"])["unlike_recording"], json!([]));
}

#[test]
fn of_several_runs_each_is_one_trial() {
    let line = r"echo x >> log; printf 'tool,size\nz,%s\nz,10\n' $(wc -l < log) > out.csv; echo loss 0.5";
    for (place, means) in [(&[][..], [5.5, 5.5]), (&["--in-place"], [6.0, 6.5])] {
        let lab = Lab::new();
        let flags = ["--read", "out.csv", "-n", "2", "--metric", r"loss=loss (\S+)"];
        lab.try_trials(&[&flags, place].concat(), line).succeeded();
        assert_eq!((lab.samples("size(z)"), lab.samples("loss(command)")), (all(&means), all(&[0.5; 2])));
        let measurements = &lab.show()["measurements"];
        assert_eq!(lab.show()["rankings"], json!([]), "the command is no rival of what it measures");
        assert_eq!(measurements.as_array().unwrap().len(), 2);
        assert_eq!(named(measurements, "size(z)")["iterations"][1], json!([2.0 * means[1] - 10.0, 10.0]));
    }
}

#[test]
fn a_replay_reads_the_table_as_the_flags_said_and_names_rows_that_come_and_go() {
    let table = "tool;threads;size\nz;1;1,250\nz;2;1,500\n";
    let lab = Lab::new().with_file("in", table).with_file("other", table.replace("z;2", "z;4"));
    let flags = ["--read", "out[1].csv", "--factor-column", "threads", "--decimal", "comma"];
    lab.try_trials(&flags, "cp in 'out[1].csv'").succeeded();
    assert_eq!(lab.samples("size(z, threads=2)"), all(&[1.5]));
    lab.replay(&[]).is("reproduced");
    let changed = lab.replay(&["--with", "in=other"]);
    changed.is("diverged").notes("also holds (z, threads=4)");
    assert_verdict(&changed, "size(z)", "reproduced");
    assert_verdict(&changed, "file:out[1].csv", "unjudged");
    assert!(changed.outcome("size(z, threads=2)")["detail"].to_string().contains("it is not in out[1].csv"));
    assert_proves(&changed.0, "size(z, threads=2)", "file:in");
}

#[test]
fn results_that_are_missing_old_or_unreadable_are_an_error_and_the_run_is_kept() {
    let lab = Lab::new().with_file("old.csv", "model,accuracy\nm,0.5\n");
    let cases = [
        ("out.csv", "cp old.csv output.csv", "did not write out.csv", "it did write output.csv"),
        ("old.csv", "cat old.csv", "did not write old.csv", "earlier run"),
        ("out.json", r#"echo '{"results": [' > out.json"#, "cannot read results from out.json", "hyperfine"),
    ];
    for (file, line, cause, hint) in cases {
        let done = lab.try_trials(&["--read", file, "-n", "2"], line);
        [cause, hint].iter().for_each(|text| done.refused(125, text));
        assert_eq!((&lab.show()["command"][2], &lab.show()["measurements"]), (&json!(line), &json!([])));
    }
    lab.try_trials(&["--read", "out.csv"], "exit 7").refused(7, "did not write out.csv");
    lab.evarc(&["record", "--read", "out.csv"]).refused(125, "--read needs a command");
    lab.try_trials(&["--decimal", "comma"], "touch ran").refused(125, "need --read");
    assert!(!lab.path("ran").exists());

    // The same content, written anew, is this run's. What it only adds to is not.
    lab.try_trials(&["--read", "output.csv"], "cp old.csv output.csv").succeeded();
    lab.replay(&[]).is("reproduced");
    assert!(!lab.warnings().contains("added to"));
    lab.try_trials(&["--read", "old.csv"], "echo n,0.6 >> old.csv").succeeded();
    assert!(lab.warnings().contains("the run added to old.csv"));
}

#[test]
fn a_replay_that_writes_no_results_does_not_pass_on_the_old_ones() {
    let lab = scoring();
    let line = format!("test -z \"$SKIP\" || exit 0\n{SCORER}");
    lab.try_trials(&["--read", "out.csv"], &line).succeeded();
    lab.try_trials(&["--read", "out.csv"], &line).succeeded();
    let replay = lab.replay(&["--env", "SKIP=1"]);
    assert!(replay.is("diverged").outcome("accuracy(always-a)")["detail"].to_string().contains("did not write"));
}

#[test]
fn a_secret_in_the_name_of_a_row_is_withheld() {
    let lab = Lab::new().with_env("API_TOKEN", "Zq81xVb2Lm97Kd03");
    let line = r"printf 'model,accuracy\nurl/%s,0.5\nlocal,0.7\n' $API_TOKEN > out.csv";
    let done = lab.try_trials(&["--read", "out.csv", "-n", "2"], line).succeeded();
    let shown = lab.show();
    assert!(!format!("{shown}{}", done.stderr).contains("Zq81xVb2"));
    assert_eq!(shown["measurements"][0]["samples"], json!([0.5, 0.5]));
    lab.replay(&["--env", "API_TOKEN=Hh55pQr8Tt21Ww64"]).is("reproduced");
}

#[test]
fn a_folder_of_criterions_holds_only_what_this_run_wrote() {
    let lab = Lab::new().with_file("sample", r#"{"iters": [1, 2], "times": [1000, 4000]}"#);
    lab.sh("mkdir -p out/gone/new; cp sample out/gone/new/sample.json");
    for place in [&[][..], &["--in-place"]] {
        let line = "mkdir -p out/sort/new; cp sample out/sort/new/sample.json";
        lab.try_trials(&[&["--read", "out", "-n", "2"], place].concat(), line).succeeded();
        assert_eq!(strings(&lab.show()["measurements"], "instance"), ["sort"]);
        assert!(lab.samples("time(criterion, sort)").iter().all(|it| (it.unwrap() - 1.5e-6).abs() < 1e-12));
    }
}

#[test]
fn the_tracer_can_account_for_a_faster_replay_but_not_for_a_slower_one() {
    for (traced, untraced, verdict) in [(100, 100, "reproduced"), (900, 100, "inconclusive"), (100, 90000, "diverged")]
    {
        let lab = Lab::new();
        let line = format!(
            "grep -q 'TracerPid:.0$' /proc/self/status && t={untraced} || t={traced}
            (echo tool,time_ms; for i in 1 2 3 4 5; do echo z,$t.$i; done) > out.csv"
        );
        lab.try_trials(&["--read", "out.csv"], &line).succeeded();
        assert_verdict(&lab.replay(&["--no-explain"]), "time", verdict);
    }
}

#[test]
fn hyperfine_gives_its_runs_and_a_slowdown_is_traced_to_its_variable() {
    needs("hyperfine", "hyperfine");
    // Load slows every step alike, so the ratio stays large on any machine.
    let lab = Lab::new().with_env("STEPS", "1").with_file("pause", "for step in $(seq $STEPS); do sleep 0.01; done");
    lab.sh("evarc record --read out.json -- hyperfine -N -r 2 --export-json out.json 'sh pause'");
    assert_eq!(lab.samples("time"), numbers(&lab.read("out.json"), "/results/0/times"));
    let slowed = lab.replay(&["--env", "STEPS=25", "--no-explain"]);
    assert_verdict(slowed.is("diverged"), "stdout", "unjudged");
    assert!(slowed.outcome("time")["control"].is_number());
    // The replay's own search has a minute, which a busy machine may use up.
    assert_proves(&lab.json(&["explain", "latest", slowed.0["replay"].as_str().unwrap()]), "time", "env:STEPS");
}

#[test]
fn pytest_benchmark_in_one_process_confirms_no_time_and_says_so() {
    needs("pytest-3", "python3-pytest-benchmark");
    let test = "def test_sum(benchmark):\n    benchmark.pedantic(sum, (range(999),), rounds=5)\n";
    let lab = Lab::new().with_file("test_it.py", test);
    lab.sh("evarc record --read out.json -- pytest-3 -q --benchmark-json out.json");
    let name = "time(pytest-benchmark, test_sum)";
    assert_eq!(lab.samples(name), numbers(&lab.read("out.json"), "/benchmarks/0/stats/data"));
    assert_verdict(lab.replay(&[]).is("consistent").notes("no figure of out.json is confirmed"), name, "unjudged");
}

#[test]
fn go_is_read_from_stdout_whatever_the_number_of_cpus() {
    needs("go", "golang-go");
    let test = r#"package it
        import "testing"
        var kept []byte
        func BenchmarkMake(b *testing.B) { for i := 0; i < b.N; i++ { kept = make([]byte, 64) } }"#;
    let lab = Lab::new().with_file("go.mod", "module it\n").with_file("it_test.go", test).with_env("GOMAXPROCS", "2");
    lab.sh("CGO_ENABLED=0 GOPROXY=off go test -vet=off -c
        evarc record --read out.txt -- ./it.test -test.bench . -test.benchtime 5000x -test.benchmem > out.txt");
    assert_eq!(lab.samples("allocations(go, BenchmarkMake-2)"), all(&[1.0]));
    let replay = lab.replay(&["--env", "GOMAXPROCS=3", "-n", "1"]);
    assert_verdict(&replay, "allocations(go, BenchmarkMake-2)", "reproduced");
}

#[test]
fn an_interrupted_recording_keeps_its_runs_and_goes_on() {
    let lab = Lab::new();
    // The third trial waits to be interrupted.
    let line = r"echo x >> ../log; n=$(wc -l < ../log); if [ $n = 4 ]; then touch ready; sleep 100; fi
        printf 'tool,size\nz,%s\nz,0\n' $n > out.csv";
    let flags = ["--read", "out.csv", "-n", "3", "--in-place"];
    let mut command = lab.command("evarc");
    command.arg("record").args(flags).args(["--", "sh", "-c", line]).stderr(Stdio::null());
    let mut recording = command.spawn().unwrap();
    lab.wait_for("ready");
    kill_process(Pid::from_child(&recording), Signal::TERM).unwrap();
    recording.wait().unwrap();
    assert_eq!(lab.samples("size"), all(&[1.0, 1.5]));
    lab.try_trials(&[&flags[..], &["--resume"]].concat(), line).succeeded();
    let samples = lab.samples("size");
    assert_eq!((&samples[..2], samples.len()), (&all(&[1.0, 1.5])[..], 3));
}
