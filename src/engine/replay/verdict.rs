//! Gathers the outcomes of a replay's runs and trials into its verdict.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use super::beside::{Beside, Cell};
use super::numbered::Numbered;
use super::reruns::Reruns;
use super::trials::Trials;
use super::{Replay, ReplayReport, Scope, caveats, harness, quick};
use crate::error::Result;
use crate::model::judgement::{Difference, Note};
use crate::model::notice::{NotJudged, Notice};
use crate::model::{Blob, Bundle, Outcome, OutcomeId, Run, Verdict};
use crate::privacy::PLAIN_MARK;
use crate::session::{Local, RunSpec, Session, Slot, Trial, edited, unedited};
use crate::store::Found;

impl Replay<'_> {
    /// The report, but for the replay's own id, and the run that it tells of if that had the recorded chance.
    pub(super) fn judge(
        &self,
        found: &Found,
        session: &mut Session<Local>,
        firsts: &[Rc<Trial>],
        trials: &Trials,
        notes: Vec<Note>,
    ) -> Result<(ReplayReport, Option<Rc<Trial>>)> {
        let mut report = self.new_report(found, notes);
        let (start, mut failures) = (Instant::now(), caveats::refusals(firsts.iter().map(|first| &first.observation)));
        let (mut cells, mut of_chance) = (Vec::new(), Vec::new());
        for Trial { spec: RunSpec { slot, .. }, observation: first, .. } in firsts.iter().map(Rc::as_ref) {
            let Some(recorded_run) = found.bundle.run_of(slot.cell) else { continue };
            failures.extend(self.setting.failure(first));
            let reruns = Reruns::new(self, *slot, recorded_run, trials.varying(self, slot.cell, 0), start)?;
            cells.push(self.judge_cell(session, reruns, &mut of_chance)?);
        }
        report.missing = cells.iter().map(|cell| cell.reruns.missing()).find(|it| !it.is_empty()).unwrap_or_default();
        let served = cells.iter().map(|cell| cell.reruns.first_trial()).find(|trial| trial.held().is_some()).cloned();
        let (mut beside, has_declared) =
            (Beside::new(self), trials.outcomes.iter().any(|it| self.is_declared(it) && !it.recorded.is_null()));
        let is_settled = has_declared || trials.outcomes.iter().any(|outcome| outcome.verdict == Verdict::Diverged);
        if self.setting.world_changed && !is_settled && failures.is_empty() && Numbered::new(self).cells.is_empty() {
            report.notes.extend(beside.judge_what_varies(&mut cells).map(Note::from));
        }
        if !self.setting.world_changed && !has_declared && failures.is_empty() {
            cells.iter_mut().try_for_each(|cell| self.judge_printed(cell, trials))?;
        }
        for Cell { reruns, outcomes } in &cells {
            let (cell, first) = (reruns.slot.cell, &reruns.first().run);
            let Some(recorded_run) = found.bundle.run_of(cell) else { continue };
            let usage = trials.outcomes.is_empty().then(|| Outcome::of_usage(recorded_run.usage, first.usage));
            let outcomes = outcomes.iter().map(|outcome| allow_for_cuts(outcome.clone(), recorded_run, &found.bundle));
            report.outcomes.extend(outcomes.chain(usage.into_iter().flatten()).map(|one| self.of_cell(one, cell)));
        }
        failures.extend(self.judge_later_rounds(session, trials, &mut report)?);
        if has_declared {
            report.outcomes.iter_mut().for_each(leave_out_what_varies);
        }
        report.outcomes.extend(trials.outcomes.iter().cloned());
        quick::qualify(self.meter.evaluation, &mut report);
        self.note_miss(&mut report.outcomes, &failures);
        self.weigh_caveats(&mut report, failures, &cells, &mut beside);
        harness::qualify(self.meter.evaluation, trials, &mut report);
        report.runs = trials.runs.max(firsts.len()) + session.log.single_runs + beside.runs + self.other_runs.get();
        self.conclude(&mut report, &cells, has_declared)?;
        self.tell_of_chance(&mut report, of_chance, served.as_deref());
        Ok((report, served))
    }

    pub(super) fn new_report(&self, found: &Found, notes: Vec<Note>) -> ReplayReport {
        let evaluation =
            super::edited::file(&found.bundle, self.options).map(|_| ["--with".into(), "evarc.toml=FILE".into()]);
        let chosen = self.options.choices().into_iter().chain(evaluation.into_iter().flatten()).collect();
        ReplayReport {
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
            runs: 0,
            isolation: self.setting.isolation.clone(),
            scope: Scope { chosen, ..Scope::default() },
        }
    }

    fn of_cell(&self, outcome: Outcome, cell: u32) -> Outcome {
        let name = self.setting.recorded.outcome_name(&outcome.name, Some(cell));
        outcome.named(name)
    }

    /// Where a cell holds `{trial}`, judges each later round's outputs
    /// against the recorded world's run of that round, until one diverges.
    /// Returns the reasons why runs did not come to their own end.
    fn judge_later_rounds(
        &self,
        session: &mut Session<Local>,
        trials: &Trials,
        report: &mut ReplayReport,
    ) -> Result<Vec<Notice>> {
        let Replay { meter, options, setting, .. } = self;
        let numbered = Numbered::new(self);
        let budget = options.budget.map(|it| it.as_secs_f64()).or(meter.evaluation.requirements.budget);
        let (start, mut failures, mut unjudged) = (Instant::now(), Vec::new(), BTreeSet::new());
        for &cell in &numbered.cells {
            let mut has_diverged = false;
            for round in 1..numbered.recorded_rounds {
                let slot = Slot { round, ..Slot::warm_up(cell) };
                let [control, fresh] = [unedited(), edited()]
                    .map(|world| session.log.runs(&world, slot).iter().find(|trial| trial.spec.keeps_outputs).cloned());
                let is_over_budget = budget.is_some_and(|budget| start.elapsed().as_secs_f64() > budget);
                let why = match (control.filter(|control| control.observation.failure.is_none()), fresh) {
                    _ if has_diverged => NotJudged::EarlierDiverged,
                    (Some(_), Some(_)) if is_over_budget => NotJudged::OverBudget,
                    (Some(control), Some(fresh)) => {
                        failures.extend(setting.failure(&fresh.observation));
                        let judged_apart = trials.varying(self, cell, round);
                        let mut reruns = Reruns::new(self, slot, &control.observation.run, judged_apart, start)?;
                        for outcome in settle(session, &mut reruns, report)? {
                            has_diverged |= outcome.counts && outcome.verdict == Verdict::Diverged;
                            keep_the_worse(&mut report.outcomes, self.of_cell(outcome, cell), round);
                        }
                        continue;
                    }
                    _ if setting.world_changed => NotJudged::NotInBothWorlds,
                    _ => NotJudged::OnlyFirstIsHeld,
                };
                unjudged.insert((why, round));
            }
        }
        for same in Vec::from_iter(unjudged).chunk_by(|one, other| one.0 == other.0 && one.1 + 1 == other.1) {
            let ((why, first), (_, last)) = (same[0], same[same.len() - 1]);
            report.notes.push(Notice::RoundsNotJudged { first, last, why }.into());
        }
        Ok(failures)
    }

    /// A difference says nothing about the recorded result while the replay lacks what the recording had.
    fn weigh_caveats(&self, report: &mut ReplayReport, failures: Vec<Notice>, cells: &[Cell], beside: &mut Beside) {
        let (ReplayReport { outcomes, missing, notes, .. }, setting) = (report, &self.setting);
        if !outcomes.iter().any(|outcome| outcome.counts && outcome.verdict >= Verdict::Inconclusive) {
            notes.extend(setting.without_gpu().into_iter().chain(setting.emulation(false)).map(Note::from));
            return missing.clear();
        }
        let lacks = setting.lacks().into_iter().chain(setting.wanted_history(missing));
        let mut caveats: Vec<_> =
            failures.into_iter().chain(lacks).chain(setting.read_a_placeholder(missing)).collect();
        let mut suspects = setting.suspects();
        let diverged = || outcomes.iter().filter(|outcome| outcome.verdict == Verdict::Diverged);
        if diverged().any(|outcome| outcome.id.is_output()) {
            let has_failed = diverged().any(|outcome| outcome.id == OutcomeId::Exit);
            let is_likely =
                |it: &mut Notice| matches!(it, Notice::Withheld(..)) && (has_failed || setting.is_on_like_machine());
            caveats.extend(suspects.extract_if(.., is_likely));
            caveats.extend(setting.unrestored(cells.iter().flat_map(|cell| cell.reruns.kernel_files())));
            // The recorded world lacks these too, so a run of it shows whether they matter.
            let is_shared = |it: &Notice| {
                matches!(it, Notice::Withheld(..) | Notice::SecretTakenFrom(_) | Notice::ReadKernelFiles(_))
            };
            let may_test = setting.world_changed && !caveats.is_empty() && caveats.iter().all(is_shared);
            // A recorded world that cannot run here shows nothing.
            if may_test && beside.blames_the_change(cells).unwrap_or(false) {
                caveats.clear();
            }
        }
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.verdict == Verdict::Diverged && !caveats.is_empty())
        {
            outcome.verdict = Verdict::Inconclusive;
        }
        let wanted = (!missing.is_empty()).then(|| Notice::WantedFiles(missing.clone()));
        notes.extend(caveats.into_iter().chain(suspects).chain(wanted).map(Note::from));
        // Each cell's run may have failed in the same way.
        notes.dedup();
    }
}

