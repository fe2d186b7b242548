//! The unpacked files that hybrids run on. Each run writes only what differs from them.

use super::items::Items;
use crate::error::Result;
use crate::model::{Bundle, Entry, Tree, World, fact};
use crate::search::Set;
use crate::session::stage::Stage;
use crate::session::workspace::{Workspace, world_of};
use crate::session::{Changes, Variant, thin};

/// The second side is unpacked too if writing it for each run would take more than this part of all the bytes.
const PART_WORTH_UNPACKING: u64 = 16;

pub struct Stages {
    /// The first bundle, with what only the second touched, ran or withheld.
    pub union: Bundle,
    first: Stage,
    second: Option<Stage>,
    supplies: Changes,
}

impl Stages {
    pub fn set(workspace: &Workspace, [a, b]: [&Bundle; 2], items: &Items, supplies: Changes) -> Result<Self> {
        let mut union = Bundle { world: Some(items.world(&Set::new())), ..a.clone() };
        union.runs.extend(b.runs.iter().cloned());
        union.withheld.extend(b.withheld.iter().filter(|name| !a.withheld.contains(name)).cloned());
        let mut last = items.world(&(0..items.count).collect());
        // The emulator has to be at hand if either side needs it.
        let foreign = world_of(b)?.hardware.get_key_value(fact::ARCH).filter(|(_, it)| *it != std::env::consts::ARCH);
        for world in union.world.iter_mut().chain([&mut last]) {
            world.hardware.extend(foreign.map(|(name, value)| (name.clone(), value.clone())));
        }
        thin::find_both_versions(workspace, [world_of(&union)?, &last], &supplies.with)?;
        thin::complete(workspace, &last, &supplies.with, |_| true)?;
        thin::complete_downloads(workspace, b, &supplies.with)?;
        let is_far = to_write(&world_of(&union)?.files, &last) > to_write(&Tree::new(), &last) / PART_WORTH_UNPACKING;
        let first = Stage::set(workspace, &union, &supplies)?;
        let second = is_far.then(|| Stage::set(workspace, &Bundle { world: Some(last), ..union.clone() }, &supplies));
        Ok(Self { union, first, second: second.transpose()?, supplies })
    }

    pub fn variant(&self, items: &Items, set: &Set) -> Result<Variant<'_>> {
        let mut variant = self.first.variant();
        variant.edit(&[items.edits(set), self.supplies.edits(&self.union)].concat(), Some(&items.donor))?;
        let to_write = |stage: &Stage| to_write(&stage.world.files, &variant.world);
        let stage = self.second.as_ref().filter(|second| to_write(second) < to_write(&self.first));
        Ok(Variant {
            runner: &stage.unwrap_or(&self.first).runner,
            chance: items.chance(set).map(Into::into),
            ..variant
        })
    }
}

/// In bytes.
fn to_write(base: &Tree, world: &World) -> u64 {
    let is_alike = |old: &Entry, new: &Entry| (&old.node, old.mtime) == (&new.node, new.mtime);
    let new = world.files.iter().filter(|(path, entry)| !base.get(*path).is_some_and(|old| is_alike(old, entry)));
    new.filter_map(|(_, entry)| entry.content()).fold(0, |sum, content| sum.saturating_add(content.size))
}
