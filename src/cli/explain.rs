use std::ffi::OsString;
use std::time::Duration;

use super::causes::write_causes;
use super::changes::Supplies;
use super::output::{BAD, BOLD, DOUBTFUL, Page};
use super::{Context, Status};
use crate::engine::explain::{self, ExplainReport};
use crate::error::Result;
use crate::session::Stop;
use crate::session::explorer::ExplainOptions;
use crate::text::count;

/// Prove which differences between two bundles make their results differ
#[derive(clap::Args)]
pub struct Args {
    a: OsString,
    b: OsString,
    #[command(flatten)]
    scope: Scope,
}

/// The flags of the commands that run many worlds.
#[derive(clap::Args)]
pub struct Scope {
    /// Look only at this outcome, such as stdout or time
    #[arg(long, value_name = "NAME")]
    outcome: Vec<String>,
    /// Start no run that would end after this long [default: 10m, or the time of 50 runs]
    #[arg(long, value_name = "TIME", value_parser = super::amounts::duration)]
    budget: Option<Duration>,
    #[command(flatten)]
    supplies: Supplies,
}

impl Scope {
    pub fn options(self) -> Result<ExplainOptions> {
        let given = self.supplies.changes()?;
        Ok(ExplainOptions {
            outcomes: self.outcome,
            budget: self.budget,
            env: given.env,
            with: given.with,
            network: given.network,
        })
    }
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let (options, workspace) = (args.scope.options()?, context.workspace()?);
    let (a, b) = (workspace.resolve(&args.a)?, workspace.resolve(&args.b)?);
    let report = explain::explain(&workspace, &a.bundle, &b.bundle, &[], &options)?;
    report.check_names(&options)?;
    context.out.show(&report, |page| write(&report, page))?;
    Ok(Status::Yes)
}

fn write(report: &ExplainReport, page: &mut Page) {
    page.rows(BAD, "differs", report.outcomes.iter().map(|outcome| format!("{} {}", outcome.name, outcome.detail)));
    if report.outcomes.is_empty() && report.stopped.is_none() {
        page.row(BOLD, "same", "no outcome differs, so there is nothing to explain");
    }
    write_causes(&report.causes, &report.unexplained, &report.no_effect, report.runs, page);
    write_stop(report.stopped, report.runs, page);
}

pub fn write_stop(stop: Option<Stop>, runs: usize, page: &mut Page) {
    match stop {
        Some(Stop::Budget) => {
            page.row(DOUBTFUL, "stopped", format!("out of time after {}; --budget allows more", count(runs, "run")))
        }
        Some(Stop::Interrupted) => page.row(DOUBTFUL, "stopped", format!("interrupted after {}", count(runs, "run"))),
        None => {}
    }
}
