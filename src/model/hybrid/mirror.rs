//! A package that the two sides have in different places, as in two virtual environments.
//!
//! A hybrid has the chosen version in both places. Otherwise swapping the package would do nothing, and the
//! variable that leads to it would take the blame.

use bstr::{BStr, BString};

use crate::model::component::{Difference, Files, Key};
use crate::model::{Entry, Node, World, path};

pub struct Mirror {
    pub key: Key,
    /// By side, in portable form: the folder in which the two layouts begin to agree, and the files below it.
    roots: [BString; 2],
    files: [Vec<BString>; 2],
}

impl Mirror {
    pub fn of(sides: &[Files; 2], difference: &Difference) -> Option<Self> {
        let Key::Package(package) = &difference.key else { return None };
        let [a, b] = sides.each_ref().map(|side| {
            let owned = side.world.files.iter().filter(|(_, entry)| entry.package.as_ref() == Some(package));
            let mut owned: Vec<&BString> = owned.map(|(file, _)| file).collect();
            owned.sort_by_key(|file| (path::name(file) != "__init__.py", path::ancestors(file).count()));
            owned
        });
        let namesake = |file: &&BString| b.iter().find(|other| path::name(other) == path::name(file)).copied();
        let (first, second) = a.iter().find_map(|file| Some((*file, namesake(file)?)))?;
        let (first, second) = path::ancestors(first)
            .zip(path::ancestors(second))
            .find(|(first, second)| path::name(first) != path::name(second))?;
        let root = |side: usize, dir: &BStr| path::portable(dir, &sides[side].world.project).to_owned();
        let below = |files: &[&BString], dir: &BStr| -> Vec<BString> {
            files.iter().filter_map(|file| Some(path::below(file, dir)?.to_owned())).collect()
        };
        let mirror = Self {
            key: difference.key.clone(),
            roots: [root(0, first), root(1, second)],
            files: [below(&a, first), below(&b, second)],
        };
        // Where a side has looked into the other's place, what it found there is a difference like any other.
        let is_unknown = |side: usize| {
            let (files, other) = (&sides[side], 1 - side);
            let place = |file| path::join(&files.absolute(&mirror.roots[other]), file);
            mirror.files[other].iter().all(|file| files.known(&place(file)).is_none())
        };
        (is_unknown(0) && is_unknown(1)).then_some(mirror)
    }

    pub fn apply(&self, sides: &[Files; 2], chosen: usize, world: &mut World) {
        let other = 1 - chosen;
        let (from, to) =
            (sides[chosen].absolute(&self.roots[chosen]), path::absolute(&world.project, &self.roots[other]));
        for file in &self.files[other] {
            world.files.entry(path::join(&to, file)).and_modify(|entry| *entry = Entry::absent());
        }
        for file in &self.files[chosen] {
            let place = path::join(&to, file);
            let is_blocked =
                |dir: &BStr| world.files.get(dir).is_some_and(|it| !matches!(it.node, Node::Dir | Node::Absent));
            if let Some(entry) = sides[chosen].world.files.get(&path::join(&from, file))
                && !path::ancestors(&place).any(is_blocked)
            {
                world.put(&place, Entry { same_as: None, ..entry.clone() });
            }
        }
    }
}
