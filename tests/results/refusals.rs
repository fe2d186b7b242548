//! What import turns away, and what it keeps out of a bundle.

use crate::lab::{Lab, oversized};

#[test]
fn an_unknown_or_empty_file_gets_the_list_of_formats_and_no_bundle() {
    let lab = Lab::new();
    let deep = format!("{{\"a\": {}", "[".repeat(100_000));
    let files: [&[u8]; 15] = [
        b"",
        b"\n \n",
        b"Dear reviewer,\nthank you.\n",
        b"\x7fELF\x02\x01\0\0\0\xff",
        b"tool,time\n",
        b"tool,time\na,1\n\"b,2\n",
        b"tool,input,time\na,x,1\nb,y",
        b"{\"name\": \"left-pad\", \"files\": []}",
        b"{\"results\": []}",
        b"{\"name\": \"left-pad\", \"version\": \"1.0\", \"port\": 80}",
        b"goos: linux\nBenchmarkA 10 5 ns/op\nBench",
        b"Dear editor, hello\nsee page, 12\nand then, 13, 14, 15\n",
        b"[]",
        b"goos: linux\ngoarch: amd64\nPASS\n",
        deep.as_bytes(),
    ];
    for file in files {
        lab.try_import(file, &[]).refused(2, "hyperfine, Google Benchmark, JMH");
    }
    assert_eq!(lab.json(&["log"]), serde_json::json!([]));
}

#[test]
fn a_file_past_a_limit_is_refused_in_little_memory() {
    let lab = Lab::new();
    for input in oversized::ALL {
        input.make(&lab);
        let done = input.offer(&lab);
        assert!(input.is_refusal(&done), "{}: {done:.500?}", input.name);
    }
}

#[test]
fn an_import_keeps_the_digest_of_its_file_and_says_that_it_cannot_be_replayed() {
    let lab = Lab::new().with_file("run 1.csv", "tool,time\na,1\n");
    assert!(lab.evarc(&["import", "run 1.csv"]).succeeded().stdout.contains("cannot be replayed"));
    let (digest, shown) = (lab.sh("sha256sum < 'run 1.csv'").stdout, lab.show());
    assert!(shown["origin"]["digest"] == digest[..64] && shown["name"] == "run 1" && shown["replayable"] == false);
    lab.evarc(&["replay", "latest"]).refused(2, "cannot be replayed");
    lab.sh("cat 'run 1.csv' | evarc import /dev/stdin --name piped");
    lab.evarc(&["import", &lab.keep_only_the_bundle()]).succeeded();
    assert!(lab.show()["origin"]["digest"] == digest[..64] && lab.show()["measurements"] == shown["measurements"]);
}

#[test]
fn secrets_in_the_results_reach_neither_the_bundle_nor_its_table() {
    let lab = Lab::new().with_env("SERVICE_TOKEN", "made-up-7Hq2Lm9Xw4");
    let commands = ["fetch --password=made-up-Zk81mQ2p", "fetch --password=made-up-Yt55nB7c", "get made-up-7Hq2Lm9Xw4"];
    let results = commands.map(|command| serde_json::json!({ "command": command, "times": [1, 2] }));
    let shown = lab.import(serde_json::json!({ "results": results }).to_string(), &[]);
    assert!(shown.all().len() == 3 && shown.0["withheld"].as_array().unwrap().len() == 3, "{shown:?}");
    assert!(shown.0["origin"]["digest"].is_null());
    let all =
        lab.sh("evarc export latest -o b.evarc; evarc export latest --format csv -o b.csv; zstdcat b.evarc; cat b.csv");
    assert!(all.stdout.contains("fetch --password") && !all.stdout.contains("made-up"), "{all:?}");
}
