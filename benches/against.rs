//! This build's repeat recording and replay, as ratios to another build's in the same rounds.
//!
//! Run it with `EVARC_OTHER=PROGRAM cargo bench --bench against`; a number after `--` sets the rounds.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use lab::{Lab, finish, workloads};
use rounds::{interleave, median, ratio, seconds};

const ROUNDS: usize = 15;
/// What a login adds to the work of sealing: a secret to look for, and variables that files may name.
const LOGIN: [(&str, &str); 3] =
    [("SERVICE_API", "aB3dE6gH9jK2mN5pQ8sT1vW4"), ("SSH_CONNECTION", "192.0.2.7 50000 192.0.2.9 22"), ("OLDPWD", "/")];

fn main() {
    let Some(other) = std::env::var_os("EVARC_OTHER") else {
        return println!("EVARC_OTHER names no other build of evarc, so there is nothing to compare with");
    };
    for (account, variables) in [("bare", &[][..]), ("logged-in", &LOGIN[..])] {
        let lab = || {
            let lab = variables.iter().fold(Lab::new(), |lab, (name, value)| lab.with_env(name, value));
            std::fs::copy(&other, lab.beside("bin/other")).unwrap();
            lab
        };
        println!("scikit-learn, {account} account");
        compare(&workloads::training(lab()), &workloads::TRAIN, "rm -f results.csv");
        println!("make, {account} account");
        compare(&workloads::c_project(lab()), &workloads::BUILD, "rm -f *.o program sums");
    }
}

fn compare(lab: &Lab, command: &[&str], clean: &str) {
    for (name, words) in [("record", [&["record", "--"], command].concat()), ("replay", vec!["replay", "latest"])] {
        let time = |way: usize| {
            let program = ["evarc", "other"][way];
            lab.sh(clean);
            seconds(|| {
                finish(lab.command(program).args(["--store", &format!("../{program}")]).args(&words)).succeeded()
            })
        };
        interleave::<2>(2, time);
        let [ours, theirs] = interleave(rounds::asked_for(ROUNDS), time);
        println!("  repeat {name}: {} of {:.2} s", ratio(&ours, &theirs), median(&theirs));
    }
}
