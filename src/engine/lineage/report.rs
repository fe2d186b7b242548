//! A lineage as plain values.

use std::collections::HashMap;
use std::path::Path;

use serde::Serialize;

use super::producer::Node;
use crate::model::flow::Item;
use crate::model::{Exit, Kind, Layer, path};
use crate::text::timestamp;

/// It serialises to what `evarc lineage --json` prints.
#[derive(Debug, Default, Serialize)]
pub struct Lineage {
    /// `None` where the walk began at a bundle.
    pub file: Option<Subject>,
    /// Each before those that it depends on.
    pub bundles: Vec<String>,
    pub edges: Vec<Edge>,
    /// In the order of `bundles`.
    pub steps: Vec<Step>,
    /// The ids of the stale steps.
    pub stale: Vec<String>,
    pub notes: Vec<String>,
}

/// The file that was asked about.
#[derive(Debug, Serialize)]
pub struct Subject {
    pub path: String,
    /// `None` if it does not exist.
    pub digest: Option<String>,
    /// Its name among the outputs of the first step; `None` if no bundle made it.
    pub made_as: Option<String>,
    /// If no bundle made it: the last that wrote other content to its path.
    pub once_written_by: Option<Step>,
}

/// From the producer to the consumer.
#[derive(Debug, Serialize)]
pub struct Edge {
    pub from: String,
    pub to: String,
    /// `None` from a parent to its replay.
    pub file: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Step {
    pub id: String,
    pub name: String,
    pub kind: Kind,
    pub created: String,
    pub command: Vec<String>,
    pub exit: Option<i32>,
    pub parents: Vec<String>,
    pub inputs: Vec<Input>,
    pub stale: bool,
    pub reasons: Vec<String>,
    /// An input has changed, but this later run read the new one and made the same bytes.
    pub confirmed_by: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Input {
    pub file: String,
    pub layer: Layer,
    pub digest: String,
    pub size: u64,
    /// The bundle that made it; `None` for raw data and for code.
    pub from: Option<String>,
    /// Its name among that bundle's outputs.
    pub made_as: Option<String>,
    pub state: State,
    pub remade_by: Option<String>,
}

/// How the file on the disk stands to what a step read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Same,
    Changed,
    /// A later bundle made it, with other content.
    Remade,
    Missing,
    /// A stream, a file that holds a secret, or one that cannot be read.
    Unknown,
}

impl State {
    pub fn is_outdated(self) -> bool {
        matches!(self, Self::Changed | Self::Remade)
    }
}

impl Subject {
    pub(super) fn new(file: &Path, item: Option<&Item>) -> Self {
        let digest = item.map(|item| item.blob.digest.to_string());
        Self { path: path::text(path::of(file)), digest, made_as: None, once_written_by: None }
    }
}

impl Step {
    pub(super) fn of(node: &Node) -> Self {
        Self {
            id: node.id.to_string(),
            name: node.name.clone(),
            kind: node.kind,
            created: timestamp(node.created),
            command: node.args.iter().map(|arg| path::text(arg)).collect(),
            exit: node.exit.map(Exit::status),
            parents: node.parents.iter().map(ToString::to_string).collect(),
            inputs: Vec::new(),
            stale: false,
            reasons: Vec::new(),
            confirmed_by: None,
        }
    }

    /// Its inputs by the bundle that made them, in the order of their first; those that no bundle made come last.
    pub fn inputs_by_producer(&self) -> Vec<Vec<&Input>> {
        let mut inputs: Vec<_> = self.inputs.iter().collect();
        inputs.sort_by_key(|input| &input.from);
        let mut groups: Vec<_> = inputs.chunk_by(|a, b| a.from == b.from).map(<[_]>::to_vec).collect();
        groups.sort_by_key(|group| (group[0].from.is_none(), &group[0].file));
        groups
    }
}

impl Lineage {
    pub fn steps_by_id(&self) -> HashMap<&str, &Step> {
        self.steps.iter().map(|step| (step.id.as_str(), step)).collect()
    }
}
