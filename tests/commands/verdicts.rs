//! What a replay says of results, measurements and chance, with no flags from the author.

use serde_json::json;

use crate::lab::Lab;

/// Prints a result, and a rate under a name that evarc does not know.
const BENCHMARK: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }
static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 1; }
int main(void) {
    double start = now();
    nanosleep(&(struct timespec){0, 50000000 * setting("DRAG")}, NULL);
    printf("Summe %d Tempo %.3f\n", 42 * setting("SCALE"), 1000 / (now() - start));
}"#;

fn benchmark(flags: &[&str]) -> Lab {
    let lab = Lab::new();
    lab.compile("bench", BENCHMARK, "");
    lab.evarc(&[&["record"], flags, &["--", "./bench"]].concat()).succeeded();
    lab
}

#[test]
fn a_rate_without_a_label_is_not_confirmed_and_the_result_beside_it_is() {
    let lab = benchmark(&[]);
    let replay = lab.replay(&[]);
    assert_eq!(replay.is("consistent").0["unconfirmed"], 1);
    assert_eq!(lab.json(&["verify", replay.0["replay"].as_str().unwrap()])["ok"], true);

    let changed = lab.replay(&["--env", "SCALE=2", "--no-explain"]);
    let lines = &changed.is("diverged").outcome("stdout")["lines"];
    assert!(lines[0].as_str().unwrap().starts_with("Summe 42 Tempo"), "{lines}");
    assert!(lines[1].as_str().unwrap().starts_with("Summe 84 Tempo"), "{lines}");
}

#[test]
fn a_changed_speed_is_caught_in_paired_rounds_and_a_harmless_change_is_not() {
    let lab = benchmark(&[]);
    let slower = lab.replay(&["--env", "DRAG=5"]);
    assert!(slower.is("diverged").outcome("stdout")["detail"].as_str().unwrap().contains("paired rounds"));
    assert_eq!(slower.0["causes"][0]["components"], json!(["env:DRAG"]));
    lab.replay(&["--env", "IDLE=1"]).is("consistent");
}

#[test]
fn a_line_that_only_the_recording_has_among_measurements_is_not_blamed_on_a_change() {
    let (lab, end) = (Lab::new(), std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() + 4);
    lab.compile("bench", BENCHMARK, "");
    lab.record(&format!("./bench; [ $(date +%s) -ge {end} ] || echo outlier"));
    let has_outlier = lab.evarc(&["show", "latest", "--stdout"]).stdout.contains("outlier");
    crate::lab::wait_until("the outlier ends", || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() >= end);
    lab.replay(&["--env", "IDLE=1"]).is(if has_outlier { "inconclusive" } else { "consistent" });
}

