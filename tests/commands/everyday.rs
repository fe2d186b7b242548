//! show, log, verify, export, import, rm, gc, shell, doctor and help.

use serde_json::json;

use crate::lab::{Lab, finish_with_input, needs, strings};

#[test]
fn show_and_log_have_the_promised_fields() {
    let lab = Lab::new();
    lab.evarc(&["record", "--name", "first", "--", "true"]).succeeded();
    lab.evarc(&["record", "-o", "second.evarc", "--", "echo", "a b"]).succeeded();
    let (log, shown) = (lab.json(&["log"]), lab.show());
    assert_eq!(strings(&log, "name"), ["second", "first"]);
    assert_eq!(
        (&log[0]["id"], &log[0]["created"], &log[0]["command"]),
        (&shown["id"], &shown["created"], &json!(["echo", "a b"]))
    );
    for field in ["measurements", "values", "claims", "gaps", "withheld", "parents"] {
        assert_eq!(shown[field], json!([]), "{field}");
    }
    assert!(strings(&shown["components"], "digest").iter().all(|digest| digest.len() == 64));
    for name in ["second", "second.evarc", &shown["id"].as_str().unwrap()[..8]] {
        assert_eq!(lab.json(&["show", name]), shown);
    }
    lab.evarc(&["show", "frist"]).refused(2, "first");
}

#[test]
fn log_prints_a_page_and_says_so_but_its_json_is_whole() {
    let lab = Lab::new();
    let record = |numbers| lab.sh(&format!("for n in {numbers}; do evarc record --name run$n -- true; done"));
    let listed = |flags: &[&str]| {
        let done = lab.evarc(&[&["log"], flags].concat()).succeeded();
        (done.stdout.matches(" run").count(), done.stdout.contains("run1 "), done.stderr.contains("--all"))
    };
    record("$(seq 20)");
    assert_eq!(listed(&[]), (20, true, false));
    record("21");
    assert_eq!(listed(&[]), (20, false, true));
    assert_eq!([listed(&["--all"]), listed(&["-n", "2"])], [(21, true, false), (2, false, false)]);
    assert_eq!(lab.json(&["log"]).as_array().unwrap().len(), 21);
    assert_eq!(strings(&lab.json(&["log", "-n", "2"]), "name"), ["run21", "run20"]);
}

#[test]
fn importing_and_exporting_again_gives_the_same_bytes_and_stock_tar_opens_them() {
    needs("zstd", "zstd");
    let lab = Lab::new().with_file("in", "x");
    lab.record("cat in");
    let (id, file) = (lab.show()["id"].clone(), lab.keep_only_the_bundle());
    assert_eq!(lab.json(&["import", &file, "--name", "theirs"])["id"], id);
    lab.sh(&format!("evarc export theirs -o again.evarc; cmp again.evarc {file}"));
    assert!(lab.sh("tar tf again.evarc").stdout.starts_with("manifest.cbor\n"));
    assert!(lab.sh("tar xOf again.evarc manifest.cbor | sha256sum").stdout.starts_with(id.as_str().unwrap()));
}

#[test]
fn a_damaged_file_is_refused_and_leaves_nothing_behind() {
    let lab = Lab::new();
    lab.record("echo hello");
    let whole = std::fs::read(lab.keep_only_the_bundle()).unwrap();
    let mut changed = whole.clone();
    changed[whole.len() / 2] ^= 1;
    for content in [&changed[..], &whole[..whole.len() / 2], b"", b"not a bundle"] {
        lab.write("bad.evarc", content);
        for command in ["import", "replay", "show"] {
            lab.evarc(&[command, "bad.evarc"]).refused(2, "bad.evarc");
        }
        assert_eq!(lab.evarc(&["verify", "bad.evarc"]).code(), 1);
    }
    assert_eq!(lab.json(&["log"]), json!([]));
}

#[test]
fn a_damaged_store_is_named_never_replayed_and_healed_by_an_import() {
    let lab = Lab::new();
    lab.sh("evarc record -o good.evarc -- echo hello");
    let pack = lab.sh("find ../store -type f -not -path '*/cache/*' -not -name '*sqlite*' -printf '%s %p\\n' | sort -n | tail -1 | cut -d' ' -f2").stdout;
    lab.sh(&format!("chmod u+w {0}; printf xxxx | dd of={0} bs=1 seek=200000 conv=notrunc", pack.trim()));
    let verified = lab.evarc(&["verify", "--json"]);
    assert_eq!((verified.code(), &verified.json()["damage"][0]["bundles"][0]), (1, &lab.json(&["log"])[0]["id"]));
    lab.evarc(&["replay", "latest"]).refused(2, "damaged");
    lab.sh("evarc import good.evarc; evarc verify; evarc replay latest");
}

#[test]
fn rm_and_gc_free_only_what_no_other_bundle_needs() {
    let lab = Lab::new();
    lab.sh("head -c 3M /dev/urandom > big; evarc record --name big -- cksum big; evarc record --name small -- cksum /dev/null");
    lab.evarc(&["rm", "big"]).succeeded();
    assert!(lab.json(&["gc"])["bytes"].as_u64().unwrap() > 3_000_000);
    assert_eq!(strings(&lab.json(&["log"]), "name"), ["small"]);
    lab.replay(&[]).is("identical");
}

