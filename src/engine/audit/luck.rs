//! Results that were drawn once, and that replays have shown to come out otherwise each time.

use crate::audit::{Finding, Rule};
use crate::formula::shown::number;
use crate::judge::figures::place_single_draws;
use crate::model::notice::Placing;
use crate::model::{Bundle, Evaluation, SampleKind};
use crate::text::count;

pub fn one_draw(bundle: &Bundle, evaluation: &Evaluation, replays: &[Bundle]) -> Option<Finding> {
    let fresh = replays.iter().filter(|it| it.world.as_ref().is_some_and(|world| world.chance.is_empty()));
    let fresh = Vec::from_iter(fresh.flat_map(|replay| replay.samples.iter().cloned()));
    let tell = |Placing { name, recorded, range: [low, high], lower, runs }| {
        let ([own, low, high], runs) = ([recorded, low, high].map(number), count(runs, "fresh run"));
        format!("{name} is {own} in its one trial; {runs} gave {low} to {high}, {lower} of them less")
    };
    let placings = place_single_draws(evaluation, &bundle.samples, &fresh);
    let mut evidence = Vec::from_iter(placings.into_iter().filter(Placing::varies).map(tell));
    let has_trials = bundle.samples.iter().filter(|sample| sample.kind == SampleKind::Trial).count() > 1;
    let needed = replays.iter().any(|replay| replay.judgement.as_ref().is_some_and(|it| it.needed_chance));
    if evidence.is_empty() && needed && !has_trials {
        evidence.push("the results were drawn once, and come again only with the recorded randomness".into());
    }
    Rule::LuckyDraw.finding(evidence, "a claim that rests on them may fail with the next draw")
}
