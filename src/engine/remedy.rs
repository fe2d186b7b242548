//! A replay, the explanation that follows a divergence, and the command that a reviewer would type next.
//!
//! This is the one module of the engine that joins two others.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use super::explain::{ExplainReport, explain};
use super::replay::{self, Next, ReplayOptions, ReplayReport, Replayed};
use crate::error::Result;
use crate::linux::arch::instructions;
use crate::linux::host::hardware;
use crate::model::component::Key;
use crate::model::fact;
use crate::model::judgement::{Cause, Evidence, Note, Step};
use crate::model::notice::Notice;
use crate::model::{Bundle, Node, Verdict, World, path};
use crate::session::changes::names_evaluation;
use crate::session::explorer::ExplainOptions;
use crate::session::supply::locate;
use crate::session::workspace::world_of;
use crate::session::{Changes, Trial, Workspace};
use crate::store::Found;

/// A reviewer is waiting for the verdict.
const BUDGET: Duration = Duration::from_secs(60);

pub fn replay(workspace: &Workspace, found: &Found, options: &ReplayOptions) -> Result<ReplayReport> {
    let found = replay::as_read(workspace, found, options)?;
    explain_replay(workspace, replay::replay(workspace, &found, options)?, options)
}

/// Adds the causes of what diverged to the report and to its bundle. The verdict stands, whatever the search does.
/// The replay is kept already, so that a crash here loses no run.
pub fn explain_replay(workspace: &Workspace, replayed: Replayed, options: &ReplayOptions) -> Result<ReplayReport> {
    let Replayed { recorded, kept, mut report, secrets, runs } = replayed;
    if report.verdict == Verdict::Inconclusive {
        report.next = further([recorded, &kept], options, &report)?.map(Next::Further);
    }
    // A run that was ended early has no result for a search to follow.
    if report.verdict != Verdict::Diverged || report.scope.prefix.is_some() {
        return Ok(report);
    }
    if let Err(error) = add_causes(workspace, [recorded, &kept], &runs, options, &mut report) {
        report.notes.push(Notice::NotExplained(error).into());
    }
    let explained = workspace.commit(Bundle { judgement: Some(report.judgement()), ..kept.bundle }, &secrets)?;
    if explained.id != kept.id {
        workspace.store.remove(kept.id)?;
        if let Some(next) = &mut report.next {
            next.rename(kept.id, explained.id);
        }
    }
    Ok(ReplayReport { replay: explained.id.to_string(), ..report })
}

/// The step that a note names; else the search for what the two differ by.
fn further(bundles: [&Found; 2], options: &ReplayOptions, report: &ReplayReport) -> Result<Option<Vec<String>>> {
    let [bundle, replay] = bundles.map(|found| found.id.short().to_string());
    let secrets = secrets_among(options, world_of(&bundles[1].bundle)?);
    let open = report.outcomes.iter().find(|outcome| outcome.counts && outcome.verdict == Verdict::Inconclusive);
    let of_outcome = || Note::from(Notice::Open(Box::new(open?.clone()), report.runs)).step;
    Ok(match report.notes.iter().find_map(|note| note.step.clone()).or_else(of_outcome) {
        Some(Step::Flags(flags)) => Some(replay_command(&bundle, &options.changes(), options, &secrets, flags)),
        Some(Step::Command(words)) => Some(words),
        None if report.scope.prefix.is_some() => {
            let whole = ReplayOptions { quick: false, budget: None, seed: None, ..options.clone() };
            Some(replay_command(&bundle, &options.changes(), &whole, &secrets, Vec::new()))
        }
        None if report
            .outcomes
            .iter()
            .all(|it| !it.counts || it.verdict < Verdict::Inconclusive || it.is_of_setting) =>
        {
            None
        }
        None => Some(command(["explain", &bundle, &replay], &secrets.supplies(), &secrets)),
    })
}

