//! Worlds that lie between two others: the first, with chosen parts taken from the second.

mod files;
mod mirror;
mod process;
mod route;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use bstr::{BStr, BString};

use super::component::{Comparison, Difference, Files, Key, compare};
use super::http::Traffic;
use super::{Bundle, Entry, Layer, Node, World, layer, path};
use crate::error::{Error, Result};
use crate::model::fact;

/// Something that a hybrid can take from the second world.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Swap {
    Component(Key),
    /// The modification times of files that are otherwise alike. Like the next two, it is no component.
    Times,
    /// Whether streams were pipes or files, and when they were closed or the run was interrupted.
    Streams,
    /// Where the project lies.
    Location,
}

type Swaps<'a> = BTreeSet<&'a Swap>;

pub struct Hybrid<'a> {
    sides: [Files<'a>; 2],
    comparison: Comparison,
    /// The place of each key among the differences.
    places: BTreeMap<Key, usize>,
    /// Every path that either side names, in portable form. Those inside the project come first.
    names: Vec<BString>,
    mirrors: Vec<mirror::Mirror>,
}

impl From<Key> for Swap {
    fn from(key: Key) -> Self {
        Self::Component(key)
    }
}

impl Swap {
    pub fn key(&self) -> Option<&Key> {
        if let Self::Component(key) = self { Some(key) } else { None }
    }
}

impl fmt::Display for Swap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Component(key) => key.fmt(f),
            Self::Times => f.write_str("mtimes"),
            Self::Streams => f.write_str("streams"),
            Self::Location => f.write_str("project-path"),
        }
    }
}

