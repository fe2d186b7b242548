//! What is concluded from how many replays, and what is asked for next.

use std::iter::repeat_n;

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
fn a_coarse_duration_waits_for_a_slowed_run() {
    let trials = ["took 2s", "took 1s", "took 1s"].map(printing);
    let state = |judgement: Judgement| (judgement.verdict(), judgement.wants);
    assert_eq!(state(judged(trials[..2].to_vec())), (Verdict::Inconclusive, Wants::Rerun));
    assert_eq!(state(judged(trials.clone())), (Verdict::Inconclusive, Wants::SlowedRerun));
    let with = |slowed| judged(trials.clone().into_iter().chain([printing(slowed).slowed()]));
    assert_eq!(state(with("took 3s")), (Verdict::Identical, Wants::Nothing));
    assert_eq!(with("took 1s").verdict(), Verdict::Diverged);
}

#[test]
fn a_duration_that_varies_in_one_row_is_volatile_in_its_column_only() {
    let log = |a, b, limit| printing(format!("epoch 1 took {a}s\nepoch 2 took {b}s\ncut off after {limit}s\n"));
    let verdict = |limit| judged([log(2, 2, limit), log(1, 1, 30), log(1, 3, 30).slowed()]).verdict();
    assert_eq!((verdict(30), verdict(60)), (Verdict::Identical, Verdict::Diverged));
}

#[test]
fn a_slowed_run_never_shows_nondeterminism() {
    let slowed = printing("steps 5\ntimed out\n").and_writing("extra", "").slowed();
    let same = judged([printing("steps 9\n"), printing("steps 9\n"), slowed.clone()]);
    assert_eq!((same.verdict(), same.outcomes.len()), (Verdict::Identical, 3));
    assert_eq!(judged([printing("steps 8\n"), printing("steps 9\n"), slowed]).verdict(), Verdict::Diverged);
}

#[test]
fn nondeterminism_clouds_other_differences_only_in_an_unchanged_world() {
    let trials = [("0.1", "a"), ("0.2", "b"), ("0.3", "b")].map(|(draw, file)| printing(draw).and_writing("f", file));
    let same = judged(trials.clone());
    assert_eq!((same.verdict(), same.wants), (Verdict::Inconclusive, Wants::Nothing));
    assert_eq!(same.of("stdout").detail(), "nondeterministic: two replays differ (line 1: 0.2 -> 0.3)");
    assert!(same.of("file:f").detail().contains("nondeterministic"));
    let changed = Court { world_changed: true, ..Court::default() }.judge(trials);
    assert_eq!(changed.of("file:f").verdict, Verdict::Diverged);
}

#[test]
fn replays_are_still_compared_after_the_recording_falls_out_of_step() {
    let judgement = judged(["extra line\na\n1\n", "a\n2\n", "a\n3\n"].map(printing));
    assert_eq!(judgement.verdict(), Verdict::Inconclusive);
}

#[test]
fn the_exit_status_counts_and_stderr_does_not() {
    let mut failed = printing("");
    failed.run.stderr = Blob::of("warning");
    assert_eq!(judged([printing(""), failed.clone()]).verdict(), Verdict::Identical);
    failed.run.exit = Exit::Signal(11);
    assert_eq!(judged([printing(""), failed]).of("exit").detail(), "status 0 -> SIGSEGV");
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
