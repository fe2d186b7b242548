//! The commands that run or unpack a world, and so need Linux.

use super::{Context, Status, checkout, doctor, explain, record, replay, sensitivity, shell};
use crate::error::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    Record(Box<record::Args>),
    Replay(Box<replay::Args>),
    Explain(explain::Args),
    Sensitivity(sensitivity::Args),
    Checkout(checkout::Args),
    Shell(shell::Args),
    /// Say what this machine allows, and how to fix what it does not
    Doctor,
}

pub fn run(command: Command, context: &Context) -> Result<Status> {
    match command {
        Command::Record(args) => record::run(*args, context),
        Command::Replay(args) => replay::run(*args, context),
        Command::Explain(args) => explain::run(args, context),
        Command::Sensitivity(args) => sensitivity::run(args, context),
        Command::Checkout(args) => checkout::run(args, context),
        Command::Shell(args) => shell::run(args, context),
        Command::Doctor => doctor::run(context),
    }
}
