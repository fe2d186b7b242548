//! A seed from the clock is kept, and a duration is never taken from it.

use crate::lab::Lab;
use crate::printed;

/// Waits for a deadline, and prints a draw and a bare duration. A negative draw never passes for one by luck.
const PROGRAM: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
static __attribute__((noinline)) long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}
static void work(void) {
    long end = now(CLOCK_MONOTONIC) + 1000000L * atoi(getenv("WORK"));
    struct timespec deadline = {end / 1000000000L, end % 1000000000L};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, 0)) {}
}
int main(void) {
    CASE
    srand(seed);
    printf("drawn %d\n%.7f\n", -rand(), (end - start) / 1e9);
}"#;

#[track_caller]
fn keeps_its_seed_and_takes_its_time(case: &str) {
    // A busy machine wakes the program some milliseconds late, and a number that strays far may be chance.
    let lab = Lab::new().with_env("WORK", "200");
    lab.compile("timed", &PROGRAM.replace("CASE", case), "");
    let recorded = lab.evarc(&["record", "--name", "timed", "--", "./timed"]).succeeded().stdout;
    // With the work as recorded, the duration must not be confirmed.
    lab.replay_of("timed", &[]).is("consistent").notes("of the clock");

    let replay = lab.replay_of("timed", &["--env", "WORK=500", "--no-explain"]);
    let replayed = printed(&lab, &replay);
    assert_eq!(replayed.lines().next(), recorded.lines().next(), "{:#}", replay.0);
    let seconds: f64 = replayed.lines().last().unwrap().parse().unwrap();
    assert!((0.5..30.0).contains(&seconds), "{replayed}");
}

#[test]
fn a_wall_seed_beside_a_monotonic_timer() {
    keeps_its_seed_and_takes_its_time(
        "long seed = now(CLOCK_REALTIME), start = now(CLOCK_MONOTONIC); work(); long end = now(CLOCK_MONOTONIC);",
    );
}

#[test]
fn a_seed_inside_a_wall_timer() {
    keeps_its_seed_and_takes_its_time(
        "long start = now(CLOCK_REALTIME), seed = now(CLOCK_REALTIME); work(); long end = now(CLOCK_REALTIME);",
    );
}

#[test]
fn a_seed_that_is_the_start_of_its_timer() {
    keeps_its_seed_and_takes_its_time(
        "long start = now(CLOCK_MONOTONIC), seed = start; work(); long end = now(CLOCK_MONOTONIC);",
    );
}

#[test]
fn a_monotonic_seed_and_timer() {
    keeps_its_seed_and_takes_its_time(
        "long start = now(CLOCK_MONOTONIC), seed = now(CLOCK_MONOTONIC); work(); long end = now(CLOCK_MONOTONIC);",
    );
}

#[test]
fn a_timer_whose_two_ends_are_seeds_is_not_confirmed() {
    let lab = Lab::new().with_env("WORK", "30");
    let case = "long start = now(CLOCK_REALTIME); work(); long end = now(CLOCK_REALTIME), seed = start ^ end;";
    lab.compile("timed", &PROGRAM.replace("CASE", case).replace("%.7f", "%.2f"), "");
    lab.evarc(&["record", "--", "./timed"]).succeeded();
    lab.replay(&[]).is("inconclusive").notes("would fake a duration");
}
