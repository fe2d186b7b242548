//! All that the logs of a journal say, and which trials are still to run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Checkpoint, Condition, Journal, Note, Problem};
use crate::error::Result;
use crate::linux::host::hardware;
use crate::linux::host::node_name;
use crate::model::{Evaluation, Hardware, KIND, NODE, Sample, SampleKind, same_machine_kind, withhold_machine};

/// Trials that are compared with each other, and so share a node: one instance's in one round.
/// Where a cell stands for every instance, it is the whole round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Group {
    pub round: u32,
    instance: Option<u32>,
}

/// What one task is to run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Share {
    pub groups: Vec<Group>,
    /// The node on which these groups were begun.
    pub node: Option<String>,
    /// The kind, cell and round of each trial that it finished there.
    pub finished: Vec<(SampleKind, u32, u32)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub node: String,
    pub hardware: Hardware,
}

#[derive(Default)]
pub struct Tally {
    /// Log by log, each in run order.
    pub samples: Vec<Sample>,
    pub machines: Vec<Machine>,
    pub checkpoint: Option<Checkpoint>,
    pub is_surveyed: bool,
    pub conditions: Vec<Condition>,
    pub problem: Option<Problem>,
    /// How many trials and checkpoints were read.
    pub steps: usize,
    is_paired: bool,
    /// By cell: the instance of its group.
    instances: Vec<Option<u32>>,
    /// By that instance: how many cells it has.
    sizes: BTreeMap<Option<u32>, usize>,
    /// Places in `samples`.
    trials: BTreeMap<Group, Vec<usize>>,
}

impl Machine {
    pub fn here() -> Self {
        Self { node: node_name(), hardware: hardware::fingerprint() }
    }
}

impl Tally {
    pub fn new(evaluation: &Evaluation) -> Self {
        let cells = evaluation.cells_with_runs();
        let is_divisible = cells.iter().all(|cell| cell.instance.is_some());
        let instances: Vec<_> = cells.iter().map(|cell| cell.instance.filter(|_| is_divisible)).collect();
        let mut sizes = BTreeMap::new();
        for (instance, _) in instances.iter().zip(cells).filter(|(_, cell)| evaluation.runs(cell)) {
            *sizes.entry(*instance).or_default() += 1;
        }
        Self { instances, sizes, ..Self::default() }
    }

    /// Of the logs that `is_wanted` chooses by name.
    pub fn of(evaluation: &Evaluation, journal: &Journal, is_wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let mut tally = Self::new(evaluation);
        journal.names("log").iter().filter(|log| is_wanted(log)).try_for_each(|log| tally.read(journal, log))?;
        Ok(tally)
    }

    pub fn read(&mut self, journal: &Journal, log: &str) -> Result<()> {
        let mut machine = None;
        journal.read_log(log, |note| match note {
            Note::Machine(here) => machine = Some(self.index_of(here)),
            Note::Condition(condition) if self.conditions.contains(&condition) => {}
            Note::Condition(condition) => self.conditions.push(condition),
            Note::Paired => self.is_paired = true,
            Note::Checkpoint(later) => {
                self.checkpoint.get_or_insert_default().add(*later, self.is_surveyed);
                self.steps += 1;
            }
            Note::Surveyed => self.is_surveyed = true,
            Note::Sample(sample) => self.add(Sample { machine, ..sample }),
            Note::Problem(problem) => drop(self.problem.get_or_insert(problem)),
        })
    }

    pub fn index_of(&mut self, machine: Machine) -> u32 {
        let known = self.machines.iter().position(|known| *known == machine);
        self.machines.extend(known.is_none().then_some(machine));
        known.unwrap_or(self.machines.len() - 1) as u32
    }

    /// A group that is taken up on another node starts again, and its earlier trials count no longer.
    fn add(&mut self, mut sample: Sample) {
        if let Some(group) = self.group_of(&sample) {
            let was_whole = self.is_whole(group);
            let places = self.trials.entry(group).or_default();
            let is_rival =
                |old: &Sample| old.machine != sample.machine || (old.kind, old.cell) == (sample.kind, sample.cell);
            if was_whole && places.iter().any(|place| is_rival(&self.samples[*place])) {
                set_aside(&mut sample);
            } else {
                let rivals: Vec<_> = places.extract_if(.., |place| is_rival(&self.samples[*place])).collect();
                rivals.into_iter().for_each(|place| set_aside(&mut self.samples[place]));
                places.push(self.samples.len());
                self.steps += 1;
            }
        }
        self.samples.push(sample);
    }

    fn group_of(&self, sample: &Sample) -> Option<Group> {
        let is_trial = matches!(sample.kind, SampleKind::Trial | SampleKind::Control);
        (is_trial && (sample.cell as usize) < self.instances.len()).then(|| self.group(sample.cell, sample.round))
    }

    pub fn group(&self, cell: u32, round: u32) -> Group {
        Group { round, instance: self.instances[cell as usize] }
    }

