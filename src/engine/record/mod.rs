//! Runs a command as if evarc were not there, or a whole evaluation, and keeps all that it used and made.

mod ground;
mod observe;
mod options;
mod recorder;
mod world_builder;

pub use recorder::{Attempt, Recorder};
pub use world_builder::WorldBuilder;

use std::ffi::OsString;
use std::sync::Arc;

use ground::Ground;
use observe::observe;
pub use observe::{Lingering, Survivors};
pub use options::RecordOptions;
use options::plan;

use crate::error::{Error, Result};
use crate::formats::spec::Spec;
use crate::linux::host::{ThisMachine, git, hardware};
use crate::linux::process;
use crate::linux::process::limits;
use crate::model::http::Traffic;
use crate::model::thin::USUALLY_ABOVE;
use crate::model::{Bundle, Evaluation, Exit, Gap, Hardware, Rules, Run, Sample, Stream, StreamKind, World, path};
use crate::privacy::{Overrules, Secrets};
use crate::session::harness::{self, Outputs};
use crate::session::workspace::Workspace;
use crate::session::{Meter, thin};
use crate::store::Found;

pub enum Recording {
    Kept(Box<Kept>),
    /// The program could not be started, for this reason.
    NotStarted(std::io::Error),
    /// A task on a cluster has done its part, which is in the journal.
    Contributed,
}

pub struct Kept {
    pub found: Found,
    /// What the author should know about the trials and the large data.
    pub remarks: Vec<String>,
    /// Why the measurements are not all there.
    pub problem: Option<Error>,
    /// Whether its journal stays, for `--resume`.
    pub may_resume: bool,
}

/// What was run and measured, before its secrets are taken out.
#[derive(Default)]
struct Results {
    runs: Vec<Run>,
    samples: Vec<Sample>,
    machines: Vec<Hardware>,
    remarks: Vec<String>,
    problem: Option<Error>,
}

pub fn record(workspace: &Workspace, options: &RecordOptions, lingering: &mut Lingering) -> Result<Recording> {
    workspace.store.check_writable()?;
    let Spec { name, mut evaluation, mut rules, slurm, withhold, reveal, large, http, image } = plan(options)?;
    let overrules = Overrules { withhold, reveal };
    let (mut world, gaps) = begin(&options.command)?;
    world.http = http.then(|| Traffic::sparing(options.http_except.clone()));
    // The secrets of the user's own variables are known as such, even where an image does without them.
    let secrets = Arc::new(Secrets::for_recording(&overrules, &world, Some(Box::new(ThisMachine)))?);
    let ground =
        image.map(|image| Ground::of_image(workspace, &image, &mut world, &evaluation, options)).transpose()?;
    ground.iter().for_each(|_| secrets.learn_process(&world.process));
    let mut builder = WorldBuilder::new(workspace, world, gaps, secrets);
    builder.ground = ground.unwrap_or_default();
    builder.large = large.compile(USUALLY_ABOVE)?;
    builder.ignored_fields = rules.ignore_fields.clone();
    let meter = Meter::new(&evaluation, workspace)?;
    let is_unattended = evaluation.is_matrix() || options.placement.on_slurm;
    let has_trials = is_unattended || options.trials.is_some();
    let mut has_evaluation = has_trials || !options.metrics.is_empty() || options.read.is_some();
    if options.placement.resume && !has_trials {
        return Err(Error::new("--resume goes on from finished trials, and a single run has none")
            .with_hint("give the same -n as before, or leave out --resume"));
    }
    if is_unattended {
        detach(&mut builder, &evaluation, options);
    }
    let open = || Attempt::open(workspace, &meter, &mut builder, options, (&rules, &overrules, slurm));
    let attempt = has_trials.then(open).transpose()?;
    let results = if is_unattended {
        match run_matrix(workspace, &meter, &mut builder, options, attempt.as_ref()) {
            Ok(Some(results)) => results,
            Ok(None) => return Ok(Recording::Contributed),
            Err(error) => return Err(builder.secrets.mask_error(&error)),
        }
    } else {
        let earlier = attempt.as_ref().and_then(Attempt::recorded_run);
        match earlier.map_or_else(|| observe(workspace, &mut builder, lingering), |run| Ok(Ok(run)))? {
            Err(reason) => return Ok(Recording::NotStarted(reason)),
            Ok(run) if has_evaluation => {
                match read_results(workspace, &builder, &run, options, &evaluation, &mut rules) {
                    Ok(read) => {
                        evaluation = read;
                        let meter = Meter::new(&evaluation, workspace)?;
                        add_trials(workspace, &meter, &mut builder, run, options, attempt.as_ref())?
                    }
                    Err(error) => {
                        has_evaluation = false;
                        without_results(run, error)
                    }
                }
            }
            Ok(run) => Results { runs: vec![run], ..Results::default() },
        }
    };

    workspace.watcher.step("saving the run");
    let Results { runs, samples, machines, mut remarks, problem } = results;
    let WorldBuilder { world, secrets, large, .. } = &builder;
    remarks.extend(large.remarks_on_idle_patterns(world));
    let entry_point = world.image.as_ref().map_or(0, |image| image.entry_point.len());
    let program = world.process.args.get(entry_point).or(world.process.args.first()).unwrap_or(&world.process.cwd);
    let name = name.unwrap_or_else(|| path::text(path::name(program)));
    let evaluation = has_evaluation.then_some(Evaluation { machines, ..evaluation });
    let (secrets, bundle) = (&secrets.clone(), Bundle { name, rules, evaluation, samples, ..builder.bundle(runs) });
    builder.world.files.clear();
    limits::release_free_memory();
    let found = workspace.commit(bundle, secrets)?;
    remarks.extend(thin::remarks_on_changed_data(&found.bundle));
    Ok(Recording::Kept(Box::new(Kept {
        found,
        may_resume: attempt.is_some_and(Attempt::close),
        remarks: remarks.iter().map(|remark| secrets.mask_text(remark)).collect(),
        problem: problem.or(builder.lost_output.clone()).map(|error| secrets.mask_error(&error)),
    })))
}

