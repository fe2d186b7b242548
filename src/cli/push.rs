use std::ffi::OsString;

use super::output::{DOUBTFUL, Page};
use super::{Context, Status};
use crate::engine::transfer::{self, Transfer};
use crate::error::Result;
use crate::text::{count, short_id, size};

/// Copy a bundle, and its parents, to a folder or an S3 bucket
///
/// Only what the remote lacks is sent, and an interrupted push goes on where it stopped. The server and keys for S3
/// come from AWS_ENDPOINT_URL, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION, or from ~/.aws.
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// A folder, or s3://BUCKET/PREFIX
    remote: OsString,
    /// Send all content again, which heals a damaged remote
    #[arg(long)]
    force: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let report = transfer::push(&context.workspace()?, &args.bundle, &args.remote, args.force)?;
    context.out.show(&report, |page| write(&report, "pushed", "to", page))?;
    Ok(Status::Yes)
}

pub fn write(report: &Transfer, done: &str, direction: &str, page: &mut Page) {
    for bundle in &report.bundles {
        let moved = match (bundle.outcome.moved.objects, bundle.outcome.moved.bytes) {
            (0, 0) => "no content moved".into(),
            (objects, bytes) => format!("{}, {} moved", count(objects as usize, "object"), size(bytes)),
        };
        page.line(format!("{done} {} ({}) {direction} {}: {moved}", bundle.name, short_id(&bundle.id), report.remote));
        if bundle.outcome.lacking > 0 {
            page.row(DOUBTFUL, "thin", format!("neither side has {}", count(bundle.outcome.lacking, "input")));
        }
    }
    if report.bundles.is_empty() {
        page.line(format!("{} holds no bundle", report.remote));
    }
    for note in &report.notes {
        page.row(DOUBTFUL, "note", note);
    }
}
