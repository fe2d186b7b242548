//! Decides which bundle made a piece of content.
//!
//! Of several that made the same content, the first of these counts:
//!
//! 1. the last that wrote it to that very path before it was read;
//! 2. the one that was running when the file was last written, or at the other end of the pipe;
//! 3. the last that made it before it was read, and did not just copy it;
//! 4. a later one that made it under the same name, but not from what the reader made;
//! 5. a replay.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::rc::Rc;

use bstr::{BString, ByteSlice};

use crate::error::Result;
use crate::model::flow::{Flow, Item, Via};
use crate::model::{Blob, Digest, Exit, Kind, Layer, Origin};
use crate::session::Workspace;
use crate::store::{Found, Link, Staging};
use crate::text::some_of;

/// Of the bundles with one link, how many are tried.
const LEADS: u32 = 4;
/// File times come from a clock that lags by up to a tick.
const CLOCK_TICK: i64 = 10_000_000;
/// One word of at most this many bytes, such as `0` or `done`, is written by unrelated programs.
const COMMONPLACE: u64 = 8;
const EVER: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// What lineage needs of a bundle.
pub struct Node {
    pub id: Digest,
    pub name: String,
    pub kind: Kind,
    pub created: i64,
    pub parents: Vec<Digest>,
    pub project: BString,
    pub args: Vec<BString>,
    pub exit: Option<Exit>,
    pub flow: Flow,
    /// The file that its measurements were imported from.
    origin: Option<Origin>,
    /// Indexes into `flow.made`.
    by_content: HashMap<Blob, Vec<usize>>,
    by_path: HashMap<BString, usize>,
}

/// A bundle, and the output of it that is meant.
pub type Made = (Rc<Node>, Item);

/// Whether this output of this bundle may be what was read.
type Fits<'a> = &'a dyn Fn(&Node, &Item) -> bool;

pub struct Sought<'a> {
    pub item: &'a Item,
    /// `None` for a file that lies on the disk now.
    pub reader: Option<&'a Node>,
}

/// The store's bundles, each loaded once.
pub struct Catalogue<'a> {
    pub staging: &'a Staging,
    nodes: HashMap<Digest, Option<Rc<Node>>>,
    pub notes: Vec<String>,
}

impl Node {
    fn of(Found { id, bundle }: &Found) -> Self {
        let (flow, world) = (bundle.flow(), bundle.world.as_ref());
        let (mut by_content, mut by_path) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (index, item) in flow.made.iter().enumerate() {
            by_content.entry(item.blob).or_default().push(index);
            by_path.extend(item.path().map(|path| (path.clone(), index)));
        }
        Self {
            id: *id,
            name: bundle.name.clone(),
            kind: bundle.kind,
            created: bundle.created,
            parents: bundle.parents.clone(),
            project: world.map(|world| world.project.clone()).unwrap_or_default(),
            args: world.map(|world| world.process.args.clone()).unwrap_or_default(),
            exit: bundle.telling_run().map(|run| run.exit),
            flow,
            origin: bundle.evaluation.as_ref().and_then(|it| it.origin.clone()),
            by_content,
            by_path,
        }
    }

    pub fn outputs_with(&self, blob: Blob) -> impl Iterator<Item = &Item> {
        self.by_content.get(&blob).into_iter().flatten().map(|index| &self.flow.made[*index])
    }

    pub fn output_at(&self, path: &BString) -> Option<&Item> {
        self.by_path.get(path).map(|index| &self.flow.made[*index])
    }

    fn has_read_from(&self, other: &Node) -> bool {
        self.flow.read.iter().any(|item| item.blob.size > 0 && other.by_content.contains_key(&item.blob))
    }
}

impl<'a> Sought<'a> {
    pub fn on_disk(item: &'a Item) -> Self {
        Self { item, reader: None }
    }
}

impl<'a> Catalogue<'a> {
    pub fn open(workspace: &'a Workspace) -> Result<Self> {
        workspace.watcher.step("searching the store");
        let unreadable: Vec<_> = workspace.staging.complete_links()?.iter().map(Digest::short).collect();
        let note = format!("damaged bundles were not searched: {}; `evarc verify` tells more", some_of(&unreadable, 4));
        let notes = if unreadable.is_empty() { Vec::new() } else { vec![note] };
        Ok(Self { staging: &workspace.staging, nodes: HashMap::new(), notes })
    }

    pub fn add(&mut self, found: &Found) -> Rc<Node> {
        let node = Rc::new(Node::of(found));
        self.nodes.insert(found.id, Some(node.clone()));
        node
    }

    pub fn node(&mut self, id: Digest) -> Option<Rc<Node>> {
        let load = || match self.staging.kept(id) {
            Ok(found) => found.map(|found| Rc::new(Node::of(&found))),
            Err(error) => {
                self.notes.push(error.to_string());
                None
            }
        };
        self.nodes.entry(id).or_insert_with(load).clone()
    }

