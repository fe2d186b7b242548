use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};

use crate::lab::{self, Lab};
use crate::server::{Server, answer};
use crate::{author, bytes, kept, latest};

/// A bundle file, and its id.
fn bundle(size: usize) -> (Vec<u8>, String) {
    let lab = author(size);
    lab.evarc(&["export", "sum", "-o", "sum.evarc"]).succeeded();
    (std::fs::read(lab.path("sum.evarc")).unwrap(), latest(&lab))
}

/// Makes `NAME.pem` and `NAME.key`.
fn certify(lab: &Lab, name: &str, flags: &str) {
    lab::needs("openssl", "openssl");
    lab.sh(&format!(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} \
         -keyout {name}.key -out {name}.pem {flags}"
    ));
}

const LOOPBACK: &str = "-addext subjectAltName=IP:127.0.0.1";

#[test]
fn a_bundle_is_replayed_and_pulled_over_https_with_its_digest_checked() {
    let (file, id) = bundle(10);
    let sha256 = hex::encode(Sha256::digest(&file));
    let mut lab = Lab::new();
    certify(&lab, "site", "");
    certify(&lab, "server", &format!("{LOOPBACK} -addext basicConstraints=CA:FALSE -CA site.pem -CAkey site.key"));
    let server = Server::secure(&lab.path("server"), move |request| request.serve(&file));
    let url = format!("https://{}/sum.evarc", server.address);
    lab.evarc(&["pull", &url]).refused(2, "SSL_CERT_FILE");

    lab.set_env("SSL_CERT_FILE", "site.pem");
    let other = "0".repeat(64);
    lab.evarc(&["replay", &format!("{url}#sha256={other}")]).refused(2, &format!("has the SHA-256 {sha256}"));
    lab.evarc(&["pull", &url, "--sha256", &other]).refused(2, "the expected digest");
    lab.evarc(&["pull", &url, &other[..8]]).refused(2, &format!("holds bundle {id}"));
    assert!(kept(&lab).is_empty());
    assert!(lab.evarc(&["show", &url]).succeeded().stderr.contains(&id));
    lab.replay_of(&format!("{url}#sha256={sha256}"), &[]).is("identical");

    assert_eq!(lab.json(&["verify", &url])["bundles"][0], id);

    lab.clear_env();
    lab.set_env("AWS_CA_BUNDLE", "site.pem");
    for fragment in [format!("sha256={id}"), format!("id={}", &id[..8])] {
        assert_eq!(lab.json(&["pull", &format!("{url}#{fragment}")])["sha256"], sha256);
    }
    lab.set_env("AWS_CA_BUNDLE", "site.key");
    lab.evarc(&["pull", &url]).refused(2, "holds no certificate");
}

#[test]
fn a_self_signed_certificate_counts_only_if_it_is_named_and_is_for_that_host() {
    let (file, _) = bundle(10);
    let lab = Lab::new();
    let of_server = "-addext basicConstraints=CA:FALSE";
    certify(&lab, "own", &format!("{LOOPBACK} {of_server}"));
    certify(&lab, "stranger", &format!("{LOOPBACK} {of_server}"));
    certify(&lab, "misnamed", &format!("-addext subjectAltName=DNS:other.test {of_server}"));
    certify(&lab, "authority", LOOPBACK);
    for (shown, trusted, code) in
        [("own", "own", 0), ("stranger", "own", 2), ("misnamed", "misnamed", 2), ("authority", "authority", 2)]
    {
        let file = file.clone();
        let server = Server::secure(&lab.path(shown), move |request| request.serve(&file));
        let done = lab.try_sh(&format!("SSL_CERT_FILE={trusted}.pem evarc pull https://{}/b", server.address));
        assert!(done.code() == code && (code == 0 || done.stderr.contains("invalid peer certificate")), "{done:?}");
        assert_eq!(done.stderr.contains("CA:FALSE"), shown == "authority", "{done:?}");
    }
}

