//! In either mode, a replayed command reaches nothing of the reviewer's.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crate::lab::{Lab, Machine, wait_until};

const BOTH_MODES: [Machine; 2] = [Machine::Open, Machine::Ubuntu];
const ALL: [Machine; 4] = [Machine::Open, Machine::Ubuntu, Machine::Container, Machine::OldKernel];

/// Records a harmless run, and replays it with other commands in its place.
fn output_of(lab: &Lab, commands: &str, flags: &[&str]) -> String {
    let line = "cat /dev/null; sleep 0; for tool in chmod ln mv rm touch; do $tool --version; done > /dev/null";
    lab.evarc(&["record", "--", "bash", "-c", &format!("{line}; eval \"$COMMANDS\"")]).succeeded();
    replayed_output(lab, &[&["--env", &format!("COMMANDS={commands}")], flags].concat())
}

fn replayed_output(lab: &Lab, flags: &[&str]) -> String {
    let replay = lab.replay(&[&["--no-explain"], flags].concat());
    lab.evarc(&["show", replay.0["replay"].as_str().unwrap(), "--stdout"]).stdout
}

#[test]
fn the_reviewers_files_and_variables_are_out_of_reach() {
    let users = ALL.map(|machine| (Lab::new().on(machine), &[][..]));
    let others = BOTH_MODES.map(|machine| [(Lab::new().on(machine), &["--host"][..]), (Lab::as_is().on(machine), &[])]);
    for (lab, flags) in users.into_iter().chain(others.into_iter().flatten()) {
        let private = lab.beside("home/private");
        lab.write(&private, "mine\n");
        let stamp = || private.metadata().map(|it| (it.ctime(), it.ctime_nsec())).unwrap();
        let before = stamp();
        let commands = format!(
            "ln -s {0} link; ln {0} twin; cat {0} link twin /proc/1/root{0} /proc/self/root{0} ../../../../../../..{0}
            chmod 0 {0} link; mv {0} moved; touch {0}; echo changed > {0}; rm {0}; echo new > {1}; echo done",
            private.display(),
            lab.beside("bin/new").display()
        );
        assert_eq!(output_of(&lab, &commands, flags), "done\n");
        assert_eq!((lab.read(&private).as_str(), stamp()), ("mine\n", before));
        assert!(!lab.beside("bin/new").exists() && !lab.path("link").is_symlink());
        assert_eq!(lab.sh("REVIEWERS=own evarc shell latest -- bash -c 'echo \"[$REVIEWERS]\"'").stdout, "[]\n");
    }
}

#[test]
fn software_that_is_lent_from_this_machine_cannot_be_changed() {
    for machine in BOTH_MODES {
        let lab = Lab::new().on(machine).with_file("../library/module", "lent\n");
        let library = lab.beside("library").display().to_string();
        let lab = lab.with_env("PYTHONPATH", &library);
        let commands = "cd $PYTHONPATH; echo changed > module; chmod 0 module; rm module; touch new; cat module";
        assert_eq!(output_of(&lab, commands, &["--host"]), "lent\n");
        assert_eq!(lab.sh("cd ../library; ls; cat module").stdout, "module\nlent\n");
    }
}

#[test]
fn a_run_recorded_as_root_gets_no_hold_on_the_kernel() {
    let commands = "test -w /proc/sys/kernel/core_pattern || echo shut
        while read a b; do [ $a = CapEff: ] && echo $((0x$b >> 21 & 1)); done < /proc/self/status";
    for machine in BOTH_MODES {
        assert_eq!(output_of(&Lab::as_is().on(machine), commands, &[]), "shut\n0\n");
    }
}

#[test]
fn a_listener_outside_cannot_be_reached() {
    let source = r#"#include <arpa/inet.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/un.h>
        static void try(int family, int kind, void *peer, int length) {
            puts(connect(socket(family, kind, 0), peer, length) ? "refused" : "reached");
        }
        int main(void) {
            if (!getenv("TCP")) return 0;
            struct sockaddr_in peer = {AF_INET, htons(atoi(getenv("TCP"))), {htonl(INADDR_LOOPBACK)}};
            try(AF_INET, SOCK_STREAM, &peer, sizeof peer);
            peer.sin_port = htons(atoi(getenv("UDP")));
            sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (void *)&peer, sizeof peer);
            struct sockaddr_un file = {AF_UNIX}, abstract = {AF_UNIX};
            strcpy(file.sun_path, getenv("UNIX"));
            try(AF_UNIX, SOCK_STREAM, &file, sizeof file);
            try(AF_UNIX, SOCK_STREAM, &abstract, 3 + strlen(strcpy(abstract.sun_path + 1, getenv("UNIX"))));
        }"#;
    let mut lab = Lab::new();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let name = lab.beside("service").display().to_string();
    let file = UnixListener::bind(&name).unwrap();
    let unnamed = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    lab.give_away(name.as_ref());
    let [tcp_port, udp_port] = [tcp.local_addr(), udp.local_addr()].map(|address| address.unwrap().port());
    let variables = [format!("TCP={tcp_port}"), format!("UDP={udp_port}"), format!("UNIX={name}")];
    lab.compile("client", source, "");
    lab.record("./client");
    for machine in ALL {
        lab = lab.on(machine);
        let flags: Vec<_> = variables.iter().flat_map(|variable| ["--env", variable]).collect();
        assert_eq!(replayed_output(&lab, &flags), "refused\n".repeat(3), "{machine:?}");
    }
    [tcp.set_nonblocking(true), udp.set_nonblocking(true), file.set_nonblocking(true), unnamed.set_nonblocking(true)]
        .into_iter()
        .for_each(Result::unwrap);
    let heard = || [tcp.accept().is_ok(), udp.recv(&mut [0]).is_ok(), file.accept().is_ok(), unnamed.accept().is_ok()];
    assert_eq!(heard(), [false; 4]);
    lab.sh(&format!("{} ./client", variables.join(" ")));
    assert_eq!(heard(), [true; 4]);
}

#[test]
fn a_process_outside_cannot_be_signalled_or_read() {
    for machine in ALL {
        let lab = Lab::new().on(machine);
        let mut outside = lab.command("sleep").arg("600").spawn().unwrap();
        let output = output_of(&lab, &format!("kill {0}; cat /proc/{0}/environ; echo done", outside.id()), &[]);
        let has_ended = outside.try_wait().unwrap().is_some();
        outside.kill().and_then(|()| outside.wait()).unwrap();
        assert_eq!((output.as_str(), has_ended), ("done\n", false));
    }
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
    lab.sh("cd ../tmp; mkdir -p evarc-sandbox-old/root evarc-notes; touch -d yesterday *");
    lab.sh("cd ../tmp; mkdir -p evarc-sandbox-new/root; evarc gc");
    assert_eq!(lab.sh("ls ../tmp").stdout, "evarc-notes\nevarc-sandbox-new\n");
}

#[test]
fn nothing_outlives_a_replay_even_if_evarc_is_killed() {
    for machine in BOTH_MODES {
        let lab = Lab::new().on(machine);
        let mark = format!("9000.{}", std::process::id());
        output_of(&lab, &format!("sleep {mark} > /dev/null 2>&1 &"), &[]);
        assert!(!is_running(&mark));
        let mut replay = lab
            .command("evarc")
            .args(["replay", "latest", "--env", &format!("COMMANDS=sleep {mark}")])
            .spawn()
            .unwrap();
        wait_until("the command", || is_running(&mark));
        replay.kill().unwrap();
        replay.wait().unwrap();
        wait_until("its end", || !is_running(&mark) && lab.sh("ls ../tmp").stdout.is_empty());
    }
}
