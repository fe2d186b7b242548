//! The tracer's fast path sees what its stops would see, and a program cannot feel it.

use serde_json::Value;

use crate::lab::{Lab, debian_13, needs};

const HEAD: &str = r#"#define _GNU_SOURCE
    #include <errno.h>
    #include <fcntl.h>
    #include <pthread.h>
    #include <signal.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/resource.h>
    #include <sys/socket.h>
    #include <sys/stat.h>
    #include <sys/time.h>
    #include <sys/wait.h>
    #include <unistd.h>
    static long stops(void) { struct rusage usage; getrusage(RUSAGE_THREAD, &usage); return usage.ru_nvcsw; }
    static void warm_up(void) { for (int n = 0; n < 20; n++) access("absent", F_OK), close(open("absent", O_RDONLY)); }
"#;

fn program(lab: &Lab, body: &str, flags: &str) {
    lab.compile("main", &format!("{HEAD}{body}"), &format!("-pthread -w {flags}"));
}

/// The words that run a command with Debian 13's C library in place of this machine's.
fn with_newer_glibc(lab: &Lab) -> String {
    let script = r#"for name in libm.so.6 libc.so.6 ld-linux-x86-64.so.2; do
            echo "$1/usr/lib/x86_64-linux-gnu/$name /usr/lib/x86_64-linux-gnu/$name none bind"
        done > ../mounts
        shift; mount -a -T ../mounts && exec unshare -U --map-user=1207 --map-group=1207 "$@""#;
    lab.write("../newer.sh", script);
    format!("unshare -Urm sh ../newer.sh {}", debian_13().display())
}

/// Each component with its digest, and the gaps.
fn recorded(lab: &Lab, place: &str, ring: &str, line: &str) -> (Value, Vec<String>) {
    lab.sh(&format!("EVARC_RING={ring} {place} evarc record -- env -u EVARC_RING {line}"));
    let mut components = lab.json(&["show", "latest", "--all"])["components"].take();
    components.as_array_mut().unwrap().retain(|component| component["name"] != "env:EVARC_RING");
    (components, lab.gaps())
}

#[track_caller]
fn assert_same_with_and_without(lab: &Lab, place: &str, line: &str) {
    lab.sh(line);
    let [with, without] = ["on", "off"].map(|ring| recorded(lab, place, ring, line));
    let only = |one: &Value, other: &Value| {
        let is_drawn = |component: &Value| component["name"] == "entropy" || component["name"] == "clock";
        let own = one.as_array().unwrap().iter().filter(|it| !is_drawn(it) && !other.as_array().unwrap().contains(it));
        Vec::from_iter(own.cloned())
    };
    assert_eq!((only(&with.0, &without.0), only(&without.0, &with.0), with.1), (vec![], vec![], without.1), "{line}");
}

#[test]
fn calls_that_only_read_do_not_stop_in_any_thread() {
    let body = r#"
        static void *work(void *unused) {
            int folder = open("data", O_PATH), pair[2];
            struct stat found;
            char byte;
            struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1};
            socketpair(AF_UNIX, SOCK_STREAM, 0, pair);
            long before = stops();
            for (int n = 0; n < 200; n++) {
                int file = openat(folder, "in", O_RDONLY);
                fstat(file, &found), close(file), stat("data/seen", &found), readlink("data", &byte, 1);
                sendmsg(pair[0], &message, 0), read(pair[1], &byte, 1);
            }
            printf("%ld\n", stops() - before);
        }
        int main(void) { pthread_t other; pthread_create(&other, 0, work, 0); pthread_join(other, 0); work(0); }"#;
    for (flags, is_newer) in [("", false), ("", true), ("-static", false), ("-static-pie", false)] {
        let lab = Lab::new().with_file("data/in", "read").with_file("data/seen", "");
        program(&lab, body, flags);
        let place = if is_newer { with_newer_glibc(&lab) } else { String::new() };
        assert!(!is_newer || lab.sh(&format!("{place} getconf GNU_LIBC_VERSION")).stdout.contains("2.41"));
        let stops = |ring| {
            let printed = lab.sh(&format!("EVARC_RING={ring} {place} evarc record -- ./main")).stdout;
            Vec::from_iter(printed.lines().map(|line| line.parse::<u32>().unwrap()))
        };
        let (without, with) = (stops("off"), stops("on"));
        assert!(with.len() == 2 && with.iter().all(|stops| *stops < 100) && without[0] > 500, "{with:?} {without:?}");
        assert!(["file:data/in", "file:data/seen"].iter().all(|name| lab.components().contains(&name.to_string())));
    }
}

