//! A bundle's files, written out for people to read and edit.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::Path;

use bstr::{BString, ByteSlice};
use serde::Serialize;

use super::thin::{self, Whereabouts};
use super::workspace::{Workspace, world_of};
use crate::error::{Context, Error, Result};
use crate::formats::spec;
use crate::linux::process::remove_tree;
use crate::linux::sandbox::unpack;
use crate::model::{Bundle, Entry, Evaluation, Layer, Node, Run, Tree, World, layer, path};

const OUTPUTS_FOLDER: &str = "evarc-outputs";
/// In letters, each of up to four bytes.
const LONGEST_NAME: usize = 60;
const OUTSIDE_FOLDER: &str = "evarc-outside";

#[derive(Serialize)]
pub struct CheckedOut {
    pub files: usize,
    /// The folder that holds the results.
    pub outputs: Option<String>,
    /// Files that the bundle knows by name and size or by digest only, or withholds.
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
pub fn checkout(
    workspace: &Workspace,
    bundle: &Bundle,
    folder: &Path,
    everything: bool,
    with: &Whereabouts,
) -> Result<CheckedOut> {
    let world = world_of(bundle)?;
    let mut tree = arrange(world, &world.files, b"/", |path, entry| everything || is_data(path, entry, world));
    let written: HashSet<_> = tree.values().filter_map(Entry::held_content).collect();
    thin::complete(workspace, world, with, |entry| entry.held_content().is_some_and(|blob| written.contains(&blob)))?;
    let matrix = bundle.evaluation.as_ref().filter(|evaluation| evaluation.is_matrix());
    if let Some(evaluation) = matrix {
        let content =
            workspace.staging.put_bytes(spec::write_spec(&bundle.name, evaluation, &bundle.rules, world).as_bytes())?;
        let place = path::join(b"/", path::below(&world.process.cwd, &world.project).unwrap_or_default());
        let place = path::absolute(&place, spec::FILE_NAME.as_bytes());
        if tree.get(&place).and_then(Entry::content).is_none() {
            tree.insert(place, Entry::new(Node::File(content), 0o644, bundle.created));
        }
    }
    let outputs = unused_place(&tree, b"/", OUTPUTS_FOLDER);
    for run in &bundle.runs {
        let top =
            matrix.map_or(outputs.clone(), |evaluation| unused_place(&tree, &outputs, &folder_of(run, evaluation)));
        tree.extend(arrange(world, &run.outputs, &top, |_, entry| !entry.is_dir()));
        for (name, content) in
            [("stdout", run.stdout), ("stderr", run.stderr)].into_iter().filter(|(_, content)| content.size > 0)
        {
            tree.insert(unused_place(&tree, &top, name), Entry::new(Node::File(content), 0o644, run.started));
        }
    }
    Ok(CheckedOut { outputs: Some(path::text(path::name(&outputs))), ..write(workspace, tree, folder)? })
}

/// Such as `xz-novel-threads=2`.
fn folder_of(run: &Run, evaluation: &Evaluation) -> String {
    let cell = run.cell.and_then(|cell| evaluation.cells.get(cell as usize));
    let name = cell.map_or("prepare".into(), |cell| evaluation.cell_name(cell).replace(", ", "-"));
    let fit =
        name.chars().map(|letter| if letter.is_alphanumeric() || "-=._+".contains(letter) { letter } else { '_' });
    let name: String = fit.take(LONGEST_NAME).collect();
    if name.starts_with(['.', '-']) || name.is_empty() { format!("_{name}") } else { name }
}

/// `name` in `dir`, with a number if the project has that name already, as an earlier checkout does.
fn unused_place(tree: &Tree, dir: &[u8], name: &str) -> BString {
    let (mut place, mut number) = (path::join(dir, name), 1);
    while tree.contains_key(&place) || path::range_below(tree, &place).next().is_some() {
        number += 1;
        place = path::join(dir, format!("{name}-{number}"));
    }
    place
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
    let outside = path::join(top, path::name(&unused_place(files, &world.project, OUTSIDE_FOLDER)));
    let place = |(path, entry): (&BString, &Entry)| {
        let place = match path::below(path, &world.project) {
            Some(rest) if rest.is_empty() => return None,
            Some(rest) => path::join(top, rest),
            None if wanted_outside(path, entry) => path::absolute(&outside, path::relative(path)),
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
    let is_whole = |entry: &Entry| {
        matches!(
            entry.node,
            Node::File(_) | Node::Sparse(_) | Node::Dir | Node::Link(_) | Node::Fifo | Node::Outline(0)
        )
    };
    let (entries, left_out): (BTreeMap<_, _>, BTreeMap<_, _>) = tree
        .iter()
        .map(|(path, entry)| (path.as_bstr(), entry))
        .partition(|(_, entry)| is_whole(entry) && entry.digest_only.is_none());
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
        outputs: None,
        files: entries.values().filter(|entry| !entry.is_dir()).count(),
        left_out: left_out.keys().map(|path| path::text(path::relative(path))).collect(),
    })
}
