//! Power cuts, full disks, rot, and `gc` at the wrong moment.

use std::io::Write;
use std::process::Stdio;

use crate::lab::{Done, Lab, needs};

/// Runs the lines with the store and the working folder on one disk of 32 MB, which has the bundle `earlier`.
/// Afterwards that bundle has to be whole, and the disk fit for another record.
fn on_a_small_disk(lab: &Lab, lines: &str) -> Done {
    let script = format!(
        "set -e
        mkdir -p ../disk && mount -t tmpfs -o size=32m none ../disk
        export EVARC_STORE=$PWD/../disk/store && mkdir ../disk/work && cd ../disk/work
        evarc record --name earlier -- echo earlier > /dev/null
        set +e
        {lines}
        code=$?
        set -e
        evarc verify >&2
        rm -f filler; evarc gc >&2; evarc replay earlier >&2; evarc record -- true
        echo checked >&2
        exit $code"
    );
    lab.write("small-disk.sh", script);
    let done = lab.try_sh("unshare -Urm bash small-disk.sh");
    assert!(done.stderr.ends_with("checked\n"), "{done:?}");
    done
}

#[test]
fn on_a_full_disk_the_experiment_finishes_and_earlier_bundles_are_whole() {
    let lab = Lab::new();
    lab.sh("head -c 40M /dev/urandom > big && mkdir many && split -b 100K big many/");
    let cases = [
        ("true", "cksum ../../project/big > /dev/null"),
        ("true", "cat ../../project/many/* > /dev/null"),
        ("true", "cat ../../project/big > $TMPDIR/output"),
        ("exec 3< <(cat ../../project/big)", "cksum > /dev/null"),
        ("cat /dev/zero > filler", "cksum ../../project/big > /dev/null"),
        ("cat /dev/zero > filler", "true"),
    ];
    for (before, work) in cases {
        let record = format!("evarc record -- sh -c '{work} && echo finished' <&3 | cat; (exit ${{PIPESTATUS[0]}})");
        let done = on_a_small_disk(&lab, &format!("exec 3< /dev/null; {before}; {record}"));
        done.refused(125, "space ran out");
        assert_eq!(done.stdout, "finished\n", "{before}; {work}");
    }
}

#[test]
fn a_full_disk_cuts_no_output_short_and_leaves_room_for_the_experiments_own_files() {
    let lab = Lab::new();
    // Once the pipe has taken the last byte, evarc has long tried to keep more than fits.
    let work = "head -c 60M /dev/urandom && head -c 20M /dev/zero > filler && echo finished >&2";
    let done = on_a_small_disk(&lab, &format!("set -o pipefail; evarc record -- sh -c '{work}' | wc -c"));
    done.refused(125, "space ran out");
    assert!(done.stdout == format!("{}\n", 60 << 20) && done.stderr.contains("finished\n"), "{done:?}");
}

#[test]
fn a_run_is_kept_where_only_its_trials_do_not_fit() {
    let lab = Lab::new();
    lab.sh("head -c 18M /dev/urandom > big");
    let record = "evarc record -n 2 --name kept -- cksum ../../project/big";
    let done = on_a_small_disk(&lab, &format!("{record}; code=$?; evarc log; (exit $code)"));
    done.refused(125, "space ran out");
    assert!(done.stdout.contains(" kept "), "{done:?}");
}

