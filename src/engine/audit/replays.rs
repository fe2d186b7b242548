//! The other runs of a bundle's own world that the store holds.

use std::collections::BTreeSet;

use crate::audit::{Agreement, Between};
use crate::error::Result;
use crate::judge::outputs::{self, Case, Replayed, Side};
use crate::model::component::{self, Key};
use crate::model::{Bundle, Evaluation, Kind, Verdict};
use crate::session::Workspace;
use crate::store::{Found, Link};
use crate::text::count;

/// The newest replays of a bundle that are looked at.
const MOST_REPLAYS: u32 = 50;

/// Its replays; for a replay, the recording and its other replays too. One in a changed world is another experiment.
pub fn others_of(workspace: &Workspace, found: &Found, notes: &mut Vec<String>) -> Result<Vec<Bundle>> {
    let bundle = &found.bundle;
    let origin = bundle.parents.first().copied().filter(|_| bundle.kind == Kind::Replay).unwrap_or(found.id);
    let (staging, mut ids) = (&workspace.staging, vec![origin]);
    let damaged = staging.complete_links()?;
    notes.extend((!damaged.is_empty()).then(|| format!("{} not searched", count(damaged.len(), "damaged bundle"))));
    for parent in BTreeSet::from([origin, found.id]) {
        ids.extend(staging.linked(Link::Parent(parent), i64::MIN..=i64::MAX, MOST_REPLAYS)?);
    }
    let mut seen = BTreeSet::from([found.id]);
    let whole = |bundle: &Bundle| bundle.evaluation.clone().map(|it| Evaluation { subset: Vec::new(), ..it });
    let (mut others, mut changed) = (Vec::new(), 0);
    for id in ids.into_iter().filter(|id| seen.insert(*id)) {
        let other = match staging.kept(id) {
            Ok(Some(other)) => other.bundle,
            Ok(None) => continue,
            Err(error) => {
                notes.push(format!("a replay is left out: {error}"));
                continue;
            }
        };
        if id == origin || other.kind == Kind::Replay && other.name == bundle.name {
            let differences = component::compare(bundle, &other)?.differences;
            match differences.iter().all(|it| matches!(it.key, Key::Hardware(_))) && whole(&other) == whole(bundle) {
                true => others.push(other),
                false => changed += 1,
            }
        }
    }
    if changed > 0 {
        notes.push(format!("reliability leaves out {} in a changed world", count(changed, "run")));
    } else if others.is_empty() && bundle.world.is_some() {
        notes.push("this store holds no replay of it; `evarc replay` adds one to the figures of reliability".into());
    }
    Ok(others)
}

/// For a run without trials, which has only its outputs to agree on.
pub fn outputs_agree(
    workspace: &Workspace,
    bundle: &Bundle,
    others: &[Bundle],
    notes: &mut Vec<String>,
) -> Option<Agreement> {
    fn side(bundle: &Bundle) -> Option<Side<'_>> {
        Some(Side { run: bundle.runs.first()?, world: bundle.world.as_ref()? })
    }
    let recorded = side(bundle).filter(|_| bundle.evaluation.is_none())?;
    let replays: Vec<_> =
        others.iter().filter_map(side).map(|side| Replayed { side, slowed: false, pids: &[] }).collect();
    let mut agreeing = 0;
    for replay in &replays {
        // The other replays show which fields are volatile.
        let with_others: Vec<_> = [replay].into_iter().chain(&replays).copied().collect();
        let open = &|blob| workspace.staging.open(blob);
        let case = Case { recorded, replays: &with_others, rules: &bundle.rules, world_changed: false, open };
        let judgement = outputs::judge(&case)
            .inspect_err(|error| notes.push(format!("the replays were not compared: {error}")))
            .ok()?;
        let is_open = judgement.wants != outputs::Wants::Nothing;
        let agrees = |verdict| verdict < Verdict::Inconclusive || verdict == Verdict::Inconclusive && is_open;
        agreeing += usize::from(judgement.outcomes.iter().all(|outcome| agrees(outcome.verdict)));
    }
    (!replays.is_empty()).then(|| Agreement {
        between: Between::Replays,
        of: "outputs".into(),
        value: agreeing as f64 / replays.len() as f64,
        detail: format!(
            "{agreeing} of {} gave the same, but for dates, durations and the like",
            count(replays.len(), "other run")
        ),
    })
}
