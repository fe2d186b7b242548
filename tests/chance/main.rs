//! Unseeded programs, replayed with the entropy and the clock that they had.

mod causes;
mod clock;
#[path = "../lab/mod.rs"]
mod lab;
mod safety;
mod sources;

use lab::{Lab, Replay};

const UNSEEDED: &str = "import os, random\nprint('accuracy', random.random() * float(os.environ.get('SCALE', 1)))";

fn unseeded() -> Lab {
    let lab = Lab::new();
    lab.record_python(UNSEEDED);
    lab
}

/// What the replay's own bundle has as standard output.
fn printed(lab: &Lab, replay: &Replay) -> String {
    lab.evarc(&["show", replay.0["replay"].as_str().unwrap(), "--stdout"]).succeeded().stdout
}

#[test]
fn a_replay_says_whether_it_needed_the_recorded_randomness() {
    let lab = unseeded();
    let replay = lab.replay(&[]);
    replay.is("identical").notes("stdout needed the recorded randomness: the run is repeatable");
    assert_eq!((&replay.0["needed_chance"], &replay.0["runs"]), (&true.into(), &2.into()));
    assert!(lab.components().contains(&"entropy".into()));

    lab.record_python("import random\nrandom.seed(1)\nprint(random.random())");
    let replay = lab.replay(&[]);
    assert_eq!((&replay.is("identical").0["runs"], replay.0["notes"].as_array().unwrap().len()), (&1.into(), 0));
}

#[test]
fn each_recording_draws_anew() {
    let lab = Lab::new();
    assert_ne!(lab.record_python(UNSEEDED).stdout, lab.record_python(UNSEEDED).stdout);
}

#[test]
fn a_fresh_replay_shows_where_the_recorded_figure_lies() {
    let lab = unseeded();
    lab.replay(&["--fresh"]).is("inconclusive").notes("as recorded, is above").notes("fresh runs");
    lab.replay(&["--network"]).is("inconclusive").notes("with --network a replay draws fresh entropy");

    lab.sh(r"evarc record --metric 'score=accuracy (\S+)' -- python3 main.py");
    lab.replay(&["--fresh"]).is("inconclusive").notes("score 0.").notes("of 10 fresh runs");
    lab.replay(&["--fresh", "-n", "3"]).notes("of 3 fresh runs");
}

#[test]
fn a_drawn_result_that_looks_like_a_date_or_a_duration_is_not_passed() {
    let lab = Lab::new();
    for result in ["'peak: %d-03-04' % random.randrange(1900, 2099)", "'latency: %.6f ms' % random.expovariate(1)"] {
        lab.record_python(&format!("import random\nfor _ in range(3): print({result})"));
        lab.replay(&["--fresh"]).is("inconclusive");
        assert_eq!(lab.replay(&[]).is("identical").0["needed_chance"], true);
    }
}

#[test]
fn a_bare_number_that_one_slowed_run_has_moved_is_tested_again_although_runs_are_slow() {
    // It moves further than a measurement would, as a draw may. Three runs use up the time for reruns.
    let lab = Lab::new();
    lab.record_python(
        "import os, time\nstart = time.monotonic()\nos.system('sleep 3.4')\nprint(int(1e6 * (time.monotonic() - start) ** 4))",
    );
    let replay = lab.replay(&[]);
    assert!(replay.0["runs"].as_u64().unwrap() > 3, "{:#}", replay.0);
}

#[test]
fn a_declared_result_of_one_run_is_confirmed_and_trials_draw_anew() {
    let lab = Lab::new().with_file("main.py", UNSEEDED);
    lab.sh(r"evarc record --metric 'accuracy=accuracy (\S+)' -- python3 main.py");
    let replay = lab.replay(&[]);
    assert_eq!(replay.outcome("accuracy")["recorded"], replay.outcome("accuracy")["replayed"]);
    replay.notes("accuracy needed the recorded randomness");
    lab.replay(&["--env", "SCALE=2", "--no-explain"]).is("diverged");

    lab.sh(r"evarc record -n 4 --metric 'accuracy=accuracy (\S+)' -- python3 main.py");
    let replay = lab.replay(&["--budget", "1s"]);
    assert_ne!(replay.outcome("accuracy")["recorded"], replay.outcome("accuracy")["replayed"]);
}

#[test]
fn a_race_is_named_and_shown_on_one_cpu() {
    // A thread that waits its turn on the same CPU always loses.
    const RACE: &str = r#"
        #include <pthread.h>
        #include <sched.h>
        #include <stdio.h>
        #ifdef __aarch64__
        static long cycles(void) { long now; __asm__ volatile("mrs %0, cntvct_el0" : "=r"(now)); return now; }
        #else
        static long cycles(void) { return __builtin_ia32_rdtsc(); }
        #endif
        static volatile long count, is_over;
        static void *spin(void *none) { while (!is_over) count++; return none; }
        int main(void) {
            cpu_set_t cpus;
            sched_getaffinity(0, sizeof cpus, &cpus);
            pthread_t thread;
            pthread_create(&thread, 0, spin, 0);
            while (!count) sched_yield();
            is_over = 1;
            pthread_join(thread, 0);
            printf("loss %ld\n", CPU_COUNT(&cpus) > 1 ? count * 7919 % 100003 + cycles() % 1009 : 0);
        }"#;
    let lab = Lab::new();
    assert!(std::thread::available_parallelism().unwrap().get() > 1, "this test needs two CPUs");
    lab.compile("race", RACE, "-pthread");
    lab.record("./race");
    lab.replay(&[]).is("inconclusive").notes("scheduling is the reason");
}
