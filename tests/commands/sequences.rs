//! Whatever a run does to its files, the replay does the same.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::lab::Lab;

const PATHS: &[&str] =
    &["a", "b", "twin", "link", "d", "d/a", "d/e", "d/e/a", "d/new", "new", "new/a", "to-d/a", "to-d/e"];
/// Each may fail, and then has to fail in the same way.
const OPERATIONS: &[&str] = &[
    "cat X",
    "echo one > X",
    "echo two >> X",
    "truncate -s 2 X",
    "stat -c '%F %a' X",
    "test -s X",
    "chmod 750 X",
    "rm X",
    "rm -r X",
    "rmdir X",
    "mkdir X",
    "ls X",
    "readlink X",
    "mv -T X Y",
    "cp -T X Y",
    "cp -rT X copy && mv -T copy Y",
    "ln -T X Y",
    "ln -sT X Y",
    "sed -i s/o/0/ X",
];

/// Loaded into a program, it has that patched for the ring at once, and signalled a thousand times a second.
const STORM: &str = r#"#include <fcntl.h>
    #include <signal.h>
    #include <sys/stat.h>
    #include <sys/time.h>
    #include <unistd.h>
    static void on_timer(int signal) {}
    __attribute__((constructor)) static void begin(void) {
        for (int n = 0; n < 12; n++) close(open(".", O_PATH)), close(openat(AT_FDCWD, ".", O_PATH)), stat(".", &(struct stat){0});
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, 0);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1}}, 0);
    }"#;

fn step() -> impl Strategy<Value = String> {
    let (operation, path) = (prop::sample::select(OPERATIONS), prop::sample::select(PATHS));
    (operation, path.clone(), path)
        .prop_map(|(operation, x, y)| operation.replace('X', x).replace('Y', y) + "; echo $?\n")
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 150,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_random_sequence_of_file_operations_replays(steps in prop::collection::vec(step(), 10..40), is_stormy: bool) {
        let lab = Lab::new().with_file("a", "of a\n").with_file("b", "of b\n").with_file("d/a", "of d\n").with_file("d/e/a", "of e\n");
        lab.sh("ln b twin; ln -s a link; ln -s d to-d");
        lab.compile("storm.so", STORM, "-shared -fPIC");
        lab.record(&format!("{}{}", if is_stormy { "export LD_PRELOAD=$PWD/storm.so\n" } else { "" }, steps.concat()));
        prop_assert_eq!(lab.gaps(), [""; 0]);
        let replay = lab.evarc(&["replay", "latest"]);
        prop_assert!(replay.status.success(), "{replay:?}");
    }
}
