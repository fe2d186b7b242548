//! Whether an unchanged world gives its recorded quantities here. What is learnt from changing it rests on that.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use crate::formula;
use crate::model::component::Key;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Bundle, Quantity, Sample, SampleKind, World, path};
use crate::session::Meter;
use crate::session::supply::locate;
use crate::stats::{agree, mean};
use crate::text::change;

/// Each quantity that repeats on one side and never has that number on the other, with its change.
pub fn unlike_quantities(meter: &Meter, world: &World, recorded: &[Sample], fresh: &[Sample]) -> Vec<(String, String)> {
    let (evaluation, mut unlike) = (meter.evaluation, Vec::new());
    let fresh: Vec<Sample> = fresh.iter().flat_map(Sample::by_cell).collect();
    let is_exact = |it: &&Quantity| !(it.source.is_usage() || it.source.is_harness() && formula::is_performance(it));
    for cell in BTreeSet::from_iter(fresh.iter().map(|sample| sample.cell)) {
        // Of a command that changes by round, only the first is run more than once.
        let last_round = if meter.changes_by_round(world, cell) { 0 } else { u32::MAX };
        let counts = |sample: &&Sample| sample.cell == cell && sample.round <= last_round;
        let is_good = |sample: &&Sample| sample.kind == SampleKind::Trial && sample.fault().is_none();
        let was_run = fresh.iter().any(|sample| counts(&sample));
        for quantity in evaluation.quantities.iter().filter(is_exact).filter(|_| was_run) {
            let number = |sample: &Sample| sample.values.get(&quantity.name).copied();
            let before: Vec<_> = recorded.iter().filter(counts).filter(is_good).filter_map(number).collect();
            let now: Vec<_> = fresh.iter().filter(counts).filter_map(number).collect();
            let name = evaluation.outcome_name(&quantity.name, &evaluation.cells[cell as usize]);
            unlike.extend(difference(quantity, &before, &now).map(|detail| (name, detail)));
        }
    }
    unlike
}

fn difference(quantity: &Quantity, before: &[f64], now: &[f64]) -> Option<String> {
    let repeats = |numbers: &[f64]| numbers.len() > 1 && numbers.iter().all(|it| *it == numbers[0]);
    let is_near = |from: f64, to: f64| match quantity.absolute_tolerance {
        _ if from == to || from.is_nan() && to.is_nan() => true,
        Some(tolerance) => (to - from).abs() <= tolerance,
        None => agree(from, to, quantity.tolerance),
    };
    let (from, Some(to)) = (*before.first()?, now.first()) else { return Some("is missing".into()) };
    // A fresh run of a harness is the mean of its rows.
    let of_rows = quantity.source.is_harness().then(|| mean(before));
    let meet = || before.iter().chain(&of_rows).any(|from| now.iter().any(|to| is_near(*from, *to)));
    ((repeats(before) || repeats(now)) && !meet()).then(|| change(from, *to))
}

/// The names of the components that `--env` and `--with` stand for.
pub fn given_components(bundle: &Bundle, env: &[(OsString, OsString)], with: &[(PathBuf, PathBuf)]) -> Vec<String> {
    let file = |(name, _): &(PathBuf, PathBuf)| {
        let world = bundle.world.as_ref()?;
        Some(path::component_name(&locate(world, path::of(name)).ok()?, &world.project))
    };
    env.iter().map(|(name, _)| Key::variable(name).to_string()).chain(with.iter().filter_map(file)).collect()
}

/// What was withheld from the recording and has not been given, with the way to supply it.
pub fn still_withheld(bundle: &Bundle, given: &[String]) -> Option<Note> {
    let is_given = |name: &str| given.iter().any(|own| path::is_within(name.as_bytes(), own));
    let names: Vec<_> =
        bundle.withheld.iter().filter(|name| !is_given(name) && !Key::named(name).is_chance()).cloned().collect();
    (!names.is_empty()).then(|| Notice::StillWithheld(names).into())
}
