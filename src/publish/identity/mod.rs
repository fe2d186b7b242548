//! Strings in a bundle that tell who its author is, for double-blind review.

mod marks;
mod matching;

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use bstr::ByteSlice;
pub use marks::Kind;
use marks::Mark;
use matching::Text;
use rayon::prelude::*;
use serde::Serialize;

use crate::engine::Workspace;
use crate::error::Result;
use crate::model::{Blob, Bundle, Node, Variable, layer, path};
use crate::store::Found;

/// Of each file, this much is searched.
pub const SEARCHED: u64 = 8_000_000;
const MOST_PLACES: usize = 20;
const MOST_ADDRESSES: usize = 20;

#[derive(Debug, Serialize)]
pub struct Identity {
    #[serde(rename = "identifying")]
    pub findings: Vec<Finding>,
    /// Files of which only the beginning was searched.
    pub partly_searched: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub text: String,
    /// The first few, as components or outcomes. `paths` stands for the names of the recorded files.
    pub places: Vec<String>,
    /// How many places there are in all.
    pub count: usize,
}

/// A file or stream to search.
struct Source {
    name: String,
    blob: Blob,
    /// E-mail addresses in it are unlikely to be the author's.
    is_foreign: bool,
}

/// Looks at what the bundle's next export holds. The files of packages are the same for everyone, and are passed over.
pub fn search(workspace: &Workspace, found: &Found) -> Result<Identity> {
    let (bundle, staging) = (&found.bundle, &workspace.staging);
    let marks = marks::of(bundle, staging);
    let stated = statements(bundle).into_iter().map(|(name, bytes)| {
        let hits = Text::new(&bytes, name == "paths").marks_in(&marks, name != "paths");
        (name, hits)
    });
    let sources = sources(bundle, &staging.left_out(found.id));
    let search = |Source { name, blob, is_foreign }: &Source| {
        let mut bytes = Vec::with_capacity(blob.size.min(SEARCHED) as usize);
        staging.open(*blob)?.take(SEARCHED).read_to_end(&mut bytes)?;
        Ok((name.clone(), Text::new(&bytes, layer::is_source(name.as_bytes())).marks_in(&marks, !is_foreign)))
    };
    let held: Vec<(String, Vec<Mark>)> = sources.par_iter().map(search).collect::<Result<_>>()?;

    let mut places = BTreeMap::<Mark, Vec<String>>::new();
    for (name, hits) in stated.chain(held) {
        hits.into_iter().for_each(|mark| places.entry(mark).or_default().push(name.clone()));
    }
    // A data set may hold thousands of other people's.
    let mut others = 0;
    places.retain(|mark, _| {
        others += usize::from(!marks.contains(mark));
        marks.contains(mark) || others <= MOST_ADDRESSES
    });
    for digest in staging.signatures(found.id)?.keys() {
        places.insert(Mark { kind: Kind::Signature, text: digest.short().into() }, vec!["signatures".into()]);
    }
    let finding = |(mark, mut places): (Mark, Vec<String>)| {
        let mut seen = HashSet::new();
        places.retain(|place| seen.insert(place.clone()));
        places.truncate(MOST_PLACES);
        Finding { kind: mark.kind, text: path::text(&mark.text), places, count: seen.len() }
    };
    let partly_searched = sources.into_iter().filter(|it| it.blob.size > SEARCHED).map(|it| it.name).collect();
    Ok(Identity { findings: places.into_iter().map(finding).collect(), partly_searched })
}

