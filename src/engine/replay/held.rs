//! Replays a cell with the recorded chance, where it does not repeat without.
//!
//! Fresh runs come first: they need no tracer, and only they show whether the recorded chance is needed at all.

use std::sync::Arc;

use super::beside::{Beside, Cell};
use super::pinning::Pinned;
use super::reruns::{Reruns, Series};
use super::{Replay, ReplayReport, pinning};
use crate::error::Result;
use crate::judge::outputs;
use crate::model::chance::{Chance, Pinning, TickRole};
use crate::model::component::Key;
use crate::model::judgement::Note;
use crate::model::notice::{Notice, Placing, Unheld};
use crate::model::{Outcome, Reading, Verdict};
use crate::session::{Draws, Local, RunSpec, Session, Trial};

fn any(outcomes: &[Outcome], is_so: impl Fn(&Outcome) -> bool) -> bool {
    outcomes.iter().any(|outcome| outcome.counts && is_so(outcome))
}

fn has_chance(outcomes: &[Outcome]) -> bool {
    any(outcomes, |outcome| outcome.is_by_chance)
}

fn worst(outcomes: &[Outcome]) -> Verdict {
    Verdict::overall(outcomes.iter().filter(|outcome| outcome.counts).map(|outcome| outcome.verdict))
}

