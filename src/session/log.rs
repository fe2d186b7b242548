//! What is asked to run, and the log of all that has run: the samples of the rounds, and the runs that are kept.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::Slot;
use super::runner::{Observation, Probe};
use crate::judge::outputs::Side;
use crate::model::chance::Chance;
use crate::model::{Sample, SampleKind, World};
use crate::search::Set;

/// The world as it was recorded.
pub fn unedited() -> Set {
    Set::new()
}

/// The second world of a session that has two.
pub fn edited() -> Set {
    Set::from([0])
}

#[derive(Clone)]
pub struct RunSpec {
    /// The numbers of the edits that make its world.
    pub world: Set,
    pub slot: Slot,
    /// Repeats get other process ids.
    pub repeat: u32,
    pub probe: Probe,
    pub draws: Draws,
    /// In place of its world's own count.
    pub cpus: Option<usize>,
    /// It starts in a later second than this instant, so that a seed of whole seconds is another.
    pub later_than: Option<i64>,
    pub purpose: Purpose,
    /// Its writes have to cost what they would outside a sandbox.
    pub is_timed: bool,
    pub keeps_outputs: bool,
    /// It is ended after this long, even if its world allows more.
    pub patience: Duration,
}

#[derive(Clone)]
pub enum Draws {
    /// Fresh, unless its world has been given a chance to hold.
    AsItsWorld,
    Fresh,
    Held(Arc<Chance>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Its sample is one of the evaluation's.
    Round,
    /// It is kept, and answers for its world whenever that is asked about.
    Reference,
    /// It is used once.
    Fresh,
}

impl RunSpec {
    /// A plain, timed run. Only a control runs in the unedited world.
    pub fn of_round(slot: Slot) -> Self {
        Self {
            world: if slot.kind == SampleKind::Control { unedited() } else { edited() },
            slot,
            repeat: 0,
            probe: Probe::Plain,
            draws: Draws::AsItsWorld,
            cpus: None,
            later_than: None,
            purpose: Purpose::Round,
            is_timed: true,
            keeps_outputs: false,
            patience: Duration::MAX,
        }
    }
}

/// One run of one cell.
pub struct Trial {
    /// No other in its session has it.
    pub id: usize,
    pub spec: RunSpec,
    pub observation: Observation,
    pub sample: Sample,
    /// Only as much of it as judging the outputs takes.
    pub world: World,
}

impl Trial {
    pub fn side(&self) -> Side<'_> {
        Side { run: &self.observation.run, world: &self.world }
    }

    /// The recorded chance, if it was served that.
    pub fn held(&self) -> Option<&Arc<Chance>> {
        if let (Draws::Held(chance), Some(_)) = (&self.spec.draws, self.observation.dealt) {
            Some(chance)
        } else {
            None
        }
    }

    pub fn is_slowed(&self) -> bool {
        self.spec.probe.is_slowed()
    }
}

#[derive(Default)]
pub struct RunLog {
    /// Of the rounds and their warm-ups, in run order.
    pub samples: Vec<Sample>,
    /// How many are complete.
    pub rounds: u32,
    /// The budget or the user has stopped them.
    pub rounds_have_ended: bool,
    /// How many runs were started outside the rounds.
    pub single_runs: usize,
    pub(super) latest: Option<Rc<Trial>>,
    kept: HashMap<(Set, u32, u32), Vec<Rc<Trial>>>,
}

impl RunLog {
    /// The runs that are kept of this world's cell and round, in run order.
    pub fn runs(&self, world: &Set, slot: Slot) -> &[Rc<Trial>] {
        self.kept.get(&(world.clone(), slot.cell, slot.round)).map_or(&[], Vec::as_slice)
    }

    /// Of each cell, the runs of this world's first round up to the first that was slowed or failed.
    pub fn first_runs(&self, world: &Set, cells: impl Iterator<Item = u32>) -> Vec<Rc<Trial>> {
        let of_cell = |cell| {
            let runs = self.runs(world, Slot::warm_up(cell)).iter().filter(|trial| trial.spec.keeps_outputs);
            runs.take_while(|trial| !trial.is_slowed() && trial.observation.failure.is_none()).cloned()
        };
        cells.flat_map(of_cell).collect()
    }

    pub(super) fn add(&mut self, trial: Trial) -> Rc<Trial> {
        let trial = Rc::new(trial);
        let RunSpec { world, slot, purpose, keeps_outputs, .. } = &trial.spec;
        if *purpose == Purpose::Round {
            self.samples.push(trial.sample.clone());
        }
        if *purpose == Purpose::Reference || *purpose == Purpose::Round && *keeps_outputs {
            self.kept.entry((world.clone(), slot.cell, slot.round)).or_default().push(trial.clone());
        }
        self.latest.insert(trial).clone()
    }
}
