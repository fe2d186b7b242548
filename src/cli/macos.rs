//! What macOS has in place of the commands that need Linux: the way to a virtual machine.

use std::ffi::OsString;

use super::{Context, Status};
use crate::error::{Error, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    Record(Any),
    Replay(Any),
    Explain(Any),
    Sensitivity(Any),
    Checkout(Any),
    Shell(Any),
    Doctor(Any),
}

/// Needs Linux; run it to learn how
#[derive(clap::Args)]
pub struct Any {
    #[arg(hide = true, allow_hyphen_values = true, trailing_var_arg = true)]
    words: Vec<OsString>,
}

pub fn run(_: Command, _: &Context) -> Result<Status> {
    Err(needs_linux("this command"))
}

pub fn needs_linux(what: &str) -> Error {
    Error::new(format!("{what} needs Linux")).with_hint(
        "start a virtual machine, as with `brew install lima && limactl start && lima`, and install evarc in it; \
         for a bundle from the other architecture, also `sudo apt install qemu-user-static` there",
    )
}
