//! Evaluations that are stated in evarc.toml.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};

use crate::lab::{Done, Lab, needs, strings};
use crate::{Evaluating, all, named};

const COUNTING: &str = r#"
name = "counting"
problem = "Count things"
prepare = "mkdir -p made && seq $(cat length) > made/numbers"
requirements.trials = 2
instances = { made.input = "made/numbers", given.input = "it's given" }
subjects.lines = { algorithm = "newlines", run = "awk '{print $1}' {input} | wc -l" }
subjects.bytes.run = "echo $(($(wc -c < {input}) * {times}))"
factors.times = [1, 2]
quantities.total = { match = '(\d+)', unit = "B" }
constants.price = 2
values.ratio = "sum(total(bytes)) / sum(total(lines))"
claims.more_bytes = "ratio > 1"
layers."file:length" = "problem"
"#;

fn counting() -> (Lab, Done) {
    let lab = Lab::new().with_file("length", "9\n").with_file("it's given", "abcde\n");
    let done = lab.try_spec(COUNTING).succeeded();
    (lab, done)
}

#[test]
fn a_matrix_is_measured_shown_and_replayed_from_its_file_alone() {
    let (lab, done) = counting();
    assert!(done.stdout.starts_with("subject  instance"), "the cells' output is not passed on: {}", done.stdout);
    assert_eq!(lab.samples("total(bytes, made, times=2)"), all(&[36.0; 2]));
    let shown = lab.show();
    assert_eq!((&named(&shown["values"], "ratio")["value"], &shown["claims"][0]["holds"]), (&2.4.into(), &true.into()));
    let layers =
        [("problem", "problem"), ("algorithm", "algorithm"), ("value:ratio", "value"), ("const:price", "value")];
    for (component, layer) in layers.into_iter().chain([("file:length", "problem"), ("file:made/numbers", "instance")])
    {
        assert_eq!(named(&shown["components"], component)["layer"], layer);
    }
    let text = lab.evarc(&["show", "counting"]).succeeded().stdout;
    assert!(text.contains("36 B") && text.contains("total: lines (3.000 B), then bytes ("), "{text}");
    assert_eq!(lab.json(&["score", "counting", "total(lines, made) * price"])["value"], 18.0);
    lab.evarc(&["score", "counting", "total(lines, made) + time(lines, made)"]).refused(2, "^");

    let replay = lab.replay_of(&lab.keep_only_the_bundle(), &[]);
    assert_eq!(replay.outcome("claim:more_bytes")["verdict"], "reproduced");
    assert_eq!(replay.outcome("stdout(lines, given)")["verdict"], "identical");
    assert_eq!(replay.0["equivalence"], "eec");
}

#[test]
fn a_change_reaches_the_trials_through_prepare() {
    let lab = Lab::new().with_file("length", "9\n").with_file("other", "5\n");
    let spec = r#"prepare = "seq $(cat length) > numbers; od -An -N4 -tu4 /dev/urandom > chance"
        requirements.trials = 1
        subjects = { count.run = "wc -l < numbers", draw.run = "cat chance" }
        quantities.n.match = '(\d+)'"#;
    lab.try_spec(spec).succeeded();
    let replay = lab.replay(&["--with", "length=other"]);
    assert_eq!(replay.is("diverged").outcome("n(count)")["replayed"], 5.0);
    assert_eq!(replay.notes("such as chance").outcome("n(draw)")["verdict"], "reproduced");
}

#[test]
fn a_cell_never_meets_what_another_left_behind() {
    let lab = Lab::new();
    let spec = r#"requirements.trials = 1
        subjects = { a.run = "echo a >> log; wc -l < log", b.run = "echo b >> log; ls | wc -l; wc -l < log" }
        quantities.n.match = '(\d+)'"#;
    lab.try_spec(spec).succeeded();
    assert_eq!(lab.samples("n(b)"), all(&[1.0]));
    lab.replay(&[]).is("reproduced");
}

