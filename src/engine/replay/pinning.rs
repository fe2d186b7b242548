//! Finds the few readings of the clock that seeded a result. All others stay real, so that durations do.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::Replay;
use super::beside::Cell;
use super::reruns::Reruns;
use crate::error::Result;
use crate::model::chance::{Chance, Pinning, Tick, TickRole};
use crate::model::{Outcome, Reading, Verdict};
use crate::session::runner::Probe;
use crate::session::{Draws, Local, RunSpec, Session, Trial};

const BUDGET: Duration = Duration::from_secs(45);
const MOST_RUNS: usize = 120;
const FEW_PINS: usize = 64;
/// So many pins are tried as the start of a timer.
const MOST_STARTS: usize = 8;
/// In nanoseconds: 400 days and half a second.
const SHIFT: i64 = 400 * 86_400_000_000_000 + 500_000_000;
/// A duration that begins or ends at a shifted reading is off by far more than this factor.
const ABSURD: f64 = 1000.0;

struct Search<'s, 'a, 'e, 'l> {
    session: &'s mut Session<'e, Local<'l>>,
    /// The runs that still vary, and what they have shown of each field.
    reruns: &'s Reruns<'a>,
    outcomes: &'s [Outcome],
    chance: &'s Chance,
    deadline: Option<Instant>,
    runs: usize,
}

/// Under which readings a cell gives its recorded results.
pub enum Pinned {
    /// The recorded chance, with just those.
    Seeds(Chance),
    /// Only under some that would fake a duration.
    WithTimers,
    Nothing,
}

pub fn search(replay: &Replay, session: &mut Session<Local>, cell: &Cell) -> Result<Pinned> {
    let chance = &replay.setting.recorded_world.chance;
    let deadline = Instant::now().checked_add(replay.options.budget.unwrap_or(BUDGET));
    let mut search = Search { session, reruns: &cell.reruns, outcomes: &cell.outcomes, chance, deadline, runs: 0 };
    let (seeds, mut tried) = (cell.reruns.chance().map(|held| held.clock.clone()).unwrap_or_default(), 0);
    for which in [Pinning::WallClock, Pinning::Seldom, Pinning::All].into_iter().filter(|_| cell.reruns.may_repeat()) {
        let mut pins = chance.pinning(which).clock;
        pins.retain(|pin| !seeds.contains(pin));
        if std::mem::replace(&mut tried, pins.len()) < pins.len()
            && search.restores_twice(&[&seeds[..], &pins].concat())?
        {
            // Where the outputs tell no time, a reading too many does no harm.
            let tells_time = cell.outcomes.iter().any(|it| has_measurements(it) || !it.volatile.is_empty());
            let needed = if tells_time || pins.len() <= FEW_PINS { search.fewest(&seeds, &pins)? } else { pins };
            let fewest = [needed, seeds].concat();
            return Ok(search
                .keep_durations(fewest)?
                .map_or(Pinned::WithTimers, |pins| Pinned::Seeds(chance.with_pins(pins))));
        }
    }
    Ok(Pinned::Nothing)
}

/// For readings that only look like seeds. `outcomes` are of fresh runs, beside one that had these pins.
pub fn fakes_a_duration(
    session: &mut Session<Local>,
    reruns: &Reruns,
    outcomes: &[Outcome],
    chance: &Chance,
) -> Result<bool> {
    let may_be_timed = |reading: &Reading| !reading.is_chance || is_between(reading, &chance.clock);
    if chance.clock.len() < 2 || !outcomes.iter().flat_map(|it| &it.readings).any(may_be_timed) || !reruns.may_repeat()
    {
        return Ok(false);
    }
    let mut search = Search { session, reruns, outcomes, chance, deadline: None, runs: 0 };
    let trial = search.run_shifted(&chance.clock)?;
    Ok(search.numbers(&trial)?.into_iter().any(|(reading, number)| may_be_timed(reading) && number == reading.recorded))
}

/// Each of an outcome's readings, with the number of a run that was `judged` in the place of the recording.
pub fn numbers_in<'o>(judged: &[Outcome], outcome: &'o Outcome) -> impl Iterator<Item = (&'o Reading, Option<f64>)> {
    let own = judged.iter().find(|other| other.replayed_as == outcome.replayed_as);
    // A run that has no reading there has the replay's very text.
    let number = move |reading: &Reading| {
        own?.readings.iter().find(|it| it.id == reading.id).map_or(Some(reading.replayed), |it| it.recorded)
    };
    outcome.readings.iter().map(move |reading| (reading, number(reading)))
}

/// Whether the recorded number is the time between two of the first pins, in any of the usual units.
fn is_between(reading: &Reading, pins: &[Tick]) -> bool {
    let pins = &pins[..pins.len().min(FEW_PINS)];
    let gaps = pins.iter().flat_map(|end| pins.iter().map(|start| end.nanos.saturating_sub(start.nanos) as f64));
    let mut times = gaps.filter(|gap| *gap > 0.0).flat_map(|gap| [1.0, 1e3, 1e6, 1e9].map(|unit| gap / unit));
    reading.recorded.is_some_and(|recorded| {
        recorded > reading.resolution && times.any(|time| (time - recorded).abs() <= reading.resolution + 1e-4 * time)
    })
}

