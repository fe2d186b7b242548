//! What tells of the person, and the rows of withheld data.

use super::*;
use crate::model::{Listed, ListedKind, Variable};

fn names(lab: &Lab) -> Vec<String> {
    lab.world.process.env.iter().map(|Variable(name, _)| name.to_string()).collect()
}

#[test]
fn a_random_value_is_withheld_under_any_name_unless_it_names_a_folder() {
    let mut lab = Lab::new()
        .env("BW_SESSION", "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0h==")
        .env("MODEL_ID", "3f9a1c7e5b2d8046af13c9e7d5b20864")
        .env("CONDA_DEFAULT_ENV", "x7Kq2Lp9Zr4Vb8Nm")
        .env("CONDA_PREFIX", "/envs/x7Kq2Lp9Zr4Vb8Nm");
    assert_eq!(lab.seal(), ["env:BW_SESSION", "env:MODEL_ID"]);
    assert_eq!(names(&lab), ["CONDA_DEFAULT_ENV", "CONDA_PREFIX"]);
}

#[test]
fn a_variable_of_the_login_stays_only_if_the_run_names_it() {
    let login = "SSH_CONNECTION OLDPWD SLURM_JOB_ACCOUNT WANDB_ENTITY SUDO_USER DISPLAY SSH_TTY MAIL";
    let mut lab = login.split(' ').fold(Lab::new(), |lab, name| lab.env(name, "madeup"));
    lab = lab.env("CONTACT", "ada@lab.example").env("OMP_NUM_THREADS", "2").env("APP_RATE", "0.1").env("PIP_USER", "1");
    lab = lab.env("DATA_SHA", "3f9a1c7e5b2d8046af13c9e7d5b20864").env("CI_COMMIT", "3f9a1c7e5b2d8046af13c9e7d5b2086a");
    lab = lab.args(&["sh", "-c", "echo $SSH_TTY"]).file("t.py", "environ['WANDB_ENTITY'], environ['DATA_SHA']");
    for (file, text) in [("/usr/bin/bash", "OLDPWD\0SSH_CONNECTION"), ("/usr/lib/libX11.so", "\0DISPLAY\0MAIL\0")] {
        lab = lab.file(file, text);
        lab.world.files.get_mut(file.as_bytes().as_bstr()).unwrap().package = Some("deb/any".into());
    }
    assert_eq!(lab.seal(), [""; 0]);
    assert_eq!(
        names(&lab),
        ["WANDB_ENTITY", "DISPLAY", "SSH_TTY", "OMP_NUM_THREADS", "APP_RATE", "PIP_USER", "DATA_SHA"]
    );
}

#[test]
fn a_variable_that_the_run_showed_stays_with_a_mark() {
    let mut lab = Lab::new().env("OLDPWD", "/work").env("API_TOKEN", SECRET).env("SSH_TTY", "/dev/pts/4");
    let run = lab.run(&format!("OLDPWD=/work\nAPI_TOKEN={SECRET}\nin /work\n"), &[]);
    let sealed = lab.seal_with(vec![run], Vec::new());
    assert_eq!(lab.text(sealed.runs[0].stdout), "OLDPWD=[withheld]\nAPI_TOKEN=[withheld]\nin /work\n");
    let marked = ["OLDPWD", "API_TOKEN"].map(|name| Variable(name.into(), format!("[withheld:{name}]").into()));
    assert_eq!(lab.world.process.env, marked);
    assert_eq!(lab.secrets.seal(sealed.clone(), &lab.staging).unwrap().into_inner(), sealed);
}

#[test]
fn accounts_are_cut_down_to_the_user_and_what_the_run_names() {
    let (root, own, mail) =
        ("root:x:0:0::/root:/bin/sh\n", "ada:x:1001:1001:Ada:/home/ada:/bin/sh\n", "mail:x:8:8:::\n");
    let other = "bob:x:1002:1002:Bob Madeup,Room 7:/home/bob:/bin/sh\n";
    let mut lab =
        Lab::new().args(&["id", "mail"]).file("/etc/passwd", &[root, mail, "news:x:9:9:::\n", own, other].concat());
    lab = lab.file("/etc/group", "root:x:0:\nlab:x:1001:bob,ada\nbob:x:1002:\n").file("/var/lib/sss/mc/passwd", other);
    (lab.world.process.uid, lab.world.process.gid) = (1001, 1001);
    assert_eq!(lab.seal(), [""; 0]);
    assert_eq!(lab.content(&lab.world.files, "/etc/passwd"), [root, mail, own].concat());
    assert_eq!(lab.content(&lab.world.files, "/etc/group"), "root:x:0:\nlab:x:1001:ada\n");
    assert_eq!(lab.content(&lab.world.files, "/var/lib/sss/mc/passwd"), "");
}

#[test]
fn a_private_listing_keeps_its_length_and_the_names_that_were_used() {
    let listing = |names: &str| Some(names.split(' ').map(|name| Listed(name.into(), ListedKind::File)).collect());
    let mut lab = Lab::new().env("HOME", "/work").file("/work/used.py", "");
    let all = "tax.pdf used.py .diary printed.txt j.madeup lab";
    for dir in ["/work", "/work/lab", "/data"] {
        lab.entry(dir, Node::Dir).order = listing(all);
    }
    let run = lab.run("found printed.txt", &[]);
    lab.seal_with(vec![run], Vec::new());
    let order = |dir: &str| lab.world.files[dir.as_bytes().as_bstr()].order.clone();
    assert_eq!(order("/work"), listing("withheld-0.pdf used.py .withheld-2 printed.txt withheld-4 lab"));
    assert_eq!([order("/work/lab"), order("/data")], [listing(all), listing(all)]);
}

#[test]
fn outputs_that_repeat_withheld_rows_are_withheld_and_summaries_are_not() {
    let rows = "id,patient,diagnosis,dose\n17,Bob Madeup,common cold,2.50\n18,\"Eve Notreal\",common cold,3.0\n";
    let mut lab = Lab::overruled(&["rows.csv"], &[]).file("rows.csv", rows);
    let outputs = [
        ("sorted.tsv", "0\t17\tBob Madeup\tcommon cold\t2.5\tpositive\n"),
        ("names", "Eve Notreal\n"),
        ("counts.csv", "id,patient,diagnosis,dose\ncommon cold,2\n"),
    ];
    let raw = lab.run("  18  Eve Notreal  common cold  3.00\nworst: Bob Madeup 0.3\naccuracy 0.9\n", &outputs);
    let (recorded, mut replayed) = (lab.seal_with(vec![raw.clone()], Vec::new()), raw);
    assert_eq!(recorded.withheld, ["file:names", "file:rows.csv", "file:sorted.tsv", "stdout"]);
    assert_eq!(lab.text(recorded.runs[0].stdout), "[withheld]\nworst: [withheld] 0.3\naccuracy 0.9\n");

    lab.secrets = Secrets::for_replay(&recorded);
    assert!(lab.secrets.supply_file(b"/work/lab/rows.csv", lab.put(rows), &lab.staging).unwrap());
    lab.mask(&mut replayed);
    assert_eq!(recorded.runs, [replayed]);
}
