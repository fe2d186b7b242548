//! A bundle as it is held in memory. `manifest` has its encoded form.

use std::borrow::Cow;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::http::Traffic;
use super::judgement::Judgement;
use super::{Blob, Digest, Evaluation, Gap, Sample, SampleKind, Tree, World, is_default};

#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    pub name: String,
    pub kind: Kind,
    /// Nanoseconds since 1970.
    pub created: i64,
    /// The release that wrote it, such as `evarc 0.1.0`.
    pub tool: String,
    pub parents: Vec<Digest>,
    /// `None` for measurements that were imported without their run.
    pub world: Option<World>,
    pub condition: Condition,
    pub rules: Rules,
    /// The observed runs: one for a single command; for a matrix, that of `prepare` and one a cell.
    pub runs: Vec<Run>,
    pub evaluation: Option<Evaluation>,
    /// In run order.
    pub samples: Vec<Sample>,
    /// Component names, such as `env:HF_TOKEN` or `file:.env`.
    pub withheld: Vec<String>,
    pub gaps: Vec<Gap>,
    /// Of a replay: how it stands to its parent.
    pub judgement: Option<Judgement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Record,
    Replay,
    Measurements,
}

/// The part of the evaluation condition to which a component belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    /// The question, as the author declared it.
    Problem,
    /// Data, arguments and input.
    Instance,
    /// The method, as the author declared it.
    Algorithm,
    /// The project's code.
    Implementation,
    /// Other software, settings and hardware.
    Support,
    /// Value functions and their constants: outside the evaluation condition.
    Value,
}

/// The evaluation condition: a digest of each layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub problem: Digest,
    pub instance: Digest,
    pub algorithm: Digest,
    pub implementation: Digest,
    pub support: Digest,
}

/// Where the author overruled the defaults.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rules {
    /// Globs over component names, each with its layer. The last match wins.
    #[serde(default, skip_serializing_if = "is_default")]
    pub layers: Vec<(String, Layer)>,
    /// Regular expressions for fields of the output that are volatile.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_text: Vec<String>,
    /// Globs for output files that are not judged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_files: Vec<String>,
    /// The members of a request's body, and the fields of its query, by which it is not matched.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_fields: Vec<String>,
    /// Standard output is a harness's report of figures that are judged as numbers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignore_stdout: bool,
}

/// What one run of a command left behind.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// An index into the evaluation's cells; `None` for a single command, and for `prepare`.
    pub cell: Option<u32>,
    /// Nanoseconds since 1970.
    pub started: i64,
    pub exit: Exit,
    pub usage: Usage,
    pub stdout: Blob,
    pub stderr: Blob,
    /// The final state of each path that the run changed; `Absent` where it deleted one.
    pub outputs: Tree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// Seconds on the wall clock.
    pub time: f64,
    pub cpu_time: f64,
    /// Peak bytes.
    pub memory: u64,
}

pub const PID_SHIFTS: u32 = 16;

/// How far the process ids of a world's later runs are moved, so that an id shows itself as one.
/// It is so far that two random numbers will not differ by just this.
pub fn pid_shift(turn: u32) -> u32 {
    if turn == 0 { 0 } else { 10_007 + turn % PID_SHIFTS * 7 }
}

impl Bundle {
    /// Such as `stdout`, or in a matrix `stdout(gzip, novel)` and `stdout(prepare)`.
    pub fn outcome_name(&self, name: &str, cell: Option<u32>) -> String {
        let Some(matrix) = self.evaluation.as_ref().filter(|evaluation| evaluation.is_matrix()) else {
            return name.into();
        };
        let cell = cell.and_then(|cell| matrix.cells.get(cell as usize));
        cell.map_or_else(|| format!("{name}(prepare)"), |cell| matrix.outcome_name(name, cell))
    }

    /// What the runs printed and wrote, by outcome name.
    pub fn named_results(&self) -> Vec<(String, Blob)> {
        let project = self.world.as_ref().map(|world| world.project.as_slice()).unwrap_or_default();
        let name_of = |file: &[u8]| super::path::component_name(file, project);
        let mut results = Vec::new();
        for run in &self.runs {
            let files = run.outputs.iter().filter_map(|(file, entry)| Some((name_of(file), entry.content()?)));
            let all = [("stdout".into(), run.stdout), ("stderr".into(), run.stderr)].into_iter().chain(files);
            results.extend(all.map(|(name, content)| (self.outcome_name(&name, run.cell), content)));
        }
        results
    }

    /// A single command without trials is an evaluation of one cell too.
    pub fn evaluation_or_command(&self) -> Cow<'_, Evaluation> {
        self.evaluation.as_ref().map_or_else(|| Cow::Owned(Evaluation::of_command(1, Vec::new(), 0)), Cow::Borrowed)
    }

    pub fn traffic(&self) -> Option<&Traffic> {
        self.world.as_ref()?.http.as_ref()
    }

    pub fn prepare_run(&self) -> Option<&Run> {
        self.evaluation.as_ref()?.prepare.as_ref()?;
        self.runs.iter().find(|run| run.cell.is_none())
    }

    /// That of a single command. An evaluation has failed if none of its trials ended well.
    pub fn exit(&self) -> Exit {
        let is_good = |sample: &Sample| sample.kind == SampleKind::Trial && sample.fault().is_none();
        let own_run = self.runs.first().filter(|_| !self.evaluation_or_command().is_matrix());
        own_run.map_or_else(|| Exit::Code((!self.samples.iter().any(is_good)).into()), |run| run.exit)
    }

    /// Of a matrix, the first run that failed tells most.
    pub fn telling_run(&self) -> Option<&Run> {
        self.runs.iter().find(|run| run.exit != Exit::Code(0)).or(self.runs.first())
    }

    /// The run whose outputs stand for a cell, or for the single command.
    pub fn run_of(&self, cell: u32) -> Option<&Run> {
        let is_matrix = self.evaluation.as_ref().is_some_and(Evaluation::is_matrix);
        self.runs.iter().find(|run| !is_matrix || run.cell == Some(cell))
    }
}

impl Exit {
    /// As a shell reports it.
    pub fn status(self) -> i32 {
        match self {
            Self::Code(code) => code,
            Self::Signal(signal) => signal.saturating_add(128),
        }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAMES: [&str; 15] = [
            "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM",
            "TERM",
        ];
        match *self {
            Self::Code(code) => write!(f, "{code}"),
            Self::Signal(signal @ 1..=15) => write!(f, "SIG{}", NAMES[signal as usize - 1]),
            Self::Signal(signal) => write!(f, "signal {signal}"),
        }
    }
}
