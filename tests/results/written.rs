//! Files in the forms of the tools that the tests do not run, and in forms that only other versions write.

use serde_json::{Value, json};

use crate::lab::Lab;
use crate::{assert_all_near, assert_near, numbers};

fn jmh(mode: &str, size: &str, unit: &str, forks: Value) -> Value {
    json!({
        "benchmark": "org.example.Sum.loop", "mode": mode, "threads": 1, "params": { "size": size },
        "primaryMetric": { "score": 1, "scoreError": "NaN", "scoreUnit": unit, "rawData": forks },
        "secondaryMetrics": {},
    })
}

#[test]
fn a_fork_of_jmh_is_a_trial_and_its_modes_and_parameters_stay_apart() {
    let file = json!([
        jmh("avgt", "10", "us/op", json!([[1, 3], [4, 6]])),
        jmh("avgt", "20", "ms/op", json!([[7, 9]])),
        jmh("thrpt", "10", "ops/ms", json!([[2, 4], [5, 7]])),
    ]);
    let lab = Lab::new();
    let shown = lab.import(file.to_string(), &[]);
    let [small, throughput, large] = shown.all() else { panic!("{:?}", shown.names()) };
    assert_all_near(&small["samples"], &[2e-6, 5e-6]);
    assert_all_near(&small["iterations"][1], &[4e-6, 6e-6]);
    assert_all_near(&throughput["samples"], &[3000.0, 6000.0]);
    assert!(throughput["better"] == "higher" && throughput["unit"] == "op/s", "{throughput}");
    assert!(large["factors"]["size"] == 20 && large["interval"].is_null(), "{large}");
    assert_near(&lab.score("time(org.example.Sum.loop, size=20)")["value"], 0.008);
}

#[test]
fn criterion_gives_the_time_of_one_iteration_from_a_file_a_folder_or_its_messages() {
    let lab = Lab::new();
    for (folder, name, last) in [("fib/20/new", "fib/20", 900), ("fib/20/base", "fib/20", 3), ("sum/new", "a sum", 60)]
    {
        let sample = json!({ "sampling_mode": "Linear", "iters": [1.0, 2.0, 3.0], "times": [100, 400, last] });
        lab.write(format!("criterion/{folder}/sample.json"), sample.to_string());
        lab.write(format!("criterion/{folder}/benchmark.json"), json!({ "full_id": name }).to_string());
    }
    let each = [1e-7, 2e-7, 3e-7];
    lab.import_file("criterion/fib/20/new/sample.json", "criterion").has("time", "fib/20", &each);
    lab.import_file("criterion", "criterion").has("time", "fib/20", &each).has("time", "a sum", &[1e-7, 2e-7, 2e-8]);
    let done = json!({
        "reason": "benchmark-complete", "id": "fib/20", "unit": "ns", "typical": { "estimate": 5 },
        "iteration_count": [1, 2, 3], "measured_values": [100, 400, 900],
    });
    let group = json!({ "reason": "group-complete", "group_name": "fib" });
    lab.import(format!("{done}\n{group}\n"), &[]).has("time", "fib/20", &each).warns("not independent");
}

const SPEC_TEXT: &str = "\
                 SPEC(R) CPU2017 Integer Rate Result

                  Base     Base        Base        Peak     Peak        Peak
Benchmarks       Copies  Run Time     Rate        Copies  Run Time     Rate
--------------- -------  ---------  ---------    -------  ---------  ---------
901.alpha_r           4        100       40.0  S       4         80       50.0  *
901.alpha_r           4        125       32.0  *       4         50       80.0  S
902.beta_r            4                        CE
903.gamma_r                                    NR
=================================================================================
901.alpha_r           4        125       32.0  *       4         80       50.0  *

            CPU Name: Example 9000
";

const SPEC_CSV: &str = r#"valid,0
"Full Results Table"

Benchmark,"Base # Copies","Base Run Time","Base Rate","Base Selected","Base Status","Peak # Copies","Peak Run Time","Peak Rate","Peak Selected","Peak Status"
901.alpha_r,4,100,40,0,S,4,80,50,1,S
901.alpha_r,4,125,32,1,S,4,50,80,0,S
902.beta_r,4,,,0,CE,,,,,NR

"Selected Results Table"
901.alpha_r,4,125,32,1,S,4,80,50,1,S
"SPEC CPU2017 Integer Rate Result"
"CPU Name","Example 9000"
"#;

