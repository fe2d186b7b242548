//! What the bundle does not hold.

use maud::{Markup, html};

use super::model::ReportModel;
use super::parts::{self, OPEN_ROWS, code, fold, list, table, text};
use crate::text::{count, size, word};

pub fn section(ReportModel { bundle, summary, .. }: &ReportModel) -> Markup {
    let gaps = bundle.gaps.iter().map(|gap| vec![html! { b { (word(gap.kind)) } }, text(gap.to_string())]);
    let lacking = summary.lacking.iter().map(|it| {
        let package = [&it.package, &it.version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        vec![code(it.file()), text(size(it.size)), parts::id(&it.digest), text(package)]
    });
    html! {
        @if bundle.world.is_none() { p { "Nothing of the run was captured: neither its files nor its software." } }
        @else if bundle.gaps.is_empty() { p { "No gap: capture noticed nothing that it could not follow." } }
        @else { p.note { "The run used these, and they could not be captured." } }
        div.pairs { (table(&["Gap", "Detail"], gaps)) }
        @if bundle.withheld.is_empty() { p { "Nothing was withheld." } } @else {
            p { "Withheld: the bundle has these names, and not their values." }
            (list(bundle.withheld.iter().map(code)))
        }
        @if !summary.lacking.is_empty() {
            p {
                "Left out: the bundle has only the digests of these files, and a replay must find them on its machine."
            }
            @let files = table(&["File", "Size", "SHA-256", "Package"], lacking);
            (fold(&count(summary.lacking.len(), "file"), summary.lacking.len() <= OPEN_ROWS, files))
        }
    }
}