/// Paired rounds have proven that the changes as a whole move these measurements, which no search follows.
fn add_causes_of_measurements(report: &mut ReplayReport) {
    let changes: Vec<_> = report
        .differences
        .iter()
        .filter(|it| !matches!(it.key(), Key::Hardware(name) if name != fact::CPU_COUNT))
        .cloned()
        .collect();
    for (outcome, [from, to]) in report.outcomes.iter().filter_map(|it| Some((&it.name, it.paired?))) {
        let evidence = if changes.len() == 1 { Evidence::Proven } else { Evidence::Suspected };
        let (share, factor) =
            (Some(1.0).filter(|_| changes.len() == 1), Some(to / from).filter(|it| it.is_normal() && *it > 0.0));
        report.causes.extend((!changes.is_empty()).then(|| Cause {
            share,
            factor,
            ..Cause::new(outcome, evidence, changes.clone())
        }));
    }
}

fn add_causes(
    workspace: &Workspace,
    bundles: [&Found; 2],
    runs: &[Rc<Trial>],
    options: &ReplayOptions,
    report: &mut ReplayReport,
) -> Result<()> {
    let [recorded, replayed] = bundles.map(|found| &found.bundle);
    let diverged =
        report.outcomes.iter().filter(|outcome| outcome.verdict == Verdict::Diverged && outcome.paired.is_none());
    let secrets = secrets_among(options, world_of(replayed)?);
    let wanted =
        ExplainOptions { outcomes: diverged.map(|it| it.name.clone()).collect(), budget: Some(BUDGET), ..secrets };
    let [bundle, replay] = bundles.map(|found| found.id.short().to_string());
    if wanted.outcomes.is_empty() {
        add_causes_of_measurements(report);
        return Ok(());
    }
    let explanation =
        (!options.no_explain).then(|| explain(workspace, recorded, replayed, runs, &wanted)).transpose()?;
    report.next = match &explanation {
        Some(explanation) if explanation.unexplained.is_empty() && !explanation.causes.is_empty() => {
            let agreeing = without(&options.changes(), explanation, recorded, world_of(recorded)?);
            agreeing.map(|changes| Next::Agree(replay_command(&bundle, &changes, options, &wanted, Vec::new())))
        }
        Some(explanation) if explanation.stopped.is_none() => None,
        _ => Some(Next::GoOn(command(["explain", &bundle, &replay], &wanted.supplies(), &wanted))),
    };
    let ExplainReport { causes, unexplained, no_effect, runs, .. } = explanation.unwrap_or_default();
    (report.causes, report.unexplained, report.no_effect, report.explain_runs) = (causes, unexplained, no_effect, runs);
    Ok(())
}

/// What the reviewer supplied and the replay's bundle does not hold. Every hybrid needs it too.
fn secrets_among(options: &ReplayOptions, replayed: &World) -> ExplainOptions {
    let is_secret =
        |(name, value): &&(OsString, OsString)| replayed.process.variable(path::of(name)) != Some(path::of(value));
    let is_secret_file = |(place, _): &&(PathBuf, PathBuf)| {
        let mut secret = replayed.files.iter().filter(|(_, entry)| entry.node == Node::Withheld || entry.masked);
        secret.any(|(file, _)| is_covered(file, place, replayed))
    };
    ExplainOptions {
        env: options.env.iter().filter(is_secret).cloned().collect(),
        with: options.with.iter().filter(is_secret_file).cloned().collect(),
        network: options.network,
        ..ExplainOptions::default()
    }
}

/// Whether `file` is at or below the path that `--with` was given.
fn is_covered(file: &[u8], given: &Path, world: &World) -> bool {
    locate(world, path::of(given)).is_ok_and(|place| path::is_within(file, &place))
}

