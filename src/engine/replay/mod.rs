//! Runs a recorded world again and judges what comes out.

mod attempt;
mod beside;
mod caveats;
mod cluster;
mod conclusion;
mod edited;
mod first_run;
mod harness;
mod held;
mod live;
mod numbered;
mod options;
mod pinning;
mod prefix;
mod printed;
mod quick;
mod reading;
mod report;
mod reruns;
#[cfg(test)]
mod tests;
mod trials;
mod unread;
mod verdict;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

pub use cluster::{assist, on_cluster};
pub use options::ReplayOptions;
pub use quick::Subset;
pub use reading::as_read;
pub use report::{Next, ReplayReport, Scope};

use caveats::Setting;
use prefix::Following;
use trials::Plan;

use crate::error::{Error, Result};
use crate::judge::outputs;
use crate::model::chance::Chance;
use crate::model::component::{self, Comparison, Key};
use crate::model::judgement::Note;
use crate::model::{Bundle, Evaluation, SampleKind};
use crate::privacy::Secrets;
use crate::session::journal::Share;
use crate::session::prepare::prepare_again;
use crate::session::runner::{Job, Observation, Probe};
use crate::session::stage::Stage;
use crate::session::workspace::{Workspace, wait_for_second_after, world_of};
use crate::session::{Draws, Meter, RunSpec, Session, Slot, Trial, Variant, checkout};
use crate::store::Found;

/// One replay, once each cell has run for the first time.
struct Replay<'a> {
    workspace: &'a Workspace,
    options: &'a ReplayOptions,
    stage: &'a Stage,
    meter: &'a Meter<'a>,
    setting: Setting<'a>,
    comparison: &'a Comparison,
    replayed: &'a Bundle,
    /// What its runs may be served of the recorded chance.
    chance: Option<Arc<Chance>>,
    /// A declared result has been seen to need it.
    needs_chance: bool,
    /// Those that are in no session's log.
    other_runs: std::cell::Cell<usize>,
}

/// A replay that is judged and kept, and not yet explained.
pub struct Replayed<'a> {
    pub recorded: &'a Found,
    pub kept: Found,
    pub report: ReplayReport,
    /// Those that were supplied, and that nothing which is added to the bundle may show.
    pub secrets: Arc<Secrets>,
    /// Runs that an explanation need not make again.
    pub runs: Vec<Rc<Trial>>,
}

pub fn replay<'a>(workspace: &Workspace, found: &'a Found, options: &ReplayOptions) -> Result<Replayed<'a>> {
    run(workspace, found, options, None)?.ok_or_else(|| Error::new("the replay gave no verdict"))
}