/// A world without files. It is taken first, for the run itself may change the git state.
fn begin(command: &[OsString]) -> Result<(World, Vec<Gap>)> {
    let process = process::inherited(command)?;
    let project = git::project_of(path::as_path(&process.cwd));
    let ((git, gaps), hardware) = (git::repositories(&project), hardware::fingerprint());
    Ok((World { project: path::of(&project).to_owned(), process, hardware, git, ..World::default() }, gaps))
}

/// For commands that do not run with evarc's own streams.
fn detach(builder: &mut WorldBuilder, evaluation: &Evaluation, options: &RecordOptions) {
    if evaluation.is_matrix() {
        options.screen_spec(&builder.secrets, &builder.world.project);
    }
    let streams = [(0, StreamKind::Null), (1, StreamKind::Pipe), (2, StreamKind::Pipe)];
    builder.world.process.streams =
        streams.map(|(fd, kind)| Stream { fd, kind, input: None, closed_after: None }).into();
}

/// A task on a cluster has no results of its own.
fn run_matrix(
    workspace: &Workspace,
    meter: &Meter,
    builder: &mut WorldBuilder,
    options: &RecordOptions,
    attempt: Option<&Attempt>,
) -> Result<Option<Results>> {
    workspace.watcher.trials_started();
    let mut recorder = Recorder::new(workspace, meter, builder, options.in_place, attempt)?;
    let result = recorder.run_matrix();
    if options.placement.task.is_some() {
        return result.map(|()| None);
    }
    let (Recorder { prepared, references, samples, machines, remarks, .. }, problem) = (recorder, result.err());
    if let Some(problem) = problem.as_ref().filter(|_| prepared.is_none() && samples.is_empty()) {
        return Err(problem.clone());
    }
    let cells =
        references.into_iter().map(|(cell, run)| Run { cell: meter.evaluation.is_matrix().then_some(cell), ..run });
    Ok(Some(Results { runs: prepared.into_iter().chain(cells).collect(), samples, machines, remarks, problem }))
}

/// With `--read`, the evaluation that the traced run's results make; else `plain`.
fn read_results(
    Workspace { staging, .. }: &Workspace,
    WorldBuilder { world, secrets, .. }: &WorldBuilder,
    run: &Run,
    options: &RecordOptions,
    plain: &Evaluation,
    rules: &mut Rules,
) -> Result<Evaluation> {
    let Some(file) = options.read.as_deref() else { return Ok(plain.clone()) };
    let mut run = run.clone();
    secrets.learn_process(&world.process);
    secrets.mask_run(&mut run, &world.process, staging)?;
    let file = secrets.mask_text(&harness::file_name(file, world));
    harness::evaluation_of(&Outputs { world, run: &run, staging }, &file, &options.layout, plain, rules)
}

/// The run is kept all the same. Where it failed, its own exit code says more than evarc's would.
fn without_results(run: Run, error: Error) -> Results {
    let error = error.during("the run is kept without measurements");
    let (remarks, problem) = match run.exit {
        Exit::Code(0) => (Vec::new(), Some(error)),
        _ => (vec![error.to_string()], None),
    };
    Results { runs: vec![run], remarks, problem, ..Results::default() }
}

/// Without `-n`, the run is its own only trial.
fn add_trials(
    workspace: &Workspace,
    meter: &Meter,
    builder: &mut WorldBuilder,
    run: Run,
    options: &RecordOptions,
    attempt: Option<&Attempt>,
) -> Result<Results> {
    workspace.watcher.trials_started();
    let (was_interrupted, lost_input) = (builder.world.process.interrupt.is_some(), builder.withheld.first().cloned());
    let mut recorder = Recorder::new(workspace, meter, builder, options.in_place, attempt)?;
    recorder.adopt(run.clone(), options.trials.is_none())?;
    recorder.samples.extend(harness::calibrations(meter.evaluation));
    let problem = match lost_input.filter(|_| options.trials.is_some()) {
        _ if was_interrupted => None,
        Some(stream) => Some(
            Error::new(format!("the trials cannot run: what {stream} held is withheld as a secret"))
                .with_hint("let the command read it from a file or a variable"),
        ),
        None => recorder.run_trials().err(),
    };
    Ok(Results { runs: vec![run], samples: recorder.samples, remarks: recorder.remarks, problem, machines: Vec::new() })
}
