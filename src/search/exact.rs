//! An outcome that is the same in every run of a world.

use super::{Age, Experiment, Gauge, Set, Stopped};

/// A coin falls as told in this many runs a side, and in those that found the cause, less than once in a thousand.
const FIRST_PROOF: usize = 3;

pub struct Exact<E> {
    run: E,
    /// Once the outcome is known to hold still, one fresh run a side is proof.
    rounds: usize,
}

impl<E: Experiment> Exact<E> {
    pub fn new(run: E) -> Self {
        Self { run, rounds: FIRST_PROOF }
    }

    fn class(&mut self, world: &Set, age: Age) -> Result<Option<usize>, Stopped> {
        Ok((self.run)(world, age)?.map(|seen| seen.class))
    }
}

impl<E: Experiment> Gauge for Exact<E> {
    const IS_EXACT: bool = true;

    fn works(&mut self, world: &Set) -> Result<bool, Stopped> {
        Ok(self.class(world, Age::Any)?.is_some())
    }

    fn differs(&mut self, from: &Set, to: &Set) -> Result<bool, Stopped> {
        Ok(self.class(from, Age::Any)?.zip(self.class(to, Age::Any)?).is_some_and(|(from, to)| from != to))
    }

    fn leaves(&mut self, from: &Set, _: &Set, world: &Set) -> Result<bool, Stopped> {
        self.differs(from, world)
    }

    fn proves(&mut self, from: &Set, to: &Set) -> Result<bool, Stopped> {
        for world in [to, from].repeat(self.rounds) {
            if self.class(world, Age::Any)? != self.class(world, Age::Fresh)? {
                return Ok(false);
            }
        }
        self.rounds = 1;
        self.differs(from, to)
    }

    fn number(&mut self, world: &Set) -> Result<Option<f64>, Stopped> {
        Ok((self.run)(world, Age::Any)?.and_then(|seen| seen.number))
    }
}
