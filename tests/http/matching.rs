//! Which recorded reply a request gets, and what happens where there is none.

use serde_json::json;

use crate::lab::hosted::Hosted;
use crate::lab::{Machine, strings};
use crate::{assert_replays_without, hosted, record, with_evaluation};

#[test]
fn a_changed_prompt_ends_the_run_at_once_and_is_named() {
    let (lab, _server) = with_evaluation();
    record(&lab, "python3 main.py; sleep ${WAIT:-0}");
    lab.write("../other.txt", "What is {} + 10? Think.");
    let (asked, flags) = (Hosted::asked(&lab), ["--with", "prompt.txt=../other.txt", "--env", "WAIT=1000"]);
    let file = lab.keep_only_the_bundle();
    let replay = lab.replay_of(&file, &flags);
    replay.is("inconclusive").notes(r#"messages[0].content: \"What is 0 + 10?\" -> \"What is 0 + 10? Think.\""#);
    assert_eq!((strings(&replay.0["outcomes"], "name"), &replay.0["runs"]), (vec!["http".into()], &json!(1)));
    assert!(replay.0["next"].to_string().contains("--network"));
    let lab = lab.on(Machine::Ubuntu);
    lab.replay_of(&file, &flags).is("inconclusive").notes("Think.");
    assert_eq!(Hosted::asked(&lab), asked);
}

#[test]
fn different_requests_come_in_any_order_and_equal_ones_never_share_a_reply() {
    let (lab, _server) = hosted();
    let printed = record(&lab, "for name in ${ORDER:-a a b}; do curl -sS $HTTP/$name >> $name; done; cat a b").stdout;
    assert_eq!(printed.lines().collect::<std::collections::BTreeSet<_>>().len(), 3);
    let id = lab.id_of("latest");
    lab.replay_of(&id, &["--env", "ORDER=a b a"]).is("identical");
    lab.replay_of(&id, &["--env", "ORDER=a a a b"]).is("inconclusive").notes("made that very request 2 times");
    lab.replay_of(&id, &["--env", "ORDER=c"]).is("inconclusive").notes("differs in its address");
}

#[test]
fn a_server_that_the_recording_never_reached_is_no_divergence() {
    let (lab, _server) = hosted();
    record(&lab, "curl -sS ${OTHER:-$HTTP}/a");
    let id = lab.id_of("latest");
    lab.replay_of(&id, &["--env", "OTHER=http://192.0.2.9"])
        .is("inconclusive")
        .notes("http://192.0.2.9/a was not recorded");
    lab.replay_of(&id, &["--env", "OTHER=http://other.test"]).is("inconclusive").notes("looked up a name");
}

#[test]
fn a_date_in_a_request_can_be_ignored_and_telemetry_spoils_nothing() {
    let (lab, _server) = hosted();
    let line = r#"curl -sS -d "{\"meta\": {\"at\": \"$(date +%s%N)\"}}" $HTTP/a; curl -so /dev/null -d $(date +%N) $HTTP/v1/telemetry"#;
    record(&lab, line);
    let id = lab.id_of("latest");
    lab.replay_of(&id, &[]).is("inconclusive").notes("--ignore-field meta.at");
    lab.replay_of(&id, &["--ignore-field", "meta.at"]).is("identical");
    lab.evarc(&["record", "--http", "-n", "2", "--", "sh", "-c", line]).refused(125, "--ignore-field");
    lab.evarc(&["record", "--http", "--ignore-field", "meta", "--", "sh", "-c", line]).succeeded();
    lab.replay(&[]).is("identical");
}

#[test]
fn a_range_is_cut_from_a_whole_download() {
    let (lab, _server) = hosted();
    lab.sh("seq 9 > ../hosted/www/a.txt");
    record(&lab, "curl -sS ${RANGE:+-r $RANGE} $HTTP/files/a.txt");
    let shown =
        lab.evarc(&["shell", "latest", "--env", "RANGE=2-5", "--", "sh", "-c", "curl -sS -r 2-5 $HTTP/files/a.txt"]);
    assert_eq!(shown.succeeded().stdout, "2\n3\n");
}

#[test]
fn a_stream_flows_as_it_comes_and_keeps_its_chunks() {
    let (lab, server) = hosted();
    // The server sends its second chunk only once the run has seen the first.
    record(&lab, "curl -sSN --raw $HTTPS/gated | { head -c 9; touch ../hosted/open; cat; }");
    assert_replays_without(&lab, server);
}

#[test]
fn trials_are_served_and_each_cell_keeps_its_own_replies() {
    let (lab, server) = hosted();
    let spec = r#"http = true
        [requirements]
        trials = 3
        [subjects]
        one = { run = "curl -sS $HTTP/same" }
        other = { run = "curl -sSf $HTTP/same" }
        seeded = { run = "curl -sS $HTTP/seed-{trial}" }
        [quantities]
        draw = { match = ': (\d+)' }"#;
    lab.try_spec(spec).succeeded();
    assert_eq!(Hosted::asked(&lab), 5);
    drop(server);
    let replay = lab.replay_of(&lab.keep_only_the_bundle(), &[]);
    for name in ["draw(one)", "draw(other)", "draw(seeded)"] {
        assert_eq!(replay.outcome(name)["recorded"], replay.outcome(name)["replayed"]);
    }
    assert!(["reproduced", "consistent"].contains(&replay.0["verdict"].as_str().unwrap()), "{:#}", replay.0);
    assert_eq!(replay.outcome("time(one)")["verdict"], "incomparable");
}

#[test]
fn a_download_shares_its_storage_and_can_be_thin() {
    let (lab, server) = hosted();
    lab.sh("head -c 12000000 /dev/urandom > ../hosted/www/big.bin");
    record(&lab, "curl -sS -o copy.bin $HTTP/files/big.bin && cksum copy.bin");
    let place = format!("{}/files/big.bin", server.plain);
    drop(server);
    lab.sh("evarc export latest -o ../full.evarc && evarc export latest --thin -o ../thin.evarc && rm -rf ../store");
    let size = |name: &str| lab.beside(name).metadata().unwrap().len();
    assert!(size("thin.evarc") < 1_000_000 && size("full.evarc") < size("thin.evarc") + 23_000_000);
    lab.replay_of("../thin.evarc", &[]).is("identical");
    lab.sh("rm copy.bin; chmod -R u+w ../store; rm -r ../store; evarc report ../thin.evarc -o ../thin.html");
    lab.evarc(&["replay", "../thin.evarc"]).refused(2, &format!("--with {place}=LOCAL"));
    lab.replay_of("../thin.evarc", &["--with", &format!("{place}=../hosted/www/big.bin")]).is("identical");
}
