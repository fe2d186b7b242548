//! An evaluation that the reader has edited, and the recording seen in its shape.

use std::collections::HashMap;
use std::path::Path;

use super::ReplayOptions;
use crate::error::{Error, Result};
use crate::formats::spec::{self, Spec};
use crate::model::component::Key;
use crate::model::notice::Notice;
use crate::model::{Bundle, Definition, Evaluation, Quantity, SampleKind};
use crate::session::changes::names_evaluation;

/// The file that takes the place of the recorded evarc.toml.
pub fn file<'a>(recorded: &Bundle, options: &'a ReplayOptions) -> Option<&'a Path> {
    options.with.iter().rfind(|(name, _)| names_evaluation(name, recorded)).map(|(_, local)| local.as_path())
}

pub fn read(recorded: &Bundle, options: &ReplayOptions) -> Result<Option<Spec>> {
    let Some(file) = file(recorded, options) else { return Ok(None) };
    let mut spec = spec::read_spec(&file.display().to_string(), &spec::read_file(file)?)?;
    let old = recorded.evaluation_or_command();
    if spec.evaluation.prepare.is_some() != old.prepare.is_some() {
        return Err(Error::new(format!("{} adds or drops `prepare`, which a replay can only change", file.display()))
            .with_hint("`evarc checkout` writes out the project, where `evarc record` runs any evaluation"));
    }
    (spec.evaluation.seed, spec.evaluation.machines) = (old.seed, old.machines.clone());
    Ok(Some(spec))
}

/// Gives the recording the cells and quantities of `new`, so that one number names one cell on both sides.
/// Whatever has a namesake stays as it was recorded.
pub fn reshape(recorded: &mut Bundle, new: &Evaluation) -> Result<()> {
    let old = recorded.evaluation_or_command().into_owned();
    let mut shaped = new.clone();
    let subjects = old.subjects.iter().map(|it| Key::Subject(it.name.clone()));
    let instances = old.instances.iter().map(|it| Key::Instance(it.name.clone()));
    for key in subjects.chain(instances).chain([Key::Prepare]) {
        shaped.take(&key, &old);
    }
    for (factor, recorded) in
        new.factors.iter().filter_map(|it| Some((it, old.factors.iter().find(|old| old.name == it.name)?)))
    {
        // A baseline that has become another level's place is no counterpart of the new one.
        if !factor.levels.contains(&recorded.levels[0]) {
            shaped.take(&Key::Factor(factor.name.clone()), &old);
            shaped
                .factors
                .iter_mut()
                .filter(|it| it.name == factor.name)
                .for_each(|it| it.levels[0] = recorded.levels[0].clone());
        }
    }
    for constant in &mut shaped.constants {
        *constant = old.constants.iter().find(|it| it.name == constant.name).unwrap_or(constant).clone();
    }
    let restore = |own: &mut [Definition], old: &[Definition]| {
        own.iter_mut().for_each(|it| *it = old.iter().find(|old| old.name == it.name).unwrap_or(it).clone())
    };
    let mut with_old_formulas = shaped.clone();
    restore(&mut with_old_formulas.values, &old.values);
    restore(&mut with_old_formulas.claims, &old.claims);
    // They may name what the reader has dropped.
    if crate::formula::validate(&with_old_formulas, &[]).is_ok() {
        shaped = with_old_formulas;
    }

    let places: HashMap<_, u32> = (0..shaped.cells.len()).map(|cell| (identity(&shaped, cell), cell as u32)).collect();
    let place = |cell: u32| places.get(&identity(&old, cell as usize)).copied();
    if !(0..old.cells.len() as u32).any(|cell| place(cell).is_some()) {
        return Err(Error::new("the edited evaluation has no cell in common with the recorded one")
            .with_hint("keep the names of the subjects and instances, as `evarc checkout` writes them"));
    }
    recorded
        .runs
        .retain_mut(|run| run.cell.is_none_or(|cell| place(cell).inspect(|new| run.cell = Some(*new)).is_some()));
    let is_as_recorded =
        |it: &&Quantity| old.quantities.iter().any(|old| (&old.name, &old.source) == (&it.name, &it.source));
    let kept = Vec::from_iter(shaped.quantities.iter().filter(is_as_recorded).map(|it| it.name.clone()));
    recorded.samples.retain_mut(|sample| {
        sample.kind == SampleKind::Calibration || {
            sample.values.retain(|name, _| kept.contains(name));
            place(sample.cell).inspect(|new| sample.cell = *new).is_some()
        }
    });
    recorded.evaluation = Some(shaped);
    Ok(())
}

fn identity(evaluation: &Evaluation, cell: usize) -> Vec<String> {
    let cell = &evaluation.cells[cell];
    let instance = cell.instance.map(|instance| evaluation.instances[instance as usize].name.clone());
    let names = [evaluation.subjects[cell.subject as usize].name.clone(), instance.unwrap_or_default()];
    names.into_iter().chain(cell.levels.iter().flat_map(|(factor, level)| [factor.clone(), level.clone()])).collect()
}

/// The cells that were run and have nothing to be compared with.
pub fn new_cells(recorded: &Bundle, evaluation: &Evaluation) -> Option<Notice> {
    let cells = (0..)
        .zip(&evaluation.cells)
        .filter(|(cell, _)| recorded.samples.iter().all(|it| it.cell != *cell || it.kind == SampleKind::Calibration));
    let names = Vec::from_iter(cells.map(|(_, cell)| evaluation.cell_name(cell)));
    (!names.is_empty()).then_some(Notice::NewCells(names))
}
