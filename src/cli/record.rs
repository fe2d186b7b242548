use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use super::amounts::{Large, duration};
use super::placement::PlacementFlags;
use super::relay::Relay;
use super::size::{Contents, lacks};
use super::table_flags::TableFlags;
use super::{Context, RECORD_FAILURE, Status, export, figures};
use crate::engine::record::{self, Kept, Lingering, RecordOptions, Recording, Survivors};
use crate::error::{Error, Result};
use crate::formula;
use crate::linux::process::{SignalProxy, startup};
use crate::model::{Entry, Exit};
use crate::publish::target::{self, Kind};
use crate::session::Workspace;
use crate::store::Found;
use crate::text::{count, size, some_of, word};

const GAPS_SHOWN: usize = 8;

const EXAMPLES: &str = "Examples:
  evarc record -o table2.evarc -- python train.py        one run, in a file for your readers
  evarc record -n 10 -- ./benchmark                      with ten timed trials
  evarc record --image docker://python:3 -- python a.py  in a container image, without Docker";

/// Run a command, or the evaluation in evarc.toml, and keep all that it used and made
#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct Args {
    /// The bundle's name [default: the evaluation's, else that of the -o file, else the program's]
    #[arg(long)]
    name: Option<String>,
    /// Also write the bundle to this file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Add this many untraced, timed trials, each in a sandbox and from the same starting state
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    trials: Option<u32>,
    /// Read a number from each trial: the last match in its output, such as 'loss=loss (\S+)'
    #[arg(long, value_name = "NAME=REGEX")]
    metric: Vec<String>,
    /// Take the measurements from the results that the command writes, in a format that `import` knows; `-` is stdout
    #[arg(long, value_name = "FILE")]
    read: Option<String>,
    /// End a trial after this long, such as 90s or 2h [default: a minute, and 50 times the traced run]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    timeout: Option<Duration>,
    /// Run the trials on the real file system, where nothing is restored between them
    #[arg(long)]
    in_place: bool,
    /// The evaluation to run where there is no command [default: evarc.toml]
    #[arg(long, value_name = "FILE")]
    spec: Option<PathBuf>,
    /// Do not judge the fields of the output that match
    #[arg(long, value_name = "REGEX")]
    ignore: Vec<String>,
    /// Do not judge these output files
    #[arg(long, value_name = "GLOB")]
    ignore_file: Vec<String>,
    /// Keep the HTTP and HTTPS exchanges, so that a replay needs no server; this opens the run's TLS
    #[arg(long)]
    http: bool,
    /// Leave the TLS of this host unopened, for a client that has roots of its own
    #[arg(long, value_name = "HOST")]
    http_except: Vec<String>,
    /// Do not match a recorded request by this member of its body or field of its query, such as metadata.date
    #[arg(long, value_name = "PATH")]
    ignore_field: Vec<String>,
    /// Run in this container image: an archive of `docker save` or the OCI, a folder, or docker://HOST/NAME:TAG
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    /// Let the image see this folder too, beside the project
    #[arg(long, value_name = "DIR")]
    mount: Vec<PathBuf>,
    /// Treat these variables, files or arguments (arg:N) as secrets
    #[arg(long, value_name = "GLOB")]
    withhold: Vec<String>,
    /// Keep these although they look like secrets
    #[arg(long, value_name = "GLOB")]
    reveal: Vec<String>,
    #[command(flatten)]
    large: Large,
    /// The program and its arguments, after `--`
    #[arg(trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    placement: PlacementFlags,
    #[command(flatten)]
    table: TableFlags,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    if context.out.json {
        return Err(Error::new("record has no --json: standard output is the command's")
            .with_hint("run `evarc show latest --json` afterwards"));
    }
    if let Some(file) = args.output.as_deref().filter(|_| context.task.is_none()) {
        target::check(file, Kind::Bundle)?;
    }
    let inherited: Vec<_> = startup::inherited_descriptors()?.into_iter().map(|(number, _)| number).collect();
    let signal_proxy = SignalProxy::fork(|error| {
        context.out.error(&error);
        RECORD_FAILURE.into()
    })?;
    let mut lingering = Lingering::new();
    let exit = record_and_report(args, context, &signal_proxy, &mut lingering).unwrap_or_else(|error| {
        context.out.error(&error);
        Exit::Code(RECORD_FAILURE.into())
    });
    signal_proxy.end(exit, &inherited);
    lingering.into_iter().for_each(Survivors::outlast);
    Ok(Status::Yes)
}

