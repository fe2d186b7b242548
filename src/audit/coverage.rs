//! Whether there are enough instances, and every subject has a result on each.

use std::collections::{BTreeMap, BTreeSet};

use super::{Case, Finding, Rule};
use crate::formula::steps::Key;
use crate::model::Evaluation;
use crate::text::{count, some_of};

/// The keys by which an instance says which program it is a workload of.
const PROGRAM_KEYS: [&str; 5] = ["program", "prog", "benchmark", "application", "app"];
/// A table may name the program as its instance, and the workload in a further column.
const WORKLOAD_KEYS: [&str; 3] = ["workload", "input", "dataset"];

pub fn single_instance(case: &Case) -> Option<Finding> {
    let evaluation = case.evaluation;
    let mut by_subject: BTreeMap<u32, BTreeSet<u32>> = BTreeMap::new();
    for cell in &evaluation.cells {
        by_subject.entry(cell.subject).or_default().extend(cell.instance);
    }
    let all: BTreeSet<u32> = by_subject.values().flatten().copied().collect();
    // The trials of a lone command say how long it takes, and nothing about other inputs.
    let generalises = by_subject.len() > 1 || !evaluation.claims.is_empty();
    let subjects = count(by_subject.len(), "subject");
    let evidence = match all.first() {
        None => generalises.then(|| format!("the study has no instances, so each of its {subjects} ran on one input")),
        Some(only) if all.len() == 1 => {
            Some(format!("everything ran on one instance, `{}`", case.instance_name(*only)))
        }
        Some(_) if by_subject.values().all(|own| own.len() < 2) => Some(format!("each of {subjects} has one instance")),
        Some(_) => one_workload_each(evaluation),
    };
    let effect = format!("nothing shows that {} would be the same on another input", case.resting_on(|_| true));
    Rule::SingleInstance.finding(Vec::from_iter(evidence), effect)
}

fn one_workload_each(evaluation: &Evaluation) -> Option<String> {
    // Each instance's name with each value that it has for the key; `None` unless all have one.
    let pairs = |key: &&str| {
        let cells =
            evaluation.cells.iter().filter_map(|cell| Some((cell, &evaluation.instances[cell.instance? as usize])));
        let pairs = cells.map(|(cell, it)| Some([&it.name, it.placeholders.get(*key).or(cell.levels.get(*key))?]));
        pairs.collect::<Option<BTreeSet<_>>>()
    };
    let in_column = |key: &&&str| evaluation.is_from_harness() && evaluation.factors.iter().any(|it| it.name == **key);
    let by_key = PROGRAM_KEYS.iter().find_map(pairs).map(|pairs| (pairs, 1));
    let (pairs, side) = by_key.or_else(|| Some((WORKLOAD_KEYS.iter().filter(in_column).find_map(pairs)?, 0)))?;
    let programs = Vec::from_iter(BTreeSet::from_iter(pairs.iter().map(|pair| pair[side])));
    (programs.len() == pairs.len()).then(|| format!("each program has one workload: {}", some_of(&programs, 4)))
}

pub fn missing_cells(case: &Case) -> Option<Finding> {
    let (table, evaluation) = (case.table(), case.evaluation);
    let (mut evidence, mut faulty) = (Vec::new(), BTreeSet::new());
    for key in table.keys().filter(|key| evaluation.runs(&evaluation.cells[key.cell])) {
        let (trials, lost) = (&table.trials[key.cell], table.lost(key));
        let failed: Vec<String> = trials.iter().filter_map(|sample| sample.fault()).collect();
        let cell = || evaluation.cell_name(&evaluation.cells[key.cell]);
        let fault = match failed.first() {
            _ if faulty.contains(&key.cell) => continue,
            _ if trials.is_empty() => format!("`{}` has no trial", cell()),
            Some(cause) => {
                format!("`{}` failed in {} of {}: {cause}", cell(), failed.len(), count(trials.len(), "trial"))
            }
            None if lost > 0 && case.focus.contains(&key) => {
                format!("{} has no number in {lost} of {}", table.name(key), count(trials.len(), "trial"))
            }
            None => continue,
        };
        faulty.insert(key.cell);
        evidence.push(fault);
    }
    evidence.extend(holes(case, &faulty));
    let effect = format!(
        "{} rest on what finished, which is often the easy cases, or set unlike sets of instances side by side",
        case.resting_on(|key| faulty.contains(&key.cell))
    );
    Rule::MissingCells.finding(evidence, effect)
}

/// An instance, and the levels there that are no baseline.
type Place<'a> = (u32, Vec<(&'a str, &'a str)>);

/// The instances that a subject lacks and its rivals have. Subjects with no instance in common are no rivals, and a
/// level that a subject has nowhere may be one that it cannot have.
fn holes(case: &Case, reported: &BTreeSet<usize>) -> Vec<String> {
    let place_of = |key: &Key| {
        let cell = &case.evaluation.cells[key.cell];
        Some((cell.instance?, case.evaluation.varied(cell).collect()))
    };
    let mut lacking: BTreeMap<u32, BTreeSet<Place>> = BTreeMap::new();
    let reported =
        reported.iter().flat_map(|cell| case.quantities().into_iter().map(|quantity| Key { cell: *cell, quantity }));
    let quantities = case.quantities();
    let measured = case.table().keys().filter(|key| quantities.contains(&key.quantity));
    for contest in case.contests(measured.chain(reported)).into_values() {
        let mut suites: BTreeMap<BTreeSet<Place>, Vec<u32>> = BTreeMap::new();
        for (subject, keys) in &contest {
            suites.entry(keys.iter().filter_map(place_of).collect()).or_default().push(*subject);
        }
        for (own, subjects) in &suites {
            let (instances, levels): (BTreeSet<u32>, BTreeSet<_>) =
                own.iter().map(|(it, levels)| (*it, levels)).unzip();
            let is_rival = |other: &&BTreeSet<Place>| other.iter().any(|(it, _)| instances.contains(it));
            let rivals = suites.keys().take(super::confounding::MOST_SETS).filter(is_rival);
            let is_due = |(_, at): &&Place| levels.contains(at);
            let absent: BTreeSet<Place> =
                rivals.flat_map(|other| other.difference(own)).filter(is_due).cloned().collect();
            for subject in subjects.iter().filter(|_| !absent.is_empty()) {
                lacking.entry(*subject).or_default().extend(absent.iter().cloned());
            }
        }
    }
    let name = |(instance, levels): Place| {
        let levels: String = levels.iter().map(|(factor, level)| [", ", factor, "=", level].concat()).collect();
        format!("`{}{levels}`", case.instance_name(instance))
    };
    let describe = |(subject, absent): (u32, BTreeSet<Place>)| {
        let names: Vec<String> = absent.into_iter().map(name).collect();
        format!("`{}` has no result on {}, where others have one", case.subject_name(subject), some_of(&names, 4))
    };
    lacking.into_iter().map(describe).collect()
}
