//! evarc ends, stops and forks as its command does.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, waitpid};

use crate::lab::{Done, Lab, wait_until};

fn start(lab: &Lab, line: &str) -> (Child, Pid) {
    let mut command = lab.command("evarc");
    command.args(["record", "--", "sh", "-c", line]).process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = command.spawn().unwrap();
    lab.wait_for("ready");
    let pid = Pid::from_child(&child);
    (child, pid)
}

fn finish(child: Child) -> Done {
    Done::of(child.wait_with_output().unwrap())
}

#[test]
fn a_failed_run_is_recorded_with_its_exit_code() {
    let lab = Lab::new();
    assert_eq!(lab.evarc(&["record", "--", "sh", "-c", "echo so far; exit 3"]).code(), 3);
    assert_eq!(lab.show()["exit"], 3);
    lab.assert_replays();
}

#[test]
fn evarc_dies_of_the_signal_that_its_command_died_of() {
    let lab = Lab::new();
    lab.compile("crash", "int main(void) { *(volatile int *)0 = 1; }", "");
    assert_eq!(lab.evarc(&["record", "--", "./crash"]).status.signal(), Some(libc::SIGSEGV));
    assert_eq!(lab.show()["exit"], 139);
    lab.assert_replays();
}

#[test]
fn evarcs_own_failures_exit_as_those_of_env_do() {
    let lab = Lab::new().with_file("data", "");
    lab.evarc(&["record", "--", "no-such-program"]).refused(127, "no-such-program");
    lab.evarc(&["record", "--", "./data"]).refused(126, "Permission denied");
    lab.evarc(&["record", "--no-such-flag", "--", "true"]).refused(125, "--no-such-flag");
    lab.evarc(&["record", "-o", "nowhere/x.evarc", "--", "touch", "ran"]).refused(125, "nowhere");
    lab.evarc(&["record", "--ignore", "(", "--", "touch", "ran"]).refused(125, "regular expression");
    assert!(!lab.path("ran").exists());
    assert_eq!(lab.json(&["log"]), serde_json::json!([]));
}

#[test]
fn a_terminated_run_is_recorded_and_its_replay_ends() {
    let lab = Lab::new();
    let (child, pid) = start(&lab, "echo begun; : > ready; exec sleep 1000");
    kill_process(pid, Signal::TERM).unwrap();
    assert_eq!(finish(child).status.signal(), Some(libc::SIGTERM));
    assert_eq!(lab.show()["exit"], 143);
    assert!(lab.gaps()[0].contains("SIGTERM"));
    assert_ne!(lab.replay(&[]).0["verdict"], "diverged");
}

#[test]
fn a_signal_to_the_whole_group_reaches_the_command_once() {
    let lab = Lab::new();
    let counter = r#"#include <signal.h>
        #include <stdio.h>
        #include <unistd.h>
        static volatile int count;
        static void on_signal(int signal) { count++; }
        int main(void) {
            signal(SIGRTMIN, on_signal);
            fclose(fopen("ready", "w"));
            while (!count) usleep(1000);
            for (int i = 0; i < 300; i++) usleep(1000);
            printf("%d\n", count);
        }"#;
    lab.compile("counter", counter, "");
    let (child, pid) = start(&lab, "exec ./counter");
    // Real-time signals are queued, so a second one could not hide behind the first.
    lab.sh(&format!("kill -s RTMIN -- -{}", pid.as_raw_pid()));
    assert_eq!(finish(child).succeeded().stdout, "1\n");
}

#[test]
fn ctrl_c_is_the_commands_to_handle() {
    let lab = Lab::new();
    let (child, pid) = start(&lab, "trap 'echo saved; exit 7' INT; : > ready; while :; do sleep 0.05; done");
    kill_process_group(pid, Signal::INT).unwrap();
    let done = finish(child);
    assert_eq!((done.code(), done.stdout.as_str()), (7, "saved\n"));
    assert_eq!(lab.show()["exit"], 7);
}

