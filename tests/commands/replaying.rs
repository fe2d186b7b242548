//! Verdicts, and the flags that change a replay.

use crate::lab::{Lab, needs, strings};

#[test]
fn a_changed_input_diverges_and_names_the_output_and_the_number() {
    let lab = Lab::new().with_file("in.csv", "1\n2\n").with_file("../mine.csv", "1\n3\n");
    lab.record("awk '{ sum += $1 } END { print \"name,total\"; print \"all,\" sum }' in.csv > results.csv");
    let replay = lab.replay_of(&lab.keep_only_the_bundle(), &["--with", "in.csv=../mine.csv"]);
    assert!(replay.is("diverged").outcome("file:results.csv")["detail"].to_string().contains("3 -> 4"));
    assert_eq!(strings(&replay.0["differences"], "component"), ["file:in.csv"]);
    assert_eq!(replay.0["equivalence"], "none");
}

#[test]
fn a_replay_is_a_bundle_whose_parent_is_the_original() {
    let lab = Lab::new();
    lab.record("echo $GREETING");
    let original = lab.show()["id"].clone();
    let replay = lab.replay(&["--env", "GREETING=hello"]);
    let id = replay.is("diverged").0["replay"].as_str().unwrap();
    assert_eq!(lab.json(&["show", id])["parents"], serde_json::json!([original]));
    assert_eq!(lab.show()["id"], original, "`latest` is never a replay");
    assert_eq!(lab.replay_of(id, &[]).is("identical").0["equivalence"], "eec");
}

#[test]
fn numbers_within_tolerance_are_reproduced() {
    let lab = Lab::new().with_env("X", "0.93120001");
    lab.record("echo accuracy $X; echo \"{\\\"accuracy\\\": $X}\" > metrics.json");
    lab.replay(&["--env", "X=0.93120002"]).is("reproduced");
    lab.replay(&["--env", "X=0.9274"]).is("diverged");
}

#[test]
fn an_unseeded_experiment_is_inconclusive_when_it_draws_anew() {
    let lab = Lab::new();
    lab.record_python("import random\nprint('accuracy', random.random())");
    let replay = lab.replay(&["--fresh"]);
    assert!(replay.is("inconclusive").outcome("stdout")["detail"].to_string().contains("varies by chance"));
}

#[test]
fn dates_pids_temporary_names_and_archive_stamps_are_volatile() {
    let lab = Lab::new().with_file("in", "data");
    lab.record(
        "date; date +%F; echo $$; mktemp; \
         cp in copy; tar czf out.tar.gz copy; mkdir run-$(date +%Y%m%d-%H%M%S); sleep 1",
    );
    lab.assert_replays();
}

#[test]
fn the_author_can_leave_fields_and_files_unjudged() {
    let lab = Lab::new();
    let line = "echo run $(od -An -N8 -tx8 /dev/urandom) gave 7; head -c 9 /dev/urandom > noise.bin";
    lab.evarc(&["record", "--ignore", "[0-9a-f]{16}", "--ignore-file", "*.bin", "--", "sh", "-c", line]).succeeded();
    assert_eq!(lab.replay(&[]).is("identical").outcome("file:noise.bin")["verdict"], "unjudged");
}

#[test]
fn hidden_state_that_libraries_leave_outside_the_project_is_not_judged() {
    let lab = Lab::new();
    let state = tempfile::Builder::new().prefix(".state").tempfile_in("/tmp").unwrap().into_temp_path();
    lab.give_away(&state);
    lab.record(&format!("head -c 9 /dev/urandom | tee ~/.history > {}", state.display()));
    lab.replay(&[]).is("identical");
}

#[test]
fn an_old_output_cannot_stand_in_for_one_that_the_replay_does_not_write() {
    let lab = Lab::new().with_file("result", "42\n");
    lab.record("[ -n \"$SKIP\" ] || echo 42 > result");
    lab.replay(&[]).is("identical");
    assert_eq!(lab.replay(&["--env", "SKIP=1"]).outcome("file:result")["verdict"], "diverged");
}

#[test]
fn a_file_that_a_changed_setting_needs_is_named() {
    let lab = Lab::new().with_file("sets/a.txt", "same\n").with_file("sets/b.txt", "same\n").with_env("SET", "a");
    for line in ["cat sets/$SET.txt", "ls sets; cat sets/$SET.txt"] {
        lab.record(line);
        assert_eq!(lab.replay(&["--env", "SET=b"]).notes("--with sets/b.txt=").0["missing"][0], "sets/b.txt");
        lab.replay(&["--env", "SET=b", "--with", "sets/b.txt=sets/b.txt"]).is("identical");
    }
}

#[test]
fn a_run_that_reads_a_file_known_only_by_its_size_proves_nothing() {
    let lab = Lab::new().with_file("a", "same\n").with_file("b", "same\n").with_env("FILE", "a");
    lab.record("test -s b; cat $FILE");
    lab.replay(&["--env", "FILE=b"]).is("inconclusive").notes("--with b=");
}

#[test]
fn a_command_can_start_its_own_group_or_session() {
    let lab = Lab::new();
    for call in ["setpgrp", "setsid"] {
        lab.record_python(&format!("import os\nos.{call}()"));
        lab.replay(&[]).is("identical");
    }
}

