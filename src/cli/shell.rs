use std::ffi::OsString;

use super::changes::Changes;
use super::{Context, Status};
use crate::engine::shell;
use crate::error::{Error, Result};
use crate::model::path;
use crate::text::command_line;

/// Open a shell in a bundle's sandbox; nothing that you change there is kept
#[derive(clap::Args)]
pub struct Args {
    bundle: OsString,
    #[command(flatten)]
    changes: Changes,
    /// Run this instead of a shell
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    if context.out.json {
        return Err(Error::new("shell has no --json: standard output is the shell's").with_hint("leave it out"));
    }
    let workspace = context.workspace()?;
    let found = workspace.resolve(&args.bundle)?;
    if let Some(world) = found.bundle.world.as_ref().filter(|_| args.command.is_empty()) {
        let recorded: Vec<_> = world.process.args.iter().map(|arg| path::text(arg)).collect();
        context.out.remark(&format!("the recorded command was: {}", command_line(&recorded)));
    }
    let command: Vec<_> = args.command.iter().map(|arg| path::of(arg).to_owned()).collect();
    let exit = shell::shell(&workspace, &found.bundle, &args.changes.changes()?, &command)?;
    Ok(Status::Code(exit.status() as u8))
}
