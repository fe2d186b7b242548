//! A quantity or a value, as the search sees it: one number from the runs of each cell that it uses.

use std::sync::Once;

use super::{Drawn, Explorer, slot};
use crate::error::Result;
use crate::formula;
use crate::judge::figures::UNSEEN_DRIFT;
use crate::linux::sandbox::Mode;
use crate::model::{Bundle, Evaluation, Sample, SampleKind, Source};
use crate::search::{Age, Noise, Seen, Set, Stopped};
use crate::stats::Interval;
use crate::text::change;

/// A smaller part of a figure that varies is not worth a cause: the sandbox itself can account for as much.
const FAINTEST: f64 = 0.02;
const FAINTEST_TIME: f64 = 0.002;
const TRACERS_COST: &str = "without user namespaces each call that names a file stops for the tracer, \
    so what changes the number of such calls, or of CPUs, moves a timing more than it would outside";

#[derive(Clone, Debug)]
pub struct Figure {
    pub name: String,
    /// `None` for a value.
    pub source: Option<Source>,
    /// Those that have to be run for it.
    pub cells: Vec<u32>,
    /// A time or memory figure that a harness wrote.
    is_harness_timing: bool,
    /// All that is asked is whether the results hold it: then it is 1, else 0.
    is_presence: bool,
    /// As recorded.
    pub value: f64,
    pub interval: Option<Interval>,
    /// The rounds that are run. More than the first matter only where a command holds `{trial}`.
    pub rounds: Vec<u32>,
    /// The recorded samples that stand in for the other rounds.
    pub unchanged: Vec<Sample>,
}

pub struct FigureWatch<'b, 'a> {
    pub explorer: &'b mut Explorer<'a>,
    figure: &'b Figure,
    /// Every fresh run is made at once, so that two worlds can be paired.
    varies: bool,
    classes: Vec<f64>,
    drawn: Drawn,
}

impl Figure {
    /// The author's quantities, the values, then time and memory. Those that have no number are left out.
    pub fn all_of(bundle: &Bundle, evaluation: &Evaluation) -> Result<Vec<Self>> {
        let of_run = bundle.runs.first().filter(|_| bundle.evaluation.is_none()).map(|run| {
            let usage =
                [("time", run.usage.time), ("cpu_time", run.usage.cpu_time), ("memory", run.usage.memory as f64)];
            Sample { values: usage.map(|(name, value)| (name.into(), value)).into(), ..Sample::default() }
        });
        let samples = if of_run.is_some() { of_run.as_slice() } else { &bundle.samples };
        let summary = formula::summarize(evaluation, samples)?;
        let mut figures = Vec::new();
        for measurement in summary.measurements {
            let is_named = |cell: &_| evaluation.outcome_name(&measurement.quantity, cell) == measurement.name;
            let quantity = evaluation.quantities.iter().find(|quantity| quantity.name == measurement.quantity);
            figures.extend(measurement.mean.map(|value| Self {
                source: quantity.map(|quantity| quantity.source.clone()),
                cells: match evaluation.is_matrix() {
                    true => evaluation.cells.iter().position(is_named).map(|cell| cell as u32).into_iter().collect(),
                    false => vec![0],
                },
                is_harness_timing: quantity.is_some_and(|it| it.source.is_harness() && formula::is_performance(it)),
                is_presence: false,
                name: measurement.name.clone(),
                value,
                interval: measurement.interval,
                rounds: vec![0],
                unchanged: Vec::new(),
            }));
        }
        let lost = values_lost(evaluation, samples)?;
        for (place, value) in summary.values.into_iter().enumerate() {
            let cells = (0..).zip(&lost).filter(|(_, lost)| lost[place]).map(|(cell, _)| cell).collect();
            let (name, interval) = (value.name, value.interval);
            figures.extend(value.value.map(|value| Self {
                name,
                source: None,
                cells,
                is_harness_timing: false,
                is_presence: false,
                value,
                interval,
                rounds: vec![0],
                unchanged: Vec::new(),
            }));
        }
        figures.sort_by_key(Self::is_usage);
        Ok(figures)
    }

    /// Time or memory, as evarc or a harness measured it.
    pub fn is_usage(&self) -> bool {
        self.is_harness_timing || self.source.as_ref().is_some_and(Source::is_usage)
    }

    pub fn is_from_harness(&self) -> bool {
        self.source.as_ref().is_some_and(Source::is_harness)
    }

    /// The two sides of a figure that the second lacks.
    pub fn there_and_gone(&self) -> (Self, Self) {
        let side = |value| Self { value, interval: None, is_harness_timing: false, is_presence: true, ..self.clone() };
        (side(1.0), side(0.0))
    }

    pub fn change_to(&self, other: &Self) -> String {
        if self.is_presence { "is missing".into() } else { change(self.value, other.value) }
    }

    pub fn is_constant(&self) -> bool {
        !self.is_usage() && self.interval.is_none_or(|interval| interval.low == interval.high)
    }

