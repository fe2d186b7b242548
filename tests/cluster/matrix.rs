//! Evaluations and commands whose jobs all end well.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::lab::workloads::calm;
use crate::lab::{Lab, Replay, strings};
use crate::{Site, measurement};

const SECRET: &str = "Zq7xW2mVb9KdLr4tYp0s";
const TWO_BY_SIX: &str = r#"
prepare = "for n in 1 2 3 4 5 6; do seq ${n}000 > $n.txt; done"
requirements.trials = 2
instances = { a.n = 1, b.n = 2, c.n = 3, d.n = 4, e.n = 5, f.n = 6 }
subjects.fast.run = "echo $API_TOKEN >&2; gzip -1 < {n}.txt | wc -c"
subjects.best.run = "gzip -9 < {n}.txt | wc -c"
quantities.size = { match = '(\d+)', unit = "B" }
values.ratio = "sum(size(fast)) / sum(size(best))"
claims.differ = "ratio > 0.5"

[slurm]
partition = "main"
time = "10m"
comment = "from the file"
"#;

fn sizes(shown: &Value) -> Vec<&Value> {
    let sizes = shown["measurements"].as_array().unwrap().iter().filter(|it| it["quantity"] == "size");
    sizes.map(|it| &it["samples"]).collect()
}

fn nodes(shown: &Value) -> BTreeSet<String> {
    let used = shown["machines"].as_array().unwrap().iter().filter(|machine| machine["trials"] != 0);
    used.map(|machine| machine["node"].as_str().unwrap().into()).collect()
}

#[test]
fn a_matrix_runs_on_both_nodes_and_gives_the_values_of_a_local_run() {
    let site = Site::start(Lab::new().with_file("evarc.toml", calm(TWO_BY_SIX)).with_env("API_TOKEN", SECRET), &[]);
    let lab = &site.lab;
    let recorded = site.sh("evarc record --on slurm --time 5m -o ../study.evarc");
    assert!(recorded.stderr.contains("trials, 4 tasks"), "{recorded:?}");
    let jobs = site.sh("squeue --noheader --states all --format '%k %l %P' | sort -u").stdout;
    assert_eq!(jobs, "from the file 5:00 main\n");
    let shown = lab.show();
    assert_eq!(nodes(&shown), ["n1", "n2"].map(String::from).into());
    assert!(shown["machines"][0]["hardware"]["cpu:model"].is_string());
    for instance in ["a", "b", "c", "d", "e", "f"] {
        let machines = |subject| &measurement(&shown, &format!("size({subject}, {instance})"))["machines"];
        assert!(machines("fast") == machines("best") && machines("fast")[1].is_u64(), "{instance}");
    }
    assert_eq!((&shown["warnings"], &shown["withheld"]), (&json!([]), &json!(["env:API_TOKEN"])));
    assert_eq!(lab.try_sh(&format!("zstdcat ../study.evarc | grep -ac {SECRET}")).stdout, "0\n");
    assert_eq!(lab.sh("ls -A ../store/journals ../tmp | grep -c . ").stdout, "2\n", "both are empty");

    lab.sh("rm *.txt; evarc record");
    let local = lab.show();
    assert_eq!((sizes(&shown).len(), sizes(&shown), &shown["values"]), (12, sizes(&local), &local["values"]));

    lab.keep_only_the_bundle();
    let replay = Replay(site.sh("evarc replay ../study.evarc --on slurm --json").json());
    assert_eq!(replay.is("reproduced").outcome("stdout(best, f)")["verdict"], "identical");
    assert_eq!(nodes(&lab.json(&["show", replay.0["replay"].as_str().unwrap()])).len(), 2);
}

#[test]
fn unlike_nodes_are_named_and_a_site_without_arrays_is_served() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let cpus = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:")).unwrap().trim();
    let (first, _) = cpus.split_once(['-', ',']).expect("this test needs two CPUs");
    // After the traced run, each task holds its node until the other has one too.
    let spec = "requirements.trials = 2
        subjects.only.run = '[ $SLURM_JOB_ID = 1 ] || { touch $SLURMD_NODENAME; until ls n1 n2; do sleep 0.1; done; }'";
    let site = Site::start(Lab::new().with_file("evarc.toml", spec).with_env("N2_CPUS", first), &["MaxArraySize=0"]);
    let done = site.sh("evarc record --on slurm --in-place --parallel 2");
    assert!(done.stdout.contains("2 machines of unlike hardware (n"), "{done:?}");
    let kinds = strings(&site.lab.show()["machines"], "kind");
    assert_eq!(kinds, ["1", "2"]);
    assert!(site.lab.json(&["compare", "latest", "latest"])["notes"].to_string().contains("unlike hardware"));
}

