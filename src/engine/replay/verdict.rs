//! Gathers the outcomes of a replay's runs and trials into its verdict.

use std::time::Instant;

use super::numbered::Numbered;
use super::reruns::Reruns;
use super::trials::Trials;
use super::{Outcome, Replay, ReplayReport, caveats, harness, quick};
use crate::error::Result;
use crate::linux::sandbox::Isolation;
use crate::model::judgement::{Difference, Note};
use crate::model::{Blob, Bundle, Run, Verdict};
use crate::privacy::PLAIN_MARK;
use crate::session::runner::Observation;
use crate::store::Found;

impl Replay<'_> {
    /// The report, but for the replay's own id.
    pub(super) fn judge(
        &self,
        found: &Found,
        firsts: Vec<(u32, Observation)>,
        trials: &Trials,
        numbered: Numbered,
        notes: Vec<Note>,
    ) -> Result<ReplayReport> {
        let mut report = ReplayReport {
            bundle: found.id.to_string(),
            replay: String::new(),
            verdict: Verdict::Inconclusive,
            equivalence: self.comparison.equivalence(),
            outcomes: Vec::new(),
            differences: Difference::all_of(self.comparison),
            causes: Vec::new(),
            unexplained: Vec::new(),
            no_effect: Vec::new(),
            explain_runs: 0,
            next: None,
            subset: None,
            missing: Vec::new(),
            notes,
            runs: firsts.len() + trials.runs,
            isolation: Isolation::in_force()?,
        };
        let (start, mut failures) = (Instant::now(), caveats::refusals(firsts.iter().map(|(_, ran)| ran)));
        for (cell, first) in firsts {
            let Some(recorded_run) = found.bundle.run_of(cell) else { continue };
            failures.extend(self.setting.failure(&first));
            let usage = trials.outcomes.is_empty().then(|| Outcome::of_usage(recorded_run.usage, first.run.usage));
            let mut reruns = Reruns::new(self, cell, 0, recorded_run, trials, start);
            let outcomes = reruns.settle(first)?.into_iter().map(|it| allow_for_cuts(it, recorded_run, &found.bundle));
            let outcomes = outcomes.chain(usage.into_iter().flatten());
            report
                .outcomes
                .extend(outcomes.map(|it| Outcome { name: found.bundle.outcome_name(&it.name, Some(cell)), ..it }));
            reruns.add_to(&mut report);
        }
        failures.extend(numbered.judge_outputs(self, trials, &mut report)?);
        report.outcomes.extend(trials.outcomes.iter().cloned());
        failures.dedup_by(|one, other| one.text == other.text);
        quick::qualify(self.meter.evaluation, &mut report);
        self.weigh_caveats(&mut report, failures);
        harness::qualify(self.meter.evaluation, trials, &mut report);
        report.verdict = Verdict::overall(report.outcomes.iter().filter(|it| it.counts).map(|it| it.verdict));
        Ok(report)
    }

    /// A difference says nothing about the recorded result while the replay lacks what the recording had.
    fn weigh_caveats(&self, report: &mut ReplayReport, failures: Vec<Note>) {
        let ReplayReport { outcomes, missing, notes, .. } = report;
        if !outcomes.iter().any(|outcome| outcome.counts && outcome.verdict >= Verdict::Inconclusive) {
            notes.extend(self.setting.without_gpu());
            return missing.clear();
        }
        let lacks = self.setting.lacks().into_iter().chain(self.setting.wanted_history(missing));
        let caveats: Vec<_> = failures.into_iter().chain(lacks).chain(self.setting.read_a_stand_in(missing)).collect();
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.verdict == Verdict::Diverged && !caveats.is_empty())
        {
            outcome.verdict = Verdict::Inconclusive;
        }
        notes.extend(caveats.into_iter().chain(self.setting.suspects()));
        notes.extend(missing.first().map(|path| {
            Note::new(
                format!("the run wanted what the bundle lacks: {}", missing.join(", ")),
                format!("supply it: --with {path}=LOCAL"),
            )
        }));
    }
}

/// What was taken out of a stream is out on both sides, so their agreement says nothing of it.
fn allow_for_cuts(outcome: Outcome, run: &Run, recorded: &Bundle) -> Outcome {
    if outcome.name != "stdout" || outcome.verdict != Verdict::Identical || !recorded.withheld.contains(&outcome.name) {
        outcome
    } else if run.stdout == Blob::of(PLAIN_MARK) {
        Outcome { verdict: Verdict::Unjudged, counts: false, detail: Some("is withheld".into()), ..outcome }
    } else {
        Outcome { detail: Some("is the same but for its withheld lines".into()), ..outcome }
    }
}
