//! Every kind of component is proven as a cause, among differences that do nothing.

use crate::lab::{Lab, needs};
use crate::{cpus, explain, install_toy};

#[test]
fn a_variable() {
    let explained = explain(&Lab::new(), ["export SEED=1", "export SEED=2"], "-- sh -c 'echo $SEED'");
    assert!(explained.is_only("stdout", "env:SEED").0["runs"].as_u64().unwrap() <= 30);
}

#[test]
fn an_argument() {
    explain(&Lab::new(), ["X=1 Y=1", "X=2 Y=2"], "-- sh -c 'echo $2' sh $X $Y").is_only("stdout", "arg:5");
}

#[test]
fn one_file_of_many_and_the_file_that_it_changes() {
    let write = |text| format!("for n in $(seq 50); do echo {text} > in$n; done");
    let explained = explain(&Lab::new(), [&write("x"), &write("y")], "-- sh -c 'cat in* > /dev/null; cat in17 > out'");
    explained.is_only("file:out", "file:in17");
}

#[test]
fn the_absence_of_a_file_and_the_exit_status() {
    explain(&Lab::new(), ["touch flag", "rm flag"], "-- sh -c 'test -e flag'").is_only("exit", "file:flag");
}

#[test]
fn a_file_that_only_a_listing_shows() {
    explain(&Lab::new(), ["mkdir d; touch d/x", "touch d/y"], "-- ls d").is_only("stdout", "file:d/y");
}

#[test]
fn a_folder_that_the_first_run_left_behind() {
    explain(&Lab::new(), ["", ""], "-- mkdir out").is_only("exit", "file:out");
}

#[test]
fn a_terminal() {
    needs("script", "bsdutils");
    let wrap = "on_terminal() { script -qec \"$*\" /dev/null; }; WRAP=on_terminal";
    explain(&Lab::new(), ["", wrap], "-- test -t 1").is_only("exit", "tty");
}

#[test]
fn the_place_of_the_project() {
    explain(&Lab::new(), ["mkdir x; cd x", "mkdir y; cd y"], "-- sh -c 'pwd -P | cksum'")
        .is_only("stdout", "project-path");
}

#[test]
fn the_target_of_a_link() {
    let lab = Lab::new().with_file("x", "1").with_file("y", "2");
    explain(&lab, ["ln -s x in", "ln -sf y in"], "-- cat in").is_only("stdout", "file:in");
}

#[test]
fn the_order_of_a_listing() {
    // A tmpfs lists by time of creation.
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    let (lab, dir) = (Lab::new(), folder.path().display());
    lab.give_away(folder.path());
    let fill = |names| format!("rm -f {dir}/*; for name in {names}; do touch {dir}/$name; done");
    explain(&lab, [&fill("x y z"), &fill("z x y")], &format!("-- ls -U {dir}"))
        .is_only("stdout", &format!("order:{dir}"));
}

#[test]
fn standard_input() {
    explain(&Lab::new(), ["exec < <(echo 1)", "exec < <(echo 2)"], "-- cat").is_only("stdout", "stdin");
}

#[test]
fn a_limit_and_the_umask() {
    explain(&Lab::new(), ["ulimit -Sn 900", "ulimit -Sn 1000"], "-- sh -c 'ulimit -n'")
        .is_only("stdout", "limit:nofile");
    explain(&Lab::new(), ["umask 022", "umask 077"], "-- sh -c umask").is_only("stdout", "umask");
}

#[test]
fn the_cpu_count() {
    assert!(cpus() > 1, "this test needs two CPUs");
    let first = "WRAP=\"taskset -c $(taskset -cp $$ | sed 's/.*: //; s/[-,].*//')\"";
    explain(&Lab::new(), ["", first], "-- nproc").is_only("stdout", "cpu:count");
}

#[test]
fn a_package_is_narrowed_to_its_file() {
    needs("python3", "python3");
    let lab = Lab::new().with_env("PYTHONPATH", "../site-packages");
    let before = [1, 2].map(|version| install_toy("../site-packages", version));
    let explained = explain(&lab, [&before[0], &before[1]], "-- python3 -c 'import toy; print(toy.answer)'");
    let files = &explained.is_only("stdout", "pkg:pypi/toy").0["causes"][0]["files"];
    assert_eq!(*files, serde_json::json!([lab.beside("site-packages/toy/core.py")]));
}

#[test]
fn a_package_is_the_cause_and_not_the_variable_that_leads_to_it() {
    needs("python3", "python3");
    let before = [1, 2].map(|it| {
        format!("{}; export PYTHONPATH=../{it}/site-packages", install_toy(&format!("../{it}/site-packages"), it))
    });
    explain(&Lab::new(), [&before[0], &before[1]], "-- python3 -c 'import toy; print(toy.answer)'")
        .is_only("stdout", "pkg:pypi/toy");
}

#[test]
fn a_module_in_another_checkout_with_its_compiled_copy() {
    needs("python3", "python3");
    let checkout = |it| format!("mkdir {it}; cd {it}; echo 'x = {it}' > m.py; python3 -m compileall -q .");
    explain(&Lab::new(), [&checkout(1), &checkout(2)], "-- python3 -c 'import m; print(m.x)'")
        .is_only("stdout", "file:m.py");
}

#[test]
fn a_compiler_flag() {
    needs("gcc", "gcc");
    let source = "int printf(const char *, ...);
        int main(int n) { volatile double tiny = 1e-310; printf(\"%g\\n\", tiny * n); }";
    let lab = Lab::new().with_file("main.c", source);
    let explained =
        explain(&lab, ["export CFLAGS=-O1", "export CFLAGS=-ffast-math"], "-- sh -c 'gcc $CFLAGS main.c && ./a.out'");
    explained.is_only("stdout", "env:CFLAGS");
}

#[test]
fn a_shared_library() {
    let lab = Lab::new();
    lab.compile("libf.so", "int f(void) { return 1; }", "-shared -fPIC");
    lab.compile(
        "main",
        "#include <stdio.h>\nint f(void);\nint main() { printf(\"%d\\n\", f()); }",
        "-L. -lf -Wl,-rpath,.",
    );
    let rebuild = "sed -i s/1/2/ libf.so.c; gcc -shared -fPIC -o libf.so libf.so.c";
    explain(&lab, ["", rebuild], "-- ./main").is_only("stdout", "file:libf.so");
}
