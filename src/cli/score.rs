use std::ffi::OsString;

use super::{Context, Status, figures};
use crate::engine::score;
use crate::error::Result;

/// Work out a formula from a bundle's samples, without running anything
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// Such as 'median(time(xz, logs))' or 'speedup > 3'
    #[arg(allow_hyphen_values = true)]
    formula: String,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let value = score::score(&context.workspace()?.resolve(&args.bundle)?.bundle, &args.formula)?;
    context.out.show(&value, |page| page.line(figures::value(&value)))?;
    Ok(Status::Yes)
}