/// The texts of the manifest, each with its place.
fn statements(bundle: &Bundle) -> Vec<(String, Vec<u8>)> {
    let mut texts = vec![("name".to_owned(), bundle.name.as_bytes().to_vec())];
    let mut add = |name: &str, text: &[u8]| texts.push((name.into(), text.into()));
    if let Some(world) = &bundle.world {
        add("hostname", &world.process.hostname);
        world.process.args.iter().enumerate().for_each(|(index, arg)| add(&format!("arg:{index}"), arg));
        world.process.env.iter().for_each(|Variable(name, value)| add(&format!("env:{}", path::text(name)), value));
        world.hardware.iter().for_each(|(name, value)| add(name, value.as_bytes()));
        for git in &world.git {
            let name = format!("git:{}", path::shown(&git.path, &world.project));
            git.remote.iter().chain(&git.branch).for_each(|text| add(&name, text.as_bytes()));
        }
        let mut paths: Vec<&[u8]> = vec![&world.project, &world.process.cwd];
        let entries = world.files.iter().chain(bundle.runs.iter().flat_map(|run| &run.outputs));
        for (file, entry) in entries.filter(|(file, entry)| entry.package.is_none() || !is_system(file)) {
            paths.push(file);
            if let Node::Link(target) = &entry.node {
                paths.push(target);
            }
            paths.extend(entry.order.iter().flatten().filter(|_| !is_system(file)).map(|listed| listed.0.as_slice()));
        }
        add("paths", &bstr::join("\n/", paths));
    }
    bundle.evaluation.iter().for_each(|evaluation| add("evaluation", &all_text_of(evaluation)));
    bundle.judgement.iter().for_each(|judgement| add("judgement", &all_text_of(judgement)));
    add("rules", &all_text_of(&bundle.rules));
    bundle.gaps.iter().for_each(|gap| add("gaps", gap.detail.as_bytes()));
    for sample in &bundle.samples {
        let failure = sample.failure.iter().map(|failure| &failure.detail);
        sample.notes.iter().chain(failure).for_each(|text| add("samples", text.as_bytes()));
    }
    texts
}

fn all_text_of(part: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(part).unwrap_or_default().replace(r"\n", "\n")
}

fn is_system(file: &[u8]) -> bool {
    layer::SYSTEM_FOLDERS.iter().any(|folder| path::is_within(file, folder))
}

fn sources(bundle: &Bundle, left_out: &HashSet<Blob>) -> Vec<Source> {
    let own = |(name, blob)| Source { name, blob, is_foreign: false };
    let mut sources = Vec::new();
    if let Some(world) = &bundle.world {
        for (file, entry) in world.files.iter().filter(|(_, entry)| entry.package.is_none()) {
            // Such as /etc/passwd and /etc/hosts, which no package owns.
            let is_foreign = layer::is_software(file, &world.project);
            let blob = entry.held_content().filter(|_| !is_foreign || path::is_within(file, "/etc"));
            let name = || path::component_name(file, &world.project);
            sources.extend(blob.map(|blob| Source { name: name(), blob, is_foreign }));
        }
        sources.extend(world.process.streams.iter().filter_map(|stream| Some((stream.name(), stream.input?))).map(own));
    }
    sources.extend(bundle.named_results().into_iter().map(own));
    sources.retain(|source| source.blob.size > 0 && !left_out.contains(&source.blob));
    sources
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::example;

    #[test]
    fn a_name_is_found_in_the_authors_rules_and_in_a_replays_judgement() {
        let mut bundle = example::bundle::<&str>("run", []);
        bundle.rules.ignore_files.push("/scratch/quillon/logs".into());
        let judgement = serde_json::json!({
            "verdict": "inconclusive", "equivalence": "leec", "outcomes": [], "causes": [], "unexplained": [],
            "no_effect": [], "notes": [], "runs": 1, "explain_runs": 0,
            "differences": [{ "component": "env:USER", "layer": "support", "a": "quillon", "b": null }],
        });
        bundle.judgement = Some(serde_json::from_value(judgement).unwrap());
        let marks = [Mark { kind: Kind::User, text: "quillon".into() }].into();
        let mut telling = statements(&bundle);
        telling.retain(|(_, text)| !Text::new(text, false).marks_in(&marks, true).is_empty());
        assert_eq!(Vec::from_iter(telling.into_iter().map(|(place, _)| place)), ["judgement", "rules"]);
    }
}
