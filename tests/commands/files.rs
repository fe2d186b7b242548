//! What a run reads and writes, in all the ways that it can.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::Stdio;

use crate::lab::{Lab, needs, strings};

#[test]
fn a_file_that_is_read_and_then_changed_is_kept_in_both_states() {
    let lab = Lab::new();
    ["rewritten", "appended", "renamed", "deleted", "edited"].iter().for_each(|name| lab.write(name, "before\n"));
    lab.record(
        "cat *; echo after > rewritten; echo after >> appended; mv renamed moved; rm deleted; sed -i s/b/B/ edited",
    );
    lab.evarc(&["checkout", "latest", "../copy"]).succeeded();
    for name in ["rewritten", "appended", "renamed", "deleted", "edited"] {
        assert_eq!(lab.read(format!("../copy/{name}")), "before\n");
    }
    for (name, content) in
        [("rewritten", "after\n"), ("appended", "before\nafter\n"), ("moved", "before\n"), ("edited", "Before\n")]
    {
        assert_eq!(lab.read(format!("../copy/evarc-outputs/{name}")), content);
    }
    lab.assert_replays();
}

#[test]
fn folders_can_be_renamed_removed_and_made_again() {
    let lab = Lab::new().with_file("old/deep/a", "a\n").with_file("gone/b", "b\n").with_file("again/c", "c\n");
    lab.record_python(
        "import os, shutil\nos.rename('old', 'new')\nprint(open('new/deep/a').read(), os.path.exists('old'))\n\
         shutil.rmtree('gone')\nshutil.rmtree('again')\nos.mkdir('again')\nopen('again/d', 'w').write('d')\n\
         os.makedirs('draft/sub')\nopen('draft/sub/e', 'w').write('e')\nos.rename('draft', 'final')",
    );
    let outputs = strings(&lab.show()["outputs"], "name");
    for name in ["new/deep/a", "old/deep/a", "gone/b", "again/c", "again/d", "final/sub/e"] {
        assert!(outputs.contains(&format!("file:{name}")), "{name}: {outputs:?}");
    }
    lab.assert_replays();
}

#[test]
fn a_tree_that_takes_the_place_of_an_old_one_is_output_and_no_input() {
    let lab = Lab::new().with_file("out/sub/old", "old\n");
    lab.record("test -e out/late; rm -r out; mkdir -p new/sub; echo a > new/sub/fresh; echo b > new/late; mv new out; cat out/sub/* out/late");
    assert_eq!(lab.gaps(), [""; 0]);
    assert!(strings(&lab.show()["outputs"], "name").contains(&"file:out/sub/fresh".into()));
    lab.assert_replays();
}

#[test]
fn a_folder_that_is_emptied_and_then_renamed_starts_full_again() {
    let lab = Lab::new().with_file("d/e/a", "a\n");
    lab.record("cat d/e/a; rm -r d/e; mv d elsewhere");
    lab.assert_replays();
}

#[test]
fn hard_links_stay_linked_and_other_files_have_one_name() {
    let lab = Lab::new().with_file("one", "shared\n").with_file("twin-a", "same\n").with_file("twin-b", "same\n");
    lab.sh("ln one two; touch -d 2001-01-01 twin-a; touch -d 2002-02-02 twin-b");
    lab.record("echo more >> one; cat two twin-a twin-b; stat -c '%h %y' twin-a twin-b; gzip twin-a");
    lab.assert_replays();
}

#[test]
fn odd_names_round_trip() {
    let lab = Lab::new();
    let long = format!("{0}/{0}/{0}", "n".repeat(200));
    for name in [&b"caf\xe9"[..], b"two\nlines", b"-dash", b"a,b:c d", b"\x1b[2Jescape", long.as_bytes()] {
        lab.write(OsStr::from_bytes(name), name);
    }
    lab.record("find . -type f -exec sh -c 'cat \"$1\" | tee \"$1.out\"' - {} \\;");
    assert!(!lab.evarc(&["show", "latest", "--all"]).succeeded().stdout.contains('\x1b'));
    lab.sh("evarc checkout latest ../copy; find . -name '*.out' -delete; diff -r -x evarc-outputs . ../copy");
    lab.assert_replays();
}

