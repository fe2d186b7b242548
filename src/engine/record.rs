//! Runs a command once, as if evarc were not there, and keeps all that it used and made.

use std::ffi::OsString;
use std::sync::Arc;

use super::runner::GRACE;
use super::workspace::{Workspace, new_bundle, now};
use crate::capture::files::{Copier, Ledger};
use crate::capture::secrets::{Overrules, Secrets};
use crate::capture::streams::Streams;
use crate::capture::trace::{self, Tracer};
use crate::capture::view::View;
use crate::capture::{Observer, git, hardware, packages, process};
use crate::error::{Error, Result};
use crate::model::{Gap, Kind, Rules, Run, World, judge, path};
use crate::run::{Change, Ending, Launch, Supervisor};
use crate::store::Found;

/// What to record.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RecordOptions {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// By default, the program's name.
    pub name: Option<String>,
    /// Regular expressions for fields of the output that are not judged.
    pub ignore: Vec<String>,
    /// Globs for output files that are not judged.
    pub ignore_files: Vec<String>,
    /// Globs for variables and files to treat as secrets.
    pub withhold: Vec<String>,
    /// Globs for variables and files to keep although they look like secrets.
    pub reveal: Vec<String>,
}

pub enum Recording {
    Kept(Box<Found>),
    /// The program could not be started, for this reason.
    NotStarted(std::io::Error),
}

/// A run on this machine, before its secrets are taken out.
pub struct Observation {
    pub world: World,
    pub run: Run,
    pub gaps: Vec<Gap>,
    /// Streams whose content was left out as a secret.
    pub withheld: Vec<String>,
    pub secrets: Arc<Secrets>,
}

/// Tracers whose command may have left a daemon behind. They must live as long as it does.
pub type Lingering = Vec<Tracer>;

pub fn record(workspace: &Workspace, options: &RecordOptions, lingering: &mut Lingering) -> Result<Recording> {
    let rules =
        Rules { ignore_text: options.ignore.clone(), ignore_files: options.ignore_files.clone(), ..Rules::default() };
    judge::check_rules(&rules)?;
    let overrules = Overrules { withhold: options.withhold.clone(), reveal: options.reveal.clone() };
    let Observation { mut world, run, mut gaps, mut withheld, secrets } =
        match observe(workspace, &options.command, &overrules, lingering)? {
            Ok(observation) => observation,
            Err(reason) => return Ok(Recording::NotStarted(reason)),
        };
    let mut runs = vec![run];
    withheld.extend(secrets.seal(&mut world, &mut runs, &mut gaps, &workspace.staging)?);
    withheld.sort();
    withheld.dedup();
    let program = world.process.args.first().map(|program| path::text(path::name(program)));
    let name = secrets.mask_text(&options.name.clone().or(program).unwrap_or_default());
    let mut bundle = new_bundle(name, Kind::Record, world, rules);
    (bundle.runs, bundle.gaps, bundle.withheld) = (runs, gaps, withheld);
    Ok(Recording::Kept(Box::new(workspace.commit(bundle)?)))
}

fn observe(
    workspace: &Workspace,
    command: &[OsString],
    overrules: &Overrules,
    lingering: &mut Lingering,
) -> Result<Result<Observation, std::io::Error>> {
    if command.is_empty() {
        return Err(Error::new("there is no command to record")
            .with_hint("write it after `--`: evarc record -- python train.py"));
    }
    let Workspace { store, staging, watcher } = workspace;
    let supervisor = Supervisor::start()?;
    let mut process = process::inherited(command)?;
    let project = git::project_of(path::as_path(&process.cwd));
    // The run itself may change these.
    let ((git, mut gaps), hardware) = (git::repositories(&project), hardware::fingerprint());
    let project = path::of(&project).to_owned();
    let secrets = Arc::new(Secrets::new(overrules, &project)?);

    let (streams, hooks, ends) = Streams::interpose(staging, &secrets)?;
    let filter = Some(trace::filter::program(&hooks.calls()));
    let launch = Launch { process: process.clone(), descriptors: ends.numbers, terminal: None, cpus: None, filter };
    let copier =
        Copier { view: Arc::new(View::of_this_machine()?), staging: staging.clone(), secrets: secrets.clone() };
    let observer =
        Observer::new(Ledger::new(copier, project.clone(), Some(path::of(store.root()).into()), None), hooks);
    let started = now();
    let mut spawned = supervisor.spawn(launch, ends.descriptors)?;
    let tracer = spawned.attach(|pid| Tracer::attach(pid, observer))?;
    watcher.command_started(supervisor.signaller());
    let Ending { exit, usage, not_executed } = loop {
        match spawned.next_change(None)? {
            Some(Change::Ended(ending)) => break ending,
            Some(Change::Stopped(signal)) => {
                streams.drain();
                watcher.command_stopped(signal);
            }
            Some(Change::Continued) | None => watcher.command_continued(),
        }
    };
    let (observer, survivors) = tracer.conclude(GRACE)?;
    lingering.push(tracer);
    streams.drain();
    watcher.command_ended();
    if let Some(errno) = not_executed {
        return Ok(Err(std::io::Error::from_raw_os_error(errno)));
    }

    watcher.step("saving the run");
    let observed = observer.finish(exit, survivors)?;
    let streamed = streams.finish(observed.typed, staging, &secrets)?;
    (process.streams, process.interrupt) = (streamed.streams, observed.interrupt);
    let mut files = observed.files.inputs;
    let (packages, package_gaps) = packages::attribute(&mut files, &store.cache_dir().join("packages"));
    gaps.extend(observed.files.gaps.into_iter().chain(package_gaps));
    let (stdout, stderr, outputs) = (streamed.stdout, streamed.stderr, observed.files.outputs);
    let mut world = World { project, process, hardware, packages, git, files };
    world.mend_hard_links();
    let run = Run { cell: None, started, exit, usage, stdout, stderr, outputs };
    Ok(Ok(Observation { world, run, gaps, withheld: streamed.withheld, secrets }))
}
