//! Compares what each step read with what lies on the disk now.

use std::collections::{HashMap, HashSet};

use bstr::{BString, ByteSlice};

use super::producer::{Catalogue, Node, Sought};
use super::report::{Lineage, State};
use super::walk::{Graph, Vertex};
use crate::error::Result;
use crate::linux::host::git::project_of;
use crate::model::flow::{Item, Via};
use crate::model::{Blob, Digest, Kind, path};
use crate::store::Link;

struct Disk<'a, 'b> {
    catalogue: &'a mut Catalogue<'b>,
    /// Where each recorded project lies now.
    homes: HashMap<BString, BString>,
    /// What steps wrote over their own input. Finding that there says nothing against the steps before.
    rewritten: HashSet<(BString, Blob)>,
}

/// `start` is the file that was asked about, and the output of the first step that it is.
pub fn check(
    catalogue: &mut Catalogue,
    graph: &Graph,
    start: Option<(&Item, &Item)>,
    lineage: &mut Lineage,
) -> Result<()> {
    let mut disk = Disk { catalogue, homes: homes(graph, start), rewritten: rewritten(graph) };
    let places = graph.places();
    // What each step handed on.
    let mut used: Vec<Vec<&Item>> = vec![Vec::new(); graph.0.len()];
    used[0].extend(start.map(|(_, made)| made));
    for (producer, made) in graph.0.iter().flat_map(|vertex| &vertex.inputs).filter_map(|(_, made)| made.as_ref()) {
        used[places[&producer.id]].push(made);
    }
    for (place, vertex) in graph.0.iter().enumerate().rev() {
        let Vertex { node, inputs, .. } = vertex;
        let mut reasons = Vec::new();
        for ((item, made), input) in inputs.iter().zip(&mut lineage.steps[place].inputs) {
            let (state, remaker) = match made {
                // The name of a redirected file is known from the step that wrote it.
                Some((producer, output)) if item.via == Via::Redirect => disk.state(producer, output)?,
                // What `--with` put there was never at that path.
                _ if node.kind == Kind::Replay => (State::Unknown, None),
                _ => disk.state(node, item)?,
            };
            (input.state, input.remade_by) = (state, remaker.map(|id| id.to_string()));
            reasons.extend(match (state, remaker) {
                (_, Some(id)) => Some(format!("{} was made anew by {}", item.name, id.short())),
                (State::Changed, _) => Some(format!("{} has changed", item.name)),
                _ => None,
            });
        }
        if !reasons.is_empty()
            && let Some(id) = disk.confirmation(node, &used[place])?
        {
            lineage.steps[place].confirmed_by = Some(id.to_string());
            reasons.clear();
        }
        let mut seen = HashSet::new();
        let stale = vertex.upstream().filter(|it| lineage.steps[places[&it.id]].stale && seen.insert(it.id));
        reasons.extend(stale.map(|it| format!("it depends on {} ({}), which is stale", it.name, it.id.short())));
        let step = &mut lineage.steps[place];
        (step.stale, step.reasons) = (!reasons.is_empty(), reasons);
    }
    lineage.stale = lineage.steps.iter().filter(|step| step.stale).map(|step| step.id.clone()).collect();
    Ok(())
}

impl Disk<'_, '_> {
    /// With the later bundle that made the file anew, if one did.
    fn state(&mut self, node: &Node, item: &Item) -> Result<(State, Option<Digest>)> {
        let Via::File { path: recorded, masked: false, .. } = &item.via else { return Ok((State::Unknown, None)) };
        let place = moved(recorded, &node.project, self.homes.get(&node.project).unwrap_or(&node.project));
        let file = path::as_path(&place);
        if !file.exists() {
            let writer = self.catalogue.last_writer(&place)?.filter(|(writer, made)| {
                writer.flow.started > node.flow.started && !self.is_as_read(recorded, made.blob, item)
            });
            return Ok(writer.map_or((State::Missing, None), |(writer, _)| (State::Remade, Some(writer.id))));
        }
        // Opening a FIFO would wait for a writer.
        if !file.is_file() {
            return Ok((State::Changed, None));
        }
        let Ok(blob) = self.catalogue.staging.blob_of(file) else {
            return Ok((State::Unknown, None));
        };
        if self.is_as_read(recorded, blob, item) {
            return Ok((State::Same, None));
        }
        let now = Item { blob, via: super::via(place.clone(), &file.metadata()?), ..item.clone() };
        let maker = self.catalogue.producer(&Sought::on_disk(&now), &[])?;
        let maker = maker.filter(|(maker, _)| maker.flow.started > node.flow.started);
        Ok(maker.map_or((State::Changed, None), |(maker, _)| (State::Remade, Some(maker.id))))
    }

    fn is_as_read(&self, place: &BString, now: Blob, read: &Item) -> bool {
        now == read.blob || self.rewritten.contains(&(place.clone(), now))
    }

    /// A later run of the same command that read what is on the disk now, and made the same bytes again.
    fn confirmation(&mut self, node: &Node, used: &[&Item]) -> Result<Option<Digest>> {
        let Some(first) = used.first() else { return Ok(None) };
        let later = node.flow.started.saturating_add(1)..=i64::MAX;
        let again = self.catalogue.find(Link::Made(first.blob.digest), later, |other| {
            let is_alike = (&other.args, &other.project) == (&node.args, &node.project)
                && used.iter().all(|item| other.outputs_with(item.blob).any(|made| made.name == item.name));
            other.outputs_with(first.blob).next().filter(|_| is_alike)
        })?;
        let Some((again, _)) = again else { return Ok(None) };
        for item in &again.flow.read {
            if self.state(&again, item)?.0.is_outdated() {
                return Ok(None);
            }
        }
        Ok(Some(again.id))
    }
}

fn rewritten(graph: &Graph) -> HashSet<(BString, Blob)> {
    let nodes = graph.0.iter().map(|vertex| &vertex.node);
    let paths = nodes.flat_map(|node| node.flow.read.iter().filter_map(Item::path).map(move |path| (node, path)));
    paths.filter_map(|(node, path)| Some((path.clone(), node.output_at(path)?.blob))).collect()
}

/// A project may have been copied, moved, or recorded on another machine.
fn homes(graph: &Graph, start: Option<(&Item, &Item)>) -> HashMap<BString, BString> {
    let first = &graph.0[0].node;
    let around_start = start.and_then(|(file, made)| {
        let relative = path::below(made.path()?, &first.project)?;
        file.path()?.strip_suffix(relative.as_bytes())?.strip_suffix(b"/").map(BString::from)
    });
    let here = std::env::current_dir().ok().map(|cwd| path::of(&project_of(&cwd)).to_owned());
    let home = |project: &BString| {
        let holds_an_input = |folder: &&BString| {
            let read = graph.0.iter().filter(|it| it.node.project == *project).flat_map(|it| &it.node.flow.read);
            let mut inside = read.filter_map(Item::path).filter(|file| path::is_within(file, project));
            inside.any(|file| path::as_path(&moved(file, project, folder)).exists())
        };
        let around_start = around_start.as_ref().filter(|_| *project == first.project);
        let here = here.as_ref().filter(|_| !path::as_path(project).exists());
        Some((project.clone(), around_start.into_iter().chain(here).find(holds_an_input)?.clone()))
    };
    let projects: HashSet<_> = graph.0.iter().map(|vertex| &vertex.node.project).collect();
    projects.into_iter().filter_map(home).collect()
}

fn moved(file: &[u8], project: &[u8], home: &[u8]) -> BString {
    path::below(file, project).map_or_else(|| file.into(), |rest| path::join(home, rest))
}
