use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use crate::lab::{Lab, wait_until};
use crate::minio::{KEY, Minio, SECRET, using};
use crate::server::{Request, Server, answer};
use crate::{author, bytes, kept, latest};

const REMOTE: &str = "s3://lab/our work+more/";

#[test]
fn with_conda_a_pushed_bundle_is_pulled_into_an_empty_store_and_replays_and_a_second_push_moves_nothing() {
    let minio = Minio::start();
    let to = minio.address;
    let front = Server::plain(move |request| request.forward(to));
    let lab = Lab::new();
    lab.sh("for n in $(seq 300); do echo $n > $n.txt; done");
    lab.record("cat *.txt | cksum");
    let lab = using(lab, front.address);
    assert!(lab.json(&["push", "latest", REMOTE])["objects"].as_u64().unwrap() > 300);
    let written: Vec<_> = front.take_requests().into_iter().filter(|request| request.is("PUT", "")).collect();
    let order = ["/format", "/packs/", "/manifests/", "/refs/"];
    assert!(written.len() == 4 && written.iter().zip(order).all(|(request, path)| request.is("PUT", path)));

    let again = lab.json(&["push", "latest", REMOTE]);
    assert_eq!((bytes(&again), again["objects"].as_u64()), (0, Some(0)));
    assert!(front.take_requests().iter().all(|request| request.is("GET", "")));

    let reviewer = using(Lab::new(), front.address);
    assert_eq!(reviewer.json(&["pull", REMOTE, "latest"])["id"], latest(&lab));
    assert!(front.take_requests().len() < 20);
    reviewer.replay(&[]).is("identical");
    assert_eq!(bytes(&reviewer.json(&["pull", REMOTE])), 0);
}

#[test]
fn with_conda_a_listing_is_read_past_its_first_page() {
    let minio = Minio::start();
    let lab = using(author(10), minio.address);
    lab.evarc(&["push", "sum", "s3://lab"]).succeeded();
    // These sort before every pack.
    (0..1005).for_each(|number| minio.put(&format!("packs/-{number}")));
    let reviewer = using(Lab::new(), minio.address);
    reviewer.evarc(&["pull", "s3://lab"]).succeeded();
    assert_eq!(kept(&reviewer), ["sum"]);
}

/// A way to MinIO on which requests of one kind hang after the first few, until the flag is cleared.
fn stalling(minio: &Minio, is_content: fn(&Request) -> bool, after: usize) -> (Server, Arc<AtomicBool>) {
    let (to, is_stalled, count) = (minio.address, Arc::new(AtomicBool::new(true)), AtomicUsize::new(0));
    let stalled = is_stalled.clone();
    let server = Server::plain(move |request| {
        if stalled.load(SeqCst) && is_content(&request) && count.fetch_add(1, SeqCst) >= after {
            wait_until("the kill", || !stalled.load(SeqCst));
            return Vec::new();
        }
        request.forward(to)
    });
    (server, is_stalled)
}

fn kill_when(lab: &Lab, args: &[&str], is_time: impl FnMut() -> bool) {
    let mut child = lab.command("evarc").args(args).spawn().unwrap();
    wait_until("the moment to kill", is_time);
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());
}

#[test]
fn with_conda_a_killed_push_leaves_the_remote_valid_and_neither_it_nor_a_killed_pull_starts_over() {
    const SIZE: u64 = 40_000_000;
    // Two of its three packs are full, and larger than this however well their programs compress.
    const FULL: u64 = 12 << 20;
    let minio = Minio::start();
    let small = using(Lab::new(), minio.address);
    small.evarc(&["record", "--name", "small", "--", "true"]).succeeded();
    small.evarc(&["push", "small", "s3://lab"]).succeeded();

    let (front, is_stalled) =
        stalling(&minio, |request| request.is("PUT", "/packs/") && request.body.len() as u64 > FULL, 1);
    let lab = using(author(SIZE as usize), front.address);
    kill_when(&lab, &["push", "sum", "s3://lab"], || minio.bytes_in("packs/") > FULL);
    let reader = using(Lab::new(), minio.address);
    reader.evarc(&["pull", "s3://lab"]).succeeded();
    reader.evarc(&["verify"]).succeeded();
    assert_eq!(kept(&reader), ["small"]);
    is_stalled.store(false, SeqCst);
    let resumed = lab.json(&["push", "sum", "s3://lab"]);
    assert!((FULL..SIZE - FULL).contains(&bytes(&resumed)), "{resumed:#}");

    let is_large = |request: &Request| {
        let range = request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'));
        let length = range.map_or(0, |(start, end)| end.parse::<u64>().unwrap() - start.parse::<u64>().unwrap());
        request.is("GET", "/packs/") && length > 4 << 20
    };
    let (front, is_stalled) = stalling(&minio, is_large, 2);
    let reviewer = using(Lab::new(), front.address);
    let set_aside = || {
        let files = std::fs::read_dir(reviewer.beside("store/unfinished")).into_iter().flatten().flatten();
        files.filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum::<u64>()
    };
    kill_when(&reviewer, &["pull", "s3://lab", "sum"], || set_aside() > 8 << 20);
    is_stalled.store(false, SeqCst);
    assert!(kept(&reviewer).is_empty());
    assert!(bytes(&reviewer.json(&["pull", "s3://lab", "sum"])) < SIZE - (2 << 20));
    assert_eq!(set_aside(), 0);
    reviewer.replay(&[]).is("identical");
}

