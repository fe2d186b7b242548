//! Carries out edits. Flags, hybrids and perturbations all change a world through here.

use super::Variant;
use super::supply::{Supplied, supply};
use crate::error::{Error, Result};
use crate::linux::arch::instructions;
use crate::model::chance::Pinning;
use crate::model::component::Key;
use crate::model::hybrid::{Hybrid, Swap};
use crate::model::{Edit, Evaluation, Hardware, Listed, World, fact};

const PADDING: &str = "EVARC_PADDING";

/// The other bundle, from which `Edit::Take` takes.
pub struct Donor<'a> {
    pub hybrid: &'a Hybrid<'a>,
    /// The first bundle's, and its own.
    pub evaluations: &'a [Evaluation; 2],
    pub here: Hardware,
}

impl Donor<'_> {
    /// The world with all that these edits take, and the evaluation where that starts its cells in another way.
    pub fn mix(&self, edits: &[Edit]) -> (World, Option<Evaluation>) {
        let swaps: Vec<Swap> = edits.iter().filter_map(Edit::swap).cloned().collect();
        let mut world = self.hybrid.world(&swaps);
        if let Some(level) = instructions::level_for(&world.hardware, &self.here) {
            instructions::restrict(&mut world, level);
        }
        let mut evaluation = None;
        for key in swaps.iter().filter_map(Swap::key).filter(|key| Key::starts_cells(key)) {
            evaluation.get_or_insert_with(|| self.evaluations[0].clone()).take(key, &self.evaluations[1]);
        }
        (world, evaluation)
    }
}

impl Variant<'_> {
    /// What is taken from the donor comes first and all at once, since its parts depend on each other.
    /// Of the other edits, a later one overrides an earlier one.
    pub fn edit(&mut self, edits: &[Edit], donor: Option<&Donor>) -> Result<Supplied> {
        if let Some(donor) = donor {
            let (world, evaluation) = donor.mix(edits);
            (self.world, self.evaluation) = (std::borrow::Cow::Owned(world), evaluation);
        }
        let (world, secrets, staging) = (self.world.to_mut(), &self.runner.secrets, &self.runner.staging);
        let mut supplied = Supplied::default();
        for edit in edits {
            match edit {
                Edit::Take(_) => {}
                Edit::Give(name, value) => {
                    secrets.supply_variable(name.as_ref(), value.as_ref());
                    world.process.set_variable(name.clone(), value.clone());
                }
                Edit::Set(name, value) => world.process.set_variable(name.clone(), value.as_str()),
                Edit::Unset(name) => world.process.env.retain(|variable| variable.0 != *name),
                Edit::Pad(length) => world.process.set_variable(PADDING, "x".repeat(*length)),
                Edit::Supply { name, local } => supply(world, name, local, secrets, staging, &mut supplied)?,
                Edit::Reverse(dir) => listing(world, dir).reverse(),
                Edit::Sort(dir) => listing(world, dir).sort_by(|a, b| a.0.cmp(&b.0)),
                Edit::Cpus(count) => {
                    let count = possible(*count)?.to_string();
                    world.hardware.extend([fact::AFFINITY, fact::CPUS_SHOWN].map(|name| (name.into(), count.clone())));
                }
                Edit::Command(args) => world.process.args = world.behind_entry_point(args.clone()),
                Edit::Instructions(level) => instructions::restrict(world, *level),
                Edit::FixAddresses => self.fixed_addresses = true,
                Edit::HoldChance => self.chance = Some(world.chance.pinning(Pinning::Seeds).into()),
            }
        }
        world.mend_hard_links();
        secrets.unseal(world, staging)?;
        Ok(supplied)
    }
}

fn listing<'w>(world: &'w mut World, dir: &bstr::BString) -> &'w mut [Listed] {
    world.files.get_mut(dir).and_then(|dir| dir.order.as_deref_mut()).unwrap_or_default()
}

fn possible(cpus: usize) -> Result<usize> {
    let here = rustix::thread::sched_getaffinity(None)?.count() as usize;
    if (1..=here).contains(&cpus) {
        return Ok(cpus);
    }
    Err(Error::new(format!("--cpus {cpus} is not possible here")).with_hint(format!("evarc may use {here}")))
}
