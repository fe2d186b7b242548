use std::ffi::OsString;

use super::explain::{Scope, write_stop};
use super::output::{BAD, BOLD, DIM, DOUBTFUL, Page};
use super::{Context, Status};
use crate::engine::sensitivity::{self, Factor, SensitivityReport};
use crate::error::Result;
use crate::model::component::Key;
use crate::text::{count, some_of};

/// Learn which settings of the machine and the shell a result is fragile to
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    #[command(flatten)]
    scope: Scope,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let (options, workspace) = (args.scope.options()?, context.workspace()?);
    let report = sensitivity::sensitivity(&workspace, &workspace.resolve(&args.bundle)?.bundle, &options)?;
    context.out.show(&report, |page| write(&report, page))?;
    Ok(Status::Yes)
}

fn write(report: &SensitivityReport, page: &mut Page) {
    let unlike = report.unlike_recording.iter();
    let described = unlike.map(|it| format!("from the recording, with nothing changed: {} {}", it.name, it.detail));
    page.rows(BAD, "differs", described);
    let (fragile, idle): (Vec<&Factor>, Vec<&Factor>) = report.factors.iter().partition(|factor| factor.matters);
    let by_component = || fragile.chunk_by(|a, b| a.component == b.component);
    for effects in by_component() {
        let Factor { component, tried, outcome, detail, .. } = effects[0];
        let others: Vec<_> = effects[1..].iter().map(|effect| &effect.outcome).collect();
        let also = if others.is_empty() { String::new() } else { format!("; also {}", some_of(&others, 3)) };
        let detail = detail.as_deref().unwrap_or_default();
        page.row(BAD, "matters", format!("{component} {}: {outcome} {detail}{also}", tried.join(", ")));
    }
    let keys = idle.iter().map(|factor| Key::named(&factor.component));
    let (variables, orders): (Vec<_>, Vec<_>) =
        keys.filter(|key| matches!(key, Key::Env(_) | Key::Order(_))).partition(|key| matches!(key, Key::Env(_)));
    for (keys, label) in [(variables, "variables "), (orders, "the order of ")] {
        let names: Vec<_> = keys.iter().map(Key::bare).collect();
        if !names.is_empty() {
            page.row(DIM, "no effect", format!("{label}{}", some_of(&names, 8)));
        }
    }
    for factor in idle.iter().filter(|factor| !matches!(Key::named(&factor.component), Key::Env(_) | Key::Order(_))) {
        page.row(DIM, "no effect", format!("{} {}", factor.component, factor.tried.join(", ")));
    }
    if !report.nondeterministic.is_empty() {
        let names = some_of(&report.nondeterministic, 6);
        page.row(DOUBTFUL, "untested", format!("{names}: nondeterministic, whatever is held fixed"));
    }
    report.untested.iter().for_each(|text| page.row(DOUBTFUL, "untested", text));
    write_stop(report.stopped, report.runs, page);
    page.notes(&report.notes);
    if !report.unlike_recording.is_empty() {
        return page.row(DOUBTFUL, "inconclusive", "what the recorded result is fragile to is not known");
    }
    let (matter, tried) = (by_component().count(), by_component().count() + idle.len());
    page.row(
        BOLD,
        "fragile to",
        format!("{matter} of {}, after {}", count(tried, "factor"), count(report.runs, "run")),
    );
}
