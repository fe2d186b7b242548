//! What ran, and what it printed and wrote.

use bstr::ByteSlice;
use maud::{Markup, html};

use super::model::ReportModel;
use super::parts::{self, OPEN_ROWS, Tone, code, fold, list, table, text};
use crate::model::component::Key;
use crate::model::{Blob, Exit, OutcomeId};
use crate::text::{command_line, count, seconds, size};

const EXCERPT_LINES: usize = 30;

pub fn section(ReportModel { bundle, summary, streams, .. }: &ReportModel) -> Option<Markup> {
    let first = bundle.runs.first()?;
    let subjects = summary.components.iter().filter(|it| matches!(it.key, Key::Subject(_) | Key::Prepare));
    let subjects = subjects.map(|it| vec![html! { b { (it.key.bare()) } }, code(&it.value)]);
    let failures = bundle.runs.iter().filter(|run| run.exit != Exit::Code(0));
    let failures =
        failures.map(|run| Tone::Bad.badge(&format!("{} {}", bundle.outcome_name("exit", run.cell), run.exit)));
    let files: Vec<_> = summary.outputs.iter().filter(|output| matches!(output.id, OutcomeId::File(_))).collect();
    let rows = files.iter().map(|it| {
        let digest = it.digest.as_deref().map(parts::id).unwrap_or_default();
        vec![code(Key::named(&it.name).bare()), text(it.state()), digest]
    });
    let hosts = summary.http.iter().map(|it| {
        let models = Vec::from_iter(it.models.iter().map(String::as_str)).join(", ");
        vec![code(&it.host), text(it.requests.to_string()), text(models), text(size(it.bytes))]
    });
    Some(html! {
        @if summary.command.is_empty() { div.pairs { (table(&["Subject", "Command"], subjects)) } } @else {
            pre { "$ " (command_line(&summary.command)) }
            p.note {
                "Exit " (first.exit.to_string()) " after " (seconds(first.usage.time))
                ", with " (size(first.usage.memory)) " of memory at most."
                " The timing of this one run is no measurement."
            }
        }
        (list(failures))
        @if !summary.http.is_empty() {
            h3 { "Servers" }
            p.note { "A replay gets their replies from the bundle. That checks the analysis, and not the models." }
            (fold(&count(summary.http.len(), "server"), summary.http.len() <= OPEN_ROWS, table(&["Host", "Requests", "Models", "Received"], hosts)))
        }
        @for (name, blob, start) in streams {
            h3 { (name) }
            @match start {
                Ok(bytes) => (excerpt(bytes, *blob)),
                Err(error) => p.note { "It cannot be read: " (error.to_string()) }
            }
        }
        @if !files.is_empty() {
            @let body = table(&["File", "Size", "SHA-256"], rows);
            (fold(&count(files.len(), "output file"), files.len() <= OPEN_ROWS, body))
        }
    })
}

fn excerpt(start: &[u8], whole: Blob) -> Markup {
    let length = start.lines_with_terminator().take(EXCERPT_LINES).map(<[u8]>::len).sum();
    let lines = start[..length].lines().map(|line| line.to_str_lossy().replace('\t', "    "));
    html! {
        @if start.contains(&0) { p.note { (size(whole.size)) " that are not text." } } @else {
            pre { (lines.collect::<Vec<_>>().join("\n")) }
            @if (length as u64) < whole.size { p.note { "This is the start of " (size(whole.size)) "." } }
        }
    }
}
