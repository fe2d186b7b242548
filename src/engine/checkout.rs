//! A bundle's files, written out for people to read and edit.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::Path;

use bstr::{BString, ByteSlice};
use serde::Serialize;

use super::workspace::{Workspace, world_of};
use crate::error::{Context, Error, Result};
use crate::model::{Bundle, Entry, Layer, Node, Tree, World, layer, path};
use crate::run::{remove_tree, unpack};

pub const OUTPUTS_FOLDER: &str = "evarc-outputs";
pub const OUTSIDE_FOLDER: &str = "evarc-outside";

#[derive(Serialize)]
pub struct CheckedOut {
    pub files: usize,
    /// Files that the bundle knows by name and size only, or withholds.
    pub left_out: Vec<String>,
}

pub fn check_target(folder: &Path) -> Result<()> {
    match fs::read_dir(folder).map(|mut names| names.next().is_none()) {
        Ok(true) => Ok(()),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        Ok(false) => {
            Err(Error::new(format!("{} is not empty", folder.display())).with_hint("name a new or empty folder"))
        }
        Err(error) => Err(error).with_context(|| format!("cannot use {}", folder.display())),
    }
}

/// The project as the run found it, with its results beside it. `everything` adds the software.
pub fn checkout(workspace: &Workspace, bundle: &Bundle, folder: &Path, everything: bool) -> Result<CheckedOut> {
    let world = world_of(bundle)?;
    let mut tree = arrange(world, &world.files, b"/", |path, entry| everything || is_data(path, entry, world));
    for (index, run) in bundle.runs.iter().enumerate() {
        let top = if bundle.runs.len() == 1 {
            format!("/{OUTPUTS_FOLDER}")
        } else {
            format!("/{OUTPUTS_FOLDER}/{}", index + 1)
        };
        tree.extend(arrange(world, &run.outputs, top.as_bytes(), |_, entry| !entry.is_dir()));
        for (name, content) in
            [("stdout", run.stdout), ("stderr", run.stderr)].into_iter().filter(|(_, content)| content.size > 0)
        {
            tree.entry(format!("{top}/{name}").into()).or_insert(Entry::new(Node::File(content), 0o644, run.started));
        }
    }
    write(workspace, tree, folder)
}

/// The project as the run left it.
pub fn write_final_state(workspace: &Workspace, bundle: &Bundle, folder: &Path) -> Result<CheckedOut> {
    let mut world = world_of(bundle)?.clone();
    world.files.retain(|path, _| path::is_within(path, &world.project));
    for (path, entry) in bundle.runs.iter().flat_map(|run| &run.outputs) {
        world.put(path, entry.clone());
    }
    write(workspace, arrange(&world, &world.files, b"/", |_, entry| !entry.is_dir()), folder)
}

fn is_data(path: &[u8], entry: &Entry, world: &World) -> bool {
    !entry.is_dir() && layer::of_file(path, entry, &world.project) == Layer::Instance
}

/// Puts the project at `top`, and what is wanted of the rest in a folder below it.
fn arrange(world: &World, files: &Tree, top: &[u8], wanted_outside: impl Fn(&[u8], &Entry) -> bool) -> Tree {
    let place = |(path, entry): (&BString, &Entry)| {
        let place = match path::below(path, &world.project) {
            Some(rest) if rest.is_empty() => return None,
            Some(rest) => path::join(top, rest),
            None if wanted_outside(path, entry) => {
                path::absolute(&path::join(top, OUTSIDE_FOLDER), path::relative(path))
            }
            None => return None,
        };
        // The user is to read, edit and remove these, whatever the run made of its folders.
        let mode = entry.mode | if entry.is_dir() { 0o700 } else { 0o400 };
        Some((place, Entry { mode, denied: 0, same_as: None, ..entry.clone() }))
    };
    files.iter().filter(|(_, entry)| entry.exists()).filter_map(place).collect()
}

fn write(workspace: &Workspace, tree: Tree, folder: &Path) -> Result<CheckedOut> {
    check_target(folder)?;
    let is_whole =
        |entry: &Entry| matches!(entry.node, Node::File(_) | Node::Dir | Node::Link(_) | Node::Fifo | Node::Outline(0));
    let (entries, left_out): (BTreeMap<_, _>, BTreeMap<_, _>) =
        tree.iter().map(|(path, entry)| (path.as_bstr(), entry)).partition(|(_, entry)| is_whole(entry));
    workspace.watcher.step("writing the files");
    let existed = folder.exists();
    let written = fs::create_dir_all(folder).and_then(|()| File::open(folder)).map_err(Error::from);
    if let Err(error) = written.and_then(|target| unpack(target.as_fd(), &entries, &workspace.staging)) {
        if !existed {
            let _ = remove_tree(folder);
        }
        return Err(error.during(format!("cannot fill {}", folder.display())));
    }
    Ok(CheckedOut {
        files: entries.values().filter(|entry| !entry.is_dir()).count(),
        left_out: left_out.keys().map(|path| path::text(path::relative(path))).collect(),
    })
}
