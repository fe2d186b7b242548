use std::ffi::OsString;
use std::time::Duration;

use super::amounts::duration;
use super::changes::Changes;
use super::output::{BAD, BOLD, DIM, DOUBTFUL, GOOD, Page};
use super::{Context, Status, figures, pull_request};
use crate::engine::compare::{self, CompareOptions, CompareReport, Control};
use crate::error::{Error, Result};
use crate::judge::figures::{Compared, Standing};
use crate::model::component::Equivalence;
use crate::model::judgement::Difference;
use crate::text::{short_id, shortened, some_of, word};

/// Say whether B did better than A, and what besides the subject differs between them
#[derive(clap::Args)]
pub struct Args {
    a: OsString,
    b: OsString,
    /// The components that are being compared, such as file:sort.py, 'pkg:*/numpy' or arg:1
    #[arg(long, value_name = "PATTERN")]
    subject: Vec<String>,
    /// Put B's subject into A's world, and run both in shuffled rounds
    #[arg(long)]
    control: bool,
    /// With --control: run at least this many rounds [default: as many as A has, or 5]
    #[arg(short = 'n', long, value_name = "N", requires = "control")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    trials: Option<u32>,
    /// With --control: start no round that would end after this long
    #[arg(long, value_name = "TIME", requires = "control", value_parser = duration)]
    budget: Option<Duration>,
    /// Exit with 1 if an outcome is worse, else with 3 if one is open: for CI and `git bisect run`
    #[arg(long, value_name = "VERDICT", value_parser = ["worse"])]
    fail_on: Option<String>,
    /// Print a summary in Markdown, as for a pull request
    #[arg(long)]
    markdown: bool,
    #[command(flatten, next_help_heading = "With --control, for both sides")]
    changes: Changes,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    #[cfg(target_os = "macos")]
    if args.control {
        return Err(super::macos::needs_linux("--control"));
    }
    let changes = args.changes.changes()?;
    if !args.control && (changes.alter_settings() || !changes.with.is_empty() || changes.network) {
        return Err(
            Error::new("without --control nothing is run, so there is no world to change").with_hint("add --control")
        );
    }
    let options = CompareOptions {
        subject: args.subject,
        control: args.control.then_some(Control {
            changes,
            trials: args.trials,
            budget: args.budget,
            accepts_same_worlds: args.fail_on.is_some(),
        }),
    };
    let workspace = context.workspace()?;
    let report = compare::compare(&workspace, &workspace.resolve(&args.a)?, &workspace.resolve(&args.b)?, &options)?;
    if args.markdown && !context.out.json {
        context.out.copy(&mut pull_request::summary(&report).as_bytes())?;
    } else {
        context.out.show(&report, |page| write(&report, page))?;
    }
    let outcomes = &report.figures.outcomes;
    let any = |standing| outcomes.iter().any(|outcome| outcome.standing() == standing);
    // A comparison that could judge nothing has not shown that nothing is worse.
    let is_void = outcomes.iter().all(|it| it.standing() == Standing::Incomparable)
        && !(args.control && report.control.is_none());
    Ok(match args.fail_on {
        Some(_) if any(Standing::Worse) => Status::No,
        Some(_) if any(Standing::Inconclusive) || is_void => Status::Inconclusive,
        _ => Status::Yes,
    })
}

fn write(report: &CompareReport, page: &mut Page) {
    report.subject.iter().for_each(|difference| page.row(BOLD, "subject", change(difference)));
    match &report.control {
        Some(id) => {
            let names: Vec<_> = report.differences.iter().map(|difference| &difference.component).collect();
            if !names.is_empty() {
                page.row(DIM, "removed", some_of(&names, 6));
            }
            page.row(BOLD, "control", format!("both ran in A's world, side by side (kept as {})", short_id(id)));
        }
        None if report.differences.is_empty() => page.row(GOOD, "confounders", "none"),
        None => report.differences.iter().for_each(|difference| page.row(DOUBTFUL, "confounder", change(difference))),
    }
    let meaning = match report.equivalence {
        Equivalence::Eec => "the same conditions",
        Equivalence::Leec => "the same problem and instance",
        Equivalence::None => "another problem or instance",
    };
    page.row(BOLD, "equivalence", format!("{}: {meaning}", word(report.equivalence)));
    for outcome in &report.figures.outcomes {
        let style = match outcome.standing() {
            Standing::Better | Standing::Equivalent => GOOD,
            Standing::Worse => BAD,
            Standing::Inconclusive => DOUBTFUL,
            Standing::Incomparable => DIM,
        };
        page.row(style, &word(outcome.standing()), describe(outcome));
    }
    for overall in &report.overall {
        let (quantity, ratio, cells) = (&overall.quantity, overall.ratio, overall.cells);
        page.row(
            BOLD,
            "overall",
            format!("{quantity}: ratio {ratio:.3}, the geometric mean of {cells} that both have"),
        );
    }
    for (label, names) in [("only in A", &report.figures.only_in_a), ("only in B", &report.figures.only_in_b)] {
        if !names.is_empty() {
            page.row(DOUBTFUL, label, some_of(names, 12));
        }
    }
    page.notes(&report.notes);
}

fn change(Difference { component, a, b, .. }: &Difference) -> String {
    let value = |side: &Option<String>| shortened(side.as_deref().unwrap_or("absent"), 40);
    if a.is_none() && b.is_none() {
        format!("{component}, used by one side only")
    } else {
        format!("{component} {} -> {}", value(a), value(b))
    }
}

fn describe(Compared { outcome, ratio, .. }: &Compared) -> String {
    let unit = outcome.unit.as_deref();
    let [a, b] = [&outcome.recorded, &outcome.replayed]
        .map(|side| side.as_f64().map_or("nothing".into(), |number| figures::amount(number, unit)));
    let mut parts = vec![format!("{} {a} -> {b}", outcome.name)];
    let interval = outcome.interval.map(|interval| figures::change(interval, outcome.scale, unit));
    parts.extend(interval.or(ratio.map(|ratio| format!("ratio {ratio:.3}"))));
    parts.extend(outcome.more_trials.map(figures::would_settle));
    parts.extend(outcome.detail.clone());
    parts.join("; ")
}
