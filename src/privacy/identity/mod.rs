//! Strings in a bundle that tell who its author is, for double-blind review.

mod anonymous;
mod marks;
mod matching;
mod pseudonyms;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Read;

use bstr::{BString, ByteSlice};
use rayon::prelude::*;
use serde::Serialize;

pub use self::anonymous::{Anonymous, anonymous};
pub use self::marks::Kind;
use self::marks::{Mark, Marks};
use super::content::{self, Reach};
use super::files;
use crate::error::Result;
use crate::model::component::Key;
use crate::model::http::Exchange;
use crate::model::{Blob, Bundle, Node, Variable, layer, path};
use crate::store::{Signatures, Staging};

/// Of each file, this much is searched.
pub const SEARCHED: u64 = 8_000_000;
const MOST_PLACES: usize = 20;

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

/// Looks at what a bundle's file holds, which lacks `left_out`. The files of packages are the same for everyone, and
/// are passed over.
pub fn search(
    bundle: &Bundle,
    left_out: &HashSet<Blob>,
    signatures: &Signatures,
    staging: &Staging,
) -> Result<Identity> {
    let Marks(marks) = Marks::of(bundle, staging);
    let marks_in = |text: &[u8]| {
        let found = matching::find(text, &marks).into_iter();
        BTreeSet::from_iter(found.map(|(place, kind)| Mark { kind, text: text[place].into() }))
    };
    let stated = statements(bundle).into_iter().map(|(name, text)| (name, marks_in(&text)));
    let sources = sources(bundle, left_out);
    let search = |(name, blob): &(String, Blob)| {
        let mut found = BTreeSet::new();
        content::read(staging.open(*blob)?.take(SEARCHED), Reach::All, |piece| found.extend(marks_in(piece.bytes)))?;
        Ok((name.clone(), found))
    };
    let held: Vec<_> = sources.par_iter().map(search).collect::<Result<_>>()?;

    let mut places = BTreeMap::<Mark, Vec<String>>::new();
    for (name, hits) in stated.chain(held) {
        hits.into_iter().for_each(|mark| places.entry(mark).or_default().push(name.clone()));
    }
    for digest in signatures.keys() {
        places.insert(Mark { kind: Kind::Signature, text: digest.short().into() }, vec!["signatures".into()]);
    }
    let finding = |(mark, mut places): (Mark, Vec<String>)| {
        let mut seen = HashSet::new();
        places.retain(|place| seen.insert(place.clone()));
        places.truncate(MOST_PLACES);
        Finding { kind: mark.kind, text: path::text(&mark.text), places, count: seen.len() }
    };
    let partly_searched = sources.into_iter().filter(|(_, blob)| blob.size > SEARCHED).map(|(name, _)| name).collect();
    Ok(Identity { findings: places.into_iter().map(finding).collect(), partly_searched })
}

/// The texts of the manifest, each with its place.
fn statements(bundle: &Bundle) -> Vec<(String, Vec<u8>)> {
    let mut texts = vec![("name".to_owned(), bundle.name.as_bytes().to_vec())];
    let mut add = |name: &str, text: &[u8]| texts.push((name.into(), text.into()));
    if let Some(world) = &bundle.world {
        add("hostname", &world.process.hostname);
        world.process.args.iter().enumerate().for_each(|(index, arg)| add(&Key::Arg(index).to_string(), arg));
        world.process.env.iter().for_each(|Variable(name, value)| add(&Key::Env(name.clone()).to_string(), value));
        world.hardware.iter().for_each(|(name, value)| add(name, value.as_bytes()));
        for git in &world.git {
            let name = Key::Git(path::portable(&git.path, &world.project).into()).to_string();
            git.remote.iter().chain(&git.branch).for_each(|text| add(&name, text.as_bytes()));
        }
        for Exchange { request, reply, model, .. } in world.http.iter().flat_map(|traffic| traffic.exchanges.iter()) {
            let headers = reply.iter().flat_map(|reply| &reply.headers.0).chain(&request.headers.0);
            let texts = [&request.url].into_iter().chain(model).map(|text| text.as_bytes());
            add(&request.key().to_string(), &bstr::join("\n", texts.chain(headers.map(|(_, value)| value.as_bytes()))));
        }
        let mut paths: Vec<BString> = vec![world.project.clone(), world.process.cwd.clone()];
        paths.extend(world.http.as_ref().map(|traffic| traffic.trust.clone()));
        let is_library = |file: &[u8]| files::is_library(&path::join(file, "-"), &world.project);
        for (file, entry) in world.files.iter().chain(bundle.runs.iter().flat_map(|run| &run.outputs)) {
            // Inside a library, a name is a stranger's or a word.
            if path::parent(file).is_none_or(|dir| !is_library(dir)) {
                paths.push(file.clone());
            }
            if let Node::Link(target) = &entry.node
                && !is_library(target)
                && !is_library(file)
            {
                paths.push(target.clone());
            }
            paths.extend(
                entry.order.iter().flatten().filter(|_| !is_library(file)).map(|listed| path::join(file, &listed.0)),
            );
        }
        add("paths", &bstr::join("\n", paths));
    }
    if let Some(evaluation) = &bundle.evaluation {
        add("evaluation", &all_text_of(evaluation));
    }
    if let Some(judgement) = &bundle.judgement {
        add("judgement", &all_text_of(judgement));
    }
    add("rules", &all_text_of(&bundle.rules));
    bundle.gaps.iter().for_each(|gap| add("gaps", gap.to_string().as_bytes()));
    for sample in &bundle.samples {
        let failure = sample.failure.iter().map(|failure| &failure.detail);
        sample.notes.iter().chain(failure).for_each(|text| add("samples", text.as_bytes()));
    }
    texts
}

fn all_text_of(part: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(part).unwrap_or_default().replace(r"\n", "\n")
}

/// The files and streams to search, each with its place.
fn sources(bundle: &Bundle, left_out: &HashSet<Blob>) -> Vec<(String, Blob)> {
    let mut sources = Vec::new();
    if let Some(world) = &bundle.world {
        for (file, entry) in world.files.iter().filter(|(_, entry)| entry.package.is_none()) {
            // Such as /etc/passwd and /etc/hosts, which no package owns.
            let is_own = !layer::is_software(file, &world.project) || path::is_within(file, "/etc");
            sources.extend(
                entry.held_content().filter(|_| is_own).map(|blob| (path::component_name(file, &world.project), blob)),
            );
        }
        sources.extend(world.process.streams.iter().filter_map(|stream| Some((stream.name(), stream.input?))));
        for exchange in world.http.iter().flat_map(|traffic| traffic.exchanges.iter()) {
            sources.extend(exchange.blobs().map(|blob| (exchange.request.key().to_string(), blob)));
        }
    }
    sources.extend(bundle.named_results());
    sources.retain(|(_, blob)| blob.size > 0 && !left_out.contains(blob));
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
        let marks = [Mark { kind: Kind::User, text: "quillon".into() }];
        let mut telling = statements(&bundle);
        telling.retain(|(_, text)| !matching::find(text, &marks).is_empty());
        assert_eq!(Vec::from_iter(telling.into_iter().map(|(place, _)| place)), ["judgement", "rules"]);
    }
}
