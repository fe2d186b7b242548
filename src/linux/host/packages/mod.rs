//! Finds the package that owns each file.

mod apk;
mod cache;
mod conda;
mod deb;
mod folder;
mod index;
mod prefix;
mod pypi;
mod rpm;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use index::{Builder, Index};

use crate::error::{Error, Result};
use crate::model::path::{self, as_path};
use crate::model::{Gap, GapKind, Node, Package, Tree, World};
pub use pypi::sites_of;
pub use rpm::digests_of as rpm_digests;

/// A folder with more names than this holds data, not packages.
const MAX_NAMES: usize = 20_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Owner {
    /// `TYPE/NAME`.
    name: String,
    version: String,
    #[serde(default)]
    build: Option<String>,
}

/// Where this machine has a run's files.
pub struct Places<'a> {
    /// That of its image, or this machine's.
    pub root: &'a Path,
    /// The folders that lie where the run saw them, whatever its root.
    pub mounted: &'a [BString],
    pub world: &'a World,
}

impl<'a> Places<'a> {
    pub fn of(world: &'a World) -> Self {
        Self { root: Path::new("/"), mounted: &[], world }
    }

    fn locate(&self, file: &[u8]) -> BString {
        let is_mounted = self.mounted.iter().any(|folder| path::is_within(file, folder));
        if is_mounted { file.into() } else { path::absolute(path::of(self.root), path::relative(file)) }
    }

    /// The folders of the search path, but for the project's own.
    fn programs(&self) -> Vec<BString> {
        let folders = self.world.process.variable("PATH").into_iter().flat_map(|all| all.split_str(":"));
        let is_foreign = |folder: &&[u8]| {
            let prefix = path::parent(folder).unwrap_or_default();
            folder.starts_with(b"/")
                && !path::is_within(folder, &self.world.project)
                && !path::is_within(&self.world.project, prefix)
        };
        folders.filter(is_foreign).map(|folder| self.locate(folder)).collect()
    }
}

impl Owner {
    fn new(kind: &str, name: &str, version: impl Into<String>) -> Self {
        Self { name: format!("{kind}/{name}"), version: version.into(), build: None }
    }

    fn built(self, build: &str) -> Self {
        Self { build: Some(build.into()).filter(|_| !build.is_empty()), ..self }
    }
}

/// A package manager's list of the files that it installed.
struct Database {
    kind: &'static str,
    location: PathBuf,
    /// The listed files lie below this folder, or are given relative to it.
    base: PathBuf,
    /// Any change to the list changes the status of one of these.
    witnesses: Vec<PathBuf>,
    read: fn(&Database, &mut Builder) -> Result<()>,
}

/// Sets the owner of every file and link that has one, and returns those packages.
///
/// Of several versions of one name, the one with the most files keeps the name, and the others
/// become `TYPE/NAME@VERSION`.
pub fn attribute(files: &mut Tree, places: &Places, cache_dir: &Path) -> (BTreeMap<String, Package>, Vec<Gap>) {
    let (root, programs) = (places.root, places.programs());
    let programs = programs.iter().map(|folder| as_path(folder)).collect();
    let mut search = Search { cache_dir, indexes: Vec::new(), visited: HashMap::new(), programs, gaps: Vec::new() };
    let of_system = deb::database(root).into_iter().chain(apk::database(root)).chain(rpm::databases(root));
    of_system.for_each(|database| search.open(database));

    let mut owned = BTreeMap::<Owner, Vec<_>>::new();
    for (file, entry) in files {
        let file = &places.locate(file);
        let owner = match &entry.node {
            Node::File(_) | Node::Sparse(_) | Node::Outline(_) => search.owner(file),
            Node::Link(_) => search.owner(file).or_else(|| search.owner(&folder::npm_link_target(file)?)),
            _ => continue,
        };
        entry.package = None;
        if let Some(owner) = owner {
            owned.entry(owner).or_default().push(entry);
        }
    }

    let mut owned: Vec<_> = owned.into_iter().collect();
    owned.sort_by_key(|(_, entries)| Reverse(entries.len()));
    let mut packages = BTreeMap::new();
    for (Owner { name, version, build }, entries) in owned {
        let name = if packages.contains_key(&name) { format!("{name}@{version}") } else { name };
        entries.into_iter().for_each(|entry| entry.package = Some(name.clone()));
        packages.insert(name, Package { version, build });
    }
    (packages, search.gaps)
}

/// Opens databases as files lead to them, from the root down. So the outer manager, which installed
/// the inner one's files along with its lists, is asked first.
struct Search<'a> {
    cache_dir: &'a Path,
    indexes: Vec<(PathBuf, Index)>,
    /// With the package that owns the whole folder.
    visited: HashMap<BString, Option<Owner>>,
    programs: Vec<&'a Path>,
    gaps: Vec<Gap>,
}

impl Search<'_> {
    fn owner(&mut self, file: &[u8]) -> Option<Owner> {
        let source = path::python_source(file);
        let listed = |indexes: &[(PathBuf, Index)]| {
            let spellings = || source.iter().map(|source| source.as_slice()).chain([file]);
            indexes.iter().find_map(|(_, index)| spellings().find_map(|path| index.owner(path))).cloned()
        };
        if let Some(owner) = listed(&self.indexes) {
            return Some(owner);
        }
        let mut innermost = None;
        for dir in path::ancestors(file).collect::<Vec<_>>().into_iter().rev() {
            let asked = self.indexes.len();
            if !self.visited.contains_key(dir) {
                let owner = self.visit(as_path(dir));
                self.visited.insert(dir.to_owned(), owner);
            }
            if let Some(owner) = listed(&self.indexes[asked..]) {
                return Some(owner);
            }
            innermost = self.visited[dir].clone().or(innermost);
        }
        innermost
    }

    fn visit(&mut self, dir: &Path) -> Option<Owner> {
        let names = subfolders(dir);
        conda::database(dir, &names).into_iter().chain(pypi::databases(dir, &names)).for_each(|found| self.open(found));
        let owner = folder::owner(dir, &names).inspect_err(|error| self.report(error));
        owner.ok().flatten().or_else(|| prefix::owner(dir, &names, &self.programs))
    }

    fn open(&mut self, database: Database) {
        if self.indexes.iter().all(|(location, _)| *location != database.location) {
            let (index, problems) = cache::index(&database, self.cache_dir);
            problems.iter().for_each(|problem| self.report(problem));
            self.indexes.push((database.location, index));
        }
    }

    fn report(&mut self, error: &Error) {
        self.gaps.push(Gap::new(GapKind::Metadata, format!("some files may lack their package: {error}")));
    }
}

/// The sorted names in `dir` that may be folders.
fn subfolders(dir: &Path) -> Vec<String> {
    // Two links mean no subfolder, which spares listing data sets. Some network file systems always say two.
    let is_leaf = fs::metadata(dir).is_ok_and(|metadata| metadata.nlink() == 2);
    if is_leaf && !path::of(dir).contains_str("-packages") {
        return Vec::new();
    }
    let entries = fs::read_dir(dir).into_iter().flatten().map_while(|entry| entry.ok()).take(MAX_NAMES);
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
    let mut names: Vec<_> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    names
}