#[test]
fn a_bad_pointer_gives_efault_and_a_name_may_end_with_its_page() {
    let lab = Lab::new().with_file("in", "");
    let body = r#"int main(void) {
        char *pages = mmap(0, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *end = pages + 8192;
        mprotect(end, 4096, PROT_NONE), warm_up();
        memcpy(pages + 4095, "in", 3), memcpy(end - 3, "abc", 3);
        char *names[] = {0, (char *)1, (char *)-1, end, end - 3, pages + 4095};
        for (int n = 0; n < 6; n++) printf("%d ", open(names[n], O_RDONLY) < 0 ? errno : 0);
        memcpy(end - 3, "in", 3);
        printf("%d", access(end - 3, F_OK));
    }"#;
    program(&lab, body, "");
    assert_eq!(lab.record("./main").stdout, "14 14 14 14 14 0 0");
    lab.assert_replays();
}

#[test]
fn a_file_is_kept_as_it_was_read_although_it_is_changed_at_once() {
    let long = format!("{0}/{0}/{0}", "x".repeat(200));
    let lab = Lab::new().with_file("a/in", "one\n").with_file("b/in", "two\n").with_file(&long, "three\n");
    let body = r#"
        static void show(int file) { char text[9]; write(1, text, read(file, text, 9)); close(file); }
        int main(int count, char **names) {
            warm_up();
            show(open("a/in", O_RDONLY)), truncate("a/in", 0);
            int folder = open("b", O_RDONLY);
            show(openat(folder, "in", O_RDONLY)), dup2(open("a", O_RDONLY), folder), unlink("b/in");
            show(open(names[1], O_RDONLY));
            for (int n = 0; n < 5000; n++) { char name[9]; sprintf(name, "n%d", n); access(name, F_OK); }
        }"#;
    program(&lab, body, "");
    assert_eq!(lab.record(&format!("./main {long}")).stdout, "one\ntwo\nthree\n");
    assert_eq!(lab.components().iter().filter(|name| name.starts_with("file:n")).count(), 5000);
    lab.assert_replays();
}

#[test]
fn nothing_is_lost_or_fails_in_a_storm_of_signals_threads_and_forks() {
    let lab = Lab::new();
    lab.sh("mkdir data; for n in $(seq 0 1599); do echo $n > data/$n; done");
    let body = r#"
        static _Atomic long sum, failures;
        static void on_timer(int signal) { int kept = errno; access("from-handler", F_OK); errno = kept; }
        static void *work(void *first) {
            for (long n = (long)first; n < 1600; n += 4) {
                char name[16], text[8] = {0};
                sprintf(name, "data/%ld", n);
                int file = open(name, O_RDONLY), status;
                failures += read(file, text, 7) < 2, sum += atol(text), close(file);
                int child = n % 101 < 4 ? fork() : -1;
                if (!child) _exit(access(name, R_OK) != 0);
                if (child > 0) failures += waitpid(child, &status, 0) < 0 || status != 0;
            }
        }
        int main(void) {
            pthread_t all[4];
            sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer, .sa_flags = SA_RESTART}, 0);
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1}}, 0);
            for (long n = 0; n < 4; n++) pthread_create(all + n, 0, work, (void *)n);
            for (int n = 0; n < 4; n++) pthread_join(all[n], 0);
            printf("%ld %ld\n", sum, failures);
        }"#;
    program(&lab, body, "");
    assert_eq!(lab.record("./main").stdout, "1279200 0\n");
    lab.assert_replays();
}

#[test]
fn a_thread_that_waits_in_a_logged_call_is_cancelled_and_unwound() {
    let lab = Lab::new();
    let body = r#"
        static void say(int *unused) { puts("unwound"); }
        static void *wait_for_ever(void *unused) { __attribute__((cleanup(say))) int held; open("fifo", O_RDONLY); }
        static void *warm(void *unused) { warm_up(); }
        int main(void) {
            pthread_t other;
            mkfifo("fifo", 0600), pthread_create(&other, 0, warm, 0), pthread_join(other, 0);
            pthread_create(&other, 0, wait_for_ever, 0), usleep(300000), pthread_cancel(other), pthread_join(other, 0);
        }"#;
    program(&lab, body, "-fexceptions");
    for place in ["", &with_newer_glibc(&lab)] {
        assert_eq!(lab.sh(&format!("rm -f fifo; {place} evarc record -- ./main")).stdout, "unwound\n");
    }
}

