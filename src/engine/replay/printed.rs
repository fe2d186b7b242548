//! Judges the numbers that a command printed and nobody declared, where both sides have trials of them.

use std::collections::BTreeMap;

use super::Replay;
use super::beside::Cell;
use super::trials::Trials;
use crate::error::Result;
use crate::judge::figures::{self, Pairing};
use crate::judge::outputs::MARGIN;
use crate::model::{Evaluation, Outcome, OutcomeId, Quantity, Reading, Sample, SampleKind, Source, Verdict};

impl Replay<'_> {
    pub(super) fn judge_printed(&self, cell: &mut Cell, trials: &Trials) -> Result<()> {
        let (recorded, Some(pairing)) = (self.setting.recorded, trials.pairing) else { return Ok(()) };
        let Some(run) = recorded.run_of(cell.reruns.slot.cell) else { return Ok(()) };
        let [before, now] = [self.meter.printed(run)?, self.meter.printed(&cell.reruns.first().run)?];
        let is_traced = |samples: &[Sample]| samples.iter().any(|it| it.kind == SampleKind::Trial && it.traced);
        let may_time = pairing == Pairing::OtherSession && is_traced(&recorded.samples) == is_traced(&trials.samples);
        let key_of = |reading: &Reading| {
            let is_it = |key: &&String| {
                before.get(*key).copied() == reading.recorded && now.get(*key) == Some(&reading.replayed)
            };
            before.keys().find(is_it).filter(|_| reading.is_chance || may_time).cloned()
        };
        let is_open = |outcome: &&mut Outcome| {
            matches!(outcome.id, OutcomeId::Stdout | OutcomeId::Stderr)
                && (outcome.verdict == Verdict::Consistent || outcome.varies_only_in_readings)
        };
        for outcome in cell.outcomes.iter_mut().filter(is_open) {
            let keys: Vec<_> = outcome.readings.iter().map(key_of).collect();
            let found = keys.iter().zip(&outcome.readings).filter_map(|(key, reading)| Some((key.clone()?, reading)));
            let judged = self.judge_as_quantities(&found.collect(), trials, pairing)?;
            let of_key = |key: &Option<String>| judged.iter().find(|figure| Some(&figure.name) == key.as_ref());
            conclude(outcome, &Vec::from_iter(keys.iter().map(of_key)));
        }
        Ok(())
    }

    fn judge_as_quantities(
        &self,
        readings: &BTreeMap<String, &Reading>,
        trials: &Trials,
        pairing: Pairing,
    ) -> Result<Vec<Outcome>> {
        let own = self.meter.evaluation;
        let quantity = |(key, reading): (&String, &&Reading)| Quantity {
            tolerance: (!reading.is_chance).then_some(own.requirements.tolerance),
            ..Quantity::new(key, Source::Match { pattern: String::new(), file: None })
        };
        let evaluation = Evaluation { quantities: readings.iter().map(quantity).collect(), ..own.clone() };
        let with_values = |sample: &Sample| {
            let values = sample.printed.iter().filter(|(key, _)| readings.contains_key(*key));
            let values = values.map(|(key, value)| (key.clone(), *value)).collect();
            let values = if sample.kind == SampleKind::Calibration { sample.values.clone() } else { values };
            Sample { values, machine: None, ..sample.clone() }
        };
        let [recorded, replayed] =
            [&self.setting.recorded.samples, &trials.samples].map(|all| Vec::from_iter(all.iter().map(with_values)));
        if readings.is_empty() {
            return Ok(Vec::new());
        }
        Ok(figures::judge_replay(&evaluation, &recorded, &replayed, pairing)?.outcomes)
    }
}

/// `figures` has the judgement of each of its readings.
fn conclude(outcome: &mut Outcome, figures: &[Option<&Outcome>]) {
    let all = || outcome.readings.iter().zip(figures);
    let refuted = all().find_map(|(reading, figure)| {
        let [low, high] = figure.filter(|figure| figure.verdict == Verdict::Diverged)?.interval?;
        let is_clear = reading.is_chance || low > 1.0 + MARGIN || high > 0.0 && high < 1.0 / (1.0 + MARGIN);
        is_clear.then(|| reading.change.clone())
    });
    let is_confirmed = |figure: &Option<&Outcome>| figure.is_some_and(|it| it.verdict == Verdict::Reproduced);
    let open: Vec<&Reading> = all().filter(|(_, figure)| !is_confirmed(figure)).map(|(reading, _)| reading).collect();
    if let Some(change) = refuted {
        let detail = format!("{}; the trials of the two sides lie apart", change.text);
        outcome.show(change);
        (outcome.verdict, outcome.detail) = (Verdict::Diverged, Some(detail));
    } else if open.len() < figures.len() && !open.iter().any(|reading| reading.is_chance) {
        let detail =
            format!("{} of {} numbers that vary agree over the trials", figures.len() - open.len(), figures.len());
        outcome.measurements = open.len() as u64;
        outcome.verdict = if outcome.measurements == 0 { Verdict::Reproduced } else { Verdict::Consistent };
        (outcome.detail, outcome.is_by_chance) = (Some(detail), false);
    }
}
