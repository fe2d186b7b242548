//! How time and memory grow when the work is ten times as large.
//!
//! Run it with `cargo bench --bench growth`; a number after `--` sets the rounds. It needs 20 GB in /var/tmp.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use lab::{Lab, workloads};
use rounds::cost::Cost;
use rounds::{interleave, ratio};

fn main() {
    let rounds = rounds::asked_for(1);
    println!("{:34}{:>24}{:>24}{:>26}{:>8}", "work", "once", "ten times", "time", "memory");
    let compare = |name: &str, make: &dyn Fn(u32) -> Lab, clean: &str, args: &[&str]| {
        let (labs, mut costs) = ([1, 10].map(make), [None, None]);
        let [small, large] = interleave(rounds, |side| {
            labs[side].sh(&format!("{clean}; sync"));
            costs[side].insert(Cost::of(&labs[side], args)).seconds
        });
        let [once, tenfold] = costs.map(Option::unwrap);
        let memory = tenfold.megabytes as f64 / once.megabytes as f64;
        println!(
            "{name:34}{:>24}{:>24}{:>26}{memory:>7.1}x",
            once.to_string(),
            tenfold.to_string(),
            ratio(&large, &small)
        );
    };
    let (afresh, record) = ("rm -rf ../store", |line| ["record", "--digest-above", "20GB", "--", "sh", "-c", line]);
    let one_file = |times| workloads::gigabytes(Lab::new(), times);
    compare("record a new 1 GB file", &one_file, afresh, &record(workloads::READ_FILE));
    let small_files = |times| workloads::small_files(Lab::new(), 50_000 * times);
    compare("record 50,000 small files", &small_files, afresh, &record(workloads::READ_FILES));
    let build = |times| workloads::c_project_of(Lab::new(), 50 * times);
    let record_build = [&["record", "--"], &workloads::BUILD[..]].concat();
    compare("record `make` of 50 files", &build, "rm -rf ../store *.o program sums", &record_build);
    let table = |times| Lab::new().with_file("times.csv", workloads::timings(99_999 * times));
    compare("import 100,000 trials", &table, afresh, &["import", "times.csv"]);
}
