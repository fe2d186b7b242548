//! Turns the trials that a reader found into an evaluation and its samples.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use super::trial::{Figure, Report, Trial, identifier};
use super::{Results, limits};
use crate::error::{Error, Result};
use crate::formula::{self, Mistake, Unit};
use crate::model::{
    Cell, Direction, Evaluation, Factor, Failure, FailureCause, Hardware, Instance, Quantity, ReportedSpread, Sample,
    Source, Subject, TableLayout,
};
use crate::stats;

pub fn assemble(Report { format, mut trials, notes, step_column }: Report, layout: &TableLayout) -> Result<Results> {
    if trials.is_empty() {
        return Err(Error::new(format!("it has the form of {format}, but holds no results")));
    }
    limits::check_values(trials.iter().flat_map(|trial| &trial.figures).map(|figure| figure.values.len()).sum())?;
    separate_conditions(&mut trials);
    let hardware = hardware(&trials);
    let mut builder = Builder { format, evaluation: Evaluation::default(), ..Builder::default() };
    let samples: Vec<Sample> = trials.into_iter().map(|trial| builder.sample(trial)).collect();
    let mut evaluation = builder.evaluation;
    evaluation.requirements.trials = samples.iter().map(|sample| sample.round + 1).max();
    evaluation.requirements.warmup = 0;
    mark_labels(&mut evaluation);
    overrule_directions(&mut evaluation.quantities, layout)?;
    formula::validate(&evaluation, &samples)?;
    Ok(Results { format, evaluation, samples, hardware, notes, step_column })
}

/// Makes a factor of whatever differs between the trials of one subject on one instance.
fn separate_conditions(trials: &mut [Trial]) {
    let mut first = HashMap::new();
    let mut varying = BTreeSet::new();
    for trial in trials.iter() {
        for (name, value) in trial.settings.iter().chain(&trial.machine) {
            if *first.entry((&trial.subject, &trial.instance, name)).or_insert(value) != value {
                varying.insert(name.clone());
            }
        }
    }
    for trial in trials {
        for name in &varying {
            let level = trial.settings.remove(name).or_else(|| trial.machine.get(name).cloned());
            trial.levels.extend(level.map(|level| (name.clone(), level)));
        }
    }
}

/// With a baseline, a factor that follows from the subject and the instance would leave most of them out of formulas.
fn mark_labels(Evaluation { factors, cells, .. }: &mut Evaluation) {
    for factor in factors.iter_mut().filter(|factor| factor.levels.len() > 1) {
        let mut first = HashMap::new();
        factor.is_label = cells.iter().all(|cell| {
            let level = cell.levels.get(&factor.name);
            *first.entry((cell.subject, cell.instance)).or_insert(level) == level
        });
    }
}

fn hardware(trials: &[Trial]) -> Hardware {
    let mut all: BTreeMap<&String, BTreeSet<&str>> = BTreeMap::new();
    for (name, value) in trials.iter().flat_map(|trial| &trial.machine) {
        all.entry(name).or_default().insert(value);
    }
    all.into_iter().map(|(name, values)| (name.clone(), Vec::from_iter(values).join(" + "))).collect()
}

fn overrule_directions(quantities: &mut [Quantity], layout: &TableLayout) -> Result<()> {
    for (names, better) in [(&layout.higher, Direction::Higher), (&layout.lower, Direction::Lower)] {
        for name in names {
            let Some(place) = quantities.iter().position(|quantity| quantity.name == identifier(name)) else {
                let mistake = Mistake::unknown(0..0, "quantity", name, quantities.iter().map(|own| own.name.as_str()));
                return Err(Error::new(mistake.message).with_hint(mistake.hint.unwrap_or_default()));
            };
            quantities[place].better = Some(better);
        }
    }
    Ok(())
}

/// The subject, the instance and the levels that are not a baseline.
type CellKey = (usize, Option<usize>, Vec<(String, String)>);

#[derive(Default)]
struct Builder {
    format: &'static str,
    evaluation: Evaluation,
    subjects: HashMap<String, usize>,
    instances: HashMap<String, usize>,
    factors: HashMap<String, usize>,
    levels: HashMap<(String, String), usize>,
    /// By name and unit.
    quantities: HashMap<(String, Option<String>), usize>,
    quantity_names: BTreeSet<String>,
    cells: HashMap<CellKey, usize>,
    /// By cell.
    rounds: HashMap<usize, u32>,
}

