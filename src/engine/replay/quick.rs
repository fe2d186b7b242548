//! A replay of only the subset of instances that `sample` draws.

use serde::Serialize;

use super::{ReplayOptions, ReplayReport};
use crate::error::Result;
use crate::formula::subset::report::{SampleOptions, sample};
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Bundle, Evaluation, Outcome, OutcomeId, Verdict};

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
    let whole = |why: &str| Ok(Some(Notice::QuickRunsAll { why: why.into() }.into()));
    if !evaluation.is_matrix() {
        return if options.budget.is_some() {
            Ok(None)
        } else {
            whole("the recording is one command, and has no --budget")
        };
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
        report.outcomes.iter().any(|it| it.verdict == Verdict::Diverged && !matches!(it.id, OutcomeId::Claim(_)));
    for claim in report.outcomes.iter_mut().filter(|it| it.verdict == Verdict::Diverged && !has_other_divergence) {
        claim.verdict = Verdict::Inconclusive;
        claim.detail = Some("it comes out otherwise on the subset, but no figure has diverged".into());
    }
    let values = evaluation.values.iter().map(|value| OutcomeId::Figure(value.name.clone()));
    let claims = evaluation.claims.iter().map(|claim| OutcomeId::Claim(claim.name.clone()));
    let is_unjudged = |id: &OutcomeId| report.outcomes.iter().all(|outcome| outcome.id != *id);
    let unjudged: Vec<OutcomeId> = values.chain(claims).filter(is_unjudged).collect();
    report.outcomes.extend(unjudged.iter().map(|id| Outcome::new(id.clone(), Verdict::Unjudged)));

    let instances: Vec<_> =
        evaluation.subset.iter().map(|it| evaluation.instances[*it as usize].name.clone()).collect();
    let (of, unjudged) = (evaluation.instances.len(), unjudged.iter().map(ToString::to_string).collect());
    report.notes.insert(0, Notice::Subset { instances: instances.clone(), of, unjudged }.into());
    report.subset = Some(Subset { instances, of });
}
