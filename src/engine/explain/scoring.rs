//! Differences in how results are scored. They need no run: the samples are scored again.

use std::collections::{BTreeMap, BTreeSet};

use super::report::ExplainReport;
use crate::error::Result;
use crate::formula;
use crate::model::component::{self, Key};
use crate::model::judgement::{Cause, Difference, Evidence, Unexplained};
use crate::model::{Bundle, Evaluation};
use crate::search::{self, Exact, Plan, Seen, Set};
use crate::text::change;

/// The item that stands for all the samples. The definitions follow it.
const MEASURED: usize = 0;

/// Adds the causes that lie in the scoring, and returns the part that the measurements have in each such value.
pub fn explain(
    bundles: [&Bundle; 2],
    is_wanted: impl Fn(&str) -> bool,
    report: &mut ExplainReport,
) -> Result<Vec<Unexplained>> {
    let [Some(a), Some(b)] = bundles.map(|bundle| bundle.evaluation.as_ref()) else { return Ok(Vec::new()) };
    // What only one side defines comes in with the formula that uses it.
    let is_scoring = |it: &&component::Difference| {
        matches!(it.key, Key::Value(_) | Key::Constant(_)) && it.a.is_some() && it.b.is_some()
    };
    let differences = component::compare(bundles[0], bundles[1])?
        .differences
        .iter()
        .filter(is_scoring)
        .map(Difference::from)
        .collect();
    let scorer = Scorer { bundles, evaluations: [a, b], differences };
    let mut measured = Vec::new();
    if scorer.differences.is_empty() {
        return Ok(measured);
    }
    let plan =
        Plan { order: (1..=scorer.differences.len()).chain([MEASURED]).collect(), probes: true, ..Plan::default() };
    for name in formula::summarize(a, &bundles[0].samples)?.values.into_iter().map(|value| value.name) {
        let mut numbers = BTreeMap::new();
        let mut score = |world: &Set| *numbers.entry(world.clone()).or_insert_with(|| scorer.score(&name, world));
        let (Some(from), Some(to)) = (score(&Set::new()), score(&plan.order.iter().copied().collect())) else {
            continue;
        };
        // The last bits of a product depend on the order of its factors.
        let seen =
            |number: f64| Seen { class: (number.to_bits().wrapping_add(1 << 7) >> 8) as usize, number: Some(number) };
        let groups = search::search(&mut Exact::new(|world: &Set, _| Ok(score(world).map(seen))), &plan).groups;
        if !is_wanted(&name) || groups.iter().all(|group| group.members == Set::from([MEASURED])) {
            continue;
        }
        report.differs(&name, change(from, to));
        for group in groups {
            let (share, factor) = (group.share, group.factor);
            let members = group.members.iter().filter(|item| **item != MEASURED);
            let differences: Vec<_> = members.map(|item| scorer.differences[item - 1].clone()).collect();
            if differences.is_empty() {
                let reason = "this part comes from the measurements".into();
                measured.push(Unexplained { outcome: name.clone(), reason, share, factor });
            } else {
                report.causes.push(Cause { share, factor, ..Cause::new(&name, Evidence::Proven, differences) });
            }
        }
    }
    Ok(measured)
}

struct Scorer<'a> {
    bundles: [&'a Bundle; 2],
    evaluations: [&'a Evaluation; 2],
    differences: Vec<Difference>,
}

impl Scorer<'_> {
    /// `None` where the definitions and the samples do not fit together.
    fn score(&self, name: &str, world: &Set) -> Option<f64> {
        let measured = usize::from(world.contains(&MEASURED));
        let mut evaluation = self.evaluations[measured].clone();
        (evaluation.constants, evaluation.values, evaluation.claims) = Default::default();
        let sides = |key: Key| {
            let is_taken = world.iter().any(|item| *item != MEASURED && self.differences[item - 1].key() == key);
            [is_taken, !is_taken].map(|second| self.evaluations[usize::from(second)])
        };
        // Only what this value needs: another formula may not fit these samples.
        let mut ahead = vec![name.split('(').next()?];
        let mut done = BTreeSet::new();
        while let Some(word) = ahead.pop() {
            if !done.insert(word) {
                continue;
            }
            let value = sides(Key::Value(word.into())).into_iter().flat_map(|it| &it.values).find(|it| it.name == word);
            let constant =
                sides(Key::Constant(word.into())).into_iter().flat_map(|it| &it.constants).find(|it| it.name == word);
            ahead.extend(
                value.iter().flat_map(|it| it.formula.split(|letter: char| !letter.is_alphanumeric() && letter != '_')),
            );
            evaluation.values.extend(value.cloned());
            evaluation.constants.extend(constant.filter(|_| value.is_none()).cloned());
        }
        let summary = formula::summarize(&evaluation, &self.bundles[measured].samples).ok()?;
        summary.values.into_iter().find(|value| value.name == name)?.value
    }
}
