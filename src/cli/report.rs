use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use super::{Context, Status};
use crate::error::Result;
use crate::publish::{report, target};
use crate::store::write_atomically;
use crate::text::size;

/// Write a report on a bundle as one HTML file
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    /// The file to write, such as report.html
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    target::check(&args.output, target::Kind::Report)?;
    let workspace = context.workspace()?;
    let found = workspace.resolve(&args.bundle)?;
    let html = report::page(&workspace, &found)?;
    write_atomically(&args.output, |mut file| Ok(file.write_all(html.as_bytes())?))?;
    let (name, file) = (&found.bundle.name, args.output.to_string_lossy());
    let report = json!({ "id": found.id.to_string(), "name": name, "file": file, "size": html.len() });
    context.out.show(&report, |page| {
        page.line(format!("wrote a report on {name} ({}) to {file}: {}", found.id.short(), size(html.len() as u64)))
    })?;
    Ok(Status::Yes)
}
