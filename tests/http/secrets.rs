//! Nothing that opens a server's doors is kept, and a replay needs none of it.

use crate::lab::leaks::{assert_not_in, assert_nowhere};
use crate::{assert_replays_without, hosted, record};

const KEY: &str = "Vb47RtQm92XkLs05WzNd81Hy";

#[test]
fn keys_cookies_and_signatures_are_masked_everywhere_compressed_too() {
    let (mut lab, server) = hosted();
    lab.set_env("SERVICE_API_KEY", KEY);
    lab.sh("seq 9 > ../hosted/www/a.txt");
    lab.write(
        "main.py",
        r#"import gzip, hashlib, json, os, requests
key, base, session = os.environ["SERVICE_API_KEY"], os.environ["HTTPS"], requests.Session()
token = session.post(base + "/login", data={"client_secret": key}).json()["access_token"]
print(session.get(base + "/whoami", headers={"Authorization": "Bearer " + token}).json(), session.cookies["sid"])
print(session.get(base + "/a", params={"key": key, "sig": hashlib.sha256(b"salt" + key.encode()).hexdigest()}).text)
print(session.post(base + "/b", gzip.compress(json.dumps({"note": key}).encode()), headers={"Content-Encoding": "gzip"}).ok)
print(session.get(base + "/c", auth=("me", "".join(reversed("81drowssaPyM")))).ok)
moved = session.get(base + "/m/resolve/main/a.txt")
print(moved.url, moved.text)"#,
    );
    let printed = record(&lab, &format!("{} main.py", crate::lab::tool("python/bin/python").display())).stdout;
    let signature = &printed.split("Signature=").nth(1).unwrap()[..32];
    let digest = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(format!("salt{KEY}")));
    let (session, token) = ("q7Zk2LmN9pXw4RtY8vBc3HdF", "Jx8sK2mQ9wLp4ZvT7nRb5YcE3gHa");
    assert!(printed.contains(session) && printed.contains(token));
    lab.clear_env();
    lab.replay(&[]).is("identical");
    assert_nowhere(&lab, &[KEY, session, token, signature, &digest, "MyPassword18", "bWU6TXlQYXNzd29yZDE4"]);
    assert_replays_without(&lab, server);
}

#[test]
fn a_live_replay_takes_the_readers_key_and_keeps_none() {
    let (mut lab, _server) = hosted();
    lab.set_env("SERVICE_API_KEY", KEY);
    record(&lab, "curl -sS --compressed -H \"Authorization: Bearer $SERVICE_API_KEY\" $HTTPS/whoami");
    let other = "Mk29PwXc74LzRb16TqYv83Dn";
    lab.replay(&["--network", "--env", &format!("SERVICE_API_KEY={other}")]).is("identical");
    assert_nowhere(&lab, &[KEY, other]);
}

#[test]
fn a_key_from_an_env_file_gets_a_dummy() {
    let (lab, server) = hosted();
    lab.write(".env", format!("SERVICE_API_KEY={KEY}\n"));
    record(&lab, "[ ! -s .env ] || . ./.env; curl -sS -H \"X-Api-Key: ${SERVICE_API_KEY:?}\" $HTTPS/a");
    assert_nowhere(&lab, &[KEY]);
    assert_replays_without(&lab, server);
}

#[test]
fn a_key_inside_a_variable_is_withheld_under_that_variables_name() {
    let (mut lab, server) = hosted();
    lab.set_env("SERVICE_HEADER", &format!("Authorization: Bearer {KEY}"));
    record(&lab, r#"sh -c 'curl -s -H "$SERVICE_HEADER" "$HTTPS/a"'"#);
    let withheld = lab.show()["withheld"].to_string();
    assert!(withheld.contains("\"env:SERVICE_HEADER\"") && !withheld.contains("SERVICE_HEADER_"), "{withheld}");
    assert_replays_without(&lab, server);
}

#[test]
fn withheld_data_does_not_leave_in_a_prompt() {
    let (lab, _server) = hosted();
    let row = "4711,Patient Marigold Quillfeather,diagnosis pending review";
    lab.write("cases.csv", format!("id,name,note\n{row}\n"));
    let line = "tail -1 cases.csv | curl -sS --data-binary @- $HTTP/a";
    lab.evarc(&["record", "--http", "--withhold", "cases.csv", "--", "sh", "-c", line]).succeeded();
    assert_nowhere(&lab, &["Quillfeather"]);
    lab.replay(&["--with", "cases.csv=cases.csv"]).is("inconclusive").notes("whose exchange is withheld");
    lab.evarc(&["record", "--http", "--withhold", "http:*/b", "--", "sh", "-c", "curl -sS $HTTP/b > /dev/null"])
        .succeeded();
    assert_nowhere(&lab, &["GET /b with"]);
}

#[test]
fn an_anonymous_export_has_no_name_in_its_requests_and_still_replays() {
    let (lab, server) = hosted();
    lab.write(
        "ask.sh",
        "curl -sS -d user=odalys.brightwater@example.org $HTTP/a?mailto=odalys.brightwater@example.org",
    );
    record(&lab, "sh ask.sh");
    drop(server);
    lab.sh("evarc export latest --anonymous -o ../blind.evarc");
    assert_not_in(&lab.beside("blind.evarc"), &["brightwater"]);
    lab.replay_of("../blind.evarc", &[]).is("identical");
}
