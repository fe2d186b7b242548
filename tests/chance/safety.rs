//! A bundle does not remake a key, a token or a salt.

use std::process::Stdio;

use crate::lab::{Lab, needs, wait_until};

const DRAW: &str = "shuf -i 1-1000000000 -n 1";

fn is_withheld(lab: &Lab) -> bool {
    lab.show()["withheld"].as_array().unwrap().contains(&"entropy".into())
}

fn record(lab: &Lab, flags: &str, script: &str) -> String {
    lab.write("run.sh", script);
    lab.sh(&format!("evarc record --name run {flags} -- sh run.sh")).stdout
}

#[test]
fn a_private_key_is_not_remade_and_the_result_beside_it_is() {
    needs("openssl", "openssl");
    let generate = "openssl genpkey -algorithm ed25519";
    for way in ["-out key.pem", "| tee key.pem > /dev/null", "-out draft; cp draft key.pem; rm draft"] {
        let lab = Lab::new();
        // The digest of the key shows whether a replay has made the same one.
        let script = format!("{generate} {way}\ncksum key.pem\n");
        record(&lab, "", &script);
        assert!(is_withheld(&lab), "{way}");
        lab.replay(&[]).is("inconclusive").notes("--reveal entropy");
    }
    let lab = Lab::new().with_env("API_TOKEN", "Zq7xW2mVb9KdLr4tYp0s");
    for (script, has_made_one) in [(generate, true), ("echo $API_TOKEN", false)] {
        record(&lab, "", script);
        assert_eq!(is_withheld(&lab), has_made_one, "{script}");
    }
    let lab = Lab::new();
    record(&lab, "", &format!("{generate} -out key.pem\n{DRAW}\n"));
    assert!(is_withheld(&lab));
    assert_eq!(lab.replay(&[]).outcome("stdout")["verdict"], "identical");
}

#[test]
fn a_salt_over_withheld_data_is_not_remade() {
    let own = "python3 -c 'import hashlib, os; print(int.from_bytes(hashlib.sha256(os.urandom(8) + open(\"people.csv\", \"rb\").read()).digest()[:6]))'";
    let passed = format!("salt=$({DRAW})\nsed \"s/^/$salt/\" people.csv | cksum");
    let by_parent = r#"python3 -c 'import os; os.system(f"sed s/^/{os.urandom(8).hex()}/ people.csv | cksum")'"#;
    for script in [own, &passed, by_parent] {
        let lab = Lab::new().with_file("people.csv", "Ada Example,1815\nAlan Example,1912\n");
        let supplied = format!("people.csv={}", lab.path("people.csv").display());
        record(&lab, "--withhold people.csv", script);
        lab.replay(&["--with", &supplied]).is("inconclusive");
        record(&lab, "--withhold people.csv --reveal entropy", script);
        assert!(!is_withheld(&lab));
        lab.replay(&["--with", &supplied]).is("identical");
    }
}

#[test]
fn the_keys_of_a_tls_session_are_not_remade() {
    needs("openssl", "openssl");
    // The client's hello holds its key share. It is made in memory, so a replay makes one without a server.
    const CLIENT: &str = "
import hashlib, socket, ssl, sys
context = ssl._create_unverified_context()
received, sent = ssl.MemoryBIO(), ssl.MemoryBIO()
session = context.wrap_bio(received, sent)
try: session.do_handshake()
except ssl.SSLWantReadError: hello = sent.read()
print(int.from_bytes(hashlib.sha256(hello).digest()[:6]))
try:
    server = socket.create_connection(('127.0.0.1', int(sys.argv[1])))
    server.sendall(hello)
    received.write(server.recv(1 << 16))
    session.do_handshake()
except OSError: pass";
    let lab = Lab::new().with_file("client.py", CLIENT);
    lab.sh("cd ../home; openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -keyout server.pem -out server.pem");
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let mut server = lab.command("openssl");
    server.args(["s_server", "-www", "-cert", "../home/server.pem", "-accept", &format!("127.0.0.1:{port}")]);
    let mut server = server.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    wait_until("the server", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    let verdicts = ["", "--reveal entropy"].map(|flags| {
        record(&lab, flags, &format!("python3 client.py {port}"));
        lab.replay(&[]).outcome("stdout")["verdict"].clone()
    });
    server.kill().unwrap();
    server.wait().unwrap();
    assert_eq!(verdicts, ["inconclusive", "identical"]);
}

#[test]
fn an_author_can_do_without() {
    let lab = Lab::new();
    record(&lab, "--withhold entropy", DRAW);
    assert!(is_withheld(&lab) && !lab.components().contains(&"entropy".into()));
    lab.replay(&[]).is("inconclusive").notes("recorded entropy is withheld");
}
