//! No command destroys a file, drops output or passes a full disk off as a result.

use crate::lab::{Lab, wait_until};

const WRITERS: [&str; 7] = [
    "export latest -o",
    "export latest --format csv -o",
    "export latest --format prov -o",
    "export latest --format ro-crate -o",
    "export latest --format oci -o",
    "report latest -o",
    "latex latest -o",
];

#[test]
fn each_command_replaces_its_own_kind_of_file_and_no_other() {
    let lab = Lab::new().with_file("script.py", "print(1)\n").with_file("raw.csv", "subject,instance,value\na,b,1\n");
    lab.write("index.html", "<!DOCTYPE html><title>My evarc report</title>");
    lab.sh("seq 9 | zstd > data.zst; tar cf data.tar raw.csv; zip -q data.zip raw.csv; echo '{}' > data.json");
    lab.record("echo 1");
    for (index, writer) in WRITERS.iter().enumerate() {
        lab.sh(&format!("touch own{index} && evarc {writer} own{index} && evarc {writer} own{index}"));
    }
    let before = lab.sh("cksum *").stdout;
    for (index, writer) in WRITERS.iter().enumerate() {
        let names = before.lines().map(|line| line.rsplit(' ').next().unwrap());
        for name in names.filter(|name| *name != format!("own{index}")) {
            lab.try_sh(&format!("evarc {writer} {name}")).refused(2, "would be lost");
        }
    }
    lab.try_sh("evarc record -o script.py -- touch ran").refused(125, "would be lost");
    assert_eq!(lab.sh("cksum *").stdout, before);
}

#[test]
fn a_result_that_the_run_wrote_under_the_bundles_name_stays() {
    let lab = Lab::new();
    lab.try_sh("evarc record -o out.csv -- sh -c 'echo 1,2 > out.csv'").refused(125, "the run is in the store");
    assert_eq!(lab.read("out.csv"), "1,2\n");
}

#[test]
fn the_only_full_copy_of_a_bundle_is_not_replaced() {
    let lab = Lab::new();
    lab.sh("evarc record -o b.evarc -- echo first; evarc export b.evarc --format oci -o image; rm -r ../store");
    let before = lab.sh("cksum *").stdout;
    lab.try_sh("evarc record -o b.evarc -- echo second").refused(125, "evarc import b.evarc");
    lab.try_sh("evarc export b.evarc --thin -o b.evarc").refused(2, "the only full copy");
    lab.try_sh("evarc record -- true; evarc export latest --format oci -o image").refused(2, "the only full copy");
    assert_eq!(lab.sh("evarc export b.evarc -o b.evarc >&2; cksum *").stdout, before);
    lab.sh("evarc import b.evarc && evarc export b.evarc --thin -o b.evarc && evarc record -o b.evarc -- echo second");
}

#[test]
fn a_failed_run_does_not_replace_a_good_one() {
    let lab = Lab::new();
    lab.sh("evarc record -o b.evarc -- true");
    let good = lab.id_of("b.evarc");
    lab.try_sh("evarc record -o b.evarc -- sh -c 'exit 7'").refused(7, "b.evarc keeps its run");
    lab.try_sh("evarc export latest -o b.evarc").refused(2, "b.evarc keeps its run");
    assert_eq!(lab.id_of("b.evarc"), good);
    lab.try_sh("evarc record -o c.evarc -- false; evarc record -o c.evarc -- false");
    assert_eq!(lab.id_of("c.evarc"), lab.id_of("latest"));
}

/// Runs a bash script with a disk of 8 MB at `../disk`.
fn with_small_disk(lab: &Lab, script: &str) -> crate::lab::Done {
    lab.write("../small.sh", format!("mkdir -p ../disk && mount -t tmpfs -o size=8m none ../disk || exit\n{script}"));
    lab.try_sh("unshare -Urm bash ../small.sh")
}

#[test]
fn a_program_is_told_that_its_output_is_full() {
    let program = "import errno, os\ntry:\n    while True: os.write(1, bytes(4096))\nexcept OSError as error:\n    os._exit(error.errno)";
    let lab = Lab::new().with_file("fill.py", program);
    lab.try_sh("evarc record -- seq 3 > /dev/full").refused(1, "seq: write error: No space left on device");
    let done = with_small_disk(&lab, "evarc record -- python3 fill.py > ../disk/log");
    done.refused(libc::ENOSPC, "standard output could not be written");
}

#[test]
fn last_words_that_did_not_fit_fail_the_recording_and_are_in_the_bundle() {
    let lab = Lab::new();
    let done = with_small_disk(&lab, "cat /dev/zero > ../disk/all; evarc record -- echo 0.93 > ../disk/log");
    done.refused(125, "standard output could not be written");
    assert_eq!(lab.evarc(&["show", "latest", "--stdout"]).stdout, "0.93\n");
}

#[test]
fn a_background_jobs_last_output_arrives() {
    let lab = Lab::new();
    for round in 0..8 {
        let job = format!("(until [ -e go{round} ]; do sleep 0.02; done; echo accuracy) &");
        lab.sh(&format!("evarc record -- sh -c '{job}' > log{round} 2> /dev/null; touch go{round}"));
        wait_until("the job's last line", || lab.read(format!("log{round}")) == "accuracy\n");
    }
}

#[test]
fn a_full_scratch_disk_is_an_error_even_if_the_run_cleans_up() {
    let lab = Lab::new();
    for end in ["", "; rm t"] {
        let command = format!("sh -c 'head -c 12000000 /dev/zero > t 2> /dev/null; wc -c < t{end}'");
        let trials = format!("TMPDIR=$PWD/../disk evarc record -n 2 --metric 'size=(\\d+)' -- {command}");
        with_small_disk(&lab, &trials).refused(125, "set TMPDIR");
        assert!(lab.show()["measurements"].as_array().unwrap().iter().all(|it| it["trials"] == 0));
        lab.sh(&format!("rm -f t; evarc record -- {command}; rm -f t"));
        with_small_disk(&lab, "TMPDIR=$PWD/../disk evarc replay latest").refused(2, "space ran out");
    }
}
