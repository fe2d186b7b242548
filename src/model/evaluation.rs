//! What the author set out to measure. Lists keep the author's order.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::component::Key;
use super::{Digest, Hardware, TableLayout, is_default};
use crate::text::composed;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Evaluation {
    #[serde(default, skip_serializing_if = "is_default")]
    pub problem: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub authors: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub license: Option<String>,
    /// Run once before the cells: traced, not timed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub prepare: Option<CommandLine>,
    pub requirements: Requirements,
    #[serde(default, skip_serializing_if = "is_default")]
    pub instances: Vec<Instance>,
    pub subjects: Vec<Subject>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub factors: Vec<Factor>,
    /// All that is measured, `time`, `cpu_time` and `memory` included.
    pub quantities: Vec<Quantity>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub constants: Vec<Constant>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Vec<Definition>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Vec<Definition>,
    /// Stored, so that a sample keeps its meaning if a later release expands the matrix differently.
    pub cells: Vec<Cell>,
    /// For the order of each round, and for resampling.
    pub seed: u64,
    /// The machines that samples name, where trials ran on others than the world's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machines: Vec<Hardware>,
    /// In a quick replay, the only instances that were run, rising.
    #[serde(default, skip_serializing_if = "is_default")]
    pub subset: Vec<u32>,
    /// Where the samples were imported from.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<Origin>,
    /// How to read the table of results that the command writes.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layout: TableLayout,
}

/// A file of results. The bundle does not hold it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    /// Its name, without its folder.
    pub file: String,
    /// `None` for a folder, and for a file that holds a secret.
    #[serde(default, skip_serializing_if = "is_default")]
    pub content: Option<Digest>,
    /// What its harness warned of, and what was left out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
}

/// A command that may hold `{placeholders}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandLine {
    Shell(String),
    Args(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirements {
    /// Relative, for figures that vary between trials.
    pub tolerance: f64,
    pub confidence: f64,
    /// Rounds to run; `None` is "auto": until every claim is settled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trials: Option<u32>,
    /// Untimed runs of each cell before its trials. The traced run is the first of them.
    pub warmup: u32,
    /// Seconds for all trials together.
    #[serde(default, skip_serializing_if = "is_default")]
    pub budget: Option<f64>,
    /// Seconds for one trial.
    #[serde(default, skip_serializing_if = "is_default")]
    pub timeout: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placeholders: BTreeMap<String, String>,
    /// The size of this instance among others of the same kind.
    #[serde(default, skip_serializing_if = "is_default")]
    pub scale: Option<f64>,
    /// Such as `train` or `test`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub role: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subject {
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub algorithm: Option<String>,
    /// `None` is the world's own command, or none at all for imported measurements.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<CommandLine>,
    /// An untimed server for each trial.
    #[serde(default, skip_serializing_if = "is_default")]
    pub serve: Option<CommandLine>,
    /// Succeeds once the server answers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ready: Option<CommandLine>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Factor {
    pub name: String,
    /// The first is the baseline.
    pub levels: Vec<String>,
    /// It follows from the subject and the instance, as a version or a category does, and so has no baseline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_label: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quantity {
    pub name: String,
    pub source: Source,
    /// The unit of the stored samples.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unit: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub better: Option<Direction>,
    /// Relative. Unlike the requirements' tolerance, it also covers numbers that do not vary.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tolerance: Option<f64>,
    /// In `unit`; it takes the place of any relative tolerance.
    #[serde(default, skip_serializing_if = "is_default")]
    pub absolute_tolerance: Option<f64>,
}

/// Where a quantity's number comes from. Without a `file`, it is the trial's output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Time,
    CpuTime,
    Memory,
    /// The last match of a regular expression.
    Match {
        pattern: String,
        #[serde(default, skip_serializing_if = "is_default")]
        file: Option<String>,
    },
    /// A dotted path into a JSON value.
    Json {
        key: String,
        #[serde(default, skip_serializing_if = "is_default")]
        file: Option<String>,
    },
    /// The last row of a column.
    Csv {
        column: String,
        #[serde(default, skip_serializing_if = "is_default")]
        file: Option<String>,
    },
    /// The results of another harness. Not every cell need have it.
    Harness {
        format: String,
        /// Where a run writes them; `None` when they were imported without their run.
        #[serde(default, skip_serializing_if = "is_default")]
        file: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Lower,
    Higher,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Constant {
    pub name: String,
    pub value: f64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unit: Option<String>,
}

/// A value or a claim.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub formula: String,
}

/// One subject on one instance, at one level of each factor that it uses.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cell {
    pub subject: u32,
    /// `None` where the subject uses no instance; the cell then stands for all of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub instance: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub levels: BTreeMap<String, String>,
}

