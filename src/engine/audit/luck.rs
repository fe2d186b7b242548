//! Results that were drawn once, and that replays have shown to come out otherwise each time.

use crate::audit::{Finding, Rule};
use crate::formula::{self, shown::number};
use crate::model::{Bundle, Evaluation, Quantity, Sample, SampleKind};
use crate::text::count;

pub fn one_draw(bundle: &Bundle, evaluation: &Evaluation, replays: &[Bundle]) -> Option<Finding> {
    let is_result = |quantity: &&Quantity| !quantity.source.is_usage() && !formula::is_performance(quantity);
    let mut evidence = Vec::new();
    for quantity in evaluation.quantities.iter().filter(is_result) {
        for (index, cell) in (0..).zip(&evaluation.cells) {
            let numbers = |samples: &[Sample]| -> Vec<f64> {
                let trials = samples.iter().filter(|it| it.kind == SampleKind::Trial && it.cell == index);
                trials.filter_map(|trial| trial.values.get(&quantity.name).copied()).collect()
            };
            let fresh = replays.iter().filter(|it| it.world.as_ref().is_some_and(|world| world.chance.is_empty()));
            let fresh = Vec::from_iter(fresh.flat_map(|replay| numbers(&replay.samples)));
            let [own] = numbers(&bundle.samples)[..] else { continue };
            let [low, high] = [f64::min, f64::max].map(|pick| fresh.iter().copied().reduce(pick).unwrap_or(own));
            evidence.extend((low < high).then(|| {
                let (name, lower) =
                    (evaluation.outcome_name(&quantity.name, cell), fresh.iter().filter(|it| **it < own));
                let [own, low, high] = [own, low, high].map(number);
                let runs = count(fresh.len(), "fresh run");
                format!("{name} is {own} in its one trial; {runs} gave {low} to {high}, {} of them less", lower.count())
            }));
        }
    }
    let has_trials = bundle.samples.iter().filter(|sample| sample.kind == SampleKind::Trial).count() > 1;
    let needed = replays.iter().any(|replay| replay.judgement.as_ref().is_some_and(|it| it.needed_chance));
    if evidence.is_empty() && needed && !has_trials {
        evidence.push("the results were drawn once, and come again only with the recorded randomness".into());
    }
    Rule::LuckyDraw.finding(evidence, "a claim that rests on them may fail with the next draw")
}
