//! Finds the cells of an evaluation in the results of another run, by their names.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::shown;
use crate::error::Result;
use crate::formats::results::Results;
use crate::model::{Evaluation, Failure, FailureCause, Sample};
use crate::text::some_of;

/// Subject, instance and levels.
type Identity<'a> = (Option<&'a str>, Option<&'a str>, &'a BTreeMap<String, String>);

/// Gives a run's sample at least one row for every cell, and notes what has no place among them.
pub fn rows(evaluation: &Evaluation, file: &str, results: &Result<Results>, run: &mut Sample) {
    let has_metrics = evaluation.quantities.iter().any(|quantity| !quantity.source.is_harness());
    let mut rows = Vec::from_iter(has_metrics.then(|| Sample { notes: Vec::new(), ..run.clone() }));
    let first = rows.len();
    let lack = match results {
        // What a run wrote before it was cut off need not be whole.
        _ if run.failure.is_some() => String::new(),
        Ok(results) => {
            rows.extend(matched(evaluation, first, results, file, &mut run.notes));
            format!("it is not in {}", shown(file))
        }
        Err(error) => error.to_string().lines().next().unwrap_or_default().into(),
    };
    let failure = run.failure.clone().or(Some(Failure { cause: FailureCause::Error, detail: lack }));
    let found: BTreeSet<u32> = rows.iter().map(|row| row.cell).collect();
    let missing = (first as u32..evaluation.cells.len() as u32).filter(|cell| !found.contains(cell));
    rows.extend(missing.map(|cell| Sample { cell, failure: failure.clone(), ..Sample::default() }));
    run.rows = rows;
}

/// The harness's cells begin at `first`.
fn matched(own: &Evaluation, first: usize, results: &Results, file: &str, notes: &mut Vec<String>) -> Vec<Sample> {
    let fresh = &results.evaluation.named_like(own);
    // hyperfine names a command by its arguments, which may be just what was changed.
    let by_subject = results.format != "hyperfine" || own.subjects.len() > first + 1 || fresh.subjects.len() > 1;
    let places: HashMap<Identity, u32> = identities(own, by_subject).zip(0..).skip(first).collect();
    let cells: Vec<Option<u32>> = identities(fresh, by_subject).map(|it| places.get(&it).copied()).collect();
    let known = own.quantities.iter().filter(|quantity| quantity.source.is_harness());
    let known: BTreeSet<_> = known.map(|quantity| (&quantity.name, &quantity.unit)).collect();
    let new_quantities = fresh.quantities.iter().filter(|it| !known.contains(&(&it.name, &it.unit)));
    let new_quantities: BTreeSet<&String> = new_quantities.map(|quantity| &quantity.name).collect();

    let new_cells = fresh.cells.iter().zip(&cells).filter(|(_, place)| place.is_none());
    let new_cells = new_cells.map(|(cell, _)| format!("({})", fresh.cell_name(cell)));
    let new: Vec<String> = new_quantities.iter().copied().cloned().chain(new_cells).collect();
    notes.extend(results.notes.iter().cloned());
    if !new.is_empty() {
        notes.push(format!("{} also holds {}, which the recorded run did not give", shown(file), some_of(&new, 4)));
    }
    let row = |sample: &Sample| {
        let mut row = Sample { cell: cells[sample.cell as usize]?, ..sample.clone() };
        row.values.retain(|name, _| !new_quantities.contains(name));
        row.iterations.retain(|name, _| !new_quantities.contains(name));
        row.reported.retain(|name, _| !new_quantities.contains(name));
        row.curves.retain(|name, _| !new_quantities.contains(name));
        Some(row)
    };
    results.samples.iter().filter_map(row).collect()
}

fn identities(evaluation: &Evaluation, by_subject: bool) -> impl Iterator<Item = Identity<'_>> {
    let suffix = cpu_suffix(evaluation).unwrap_or_default();
    evaluation.cells.iter().map(move |cell| {
        let subject = by_subject.then(|| evaluation.subjects[cell.subject as usize].name.as_str());
        let instance = cell.instance.map(|instance| evaluation.instances[instance as usize].name.as_str());
        (subject, instance.map(|name| &name[..name.len() - suffix.len()]), &cell.levels)
    })
}

/// Go ends the name of every benchmark in the number of CPUs, as in `BenchmarkSort-8`.
fn cpu_suffix(evaluation: &Evaluation) -> Option<&str> {
    let name = &evaluation.instances.first().filter(|_| evaluation.harness() == Some("go"))?.name;
    let suffix = &name[name.rfind('-')?..];
    let is_common = evaluation.instances.iter().all(|instance| instance.name.ends_with(suffix));
    (is_common && suffix[1..].parse::<u32>().is_ok()).then_some(suffix)
}
