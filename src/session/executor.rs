//! Where rounds run is one choice, and how many of them run is another.

use std::borrow::Cow;

use super::{Rounds, Slot};
use crate::error::Result;
use crate::formula;
use crate::model::{Evaluation, Sample};

/// Runs rounds of trials: on this machine, or on a cluster.
pub trait Executor {
    /// Says whether it got as far as `rounds`. The budget or the user may stop it sooner.
    fn run_until(&mut self, rounds: u32) -> Result<bool>;
    /// How many rounds are complete.
    fn done(&self) -> u32;
    /// Those of the complete rounds.
    fn samples(&self) -> Cow<'_, [Sample]>;

    /// As many rounds as the evaluation asks for, or as it takes to settle it.
    fn run_all(&mut self, evaluation: &Evaluation) -> Result<()> {
        loop {
            let wanted = match evaluation.requirements.trials {
                Some(trials) => (self.done() < trials).then_some(trials),
                None => formula::next_auto_look(evaluation, &self.samples())?,
            };
            match wanted {
                Some(wanted) if self.run_until(wanted)? => {}
                _ => return Ok(()),
            }
        }
    }
}

pub struct Local<'a, 'r, F> {
    pub rounds: &'a mut Rounds<'r>,
    /// As `Rounds::run_until` takes it.
    pub trial: F,
}

impl<F: FnMut(Slot, &mut Vec<Sample>) -> Result<()>> Executor for Local<'_, '_, F> {
    fn run_until(&mut self, rounds: u32) -> Result<bool> {
        self.rounds.run_until(rounds, &mut self.trial)
    }

    fn done(&self) -> u32 {
        self.rounds.done
    }

    fn samples(&self) -> Cow<'_, [Sample]> {
        Cow::Borrowed(&self.rounds.samples)
    }
}
