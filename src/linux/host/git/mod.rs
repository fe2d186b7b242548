//! The state of the project's git repositories. Nothing in them is written, and no program that
//! they configure is run, so it does not matter who owns them.

mod lfs;
mod library;
mod program;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

pub use self::program::without_work_tree;
use super::inquire;
use crate::error::{Error, Result};
use crate::model::path::as_path;
use crate::model::{Digest, Gap, GapKind, Repository, path};

/// The mode of a submodule in the index.
const GITLINK: u32 = 0o160000;

#[derive(Clone)]
struct Checkout {
    work_tree: PathBuf,
    git_dir: PathBuf,
}

struct Head {
    commit: Option<String>,
    branch: Option<String>,
    /// Keys such as `remote.origin.url`, with their values.
    config: Vec<(String, String)>,
}

#[derive(Default)]
struct Status {
    changed: BTreeSet<BString>,
    /// With the commit that the index wants there.
    submodules: BTreeMap<BString, String>,
}

/// The enclosing work tree, else `cwd`. Like git, it does not look beyond the file system of `cwd`.
pub fn project_of(cwd: &Path) -> PathBuf {
    let device = |dir: &Path| dir.metadata().ok().map(|metadata| metadata.dev());
    let start = device(cwd);
    cwd.ancestors().take_while(|dir| device(dir) == start).find(|dir| is_work_tree(dir)).unwrap_or(cwd).into()
}

/// The project's repository, if it has one, then its initialised submodules at any depth.
pub fn repositories(project: &Path) -> (Vec<Repository>, Vec<Gap>) {
    let (mut found, mut gaps) = (Vec::new(), Vec::new());
    collect(project, &mut found, &mut gaps);
    found.sort_by(|a, b| a.path.cmp(&b.path));
    (found, gaps)
}

fn is_work_tree(dir: &Path) -> bool {
    dir.join(".git/HEAD").symlink_metadata().is_ok() || dir.join(".git").is_file()
}

/// Returns the commit of `work_tree`.
fn collect(work_tree: &Path, found: &mut Vec<Repository>, gaps: &mut Vec<Gap>) -> Option<String> {
    let mut report = |what: &str, error: Error| {
        gaps.push(Gap::new(GapKind::Metadata, format!("{what} of {} unknown: {error}", work_tree.display())));
    };
    let opened = locate(work_tree).transpose()?.and_then(|it| Ok((ask(&it, library::head, program::head)?, it)));
    let (head, checkout) = opened.map_err(|error| report("git state", error)).ok()?;
    let status = ask(&checkout, library::status, program::status);
    let Status { mut changed, submodules } =
        status.map_err(|error| report("uncommitted changes", error)).unwrap_or_default();

    let mut moved = BTreeMap::new();
    for (name, wanted) in submodules {
        let dir = work_tree.join(as_path(&name));
        // A link in its place could lead back here.
        let is_inside = name.split_str("/").all(path::is_name)
            && !dir.ancestors().take_while(|dir| *dir != work_tree).any(Path::is_symlink);
        if is_inside && let Some(commit) = collect(&dir, found, gaps) {
            changed.extend((commit != wanted).then(|| name.clone()));
            moved.insert(name, commit);
        }
    }

    let state = |name: &BString| moved.get(name).cloned().unwrap_or_else(|| outline(&work_tree.join(as_path(name))));
    let parts = changed.iter().flat_map(|name| [name.clone(), state(name).into()]);
    found.push(Repository {
        path: path::of(work_tree).into(),
        remote: remote(&head),
        commit: head.commit.clone(),
        branch: head.branch,
        changes: (!changed.is_empty()).then(|| Digest::of_parts(parts)),
        changed: changed.into_iter().collect(),
    });
    head.commit
}

fn locate(work_tree: &Path) -> Result<Option<Checkout>> {
    let mut git_dir = work_tree.join(".git");
    if let Err(error) = git_dir.join("HEAD").symlink_metadata()
        && error.kind() == std::io::ErrorKind::PermissionDenied
        && git_dir.exists()
    {
        return Err(Error::from(error).during(git_dir.display()));
    }
    if !is_work_tree(work_tree) {
        return Ok(None);
    }
    if git_dir.is_file() {
        let pointer = inquire::read(&git_dir)?.unwrap_or_default();
        let target = pointer.strip_prefix(b"gitdir:").ok_or_else(|| Error::new(".git names no repository"))?;
        git_dir = work_tree.join(as_path(target.trim_ascii()));
    }
    for file in ["HEAD", "config", "index", "packed-refs", "commondir"].map(|name| git_dir.join(name)) {
        if file.exists() && !file.is_file() {
            return Err(Error::new(format!("{} is not a regular file", file.display())));
        }
    }
    Ok(Some(Checkout { work_tree: work_tree.into(), git_dir }))
}

type Reader<T> = fn(&Checkout) -> Result<T>;

/// libgit2 is quick and always there, but lacks SHA-256, reftables, and split and sparse indexes.
fn ask<T: Send + 'static>(checkout: &Checkout, library: Reader<T>, program: Reader<T>) -> Result<T> {
    let shared = checkout.clone();
    let answer = inquire::patiently(move || Ok(library(&shared)))?;
    answer.or_else(|refusal| program(checkout).map_err(|error| Error::new(format!("{refusal}; {error}"))))
}

/// The URL of the branch's remote, else of `origin`, else of the first.
fn remote(head: &Head) -> Option<String> {
    let value = |key: String| head.config.iter().find(|entry| entry.0 == key).map(|entry| &entry.1);
    let url = |name: &str| value(format!("remote.{name}.url"));
    let tracked = head.branch.as_ref().and_then(|branch| url(value(format!("branch.{branch}.remote"))?));
    let first = head.config.iter().find(|(key, _)| key.starts_with("remote.") && key.ends_with(".url"));
    tracked.or_else(|| url("origin")).or(first.map(|entry| &entry.1)).cloned()
}

/// Never the content: a digest of a changed `.env` could be guessed.
fn outline(file: &Path) -> String {
    match file.symlink_metadata() {
        Ok(metadata) if metadata.is_symlink() => format!("link {}", metadata.len()),
        Ok(metadata) if metadata.is_file() && metadata.mode() & 0o100 != 0 => format!("program {}", metadata.len()),
        Ok(metadata) if metadata.is_file() => format!("file {}", metadata.len()),
        Ok(_) => "other".into(),
        Err(_) => "deleted".into(),
    }
}
