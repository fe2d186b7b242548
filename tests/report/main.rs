//! The HTML report in a real browser, lineage, and the provenance formats in their Python readers.

#[path = "../lab/mod.rs"]
mod lab;

mod browser;
mod exports;
mod imported;
mod judgement;
mod lineage;
mod pages;
mod pictures;

use lab::Lab;
use lab::workloads::calm;

/// HTML, an entity, LaTeX, DOT and terminal escapes, and a mark that reverses text.
const HOSTILE: &str = "<img src=x onerror=alert(1)></svg>&lt;\"];\\N\\input{}$%\u{1b}[31m\u{202e}";

/// Records a shell line under a name, and returns the bundle's id.
fn step(lab: &Lab, name: &str, line: &str) -> String {
    lab.evarc(&["record", "--name", name, "--", "sh", "-c", line]).succeeded();
    lab.id_of(name)
}

/// Two subjects whose sizes are known, with a value, a claim that holds and one that fails.
const STUDY: &str = r#"
name = "study"
problem = "Count bytes"
authors = ["Josiah Carberry https://orcid.org/0000-0002-1825-0097", "The Study Group"]
license = "CC-BY-4.0"
[requirements]
trials = 3
[instances]
short = { input = "short.txt" }
long = { input = "long.txt" }
[subjects]
once = { run = "cat {input} | wc -c | tee out.txt" }
twice = { run = "cat {input} {input} | wc -c | tee out.txt" }
[quantities]
size = { match = '(\d+)', unit = "B", better = "lower" }
[values]
growth = "geomean(size(twice) / size(once))"
[claims]
doubles = "growth > 1.5"
triples = "growth > 2.5"
"#;

fn study() -> Lab {
    study_of(STUDY)
}

fn study_of(spec: &str) -> Lab {
    let lab =
        Lab::new().with_file("evarc.toml", calm(spec)).with_file("short.txt", "abc").with_file("long.txt", "abcdefg");
    lab.evarc(&["record"]).succeeded();
    lab
}