    fn finished(&self, group: Group) -> impl Iterator<Item = &Sample> {
        self.trials.get(&group).into_iter().flatten().map(|place| &self.samples[*place])
    }

    pub fn is_whole(&self, group: Group) -> bool {
        self.finished(group).count()
            >= self.sizes.get(&group.instance).unwrap_or(&0) * (1 + usize::from(self.is_paired))
    }

    pub fn groups(&self, rounds: std::ops::Range<u32>) -> impl Iterator<Item = Group> {
        rounds.flat_map(|round| self.sizes.keys().map(move |instance| Group { round, instance: *instance }))
    }

    /// The cells of a group that have no trial.
    pub fn lacking(&self, group: Group) -> impl Iterator<Item = u32> {
        let is_lacking =
            move |cell: &u32| !self.finished(group).any(|it| (it.kind, it.cell) == (SampleKind::Trial, *cell));
        (0..self.instances.len() as u32).filter(move |cell| self.group(*cell, group.round) == group).filter(is_lacking)
    }

    /// What is left of these groups: a share for each node that has begun some, and one of the others.
    pub fn shares(&self, groups: impl IntoIterator<Item = Group>) -> Vec<Share> {
        let mut shares: BTreeMap<Option<String>, Share> = BTreeMap::new();
        for group in groups.into_iter().filter(|group| !self.is_whole(*group)) {
            let node = self.finished(group).find_map(|it| Some(self.machines[it.machine? as usize].node.clone()));
            let share = shares.entry(node.clone()).or_insert_with(|| Share { node, ..Share::default() });
            share.groups.push(group);
            share.finished.extend(self.finished(group).map(|it| (it.kind, it.cell, it.round)));
        }
        shares.into_values().rev().collect()
    }

    /// The samples that a run on this machine can build on.
    pub fn usable_on(&self, machine: Option<u32>) -> Vec<Sample> {
        let mut samples = self.samples.clone();
        for sample in samples.iter_mut().filter(|sample| sample.machine != machine) {
            if self.group_of(sample).is_some_and(|group| !self.is_whole(group)) {
                set_aside(sample);
            }
        }
        samples
    }

    /// As a bundle holds them. Machines of one kind have the same number for it, which a withheld one keeps.
    pub fn fingerprints(&self, is_withheld: bool) -> Vec<Hardware> {
        let mut kinds: Vec<&Hardware> = Vec::new();
        let mut fingerprints = Vec::new();
        for (Machine { node, hardware }, number) in self.machines.iter().zip(1..) {
            let known = kinds.iter().position(|kind| *kind == hardware || same_machine_kind(kind, hardware));
            kinds.extend(known.is_none().then_some(hardware));
            let mut shown = hardware.clone();
            if is_withheld {
                withhold_machine(&mut shown);
            }
            shown.insert(NODE.into(), if is_withheld { format!("node {number}") } else { node.clone() });
            shown.insert(KIND.into(), known.map_or(kinds.len(), |kind| kind + 1).to_string());
            fingerprints.push(shown);
        }
        fingerprints
    }
}

fn set_aside(sample: &mut Sample) {
    sample.kind = SampleKind::WarmUp;
    sample.notes.push("it does not count: the trials that it is compared with ran in another task".into());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cell, CommandLine, Subject};

    fn tally(trials: &[(u32, &str)]) -> Tally {
        let cells = (0..4).map(|cell| Cell { subject: cell % 2, instance: Some(cell / 2), ..Cell::default() });
        let subjects = vec![Subject { run: Some(CommandLine::Shell("true".into())), ..Subject::default() }; 2];
        let mut tally = Tally::new(&Evaluation { subjects, cells: cells.collect(), ..Evaluation::default() });
        for (cell, node) in trials {
            let machine = Some(tally.index_of(Machine { node: node.to_string(), hardware: Hardware::new() }));
            tally.add(Sample { cell: *cell, machine, ..Sample::default() });
        }
        tally
    }

    fn counting(tally: &Tally) -> Vec<bool> {
        tally.samples.iter().map(|sample| sample.kind == SampleKind::Trial).collect()
    }

    #[test]
    fn a_begun_group_goes_back_to_its_node_and_an_untouched_one_anywhere() {
        let tally = tally(&[(1, "n2")]);
        let shares = tally.shares(tally.groups(0..1));
        let seen: Vec<_> = shares.iter().map(|it| (it.node.as_deref(), it.groups.len(), it.finished.len())).collect();
        assert_eq!(seen, [(Some("n2"), 1, 1), (None, 1, 0)]);
    }

    #[test]
    fn subjects_that_are_compared_never_count_from_two_nodes() {
        assert_eq!(counting(&tally(&[(0, "n1"), (2, "n1"), (1, "n2"), (0, "n2")])), [false, true, true, true]);
        assert_eq!(counting(&tally(&[(0, "n1"), (1, "n1"), (1, "n2")])), [true, true, false]);
    }
}
