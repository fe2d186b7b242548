//! A replayed command reaches nothing of the reviewer's.

use std::net::TcpListener;

use crate::lab::{Lab, wait_until};

/// Records a harmless run, and replays it with other commands in its place.
fn output_of(lab: &Lab, commands: &str, flags: &[&str]) -> String {
    lab.evarc(&["record", "--", "bash", "-c", "cat /dev/null; sleep 0; eval \"$COMMANDS\""]).succeeded();
    let replay = lab.replay(&[&["--env", &format!("COMMANDS={commands}")], flags].concat());
    lab.evarc(&["show", replay.0["replay"].as_str().unwrap(), "--stdout"]).stdout
}

#[test]
fn the_reviewers_files_and_variables_are_out_of_reach() {
    for (lab, flags) in
        [(Lab::new(), &[][..]), (Lab::new(), &["--host"]), (Lab::as_is(), &[]), (Lab::as_is(), &["--host"])]
    {
        let private = lab.beside("home/private");
        lab.write(&private, "mine\n");
        let commands = format!(
            "cat {0} /proc/1/root{0}; echo changed > {0}; echo new > {1}; echo done",
            private.display(),
            lab.beside("bin/new").display()
        );
        assert_eq!(output_of(&lab, &commands, flags), "done\n");
        assert_eq!(lab.read(private), "mine\n");
        assert!(!lab.beside("bin/new").exists());
        assert_eq!(lab.sh("REVIEWERS=own evarc shell latest -- bash -c 'echo \"[$REVIEWERS]\"'").stdout, "[]\n");
    }
}

#[test]
fn a_run_recorded_as_root_gets_no_hold_on_the_kernel() {
    let commands = "test -w /proc/sys/kernel/core_pattern || echo shut; while read a b; do [ $a = CapEff: ] && echo $((0x$b >> 21 & 1)); done < /proc/self/status";
    assert_eq!(output_of(&Lab::as_is(), commands, &[]), "shut\n0\n");
}

#[test]
fn a_listener_outside_cannot_be_reached() {
    let lab = Lab::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let commands = format!("(: < /dev/tcp/127.0.0.1/{}) || echo refused", listener.local_addr().unwrap().port());
    assert_eq!(output_of(&lab, &commands, &[]), "refused\n");
    assert!(listener.accept().is_err());
}

fn is_running(mark: &str) -> bool {
    let command_line = |process: std::fs::DirEntry| std::fs::read(process.path().join("cmdline")).ok();
    std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(command_line)
        .any(|line| line == format!("sleep\0{mark}\0").as_bytes())
}

#[test]
fn gc_removes_the_scratch_folder_of_a_crashed_replay_and_nothing_else() {
    let lab = Lab::new();
    lab.sh("cd ../tmp; mkdir -p evarc-sandbox-old/root evarc-notes; touch -d yesterday *; mkdir -p evarc-sandbox-new/root; evarc gc");
    assert_eq!(lab.sh("ls ../tmp").stdout, "evarc-notes\nevarc-sandbox-new\n");
}

#[test]
fn nothing_outlives_a_replay_even_if_evarc_is_killed() {
    let lab = Lab::new();
    let mark = format!("9000.{}", std::process::id());
    output_of(&lab, &format!("sleep {mark} > /dev/null 2>&1 &"), &[]);
    assert!(!is_running(&mark));
    let mut replay =
        lab.command("evarc").args(["replay", "latest", "--env", &format!("COMMANDS=sleep {mark}")]).spawn().unwrap();
    wait_until("the command", || is_running(&mark));
    replay.kill().unwrap();
    replay.wait().unwrap();
    wait_until("its end", || !is_running(&mark) && lab.sh("ls ../tmp").stdout.is_empty());
}
