//! What a recording has learnt since its last checkpoint, with its secrets taken out.

use std::collections::{BTreeMap, BTreeSet};

use bstr::BString;
use serde::{Deserialize, Serialize};

use crate::model::http::{Asker, Exchange};
use crate::model::{Blob, Bundle, Entry, Exit, Gap, GapKind, Node, Run, Sealed, Tree, Usage, World, path};
use crate::privacy;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Without its files.
    pub world: World,
    pub files: Tree,
    #[serde(default)]
    pub exchanges: Vec<Exchange>,
    pub gaps: BTreeSet<Gap>,
    pub withheld: BTreeSet<String>,
    /// The paths that traced runs changed on the real file system.
    pub written: BTreeSet<BString>,
    /// The inputs that sealing cut down or added, such as /etc/passwd. The machine has other content there.
    cut: BTreeSet<BString>,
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
    /// `roles` are those of the bundle's runs, and `found` has the files as they were before it was sealed.
    pub fn of(bundle: Sealed<Bundle>, roles: Vec<Role>, found: &Tree) -> Self {
        let Bundle { world, runs, gaps, withheld, .. } = bundle.into_inner();
        let mut world = world.unwrap_or_default();
        let files = std::mem::take(&mut world.files);
        let is_cut = |(file, entry): &(&BString, &Entry)| {
            (!entry.masked || privacy::is_account_table(file))
                && found.get(*file).is_none_or(|it| it.node != entry.node)
        };
        Self {
            cut: files.iter().filter(is_cut).map(|(file, _)| file.clone()).collect(),
            files,
            exchanges: world.http.iter().flat_map(|traffic| traffic.exchanges.iter().cloned()).collect(),
            world,
            gaps: gaps.into_iter().collect(),
            withheld: withheld.into_iter().collect(),
            runs: roles.into_iter().zip(runs.into_iter().map(Noted)).collect(),
            ..Self::default()
        }
    }

    /// Whether this machine should still have the file as the checkpoint does.
    pub fn is_as_found(&self, file: &BString) -> bool {
        !self.written.contains(file) && !self.cut.contains(file)
    }

    pub fn runs(&self) -> impl Iterator<Item = (Role, &Run)> {
        self.runs.iter().map(|(role, run)| (*role, &run.0))
    }

    pub fn whole_world(&self) -> World {
        let mut world = World { files: self.files.clone(), ..self.world.clone() };
        world.mend_hard_links();
        world.http.iter_mut().for_each(|traffic| traffic.exchanges = self.exchanges.clone().into());
        world
    }

    fn askers(&self) -> BTreeSet<Asker> {
        self.exchanges.iter().map(|exchange| exchange.asker).collect()
    }

    /// Leaves only what `earlier` lacks.
    pub fn subtract(&mut self, earlier: &Self) {
        // Another node may name another owner for the same file.
        let is_same = |one: &Entry, other: &Entry| *one == Entry { package: one.package.clone(), ..other.clone() };
        self.files.retain(|path, entry| earlier.files.get(path).is_none_or(|known| !is_same(known, entry)));
        let askers = earlier.askers();
        self.exchanges.retain(|exchange| !askers.contains(&exchange.asker));
        self.runs.retain(|role, run| earlier.runs.get(role) != Some(run));
        self.written.retain(|path| !earlier.written.contains(path));
        self.remarks.retain(|remark| !earlier.remarks.contains(remark));
    }

    /// Tasks that ran side by side know nothing of each other's findings, so each path keeps the most that is known.
    /// Once the world `is_settled`, they add to its files and packages only.
    pub fn add(&mut self, later: Self, is_settled: bool) {
        let askers = self.askers();
        self.exchanges.extend(later.exchanges.into_iter().filter(|exchange| !askers.contains(&exchange.asker)));
        for (path, mut entry) in later.files {
            if let Some(known) = self.files.get(&path) {
                match (&known.node, &entry.node) {
                    (Node::File(_) | Node::Sparse(_) | Node::Withheld, Node::Outline(_) | Node::Absent) => continue,
                    (Node::File(before), Node::File(now))
                        if before != now && !entry.masked && !later.cut.contains(&path) =>
                    {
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
        self.cut.extend(later.cut);
        self.runs.extend(later.runs);
        let remarks: Vec<_> = later.remarks.into_iter().filter(|remark| !self.remarks.contains(remark)).collect();
        self.remarks.extend(remarks);
        self.parcels.extend(later.parcels);
    }
}