/// The reviewer's changes, less those that brought the causes in. `None` if one of those came in otherwise.
fn without(options: &Changes, explanation: &ExplainReport, bundle: &Bundle, recorded: &World) -> Option<Changes> {
    let mut kept = options.clone();
    for cause in &explanation.causes {
        // A flag brings in the route, and not what that leads to.
        for component in if cause.route.is_empty() { &cause.components } else { &cause.route } {
            let key = Key::named(component);
            let own = if let Key::File(file) = &key { Some(file.as_slice()) } else { None };
            let files = own.into_iter().chain(cause.files.iter().map(String::as_bytes));
            let files: Vec<_> = files.map(|file| path::absolute(&recorded.project, file)).collect();
            let sets = |(name, _): &(OsString, OsString)| key == Key::variable(name);
            let replaces = |(place, _): &(PathBuf, PathBuf)| {
                key.is_declared() && names_evaluation(place, bundle)
                    || files.iter().any(|file| is_covered(file, place, recorded))
            };
            kept.env.retain(|variable| !sets(variable));
            kept.with.retain(|file| !replaces(file));
            match component.as_str() {
                _ if options.env.iter().any(sets) || options.with.iter().any(replaces) => {}
                _ if matches!(key, Key::Arg(_)) && !options.command.is_empty() => kept.command.clear(),
                fact::CPU_COUNT if options.cpus.is_some() => kept.cpus = None,
                fact::CPU_COUNT => return None,
                fact::CPU_FEATURES => {
                    let level = instructions::level_for(&recorded.hardware, &hardware::fingerprint())?;
                    kept.env.extend(
                        instructions::variables(level).into_iter().map(|(name, value)| (name.into(), value.into())),
                    );
                }
                _ if options.host => (kept.host, kept.image) = (false, None),
                _ => return None,
            }
        }
    }
    Some(kept)
}

/// With all the reader's other flags, but for those that `more` gives anew.
fn replay_command(
    bundle: &str,
    changes: &Changes,
    options: &ReplayOptions,
    secrets: &ExplainOptions,
    more: Vec<String>,
) -> Vec<String> {
    let effort = options.effort().into_iter().filter(|flag| !more.contains(&flag[0])).flatten().collect();
    let own_command = changes.command.iter().map(|word| word.display().to_string());
    let own_command = (!changes.command.is_empty()).then(|| "--".to_owned()).into_iter().chain(own_command).collect();
    [command(["replay", bundle], changes, secrets), options.choices(), effort, more, own_command].concat()
}

/// A secret is named, and never spelt out.
fn command<const N: usize>(start: [&str; N], options: &Changes, secrets: &ExplainOptions) -> Vec<String> {
    let variable = |pair: &(OsString, OsString)| match secrets.env.contains(pair) {
        true => ["--env".into(), pair.0.display().to_string()],
        false => ["--env".into(), format!("{}={}", pair.0.display(), pair.1.display())],
    };
    let file =
        |(place, local): &(PathBuf, PathBuf)| ["--with".into(), format!("{}={}", place.display(), local.display())];
    let switches = [("--host", options.host && options.image.is_none()), ("--network", options.network)];
    let mut words: Vec<String> = ["evarc"].into_iter().chain(start).map(String::from).collect();
    words.extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag.into()));
    words.extend(options.env.iter().flat_map(variable).chain(options.with.iter().flat_map(file)));
    words.extend(options.image.iter().flat_map(|image| ["--image".into(), image.clone()]));
    words.extend(options.cpus.into_iter().flat_map(|count| ["--cpus".into(), count.to_string()]));
    words
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::fake::FakeLab;

    #[test]
    fn the_explanation_of_a_replay_does_not_repeat_its_runs() {
        let lab = FakeLab::new(|call| (format!("sum {}", call.number("SCALE")), 0.1));
        let options = ReplayOptions { env: vec![("SCALE".into(), "2".into())], ..ReplayOptions::default() };
        let recorded = lab.record(&[], 0);
        let report = replay(&lab.workspace, &recorded, &options).unwrap();
        let replayed = lab.workspace.resolve(report.replay.as_ref()).unwrap();
        let apart = explain(&lab.workspace, &recorded.bundle, &replayed.bundle, &[], &Default::default()).unwrap();
        assert_eq!((&report.causes, report.explain_runs), (&apart.causes, apart.runs - 2));
        assert_eq!(report.causes[0].components, ["env:SCALE"]);
    }
}
