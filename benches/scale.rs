//! What a byte, a file and a trial cost, beside tar, zstd and hyperfine.
//!
//! Run it with `cargo bench --bench scale`; a number after `--` sets the rounds. It needs 5 GB in /var/tmp.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use lab::{Lab, needs, workloads};
use rounds::cost::Cost;
use rounds::{interleave, median, ratio, seconds};

/// Like record, it has its file on the disk before it is done.
const TAR: &str = "tar -c data | zstd -q -3 > ../data.tar.zst; sync ../data.tar.zst";

fn main() {
    ["hyperfine", "python3", "zstd"].into_iter().for_each(|program| needs(program, program));
    let rounds = rounds::asked_for(3);
    println!("median of {rounds} interleaved rounds (lowest to highest)\n");
    let lab = workloads::gigabytes(Lab::new(), 1);
    beside_tar("a new 1 GB file", &lab, workloads::READ_FILE, rounds);
    per_byte(&lab);
    beside_tar("50,000 small files", &workloads::small_files(Lab::new(), 50_000), workloads::READ_FILES, rounds);
    computing(rounds);
    beside_hyperfine(3 * rounds);
    per_trial();
}

fn beside_tar(name: &str, lab: &Lab, read: &str, rounds: usize) {
    let mut peak = 0;
    lab.sh("sync");
    let [tar, bare, record] = interleave(rounds, |way| {
        if way < 2 {
            return seconds(|| lab.sh([TAR, read][way]));
        }
        lab.sh("rm -rf ../store");
        let cost = Cost::of(lab, &["record", "--", "sh", "-c", read]);
        peak = peak.max(cost.megabytes);
        cost.seconds
    });
    println!("record, {name}: {:.2} s, {} of tar with zstd -3, in {peak} MB", median(&record), ratio(&record, &tar));
    println!("  the bare command: {} of tar", ratio(&bare, &tar));
}

/// The lab has recorded a run that read one GB.
fn per_byte(lab: &Lab) {
    for (name, args) in [
        ("verify", "verify latest"),
        ("export", "export latest -o ../data.evarc"),
        ("first replay", "replay latest"),
        ("record by digest only", "--store ../other record --digest-only data -- tail -c 1 data"),
    ] {
        println!("  {name}: {}", Cost::of(lab, &args.split(' ').collect::<Vec<_>>()));
    }
}

/// The program works until it has had ten seconds of CPU, so that the machine's own speed drops out.
fn computing(rounds: usize) {
    let lab = Lab::new();
    let source = "#include <time.h>\nint main(void) { while (clock() < 10 * CLOCKS_PER_SEC) for (volatile int n = 0; n < 1000000; n++); }";
    lab.compile("spin", source, "");
    let [bare, record] = interleave(rounds, |way| seconds(|| lab.sh(["./spin", "evarc record -- ./spin"][way])));
    println!("record, CPU-bound for 10 s: {} of the bare command", ratio(&record, &bare));
}

fn beside_hyperfine(rounds: usize) {
    let lab = Lab::new();
    let [theirs, ours] = interleave(rounds, |way| {
        let mean = if way == 0 {
            lab.sh("hyperfine -N -w 1 -r 200 --export-json ../times.json 'sleep 0.004'");
            lab.sh("cat ../times.json").json()["results"][0]["mean"].take()
        } else {
            lab.sh("evarc record -n 200 -- sleep 0.004");
            let measurements = lab.show()["measurements"].take();
            measurements.as_array().unwrap().iter().find(|it| it["quantity"] == "time").unwrap()["mean"].clone()
        };
        1e3 * mean.as_f64().unwrap()
    });
    let mut gaps: Vec<_> = ours.iter().zip(&theirs).map(|(ours, theirs)| ours - theirs).collect();
    gaps.sort_by(f64::total_cmp);
    let (own, gap, lowest, highest) = (median(&ours), median(&gaps), gaps[0], gaps[rounds - 1]);
    println!("mean time of a 5 ms command: {own:.2} ms, {gap:.2} ms ({lowest:.2} to {highest:.2}) above hyperfine's");
}

fn per_trial() {
    let instances: String = (0..50).map(|n| format!("i{n}.n = {n}\n")).collect();
    let spec =
        format!("[instances]\n{instances}[subjects]\na.run = ['true', '{{n}}']\nb.run = ['true', 'b', '{{n}}']\n");
    let lab = Lab::new().with_file("evarc.toml", spec);
    let bytes = || lab.beside("out.evarc").metadata().unwrap().len() as f64;
    let [few, many] =
        ["5", "25"].map(|n| (Cost::of(&lab, &["record", "-n", n, "-o", "../out.evarc"]).seconds, bytes()));
    println!("a trial: {:.1} ms, and {:.0} B of the bundle file", (many.0 - few.0) / 2.0, (many.1 - few.1) / 2000.0);

    lab.write("times.csv", workloads::timings(999_999));
    println!("a million trials, imported: {}", Cost::of(&lab, &["import", "times.csv"]));
    println!("  show: {}", Cost::of(&lab, &["show", "latest"]));
}
