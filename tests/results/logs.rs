//! Sweeps and training logs, whose rows are no trials.

use serde_json::json;

use crate::lab::Lab;

#[test]
fn rows_that_a_setting_tells_apart_are_not_pooled() {
    let lab = Lab::new();
    for column in ["threads", "n_estimators", "img_size", "param_C", "config.alpha", "temperature", "size"] {
        let shown = lab.import(format!("tool,{column},time\nxz,1,8\nxz,8,1\ngzip,1,3\ngzip,8,4\n"), &[]);
        assert!(
            shown.all().len() == 4 && shown.all().iter().all(|it| it["trials"] == 1),
            "{column}: {:?}",
            shown.names()
        );
    }
    lab.import("run,lr,acc\n1,0.1,0.5\n2,0.01,0.7\n3,0.01,0.8\n", &[]).has("acc", "lr=0.01", &[0.7, 0.8]);
}

#[test]
fn measurements_that_vary_are_still_trials() {
    let lab = Lab::new();
    let table = "tool,size,solved,time\nxz,1031,1,8\nxz,1049,0,9\nxz,1077,1,7\ngzip,2210,0,3\ngzip,2214,1,4\n";
    lab.import(table, &[]).has("size", "xz", &[1031.0, 1049.0, 1077.0]).has("solved", "gzip", &[0.0, 1.0]);
    lab.import("seed,hits,time\n1,10,8\n2,20,9\n3,30,7\n", &[]).has("hits", "", &[10.0, 20.0, 30.0]);
}

#[test]
fn a_column_that_may_be_either_is_settled_by_a_flag() {
    let (lab, table) = (Lab::new(), "width,time\n10,8\n20,9\n40,7\n");
    lab.try_import(table, &[]).refused(2, "--factor-column width keeps such rows apart; --quantity-column width");
    lab.import(table, &["--factor-column", "width"]).has("time", "width=40", &[7.0]);
    lab.import(table, &["--quantity-column", "width"]).has("time", "", &[8.0, 9.0, 7.0]);
}

#[test]
fn a_log_is_a_curve_whose_last_step_is_its_result() {
    let lab = Lab::new();
    let log = "epoch,step,lr,loss,val_acc,norm\n0,10,0.1,3,,1\n0,20,0.05,2,,2\n0,20,,,0.5,\n1,30,0.02,1.5,,nan\n";
    let shown = lab.import(log, &[]);
    assert_eq!(shown.names(), ["lr", "loss", "norm", "val_acc"]);
    shown.has("loss", "", &[1.5]).has("val_acc", "", &[0.5]).warns("norm: it is not a number from step 30 on");
    assert_eq!(
        shown.of("loss", "")["curves"],
        json!([{ "axis": "step", "points": [[10.0, 3.0], [20.0, 2.0], [30.0, 1.5]] }])
    );
    lab.sh("evarc report latest -o report.html");
    assert!(lab.read("report.html").contains("loss by step") && lab.read("report.html").contains("<polyline"));

    for two_runs in ["seed,epoch,loss\n1,1,5\n2,1,6\n1,2,3\n2,2,4\n", "iter,loss\n1,5\n2,3\n1,6\n2,4\n"] {
        lab.import(two_runs, &[]).has("loss", "", &[3.0, 4.0]);
    }
    lab.import("lr,epoch,loss\n0.1,1,5\n0.1,2,3\n0.2,1,6\n0.2,2,4\n", &[]).has("loss", "lr=0.2", &[4.0]);
    lab.import("epoch,loss\n3,1\n1,5\n2,3\n", &[]).has("loss", "", &[1.0]);
}

#[test]
fn a_recorded_log_is_read_in_the_same_way_at_replay() {
    let lab = Lab::new().with_file("log", "epoch,loss\n1,5\n2,3\n").with_file("short", "epoch,loss\n1,5\n");
    lab.sh("evarc record --read out.csv -- cp log out.csv");
    lab.replay(&[]).is("reproduced");
    assert_eq!(lab.replay(&["--with", "log=short", "--no-explain"]).is("diverged").outcome("loss")["replayed"], 5.0);
}

#[test]
fn the_state_of_a_trainer_gives_its_last_and_its_best_figures() {
    let history = json!([
        { "step": 10, "epoch": 0.5, "loss": 2.0 },
        { "step": 10, "epoch": 0.5, "eval_wer": 30.5, "eval_runtime": 4.0 },
        { "step": 20, "epoch": 1.0, "loss": 1.0 },
        { "step": 20, "epoch": 1.0, "eval_wer": 31.5 },
    ]);
    let state = json!({ "best_metric": 30.5, "global_step": 20, "log_history": history });
    Lab::new().import(format!("{state:#}"), &[]).has("eval_wer", "", &[31.5]).has("best_metric", "", &[30.5]);
}

#[test]
fn a_verifiers_answer_is_no_failure() {
    let table = "tool\tV\tV\tV\nrun set\tv\tv\tv\ntasks/\tstatus\tcputime (s)\tmemory (MB)\na.c\tfalse(reach)\t1.5\t2\nb.c\tTIMEOUT\t60\t3\n";
    let shown = Lab::new().import(table, &[]);
    assert_eq!(shown.has("cputime", "a.c", &[1.5]).of("cputime", "b.c")["mean"], json!(null));
}

#[test]
fn names_match_across_unicode_forms_and_across_gos_packages() {
    let lab = Lab::new();
    lab.import("tool,dataset,time\nxz,caf\u{e9},1.5\nxz,cafe\u{301},1.7\n", &[]).has("time", "caf\u{e9}", &[1.5, 1.7]);
    let one = "pkg: m/two\nBenchmarkEncode-4 1000 900 ns/op\nPASS\n";
    lab.import(one, &["--name", "one"]);
    lab.import(format!("pkg: m/one\nBenchmarkEncode-4 1000 10 ns/op\nPASS\n{one}"), &["--name", "all"]);
    for [a, b] in [["one", "all"], ["all", "one"]] {
        let outcomes = &lab.json(&["compare", a, b])["outcomes"];
        assert!(outcomes[0]["ratio"] == 1.0 && outcomes[1].is_null(), "{outcomes}");
    }
}

#[test]
fn std_is_the_deviation_of_trials_or_over_instances() {
    let lab = Lab::new();
    lab.import("tool,input,score\na,x,2\na,x,4\na,x,6\na,y,10\n", &[]);
    crate::assert_near(&lab.score("std(score(a, x))")["value"], 2.0);
    crate::assert_near(&lab.score("std(score(a))")["value"], 18f64.sqrt());
}
