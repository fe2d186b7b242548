//! Each replay: how its world differed, and which differences are causes.

use maud::{Markup, html};

use super::model::{Replay, ReportModel};
use super::outcomes::outcomes;
use super::parts::{self, LONGEST_VALUE, OPEN_ROWS, Tone, code, fold, in_groups, left_out, list, table, text};
use super::plot;
use crate::engine::show;
use crate::formula::shown;
use crate::model::Kind;
use crate::model::judgement::{Cause, Difference, Evidence, Judgement};
use crate::text::{count, short_id, shortened, some_of, word};

const MOST_CAUSES: usize = 40;

pub fn section(model: &ReportModel) -> Option<Markup> {
    (!model.replays.is_empty()).then(|| {
        html! {
            @if model.bundle.kind == Kind::Replay {
                p.note {
                    "The original is " @for parent in model.summary.parents.iter().take(1) { (parts::id(parent)) } "."
                    @if model.recorded.is_none() { " The store lacks it, so its samples are not shown." }
                }
            }
            @for (place, replay) in model.replays.iter().enumerate() {
                div id={ "replay-" (short_id(&replay.id)) } {
                    @if place == 0 { (one(replay)) }
                    @else { (fold(&format!("Earlier replay {}", short_id(&replay.id)), false, one(replay))) }
                }
            }
        }
    })
}

fn one(replay: &Replay) -> Markup {
    let machine = show::machine(&replay.hardware);
    let differences = replay
        .differences
        .iter()
        .map(|it| [vec![code(&it.component), text(word(it.layer))], sides(it).into()].concat());
    let all =
        replay.differences.len() + replay.judgement.as_ref().map_or(0, |it| it.more_differences.min(1 << 32) as usize);
    html! {
        p.note { "Replay " (parts::id(&replay.id)) @if !machine.is_empty() { " ran on " (machine) } "." }
        @if let Some(judgement) = &replay.judgement {
            (list(judgement.notes.iter().map(|note| html! {
                (note.text) @if let Some(hint) = &note.hint { " (" (parts::prose(hint)) ")" }
            })))
            (causes(judgement))
            (outcomes(judgement))
        } @else {
            p.note {
                "It keeps no verdict. Other bytes need not mean another result: "
                "a date or a duration may be all that differs."
            }
            @let rows = replay.same_bytes.iter().map(|(name, same)| {
                vec![code(name), text(if *same { "the same" } else { "not the same" })]
            });
            (table(&["Output", "Bytes"], rows))
        }
        (replay.pictures.section())
        @if all > 0 {
            @let body = table(&["Component", "Layer", "Recorded", "Replayed"], differences);
            (fold(&format!("{} between the two worlds", count(all, "difference")), all <= OPEN_ROWS, body))
        }
    }
}

fn sides(Difference { a, b, .. }: &Difference) -> [Markup; 2] {
    [a, b].map(|side| match side.as_deref() {
        Some("") => html! { i { "empty" } },
        Some(value) => code(shortened(value, LONGEST_VALUE)),
        None if a.is_none() && b.is_none() => html! { i { "unknown" } },
        None => html! { i { "absent" } },
    })
}

fn causes(judgement: &Judgement) -> Markup {
    let groups = in_groups(&judgement.causes, |cause| (&cause.components, cause.evidence == Evidence::Proven));
    let unexplained = in_groups(&judgement.unexplained, |it| &it.reason);
    html! {
        @if !(groups.is_empty() && unexplained.is_empty()) { h3 { "Causes" } }
        @if judgement.causes.iter().any(|cause| cause.share.is_some()) {
            p.note {
                "A bar is a cause’s share of the difference in an outcome, and × what it multiplies that outcome by."
            }
        }
        @for group in groups.iter().take(MOST_CAUSES) {
            @let Cause { components, needs, files, evidence, layer, differences, .. } = group[0];
            div.card {
                p {
                    @if *evidence == Evidence::Proven { span.badge { "proven" } }
                    @else { (Tone::Open.badge("suspected")) } " "
                    b { (components.join(if *evidence == Evidence::Proven { " with " } else { " or " })) }
                    " " small { (word(layer)) " layer" }
                }
                @for difference in differences.iter().filter(|it| it.a.is_some() || it.b.is_some()).take(OPEN_ROWS) {
                    @let [before, after] = sides(difference);
                    p { @if differences.len() > 1 { (difference.component) ": " } (before) " → " (after)
                        @if needs.contains(&difference.component) { " (only keeps the others from crashing)" } }
                }
                @if !files.is_empty() { p.note { "Narrowed to " (some_of(files, 6)) } }
                (shares(group.iter().map(|it| (&it.outcome, it.share, it.factor)).collect()))
            }
        }
        (left_out(groups.len().saturating_sub(MOST_CAUSES), "cause"))
        @for group in unexplained.iter().take(MOST_CAUSES) {
            div.card {
                p { (Tone::Open.badge("unexplained")) " " (group[0].reason) }
                (shares(group.iter().map(|it| (&it.outcome, it.share, it.factor)).collect()))
            }
        }
        @if judgement.explain_runs > 0 {
            p.note {
                "Found by swapping the differences, in " (count(judgement.explain_runs as usize, "run")) "."
                @if !judgement.no_effect.is_empty() { " Without effect: " (some_of(&judgement.no_effect, 6)) "." }
            }
        }
    }
}

/// Each outcome with the part of its difference, and what that part multiplies it by.
fn shares(outcomes: Vec<(&String, Option<f64>, Option<f64>)>) -> Markup {
    html! {
        @for (outcome, share, factor) in outcomes.iter().take(OPEN_ROWS) {
            div.part {
                span { small { "for " } (outcome) }
                @if let Some(share) = share.filter(|share| share.is_finite()) {
                    (plot::share(share))
                    b {
                        (format!("{:.0}%", 100.0 * share))
                        @if let Some(factor) = factor { small { " ×" (shown::amount(*factor, None)) } }
                    }
                }
            }
        }
        (left_out(outcomes.len().saturating_sub(OPEN_ROWS), "outcome"))
    }
}
