use std::ffi::OsString;

use super::output::{BAD, BOLD, DIM, DOUBTFUL, GOOD, Page};
use super::{Context, Status};
use crate::engine::diff::{self, DiffReport};
use crate::error::Result;
use crate::model::component::{Equivalence, Key};
use crate::model::judgement::Difference;
use crate::text::{count, from_where_they_part, shortened, some_of, word};

const ROWS_SHOWN: usize = 40;
const LONGEST_LINE: usize = 160;

/// List what differs between two bundles, by layer
#[derive(clap::Args)]
pub struct Args {
    a: OsString,
    b: OsString,
    /// List every difference of each layer, and the files of each package
    #[arg(long)]
    all: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let workspace = context.workspace()?;
    let report = diff::diff(&workspace, &workspace.resolve(&args.a)?.bundle, &workspace.resolve(&args.b)?.bundle)?;
    context.out.show(&report, |page| write(&report, args.all, page))?;
    Ok(if report.is_empty() { Status::Yes } else { Status::No })
}

/// The component with its two values. Long ones are shown from near where they part.
pub fn describe(difference: &Difference) -> String {
    let Difference { component, a, b, .. } = difference;
    if a.is_none() && b.is_none() {
        return component.clone();
    }
    let nothing =
        if matches!(difference.key(), Key::File(_) | Key::Package(_) | Key::Http(_)) { "absent" } else { "unset" };
    let sides = [a, b].map(|side| side.as_deref().map_or(nothing, |text| if text.is_empty() { "''" } else { text }));
    let [a, b] = from_where_they_part(sides, 48);
    format!("{component} {a} -> {b}")
}

fn write(report: &DiffReport, all: bool, page: &mut Page) {
    let most = if all { usize::MAX } else { ROWS_SHOWN };
    for layer in report.differences.chunk_by(|a, b| a.difference.layer == b.difference.layer) {
        page.styled(BOLD, word(layer[0].difference.layer));
        let mut changes: Vec<_> = layer.iter().collect();
        changes.sort_by_key(|change| match change.difference.key() {
            Key::Package(_) => 0,
            Key::Env(_) => 1,
            _ => 2,
        });
        for change in changes.into_iter().take(most) {
            let files = if change.files.is_empty() {
                String::new()
            } else {
                format!(" ({})", count(change.files.len(), "file"))
            };
            page.line(format!("  {}{files}", describe(&change.difference)));
            change.files.iter().filter(|_| all).for_each(|file| page.styled(DIM, format!("    {file}")));
            for line in change.patch.iter().flat_map(|patch| patch.split('\n')) {
                let style = [("-", BAD), ("+", GOOD)].into_iter().find(|(sign, _)| line.starts_with(sign));
                page.styled(
                    style.map_or(DIM, |it| it.1),
                    format!("    {}", shortened(&line.replace('\t', "    "), LONGEST_LINE)),
                );
            }
        }
        if layer.len() > most {
            page.styled(DIM, format!("  {} more; --all lists them", layer.len() - most));
        }
    }
    for (label, names) in [("only A used", &report.only_a), ("only B used", &report.only_b)] {
        if !names.is_empty() {
            page.row(DIM, label, some_of(names, if all { usize::MAX } else { 6 }));
        }
    }
    if !report.withheld.is_empty() {
        let names = some_of(&report.withheld, if all { usize::MAX } else { 6 });
        page.row(DOUBTFUL, "withheld", format!("{names}: not compared, and may differ"));
    }
    let meaning = match report.equivalence {
        Equivalence::Eec => "all five layers are equal",
        Equivalence::Leec if report.is_partial => {
            "the same instances by name; imported results do not say what code, inputs and settings made them"
        }
        Equivalence::Leec => "the same problem and instance, solved or run in another way",
        Equivalence::None => "the problem or the instance differs",
    };
    page.row(BOLD, "equivalence", format!("{}: {meaning}", word(report.equivalence)));
}
