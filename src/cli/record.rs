use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;

use super::relay::Relay;
use super::text::{count, size, some_of, word};
use super::{Context, Status, export};
use crate::engine::Workspace;
use crate::engine::record::{self, Lingering, RecordOptions, Recording};
use crate::error::{Error, Result};
use crate::model::{Entry, Exit};
use crate::run::{StandIn, startup};
use crate::store::Found;

pub const FAILURE: u8 = 125;
const GAPS_SHOWN: usize = 8;

/// Run a command as if evarc were not there, and keep all that it used and made
#[derive(clap::Args)]
pub struct Args {
    /// The bundle's name [default: that of the -o file, else the program's]
    #[arg(long)]
    name: Option<String>,
    /// Also write the bundle to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Do not judge the fields of the output that match
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<String>,
    /// Do not judge these output files
    #[arg(long, value_name = "GLOB")]
    ignore_file: Vec<String>,
    /// Treat these variables, files or arguments (arg:N) as secrets
    #[arg(long, value_name = "GLOB")]
    withhold: Vec<String>,
    /// Keep these although they look like secrets
    #[arg(long, value_name = "GLOB")]
    reveal: Vec<String>,
    /// The program and its arguments, after `--`
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    if context.out.json {
        return Err(Error::new("record has no --json: standard output is the command's")
            .with_hint("run `evarc show latest --json` afterwards"));
    }
    args.output.as_deref().map(export::check_target).transpose()?;
    let inherited: Vec<_> = startup::inherited_descriptors()?.into_iter().map(|(number, _)| number).collect();
    let stand_in = StandIn::fork(FAILURE.into())?;
    let mut lingering = Lingering::new();
    let exit = record_and_report(args, context, &stand_in, &mut lingering).unwrap_or_else(|error| {
        context.out.error(&error);
        Exit::Code(FAILURE.into())
    });
    stand_in.end(exit, &inherited);
    lingering.into_iter().for_each(|tracer| tracer.outlast());
    Ok(Status::Yes)
}

fn record_and_report(args: Args, context: &Context, stand_in: &StandIn, lingering: &mut Lingering) -> Result<Exit> {
    let relay = Relay::start(stand_in.clone(), context.progress.clone())?;
    let file_name = args.output.as_deref().and_then(|file| Some(file.file_stem()?.to_string_lossy().into_owned()));
    let options = RecordOptions {
        command: args.command,
        name: args.name.or(file_name),
        ignore: args.ignore,
        ignore_files: args.ignore_file,
        withhold: args.withhold,
        reveal: args.reveal,
    };
    let workspace = Workspace::open(&context.store()?, relay.clone())?;
    let result = record::record(&workspace, &options, lingering).and_then(|recording| match recording {
        Recording::Kept(found) => report(&found, args.output, &workspace, context),
        Recording::NotStarted(reason) => {
            let code = if reason.kind() == ErrorKind::NotFound { 127 } else { 126 };
            context.out.error(&Error::from(reason).during(format!("cannot run {}", options.command[0].display())));
            Ok(Exit::Code(code))
        }
    });
    relay.finish();
    result
}

fn report(found: &Found, file: Option<PathBuf>, workspace: &Workspace, context: &Context) -> Result<Exit> {
    let bundle = &found.bundle;
    let exported = file.map(|file| {
        let kept = format!("the run is in the store: evarc export {} -o FILE", found.id.short());
        export::write(workspace, found, &file).map_err(|error| error.with_hint(kept))
    });
    let bytes = exported.transpose()?.unwrap_or_else(|| bundle.blobs().iter().map(|blob| blob.size).sum());
    let files = bundle.world.iter().flat_map(|world| world.files.values()).filter_map(Entry::content).count();
    let packages = bundle.world.as_ref().map_or(0, |world| world.packages.len());
    let mut facts = vec![count(files, "file"), count(packages, "package"), size(bytes)];
    if !bundle.withheld.is_empty() {
        facts.push(format!("{} withheld ({})", count(bundle.withheld.len(), "secret"), some_of(&bundle.withheld, 3)));
    }
    context.out.remark(&format!("recorded {} ({}): {}", bundle.name, found.id.short(), facts.join(", ")));
    for gap in bundle.gaps.iter().take(GAPS_SHOWN) {
        context.out.remark(&format!("gap ({}): {}", word(gap.kind), gap.detail));
    }
    if bundle.gaps.len() > GAPS_SHOWN {
        context.out.remark(&format!("`evarc show {}` lists all {} gaps", found.id.short(), bundle.gaps.len()));
    }
    Ok(bundle.runs.first().map_or(Exit::Code(0), |run| run.exit))
}
