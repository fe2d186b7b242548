//! Runs a command as if evarc were not there, or a whole evaluation, and keeps all that it used and made.

mod observe;
mod options;

use std::ffi::OsString;
use std::sync::Arc;

use observe::observe;
pub use observe::{Lingering, Survivors};
pub use options::RecordOptions;
use options::plan;
pub(super) use options::spec_content;

use super::evaluate::harness::{self, Outputs};
use super::evaluate::{Author, Meter, Sitting, Survey};
use super::thin;
use super::workspace::Workspace;
use crate::capture::{ThisMachine, git, hardware, process};
use crate::error::{Error, Result};
use crate::formats::spec::Spec;
use crate::model::thin::USUALLY_ABOVE;
use crate::model::{Bundle, Evaluation, Exit, Hardware, Rules, Run, Sample, Stream, StreamKind, World, path};
use crate::privacy::{Overrules, Secrets};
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
    let Spec { name, mut evaluation, mut rules, slurm, withhold, reveal, large } = plan(options)?;
    let overrules = Overrules { withhold, reveal };
    let mut survey = begin(workspace, &options.command, &overrules)?;
    survey.large = large.compile(USUALLY_ABOVE)?;
    let meter = Meter::new(&evaluation, workspace)?;
    let is_unattended = evaluation.is_matrix() || options.placement.on_slurm;
    let has_trials = is_unattended || options.trials.is_some();
    let mut has_evaluation = has_trials || !options.metrics.is_empty() || options.read.is_some();
    if options.placement.resume && !has_trials {
        return Err(Error::new("--resume goes on from finished trials, and a single run has none")
            .with_hint("give the same -n as before, or leave out --resume"));
    }
    if is_unattended {
        detach(&mut survey, &evaluation, options);
    }
    let open = || Sitting::open(workspace, &meter, &mut survey, options, (&rules, &overrules, slurm));
    let sitting = has_trials.then(open).transpose()?;
    let results = if is_unattended {
        match run_matrix(workspace, &meter, &mut survey, options, sitting.as_ref()) {
            Ok(Some(results)) => results,
            Ok(None) => return Ok(Recording::Contributed),
            Err(error) => return Err(survey.secrets.mask_error(&error)),
        }
    } else {
        let earlier = sitting.as_ref().and_then(Sitting::recorded_run);
        match earlier.map_or_else(|| observe(workspace, &mut survey, lingering), |run| Ok(Ok(run)))? {
            Err(reason) => return Ok(Recording::NotStarted(reason)),
            Ok(run) if has_evaluation => match read_results(workspace, &survey, &run, options, &evaluation, &mut rules)
            {
                Ok(read) => {
                    evaluation = read;
                    let meter = Meter::new(&evaluation, workspace)?;
                    add_trials(workspace, &meter, &mut survey, run, options, sitting.as_ref())?
                }
                Err(error) => {
                    has_evaluation = false;
                    without_results(run, error)
                }
            },
            Ok(run) => Results { runs: vec![run], ..Results::default() },
        }
    };

    workspace.watcher.step("saving the run");
    let Results { runs, samples, machines, mut remarks, problem } = results;
    let Survey { world, secrets, large, .. } = &survey;
    remarks.extend(large.remarks_on_idle_patterns(world));
    let program = world.process.args.first().unwrap_or(&world.process.cwd);
    let name = name.unwrap_or_else(|| path::text(path::name(program)));
    let evaluation = has_evaluation.then_some(Evaluation { machines, ..evaluation });
    let found = workspace.commit(Bundle { name, rules, evaluation, samples, ..survey.bundle(runs) }, secrets)?;
    remarks.extend(thin::remarks_on_changed_data(&found.bundle));
    Ok(Recording::Kept(Box::new(Kept {
        found,
        may_resume: sitting.is_some_and(Sitting::close),
        remarks: remarks.iter().map(|remark| secrets.mask_text(remark)).collect(),
        problem: problem.or(survey.lost_output.clone()).map(|error| secrets.mask_error(&error)),
    })))
}

/// A world without files. It is taken first, for the run itself may change the git state.
fn begin<'a>(workspace: &'a Workspace, command: &[OsString], overrules: &Overrules) -> Result<Survey<'a>> {
    let process = process::inherited(command)?;
    let project = git::project_of(path::as_path(&process.cwd));
    let ((git, gaps), hardware) = (git::repositories(&project), hardware::fingerprint());
    let world = World { project: path::of(&project).to_owned(), process, hardware, git, ..World::default() };
    let secrets = Arc::new(Secrets::for_recording(overrules, &world, Some(Box::new(ThisMachine)))?);
    Ok(Survey::new(workspace, world, gaps, secrets))
}

/// For commands that do not run with evarc's own streams.
fn detach(survey: &mut Survey, evaluation: &Evaluation, options: &RecordOptions) {
    if evaluation.is_matrix() {
        options.screen_spec(&survey.secrets, &survey.world.project);
    }
    let streams = [(0, StreamKind::Null), (1, StreamKind::Pipe), (2, StreamKind::Pipe)];
    survey.world.process.streams =
        streams.map(|(fd, kind)| Stream { fd, kind, input: None, closed_after: None }).into();
}

/// A task on a cluster has no results of its own.
fn run_matrix(
    workspace: &Workspace,
    meter: &Meter,
    survey: &mut Survey,
    options: &RecordOptions,
    sitting: Option<&Sitting>,
) -> Result<Option<Results>> {
    workspace.watcher.trials_started();
    let mut author = Author::new(workspace, meter, survey, options.in_place, sitting)?;
    let result = author.run_matrix();
    if options.placement.task.is_some() {
        return result.map(|()| None);
    }
    let (Author { prepared, references, samples, machines, remarks, .. }, problem) = (author, result.err());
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
    Survey { world, secrets, .. }: &Survey,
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
    survey: &mut Survey,
    run: Run,
    options: &RecordOptions,
    sitting: Option<&Sitting>,
) -> Result<Results> {
    workspace.watcher.trials_started();
    let (was_interrupted, lost_input) = (survey.world.process.interrupt.is_some(), survey.withheld.first().cloned());
    let mut author = Author::new(workspace, meter, survey, options.in_place, sitting)?;
    author.adopt(run.clone(), options.trials.is_none())?;
    author.samples.extend(harness::calibrations(meter.evaluation));
    let problem = match lost_input.filter(|_| options.trials.is_some()) {
        _ if was_interrupted => None,
        Some(stream) => Some(
            Error::new(format!("the trials cannot run: what {stream} held is withheld as a secret"))
                .with_hint("let the command read it from a file or a variable"),
        ),
        None => author.run_trials().err(),
    };
    Ok(Results { runs: vec![run], samples: author.samples, remarks: author.remarks, problem, machines: Vec::new() })
}
