//! Output paths: their states, and names that change from run to run.

use super::*;

#[test]
fn missing_extra_and_deleted_files_diverge() {
    let deleting = printing("").finding("c", "x").leaving("c", Entry::absent());
    let judgement = judged([deleting.and_writing("a", "1"), writing("b", "22").finding("c", "x")]);
    assert_eq!(judgement.of("file:a").detail(), "a file of 1 byte -> missing");
    assert_eq!(judgement.of("file:b").detail(), "missing -> a file of 2 bytes");
    assert_eq!(judgement.of("file:c").detail(), "deleted -> a file of 1 byte");
}

#[test]
fn an_old_copy_does_not_pass_for_a_file_that_the_recording_wrote() {
    let idle = printing("").finding("out", "new");
    assert_eq!(judged([writing("out", "new").finding("out", "old"), idle.clone()]).verdict(), Verdict::Diverged);
    assert_eq!(judged([writing("out", "new").finding("out", "new"), idle]).verdict(), Verdict::Diverged);
}

#[test]
fn the_executable_bit_and_link_targets_count_and_folders_do_not() {
    let with = |node, mode| printing("").leaving("x", Entry::new(node, mode, 0));
    let file = |mode| with(Node::File(Blob::of("")), mode);
    let link = |target: &str| with(Node::Link(target.into()), 0o777);
    assert_eq!(judged([file(0o644), file(0o600)]).verdict(), Verdict::Identical);
    assert_eq!(judged([file(0o644), file(0o755)]).verdict(), Verdict::Diverged);
    assert_eq!(judged([link("a"), link("b")]).verdict(), Verdict::Diverged);
    assert_eq!(judged([link("runs/2026-03-02"), link("runs/2026-12-25")]).verdict(), Verdict::Identical);
    assert_eq!(judged([with(Node::Dir, 0o755), printing("")]).outcomes.len(), 3);
}

#[test]
fn projects_at_different_paths_are_compared_by_relative_path() {
    let mut moved = printing("wrote /srv/copy/out\n");
    moved.world.project = "/srv/copy".into();
    let judgement = judged([printing("wrote /lab/out\n").and_writing("out", "1"), moved.and_writing("out", "1")]);
    assert_eq!((judgement.verdict(), judgement.outcomes.len()), (Verdict::Identical, 4));
}

#[test]
fn caches_and_ignored_files_are_unjudged_and_unread() {
    let court = Court {
        rules: Rules { ignore_files: vec!["*.log".into(), "wandb/".into()], ..Rules::default() },
        ..Court::default()
    };
    for name in [
        "src/__pycache__/a.pyc",
        "/tmp/hsperfdata_root/12",
        "/home/me/.keras/k",
        "a/b.log",
        "wandb/x/y",
        ".snakemake/m",
        "build/CMakeFiles/log",
    ] {
        let mut trials = ["1", "2"].map(|content| writing(name, content).and_writing("result", "7"));
        trials.iter_mut().for_each(|trial| trial.world.process.set_variable("HOME", "/home/me"));
        assert_eq!(court.judge(trials).of(&format!("file:{name}")).verdict, Verdict::Unjudged, "{name}");
    }
    assert_eq!(court.reads.get(), 0);
}

#[test]
fn paths_with_volatile_parts_are_paired_and_their_content_is_judged() {
    for names in [
        ["runs/2026-03-02_10-00-01/m.csv", "runs/2026-12-25_09-19-59/m.csv", "runs/2026-12-25_09-19-59/m.csv"],
        ["outputs/2026-03-02/10-00-01/m", "outputs/2026-12-25/09-19-59/m", "outputs/2026-12-25/09-20-01/m"],
        ["log_20260302-100001.txt", "log_20261225-091959.txt", "log_20261225-091959.txt"],
        ["/tmp/tmpab12_cd9/x", "/tmp/tmp0zz9k_q1/x", "/tmp/tmpqwertyui/x"],
        ["mlruns/0/3f9a1e07c2d4/m", "mlruns/0/99e1b20a77aa/m", "mlruns/0/0123abcd4567/m"],
        ["run-ab12cd34/m", "run-qwertyui/m", "run-9zz0k1q2/m"],
        ["Mar02_10-00-01_vm/events.vm.4711.0", "Dec25_09-19-59_vm/events.vm.2.0", "Dec25_09-20-01_vm/events.vm.19.0"],
        ["out.4711", "out.7", "out.19"],
        ["result-1772445601.json", "result-1798190399.json", "result-1798190399.json"],
    ] {
        let name = format!("file:{}", names[0]);
        let same = judged(names.map(|name| printing(format!("wrote {name}\n")).and_writing(name, "1")));
        assert_eq!((same.verdict(), same.outcomes.len()), (Verdict::Identical, 4), "{same:#?}");
        assert!(!same.of(&name).volatile.is_empty());
        let changed = judged([writing(names[0], "1"), writing(names[1], "2"), writing(names[2], "2")]);
        assert_eq!(changed.of(&name).detail(), "line 1: 1 -> 2");
    }
}

