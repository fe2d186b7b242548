//! A bundle as one HTML page, without scripts and without anything to fetch.

mod audit;
mod axis;
mod claims;
mod curves;
mod gaps;
mod header;
mod layers;
mod lineage;
mod measurements;
mod model;
mod outcomes;
mod parts;
mod pictures;
mod plot;
mod replay;
mod run;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bstr::ByteSlice;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use model::ReportModel;

use super::naming::file_name;
use crate::error::Result;
use crate::model::Digest;
use crate::session::Workspace;
use crate::store::Found;
use crate::text::safe_lines;

const TITLE: &str = ": evarc report";
const STYLE: &str = include_str!("style.css");

pub fn page(workspace: &Workspace, found: &Found) -> Result<String> {
    let model = ReportModel::gather(workspace, found)?;
    let sections = [
        ("claims", "Claims", claims::claims(&model)),
        ("values", "Values", claims::values(&model)),
        ("replay", "Original and replay", replay::section(&model)),
        ("measurements", "Measurements", measurements::section(&model)),
        ("run", "What ran", run::section(&model)),
        ("layers", "Five layers", Some(layers::section(&model))),
        ("audit", "Audit", Some(audit::section(&model))),
        ("gaps", "Gaps and withheld", Some(gaps::section(&model))),
        ("lineage", "Lineage", Some(lineage::section(&model))),
    ];
    let sections: Vec<_> = sections.into_iter().filter_map(|(id, title, body)| Some((id, title, body?))).collect();
    let style = STANDARD.encode(Digest::of(STYLE));
    let policy =
        format!("default-src 'none'; img-src data:; style-src 'sha256-{style}'; base-uri 'none'; form-action 'none'");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(policy);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (model.summary.name) (TITLE) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                (header::header(&model))
                nav aria-label="Sections" { @for (id, title, _) in &sections { a href={ "#" (id) } { (title) } " " } }
                main { @for (id, title, body) in &sections { section id=(id) { h2 { (title) } (body) } } }
                footer { (footer(&model)) }
            }
        }
    };
    // maud takes care of markup. This spells out control characters, wherever they came in.
    Ok(safe_lines(&page.into_string()) + "\n")
}

/// Whether a file that begins so is one of these.
pub fn is_page(head: &[u8]) -> bool {
    head.starts_with(DOCTYPE.0.as_bytes()) && head.contains_str(format!("{TITLE}</title><style>"))
}

fn footer(ReportModel { summary, bundle, .. }: &ReportModel) -> Markup {
    html! {
        @if let Some(evaluation) = &bundle.evaluation {
            @if !evaluation.authors.is_empty() { p { "Authors: " (evaluation.authors.join(", ")) } }
            @if let Some(license) = &evaluation.license { p { "Licence: " (license) } }
        }
        p { "Bundle " code { (summary.id) } ", written by " (summary.tool) "." }
        p {
            "This page is computed from the bundle, and is no proof by itself. With the bundle’s file, "
            code { "evarc " (if bundle.world.is_some() { "replay" } else { "show" }) " " (file_name(&summary.name)) }
            " checks it."
        }
    }
}
