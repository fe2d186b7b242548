//! The evaluation condition, layer by layer.

use maud::{Markup, html};

use super::model::ReportModel;
use super::parts::{self, Tone, code, fold, table, text};
use crate::engine::show::{self, ComponentSummary, Content};
use crate::formula::Summary;
use crate::model::Layer;
use crate::model::component::Key;
use crate::text::{count, shortened, some_of, word};

const OPEN_COMPONENTS: usize = 4;

pub fn section(model: &ReportModel) -> Markup {
    let summary = &model.summary;
    let judged = model.beside().filter(|replay| replay.judgement.is_some() || model.recorded.is_some());
    html! {
        p.note {
            "What the result is known to depend on."
            @if model.bundle.world.is_some() {
                " Two runs whose five digests are equal ran under the same condition."
            } @else {
                " Of imported measurements, that is only what their file says."
            }
        }
        @for condition in &summary.condition {
            @let layer = condition.layer;
            @let all: Vec<_> = summary.components.iter().filter(|it| it.layer == layer).collect();
            @let differences = judged.iter().flat_map(|it| &it.differences).filter(|it| it.layer == layer).count();
            div.layer {
                div {
                    h3 { (word(layer)) }
                    p.note { (meaning(layer)) " · " (parts::id(&condition.digest)) }
                    @if differences > 0 {
                        (Tone::Open.badge(&format!("{} in the replay", count(differences, "difference"))))
                    }
                }
                div {
                    @if all.is_empty() { p.note { "Not declared." } }
                    @if layer == Layer::Support {
                        @let machine = show::machine(&summary.hardware);
                        @if !machine.is_empty() { p { (machine) } }
                        (nodes(&summary.results))
                    }
                    (components(&all))
                }
            }
        }
    }
}

/// Those of a cluster that ran trials. Their names would tell where the author works.
fn nodes(results: &Summary) -> Markup {
    let nodes = results.machines.iter().filter(|machine| machine.node.is_some());
    parts::list(
        nodes.map(|it| text(format!("{} ran on a node: {}", count(it.trials, "trial"), show::machine(&it.hardware)))),
    )
}

fn meaning(layer: Layer) -> &'static str {
    match layer {
        Layer::Problem => "the question",
        Layer::Instance => "data and arguments",
        Layer::Algorithm => "the method",
        Layer::Implementation => "the project’s code",
        Layer::Support | Layer::Value => "software and hardware",
    }
}

fn components(all: &[&ComponentSummary]) -> Markup {
    // Values of variables, and the names of the user and the host, would tell a reviewer who the author is.
    let is_private = |it: &ComponentSummary| matches!(it.key, Key::Env(_) | Key::User | Key::Hostname);
    let is_detail = |it: &ComponentSummary| {
        matches!(it.key, Key::Order(_))
            || matches!(it.key, Key::File(_)) && (it.layer == Layer::Support || it.content == Content::None)
    };
    let rows = |wanted: &dyn Fn(&ComponentSummary) -> bool| -> Vec<_> {
        let listed = all.iter().filter(|it| !is_private(it) && !is_detail(it) && wanted(it));
        listed.map(|it| vec![code(&it.name), text(shortened(&it.value, 200))]).collect()
    };
    let groups = [
        ("package", rows(&|it| matches!(it.key, Key::Package(_)))),
        ("component", rows(&|it| !matches!(it.key, Key::Package(_)))),
    ];
    let variables: Vec<_> = all.iter().filter(|it| matches!(it.key, Key::Env(_))).map(|it| it.key.bare()).collect();
    let details = all.iter().filter(|it| is_detail(it)).count();
    html! {
        @for (noun, rows) in groups {
            @let (title, is_short) = (count(rows.len(), noun), rows.len() <= OPEN_COMPONENTS);
            @let body = html! { div.pairs { (table(&["Component", "Value"], rows)) } };
            @if is_short { (body) } @else { (fold(&title, false, body)) }
        }
        @if !variables.is_empty() { p.note { "Variables: " (some_of(&variables, 40)) } }
        @if details > 0 {
            p.note { "And " (count(details, "other path")) "; " code { "evarc show --all" } " lists them." }
        }
    }
}