#[test]
fn a_program_that_reads_its_clock_millions_of_times_is_slowed_by_pauses_alone() {
    let (lab, sleep) = (Lab::new(), r#"nanosleep(&(struct timespec){0, 50000000 * setting("DRAG")}, NULL);"#);
    lab.compile("bench", &BENCHMARK.replace(sleep, "for (int read = 0; read < 5000000; read++) now();"), "");
    lab.evarc(&["record", "--", "./bench"]).succeeded();
    let replay = lab.replay(&[]);
    // On a busy machine the pauses may not stand out, and then the rate looks like chance.
    assert!(replay.0["verdict"] != "diverged" && replay.0["runs"].as_u64() >= Some(4), "{:#}", replay.0);
}

#[test]
fn trials_sample_a_printed_number_with_no_pattern() {
    // The sandbox does not restore the clock, so the number can fall between the recording and the replay.
    let lab = Lab::new();
    let program = |shift: &str| format!("echo steps 7 ertrag $(({shift} + $(od -An -N1 -tu1 /dev/urandom)))");
    let record = |line: &str| lab.evarc(&["record", "-n", "30", "--", "sh", "-c", line]).succeeded();
    record(&program("10000"));
    let same = lab.replay(&["--fresh"]);
    assert_eq!(same.outcome("stdout")["verdict"], "reproduced", "{:#}", same.0);

    let seconds = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let ends_in_time = |end: &u64| {
        record(&program(&format!("($(date +%s) < {end} ? 1000000 : 10000)")));
        seconds() < *end
    };
    let end = [5, 20, 50].into_iter().map(|margin| seconds() + margin).find(ends_in_time).unwrap();
    crate::lab::wait_until("the number falls", || seconds() >= end);
    lab.replay(&["--no-explain"]).is("diverged");
}

#[test]
fn chance_is_inconclusive_and_the_reader_can_leave_it_out() {
    let lab = Lab::new();
    lab.record("echo total 5; od -An -N8 -tx8 /dev/urandom > draw.txt");
    let open = lab.replay(&["--fresh"]);
    assert!(open.is("inconclusive").0["next"].to_string().contains(r#""--fresh","--ignore-file""#), "{:#}", open.0);
    let chosen = lab.replay(&["--fresh", "--ignore-file", "draw.txt"]);
    assert_eq!(chosen.is("identical").0["chosen"], json!(["--ignore-file", "draw.txt"]));
}

#[test]
fn the_reader_can_name_the_result_among_numbers_that_vary() {
    let lab = Lab::new();
    lab.record("echo draw $(od -An -N8 -tx8 /dev/urandom) total ${TOTAL:-5}");
    let metric = ["--metric", r"total=total (\d+)", "--no-explain"];
    assert_eq!(lab.replay(&metric).is("reproduced").outcome("total")["recorded"], 5.0);
    lab.replay(&[&metric[..], &["--env", "TOTAL=6"]].concat()).is("diverged");
}

#[test]
fn a_number_on_stderr_counts_and_an_extra_warning_does_not() {
    let lab = Lab::new();
    lab.record("[ -z \"$WARN\" ] || echo 'old option' >&2; echo accuracy ${A:-0.93} >&2");
    lab.replay(&["--env", "A=0.10", "--no-explain"]).is("diverged");
    assert!(lab.replay(&["--env", "WARN=1"]).is("identical").outcome("stderr")["aside"].is_string());
}

#[test]
fn a_file_that_is_written_again_with_the_same_bytes_is_a_result() {
    let lab = Lab::new().with_file("out", "5\n");
    lab.record("[ -n \"$SKIP\" ] || echo 5 > out");
    assert_eq!(lab.replay(&[]).is("identical").outcome("file:out")["verdict"], "identical");
    lab.replay(&["--env", "SKIP=1", "--no-explain"]).is("diverged");
}

#[test]
fn a_time_zone_that_the_bundle_lacks_is_supplied_or_named() {
    let lab = Lab::new();
    lab.record("date -d @0 +%H");
    assert_eq!(
        lab.replay(&["--env", "TZ=Asia/Tokyo", "--no-explain"]).is("diverged").outcome("stdout")["replayed"],
        "09"
    );
    lab.replay(&["--env", "TZ=Mars/Olympus"]).is("inconclusive").notes("may have had no effect");
}

#[test]
fn a_run_that_only_loads_its_token_gets_a_verdict() {
    let lab = Lab::new().with_env("HF_TOKEN", "hf_madeUpQ7x9Lk2Vb8Nw4Rt6Yz1Ac3De5FgHj");
    lab.record("case $HF_TOKEN in hf_*) echo ${N:-5};; *) exit 1;; esac");
    lab.replay(&[]).is("identical");
    lab.replay(&["--env", "N=6", "--no-explain"]).is("diverged");
}

#[test]
fn a_difference_through_proc_is_no_divergence() {
    let lab = Lab::new();
    lab.record("cut -d. -f1 /proc/uptime; sleep 1");
    assert_ne!(lab.replay(&[]).0["verdict"], "diverged");

    lab.record("read load < /proc/loadavg; echo ${N:-5}");
    lab.replay(&["--env", "N=9", "--no-explain"]).is("diverged");
}

#[test]
fn a_failed_recording_says_so_in_its_verdict_and_a_crash_shows_its_last_words() {
    let lab = Lab::new();
    assert_eq!(lab.evarc(&["record", "--", "sh", "-c", "exit 4"]).code(), 4);
    assert_eq!(lab.replay(&[]).0["recording_failed"], true);
    lab.record("[ -z \"$CRASH\" ] || { echo out of widgets >&2; exit 2; }");
    lab.replay(&["--env", "CRASH=1", "--no-explain"]).is("diverged").notes("out of widgets");
}
