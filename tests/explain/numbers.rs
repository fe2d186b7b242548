//! Quantities, values, slowdowns and differences in the scoring.

use crate::explain;
use crate::lab::Lab;

#[test]
fn a_slowdown() {
    // Load slows every step alike, so the ratio stays large on any machine.
    let lab = Lab::new().with_file("run", "for step in $(seq $STEPS); do sleep 0.01; done");
    let explained = explain(&lab, ["export STEPS=1", "export STEPS=25"], "-n 3 -- sh run");
    assert!(explained.proves("time", &["env:STEPS"]).number("env:STEPS", "factor") > 1.5);
}

#[test]
fn a_quantity_that_varies() {
    let script = "echo score $((BASE + $(od -An -N1 -tu1 /dev/urandom)))";
    let lab = Lab::new().with_file("run", script);
    let explained = explain(&lab, ["export BASE=1000", "export BASE=3000"], r"-n 3 --metric 'score=(\d+)' -- sh run");
    explained.proves("score", &["env:BASE"]).proves("stdout", &["entropy", "env:BASE"]);
}

fn spec(run: &str, constants: &str, formula: &str) -> String {
    format!(
        "cat > evarc.toml <<'END'\n[requirements]\ntrials = 2\n[subjects]\ngcc = {{ run = '{run}' }}\n\
         [quantities]\nmeasured = {{ match = '(\\d+)' }}\n[constants]\n{constants}\n[values]\nscore = '{formula}'\nEND"
    )
}

/// SPEC CPU2017 on one Xeon Gold 5120T, from Zhan et al., "Evaluatology": speed score 4.8, rate score 105.
#[test]
fn the_two_scores_of_gcc_differ_by_copies_reference_time_and_measured_time() {
    let formula = "copies * reference / measured(gcc)";
    let speed = format!("echo 823 > seconds; {}", spec("cat seconds", "copies = 1\nreference = 3950", formula));
    let rate = format!("echo 758 > seconds; {}", spec("cat seconds", "copies = 56\nreference = 1421", formula));
    let explained = explain(&Lab::new(), [&speed, &rate], "--spec evarc.toml");
    let causes = ["const:copies", "const:reference", "file:seconds"];
    explained.proves("score", &causes);
    let of_score = |field: &str, name: &str| {
        let cause = explained.causes("score", "proven").into_iter().find(|cause| cause["components"][0] == name);
        cause.unwrap()[field].as_f64().unwrap()
    };
    let factors = causes.map(|name| of_score("factor", name));
    assert_eq!(factors.map(|factor| (factor * 100.0).round()), [5600.0, 36.0, 109.0]);
    assert_eq!((factors.iter().product::<f64>() * 10.0).round(), 219.0);
    assert!((causes.map(|name| of_score("share", name)).iter().sum::<f64>() - 1.0).abs() < 1e-9);
}

#[test]
fn a_changed_formula_is_found_without_a_run() {
    let [a, b] = ["measured(gcc)", "k * measured(gcc)"].map(|formula| spec("echo 5", "k = 2", formula));
    let lab = Lab::new();
    crate::record_pair(&lab, [&a, &b], "--spec evarc.toml");
    let explained = crate::Explained(lab.json(&["explain", "a", "b", "--outcome", "score"]));
    assert_eq!(explained.proves("score", &["value:score"]).0["runs"], 0);
}

#[test]
fn the_command_line_of_a_subject() {
    let [a, b] = ["echo 5", "echo 6"].map(|run| spec(run, "k = 2", "k * measured(gcc)"));
    explain(&Lab::new(), [&a, &b], "--spec evarc.toml")
        .proves("score", &["subject:gcc"])
        .proves("stdout(gcc)", &["subject:gcc"]);
}
