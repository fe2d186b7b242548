//! What is concluded from how many replays, and what is asked for next.

use std::iter::repeat_n;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

#[test]
fn equal_bytes_are_identical_without_a_read() {
    let court = Court::default();
    let judgement = court.judge(repeat_n(printing("took 3 s\n").and_writing("a.csv", "1,2\n"), 2));
    assert_eq!((judgement.verdict(), judgement.wants, court.reads.get()), (Verdict::Identical, Wants::Nothing, 0));
    let names: Vec<_> = judgement.outcomes.iter().map(|outcome| &outcome.name).collect();
    assert_eq!(names, ["exit", "stdout", "stderr", "file:a.csv"]);
}

#[test]
fn a_changed_number_is_named_and_each_version_is_read_once() {
    let court = Court::default();
    let judgement =
        court.judge([printing("accuracy 0.9312\n")].into_iter().chain(repeat_n(printing("accuracy 0.9274\n"), 3)));
    let stdout = judgement.of("stdout");
    assert_eq!((stdout.verdict, stdout.detail()), (Verdict::Diverged, "line 1: accuracy 0.9312 -> 0.9274"));
    assert_eq!((stdout.recorded.as_str(), stdout.replayed.as_str()), (Some("0.9312"), Some("0.9274")));
    assert_eq!((stdout.numbers(), court.reads.get()), (Some((0.9312, 0.9274)), 2));
}

#[test]
fn a_difference_is_rerun_ten_times_in_the_same_world_and_four_in_a_changed_one() {
    for (world_changed, enough) in [(false, 10), (true, 4)] {
        let court = Court { world_changed, ..Court::default() };
        let wants =
            |count| court.judge([printing("heads")].into_iter().chain(repeat_n(printing("tails"), count))).wants;
        assert_eq!((wants(enough - 1), wants(enough)), (Wants::Rerun, Wants::Nothing));
    }
}

#[test]
fn a_timing_takes_a_rerun_and_a_slowed_run_and_looks_stand_in_until_then() {
    let trials = ["took 2s", "took 1s", "took 1s"].map(printing);
    let state = |judgement: Judgement| (judgement.verdict(), judgement.of("stdout").is_guessed, judgement.wants);
    assert_eq!(state(judged(trials[..2].to_vec())), (Verdict::Consistent, true, Wants::Rerun));
    assert_eq!(state(judged(trials.clone())), (Verdict::Consistent, true, Wants::SlowedRerun));
    let with = |slowed| judged(trials.clone().into_iter().chain([printing(slowed).slowed()]));
    assert_eq!(state(with("took 12s")), (Verdict::Consistent, false, Wants::Nothing));
    assert_eq!(with("took 1s").verdict(), Verdict::Diverged);
}

/// Of 400 programs that print one bare number and get every run that is wanted: how many are `consistent`, and the
/// mean number of replays. `number` is given a uniform draw, and whether the run is slowed.
fn consistent_and_runs(number: fn(f64, bool) -> f64) -> (usize, f64) {
    let (mut generator, mut consistent, mut runs) = (ChaCha8Rng::seed_from_u64(1), 0, 0);
    let mut run = |slowed| Trial { slowed, ..printing(format!("{:.9}", number(generator.random(), slowed))) };
    for _ in 0..400 {
        let mut trials = vec![run(false), run(false)];
        while let wants @ (Wants::Rerun | Wants::SlowedRerun) = judged(trials.clone()).wants {
            trials.push(run(wants == Wants::SlowedRerun));
        }
        runs += trials.len() - 1;
        consistent += usize::from(judged(trials).verdict() == Verdict::Consistent);
    }
    (consistent, runs as f64 / 400.0)
}

#[test]
fn a_bare_number_is_a_measurement_only_if_chance_could_hardly_move_it_so() {
    let (of_chance, _) = consistent_and_runs(|draw, _| draw);
    assert!(of_chance <= 1, "{of_chance}");
    let steady = consistent_and_runs(|draw, slowed| (1.0 + 0.02 * draw) * if slowed { 12.0 } else { 1.0 });
    assert_eq!(steady, (400, 3.0));
    let (scattered, _) = consistent_and_runs(|draw, slowed| (1.0 + 2.0 * draw) * if slowed { 12.0 } else { 1.0 });
    assert_eq!(scattered, 400);
}

#[test]
fn a_steady_field_diverges_beside_chance_in_a_changed_world() {
    let trials = [(3, 51), (1, 57), (1, 49)].map(|(heat, draw)| printing(format!("Temp {heat}\ndraw {draw}\n")));
    let judgement = Court { world_changed: true, ..Court::default() }.judge(trials);
    assert_eq!(judgement.of("stdout").detail(), "line 1: Temp 3 -> 1");
}

