//! Finds which output of each run is which, also where their names hold a date, a pid or a random id.

use std::collections::{BTreeMap, HashMap, VecDeque};

use bstr::{BStr, BString};

use super::findings::Findings;
use super::setting::Setting;
use super::sides::{Role, Sides};
use super::{Side, text};
use crate::model::{Blob, Entry, Node, path};

/// One output. Each side has its portable path, which is the row's own name where that side did not change it.
pub struct Row<'a> {
    pub name: &'a BStr,
    pub paths: Sides<(Side<'a>, &'a BStr)>,
    /// How the names differ.
    pub findings: Findings,
}

impl Row<'_> {
    pub fn is_withheld(&self) -> bool {
        let is_withheld = |(side, name): &(Side, &BStr)| {
            side.run.outputs.get(&path::absolute(&side.world.project, name)).is_some_and(|it| it.node == Node::Withheld)
        };
        self.paths.iter().any(is_withheld)
    }
}

type Output<'a> = (&'a BStr, &'a Entry);

/// What each side wrote, by the side's position.
type Slots<'a> = BTreeMap<usize, Output<'a>>;

pub fn rows<'a>(sides: &Sides<Side<'a>>, setting: &mut Setting) -> Vec<Row<'a>> {
    let mut table = Vec::new();
    for (position, side) in sides.iter().enumerate() {
        add_side(&mut table, position, *side);
    }
    let mut rows = Vec::new();
    let ordinary = sides.iter().count() - sides.with(Role::Slowed).count();
    for slots in table.into_iter().filter(|slots| slots.range(..ordinary).next().is_some()) {
        let Some(&(name, _)) = slots.values().next() else { continue };
        let mut positions = 0..;
        let written = sides.map(|_| positions.next().and_then(|position| slots.get(&position)).map(|output| output.0));
        let mut findings = Findings::default();
        if let Some(names) = written.clone().filter_map(|name| name) {
            text::compare_names(&names.map(|name| &***name), "name", setting, &mut findings);
        }
        let of_names = findings.clone().finish(setting.evidence.slowed > 0);
        if of_names.difference.is_some() || of_names.variation.is_some() {
            let mut names: Vec<_> = slots.values().map(|output| output.0).collect();
            names.sort();
            names.dedup();
            let apart = |name| Row { name, paths: sides.map(|side| (*side, name)), findings: Findings::default() };
            rows.extend(names.into_iter().map(apart));
            continue;
        }
        let ids = findings.volatile.iter().map(|field| [&field.recorded, &field.replayed].map(|id| id.as_str().into()));
        setting.ids.extend(ids);
        let mut names = written.iter();
        let paths = sides.map(|side| (*side, names.next().copied().flatten().unwrap_or(name)));
        rows.push(Row { name, paths, findings });
    }
    rows.sort_by_key(|row| row.name);
    rows.dedup_by_key(|row| row.name);
    rows
}

/// Pairs by name, then by the name's shape and the content, then by the shape in order of writing.
fn add_side<'a>(table: &mut Vec<Slots<'a>>, position: usize, side: Side<'a>) {
    let portable = |(path, entry): (&'a BString, &'a Entry)| (path::portable(path, &side.world.project), entry);
    let is_output = |(path, entry): &(&BString, &Entry)| {
        let is_file = |entry: &Entry| entry.exists() && !entry.is_dir();
        is_file(entry) || side.world.files.get(*path).is_some_and(is_file)
    };
    let mut left: Vec<Output> = side.run.outputs.iter().filter(is_output).map(portable).collect();
    pair_by(table, position, &mut left, |(name, _)| Some(name));
    let shape = |(name, entry): Output| entry.exists().then(|| text::shape_of_name(name, false));
    pair_by(table, position, &mut left, |output| -> Option<(_, Blob)> { shape(output).zip(output.1.content()) });
    pair_by(table, position, &mut left, shape);
    pair_by(table, position, &mut left, |(name, entry)| entry.exists().then(|| text::shape_of_name(name, true)));
    table.extend(left.into_iter().map(|output| Slots::from([(position, output)])));
}

fn pair_by<'a, K: std::hash::Hash + Eq>(
    table: &mut [Slots<'a>],
    position: usize,
    left: &mut Vec<Output<'a>>,
    key: impl Fn(Output<'a>) -> Option<K>,
) {
    if left.is_empty() {
        return;
    }
    let open = table.iter().enumerate().filter(|(_, slots)| !slots.contains_key(&position));
    let mut open: Vec<_> = open.filter_map(|(row, slots)| Some((row, *slots.values().next()?))).collect();
    open.sort_by_key(|(_, (name, entry))| (entry.mtime, *name));
    let mut waiting: HashMap<K, VecDeque<usize>> = HashMap::new();
    for (key, row) in open.into_iter().filter_map(|(row, output)| Some((key(output)?, row))) {
        waiting.entry(key).or_default().push_back(row);
    }
    if waiting.is_empty() {
        return;
    }
    left.sort_by_key(|(name, entry)| (entry.mtime, *name));
    left.retain(|&output| {
        let row = key(output).and_then(|key| waiting.get_mut(&key)?.pop_front());
        row.map(|row| table[row].insert(position, output)).is_none()
    });
}
