//! The small changes that another machine or another shell could bring to a world.

use bstr::{BString, ByteSlice};

use crate::linux::arch::instructions;
use crate::linux::host::settings::{LOCALE_FOLDER, locale_files};
use crate::model::component::Key;
use crate::model::{Edit, Hardware, World, fact, path};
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
/// The second sorts unlike C. The last also has a decimal comma, and no locale is cleared without it.
const LANGUAGES: [&str; 3] = ["C", "en_US", "de_DE"];
/// These rules need no zone file. At any hour, one of the two is on another day than UTC.
const ZONES: [&str; 2] = ["EAST-13:45", "WEST+11:30"];
/// Not a multiple of the stack's alignment.
const PADDING: usize = 2903;

/// One edit, with the words for it.
pub struct Perturbation {
    pub component: String,
    pub tried: String,
    /// The last is the change itself. Any before it bring what that needs.
    pub edits: Vec<Edit>,
}

impl Perturbation {
    fn new(component: impl ToString, tried: impl Into<String>, edit: Edit) -> Self {
        Self { component: component.to_string(), tried: tried.into(), edits: vec![edit] }
    }

    fn set(name: impl Into<BString>, value: &str) -> Self {
        let name = name.into();
        Self::new(Key::Env(name.clone()), format!("set to {value}"), Edit::Set(name, value.into()))
    }

    fn cpus(count: usize) -> Self {
        Self::new(fact::CPU_COUNT, format!("set to {count}"), Edit::Cpus(count))
    }

    fn instructions(level: usize) -> Self {
        let tried = format!("without {}", instructions::LEVELS[level].lacks);
        Self::new(fact::CPU_FEATURES, tried, Edit::Instructions(level))
    }

    fn fixed_addresses() -> Self {
        Self::new("aslr", "switched off", Edit::FixAddresses)
    }

    /// With this machine's locale files.
    fn locale(language: &str) -> Self {
        let mut locale = Self::set("LC_ALL", &format!("{language}.UTF-8"));
        let files = Edit::Supply { name: LOCALE_FOLDER.into(), local: LOCALE_FOLDER.into() };
        locale.edits.splice(..0, is_installed(language).then_some(files));
        locale
    }
}

/// What can make a run repeatable that is not.
pub fn pins(world: &World) -> Vec<Perturbation> {
    let seeds = HASH_SEEDS.into_iter().filter(|name| world.process.variable(name).is_none_or(|seed| seed == "random"));
    let seeds = seeds.map(|name| Perturbation::set(name, "0"));
    let chance = (!world.chance.is_empty()).then(|| Perturbation::new(Key::Entropy, "as recorded", Edit::HoldChance));
    // The first is let go first, so that a narrower pin is named where it is enough.
    chance.into_iter().chain(seeds).chain([Perturbation::fixed_addresses(), Perturbation::cpus(1)]).collect()
}

/// Each family is first tried as a whole, and taken apart only where that has an effect.
pub fn families(world: &World, here: &Hardware) -> Vec<Vec<Perturbation>> {
    let set_all = |names: &[&str], value: &str| -> Vec<_> {
        let changed = names.iter().filter(|name| world.process.variable(name) != Some(value.into()));
        changed.map(|name| Perturbation::set(*name, value)).collect()
    };
    let variables = || world.process.env.iter();
    let raised = variables().filter_map(|variable| {
        let number = variable.1.to_str().ok()?.parse::<i64>().ok()?.checked_add(1)?;
        Some(Perturbation::set(variable.0.clone(), &number.to_string()))
    });
    let listed =
        || world.files.iter().filter(|(_, it)| it.is_dir() && it.order.as_ref().is_some_and(|order| order.len() > 1));
    let unset = |name: &BString| Perturbation::new(Key::Env(name.clone()), "unset", Edit::Unset(name.clone()));
    let order = |dir: &BString| Key::Order(path::portable(dir, &world.project).into());
    let mut families = vec![
        variables().map(|variable| unset(&variable.0)).collect(),
        raised.collect(),
        listed().map(|(dir, _)| Perturbation::new(order(dir), "reversed", Edit::Reverse(dir.clone()))).collect(),
        listed().map(|(dir, _)| Perturbation::new(order(dir), "sorted", Edit::Sort(dir.clone()))).collect(),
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
    let singles = locales().chain(counts.map(Perturbation::cpus)).chain(levels.map(Perturbation::instructions));
    let padded = Perturbation::new("env-size", format!("{PADDING} bytes larger"), Edit::Pad(PADDING));
    families.extend(singles.chain([Perturbation::fixed_addresses(), padded]).map(|single| vec![single]));
    families
}

fn is_installed(language: &str) -> bool {
    locale_files(&format!("{language}.UTF-8")).iter().any(|place| place.exists())
}

fn locales() -> impl Iterator<Item = Perturbation> {
    let is_tried = |language: &&str| is_installed(language) || LANGUAGES.last() == Some(language);
    LANGUAGES.into_iter().filter(is_tried).map(Perturbation::locale)
}