impl<'a> Replay<'a> {
    /// The log has the cell's first run.
    pub(super) fn judge_cell(
        &self,
        session: &mut Session<Local>,
        mut mixed: Reruns<'a>,
        notices: &mut Vec<Notice>,
    ) -> Result<Cell<'a>> {
        let mut outcomes = session.settle(|log| mixed.assess(log))?;
        if let Some(chance) = mixed.chance().filter(|_| mixed.has_held_run()) {
            if let Some(cell) = self.judge_held(session, &mixed, &outcomes, chance.clone(), notices)? {
                let drawn = outcomes.iter().filter(|outcome| outcome.counts && depends_on_chance(outcome));
                let drawn = Vec::from_iter(drawn.map(|outcome| outcome.name.clone()));
                // Only a search shows that a reading is needed.
                let found = cell.reruns.chance().filter(|own| !Arc::ptr_eq(own, &chance));
                let pins = found.map_or(0, |found| found.clock.len().saturating_sub(chance.clock.len()));
                notices.extend((!drawn.is_empty()).then_some(Notice::NeededChance { outcomes: drawn, pins }));
                return Ok(cell);
            }
            mixed.go_on();
            outcomes = session.settle(|log| mixed.assess(log))?;
        }
        let recorded = self.setting.recorded;
        if self.options.fresh {
            self.unmask_draws(session, &mixed, &mut outcomes)?;
        }
        let is_open = worst(&outcomes) == Verdict::Inconclusive;
        if has_chance(&outcomes) && self.options.fresh {
            let drawn = outcomes.iter().flat_map(|outcome| &outcome.readings).filter(|it| it.is_chance && it.rows == 1);
            notices.push(Notice::AmongFresh(drawn.filter_map(Placing::of).collect()));
        } else if is_open && recorded.withholds(&Key::Entropy) {
            notices.push(Notice::ChanceNotHeld(Unheld::Withheld));
        } else if is_open && self.options.network && !self.setting.recorded_world.chance.is_empty() {
            notices.push(Notice::ChanceNotHeld(Unheld::Network));
        } else if is_open
            && mixed.chance().is_some()
            && mixed.may_repeat()
            && !mixed.has_held_run()
            && has_chance(&outcomes)
        {
            notices.push(Notice::ChanceNotHeld(Unheld::NoTracer));
        }
        Ok(Cell { reruns: mixed, outcomes })
    }

    /// A random number may happen to move when the run is slowed. No measurement comes again with the recorded chance.
    fn unmask_draws(&self, session: &mut Session<Local>, fresh: &Reruns, outcomes: &mut [Outcome]) -> Result<()> {
        let chance = &self.setting.recorded_world.chance;
        if !any(outcomes, |outcome| outcome.verdict == Verdict::Consistent) || chance.is_empty() || !fresh.may_repeat()
        {
            return Ok(());
        }
        let trial = session.run(fresh.trial_with(Draws::Held(chance.pinning(Pinning::Seeds).into())))?;
        let judged = fresh.judge_in_place_of_the_recording(&trial)?;
        for outcome in outcomes.iter_mut().filter(|_| trial.held().is_some()) {
            let numbers = Vec::from_iter(pinning::numbers_in(&judged, outcome).map(|(_, number)| number));
            let mut numbers = numbers.into_iter();
            take_for_chance(outcome, |reading| {
                numbers.next() == Some(reading.recorded) && outputs::is_precise(reading)
            });
        }
        Ok(())
    }

    /// For a report that has its verdict.
    pub(super) fn tell_of_chance(&self, report: &mut ReplayReport, mut notices: Vec<Notice>, served: Option<&Trial>) {
        let is_needed = |notice: &Notice| matches!(notice, Notice::NeededChance { .. });
        if served.is_some() && !notices.iter().any(is_needed) {
            let declared = report.outcomes.iter().filter(|outcome| self.is_declared(outcome)).map(|it| it.name.clone());
            let needed = Notice::NeededChance { outcomes: declared.collect(), pins: 0 };
            notices.extend(if self.needs_chance {
                Some(needed)
            } else {
                (report.runs == 1).then_some(Notice::HadChance)
            });
        }
        report.scope.needed_chance = notices.iter().any(is_needed);
        notices.retain(|notice| report.verdict == Verdict::Inconclusive || !matches!(notice, Notice::ChanceNotHeld(_)));
        report.notes.extend(notices.into_iter().map(Note::from));
    }

    /// `None` where the runs with the recorded chance tell no more than the `mixed` ones.
    fn judge_held(
        &self,
        session: &mut Session<Local>,
        mixed: &Reruns<'a>,
        by_mixed: &[Outcome],
        chance: Arc<Chance>,
        notices: &mut Vec<Notice>,
    ) -> Result<Option<Cell<'a>>> {
        let mut held = mixed.of_series(Series::Held(chance.clone()));
        // Among many measurements, a result that varies is taken for one more.
        let hides_a_change = self.setting.world_changed && worst(by_mixed) == Verdict::Consistent;
        let is_telling = has_chance(by_mixed)
            || mixed.is_cut_short()
            || hides_a_change && worst(&held.glance(&session.log)?) == Verdict::Diverged;
        if !is_telling {
            return Ok(None);
        }
        if mixed.is_cut_short() && pinning::fakes_a_duration(session, mixed, by_mixed, &chance)? {
            held = mixed.of_series(Series::Held(chance.with_pins(Vec::new()).into()));
        }
        let mut cell = Cell { outcomes: session.settle(|log| held.assess(log))?, reruns: held };
        for (outcome, fresh) in cell.outcomes.iter_mut().zip(by_mixed).filter(|_| !mixed.is_cut_short()) {
            take_for_chance(outcome, |own| fresh.readings.iter().any(|it| it.is_chance && it.id == own.id));
        }
        let mut needs_timers = false;
        // A draw that was taken for a measurement shows itself once the others are pinned.
        for _ in 0..2 {
            let pinned = has_chance(&cell.outcomes).then(|| pinning::search(self, session, &cell)).transpose()?;
            needs_timers = matches!(pinned, Some(Pinned::WithTimers));
            let Some(Pinned::Seeds(chance)) = pinned else { break };
            let mut reruns = mixed.of_series(Series::Held(chance.into()));
            cell = Cell { outcomes: session.settle(|log| reruns.assess(log))?, reruns };
        }
        let dealt = cell.reruns.first().dealt.unwrap_or_default();
        let why_not = match worst(&cell.outcomes) {
            // Other draws give another result, with no help from any change.
            Verdict::Diverged if !self.setting.world_changed || !dealt.is_in_step => Unheld::OtherDraws,
            Verdict::Diverged if !self.repeats_unchanged(&cell)? => Unheld::OtherDraws,
            Verdict::Inconclusive if self.setting.recorded.withholds(&Key::Entropy) => return Ok(None),
            Verdict::Inconclusive
                if has_chance(&cell.outcomes)
                    && dealt.threads > 1
                    && self.repeats_on_one_cpu(session, &cell.reruns)? =>
            {
                Unheld::Scheduling { is_shown: true }
            }
            Verdict::Inconclusive if dealt.threads > 1 => Unheld::Scheduling { is_shown: false },
            Verdict::Inconclusive if needs_timers => Unheld::Timers,
            Verdict::Inconclusive => Unheld::OtherSource,
            _ => return Ok(Some(cell)),
        };
        if worst(by_mixed) == Verdict::Inconclusive {
            let lacks = [(!dealt.has_ids).then_some(Unheld::Ids), (!dealt.has_addresses).then_some(Unheld::Addresses)];
            notices.extend([why_not].into_iter().chain(lacks.into_iter().flatten()).map(Notice::ChanceNotHeld));
        }
        Ok(None)
    }

    /// Whether the recorded world, with the same chance, gives the recorded values where the changed one does not.
    fn repeats_unchanged(&self, cell: &Cell) -> Result<bool> {
        let mut beside = Beside::new(self);
        // A recorded world that cannot run here shows nothing.
        let is_blamed = beside.blames_the_change(std::slice::from_ref(cell)).unwrap_or(false);
        self.other_runs.update(|runs| runs + beside.runs);
        Ok(is_blamed)
    }

    fn repeats_on_one_cpu(&self, session: &mut Session<Local>, held: &Reruns) -> Result<bool> {
        const RUNS: usize = 3;
        if !held.may_repeat() {
            return Ok(false);
        }
        let spec = RunSpec { cpus: Some(1), ..held.trial_with(held.chance().map_or(Draws::Fresh, Draws::Held)) };
        let first = session.run(spec.clone())?;
        for _ in 1..RUNS {
            if worst(&held.judge_alone(first.side(), &*session.run(spec.clone())?)?.outcomes) >= Verdict::Inconclusive {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Overrules the runs that took these readings for measurements.
fn take_for_chance(outcome: &mut Outcome, mut is_drawn: impl FnMut(&Reading) -> bool) {
    for reading in &mut outcome.readings {
        if is_drawn(reading)
            && !std::mem::replace(&mut reading.is_chance, true)
            && outcome.verdict == Verdict::Consistent
        {
            (outcome.verdict, outcome.detail) =
                (Verdict::Inconclusive, Some(format!("varies by chance ({})", reading.change.text)));
            (outcome.is_by_chance, outcome.varies_only_in_readings) = (true, true);
        }
    }
}

/// For one that the recorded chance has made agree. A timing of few digits may agree by luck.
fn depends_on_chance(outcome: &Outcome) -> bool {
    outcome.is_by_chance
        || outcome
            .readings
            .iter()
            .any(|it| outputs::is_precise(it) && it.range.iter().any(|end| Some(*end) == it.recorded))
}

/// With the roles that a later replay or explanation goes by.
pub fn as_served(chance: &Chance) -> Chance {
    let mut served = chance.clone();
    served.clock.iter_mut().filter(|tick| tick.role == TickRole::Unknown).for_each(|tick| tick.role = TickRole::Seed);
    served
}