#[test]
fn a_spec_report_gives_the_runs_of_its_first_table_only() {
    let lab = Lab::new();
    for report in [SPEC_TEXT, SPEC_CSV, &SPEC_CSV.replace(',', ";").replace(";125;", ";125,0;")] {
        let shown = lab.import(report, &[]);
        shown.has("time", "base, 901", &[100.0, 125.0]).has("score", "peak, 901", &[50.0, 80.0]);
        shown.has("time", "base, 902", &[f64::NAN]).warns("compile error");
        assert_eq!((shown.all().len(), &shown.0["hardware"]["cpu:model"]), (6, &json!("Example 9000")));
        assert_near(&lab.score("score(peak, 901.alpha_r)")["value"], 65.0);
        lab.try_import(&report[..report.find("902").unwrap()], &[]).refused(2, "cut off");
        lab.try_import(&report[..report.find("9000").unwrap()], &[]).refused(2, "cut off");
    }
    lab.import(SPEC_CSV, &[]).warns("INVALID RUN");
}

pub fn lm_eval(model: &str, accuracy: f64) -> String {
    let file = json!({
        "results": { "quiz": {
            "alias": "quiz", "acc,none": accuracy, "acc_stderr,none": 0.01, "sample_count": { "acc,none": 2000 },
        } },
        "versions": { "quiz": 1 }, "n-samples": { "quiz": { "effective": 2000 } }, "model_name": model,
    });
    format!("{file:#}")
}

#[test]
fn lm_eval_gives_a_value_with_its_error_and_no_samples() {
    let lab = Lab::new();
    let older = json!({
        "results": { "quiz": { "acc": 0.7, "acc_stderr": 0.01, "ppl": 4.5, "ppl_stderr": 0.1 } },
        "versions": { "quiz": 0 }, "config": { "model": "hf", "model_args": "pretrained=tiny,dtype=half" },
    });
    for file in [lm_eval("tiny", 0.7), older.to_string()] {
        let shown = lab.import(file, &[]);
        let accuracy = shown.has("acc", "tiny, quiz", &[]).of("acc", "quiz");
        assert!(accuracy["mean"] == 0.7 && accuracy["reported"]["standard_error"] == 0.01, "{accuracy}");
        assert!((numbers(&accuracy["interval"])[1] - 0.7196).abs() < 1e-4, "{accuracy}");
        assert!((numbers(&lab.score("100 * acc(tiny, quiz)")["interval"])[0] - 68.04).abs() < 1e-2);
    }
    assert_eq!(lab.import(older.to_string(), &[]).of("ppl", "quiz")["better"], "lower");
}

#[test]
fn hyperfine_in_its_second_schema_has_a_unit_for_each_metric() {
    let run = |time: f64| {
        json!({
            "time_wall_clock": { "value": time, "unit": "second" },
            "memory_peak_resident": { "value": 4096, "unit": "byte" }, "exit_code": 0,
        })
    };
    let file = json!({ "schema_version": 2, "results": [{ "command": "make", "measurements": [run(1.5), run(2.5)] }] });
    Lab::new().import(file.to_string(), &[]).has("time", "", &[1.5, 2.5]).has("memory", "", &[4096.0; 2]);
}

#[test]
fn an_old_google_benchmark_file_tells_aggregates_by_name_and_may_hold_a_bare_nan() {
    let row = |name: &str, time: u32| format!(r#"{{"name": "{name}", "real_time": {time}, "hits": NaN}}"#);
    let rows = [row("BM_a", 10), row("BM_a", 30), row("BM_a_mean", 20), row("BM_a_stddev", 14), row("BM_mean", 5)];
    let shown = Lab::new().import(format!(r#"{{"context": {{}}, "benchmarks": [{}]}}"#, rows.join(",")), &[]);
    shown.has("time", "BM_a", &[1e-8, 3e-8]).has("time", "BM_mean", &[5e-9]).has("hits", "BM_a", &[f64::NAN; 2]);
}

#[test]
fn one_name_in_two_go_packages_is_two_benchmarks_in_text_and_in_events() {
    let lab = Lab::new();
    let lines = [("a", "pkg: a\n"), ("a", "BenchmarkX-8 \t"), ("a", " 100\t 5 ns/op\n")];
    let lines = [lines, [("b", "pkg: b\n"), ("b", "BenchmarkX-8 \t"), ("b", " 100\t 7 ns/op\n")]].concat();
    let event = |(package, text): &(&str, &str)| json!({ "Action": "output", "Package": package, "Output": text });
    let events: String = lines.iter().map(|line| format!("{}\n", event(line))).collect();
    for file in [lines.iter().map(|(_, text)| *text).collect(), events] {
        lab.import(file, &[]).has("time", "a.BenchmarkX", &[5e-9]).has("time", "b.BenchmarkX", &[7e-9]);
    }
}