#[test]
fn a_cache_counts_where_it_holds_the_only_result_and_is_steady() {
    let verdict = |stdout, values: [&str; 3]| {
        judged(values.map(|it| printing(stdout).and_writing(".cache/result.csv", it))).verdict()
    };
    assert_eq!(verdict("done", ["0.93", "0.46", "0.46"]), Verdict::Diverged);
    assert_eq!([verdict("done", ["a", "b", "c"]), verdict("sum 3", ["0.93", "0.46", "0.46"])], [Verdict::Identical; 2]);
}

#[test]
fn a_result_is_no_pid_because_it_equals_one() {
    let trials = [(4711, 3), (5, 5), (19, 2)]
        .map(|(pid, roll)| printing(format!("rolled {roll}")).and_writing(&format!("out.{pid}"), ""));
    assert_eq!(judged(trials).of("stdout").verdict, Verdict::Inconclusive);
}

#[test]
fn a_number_that_varies_is_no_pid_for_lying_among_the_shifted_ones() {
    let draws = [10_086, 10_017, 10_024, 10_122].map(|draw| printing(format!("yield {draw}")));
    assert_eq!(judged(draws).of("stdout").verdict, Verdict::Inconclusive);
}

#[test]
fn a_changed_name_is_a_missing_and_an_extra_file() {
    let stable = judged(["part.1", "part.2", "part.2"].map(|name| writing(name, "x")));
    assert_eq!([stable.of("file:part.1").verdict, stable.of("file:part.2").verdict], [Verdict::Diverged; 2]);
    for names in [["best_epoch_7", "best_epoch_9", "best_epoch_3"], ["acc_0.91", "acc_0.92", "acc_0.93"]] {
        assert_eq!(judged(names.map(|name| writing(name, "x"))).verdict(), Verdict::Inconclusive);
    }
}

#[test]
fn the_printed_size_of_a_log_with_timings_is_a_stamp() {
    let run = |took: &str| {
        let log = format!("took {took} ms\n");
        printing(format!("wrote {} bytes to log\n", log.len())).and_writing("log", log)
    };
    let judgement = judged([run("1.25"), run("1.2"), run("1.125"), run("14.0").slowed()]);
    assert_eq!((judgement.of("stdout").verdict, judgement.verdict()), (Verdict::Identical, Verdict::Consistent));
}

#[test]
fn binary_data_is_reported_by_offset() {
    let mut changed = vec![0; 200_000];
    changed[150_000] = 0xff;
    let judgement = judged([writing("w", vec![0; 200_000]), writing("w", changed)]);
    assert_eq!(judgement.of("file:w").detail(), "offset 150000: 0000000000000000 -> ff00000000000000");
}

#[test]
fn a_sparse_file_is_the_same_as_an_older_bundles_whole_one() {
    let sparse = |data: &str| {
        let mut trial = printing("");
        let data = trial.file(data).content().unwrap();
        let node = Node::Sparse(crate::model::Sparse { data, holes: vec![(1, 3)] }.into());
        trial.leaving("map", Entry::new(node, 0o644, 0))
    };
    let verdict = |data| judged([writing("map", "a\0\0\0b"), sparse(data)]).verdict();
    assert_eq!([verdict("ab"), verdict("ac")], [Verdict::Identical, Verdict::Diverged]);
}
