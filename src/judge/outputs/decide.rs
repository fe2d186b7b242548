//! From findings to verdicts, and to the run that is wanted next.

use super::findings::{Change, Findings, Leniency};
use super::setting::Setting;
use super::{Case, Judgement, Wants};
use crate::model::{Outcome, OutcomeId, Verdict};
use crate::text::count;

/// In an unchanged world a difference is most likely chance, and a coin can fall the same way several times.
const REPLAYS_OF_THE_SAME_WORLD: usize = 10;
const REPLAYS_OF_A_CHANGED_WORLD: usize = 4;

/// How many replays there are.
#[derive(Clone, Copy)]
pub struct Evidence {
    pub ordinary: usize,
    /// Those that ended as the first replay did.
    pub slowed: usize,
    /// After one, a run is only paused, which does not move a median of short durations.
    pub failed_slowed: usize,
    pub world_changed: bool,
}

impl Evidence {
    pub fn of(case: &Case) -> Self {
        let all = case.replays.iter().filter(|replay| replay.slowed);
        let (tried, slowed) = (all.clone().count(), all.filter(|replay| replay.is_usable(&case.replays[0])).count());
        Self {
            ordinary: case.replays.len() - tried,
            slowed,
            failed_slowed: tried - slowed,
            world_changed: case.world_changed,
        }
    }
}

pub struct Examined {
    id: OutcomeId,
    replayed_as: OutcomeId,
    /// Or why it is not judged.
    findings: Result<Findings, &'static str>,
}

impl Examined {
    pub fn new(id: OutcomeId, findings: Findings, setting: &Setting) -> Self {
        Self { replayed_as: id.clone(), id, findings: Ok(findings.finish(setting.evidence.slowed > 0)) }
    }

    pub fn unjudged(id: OutcomeId, reason: &'static str) -> Self {
        Self { replayed_as: id.clone(), id, findings: Err(reason) }
    }

    pub fn replayed_as(self, replayed_as: OutcomeId) -> Self {
        Self { replayed_as, ..self }
    }

    pub fn varies(&self) -> bool {
        self.findings.as_ref().is_ok_and(|findings| findings.variation.is_some())
    }
}

pub fn decide(examined: Vec<Examined>, evidence: Evidence) -> Judgement {
    let chance = examined.iter().find(|one| one.varies() && !evidence.world_changed).map(|one| one.id.clone());
    let wants = wants(examined.iter().filter_map(|one| one.findings.as_ref().ok()), evidence, chance.is_some());
    Judgement { outcomes: examined.into_iter().map(|one| outcome(one, chance.as_ref())).collect(), wants }
}

fn wants<'a>(all: impl Iterator<Item = &'a Findings>, evidence: Evidence, by_chance: bool) -> Wants {
    let (mut differs, mut is_open, mut slowed_wanted) = (false, false, 0);
    for findings in all {
        differs |= findings.difference.is_some();
        is_open |= findings.is_guessed || findings.unfinished.is_some() && findings.slowed_runs_wanted > 0;
        slowed_wanted = slowed_wanted.max(findings.slowed_runs_wanted);
    }
    let enough = if evidence.world_changed { REPLAYS_OF_A_CHANGED_WORLD } else { REPLAYS_OF_THE_SAME_WORLD };
    let lacks_slowed = evidence.slowed < slowed_wanted && evidence.failed_slowed < 2;
    // A plain run is the cheaper way to see that a number scatters as far as a slowed run has moved it.
    let lacks_plain = lacks_slowed && evidence.slowed > 0 && evidence.ordinary < evidence.slowed + 2;
    if (differs || is_open) && evidence.ordinary < 2 || lacks_plain {
        Wants::Rerun
    } else if lacks_slowed {
        if evidence.failed_slowed == 0 { Wants::SlowedRerun } else { Wants::PausedRerun }
    } else if differs && !by_chance && evidence.ordinary + evidence.slowed < enough {
        Wants::Rerun
    } else {
        Wants::Nothing
    }
}

/// `chance` is an outcome that varies by chance in an unchanged world. Any difference there may be one more draw.
fn outcome(Examined { id, replayed_as, findings }: Examined, chance: Option<&OutcomeId>) -> Outcome {
    let mut outcome = Outcome { replayed_as, ..Outcome::new(id, Verdict::Unjudged) };
    let findings = match findings {
        Ok(findings) => findings,
        Err(reason) => return Outcome { detail: Some(reason.into()), ..outcome },
    };
    let (verdict, change, detail) = weigh(&findings, chance);
    if let Some(change) = change {
        outcome.show(change.clone().into());
    }
    Outcome {
        verdict,
        counts: true,
        detail,
        is_by_chance: findings.variation.is_some() || verdict == Verdict::Inconclusive && findings.difference.is_some(),
        varies_only_in_readings: findings.variation.is_some()
            && !findings.varies_otherwise
            && findings.difference.is_none()
            && findings.unfinished.is_none(),
        is_within_tolerance: verdict == Verdict::Reproduced && findings.close.is_some()
            || verdict == Verdict::Consistent && findings.rounding().is_some(),
        is_guessed: findings.is_guessed,
        aside: findings.aside.map(|change| change.to_string()),
        measurements: findings.measurements,
        readings: findings.readings,
        volatile: findings.volatile,
        more_volatile: findings.more_volatile as usize,
        ..outcome
    }
}

fn weigh<'f>(findings: &'f Findings, chance: Option<&OutcomeId>) -> (Verdict, Option<&'f Change>, Option<String>) {
    let difference = findings.difference.as_ref();
    if let Some(change) = difference.filter(|_| chance.is_none()) {
        (Verdict::Diverged, Some(change), Some(change.to_string()))
    } else if let Some(variation) = &findings.variation {
        (Verdict::Inconclusive, difference, Some(format!("varies by chance: two replays differ ({variation})")))
    } else if let Some((change, other)) = difference.zip(chance) {
        (Verdict::Inconclusive, Some(change), Some(format!("{change}, but {other} varies by chance")))
    } else if let Some(reason) = &findings.unfinished {
        (Verdict::Inconclusive, None, Some(reason.clone()))
    } else if findings.measurements > 0 {
        let detail = format!("agrees but for {}", count(findings.measurements as usize, "measurement"));
        (Verdict::Consistent, findings.rounding().or(findings.first_measured.as_ref()), Some(detail))
    } else if let Some(change) = &findings.close {
        (Verdict::Reproduced, Some(change), Some(change.to_string()))
    } else if findings.bytes_differ && findings.volatile.is_empty() && findings.leniency != Leniency::OnlyNumbers {
        (Verdict::Reproduced, None, Some("the same content, stored in another way".into()))
    } else {
        (Verdict::Identical, None, None)
    }
}
