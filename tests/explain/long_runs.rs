//! A replay that judges a long run by its beginning.

use crate::lab::{Lab, needs};

/// It never flushes, and each line has a timing. The pause is that of an epoch on the reader's machine.
const TRAINING: &str = r#"
import os, random, time
rate, log = float(os.environ.get("RATE", 0.9)), open("train.log", "w", buffering=1)
draw = random.SystemRandom().random() if os.environ.get("LUCK") else 1
time.sleep(float(os.environ.get("LOAD", 0)))
for epoch in range(1, 201):
    start = time.time()
    time.sleep(float(os.environ.get("PAUSE", 0.011)))
    print(f"epoch {epoch}/200 loss {draw * rate ** epoch:.6f} took {time.time() - start:.4f}s")
    print("epoch", epoch, "norm", epoch * 3, file=log)
"#;

#[test]
fn a_quick_replay_stops_at_the_first_difference_or_says_how_far_it_got() {
    needs("python3", "python3");
    let lab = Lab::new().with_file("train.py", TRAINING);
    lab.sh("evarc record --withhold entropy -- python3 train.py | cat");
    let quick =
        |budget, more: &[&str]| lab.replay(&[&["--quick", "--budget", budget, "--env", "PAUSE=0.5"], more].concat());

    let same = quick("8s", &[]);
    let reach = &same.is("consistent").0["prefix"];
    assert!(
        reach["unit"] == "epoch" && reach["of"] == 200 && (1..16).contains(&reach["done"].as_u64().unwrap()),
        "{reach}"
    );
    assert_eq!(same.outcome("file:train.log")["verdict"], "identical");

    let changed = quick("1h", &["--env", "RATE=0.8"]);
    assert_eq!(changed.is("diverged").outcome("stdout")["detail"], "line 1: loss 0.900000 -> 0.800000");
    assert!(changed.0["runs"] == 2 && changed.0["prefix"]["done"].as_u64() < Some(20), "{:#}", changed.0);

    quick("5s", &["--env", "LUCK=1"]).is("inconclusive");
    quick("1s", &["--env", "LOAD=60"]).is("inconclusive").notes("too little to judge");
}