#[test]
fn evarc_stops_and_goes_on_with_its_command() {
    let lab = Lab::new();
    let (child, pid) = start(&lab, ": > ready; kill -STOP $$; echo went on");
    let (_, status) = waitpid(Some(pid), WaitOptions::UNTRACED).unwrap().unwrap();
    assert!(status.stopped());
    kill_process(pid, Signal::CONT).unwrap();
    assert_eq!(finish(child).succeeded().stdout, "went on\n");
    assert_eq!(lab.replay(&[]).0["verdict"], "identical");
}

#[test]
fn killing_evarc_kills_the_command() {
    let lab = Lab::new();
    let (child, pid) = start(&lab, "echo $$ > pid; : > ready; exec sleep 1000");
    kill_process(pid, Signal::KILL).unwrap();
    finish(child);
    let command = format!("/proc/{}", lab.read("pid").trim());
    wait_until("the command's end", || !std::path::Path::new(&command).exists());
}

#[test]
fn the_death_of_the_recording_process_is_reported() {
    let lab = Lab::new();
    let (child, pid) = start(&lab, ": > ready; exec sleep 1000");
    lab.sh(&format!("kill -KILL $(cat /proc/{0}/task/{0}/children)", pid.as_raw_pid()));
    finish(child).refused(125, "ended early with SIGKILL");
}

#[test]
fn the_command_inherits_exactly_what_evarc_did() {
    let lab = Lab::new();
    let probe = "sh -c 'env | grep -v ^_=; umask; ulimit -n; grep -E \"Sig(Ign|Blk)\" /proc/self/status | cut -c18-; ls /proc/self/fd'";
    let run =
        |prefix: &str| lab.sh(&format!("umask 027; ulimit -n 333; trap '' HUP; {prefix} {probe} <&-; true")).stdout;
    assert_eq!(run("evarc record --"), run(""));
    lab.assert_replays();
}

