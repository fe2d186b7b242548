//! Judges a replay's samples against the recorded ones.

use std::collections::BTreeSet;

use super::gauge::{EMULATED, Gauge, Pairing};
use crate::formula::Unit;
use crate::formula::compile::Figure;
use crate::formula::reading::Reading;
use crate::formula::steps::{Formula, Key};
use crate::formula::study::Study;
use crate::formula::table::Table;
use crate::formula::validate::check_structure;
use crate::model::{Evaluation, Outcome, OutcomeId, Sample, SampleKind, Scale, Source, Verdict, rows};
use crate::{Result, stats};

#[derive(Clone, Debug)]
pub struct Judgement {
    /// The quantities of each cell, the values, then the claims.
    pub outcomes: Vec<Outcome>,
    /// The number of rounds at which to judge again; `None` when further looks are not worth their time.
    pub next_look: Option<u32>,
}

/// How many rounds a replay runs before it is first judged: as many as the author ran.
pub fn first_look(recorded: &[Sample]) -> u32 {
    let trials = recorded.iter().filter(|sample| sample.kind == SampleKind::Trial);
    trials.map(|sample| sample.round).collect::<BTreeSet<_>>().len().max(1) as u32
}

/// `pairing` tells how the replay's trials stand to the recorded ones; with `ByRound`, figures that vary are judged
/// against the control samples among `replayed`.
pub fn judge_replay(
    evaluation: &Evaluation,
    recorded: &[Sample],
    replayed: &[Sample],
    pairing: Pairing,
) -> Result<Judgement> {
    judge_edited([evaluation; 2], recorded, replayed, pairing)
}

/// The replay has formulas and constants of its own. All else of the two evaluations has one shape.
pub fn judge_edited(
    [evaluation, edited]: [&Evaluation; 2],
    recorded: &[Sample],
    replayed: &[Sample],
    pairing: Pairing,
) -> Result<Judgement> {
    let (runs, replayed) = (rows::runs(replayed, SampleKind::Trial), &*rows::unfold(replayed));
    let study = Study::new(evaluation, recorded)?.on_subset();
    let own =
        (!std::ptr::eq(evaluation, edited)).then(|| Study::new(edited, recorded).map(Study::on_subset)).transpose()?;
    check_structure(evaluation, replayed)?;
    let keys: Vec<Key> = study.table.keys().filter(|key| evaluation.runs(&evaluation.cells[key.cell])).collect();
    let judge = Judge {
        fresh: Table::new(evaluation, replayed, SampleKind::Trial),
        control: Table::new(evaluation, replayed, SampleKind::Control),
        gauge: Gauge {
            pairing,
            tolerance: evaluation.requirements.tolerance,
            shown_alpha: study.alpha(),
            alpha: study.alpha_per_look(),
            outcomes: keys.len() + study.values.len() + study.claims.len(),
            expects_same: true,
        },
        study: &study,
        edited: own.as_ref(),
    };
    let quantity = |key: Key| {
        let (name, unit) = (study.table.name(key), study.table.natures[key.quantity].unit.clone());
        let is_time = evaluation.quantities[key.quantity].source == Source::Time;
        let id = if is_time { OutcomeId::Time } else { OutcomeId::of_figure(&name) };
        judge.figure(&Figure { name, unit, formula: Formula::mean_of(key), is_truth: false }, id)
    };
    let mut outcomes: Vec<Outcome> = keys.into_iter().map(quantity).collect();
    outcomes.extend(study.values.iter().map(|value| judge.figure(value, OutcomeId::of_figure(&value.name))));
    outcomes.extend(study.claims.iter().map(|claim| judge.claim(claim)));
    let mut next_look = judge.next_look(&outcomes, runs.unwrap_or(judge.fresh.rounds()));
    if runs == Some(1) {
        // The forecast counts a harness's rows, of which each run gives as many as this one.
        let forecasts = outcomes.iter_mut().filter_map(|outcome| outcome.more_trials.as_mut());
        forecasts.for_each(|more| *more = more.div_ceil(judge.fresh.rounds().max(1)));
        // The rows of one run share a moment, in which the machine may have been busy.
        if outcomes.iter().any(|outcome| outcome.verdict == Verdict::Diverged && outcome.interval.is_some()) {
            next_look = stats::next_look(1);
        }
    }
    Ok(Judgement { next_look, outcomes })
}

struct Judge<'a> {
    study: &'a Study<'a>,
    edited: Option<&'a Study<'a>>,
    fresh: Table<'a>,
    control: Table<'a>,
    gauge: Gauge,
}

