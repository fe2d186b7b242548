//! What a reader finds in a file, before names become indices.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::take;

use crate::model::{Curve, Direction, Exit, Hardware, ReportedSpread};
use crate::text::composed;

#[derive(Debug, Default)]
pub struct Report {
    pub format: &'static str,
    pub trials: Vec<Trial>,
    pub notes: Vec<String>,
    pub step_column: Option<String>,
}

/// One process, or one row of a table.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    pub subject: String,
    pub instance: Option<String>,
    pub levels: BTreeMap<String, String>,
    /// How the instance was run. One that differs between the trials of an instance becomes a factor.
    pub settings: BTreeMap<String, String>,
    /// What differs between the trials of an instance becomes a factor here too, so that machines are never pooled.
    pub machine: Hardware,
    pub figures: Vec<Figure>,
    pub exit: Option<Exit>,
    pub failure: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Figure {
    pub quantity: String,
    pub unit: Option<String>,
    pub better: Option<Direction>,
    /// Several are iterations of one process. A missing one is NaN.
    pub values: Vec<f64>,
    /// Present where the one value is another tool's mean.
    pub reported: Option<ReportedSpread>,
    /// Present where the one value is the last of a training log.
    pub curve: Option<Box<Curve>>,
}

impl Report {
    pub fn new(format: &'static str) -> Self {
        Self { format, ..Self::default() }
    }

    /// A benchmark of a suite is an instance, and the harness stands for the one subject.
    pub fn benchmark(&self, name: impl Into<String>, machine: &Hardware) -> Trial {
        Trial { subject: self.format.into(), instance: Some(name.into()), machine: machine.clone(), ..Trial::default() }
    }

    /// Two texts that differ only in a secret stay two texts.
    pub fn masked(mut self, mask: &dyn Fn(&str) -> String) -> Self {
        let (mut known, mut taken) = (HashMap::<String, String>::new(), HashSet::new());
        let mut hide = |text: &mut String| {
            let masked = known.entry(take(text)).or_insert_with_key(|text| {
                let masked = mask(text);
                if masked == *text { masked } else { distinct(&masked, &mut taken) }
            });
            text.clone_from(masked);
        };
        for trial in &mut self.trials {
            for map in [&mut trial.levels, &mut trial.settings, &mut trial.machine] {
                let mut pairs = Vec::from_iter(take(map));
                pairs.iter_mut().flat_map(|(name, value)| [name, value]).for_each(&mut hide);
                *map = pairs.into_iter().collect();
            }
            let figures = trial.figures.iter_mut().flat_map(|Figure { unit, quantity, curve, .. }| {
                unit.iter_mut().chain([quantity]).chain(curve.iter_mut().map(|curve| &mut curve.axis))
            });
            let labels = trial.instance.iter_mut().chain([&mut trial.subject]);
            labels.chain(figures).chain(&mut trial.failure).chain(&mut trial.notes).for_each(&mut hide);
        }
        self.notes.iter_mut().for_each(hide);
        self
    }
}

impl Trial {
    pub fn compose_labels(&mut self) {
        let labels = self.instance.iter_mut().chain([&mut self.subject]).chain(self.levels.values_mut());
        labels.for_each(|label| *label = composed(label));
    }

    /// Adds to the iterations of the figure's quantity.
    pub fn add(&mut self, figure: Figure) {
        match self.figures.iter_mut().find(|own| own.quantity == figure.quantity && own.unit == figure.unit) {
            Some(own) => own.values.extend(figure.values),
            None => {
                // Most trials have one figure, and a file may have a million trials.
                self.figures.reserve_exact(usize::from(self.figures.is_empty()));
                self.figures.push(figure);
            }
        }
    }

    pub fn with(mut self, figure: Figure) -> Self {
        self.add(figure);
        self
    }

    pub fn failed(self, detail: impl Into<String>) -> Self {
        Self { failure: Some(detail.into()), ..self }
    }
}

impl Figure {
    /// An empty unit is none.
    pub fn new(quantity: &str, unit: &str, values: impl IntoIterator<Item = f64>) -> Self {
        let unit = (!unit.is_empty()).then(|| unit.into());
        Self { quantity: identifier(quantity), unit, values: values.into_iter().collect(), ..Self::default() }
    }

    pub fn better(self, better: Direction) -> Self {
        Self { better: Some(better), ..self }
    }

    pub fn reported(self, spread: ReportedSpread) -> Self {
        Self { reported: Some(spread), ..self }
    }
}

/// A name that a formula takes without quotes: `Peak RSS` is `peak_rss`.
pub fn identifier(text: &str) -> String {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_").to_lowercase()
}

/// The name, or where that is taken, `name #2` and so on.
pub fn distinct(name: &str, taken: &mut HashSet<String>) -> String {
    let mut free = name.to_owned();
    let mut number = 1;
    while !taken.insert(free.clone()) {
        // Counting on from the size of the set keeps many equal names from taking quadratic time.
        number = if number < 100 { number + 1 } else { taken.len().max(number + 1) };
        free = format!("{name} #{number}");
    }
    free
}
