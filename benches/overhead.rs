//! What recording and replaying cost, as ratios to the bare command in the same rounds, beside ReproZip.
//!
//! Run it with `cargo bench --bench overhead`; a number after `--` sets the rounds.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use std::os::unix::fs::symlink;

use lab::{Lab, finish, tool, workloads};
use rounds::{interleave, median, ratio, seconds};

const ROUNDS: usize = 7;
/// ReproZip takes long to pack.
const FIRST_ROUNDS: usize = 3;
const TRACE: &str = "reprozip trace --overwrite -d ../trace";

struct Workload {
    lab: Lab,
    command: &'static [&'static str],
    /// Removes what the command makes.
    clean: &'static str,
}

fn main() {
    let rounds = rounds::asked_for(ROUNDS);
    let lab = || {
        // Without these, ReproZip calls home.
        let lab = Lab::new().with_env("REPROZIP_USAGE_STATS", "off").with_env("REPROZIP_PARAMETERS", "off");
        symlink(tool("python/bin/reprozip"), lab.beside("bin/reprozip")).unwrap();
        lab
    };
    let training = Workload { lab: workloads::training(lab()), command: &workloads::TRAIN, clean: "rm -f results.csv" };
    let build = |command| Workload { lab: workloads::c_project(lab()), command, clean: "rm -f *.o program sums" };
    println!("medians of interleaved rounds (lowest to highest)");
    for (name, workload) in [
        ("scikit-learn", training),
        ("make", build(&workloads::BUILD)),
        ("make -j2", build(&workloads::PARALLEL_BUILD)),
    ] {
        println!("\n{name}");
        workload.time("");
        workload.first_time(rounds.min(FIRST_ROUNDS));
        workload.again(rounds);
    }
}

impl Workload {
    /// Of the command, with these words before it.
    fn time(&self, prefix: &str) -> f64 {
        self.time_of(&prefix.split_whitespace().chain(self.command.iter().copied()).collect::<Vec<_>>())
    }

    fn time_of(&self, words: &[&str]) -> f64 {
        self.lab.sh(self.clean);
        seconds(|| finish(self.lab.command(words[0]).args(&words[1..])).succeeded())
    }

    fn first_time(&self, rounds: usize) {
        let [ours, theirs] = interleave(rounds, |way| {
            // Otherwise one would wait for the disk to take what the other has written.
            self.lab.sh(&format!("rm -rf {}; sync", ["../store ../first.evarc", "../trace ../first.rpz"][way]));
            if way == 0 {
                return self.time("evarc record -o ../first.evarc --");
            }
            self.time(TRACE) + seconds(|| self.lab.sh("reprozip pack -d ../trace ../first.rpz"))
        });
        let megabytes = |file: &str| self.lab.beside(file).metadata().unwrap().len() / 1_000_000;
        println!("  first record and export: {:.1} s, {} MB", median(&ours), megabytes("first.evarc"));
        println!("  reprozip trace and pack: {:.1} s, {} MB", median(&theirs), megabytes("first.rpz"));
        println!("  ReproZip over evarc: {}", ratio(&theirs, &ours));
    }

    fn again(&self, rounds: usize) {
        let size = || self.lab.sh("du -sb --exclude cache ../store | cut -f1").stdout.trim().parse::<i64>().unwrap();
        let before = size();
        self.time("evarc record --");
        println!("  growth of the store on a second record: {} kB", (size() - before) / 1000);

        let (trace, replay) = (format!("{TRACE} --dont-identify-packages"), ["evarc", "replay", "../first.evarc"]);
        // With a store of its own, as on another machine.
        let translated = [&["env", "EVARC_ISOLATION=translation", "EVARC_STORE=../other"][..], &replay].concat();
        let ways: [(&str, &dyn Fn() -> f64); 6] = [
            ("bare", &|| self.time("")),
            ("repeat record", &|| self.time("evarc record --")),
            ("repeat record without the ring", &|| self.time("env EVARC_RING=off evarc record --")),
            ("repeat replay", &|| self.time_of(&replay)),
            ("repeat replay under translation", &|| self.time_of(&translated)),
            ("reprozip trace", &|| self.time(&trace)),
        ];
        interleave::<6>(1, |way| ways[way].1());
        let times = interleave::<6>(rounds, |way| ways[way].1());
        println!("  bare: {:.2} s", median(&times[0]));
        for ((way, _), own) in ways.iter().zip(&times).skip(1) {
            println!("  {way}: {}", ratio(own, &times[0]));
        }
    }
}