impl Default for Requirements {
    fn default() -> Self {
        Self { tolerance: 0.05, confidence: 0.95, trials: Some(10), warmup: 1, budget: None, timeout: None }
    }
}

impl Evaluation {
    /// Trials of the world's own command: one cell, whose outcomes bear the bare names of its quantities.
    pub fn of_command(trials: u32, metrics: Vec<Quantity>, seed: u64) -> Self {
        Self {
            requirements: Requirements { trials: Some(trials), ..Requirements::default() },
            subjects: vec![Subject { name: "command".into(), ..Subject::default() }],
            quantities: Quantity::of_usage().into_iter().chain(metrics).collect(),
            cells: vec![Cell::default()],
            seed,
            ..Self::default()
        }
    }

    /// Its cells have commands of their own, and the world has none.
    pub fn is_matrix(&self) -> bool {
        self.subjects.iter().any(|subject| subject.run.is_some())
    }

    /// The format of the results that its quantities are read from.
    pub fn harness(&self) -> Option<&str> {
        self.quantities.iter().find_map(|quantity| match &quantity.source {
            Source::Harness { format, .. } => Some(format.as_str()),
            _ => None,
        })
    }

    pub fn is_from_harness(&self) -> bool {
        self.harness().is_some()
    }

    /// Where the world's own command writes the figures of all cells.
    pub fn results_file(&self) -> Option<&str> {
        self.quantities.iter().find(|quantity| quantity.source.is_harness())?.source.file()
    }

    /// So that each column of the command's table has the part that it had when it was recorded.
    pub fn layout_of_later_runs(&self) -> TableLayout {
        let factors = self.factors.iter().map(|factor| factor.name.clone());
        TableLayout { recorded_factors: Some(factors.collect()), ..self.layout.clone() }
    }

    /// With the other's names for what both have. One may have saved an accent in another form, and Go's benchmarks
    /// get their package in front only where two packages have one name.
    pub fn named_like(&self, other: &Self) -> Self {
        let identity = |instance: &Instance| {
            let package = instance.placeholders.get("pkg").cloned().unwrap_or_default();
            (composed(instance.name.strip_prefix(&format!("{package}.")).unwrap_or(&instance.name)), package)
        };
        let instances: HashMap<_, _> = other.instances.iter().map(|it| (identity(it), &it.name)).collect();
        let subjects: HashMap<_, _> = other.subjects.iter().map(|it| (composed(&it.name), &it.name)).collect();
        let taken: HashSet<_> =
            self.instances.iter().map(|it| &it.name).chain(self.subjects.iter().map(|it| &it.name)).collect();
        let rename = |name: &mut String, like: Option<&&String>| {
            if let Some(like) = like.filter(|like| !taken.contains(**like)) {
                name.clone_from(like);
            }
        };
        let mut renamed = self.clone();
        for instance in &mut renamed.instances {
            let like = instances.get(&identity(instance));
            rename(&mut instance.name, like);
        }
        for subject in &mut renamed.subjects {
            let like = subjects.get(&composed(&subject.name));
            rename(&mut subject.name, like);
        }
        renamed
    }

    /// The cells that have a run of their own. That of a harness's first cell measures all the others too.
    pub fn cells_with_runs(&self) -> &[Cell] {
        &self.cells[..if self.is_matrix() { self.cells.len() } else { self.cells.len().min(1) }]
    }

    /// False for a cell that a quick replay leaves out.
    pub fn runs(&self, cell: &Cell) -> bool {
        self.subset.is_empty() || cell.instance.is_none_or(|instance| self.subset.binary_search(&instance).is_ok())
    }