#[test]
fn with_conda_errors_cut_connections_and_changed_uploads_are_retried() {
    let minio = Minio::start();
    let (to, tries) = (minio.address, [const { AtomicUsize::new(0) }; 4]);
    let front = Server::plain(move |mut request| {
        let kinds = [("PUT", "/packs/"), ("PUT", "/refs/"), ("GET", "/packs/"), ("GET", "")];
        let kind = kinds.iter().position(|(method, path)| request.is(method, path));
        match kind.map(|kind| (kind, tries[kind].fetch_add(1, SeqCst))) {
            Some((0, 0)) => request.body[1000] ^= 1,
            Some((0, 1) | (3, 2)) => return Vec::new(),
            Some((1, 0)) => return answer("200 OK", "", b"<Error><Code>InternalError</Code></Error>"),
            Some((1, 1) | (3, 0)) => return answer("500 Internal Server Error", "", b""),
            Some((2, 0)) => return answer("503 Slow Down", "", b"<Error><Code>SlowDown</Code></Error>"),
            Some((2, _)) => return request.forward(to).into_iter().take(200_000).collect(),
            _ => {}
        }
        request.forward(to)
    });
    using(author(1 << 20), front.address).evarc(&["push", "sum", REMOTE]).succeeded();
    let reviewer = using(Lab::new(), front.address);
    reviewer.evarc(&["pull", REMOTE, "sum"]).succeeded();
    reviewer.replay(&[]).is("identical");
}

#[test]
fn with_conda_keys_come_from_a_profile_and_a_refusal_says_what_to_do_without_showing_them() {
    let minio = Minio::start();
    let endpoint = format!("http://{}", minio.address);
    let mut lab = author(10).with_env("AWS_ENDPOINT_URL", &endpoint);
    lab.evarc(&["push", "sum", REMOTE]).refused(2, "access was anonymous");

    let keys = format!("[site]\r\naws_access_key_id = {KEY}\r\naws_secret_access_key = {SECRET}\r\n");
    lab.write("../home/.aws/credentials", keys);
    lab.set_env("AWS_PROFILE", "site");
    lab.evarc(&["push", "sum", REMOTE]).succeeded();
    lab.evarc(&["push", "sum", "s3://other"]).refused(2, "evarc makes no bucket");
    lab.evarc(&["pull", "s3://lab/nothing"]).refused(2, "there is no remote there");

    lab.set_env("AWS_ACCESS_KEY_ID", KEY);
    lab.set_env("AWS_SECRET_ACCESS_KEY", "made-up-and-wrong");
    let wrong = lab.evarc(&["pull", REMOTE]);
    wrong.refused(2, "the keys are wrong");
    let in_address = lab.evarc(&["push", "sum", &format!("s3://{KEY}:{SECRET}@lab")]);
    in_address.refused(2, "s3://BUCKET/PREFIX");
    assert!(!format!("{wrong:?} {in_address:?}").contains("made-up"));
}

#[test]
fn a_server_that_keeps_failing_or_redirects_is_given_up() {
    let elsewhere = Server::plain(|_| Vec::new());
    let location = format!("location: http://{}/\r\n", elsewhere.address);
    let server = Server::plain(move |request| match request.is("GET", "/moved/") {
        true => answer("307 Temporary Redirect", &location, b""),
        false => answer("500 Oops", "", format!("<Code>{}</Code>", request.line).as_bytes()),
    });
    let lab = using(Lab::new(), server.address).with_env("AWS_MAX_ATTEMPTS", "2");
    let failed = lab.evarc(&["pull", REMOTE]);
    failed.refused(2, "answered 500");
    assert!(!failed.stderr.contains("X-Amz") && server.take_requests().len() == 2, "{failed:?}");
    lab.evarc(&["pull", "s3://moved"]).refused(2, "a redirect is not followed");
    assert!(elsewhere.take_requests().is_empty());
}

#[test]
fn with_conda_googles_listings_and_cephs_answer_for_a_missing_file_are_understood() {
    let minio = Minio::start();
    let to = minio.address;
    let front = Server::plain(move |request| {
        let real = request.forward(to);
        let text = String::from_utf8_lossy(&real);
        match text.find("<ListBucketResult") {
            Some(start) => {
                let listing =
                    text[start..].replace("s3.amazonaws.com/doc/2006-03-01/", "doc.s3.amazonaws.com/2006-03-01");
                answer("200 OK", "", listing.as_bytes())
            }
            None if text.contains("NoSuchKey") => {
                answer("403 Forbidden", "", b"<Error><Code>AccessDenied</Code></Error>")
            }
            None => real,
        }
    });
    let lab = using(author(10), front.address);
    lab.evarc(&["push", "sum", REMOTE]).succeeded();
    assert_eq!(using(Lab::new(), front.address).json(&["pull", REMOTE, "sum"])["id"], latest(&lab));
}
