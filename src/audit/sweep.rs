//! A sweep of hyperfine's parameters, seen as the matrix that it is.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Cell, Evaluation, Instance, Subject};

/// A parameter with such a name chooses what is compared.
const SUBJECT_PARAMETERS: [&str; 12] = [
    "subject",
    "tool",
    "compiler",
    "algorithm",
    "algo",
    "impl",
    "implementation",
    "method",
    "variant",
    "version",
    "commit",
    "branch",
];

/// hyperfine has a command for each value of a parameter. Those from one template become one subject, and the values
/// its instances. Cells keep their places, so the samples still fit. Any other evaluation stays as it is.
pub fn as_matrix(evaluation: Cow<'_, Evaluation>) -> Cow<'_, Evaluation> {
    if evaluation.harness() != Some("hyperfine") || evaluation.factors.is_empty() {
        return evaluation;
    }
    let command = |cell: &Cell| evaluation.subjects[cell.subject as usize].name.as_str();
    let chooses_subject = |name: &String| {
        let is_program = |cell: &Cell| {
            let program = command(cell).split(' ').next().unwrap_or_default();
            cell.levels.get(name).is_none_or(|level| {
                let leads = format!("{} ", command(cell)).starts_with(&format!("{level} "));
                leads || program != command(cell) && program.ends_with(level.as_str())
            })
        };
        SUBJECT_PARAMETERS.contains(&name.as_str()) || evaluation.cells.iter().all(is_program)
    };
    let of_subject: BTreeSet<&String> =
        evaluation.factors.iter().map(|it| &it.name).filter(|it| chooses_subject(it)).collect();

    let (mut seen, mut subjects, mut instances) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    let (mut commands, mut cells, mut named) = (Vec::<Vec<&str>>::new(), Vec::new(), Vec::new());
    for cell in &evaluation.cells {
        // For each set of values, the templates come in the order in which they were given.
        let template: usize = *seen.entry(&cell.levels).and_modify(|count| *count += 1).or_default();
        let (own, input): (Vec<_>, Vec<_>) = cell.levels.iter().partition(|(name, _)| of_subject.contains(name));
        let subject = *subjects.entry((template, own, cell.levels.is_empty())).or_insert_with(|| {
            commands.push(Vec::new());
            commands.len() - 1
        });
        commands[subject].push(command(cell));
        let name = Vec::from_iter(input.iter().map(|(name, level)| format!("{name}={level}"))).join(" ");
        let instance = (!input.is_empty()).then(|| {
            *instances.entry(name.clone()).or_insert_with(|| {
                named.push(Instance { name, ..Instance::default() });
                named.len() as u32 - 1
            })
        });
        cells.push(Cell { subject: subject as u32, instance, levels: BTreeMap::new() });
    }
    let mut taken = BTreeSet::new();
    let subject = |(place, commands): (usize, &Vec<&str>)| {
        let name = common_words(commands);
        let name = if taken.insert(name.clone()) { name } else { format!("{name} (subject {})", place + 1) };
        Subject { name, ..Subject::default() }
    };
    let subjects = commands.iter().enumerate().map(subject).collect();
    Cow::Owned(Evaluation { subjects, instances: named, factors: Vec::new(), cells, ..evaluation.as_ref().clone() })
}

/// Such as `gzip -1 …`.
fn common_words(commands: &[&str]) -> String {
    let is_common = |place: usize, word: &str| commands.iter().all(|other| other.split(' ').nth(place) == Some(word));
    let words = commands[0].split(' ').enumerate().map(|(place, word)| if is_common(place, word) { word } else { "…" });
    words.collect::<Vec<_>>().join(" ")
}