    /// Takes over a component of another evaluation. Says whether both have it.
    pub fn take(&mut self, key: &Key, other: &Self) -> bool {
        let mut take = || {
            match key {
                // Where each side has one subject, those two are counterparts whatever their names.
                Key::Subject(name) if self.is_matrix() && other.is_matrix() => {
                    let are_alone = self.subjects.len() == 1 && other.subjects.len() == 1;
                    let target = self.subjects.iter_mut().find(|subject| are_alone || subject.name == *name)?;
                    let source = other.subjects.iter().find(|subject| are_alone || subject.name == *name)?;
                    *target = Subject { name: target.name.clone(), ..source.clone() };
                }
                Key::Instance(name) => {
                    let source = other.instances.iter().find(|instance| instance.name == *name)?;
                    *self.instances.iter_mut().find(|instance| instance.name == *name)? = source.clone();
                }
                // Only the baseline can differ between two cells of one name.
                Key::Factor(name) => {
                    let baseline = |of: &Self| of.factors.iter().find(|it| it.name == *name)?.levels.first().cloned();
                    let (old, new) = (baseline(self)?, baseline(other)?);
                    let levels = self.cells.iter_mut().filter_map(|cell| cell.levels.get_mut(name));
                    levels.filter(|level| **level == old).for_each(|level| *level = new.clone());
                }
                Key::Prepare => self.prepare = Some(other.prepare.clone().filter(|_| self.prepare.is_some())?),
                // These are words, and change no run.
                Key::Problem | Key::Algorithm => {}
                _ => return None,
            }
            Some(())
        };
        take().is_some()
    }

    /// The levels of a cell that are not their factor's baseline.
    pub fn varied<'a>(&'a self, cell: &'a Cell) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.factors.iter().filter(|factor| !factor.is_label).filter_map(|factor| {
            let level = cell.levels.get(&factor.name).filter(|level| factor.levels.first() != Some(level))?;
            Some((factor.name.as_str(), level.as_str()))
        })
    }

    /// Such as `xz, novel, threads=2`, as a formula selects it.
    pub fn cell_name(&self, cell: &Cell) -> String {
        let subject = self.subjects.get(cell.subject as usize).map(|subject| subject.name.clone());
        let instance = cell.instance.and_then(|index| self.instances.get(index as usize));
        let levels = self.varied(cell).map(|(factor, level)| format!("{factor}={level}"));
        let parts = subject.into_iter().chain(instance.map(|instance| instance.name.clone())).chain(levels);
        parts.collect::<Vec<_>>().join(", ")
    }

    /// Such as `time(gzip, novel)`, or `time` for the trials of a single command.
    pub fn outcome_name(&self, quantity: &str, cell: &Cell) -> String {
        match (self.subjects.as_slice(), self.cells.len(), cell.instance) {
            ([Subject { run: None, .. }], 1, None) => quantity.into(),
            _ => format!("{quantity}({})", self.cell_name(cell)),
        }
    }
}

impl Instance {
    /// The text for `{name}`.
    pub fn placeholder(&self, name: &str) -> Option<String> {
        match name {
            "scale" => self.scale.map(|scale| scale.to_string()),
            "role" => self.role.clone(),
            _ => self.placeholders.get(name).cloned(),
        }
    }
}

impl Quantity {
    pub fn new(name: impl Into<String>, source: Source) -> Self {
        Self { name: name.into(), source, unit: None, better: None, tolerance: None, absolute_tolerance: None }
    }

    /// What evarc measures of every trial.
    pub fn of_usage() -> [Self; 3] {
        [("time", Source::Time, "s"), ("cpu_time", Source::CpuTime, "s"), ("memory", Source::Memory, "B")].map(
            |(name, source, unit)| Self {
                unit: Some(unit.into()),
                better: Some(Direction::Lower),
                ..Self::new(name, source)
            },
        )
    }
}

impl Source {
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Time | Self::CpuTime | Self::Memory)
    }

    pub fn is_harness(&self) -> bool {
        matches!(self, Self::Harness { .. })
    }

    /// The file that a trial writes it to; it may hold `{placeholders}`.
    pub fn file(&self) -> Option<&str> {
        match self {
            Self::Time | Self::CpuTime | Self::Memory => None,
            Self::Match { file, .. }
            | Self::Json { file, .. }
            | Self::Csv { file, .. }
            | Self::Harness { file, .. } => file.as_deref(),
        }
    }
}
