//! The content that a bundle read and made. Lineage joins bundles by it, and the provenance formats list it.

use std::collections::HashSet;

use bstr::{BString, ByteSlice};

use super::{Blob, Bundle, Digest, Entry, Layer, Node, StreamKind, World, layer, path};

/// Tools keep their own state there. It passes from one run to the next, and is no result of either.
const CACHES: &[&str] = &["__pycache__", ".git", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"];

#[derive(Clone, Debug, Default)]
pub struct Flow {
    /// The project's data and code, data and programs from elsewhere, and input streams. Never installed software.
    pub read: Vec<Item>,
    pub made: Vec<Item>,
    /// Of what it made, the content that it had only to copy.
    pub copied: HashSet<Digest>,
    /// When its first run began, in nanoseconds since 1970.
    pub started: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// A path in portable form, or a stream such as `stdin` or `stdout(gzip, novel)`.
    pub name: String,
    pub blob: Blob,
    pub via: Via,
    pub layer: Layer,
    /// For what was made: an index into the bundle's runs.
    pub run: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Via {
    File {
        path: BString,
        mtime: i64,
        mode: u32,
        /// The content has marks in place of secrets, so the file itself has another digest.
        masked: bool,
    },
    /// `< file`. The file's name is not known.
    Redirect,
    Stream,
}

impl Item {
    pub fn path(&self) -> Option<&BString> {
        if let Via::File { path, .. } = &self.via { Some(path) } else { None }
    }

    pub fn mtime(&self) -> Option<i64> {
        if let Via::File { mtime, .. } = self.via { Some(mtime) } else { None }
    }

    /// `None` for what has no content, and for software and settings.
    fn of_file(file: &BString, entry: &Entry, project: &[u8], run: Option<usize>) -> Option<Self> {
        let (Node::File(blob), name) = (entry.node.clone(), path::portable(file, project)) else { return None };
        let layer = layer::of_file(file, entry, project);
        // A program that was built beside the project is of the support layer, and still someone's result.
        let shared = path::ancestors(file).find(|dir| path::is_within(project, dir)).map_or(0, |dir| dir.len() - 1);
        let is_foreign =
            entry.package.is_some() || layer::is_software(file, project) || file[shared..].contains_str("/.");
        if layer == Layer::Support && is_foreign || path::has_component(name, CACHES) {
            return None;
        }
        let via = Via::File { path: file.clone(), mtime: entry.mtime, mode: entry.mode, masked: entry.masked };
        Some(Self { name: path::text(name), blob, via, layer, run })
    }
}

impl Bundle {
    pub fn flow(&self) -> Flow {
        let started = self.runs.iter().map(|run| run.started).min().unwrap_or(self.created);
        let Some(world) = &self.world else { return Flow { started, ..Flow::default() } };
        let mut made = Vec::new();
        for (index, run) in self.runs.iter().enumerate() {
            let files = run.outputs.iter();
            made.extend(files.filter_map(|(file, entry)| Item::of_file(file, entry, &world.project, Some(index))));
            let streams = [("stdout", run.stdout), ("stderr", run.stderr)];
            made.extend(streams.into_iter().filter(|(_, blob)| blob.size > 0).map(|(name, blob)| Item {
                name: self.outcome_name(name, run.cell),
                blob,
                via: Via::Stream,
                layer: Layer::Instance,
                run: Some(index),
            }));
        }
        // The world of a matrix is as `prepare` left it.
        let was_prepared = |file: &BString, entry: &Entry| {
            self.prepare_run().and_then(|run| run.outputs.get(file)).is_some_and(|made| made.node == entry.node)
        };
        let files = || world.files.iter().filter(|(file, entry)| !was_prepared(file, entry));
        let mut read: Vec<_> =
            files().filter_map(|(file, entry)| Item::of_file(file, entry, &world.project, None)).collect();
        read.extend(input_streams(world));
        let given = files().filter_map(|(_, entry)| entry.content()).chain(read.iter().map(|item| item.blob));
        let given: HashSet<_> = given.map(|blob| blob.digest).collect();
        let copied = made.iter().map(|item| item.blob.digest).filter(|digest| given.contains(digest)).collect();
        Flow { read, made, copied, started }
    }
}

fn input_streams(world: &World) -> impl Iterator<Item = Item> {
    world.process.streams.iter().filter_map(|stream| {
        let blob = stream.input.filter(|blob| blob.size > 0)?;
        let via = if matches!(stream.kind, StreamKind::File { .. }) { Via::Redirect } else { Via::Stream };
        Some(Item { name: stream.name(), blob, via, layer: Layer::Instance, run: None })
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Node, example};

    #[test]
    fn software_settings_and_caches_are_no_part_of_a_flow() {
        let files =
            ["/p/in.csv", "/p/run.py", "/q/bin/solver", "/usr/bin/sh", "/h/.cache/fonts", "/p/__pycache__/a.pyc"];
        let mut bundle = example::bundle("step", files.map(|file| (file, Blob::of(file))));
        example::world(&mut bundle).project = "/p".into();
        for (file, content) in [("/p/new", "fresh"), ("/p/shell", "/usr/bin/sh")] {
            example::insert(&mut bundle.runs[0].outputs, file, Node::File(Blob::of(content)));
        }
        let flow = bundle.flow();
        let names = |items: &[Item]| items.iter().map(|item| item.name.clone()).collect::<Vec<_>>();
        assert_eq!(names(&flow.read), ["in.csv", "run.py", "/q/bin/solver"]);
        assert_eq!(names(&flow.made), ["new", "shell"]);
        assert_eq!(flow.copied, HashSet::from([Digest::of("/usr/bin/sh")]));
    }
}
