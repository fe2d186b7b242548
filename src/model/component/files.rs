//! The components that a world's files make: files, listings and packages.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use bstr::{BStr, BString, ByteSlice};

use super::{Component, Components, Key, PROJECT_MARK, without_project};
use crate::model::{Blob, Digest, Entry, Layer, ListedKind, Node, Run, World, layer, path};

const PACKAGE_HOMES: &[&str] = &["dist-packages", "node_modules", "site-library", "site-packages"];

pub struct Files<'a> {
    pub world: &'a World,
    runs: &'a [Run],
    listed: BTreeMap<BString, ListedKind>,
    /// The folders that hold files, each with the package that owns them all, if one does.
    holders: OnceCell<HashMap<BString, Option<String>>>,
}

/// What a world says about a path.
#[derive(Clone, Copy)]
pub enum Known<'a> {
    Entry(&'a Entry),
    /// Only its name was seen, in a listing.
    Listed(ListedKind),
    /// It is missing from a listing, or so is a folder above it.
    Absent,
}

impl Known<'_> {
    pub fn exists(&self) -> bool {
        match self {
            Self::Entry(entry) => entry.exists(),
            Self::Listed(_) => true,
            Self::Absent => false,
        }
    }
}

impl<'a> Files<'a> {
    pub fn new(world: &'a World, runs: &'a [Run]) -> Self {
        let folders = world.files.iter().filter(|(_, entry)| entry.is_dir());
        let listed = folders
            .flat_map(|(dir, entry)| entry.order.iter().flatten().map(|name| (path::join(dir, &name.0), name.1)));
        Self { world, runs, listed: listed.collect(), holders: OnceCell::new() }
    }

    pub fn absolute(&self, portable: &[u8]) -> BString {
        path::absolute(&self.world.project, portable)
    }

    /// A path or a value, as it would be if the project lay at `project`.
    pub fn moved(&self, text: &[u8], project: &[u8]) -> BString {
        match self.world.project == project {
            true => text.into(),
            false => without_project(text, &self.world.project).replace(PROJECT_MARK, project).into(),
        }
    }

    /// Every path that it names, in portable form.
    pub fn all_paths(&self) -> impl Iterator<Item = &BStr> {
        self.world.files.keys().chain(self.listed.keys()).map(|path| path::portable(path, &self.world.project))
    }

    /// The same, but for the folders that lead to the project.
    pub fn paths(&self) -> impl Iterator<Item = &BStr> {
        let project = &self.world.project;
        self.all_paths().filter(move |path| !path.starts_with(b"/") || !path::is_within(project, path))
    }

