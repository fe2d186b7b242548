//! Whether the trials are enough for the figures, and for the order of the subjects.

use std::collections::BTreeSet;

use super::{Case, Finding, Rule};
use crate::formula::ranking::{baseline_cells, rank};
use crate::formula::reading::Reading;
use crate::formula::steps::Key;
use crate::stats::{self, Estimate, LOOKS};
use crate::text::{count, percent};

/// Below the second look, a mean that is only known within this many tolerances has too few trials too.
const VAGUEST: f64 = 5.0;

pub fn too_few_trials(case: &Case) -> Option<Finding> {
    let settled: BTreeSet<Key> = case.settled_claims().flatten().collect();
    let scant = case.focus.iter().filter_map(|key| Some((*key, scant(case, *key, settled.contains(key))?)));
    let (keys, mut evidence): (BTreeSet<Key>, Vec<String>) = scant.unzip();
    evidence.extend(open_claims(case, false));
    let resting = case.resting_on(|key| keys.is_empty() || keys.contains(&key));
    Rule::TooFewTrials.finding(evidence, format!("the spread is barely known, so another run may change {resting}"))
}

fn scant(case: &Case, key: Key, is_settled: bool) -> Option<String> {
    let table = case.table();
    let (nature, column, name) = (&table.natures[key.quantity], table.column(key), table.name(key));
    let counted = column.within.reported.and_then(|reported| reported.count).filter(|_| case.is_table());
    let trials = counted.map_or(table.trials[key.cell].len(), |count| count as usize);
    let quantity = &case.evaluation.quantities[key.quantity].name;
    let first = table.trials[key.cell].first().filter(|_| !column.values.is_empty())?;
    let repeats = first.iterations.get(quantity).filter(|all| all.iter().any(|one| *one != all[0]));
    let varies =
        nature.is_usage || !column.is_constant() || trials == 1 && (nature.is_performance() || repeats.is_some());
    // The interval is taken on the logarithms, where one stall does not make it vast.
    let logs: Vec<f64> = column.values.iter().map(|value| value.ln()).collect();
    let margin =
        Estimate::of_mean(&logs).map(|it| it.interval(case.study.alpha()).high - it.center).filter(|it| it.is_finite());
    let is_vague = margin.is_some_and(|margin| margin > VAGUEST * case.evaluation.requirements.tolerance.max(0.05));
    let needed = if is_vague && !is_settled && !nature.is_performance() { LOOKS[1] } else { LOOKS[0] };
    let known = match (margin, repeats) {
        (Some(margin), _) if margin <= case.evaluation.requirements.tolerance => String::new(),
        (Some(margin), _) => format!(", and is known only within {}", percent(margin.exp_m1())),
        (None, Some(all)) => {
            format!("; its {} iterations ran in one process, and are not independent trials", all.len())
        }
        (None, None) if first.reported.contains_key(quantity) => ": a mean that another tool reported".into(),
        (None, None) => String::new(),
    };
    (varies && trials < needed as usize).then(|| format!("{name} rests on {}{known}", count(trials, "trial")))
}

/// The claims that sound trials leave open: those that set subjects against each other, or the others.
fn open_claims(case: &Case, compares: bool) -> Vec<String> {
    let claims = case.study.claims.iter().zip(&case.evaluation.claims).zip(&case.holds);
    let open = claims.filter(|(_, holds)| holds.is_none()).filter_map(|((claim, definition), _)| {
        let reading = Reading::new(&claim.formula, case.table());
        let is_sound = reading.lost == 0 && reading.value.is_some();
        (is_sound && compares != case.contests(claim.formula.keys()).is_empty()).then(|| {
            let more = reading.more_trials(case.study.alpha_of_claims());
            let more = more.map(|more| format!("; about {} would settle it", count(more as usize, "more trial")));
            let (name, trials) = (&claim.name, count(reading.trials, "trial"));
            format!(
                "the claim `{name}` ({}) is unsettled after {trials}{}",
                definition.formula,
                more.unwrap_or_default()
            )
        })
    });
    open.collect()
}

pub fn unresolved_ranking(case: &Case) -> Option<Finding> {
    let (table, mut evidence) = (case.table(), open_claims(case, true));
    let settled: Vec<_> = case.settled_claims().map(|keys| case.contests(keys)).collect();
    let cells = baseline_cells(table);
    for (quantity, contest) in case.contests(case.focus.iter().copied()) {
        let mut rivals = cells.clone();
        rivals.retain(|subject, _| contest.contains_key(subject));
        // One trial orders nothing, which is a finding of its own.
        let mut columns = contest.values().flatten().map(|key| table.column(*key));
        let has_spread = columns.any(|column| column.values.len() > 1 || column.within.error().is_some());
        let Some(ranking) = rank(table, &rivals, quantity, case.study.alpha()).filter(|_| has_spread) else { continue };
        for pair in ranking.subjects.windows(2).filter(|pair| pair[0].tied_with.contains(&pair[1].subject)) {
            let is_of_pair = |subject: &&u32| pair.iter().any(|ranked| ranked.subject == case.subject_name(**subject));
            let is_settled =
                settled.iter().filter_map(|it| it.get(&quantity)).any(|it| it.keys().filter(is_of_pair).count() == 2);
            let mut keys = contest.keys().filter(is_of_pair).flat_map(|subject| &contest[subject]);
            let is_exact = !table.natures[quantity].is_usage && keys.all(|key| table.column(*key).is_constant());
            let is_tie = is_exact && stats::agree(pair[0].value, pair[1].value, None);
            if !(is_settled || is_tie) {
                let [one, other] =
                    [&pair[0], &pair[1]].map(|it| format!("`{}` ({})", it.subject, case.amount(quantity, it.value)));
                evidence.push(format!("the trials cannot separate {one} from {other} by {}", ranking.quantity));
            }
        }
    }
    Rule::UnresolvedRanking.finding(evidence, "the order may be chance, and another run may reverse it")
}
