//! What was at a path.

use std::collections::BTreeMap;

use bstr::BString;
use serde::{Deserialize, Serialize};

use super::{Blob, Sparse};

/// Entries by absolute path. A path that is not in a tree is unknown, not absent.
pub type Tree = BTreeMap<BString, Entry>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Node {
    File(Blob),
    Sparse(Box<Sparse>),
    /// A file of this size whose content the run did not read.
    Outline(u64),
    /// A file that the run read and that is kept out as a secret.
    Withheld,
    Dir,
    /// A symbolic link to this target.
    Link(BString),
    Fifo,
    Socket,
    Device,
    Absent,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub node: Node,
    /// Permission bits, at most `0o7777`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: u32,
    /// Nanoseconds since 1970. Restored, but no part of a component's digest.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mtime: i64,
    /// The rights (4 read, 2 write, 1 search) that the run asked for here and was refused.
    #[serde(default, skip_serializing_if = "is_default")]
    pub denied: u32,
    /// The owner, as `TYPE/NAME`: a key of the world's packages.
    #[serde(default, skip_serializing_if = "is_default")]
    pub package: Option<String>,
    /// The names that listing this folder returned, in order. An absent folder has them if the run
    /// made it and then listed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: Option<Vec<Listed>>,
    /// Another path in the tree that is a hard link to the same file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub same_as: Option<BString>,
    /// The run renamed this folder, or one above it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved: bool,
    /// The content holds marks in place of secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
    /// No copy of the bundle holds the content: a replay finds it on the machine.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest_only: Option<Need>,
}

/// What a run needs to be able to do with a file that is held by digest only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    Read,
    /// It opened the file for writing, or renamed, linked or removed it.
    Write,
}

/// A name in a listing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed(pub BString, pub ListedKind);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ListedKind {
    File,
    Dir,
    Link,
    Other,
}

impl Node {
    /// Of a file whose content is known.
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::File(content) => Some(content.size),
            Self::Sparse(sparse) => Some(sparse.size()),
            _ => None,
        }
    }

    /// `None` where there is nothing to list.
    pub fn listed_kind(&self) -> Option<ListedKind> {
        match self {
            Self::File(_) | Self::Sparse(_) | Self::Outline(_) | Self::Withheld => Some(ListedKind::File),
            Self::Dir => Some(ListedKind::Dir),
            Self::Link(_) => Some(ListedKind::Link),
            Self::Fifo | Self::Socket | Self::Device => Some(ListedKind::Other),
            Self::Absent => None,
        }
    }
}

impl Entry {
    pub fn new(node: Node, mode: u32, mtime: i64) -> Self {
        Self {
            node,
            mode,
            mtime,
            denied: 0,
            package: None,
            order: None,
            same_as: None,
            moved: false,
            masked: false,
            digest_only: None,
        }
    }

    pub fn absent() -> Self {
        Self::new(Node::Absent, 0, 0)
    }

    /// Of a sparse file, its data.
    pub fn content(&self) -> Option<Blob> {
        match &self.node {
            Node::File(blob) => Some(*blob),
            Node::Sparse(sparse) => Some(sparse.data),
            _ => None,
        }
    }

    /// The content, unless it is held by digest only.
    pub fn held_content(&self) -> Option<Blob> {
        self.content().filter(|_| self.digest_only.is_none())
    }

    pub fn exists(&self) -> bool {
        self.node != Node::Absent
    }

    pub fn is_dir(&self) -> bool {
        self.node == Node::Dir
    }
}

/// Keys with a default value are left out of the encoding.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A time of `stat` as an entry has it.
pub fn nanoseconds(seconds: i64, rest: i64) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(rest)
}
