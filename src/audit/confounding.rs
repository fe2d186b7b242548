//! Subjects that are set against each other although more differs between them than the subject.

use std::collections::{BTreeMap, BTreeSet};

use super::case::Contest;
use super::{Case, Finding, Rule};
use crate::formula::nature::mentions;
use crate::formula::steps::Key;
use crate::judge::figures::gauge::UNSEEN_DRIFT;
use crate::model::fact;
use crate::model::{Sample, SampleKind};
use crate::stats;
use crate::text::{percent, some_of};

/// No more distinct sets of conditions than this are compared with each other.
pub const MOST_SETS: usize = 200;

/// A label with such a name says what a subject is, and not under which conditions it ran.
const OF_THE_SUBJECT: &[&str] = &[
    "version",
    "release",
    "commit",
    "revision",
    "language",
    "lang",
    "algorithm",
    "implementation",
    "command",
    "family",
    "type",
    "kind",
    "category",
    "class",
    "group",
    "author",
    "vendor",
    "license",
];
/// In a table, a column of numbers with such a name is a condition, though it is read as a quantity.
const CONDITIONS: &[&str] =
    &["threads", "cores", "cpus", "gpus", "nodes", "workers", "procs", "batch_size", "input_size"];

/// By subject: the data files that its command names whatever the instance.
pub type FixedInputs = BTreeMap<u32, BTreeSet<String>>;

pub fn confounded(case: &Case, inputs: &FixedInputs) -> Option<Finding> {
    let mut contests: Vec<_> = case.study.figures().flat_map(|figure| case.contests(figure.formula.keys())).collect();
    if case.study.figures().next().is_none() {
        contests.extend(case.contests(case.focus.iter().copied()));
    }
    let (mut evidence, mut faulty) = (Vec::new(), BTreeSet::new());
    for (quantity, contest) in contests {
        let mut found = conditions(case, &contest, inputs);
        if case.table().natures[quantity].is_performance() {
            found.extend(machines(case, &contest).into_iter().chain(blocks(case, &contest, quantity)));
        }
        for fault in found {
            faulty.extend(contest.values().flatten().copied());
            if !evidence.contains(&fault) {
                evidence.push(fault);
            }
        }
    }
    let resting = case.resting_on(|key| faulty.contains(&key));
    Rule::Confounded
        .finding(evidence, format!("the difference in {resting} may come from that, and not from the subjects"))
}

/// Two subjects that share none of what `of` gives for them, described. An empty set goes with any other.
fn apart(case: &Case, contest: &Contest, what: &str, of: impl Fn(u32, &[Key]) -> BTreeSet<String>) -> Option<String> {
    let mut sets: Vec<(BTreeSet<String>, u32)> = Vec::new();
    for (subject, keys) in contest {
        let own = of(*subject, keys);
        if let Some((other, rival)) = sets.iter().find(|(other, _)| !own.is_empty() && other.is_disjoint(&own)) {
            let [one, other] = [(rival, other), (subject, &own)].map(|(subject, set)| {
                format!("`{}` has {}", case.subject_name(*subject), some_of(&Vec::from_iter(set), 3))
            });
            return Some(format!("the subjects differ in {what}: {one}, but {other}"));
        }
        if !own.is_empty() && sets.len() < MOST_SETS && sets.iter().all(|(other, _)| *other != own) {
            sets.push((own, *subject));
        }
    }
    None
}

