//! What a bundle holds, as plain values.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::error::Result;
use crate::formula;
use crate::model::component::Key;
use crate::model::fact;
use crate::model::http::{Host, Traffic};
use crate::model::judgement::Judgement;
use crate::model::thin::Lack;
use crate::model::{Bundle, Entry, Exit, Gap, Hardware, Kind, Layer, Node, OutcomeId, Requirements, path};
use crate::store::Found;
use crate::text::{count, size, timestamp};

/// A bundle's contents. It serialises to what `evarc show --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The SHA-256 of its manifest.
    pub id: String,
    /// The name that its author gave it.
    pub name: String,
    pub(crate) kind: Kind,
    /// When it was made, in RFC 3339 form.
    pub created: String,
    pub(crate) tool: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// As a shell reports it: 128 and the number of a fatal signal.
    pub exit: Option<i32>,
    pub(crate) signal: Option<i32>,
    pub(crate) project: Option<String>,
    /// False where it holds measurements only.
    pub(crate) replayable: bool,
    pub(crate) origin: Option<ImportedFrom>,
    pub(crate) hardware: Hardware,
    pub(crate) git: Vec<GitState>,
    pub(crate) condition: Vec<LayerDigest>,
    /// Everything that the run depended on.
    pub components: Vec<ComponentSummary>,
    /// The servers whose replies it holds.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) http: Vec<Host>,
    pub(crate) outputs: Vec<OutputSummary>,
    /// Every stored path that is no component or output by itself.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) other_names: Vec<StoredName>,
    pub(crate) problem: Option<String>,
    pub(crate) requirements: Option<Requirements>,
    #[serde(flatten)]
    pub(crate) results: formula::Summary,
    pub(crate) gaps: Vec<Gap>,
    /// Inputs that are named by digest, and not held.
    pub(crate) lacking: Vec<Lack>,
    /// The names of the secrets that were left out.
    pub withheld: Vec<String>,
    /// The ids of the bundles that it was made from.
    pub parents: Vec<String>,
    pub(crate) judgement: Option<Judgement>,
}

/// A named thing that a run depended on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ComponentSummary {
    /// Such as `file:train.py` or `pkg:pypi/numpy`.
    pub name: String,
    /// Its layer of the evaluation condition.
    pub layer: Layer,
    /// A SHA-256; for a file, that of its content.
    pub digest: String,
    /// Its value in a few words.
    pub value: String,
    #[serde(skip)]
    pub(crate) key: Key,
    #[serde(skip)]
    pub(crate) content: Content,
}

/// What a bundle has of a file or a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Content {
    Read,
    SizeOnly,
    None,
}