fn record_and_report(
    args: Args,
    context: &Context,
    signal_proxy: &SignalProxy,
    lingering: &mut Lingering,
) -> Result<Exit> {
    let relay = Relay::start(signal_proxy.clone(), context.progress.clone())?;
    let file_name = args.output.as_deref().and_then(|file| Some(file.file_stem()?.to_string_lossy().into_owned()));
    let options = RecordOptions {
        command: args.command,
        placement: args.placement.placement(context),
        name: args.name,
        default_name: file_name,
        trials: args.trials,
        metrics: args.metric,
        read: args.read,
        layout: args.table.layout(),
        timeout: args.timeout,
        in_place: args.in_place,
        spec: args.spec,
        ignore: args.ignore,
        ignore_files: args.ignore_file,
        image: args.image,
        mounts: args.mount,
        http: args.http,
        http_except: args.http_except,
        ignore_fields: args.ignore_field,
        withhold: args.withhold,
        reveal: args.reveal,
        digest_only: args.large.digest_only,
        digest_above: args.large.digest_above,
    };
    if let Some(task) = &context.task {
        let result =
            task.carry_out(relay.clone(), |workspace| record::record(workspace, &options, lingering).map(|_| 0));
        relay.finish();
        return result.map(|()| Exit::Code(0));
    }
    let workspace = Workspace::open(&context.store()?, relay.clone())?;
    if let Some(file) = &args.output {
        target::check_for(&workspace, file, Kind::Bundle, None).inspect_err(|_| relay.finish())?;
    }
    let result = record::record(&workspace, &options, lingering).and_then(|recording| match recording {
        Recording::Kept(kept) => {
            write_results(&kept, context)?;
            let has_failed =
                kept.found.bundle.exit() != Exit::Code(0) || kept.problem.is_some() || relay.interruption().is_some();
            report(&kept.found, args.output, has_failed, &workspace, context)?;
            match (relay.interruption(), kept.problem) {
                (Some(signal), _) => {
                    let next = if kept.may_resume { ", and --resume goes on from them" } else { "" };
                    context.out.remark(&format!("interrupted; the trials that had finished are kept{next}"));
                    Ok(Exit::Signal(signal))
                }
                (None, Some(problem)) => Err(problem),
                (None, None) => Ok(kept.found.bundle.exit()),
            }
        }
        Recording::NotStarted(reason) => {
            let code = if reason.kind() == ErrorKind::NotFound { 127 } else { 126 };
            let program = options.command.first().map_or("the image's command".into(), |it| it.display().to_string());
            context.out.error(&Error::from(reason).during(format!("cannot run {program}")));
            Ok(Exit::Code(code))
        }
        Recording::Contributed => Ok(Exit::Code(0)),
    });
    let result = result
        .or_else(|error| relay.interruption().inspect(|_| context.out.error(&error)).map(Exit::Signal).ok_or(error));
    relay.finish();
    result
}

/// A single command's standard output is its own.
fn write_results(Kept { found, remarks, .. }: &Kept, context: &Context) -> Result<()> {
    remarks.iter().flat_map(|remark| remark.lines()).for_each(|line| context.out.remark(line));
    let Some(evaluation) = &found.bundle.evaluation else { return Ok(()) };
    let results = formula::summarize(evaluation, &found.bundle.samples)?;
    if results.measurements.iter().all(|measurement| measurement.trials == 0) {
        Ok(())
    } else if evaluation.is_matrix() {
        context.out.show(&(), |page| figures::write(&results, &evaluation.requirements, page))
    } else {
        figures::in_short(&results).iter().for_each(|line| context.out.remark(line));
        Ok(())
    }
}

fn report(
    found: &Found,
    mut file: Option<PathBuf>,
    has_failed: bool,
    workspace: &Workspace,
    context: &Context,
) -> Result<()> {
    let bundle = &found.bundle;
    let kept = format!("the run is in the store: evarc export {} -o FILE", found.id.short());
    if let Some(spared) = file.take_if(|file| has_failed && target::holds_good_run(workspace, file)) {
        context.out.remark(&format!("{} keeps its run, since this one failed; {kept}", spared.display()));
    }
    let exported = file.map(|file| {
        // The run itself may have written a file of that name.
        let written = target::check_for(workspace, &file, Kind::Bundle, Some(found))
            .and_then(|()| export::write(workspace, found, &file));
        let bytes = written.map_err(|error| error.with_hint(kept))?;
        Contents::of(workspace, found, &workspace.staging.signatures(found.id)?).map(|contents| (bytes, contents))
    });
    let exported = exported.transpose()?;
    let bytes = exported.as_ref().map_or_else(|| bundle.blobs().iter().map(|blob| blob.size).sum(), |file| file.0);
    let files = bundle.world.iter().flat_map(|world| world.files.values()).filter_map(Entry::content).count();
    let packages = bundle.world.as_ref().map_or(0, |world| world.packages.len());
    let mut facts = vec![count(files, "file"), count(packages, "package"), size(bytes)];
    if !bundle.withheld.is_empty() {
        facts.push(format!("{} withheld ({})", bundle.withheld.len(), some_of(&bundle.withheld, 3)));
    }
    context.out.remark(&format!("recorded {} ({}): {}", bundle.name, found.id.short(), facts.join(", ")));
    let lines = exported.map_or_else(|| lacks(&bundle.lacks(&Default::default())), |file| file.1.in_short(bytes));
    lines.iter().for_each(|(label, line)| context.out.remark(&format!("{label}: {line}")));
    for gap in bundle.gaps.iter().take(GAPS_SHOWN) {
        context.out.remark(&format!("gap ({}): {gap}", word(gap.kind)));
    }
    if bundle.gaps.len() > GAPS_SHOWN {
        context.out.remark(&format!("`evarc show {}` lists all {} gaps", found.id.short(), bundle.gaps.len()));
    }
    Ok(())
}
