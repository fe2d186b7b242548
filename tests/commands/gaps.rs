//! What capture cannot see is named.

use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;

use crate::lab::{Lab, needs};

#[track_caller]
fn assert_gap(lab: &Lab, kind: &str, text: &str) {
    let gaps = lab.gaps();
    assert!(gaps.iter().any(|gap| gap.starts_with(kind) && gap.contains(text)), "{gaps:?}");
}

#[test]
fn an_input_that_someone_else_changes_is_named_and_never_swapped() {
    let lab = Lab::new().with_file("in", "as the run read it\n");
    let line = "cat in; : > ready; while [ ! -p stop ]; do sleep 0.02; done";
    let mut child = lab
        .command("evarc")
        .args(["record", "--", "sh", "-c", line])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    lab.wait_for("ready");
    lab.sh("echo written by another > in; mkfifo stop");
    assert!(child.wait().unwrap().success());
    assert_gap(&lab, "changed-input", "changed in ");
    crate::lab::leaks::assert_nowhere(&lab, &["written by another"]);
}

#[test]
fn a_peer_outside_the_run_is_a_gap_that_network_fills() {
    let lab = Lab::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    std::thread::spawn(move || {
        server.incoming().flatten().for_each(|mut peer| drop(peer.write_all(b"from outside\n")))
    });
    lab.evarc(&["record", "--", "bash", "-c", &format!("cat < /dev/tcp/127.0.0.1/{}", address.port())]).succeeded();
    assert_gap(&lab, "network", &address.to_string());
    lab.replay(&[]).is("inconclusive").notes(&address.to_string()).notes("--network");
    lab.replay(&["--network"]).is("identical");
}

#[test]
fn a_unix_socket_or_fifo_of_another_process_is_a_gap() {
    let lab = Lab::new();
    let _server = std::os::unix::net::UnixListener::bind(lab.path("service")).unwrap();
    lab.give_away(&lab.path("service"));
    lab.record_python("import socket\nsocket.socket(socket.AF_UNIX).connect('service')");
    assert_gap(&lab, "network", "service");
    lab.sh("mkfifo feed; echo fed > feed & evarc record -- cat feed");
    assert_gap(&lab, "stream", "feed");
}

#[test]
fn datagrams_to_a_peer_outside_the_run_are_a_gap() {
    let lab = Lab::new();
    let peer = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = peer.local_addr().unwrap().port();
    for send in ["sendto(b'x', peer)", "sendmsg([b'x'], [], 0, peer)"] {
        lab.record_python(&format!(
            "import socket\npeer = '127.0.0.1', {port}\nsocket.socket(type=socket.SOCK_DGRAM).{send}"
        ));
        assert_gap(&lab, "network", &port.to_string());
    }
}

#[test]
fn io_uring_is_a_gap() {
    let lab = Lab::new();
    lab.compile("ring", "#include <unistd.h>\nint main(void) { char params[120] = {0}; syscall(425, 1, params); }", "");
    lab.record("./ring");
    assert_gap(&lab, "io-uring", "ring");
}

#[test]
fn libuv_has_no_gap_and_is_refused_only_its_ring_for_files() {
    let lab = Lab::new();
    let program = r#"#include <stdlib.h>
        #include <unistd.h>
        int main(void) {
            unsigned params[30] = {[2] = getenv("UV_USE_IO_URING") ? 2 : 0};
            return syscall(425, 256, params) < 0;
        }"#;
    lab.compile("loop", program, "");
    lab.record("./loop; true");
    assert_eq!(lab.replay(&[]).is("identical").0["notes"], serde_json::json!([]));
    assert_eq!(lab.record("./loop; echo $?").stdout, lab.sh("./loop; echo $?").stdout);
    assert_eq!(lab.record("./loop; UV_USE_IO_URING=1 ./loop; echo $?").stdout, "1\n");
    assert_eq!(lab.gaps(), [""; 0]);
}

#[test]
fn shared_memory_is_a_gap_only_if_it_was_made_outside() {
    let lab = Lab::new();
    let program = "#include <stdlib.h>\n#include <sys/shm.h>
        int main(int count, char **key) { int id = shmget(atoi(key[1]), 64, IPC_CREAT | 0600); if (count > 2) shmctl(id, IPC_RMID, 0); }";
    lab.compile("attach", program, "");
    lab.sh("unshare -Uci sh -c './attach 7; evarc record -- sh -c \"./attach 7 end; ./attach 8; ./attach 8 end\"'");
    assert_eq!(lab.gaps().len(), 1);
    assert_gap(&lab, "stream", "shared memory with key 0x7");
}

