//! What tells of the person who recorded, and of other people.

use crate::lab::leaks::assert_nowhere;
use crate::lab::{Lab, needs};
use crate::{with_system_files, withheld};

#[test]
fn a_dump_of_the_environment_replays_without_its_private_values() {
    let mut lab = Lab::new().with_env("SSH_CLIENT", "madeup-laptop 22").with_env("S3_KEY", "aB3dE6gH9jK2mN5pQ8sT1vW4");
    lab.evarc(&["record", "--", "env"]).succeeded();
    assert_nowhere(&lab, &["madeup-laptop", "aB3dE6gH9jK2mN5pQ8sT1vW4"]);
    lab.clear_env();
    lab.assert_replays();
}

#[test]
fn variables_that_a_script_names_or_finds_by_prefix_replay() {
    let mut lab = Lab::new().with_env("WANDB_ENTITY", "optics").with_env("APP_RATE", "0.25");
    let program = "import os\nprint(os.environ['WANDB_ENTITY'], [v for k, v in os.environ.items() if k[:4] == 'APP_'])";
    assert_eq!(lab.record_python(program).stdout, "optics ['0.25']\n");
    lab.clear_env();
    lab.assert_replays();
}

#[test]
fn a_run_in_the_home_folder_counts_its_files_and_stores_only_the_names_that_it_used() {
    let lab = Lab::new().with_file("../home/madeup-divorce.pdf", "").with_file("../home/shown.csv", "");
    lab.write("../home/t.py", "import glob, json\nprint(len(glob.glob('*.pdf')), glob.glob('*.csv'))");
    assert_eq!(lab.sh("cd ~; evarc record -- python3 t.py").stdout, "1 ['shown.csv']\n");
    assert_nowhere(&lab, &["madeup-divorce"]);
    lab.assert_replays();
}

#[test]
fn show_all_prints_every_stored_name() {
    let lab = Lab::new().with_file("data/only-listed.txt", "");
    lab.record("ls data | wc -l; mkdir made-folder");
    let shown = lab.evarc(&["show", "latest", "--all"]).succeeded().stdout;
    for name in ["file:data/only-listed.txt", "file:made-folder", "/libc.so.6", "file:/usr/bin/wc"] {
        assert!(shown.contains(name), "{name}: {shown}");
    }
}

#[test]
fn a_table_of_accounts_that_is_printed_loses_other_people_and_its_replay_says_so() {
    let table = "ada:x:1207:1207::/home/ada:/bin/sh\nbob:x:1208:1208:Bob Madeup:/home/bob:/bin/sh\n";
    let lab = Lab::new().with_file("../passwd", table);
    with_system_files(&lab, &[("../passwd", "/etc/passwd")], "evarc record -- cat /etc/passwd");
    assert_nowhere(&lab, &["Bob Madeup"]);
    lab.replay(&[]).is("inconclusive").notes("--with /etc/passwd=LOCAL");
}

/// SSSD's own client asks a made-up daemon, and reads a cache that holds a colleague.
#[test]
fn a_user_from_a_directory_replays_without_the_directory_or_its_cache() {
    let daemon = r#"
import socket, struct, sys
server = socket.socket(socket.AF_UNIX); server.bind("/var/lib/sss/pipes/nss"); server.listen()
print(flush=True)
while True:
    client, _ = server.accept()
    while header := client.recv(16):
        length, command = struct.unpack("II", header[:8])
        length > 16 and client.recv(length - 16)
        answers = {1: struct.pack("I", 1), 0x12: struct.pack("4I", 1, 0, 1207, 1207) + b"ada\0*\0Ada\0/home/ada\0/bin/sh\0"}
        body = answers.get(command, struct.pack("II", 0, 0))
        client.sendall(struct.pack("4I", 16 + len(body), command, 0, 0) + body)
"#;
    let has_module = std::path::Path::new("/usr/lib/x86_64-linux-gnu/libnss_sss.so.2").exists();
    assert!(has_module, "this test needs SSSD's client: run tests/run, or `apt-get install libnss-sss`");
    let lab = Lab::new().with_file("../daemon.py", daemon).with_file("../nsswitch", "passwd: sss files\n");
    lab.write("../lib/sss/mc/passwd", format!("{}bob\0Bob Madeup, Room 7\0", "\0".repeat(4096)));
    lab.write("../lib/sss/pipes/keep", "");
    let script = "exec 3< <(exec python3 ../daemon.py); trap \"kill $!\" EXIT; read -r <&3
        evarc record -- whoami 3<&-";
    let done = with_system_files(&lab, &[("../nsswitch", "/etc/nsswitch.conf"), ("../lib", "/var/lib")], script);
    assert_eq!(done.stdout, "ada\n");
    assert!(lab.components().contains(&"file:/var/lib/sss/mc/passwd".into()));
    assert_eq!(lab.gaps(), [""; 0]);
    assert_nowhere(&lab, &["Bob Madeup"]);
    lab.assert_replays();
}

#[test]
fn outputs_with_withheld_rows_are_withheld_and_the_result_is_still_judged() {
    needs("zip", "zip");
    let lab = Lab::new().with_file("patients.csv", "patient,diagnosis\nBob Madeup,influenza\nEve Notreal,asthma\n");
    let line = "sort patients.csv > sorted; gzip < sorted > sorted.gz; cut -d, -f1 sorted > names; tail -1 patients.csv
        wc -l < sorted | tee count";
    lab.evarc(&["record", "--withhold", "patients.csv", "--", "sh", "-c", line]).succeeded();
    assert_eq!(
        withheld(&lab),
        ["entropy", "file:names", "file:patients.csv", "file:sorted", "file:sorted.gz", "stdout"]
    );
    assert_eq!(
        lab.replay(&["--with", "patients.csv=patients.csv"]).is("identical").outcome("file:count")["verdict"],
        "identical"
    );
    lab.sh("cp patients.csv more.csv; echo Kim Unreal,gout >> more.csv");
    lab.replay(&["--with", "patients.csv=more.csv", "--no-explain"]).is("diverged");
    assert_nowhere(&lab, &["Bob Madeup", "Eve Notreal", "Kim Unreal"]);
}

#[test]
fn a_masked_pickle_and_a_masked_database_still_load() {
    let token = "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0hL";
    let lab = Lab::new().with_env("HUB_TOKEN", token);
    lab.record_python(
        "import os, pickle, sqlite3
token = os.environ['HUB_TOKEN']
pickle.dump([token, 1.5], open('m.pkl', 'wb'))
with sqlite3.connect('runs.db') as db: db.execute('create table runs as select ? as token, 2.5 as loss', [token])",
    );
    assert_nowhere(&lab, &[token]);
    let load = "import pickle, sqlite3
print(pickle.load(open('m.pkl', 'rb'))[1], sqlite3.connect('runs.db').execute('select loss from runs').fetchall())";
    let loaded = lab.sh(&format!("evarc checkout latest ../out >&2; cd ../out/evarc-outputs; python3 -c \"{load}\""));
    assert_eq!(loaded.stdout, "1.5 [(2.5,)]\n");
    lab.replay(&["--env", &format!("HUB_TOKEN={token}")]).is("identical");
}
