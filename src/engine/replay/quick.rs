//! A replay of only the subset of instances that `sample` draws.

use serde::Serialize;

use super::{ReplayOptions, ReplayReport};
use crate::error::Result;
use crate::formula::subset::report::{SampleOptions, sample};
use crate::model::judgement::Note;
use crate::model::{Bundle, Evaluation, Outcome, OutcomeKind, Verdict};
use crate::text::some_of;

/// The instances that the verdict of a quick replay rests on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Subset {
    /// Their names.
    pub instances: Vec<String>,
    /// How many instances the suite has.
    pub of: usize,
}

/// Gives the replay's evaluation its subset. Returns why there is none, if one was asked for.
pub fn choose(recorded: &Bundle, options: &ReplayOptions, evaluation: &mut Evaluation) -> Result<Option<Note>> {
    if !options.quick || !evaluation.subset.is_empty() {
        return Ok(None);
    }
    let whole = |why: &str| Ok(Some(Note::new(format!("--quick runs everything, since {why}"), None)));
    if !evaluation.is_matrix() {
        return whole("the recording is one command");
    }
    let drawn = sample(recorded, SampleOptions { seed: options.seed, ..SampleOptions::default() })?;
    if let Some(why) = drawn.notes.first() {
        return whole(why);
    }
    evaluation.subset = drawn.subset;
    Ok(None)
}

/// Says what the outcomes rest on, and holds back what a subset cannot show.
pub fn qualify(evaluation: &Evaluation, report: &mut ReplayReport) {
    if evaluation.subset.is_empty() {
        return;
    }
    let has_other_divergence =
        report.outcomes.iter().any(|it| it.verdict == Verdict::Diverged && it.kind != OutcomeKind::Claim);
    for claim in report.outcomes.iter_mut().filter(|it| it.verdict == Verdict::Diverged && !has_other_divergence) {
        claim.verdict = Verdict::Inconclusive;
        claim.detail = Some("it comes out otherwise on the subset, but no figure has diverged".into());
    }
    let values = evaluation.values.iter().map(|value| value.name.clone());
    let mut unjudged: Vec<String> =
        values.chain(evaluation.claims.iter().map(|it| format!("claim:{}", it.name))).collect();
    // A value that is a vector has an outcome for each instance.
    let is_of = |outcome: &Outcome, name: &str| {
        outcome.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    };
    unjudged.retain(|name| !report.outcomes.iter().any(|outcome| is_of(outcome, name)));
    report
        .outcomes
        .extend(unjudged.iter().map(|name| Outcome::new(name.clone(), OutcomeKind::Figure, Verdict::Unjudged)));

    let instances: Vec<_> =
        evaluation.subset.iter().map(|it| evaluation.instances[*it as usize].name.clone()).collect();
    let (drawn, of) = (instances.len(), evaluation.instances.len());
    let mut text = format!(
        "the verdict rests on a random subset, {drawn} of {of} instances ({}); the others were not run, and the values \
         and claims are estimated from these",
        some_of(&instances, 6)
    );
    if !unjudged.is_empty() {
        text += &format!("; only the whole suite can judge {}", some_of(&unjudged, 4));
    }
    report.notes.insert(0, Note::new(text, "replay without --quick to check every instance".to_owned()));
    report.subset = Some(Subset { instances, of });
}