fn has_measurements(outcome: &Outcome) -> bool {
    outcome.readings.iter().any(|reading| !reading.is_chance)
}

fn is_plausible(reading: &Reading, number: Option<f64>) -> bool {
    let [low, high] = reading.range.map(f64::abs);
    number.is_some_and(|it| {
        it.abs() + reading.resolution >= low.min(high) / ABSURD
            && it.abs() <= (low.max(high) + reading.resolution) * ABSURD
    })
}

impl<'s> Search<'s, '_, '_, '_> {
    fn run(&mut self, pins: &[Tick], probe: Probe) -> Result<Rc<Trial>> {
        self.runs += 1;
        let draws = Draws::Held(self.chance.with_pins(pins.into()).into());
        self.session.run(RunSpec { probe, ..self.reruns.trial_with(draws) })
    }

    fn is_over(&self) -> bool {
        self.runs >= MOST_RUNS || self.deadline.is_some_and(|deadline| Instant::now() > deadline)
    }

    /// Whether all that varies by chance is as recorded. Measurements may be anything.
    fn restores(&mut self, pins: &[Tick]) -> Result<bool> {
        let trial = self.run(pins, Probe::Plain)?;
        let numbers = self.numbers(&trial)?;
        let is_restored = trial.observation.run.exit == self.reruns.recording().run.exit
            && numbers.iter().all(|(reading, number)| !reading.is_chance || *number == reading.recorded)
            && self.agreements(&trial)?.into_iter().all(|agrees| agrees);
        tracing::debug!(pins = pins.len(), is_restored, "tried readings of the clock");
        Ok(is_restored)
    }

    /// A race may fall as it did when recorded.
    fn restores_twice(&mut self, pins: &[Tick]) -> Result<bool> {
        Ok(self.restores(pins)? && self.restores(pins)?)
    }

    /// For each output that varies, whether this run has it as recorded. Beside measurements, only its readings can tell.
    fn agreements(&self, trial: &Trial) -> Result<Vec<bool>> {
        let alone = self.reruns.judge_alone(self.reruns.recording(), trial)?.outcomes;
        let is_open = |it: &&Outcome| {
            it.counts && it.verdict >= Verdict::Inconclusive && !(it.varies_only_in_readings && has_measurements(it))
        };
        let agrees = |open: &Outcome| alone.iter().any(|it| it.name == open.name && it.verdict < Verdict::Inconclusive);
        Ok(self.outcomes.iter().filter(is_open).map(agrees).collect())
    }

    /// Each number that varies, with what this run has in its place.
    fn numbers(&self, trial: &Trial) -> Result<Vec<(&'s Reading, Option<f64>)>> {
        let judged = self.reruns.judge_in_place_of_the_recording(trial)?;
        Ok(self.outcomes.iter().flat_map(|outcome| numbers_in(&judged, outcome)).collect())
    }

    /// The part of `pins` that is needed beside `kept`. It is known that some of it is, and that all of it will do.
    fn fewest(&mut self, kept: &[Tick], pins: &[Tick]) -> Result<Vec<Tick>> {
        if pins.len() == 1 || self.is_over() {
            return Ok(pins.into());
        }
        // A runtime reads its clocks as it starts, and the program's own seed comes later.
        let (early, late) = pins.split_at(pins.len() / 2);
        for half in [late, early] {
            if self.restores(&[kept, half].concat())? {
                return self.fewest(kept, half);
            }
        }
        let of_late = self.fewest(&[kept, early].concat(), late)?;
        Ok([self.fewest(&[kept, &of_late].concat(), early)?, of_late].concat())
    }

    /// It is slowed too, so that a real duration cannot be as recorded by luck.
    fn run_shifted(&mut self, pins: &[Tick]) -> Result<Rc<Trial>> {
        self.run(
            &Vec::from_iter(pins.iter().map(|pin| Tick { nanos: pin.nanos.saturating_add(SHIFT), ..*pin })),
            self.reruns.slowing(),
        )
    }

    /// Where a seed is also the start of a timer, the clock runs on from it. `None` if the durations cannot stay real.
    fn keep_durations(&mut self, pins: Vec<Tick>) -> Result<Option<Vec<Tick>>> {
        for start in [None].into_iter().chain((0..pins.len().min(MOST_STARTS)).map(Some)) {
            let role = |index| if Some(index) == start { TickRole::Start } else { TickRole::Seed };
            let pins = Vec::from_iter(pins.iter().enumerate().map(|(index, pin)| Tick { role: role(index), ..*pin }));
            let trial = self.run_shifted(&pins)?;
            let numbers = self.numbers(&trial)?;
            // The time between two readings stays when both are shifted.
            let is_unmoved = |(reading, number): &(&Reading, _)| {
                *number == reading.recorded && (reading.has_moved || is_between(reading, &pins))
            };
            if pins.len() > 1 && (numbers.iter().any(is_unmoved) || self.agreements(&trial)?.contains(&true)) {
                break;
            } else if numbers.iter().all(|(reading, number)| reading.is_chance || is_plausible(reading, *number)) {
                return Ok(Some(pins));
            }
        }
        Ok(None)
    }
}