fn conditions(case: &Case, contest: &Contest, inputs: &FixedInputs) -> Vec<String> {
    let cell = |key: &Key| &case.evaluation.cells[key.cell];
    let instances = apart(case, contest, "their inputs", |subject, keys| {
        let names = keys.iter().filter_map(|key| cell(key).instance).map(|it| format!("`{}`", case.instance_name(it)));
        match BTreeSet::from_iter(names) {
            names if names.is_empty() => inputs.get(&subject).cloned().unwrap_or_default(),
            names => names,
        }
    });
    let factors = case.evaluation.factors.iter().filter(|it| !(it.is_label && mentions(&it.name, OF_THE_SUBJECT)));
    let levels = factors.filter_map(|factor| {
        apart(case, contest, &format!("the factor `{}`", factor.name), |_, keys| {
            keys.iter().filter_map(|key| cell(key).levels.get(&factor.name)).cloned().collect()
        })
    });
    let columns = case.evaluation.quantities.iter().enumerate();
    let columns = columns.filter(|(_, it)| case.is_table() && CONDITIONS.contains(&it.name.as_str()));
    let settings = columns.filter_map(|(quantity, column)| {
        apart(case, contest, &format!("`{}`", column.name), |_, keys| {
            let values = keys.iter().flat_map(|key| &case.table().column(Key { quantity, ..*key }).values);
            values.map(f64::to_string).collect()
        })
    });
    instances.into_iter().chain(levels).chain(settings).collect()
}

fn trials<'a>(case: &'a Case, keys: &'a [Key]) -> impl Iterator<Item = &'a Sample> {
    keys.iter().flat_map(|key| case.table().trials[key.cell].iter().copied())
}

/// Two nodes with the same hardware are one kind of machine.
fn machines(case: &Case, contest: &Contest) -> Option<String> {
    apart(case, contest, "the machine that ran most of their trials", |_, keys| {
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for sample in trials(case, keys) {
            let kind = sample.machine.map_or("the recording machine".into(), |machine| {
                let hardware = &case.evaluation.machines[machine as usize];
                let facts = [fact::CPU_MODEL, "gpu"].into_iter().filter_map(|name| hardware.get(name).cloned());
                facts
                    .chain(hardware.get(fact::CPU_COUNT).map(|cpus| format!("{cpus} CPUs")))
                    .collect::<Vec<_>>()
                    .join(", ")
            });
            *counts.entry(kind).or_default() += 1;
        }
        let total: usize = counts.values().sum();
        counts.into_iter().filter(|(_, count)| 3 * count >= 2 * total).map(|(kind, _)| kind).collect()
    })
}

/// Subjects that ran one after the other, or in separate sittings, and are so close that drift could order them.
fn blocks(case: &Case, contest: &Contest, quantity: usize) -> Option<String> {
    if !case.is_in_run_order(quantity) {
        return None;
    }
    let cells: BTreeSet<usize> = contest.values().flatten().map(|key| key.cell).collect();
    let is_trial = |sample: &&Sample| sample.kind == SampleKind::Trial && cells.contains(&(sample.cell as usize));
    let order: Vec<u32> =
        case.samples.iter().filter(is_trial).map(|it| case.evaluation.cells[it.cell as usize].subject).collect();
    let runs: Vec<&[u32]> = order.chunk_by(|one, other| one == other).collect();
    if runs.len() > contest.len() || runs.iter().any(|run| run.len() < stats::SHORTEST_SERIES) {
        return None;
    }
    let level = |subject: &u32| {
        let logs = contest[subject].iter().map(|key| stats::mean(&case.table().column(*key).values).ln());
        stats::mean(&logs.collect::<Vec<_>>())
    };
    let mut levels: Vec<(f64, u32)> = contest.keys().map(|subject| (level(subject), *subject)).collect();
    levels.sort_by(|one, other| one.0.total_cmp(&other.0));
    levels.windows(2).find_map(|pair| {
        let (gap, [one, other]) =
            ((pair[1].0 - pair[0].0).exp_m1(), [0, 1].map(|side| case.subject_name(pair[side].1)));
        (gap < UNSEEN_DRIFT).then(|| {
            let gap = percent(gap);
            format!(
                "`{one}` and `{other}` ran in separate blocks and differ by {gap}, which a machine's drift can cause"
            )
        })
    })
}

impl Case<'_> {
    /// The rows of a table may have been sorted in any way.
    fn is_in_run_order(&self, quantity: usize) -> bool {
        match &self.evaluation.quantities[quantity].source {
            crate::model::Source::Harness { format, .. } => format == "hyperfine",
            _ => true,
        }
    }
}
