//! What differs between two worlds.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use bstr::{BStr, BString};
use serde::{Deserialize, Serialize};

use super::files::{Files, Known};
use super::{Components, Key, Layers, declared, job};
use crate::error::Result;
use crate::model::http::CREDENTIALS;
use crate::model::{Bundle, Entry, Layer, ListedKind, MACHINE, Node, path};

/// How far two evaluation conditions are the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Equivalence {
    /// All five layers are equal.
    Eec,
    /// The problem and the instance are equal, or differ only in a declared scale.
    Leec,
    /// The two do not answer the same question.
    None,
}

#[derive(Clone, Debug)]
pub struct Difference {
    pub key: Key,
    pub layer: Layer,
    /// `None` where it is unset or absent.
    pub a: Option<String>,
    pub b: Option<String>,
    /// Both sides only wrote over it, or it is a cache or a batch job's bookkeeping.
    /// It does not count against equivalence.
    pub is_leftover: bool,
    /// For a package: the paths in which it differs, in portable form.
    pub files: Vec<BString>,
}

pub struct Comparison {
    pub differences: Vec<Difference>,
    /// Files and packages that one side read and of which the other knows nothing.
    pub one_sided: Vec<(Key, Layer)>,
    /// The instances and their files, where they differ in a scale that both sides declare.
    pub scaled: BTreeSet<Key>,
}

impl Comparison {
    pub fn equivalence(&self) -> Equivalence {
        let differing = self.differences.iter().filter(|it| !it.is_leftover).map(|it| (&it.key, it.layer));
        let all = differing.chain(self.one_sided.iter().map(|(key, layer)| (key, *layer)));
        match all.map(|(key, layer)| if self.scaled.contains(key) { layer.max(Layer::Support) } else { layer }).min() {
            Some(Layer::Problem | Layer::Instance) => Equivalence::None,
            Some(Layer::Algorithm | Layer::Implementation | Layer::Support) => Equivalence::Leec,
            Some(Layer::Value) | None => Equivalence::Eec,
        }
    }
}

impl Equivalence {
    /// Layers that are not known cannot be called equal.
    pub(crate) fn as_far_as_known(self, a: &Bundle, b: &Bundle) -> Self {
        if self == Self::Eec && (a.world.is_none() || b.world.is_none()) { Self::Leec } else { self }
    }
}

/// The layers are those that `a` chose.
pub fn compare(a: &Bundle, b: &Bundle) -> Result<Comparison> {
    let [of_a, of_b] = [a, b].map(Bundle::settings);
    let mut comparison =
        Comparison { differences: differing(&of_a, &of_b), one_sided: Vec::new(), scaled: BTreeSet::new() };
    if let (Some(world_a), Some(world_b)) = (&a.world, &b.world)
        && (world_a.files != world_b.files
            || world_a.packages != world_b.packages
            || world_a.project != world_b.project)
    {
        compare_files([&Files::new(world_a, &a.runs), &Files::new(world_b, &b.runs)], &mut comparison);
    }
    if let Some(processes) = a.world.as_ref().zip(b.world.as_ref()).map(|(a, b)| [&a.process, &b.process]) {
        comparison.differences.iter_mut().for_each(|it| it.is_leftover |= job::is_bookkeeping(&it.key, processes));
    }
    if [a, b].iter().any(|bundle| bundle.withheld.iter().any(|name| name == MACHINE)) {
        // What was withheld is unknown, and so neither different nor the same.
        let is_unknown = |it: &mut Difference| matches!(it.key, Key::Hardware(_)) && (it.a.is_none() || it.b.is_none());
        comparison.one_sided.extend(comparison.differences.extract_if(.., is_unknown).map(|it| (it.key, it.layer)));
    }
    if a.world.is_none() || b.world.is_none() {
        // What imported measurements do not say is unknown.
        let is_known = |bundle: &Bundle, key: &Key, value: &Option<String>| {
            let is_listed = matches!(key, Key::Instance(_) | Key::Factor(_) | Key::Subject(_));
            value.is_some() || is_listed || bundle.world.is_some() && !matches!(key, Key::Hardware(_))
        };
        comparison.differences.retain(|it| is_known(a, &it.key, &it.a) && is_known(b, &it.key, &it.b));
    }
    let layers = Layers::new(&a.rules)?;
    comparison
        .differences
        .iter_mut()
        .for_each(|difference| difference.layer = layers.of(&difference.key, difference.layer));
    comparison.one_sided.iter_mut().for_each(|(key, layer)| *layer = layers.of(key, *layer));
    let keys = comparison.differences.iter().map(|it| &it.key).chain(comparison.one_sided.iter().map(|(key, _)| key));
    comparison.scaled = declared::scaled(a, b, keys);
    comparison.differences.sort_by(|a, b| (a.layer, &a.key).cmp(&(b.layer, &b.key)));
    Ok(comparison)
}

