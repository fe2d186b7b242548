//! Keeps a repository's history out of a bundle, and lets `git describe` and `git status` replay without it.

mod index;
mod pack;
mod stand_in;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use bstr::{BStr, BString, ByteSlice};
use regex::bytes::Regex;

pub use self::index::trust_indexes;
pub use self::stand_in::{Repository, rewrite_stand_ins};
#[cfg(any(test, fuzzing))]
pub use self::{index::entries as index_entries, pack::read as read_pack};
use super::{Secrets, pattern};
use crate::error::Result;
use crate::model::{Entry, Node, Tree, World, path};
use crate::store::Staging;

/// The folder of objects that this file belongs to, if it is a pack, a loose object or an index of them.
fn store_of(file: &[u8]) -> Option<&BStr> {
    static OBJECT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"/objects/(?:[0-9a-f]{2}/(?:[0-9a-f]{38}|[0-9a-f]{62})|pack/(?:pack-|multi-pack-)[\w.-]+|info/commit-graphs?(?:/[\w.-]+)?)$",
        )
    });
    file.contains_str("/objects/")
        .then(|| OBJECT.find(file))?
        .map(|found| file[..found.start() + "/objects".len()].as_bstr())
}

/// Whether git looks for an object at this path, once no pack has it.
pub fn is_loose_object(file: &[u8]) -> bool {
    store_of(file).is_some() && path::parent(file).is_some_and(|dir| path::name(dir).len() == 2)
}

/// Git lists such a folder to see how short an id may be.
pub fn is_folder_of_loose_objects(file: &[u8]) -> bool {
    is_loose_object(&path::join(file, "0".repeat(38)))
}

/// Whether a run that wrote this file added to the history of a work tree.
pub fn is_history(file: &[u8]) -> bool {
    file.split_once_str("/.git/").is_some_and(|(_, rest)| store_of(file).is_some() || is_log(rest) || is_leftover(rest))
}

fn is_log(in_git_dir: &[u8]) -> bool {
    path::has_component(in_git_dir, &["logs"])
        && in_git_dir.find("logs/") < in_git_dir.find("refs/").or(Some(usize::MAX))
}

/// Old messages, patches and versions of large files.
fn is_leftover(in_git_dir: &[u8]) -> bool {
    let name = path::name(in_git_dir);
    let is_of_rebase = in_git_dir.contains_str("rebase-")
        && (name == "patch" || name == "message" || name.len() == 4 && name.iter().all(u8::is_ascii_digit));
    is_of_rebase
        || name.ends_with(b"MSG")
        || in_git_dir.contains_str("lfs/objects/")
        || path::has_component(in_git_dir, &["rr-cache", "lost-found"])
}

impl Secrets {
    /// Returns the repositories whose objects were taken out. A bare one that serves no work tree is data, and stays.
    pub(super) fn remove_history(&self, world: &mut World, staging: &Staging) -> Result<Vec<Repository>> {
        let is_to_go = |file: &BString, entry: &Entry| {
            entry.exists() && !pack::is_stand_in(file) && !self.stays_as_it_is(file, entry.content())
        };
        let read = world.files.iter().filter(|(file, entry)| entry.content().is_some() && is_to_go(file, entry));
        // A repository that borrows its objects needs a stand-in of its own.
        let git_dir = |file: &BString| match file.strip_suffix(b"/objects/info/alternates") {
            Some(borrower) => Some(borrower.into()),
            None => path::parent(store_of(file)?).map(BString::from),
        };
        let mut git_dirs: BTreeSet<BString> = read.filter_map(|(file, _)| git_dir(file)).collect();
        git_dirs.retain(|dir| !is_bare(dir, &world.files, staging));
        let mut repositories = Vec::new();
        for dir in &git_dirs {
            remove_objects(&path::join(dir, "objects"), &mut world.files, is_to_go);
            let only_lends = ["HEAD", "config"].iter().all(|name| !world.files.contains_key(&path::join(dir, name)));
            if !only_lends {
                repositories.push(Repository::of(dir, world, staging)?);
            }
        }
        for (file, entry) in &mut world.files {
            let in_git_dir = file.split_once_str("/.git/").map(|(_, rest)| rest);
            let in_git_dir =
                in_git_dir.or_else(|| git_dirs.iter().find_map(|dir| Some(path::below(file, dir)?.as_bytes())));
            let (Some(rest), Some(content)) = (in_git_dir, entry.content()) else { continue };
            if is_leftover(rest) && is_to_go(file, entry) {
                (entry.node, entry.digest_only) = (Node::Outline(content.size), None);
            } else if is_log(rest) && is_to_go(file, entry) {
                entry.node = Node::File(staging.put_bytes(&bare_log(&staging.read(content)?))?);
            }
        }
        world.mend_hard_links();
        Ok(repositories)
    }
}

fn is_bare(git_dir: &[u8], files: &Tree, staging: &Staging) -> bool {
    let config = files.get(&path::join(git_dir, "config")).and_then(Entry::held_content);
    config.and_then(|config| staging.read(config).ok()).is_some_and(|config| config.contains_str("bare = true"))
        && !path::range_below(files, &path::join(git_dir, "worktrees")).any(|(_, entry)| entry.content().is_some())
}

/// Nothing is left that says an object is absent, so a replay that wants one is known to lack it.
fn remove_objects(store: &BString, files: &mut Tree, is_to_go: impl Fn(&BString, &Entry) -> bool) {
    let below: Vec<_> = path::range_below(files, store).map(|(file, _)| file.clone()).collect();
    for file in below {
        let is_info = path::parent(&file).is_some_and(|dir| path::name(dir) == "info");
        let entry = files.entry(file.clone()).or_insert_with(Entry::absent);
        if entry.is_dir() {
            entry.order = None;
        } else if is_info && is_to_go(&file, entry) {
            *entry = Entry::absent();
        } else if is_to_go(&file, entry)
            || is_loose_object(&file) && !entry.exists()
            || is_folder_of_loose_objects(&file)
        {
            files.remove(&file);
        }
    }
    files.entry(store.clone()).and_modify(|entry| entry.order = None);
}

/// A reflog without its people and subjects. `git status` reads from it where a detached HEAD came from.
fn bare_log(log: &[u8]) -> Vec<u8> {
    let line = |line: &[u8]| {
        let (head, message) = line.split_once_str("\t").unwrap_or((line, b""));
        let ids = bstr::join(" ", head.fields().take(2));
        let time = head.rsplit_str(">").next().unwrap_or_default();
        let message = if message.starts_with(b"checkout: moving from ") { message } else { b"" };
        [&ids, &b" withheld <>"[..], time, b"\t", message, b"\n"].concat()
    };
    log.lines().flat_map(line).collect()
}