#[test]
fn an_unchanged_second_record_adds_little_to_the_store() {
    let lab = Lab::new();
    let size = || lab.sh("du -sb --exclude='*sqlite*' ../store | cut -f1").stdout.trim().parse::<u64>().unwrap();
    lab.record_python("import json, decimal");
    let before = size();
    lab.record_python("import json, decimal");
    assert!(size() - before < 30_000, "{before} -> {}", size());
}

#[test]
fn checkout_keeps_files_that_have_the_names_of_its_own() {
    let lab = Lab::new().with_file("evarc-outputs/out", "mine\n");
    lab.record("cat evarc-outputs/out; echo new > out; echo file > stdout");
    assert_eq!(lab.json(&["checkout", "latest", "../copy"])["outputs"], "evarc-outputs-2");
    let read = |name: &str| lab.read(format!("../copy/evarc-outputs{name}"));
    assert_eq!(["/out", "-2/out", "-2/stdout", "-2/stdout-2"].map(read), ["mine\n", "new\n", "file\n", "mine\n"]);
}

#[test]
fn the_shell_sees_the_recorded_world_and_changes_nothing() {
    let lab = Lab::new().with_file("in", "recorded\n").with_env("SETTING", "on");
    lab.record("read line < in");
    lab.write("in", "changed since\n");
    let done =
        finish_with_input(lab.command("evarc").args(["shell", "latest"]), b"cat in; echo $SETTING; rm in; exit 5\n");
    assert_eq!((done.code(), done.stdout.as_str()), (5, "recorded\non\n"));
    assert_eq!(lab.evarc(&["shell", "latest", "--", "cat", "in"]).stdout, "recorded\n");
}

#[test]
fn doctor_says_what_works_and_how_to_fix_what_does_not() {
    let lab = Lab::new().with_env("EVARC_ISOLATION", "namespaces");
    assert_eq!(lab.json(&["doctor"])["ok"], true);
    let forbidding =
        "unshare -Ur sh -c 'echo 0 > /proc/sys/user/max_user_namespaces; setpriv --bounding-set=-all evarc COMMAND'";
    let done = lab.try_sh(&forbidding.replace("COMMAND", "doctor"));
    assert!(done.code() == 1 && done.stdout.contains("sysctl user.max_user_namespaces"), "{done:?}");
    assert!(done.stdout.contains("namespace: no more are allowed"), "{done:?}");
    lab.record("true");
    lab.try_sh(&forbidding.replace("COMMAND", "replay latest")).refused(2, "evarc doctor");
}

#[test]
fn a_strangers_text_stays_text() {
    let lab = Lab::new().with_env("X", "\x1b]0;title\x07");
    lab.evarc(&["record", "--name", "\x1b[2Jname", "--", "sh", "-c", "echo \"$X\" # \x1b[31m\u{9b}"]).succeeded();
    for args in [
        &["log"][..],
        &["show", "latest", "--all"],
        &["show", "latest", "--json"],
        &["replay", "latest", "--env", "X=\x1b[1m"],
    ] {
        let done = crate::lab::finish(lab.command("evarc").args(args).env("CLICOLOR_FORCE", "1"));
        assert!(!["\x1b[2J", "\x1b]0", "\x07", "\u{9b}"].iter().any(|active| done.stdout.contains(active)), "{done:?}");
    }
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let lab = Lab::new();
    lab.record("seq 200000");
    assert_eq!(
        lab.sh("set -o pipefail; evarc show latest --stdout | head -1; evarc show latest --json | true").stderr,
        ""
    );
}

#[test]
fn completions_and_the_manual_cover_the_commands() {
    needs("man", "man-db");
    let lab = Lab::new();
    assert!(lab.sh("source <(evarc completions bash); complete -p evarc").stdout.contains("evarc"));
    let manual = lab.sh("evarc man | MANWIDTH=120 man --warnings -l -");
    assert!(
        manual.stdout.contains("EVARC REPLAY") && manual.stdout.contains("--network") && manual.stderr.is_empty(),
        "{manual:?}"
    );
}

#[test]
fn diagnostics_are_printed_only_when_asked_for_and_hold_no_argument() {
    let lab = Lab::new();
    assert!(!lab.record("echo private-word").stderr.contains("DEBUG"));
    let stderr = lab.sh("EVARC_LOG=debug evarc replay latest").stderr;
    assert!(stderr.contains("launching a command") && !stderr.contains("private-word"), "{stderr}");
}

#[test]
fn an_output_with_a_bracket_in_its_name_is_described_like_any_other() {
    let lab = Lab::new();
    lab.record("echo ${X:-0.5} > 'plot(1).txt'");
    let page = lab.evarc(&["replay", "latest", "--env", "X=0.50000001"]).succeeded().stdout;
    assert!(page.contains("file:plot(1).txt line 1: 0.5 -> 0.50000001"), "{page}");
}
