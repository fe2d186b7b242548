//! Where the inputs came from.

use maud::{Markup, html};

use super::model::ReportModel;
use super::parts::{self, MOST_ROWS, code, left_out, list, text};
use crate::engine::lineage::Step;
use crate::model::Layer;
use crate::text::{command_line, some_of, word};

pub fn section(ReportModel { lineage, summary, .. }: &ReportModel) -> Markup {
    let steps = lineage.steps_by_id();
    let name_of =
        |id: &String| html! { @if let Some(step) = steps.get(id.as_str()) { (step.name) " " } (parts::id(id)) };
    let step = |step: &Step| {
        html! {
            p {
                b { (step.name) } " " (parts::id(&step.id)) " "
                small { (word(step.kind)) ", " (parts::time(&step.created)) }
            }
            @if !step.command.is_empty() { p { code { (command_line(&step.command)) } } }
            @for parent in &step.parents { p.note { "made from " (name_of(parent)) } }
            @for group in step.inputs_by_producer() {
                @let names = |wanted: &dyn Fn(Layer) -> bool| {
                    group.iter().filter(|it| wanted(it.layer)).map(|it| &it.file).collect::<Vec<_>>()
                };
                @if let Some(producer) = &group[0].from {
                    p.note { "read " (some_of(&names(&|_| true), 8)) " from " (name_of(producer)) }
                } @else {
                    @for (role, is_data) in [("raw data", true), ("code", false)] {
                        @let names = names(&|layer| (layer == Layer::Instance) == is_data);
                        @if !names.is_empty() { p.note { (role) ": " (some_of(&names, 8)) } }
                    }
                }
            }
        }
    };
    let earlier = lineage.steps.len().saturating_sub(MOST_ROWS);
    html! {
        @if let Some(origin) = &summary.origin {
            p {
                "Imported from " (code(&origin.file)) @if let Some(format) = &origin.format { " (" (format) ")" }
                @if let Some(digest) = &origin.digest { ", whose SHA-256 is " (code(digest)) } "."
            }
        }
        p.note {
            @if lineage.steps.len() > 1 { "From the raw data to this bundle, joined by content." }
            @else if summary.origin.is_none() { "No other bundle in the store made an input of this one." }
        }
        (left_out(earlier, "step"))
        ol.steps { @for it in lineage.steps.iter().rev().skip(earlier) { li { (step(it)) } } }
        (list(lineage.notes.iter().map(text)))
    }
}
