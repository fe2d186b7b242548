//! Finds single rounds whose number changed, where the recorded world gives each round's number again.

use crate::formula::table::Table;
use crate::model::{Evaluation, Sample, SampleKind};
use crate::stats;

pub struct ChangedRound {
    /// The name of the quantity's outcome.
    pub outcome: String,
    pub quantity: String,
    pub cell: u32,
    pub round: u32,
}

/// The first such round of each quantity and cell. Timings are left out, and so is what has a tolerance of its own.
/// The samples must be sound.
pub fn changed_rounds(evaluation: &Evaluation, recorded: &[Sample], replayed: &[Sample]) -> Vec<ChangedRound> {
    let recorded = Table::new(evaluation, recorded, SampleKind::Trial);
    let [control, fresh] = [SampleKind::Control, SampleKind::Trial].map(|kind| Table::new(evaluation, replayed, kind));
    let changed = recorded.keys().filter_map(|key| {
        let nature = &recorded.natures[key.quantity];
        let is_exact = !nature.is_performance() && nature.tolerance.or(nature.absolute_tolerance).is_none();
        let [before, again, now] = [&recorded, &control, &fresh].map(|table| table.column(key));
        let repeats =
            before.pairs(again).count() >= 2 && before.pairs(again).all(|(one, other)| stats::agree(one, other, None));
        if !(is_exact && repeats) {
            return None;
        }
        let (round, _) = before.rounds.iter().zip(&before.values).find(|(round, value)| {
            now.rounds.binary_search(round).is_ok_and(|place| !stats::agree(**value, now.values[place], None))
        })?;
        let quantity = evaluation.quantities[key.quantity].name.clone();
        Some(ChangedRound { outcome: recorded.name(key), quantity, cell: key.cell as u32, round: *round })
    });
    changed.collect()
}
