//! Each outcome of the original beside the replay's.

use maud::{Markup, html};

use super::parts::{self, LONGEST_VALUE, OPEN_ROWS, Tone, code, fold, left_out, table, text};
use super::plot;
use crate::formula::shown;
use crate::model::judgement::{Judged, Judgement, Seen};
use crate::model::{Scale, Verdict};
use crate::text::{count, shortened, word};

pub fn outcomes(judgement: &Judgement) -> Markup {
    html! {
        h3 { "Outcomes" }
        @if judgement.outcomes.len() <= OPEN_ROWS {
            (outcome_table(&judgement.outcomes))
        } @else {
            @for alike in judgement.outcomes.chunk_by(|a, b| (a.counts, a.verdict) == (b.counts, b.verdict)) {
                @let Judged { counts, verdict, .. } = alike[0];
                @let title = format!("{} {}{}", alike.len(), word(verdict), if counts { "" } else { ", not counted" });
                @let is_open = counts && verdict >= Verdict::Inconclusive && alike.len() <= 2 * OPEN_ROWS;
                (fold(&title, is_open, outcome_table(alike)))
            }
        }
        (left_out(judgement.more_outcomes as usize, "outcome"))
    }
}

/// Its ratios share one scale.
fn outcome_table(outcomes: &[Judged]) -> Markup {
    let ratios = outcomes.iter().filter_map(|it| it.ratio).flatten().filter(|it| it.is_finite() && *it > 0.0);
    let reach = ratios.map(|ratio| ratio.ln().abs()).fold(0.2, f64::max).min(3.0);
    table(&["Outcome", "Verdict", "Recorded", "Replayed", "Change"], outcomes.iter().map(|it| row(it, reach)))
}

fn row(outcome: &Judged, reach: f64) -> Vec<Markup> {
    let Judged { ratio, change, unit, detail, more_trials, volatile, control, .. } = outcome;
    let intervals = [(ratio, Scale::Ratio), (change, Scale::Difference)];
    let remarks = [
        detail.as_deref().map(|detail| shortened(detail, LONGEST_VALUE)),
        more_trials.map(|more| format!("about {} would settle it", count(more as usize, "more trial"))),
        (*volatile > 0).then(|| count(*volatile as usize, "volatile field")),
    ];
    let remarks = intervals
        .iter()
        .map(|(ends, scale)| ends.map(|ends| shown::change(ends, *scale, unit.as_deref())))
        .chain(remarks);
    vec![
        html! { b { (outcome.name) } },
        verdict_of(outcome),
        html! {
            (seen(outcome, outcome.recorded.as_ref()))
            @if let Some(control) = control { p.note { "control " (shown::amount(*control, unit.as_deref())) } }
        },
        seen(outcome, outcome.replayed.as_ref()),
        html! {
            @for remark in remarks.flatten() { p.note { (remark) } }
            @if let Some(ratio) = ratio { (plot::ratio(*ratio, reach)) }
        },
    ]
}

pub fn verdict_of(outcome: &Judged) -> Markup {
    match outcome.counts || outcome.verdict < Verdict::Identical {
        true => parts::verdict(outcome.verdict),
        false => html! { (Tone::Quiet.badge(&word(outcome.verdict))) p.note { "not counted" } },
    }
}

pub fn seen(outcome: &Judged, seen: Option<&Seen>) -> Markup {
    match seen {
        Some(Seen::Number(number)) => html! { span.figure { (shown::amount(*number, outcome.unit.as_deref())) } },
        Some(Seen::Holds(holds)) => text(shown::truth(Some(*holds))),
        Some(Seen::Text(excerpt)) => code(shortened(excerpt, LONGEST_VALUE)),
        None => Markup::default(),
    }
}