/// Nothing is known of these, not even whether they differ.
pub fn withheld_by_either(a: &Bundle, b: &Bundle) -> Vec<String> {
    let names = a
        .withheld
        .iter()
        .chain(&b.withheld)
        .filter(|name| !Key::named(name).is_chance() && Key::named(name) != Key::Http(CREDENTIALS.into()));
    names.cloned().collect::<BTreeSet<_>>().into_iter().collect()
}

fn differing(a: &Components, b: &Components) -> Vec<Difference> {
    let difference = |key: &Key| {
        let (a, b) = (a.get(key), b.get(key));
        let layer = a.or(b)?.layer;
        let summary = |side: Option<&super::Component>| side.map(|component| component.summary.clone());
        (a.map(|a| a.digest) != b.map(|b| b.digest)).then(|| Difference {
            key: key.clone(),
            layer,
            a: summary(a),
            b: summary(b),
            is_leftover: false,
            files: Vec::new(),
        })
    };
    a.keys().chain(b.keys()).collect::<BTreeSet<_>>().into_iter().filter_map(difference).collect()
}

fn compare_files(sides: [&Files; 2], comparison: &mut Comparison) {
    let version = |name: &str| sides.map(|side| side.world.packages.get(name).map(|package| package.version.clone()));
    let mut changed_packages: BTreeMap<&str, Vec<BString>> = BTreeMap::new();
    for name in sides.iter().flat_map(|side| side.paths()).collect::<BTreeSet<_>>() {
        let paths = sides.map(|side| side.absolute(name));
        let is_leftover = |index: usize| sides[index].is_leftover(&paths[index]);
        let (a, b) = match [0, 1].map(|index| sides[index].known(&paths[index])) {
            [Some(a), Some(b)] => (a, b),
            known => {
                let index = usize::from(known[0].is_none());
                let is_read =
                    entry(known[index]).is_some_and(|entry| entry.content().is_some() && entry.package.is_none());
                if is_read && !is_leftover(index) {
                    comparison.one_sided.push((Key::File(name.into()), sides[index].layer(&paths[index])));
                }
                continue;
            }
        };
        // The side that knows more about it decides the layer.
        let depth = |known: Known| (entry(Some(known)).is_some_and(Entry::exists), entry(Some(known)).is_some());
        let index = usize::from(depth(b) > depth(a));
        let layer = sides[index].layer(&paths[index]);
        comparison.differences.extend(order_difference(name, a, b, layer));
        if !differ(sides, a, b) {
            continue;
        }
        let owner = [a, b].into_iter().find_map(|known| entry(Some(known))?.package.as_deref());
        let holder = || {
            let is_read = |known: Known| entry(Some(known)).and_then(Entry::content).is_some();
            let holders =
                (0..2).filter(|_| !is_read(a) && !is_read(b)).filter_map(|side| sides[side].holder(&paths[side]));
            holders.map(String::as_str).find(|holder| version(holder)[0] != version(holder)[1])
        };
        match owner.or_else(holder) {
            Some(owner) if a.exists() && b.exists() || version(owner)[0] != version(owner)[1] => {
                changed_packages.entry(owner).or_default().push(name.into());
            }
            _ => comparison.differences.push(Difference {
                key: Key::File(name.into()),
                layer,
                a: summary(sides[0], a),
                b: summary(sides[1], b),
                is_leftover: is_leftover(0) && is_leftover(1) && !is_stale_bytecode(sides, &paths),
                files: Vec::new(),
            }),
        }
    }
    for name in sides.iter().flat_map(|side| side.world.packages.keys()).collect::<BTreeSet<_>>() {
        let key = Key::Package(name.clone());
        let ([mut a, mut b], changed_files) = (version(name), changed_packages.remove(name.as_str()));
        let builds = sides.map(|side| side.world.packages.get(name).and_then(|package| package.build.as_ref()));
        if let [Some(first), Some(second)] = builds
            && a == b
            && first != second
        {
            (a, b) = (a.map(|version| format!("{version} {first}")), b.map(|version| format!("{version} {second}")));
        }
        match changed_files.as_ref().map(Vec::len) {
            None if a == b => continue,
            None if a.is_none() || b.is_none() => {
                comparison.one_sided.push((key, Layer::Support));
                continue;
            }
            Some(count) if a == b => b = b.map(|version| format!("{version} with {count} changed")),
            _ => {}
        }
        comparison.differences.push(Difference {
            key,
            layer: Layer::Support,
            a,
            b,
            is_leftover: false,
            files: changed_files.unwrap_or_default(),
        });
    }
}

