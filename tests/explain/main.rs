//! diff, explain and sensitivity, with real programs.

mod baseline;
mod components;
mod diff;
mod interplay;
#[path = "../lab/mod.rs"]
mod lab;
mod long_runs;
mod numbers;
mod replay;
mod rounds;
mod routes;
mod sensitivity;
mod what_if;

use lab::{Lab, strings};
use serde_json::Value;

/// The JSON of an explanation or a replay.
struct Explained(Value);

/// Records as `a` and as `b`, each after its own bash line, with 60 variables that differ and do nothing.
fn record_pair(lab: &Lab, before: [&str; 2], record: &str) {
    for (name, before) in ["a", "b"].into_iter().zip(before) {
        let harmless = format!("for n in $(seq 60); do export HARMLESS_$n={name}; done");
        lab.try_sh(&format!("{harmless}; {before}\n$WRAP evarc record --name {name} {record}"));
    }
}

fn explain(lab: &Lab, before: [&str; 2], record: &str) -> Explained {
    record_pair(lab, before, record);
    Explained(lab.evarc(&["explain", "a", "b", "--json"]).succeeded().json())
}

impl Explained {
    fn causes(&self, outcome: &str, evidence: &str) -> Vec<&Value> {
        let causes = self.0["causes"].as_array().unwrap().iter();
        causes.filter(|cause| cause["outcome"] == outcome && cause["evidence"] == evidence).collect()
    }

    /// The proven causes of this outcome are these, where `+` joins the components of one.
    #[track_caller]
    fn proves(&self, outcome: &str, expected: &[&str]) -> &Self {
        let joined = |cause: &Value| {
            let mut names: Vec<_> =
                cause["components"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
            names.sort();
            names.join("+")
        };
        let mut found: Vec<_> = self.causes(outcome, "proven").into_iter().map(joined).collect();
        found.sort();
        assert_eq!(found, expected, "{:#}", self.0);
        self
    }

    /// It has this one cause, and all else was cleared.
    #[track_caller]
    fn is_only(&self, outcome: &str, cause: &str) -> &Self {
        self.proves(outcome, &[cause]);
        assert!(self.0["no_effect"].as_array().unwrap().len() >= 60 && self.reasons().is_empty(), "{:#}", self.0);
        self
    }

    fn number(&self, component: &str, field: &str) -> f64 {
        let mut causes = self.0["causes"].as_array().unwrap().iter();
        causes.find(|cause| cause["components"][0] == component).unwrap_or_else(|| panic!("{:#}", self.0))[field]
            .as_f64()
            .unwrap()
    }

    fn reasons(&self) -> String {
        strings(&self.0["unexplained"], "reason").join("\n")
    }
}

fn cpus() -> u32 {
    rustix::thread::sched_getaffinity(None).unwrap().count()
}

/// A bash line that installs version `version` of a Python package `toy` into `folder`, as pip would.
fn install_toy(folder: &str, version: u32) -> String {
    format!(
        "rm -rf {folder}; mkdir -p {folder}/toy {folder}/toy-{version}.dist-info; pushd {folder}
        echo 'from .core import answer # {version}' > toy/__init__.py
        echo 'answer = {version}' > toy/core.py; echo > toy/extra{version}.py
        printf 'Name: toy\\nVersion: {version}\\n' > toy-{version}.dist-info/METADATA
        ls toy/*.py | sed 's/$/,,/' > toy-{version}.dist-info/RECORD; popd"
    )
}
