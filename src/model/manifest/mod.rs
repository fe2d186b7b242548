//! The encoded form of a bundle: a manifest, and the parts that it names. `schema/bundle.cddl` defines both.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bstr::BString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::http::Exchange;
use super::{
    Blob, Bundle, Condition, Digest, Entry, Evaluation, Exit, Gap, Kind, Node, Rules, Run, Sample, Tree, Usage, World,
    cbor, is_default,
};
use crate::error::{Context, Error, Result};

/// The newest. A bundle is written in the oldest format that holds it, so that its id stays and older releases read it.
pub const FORMAT: u64 = 2;
pub const MAX_MANIFEST: u64 = 16 << 20;
pub const MAX_PART: u64 = 64 << 20;
pub const MAX_ALL_PARTS: u64 = 1 << 30;

/// A part of a tree ends after one path in this many, on average.
const USUAL_ENTRIES: u8 = 64;
const MAX_PART_ITEMS: usize = 1024;
/// So many fit into a part even if each has the longest heads.
const MAX_PART_EXCHANGES: usize = 100;

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    format: u64,
    name: String,
    kind: Kind,
    created: i64,
    tool: String,
    condition: Condition,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    parents: Vec<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    world: Option<WorldParts>,
    #[serde(default, skip_serializing_if = "is_default")]
    rules: Rules,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    runs: Vec<RunParts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    evaluation: Option<Evaluation>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    samples: Vec<Blob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    withheld: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    gaps: Vec<Gap>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    judgement: Option<Blob>,
    /// Parts that a later release may add, by name. This one checks and carries them, and never reads them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    extensions: BTreeMap<String, Blob>,
}

#[derive(Debug, Serialize, Deserialize)]
struct WorldParts {
    setting: Blob,
    files: Vec<Blob>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    exchanges: Vec<Blob>,
}

#[derive(Debug, Serialize, Deserialize)]
struct RunParts {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cell: Option<u32>,
    started: i64,
    exit: Exit,
    usage: Usage,
    stdout: Blob,
    stderr: Blob,
    outputs: Vec<Blob>,
}

/// Stores a part.
type Put<'a> = &'a mut dyn FnMut(&[u8]) -> Result<Blob>;
/// Fetches a part.
type Get<'a> = &'a mut dyn FnMut(Blob) -> Result<Vec<u8>>;

impl Manifest {
    /// Validates the bundle and cuts it into parts.
    pub fn of(bundle: &Bundle, put: Put) -> Result<Self> {
        bundle.validate()?;
        let world = match &bundle.world {
            Some(world) => {
                let exchanges = world.http.iter().flat_map(|traffic| traffic.exchanges.chunks(MAX_PART_EXCHANGES));
                let exchanges = exchanges.map(|part| put_part(part, put)).collect::<Result<_>>()?;
                Some(WorldParts { setting: put_part(world, put)?, files: put_tree(&world.files, put)?, exchanges })
            }
            None => None,
        };
        let runs = bundle.runs.iter().map(|&Run { cell, started, exit, usage, stdout, stderr, ref outputs }| {
            Ok(RunParts { cell, started, exit, usage, stdout, stderr, outputs: put_tree(outputs, put)? })
        });
        let has_sparse = |tree: &Tree| tree.values().any(|entry| matches!(entry.node, Node::Sparse(_)));
        let needs_format_2 = bundle.judgement.as_ref().is_some_and(|it| it.needs_format_2())
            || bundle.samples.iter().any(|sample| !sample.printed.is_empty() || !sample.curves.is_empty())
            || bundle.evaluation.iter().any(|it| it.layout.step.is_some() || !it.layout.quantities.is_empty())
            || bundle.world.iter().any(|world| world.process.uses_own_address || has_sparse(&world.files))
            || bundle
                .world
                .iter()
                .any(|world| !world.chance.is_empty() || world.http.is_some() || world.image.is_some())
            || bundle.world.iter().flat_map(|world| world.packages.values()).any(|it| it.build.is_some())
            || !bundle.rules.ignore_fields.is_empty()
            || bundle.runs.iter().any(|run| has_sparse(&run.outputs));
        let manifest = Self {
            format: if needs_format_2 { 2 } else { 1 },
            name: bundle.name.clone(),
            kind: bundle.kind,
            created: bundle.created,
            tool: bundle.tool.clone(),
            condition: bundle.condition,
            parents: bundle.parents.clone(),
            world,
            rules: bundle.rules.clone(),
            runs: runs.collect::<Result<_>>()?,
            evaluation: bundle.evaluation.clone(),
            samples: bundle.samples.chunks(MAX_PART_ITEMS).map(|part| put_part(part, put)).collect::<Result<_>>()?,
            withheld: bundle.withheld.clone(),
            gaps: bundle.gaps.clone(),
            judgement: bundle.judgement.as_ref().map(|judgement| put_part(judgement, put)).transpose()?,
            extensions: BTreeMap::new(),
        };
        manifest.check_sizes()?;
        Ok(manifest)
    }

    /// Reads the result back, so that nothing is ever stored that cannot be loaded.
    pub fn encode(&self) -> Result<Vec<u8>> {
        let bytes = cbor::encode(self)?;
        Self::decode(&bytes)?;
        Ok(bytes)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        Self::refuse_newer(bytes)?;
        Self::check_size(bytes.len() as u64)?;
        let manifest: Self = cbor::decode(bytes).context("the manifest is not valid")?;
        if manifest.format == 0 {
            return Err(Error::new(format!("the manifest is not valid: there is no format {}", manifest.format)));
        }
        manifest.check_sizes()?;
        Ok(manifest)
    }

