//! The shape of the source: imports point down the list in docs/architecture.md, and no dependency is idle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

/// From the top down. Folders on one floor may use each other, in one direction.
const FLOORS: [&[&str]; 10] = [
    &["cli"],
    &["publish"],
    &["engine"],
    &["session"],
    &["linux"],
    &["privacy"],
    &["store", "remote", "formats"],
    &["judge", "formula", "audit", "search", "stats"],
    &["model"],
    &["error", "text", "sync"],
];
const FIRST_PURE_FLOOR: usize = 7;
/// It joins replay to explain.
const JOINING_COMMAND: &str = "remedy";

type Module = Vec<String>;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|extension| extension == "rs")).collect()
}

fn floor_of(module: &Module) -> Option<usize> {
    FLOORS.iter().position(|floor| floor.contains(&module[0].as_str()))
}

/// The product's code by module, without its tests and comments.
fn sources() -> BTreeMap<Module, String> {
    let (src, inline_tests) = (root().join("src"), Regex::new(r"(?s)#\[cfg\(test\)\]\nmod tests \{.*").unwrap());
    let mut sources = BTreeMap::new();
    for file in rust_files(&src) {
        let name = file.strip_prefix(&src).unwrap().with_extension("");
        let module: Module =
            name.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod").collect();
        if module.iter().all(|part| !["tests", "fuzzing"].contains(&part.as_str()))
            && module != ["lib"]
            && module != ["main"]
        {
            let text = fs::read_to_string(&file).unwrap();
            let code = inline_tests.replace(&text, "");
            sources.insert(
                module,
                code.lines().filter(|line| !line.trim().starts_with("//")).collect::<Vec<_>>().join("\n"),
            );
        }
    }
    sources
}

/// The paths that this code names with `crate::` or `super::`.
fn named_in(module: &Module, code: &str) -> Vec<Module> {
    let path = Regex::new(r"\b((?:crate|super)(?:::\w+)*)(?:::\{([^}]*)\})?").unwrap();
    let mut named = Vec::new();
    for found in path.captures_iter(code).filter(|found| found[0].contains("::")) {
        for last in found.get(2).map_or("", |list| list.as_str()).split(',') {
            let mut whole = module.clone();
            for part in found[1].split("::").chain(last.trim().split("::")) {
                match part {
                    "crate" => whole.clear(),
                    "super" => drop(whole.pop()),
                    "" | "self" => {}
                    name => whole.push(name.into()),
                }
            }
            named.push(whole);
        }
    }
    named
}

/// Each pair of neighbours of which the first imports the second, with the folder that holds them.
fn edges(sources: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let mut edges = BTreeSet::new();
    for (module, code) in sources {
        for named in named_in(module, code) {
            if let Some(fork) = module.iter().zip(&named).position(|(own, other)| own != other)
                && sources.contains_key(&named[..=fork])
            {
                edges.insert((module[..=fork].to_vec(), named[..=fork].to_vec()));
            }
        }
    }
    edges
}

fn faults(sources: &BTreeMap<Module, String>) -> Vec<String> {
    let edges = edges(sources);
    let is_folder =
        |module: &Module| sources.keys().any(|other| other.len() > module.len() && other.starts_with(module));
    let unplaced = sources.keys().filter(|module| module.len() == 1 && floor_of(module).is_none());
    let mut faults: Vec<_> = unplaced.map(|module| format!("{} has no floor", module[0])).collect();
    for (from, to) in &edges {
        let fault = if floor_of(to) < floor_of(from) {
            "which is above it"
        } else if is_folder(from) && is_folder(to) && edges.contains(&(to.clone(), from.clone())) {
            "which imports it"
        } else if from.len() == 2 && from[0] == "engine" && from[1] != JOINING_COMMAND {
            "which is another command"
        } else {
            continue;
        };
        faults.push(format!("{} imports {}, {fault}", from.join("::"), to.join("::")));
    }
    faults
}

#[test]
fn imports_point_down_and_no_two_folders_import_each_other() {
    assert_eq!(faults(&sources()), [""; 0]);
}

#[test]
fn a_wrong_import_would_be_noticed() {
    for (file, import, fault) in [
        ("model/path", "use crate::store::{Found, Store};", "model imports store, which is above it"),
        (
            "linux/tracer/tracee",
            "use super::super::observe::Observer;",
            "linux::tracer imports linux::observe, which imports it",
        ),
        (
            "engine/replay",
            "use super::{diff, explain};",
            "engine::replay imports engine::explain, which is another command",
        ),
    ] {
        let mut sources = sources();
        sources.insert(file.split('/').map(String::from).collect(), import.into());
        assert!(faults(&sources).contains(&fault.into()), "{fault}");
    }
}

#[test]
fn the_pure_floors_touch_no_file_process_or_clock_and_only_linux_is_unsafe() {
    let impure = Regex::new(r"\b(std::(fs|process|env|net)\b|Instant|SystemTime|Timestamp::now|rustix)").unwrap();
    let unsafe_code = Regex::new(r"\bunsafe\b *(\{|fn|\(|impl|extern)").unwrap();
    for (module, code) in sources() {
        let is_pure = floor_of(&module) >= Some(FIRST_PURE_FLOOR) && module[0] != "error";
        assert!(!(is_pure && impure.is_match(&code)), "{module:?} is not pure");
        assert!(module[0] == "linux" || !unsafe_code.is_match(&code), "{module:?} has unsafe code");
    }
}

#[test]
fn every_dependency_is_used() {
    let manifest: toml::Table = fs::read_to_string(root().join("Cargo.toml")).unwrap().parse().unwrap();
    let code = |folders: &[&str]| -> String {
        let files = folders.iter().flat_map(|folder| rust_files(&root().join(folder)));
        files.map(|file| fs::read_to_string(file).unwrap()).collect()
    };
    for (table, code) in [("dependencies", code(&["src"])), ("dev-dependencies", code(&["src", "tests", "benches"]))] {
        // libz-sys is named only to have libgit2 link it statically.
        for name in manifest[table].as_table().unwrap().keys().filter(|name| *name != "libz-sys") {
            assert!(code.contains(&format!("{}::", name.replace('-', "_"))), "{name} is not used");
        }
    }
}