    /// What these samples make of it.
    pub fn number(&self, evaluation: &Evaluation, samples: &[Sample]) -> Option<f64> {
        let summary = formula::summarize(evaluation, samples).ok()?;
        match self.source {
            _ if self.is_presence => {
                Some(summary.measurements.iter().any(|it| it.name == self.name && it.mean.is_some()).into())
            }
            Some(_) => summary.measurements.into_iter().find(|it| it.name == self.name)?.mean,
            None => summary.values.into_iter().find(|it| it.name == self.name)?.value,
        }
    }

    /// `other` is its value on the other side.
    pub fn noise(&self, other: f64, seed: u64) -> Noise {
        let is_relative = self.value > 0.0 && other > 0.0;
        let floor = match &self.source {
            _ if !is_relative => FAINTEST * (other - self.value).abs(),
            Some(Source::Time | Source::CpuTime) => (FAINTEST_TIME / self.value.min(other)).ln_1p().max(FAINTEST),
            _ if self.is_usage() => FAINTEST,
            _ => FAINTEST * (other / self.value).ln().abs().max(0.1),
        };
        Noise { is_relative, floor, seed }
    }
}

/// By cell: which values cannot do without it.
fn values_lost(evaluation: &Evaluation, samples: &[Sample]) -> Result<Vec<Vec<bool>>> {
    let cells = 0..evaluation.cells.len() as u32;
    let is_good = |sample: &&Sample| sample.kind == SampleKind::Trial && sample.fault().is_none();
    let round: Vec<_> =
        cells.clone().filter_map(|cell| samples.iter().filter(is_good).find(|it| it.cell == cell)).collect();
    let lost = |cell: u32| {
        let others: Vec<_> =
            round.iter().filter(|sample| sample.cell != cell).map(|sample| (*sample).clone()).collect();
        Ok(formula::summarize(evaluation, &others)?.values.iter().map(|value| value.value.is_none()).collect())
    };
    cells.filter(|_| !evaluation.values.is_empty()).map(lost).collect()
}

impl<'b, 'a> FigureWatch<'b, 'a> {
    pub fn new(explorer: &'b mut Explorer<'a>, figure: &'b Figure, varies: bool) -> Self {
        static WARNED: Once = Once::new();
        if figure.is_usage() && explorer.workspace.is_isolated_by(Mode::Translation) {
            WARNED.call_once(|| explorer.workspace.watcher.remark(TRACERS_COST));
        }
        explorer.is_timing = varies;
        Self { explorer, figure, varies, classes: Vec::new(), drawn: Drawn::new() }
    }

    pub fn see(&mut self, world: &Set, age: Age) -> Result<Option<Seen>, Stopped> {
        let Figure { cells, rounds, unchanged, .. } = self.figure;
        let mut samples = unchanged.clone();
        for slot in rounds.iter().flat_map(|round| cells.iter().map(|cell| slot(*cell, *round))) {
            let trial = match age {
                Age::Fresh if self.varies => self.explorer.fresh(world, slot)?,
                _ => self.explorer.draw(world, slot, age, &mut self.drawn)?,
            };
            if self.explorer.has_crashed(&trial, slot)? {
                return Ok(None);
            }
            samples.push(trial.sample.clone());
        }
        let Some(number) = self.figure.number(self.explorer.evaluation(), &samples) else { return Ok(None) };
        let class = self.classes.iter().position(|known| *known == number).unwrap_or_else(|| {
            self.classes.push(number);
            self.classes.len() - 1
        });
        Ok(Some(Seen { class, number: Some(number) }))
    }

    /// Whether two runs of `world` lie well outside so many of `base`. It takes few runs, and finds only large changes.
    pub fn stands_out(&mut self, base: &Set, runs: usize, world: &Set) -> Result<bool, Stopped> {
        let mut usual = Vec::new();
        for age in [Age::Any].into_iter().chain([Age::Fresh].repeat(runs - 1)) {
            usual.extend(self.see(base, age)?.and_then(|seen| seen.number));
        }
        let [Some(low), Some(high)] = [f64::min, f64::max].map(|pick| usual.iter().copied().reduce(pick)) else {
            return Ok(false);
        };
        let range = match self.figure.is_usage() {
            true => low / (1.0 + UNSEEN_DRIFT) - FAINTEST_TIME..=high * (1.0 + UNSEEN_DRIFT) + FAINTEST_TIME,
            false => low - (high - low) / 2.0..=high + (high - low) / 2.0,
        };
        for age in [Age::Any, Age::Fresh] {
            if self.see(world, age)?.and_then(|seen| seen.number).is_none_or(|number| range.contains(&number)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether these worlds each gave one number twice.
    pub fn holds_still(&mut self, worlds: &[Set]) -> Result<bool, Stopped> {
        for world in worlds {
            if self.figure.is_usage() || self.see(world, Age::Any)? != self.see(world, Age::Fresh)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