#[test]
fn link_chains_loops_fifos_and_sparse_files_neither_hang_nor_change() {
    let lab = Lab::new().with_file("real/data", "at the end\n");
    lab.sh(
        "ln -s real dir; ln -s dir/data b; ln -s \"$PWD/b\" a; ln -s loop loop; ln -s nowhere dangling; mkfifo idle",
    );
    lab.sh("truncate -s 200M sparse; echo tail >> sparse");
    lab.record("cat a dir/../real/data loop dangling 2>&1; readlink a; test -p idle; tail -c 5 sparse; mkfifo own; echo x > own & cat own; wait");
    assert_eq!(lab.gaps(), [""; 0]);
    let blocks = lab
        .sh("evarc checkout latest ../copy > /dev/null; cmp sparse ../copy/sparse; du -k ../copy/sparse | cut -f1")
        .stdout;
    assert!(blocks.trim().parse::<u32>().unwrap() < 2000, "{blocks}");
    lab.assert_replays();
}

#[test]
fn a_file_that_is_only_looked_at_keeps_its_size_but_not_its_content() {
    let lab = Lab::new().with_file("looked-at", "private content").with_file("listed", "private too");
    lab.record("stat -c '%s %a %Y' looked-at; ls; ls -l looked-at; du looked-at; test -e missing || echo absent");
    assert!(lab.components().contains(&"file:missing".into()));
    crate::lab::leaks::assert_nowhere(&lab, &["private content", "private too"]);
    lab.assert_replays();
}

#[test]
fn listings_come_back_in_their_order_even_for_folders_that_the_run_makes() {
    let lab = Lab::new();
    // In memory, names are listed by age: another order than the sandbox's disk would give.
    let folder = tempfile::tempdir_in("/dev/shm").unwrap();
    lab.give_away(folder.path());
    let inside = |line: &str| lab.sh(&format!("cd {}; {line}", folder.path().display()));
    inside("mkdir found; for i in 5 3 9 1 7 2 8; do touch found/$i; done");
    inside(
        "evarc record -- sh -c 'ls -U found; touch found/6 found/4; ls -U found; mkdir made; for i in 4 1 6 2 9 3; do touch made/$i; done; ls -U made'",
    );
    lab.assert_replays();
}

#[test]
fn what_the_run_was_refused_it_is_refused_again() {
    let lab = Lab::new();
    lab.record("for try in 'cat /etc/shadow' 'touch /usr/new' 'ls /root' 'stat /root/x' 'test -w /etc/passwd'; do $try 2>&1; echo $?; done");
    lab.assert_replays();
}

#[test]
fn a_file_rewritten_with_the_same_size_and_date_is_read_again() {
    let lab = Lab::new().with_file("in", "old");
    // Long enough for the digest cache to trust the file.
    lab.sh("touch -d 2020-01-01 in; sleep 3");
    lab.record("cat in");
    lab.sh("printf new > in; touch -d 2020-01-01 in");
    lab.record("cat in");
    lab.assert_replays();
}

#[test]
fn eight_records_at_once_are_all_kept() {
    let lab = Lab::new();
    let start = |number: u32| {
        let args =
            ["record", "--name", &format!("run{number}"), "--", "sh", "-c", &format!("seq {number}0000 > out{number}")];
        lab.command("evarc").args(args).stderr(Stdio::null()).spawn().unwrap()
    };
    for mut child in (1..=8).map(start).collect::<Vec<_>>() {
        assert!(child.wait().unwrap().success());
    }
    assert_eq!(lab.json(&["log"]).as_array().unwrap().len(), 8);
    lab.sh(
        "evarc verify; for i in 1 2 3 4 5 6 7 8; do evarc replay run$i & done | grep -c '^verdict *identical' | grep 8",
    );
}

#[test]
fn a_store_inside_the_project_is_never_captured() {
    let lab = Lab::new().with_env("EVARC_STORE", "store").with_file("in", "x");
    lab.record("ls; cat in");
    lab.replay(&[]).is("identical");
    lab.record("find . -type f -exec cksum {} +");
    assert!(!lab.components().iter().any(|name| name.starts_with("file:store/")));
    assert!(lab.gaps()[0].contains("evarc's store"));
}

#[test]
fn components_have_their_layers_and_libraries_their_packages() {
    let lab = Lab::new()
        .with_file("run.sh", "cat data.csv ../outside.csv")
        .with_file("data.csv", "1")
        .with_file("../outside.csv", "2");
    lab.evarc(&["record", "--", "sh", "run.sh"]).succeeded();
    let shown = lab.show();
    let layers: Vec<_> =
        strings(&shown["components"], "name").into_iter().zip(strings(&shown["components"], "layer")).collect();
    let outside = format!("file:{}", lab.beside("outside.csv").display());
    for (name, layer) in [
        ("file:run.sh", "implementation"),
        ("file:data.csv", "instance"),
        (&outside, "instance"),
        ("arg:1", "instance"),
        ("pkg:deb/libc6", "support"),
        ("env:PATH", "support"),
        ("limit:nofile", "support"),
        ("cpu:count", "support"),
    ] {
        assert!(layers.contains(&(name.into(), layer.into())), "{name} {layer}: {layers:?}");
    }
    assert!(!layers.iter().any(|(name, _)| name.contains("libc.so.6") && name.contains("x86_64-linux-gnu/libc")));
}

