use std::path::PathBuf;

use serde_json::json;

use super::{Context, Status};
use crate::error::{Context as _, Result};

/// Check a bundle file and keep it in the store
#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// Its name in this store [default: the author's]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let workspace = context.workspace()?;
    // An absolute path cannot be taken for the name of a kept bundle.
    let file = std::path::absolute(&args.file).and_then(|file| file.metadata().map(|_| file));
    let found = workspace.resolve(file.with_context(|| format!("cannot read {}", args.file.display()))?.as_os_str())?;
    workspace.staging.keep(&found, args.name.as_deref())?;
    let name = args.name.as_ref().unwrap_or(&found.bundle.name);
    let report = json!({ "id": found.id.to_string(), "name": name });
    context.out.show(&report, |page| page.line(format!("imported {name} ({})", found.id.short())))?;
    Ok(Status::Yes)
}