#[test]
fn threads_static_programs_and_folder_descriptors_are_followed() {
    let lab =
        Lab::new().with_file("data/by-thread", "one\n").with_file("data/by-child", "two\n").with_file("how", "three\n");
    let program = r#"#include <fcntl.h>
        #include <linux/openat2.h>
        #include <pthread.h>
        #include <sys/syscall.h>
        #include <sys/wait.h>
        #include <unistd.h>
        static int folder;
        static void show(int fd) { char text[16]; write(1, text, read(fd, text, sizeof text)); }
        static void *in_thread(void *name) { show(openat(folder, name, O_RDONLY)); return 0; }
        int main(void) {
            pthread_t thread;
            folder = open("data", O_PATH);
            pthread_create(&thread, 0, in_thread, "by-thread");
            pthread_join(thread, 0);
            if (!fork()) { fchdir(folder); show(open("by-child", O_RDONLY)); return 0; }
            wait(0);
            show(syscall(SYS_openat2, folder, "../how", &(struct open_how){0}, sizeof(struct open_how)));
        }"#;
    lab.compile("reader", program, "-static -pthread -w");
    assert_eq!(lab.record("./reader").stdout, "one\ntwo\nthree\n");
    lab.assert_replays();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_child_is_traced() {
    let lab = Lab::new().with_file("in", "thirty-two\n");
    assert!(std::path::Path::new("/usr/lib32/libc.a").exists(), "run tests/run, which installs gcc for 32 bits");
    let program = "#include <stdio.h>\nint main(void) { char line[32]; puts(fgets(line, 32, fopen(\"in\", \"r\"))); }";
    lab.compile("narrow", program, "-m32 -idirafter /usr/include/x86_64-linux-gnu");
    lab.record("./narrow");
    assert_eq!(lab.gaps(), [""; 0]);
    if lab.json(&["doctor"])["isolation"]["mode"] == "translation" {
        lab.replay(&[]).is("inconclusive").notes("started the 32-bit program");
    } else {
        lab.assert_replays();
    }
}

#[test]
fn a_daemon_is_a_gap_and_goes_on_working() {
    let lab = Lab::new().with_file("later", "read after evarc returned\n");
    lab.record("(while [ ! -e go ]; do sleep 0.05; done; cat later > copy.tmp; mv copy.tmp copy) > /dev/null 2>&1 &");
    assert!(lab.gaps().iter().any(|gap| gap.starts_with("daemon: sh outlived")), "{:?}", lab.gaps());
    assert_eq!(lab.json(&["gc"])["postponed"], false);
    lab.write("go", "");
    lab.wait_for("copy");
    assert_eq!(lab.read("copy"), "read after evarc returned\n");
}

#[test]
fn scripts_bring_their_interpreters() {
    let lab = Lab::new()
        .with_file("inner", "#!/bin/sh\necho inner \"$1\"\n")
        .with_file("outer", "#!./inner\n")
        .with_file("bare", "echo bare\n");
    lab.sh("chmod +x inner outer bare; evarc record --name bare -- ./bare; evarc record -- ./outer");
    lab.replay_of("bare", &[]).is("identical");
    lab.assert_replays();
}

#[test]
fn a_thread_that_stops_often_keeps_the_cpus_that_it_has() {
    let lab = Lab::new();
    let program = r#"
        #define _GNU_SOURCE
        #include <pthread.h>
        #include <sched.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/wait.h>
        #include <unistd.h>
        void stop_often(void) { for (int n = 0; n < 40; n++) access("absent", F_OK); }
        void *count(void *unused) {
            cpu_set_t own;
            sched_getaffinity(0, sizeof own, &own);
            dprintf(1, "%d\n", CPU_COUNT(&own));
            return 0;
        }
        void status(void) {
            char line[4096];
            FILE *file = fopen("/proc/self/status", "r");
            while (fgets(line, sizeof line, file)) if (strstr(line, "Cpus_allowed_list")) dprintf(1, "%s", line);
            fclose(file);
        }
        int main(void) {
            for (int round = 0; round < 50; round++) {
                pthread_t thread;
                stop_often(), count(0);
                stop_often(), status();
                stop_often(), pthread_create(&thread, 0, count, 0), pthread_join(thread, 0);
                stop_often();
                if (!fork()) count(0), _exit(0);
                wait(0);
            }
            cpu_set_t one = {0};
            CPU_SET(sched_getcpu(), &one);
            stop_often(), sched_setaffinity(0, sizeof one, &one), stop_often(), count(0);
        }"#;
    lab.compile("placed", program, "-pthread -w");
    assert_eq!(lab.record("./placed").stdout, lab.sh("./placed").stdout);
}

#[test]
fn a_job_that_is_sent_sigstop_stops_its_command() {
    let lab = Lab::new();
    let (child, pid) = start(&lab, "echo $$ > pid; : > ready; until [ -p go ]; do sleep 0.02; done; echo went on");
    let status = format!("/proc/{}/status", lab.read("pid").trim());
    let is_held = || std::fs::read_to_string(&status).unwrap().contains("stop)");
    kill_process(pid, Signal::STOP).unwrap();
    // Each of its calls stops it for a moment too.
    wait_until("the command's stop", || (0..20).all(|_| (std::thread::sleep(Duration::from_millis(10)), is_held()).1));
    lab.sh("mkfifo go");
    assert!(is_held());
    kill_process(pid, Signal::CONT).unwrap();
    assert_eq!(finish(child).succeeded().stdout, "went on\n");
}

#[test]
fn ignored_signals_neither_break_off_a_wait_nor_keep_it_from_ending() {
    let lab = Lab::new();
    let program = r#"#include <errno.h>
        #include <signal.h>
        #include <stdio.h>
        #include <sys/epoll.h>
        #include <unistd.h>
        static void on_alarm(int signal) {}
        int main(void) {
            int parent = getpid(), child = fork(), waits = epoll_create1(0);
            struct epoll_event event;
            sigset_t none = {0};
            signal(SIGALRM, on_alarm);
            while (!child) kill(parent, SIGWINCH), usleep(20000);
            printf("%d\n", epoll_wait(waits, &event, 1, 300));
            sigtimedwait(&none, 0, &(struct timespec){0, 300000000});
            printf("%d\n", errno == EAGAIN);
            alarm(1);
            epoll_wait(waits, &event, 1, 100000);
            printf("%d\n", errno == EINTR);
            kill(child, SIGKILL);
        }"#;
    lab.compile("waits", program, "");
    assert_eq!(lab.record("./waits").stdout, "0\n1\n1\n");
}
