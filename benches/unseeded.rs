//! How often each unseeded program of `tests/lab/unseeded.txt` is identical from its file alone, and in how many runs.
//!
//! Run it with `cargo bench --bench unseeded`; a number after `--` sets the replays.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use lab::unseeded;

const REPLAYS: usize = 20;

fn main() {
    let replays = rounds::asked_for(REPLAYS);
    for name in unseeded::names() {
        let lab = unseeded::recorded(name);
        let file = lab.keep_only_the_bundle();
        let fresh = lab.replay_of(&file, &["--fresh"]).0;
        let all = Vec::from_iter((0..replays).map(|_| lab.replay_of(&file, &[]).0));
        let identical = all.iter().filter(|replay| replay["verdict"] == "identical").count();
        let runs = all.iter().filter_map(|replay| replay["runs"].as_u64()).max().unwrap_or(0);
        println!(
            "{name}: {identical} of {replays} identical, in at most {runs} runs; with --fresh {}",
            fresh["verdict"]
        );
    }
}