#[test]
fn recording_goes_on_where_the_ring_loses_its_room_or_the_run_has_a_filter_of_its_own() {
    let taken = "mmap((void *)0x100000, 1 << 20, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0)";
    // It kills the process for a call that the stub makes.
    let filtered = "warm_up(), prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){4,
        (struct sock_filter[]){{32, 0, 0, 0}, {21, 0, 1, SYS_getcwd}, {6, 0, 0, 1 << 31}, {6, 0, 0, 0x7fff0000}}})";
    let wanted = format!("warm_up(); if ({taken} == MAP_FAILED) return 1");
    for first in [taken, &wanted, filtered] {
        let lab = Lab::new().with_file("in", "");
        let includes = "#include <linux/filter.h>\n#include <sys/prctl.h>\n#include <sys/syscall.h>\n";
        program(
            &lab,
            &format!("{includes}int main(void) {{ {first}; warm_up(); return open(\"in\", 0) < 0; }}"),
            "-static",
        );
        lab.record("./main");
        assert!(lab.components().contains(&"file:in".into()) && lab.gaps().is_empty());
    }
}

#[test]
fn real_programs_have_the_same_components_with_and_without_it() {
    for (program, package) in [("go", "golang-go"), ("java", "default-jdk-headless"), ("node", "nodejs")] {
        needs(program, package);
    }
    let c = r#"#include <dirent.h>
        #include <stdio.h>
        int main(void) { DIR *all = opendir("data"); chdir("data"); for (struct dirent *it; it = readdir(all);) fopen(it->d_name, "r"); }"#;
    let go = "package main\nimport \"os\"\nfunc main() { all, _ := os.ReadDir(\"data\")\nfor _, it := range all { os.ReadFile(\"data/\" + it.Name()) } }";
    let java = "import java.nio.file.*; class Main { public static void main(String[] none) throws Exception {
        for (var it : Files.newDirectoryStream(Path.of(\"data\"))) Files.readString(it); } }";
    let lab = Lab::new()
        .with_file("main.c", c)
        .with_file("main.go", go)
        .with_file("Main.java", java)
        .with_file(
            "main.js",
            "const fs = require('fs'); for (const it of fs.readdirSync('data')) fs.readFile('data/' + it, () => {})",
        )
        .with_file("main.py", "import glob, json, sqlite3\n[open(it).read() for it in glob.glob('data/*')]");
    lab.sh("mkdir data; for n in $(seq 40); do echo $n > data/$n; done; ln -s 1 data/link
        cc -w -static -o static main.c; cc -w -m32 -idirafter /usr/include/x86_64-linux-gnu -D_FILE_OFFSET_BITS=64 -o narrow main.c; go build -o by-go main.go; javac Main.java");
    for line in [
        "python3 -B main.py",
        "cc -w -pipe -S -o /dev/null main.c",
        "./by-go",
        "java -XX:-UsePerfData -XX:+DisableAttachMechanism Main",
        "node main.js",
        "sh -c 'tar c data | cksum'",
        "./static",
        "./narrow",
    ] {
        for place in ["", &with_newer_glibc(&lab)] {
            assert_same_with_and_without(&lab, place, line);
        }
        assert!(line.starts_with("cc") || lab.components().contains(&"file:data/40".into()), "{line}");
    }
}

#[test]
fn under_translation_an_answer_that_is_given_again_does_not_stop_and_never_outlives_a_change() {
    let lab = Lab::new().with_file("folder/in", "").with_env("EVARC_ISOLATION", "translation");
    let body = r#"
        static char top[200];
        static void ask(char *name) {
            char path[300], target[9];
            struct stat found;
            sprintf(path, "%s/%s", top, name);
            for (int n = 0; n < 100; n++) {
                int link = readlink(path, target, 9) < 0 ? errno : 0, file = stat(path, &found) < 0 ? errno : 0;
                if (n == 99) printf("%s %d %d\n", name, link, file);
            }
        }
        int main(void) {
            getcwd(top, sizeof top), ask("absent");
            long before = stops();
            ask("absent"), ask("new/in");
            printf("few stops: %d\n", stops() - before < 50);
            ask("file"), close(creat("file", 0600)), ask("file"), unlink("file"), ask("file");
            symlink("absent", "file"), ask("file"), mkdir("absent", 0700), ask("file"), ask("absent");
            ask("folder/in"), rename("folder", "new"), ask("folder/in"), ask("new/in");
            symlink("new", "folder"), ask("folder/in"), unlink("folder"), ask("folder/in");
            ask("twin"), link("new/in", "twin"), ask("twin");
            ask("socket"), bind(socket(AF_UNIX, SOCK_STREAM, 0), &(struct sockaddr){AF_UNIX, "socket"}, 9), ask("socket");
        }"#;
    program(&lab, body, "");
    assert!(lab.record("./main").stdout.contains("few stops: 1"));
    lab.assert_replays();
}
