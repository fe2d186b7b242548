//! What must hold of every bundle, so that code which lays its files out can trust its paths.

use std::collections::{HashMap, HashSet};

use bstr::{BStr, BString};

use super::http::Traffic;
use super::{Blob, Bundle, Entry, Kind, Node, Process, Tree, World, path};
use crate::error::{Error, Result};

const MAX_PATH_BYTES: usize = 64 << 10;
const MAX_PATH_DEPTH: usize = 2048;
const MAX_OBJECT: u64 = 1 << 50;

impl Bundle {
    /// Every object of a full copy of the bundle, once: inputs in path order, then the results of each run.
    pub fn blobs(&self) -> Vec<Blob> {
        let mut seen = HashSet::new();
        let all = self.input_files().filter_map(Entry::held_content).chain(self.downloads());
        let all = all.chain(self.streams_and_results());
        all.filter(|blob| seen.insert(*blob)).collect()
    }

    pub fn input_files(&self) -> impl Iterator<Item = &Entry> {
        self.world.iter().flat_map(|world| world.files.values())
    }

    /// The bodies of HTTP replies.
    pub fn downloads(&self) -> impl Iterator<Item = Blob> {
        self.traffic().into_iter().flat_map(Traffic::downloads).map(|(_, body)| body)
    }

    pub(super) fn streams_and_results(&self) -> impl Iterator<Item = Blob> {
        let streams = self.world.iter().flat_map(|world| &world.process.streams).filter_map(|stream| stream.input);
        streams.chain(self.traffic().into_iter().flat_map(Traffic::other_blobs)).chain(self.runs.iter().flat_map(
            |run| [run.stdout, run.stderr].into_iter().chain(run.outputs.values().filter_map(Entry::content)),
        ))
    }

    pub(super) fn validate(&self) -> Result<()> {
        self.world.iter().try_for_each(check_world)?;
        self.runs.iter().try_for_each(|run| check_tree(&run.outputs, Shape::Changes))?;
        if let Some(judgement) = &self.judgement {
            let is_replay = self.kind == Kind::Replay && !self.parents.is_empty();
            if let Some(fault) = if is_replay { judgement.fault() } else { Some("only a replay can have one") } {
                return Err(Error::new(format!("the judgement is not valid: {fault}")));
            }
        }
        let mut sizes = HashMap::new();
        let inputs = self.input_files().filter_map(Entry::content).chain(self.downloads());
        for Blob { digest, size } in inputs.chain(self.streams_and_results()) {
            if size > MAX_OBJECT {
                return Err(Error::new(format!("object {} is too large: {size} bytes", digest.short())));
            }
            if let Some(other) = sizes.insert(digest, size).filter(|other| *other != size) {
                return Err(Error::new(format!("object {} has two sizes, {other} and {size}", digest.short())));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// Holds the parent of everything that exists.
    Rooted,
    /// Holds only what a run changed.
    Changes,
}

fn check_world(world: &World) -> Result<()> {
    check_path(&world.project)?;
    check_process(&world.process)?;
    if let Some(fault) = world.chance.entropy.as_ref().and_then(|entropy| entropy.fault()) {
        return Err(Error::new(format!("the entropy is not valid: {fault}")));
    }
    if let Some(fault) = world.http.as_ref().and_then(Traffic::fault) {
        return Err(Error::new(format!("the HTTP exchanges are not valid: {fault}")));
    }
    check_tree(&world.files, Shape::Rooted)
}

fn check_process(process: &Process) -> Result<()> {
    check_path(&process.cwd)?;
    let variables = process.env.iter().flat_map(|variable| [&variable.0, &variable.1]);
    let fault = if process.args.iter().chain(variables).chain([&process.hostname]).any(|text| text.contains(&0)) {
        "an argument, a variable or the host name holds a NUL byte"
    } else if process.umask > 0o777 {
        "the umask is out of range"
    } else if !process.streams.is_sorted_by(|a, b| a.fd < b.fd) || process.streams.iter().any(|stream| stream.fd < 0) {
        "the descriptors are negative, repeated or out of order"
    } else {
        return Ok(());
    };
    Err(Error::new(fault))
}

fn check_path(path: &BString) -> Result<()> {
    if path.len() > MAX_PATH_BYTES || memchr::memchr_iter(b'/', path).count() > MAX_PATH_DEPTH {
        let start = BStr::new(&path[..80]);
        return Err(Error::new(format!(
            "the path that begins {start:?} is longer than {MAX_PATH_BYTES} bytes or deeper than {MAX_PATH_DEPTH} folders"
        )));
    }
    if !path::is_normal(path) {
        return Err(Error::new(format!("the path {path:?} climbs out with `..`, or is not plain and absolute")));
    }
    Ok(())
}

fn check_tree(tree: &Tree, shape: Shape) -> Result<()> {
    for (path, entry) in tree {
        check_path(path)?;
        if let Some(fault) = fault_of_entry(tree, path, entry).or_else(|| fault_of_place(tree, path, entry, shape)) {
            return Err(Error::new(format!("the path {path:?} {fault}")));
        }
    }
    Ok(())
}

/// No file system holds a larger file.
const MAX_SPARSE: u64 = i64::MAX as u64;

fn fault_of_entry(tree: &Tree, path: &BString, entry: &Entry) -> Option<String> {
    let is_file =
        |entry: &Entry| matches!(entry.node, Node::File(_) | Node::Sparse(_) | Node::Outline(_) | Node::Withheld);
    if let Some(odd) = entry.order.iter().flatten().find(|listed| !path::is_name(&listed.0)) {
        return Some(format!("lists {:?}, which is not a plain name", odd.0));
    }
    if let Some(other) = &entry.same_as
        && (other == path || !is_file(entry) || !tree.get(other).is_some_and(is_file))
    {
        return Some(format!("is a hard link to {other:?}, but they are not two files of the bundle"));
    }
    match &entry.node {
        _ if entry.mode > 0o7777 || entry.denied > 0o7 => Some("has a mode that is out of range".into()),
        Node::Link(target) if target.is_empty() || target.contains(&0) => {
            Some("is a link without a valid target".into())
        }
        Node::Sparse(sparse) if sparse.size() > MAX_SPARSE || entry.digest_only.is_some() => {
            Some(format!("is not a valid sparse file of {} bytes", sparse.size()))
        }
        Node::Outline(size) if *size > MAX_OBJECT => Some(format!("is too large: {size} bytes")),
        _ => None,
    }
}

/// The nearest known ancestor is enough to look at, since that one is checked in its turn.
fn fault_of_place(tree: &Tree, path: &BString, entry: &Entry, shape: Shape) -> Option<String> {
    let Some(parent) = path::parent(path) else {
        return (!entry.is_dir()).then(|| "is not a folder".into());
    };
    if shape == Shape::Changes && !entry.exists() {
        return None;
    }
    let nearest = path::ancestors(path).find_map(|dir| tree.get_key_value(dir));
    match nearest.map(|(dir, above)| (dir, &above.node)) {
        Some((dir, Node::Link(_))) => Some(format!("passes through the symbolic link {dir:?}")),
        Some((_, Node::Absent | Node::Dir)) | None if !entry.exists() => None,
        Some((dir, node)) if *node != Node::Dir => Some(format!("lies below {dir:?}, which is not a folder")),
        Some((dir, _)) if dir == parent => None,
        _ => (shape == Shape::Rooted).then(|| "has no parent folder in the bundle".into()),
    }
}
