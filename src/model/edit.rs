//! Changes to a world: the edits that commands ask for, and the steps that keep its tree whole.

use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use super::hybrid::Swap;
use super::{Entry, Listed, Node, World, path};

/// One change to a world. A reviewer's flags, a hybrid and a perturbation are each a list of these.
#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// From another bundle.
    Take(Swap),
    /// A variable from the user, whose value may be a secret.
    Give(BString, BString),
    /// A variable of evarc's own choice.
    Set(BString, String),
    Unset(BString),
    /// Makes the environment larger by so many bytes, which moves the stack.
    Pad(usize),
    /// A local file or folder, in the place that `name` has in the world.
    Supply {
        name: PathBuf,
        local: PathBuf,
    },
    /// The listing of this folder.
    Reverse(BString),
    Sort(BString),
    Cpus(usize),
    /// Another command line.
    Command(Vec<BString>),
    /// Hides the instruction sets above a level.
    Instructions(usize),
    /// Switches address randomisation off.
    FixAddresses,
    /// Serves the recorded chance.
    HoldChance,
}

impl Edit {
    pub fn swap(&self) -> Option<&Swap> {
        if let Self::Take(swap) = self { Some(swap) } else { None }
    }
}

impl World {
    /// Follows the links that this world knows of. `None` in a loop.
    pub fn resolve(&self, path: &[u8]) -> Option<BString> {
        path::resolve(path, |place| match &self.files.get(place.as_bstr())?.node {
            Node::Link(target) => Some(target.clone()),
            _ => None,
        })
    }

    /// Sets what is at `path`. Folders are made above it, and a listing gains its name at the end.
    pub fn put(&mut self, path: &[u8], entry: Entry) {
        if let (Some(parent), Some(kind)) = (path::parent(path), entry.node.listed_kind()) {
            if !self.files.get(parent).is_some_and(Entry::is_dir) {
                self.put(parent, Entry::new(Node::Dir, 0o755, entry.mtime));
            }
            if let Some(order) = self.files.get_mut(parent).and_then(|parent| parent.order.as_mut())
                && !order.iter().any(|listed| listed.0 == path::name(path))
            {
                order.push(Listed(path::name(path).into(), kind));
            }
        }
        if !entry.is_dir() {
            let below: Vec<_> = path::range_below(&self.files, path).map(|(below, _)| below.clone()).collect();
            below.iter().for_each(|below| drop(self.files.remove(below)));
        }
        self.files.insert(path.into(), entry);
    }

    /// Forgets hard links whose other end has been replaced or removed.
    pub fn mend_hard_links(&mut self) {
        let is_broken = |entry: &Entry| {
            let is_file = |entry: &Entry| matches!(entry.node, Node::File(_) | Node::Sparse(_) | Node::Outline(_));
            entry.same_as.as_ref().is_some_and(|first| {
                let alike = |first: &Entry| is_file(first) && (first.mode, first.mtime) == (entry.mode, entry.mtime);
                !is_file(entry) || !self.files.get(first).is_some_and(alike)
            })
        };
        let broken: Vec<_> =
            self.files.iter().filter(|(_, entry)| is_broken(entry)).map(|(path, _)| path.clone()).collect();
        broken.into_iter().for_each(|path| drop(self.files.entry(path).and_modify(|entry| entry.same_as = None)));
    }
}