#[test]
fn the_project_is_the_git_work_tree_and_git_is_left_as_it_was() {
    needs("git", "git");
    let lab = Lab::new().with_file("src/run.sh", "cat ../data").with_file("data", "1");
    lab.sh("git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm first; echo 2 > data");
    let state = || lab.sh("find .git -type f -printf '%p %T@\\n' | sort").stdout;
    let before = state();
    lab.sh("cd src; evarc record -- sh run.sh");
    assert_eq!(state(), before);
    assert_eq!(lab.show()["git"][0]["changed"], serde_json::json!(["data"]));
    assert!(["git:.", "file:src/run.sh", "file:data"].iter().all(|name| lab.components().contains(&name.to_string())));
    lab.assert_replays();
}

#[test]
fn a_run_that_asks_git_for_its_state_replays() {
    needs("git", "git");
    let lab = Lab::new().with_file("clean.txt", "one\n").with_file("edited.txt", "two\n");
    lab.sh("touch -d 2020-01-01 *; git init -q; git add .; git -c user.name=t -c user.email=t@example.org commit -qm first");
    lab.write("edited.txt", "three\n");
    lab.record("git describe --always --dirty; git status --porcelain; git diff");
    lab.assert_replays();
}

#[test]
fn the_source_of_a_cached_python_module_is_kept() {
    let lab = Lab::new().with_file("helper.py", "ANSWER = 42\n").with_file("../other.py", "ANSWER = 43\n");
    lab.record_python("import helper");
    lab.record_python("import helper\nprint(helper.ANSWER)");
    lab.evarc(&["checkout", "latest", "../copy"]).succeeded();
    assert_eq!(lab.read("../copy/helper.py"), "ANSWER = 42\n");
    lab.replay(&["--with", "helper.py=../other.py"]).is("diverged");
}

#[test]
fn rare_ways_to_name_a_file_are_followed() {
    let program = r#"#include <fcntl.h>
        #include <linux/openat2.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <sys/xattr.h>
        #include <unistd.h>
        int main(void) {
            struct stat found;
            struct open_how how = {.resolve = RESOLVE_IN_ROOT};
            char text[9] = "";
            fstatat(open("root", O_PATH), "named", &found, AT_EMPTY_PATH);
            read(syscall(SYS_openat2, open("root", O_PATH), "/../link", &how, sizeof how), text, 8);
            removexattr("marked", "user.none");
            printf("%ld %s", found.st_size, text);
        }"#;
    let lab = Lab::new().with_file("root/named", "four").with_file("root/in", "inside").with_file("marked", "");
    lab.sh("ln -s /in root/link");
    lab.compile("rare", program, "-w");
    assert_eq!(lab.record("./rare").stdout, "4 inside");
    assert!(lab.components().contains(&"file:marked".into()));
    lab.assert_replays();
}

#[test]
fn a_folder_that_is_replaced_by_a_link_is_followed_anew() {
    let lab = Lab::new().with_file("a/in", "one\n").with_file("b/in", "two\n").with_file("c/in", "three\n");
    lab.sh("ln -s a to");
    assert_eq!(
        lab.record("cat to/in; ln -sfn b to; cat to/in; mv b old; ln -s c b; cat to/in").stdout,
        "one\ntwo\nthree\n"
    );
    lab.assert_replays();
}

#[test]
fn the_holes_of_a_terabyte_are_not_read_and_what_lies_between_them_counts() {
    let lab = Lab::new();
    lab.sh("truncate -s 900G in; echo middle | dd of=in bs=1G seek=70 conv=notrunc");
    let line = "truncate -s 1T out; dd if=in of=out bs=8 count=1 skip=${FROM:-70G} seek=${TO:-500G} \\
        iflag=skip_bytes oflag=seek_bytes conv=notrunc status=none";
    lab.record(line);
    let file = lab.keep_only_the_bundle();
    lab.replay_of(&file, &[]).is("identical");
    for change in ["FROM=75161927681", "TO=400G"] {
        lab.replay_of(&file, &["--env", change]).is("diverged");
    }
}
