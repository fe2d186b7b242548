//! From findings to verdicts, and to the run that is wanted next.

use super::findings::{Change, Findings, Form};
use super::{Case, Judgement, Wants};
use crate::model::{FirstChange, Outcome, OutcomeId, Verdict};

/// In an unchanged world a difference is most likely chance, and a coin can fall the same way several times.
const REPLAYS_OF_THE_SAME_WORLD: usize = 10;
const REPLAYS_OF_A_CHANGED_WORLD: usize = 4;
/// The pauses of one slowed run can miss a short interval.
const SLOWED_REPLAYS: usize = 3;

/// How many replays there are.
#[derive(Clone, Copy)]
pub struct Evidence {
    ordinary: usize,
    slowed: usize,
    world_changed: bool,
}

impl Evidence {
    pub fn of(case: &Case) -> Self {
        let slowed = case.replays.iter().filter(|replay| replay.slowed).count();
        Self { ordinary: case.replays.len() - slowed, slowed, world_changed: case.world_changed }
    }

    /// Whether a volatile field of this form would have varied by now.
    pub fn would_show(self, form: Form) -> bool {
        self.slowed > 0 || (self.ordinary > 1 && !form.follows_the_clock())
    }
}

pub struct Examined {
    id: OutcomeId,
    /// Or why it is not judged.
    findings: Result<Findings, &'static str>,
    is_same: bool,
}

impl Examined {
    pub fn new(id: OutcomeId, findings: Findings) -> Self {
        Self { id, findings: Ok(findings.finish()), is_same: false }
    }

    pub fn unjudged(id: OutcomeId, reason: &'static str) -> Self {
        Self { id, findings: Err(reason), is_same: false }
    }

    pub fn same(id: OutcomeId) -> Self {
        Self { is_same: true, ..Self::unjudged(id, "the same") }
    }
}

pub fn decide(examined: Vec<Examined>, evidence: Evidence) -> Judgement {
    let judged = || examined.iter().filter_map(|one| Some((&one.id, one.findings.as_ref().ok()?)));
    let unstable = judged().find(|(_, findings)| findings.variation.is_some());
    let chance = unstable.filter(|_| !evidence.world_changed).map(|(id, _)| id.to_string());
    let wants = wants(judged().map(|(_, findings)| findings), evidence, chance.is_some());
    let outcomes = examined.into_iter().map(|one| outcome(one, evidence, chance.as_deref())).collect();
    Judgement { outcomes, wants }
}

fn wants<'a>(all: impl Iterator<Item = &'a Findings>, evidence: Evidence, by_chance: bool) -> Wants {
    let (mut differs, mut needs_slowing) = (false, false);
    for findings in all.filter(|findings| findings.variation.is_none()) {
        let suspect = findings.first_suspect();
        differs |= findings.difference.is_some() || suspect.is_some();
        needs_slowing |= findings.difference.is_none() && suspect.is_some_and(|one| one.form.follows_the_clock());
    }
    let enough = if evidence.world_changed { REPLAYS_OF_A_CHANGED_WORLD } else { REPLAYS_OF_THE_SAME_WORLD };
    if differs && evidence.ordinary < 2 {
        Wants::Rerun
    } else if needs_slowing && evidence.slowed < SLOWED_REPLAYS {
        Wants::SlowedRerun
    } else if differs && !by_chance && evidence.ordinary + evidence.slowed < enough {
        Wants::Rerun
    } else {
        Wants::Nothing
    }
}

/// `chance` names a nondeterministic outcome of an unchanged world.
fn outcome(examined: Examined, evidence: Evidence, chance: Option<&str>) -> Outcome {
    let (verdict, change, detail) = match &examined.findings {
        Err(reason) => (Verdict::Unjudged, None, Some(reason.to_string())),
        Ok(findings) => match (weigh(findings, evidence), chance) {
            ((Verdict::Diverged, change, Some(detail)), Some(other)) => {
                (Verdict::Inconclusive, change, Some(format!("{detail}, but {other} is nondeterministic")))
            }
            (weighed, _) => weighed,
        },
    };
    let change = change.cloned();
    let findings = examined.findings.unwrap_or_default();
    let first_change = |change: &Change| FirstChange {
        place: change.place.clone(),
        text: change.to_string(),
        numbers: change.numbers,
    };
    Outcome {
        first_change: change.as_ref().map(first_change),
        recorded: change.as_ref().map(|change| change.from.clone()).into(),
        replayed: change.map(|change| change.to).into(),
        detail,
        volatile: findings.volatile,
        more_volatile: findings.more_volatile as usize,
        is_same: examined.is_same,
        ..Outcome::new(examined.id, verdict)
    }
}

fn weigh(findings: &Findings, evidence: Evidence) -> (Verdict, Option<&Change>, Option<String>) {
    if let Some(variation) = &findings.variation {
        let detail = format!("nondeterministic: two replays differ ({variation})");
        (Verdict::Inconclusive, findings.difference.as_ref(), Some(detail))
    } else if let Some(change) = &findings.difference {
        (Verdict::Diverged, Some(change), Some(change.to_string()))
    } else if let Some(reason) = &findings.unfinished {
        (Verdict::Inconclusive, None, Some(reason.clone()))
    } else if let Some(suspect) = findings.first_suspect() {
        let (change, form) = (&suspect.change, suspect.form.name());
        if evidence.would_show(suspect.form) {
            (Verdict::Diverged, Some(change), Some(format!("{change} (the same {form} in every replay)")))
        } else {
            (Verdict::Inconclusive, Some(change), Some(format!("{change} (a rerun would show if this {form} varies)")))
        }
    } else if let Some(change) = &findings.close {
        (Verdict::Reproduced, Some(change), Some(change.to_string()))
    } else if findings.bytes_differ && findings.volatile.is_empty() {
        (Verdict::Reproduced, None, Some("the same content, stored in another way".into()))
    } else {
        (Verdict::Identical, None, None)
    }
}
