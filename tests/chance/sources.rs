//! Each source of chance, in the programs of `lab/unseeded.txt`.

use crate::lab::{Lab, unseeded};

#[track_caller]
fn replay_all(names: &[&str]) {
    for name in names {
        let lab = unseeded::recorded(name);
        let replay = lab.replay_of(&lab.keep_only_the_bundle(), &[]);
        assert_eq!(replay.0["verdict"], "identical", "{name}: {:#}", replay.0);
    }
}

#[test]
fn python_repeats() {
    replay_all(&["python-set-of-strings", "python-set-of-objects", "python-threads", "python-processes"]);
}

#[test]
fn shell_tools_repeat() {
    replay_all(&["urandom", "parallel-shell", "bash", "perl", "openssl"]);
}

#[test]
fn compiled_programs_repeat() {
    replay_all(&["c-address", "random-device", "random-device-static", "chrono"]);
}

#[test]
fn go_node_and_java_repeat() {
    replay_all(&["go-time-seed", "node", "java-uuid", "java-generators"]);
}

fn assert_takes_no_search(name: &str) {
    let replay = unseeded::recorded(name).replay(&[]);
    assert!(replay.is("identical").0["runs"].as_u64().unwrap() <= 3, "{:#}", replay.0);
}

#[test]
fn the_usual_clock_seed_of_c_takes_no_search() {
    assert_takes_no_search("c-time-and-pid");
}

#[test]
fn the_clock_seed_of_r_takes_no_search() {
    assert_takes_no_search("r-forks");
}

#[test]
fn a_seed_of_whole_seconds_is_another_in_a_fresh_replay() {
    unseeded::recorded("c-time-static").replay(&["--fresh"]).is("inconclusive");
}

#[test]
fn translation_serves_the_draws_and_says_what_it_cannot() {
    for name in ["python-threads", "urandom", "random-device"] {
        unseeded::recorded(name).with_env("EVARC_ISOLATION", "translation").replay(&[]).is("identical");
    }
    let lab = unseeded::recorded("c-time-and-pid").with_env("EVARC_ISOLATION", "translation");
    lab.replay(&[]).is("inconclusive").notes("could not restore the recorded process ids");
}

/// Its `getrandom` would use the vDSO, which takes a new key whenever the kernel does.
#[test]
#[cfg(target_arch = "x86_64")]
fn every_draw_of_a_new_c_library_reaches_the_tracer() {
    let lab = Lab::new();
    lab.compile(
        "draw",
        r#"
        #include <stdio.h>
        #include <sys/random.h>
        #include <dlfcn.h>
        int main(void) {
            long drawn;
            getrandom(&drawn, sizeof drawn, 0);
            void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
            printf("%ld %d %d\n", drawn, !!dlsym(vdso, "__vdso_clock_gettime"), !!dlsym(vdso, "__vdso_getrandom"));
        }"#,
        "",
    );
    let libraries = crate::lab::debian_13().join("usr/lib/x86_64-linux-gnu").display().to_string();
    let recorded = lab.record(&format!("{libraries}/ld-linux-x86-64.so.2 --library-path {libraries} ./draw"));
    assert!(recorded.stdout.ends_with(" 1 0\n"), "{recorded:?}");
    lab.assert_replays();
}

#[test]
fn a_device_behaves_as_one_and_a_flood_of_draws_ends() {
    let lab = Lab::new();
    let program = "
import os, stat
device = os.open('/dev/urandom', os.O_RDONLY)
print(stat.S_ISCHR(os.fstat(device).st_mode), os.get_inheritable(device), os.open('main.py', os.O_RDONLY))
print(len({os.urandom(16) for _ in range(200_000)}))";
    assert_eq!(lab.record_python(program).stdout, "True False 3\n200000\n");
}
