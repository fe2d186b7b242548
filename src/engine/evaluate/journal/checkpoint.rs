//! What a recording has learnt since its last checkpoint, with its secrets taken out.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::model::{Blob, Entry, Exit, Gap, GapKind, Node, Run, Tree, Usage, World, path};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Without its files.
    pub world: World,
    pub files: Tree,
    pub gaps: BTreeSet<Gap>,
    pub withheld: BTreeSet<String>,
    /// The paths that traced runs changed on the real file system.
    pub written: BTreeSet<BString>,
    pub runs: BTreeMap<Role, Noted>,
    pub remarks: Vec<String>,
    /// The journal's files that hold the content.
    pub parcels: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    Prepare,
    /// A cell's first run.
    Traced(u32),
    /// The run whose outputs stand for a cell.
    Reference(u32),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Noted(#[serde(with = "RunFields")] pub Run);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Run")]
struct RunFields {
    cell: Option<u32>,
    started: i64,
    exit: Exit,
    usage: Usage,
    stdout: Blob,
    stderr: Blob,
    outputs: Tree,
}

impl Checkpoint {
    pub fn runs(&self) -> impl Iterator<Item = (Role, &Run)> {
        self.runs.iter().map(|(role, run)| (*role, &run.0))
    }

    pub fn add_run(&mut self, role: Role, run: Run) {
        self.runs.insert(role, Noted(run));
    }

    pub fn whole_world(&self) -> World {
        let mut world = World { files: self.files.clone(), ..self.world.clone() };
        world.mend_hard_links();
        world
    }

    /// Leaves only what `earlier` lacks.
    pub fn subtract(&mut self, earlier: &Self) {
        // Another node may name another owner for the same file.
        let is_same = |one: &Entry, other: &Entry| *one == Entry { package: one.package.clone(), ..other.clone() };
        self.files.retain(|path, entry| earlier.files.get(path).is_none_or(|known| !is_same(known, entry)));
        self.runs.retain(|role, run| earlier.runs.get(role) != Some(run));
        self.written.retain(|path| !earlier.written.contains(path));
        self.remarks.retain(|remark| !earlier.remarks.contains(remark));
    }

    /// Tasks that ran side by side know nothing of each other's findings, so each path keeps the most that is known.
    /// Once the world `is_settled`, they add to its files and packages only.
    pub fn add(&mut self, later: Self, is_settled: bool) {
        for (path, mut entry) in later.files {
            if let Some(known) = self.files.get(&path) {
                match (&known.node, &entry.node) {
                    (Node::File(_) | Node::Withheld, Node::Outline(_) | Node::Absent) => continue,
                    (Node::File(before), Node::File(now)) if before != now && !entry.masked => {
                        let name = path::shown(&path, &self.world.project);
                        self.gaps.insert(Gap::new(GapKind::ChangedInput, format!("{name} differed between two tasks")));
                        continue;
                    }
                    _ => entry.order = entry.order.or(known.order.clone().filter(|_| known.node == entry.node)),
                }
            }
            self.files.insert(path, entry);
        }
        if is_settled {
            later.world.packages.into_iter().for_each(|(name, it)| _ = self.world.packages.entry(name).or_insert(it));
        } else {
            self.world = later.world;
        }
        self.gaps.extend(later.gaps);
        self.withheld.extend(later.withheld);
        self.written.extend(later.written);
        self.runs.extend(later.runs);
        let remarks: Vec<_> = later.remarks.into_iter().filter(|remark| !self.remarks.contains(remark)).collect();
        self.remarks.extend(remarks);
        self.parcels.extend(later.parcels);
    }
}
