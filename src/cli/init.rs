use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use serde_json::json;

use super::{Context, Status};
use crate::error::{Error, Result};
use crate::formats::spec;

/// Write a commented evarc.toml to start an evaluation from
#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = spec::FILE_NAME)]
    file: PathBuf,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    let file = if args.file.is_dir() { args.file.join(spec::FILE_NAME) } else { args.file };
    let name = file.display().to_string();
    File::create_new(&file).and_then(|mut file| file.write_all(spec::STARTER.as_bytes())).map_err(
        |error| match error.kind() {
            ErrorKind::AlreadyExists => {
                Error::new(format!("{name} exists already")).with_hint("edit it, or name another file")
            }
            _ => Error::from(error).during(format!("cannot write {name}")),
        },
    )?;
    let flag = if name == spec::FILE_NAME { String::new() } else { format!(" --spec {name}") };
    context
        .out
        .show(&json!({ "file": name }), |page| page.line(format!("wrote {name}; `evarc record{flag}` runs it")))?;
    Ok(Status::Yes)
}