#[test]
fn a_later_message_of_several_to_a_peer_outside_is_a_gap() {
    let (lab, peer) = (Lab::new(), std::net::UdpSocket::bind("127.0.0.1:0").unwrap());
    let program = "#include <netinet/in.h>\nint main(void) {
        struct sockaddr_in own = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}}, other = {AF_INET, htons(PORT), own.sin_addr};
        int sender = socket(AF_INET, SOCK_DGRAM, 0), size = sizeof own;
        bind(sender, (void *)&own, size), getsockname(sender, (void *)&own, &size);
        return sendmmsg(sender, (struct mmsghdr[]){{{&own, size}}, {{&other, size}}}, 2, 0) != 2; }";
    let port = peer.local_addr().unwrap().port();
    lab.compile("send", program, &format!("-DPORT={port}"));
    lab.record("./send");
    assert_gap(&lab, "network", &port.to_string());
}

#[test]
fn a_run_that_talks_to_itself_on_its_machines_address_has_no_gap_and_replays() {
    needs("ip", "iproute2");
    let program = "import socket
address = open('address').read()
for listening in [address, '']:
    server = socket.create_server((listening, 0))
    socket.create_connection((address, server.getsockname()[1])).send(b'to itself')
    print(server.accept()[0].recv(9))";
    let lab = Lab::new().with_file("main.py", program).with_file("address", "192.0.2.7");
    lab.sh("unshare -Ucn --keep-caps sh -c 'ip link set lo up; ip address add 192.0.2.7 dev lo; evarc record -- python3 main.py'");
    assert_eq!(lab.gaps(), [""; 0]);
    lab.assert_replays();
}

#[test]
fn a_kernel_that_cannot_tell_a_tracer_about_calls_is_named_before_anything_runs() {
    let lab = Lab::new();
    let program = "#include <linux/filter.h>\n#include <sys/prctl.h>\n#include <sys/syscall.h>\n#include <unistd.h>
        int main(int count, char **command) {
            struct sock_filter code[] = {{32, 0, 0, 0}, {21, 0, 3, SYS_ptrace}, {32, 0, 0, 16}, {21, 0, 1, 0x420e}, {6, 0, 0, 0x50005}, {6, 0, 0, 0x7fff0000}};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), prctl(PR_SET_SECCOMP, 2, &(struct sock_fprog){6, code});
            execvp(command[1], command + 1); }";
    lab.compile("old", program, "");
    lab.try_sh("./old evarc record -- touch ran").refused(125, "Linux 5.3");
    assert!(!lab.path("ran").exists());
    lab.record("echo 1");
    let replay = lab.try_sh("EVARC_ISOLATION=translation ./old evarc replay latest");
    assert!(replay.code() != 1 && replay.stderr.contains("trace"), "{replay:?}");
}

#[test]
fn a_process_that_hides_its_memory_is_a_gap() {
    let lab = Lab::new().with_file("in", "x");
    let program =
        "#include <fcntl.h>\n#include <sys/prctl.h>\nint main(void) { prctl(PR_SET_DUMPABLE, 0); open(\"in\", 0); }";
    lab.compile("hidden", program, "");
    lab.record("./hidden");
    assert_gap(&lab, "untraced", "hidden is not dumpable");
}

#[test]
fn tools_that_need_ptrace_or_setuid_are_told_why_they_fail() {
    needs("strace", "strace");
    let lab = Lab::new();
    assert!(lab.evarc(&["record", "--", "strace", "true"]).stderr.contains("called ptrace"));
    lab.try_sh("strace -f -o /dev/null evarc record -- true").refused(125, "strace");
    lab.sh("cp /bin/true rights; chmod u+s rights");
    lab.record("./rights");
    assert_gap(&lab, "untraced", "setuid");
}

#[test]
fn a_server_with_a_client_outside_the_run_has_a_gap_although_it_has_one_inside() {
    needs("python3", "python3");
    let lab = Lab::new().with_file(
        "main.py",
        "import os, socket
server = socket.create_server(('127.0.0.1', 0))
own = socket.create_connection(server.getsockname())
server.accept()
open('new', 'w').write(str(server.getsockname()[1]))
os.rename('new', 'port')
server.accept()[0].recv(1)",
    );
    let mut child =
        lab.command("evarc").args(["record", "--", "python3", "main.py"]).stderr(Stdio::null()).spawn().unwrap();
    lab.wait_for("port");
    let mut client = std::net::TcpStream::connect(format!("127.0.0.1:{}", lab.read("port"))).unwrap();
    client.write_all(b"x").unwrap();
    assert!(child.wait().unwrap().success());
    assert_gap(&lab, "network", "");
}