impl Judge<'_> {
    /// As the replay computes it.
    fn formula_now<'f>(&'f self, figure: &'f Figure) -> &'f Formula {
        let mut edited = self.edited.into_iter().flat_map(Study::figures);
        &edited.find(|it| (&it.name, it.is_truth) == (&figure.name, figure.is_truth)).unwrap_or(figure).formula
    }

    fn figure(&self, figure: &Figure, id: OutcomeId) -> Outcome {
        let [recorded, control] = [&self.study.table, &self.control].map(|table| Reading::new(&figure.formula, table));
        let fresh = Reading::new(self.formula_now(figure), &self.fresh);
        if self.edited.is_some() && recorded.value.is_none() && recorded.lost == 0 {
            let outcome = Outcome::new(id, Verdict::Unjudged).named(figure.name.clone());
            let unit = figure.unit.as_ref().and_then(Unit::label);
            return Outcome { replayed: fresh.value.into(), unit, counts: false, ..outcome };
        }
        // The recording is the reference for whatever does not vary; only noise calls for the control.
        let uses_control =
            self.gauge.pairing == Pairing::ByRound && (recorded.is_performance() || !recorded.is_constant);
        let base = if uses_control { &control } else { &recorded };
        let finding = self.gauge.judge(base, &fresh);
        // A claim that uses it is an outcome of its own, and counts.
        let is_excused = recorded.is_performance() && (fresh.lost == 0 || base.lost > 0);
        let outcome = Outcome {
            recorded: recorded.value.into(),
            replayed: fresh.value.into(),
            control: control.value.filter(|_| uses_control),
            unit: figure.unit.as_ref().and_then(Unit::label),
            counts: match finding.verdict {
                Verdict::Unjudged | Verdict::Incomparable => false,
                Verdict::Inconclusive => !is_excused || fresh.value.is_none(),
                _ => true,
            },
            ..Outcome::new(id, finding.verdict).named(figure.name.clone())
        };
        finding.into_outcome(outcome)
    }

    fn claim(&self, claim: &Figure) -> Outcome {
        let recorded = Reading::new(&claim.formula, &self.study.table);
        let fresh = Reading::new(self.formula_now(claim), &self.fresh);
        let Gauge { alpha, outcomes, .. } = self.gauge;
        let strict = alpha / outcomes as f64;
        let (before, now) = (recorded.holds(self.study.alpha_of_claims(), 1.0), fresh.holds(alpha, 1.0));
        let (verdict, more_trials, detail) = match before {
            _ if self.gauge.pairing == Pairing::Emulated && recorded.is_performance() => {
                (Verdict::Incomparable, None, Some(EMULATED.into()))
            }
            None => (Verdict::Inconclusive, None, Some("the recording did not settle it".into())),
            Some(_) if now == before && (fresh.trials > 1 || recorded.is_constant) => (Verdict::Reproduced, None, None),
            Some(_) if fresh.trials == 1 && fresh.lost == 0 => (Verdict::Inconclusive, Some(1), None),
            Some(_) if now.is_some() && recorded.is_performance() && fresh.is_traced() && !recorded.is_traced() => {
                (Verdict::Inconclusive, None, Some("only the replay ran under the tracer, and paid its cost".into()))
            }
            Some(_) if now.is_some() && fresh.holds(strict, 1.0) == now => (Verdict::Diverged, None, None),
            Some(before) => {
                let leans_same = fresh.value == Some(f64::from(before));
                (Verdict::Inconclusive, fresh.more_trials(if leans_same { alpha } else { strict }), fresh.note())
            }
        };
        Outcome {
            recorded: before.into(),
            replayed: now.into(),
            scale: Scale::Difference,
            counts: verdict != Verdict::Incomparable,
            more_trials,
            detail,
            ..Outcome::new(OutcomeId::Claim(claim.name.clone()), verdict)
        }
    }

    fn next_look(&self, outcomes: &[Outcome], rounds: u32) -> Option<u32> {
        // Once the verdict is known, only the claims, which come last, are still worth more rounds.
        let has_diverged = outcomes.iter().any(|outcome| outcome.verdict == Verdict::Diverged);
        let outcomes = if has_diverged { &outcomes[outcomes.len() - self.study.claims.len()..] } else { outcomes };
        let is_paired = self.gauge.pairing == Pairing::ByRound;
        // Pairing is done to learn about timings, so there an open one is followed up although it does not count.
        // The forecast from few paired rounds is too rough to give up on, unless the change is known to be small.
        let may_be_large = |outcome: &Outcome| {
            outcome.scale == Scale::Ratio && outcome.interval.is_some_and(|[low, high]| high > 1.3 * low)
        };
        let is_worth_it = |outcome: &&Outcome| {
            outcome.verdict == Verdict::Inconclusive
                && (outcome.counts || is_paired)
                && (outcome.more_trials.is_some() || is_paired && may_be_large(outcome))
        };
        outcomes.iter().find(is_worth_it)?;
        if rounds == 1 { Some(2) } else { stats::next_look(rounds) }
    }
}
