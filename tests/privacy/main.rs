//! Nothing private is published, and nothing is lost. Every secret and every person here is made up.

#[path = "../lab/mod.rs"]
mod lab;

mod account;
mod anonymous;
mod git;
mod loss;
mod person;
mod secrets;

use lab::Lab;

fn withheld(lab: &Lab) -> Vec<String> {
    serde_json::from_value(lab.show()["withheld"].clone()).unwrap()
}

/// Runs a bash script with these files of the project laid over the machine's, such as `passwd` over /etc/passwd.
fn with_system_files(lab: &Lab, files: &[(&str, &str)], script: &str) -> lab::Done {
    let mounts: String = files.iter().map(|(own, place)| format!("mount --bind {own} {place} || exit; ")).collect();
    lab.write("../inner.sh", script);
    lab.write("../outer.sh", format!("{mounts}exec unshare -U --map-user=1207 --map-group=1207 bash -e ../inner.sh"));
    lab.sh("unshare -Urm bash ../outer.sh")
}
