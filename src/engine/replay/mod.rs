//! Runs a recorded world again and judges what comes out.

mod changes;
mod doubts;
mod report;
mod stage;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use doubts::Note;
use doubts::Setting;
use report::{Cause, Evidence};
pub use report::{Difference, Outcome, ReplayReport};
pub use stage::Stage;

use super::checkout;
use super::runner::{Manner, Ran};
use super::workspace::{Workspace, world_of};
use crate::error::{Error, Result};
use crate::model::component::{self, Key};
use crate::model::judge::{self, Case, Judgement, Replayed, Side, Wants};
use crate::model::{Bundle, Run, Verdict, World};
use crate::store::Found;

/// A difference is always tested by this many runs, and by more while they are cheap.
const FEWEST_RUNS: usize = 3;
const MOST_RUNS: usize = 16;
const RERUN_BUDGET: Duration = Duration::from_secs(10);

/// What to change in the recorded world, and where to put the result.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// Take the software from this machine.
    pub host: bool,
    /// Variables to set.
    pub env: Vec<(OsString, OsString)>,
    /// Paths of the bundle, each with the local file or folder that takes its place.
    pub with: Vec<(PathBuf, PathBuf)>,
    /// A new or empty folder for the project as the replay leaves it.
    pub keep: Option<PathBuf>,
    /// Let the command use this machine's network.
    pub network: bool,
    /// For each run. By default a minute, and fifty times the recorded time.
    pub timeout: Option<Duration>,
}

pub fn replay(workspace: &Workspace, found: &Found, options: &ReplayOptions) -> Result<ReplayReport> {
    let recorded = &found.bundle;
    let recorded_run =
        recorded.runs.first().ok_or_else(|| Error::new(format!("{} holds no run to replay", recorded.name)))?;
    judge::check_rules(&recorded.rules)?;
    options.keep.as_deref().map(checkout::check_target).transpose()?;
    let stage = Stage::set(workspace, recorded, options)?;

    workspace.watcher.step("replaying");
    let first = stage.runner.run(&stage.world, if options.host { Manner::Traced } else { Manner::Plain }, 0)?;
    let replayed = stage.bundle(workspace, found, &first)?;
    let comparison = component::compare(recorded, &replayed)?;
    let is_chosen = |key: &Key| !matches!(key, Key::Hardware(_));
    let setting = Setting {
        recorded,
        recorded_world: world_of(recorded)?,
        world: &stage.world,
        here: &world_of(&replayed)?.hardware,
        host: options.host,
        network: options.network,
        world_changed: options.host || comparison.differences.iter().any(|difference| is_chosen(&difference.key)),
    };
    let mut trial =
        Reruns { workspace, stage: &stage, setting: &setting, recorded_run, replayed: &replayed, runs: Vec::new() };
    let judgement = trial.settle(first)?;

    let mut outcomes: Vec<Outcome> = judgement.outcomes.into_iter().map(Outcome::from).collect();
    let mut notes: Vec<_> = stage.unknown.iter().map(|path| unknown_path(path, setting.recorded_world)).collect();
    let (mut causes, mut missing) = (Vec::new(), Vec::new());
    let first = &trial.runs[0].0;
    if let Some(differing) =
        outcomes.iter().filter(|outcome| outcome.verdict >= Verdict::Inconclusive).max_by_key(|it| it.verdict)
    {
        let (names, suspect_notes): (Vec<_>, Vec<_>) = setting.suspects().into_iter().unzip();
        let changed = comparison.differences.iter().filter(|it| is_chosen(&it.key) && !it.is_leftover && !options.host);
        let outcome = &differing.name;
        let suspect = |name| Cause {
            components: vec![name],
            files: Vec::new(),
            outcome: outcome.clone(),
            evidence: Evidence::Suspected,
            share: None,
        };
        if differing.verdict == Verdict::Diverged {
            causes = changed.map(|difference| difference.key.to_string()).chain(names).map(suspect).collect();
        }
        let doubts: Vec<_> = setting.failure(first).into_iter().chain(setting.lacks()).collect();
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.verdict == Verdict::Diverged && !doubts.is_empty())
        {
            outcome.verdict = Verdict::Inconclusive;
        }
        missing =
            trial.runs.iter().map(|(ran, _)| setting.missing(ran)).find(|paths| !paths.is_empty()).unwrap_or_default();
        notes.extend(doubts.into_iter().chain(suspect_notes));
        notes.extend(missing.first().map(|path| {
            Note::new(
                format!("the run wanted what the bundle lacks: {}", missing.join(", ")),
                format!("supply it: --with {path}=LOCAL"),
            )
        }));
    }
    let (before, now) = (recorded_run.usage, first.run.usage);
    outcomes.extend([
        Outcome::shown("time", before.time, now.time),
        Outcome::shown("cpu_time", before.cpu_time, now.cpu_time),
        Outcome::shown("memory", before.memory as f64, now.memory as f64),
    ]);
    let runs = trial.runs.len();

    workspace.watcher.step("saving the replay");
    if !workspace.store.has(found.id)? {
        workspace.staging.keep(found, None)?;
    }
    let replay = workspace.commit(replayed.clone())?;
    if let Some(folder) = &options.keep {
        checkout::write_final_state(workspace, &replay.bundle, folder)?;
    }
    Ok(ReplayReport {
        bundle: found.id.to_string(),
        replay: replay.id.to_string(),
        verdict: Verdict::overall(outcomes.iter().map(|outcome| outcome.verdict)),
        equivalence: comparison.equivalence(),
        outcomes,
        differences: Difference::all_of(&comparison),
        causes,
        missing,
        notes,
        runs,
    })
}