#[test]
fn a_cell_that_needs_what_another_made_is_told_why_its_trials_fail() {
    let spec = "requirements.trials = 1\nsubjects = { pack.run = 'echo x > packed', unpack.run = 'cat packed' }";
    let done = Lab::new().try_spec(spec).succeeded();
    assert!(done.stderr.contains("packed: No such file") && done.stderr.contains("what `prepare` made"), "{done:?}");
}

#[test]
fn trials_in_place_run_once_each_and_their_files_are_kept() {
    let lab = Lab::new().with_file("1", "a\n").with_file("2", "b\n");
    lab.write("evarc.toml", "requirements.trials = 2\nsubjects.a.run = 'cat {trial} >> log'");
    lab.evarc(&["record", "--in-place"]).succeeded();
    assert_eq!(lab.read("log"), "a\na\nb\n");
    assert!(lab.components().contains(&"file:2".into()));
}

#[test]
fn a_slow_cell_whose_timing_no_formula_uses_is_not_run_twice() {
    let lab = Lab::new();
    let spec =
        "requirements.trials = 1\nsubjects.a.run = 'sleep 2; echo 7'\nquantities.n.match = '(\\d+)'\nvalues.v = 'n'";
    lab.try_spec(spec).succeeded();
    assert!(lab.warnings().contains("under the tracer"), "{}", lab.warnings());
    assert_eq!(lab.replay(&[]).is("reproduced").0["runs"], 1);
}

#[test]
fn files_that_only_later_trials_read_end_up_in_the_bundle() {
    let lab = Lab::new().with_file("seeds/1", "a").with_file("seeds/2", "bb").with_file("seeds/3", "ccc");
    let spec = r#"requirements.trials = 3
        subjects.a.run = "cat seeds/{trial} 2>/dev/null | wc -c"
        quantities.n.match = '(\d+)'"#;
    lab.try_spec(spec).succeeded();
    assert_eq!(lab.samples("n(a)"), all(&[1.0, 2.0, 3.0]));
    assert_eq!(lab.replay_of(&lab.keep_only_the_bundle(), &[]).outcome("n(a)")["verdict"], "reproduced");
}

#[test]
fn quantities_come_from_files_that_the_trial_wrote_and_never_from_old_ones() {
    let lab = Lab::new();
    let spec = r#"requirements.trials = 2
        subjects.a.run = """echo '{"test": {"score": {trial}}}' > r.json; printf 'step,wait\n1,5\n2,250\n' > r.csv"""
        quantities.score = { file = "r.json", json = "test.score" }
        quantities.wait = { file = "r.csv", column = "wait", unit = "ms" }"#;
    lab.try_spec(spec).succeeded();
    assert_eq!((lab.samples("score(a)"), lab.samples("wait(a)")), (all(&[1.0, 2.0]), all(&[0.25; 2])));
    let stale = "subjects.a.run = 'cat r.json'\nquantities.score = { file = 'r.json', json = 'test.score' }";
    lab.try_spec(stale).refused(125, "the run did not write r.json");
}

#[test]
fn failed_and_timed_out_trials_are_kept_with_their_cause() {
    let lab = Lab::new();
    let spec = r#"requirements.trials = 2
        subjects.flaky.run = "[ {trial} = 1 ]"
        subjects.absent.run = ["no-such-program"]
        claims.quick = "time(flaky) < 100 s""#;
    lab.try_spec(spec).succeeded();
    assert!(matches!(lab.samples("time(flaky)")[..], [Some(_), None]));
    assert!(
        lab.warnings().contains("trial 2 of flaky: exit 1") && lab.warnings().contains("no-such-program cannot be")
    );
    assert!(lab.show()["claims"][0]["holds"].is_null());
    let done = lab.try_spec("requirements = { trials = 1, timeout = 0.2 }\nsubjects.stuck.run = 'sleep 600'");
    assert!(done.code() == 1 && done.stdout.contains("timed out after 200ms"), "{done:?}");
}

