//! Trials of a single command.

use crate::lab::{Lab, needs};
use crate::{Evaluating, all};

const NUMBER: &str = r"n=(\S+)";

#[test]
fn trials_are_untraced_and_each_starts_from_the_same_state() {
    let lab = Lab::new().with_file("log", "first\n");
    let flags = ["-n", "3", "--metric", r"lines=lines (\d+)", "--metric", r"tracer=TracerPid:\s+(\d+)"];
    let line = "echo more >> log; echo lines $(wc -l < log); grep TracerPid /proc/self/status";
    let done = lab.try_trials(&flags, line).succeeded();
    assert_eq!(done.stdout.matches("lines 2").count(), 1, "only the traced run prints");
    assert_eq!((lab.samples("lines"), lab.samples("tracer")), (all(&[2.0; 3]), all(&[0.0; 3])));
    assert_eq!(lab.read("log"), "first\nmore\n");
}

#[test]
fn trials_in_place_restore_nothing() {
    let lab = Lab::new();
    lab.try_trials(&["-n", "2", "--in-place", "--metric", NUMBER], "echo x >> log; wc -l < log").succeeded();
    assert_eq!(lab.samples("n"), all(&[2.0, 3.0]));
    assert_eq!(lab.read("log"), "x\nx\nx\n");
}

#[test]
fn a_metric_alone_takes_the_one_run_as_its_trial() {
    let lab = Lab::new();
    lab.try_trials(&["--metric", r"share=share (\S+)"], "echo share 0,75").succeeded();
    assert_eq!(lab.samples("share"), all(&[0.75]));
    assert_eq!(lab.replay(&[]).is("reproduced").outcome("time")["verdict"], "unjudged");
}

#[test]
fn memory_and_cpu_time_are_those_of_the_whole_tree() {
    let lab = Lab::new();
    // Three orphans hold 40 MB each and spin for 0.1 s of CPU time. Nobody waits for them.
    // The sum is sampled, and the more seldom the slower the machine is, so they hold it for long.
    let source = r#"#include <stdlib.h>
        #include <string.h>
        #include <time.h>
        #include <unistd.h>
        char *volatile block;
        int main(void) {
            int ready[2], go[2];
            char byte;
            if (pipe(ready) || pipe(go)) return 1;
            for (int child = 0; child < 3; child++)
                if (!fork()) {
                    close(go[1]);
                    memset(block = malloc(40000000), 1, 40000000);
                    while (clock() < CLOCKS_PER_SEC / 10) {}
                    return write(ready[1], "", 1) + read(go[0], &byte, 1);
                }
            for (int child = 0; child < 3; child++)
                if (read(ready[0], &byte, 1) != 1) return 1;
            sleep(4);
        }"#;
    lab.compile("crowd", source, "");
    lab.evarc(&["record", "-n", "1", "--", "./crowd"]).succeeded();
    let (memory, cpu_time) = (lab.samples("memory")[0].unwrap(), lab.samples("cpu_time")[0].unwrap());
    assert!((115e6..140e6).contains(&memory) && cpu_time >= 0.29, "{memory} {cpu_time}");
    lab.evarc(&["record", "-n", "1", "--", "true"]).succeeded();
    assert!(lab.samples("memory")[0].unwrap() < 4e6, "evarc's own memory is no part of it");
}

