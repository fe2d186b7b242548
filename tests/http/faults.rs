//! Servers and clients that misbehave, and what cannot be opened.

use crate::lab::hosted::Hosted;
use crate::{assert_replays_without, hosted, record};

#[test]
fn without_the_flag_it_is_named_at_the_first_connection_and_the_replay_warns_before_it_runs() {
    let (lab, server) = hosted();
    let told = lab.record("curl -sS $HTTP/a $HTTPS/b; echo the end >&2").stderr;
    assert!(told.matches("--http").count() == 1 && told.find("--http") < told.find("the end"), "{told}");
    drop(server);
    lab.evarc(&["replay", "latest"]).refused(3, "this replay has no network");
}

#[test]
fn a_timeout_an_early_end_an_endless_stream_and_a_refusal_come_again() {
    let (lab, server) = hosted();
    let line = "curl -s -m 1 $HTTP/stall; echo $?; curl -s $HTTP/stall; curl -s $HTTP/broken; echo $?
        curl -s $HTTPS/endless | head -2; curl -s http://127.0.0.1:1; echo $?";
    assert_eq!(record(&lab, line).stdout, "28\nat last\nonly this18\nline 0\nline 1\n7\n");
    assert_replays_without(&lab, server);
}

#[test]
fn endless_or_malformed_heads_are_cut_off_and_named() {
    let (lab, _server) = hosted();
    let told = record(&lab, "curl -s $HTTP/headers; curl -s -H 'Content-Length: many' -d a $HTTP/a");
    assert!(told.stdout.contains("evarc: its Content-Length is not one number"), "{told:?}");
    assert!(
        told.stderr.contains("/headers is malformed, and was cut off: its head is longer than 256 KiB"),
        "{told:?}"
    );
}

#[test]
fn other_protocols_pass_through_and_are_gaps() {
    let (lab, _server) = hosted();
    lab.write(
        "main.py",
        r#"import os, socket, ssl
def secured(protocol):
    tls = ssl.create_default_context(); tls.set_alpn_protocols([protocol])
    return tls.wrap_socket(socket.create_connection(("localhost", int(os.environ["HTTPS"].split(":")[2]))), server_hostname="localhost")
web = secured("http/1.1").makefile("rwb"); web.write(b"GET /socket HTTP/1.1\r\nUpgrade: websocket\r\n\r\nhello\n"); web.flush()
print(web.read().split()[-1], secured("h2").getpeercert()["issuer"])
other = socket.create_connection(("127.0.0.1", int(os.environ["HTTP"].split(":")[2]))); other.send(b"ping\n")
print(b"400" in other.makefile("rb").read())"#,
    );
    assert_eq!(record(&lab, "python3 main.py").stdout, "b'HELLO' ((('commonName', 'authority'),),)\nTrue\n");
    let gaps = lab.gaps().join("\n");
    assert!(
        ["as a websocket does", "as gRPC does not", "it is not HTTP/1"].iter().all(|why| gaps.contains(why)),
        "{gaps}"
    );
    lab.replay(&[]).is("inconclusive");
}

#[test]
fn a_server_that_the_user_does_not_trust_is_never_vouched_for() {
    let (mut lab, server) = hosted();
    lab.clear_env();
    let line = format!("curl -s {0}/a; echo $?; curl -sS --cacert ../hosted/authority.pem {0}/pinned", server.secure);
    assert!(record(&lab, &line).stdout.starts_with("60\nGET /pinned"));
    assert!(lab.gaps()[0].contains("could not verify the server") && Hosted::asked(&lab) == 1, "{:?}", lab.gaps());
}

#[test]
fn a_client_with_roots_of_its_own_passes_from_its_second_try_or_by_a_flag() {
    let (lab, _server) = hosted();
    let line = "curl -s --cacert ../hosted/authority.pem $HTTPS/a";
    assert!(record(&lab, &format!("{line} || {line}")).stderr.contains("--http-except localhost"));
    lab.evarc(&["record", "--http", "--http-except", "localhost", "--", "sh", "-c", line]).succeeded();
    assert!(lab.gaps()[0].contains("its TLS is not opened"));
}

#[test]
fn a_server_whose_own_certificate_is_the_users_root_is_verified() {
    let mut lab = crate::lab::Lab::new();
    Hosted::prepare(&mut lab);
    lab.sh(
        "cd ../hosted && openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=a -addext subjectAltName=DNS:localhost \
        -keyout server.key -out authority.pem && cat authority.pem server.key > server.pem",
    );
    let server = Hosted::of_prepared(&mut lab);
    record(&lab, "curl -sS $HTTPS/a");
    assert_replays_without(&lab, server);
}