    pub fn known(&self, path: &BString) -> Option<Known<'a>> {
        let files = &self.world.files;
        let found = files.get(path).map(Known::Entry).or_else(|| self.listed.get(path).copied().map(Known::Listed));
        // A recording does not keep the absence of all that the run went on to make.
        let was_made = |run: &Run| run.outputs.contains_key(path);
        found.or_else(|| self.runs.iter().any(was_made).then_some(Known::Absent)).or_else(|| {
            let dir = path::ancestors(path).find(|dir| files.contains_key(*dir) || self.listed.contains_key(*dir))?;
            let above = files.get(dir)?;
            (!above.exists() || above.is_dir() && above.order.is_some()).then_some(Known::Absent)
        })
    }

    /// What a run wrote there, or else read there.
    pub fn final_content(&self, path: &BString) -> Option<Blob> {
        self.runs.iter().find_map(|run| run.outputs.get(path)).or(self.world.files.get(path))?.content()
    }

    /// The package to which a folder or an unread name belongs, going by its name or by the files around it.
    pub fn holder(&self, path: &BString) -> Option<&String> {
        let plain = |name: &[u8]| name.to_lowercase().replace("_", "-").replace(".", "-");
        let metadata = path.split_str("/").find(|part| part.ends_with(b".dist-info") || part.ends_with(b".egg-info"));
        if let Some((name, _)) = metadata.and_then(|part| part.split_once_str("-")) {
            let is_named =
                |package: &&String| package.strip_prefix("pypi/").is_some_and(|it| plain(it.as_bytes()) == plain(name));
            return self.world.packages.keys().find(is_named);
        }
        let holders = self.holders.get_or_init(|| {
            let mut holders: HashMap<&BStr, Option<&String>> = HashMap::new();
            for (file, entry) in self.world.files.iter().filter(|(_, entry)| entry.content().is_some()) {
                let owner = entry.package.as_ref();
                for dir in path::ancestors(file) {
                    holders.entry(dir).and_modify(|old| *old = owner.filter(|_| *old == owner)).or_insert(owner);
                }
            }
            holders.into_iter().map(|(dir, owner)| (dir.to_owned(), owner.cloned())).collect()
        });
        let (dir, owner) =
            [path.as_bstr()].into_iter().chain(path::ancestors(path)).find_map(|dir| holders.get_key_value(dir))?;
        let is_installed = path::parent(dir).is_some_and(|above| path::has_component(above, PACKAGE_HOMES));
        owner
            .as_ref()
            .filter(|owner| is_installed || path::has_component(dir, &[owner.rsplit('/').next().unwrap_or_default()]))
    }

    /// Left by an earlier run, and of no consequence as a rule: an old output that was not read, a
    /// compiled copy of a source file, a bundle file.
    pub fn is_leftover(&self, path: &BString) -> bool {
        let entry = self.world.files.get(path);
        let is_unread = entry.is_none_or(|entry| matches!(entry.node, Node::Absent | Node::Outline(_)));
        let is_written = |run: &Run| run.outputs.contains_key(path);
        let holds_only_outputs = || {
            entry.is_some_and(|dir| dir.is_dir() && dir.order.is_none())
                && *path != self.world.project
                && self.runs.iter().any(|run| path::range_below(&run.outputs, path).next().is_some())
                && path::range_below(&self.world.files, path).all(|(_, below)| below.content().is_none())
        };
        is_unread && (self.runs.iter().any(is_written) || path::extension(path) == "evarc")
            || path::has_component(path, &["__pycache__"]) && entry.is_none_or(|entry| entry.package.is_none())
            || holds_only_outputs()
    }

    pub fn layer(&self, path: &BString) -> Layer {
        // A name that was only listed counts with its listing.
        let nearest = [path.as_bstr()]
            .into_iter()
            .chain(path::ancestors(path))
            .find_map(|path| self.world.files.get_key_value(path));
        nearest.map_or(Layer::Support, |(path, entry)| layer::of_file(path, entry, &self.world.project))
    }

    pub fn describe(&self, entry: &Entry) -> (Digest, String) {
        let mode = entry.mode;
        let text = match &entry.node {
            // The digest of a plain file is that of its content, which a reader can check with sha256sum.
            Node::File(content) => {
                return (content.digest, format!("{} bytes, mode {mode:o}, {}", content.size, content.digest.short()));
            }
            Node::Sparse(sparse) => {
                let (size, data) = (sparse.size(), sparse.data.size);
                return (sparse.digest(), format!("{size} bytes, all but {data} in holes, mode {mode:o}"));
            }
            Node::Outline(size) => format!("{size} bytes, mode {mode:o}, not read"),
            Node::Withheld => "withheld".into(),
            Node::Dir => format!("folder, mode {mode:o}"),
            Node::Link(target) => format!("link to {}", path::text(&without_project(target, &self.world.project))),
            Node::Fifo => "FIFO".into(),
            Node::Socket => "socket".into(),
            Node::Device => "device".into(),
            Node::Absent => "absent".into(),
        };
        (Digest::of(&text), text)
    }

    pub fn components(&self) -> Components {
        let mut components = Components::new();
        let mut owned: BTreeMap<&str, Vec<Vec<u8>>> = BTreeMap::new();
        let names: HashSet<_> = self.paths().collect();
        for (path, entry) in &self.world.files {
            let name = path::portable(path, &self.world.project);
            if !names.contains(name) || self.is_leftover(path) {
                continue;
            }
            let ((digest, summary), layer) = (self.describe(entry), self.layer(path));
            match &entry.package {
                Some(package) => owned.entry(package).or_default().extend([name.to_vec(), digest.0.into()]),
                None => drop(components.insert(Key::File(name.into()), Component { layer, digest, summary })),
            }
            if let Some(order) = entry.order.as_ref().filter(|_| entry.is_dir()) {
                let order: Vec<_> = order
                    .iter()
                    .map(|name| &name.0)
                    .filter(|name| !self.is_leftover(&path::join(path, name)))
                    .collect();
                let summary = format!("{} names", order.len());
                components
                    .insert(Key::Order(name.into()), Component { layer, digest: Digest::of_parts(order), summary });
            }
        }
        for (name, package) in &self.world.packages {
            let files = owned.remove(name.as_str()).unwrap_or_default();
            let digest = Digest::of_parts([package.version.clone().into_bytes()].into_iter().chain(files));
            components.insert(
                Key::Package(name.clone()),
                Component { layer: Layer::Support, digest, summary: package.version.clone() },
            );
        }
        components
    }
}