#[test]
fn a_child_that_outlives_its_trial_is_reported_and_ended() {
    let lab = Lab::new();
    // Until its exec, the child has the shell's name.
    let spec = "requirements.trials = 1
        subjects.a.run = 'sleep 600 & echo $! > pid; until grep -qx sleep /proc/$!/comm; do :; done'";
    lab.try_spec(spec).succeeded();
    assert!(lab.warnings().contains("sleep outlived it and was ended"), "{}", lab.warnings());
    assert!(!std::path::Path::new("/proc").join(lab.read("pid").trim()).exists());
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error_that_shows_the_output_and_keeps_the_run() {
    let lab = Lab::new();
    lab.try_trials(&["-n", "2", "--metric", r"loss=loss (\S+)"], "echo accuracy 0.9").refused(125, "| accuracy 0.9");
    lab.replay(&[]).is("identical");
}

#[test]
fn the_authors_trials_get_the_secrets_and_the_bundle_does_not() {
    let secret = "made-up-Zq81LmTr5520xy";
    let lab = Lab::new().with_env("API_TOKEN", secret).with_file(".env", format!("DB_PASSWORD={secret}2\n"));
    let line = r#". ./.env; echo $API_TOKEN; echo $((${#API_TOKEN} + ${#DB_PASSWORD}))"#;
    lab.try_trials(&["-n", "2", "--metric", r"n=^(\d+)$", "-o", "../a.evarc"], line).succeeded();
    assert_eq!(lab.samples("n"), all(&[45.0; 2]));
    needs("zstd", "zstd");
    assert_eq!(
        lab.try_sh(&format!("zstd -dc ../a.evarc | grep -c {secret}; grep -rl {secret} ../store")).stdout,
        "0\n"
    );
    lab.replay(&[])
        .is("inconclusive")
        .notes("no trial was run, since the recorded command read the withheld file .env");
    let supplied = lab.replay(&["--with", ".env=.env", "--env", "API_TOKEN"]);
    assert_eq!(supplied.outcome("n")["verdict"], "reproduced");
}

#[test]
fn trials_refuse_to_run_without_a_peer_that_the_command_used() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (lab, address) = (Lab::new(), server.local_addr().unwrap());
    let line = format!("exec 3<>/dev/tcp/127.0.0.1/{}", address.port());
    lab.evarc(&["record", "-n", "2", "--", "bash", "-c", &line]).refused(125, &format!("connected to {address}"));
    assert_eq!(lab.samples("time"), []);
    lab.evarc(&["record", "-n", "2", "--in-place", "--", "bash", "-c", &line]).succeeded();
    assert_eq!(lab.samples("time").iter().flatten().count(), 2);
    lab.replay(&[]).is("inconclusive").notes("no trial was run");
}

#[test]
fn a_file_that_only_an_untraced_trial_wants_is_fetched() {
    let lab = Lab::new().with_file("first", "1\n").with_file("later/data", "7\n");
    // In a sandbox the shell's parent is process 1.
    let line = "if [ $PPID = 1 ]; then cat later/data; else cat first; fi";
    lab.try_trials(&["-n", "2", "--metric", NUMBER], line).succeeded();
    assert_eq!(lab.samples("n"), all(&[7.0; 2]));
    assert!(lab.components().contains(&"file:later/data".into()));
}

#[test]
fn a_trial_never_passes_with_zeroes_for_a_file_that_the_traced_run_only_looked_at() {
    let lab = Lab::new().with_file("data/a", "abc").with_file("data/b", "def");
    // Every run prints the same, so nothing but the reading itself gives the trial away.
    let line = "[ -s data/b ]; if [ $PPID = 1 ]; then f=b; else f=a; fi; tr -d '\\0' < data/$f | wc -c > count";
    let quantity = "quantities.n = { file = 'count', match = '(.+)' }";
    lab.write("evarc.toml", format!("requirements.trials = 1\nsubjects.s.run = '''{line}'''\n{quantity}"));
    lab.evarc(&["record"]).succeeded();
    assert_eq!(lab.samples("n(s)"), all(&[3.0]));
}

#[test]
fn a_budget_ends_a_trial_that_hangs() {
    let done = Lab::new().try_spec("requirements.budget = 1\nsubjects.stuck.run = 'sleep 999'");
    assert!(done.stderr.contains("far beyond the budget; if it needs longer, set `timeout`"), "{done:?}");
    assert!(done.stderr.contains("timed out after 5s") || done.stdout.contains("timed out after 5s"), "{done:?}");
}
