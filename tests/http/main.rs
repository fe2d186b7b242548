//! Runs that ask HTTP servers, recorded with `--http` and replayed with the servers gone.

mod clients;
mod faults;
#[path = "../lab/mod.rs"]
mod lab;
mod matching;
mod models;
mod secrets;

use lab::hosted::{EVALUATION, Hosted};
use lab::{Done, Lab};

fn hosted() -> (Lab, Hosted) {
    let mut lab = Lab::new().with_env("PYTHONDONTWRITEBYTECODE", "1");
    let server = Hosted::start(&mut lab);
    (lab, server)
}

fn with_evaluation() -> (Lab, Hosted) {
    let (lab, server) = hosted();
    lab.write("main.py", EVALUATION);
    lab.write("prompt.txt", "What is {} + 10?");
    lab.write("scorer.py", "def is_right(text, sum): return text.endswith(f' {sum}')\n");
    (lab, server)
}

#[track_caller]
fn record(lab: &Lab, line: &str) -> Done {
    lab.evarc(&["record", "--http", "--", "sh", "-c", line]).succeeded()
}

/// It has no gap, and is identical from its file alone once the server has gone.
#[track_caller]
fn assert_replays_without(lab: &Lab, server: Hosted) {
    drop(server);
    assert_eq!(lab.gaps(), [""; 0]);
    lab.assert_replays();
}
