//! The differences between two worlds, numbered for the search.

use crate::linux::arch::instructions;
use crate::linux::host::hardware;
use crate::model::component::Key;
use crate::model::hybrid::{Hybrid, Swap};
use crate::model::judgement::Difference;
use crate::model::{Evaluation, Hardware, World};
use crate::search::Set;
use crate::session::runner::usable_cpus;

pub struct Items<'a> {
    hybrid: &'a Hybrid<'a>,
    /// The differences, then the files of each package.
    swaps: Vec<Swap>,
    /// How many of those are differences.
    pub count: usize,
    /// For each difference, the numbers of its files.
    pub files: Vec<Vec<usize>>,
    evaluations: &'a [Evaluation; 2],
    here: Hardware,
}

impl<'a> Items<'a> {
    pub fn new(hybrid: &'a Hybrid<'a>, worlds: [&World; 2], evaluations: &'a [Evaluation; 2]) -> Self {
        let here = hardware::fingerprint();
        let granted = worlds.map(|world| usable_cpus(&world.hardware).into_iter().chain(usable_cpus(&here)).min());
        let levels = worlds.map(|world| instructions::level_for(&world.hardware, &here));
        let is_possible_here = |swap: &Swap| match swap {
            Swap::Component(Key::Hardware(name)) if name == "cpu:count" => granted[0] != granted[1],
            Swap::Component(Key::Hardware(_)) => levels[0] != levels[1],
            _ => true,
        };
        let on_both_sides = hybrid.comparison().differences.iter().filter(|it| it.a.is_some() && it.b.is_some());
        let declared = on_both_sides.filter(|it| evaluations[0].is_matrix() && starts_cells(&it.key));
        let declared = declared.map(|it| it.key.clone().into());
        let mut swaps: Vec<Swap> = hybrid.swaps().into_iter().filter(is_possible_here).chain(declared).collect();
        let count = swaps.len();
        let mut number_files = |item: usize| {
            let (start, files) = (swaps.len(), hybrid.files_of(&swaps[item]));
            swaps.extend(files);
            (start..swaps.len()).collect()
        };
        let files = (0..count).map(&mut number_files).collect();
        Self { hybrid, swaps, count, files, evaluations, here }
    }

    /// The world, and the evaluation where its cells are not started as on the first side.
    pub fn mix(&self, set: &Set) -> (World, Option<Evaluation>) {
        let swaps: Vec<Swap> = set.iter().map(|item| self.swaps[*item].clone()).collect();
        let mut world = self.hybrid.world(&swaps);
        if let Some(level) = instructions::level_for(&world.hardware, &self.here) {
            instructions::restrict(&mut world, level);
        }
        let mut evaluation = None;
        for swap in &swaps {
            if let Swap::Component(key) = swap
                && starts_cells(key)
            {
                take(key, evaluation.get_or_insert_with(|| self.evaluations[0].clone()), &self.evaluations[1]);
            }
        }
        (world, evaluation)
    }

    pub fn describe(&self, item: usize) -> Difference {
        let (component, layer) = self.hybrid.describe(&self.swaps[item]);
        let (a, b) =
            self.hybrid.difference(&self.swaps[item]).map(|it| (it.a.clone(), it.b.clone())).unwrap_or_default();
        Difference { component, layer, a, b }
    }

    /// Whether `diff` lists it.
    pub fn is_shown(&self, item: usize) -> bool {
        self.hybrid.difference(&self.swaps[item]).is_some_and(|difference| !difference.is_leftover)
    }

    /// The hardware that differs. This machine can stand in for it in part at best.
    pub fn hardware(&self) -> Vec<Difference> {
        let differences = self.hybrid.comparison().differences.iter();
        differences.filter(|it| matches!(it.key, Key::Hardware(_))).map(Difference::from).collect()
    }
}

/// Whether it goes into the command lines of a matrix.
fn starts_cells(key: &Key) -> bool {
    matches!(key, Key::Subject(_) | Key::Instance(_) | Key::Factor(_))
}

fn take(key: &Key, own: &mut Evaluation, other: &Evaluation) {
    fn copy<T: Clone>(own: &mut [T], other: &[T], is_it: impl Fn(&T) -> bool) {
        if let (Some(own), Some(other)) = (own.iter_mut().find(|it| is_it(it)), other.iter().find(|it| is_it(it))) {
            *own = other.clone();
        }
    }
    match key {
        Key::Subject(name) => copy(&mut own.subjects, &other.subjects, |it| it.name == *name),
        Key::Instance(name) => copy(&mut own.instances, &other.instances, |it| it.name == *name),
        // Only the baseline can differ between two cells of one name.
        Key::Factor(name) => {
            let baseline = |of: &Evaluation| of.factors.iter().find(|it| it.name == *name)?.levels.first().cloned();
            let (Some(old), Some(new)) = (baseline(own), baseline(other)) else { return };
            let levels = own.cells.iter_mut().filter_map(|cell| cell.levels.get_mut(name));
            levels.filter(|level| **level == old).for_each(|level| *level = new.clone());
        }
        _ => {}
    }
}
