use std::ffi::OsString;

use super::output::{BOLD, DIM, DOUBTFUL, Page};
use super::{Context, Status};
use crate::error::Result;
use crate::formula::shown::{amount, estimate};
use crate::formula::subset::report as sample;
use crate::formula::subset::report::{Estimated, SampleOptions, SampleReport};
use crate::text::{percent, some_of};

const NAMES_SHOWN: usize = 40;

/// Find the smallest random subset of instances that estimates the values
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// How far an estimate may be from the whole suite's value, such as 0.1 or 10% [default: the author's]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    tolerance: Option<f64>,
    /// How often it has to be that close, such as 0.99 or 99% [default: the author's]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    confidence: Option<f64>,
    /// For the draw [default: the bundle's]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
}

fn share(text: &str) -> Result<f64, String> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |number| (number, 100.0));
    number.trim().parse().map(|number: f64| number / whole).map_err(|_| "write a share such as 0.05 or 5%".into())
}

pub fn run(Args { bundle, tolerance, confidence, seed }: Args, context: &Context) -> Result<Status> {
    let found = context.workspace()?.resolve(&bundle)?;
    let report = sample::sample(&found.bundle, SampleOptions { tolerance, confidence, seed })?;
    context.out.show(&report, |page| write(&report, page))?;
    Ok(Status::Yes)
}

fn write(report: &SampleReport, page: &mut Page) {
    let SampleReport { instances, of, named, cost, full_cost, seed, .. } = report;
    if !instances.is_empty() {
        page.row(BOLD, "instances", format!("{} of {of}: {}", instances.len(), some_of(instances, NAMES_SHOWN)));
    }
    if !named.is_empty() {
        page.row(DIM, "named", format!("{}: a formula names them, so they are always included", some_of(named, 6)));
    }
    report.values.iter().for_each(|value| page.row(BOLD, "estimate", describe(value)));
    let [own, full] = [cost, full_cost].map(|cost| amount(*cost, Some(report.cost_unit)));
    let share = if *full_cost > 0.0 { format!(" ({})", percent(cost / full_cost)) } else { String::new() };
    page.row(BOLD, "cost", format!("{own} of {full}{share}"));
    if instances.len() < *of {
        let [tolerance, confidence] = [report.tolerance, report.confidence].map(percent);
        page.row(
            DIM,
            "drawn",
            format!("at random with seed {seed}, to be within {tolerance} at {confidence} confidence"),
        );
    }
    report.notes.iter().for_each(|note| page.row(DOUBTFUL, "note", note));
}

fn describe(value: &Estimated) -> String {
    let unit = value.unit.as_deref();
    let own = value.estimate.map_or("none".into(), |number| estimate(number, value.interval, unit));
    let whole = value.whole.map(|whole| format!("the whole suite gives {}", amount(whole, unit)));
    let parts = [Some(format!("{} = {own}", value.name)), whole, value.note.clone()];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
