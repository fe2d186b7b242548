//! Secrets reach neither the store nor a bundle. All those here are made up.

use crate::lab::leaks::assert_nowhere;
use crate::lab::{Lab, needs};
use crate::withheld;

const TOKEN: &str = "madeup-Zq8vK2mX7pL4nR9t";

#[test]
fn the_search_for_secrets_finds_one_that_was_revealed() {
    let lab = Lab::new().with_env("API_TOKEN", TOKEN);
    lab.evarc(&["record", "--reveal", "API_TOKEN", "--", "sh", "-c", "echo $API_TOKEN"]).succeeded();
    assert!(std::panic::catch_unwind(|| assert_nowhere(&lab, &[TOKEN])).is_err());
    lab.assert_replays();
}

#[test]
fn a_token_is_masked_wherever_it_recurs_and_can_be_given_back() {
    let mut lab =
        Lab::new().with_env("API_TOKEN", TOKEN).with_env("MAX_TOKENS", "1234567890").with_env("SORT_KEY", "timestamp");
    let line = "echo $API_TOKEN $1 ${#API_TOKEN} $MAX_TOKENS $SORT_KEY | tee out; echo $1 >&2";
    assert!(
        lab.evarc(&["record", "--", "sh", "-c", line, "-", TOKEN]).stdout.contains(TOKEN),
        "live output is not masked"
    );
    lab.clear_env();
    assert_eq!(withheld(&lab), ["arg:4", "env:API_TOKEN"]);
    assert!(lab.evarc(&["show", "latest", "--stdout"]).stdout.ends_with("1234567890 timestamp\n"));
    lab.replay(&["--env", &format!("API_TOKEN={TOKEN}")]).is("identical");
    lab.replay(&[]).notes("--env API_TOKEN=");
    assert_nowhere(&lab, &[TOKEN]);
}

#[test]
fn a_withheld_variable_that_goes_unread_costs_nothing() {
    let lab =
        Lab::new().with_env("HF_TOKEN", TOKEN).with_env("DATABASE_URL", "postgres://me:madeup-pass-77@db.example/x");
    lab.record("echo fine");
    assert_eq!(withheld(&lab), ["env:DATABASE_URL", "env:HF_TOKEN"]);
    assert_nowhere(&lab, &[TOKEN, "madeup-pass-77"]);
    lab.assert_replays();
}

#[test]
fn credential_files_are_withheld_and_taken_back_by_with() {
    let dotenv = format!("SERVICE_KEY={TOKEN}\n");
    let lab = Lab::new()
        .with_file(".env", &dotenv)
        .with_file("../home/.netrc", "machine h.example login me password madeup-netrc-55\n");
    lab.write("../home/.cache/huggingface/token", "madeup-hub-token-1234");
    lab.record(". ./.env; echo $SERVICE_KEY; cat ~/.netrc ~/.cache/huggingface/token > copy");
    assert!(withheld(&lab).contains(&"file:.env".into()));
    lab.replay(&[]).is("inconclusive").notes("--with .env=");
    let same = |file: &str| format!("--with={0}={0}", lab.beside(file).display());
    lab.replay(&["--with", ".env=.env", &same("home/.netrc"), &same("home/.cache/huggingface/token")]).is("identical");
    assert_nowhere(&lab, &[TOKEN, &dotenv, "madeup-netrc-55", "madeup-hub-token-1234"]);
}

#[test]
fn a_token_that_stands_in_evarc_toml_is_withheld() {
    let spec = format!(
        "[requirements]\ntrials = 2\n[instances]\ni = {{ token = '{TOKEN}' }}\n[subjects]\na = {{ run = 'echo {{token}}' }}\n"
    );
    let lab = Lab::new().with_file("evarc.toml", spec);
    lab.evarc(&["record"]).succeeded();
    assert!(withheld(&lab).contains(&"instance:i".into()));
    assert_nowhere(&lab, &[TOKEN]);
}

#[test]
fn diff_and_compare_name_what_they_could_not_see() {
    let lab = Lab::new();
    lab.sh("for v in 1 22; do echo $v > data; evarc record --name run$v --withhold data -n 2 -- cat data; done");
    assert_eq!(lab.json(&["diff", "run1", "run22"])["withheld"], serde_json::json!(["file:data"]));
    assert!(lab.evarc(&["compare", "run1", "run22"]).stdout.contains("file:data"));
}

#[test]
fn a_password_in_a_git_remote_is_withheld() {
    needs("git", "git");
    let lab = Lab::new();
    lab.sh("git init -q; git remote add origin https://me:madeup-remote-99@git.example/r.git");
    lab.record("git remote -v");
    assert_nowhere(&lab, &["madeup-remote-99"]);
}

#[test]
fn the_author_can_withhold_what_looks_harmless() {
    let lab = Lab::new().with_env("SITE", "madeup-ward-seven").with_file("patients.csv", "madeup patient rows");
    lab.evarc(&["record", "--withhold", "SITE", "--withhold", "*.csv", "--", "wc", "-c", "patients.csv"]).succeeded();
    assert_eq!(withheld(&lab), ["entropy", "env:SITE", "file:patients.csv"]);
    lab.replay(&["--with", "patients.csv=patients.csv"]).is("identical");
    assert_nowhere(&lab, &["madeup-ward-seven", "madeup patient rows"]);
}
