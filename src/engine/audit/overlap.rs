//! Content that instances for training share with instances for testing.

use std::collections::BTreeMap;

use super::inputs::{self, Files};
use super::rows::Rows;
use crate::audit::{Finding, Rule};
use crate::error::Result;
use crate::model::{Digest, Evaluation, Instance, World};
use crate::session::Workspace;
use crate::text::{count, percent, some_of};

/// The beginnings of the roles whose data must not have been trained on.
const HELD_OUT: [&str; 6] = ["test", "eval", "val", "dev", "holdout", "held"];
/// The keys by which instances that name one file take different parts of it.
const PARTS: [&str; 10] = ["split", "part", "subset", "rows", "range", "offset", "start", "from", "skip", "slice"];

struct Side<'a> {
    instance: &'a Instance,
    /// By the placeholder that names them.
    files: BTreeMap<String, Files>,
}

pub fn train_test_overlap(
    workspace: &Workspace,
    evaluation: &Evaluation,
    world: Option<&World>,
    notes: &mut Vec<String>,
) -> Option<Finding> {
    // In cross-validation, one fold is tested on what another is trained on.
    let mut folds: BTreeMap<Option<&String>, [Vec<Side>; 2]> = BTreeMap::new();
    for (instance, index) in evaluation.instances.iter().zip(0..) {
        if let Some(is_test) = instance.role.as_deref().and_then(is_held_out) {
            let files = world.map(|world| inputs::of_instance(evaluation, world, index)).unwrap_or_default();
            folds.entry(instance.placeholders.get("fold")).or_default()[usize::from(is_test)]
                .push(Side { instance, files });
        }
    }
    let mut evidence = in_both_roles(evaluation);
    for mut sides in folds.into_values().filter(|sides| sides.iter().all(|side| !side.is_empty())) {
        let unknown = sides.iter().flatten().filter(|side| side.files.is_empty()).map(|side| &side.instance.name);
        if let names @ [_, ..] = &unknown.collect::<Vec<_>>()[..] {
            notes.push(format!("no recorded file is named by {}, so overlap was not checked there", some_of(names, 4)));
        }
        leave_out_the_common(&mut sides);
        if let Err(error) = shared(workspace, world, &sides, &mut evidence) {
            notes.push(format!("the overlap of training and test data was not checked in full: {error}"));
        }
    }
    let effect = "a result on the test data measures memory as well as generalisation, and is likely to be too good";
    Rule::TrainTestOverlap.finding(evidence, effect)
}

/// `None` for a role that is neither training nor testing.
fn is_held_out(role: &str) -> Option<bool> {
    let role = role.to_lowercase();
    let is_test = HELD_OUT.iter().any(|start| role.starts_with(start));
    (is_test || role.starts_with("train")).then_some(is_test)
}

/// In a table, `role` is a column. Where every instance has both roles, they are the two parts of each data set.
fn in_both_roles(evaluation: &Evaluation) -> Vec<String> {
    let mut roles: BTreeMap<u32, [bool; 2]> = BTreeMap::new();
    for cell in &evaluation.cells {
        if let Some((instance, is_test)) = cell.instance.zip(cell.levels.get("role").and_then(|it| is_held_out(it))) {
            roles.entry(instance).or_default()[usize::from(is_test)] = true;
        }
    }
    let both: Vec<u32> = roles.keys().copied().filter(|instance| roles[instance] == [true; 2]).collect();
    let names = both.iter().filter(|_| both.len() < roles.len()).map(|it| &evaluation.instances[*it as usize].name);
    names.map(|name| format!("the instance `{name}` is listed both for training and for testing")).collect()
}

/// A file that every instance names under one key is a vocabulary or a model, where each has other files too. It is
/// also no overlap where each takes its own part of it.
fn leave_out_the_common(sides: &mut [Vec<Side>; 2]) {
    let (train, test) = (&sides[0][0], &sides[1][0]);
    let mut common = train.files.clone();
    common.retain(|key, files| sides.iter().flatten().all(|side| side.files.get(key) == Some(files)));
    let is_split =
        PARTS.iter().any(|key| train.instance.placeholders.get(*key) != test.instance.placeholders.get(*key));
    if is_split || sides.iter().flatten().all(|side| side.files.len() > common.len()) {
        sides.iter_mut().flatten().for_each(|side| side.files.retain(|key, _| !common.contains_key(key)));
    }
}

fn shared(
    workspace: &Workspace,
    world: Option<&World>,
    [train, test]: &[Vec<Side>; 2],
    evidence: &mut Vec<String>,
) -> Result<()> {
    let files = |side: &Side| side.files.values().flatten().map(|(name, it)| (name.clone(), *it)).collect::<Files>();
    let (mut rows, mut names, mut trained) = (Rows::default(), Vec::new(), BTreeMap::<Digest, usize>::new());
    workspace.watcher.step("comparing training and test data");
    for side in train {
        for (name, content) in files(side) {
            if *trained.entry(content.digest).or_insert(names.len()) == names.len() {
                rows.add(workspace.staging.open(content)?, names.len() as u32)?;
                names.push(format!("{name} of the training instance `{}`", side.instance.name));
            }
        }
    }
    for side in test {
        let (instance, before) = (side.instance, evidence.len());
        for (name, content) in files(side) {
            // Two scripts share their imports, and those are no rows.
            let has_rows = !world.is_some_and(|world| inputs::is_code(world, &name));
            let name = format!("{name} of the test instance `{}`", instance.name);
            if let Some(same) = trained.get(&content.digest) {
                evidence.push(format!("{name} has the same content as {}", names[*same]));
            } else if has_rows && let Some(found) = rows.shared_with(workspace.staging.open(content)?)? {
                let (share, all) = (percent(found.shared as f64 / found.rows as f64), count(found.rows, "row"));
                let (shared, source, line) = (found.shared, &names[found.source as usize], found.line);
                evidence.push(format!(
                    "{name} shares {shared} of its {all} ({share}) with the training data: line {line} is in {source}"
                ));
            }
        }
        let is_twin = |other: &&Side| {
            !instance.placeholders.is_empty()
                && (&other.instance.placeholders, other.instance.scale) == (&instance.placeholders, instance.scale)
        };
        let twin = train.iter().find(is_twin).filter(|twin| evidence.len() == before && twin.files == side.files);
        evidence.extend(twin.map(|twin| {
            format!(
                "the test instance `{}` has the very settings of the training instance `{}`",
                instance.name, twin.instance.name
            )
        }));
    }
    Ok(())
}
