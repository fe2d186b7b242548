//! What recording and replaying cost, as ratios to the bare command in the same rounds.
//!
//! Run it with `cargo bench`; a number after `--` sets the rounds.

#[path = "../tests/lab/mod.rs"]
mod lab;

use std::time::Instant;

use lab::{Lab, finish, workloads};

const ROUNDS: usize = 11;

fn main() {
    let rounds = std::env::args().find_map(|arg| arg.parse().ok()).unwrap_or(ROUNDS).max(1);
    println!("median of {rounds} interleaved rounds (lowest to highest)\n");
    println!(
        "{:14}{:>8}{:>14}{:>22}{:>22}{:>10}",
        "workload", "bare", "first record", "repeat record", "repeat replay", "file"
    );
    measure("scikit-learn", &workloads::training(Lab::new()), &workloads::TRAIN, "rm -f results.csv", rounds);
    measure("make", &workloads::c_project(Lab::new()), &workloads::BUILD, "rm -f *.o program sums", rounds);
}

fn measure(name: &str, lab: &Lab, command: &[&str], clean: &str, rounds: usize) {
    let time = |args: &[&str]| {
        lab.sh(clean);
        let start = Instant::now();
        finish(lab.command(args[0]).args(&args[1..])).succeeded();
        start.elapsed().as_secs_f64()
    };
    let record = [&["evarc", "record", "--"], command].concat();
    let replay = ["evarc", "replay", "../first.evarc"];
    time(command);
    let first = time(&[&["evarc", "record", "-o", "../first.evarc", "--"], command].concat());
    time(&replay);
    let ways = [command, &record, &replay];
    let mut times = [const { Vec::new() }; 3];
    for round in 0..rounds {
        for way in (0..3).map(|step| (round + step) % 3) {
            times[way].push(time(ways[way]));
        }
    }
    let bare = sorted(times[0].clone())[rounds / 2];
    let ratio = |way: usize| {
        let ratios = sorted(times[way].iter().zip(&times[0]).map(|(time, bare)| time / bare).collect());
        format!("{:.2}x ({:.2} to {:.2})", ratios[rounds / 2], ratios[0], ratios[rounds - 1])
    };
    let megabytes = lab.beside("first.evarc").metadata().map_or(0, |file| file.len()) / 1_000_000;
    println!("{name:14}{bare:>6.2} s{:>13.2}x{:>22}{:>22}{megabytes:>7} MB", first / bare, ratio(1), ratio(2));
}

fn sorted(mut numbers: Vec<f64>) -> Vec<f64> {
    numbers.sort_by(f64::total_cmp);
    numbers
}