/// With a share, as a task on a cluster has, only those trials are run, and there is no report.
fn run<'a>(
    workspace: &Workspace,
    found: &'a Found,
    options: &ReplayOptions,
    share: Option<&Share>,
) -> Result<Option<Replayed<'a>>> {
    let (recorded, start) = (&found.bundle, Instant::now());
    let recorded_world = world_of(recorded)?;
    let (evaluation, why_whole) = evaluation_of(recorded, options)?;
    let meter = Meter::new(&evaluation, workspace)?;
    let has_trials = has_trials(recorded);
    let cells: Vec<u32> = meter.cells().filter(|cell| has_trials || recorded.run_of(*cell).is_some()).collect();
    if cells.is_empty() {
        return Err(Error::new(format!("{} holds no run to replay", recorded.name)));
    }
    outputs::check_rules(&recorded.rules)?;
    options.keep.as_deref().map(checkout::check_target).transpose()?;
    let changes = options.changes();
    let mut stage = Stage::set(workspace, recorded, &changes)?;
    let is_edited = edited::file(recorded, options).is_some();
    let new_cells = is_edited.then(|| edited::new_cells(recorded, &evaluation)).flatten();
    let mut notes: Vec<_> = why_whole.into_iter().chain(new_cells.map(Note::from)).collect();
    let (is_changed, given) = (stage.is_changed || is_edited, std::mem::take(&mut stage.given));
    // Only a trace shows what is taken from this machine, whether its GPU is used, and whether a new file is read.
    let (doubted, has_gpu) =
        (unread::in_doubt(&given, recorded_world, options), stage.runner.options.gpus.is_complete());
    let is_traced = options.takes_other_software() || !doubted.is_empty();
    let prepare = || prepare_again(workspace, recorded, &meter, &mut stage, &changes, is_traced, &mut notes);
    let prepared = is_changed.then(prepare).transpose()?.flatten();

    let probe = if is_traced || has_gpu { Probe::Traced } else { Probe::Plain };
    let (chance, mut firsts, mut first_held, mut discarded) =
        (first_run::offered(recorded, options), Vec::new(), None, 0);
    if options.fresh {
        wait_for_second_after(recorded.created);
    }
    let mut standing = BTreeMap::from_iter(live::ask_servers(workspace, recorded, &mut stage, &meter, &cells, probe)?);
    let unused_gpu = |firsts: &[(u32, Observation)]| {
        let gaps = firsts.iter().flat_map(|(_, ran)| &ran.trace).flat_map(|trace| &trace.gaps);
        stage.runner.options.gpus.left_unused(gaps).filter(|_| has_gpu)
    };
    let (following, mut prefix) = (Following::of(workspace, recorded, options, &stage, start)?, None);
    for cell in cells {
        // A task on a cluster needs first runs only to see that its own node's GPU works.
        if share.is_some() && unused_gpu(&firsts).is_none() {
            break;
        }
        workspace.watcher.step(&recorded.outcome_name("replaying", Some(cell)));
        let job = Job { is_timed: has_trials, ..stage.job(&meter, Slot::warm_up(cell)) };
        let is_only_run = following.as_ref().is_some_and(Following::may_cut);
        let run = |job| first_run::run(recorded, chance.clone(), &stage, &meter, job, probe, is_only_run);
        let first = match (standing.remove(&cell), &following) {
            (Some(ran), _) => first_run::First { ran, held: None, discarded: 0 },
            (None, Some(following)) => {
                let first;
                (first, prefix) = following.run(&job, run)?;
                first
            }
            (None, None) => run(job)?,
        };
        let mut ran = first.ran;
        (first_held, discarded) = (first.held, first.discarded);
        ran.run.cell = evaluation.is_matrix().then_some(cell);
        firsts.push((cell, ran));
    }
    let unused = unused_gpu(&firsts);
    stage.runner.options.gpus.lacks.extend(unused);
    let runs: Vec<&Observation> = prepared.iter().chain(firsts.iter().map(|(_, ran)| ran)).collect();
    let mut replayed = stage.bundle(workspace, found, &runs)?;
    if let Some(stored) = &mut replayed.evaluation {
        let run = if is_edited { &evaluation } else { &*stored };
        *stored = Evaluation { subset: evaluation.subset.clone(), ..run.clone() };
    }
    let note_unread = unread::qualify(&doubted, &runs, recorded_world);
    let comparison = component::compare(recorded, &replayed)?;
    let setting = Setting {
        recorded,
        recorded_world,
        world: &stage.world,
        here: &world_of(&replayed)?.hardware,
        host: options.takes_other_software(),
        sandbox: &stage.runner.options,
        isolation: workspace.machine.isolation()?,
        world_changed: options.takes_other_software()
            || options.cpus.is_some()
            || comparison.differences.iter().any(|difference| !matches!(difference.key, Key::Hardware(_))),
    };
    let replay = Replay {
        workspace,
        options,
        stage: &stage,
        meter: &meter,
        setting,
        comparison: &comparison,
        replayed: &replayed,
        chance,
        needs_chance: first_held.is_some() && discarded > 0,
        other_runs: discarded.into(),
    };
    if let Some(share) = share {
        return cluster::run_share(&replay, share).map(|()| None);
    }
    if let Some(prefix) = prefix {
        let mut report = replay.judge_prefix(replay.new_report(found, notes), prefix, first_held.is_some());
        note_unread(&mut report);
        return keep(workspace, found, replayed, stage.runner.secrets.clone(), report, options).map(Some);
    }
    let plan = has_trials.then(|| Plan::new(&replay, &mut notes)).transpose()?;
    let control = plan.as_ref().and_then(|plan| plan.control.as_ref());
    let variant = Variant { chance: first_held.clone(), ..stage.variant() };
    let mut session = Session::of_pair(workspace, &meter, recorded, control, variant);
    session.purpose = "testing whether a difference is stable".into();
    let draws = first_held.map_or(Draws::Fresh, Draws::Held);
    let firsts = firsts
        .into_iter()
        .map(|(cell, ran)| session.adopt(RunSpec { draws: draws.clone(), ..replay.first_run(cell) }, ran));
    let firsts = firsts.collect::<Result<Vec<_>>>()?;
    let trials = plan.as_ref().map(|plan| plan.run(&replay, &mut session, &mut notes)).transpose()?.unwrap_or_default();
    let (mut report, served) = replay.judge(found, &mut session, &firsts, &trials, notes)?;
    note_unread(&mut report);
    // With --host they used this machine's files, and a hybrid has only those that the replay kept.
    let runs = if options.takes_other_software() {
        Vec::new()
    } else {
        session.log.first_runs(&crate::session::edited(), meter.cells())
    };
    drop(session);

    if let Some(trial) = served {
        replayed.runs = vec![trial.observation.run.clone()];
        if let Some((world, chance)) = replayed.world.as_mut().zip(trial.held()) {
            world.chance = held::as_served(chance);
        }
    }
    replayed.samples = trials.samples;
    if let Some(stored) = &mut replayed.evaluation {
        stored.machines = trials.machines;
    }
    let replayed = keep(workspace, found, replayed, stage.runner.secrets.clone(), report, options)?;
    if let Some(plan) = plan {
        plan.attempt.journal.finish();
    }
    Ok(Some(Replayed { runs, ..replayed }))
}