/// Where the item for `key` is in `items`, to which it is added at its first mention.
fn place<K: Hash + Eq, T>(
    places: &mut HashMap<K, usize>,
    items: &mut Vec<T>,
    key: K,
    new: impl FnOnce() -> T,
) -> usize {
    *places.entry(key).or_insert_with(|| {
        items.push(new());
        items.len() - 1
    })
}

impl Builder {
    fn sample(&mut self, trial: Trial) -> Sample {
        let cell = self.cell(&trial);
        let round = self.rounds.entry(cell).and_modify(|round| *round += 1).or_default();
        let mut sample = Sample {
            cell: cell as u32,
            round: *round,
            exit: trial.exit,
            failure: trial.failure.map(|detail| Failure { cause: FailureCause::Error, detail }),
            notes: trial.notes,
            ..Sample::default()
        };
        trial.figures.into_iter().for_each(|figure| self.add(&mut sample, figure));
        sample
    }

    fn cell(&mut self, trial: &Trial) -> usize {
        let Evaluation { subjects, instances, factors, cells, .. } = &mut self.evaluation;
        let subject = place(&mut self.subjects, subjects, trial.subject.clone(), || Subject {
            name: trial.subject.clone(),
            ..Subject::default()
        });
        let instance = trial.instance.as_ref().map(|name| {
            let new = || Instance { name: name.clone(), ..Instance::default() };
            let place = place(&mut self.instances, instances, name.clone(), new);
            instances[place].placeholders.extend(trial.settings.clone());
            place
        });
        let mut varied = Vec::new();
        for (name, level) in &trial.levels {
            let new = || Factor { name: name.clone(), levels: Vec::new(), is_label: false };
            let factor = place(&mut self.factors, factors, name.clone(), new);
            let key = (name.clone(), level.clone());
            if place(&mut self.levels, &mut factors[factor].levels, key.clone(), || level.clone()) > 0 {
                varied.push(key);
            }
        }
        place(&mut self.cells, cells, (subject, instance, varied), || Cell {
            subject: subject as u32,
            instance: instance.map(|place| place as u32),
            levels: trial.levels.clone(),
        })
    }

    fn add(&mut self, sample: &mut Sample, figure: Figure) {
        let unit = figure.unit.as_deref().map_or_else(Unit::one, Unit::parse);
        let name = self.quantity(&figure, unit.label());
        let mut values = sample.iterations.remove(&name).unwrap_or_else(|| Vec::from_iter(sample.values.remove(&name)));
        values.extend(figure.values.iter().map(|value| unit.convert(*value)));
        sample.values.insert(name.clone(), if values.is_empty() { f64::NAN } else { stats::mean(&values) });
        if let Some(mut curve) = figure.curve {
            curve.points.iter_mut().for_each(|[_, value]| *value = unit.convert(*value));
            sample.curves.insert(name.clone(), *curve);
        }
        if let Some(ReportedSpread { count, standard_deviation, standard_error }) = figure.reported {
            let [standard_deviation, standard_error] = [standard_deviation, standard_error]
                .map(|spread| spread.map(|own| unit.convert(own)).filter(|own| own.is_finite() && *own >= 0.0));
            sample.reported.insert(name, ReportedSpread { count, standard_deviation, standard_error });
        } else if values.len() > 1 {
            sample.iterations.insert(name, values);
        }
    }

    /// One name in two units that cannot be converted makes two quantities.
    fn quantity(&mut self, figure: &Figure, unit: Option<String>) -> String {
        let quantities = &mut self.evaluation.quantities;
        let place = place(&mut self.quantities, quantities, (figure.quantity.clone(), unit.clone()), || {
            let mut name = if figure.quantity.is_empty() { "value".into() } else { figure.quantity.clone() };
            while !self.quantity_names.insert(name.clone()) {
                name = format!("{name}_{}", identifier(unit.as_deref().unwrap_or("plain")));
            }
            let source = Source::Harness { format: self.format.into(), file: None };
            Quantity { unit, better: figure.better, ..Quantity::new(name, source) }
        });
        quantities[place].name.clone()
    }
}
