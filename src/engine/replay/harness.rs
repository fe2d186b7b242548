//! What is special in the replay of a harness, which the author may have run only once, and traced.

use std::collections::BTreeSet;

use super::trials::Trials;
use super::{Replay, ReplayReport};
use crate::model::notice::Notice;
use crate::model::{Evaluation, SampleKind, Verdict};
use crate::session::harness::{has_timings, shown};
use crate::stats::LOOKS;

/// From this many seconds, a harness is not run again and again unasked.
const LONG_RUN: f64 = 60.0;
const MOST_NOTES: usize = 5;

/// How many rounds it takes to judge a changed world against the recorded one, where the recording's own figures
/// will not do; else 0.
pub fn paired_rounds(Replay { meter, options, setting, stage, .. }: &Replay) -> u32 {
    let recorded = setting.recorded;
    let is_long = options.trials.is_none() && recorded.runs.iter().any(|run| run.usage.time >= LONG_RUN);
    let can_pair = setting.world_changed && options.trials != Some(1) && stage.obstacles(recorded).is_empty();
    if meter.evaluation.results_file().is_none() || !can_pair || is_long {
        0
    } else if has_timings(meter.evaluation) {
        LOOKS[0]
    } else if recorded
        .samples
        .iter()
        .any(|it| it.kind == SampleKind::Trial && it.round > 0 || !it.iterations.is_empty())
    {
        // Rows for several seeds differ from each other, and yet may be the same in every run.
        2
    } else {
        0
    }
}

/// Passes on what the runs noted, and says so where the verdict rests on no figure.
pub fn qualify(evaluation: &Evaluation, trials: &Trials, report: &mut ReplayReport) {
    let Some(file) = evaluation.results_file() else { return };
    let noted: BTreeSet<&String> = trials.samples.iter().flat_map(|sample| &sample.notes).collect();
    report.notes.extend(noted.into_iter().take(MOST_NOTES).map(|text| Notice::FromRun(text.clone()).into()));
    if trials.outcomes.iter().all(|outcome| !outcome.counts) {
        let is_incomparable = trials.outcomes.iter().any(|outcome| outcome.verdict == Verdict::Incomparable);
        let was_run_once = evaluation.requirements.trials == Some(1) && !is_incomparable;
        report.notes.push(Notice::NoFigureJudged { file: shown(file).into(), was_run_once }.into());
    }
}