impl Replay<'_> {
    /// Where the author spared a cell its warm-up, its first run is a trial.
    fn first_run(&self, cell: u32) -> RunSpec {
        let is_warm_up = was_warmed(self.setting.recorded, cell) || harness::paired_rounds(self) > 0;
        let kind = if is_warm_up { SampleKind::WarmUp } else { SampleKind::Trial };
        RunSpec { keeps_outputs: true, ..RunSpec::of_round(Slot { kind, cell, round: 0 }) }
    }
}

fn keep<'a>(
    workspace: &Workspace,
    recorded: &'a Found,
    mut replayed: Bundle,
    secrets: Arc<Secrets>,
    mut report: ReplayReport,
    options: &ReplayOptions,
) -> Result<Replayed<'a>> {
    workspace.watcher.step("saving the replay");
    let details = report.outcomes.iter_mut().filter_map(|outcome| outcome.detail.as_mut());
    let texts = details.chain(report.notes.iter_mut().map(|note| &mut note.text));
    let mask = secrets.text_masker();
    texts.for_each(|text| *text = mask(text));
    drop(mask);
    workspace.keep_parent(recorded)?;
    replayed.judgement = Some(report.judgement());
    let kept = workspace.commit(replayed, &secrets)?;
    report.replay = kept.id.to_string();
    if let Some(folder) = &options.keep {
        checkout::write_final_state(workspace, &kept.bundle, folder)?;
    }
    Ok(Replayed { recorded, kept, report, secrets, runs: Vec::new() })
}

/// The evaluation as this replay runs it, and why that is all of it although `--quick` was given.
fn evaluation_of(recorded: &Bundle, options: &ReplayOptions) -> Result<(Evaluation, Option<Note>)> {
    let edited = edited::read(recorded, options)?.map(|spec| spec.evaluation);
    let mut evaluation = edited.unwrap_or_else(|| recorded.evaluation_or_command().into_owned());
    if options.timeout.is_some() {
        // The stage has the reviewer's.
        evaluation.requirements.timeout = None;
    }
    let why_whole = quick::choose(recorded, options, &mut evaluation)?;
    Ok((evaluation, why_whole))
}

fn has_trials(recorded: &Bundle) -> bool {
    recorded.samples.iter().any(|sample| sample.kind == SampleKind::Trial)
}

/// Where the author spared a long command its warm-up, so does the replay.
fn was_warmed(recorded: &Bundle, cell: u32) -> bool {
    recorded.samples.iter().any(|sample| (sample.kind, sample.cell) == (SampleKind::WarmUp, cell))
}
