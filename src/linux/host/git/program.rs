//! Reads a repository through the git program, with all that could write or start another switched off.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use bstr::{BString, ByteSlice};

use super::{Checkout, GITLINK, Head, Status, lfs};
use crate::error::{Error, Result};
use crate::linux::host::inquire;
use crate::model::path::{self, as_path};

fn git(checkout: &Checkout) -> Command {
    let mut git = without_work_tree(&checkout.git_dir);
    git.arg("-C").arg(&checkout.work_tree).arg("--work-tree=.");
    git
}

pub fn without_work_tree(git_dir: &Path) -> Command {
    let mut git = Command::new("git");
    // Inside a hook, these describe some other repository or index.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"GIT_")) {
        git.env_remove(name);
    }
    // A partial clone would fetch what it lacks, through a transport of its own choice.
    git.envs([("GIT_OPTIONAL_LOCKS", "0"), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_ALLOW_PROTOCOL", "")]);
    git.arg("--git-dir").arg(git_dir);
    git.args(["--no-pager", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null"]);
    git
}

fn records(git: &mut Command) -> Result<Vec<BString>> {
    Ok(inquire::output(git)?.split_str("\0").filter(|record| !record.is_empty()).map(BString::from).collect())
}

/// Without `--sparse`, which git has from 2.35, it would expand a sparse index and write its trees.
fn indexed(checkout: &Checkout, selection: &str) -> Result<Vec<BString>> {
    records(git(checkout).args(["ls-files", "-z", "--sparse", selection]))
        .or_else(|_| records(git(checkout).args(["ls-files", "-z", selection])))
}

fn config(checkout: &Checkout) -> Result<Vec<(BString, BString)>> {
    let entries = records(git(checkout).args(["config", "--list", "-z"]))?;
    Ok(entries.iter().filter_map(|it| it.split_once_str("\n")).map(|(key, value)| (key.into(), value.into())).collect())
}

pub fn head(checkout: &Checkout) -> Result<Head> {
    let line = |args: &[&str]| inquire::output(git(checkout).args(args)).map(|line| path::text(line.trim_ascii()));
    let reference = line(&["symbolic-ref", "HEAD"]).ok();
    let commit = match line(&["rev-parse", "--verify", "HEAD^{commit}"]) {
        Ok(commit) => Some(commit),
        Err(_) if reference.is_some() && line(&["rev-parse", "--verify", "HEAD"]).is_err() => None,
        Err(error) => return Err(error),
    };
    let branch = reference.map(|name| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned());
    let config = config(checkout)?.iter().map(|(key, value)| (path::text(key), path::text(value))).collect();
    Ok(Head { commit, branch, config })
}

pub fn status(checkout: &Checkout) -> Result<Status> {
    let mut status = Status::default();
    for entry in indexed(checkout, "--stage")? {
        if let Some(rest) = entry.strip_prefix(format!("{GITLINK:o} ").as_bytes())
            && let (Some((commit, _)), Some((_, name))) = (rest.split_once_str(" "), rest.split_once_str("\t"))
        {
            status.submodules.insert(name.into(), path::text(commit));
        }
    }

    let in_lfs: HashSet<_> = indexed(checkout, ":(attr:filter=lfs)")?.into_iter().collect();
    let is_lfs_content = |id: &[u8], name: &[u8]| {
        in_lfs.contains(name.as_bstr())
            && inquire::output(git(checkout).args(["cat-file", "blob"]).arg(OsStr::from_bytes(id)))
                .is_ok_and(|pointer| lfs::points_to(&pointer, &checkout.work_tree.join(as_path(name))))
    };
    // Looking inside a submodule would start git with that one's filters.
    let options = ["--porcelain=v2", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules=dirty"];
    for record in records(without_filters(checkout)?.arg("status").args(options))? {
        let count = if record.starts_with(b"u") { 11 } else { 9 };
        match record.splitn_str(count, " ").collect::<Vec<_>>()[..] {
            [b"1", b".M", _, _, old_mode, mode, _, id, name] if old_mode == mode && is_lfs_content(id, name) => {}
            [b"1" | b"u", .., name] => status.changed.extend([BString::from(name)]),
            _ => {}
        }
    }
    Ok(status)
}

fn without_filters(checkout: &Checkout) -> Result<Command> {
    let mut git = git(checkout);
    for (key, _) in config(checkout)?.iter().filter(|(key, _)| key.starts_with(b"filter.")) {
        if key.contains(&b'=') {
            return Err(Error::new("a filter with `=` in its name cannot be switched off"));
        }
        let filter = key.rsplit_once_str(".").map_or(&key[..], |(filter, _)| filter);
        for setting in [".clean=", ".smudge=", ".process=", ".required=false"] {
            git.arg("-c").arg(OsStr::from_bytes(&[filter, setting.as_bytes()].concat()));
        }
    }
    Ok(git)
}
