//! Another command line, another evaluation, and files that the run never reads.

use serde_json::json;

use crate::Explained;
use crate::lab::Lab;

const SPEC: &str = r#"
requirements.trials = 2
instances = { small.n = 2, large.n = 30 }
subjects.ours.run = "echo score $(({n} * {gain}))"
factors.gain = [3, 5]
quantities.score = { match = 'score (\d+)' }
constants.bar = 10
values.margin = "sum(score(ours)) / bar"
claims.good = "margin > 1"
"#;

fn edited(lab: &Lab, from: &str, to: &str) -> crate::lab::Replay {
    lab.write("mine.toml", SPEC.replace(from, to));
    lab.replay(&["--with", "evarc.toml=mine.toml"])
}

#[test]
fn another_command_line_is_judged_and_explained() {
    let lab = Lab::new().with_file("train.sh", "echo loss $(($2 * 2))");
    lab.sh("evarc record -- sh train.sh --lr 4");
    let replay = lab.replay(&["--timeout", "1m", "--env", "IDLE=1", "--", "sh", "train.sh", "--lr", "5"]);
    assert_eq!(replay.is("diverged").outcome("stdout")["detail"], "line 1: loss 8 -> 10");
    assert_eq!(
        replay.0["next"]["agree"].as_array().unwrap()[3..],
        json!(["--env", "IDLE=1", "--timeout", "60s"]).as_array().unwrap()[..]
    );
    Explained(replay.0).proves("stdout", &["arg:3"]);
    lab.replay(&["--", "sh", "train.sh", "--rate", "4"]).is("identical");
}

#[test]
fn an_edited_evaluation_is_judged_and_explained() {
    let lab = Lab::new();
    lab.try_spec(SPEC).succeeded();
    lab.evarc(&["replay", "latest", "--", "true"]).refused(2, "--with evarc.toml=FILE");
    for (from, to, outcome, cause) in [
        ("* {gain}", "+ {gain}", "score(ours, small)", "subject:ours"),
        ("n = 30", "n = 31", "score(ours, large)", "instance:large"),
        ("[3, 5]", "[4, 5]", "score(ours, small)", "factor:gain"),
        ("bar = 10", "bar = 1000", "margin", "const:bar"),
    ] {
        let replay = edited(&lab, from, to);
        assert_eq!(replay.is("diverged").outcome(outcome)["verdict"], "diverged");
        assert_eq!(replay.0["next"]["agree"].as_array().map(Vec::len), Some(3), "{:#}", replay.0);
        Explained(replay.0).proves(outcome, &[cause]);
    }
    let wider = edited(&lab, "[3, 5]", "[3, 7]");
    wider.is("consistent").notes("nothing to compare these cells with: ours, small, gain=7");
    assert_eq!(wider.outcome("score(ours, large, gain=7)")["replayed"], 210.0);
}

#[test]
fn checkout_gives_the_evaluation_and_names_results_by_cell() {
    let lab = Lab::new();
    lab.try_spec(SPEC).succeeded();
    lab.sh("rm evarc.toml; evarc checkout latest out");
    assert_eq!(lab.read("out/evarc-outputs/ours-large-gain=5/stdout"), "score 150\n");
    let replay = lab.replay(&["--with", "evarc.toml=out/evarc.toml"]);
    assert_eq!(replay.is("reproduced").0["differences"], json!([]));
}

#[test]
fn a_file_that_is_supplied_and_never_read_is_no_pass() {
    let lab = Lab::new().with_file("a.csv", "1\n").with_file("b.csv", "1\n").with_file("c.csv", "2\n");
    lab.record("test -e c.csv; cat ${F:-a.csv}");
    lab.replay(&["--with", "a.cvs=c.csv"]).is("inconclusive").notes("did you mean a.csv?");
    lab.replay(&["--with", "c.csv=a.csv"]).is("inconclusive").notes("c.csv, which the run did not read");
    assert_eq!(lab.replay(&["--env", "F=b.csv", "--with", "b.csv=b.csv"]).is("identical").0["notes"], json!([]));
}
