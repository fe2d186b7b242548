//! The files of a hybrid: the union of both sides', less what the chosen side knows to be absent.

use std::collections::{BTreeMap, HashMap, HashSet};

use bstr::{BStr, BString, ByteSlice};

use super::{Hybrid, Swap, Swaps};
use crate::model::component::{Key, Known};
use crate::model::{Entry, Listed, Node, Tree, path};

pub fn mix(hybrid: &Hybrid, swaps: &Swaps, project: &[u8]) -> Tree {
    let mixer = Mixer { hybrid, project, taken: taken_paths(hybrid, swaps), swaps };
    let mut chosen: BTreeMap<BString, (&BString, Entry)> = BTreeMap::new();
    for name in &hybrid.names {
        if let Some(entry) = mixer.entry(name) {
            chosen.entry(path::absolute(project, name)).or_insert((name, entry));
        }
    }
    // A file that is swapped in brings its folders along.
    let arrivals = chosen.iter().filter(|(_, (name, entry))| entry.exists() && mixer.is_arrival(name));
    let needed: HashSet<BString> = arrivals.flat_map(|(place, _)| path::ancestors(place)).map(BStr::to_owned).collect();
    let mut files = Tree::from([("/".into(), Entry::new(Node::Dir, 0o755, 0))]);
    for (place, (name, mut entry)) in chosen {
        if !entry.exists() && needed.contains(&place) {
            entry = hybrid.entries(name)[1].filter(|dir| dir.is_dir()).cloned().unwrap_or(entry);
        }
        let above = path::ancestors(&place).find_map(|dir| files.get(dir));
        if above.is_some_and(|above| !above.is_dir() && (above.exists() || entry.exists())) {
            continue;
        }
        for dir in path::ancestors(&place).filter(|_| entry.exists()) {
            files.entry(dir.to_owned()).or_insert_with(|| Entry::new(Node::Dir, 0o755, entry.mtime));
        }
        if entry.is_dir() {
            entry.order = mixer.listing(name);
        }
        files.insert(place, entry);
    }
    files
}

/// In portable form, with a source file in the place of its compiled copy.
fn taken_paths(hybrid: &Hybrid, swaps: &Swaps) -> HashSet<BString> {
    let mut taken: Vec<&BStr> = Vec::new();
    let mut packages = HashSet::new();
    for swap in swaps {
        match swap {
            Swap::Component(Key::File(name)) => taken.push(name.as_bstr()),
            Swap::Component(Key::Package(name)) => drop(packages.insert(name)),
            _ => {}
        }
    }
    for difference in &hybrid.comparison.differences {
        if matches!(&difference.key, Key::Package(name) if packages.contains(name)) {
            taken.extend(difference.files.iter().map(|name| name.as_bstr()));
        }
    }
    for world in hybrid.sides.iter().map(|side| side.world) {
        let owned = world.files.iter().filter(|(_, it)| it.package.as_ref().is_some_and(|it| packages.contains(it)));
        taken.extend(owned.map(|(file, _)| path::portable(file, &world.project)));
    }
    taken.into_iter().map(|name| path::python_source(name).unwrap_or_else(|| name.to_owned())).collect()
}

struct Mixer<'a> {
    hybrid: &'a Hybrid<'a>,
    project: &'a [u8],
    swaps: &'a Swaps<'a>,
    taken: HashSet<BString>,
}

impl Mixer<'_> {
    /// The index of the side that decides about this path.
    fn side(&self, name: &BString) -> usize {
        usize::from(self.taken.contains(path::python_source(name).as_ref().unwrap_or(name)))
    }

    fn known(&self, side: usize, name: &[u8]) -> Option<Known<'_>> {
        let files = &self.hybrid.sides[side];
        files.known(&files.absolute(name))
    }

    fn is_arrival(&self, name: &BString) -> bool {
        self.side(name) == 1 && self.known(0, name).is_some_and(|known| !known.exists())
    }

    fn entry(&self, name: &BString) -> Option<Entry> {
        let (first, entries) = (self.side(name), self.hybrid.entries(name));
        let second = 1 - first;
        let mut entry = match (self.known(first, name), entries[second]) {
            (Some(Known::Entry(entry)), _) => self.moved(first, entry),
            (Some(Known::Absent), other) => other.map(|_| Entry::absent())?,
            (Some(Known::Listed(kind)), other) => {
                self.moved(second, other.filter(|other| other.node.listed_kind() == Some(kind))?)
            }
            (None, other) => self.moved(second, other?),
        };
        if let (Node::Outline(size), Some(other)) = (&entry.node, entries[second])
            && other.node.size() == Some(*size)
        {
            (entry.node, entry.digest_only) = (other.node.clone(), other.digest_only);
        }
        entry.moved |= entries[second].is_some_and(|other| other.moved);
        if self.swaps.contains(&Swap::Times) && self.hybrid.differs_in_time(name) {
            entry.mtime = entries[1]?.mtime;
        }
        Some(entry)
    }

    fn moved(&self, side: usize, entry: &Entry) -> Entry {
        let mut entry = entry.clone();
        let target = if let Node::Link(target) = &mut entry.node { Some(target) } else { None };
        for text in target.into_iter().chain(&mut entry.same_as) {
            *text = self.hybrid.sides[side].moved(text, self.project);
        }
        entry
    }

    /// The chosen side's order. A name that only the other side has follows the one that it followed there.
    fn listing(&self, dir: &BString) -> Option<Vec<Listed>> {
        let orders = self.hybrid.entries(dir).map(|entry| entry.filter(|dir| dir.is_dir())?.order.as_deref());
        if orders == [None, None] {
            return None;
        }
        let first = usize::from(self.swaps.contains(&Swap::from(Key::Order(dir.clone()))));
        let orders = orders.map(Option::unwrap_or_default);
        let kinds = orders.map(|order| order.iter().map(|it| (&it.0, it.1)).collect::<HashMap<_, _>>());
        let mut followers: HashMap<Option<&BString>, Vec<&Listed>> = HashMap::new();
        let mut last_shared = None;
        for listed in orders[1 - first] {
            if kinds[first].contains_key(&listed.0) {
                last_shared = Some(&listed.0);
            } else {
                followers.entry(last_shared).or_default().push(listed);
            }
        }
        let after = |name| followers.get(&name).into_iter().flatten().copied();
        let all = after(None).chain(orders[first].iter().flat_map(|it| [it].into_iter().chain(after(Some(&it.0)))));
        let present = |Listed(name, kind): &Listed| {
            let child = if dir == "." { name.clone() } else { path::join(dir, name) };
            let side = self.side(&child);
            let is_there = || self.known(side, &child).is_none_or(|known| known.exists()).then_some(*kind);
            Some(Listed(name.clone(), kinds[side].get(name).copied().or_else(is_there)?))
        };
        Some(all.filter_map(present).collect())
    }
}
