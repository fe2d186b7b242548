//! Expands subjects, instances and factors into cells.

use std::collections::{BTreeMap, BTreeSet};

use super::node::{Checked, Node, Table};
use super::template::braced_names;
use crate::formula::{MAX_CELLS, Mistake};
use crate::model::{Cell, Evaluation};

/// A subject gets a cell for each instance if it uses any of their keys, and for each level of the factors that it
/// uses, one factor at a time. `root` is the file that the evaluation was read from.
pub fn expand(evaluation: &Evaluation, root: &Table) -> Checked<Vec<Cell>> {
    let known = Known::new(evaluation, root)?;
    let mut cells = Vec::new();
    let mut used_by_any = BTreeSet::new();
    for (node, subject) in root.section("subjects", Ok)?.into_iter().zip(0..) {
        let mut used = BTreeSet::new();
        for line in node.entries()?.into_iter().filter(|entry| entry.key != "algorithm") {
            used.extend(line.each(|word| known.used_in(word))?.into_iter().flatten());
        }
        let factors = || evaluation.factors.iter().filter(|factor| used.contains(&factor.name));
        let baseline: BTreeMap<_, _> =
            factors().map(|factor| (factor.name.clone(), factor.levels[0].clone())).collect();
        let instances: Vec<Option<u32>> = match used.iter().any(|name| known.keys.contains(name.as_str())) {
            true => (0..evaluation.instances.len() as u32).map(Some).collect(),
            false => vec![None],
        };
        for instance in instances {
            let others =
                factors().flat_map(|factor| factor.levels[1..].iter().map(|level| Some((&factor.name, level))));
            for varied in [None].into_iter().chain(others) {
                let mut levels = baseline.clone();
                levels.extend(varied.map(|(factor, level)| (factor.clone(), level.clone())));
                cells.push(Cell { subject, instance, levels });
                if cells.len() > MAX_CELLS {
                    return Err(Mistake::new(node.key_span(), format!("the matrix has more than {MAX_CELLS} cells")));
                }
            }
        }
        used_by_any.extend(used);
    }
    for quantity in root.section("quantities", Node::entries)? {
        quantity.into_iter().filter(|entry| entry.key == "file").try_for_each(|file| known.used_in(file).map(drop))?;
    }
    match root.section("factors", Ok)?.into_iter().find(|factor| !used_by_any.contains(factor.key)) {
        Some(factor) => Err(Mistake::new(factor.key_span(), format!("no subject uses the factor `{}`", factor.key))
            .with_hint(format!("put `{{{}}}` into a `run` line", factor.key))),
        None => Ok(cells),
    }
}

struct Known<'a> {
    evaluation: &'a Evaluation,
    /// Those that any instance has.
    keys: BTreeSet<&'a str>,
}

impl<'a> Known<'a> {
    fn new(evaluation: &'a Evaluation, root: &Table<'a>) -> Checked<Self> {
        let entries = root.section("instances", Node::entries)?.concat();
        match entries.iter().find(|entry| evaluation.factors.iter().any(|factor| factor.name == entry.key)) {
            Some(entry) => Err(Mistake::new(entry.key_span(), format!("`{}` is also a factor", entry.key))
                .with_hint("rename one of them")),
            None => Ok(Self { evaluation, keys: entries.iter().map(|entry| entry.key).collect() }),
        }
    }

    /// The placeholders in one string.
    fn used_in(&self, node: Node) -> Checked<Vec<String>> {
        let factors = self.evaluation.factors.iter().map(|factor| factor.name.as_str());
        let names = || self.keys.iter().copied().chain(factors.clone()).chain(["trial"]);
        let mut used = Vec::new();
        for (span, name) in braced_names(node.as_str().unwrap_or_default()) {
            let lacks = |instance: &&crate::model::Instance| instance.placeholder(name).is_none();
            if let Some(instance) = self.evaluation.instances.iter().find(lacks).filter(|_| self.keys.contains(name)) {
                let mistake = Mistake::new(span, format!("the instance `{}` has no `{name}`", instance.name));
                return Err(node.within(mistake.with_hint("give it one, or correct the key's spelling there")));
            } else if names().any(|known| known == name) {
                used.push(name.to_owned());
            } else if let Some(meant) = names().find(|known| is_misspelling(name, known)) {
                let hint =
                    format!("did you mean `{{{meant}}}`? If the braces are the program's own, write `{{ {name}}}`");
                let mistake = Mistake::new(span, format!("no placeholder is named `{name}`"));
                return Err(node.within(mistake.with_hint(hint)));
            }
        }
        Ok(used)
    }
}

/// Other braces belong to the program, as in `awk '{print}'` or Python's `f"{i}"`, so only a near miss is a mistake.
fn is_misspelling(name: &str, known: &str) -> bool {
    let slips = match known.len() {
        0..4 => 0,
        4..8 => 1,
        _ => 2,
    };
    name.len().abs_diff(known.len()) <= slips
        && strsim::osa_distance(&name.to_lowercase(), &known.to_lowercase()) <= slips
}
