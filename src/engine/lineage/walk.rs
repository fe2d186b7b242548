//! Collects the bundles behind one bundle.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::producer::{Catalogue, Made, Node, Sought};
use super::report::{Edge, Input, Lineage, State, Step};
use crate::error::Result;
use crate::model::Digest;
use crate::model::flow::Item;

/// Each vertex comes before all that it depends on, so the first is where the walk began.
pub struct Graph(pub Vec<Vertex>);

pub struct Vertex {
    pub node: Rc<Node>,
    /// The parents that the store keeps.
    pub parents: Vec<Rc<Node>>,
    /// What it read and its parents did not, each with its producer.
    pub inputs: Vec<(Item, Option<Made>)>,
}

impl Vertex {
    /// The last of `trail` is the bundle, and the others depend on it.
    fn at_end_of(trail: &[Rc<Node>], catalogue: &mut Catalogue) -> Result<Self> {
        let node = trail[trail.len() - 1].clone();
        let mut parents = Vec::new();
        for id in node.parents.iter().filter(|id| trail.iter().all(|later| later.id != **id)) {
            match catalogue.node(*id) {
                Some(parent) => parents.push(parent),
                None => catalogue.notes.push(format!(
                    "{} comes from {}, which the store lacks",
                    node.id.short(),
                    id.short()
                )),
            }
        }
        let inherited: HashSet<_> = parents.iter().flat_map(|it| &it.flow.read).map(|it| (&it.name, it.blob)).collect();
        let own = node.flow.read.iter().filter(|item| !inherited.contains(&(&item.name, item.blob)));
        let inputs =
            own.map(|item| Ok((item.clone(), catalogue.producer(&Sought { item, reader: Some(&node) }, trail)?)));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        inputs.extend(catalogue.imported_by(&node, trail)?);
        Ok(Self { node, parents, inputs })
    }

    pub fn upstream(&self) -> impl Iterator<Item = &Rc<Node>> {
        self.parents.iter().chain(self.inputs.iter().filter_map(|(_, made)| Some(&made.as_ref()?.0)))
    }
}

impl Graph {
    /// Depth first, and without recursion: a file that each run appends to makes a chain of any length.
    pub fn behind(catalogue: &mut Catalogue, start: Rc<Node>) -> Result<Self> {
        let mut seen = HashSet::from([start.id]);
        let (mut trail, mut open, mut done) = (vec![start], Vec::new(), Vec::new());
        while !trail.is_empty() {
            if open.len() < trail.len() {
                let vertex = Vertex::at_end_of(&trail, catalogue)?;
                let ahead: Vec<_> = vertex.upstream().cloned().collect();
                open.push((vertex, ahead));
            }
            match open.last_mut().and_then(|(_, ahead)| ahead.pop()) {
                Some(next) => trail.extend(seen.insert(next.id).then_some(next)),
                None => {
                    trail.pop();
                    done.extend(open.pop().map(|(vertex, _)| vertex));
                }
            }
        }
        done.reverse();
        Ok(Self(done))
    }

    pub fn places(&self) -> HashMap<Digest, usize> {
        self.0.iter().enumerate().map(|(place, vertex)| (vertex.node.id, place)).collect()
    }

    /// The steps, and the inputs of each, are in the graph's order.
    pub fn describe(&self) -> Lineage {
        let mut lineage = Lineage::default();
        for Vertex { node, parents, inputs } in &self.0 {
            let edge = |from: &Node, file| Edge { from: from.id.to_string(), to: node.id.to_string(), file };
            lineage.edges.extend(parents.iter().map(|parent| edge(parent, None)));
            let mut step = Step::of(node);
            for (item, made) in inputs {
                if let Some((producer, output)) = made {
                    // A file that came in as a stream is better known by the name that it was written under.
                    let name = if item.path().is_none() && output.path().is_some() { &output.name } else { &item.name };
                    lineage.edges.push(edge(producer, Some(name.clone())));
                }
                step.inputs.push(Input {
                    file: item.name.clone(),
                    layer: item.layer,
                    digest: item.blob.digest.to_string(),
                    size: item.blob.size,
                    from: made.as_ref().map(|(producer, _)| producer.id.to_string()),
                    made_as: made.as_ref().map(|(_, output)| output.name.clone()),
                    state: State::Unknown,
                    remade_by: None,
                });
            }
            lineage.bundles.push(step.id.clone());
            lineage.steps.push(step);
        }
        lineage
    }
}