impl<'a> Hybrid<'a> {
    pub fn new(a: &'a Bundle, b: &'a Bundle) -> Result<Self> {
        let side = |bundle: &'a Bundle| match &bundle.world {
            Some(world) => Ok(Files::new(world, &bundle.runs)),
            None => Err(Error::new(format!("{} holds measurements only, and no files to run", bundle.name))),
        };
        let (sides, comparison) = ([side(a)?, side(b)?], compare(a, b)?);
        let names: BTreeSet<&BStr> = sides.iter().flat_map(Files::all_paths).collect();
        let mut names: Vec<BString> = names.into_iter().map(BStr::to_owned).collect();
        names.sort_by_key(|name| name.starts_with(b"/"));
        let mirrors = comparison.differences.iter().filter_map(|it| mirror::Mirror::of(&sides, it)).collect();
        let places = comparison.differences.iter().map(|difference| difference.key.clone()).zip(0..).collect();
        Ok(Self { sides, comparison, places, names, mirrors })
    }

    pub fn comparison(&self) -> &Comparison {
        &self.comparison
    }

    /// Everything in which the two worlds differ and that `world` can swap.
    ///
    /// What others tend to need comes first, so that few beginnings of this list make a world that cannot run.
    pub fn swaps(&self) -> Vec<Swap> {
        let differences = &self.comparison.differences;
        let follows_its_source = |key: &Key| match key {
            Key::File(name) => {
                path::python_source(name).is_some_and(|source| self.places.contains_key(&Key::File(source)))
            }
            _ => false,
        };
        let mut chosen: Vec<_> =
            differences.iter().filter(|it| is_swappable(&it.key) && !follows_its_source(&it.key)).collect();
        chosen.sort_by_key(|difference| match &difference.key {
            _ if difference.is_leftover => 5,
            Key::Package(name) if ["/libc6", "/glibc", "/musl"].iter().any(|libc| name.ends_with(libc)) => 0,
            Key::Package(name) if name.contains("/lib") => 1,
            Key::Package(_) => 2,
            // A folder that goes takes its files along, and they are the more exact cause.
            Key::File(name) if self.entries(name)[0].is_some_and(Entry::is_dir) => 4,
            _ => 3,
        });
        let [a, b] = self.sides.each_ref().map(|side| side.world);
        let hidden = [
            (Swap::Times, self.names.iter().any(|name| self.differs_in_time(name))),
            (Swap::Streams, process::wiring_differs(&a.process, &b.process)),
            (Swap::Location, a.project != b.project),
        ];
        let hidden = hidden.into_iter().filter_map(|(swap, differs)| differs.then_some(swap));
        chosen.into_iter().map(|difference| difference.key.clone().into()).chain(hidden).collect()
    }

    /// The first world, with these taken from the second. A `file:` key may name one file of a package.
    ///
    /// What only one side knows of is there in any case, since a swap can lead the run to it.
    pub fn world(&self, swaps: &[Swap]) -> World {
        let swaps = &swaps.iter().collect::<Swaps>();
        let is_taken = |key: Key| swaps.contains(&Swap::from(key));
        let [a, b] = self.sides.each_ref().map(|side| side.world);
        let (home, other) = if swaps.contains(&Swap::Location) { (b, a) } else { (a, b) };
        let mut world = World {
            project: home.project.clone(),
            process: process::mix(&self.sides, swaps, &home.project),
            hardware: a.hardware.clone(),
            packages: b.packages.clone().into_iter().chain(a.packages.clone()).collect(),
            git: a.git.clone(),
            chance: Default::default(),
            image: a.image.clone(),
            http: Traffic::mix([a.http.as_ref(), b.http.as_ref()], is_taken),
            files: files::mix(self, swaps, &home.project),
        };
        world.git.iter_mut().for_each(|git| git.path = self.sides[0].moved(&git.path, &home.project));
        let taken = b.packages.iter().filter(|(name, _)| is_taken(Key::Package(name.to_string())));
        world.packages.extend(taken.map(|(name, package)| (name.clone(), package.clone())));
        for (component, name) in SWAPPABLE_HARDWARE {
            if is_taken(Key::Hardware(component.into())) {
                world.hardware.remove(name);
                world.hardware.extend(b.hardware.get(name).map(|value| (name.into(), value.clone())));
            }
        }
        for mirror in &self.mirrors {
            mirror.apply(&self.sides, usize::from(is_taken(mirror.key.clone())), &mut world);
        }
        let cwd = world.process.cwd.clone();
        if !world.files.get(&cwd).is_some_and(Entry::exists) {
            world.put(&cwd, Entry::new(Node::Dir, 0o755, 0));
        }
        link_other_project(&mut world, &other.project);
        world.mend_hard_links();
        world
    }

    /// The files in which a package differs. A compiled copy goes with its source.
    pub fn files_of(&self, swap: &Swap) -> Vec<Swap> {
        let difference = self.difference(swap);
        let is_mirrored = |key: &Key| self.mirrors.iter().any(|mirror| mirror.key == *key);
        let names = difference.filter(|it| !is_mirrored(&it.key)).into_iter().flat_map(|it| &it.files);
        let names: BTreeSet<_> = names.map(|name| path::python_source(name).unwrap_or_else(|| name.clone())).collect();
        names.into_iter().map(|name| Key::File(name).into()).collect()
    }

    pub fn layer(&self, swap: &Swap) -> Layer {
        self.difference(swap).map_or(Layer::Support, |difference| difference.layer)
    }

    /// `None` for what is no component, and for one file of a package.
    pub fn difference(&self, swap: &Swap) -> Option<&Difference> {
        self.places.get(swap.key()?).map(|place| &self.comparison.differences[*place])
    }

    fn entries(&self, name: &[u8]) -> [Option<&'a Entry>; 2] {
        self.sides.each_ref().map(|side| side.world.files.get(&side.absolute(name)))
    }

    fn differs_in_time(&self, name: &[u8]) -> bool {
        let [Some(a), Some(b)] = self.entries(name) else { return false };
        a.mtime != b.mtime
            && a.node == b.node
            && matches!(a.node, Node::File(_) | Node::Sparse(_) | Node::Outline(_))
            && !layer::is_software(&self.sides[0].absolute(name), &self.sides[0].world.project)
    }
}

/// Components, each with an entry of the fingerprint that goes with it.
const SWAPPABLE_HARDWARE: [(&str, &str); 4] = [
    (fact::CPU_COUNT, fact::CPU_COUNT),
    (fact::CPU_COUNT, fact::AFFINITY),
    (fact::CPU_COUNT, fact::CPUS_SHOWN),
    (fact::CPU_FEATURES, fact::CPU_FEATURES),
];

/// Git's state acts only through the files, which are components of their own.
fn is_swappable(key: &Key) -> bool {
    match key {
        Key::Hardware(name) => SWAPPABLE_HARDWARE.iter().any(|(component, _)| component == name),
        Key::Arg(_) | Key::Stream(_) | Key::Cwd | Key::File(_) | Key::Order(_) | Key::Package(_) | Key::Env(_) => true,
        Key::Http(_) => true,
        _ => matches!(key, Key::Limit(_) | Key::Umask | Key::Tty | Key::Signals | Key::User | Key::Hostname),
    }
}

/// Files can hold the path of their own project, as the scripts of a virtual environment do.
fn link_other_project(world: &mut World, other: &BString) {
    let is_open = |dir: &BStr| world.files.get(dir).is_none_or(Entry::is_dir);
    let is_apart = !path::is_within(other, &world.project);
    if is_apart && !world.files.contains_key(other) && path::ancestors(other).all(is_open) {
        world.put(other, Entry::new(Node::Link(world.project.clone()), 0o777, 0));
    }
}
