//! Arguments and printing.

mod amounts;
mod anonymous;
mod attach;
mod audit;
mod causes;
mod changes;
mod check;
#[cfg(target_os = "linux")]
mod checkout;
mod compare;
mod diff;
mod docker_run;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod explain;
mod export;
mod figures;
mod gc;
mod help;
mod import;
mod init;
mod latex;
mod lineage;
mod log;
#[cfg(target_os = "macos")]
mod macos;
mod manual;
mod misses;
mod notes;
mod output;
#[cfg(target_os = "linux")]
mod placement;
mod progress;
mod pull;
mod pull_request;
mod push;
#[cfg(target_os = "linux")]
mod record;
#[cfg(target_os = "linux")]
mod relay;
#[cfg(target_os = "linux")]
mod replay;
mod report;
mod rm;
#[cfg(target_os = "linux")]
mod running;
mod sample;
mod score;
#[cfg(target_os = "linux")]
mod sensitivity;
#[cfg(target_os = "linux")]
mod shell;
mod show;
mod sign;
mod size;
mod table_flags;
#[cfg(test)]
mod tests;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{Parser, Subcommand};
#[cfg(target_os = "macos")]
use macos as running;
use output::Output;
use progress::Progress;

use crate::error::Result;
use crate::session::Workspace;
use crate::store::Store;

const AFTER_HELP: &str =
    "A BUNDLE is a file, a PDF that has one attached, a web address, an id prefix, a name or `latest`.

Exit codes: 0 identical, reproduced or consistent, 1 diverged or a failed check, 2 error, 3 inconclusive.
`record` ends as its command does; its own failures are 125, 126 and 127.";

/// `record` ends as its command does, so its own failure has a code that few commands use.
const RECORD_FAILURE: u8 = 125;

/// Record an experiment once, replay it anywhere from one file, and learn why a number differs.
#[derive(Parser)]
#[command(name = "evarc", version, after_help = AFTER_HELP)]
struct Arguments {
    /// Where bundles are kept [default: $EVARC_STORE, else $XDG_DATA_HOME/evarc]
    #[arg(long, global = true, value_name = "DIR", help_heading = "Global options")]
    store: Option<PathBuf>,
    /// Print one JSON value on standard output (all commands but record and shell)
    #[arg(long, global = true, help_heading = "Global options")]
    json: bool,
    /// Given by the batch script, on a node.
    #[arg(long, hide = true)]
    task: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Running(running::Command),
    Diff(diff::Args),
    Show(show::Args),
    Compare(compare::Args),
    Score(score::Args),
    Audit(audit::Args),
    Sample(sample::Args),
    Report(report::Args),
    Latex(latex::Args),
    Check(check::Args),
    Attach(attach::Args),
    Sign(sign::Args),
    Lineage(lineage::Args),
    Init(init::Args),
    Log(log::Args),
    Verify(verify::Args),
    Export(export::Args),
    Import(import::Args),
    Push(push::Args),
    Pull(pull::Args),
    Rm(rm::Args),
    /// Free the space of removed bundles and of unpacked files
    Gc,
    Completions(manual::CompletionArgs),
    /// Print the manual page
    Man,
}

#[derive(Clone, Copy)]
enum Status {
    Yes,
    No,
    Error,
    Inconclusive,
    Code(u8),
}

impl Status {
    fn code(self) -> u8 {
        match self {
            Self::Yes => 0,
            Self::No => 1,
            Self::Error => 2,
            Self::Inconclusive => 3,
            Self::Code(code) => code,
        }
    }
}

/// What every command is given.
struct Context {
    store: Option<PathBuf>,
    #[cfg(target_os = "linux")]
    task: Option<crate::session::Task>,
    out: Output,
    progress: Arc<Progress>,
}

impl Context {
    fn store(&self) -> Result<Store> {
        let named = self.store.clone();
        #[cfg(target_os = "linux")]
        let named = named.or_else(|| Some(crate::linux::sandbox::image::own_folder()?.join("store")));
        Store::open(named.map_or_else(Store::default_path, Ok)?)
    }

    fn workspace(&self) -> Result<Workspace> {
        Workspace::open(&self.store()?, self.progress.clone())
    }
}

pub fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    crate::linux::process::startup::keep_to_built_in_name_services();
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let error = help::by_task(error);
            let _ = error.print();
            let is_record = std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "record");
            return ExitCode::from(if error.use_stderr() && is_record {
                RECORD_FAILURE
            } else {
                error.exit_code() as u8
            });
        }
    };
    if let Some(level) = std::env::var("EVARC_LOG").ok().and_then(|level| level.parse::<tracing::Level>().ok()) {
        tracing_subscriber::fmt().with_max_level(level).with_writer(std::io::stderr).init();
    }
    let progress = Arc::new(Progress::default());
    let context = Context {
        store: arguments.store,
        #[cfg(target_os = "linux")]
        task: arguments.task.as_deref().map(crate::session::Task::at),
        out: Output::new(arguments.json, progress.clone()),
        progress,
    };
    let failure = if matches!(arguments.command, Command::Running(running::Command::Record(_))) {
        Status::Code(RECORD_FAILURE)
    } else {
        Status::Error
    };
    let status = run(arguments.command, &context).unwrap_or_else(|error| {
        context.out.error(&error);
        failure
    });
    ExitCode::from(status.code())
}

fn run(command: Command, context: &Context) -> Result<Status> {
    match command {
        Command::Running(command) => running::run(command, context),
        Command::Diff(args) => diff::run(args, context),
        Command::Show(args) => show::run(args, context),
        Command::Compare(args) => compare::run(args, context),
        Command::Score(args) => score::run(args, context),
        Command::Audit(args) => audit::run(args, context),
        Command::Sample(args) => sample::run(args, context),
        Command::Report(args) => report::run(args, context),
        Command::Latex(args) => latex::run(args, context),
        Command::Check(args) => check::run(args, context),
        Command::Attach(args) => attach::run(args, context),
        Command::Sign(args) => sign::run(args, context),
        Command::Lineage(args) => lineage::run(args, context),
        Command::Init(args) => init::run(args, context),
        Command::Log(args) => log::run(args, context),
        Command::Verify(args) => verify::run(args, context),
        Command::Export(args) => export::run(args, context),
        Command::Import(args) => import::run(args, context),
        Command::Push(args) => push::run(args, context),
        Command::Pull(args) => pull::run(args, context),
        Command::Rm(args) => rm::run(args, context),
        Command::Gc => gc::run(context),
        Command::Completions(args) => manual::completions(args, context),
        Command::Man => manual::man(context),
    }
}