/// The two sides ran or wrote other bytecode for one source of one date, so that one of them was not made from it.
fn is_stale_bytecode(sides: [&Files; 2], paths: &[BString; 2]) -> bool {
    let Some(source) = path::python_source(&paths[0]).filter(|_| paths[0] == paths[1]) else { return false };
    let [a, b] = sides.map(|side| {
        let source = side.world.files.get(&source)?;
        Some(((source.content()?, source.mtime), side.final_content(&paths[0])?))
    });
    a.zip(b).is_some_and(|(a, b)| a.0 == b.0 && a.1 != b.1)
}

fn entry<'a>(known: Option<Known<'a>>) -> Option<&'a Entry> {
    match known {
        Some(Known::Entry(entry)) => Some(entry),
        _ => None,
    }
}

/// Only in what both sides know.
fn differ(sides: [&Files; 2], a: Known, b: Known) -> bool {
    let size = |entry: &Entry| match entry.node {
        Node::File(_) | Node::Sparse(_) => entry.node.size(),
        Node::Outline(size) => Some(size),
        _ => None,
    };
    let (Known::Entry(first), Known::Entry(second)) = (a, b) else { return kind(a) != kind(b) };
    match (&first.node, &second.node) {
        _ if kind(a) != kind(b) => true,
        (Node::Withheld, _) | (_, Node::Withheld) => false,
        (Node::Outline(_), _) | (_, Node::Outline(_)) => (size(first), first.mode) != (size(second), second.mode),
        _ => sides[0].describe(first) != sides[1].describe(second),
    }
}

fn kind(known: Known) -> Option<ListedKind> {
    match known {
        Known::Absent => None,
        Known::Listed(kind) => Some(kind),
        Known::Entry(entry) => entry.node.listed_kind(),
    }
}

fn summary(side: &Files, known: Known) -> Option<String> {
    known.exists().then(|| entry(Some(known)).map_or("listed".into(), |entry| side.describe(entry).1))
}

/// Orders are compared on the names that they share, and shown from where they part.
fn order_difference(dir: &BStr, a: Known, b: Known, layer: Layer) -> Option<Difference> {
    let names = |known| {
        Some(entry(Some(known)).filter(|dir| dir.is_dir())?.order.as_ref()?.iter().map(|name| &name.0).collect())
    };
    let (mut a, mut b): (Vec<&BString>, Vec<&BString>) = (names(a)?, names(b)?);
    let (in_a, in_b): (HashSet<_>, HashSet<_>) = (a.iter().copied().collect(), b.iter().copied().collect());
    a.retain(|name| in_b.contains(name));
    b.retain(|name| in_a.contains(name));
    let parting = a.iter().zip(&b).position(|(a, b)| a != b)?;
    let shown = |names: &[&BString]| {
        Some(names[parting..].iter().take(4).map(|name| path::text(name)).collect::<Vec<_>>().join(", "))
    };
    Some(Difference {
        key: Key::Order(dir.into()),
        layer,
        a: shown(&a),
        b: shown(&b),
        is_leftover: false,
        files: Vec::new(),
    })
}
