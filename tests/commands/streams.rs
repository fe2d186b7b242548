//! Pipes, files and inherited descriptors.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::lab::{Lab, finish_with_input};

#[test]
fn a_pipeline_that_reads_stdin_replays() {
    let lab = Lab::new();
    let words: String = (0..30_000).map(|number| format!("w{}\n", number * number % 97)).collect();
    let line = "sort | uniq -c | sort -rn | head -3";
    let done = finish_with_input(lab.command("evarc").args(["record", "--", "sh", "-c", line]), words.as_bytes());
    assert_eq!(
        done.succeeded().stdout,
        finish_with_input(lab.command("sh").args(["-c", line]), words.as_bytes()).stdout
    );
    assert!(lab.components().contains(&"stdin".into()));
    lab.assert_replays();
}

#[test]
fn input_that_the_command_does_not_read_is_left_for_the_next_reader() {
    let lab = Lab::new().with_file("lines", "one\ntwo\nthree\n");
    for source in ["cat lines | { BODY; }", "{ BODY; } < lines"] {
        let done = lab.sh(&source.replace("BODY", "read first; evarc record -- sh -c 'read x; echo got $x'; cat"));
        assert_eq!(done.stdout, "got two\nthree\n");
        lab.replay(&[]).is("identical");
    }
}

#[test]
fn a_pipe_that_never_closes_does_not_hold_evarc() {
    let lab = Lab::new();
    let mut child = lab
        .command("evarc")
        .args(["record", "--", "true"])
        .stdin(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let _still_open = child.stdin.take();
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_socket_as_stdin_is_recorded() {
    use std::io::Write;
    let lab = Lab::new();
    let (mut ours, theirs) = std::os::unix::net::UnixStream::pair().unwrap();
    ours.write_all(b"over a socket\n").unwrap();
    ours.shutdown(std::net::Shutdown::Write).unwrap();
    let done = crate::lab::finish(
        lab.command("evarc").args(["record", "--", "cat"]).stdin(std::os::fd::OwnedFd::from(theirs)),
    );
    assert_eq!(done.stdout, "over a socket\n");
    lab.assert_replays();
}

#[test]
fn process_substitutions_and_dev_stdin_are_recorded() {
    let lab = Lab::new();
    let done =
        lab.sh("echo c | evarc record -- bash -c 'cat \"$@\" - <&3; cat /dev/stdin' - <(echo a) <(echo b) 3<<< here");
    assert_eq!(done.stdout, "a\nb\nhere\nc\n");
    assert_eq!(lab.gaps(), [""; 0]);
    lab.assert_replays();
}

#[test]
fn output_is_live() {
    let lab = Lab::new();
    let line = "echo first; while [ ! -e seen ]; do sleep 0.02; done";
    let mut child = lab
        .command("evarc")
        .args(["record", "--", "sh", "-c", line])
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "first");
    lab.write("seen", "");
    assert!(child.wait().unwrap().success());
}

#[test]
fn two_streams_into_one_place_keep_their_order_and_are_recorded_apart() {
    let lab = Lab::new();
    let line = "for i in $(seq 200); do echo out $i; echo err $i >&2; done";
    let expected = lab.sh(&format!("sh -c '{line}' 2>&1")).stdout;
    assert!(lab.sh(&format!("evarc record -- sh -c '{line}' 2>&1")).stdout.starts_with(&expected));
    assert!(!lab.evarc(&["show", "latest", "--stdout"]).stdout.contains("err"));
}

#[test]
fn a_reader_that_leaves_ends_the_command_and_the_replay_too() {
    let lab = Lab::new();
    let done = lab.sh("evarc record -- yes | head -1; echo ${PIPESTATUS[0]}");
    assert_eq!(done.stdout, "y\n141\n");
    assert!(done.stderr.contains("recorded yes"), "{}", done.stderr);
    lab.assert_replays();
}

#[test]
fn a_large_output_is_streamed_in_little_memory() {
    let lab = Lab::new();
    let done = lab.sh("ulimit -d 300000; evarc record -- head -c 600M /dev/zero | wc -c; evarc replay latest");
    assert!(done.stdout.starts_with("629145600\nidentical"), "{}", done.stdout);
}

#[test]
fn a_descriptor_above_the_limit_is_no_obstacle() {
    let lab = Lab::new().with_file("in", "high\n");
    assert_eq!(lab.sh("exec 300< in; ulimit -Sn 200; evarc record -- cat /dev/fd/300").stdout, "high\n");
    lab.replay(&[]).is("identical");
    lab.sh("exec 300< in; ulimit -n 200; evarc record -- true");
}

#[test]
fn an_inherited_descriptor_is_a_gap_only_if_it_is_used() {
    let lab = Lab::new();
    lab.sh("evarc record -- true 7> side");
    assert_eq!(lab.gaps(), [""; 0]);
    lab.sh("evarc record -- sh -c 'echo aside >&7' 7> side");
    assert_eq!(lab.read("side"), "aside\n");
    assert!(lab.gaps()[0].contains("descriptor 7"));
}

#[test]
fn a_redirected_output_can_seek_and_sync_and_so_can_the_replays() {
    let program = "import os, stat, sys, wave
sound = wave.open(sys.stdout.buffer, 'wb')
sound.setparams((1, 2, 8000, 0, 'NONE', ''))
sound.writeframes(b'ab'), sound.writeframes(b'cd'), sound.close()
copy = os.dup(1)
os.write(copy, b'%d %d tail' % (os.lseek(copy, 0, os.SEEK_END), stat.S_ISREG(os.fstat(1).st_mode)))
os.pwrite(1, b'X', 45), os.ftruncate(copy, 54), os.fsync(1), os.fsync(2)";
    let lab = Lab::new().with_file("main.py", program);
    lab.sh("python3 main.py > ../bare 2> ../log; evarc record -- python3 main.py > ../recorded 2> ../log
        cmp ../bare ../recorded; evarc show latest --stdout | cmp - ../bare");
    lab.assert_replays();
}

#[test]
fn what_others_write_to_the_same_file_is_not_recorded() {
    let lab = Lab::new();
    lab.sh(
        "{ echo before; evarc record -- sh -c 'echo one; : > ready; until [ -p go ]; do sleep 0.02; done; echo two' &
        until [ -e ready ]; do sleep 0.02; done; echo between; mkfifo go; wait; } > ../log",
    );
    assert_eq!(lab.evarc(&["show", "latest", "--stdout"]).stdout, "one\ntwo\n");
    assert_eq!(lab.read("../log").lines().count(), 4);
}

#[test]
fn a_script_that_opens_its_redirected_output_anew_replays() {
    let lab = Lab::new();
    lab.sh("evarc record -- sh -c 'echo 1; echo 2 > /dev/stdout; echo 3' > ../log");
    lab.assert_replays();
}

#[test]
fn lines_keep_their_order_through_a_copy_of_standard_error() {
    let program =
        "import os\ncopy = os.dup(2)\nfor line in range(2000): os.write((1, copy)[line % 2], b'%d\\n' % line)";
    let lab = Lab::new().with_file("main.py", program);
    let script = "sh -c 'exec 3>&2; for i in $(seq 300); do echo out $i; echo err $i >&3; done'";
    for command in ["python3 main.py", script] {
        let expected = lab.sh(&format!("{command} 2>&1")).stdout;
        assert!(lab.sh(&format!("evarc record -- {command} 2>&1")).stdout.starts_with(&expected), "{command}");
    }
}
