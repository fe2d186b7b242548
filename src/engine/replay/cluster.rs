//! A replay on a cluster. Tasks run the recorded rounds, and a last one judges them as any replay does.

use std::path::Path;

use super::attempt::{Attempt, open_journal};
use super::{Replay, ReplayOptions, ReplayReport, Replayed, evaluation_of, has_trials, run, trials, was_warmed};
use crate::error::{Context, Error, Result};
use crate::formats::spec;
use crate::model::{World, path};
use crate::session::journal::{Note, Share};
use crate::session::supply::locate;
use crate::session::workspace::{Workspace, world_of};
use crate::session::{Cluster, Meter, Placement, Session, Task, Work, checkout, thin};
use crate::store::Found;

const RECORDED: &str = "recorded";
const BUNDLE: &str = "evarc";

/// What the judging task printed, and its exit code.
pub struct Judged {
    pub printed: Vec<u8>,
    pub code: u8,
}

pub fn on_cluster(workspace: &Workspace, found: &Found, options: &ReplayOptions) -> Result<Judged> {
    let as_read = super::as_read(workspace, found, options)?;
    let (recorded, watcher) = (&as_read.bundle, &*workspace.watcher);
    let world = world_of(recorded)?;
    let (evaluation, _) = evaluation_of(recorded, options)?;
    options.keep.as_deref().map(checkout::check_target).transpose()?;
    for (_, local) in options.with.iter().filter(|(_, local)| !local.exists()) {
        watcher.remark(&format!("--with names {}, which is not here: each node must have it", local.display()));
    }
    let meter = Meter::new(&evaluation, workspace)?;
    let placement = placement(&options.placement)?;
    let journal = open_journal(workspace, found.id, recorded, options, |_| Ok(Vec::new()))?;
    if !journal.path(RECORDED, BUNDLE).exists() {
        thin::add_what_is_at_hand(workspace, found, &options.with)?;
        watcher.step("copying the bundle for the nodes");
        workspace.staging.export(found, &journal.path(RECORDED, BUNDLE))?;
    }
    watcher.trials_started();
    let mut cluster = Cluster::new(&journal, &evaluation, &placement, watcher)?;
    cluster.budget = options.budget.or(cluster.budget);
    cluster.round_seconds = meter.cells().filter_map(|cell| recorded.run_of(cell)).map(|run| run.usage.time).sum();

    // The judge's first run of a cell that had no warm-up is its trial in the first round.
    cluster.done = u32::from(!meter.cells().all(|cell| was_warmed(recorded, cell)));
    let recorded_rounds = meter.recorded_rounds(&recorded.samples);
    let is_changed =
        options.changes().alter_settings() || !options.with.iter().all(|(name, _)| is_large_data(world, name));
    let rounds = match (meter.cells().any(|cell| meter.changes_by_round(world, cell)), options.trials) {
        // The judge needs the outputs of such rounds in both worlds, and tries new ones one by one.
        (true, _) if is_changed => 0,
        (true, asked) => asked.unwrap_or(recorded_rounds).min(recorded_rounds),
        (false, asked) => asked.unwrap_or(recorded_rounds),
    };
    let is_judging = cluster.is_running(&Work::Verdict);
    if has_trials(recorded) && rounds > cluster.done && !is_judging {
        cluster.run_until(rounds)?;
    }
    cluster.loss.take().map_or(Ok(()), Err)?;
    let ended = if watcher.is_interrupted() { None } else { cluster.run_whole(Work::Verdict)? };
    let (task, code) = ended.ok_or_else(|| {
        Error::new("the replay was interrupted, and its jobs are cancelled")
            .with_hint("--resume goes on from the trials that had finished")
    })?;
    let printed = std::fs::read(journal.path(&task, "out")).context("cannot read the verdict")?;
    workspace.keep_parent(found)?;
    workspace.staging.keep(&workspace.resolve(journal.path(&task, BUNDLE).as_os_str())?, None)?;
    journal.finish();
    Ok(Judged { printed, code })
}

/// Whether all that the run read there is held by digest only, so that `--with` can only say where it is.
fn is_large_data(world: &World, name: &Path) -> bool {
    locate(world, path::of(name)).is_ok_and(|place| {
        let below = path::range_below(&world.files, &place).map(|(_, entry)| entry);
        let mut read = below.chain(world.files.get(&place)).filter(|entry| entry.content().is_some()).peekable();
        read.peek().is_some() && read.all(|entry| entry.digest_only.is_some())
    })
}

/// A bundle holds no site's settings, so they come from the flags and from the evarc.toml that is here, if any.
fn placement(flags: &Placement) -> Result<Placement> {
    let file = Some(Path::new(spec::FILE_NAME)).filter(|file| file.exists());
    let table = file.map(|file| spec::read_slurm(spec::FILE_NAME, &spec::read_file(file)?)).transpose()?;
    Ok(Placement { slurm: table.unwrap_or_default().overruled_by(&flags.slurm), ..flags.clone() })
}

/// On a node. Only the judging task has a report.
pub fn assist(
    workspace: &Workspace,
    task: &Task,
    options: &ReplayOptions,
    conclude: impl FnOnce(Replayed) -> Result<ReplayReport>,
) -> Result<Option<ReplayReport>> {
    let journal = task.journal();
    let found = workspace.resolve(journal.path(RECORDED, BUNDLE).as_os_str())?;
    let found = super::as_read(workspace, &found, options)?;
    let share = if let Work::Trials(share) = task.work()? { Some(share) } else { None };
    if share.is_some() {
        workspace.watcher.trials_started();
    }
    let report = run(workspace, &found, options, share.as_ref())?.map(conclude).transpose()?;
    if let Some(report) = &report {
        workspace.staging.export(&workspace.resolve(report.replay.as_ref())?, &journal.path(&task.name, BUNDLE))?;
    }
    Ok(report)
}

pub(super) fn run_share(replay: &Replay, share: &Share) -> Result<()> {
    let Replay { workspace, options, stage, meter, setting, .. } = replay;
    if !stage.obstacles(setting.recorded).is_empty() {
        return Ok(());
    }
    let attempt = Attempt::open(replay, false)?;
    let wanted = options.trials.unwrap_or(meter.recorded_rounds(&setting.recorded.samples));
    let control = trials::control(replay, wanted, &mut Vec::new())?;
    if control.is_some() {
        attempt.log.begin_with(Note::Paired);
    }
    let mut session = Session::of_pair(workspace, meter, setting.recorded, control.as_ref(), stage.variant());
    session.schedule.journal = Some(&attempt.log);
    session.run_share(share, |cell| was_warmed(setting.recorded, cell))
}