    /// Looks at `format` alone: a later format may change everything else.
    pub fn refuse_newer(bytes: &[u8]) -> Result<()> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        match cbor::decode_leniently(bytes) {
            Ok(Versioned { format }) if format > FORMAT => {
                Err(Error::new(format!("it has the newer format {format}, and this evarc reads up to format {FORMAT}"))
                    .with_hint("upgrade evarc"))
            }
            _ => Ok(()),
        }
    }

    pub fn check_size(size: u64) -> Result<()> {
        check_size("the manifest", size, MAX_MANIFEST)
    }

    pub fn parents(&self) -> &[Digest] {
        &self.parents
    }

    /// Each part once.
    pub fn parts(&self) -> Vec<Blob> {
        let mut seen = HashSet::new();
        self.mentions().filter(|part| seen.insert(*part)).collect()
    }

    /// Puts the bundle together and validates it.
    pub fn assemble(self, get: Get) -> Result<Bundle> {
        let world = match self.world {
            Some(parts) => Some(parts.assemble(get)?),
            None => None,
        };
        let mut samples = Vec::new();
        for part in self.samples {
            samples.extend(get_part::<Vec<Sample>>(part, get)?);
        }
        let runs = self.runs.into_iter().map(|RunParts { cell, started, exit, usage, stdout, stderr, outputs }| {
            Ok(Run { cell, started, exit, usage, stdout, stderr, outputs: get_tree(&outputs, get)? })
        });
        let runs = runs.collect::<Result<_>>()?;
        let judgement = self.judgement.map(|part| get_part(part, get)).transpose()?;
        let Self { name, kind, created, tool, condition, parents, rules, evaluation, withheld, gaps, .. } = self;
        let bundle = Bundle {
            name,
            kind,
            created,
            tool,
            parents,
            world,
            condition,
            rules,
            runs,
            evaluation,
            samples,
            withheld,
            gaps,
            judgement,
        };
        bundle.validate()?;
        Ok(bundle)
    }

    fn mentions(&self) -> impl Iterator<Item = Blob> {
        let world = self
            .world
            .iter()
            .flat_map(|world| [&world.setting].into_iter().chain(&world.files).chain(&world.exchanges));
        let outputs = self.runs.iter().flat_map(|run| &run.outputs);
        world.chain(outputs).chain(&self.samples).chain(&self.judgement).chain(self.extensions.values()).copied()
    }

    /// A part counts each time that it is named, since it is decoded each time.
    fn check_sizes(&self) -> Result<()> {
        self.mentions().try_for_each(|part| check_size("a part of the manifest", part.size, MAX_PART))?;
        check_size("the sum of the manifest's parts", self.mentions().map(|part| part.size).sum(), MAX_ALL_PARTS)
    }
}

impl WorldParts {
    fn assemble(self, get: Get) -> Result<World> {
        let mut world = World { files: get_tree(&self.files, get)?, ..get_part(self.setting, get)? };
        for part in self.exchanges {
            let traffic = world.http.as_mut().ok_or_else(|| Error::new("it has exchanges, and no setting for them"))?;
            Arc::make_mut(&mut traffic.exchanges).extend(get_part::<Vec<Exchange>>(part, get)?);
        }
        Ok(world)
    }
}

fn check_size(what: &str, size: u64, limit: u64) -> Result<()> {
    if size > limit {
        return Err(Error::new(format!("{what} is too large: {size} bytes, where the limit is {} MiB", limit >> 20)));
    }
    Ok(())
}

fn put_part(value: &(impl Serialize + ?Sized), put: Put) -> Result<Blob> {
    let bytes = cbor::encode(value)?;
    cbor::check_limits(&bytes).context("a part of the manifest is past the limits")?;
    put(&bytes)
}

fn get_part<T: Serialize + DeserializeOwned>(part: Blob, get: Get) -> Result<T> {
    cbor::decode(&get(part)?).with_context(|| format!("part {} of the manifest is not valid", part.digest.short()))
}

/// Where a part ends depends on the paths alone, so a changed, new or lost file changes one part or two.
fn put_tree(tree: &Tree, put: Put) -> Result<Vec<Blob>> {
    let entries: Vec<_> = tree.iter().collect();
    entries
        .split_inclusive(|(path, _)| Digest::of(path).0[0].is_multiple_of(USUAL_ENTRIES))
        .flat_map(|stretch| stretch.chunks(MAX_PART_ITEMS))
        .map(|part| put_part(part, put))
        .collect()
}

fn get_tree(parts: &[Blob], get: Get) -> Result<Tree> {
    let mut entries: Vec<(BString, Entry)> = Vec::new();
    for part in parts {
        for (path, entry) in get_part::<Vec<(BString, Entry)>>(*part, get)? {
            if entries.last().is_some_and(|(previous, _)| *previous >= path) {
                return Err(Error::new(format!("the path {path:?} is listed twice or out of order")));
            }
            entries.push((path, entry));
        }
    }
    Ok(entries.into_iter().collect())
}

#[cfg(test)]
mod tests;
