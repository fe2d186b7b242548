//! Real experiments, replayed from their file alone: by an ordinary user, and in a Debian 13 root
//! that has none of their software.

mod lab;

use std::path::Path;
use std::process::Command;

use lab::{Done, Lab, Replay, debian_13, finish, finish_with_input, is_root, strings, workloads};

/// The lab's folder is the root's /mnt.
fn in_debian_13(lab: &Lab, args: &[&str]) -> Done {
    // Root goes in by a bare chroot. Anyone else needs a user namespace, and there a chroot will not do.
    let (namespaces, enter) = if is_root() {
        ("-m", r#"exec chroot "$0" "$@""#)
    } else {
        (
            "-Urm",
            r#"for d in dev proc; do mount --rbind /$d "$0/$d"; done; mount --rbind "$0" "$0"; cd "$0"; pivot_root . srv; exec "$@""#,
        )
    };
    let script = format!(r#"set -e; mount --bind "$LAB" "$0/mnt"; {enter}"#);
    let mut command = Command::new("unshare");
    command.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin").env("LAB", lab.beside(""));
    command.env("EVARC_STORE", "/mnt/store-13").env("TMPDIR", "/mnt/tmp");
    finish(command.args([namespaces, "sh", "-c", &script]).arg(debian_13()).arg("/mnt/bin/evarc").args(args))
}

/// Returns the bundle's file.
fn assert_replays_everywhere(lab: &Lab, verdict: &str) -> String {
    assert_eq!(lab.gaps(), [""; 0]);
    let file = lab.keep_only_the_bundle();
    lab.replay_of(&file, &[]).is(verdict);
    let name = Path::new(&file).file_name().unwrap().display();
    Replay(in_debian_13(lab, &["replay", &format!("/mnt/{name}"), "--json"]).json()).is(verdict);
    file
}

fn record(lab: &Lab, command: &[&str]) {
    lab.evarc(&[&["record", "--"], command].concat()).succeeded();
}

#[test]
fn a_scikit_learn_script() {
    let lab = workloads::training(Lab::new()).with_file("../noisier.csv", workloads::table(5));
    record(&lab, &workloads::TRAIN);
    assert!(lab.components().contains(&"pkg:deb/python3-sklearn".into()));
    let file = assert_replays_everywhere(&lab, "identical");
    let changed = lab.replay_of(&file, &["--with", "data.csv=../noisier.csv"]);
    assert_eq!(changed.is("diverged").outcome("file:results.csv")["verdict"], "diverged");
}

#[test]
fn make_over_fifty_files_and_then_the_program() {
    let lab = workloads::c_project(Lab::new()).with_file("../others", "1 2 4\n");
    record(&lab, &workloads::BUILD);
    assert_eq!(strings(&lab.show()["outputs"], "name").iter().filter(|name| name.ends_with(".o")).count(), 50);
    let file = assert_replays_everywhere(&lab, "identical");
    let changed = lab.replay_of(&file, &["--with", "numbers=../others"]);
    assert!(changed.is("diverged").outcome("file:sums")["detail"].to_string().contains("line 3"));
}

#[test]
fn a_shell_pipeline_that_reads_stdin() {
    let lab = Lab::new();
    let line = "tr -cs a-z '\\n' | sort | uniq -c | awk '$1 > 1' | tee common";
    finish_with_input(lab.command("evarc").args(["record", "--", "sh", "-c", line]), b"to be or not to be").succeeded();
    assert_replays_everywhere(&lab, "identical");
}

#[test]
fn a_training_log_with_colours_and_timings_on_a_terminal() {
    let program = r#"
import datetime, os, sys, time
assert all(os.isatty(fd) for fd in range(3))
print("started", datetime.datetime.now().isoformat(), "pid", os.getpid(), "width", os.get_terminal_size().columns)
rate = float(open("rate").read())
for epoch in range(1, 4):
    start = time.perf_counter()
    for step in range(20):
        sum(range(20000))
        print(f"\r{step * 5}% [{time.perf_counter() - start:.3f}s]", end="", file=sys.stderr, flush=True)
    print(f"\x1b[32mepoch {epoch}\x1b[0m loss {rate / epoch:.4f} in {time.perf_counter() - start:.7f}s")
"#;
    let lab = Lab::new().with_file("train.py", program).with_file("rate", "0.9").with_file("../other", "0.8");
    let screen = lab.on_terminal("evarc record -- python3 train.py", &[]).succeeded().stdout;
    assert!(screen.contains("width 100\r\n") && screen.contains("\x1b[32mepoch 3"), "{screen}");
    let file = assert_replays_everywhere(&lab, "consistent");
    assert!(lab.replay_of(&file, &[]).outcome("stdout")["measured"].to_string().contains("line 2: in "));
    let changed = lab.replay_of(&file, &["--with", "rate=../other"]);
    assert!(changed.is("diverged").outcome("stdout")["detail"].to_string().contains("0.9000 -> 0.8000"));
}

#[test]
fn a_client_and_its_server_on_loopback() {
    let program = r#"
import subprocess, sys, urllib.request
server = subprocess.Popen([sys.executable, "-u", "-m", "http.server", "-b", "127.0.0.1", "0"], stdout=subprocess.PIPE, text=True)
port = server.stdout.readline().split("port ")[1].split()[0]
print(urllib.request.urlopen(f"http://localhost:{port}/page.txt").read())
server.terminate()
server.wait()
"#;
    let lab = Lab::new().with_file("page.txt", "served");
    assert_eq!(lab.record_python(program).stdout, "b'served'\n");
    assert_replays_everywhere(&lab, "identical");
}
