use std::ffi::OsString;
use std::path::PathBuf;

use super::changes::Whereabouts;
use super::{Context, Status};
use crate::error::Result;
use crate::session::checkout;
use crate::text::{count, some_of};

/// Write out the project as the run found it, with its results in evarc-outputs/
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// A new or empty folder
    dir: PathBuf,
    /// Put the software into evarc-outside/ too, and not only the data
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    with: Whereabouts,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    checkout::check_target(&args.dir)?;
    let workspace = context.workspace()?;
    let report = checkout::checkout(
        &workspace,
        &workspace.resolve(&args.bundle)?.bundle,
        &args.dir,
        args.all,
        &args.with.pairs()?,
    )?;
    context.out.show(&report, |page| {
        page.line(format!(
            "wrote {} to {}; the results are in {}/",
            count(report.files, "file"),
            args.dir.display(),
            report.outputs.as_deref().unwrap_or_default()
        ));
        if !report.left_out.is_empty() {
            page.line(format!(
                "left out, as unread, withheld or held by digest only: {}",
                some_of(&report.left_out, 6)
            ));
        }
    })?;
    Ok(Status::Yes)
}