#[test]
fn a_server_is_started_for_each_trial_and_is_no_part_of_its_figures() {
    needs("python3", "python3");
    let server = "import socket\nheld = b'x' * 100_000_000\ns = socket.create_server(('127.0.0.1', 0))\n\
        print(s.getsockname()[1], file=open('port', 'w'), flush=True)\n\
        for n in range(1, 99): s.accept()[0].sendall(b'%d\\n' % n)";
    let lab = Lab::new().with_file("server.py", server);
    let spec = r#"requirements.trials = 2
        quantities.visitor.match = '(\d+)'
        ignore.files = ["port"]
        [subjects.a]
        serve = "python3 server.py"
        ready = "[ -s port ]"
        run = ["bash", "-c", "head -n 1 < /dev/tcp/127.0.0.1/$(< port)"]"#;
    lab.try_spec(spec).succeeded();
    assert_eq!((lab.samples("visitor(a)"), lab.gaps(), lab.warnings()), (all(&[1.0; 2]), vec![], "[]".into()));
    assert!(lab.samples("memory(a)")[0].unwrap() < 50e6);
    assert_eq!(lab.replay(&["--budget", "0.01"]).outcome("visitor(a)")["verdict"], "reproduced");
    let broken = "subjects.a = { serve = 'echo port taken; exit 3', ready = 'false', run = 'true' }";
    lab.try_spec(broken).refused(125, "the server ended with exit 3: port taken");
}

#[test]
fn automatic_trials_end_when_the_claims_are_settled_or_the_budget_is_spent() {
    let lab = Lab::new();
    let spec = "subjects.a.run = 'echo 1{trial}'\nquantities.n.match = '(\\d+)'\nclaims.big = 'n > 2'\n";
    lab.try_spec(&format!("{spec}requirements.trials = 'auto'")).succeeded();
    assert_eq!(lab.samples("n(a)").len(), 5);
    let done = lab.try_spec(&format!("{spec}requirements = {{ trials = 1000, budget = 0.01 }}")).succeeded();
    assert!(done.stderr.contains("the budget ran out after round 1"), "{done:?}");
}

#[test]
fn an_interrupt_keeps_the_trials_that_had_finished() {
    let spec = "subjects.a.run = 'echo >> log; if [ $(wc -l < log) = 4 ]; then touch started; sleep 600; fi'";
    let lab = Lab::new().with_file("evarc.toml", spec);
    let child = lab
        .command("evarc")
        .args(["record", "--in-place"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    lab.wait_for("started");
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert_eq!(Done::of(child.wait_with_output().unwrap()).status.signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(lab.samples("time(a)").iter().flatten().count(), 2);
}

#[test]
fn mistakes_are_reported_before_anything_runs() {
    let lab = Lab::new();
    lab.evarc(&["record"]).refused(125, "evarc init");
    lab.try_spec("prepare = 'touch ran'\nsubjects.gzip.run = 'true'\nvalues.v = 'time(gzp)'")
        .refused(125, "evarc.toml:3");
    assert!(!lab.path("ran").exists());
    lab.try_spec("prepare = 'echo no corpus >&2; false'\nsubjects.a.run = 'true'").refused(125, "| no corpus");
}

#[test]
fn a_secret_in_a_run_line_is_withheld() {
    let (lab, secret) = (Lab::new(), "made-up-Zq81LmTr5520xy");
    lab.try_spec(&format!("requirements.trials = 1\nsubjects.a.run = 'echo https://me:{secret}@example.org'"))
        .succeeded();
    let shown = lab.show();
    assert!(!shown.to_string().contains(secret) && shown["withheld"].to_string().contains("subject:a"), "{shown:#}");
}

#[test]
fn the_starter_runs_as_it_is_and_is_never_overwritten() {
    let lab = Lab::new();
    lab.evarc(&["init"]).succeeded();
    lab.evarc(&["init"]).refused(2, "exists already");
    lab.evarc(&["record", "-n", "2"]).succeeded();
    assert_eq!(strings(&lab.show()["values"], "name"), ["speedup"]);
    assert_eq!(lab.show()["claims"][0]["holds"], true);
}
