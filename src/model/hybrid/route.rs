//! Differences that only locate software, and the software to which they lead.

use std::collections::BTreeMap;

use bstr::{BString, ByteSlice};

use super::{Hybrid, Swap};
use crate::model::component::{Files, Key};
use crate::model::judgement::Difference;
use crate::model::{Entry, Layer, Node, layer, path};

/// The files that a side has reached, by their names below the place where it looked.
type Reached<'a> = BTreeMap<BString, (BString, &'a Entry)>;

impl Hybrid<'_> {
    /// A variable, link or folder that locates software. One that chooses among the project's own code is none.
    pub fn is_route(&self, swap: &Swap) -> bool {
        match swap.key() {
            Some(Key::Env(name)) if layer::LOCATORS.iter().any(|locator| name == locator) => {
                let [a, b] = self.sides.each_ref().map(|side| places(side, name));
                let is_foreign = |side: &Files, place: &BString| {
                    let project = &side.world.project;
                    !path::is_within(place, project) || layer::is_software(place, project) || holds_package(side, place)
                };
                a.iter().filter(|place| !b.contains(place)).any(|place| is_foreign(&self.sides[0], place))
                    || b.iter().filter(|place| !a.contains(place)).any(|place| is_foreign(&self.sides[1], place))
            }
            Some(Key::File(name)) => {
                let leads_on = |entry: &Entry| matches!(entry.node, Node::Link(_) | Node::Dir | Node::Absent);
                let entries = self.entries(name).into_iter().flatten();
                self.difference(swap).is_some_and(|difference| difference.layer == Layer::Support)
                    && (path::name(name) == "pyvenv.cfg" || entries.clone().all(leads_on))
            }
            _ => false,
        }
    }

    /// The packages, or files without one, that this route leads to under one name and with two contents.
    /// Those that can be swapped by themselves have had their own test.
    pub fn destinations(&self, route: &Swap) -> Vec<Difference> {
        let [a, b] = self.sides.each_ref().map(|side| match route.key() {
            Some(Key::Env(name)) => reached(side, places(side, name)),
            Some(Key::File(name)) => reached(side, vec![side.absolute(name)]),
            _ => Reached::new(),
        });
        let mut found = BTreeMap::new();
        for (first, second) in a.iter().filter_map(|(name, first)| Some((first, b.get(name)?))) {
            let [(old_key, old), (key, new)] = [(0, first), (1, second)].map(|(side, (file, entry))| {
                let side = &self.sides[side];
                match entry.package.as_ref().and_then(|name| side.world.packages.get_key_value(name)) {
                    Some((name, package)) => (Key::Package(name.clone()), package.version.clone()),
                    None => (Key::File(path::portable(file, &side.world.project).into()), side.describe(entry).1),
                }
            });
            if first.1.node != second.1.node && !self.places.contains_key(&key) {
                let old = if old_key == key { old } else { format!("{old} of {}", old_key.bare()) };
                let (component, layer) = (key.to_string(), Layer::Support);
                found.insert(key, Difference { component, layer, a: Some(old), b: Some(new) });
            }
        }
        found.into_values().collect()
    }

    /// Whether it is a folder that one side has and the other lacks.
    pub fn is_lone_folder(&self, swap: &Swap) -> bool {
        let (Some(Key::File(name)), Some(difference)) = (swap.key(), self.difference(swap)) else { return false };
        (difference.a.is_none() || difference.b.is_none())
            && self.entries(name).into_iter().flatten().any(Entry::is_dir)
    }

    /// Whether `part` lies inside `folder`, and so goes when that does.
    pub fn takes_along(&self, folder: &Swap, part: &Swap) -> bool {
        let Some(Key::File(name)) = folder.key() else { return false };
        let is_inside = |file: &BString| file != name && path::is_within(file, name);
        match part.key() {
            Some(Key::File(file)) => is_inside(file),
            _ => self.difference(part).is_some_and(|package| package.files.iter().any(is_inside)),
        }
    }
}

fn places(side: &Files, variable: &[u8]) -> Vec<BString> {
    let process = &side.world.process;
    let all = process.variable(variable).into_iter().flat_map(|value| value.split_str(":"));
    all.map(|place| path::absolute(&process.cwd, place)).collect()
}

/// As the prefix of an environment does, or the `bin` in it.
fn holds_package(side: &Files, place: &BString) -> bool {
    let prefix = path::parent(place).filter(|prefix| path::name(place) == "bin" && **prefix != side.world.project);
    let prefix = prefix.map_or(place.clone(), BString::from);
    prefix != side.world.project && path::range_below(&side.world.files, &prefix).any(|(_, it)| it.package.is_some())
}

/// The first place that has a name wins.
fn reached<'a>(side: &Files<'a>, places: Vec<BString>) -> Reached<'a> {
    let (world, mut reached) = (side.world, Reached::new());
    for place in places.iter().filter_map(|place| world.resolve(place)) {
        for file in path::range_below(&world.files, &place).map(|(file, _)| file).chain([&place]) {
            let target = world.resolve(file).and_then(|real| world.files.get_key_value(&real));
            if let Some((real, entry)) = target.filter(|(_, entry)| entry.content().is_some()) {
                reached.entry(path::below(file, &place).unwrap_or_default().into()).or_insert((real.clone(), entry));
            }
        }
    }
    reached
}