#[test]
fn unpacked_files_make_way_for_a_new_bundle() {
    let lab = Lab::new();
    lab.sh("head -c 8M /dev/urandom > big && mkdir many && head -c 5M /dev/urandom | split -b 100K - many/");
    let lines = "evarc record -n 1 -- cksum ../../project/big; cat /dev/zero > filler; truncate -s -8M filler
        evarc record -- cksum ../../project/many/*";
    on_a_small_disk(&lab, lines).succeeded();
}

#[test]
fn an_import_or_export_that_does_not_fit_leaves_nothing_behind() {
    let lab = Lab::new();
    lab.sh("head -c 40M /dev/urandom > big && evarc record -o big.evarc -- cksum big");
    for command in ["import ../../project/big.evarc", "--store ../../store export big -o big.evarc"] {
        let done =
            on_a_small_disk(&lab, &format!("evarc {command}; code=$?; ls -A . ../store/unfinished; (exit $code)"));
        done.refused(2, "space ran out");
        assert_eq!(done.stdout, ".:\n\n../store/unfinished:\n");
    }
}

/// Each file is synced before it gets its name, and its folder after that. Returns the folders, in order.
fn folders_written_durably(lab: &Lab, command: &str, success: &str) -> Vec<String> {
    // It lets go of what evarc starts, which has a tracer of its own.
    lab.sh(&format!("strace -f -b execve -y -s 200 -o ../calls -e trace=/sync,/^rename,write evarc {command}"));
    let calls = lab.read("../calls");
    let calls: Vec<&str> = calls.lines().collect();
    let reported = calls.iter().position(|call| call.contains("write(") && call.contains(success)).expect("no report");
    let is_synced = |calls: &[&str], path: &str| {
        calls.iter().any(|call| call.contains("sync(") && call.contains(&format!("<{path}>")))
    };
    let mut folders = Vec::new();
    let renames: Vec<usize> = (0..calls.len()).filter(|at| calls[*at].contains(" rename")).collect();
    for &at in &renames {
        let [_, from, _, to, ..] = calls[at].split('"').collect::<Vec<_>>()[..] else { continue };
        let folder = to.rsplit_once('/').unwrap().0;
        if !folder.contains("/cache") {
            // A ref must not outlive the packs that it needs.
            let next_ref = renames.iter().copied().find(|next| *next > at && calls[*next].contains("/refs/"));
            assert!(is_synced(&calls[..at], from), "{to} was not synced: {calls:#?}");
            assert!(is_synced(&calls[at..next_ref.unwrap_or(reported)], folder), "{folder} was not synced: {calls:#?}");
            folders.push(folder.rsplit_once('/').unwrap().1.to_owned());
        }
    }
    folders.dedup();
    folders
}

#[test]
fn data_is_synced_before_success_is_reported() {
    needs("strace", "strace");
    let lab = Lab::new();
    let recorded = folders_written_durably(&lab, "record -o a.evarc -- true", "recorded a");
    assert_eq!(recorded, ["store", "packs", "refs", "project"]);
    assert_eq!(folders_written_durably(&lab, "export a -o b.evarc", "wrote a"), ["project"]);
    assert_eq!(
        folders_written_durably(&lab, "--store ../other import b.evarc", "imported"),
        ["other", "packs", "refs"]
    );
}

#[test]
fn a_deleted_or_damaged_index_is_rebuilt_without_a_word() {
    let lab = Lab::new();
    lab.record("echo hello");
    let log = lab.json(&["log"]);
    for harm in ["rm index.sqlite*", "head -c 20000 /dev/urandom > index.sqlite", "truncate -s 5000 index.sqlite"] {
        lab.sh(&format!("cd ../store && {harm}"));
        let done = lab.evarc(&["log", "--json"]);
        assert_eq!((done.json(), done.stderr.as_str()), (log.clone(), ""), "{harm}");
    }
    lab.replay(&[]).is("identical");
}

#[test]
fn a_damaged_unpacked_file_is_not_used() {
    let lab = Lab::new().with_file("input.txt", "right\n");
    lab.record("cat input.txt");
    lab.replay(&[]).is("identical");
    lab.sh("f=$(find ../store/cache -name input.txt) && cp -p $f ../date && echo wrong > $f && touch -r ../date $f");
    lab.replay(&[]).is("identical");
}

#[test]
fn gc_beside_a_running_record_removes_nothing_that_it_needs() {
    let lab = Lab::new();
    lab.sh("head -c 6M /dev/urandom > input && evarc record --name old -- cksum input && evarc rm old");
    // The input is in the store now, and no bundle names it.
    let mut record = lab.command("evarc");
    record.args(["record", "--", "sh", "-c", "cksum input; touch started; read line"]);
    let mut record = record.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    lab.wait_for("started");
    assert_eq!(lab.json(&["gc"])["postponed"], true);
    record.stdin.take().unwrap().write_all(b"go on\n").unwrap();
    assert!(record.wait().unwrap().success());
    lab.sh("evarc gc && evarc verify");
    lab.assert_replays();
}

#[test]
fn a_store_that_cannot_be_written_is_read_and_runs_nothing() {
    let lab = Lab::new();
    lab.record("echo hello");
    let shown = lab.show();
    for removed in ["", "index.sqlite* *.lock unfinished"] {
        lab.sh(&format!("cd ../store && chmod -R u+w . && rm -rf {removed} && chmod -R a-w ."));
        assert_eq!(lab.show(), shown);
        lab.sh("evarc log && evarc verify && evarc export latest -o a.evarc && evarc --store ../other replay a.evarc");
        lab.evarc(&["record", "--", "touch", "ran"]).refused(125, "cannot write to the store");
        assert!(!lab.path("ran").exists());
        lab.evarc(&["replay", "latest"]).refused(2, "cannot write to the store");
        lab.evarc(&["doctor"]).refused(1, "");
    }
}

#[test]
fn on_a_full_disk_an_evaluation_finishes_the_command_under_way() {
    let lab = Lab::new();
    lab.sh("head -c 40M /dev/urandom > big");
    lab.write("evarc.toml", "subjects.a.run = 'cksum ../../project/big && echo finished > $TMPDIR/end'");
    let done = on_a_small_disk(&lab, "cp ../../project/evarc.toml . && evarc record");
    done.refused(125, "space ran out");
    assert_eq!(lab.read("../tmp/end"), "finished\n");
}
