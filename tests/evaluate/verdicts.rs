//! What a replay makes of quantities, values and claims.

use crate::lab::Lab;

/// Gives the trials' own timings a margin that no load on the machine reaches.
const CALM: &str =
    "quantities = { time.absolute_tolerance = 99, cpu_time.absolute_tolerance = 99, memory.absolute_tolerance = 1e12";

#[test]
fn a_number_within_its_tolerance_does_not_fail_as_text() {
    let lab = Lab::new().with_env("SCORE", "0.930").with_env("WORD", "done");
    let line = r#"echo score $SCORE $WORD; echo "{\"s\": $SCORE}" > r.json; printf 'a,s\nx,%s\n' $SCORE > r.csv"#;
    let sources =
        [r"p = { match = 'score (\S+)'", "j = { file = 'r.json', json = 's'", "c = { file = 'r.csv', column = 's'"];
    let quantities = sources.map(|source| format!("{source}, tolerance = 0.01 }}")).join(", ");
    let spec = format!("requirements.trials = 1\nsubjects.a.run = '''{line}'''\n{CALM}, {quantities} }}");
    lab.try_spec(&spec).succeeded();
    let replay = lab.replay(&["--env", "SCORE=0.931"]);
    assert_eq!(replay.is("reproduced").outcome("file:r.csv(a)")["verdict"], "reproduced");
    let replay = lab.replay(&["--env", "SCORE=0.931", "--env", "WORD=failed"]);
    assert_eq!(replay.is("diverged").outcome("stdout(a)")["verdict"], "diverged");
    assert_eq!(lab.replay(&["--env", "SCORE=0.89"]).is("diverged").outcome("j(a)")["verdict"], "diverged");
}

#[test]
fn a_changed_world_is_paired_with_the_recorded_one_and_can_overturn_a_claim() {
    let lab = Lab::new().with_env("BASE", "100");
    let spec = format!(
        r#"requirements.trials = 5
        subjects.a.run = 'echo $((BASE + {{trial}}))'
        {CALM}, latency = {{ match = '(\d+)', unit = "ms" }} }}
        claims.quick = "latency < 150""#
    );
    lab.try_spec(&spec).succeeded();
    let replay = lab.replay(&["--env", "BASE=170"]);
    let latency = replay.is("diverged").outcome("latency(a)");
    assert!((latency["control"].as_f64().unwrap() - 0.103).abs() < 1e-9 && latency["interval"][0].as_f64() > Some(1.6));
    assert_eq!((&replay.outcome("claim:quick")["replayed"], &replay.0["equivalence"]), (&false.into(), &"leec".into()));
}

#[test]
fn a_replay_that_runs_out_of_budget_says_how_many_trials_would_settle_it() {
    let lab = Lab::new();
    let spec = format!(
        "requirements.trials = 3\nsubjects.a.run = 'echo 10{{trial}}'
        {CALM}, n.match = '(\\d+)' }}\nclaims.big = 'n > 9'"
    );
    lab.try_spec(&spec).succeeded();
    lab.replay(&["--budget", "0.01"]).is("inconclusive").notes("the budget ran out after round 1; about 1 more");
    lab.replay(&[]).is("reproduced");
}

#[test]
fn absolute_times_from_other_hardware_are_incomparable_and_claims_are_still_judged() {
    let lab = Lab::new();
    lab.write("evarc.toml", "requirements.trials = 3\nsubjects.a.run = 'true'\nclaims.ends = 'time < 1 h'");
    lab.sh("evarc record");
    let first_cpu = "$(grep Cpus_allowed_list /proc/self/status | grep -o '[0-9]*' | head -n 1)";
    let replay = crate::lab::Replay(lab.sh(&format!("taskset -c {first_cpu} evarc replay latest --json")).json());
    let has_fewer_cpus = replay.0["differences"].to_string().contains("cpu:count");
    assert_eq!(replay.outcome("time(a)")["verdict"] == "incomparable", has_fewer_cpus);
    assert_eq!(replay.is("reproduced").outcome("claim:ends")["verdict"], "reproduced");
}

#[test]
fn a_matrix_replays_on_this_machines_software() {
    let lab = Lab::new().with_file("data", "b\na\n");
    let spec = "prepare = 'sort data > sorted'\nrequirements.trials = 1
        subjects = { a.run = 'head -n 1 sorted', b.run = 'tac data' }";
    lab.try_spec(spec).succeeded();
    let replay = lab.replay(&["--host"]);
    assert_eq!(replay.is("identical").outcome("stdout(b)")["verdict"], "identical");
    lab.replay_of(replay.0["replay"].as_str().unwrap(), &[]).is("identical");
}
