//! Drift, warm-up and two modes, where they are large enough to matter and are not the machine's doing.

use std::collections::{BTreeMap, BTreeSet};

use super::{Case, Finding, Rule};
use crate::formula::steps::Key;
use crate::judge::figures::gauge::UNSEEN_DRIFT;
use crate::model::{Direction, SampleKind, Source};
use crate::stats::{self, Pattern, Shape};
use crate::text::{count, percent};

/// The chance of a false alarm, shared among all cells and tests.
const ALPHA: f64 = 0.01;
/// What the scheduler of a busy machine adds to a run, however short.
const SCHEDULER_SECONDS: f64 = 0.02;
/// How much longer the same work can take on a core that it shares.
const SHARED_CORE: f64 = 2.0;
/// The least standard deviation of the steps in sorted rows, over their mean.
const SORTED_SCATTER: f64 = 0.7;

/// The trials of a cell, or the iterations within one where the trials are too few.
struct Series<'a> {
    key: Key,
    values: Vec<f64>,
    /// On a scale where a difference is a relative change, and higher is worse.
    scaled: Vec<f64>,
    /// Empty for iterations.
    rounds: &'a [u32],
}

pub fn unstable(case: &Case) -> Option<Finding> {
    let all: Vec<Series> = case.focus.iter().filter_map(|key| Series::of(case, *key)).collect();
    let is_sorted = case.is_table() && are_sorted(&all);
    let mut stalls: BTreeMap<usize, f64> = BTreeMap::new();
    for series in &all {
        let worst = stalls.entry(series.key.quantity).or_default();
        *worst = worst.max(stats::worst_stall(&series.scaled));
    }
    let (mut evidence, mut faulty, mut largest) = (Vec::new(), BTreeSet::new(), 0.0f64);
    for series in &all {
        let matters = |pattern: &Pattern| {
            // One slow trial is a stall that happened to come first, unless it dwarfs those of every cell.
            let is_stall = pattern.high.len() == 1 && pattern.size < 2.0 * stalls[&series.key.quantity];
            let is_by_sorting = is_sorted && pattern.shape == Shape::Drift;
            !is_stall
                && !is_by_sorting
                && !series.is_one_step(case, pattern)
                && series.is_beyond_the_machine(case, pattern)
        };
        if let Some(pattern) = stats::patterns(&series.scaled, ALPHA / (2 * all.len()) as f64).into_iter().find(matters)
        {
            evidence.push(series.describe(case, &pattern));
            faulty.insert(series.key);
            let [low, high] = [&pattern.low, &pattern.high].map(|places| series.level(places));
            largest = largest.max((high - low).abs() / low.abs().max(high.abs()));
        }
    }
    let resting = case.resting_on(|key| faulty.contains(&key));
    let effect = format!(
        "the mean is no one true value: it mixes levels of which one is {} below the other, so {resting} would change with their number",
        percent(largest)
    );
    Rule::Unstable.finding(evidence, effect)
}

/// Whether the rows of a table were sorted by a result. A drift that outruns its noise moves in even steps or ratios; the gaps
/// between sorted draws are about as scattered as they are wide.
fn are_sorted(all: &[Series]) -> bool {
    let of_steps = |values: &[f64]| {
        let steps: Vec<f64> = values.windows(2).map(|pair| pair[1] - pair[0]).collect();
        let (usual, is_monotone) =
            (stats::mean(&steps), steps.iter().all(|it| *it >= 0.0) || steps.iter().all(|it| *it <= 0.0));
        let squares: Vec<f64> = steps.iter().map(|step| (step / usual - 1.0).powi(2)).collect();
        is_monotone.then(|| stats::mean(&squares).sqrt())
    };
    let scatter = |series: &Series| Some(of_steps(&series.values)?.min(of_steps(&series.scaled)?));
    let mut by_quantity: BTreeMap<usize, Vec<Option<f64>>> = BTreeMap::new();
    all.iter().for_each(|series| by_quantity.entry(series.key.quantity).or_default().push(scatter(series)));
    let mut sorted = by_quantity.into_values().filter_map(|all| all.into_iter().collect::<Option<Vec<f64>>>());
    sorted.any(|scatters| scatters.len() > 1 && stats::mean(&scatters) > SORTED_SCATTER)
}

impl<'a> Series<'a> {
    fn of(case: &'a Case, key: Key) -> Option<Self> {
        let (column, nature) = (case.table().column(key), &case.table().natures[key.quantity]);
        let (values, rounds) = if column.values.len() >= stats::SHORTEST_SERIES {
            (column.values.clone(), &column.rounds[..])
        } else {
            let first = case.table().trials[key.cell].first()?;
            let iterations = first.iterations.get(&case.evaluation.quantities[key.quantity].name)?;
            (iterations.iter().filter_map(|stored| nature.convert(*stored)).collect(), &[][..])
        };
        let is_pass_or_fail = values.iter().all(|value| [0.0, 1.0].contains(value));
        if is_pass_or_fail || values.len() < stats::SHORTEST_SERIES || values.iter().all(|value| *value == values[0]) {
            return None;
        }
        let sign = if nature.better == Some(Direction::Higher) { -1.0 } else { 1.0 };
        let (is_positive, size) =
            (values.iter().all(|value| *value > 0.0), values.iter().fold(0.0, |most, it| it.abs().max(most)));
        // The scheduler's few milliseconds would scatter a short time so widely that its modes merge.
        let is_clocked = matches!(case.evaluation.quantities[key.quantity].source, Source::Time | Source::CpuTime);
        let floor = if is_clocked { SCHEDULER_SECONDS } else { 0.0 };
        let scale = |value: &f64| sign * if is_positive { (value + floor).ln() } else { value / size };
        let scaled = values.iter().map(scale).collect();
        Some(Self { key, values, scaled, rounds })
    }