#[test]
fn a_command_runs_on_the_partition_that_is_asked_for_and_a_changed_replay_diverges_there() {
    let lab = Lab::new().with_file("it's input", "n=4\n").with_file("other", "n=5\n");
    // As on most clusters, the sandbox does without user namespaces.
    let site = Site::start(lab.with_env("EVARC_ISOLATION", "translation"), &[]);
    site.sh(r#"evarc record --on slurm --partition second -n 3 --jobs 1 --metric 'n=n=(\d)' cat "it's input""#);
    let shown = site.lab.show();
    assert_eq!((nodes(&shown), &measurement(&shown, "n")["samples"]), (["n2".into()].into(), &json!([4.0, 4.0, 4.0])));
    let replayed = site.try_sh(r#"evarc replay latest --on slurm --jobs 1 --with "it's input=other""#);
    assert!(replayed.code() == 1 && replayed.stdout.contains("file:it's input"), "{replayed:?}");
}

#[test]
fn outputs_that_name_their_job_replay_and_a_file_that_only_a_later_trial_reads_is_in_the_bundle() {
    let spec = r#"requirements.trials = 3
        subjects.a.run = "echo $SLURM_JOB_ID; echo a >> log; cat log seed{trial}"
        subjects.b.run = "echo $SLURM_JOB_ID; echo b >> log; cat log seed{trial}"
        quantities.n.match = 'n=(\d)'"#;
    let lab = (1..=3).fold(Lab::new(), |lab, seed| lab.with_file(format!("seed{seed}"), format!("n={seed}\n")));
    let site = Site::start(lab.with_file("evarc.toml", calm(spec)), &["MaxArraySize=2"]);
    let said = site.sh("evarc record --on slurm").stderr;
    assert!(said.contains("trials, 2 tasks") && said.contains("trials, 1 task\n"), "{said}");
    assert_eq!(measurement(&site.lab.show(), "n(b)")["samples"], json!([1.0, 2.0, 3.0]));
    let replay = site.lab.replay_of(&site.lab.keep_only_the_bundle(), &[]);
    assert_eq!(replay.is("reproduced").outcome("stdout(b)")["verdict"], "identical");
}

#[test]
fn a_thin_file_is_completed_from_the_store_and_large_data_elsewhere_keeps_the_rounds_in_an_array() {
    let spec = "requirements.trials = 2\nsubjects.only.run = 'cat big data; echo {trial}'\ndata.digest_only = ['big']";
    let lab = Lab::new().with_file("evarc.toml", calm(spec)).with_file("big", "1\n").with_file("data", "2\n");
    lab.sh("evarc record && evarc export latest --thin --digest-only data -o ../thin && rm data && mv big ../moved");
    let done = Site::start(lab, &[]).sh("evarc replay ../thin --on slurm --jobs 1 --with big=../moved");
    assert!(done.stderr.contains("trials, 1 task") && done.stdout.contains("stdout(only)"), "{done:?}");
}

#[test]
fn the_figures_of_a_harness_are_judged_on_the_nodes() {
    let lab = Lab::new().with_file("in", "name,score\na,3\n").with_file("other", "name,score\na,9\n");
    lab.sh("evarc record -n 2 --read r.csv -- cp in r.csv");
    let site = Site::start(lab, &[]);
    let done = site.try_sh("evarc replay latest --on slurm --jobs 1 --json --no-explain --with in=other");
    assert!(done.stderr.contains("trials, 1 task"), "{done:?}");
    assert!(Replay(done.json()).is("diverged").0["outcomes"].to_string().contains("score"));
}

#[test]
fn a_plain_record_in_a_job_has_the_shape_of_the_job_and_its_modules() {
    let site = Site::start(Lab::new(), &[]);
    for (name, partition, version) in [("a", "main", "12.2"), ("b", "second", "13.1")] {
        let job = format!("srun --partition {partition} --nodelist n2 --cpus-per-task 1");
        site.sh(&format!("LOADEDMODULES=gcc/{version}:tools {job} evarc record --name {name} -- echo done"));
    }
    let text = site.lab.evarc(&["show", "a"]).succeeded().stdout;
    assert!(text.contains("cpus 1 per task, nodes 1, partition main") && text.contains("gcc 12.2, tools"), "{text}");
    let differences = strings(&site.lab.json(&["diff", "a", "b"])["differences"], "component");
    assert_eq!(differences, ["env:LOADEDMODULES", "job:partition", "module:gcc"]);
    site.lab.assert_replays();
}
