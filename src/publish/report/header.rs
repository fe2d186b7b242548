//! The top of the page: what the bundle is, how its replays went, and what calls for care.

use maud::{Markup, html};

use super::model::ReportModel;
use super::parts::{self, Tone, in_groups, text};
use crate::model::component::Key;
use crate::model::judgement::{Evidence, Judgement};
use crate::model::{Exit, Kind, SampleKind, Verdict};
use crate::text::{command_line, count, short_id, some_of};

pub fn header(model: &ReportModel) -> Markup {
    html! { header { (heading(model)) (verdicts(model)) (cautions(model)) } }
}

fn heading(ReportModel { summary, .. }: &ReportModel) -> Markup {
    let kind = match summary.kind {
        Kind::Record => "Recorded",
        Kind::Replay => "Replayed",
        Kind::Measurements => "Measurements imported",
    };
    html! {
        p.eyebrow { (kind) " " (parts::time(&summary.created)) " · bundle " (parts::id(&summary.id)) }
        h1 { (summary.name) }
        @if let Some(problem) = &summary.problem { p.problem { (problem) } }
    }
}

fn verdicts(model: &ReportModel) -> Markup {
    html! {
        @for (place, replay) in model.replays.iter().enumerate() {
            @let tone = replay.judgement.as_ref().map_or(Tone::Quiet, |it| Tone::of(it.verdict));
            div class={ "verdict " (tone.class()) @if place > 0 { " earlier" } } {
                (replay.judgement.as_ref().map_or(tone.badge("no verdict kept"), |it| parts::verdict(it.verdict)))
                div {
                    p { (replay.judgement.as_ref().map_or(text("Replay the original again to get one."), gist)) }
                    @if let Some((run, all)) = replay.subset {
                        p { b { "It ran a random subset only: " (run) " of " (all) " instances." } }
                    }
                    p.note {
                        a href={ "#replay-" (short_id(&replay.id)) } { "Replay " (short_id(&replay.id)) } ", "
                        (parts::time(&replay.created))
                        @if !replay.differences.is_empty() {
                            @let names: Vec<_> = replay.differences.iter().map(|it| &it.component).collect();
                            ". Not as recorded: " (some_of(&names, 3))
                        }
                        "."
                    }
                }
            }
        }
        @if model.has_more_replays { p.note { "The store has earlier replays too, which are not shown." } }
        @if model.replays.is_empty() {
            div.verdict.quiet {
                (Tone::Quiet.badge("not replayed"))
                p {
                    @if model.bundle.world.is_some() {
                        "The store that this report was made from has no replay of it."
                    } @else {
                        "These measurements came without their run, so nobody can replay them."
                    }
                }
            }
        }
    }
}

fn gist(judgement: &Judgement) -> Markup {
    let counting: Vec<_> = judgement.outcomes.iter().filter(|it| it.counts).collect();
    let mut worst: Vec<_> = counting.iter().filter(|it| it.verdict == judgement.verdict).map(|it| &it.name).collect();
    worst.sort_by_key(|name| (!matches!(Key::named(name), Key::Claim(_)), name.ends_with(')')));
    let proven = judgement.causes.iter().filter(|cause| cause.evidence == Evidence::Proven);
    let causes: Vec<_> =
        in_groups(proven, |it| &it.components).iter().map(|it| it[0].components.join(" with ")).collect();
    let (judged, uncounted) = (count(counting.len(), "judged outcome"), judgement.outcomes.len() - counting.len());
    html! {
        @match judgement.verdict {
            _ if counting.is_empty() => "Nothing could be judged.",
            Verdict::Identical => { "The same bytes, but for volatile fields, in " (judged) "." }
            Verdict::Reproduced => { "The numbers agree within tolerance, in " (judged) "." }
            Verdict::Consistent => { "Every result agrees, in " (judged) ", but some measurements are not confirmed." }
            Verdict::Diverged => { "Different in " (worst.len()) " of " (judged) ": " (some_of(&worst, 3)) "." }
            _ => { "The data cannot tell for " (worst.len()) " of " (judged) ": " (some_of(&worst, 3)) "." }
        }
        @if !judgement.chosen.is_empty() { " The reader chose what is judged: " code { (command_line(&judgement.chosen)) } "." }
        @if !causes.is_empty() { " Proven cause: " b { (some_of(&causes, 3)) } "." }
        @if uncounted > 0 && judgement.verdict < Verdict::Inconclusive { " Not counted: " (uncounted) " more." }
    }
}

fn cautions(ReportModel { bundle, summary, audit, .. }: &ReportModel) -> Markup {
    let trials = bundle.samples.iter().filter(|sample| sample.kind == SampleKind::Trial);
    let cautions = [
        ("#run", "failed run", bundle.runs.iter().filter(|run| run.exit != Exit::Code(0)).count()),
        ("#measurements", "failed trial", trials.filter(|sample| sample.fault().is_some()).count()),
        ("#audit", "audit finding", audit.findings.len()),
        ("#gaps", "gap", bundle.gaps.len()),
        ("#gaps", "withheld name", bundle.withheld.len()),
        ("#gaps", "left-out file", summary.lacking.len()),
    ];
    html! {
        p.cautions {
            @for (place, noun, number) in cautions {
                @if number > 0 { a href=(place) { "! " (count(number, noun)) } " " }
            }
        }
    }
}
