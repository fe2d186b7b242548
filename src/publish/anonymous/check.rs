//! Shows by a replay that the results are the same without the author's names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Check, Draft};
use crate::engine::remedy;
use crate::engine::replay::{ReplayOptions, ReplayReport};
use crate::error::{Error, Result};
use crate::model::thin::Lack;
use crate::model::{Outcome, Verdict, path};
use crate::session::workspace::Workspace;
use crate::store::{Found, Store};
use crate::text::{some_of, word};

/// A recording that took more seconds than this is not replayed.
const SHORT_RUN: f64 = 30.0;
const OUTCOMES_NAMED: usize = 4;

/// Replays it as a reviewer would, from its file. `folder` takes that file and a store.
pub fn check(workspace: &Workspace, original: &Found, draft: &Draft, folder: &Path) -> Result<Check> {
    let Draft { found: anonymous, rewritten } = draft;
    if anonymous.bundle.world.is_none() {
        return Ok(Check::NotReplayed("it holds measurements only".into()));
    }
    let seconds: f64 = anonymous.bundle.runs.iter().map(|run| run.usage.time).sum();
    if seconds > SHORT_RUN {
        return Ok(Check::NotReplayed(format!("its run took {seconds:.0} s")));
    }
    let apart = Workspace::open(&Store::open_private(&folder.join("store"))?, workspace.watcher.clone())?;
    let replay = |found: &Found| {
        let file = folder.join(format!("{}.evarc", found.id));
        workspace.staging.export(found, &file)?;
        let with = large_data(found, original);
        let options = ReplayOptions {
            with,
            trials: Some(1),
            budget: Some(Duration::ZERO),
            no_explain: true,
            ..Default::default()
        };
        remedy::replay(&apart, &apart.resolve(file.as_os_str())?, &options)
    };
    let report = match replay(anonymous) {
        Ok(report) => report,
        Err(error) => return Ok(Check::NotReplayed(error.to_string())),
    };
    let verdict = Verdict::overall(results(&report).map(|outcome| outcome.verdict));
    if verdict >= Verdict::Inconclusive && verdict > Verdict::overall(results(&replay(original)?).map(|it| it.verdict))
    {
        let changed: Vec<_> = results(&report).filter(|it| it.verdict == verdict).map(|it| &it.name).collect();
        let (verdict, changed) = (word(verdict), some_of(&changed, OUTCOMES_NAMED));
        let files = if rewritten.is_empty() {
            String::new()
        } else {
            format!(", or on a name in {}", some_of(rewritten, OUTCOMES_NAMED))
        };
        return Err(Error::new(format!("without its author's names the replay is {verdict}, in {changed}"))
            .with_hint(format!("a result depends on the user, the host or a path{files}; record again without that")));
    }
    Ok(Check::Replayed(verdict))
}

/// The outputs, and the figures that are read from them.
fn results(report: &ReplayReport) -> impl Iterator<Item = &Outcome> {
    let is_figure = |it: &Outcome| it.recorded.is_number() && !matches!(it.unit.as_deref(), Some("s" | "B"));
    report.outcomes.iter().filter(move |outcome| outcome.counts && (outcome.id.is_output() || is_figure(outcome)))
}

/// What is held by digest only still lies where it was recorded.
fn large_data(found: &Found, original: &Found) -> Vec<(PathBuf, PathBuf)> {
    let [here, there] = [found, original].map(|found| found.bundle.lacks(&Default::default()));
    let place = |lack: &Lack| {
        let local = path::as_path(&there.iter().find(|other| other.digest == lack.digest)?.path);
        local.is_file().then(|| (path::as_path(&lack.path).into(), local.into()))
    };
    here.iter().filter_map(place).collect()
}
