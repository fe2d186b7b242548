//! Two bundles against each other.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::named;

/// `slow` multiplies its input by 3 and `fast` by 2, but `fast` was given a larger input and another setting.
fn confounded() -> Lab {
    let mut lab = Lab::new();
    for (name, factor, input) in [("slow", 3, 10), ("fast", 2, 100)] {
        lab.write("solve.sh", format!("echo cost $(($(cat input) * {factor}))"));
        lab.write("input", input.to_string());
        lab.clear_env();
        lab.set_env("MODE", name);
        lab.evarc(&["record", "--name", name, "-n", "2", "--metric", r"cost=cost (\d+)", "--", "sh", "solve.sh"])
            .succeeded();
    }
    lab
}

fn outcome(report: &Value, name: &str) -> (String, f64) {
    let outcome = named(&report["outcomes"], name);
    (outcome["verdict"].as_str().unwrap().into(), outcome["ratio"].as_f64().unwrap_or(f64::NAN))
}

#[test]
fn confounders_come_before_any_ratio_and_a_control_run_removes_them() {
    let lab = confounded();
    let args = ["compare", "slow", "fast", "--subject", "file:solve.sh"];
    let report = lab.json(&args);
    assert_eq!((&report["confounders"], &report["equivalence"]), (&json!(["file:input", "env:MODE"]), &json!("none")));
    assert_eq!(outcome(&report, "cost"), ("incomparable".into(), 200.0 / 30.0));
    let text = lab.evarc(&args).succeeded().stdout;
    assert!(text.rfind("confounder  ").unwrap() < text.find("ratio").unwrap(), "{text}");

    let report = lab.json(&[&args[..], &["--control", "--budget", "1"]].concat());
    assert_eq!((&report["confounders"], &report["equivalence"]), (&json!([]), &json!("eec")));
    assert_eq!(outcome(&report, "cost"), ("better".into(), 20.0 / 30.0));
    assert_eq!(lab.json(&["score", report["control"].as_str().unwrap(), "cost"])["value"], 20.0);
    lab.evarc(&["compare", "slow", "fast", "--subject", "file:slove.sh"]).refused(2, "did you mean `file:solve.sh`?");
    lab.evarc(&["compare", "slow", "fast", "--control"]).refused(2, "--subject");
}

#[test]
fn units_and_direction_are_respected_and_what_one_side_lacks_is_listed() {
    let lab = Lab::new();
    for (name, number, unit, extra) in
        [("a", 2_000_000, "kB/s", "subjects.extra.run = 'echo 1'"), ("b", 3000, "MB/s", "")]
    {
        let quantity = format!("quantities.rate = {{ match = '(\\d+)', unit = '{unit}' }}");
        lab.try_spec(&format!(
            "name = '{name}'\nrequirements.trials = 2\nsubjects.s.run = 'echo {number}'\n{extra}\n{quantity}"
        ))
        .succeeded();
    }
    let report = lab.json(&["compare", "a", "b", "--subject", "subject:*"]);
    assert_eq!((outcome(&report, "rate(s)"), &report["equivalence"]), (("better".into(), 1.5), &json!("eec")));
    assert!(report["only_in_a"].to_string().contains("rate(extra)"), "{report:#}");
}

#[test]
fn conditions_that_differ_in_a_declared_scale_are_leec_and_formulas_are_no_part_of_them() {
    let lab = Lab::new().with_file("small", "a").with_file("large", "aaaa");
    let instances = ["{ input = 'small', scale = 1 }", "{ input = 'large', scale = 4 }", "{ input = 'large' }"];
    for (name, instance, constant) in [("one", 0, 1), ("again", 0, 2), ("four", 1, 1), ("other", 2, 1)] {
        let rest = format!("instances.text = {}\nconstants.c = {constant}", instances[instance]);
        lab.try_spec(&format!("name = '{name}'\nrequirements.trials = 1\nsubjects.s.run = 'cat {{input}}'\n{rest}"))
            .succeeded();
    }
    let equivalence = |other| lab.json(&["compare", "one", other])["equivalence"].clone();
    assert_eq!(["again", "four", "other"].map(equivalence), ["eec", "leec", "none"]);
}

#[test]
fn a_control_run_builds_the_other_subject_again() {
    let lab = Lab::new();
    for (name, word, input) in [("a", "echo 1", "3"), ("b", "echo 2", "4")] {
        lab.write("source.sh", format!("{word}$(cat input)"));
        lab.write("input", input);
        let rest =
            "prepare = 'cat source.sh > built.sh'\nsubjects.s.run = 'sh built.sh'\nquantities.cost.match = '(\\d+)'";
        lab.try_spec(&format!("name = '{name}'\nrequirements.trials = 1\n{rest}")).succeeded();
    }
    assert_eq!(lab.json(&["compare", "a", "b", "--subject", "source.sh"])["confounders"], json!(["file:input"]));
    let report = lab.json(&["compare", "a", "b", "--subject", "source.sh", "--control", "--budget", "0.01"]);
    assert_eq!(outcome(&report, "cost(s)"), ("worse".into(), 23.0 / 13.0));
}

#[test]
fn a_commit_brings_what_was_built_from_it_and_gives_an_exit_code() {
    let lab = Lab::new().with_file(".gitignore", "prog\n");
    let commit = |name: &str, loss: u32| {
        lab.compile("prog", &format!("#include <stdio.h>\nint main(void) {{ puts(\"loss {loss}\"); }}"), "");
        lab.sh(&format!(
            "git init -q; git add .; git -c user.name=a -c user.email=a@example.org commit -qm {name} --allow-empty
            evarc record --name {name} -n 3 --metric 'loss=loss (\\d+)' -- ./prog"
        ));
    };
    [("base", 100), ("docs", 100), ("worse", 250)].into_iter().for_each(|(name, loss)| commit(name, loss));
    let compare = |b, flags: &[&str]| {
        lab.evarc(&[&["compare", "base", b, "--subject", "git:.", "--control", "--budget", "1"], flags].concat())
    };
    assert_eq!(named(&compare("worse", &["--json"]).succeeded().json()["outcomes"], "loss")["verdict"], "worse");
    let summary = compare("worse", &["--fail-on", "worse", "--markdown"]);
    assert!(summary.code() == 1 && summary.stdout.contains("| loss | **worse** | 100 | 250 |"), "{summary:?}");
    compare("docs", &[]).refused(2, "one program would be compared with itself");
    assert!(compare("docs", &["--fail-on", "worse"]).succeeded().stdout.contains("nothing was run"));
    // Three trials from two sittings do not settle a timing.
    assert_eq!(lab.evarc(&["compare", "base", "docs", "--subject", "git:.", "--fail-on", "worse"]).code(), 3);
}
