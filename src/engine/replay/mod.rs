//! Runs a recorded world again and judges what comes out.

mod attempt;
mod caveats;
mod cluster;
mod harness;
mod numbered;
mod options;
mod quick;
mod report;
mod reruns;
mod trials;
mod verdict;

pub use cluster::{assist, on_cluster};
use numbered::Numbered;
pub use options::ReplayOptions;
pub use quick::Subset;
pub use report::{Outcome, ReplayReport};
use trials::Trials;

use super::explain;
use crate::error::{Error, Result};
use crate::judge::outputs;
use crate::model::component::{self, Comparison, Key};
use crate::model::judgement::Note;
use crate::model::{Bundle, Digest, Evaluation, SampleKind, Verdict};
use crate::privacy::Secrets;
use crate::session::changes;
use crate::session::execution::Job;
use crate::session::journal::{Journal, Share};
use crate::session::prepare::prepare_again;
use crate::session::runner::{Observation, Probe};
use crate::session::stage::Stage;
use crate::session::workspace::{Workspace, world_of};
use crate::session::{Meter, Slot, checkout};
use crate::store::Found;
use caveats::Setting;

/// One replay, once each cell has run for the first time.
struct Replay<'a> {
    workspace: &'a Workspace,
    options: &'a ReplayOptions,
    stage: &'a Stage,
    meter: &'a Meter<'a>,
    setting: Setting<'a>,
    comparison: &'a Comparison,
    replayed: &'a Bundle,
}

pub fn replay(workspace: &Workspace, found: &Found, options: &ReplayOptions) -> Result<ReplayReport> {
    run(workspace, found, options, None)?.ok_or_else(|| Error::new("the replay gave no verdict"))
}

/// With a share, as a task on a cluster has, only those trials are run, and there is no report.
fn run(
    workspace: &Workspace,
    found: &Found,
    options: &ReplayOptions,
    share: Option<&Share>,
) -> Result<Option<ReplayReport>> {
    let recorded = &found.bundle;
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
    let mut stage = Stage::set(workspace, recorded, options)?;
    let mut notes: Vec<_> =
        stage.unknown.iter().map(|path| changes::note_on_unknown(path, recorded_world)).chain(why_whole).collect();
    let prepared = match stage.is_changed {
        true => prepare_again(workspace, recorded, &meter, &mut stage, options, &mut notes)?,
        false => None,
    };

    // Only a trace shows what is taken from this machine, and whether its GPU is used.
    let has_gpu = stage.runner.options.gpus.is_complete();
    let probe = if options.host || has_gpu { Probe::Traced } else { Probe::Plain };
    let mut firsts = Vec::new();
    let unused_gpu = |firsts: &[(u32, Observation)]| {
        let gaps = firsts.iter().flat_map(|(_, ran)| &ran.trace).flat_map(|trace| &trace.gaps);
        stage.runner.options.gpus.left_unused(gaps).filter(|_| has_gpu)
    };
    for cell in cells {
        // A task on a cluster needs first runs only to see that its own node's GPU works.
        if share.is_some() && unused_gpu(&firsts).is_none() {
            break;
        }
        workspace.watcher.step(&recorded.outcome_name("replaying", Some(cell)));
        let job = Job { is_timed: has_trials, ..stage.job(&meter, Slot::warm_up(cell)) };
        let mut ran = stage.runner.run_job(&stage.world, &job, probe, 0)?;
        ran.run.cell = evaluation.is_matrix().then_some(cell);
        firsts.push((cell, ran));
    }
    let unused = unused_gpu(&firsts);
    stage.runner.options.gpus.lacks.extend(unused);
    let runs: Vec<&Observation> = prepared.iter().chain(firsts.iter().map(|(_, ran)| ran)).collect();
    let mut replayed = stage.bundle(workspace, found, &runs)?;
    replayed.evaluation.iter_mut().for_each(|stored| stored.subset = evaluation.subset.clone());
    let comparison = component::compare(recorded, &replayed)?;
    let setting = Setting {
        recorded,
        recorded_world,
        world: &stage.world,
        here: &world_of(&replayed)?.hardware,
        host: options.host,
        sandbox: &stage.runner.options,
        world_changed: options.host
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
    };
    if let Some(share) = share {
        return cluster::run_share(&replay, share).map(|()| None);
    }
    let mut numbered = Numbered::new(&replay);
    let mut trials = if has_trials { Trials::run(&replay, &firsts, &mut numbered)? } else { Trials::default() };
    notes.append(&mut trials.notes);
    let mut report = replay.judge(found, firsts, &trials, numbered, notes)?;

    replayed.samples = trials.samples;
    replayed.evaluation.iter_mut().for_each(|stored| stored.machines = std::mem::take(&mut trials.machines));
    let secrets = &stage.runner.secrets;
    let id = keep_and_explain(workspace, found, replayed, trials.journal, options, secrets, &mut report)?;
    Ok(Some(ReplayReport { replay: id.to_string(), ..report }))
}

/// Keeps the replay, explains a divergence, and keeps the causes too. Returns the id that it has in the end.
fn keep_and_explain(
    workspace: &Workspace,
    found: &Found,
    mut replayed: Bundle,
    journal: Option<Journal>,
    options: &ReplayOptions,
    secrets: &Secrets,
    report: &mut ReplayReport,
) -> Result<Digest> {
    workspace.watcher.step("saving the replay");
    let details = report.outcomes.iter_mut().filter_map(|outcome| outcome.detail.as_mut());
    let texts = details.chain(report.notes.iter_mut().map(|note| &mut note.text));
    let mask = secrets.text_masker();
    texts.for_each(|text| *text = mask(text));
    workspace.keep_parent(found)?;
    replayed.judgement = Some(report.judgement());
    // Kept before it is explained, so that a crash in the search loses no run.
    let kept = workspace.commit(replayed, secrets)?;
    journal.inspect(Journal::finish);
    if let Some(folder) = &options.keep {
        checkout::write_final_state(workspace, &kept.bundle, folder)?;
    }
    if report.verdict != Verdict::Diverged {
        return Ok(kept.id);
    }
    explain::after_replay(workspace, [found, &kept], options, report);
    let explained = workspace.commit(Bundle { judgement: Some(report.judgement()), ..kept.bundle }, secrets)?;
    if explained.id != kept.id {
        workspace.store.remove(kept.id)?;
        report.next.iter_mut().for_each(|next| next.rename(kept.id, explained.id));
    }
    Ok(explained.id)
}

/// The evaluation as this replay runs it, and why that is all of it although `--quick` was given.
fn evaluation_of(recorded: &Bundle, options: &ReplayOptions) -> Result<(Evaluation, Option<Note>)> {
    let mut evaluation = recorded.evaluation_or_command().into_owned();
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
