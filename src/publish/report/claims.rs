//! What the author claims, and the values that the claims rest on.

use maud::{Markup, html};

use super::model::{Replay, ReportModel};
use super::outcomes::{seen, verdict_of};
use super::parts::{self, code, percent, table, text, truth};
use crate::formula::{Summary, shown};
use crate::model::OutcomeId;
use crate::model::judgement::{Judged, Seen};
use crate::text::count;

fn judged<'a>(replay: Option<&'a Replay>, name: &str) -> Option<&'a Judged> {
    replay?.judgement.as_ref()?.outcomes.iter().find(|outcome| outcome.name == name)
}

pub fn claims(model: &ReportModel) -> Option<Markup> {
    let (claims, replay) = (&model.summary.results.claims, model.beside());
    let rows = claims.iter().map(|claim| {
        let judged = judged(replay, &OutcomeId::Claim(claim.name.clone()).to_string());
        let computed = |results: &Summary| results.claims.iter().find(|it| it.name == claim.name).map(|it| it.holds);
        let kept = |seen: &Option<Seen>| if let Some(Seen::Holds(holds)) = seen { Some(*holds) } else { None };
        let recorded = model.recorded.as_ref().and_then(computed).or(judged.map(|it| kept(&it.recorded)));
        // A replay looks at its data more than once, and so judges more strictly than a summary does.
        let replayed = judged.map(|it| kept(&it.replayed)).or(replay.and_then(|it| computed(&it.results)));
        let more =
            claim.more_trials.map(|more| format!("about {} would settle it", count(more as usize, "more trial")));
        vec![
            html! { b { (claim.name) } @for note in more.iter().chain(&claim.note) { p.note { (note) } } },
            code(&claim.formula),
            recorded.map(truth).unwrap_or_default(),
            replayed.map(truth).unwrap_or_default(),
            judged.map(|it| parts::verdict(it.verdict)).unwrap_or_default(),
        ]
    });
    (!claims.is_empty()).then(|| table(&["Claim", "Formula", "Recorded", "Replayed", "Verdict"], rows))
}

pub fn values(model: &ReportModel) -> Option<Markup> {
    let (evaluation, replay) = (model.bundle.evaluation.as_ref()?, model.beside());
    let rows = evaluation.values.iter().map(|definition| {
        let figure = |results: &Summary| {
            let value = results.values.iter().find(|value| value.name == definition.name)?;
            Some(html! { span.figure { (shown::value(value)) } })
        };
        let judged = judged(replay, &definition.name);
        let kept = || Some(seen(judged?, judged?.recorded.as_ref()));
        vec![
            html! { b { (definition.name) } },
            code(&definition.formula),
            model.recorded.as_ref().and_then(figure).or_else(kept).unwrap_or_default(),
            replay.and_then(|replay| figure(&replay.results)).unwrap_or_default(),
            judged.map(verdict_of).unwrap_or_default(),
        ]
    });
    let constants = evaluation.constants.iter();
    let constants =
        constants.map(|it| format!("{} = {} {}", it.name, it.value, it.unit.as_deref().unwrap_or_default()));
    (!evaluation.values.is_empty()).then(|| {
        html! {
            (table(&["Value", "Formula", "Recorded", "Replayed", "Verdict"], rows))
            p.note {
                "± is half of the " (percent(evaluation.requirements.confidence)) " interval."
                " A figure without it has none, or does not vary."
            }
            (parts::list(constants.map(text)))
        }
    })
}
