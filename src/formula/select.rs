//! Finds the cells that `quantity(subject, instance, factor=level)` names.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::Mistake;
use super::syntax::{Selector, Word};
use crate::model::{Cell, Evaluation};

pub enum Selection {
    One(usize),
    /// Each instance with its cell. `chosen` where the formula itself names the set.
    Many {
        cells: BTreeMap<u32, usize>,
        chosen: bool,
    },
}

pub fn select(evaluation: &Evaluation, span: &Range<usize>, selectors: &[Selector]) -> Result<Selection, Mistake> {
    let selectors: Vec<Selector> = selectors.iter().map(|selector| joined(evaluation, selector)).collect();
    let (subject, rest) = subject(evaluation, span, &selectors)?;
    let mut levels = BTreeMap::new();
    let mut wanted: Option<BTreeSet<u32>> = None;
    let mut is_single = false;
    for selector in rest {
        let instances = match selector {
            Selector::Setting(name, level) if name.text != "role" || has_factor(evaluation, name) => {
                levels.insert(name.text.as_str(), find_level(evaluation, name, level)?);
                continue;
            }
            Selector::Setting(_, role) => with_role(evaluation, role)?,
            Selector::Name(word) => [find_instance(evaluation, word)?].into(),
            Selector::Names(words) => {
                words.iter().map(|word| find_instance(evaluation, word)).collect::<Result<_, _>>()?
            }
        };
        is_single = matches!(selector, Selector::Name(_));
        if wanted.replace(instances).is_some() {
            return Err(Mistake::new(span.clone(), "the instances are chosen twice")
                .with_hint("name one instance, a list such as `[a, b]`, or a role such as `role=test`"));
        }
    }
    let fits = |cell: &Cell| {
        cell.subject == subject
            && evaluation.factors.iter().all(|factor| {
                let level = levels.get(factor.name.as_str()).copied();
                let level = level.or(factor.levels.first().filter(|_| !factor.is_label));
                cell.levels.get(&factor.name).zip(level).is_none_or(|(own, level)| own == level)
            })
    };
    let found: BTreeMap<Option<u32>, usize> =
        evaluation.cells.iter().zip(0..).filter(|(cell, _)| fits(cell)).map(|(cell, at)| (cell.instance, at)).collect();
    if found.is_empty() {
        return Err(Mistake::new(span.clone(), "no cell has these levels")
            .with_hint("one factor varies at a time, while the others stay at their first level"));
    }
    let shared = found.get(&None).copied();
    if let (Some(cell), true) = (shared, evaluation.instances.is_empty()) {
        return Ok(Selection::One(cell));
    }
    let chosen = wanted.is_some();
    let instances = wanted.unwrap_or_else(|| match shared {
        Some(_) => (0..evaluation.instances.len() as u32).collect(),
        None => found.keys().flatten().copied().collect(),
    });
    let mut cells = BTreeMap::new();
    for instance in instances {
        let cell = found.get(&Some(instance)).copied().or(shared).ok_or_else(|| {
            let (subject, instance) =
                (&evaluation.subjects[subject as usize], &evaluation.instances[instance as usize]);
            Mistake::new(span.clone(), format!("`{}` was not measured on `{}`", subject.name, instance.name))
        })?;
        if is_single {
            return Ok(Selection::One(cell));
        }
        cells.insert(instance, cell);
    }
    Ok(Selection::Many { cells, chosen })
}

fn has_factor(evaluation: &Evaluation, name: &Word) -> bool {
    evaluation.factors.iter().any(|factor| factor.name == name.text)
}

/// A name such as `BenchmarkSort/size=10` reads like the level of a factor, where there is no such factor.
fn joined(evaluation: &Evaluation, selector: &Selector) -> Selector {
    if let Selector::Setting(name, level) = selector
        && !has_factor(evaluation, name)
    {
        let word = Word { span: name.span.start..level.span.end, text: format!("{}={}", name.text, level.text) };
        if find_instance(evaluation, &word).is_ok() || evaluation.subjects.iter().any(|own| own.name == word.text) {
            return Selector::Name(word);
        }
    }
    selector.clone()
}

/// The subject, which need not be named where there is only one, and the selectors after it.
fn subject<'a>(
    evaluation: &Evaluation,
    span: &Range<usize>,
    selectors: &'a [Selector],
) -> Result<(u32, &'a [Selector]), Mistake> {
    let names = || evaluation.subjects.iter().map(|subject| subject.name.as_str());
    let is_alone = evaluation.subjects.len() == 1;
    match selectors {
        [Selector::Name(word), rest @ ..] => match names().position(|name| name == word.text) {
            Some(subject) => Ok((subject as u32, rest)),
            None if is_alone && find_instance(evaluation, word).is_ok() => Ok((0, selectors)),
            None => Err(Mistake::unknown(word.span.clone(), "subject", &word.text, names())),
        },
        _ if is_alone => Ok((0, selectors)),
        _ => Err(Mistake::new(span.clone(), "this quantity needs a subject")
            .with_hint(format!("name one first, as in `time({})`", names().next().unwrap_or_default()))),
    }
}

fn find_instance(evaluation: &Evaluation, word: &Word) -> Result<u32, Mistake> {
    let names = || evaluation.instances.iter().map(|instance| instance.name.as_str());
    let found = names().position(|name| name == word.text).map(|index| index as u32);
    found.ok_or_else(|| Mistake::unknown(word.span.clone(), "instance", &word.text, names()))
}

fn with_role(evaluation: &Evaluation, role: &Word) -> Result<BTreeSet<u32>, Mistake> {
    let roles = || evaluation.instances.iter().map(|instance| instance.role.as_deref());
    let found: BTreeSet<u32> =
        (0..).zip(roles()).filter(|(_, own)| *own == Some(&role.text)).map(|(at, _)| at).collect();
    if found.is_empty() {
        return Err(Mistake::unknown(role.span.clone(), "role", &role.text, BTreeSet::from_iter(roles().flatten())));
    }
    Ok(found)
}

fn find_level<'a>(evaluation: &'a Evaluation, name: &Word, level: &Word) -> Result<&'a String, Mistake> {
    let Some(factor) = evaluation.factors.iter().find(|factor| factor.name == name.text) else {
        let names = evaluation.factors.iter().map(|factor| factor.name.as_str());
        return Err(Mistake::unknown(name.span.clone(), "factor", &name.text, names));
    };
    let found = factor.levels.iter().find(|own| **own == level.text);
    found.ok_or_else(|| {
        Mistake::unknown(level.span.clone(), "level", &level.text, factor.levels.iter().map(String::as_str))
    })
}
