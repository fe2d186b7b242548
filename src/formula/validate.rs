//! Checks an evaluation and samples that may have come from anyone.

use std::collections::BTreeSet;

use super::{Mistake, Owner, Unit, check_formulas};
use crate::model::{CommandLine, Evaluation, FailureCause, Requirements, Sample, SampleKind};
use crate::{Error, Result};

pub const MAX_CELLS: usize = 100_000;
const MAX_MEASUREMENTS: usize = 2_000_000;
/// Of quantities, constants, values and claims, each.
pub const MAX_NAMES: usize = 2000;
pub const MAX_FACTORS: usize = 100;
const MAX_KERNELS: usize = 16;
const MAX_TRIALS: u32 = 1_000_000;
const MAX_SECONDS: f64 = 1e9;

/// After this, every index in the evaluation and its samples is in range, and every formula is sound.
pub fn validate(evaluation: &Evaluation, samples: &[Sample]) -> Result<()> {
    check_structure(evaluation, samples)?;
    check_formulas(evaluation).map_err(|(owner, mistake)| formula_error(evaluation, owner, mistake))
}

/// The key of the first requirement that is out of range, and what it must be.
pub fn check_requirements(requirements: &Requirements) -> Result<(), (&'static str, &'static str)> {
    let Requirements { tolerance, confidence, trials, warmup, budget, timeout } = *requirements;
    let is_duration = |seconds: f64| seconds > 0.0 && seconds <= MAX_SECONDS;
    let rules = [
        ("tolerance", (0.0..1.0).contains(&tolerance), "a share from 0 to below 1, such as 0.05 for 5%"),
        ("confidence", (0.5..=0.999_999).contains(&confidence), "a share from 0.5 to below 1, such as 0.95"),
        ("trials", trials.is_none_or(|trials| (1..=MAX_TRIALS).contains(&trials)), "from 1 to 1000000, or \"auto\""),
        ("warmup", warmup <= MAX_TRIALS, "from 0 to 1000000"),
        ("budget", budget.is_none_or(is_duration), "above zero and under 30 years"),
        ("timeout", timeout.is_none_or(is_duration), "above zero and under 30 years"),
    ];
    rules.into_iter().find(|(_, holds, _)| !holds).map_or(Ok(()), |(key, _, range)| Err((key, range)))
}

pub(super) fn formula_error(evaluation: &Evaluation, owner: Owner, mistake: Mistake) -> Error {
    let definition = owner.definition(evaluation);
    mistake.pointing_at(&definition.formula, None).during(format_args!("in the formula of `{}`", definition.name))
}

pub fn check_structure(evaluation: &Evaluation, samples: &[Sample]) -> Result<()> {
    check_requirements(&evaluation.requirements)
        .map_err(|(key, range)| Error::new(format!("`{key}` must be {range}")))?;
    check_names(evaluation)?;
    check_parts(evaluation)?;
    check_cells(evaluation)?;
    check_samples(evaluation, samples)
}

fn require(holds: bool, problem: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(problem())) }
}

fn distinct<'a>(kinds: &str, most: usize, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let mut seen = BTreeSet::new();
    for name in names {
        require(name.len() <= 4096, || format!("one of the {kinds} has a name of more than 4096 bytes"))?;
        require(seen.insert(name), || format!("two {kinds} are named `{name}`"))?;
        require(seen.len() <= most, || format!("there are more than {most} {kinds}"))?;
    }
    Ok(())
}

fn check_names(evaluation: &Evaluation) -> Result<()> {
    let Evaluation { instances, subjects, factors, quantities, constants, values, claims, .. } = evaluation;
    distinct("instances", MAX_CELLS, instances.iter().map(|instance| &instance.name))?;
    distinct("subjects", MAX_CELLS, subjects.iter().map(|subject| &subject.name))?;
    distinct("factors", MAX_FACTORS, factors.iter().map(|factor| &factor.name))?;
    factors.iter().try_for_each(|factor| distinct("levels", MAX_NAMES, factor.levels.iter()))?;
    distinct("quantities", MAX_NAMES, quantities.iter().map(|quantity| &quantity.name))?;
    distinct("constants", MAX_NAMES, constants.iter().map(|constant| &constant.name))?;
    distinct("values", MAX_NAMES, values.iter().map(|value| &value.name))?;
    distinct("claims", MAX_NAMES, claims.iter().map(|claim| &claim.name))
}

