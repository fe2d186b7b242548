//! The differences between two worlds, numbered for the search.

use std::collections::BTreeMap;

use super::chance::Chances;
use crate::linux::arch::instructions;
use crate::linux::host::hardware;
use crate::model::chance::Chance;
use crate::model::component::Key;
use crate::model::fact;
use crate::model::hybrid::{Hybrid, Swap};
use crate::model::judgement::Difference;
use crate::model::{Edit, Evaluation, World};
use crate::search::Set;
use crate::session::edit::Donor;
use crate::session::runner::usable_cpus;

pub struct Items<'a> {
    pub donor: Donor<'a>,
    /// Without them, each hybrid draws anew.
    chances: Option<Chances>,
    /// The differences, then the files of each package.
    swaps: Vec<Swap>,
    /// How many of those are differences.
    pub count: usize,
    /// For each difference, the numbers of its files.
    pub files: Vec<Vec<usize>>,
}

impl<'a> Items<'a> {
    pub fn new(
        hybrid: &'a Hybrid<'a>,
        worlds: [&World; 2],
        evaluations: &'a [Evaluation; 2],
        chances: Option<Chances>,
    ) -> Self {
        let here = hardware::fingerprint();
        let granted = worlds.map(|world| usable_cpus(&world.hardware).into_iter().chain(usable_cpus(&here)).min());
        let levels = worlds.map(|world| instructions::level_for(&world.hardware, &here));
        let is_possible_here = |swap: &Swap| match swap {
            Swap::Component(Key::Hardware(name)) if name == fact::CPU_COUNT => granted[0] != granted[1],
            Swap::Component(Key::Hardware(_)) => levels[0] != levels[1],
            _ => true,
        };
        let on_both_sides = hybrid.comparison().differences.iter().filter(|it| it.a.is_some() && it.b.is_some());
        let declared = on_both_sides.filter(|it| evaluations[0].is_matrix() && it.key.starts_cells());
        let declared = declared.map(|it| it.key.clone().into());
        let mut swaps: Vec<Swap> = hybrid.swaps().into_iter().filter(is_possible_here).chain(declared).collect();
        swaps.extend(chances.iter().flat_map(Chances::swaps));
        let count = swaps.len();
        let mut number_files = |item: usize| {
            let (start, files) = (swaps.len(), hybrid.files_of(&swaps[item]));
            swaps.extend(files);
            (start..swaps.len()).collect()
        };
        let files = (0..count).map(&mut number_files).collect();
        Self { donor: Donor { hybrid, evaluations, here }, chances, swaps, count, files }
    }

    pub fn edits(&self, set: &Set) -> Vec<Edit> {
        set.iter().map(|item| Edit::Take(self.swaps[*item].clone())).collect()
    }

    pub fn world(&self, set: &Set) -> World {
        self.donor.mix(&self.edits(set)).0
    }

    pub fn holds_chance(&self) -> bool {
        self.chances.is_some()
    }

    pub fn chance(&self, set: &Set) -> Option<Chance> {
        Some(self.chances.as_ref()?.mixed(|swap| set.iter().any(|item| self.swaps[*item] == *swap)))
    }

    pub fn describe(&self, item: usize) -> Difference {
        if let Some(difference) = self.chances.as_ref().and_then(|chances| chances.difference(&self.swaps[item])) {
            return difference;
        }
        let (component, layer) = (self.swaps[item].to_string(), self.donor.hybrid.layer(&self.swaps[item]));
        let (a, b) =
            self.donor.hybrid.difference(&self.swaps[item]).map(|it| (it.a.clone(), it.b.clone())).unwrap_or_default();
        Difference { component, layer, a, b }
    }

    pub fn is_route(&self, item: usize) -> bool {
        self.donor.hybrid.is_route(&self.swaps[item])
    }

    pub fn destinations(&self, route: usize) -> Vec<Difference> {
        self.donor.hybrid.destinations(&self.swaps[route])
    }

    /// For each folder that only one side has, the differences inside it.
    pub fn contents(&self) -> BTreeMap<usize, Set> {
        let (hybrid, swaps) = (self.donor.hybrid, &self.swaps[..self.count]);
        let inside = |folder: &Swap| (0..self.count).filter(|part| hybrid.takes_along(folder, &swaps[*part])).collect();
        let folders = swaps.iter().enumerate().filter(|(_, swap)| hybrid.is_lone_folder(swap));
        folders.map(|(item, folder)| (item, inside(folder))).collect()
    }

    /// Whether `diff` lists it.
    pub fn is_shown(&self, item: usize) -> bool {
        self.donor.hybrid.difference(&self.swaps[item]).is_some_and(|difference| !difference.is_leftover)
    }

    /// The hardware that differs. This machine can stand in for it in part at best.
    pub fn hardware(&self) -> Vec<Difference> {
        let differences = self.donor.hybrid.comparison().differences.iter();
        differences.filter(|it| matches!(it.key, Key::Hardware(_))).map(Difference::from).collect()
    }
}