#[test]
fn with_takes_folders_links_and_names_that_hold_an_equals_sign() {
    let lab = Lab::new().with_file("data/year=2024/a", "1\n").with_file("../mine/year=2024/a", "2\n");
    lab.sh("ln -s data current");
    lab.record("cat current/year=2024/a");
    for replacement in
        ["data=../mine", "current/year=2024/a=../mine/year=2024/a", "file:data/year=2024=../mine/year=2024"]
    {
        assert_eq!(lab.replay(&["--with", replacement]).outcome("stdout")["replayed"], "2", "{replacement}");
    }
    lab.replay(&["--with", "data/year=2024/b=../mine/year=2024/a"]).is("inconclusive").notes("did you mean");
    lab.evarc(&["replay", "latest", "--with", "data=nowhere"]).refused(2, "nowhere");
    lab.evarc(&["replay", "latest", "--with", "data"]).refused(2, "PATH=LOCAL");
    lab.evarc(&["replay", "latest", "--env", "UNSET"]).refused(2, "NAME=VALUE");
}

#[test]
fn multiprocessing_shared_memory_sockets_and_the_user_database_work() {
    let lab = Lab::new();
    needs("python3", "python3");
    lab.write(
        "main.py",
        r#"
import multiprocessing, os, pwd, socket
from multiprocessing import shared_memory
if __name__ == "__main__":
    for method in ["fork", "spawn", "forkserver"]:
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.map(abs, range(-3, 3)))
    block = shared_memory.SharedMemory(create=True, size=8)
    block.unlink()
    server, client = socket.socket(socket.AF_UNIX), socket.socket(socket.AF_UNIX)
    server.bind("own.sock"); server.listen(); client.connect("own.sock"); client.send(b"hi")
    print(server.accept()[0].recv(2), os.readlink("/proc/self/exe"), pwd.getpwuid(os.getuid()), socket.gethostname())
"#,
    );
    // The fork server and the resource tracker end after Python does. `cat` waits for them, or they would be a gap.
    lab.evarc(&["record", "--", "bash", "-o", "pipefail", "-c", "python3 main.py 2>&1 | cat"]).succeeded();
    assert_eq!(lab.gaps(), [""; 0]);
    lab.assert_replays();
}

#[test]
fn the_recorded_cpu_count_is_restored() {
    let lab = Lab::new();
    lab.sh("taskset -c $(taskset -cp $$ | grep -oE '[0-9]+$') evarc record -- nproc");
    assert_eq!(lab.replay(&[]).is("identical").0["differences"], serde_json::json!([]));
}

#[test]
fn a_replay_that_does_not_end_is_ended() {
    let lab = Lab::new();
    lab.record("sleep ${FOR:-0}");
    lab.replay(&["--env", "FOR=1000", "--timeout", "0.3"]).is("inconclusive").notes("--timeout");
}

#[test]
fn editing_what_keep_or_checkout_wrote_leaves_the_store_whole() {
    let lab = Lab::new().with_file("in", "input\n");
    lab.record("mkdir out; cp in out/copy");
    lab.replay(&["--keep", "../kept"]).is("identical");
    assert_eq!(lab.read("../kept/out/copy"), "input\n");
    lab.sh("evarc checkout latest ../copy; for file in $(find ../kept ../copy -type f); do echo edited >> $file; done; evarc verify");
    lab.replay(&[]).is("identical");
    lab.evarc(&["replay", "latest", "--keep", "../kept"]).refused(2, "not empty");
}

#[test]
fn unpacked_files_that_were_tampered_with_are_unpacked_again() {
    let lab = Lab::new().with_file("in", "input\n");
    lab.record("cat in");
    lab.replay(&[]).is("identical");
    lab.sh("echo other | tee $(find ../store/cache -name in)");
    lab.replay(&[]).is("identical");
}

#[test]
fn folders_that_are_read_only_or_shut_are_recorded_and_cleaned_up() {
    let lab = Lab::new().with_file("frozen/in", "x\n").with_file("../mine", "y\n");
    lab.sh("chmod 555 frozen");
    lab.record("mkdir -p shut/deep; cat frozen/in > shut/deep/out; chmod 000 shut/deep/out shut/deep shut");
    assert_eq!(lab.sh("stat -c %a shut").stdout, "0\n");
    assert_eq!(lab.gaps(), [""; 0]);
    lab.replay(&["--keep", "../kept"]).is("identical");
    assert_eq!(lab.replay(&["--with", "frozen/in=../mine"]).outcome("file:shut/deep/out")["verdict"], "diverged");
    lab.sh("evarc checkout latest ../copy; rm -r ../copy ../kept; evarc gc");
    assert_eq!(lab.sh("find ../tmp ../store/cache/layers -mindepth 1").stdout, "");
}

#[test]
fn host_takes_this_machines_software_and_keeps_the_project() {
    let lab = Lab::new().with_file("in", "kept\n").with_file("../bin/tool", "#!/bin/sh\necho version 1\n");
    lab.sh("chmod +x ../bin/tool");
    lab.record("tool; cat in");
    lab.sh("rm in");
    lab.replay(&["--host"]).is("identical");
    lab.write("../bin/tool", "#!/bin/sh\necho version 2\n");
    let replay = lab.replay(&["--host"]);
    let tool = format!("file:{}", lab.beside("bin/tool").display());
    assert!(strings(&replay.is("diverged").0["differences"], "component").contains(&tool));
    lab.replay(&[]).is("identical");
    lab.replay_of(replay.0["replay"].as_str().unwrap(), &[]).is("identical");
}