#[test]
fn a_slowed_run_never_shows_chance() {
    let slowed = printing("steps 9\ntimed out\n").and_writing("extra", "").slowed();
    let same = judged([printing("steps 9\n"), printing("steps 9\n"), slowed.clone()]);
    assert_eq!((same.verdict(), same.outcomes.len()), (Verdict::Identical, 3));
    assert_eq!(judged([printing("steps 8\n"), printing("steps 9\n"), slowed]).verdict(), Verdict::Diverged);
}

#[test]
fn a_log_may_list_a_set_in_any_order() {
    let verdict = |lines: [&str; 3]| judged(lines.map(|line| printing("").complaining(line))).verdict();
    assert_eq!(verdict(["inputs: 1, 2\n", "inputs: 2, 1\n", "inputs: 1, 2\n"]), Verdict::Identical);
    assert_eq!(verdict(["inputs: 1, 2\n", "inputs: 2, 1\n", "inputs: 2, 1\n"]), Verdict::Diverged);
}

#[test]
fn after_a_slowed_run_fails_the_pauses_alone_are_tried_and_prove_no_duration_steady() {
    let mut failed = printing("").slowed();
    failed.run.exit = Exit::Signal(9);
    let mut trials = vec![printing("p50 0.4 ms"), printing("p50 0.1 ms"), printing("p50 0.1 ms"), failed];
    assert_eq!(judged(trials.clone()).wants, Wants::PausedRerun);
    trials.push(printing("p50 0.1 ms").slowed());
    assert_eq!(judged(trials).verdict(), Verdict::Consistent);
}

#[test]
fn chance_clouds_other_differences_only_in_an_unchanged_world() {
    let trials = [("x", "a"), ("y", "b"), ("z", "b")].map(|(draw, file)| printing(draw).and_writing("f", file));
    let same = judged(trials.clone());
    assert_eq!((same.verdict(), same.wants), (Verdict::Inconclusive, Wants::Nothing));
    assert_eq!(same.of("stdout").detail(), "varies by chance: two replays differ (line 1: y -> z)");
    assert!(same.of("file:f").detail().contains("stdout varies by chance"));
    let changed = Court { world_changed: true, ..Court::default() }.judge(trials);
    assert_eq!(changed.of("file:f").verdict, Verdict::Diverged);
}

#[test]
fn replays_are_still_compared_after_the_recording_falls_out_of_step() {
    let judgement = judged(["extra line\na\n1\n", "a\n2\n", "a\n3\n"].map(printing));
    assert_eq!(judgement.verdict(), Verdict::Inconclusive);
}

#[test]
fn the_exit_status_counts() {
    let mut failed = printing("");
    failed.run.exit = Exit::Signal(11);
    assert_eq!(judged([printing(""), failed]).of("exit").detail(), "status 0 -> SIGSEGV");
}

#[test]
fn on_stderr_only_a_number_in_a_line_of_both_sides_counts() {
    let stderr = |text: &str| {
        let judgement =
            judged(["a.py:7: Warning: old\nINFO accuracy 0.93\n", text, text].map(|it| printing("").complaining(it)));
        (judgement.verdict(), judgement.of("stderr").aside.is_some())
    };
    assert_eq!(stderr("a.py:9: Warning: old\nINFO accuracy 0.93\n"), (Verdict::Identical, true));
    assert_eq!(stderr("INFO accuracy 0.93\nanother warning 5\n"), (Verdict::Identical, true));
    assert_eq!(stderr("INFO accuracy 0.46\n").0, Verdict::Diverged);
    assert_eq!(stderr("INFO accuracy nan\n").0, Verdict::Diverged);
}

#[test]
fn the_author_can_ignore_fields_and_whole_lines() {
    let rules = Rules { ignore_text: vec![r"host=\S+".into(), "^DEBUG.*".into()], ..Rules::default() };
    let court = Court { rules, ..Court::default() };
    let recorded = printing("host=a-1 acc 1\nDEBUG x\nend\n");
    let judgement = court.judge([recorded.clone(), printing("host=b acc 1\nend\n")]);
    assert_eq!((judgement.verdict(), judgement.wants), (Verdict::Identical, Wants::Nothing));
    assert_eq!(court.judge([recorded, printing("host=b acc 2\nend\n")]).verdict(), Verdict::Diverged);
}

#[test]
fn a_bad_rule_is_refused_with_a_hint() {
    let text = Rules { ignore_text: vec!["(".into()], ..Rules::default() };
    let files = Rules { ignore_files: vec!["a[".into()], ..Rules::default() };
    for rules in [text, files] {
        assert!(check_rules(&rules).unwrap_err().hint().is_some());
    }
}

#[test]
fn a_failing_store_is_an_error_and_not_a_verdict() {
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::Error::other("bad sector"))
        }
    }
    let (a, b) = (printing("a"), printing("b"));
    let (replays, rules) = (&[Replayed { side: b.side(), slowed: false, pids: &[] }], &Rules::default());
    let case = Case { recorded: a.side(), replays, rules, world_changed: false, open: &|_| Ok(Box::new(Broken)) };
    assert_eq!(judge(&case).unwrap_err().to_string(), "cannot compare stdout: bad sector");
}
