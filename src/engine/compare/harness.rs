//! What is special where the figures are another harness's: each benchmark stands for itself, and little may be
//! known of the machine.

use std::collections::BTreeMap;

use serde::Serialize;

use super::subject::Subject;
use crate::judge::figures::{self, Compared, Pairing, Standing};
use crate::model::component::{Comparison, Key};
use crate::model::fact;
use crate::model::judgement::Note;
use crate::model::notice::Notice;
use crate::model::{Bundle, Evaluation, Verdict};

/// What tells one kind of machine from another, of all that harnesses write down.
const MACHINE_KIND: [&str; 4] = [fact::ARCH, fact::CPU_MODEL, fact::CPU_COUNT, fact::CPU_CACHES];

/// The geometric mean of one quantity's ratios, over the cells that both sides have and that can be compared.
#[derive(Clone, Debug, Serialize)]
pub struct Overall {
    pub quantity: String,
    pub ratio: f64,
    pub cells: usize,
}

pub fn applies(a: &Bundle, b: &Bundle) -> bool {
    let is_from_harness = |bundle: &Bundle| bundle.evaluation.as_ref().is_some_and(Evaluation::is_from_harness);
    a.world.is_none() || b.world.is_none() || is_from_harness(a) && is_from_harness(b)
}

/// A benchmark or a level on one side only is listed as that, and is no reason to doubt the others.
pub fn set_apart(own: &mut Comparison, others: &mut Comparison) {
    own.differences.extend(others.differences.extract_if(.., |it| matches!(it.key, Key::Subject(_))));
    others.differences.retain(|it| match it.key {
        Key::Instance(_) => it.a.is_some() && it.b.is_some(),
        Key::Factor(_) => false,
        _ => true,
    });
}

/// Of an import and another bundle. Machines count as alike unless they are known to differ.
pub fn pairing(a: &Bundle, b: &Bundle, subject: &Subject, notes: &mut Vec<Note>) -> Pairing {
    let fact = |name: &str| Some((a.machine()?.get(name)?, b.machine()?.get(name)?));
    let differing: Vec<&str> =
        MACHINE_KIND.into_iter().filter(|name| fact(name).is_some_and(|(a, b)| a != b)).collect();
    match differing.first() {
        Some(name) if !differing.iter().any(|name| subject.has(name)) => {
            notes.push(Notice::OtherMachines(Key::hardware(name)).into());
            Pairing::OtherHardware
        }
        _ => {
            let know_machine = fact(fact::CPU_MODEL).or(fact(fact::CPU_CACHES)).is_some();
            notes.push(Notice::ImportsSayLittle { know_machine }.into());
            Pairing::OtherSession
        }
    }
}

/// The figures of a benchmark that was set up in another way.
pub fn mark_other_work(outcomes: &mut [Compared], others: &Comparison) {
    for outcome in outcomes {
        let is_own = |key: &Key| matches!(key, Key::Instance(name) if outcome.instances.contains(name));
        if let Some(difference) = others.differences.iter().find(|it| is_own(&it.key)) {
            let note = format!("not the same work: {} differs", difference.key);
            outcome.outcome.overrule(Verdict::Incomparable, Some(note));
        }
    }
}

pub fn overall(outcomes: &[Compared]) -> Vec<Overall> {
    let mut logarithms: BTreeMap<&String, Vec<f64>> = BTreeMap::new();
    for outcome in outcomes.iter().filter(|outcome| outcome.standing() != Standing::Incomparable) {
        if let (Some(quantity), Some(ratio)) = (&outcome.quantity, outcome.ratio.filter(|ratio| *ratio > 0.0)) {
            logarithms.entry(quantity).or_default().push(ratio.ln());
        }
    }
    let overall = |(quantity, all): (&String, Vec<f64>)| Overall {
        quantity: quantity.clone(),
        ratio: crate::stats::mean(&all).exp(),
        cells: all.len(),
    };
    logarithms.into_iter().filter(|(_, all)| all.len() > 1).map(overall).collect()
}

/// What would put the verdicts on timings beyond doubt.
pub fn advice(figures: &figures::Comparison) -> Option<Note> {
    if figures.outcomes.is_empty() {
        return Some(Notice::NothingInCommon.into());
    }
    let is_open = |outcome: &Compared| outcome.is_performance && outcome.standing() != Standing::Incomparable;
    figures.outcomes.iter().any(is_open).then(|| Notice::HarnessHidesDrift.into())
}