fn check_parts(evaluation: &Evaluation) -> Result<()> {
    let is_unit = |unit: &String| unit.len() <= 256 && Unit::parse(unit).scale.is_normal();
    for quantity in &evaluation.quantities {
        let mut tolerances = quantity.tolerance.iter().chain(&quantity.absolute_tolerance);
        let is_sound = tolerances.all(|own| own.is_finite() && *own >= 0.0) && quantity.unit.iter().all(is_unit);
        require(is_sound, || format!("the quantity `{}` has an impossible unit or tolerance", quantity.name))?;
    }
    for constant in &evaluation.constants {
        let is_sound = constant.value.is_finite() && constant.unit.iter().all(is_unit);
        require(is_sound, || format!("the constant `{}` has an impossible unit or value", constant.name))?;
    }
    for factor in &evaluation.factors {
        require(!factor.levels.is_empty(), || format!("the factor `{}` has no levels", factor.name))?;
    }
    let lines = evaluation.subjects.iter().flat_map(|subject| [&subject.run, &subject.serve, &subject.ready]);
    let is_empty = |line: &CommandLine| matches!(line, CommandLine::Args(args) if args.is_empty());
    require(!lines.chain([&evaluation.prepare]).flatten().any(is_empty), || "a command has no program".into())
}

fn check_cells(evaluation: &Evaluation) -> Result<()> {
    let Evaluation { instances, subjects, factors, quantities, cells, .. } = evaluation;
    require(cells.len() <= MAX_CELLS && cells.len() * quantities.len() <= MAX_MEASUREMENTS, || {
        format!("there are more than {MAX_CELLS} cells, or more than {MAX_MEASUREMENTS} quantities in all cells")
    })?;
    let subset = &evaluation.subset;
    let is_sound = subset.is_sorted_by(|a, b| a < b) && subset.iter().all(|it| (*it as usize) < instances.len());
    require(is_sound, || "the subset is out of order, or names an instance that the evaluation lacks".into())?;
    let levels: BTreeSet<(&String, &String)> =
        factors.iter().flat_map(|factor| factor.levels.iter().map(|level| (&factor.name, level))).collect();
    let mut seen = BTreeSet::new();
    for (index, cell) in cells.iter().enumerate() {
        let is_known = (cell.subject as usize) < subjects.len()
            && cell.instance.is_none_or(|instance| (instance as usize) < instances.len())
            && cell.levels.iter().all(|level| levels.contains(&level));
        require(is_known, || format!("cell {index} names a subject, instance or level that the evaluation lacks"))?;
        let is_new = seen.insert((cell.subject, cell.instance, evaluation.varied(cell).collect::<Vec<_>>()));
        require(is_new, || format!("the cell `{}` is listed twice", evaluation.cell_name(cell)))?;
    }
    Ok(())
}

fn check_samples(evaluation: &Evaluation, samples: &[Sample]) -> Result<()> {
    let quantities: BTreeSet<&String> = evaluation.quantities.iter().map(|quantity| &quantity.name).collect();
    let (mut seen, mut calibration) = (BTreeSet::new(), BTreeSet::new());
    for (index, sample) in samples.iter().enumerate() {
        let is_known = sample.machine.is_none_or(|machine| (machine as usize) < evaluation.machines.len())
            && (sample.cell as usize) < evaluation.cells.len();
        require(is_known, || format!("sample {index} names a cell or machine that the evaluation lacks"))?;
        require(sample.rows.is_empty(), || format!("sample {index} holds other samples"))?;
        if sample.kind == SampleKind::Calibration {
            calibration.extend(sample.values.keys());
            require(calibration.len() <= MAX_KERNELS, || {
                format!("there are more than {MAX_KERNELS} calibration kernels")
            })?;
            continue;
        }
        for name in sample.values.keys().chain(sample.iterations.keys()).chain(sample.reported.keys()) {
            require(quantities.contains(name), || format!("sample {index} has the undeclared quantity `{name}`"))?;
        }
        let may_recur = sample.kind == SampleKind::WarmUp || sample.failed_by(FailureCause::Interrupted);
        require(may_recur || seen.insert((sample.kind, sample.cell, sample.round)), || {
            format!("cell {} has two trials in round {}", sample.cell, sample.round)
        })?;
    }
    Ok(())
}
