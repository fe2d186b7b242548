//! Reads a repository through libgit2, which starts no programs.

use bstr::{BString, ByteSlice};
use git2::{Delta, DiffDelta, DiffOptions, ErrorCode, IndexEntryExtendedFlag, Oid, Repository};

use super::{Checkout, GITLINK, Head, Status, lfs};
use crate::error::{Error, Result};
use crate::model::path;
use crate::model::path::as_path;

impl From<git2::Error> for Error {
    fn from(error: git2::Error) -> Self {
        Self::new(error.message())
    }
}

/// Naming both folders skips discovery, with its refusal of other owners.
fn open(checkout: &Checkout) -> Result<Repository> {
    let repository = Repository::open_bare(&checkout.git_dir)?;
    repository.set_workdir(&checkout.work_tree, false)?;
    Ok(repository)
}

/// `None` before the first commit.
fn commit(repository: &Repository) -> Result<Option<git2::Commit<'_>>> {
    match repository.head() {
        Err(error) if error.code() == ErrorCode::UnbornBranch => Ok(None),
        head => Ok(Some(head?.peel_to_commit()?)),
    }
}

pub fn head(checkout: &Checkout) -> Result<Head> {
    let repository = open(checkout)?;
    let reference = repository.find_reference("HEAD")?;
    let branch = reference.symbolic_target_bytes().map(|name| name.strip_prefix(b"refs/heads/").unwrap_or(name));
    let mut config = Vec::new();
    repository.config()?.entries(None)?.for_each(|entry| {
        config.extend(entry.has_value().then(|| (path::text(entry.name_bytes()), path::text(entry.value_bytes()))));
    })?;
    let commit = commit(&repository)?.map(|commit| commit.id().to_string());
    Ok(Head { commit, branch: branch.map(path::text), config })
}

pub fn status(checkout: &Checkout) -> Result<Status> {
    let repository = open(checkout)?;
    let index = repository.index()?;
    let tree = commit(&repository)?.map(|commit| commit.tree()).transpose()?;
    let name = |delta: &DiffDelta| BString::from(delta.new_file().path_bytes().unwrap_or_default());
    let mut status = Status::default();
    let mut outside_sparse_checkout = std::collections::HashSet::new();
    for entry in index.iter() {
        if entry.mode == GITLINK {
            status.submodules.insert(entry.path.as_bstr().into(), entry.id.to_string());
        }
        if IndexEntryExtendedFlag::from_bits_truncate(entry.flags_extended).is_skip_worktree() {
            outside_sparse_checkout.insert(BString::from(entry.path));
        }
    }

    let staged = repository.diff_tree_to_index(tree.as_ref(), Some(&index), None)?;
    status.changed.extend(staged.deltas().map(|delta| name(&delta)));
    let unstaged = repository.diff_index_to_workdir(Some(&index), Some(DiffOptions::new().ignore_submodules(true)))?;
    for delta in unstaged.deltas() {
        let name = name(&delta);
        let is_lfs_content = delta.status() == Delta::Modified
            && delta.old_file().mode() == delta.new_file().mode()
            && small_blob(&repository, delta.old_file().id())
                .is_some_and(|blob| lfs::points_to(blob.content(), &checkout.work_tree.join(as_path(&name))));
        if !is_lfs_content && !outside_sparse_checkout.contains(&name) {
            status.changed.insert(name);
        }
    }
    Ok(status)
}

fn small_blob(repository: &Repository, id: Oid) -> Option<git2::Blob<'_>> {
    let (size, _) = repository.odb().ok()?.read_header(id).ok()?;
    (size <= lfs::MAX_POINTER).then(|| repository.find_blob(id).ok())?
}
