//! The small changes that another machine or another shell could bring to a world.

use std::path::Path;

use bstr::{BString, ByteSlice};

use crate::linux::arch::instructions;
use crate::model::component::Key;
use crate::model::{Hardware, World, path};
use crate::session::Variant;
use crate::session::runner::usable_cpus;

const THREAD_VARIABLES: [&str; 7] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "JULIA_NUM_THREADS",
    "GOMAXPROCS",
];
const HASH_SEEDS: [&str; 2] = ["PYTHONHASHSEED", "PERL_HASH_SEED"];
pub const LOCALE_FOLDER: &str = "/usr/lib/locale";
/// In the order of preference. The first sorts unlike C, the second also has a decimal comma.
const LANGUAGES: [&str; 3] = ["C", "en_US", "de_DE"];
/// These rules need no zone file. At any hour, one of the two is on another day than UTC.
const ZONES: [&str; 2] = ["EAST-13:45", "WEST+11:30"];
/// Not a multiple of the stack's alignment.
const PADDING: usize = 2903;

#[derive(Clone, Debug, PartialEq)]
pub enum Perturbation {
    Unset(BString),
    Set(BString, String),
    /// With this machine's locale files.
    Locale(String),
    Reverse(BString),
    Sort(BString),
    Cpus(usize),
    Instructions(usize),
    FixAddresses,
    Pad,
}

impl Perturbation {
    pub fn component(&self, world: &World) -> String {
        match self {
            Self::Unset(name) | Self::Set(name, _) => Key::Env(name.clone()).to_string(),
            Self::Locale(_) => Key::variable("LC_ALL").to_string(),
            Self::Reverse(dir) | Self::Sort(dir) => Key::Order(path::portable(dir, &world.project).into()).to_string(),
            Self::Cpus(_) => "cpu:count".into(),
            Self::Instructions(_) => "cpu:features".into(),
            Self::FixAddresses => "aslr".into(),
            Self::Pad => "env-size".into(),
        }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Unset(_) => "unset".into(),
            Self::Set(_, value) | Self::Locale(value) => format!("set to {value}"),
            Self::Reverse(_) => "reversed".into(),
            Self::Sort(_) => "sorted".into(),
            Self::Cpus(count) => format!("set to {count}"),
            Self::Instructions(level) => format!("without {}", instructions::LEVELS[*level].lacks),
            Self::FixAddresses => "switched off".into(),
            Self::Pad => format!("{PADDING} bytes larger"),
        }
    }

    pub fn apply(&self, variant: &mut Variant) {
        let world = variant.world.to_mut();
        match self {
            Self::Unset(name) => world.process.env.retain(|variable| variable.0 != *name),
            Self::Set(name, value) => world.process.set_variable(name.clone(), value.as_str()),
            Self::Locale(name) => world.process.set_variable("LC_ALL", name.as_str()),
            Self::Reverse(dir) | Self::Sort(dir) => match world.files.get_mut(dir).and_then(|dir| dir.order.as_mut()) {
                Some(order) if matches!(self, Self::Reverse(_)) => order.reverse(),
                Some(order) => order.sort_by(|a, b| a.0.cmp(&b.0)),
                None => {}
            },
            Self::Cpus(count) => drop(world.hardware.insert("cpu:affinity".into(), count.to_string())),
            Self::Instructions(level) => instructions::restrict(world, *level),
            Self::FixAddresses => variant.fixed_addresses = true,
            Self::Pad => world.process.set_variable("EVARC_PADDING", "x".repeat(PADDING)),
        }
    }
}

/// What can make a run repeatable that is not.
pub fn pins(world: &World) -> Vec<Perturbation> {
    let seeds = HASH_SEEDS.into_iter().filter(|name| world.process.variable(name).is_none_or(|seed| seed == "random"));
    let seeds = seeds.map(|name| Perturbation::Set(name.into(), "0".into()));
    seeds.chain([Perturbation::FixAddresses, Perturbation::Cpus(1)]).collect()
}

/// Each family is first tried as a whole, and taken apart only where that has an effect.
pub fn families(world: &World, here: &Hardware) -> Vec<Vec<Perturbation>> {
    let set_all = |names: &[&str], value: &str| -> Vec<_> {
        let changed = names.iter().filter(|name| world.process.variable(name) != Some(value.into()));
        changed.map(|name| Perturbation::Set((*name).into(), value.into())).collect()
    };
    let variables = || world.process.env.iter();
    let raised = variables().filter_map(|variable| {
        let number = variable.1.to_str().ok()?.parse::<i64>().ok()?.checked_add(1)?;
        Some(Perturbation::Set(variable.0.clone(), number.to_string()))
    });
    let listed =
        || world.files.iter().filter(|(_, it)| it.is_dir() && it.order.as_ref().is_some_and(|order| order.len() > 1));
    let mut families = vec![
        variables().map(|variable| Perturbation::Unset(variable.0.clone())).collect(),
        raised.collect(),
        listed().map(|(dir, _)| Perturbation::Reverse(dir.clone())).collect(),
        listed().map(|(dir, _)| Perturbation::Sort(dir.clone())).collect(),
    ];
    families.extend(["1", "3"].map(|count| set_all(&THREAD_VARIABLES, count)));
    families.extend(["1", "2", "3", "4"].map(|seed| set_all(&HASH_SEEDS, seed)));
    families.extend(ZONES.map(|zone| set_all(&["TZ"], zone)));
    families.push(set_all(&["LC_ALL"], "C"));

    let most = usable_cpus(here).unwrap_or(1);
    let granted = usable_cpus(&world.hardware).map_or(most, |count| count.min(most));
    let counts =
        std::collections::BTreeSet::from([1, granted.div_ceil(2), most]).into_iter().filter(|count| *count != granted);
    let levels = (0..instructions::LEVELS.len()).rev();
    let levels = levels.filter(|level| instructions::has(here, instructions::LEVELS[*level].lacks) == Some(true));
    let singles = locales().chain(counts.map(Perturbation::Cpus)).chain(levels.map(Perturbation::Instructions));
    families.extend(singles.chain([Perturbation::FixAddresses, Perturbation::Pad]).map(|single| vec![single]));
    families
}

/// Those that this machine has, as a folder or in its archive.
fn locales() -> impl Iterator<Item = Perturbation> {
    let archive = std::fs::read(Path::new(LOCALE_FOLDER).join("locale-archive")).unwrap_or_default();
    let is_installed = move |language: &&str| {
        let name = format!("{language}.utf8");
        Path::new(LOCALE_FOLDER).join(&name).is_dir() || archive.contains_str(format!("\0{name}\0"))
    };
    LANGUAGES.into_iter().filter(is_installed).map(|language| Perturbation::Locale(format!("{language}.UTF-8")))
}