    fn level(&self, places: &[usize]) -> f64 {
        stats::median(places.iter().map(|place| self.values[*place]))
    }

    /// A count or a coarse clock gives a few values and none between them, so that neighbours look like two levels.
    fn is_one_step(&self, case: &Case, pattern: &Pattern) -> bool {
        let unit = case.table().natures[self.key.quantity].convert(1.0).unwrap_or(1.0);
        let is_on_grid = |step: &f64| self.values.iter().all(|it| (it / step - (it / step).round()).abs() < 1e-6);
        // Whoever prints 0.1 may have meant 0.10.
        let printed = [1.0, 0.01, 0.001].map(|step| step * unit).into_iter().find(is_on_grid).unwrap_or(0.0);
        let mut sorted = self.values.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.dedup();
        let gaps = || sorted.windows(2).map(|pair| pair[1] - pair[0]);
        match pattern.shape {
            Shape::TwoModes if sorted.len() > 2 => {
                let narrowest = gaps().fold(f64::INFINITY, f64::min);
                let has_ties = 2 * sorted.len() <= self.values.len();
                has_ties && gaps().all(|gap| gap < 2.5 * narrowest)
            }
            _ => (self.level(&pattern.high) - self.level(&pattern.low)).abs() < 1.5 * printed,
        }
    }

    fn is_beyond_the_machine(&self, case: &Case, pattern: &Pattern) -> bool {
        let nature = &case.table().natures[self.key.quantity];
        let tolerance = nature.tolerance.unwrap_or(case.evaluation.requirements.tolerance);
        let change = (self.level(&pattern.high) - self.level(&pattern.low)).abs();
        // A warm-up moves the mean only by its share of the trials.
        let share = pattern.high.len() as f64 / self.values.len() as f64;
        let moves_mean = pattern.size.exp_m1() * if pattern.shape == Shape::WarmUp { 2.0 * share } else { 0.5 };
        if moves_mean <= tolerance || nature.absolute_tolerance.is_some_and(|tolerance| change <= tolerance) {
            return false;
        }
        // A busy machine jumps and stalls, but seldom slides evenly.
        let doubt = match pattern.shape {
            Shape::Drift => 0.5,
            Shape::WarmUp if pattern.high.len() == 1 => 2.0,
            _ => 1.0,
        };
        let calibration = if nature.slowdown == 0 { 0.0 } else { self.kernel_change(case, pattern) };
        if nature.is_performance() && pattern.size - calibration <= (doubt * UNSEEN_DRIFT).ln_1p() {
            return false;
        }
        let [idle, busy] = [&pattern.low, &pattern.high].map(|places| self.cpu_time(case, places));
        let works_more = busy - idle > doubt * (SCHEDULER_SECONDS + (SHARED_CORE - 1.0) * idle);
        match case.evaluation.quantities[self.key.quantity].source {
            // Waiting for a core takes longer the more of it a run needs.
            Source::Time => works_more || change > doubt * (SCHEDULER_SECONDS + 2.0 * SHARED_CORE * busy.max(0.0)),
            Source::CpuTime => works_more,
            _ => change > 4.0 * nature.resolution,
        }
    }

    fn rounds_at(&self, places: &[usize]) -> BTreeSet<u32> {
        places.iter().filter_map(|place| self.rounds.get(*place).copied()).collect()
    }

    /// NaN where it was not measured.
    fn cpu_time(&self, case: &Case, places: &[usize]) -> f64 {
        let quantity = case.evaluation.quantities.iter().find(|quantity| quantity.source == Source::CpuTime);
        let (rounds, trials) = (self.rounds_at(places), &case.table().trials[self.key.cell]);
        let trials = trials.iter().filter(|sample| rounds.contains(&sample.round));
        stats::median(trials.filter_map(|sample| sample.values.get(&quantity?.name).copied()))
    }

    /// How much slower the calibration kernels were in the high rounds than in the low ones, as a logarithm.
    fn kernel_change(&self, case: &Case, pattern: &Pattern) -> f64 {
        let level = |kernel: &str, places: &[usize]| {
            let rounds = self.rounds_at(places);
            let samples =
                case.samples.iter().filter(|it| it.kind == SampleKind::Calibration && rounds.contains(&it.round));
            stats::median(samples.filter_map(|sample| sample.values.get(kernel).copied()))
        };
        let changes =
            case.table().calibration.keys().map(|it| (level(it, &pattern.high) / level(it, &pattern.low)).ln());
        changes.fold(0.0, f64::max)
    }

    fn describe(&self, case: &Case, Pattern { shape, low, high, .. }: &Pattern) -> String {
        let (name, noun) = (case.table().name(self.key), if self.rounds.is_empty() { "iteration" } else { "trial" });
        let (early, late) = if low[0] < high[0] { (low, high) } else { (high, low) };
        let [first, last] = [early, late].map(|places| case.amount(self.key.quantity, self.level(places)));
        let [leading, other, all] = [early.len(), late.len(), self.values.len()].map(|number| count(number, noun));
        let leading = if early.len() == 1 { noun.into() } else { leading };
        match shape {
            Shape::WarmUp => format!("{name} has a warm-up: {first} in the first {leading}, then {last}"),
            Shape::Drift => {
                format!("{name} has a drift: from {first} in the first third of {all} to {last} in the last")
            }
            Shape::TwoModes if early.last() < late.first() => {
                format!("{name} has two modes, one after the other: {first} in the first {leading}, then {last}")
            }
            Shape::TwoModes => format!("{name} has two modes: {first} in {leading}, and {last} in {other}"),
        }
    }
}