/// Where the author has named the results, other fields count only if they are steady.
fn leave_out_what_varies(outcome: &mut Outcome) {
    let varies =
        outcome.verdict == Verdict::Consistent || outcome.verdict == Verdict::Inconclusive && outcome.is_by_chance;
    outcome.counts &= !varies || outcome.id == OutcomeId::Exit;
}

/// What was taken out of a stream is out on both sides, so their agreement says nothing of it.
fn allow_for_cuts(outcome: Outcome, run: &Run, recorded: &Bundle) -> Outcome {
    if outcome.id != OutcomeId::Stdout
        || outcome.verdict != Verdict::Identical
        || !recorded.withheld.contains(&outcome.name)
    {
        outcome
    } else if run.stdout == Blob::of(PLAIN_MARK) {
        Outcome { verdict: Verdict::Unjudged, counts: false, detail: Some("is withheld".into()), ..outcome }
    } else {
        Outcome { detail: Some("is the same but for its withheld lines".into()), ..outcome }
    }
}

/// Also names the files that the runs wanted, unless the report has some already.
fn settle(session: &mut Session<Local>, reruns: &mut Reruns, report: &mut ReplayReport) -> Result<Vec<Outcome>> {
    let outcomes = session.settle(|log| reruns.assess(log))?;
    if report.missing.is_empty() {
        report.missing = reruns.missing();
    }
    Ok(outcomes)
}

/// An output has one outcome for all rounds.
fn keep_the_worse(outcomes: &mut Vec<Outcome>, mut later: Outcome, round: u32) {
    if !later.counts || later.verdict <= Verdict::Identical {
        return;
    }
    let trial = format!("in trial {}", round + 1);
    later.detail = Some(later.detail.map_or(trial.clone(), |detail| format!("{trial}, {detail}")));
    match outcomes.iter_mut().find(|outcome| outcome.name == later.name) {
        Some(earlier) if earlier.verdict < later.verdict => *earlier = later,
        Some(_) => {}
        None => outcomes.push(later),
    }
}