#[test]
fn a_download_goes_on_after_a_cut_and_after_a_failed_command_unless_the_file_has_changed() {
    let (first, second) = (bundle(1 << 20), bundle(1 << 21));
    let (file, is_down) = (Arc::new(Mutex::new(first.0.clone())), Arc::new(AtomicBool::new(true)));
    let (served, down) = (file.clone(), is_down.clone());
    let server = Server::plain(move |request| match request.header("range") {
        Some(_) if down.load(SeqCst) => answer("503 Busy", "", b""),
        _ => request.serve(&served.lock().unwrap()).into_iter().take(500_000).collect(),
    });
    let url = format!("http://{}/b", server.address);
    let labs = [(); 2].map(|()| Lab::new().with_env("AWS_MAX_ATTEMPTS", "1"));
    labs.iter().for_each(|lab| lab.evarc(&["pull", &url]).refused(2, "503"));
    is_down.store(false, SeqCst);
    let resumed = labs[0].json(&["pull", &url]);
    assert!(resumed["id"] == first.1 && bytes(&resumed) < first.0.len() as u64 - 490_000, "{resumed}");
    *file.lock().unwrap() = second.0;
    assert_eq!(labs[1].json(&["pull", &url])["id"], second.1);
}

#[test]
fn a_redirect_is_followed_only_to_a_named_host_and_no_secret_is_shown() {
    let (file, id) = bundle(10);
    let copy = file.clone();
    let elsewhere = Server::plain(move |request| request.serve(&copy));
    let other = elsewhere.address;
    let server = Server::plain(move |request| {
        let to = |place: &str| answer("302 Found", &format!("location: {place}\r\n"), b"");
        match request.line.split(['/', '?']).nth(1).unwrap() {
            "near" => to("/file"),
            "far" => to(&format!("http://{other}/file?signature=made-up")),
            "loop" => to("/loop"),
            "file" => request.serve(&file),
            "cut" => request.serve(&file[..file.len() / 2]),
            "page" => request.serve(b"<html>Sign in</html>"),
            _ => answer("404 Not Found", "", b""),
        }
    });
    let lab = Lab::new();
    let url = |path: &str| format!("http://me:made-up@{}/{path}?token=made-up", server.address);
    let far = format!("http://{other}/file, on a host that you did not name");
    for (path, cause) in
        [("far", &*far), ("loop", "more than 10"), ("cut", "truncated"), ("page", "not an evarc bundle"), ("x", "404")]
    {
        let done = lab.evarc(&["replay", &url(path)]);
        done.refused(2, cause);
        assert!(!done.stderr.contains("made-up"), "{done:?}");
    }
    assert!(elsewhere.take_requests().is_empty() && kept(&lab).is_empty());
    for address in [url("near"), format!("{}#via={other}", url("far"))] {
        let done = lab.evarc(&["pull", &address, "--json"]);
        assert!(done.json()["id"] == id && !format!("{done:?}").contains("made-up"), "{done:?}");
    }
    assert_eq!(lab.json(&["import", &url("near")])["id"], id);
    assert!(elsewhere.take_requests()[0].header("authorization").is_none());
}

#[test]
fn no_module_of_a_name_service_is_loaded() {
    let (file, _) = bundle(10);
    let server = Server::plain(move |request| request.serve(&file));
    let lab = Lab::new().with_file("services", "passwd: systemd\nhosts: absent\n");
    let address = format!("http://localhost:{}/sum.evarc", server.address.port());
    lab.sh(&format!(
        "unset HOME; unshare -Urm sh -ec 'mount --bind services /etc/nsswitch.conf; evarc pull {address}; evarc record true'"
    ));
}

#[test]
fn a_pinned_download_follows_a_redirect_waits_as_told_and_renews_a_signed_address() {
    let (file, id) = bundle(1 << 20);
    let (uses, start) = (Mutex::new(Vec::new()), Mutex::new(None));
    let storage = Server::plain(move |request| {
        let mut uses = uses.lock().unwrap();
        uses.push(request.line.clone());
        match uses.iter().filter(|line| **line == request.line).count() {
            1 => request.serve(&file).into_iter().take(400_000).collect(),
            _ => answer("403 Forbidden", "", b""),
        }
    });
    let to = storage.address;
    let front = Server::plain(move |_| {
        let waited = start.lock().unwrap().get_or_insert_with(std::time::Instant::now).elapsed();
        match waited.as_secs() {
            0 | 1 => answer("429 Too Many Requests", "retry-after: 2\r\n", b""),
            _ => answer("302 Found", &format!("location: http://{to}/b?signed={}\r\n", waited.as_nanos()), b""),
        }
    });
    let lab = Lab::new().with_env("AWS_MAX_ATTEMPTS", "2");
    assert_eq!(lab.json(&["pull", &format!("http://{}/b#id={id}", front.address)])["id"], id);
    assert!(storage.take_requests().len() > 3);
}
