//! What `record --http` adds to a request and to a download, against a server on loopback.
//!
//! Run it with `cargo bench --bench http`; a number after `--` sets the rounds.

#[path = "../tests/lab/mod.rs"]
mod lab;
mod rounds;

use lab::Lab;
use lab::hosted::Hosted;
use rounds::cost::Cost;
use rounds::{interleave, median, ratio, seconds};

const ROUNDS: usize = 5;
const REQUESTS: usize = 1000;
/// It prints how long its requests took, which leaves out what evarc does after the run.
const ASKING: &str = r#"
import http.client, json, os, ssl, sys, time
tls, start, connection = ssl.create_default_context(), time.time(), None
for number in range(int(sys.argv[1])):
    if not connection or sys.argv[2] == "new":
        connection = http.client.HTTPSConnection(os.environ["HTTPS"][8:], context=tls)
    connection.request("POST", "/v1/chat/completions", json.dumps({"model": "m", "prompt": f"{number} + 1"}))
    connection.getresponse().read()
print(time.time() - start)
"#;

fn main() {
    let (rounds, mut lab) = (rounds::asked_for(ROUNDS), Lab::new().with_file("ask.py", ASKING));
    let _server = Hosted::start(&mut lab);
    for connections in ["kept", "new"] {
        let line = format!("python3 ask.py {REQUESTS} {connections}");
        let ways = ["", "evarc record --http -- "].map(|front| format!("{front}{line}"));
        let [bare, recorded] = interleave(rounds, |way| lab.sh(&ways[way]).stdout.trim().parse().unwrap());
        let more = Vec::from_iter(recorded.iter().zip(&bare).map(|(one, other)| 1e3 * (one - other) / REQUESTS as f64));
        println!("a request on a {connections} connection: {:.2} ms more, {}", median(&more), ratio(&recorded, &bare));
    }

    lab.sh("head -c 1000000000 /dev/urandom > ../hosted/www/large.bin");
    for (link, limit) in [("at full speed", ""), ("at 1 Gbit/s", "--limit-rate 125000000")] {
        let line = format!("curl -sS {limit} -o large.bin $HTTPS/files/large.bin");
        let mut megabytes = 0;
        let [bare, plain, recorded] = interleave(rounds, |way| {
            lab.sh("chmod -R u+w ../store; rm -rf large.bin ../store; mkdir ../store; sync");
            match way {
                0 => seconds(|| lab.sh(&line)),
                1 => Cost::of(&lab, &["record", "--", "sh", "-c", &line]).seconds,
                _ => {
                    let cost = Cost::of(&lab, &["record", "--http", "--", "sh", "-c", &line]);
                    megabytes = megabytes.max(cost.megabytes);
                    cost.seconds
                }
            }
        });
        println!(
            "1 GB {link}: {:.1} s in {megabytes} MB; {} a recording without --http, {} the bare command",
            median(&recorded),
            ratio(&recorded, &plain),
            ratio(&recorded, &bare)
        );
    }
}
