//! The machines that an evaluation's trials ran on.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::{Evaluation, FailureCause, Hardware, KIND, NODE, Sample};

#[derive(Clone, Debug, Serialize)]
pub struct Machine {
    pub node: Option<String>,
    /// Machines with the same one are alike.
    pub kind: Option<String>,
    pub hardware: Hardware,
    pub trials: usize,
}

/// In the order in which samples number them.
pub fn machines<'a>(evaluation: &Evaluation, trials: impl Iterator<Item = &'a Sample>) -> Vec<Machine> {
    let machine = |hardware: &Hardware| {
        let mut hardware = hardware.clone();
        Machine { node: hardware.remove(NODE), kind: hardware.remove(KIND), hardware, trials: 0 }
    };
    let mut machines: Vec<_> = evaluation.machines.iter().map(machine).collect();
    trials.filter_map(|sample| sample.machine).for_each(|index| machines[index as usize].trials += 1);
    machines
}

/// Says so where the trials come from machines that are not alike.
pub fn mixture<'a>(evaluation: &Evaluation, trials: impl Iterator<Item = &'a Sample>) -> Option<String> {
    let mut kinds: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    // A trial that no node ran was on no machine.
    let has_run = |sample: &&Sample| !sample.failed_by(FailureCause::Interrupted);
    let used: BTreeSet<_> = trials.filter(has_run).map(|sample| sample.machine).collect();
    for index in &used {
        let hardware = index.map(|index| &evaluation.machines[index as usize]);
        let kind = hardware.map(|hardware| hardware.get(KIND).ok_or(hardware));
        kinds.entry(kind).or_default().extend(hardware.and_then(|it| it.get(NODE)).map(String::as_str));
    }
    let named: Vec<_> =
        kinds.values().filter(|nodes| !nodes.is_empty()).map(|it| crate::text::some_of(it, 3)).collect();
    let named = if named.len() > 1 { format!(" ({})", named.join(" against ")) } else { String::new() };
    (kinds.len() > 1).then(|| format!("the figures pool trials from {} machines of unlike hardware{named}", used.len()))
}