fn unknown_path(path: &str, world: &World) -> Note {
    let files = world.files.iter().filter(|(_, entry)| entry.content().is_some());
    let names = files.map(|(file, _)| crate::model::path::text(crate::model::path::portable(file, &world.project)));
    let near = names.filter(|name| strsim::damerau_levenshtein(name, path) <= 2 || name.ends_with(&format!("/{path}")));
    let hint = near.min_by_key(String::len).map(|name| format!("did you mean {name}?"));
    Note::new(format!("--with names {path}, which the recorded run did not use"), hint)
}

/// Runs a world until it is clear whether a difference is stable, volatile or noise.
struct Reruns<'a> {
    workspace: &'a Workspace,
    stage: &'a Stage,
    setting: &'a Setting<'a>,
    recorded_run: &'a Run,
    replayed: &'a Bundle,
    runs: Vec<(Ran, Manner)>,
}

impl Reruns<'_> {
    fn settle(&mut self, first: Ran) -> Result<Judgement> {
        let usual = Duration::from_secs_f64(first.run.usage.time);
        let has_failed = self.setting.failure(&first).is_some() && first.not_started.is_none();
        let mut is_traced = first.trace.is_some();
        self.runs.push((first, Manner::Plain));
        let start = Instant::now();
        loop {
            let judgement = self.judge()?;
            let count = self.runs.len();
            let is_affordable = count < FEWEST_RUNS || count < MOST_RUNS && start.elapsed() + usual < RERUN_BUDGET;
            let was_slowed = self.runs.iter().any(|(_, manner)| matches!(manner, Manner::Slowed(_)));
            let manner = match judgement.wants {
                _ if has_failed => return Ok(judgement),
                Wants::SlowedRerun if is_affordable || !was_slowed => Manner::Slowed(usual),
                // The trace names the files that the run wanted and did not get.
                Wants::Rerun if is_affordable && !is_traced => Manner::Traced,
                Wants::Rerun if is_affordable => Manner::Plain,
                _ => return Ok(judgement),
            };
            is_traced |= manner == Manner::Traced;
            self.workspace.watcher.step(&format!("the result differs: run {} tests whether it is stable", count + 1));
            match self.stage.runner.run(&self.stage.world, manner, count as u32) {
                // Where ptrace is forbidden, a plain run will do.
                Err(_) if manner == Manner::Traced => {}
                ran => self.runs.push((ran?, manner)),
            }
        }
    }

    fn judge(&self) -> Result<Judgement> {
        let world = world_of(self.replayed)?;
        let replays: Vec<_> = (self.runs.iter())
            .map(|(ran, manner)| Replayed {
                side: Side { run: &ran.run, world },
                slowed: matches!(manner, Manner::Slowed(_)),
            })
            .collect();
        judge::judge(&Case {
            recorded: Side { run: self.recorded_run, world: self.setting.recorded_world },
            replays: &replays,
            rules: &self.setting.recorded.rules,
            world_changed: self.setting.world_changed,
            open: &|blob| self.workspace.staging.open(blob),
        })
    }
}
