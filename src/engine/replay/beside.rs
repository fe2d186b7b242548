//! Runs the recorded world beside a changed one, to learn what the change itself does to the outputs.

use super::reruns::Reruns;
use super::{Replay, trials};
use crate::error::Result;
use crate::judge::outputs::{Round, judge_rounds};
use crate::model::notice::Notice;
use crate::model::{Outcome, SampleKind, Verdict};
use crate::session::stage::Stage;
use crate::session::{Assessment, Draws, Local, Purpose, RunLog, RunSpec, Session, Slot, edited, unedited};
use crate::stats::{LOOKS, next_look};

/// A cell whose first runs are judged.
pub struct Cell<'a> {
    pub reruns: Reruns<'a>,
    pub outcomes: Vec<Outcome>,
}

/// The recorded world, set up when it is first needed.
pub struct Beside<'a> {
    replay: &'a Replay<'a>,
    stage: Option<Stage>,
    pub runs: usize,
}

impl<'a> Beside<'a> {
    pub fn new(replay: &'a Replay<'a>) -> Self {
        Self { replay, stage: None, runs: 0 }
    }

    fn session(&mut self) -> Result<Session<'_, Local<'_>>> {
        let Replay { workspace, meter, setting, stage, .. } = self.replay;
        let control = match &mut self.stage {
            Some(control) => control,
            unset => unset.insert(trials::recorded_stage(self.replay)?),
        };
        Ok(Session::of_pair(workspace, meter, setting.recorded, Some(control), stage.variant()))
    }

    /// Judges the numbers that vary in paired rounds. A difference that is known already needs none.
    pub fn judge_what_varies(&mut self, cells: &mut [Cell]) -> Option<Notice> {
        let all = || cells.iter().flat_map(|cell| &cell.outcomes);
        let has_diverged = all().any(|outcome| outcome.verdict == Verdict::Diverged);
        let is_open = |outcome: &Outcome| match outcome.verdict {
            _ if outcome.is_by_chance => true,
            Verdict::Consistent => !has_diverged,
            // Among measurements a line may come and go, as a row of a histogram does.
            Verdict::Diverged => outcome.lines.is_none() && outcome.measurements > 0,
            _ => false,
        };
        let is_worth_it = has_diverged || all().any(|outcome| !outcome.readings.is_empty());
        if !is_worth_it || !all().any(is_open) || !cells.iter().all(|cell| cell.reruns.may_repeat()) {
            return None;
        }
        self.run_rounds(cells).err().map(Notice::NotPaired)
    }

    fn run_rounds(&mut self, cells: &mut [Cell]) -> Result<()> {
        let Replay { options, meter, .. } = self.replay;
        let (first_look, alpha) = (options.trials.unwrap_or(LOOKS[0]), 1.0 - meter.evaluation.requirements.confidence);
        let mut session = self.session()?;
        session.schedule.budget = options.budget.or(session.schedule.budget);
        session.schedule.is_calibrated = false;
        session.schedule.keeps_outputs = Box::new(|_| true);
        let (mut rounds, mut judged_rounds) = (vec![Vec::<Round>::new(); cells.len()], 0);
        let judged = session.settle(|log| {
            if log.rounds < first_look && !log.rounds_have_ended {
                return Ok(Assessment::WantsRounds(first_look));
            }
            let (mut judged, mut is_open) = (Vec::new(), false);
            for (cell, rounds) in cells.iter().zip(&mut rounds) {
                for round in judged_rounds..log.rounds {
                    rounds.extend(cell.judge_round(log, round)?);
                }
                let mut outcomes = cell.outcomes.clone();
                is_open |= judge_rounds(&mut outcomes, rounds, alpha / cells.len() as f64);
                judged.push(outcomes);
            }
            judged_rounds = log.rounds;
            let next = next_look(log.rounds).filter(|_| is_open && !log.rounds_have_ended);
            Ok(next.map_or(Assessment::Settled(judged), Assessment::WantsFurtherRounds))
        })?;
        let runs = session.log.samples.len();
        drop(session);
        self.runs += runs;
        cells.iter_mut().zip(judged).for_each(|(cell, outcomes)| cell.outcomes = outcomes);
        Ok(())
    }

    /// Whether the recorded world, run here, gives the recorded value somewhere that the changed one has diverged.
    /// Then the change is what parts them, and not something that both lack.
    pub fn blames_the_change(&mut self, cells: &[Cell]) -> Result<bool> {
        for Cell { reruns, outcomes } in cells {
            let mut diverged = outcomes.iter().filter(|it| it.verdict == Verdict::Diverged).peekable();
            if outcomes.iter().any(|it| it.paired.is_some()) {
                return Ok(true);
            } else if diverged.peek().is_none() {
                continue;
            }
            let slot = Slot { kind: SampleKind::Control, ..reruns.slot };
            let draws = reruns.first_trial().held().cloned().map_or(Draws::Fresh, Draws::Held);
            let spec = RunSpec {
                draws,
                purpose: Purpose::Fresh,
                is_timed: false,
                keeps_outputs: true,
                ..RunSpec::of_round(slot)
            };
            let control = self.session()?.run(spec)?;
            self.runs += 1;
            let here = reruns.judge_in_place_of_the_recording(&control)?;
            if diverged.any(|own| here.iter().any(|control| differs_as_recorded(control, own))) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Both are judged against the replay. A measurement comes out a little otherwise each time.
fn differs_as_recorded(control: &Outcome, recorded: &Outcome) -> bool {
    let Some((here, then)) = control.first_change.as_ref().zip(recorded.first_change.as_ref()) else { return false };
    let is_near = here.numbers.zip(then.numbers).is_some_and(|((control, own), (recorded, replayed))| {
        own == replayed && 2.0 * (control - recorded).abs() < (replayed - recorded).abs()
    });
    control.replayed_as == recorded.replayed_as && (here.values == then.values || is_near)
}

impl Cell<'_> {
    /// `None` if one of the round's runs did not come to its own end.
    fn judge_round(&self, log: &RunLog, round: u32) -> Result<Option<Round>> {
        let slot = Slot { round, ..self.reruns.slot };
        let finished = |world| log.runs(&world, slot).first().filter(|trial| trial.observation.failure.is_none());
        let Some((control, edited)) = finished(unedited()).zip(finished(edited())) else { return Ok(None) };
        let judge = |trial| self.reruns.judge_in_place_of_the_recording(trial);
        Ok(Some([judge(control)?, judge(edited)?]))
    }
}
