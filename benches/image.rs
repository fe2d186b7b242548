//! A second recording in a container image, against the same command in the unpacked image.
//!
//! Run it with `cargo bench --bench image`; a number after `--` sets the rounds.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use lab::{Lab, images};
use rounds::{interleave, median, ratio, seconds};

const ROUNDS: usize = 5;
const SCRIPT: &str = "import numpy\nx = numpy.random.default_rng(1).random(2_000_000)\n\
                      print(sum(numpy.sort(x)[n] for n in range(10)))";

fn main() {
    let lab = Lab::new().with_file("main.py", SCRIPT);
    images::with_numpy(&lab);
    lab.sh("cp -r ../numpy/opt ../python; cp main.py ../python");
    let ways = [
        "PYTHONPATH=/opt/site unshare -r --root ../python /usr/bin/python3 /main.py",
        "evarc record --image ../layout -- main.py",
        "EVARC_ISOLATION=translation evarc record --image ../layout -- main.py",
    ];
    for way in ways {
        lab.sh(way);
    }
    let [bare, mounted, translated] = interleave(rounds::asked_for(ROUNDS), |way| seconds(|| lab.sh(ways[way])));
    println!(
        "bare {:.2} s; in namespaces {}; under translation {}",
        median(&bare),
        ratio(&mounted, &bare),
        ratio(&translated, &bare)
    );
}