    /// The latest bundle with this link in which `pick` finds an output.
    pub fn find(
        &mut self,
        link: Link,
        started: RangeInclusive<i64>,
        pick: impl Fn(&Node) -> Option<&Item>,
    ) -> Result<Option<Made>> {
        let mut nodes = self.staging.linked(link, started, LEADS)?.into_iter().filter_map(|id| self.node(id));
        Ok(nodes.find_map(|node| pick(&node).cloned().map(|item| (node.clone(), item))))
    }

    pub fn last_writer(&mut self, path: &BString) -> Result<Option<Made>> {
        self.find(Link::Wrote(path), EVER, |node| node.output_at(path))
    }

    /// The file of imported results as an input, if a bundle made it. Only that bundle knows its size and its folder.
    pub fn imported_by(&mut self, reader: &Node, downstream: &[Rc<Node>]) -> Result<Option<(Item, Option<Made>)>> {
        let Some(Origin { file, content: Some(digest), .. }) = &reader.origin else { return Ok(None) };
        for link in [Link::Made(*digest), Link::Copied(*digest), Link::Replayed(*digest)] {
            let made = self.find(link, i64::MIN..=reader.created, |node| {
                let output = node.flow.made.iter().find(|made| made.blob.digest == *digest);
                output.filter(|_| downstream.iter().all(|later| later.id != node.id))
            })?;
            if let Some(blob) = made.as_ref().map(|(_, output)| output.blob) {
                let item = Item { name: file.clone(), blob, via: Via::Redirect, layer: Layer::Instance, run: None };
                return Ok(Some((item, made)));
            }
        }
        Ok(None)
    }

    /// Tries the strongest evidence first. None of `downstream` is chosen, so there is never a cycle.
    pub fn producer(&mut self, &Sought { item, reader }: &Sought, downstream: &[Rc<Node>]) -> Result<Option<Made>> {
        let (staging, Blob { digest, size }) = (self.staging, item.blob);
        // Both ends of a pipe run at once, and either may begin first.
        let is_piped = item.via == Via::Stream;
        let read_at = reader.map_or(i64::MAX, |reader| if is_piped { reader.created } else { reader.flow.started });
        let written_at = item.mtime().unwrap_or(read_at);
        let mut search = |link, started, fits: Fits| {
            self.find(link, started, |node| {
                let is_downstream = downstream.iter().any(|it| it.id == node.id);
                let fitting = node.outputs_with(item.blob).filter(|made| !is_downstream && fits(node, made));
                fitting.min_by_key(|made| made.name != item.name)
            })
        };

        // It wrote this content to this very path.
        if let Some(path) = item.path()
            && let Some(made) = search(Link::Wrote(path), i64::MIN..=read_at, &|_, made| {
                made.path() == Some(path) && (size > 0 || made.mtime() == item.mtime())
            })?
        {
            return Ok(Some(made));
        }
        // It was running when the content was written. That follows `mv`, `>` and `|`.
        let was_writing = |node: &Node, made: &Item| match (item.mtime(), made.mtime()) {
            (Some(written), Some(made)) => written == made,
            (Some(written), None) => written <= node.created,
            (None, None) => is_piped && reader.is_some_and(|reader| reader.flow.started <= node.created),
            (None, Some(_)) => false,
        };
        let is_no_mere_reader = |node: &Node| {
            !node.flow.read.iter().any(|it| it.blob == item.blob && it.name == item.name && it.path().is_some())
        };
        let until = written_at.saturating_add(CLOCK_TICK).min(read_at);
        for link in [Link::Made(digest), Link::Copied(digest)] {
            if let Some(made) =
                search(link, i64::MIN..=until, &|node, made| was_writing(node, made) && is_no_mere_reader(node))?
            {
                return Ok(Some(made));
            }
        }
        // The content alone says so.
        let is_commonplace = size <= COMMONPLACE && staging.read(item.blob).is_ok_and(|it| it.fields().count() <= 1);
        let is_telling = |node: &Node, made: &Item| {
            let is_beside = item.via == Via::Redirect && reader.is_some_and(|reader| reader.project == node.project);
            !is_commonplace || is_beside || made.name == item.name
        };
        let is_later_stand_in = |node: &Node, made: &Item| {
            made.name == item.name && !downstream.iter().any(|step| node.has_read_from(step))
        };
        let by_content: [(_, _, Fits); 4] = [
            (Link::Made(digest), i64::MIN..=read_at, &is_telling),
            (Link::Made(digest), read_at..=i64::MAX, &is_later_stand_in),
            (Link::Copied(digest), i64::MIN..=read_at, &|node, made| made.name == item.name && is_no_mere_reader(node)),
            (Link::Replayed(digest), i64::MIN..=read_at, &|node, made| {
                is_telling(node, made) && !node.flow.copied.contains(&digest)
            }),
        ];
        for (link, started, fits) in by_content {
            if let Some(made) = search(link, started, fits)? {
                return Ok(Some(made));
            }
        }
        Ok(None)
    }
}