#[derive(Clone, Debug, Serialize)]
pub struct StoredName {
    pub name: String,
    /// Why it is there, such as its package or `listed`.
    pub stored_as: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct ImportedFrom {
    pub file: String,
    pub format: Option<String>,
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct LayerDigest {
    pub layer: Layer,
    pub digest: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct OutputSummary {
    pub name: String,
    pub size: Option<u64>,
    pub digest: Option<String>,
    pub deleted: bool,
    #[serde(skip)]
    pub id: OutcomeId,
}

#[derive(Clone, Debug, Serialize)]
pub struct GitState {
    pub path: String,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub remote: Option<String>,
    pub changed: Vec<String>,
}

pub fn summarise(Found { id, bundle }: &Found) -> Result<Summary> {
    let world = bundle.world.as_ref();
    let project = world.map(|world| world.project.as_slice()).unwrap_or_default();
    let name_of = |path: &[u8]| path::shown(path, project);
    let evaluation = bundle.evaluation.as_ref();
    let run = bundle.telling_run();
    let content_of = |key: &Key| match key {
        Key::File(name) => match world.and_then(|world| world.files.get(&path::absolute(project, name))) {
            Some(Entry { node: Node::File(_) | Node::Sparse(_), .. }) => Content::Read,
            Some(Entry { node: Node::Outline(_), .. }) => Content::SizeOnly,
            _ => Content::None,
        },
        Key::Stream(_) => Content::Read,
        _ => Content::None,
    };
    let components = bundle.components()?.into_iter().map(|(key, component)| ComponentSummary {
        name: key.to_string(),
        layer: component.layer,
        digest: component.digest.to_string(),
        value: component.summary,
        content: content_of(&key),
        key,
    });
    let output = |id: OutcomeId, cell, entry: &Entry| OutputSummary {
        name: bundle.outcome_name(&id.to_string(), cell),
        id,
        size: entry.content().map(|content| content.size),
        digest: entry.content().map(|content| content.digest.to_string()),
        deleted: !entry.exists(),
    };
    let outputs = bundle.runs.iter().flat_map(|run| {
        let streams = [(OutcomeId::Stdout, run.stdout), (OutcomeId::Stderr, run.stderr)];
        let streams = streams.map(|(id, content)| (id, Entry::new(Node::File(content), 0, 0)));
        let files = run.outputs.iter().filter(|(_, entry)| !entry.is_dir());
        let all = streams.into_iter().chain(files.map(|(path, entry)| (OutcomeId::File(name_of(path)), entry.clone())));
        all.map(|(id, entry)| output(id, run.cell, &entry))
    });
    let git = world.iter().flat_map(|world| &world.git).map(|repository| GitState {
        path: name_of(&repository.path),
        commit: repository.commit.clone(),
        branch: repository.branch.clone(),
        remote: repository.remote.clone(),
        changed: repository.changed.iter().map(|path| path::text(path)).collect(),
    });
    let condition = &bundle.condition;
    let layers = [
        (Layer::Problem, condition.problem),
        (Layer::Instance, condition.instance),
        (Layer::Algorithm, condition.algorithm),
        (Layer::Implementation, condition.implementation),
        (Layer::Support, condition.support),
    ];
    Ok(Summary {
        id: id.to_string(),
        name: bundle.name.clone(),
        kind: bundle.kind,
        created: timestamp(bundle.created),
        tool: bundle.tool.clone(),
        command: world.iter().flat_map(|world| &world.process.args).map(|arg| path::text(arg)).collect(),
        exit: run.map(|run| run.exit.status()),
        signal: run.and_then(|run| if let Exit::Signal(signal) = run.exit { Some(signal) } else { None }),
        project: world.map(|world| path::text(&world.project)),
        replayable: world.is_some(),
        origin: evaluation.and_then(|it| it.origin.as_ref()).map(|origin| ImportedFrom {
            file: origin.file.clone(),
            format: evaluation.and_then(|it| it.harness()).map(String::from),
            digest: origin.content.map(|digest| digest.to_string()),
        }),
        hardware: bundle.machine().cloned().unwrap_or_default(),
        git: git.collect(),
        condition: layers.map(|(layer, digest)| LayerDigest { layer, digest: digest.to_string() }).into(),
        components: components.collect(),
        http: bundle.traffic().map(Traffic::hosts).unwrap_or_default(),
        outputs: outputs.collect(),
        other_names: Vec::new(),
        problem: evaluation.and_then(|evaluation| evaluation.problem.clone()),
        requirements: evaluation.map(|evaluation| evaluation.requirements),
        results: evaluation.map(|it| formula::summarize(it, &bundle.samples)).transpose()?.unwrap_or_default(),
        gaps: bundle.gaps.clone(),
        lacking: bundle.lacks(&Default::default()),
        withheld: bundle.withheld.clone(),
        parents: bundle.parents.iter().map(ToString::to_string).collect(),
        judgement: bundle.judgement.clone(),
    })
}

/// All the names of files and folders that the bundle holds beyond those of its summary.
pub fn other_names(bundle: &Bundle, summary: &Summary) -> Vec<StoredName> {
    let Some(world) = &bundle.world else { return Vec::new() };
    let mut names: BTreeMap<String, String> = BTreeMap::new();
    let mut add = |file: &[u8], stored_as: String| {
        names.entry(path::component_name(file, &world.project)).or_insert(stored_as);
    };
    for (file, entry) in world.files.iter().chain(bundle.runs.iter().flat_map(|run| &run.outputs)) {
        match (&entry.package, &entry.node) {
            (_, Node::Link(target)) => add(file, format!("link to {}", path::text(target))),
            (Some(package), _) => add(file, format!("of {package}")),
            (None, Node::Dir) => add(file, "folder".into()),
            (None, _) => add(file, if entry.exists() { "file" } else { "absent" }.into()),
        }
    }
    for (dir, entry) in &world.files {
        entry.order.iter().flatten().for_each(|listed| add(&path::join(dir, &listed.0), "listed".into()));
    }
    for repository in &world.git {
        repository.changed.iter().for_each(|file| add(&path::join(&repository.path, file), "uncommitted".into()));
    }
    for name in summary.components.iter().map(|it| &it.name).chain(summary.outputs.iter().map(|it| &it.name)) {
        names.remove(name);
    }
    names.into_iter().map(|(name, stored_as)| StoredName { name, stored_as }).collect()
}

impl OutputSummary {
    pub fn state(&self) -> String {
        self.size.map(size).unwrap_or_else(|| if self.deleted { "deleted" } else { "no content" }.into())
    }
}

/// Such as `threads=2`.
pub fn levels(measurement: &formula::Measurement) -> impl Iterator<Item = String> {
    let factors = measurement.factors.iter();
    factors.map(|(name, level)| format!("{name}={}", level.as_str().map_or(level.to_string(), String::from)))
}

/// The fingerprint in one line; empty if it is not known.
pub fn machine(hardware: &Hardware) -> String {
    let fact = |name: &str| hardware.get(name).cloned();
    let number = |name| fact(name).and_then(|text| text.parse::<u64>().ok());
    let cpus = number(fact::CPU_COUNT).map(|cpus| count(cpus as usize, "CPU"));
    let facts = [fact(fact::CPU_MODEL), cpus, number("memory").map(size), fact("gpu"), fact(fact::KERNEL)];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
