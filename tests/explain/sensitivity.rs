use serde_json::Value;

use crate::cpus;
use crate::lab::{Lab, strings};

/// The components that matter, and the whole report.
fn fragile(lab: &Lab) -> (Vec<String>, Value) {
    let report = lab.evarc(&["sensitivity", "latest", "--json"]).succeeded().json();
    let factors = report["factors"].as_array().unwrap().iter().filter(|factor| factor["matters"] == true);
    let mut names = strings(&factors.cloned().collect(), "component");
    names.sort();
    names.dedup();
    (names, report)
}

#[test]
fn it_names_what_matters_and_what_was_tried_in_vain() {
    assert!(cpus() > 1, "this test needs two CPUs");
    let mut lab = Lab::new().with_env("SCALE", "4").with_file("d/x", "").with_file("d/y", "");
    (0..50).for_each(|number| lab.set_env(&format!("HARMLESS_{number}"), "x"));
    lab.record("echo size ${SCALE:-2}; ls -U d; date -d @0 +%H; nproc");
    let (names, report) = fragile(&lab);
    assert_eq!(names, ["cpu:count", "env:OMP_NUM_THREADS", "env:SCALE", "env:TZ", "order:d"], "{report:#}");
    let factor =
        |name: &str| report["factors"].as_array().unwrap().iter().find(|it| it["component"] == name).unwrap().clone();
    assert_eq!(factor("env:SCALE")["factor"], 0.5);
    for name in ["env:HARMLESS_7", "env:PYTHONHASHSEED", "aslr", "env-size"] {
        assert_eq!(factor(name)["matters"], false, "{name}");
    }
}

#[test]
fn a_result_that_varies_is_traced_to_the_hash_seed() {
    let lab = Lab::new();
    lab.record_python("print(*set('abcdefgh'))");
    assert_eq!(fragile(&lab).0, ["env:PYTHONHASHSEED"]);
}

#[test]
fn an_address_depends_on_randomisation_and_on_the_size_of_the_environment() {
    let lab = Lab::new();
    lab.compile("main", "#include <stdio.h>\nint main() { int here; printf(\"%lu\\n\", (unsigned long) &here); }", "");
    lab.record("./main");
    let (names, report) = fragile(&lab);
    assert!(names.contains(&"aslr".into()) && names.contains(&"env-size".into()), "{report:#}");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_locale_and_the_instruction_sets_are_seen_by_the_c_library() {
    assert!(std::arch::is_x86_feature_detected!("avx2"), "this test needs a CPU with AVX2");
    let lab = Lab::new();
    lab.compile("main", "#include <sys/platform/x86.h>\nint main() { return !CPU_FEATURE_ACTIVE(AVX2); }", "");
    lab.record("./main; echo $?; printf é | wc -m");
    assert_eq!(fragile(&lab).0, ["cpu:features", "env:LANG", "env:LC_ALL"]);
}

#[test]
fn nothing_is_blamed_for_chance() {
    let lab = Lab::new();
    lab.sh("evarc record --withhold entropy -- od -An -N32 -tu8 /dev/urandom");
    let (names, report) = fragile(&lab);
    assert_eq!((names, &report["nondeterministic"]), (vec![], &serde_json::json!(["stdout"])));
}

#[test]
fn a_changed_count_of_cpus_reaches_programs_that_count_the_machines() {
    let lab = Lab::new();
    lab.record("getconf _NPROCESSORS_ONLN; grep -c ^processor /proc/cpuinfo");
    for mode in ["namespaces", "translation"] {
        lab.sh(&format!("export EVARC_ISOLATION={mode}; evarc replay latest --cpus 1 --json > {mode}; test $? = 1"));
        let replay: serde_json::Value = serde_json::from_str(&lab.read(mode)).unwrap();
        assert_eq!(replay["causes"][0]["components"][0], "cpu:count", "{replay:#}");
        let id = replay["replay"].as_str().unwrap();
        assert_eq!(
            lab.sh(&format!("evarc checkout {id} {mode}.d > /dev/null; cat {mode}.d/*/stdout")).stdout,
            "1\n1\n"
        );
    }
}

#[test]
fn what_has_not_reached_the_run_is_untested_and_a_timed_bundle_takes_few_runs() {
    let lab = Lab::new().with_file("in", "b\na\n");
    lab.sh("evarc record -n 3 -- sh -c 'sort in; grep -c nothing /proc/stat; true'");
    let report = lab.json(&["sensitivity", "latest"]);
    let cleared = crate::lab::strings(&report["factors"], "component");
    let has_german = lab.sh("locale -a").stdout.contains("de_DE");
    assert_eq!(cleared.contains(&"env:LC_ALL".into()), has_german, "{report:#}");
    assert!(
        !cleared.contains(&"cpu:count".into()) && report["untested"].to_string().contains("/proc/stat"),
        "{report:#}"
    );
    // A run that the machine holds up twice in a row is followed up in pairs.
    assert!(report["runs"].as_u64() < Some(400), "{report:#}");
}
