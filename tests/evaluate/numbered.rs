//! Replays of commands that hold `{trial}`.

use crate::lab::Lab;

const ACCURACY: &str = "quantities.acc.match = '[0-9]+'\nclaims.c = 'acc(a) > 70'";
const BAD_FOLD: [&str; 2] = ["--with", "fold2=../bad"];

fn folds(line: &str, more: &str) -> Lab {
    let lab = Lab::new();
    lab.sh("for i in 1 2 3; do echo 80 > fold$i; done; echo 10 > ../bad");
    lab.try_spec(&format!("requirements.trials = 3\nsubjects.a.run = '{line}'\n{more}")).succeeded();
    lab
}

#[test]
fn what_a_later_trial_prints_in_a_changed_world_counts() {
    let replay = folds("cat fold{trial}", "").replay(&BAD_FOLD);
    let stdout = replay.is("diverged").outcome("stdout(a)");
    assert!(stdout["verdict"] == "diverged" && stdout["detail"].to_string().contains("in trial 2"), "{stdout}");
}

#[test]
fn what_a_later_trial_writes_in_a_changed_world_counts() {
    let replay = folds("cat fold{trial} > out{trial}", "").replay(&BAD_FOLD);
    assert_eq!(replay.is("diverged").outcome("file:out2(a)")["verdict"], "diverged");
}

#[test]
fn a_volatile_field_of_a_later_trial_does_not_count() {
    let lab = folds("cat fold{trial}; date +%FT%T.%N", "");
    assert_eq!(lab.replay(&["--env", "UNUSED=1"]).outcome("stdout(a)")["verdict"], "identical");
}

#[test]
fn trials_whose_outputs_were_not_judged_are_named() {
    let lab = folds("cat fold{trial}", "");
    lab.replay(&[]).notes("trials 2 to 3 were not judged");
    lab.replay(&["--with", "fold3=../bad", "--trials", "1"]).notes("they were not run in both worlds");
}

#[test]
fn a_changed_number_diverges_where_each_round_repeats_its_own() {
    let replay = folds("cat fold{trial}", ACCURACY).replay(&BAD_FOLD);
    let accuracy = replay.is("diverged").outcome("acc(a)");
    assert!(accuracy["verdict"] == "diverged" && accuracy["detail"].to_string().contains("trial 2 gives 10"));
    assert!(!replay.0.to_string().contains("gave no acc"), "{}", replay.0);
}

#[test]
fn rounds_beyond_the_recorded_ones_end_where_their_input_does() {
    for line in ["cat fold{trial}", "cat fold{trial} 2>/dev/null; true"] {
        let lab = folds(line, ACCURACY);
        for flags in [&["--trials", "9"][..], &["--trials", "9", "--env", "UNUSED=1"]] {
            let replay = lab.replay(flags);
            replay.notes("round 4 was not recorded and fails");
            assert!(["acc(a)", "claim:c"].iter().all(|name| replay.outcome(name)["verdict"] == "reproduced"));
        }
    }
}

#[test]
fn no_round_is_added_once_a_figure_has_diverged() {
    let replay = folds("cat fold2", ACCURACY).replay(&BAD_FOLD);
    let runs = replay.is("diverged").0["runs"].as_u64().unwrap();
    assert!(runs < 25, "three pairs of trials, and the runs that test the output: {runs}");
}
