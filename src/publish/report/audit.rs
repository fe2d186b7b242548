//! What the audit found.

use maud::{Markup, html};

use super::model::ReportModel;
use super::parts::{MOST_ROWS, Tone, fold, list, prose, table, text};
use crate::engine::audit::Standing;
use crate::text::word;

pub fn section(ReportModel { audit, .. }: &ReportModel) -> Markup {
    let axioms = audit.axioms.iter().map(|axiom| {
        let tone = Tone::of_truth((axiom.standing != Standing::Untested).then_some(axiom.standing == Standing::Met));
        vec![html! { b { (axiom.number) ". " (axiom.name) } }, tone.badge(&word(axiom.standing)), text(&axiom.detail)]
    });
    let agreements = audit.reliability.iter().chain(&audit.validity).map(|it| {
        vec![html! { b { (it.of) " between " (word(it.between)) } }, text(format!("{:.2}", it.value)), text(&it.detail)]
    });
    let method = html! {
        (table(&["Axiom", "Standing", "Detail"], axioms))
        (table(&["Agreement of", "1 is full", "Detail"], agreements))
    };
    html! {
        @if audit.findings.is_empty() { p { "No finding." } }
        @for finding in audit.findings.iter().take(MOST_ROWS) {
            div.card {
                p { (Tone::Bad.badge(&word(finding.rule))) " " (prose(&finding.detail)) }
                @let further = finding.evidence.iter().filter(|fact| !finding.detail.starts_with(*fact));
                (list(further.map(|fact| prose(fact))))
                @let remarks = [("Effect", &finding.effect), ("Fix", &finding.fix), ("Source", &finding.source)];
                @for (label, text) in remarks {
                    p.note { b { (label) ": " } (prose(text)) }
                }
            }
        }
        @for note in &audit.notes { p.note { "Note: " (prose(note)) "." } }
        (fold("Axioms, reliability and validity", false, method))
    }
}
