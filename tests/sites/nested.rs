use crate::lab::images::root_with;
use crate::lab::{Lab, needs};

#[test]
fn a_run_is_followed_into_a_container_of_its_own() {
    needs("bwrap", "bubblewrap");
    for line in [
        "unshare -r /usr/sbin/chroot ../root /bin/cat /data",
        "bwrap --unshare-all --bind ../root / --ro-bind input /in --proc /proc --dev /dev --tmpfs /tmp /bin/cat /data /in",
    ] {
        let lab = Lab::new().with_file("input", "1\n");
        root_with(&lab, "root", "/bin/cat");
        lab.sh("echo 42 > ../root/data");
        assert!(lab.record(line).stdout.starts_with("42\n"));
        lab.sh("rm -r ../root");
        lab.assert_replays();
    }
}

#[test]
fn a_run_that_talks_to_a_docker_daemon_is_given_the_command_that_does_the_same() {
    let client = "#!/usr/bin/python3\nimport socket\nsocket.socket(socket.AF_UNIX).connect('../docker.sock')";
    let lab = Lab::new().with_file("docker", client);
    let _daemon = std::os::unix::net::UnixListener::bind(lab.beside("docker.sock")).unwrap();
    lab.give_away(&lab.beside("docker.sock"));
    let said = lab.sh("chmod +x docker; evarc record -- ./docker run --rm python:3.12 python train.py").stderr;
    assert!(said.contains("evarc record --image docker://python:3.12 -- python train.py"), "{said}");
}
