//! Raw measurements.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Exit, is_default};

/// The calibration kernel that copies memory.
pub const MEMORY_KERNEL: &str = "memory";

/// One run of one cell, or of the calibration kernels.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: SampleKind,
    /// An index into the evaluation's cells; 0 for calibration.
    pub cell: u32,
    /// From 0. A round holds at most one finished trial of each cell.
    pub round: u32,
    /// By quantity, in that quantity's unit. One that could not be read is left out; NaN is kept.
    pub values: BTreeMap<String, f64>,
    /// `None` where no process is known to have ended, as in imported measurements.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exit: Option<Exit>,
    /// What went wrong, beyond an exit that is not 0.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failure: Option<Failure>,
    /// What a reader should know, such as a child that outlived the trial or a quantity that was not found.
    #[serde(default, skip_serializing_if = "is_default")]
    pub notes: Vec<String>,
    /// Its timings include the cost of tracing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub traced: bool,
    /// An index into the evaluation's machines; `None` is the world's own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub machine: Option<u32>,
    /// By quantity: repeats within this one process, which are not independent trials. `values` has their mean.
    #[serde(default, skip_serializing_if = "is_default")]
    pub iterations: BTreeMap<String, Vec<f64>>,
    /// By quantity: where `values` has only another tool's mean, what that tool said of its spread.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reported: BTreeMap<String, ReportedSpread>,
    /// Of a command that declares no result: the numbers that it printed, by `judge::outputs::printed_numbers`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub printed: BTreeMap<String, f64>,
    /// By quantity: where `values` has the last point of a training log, the way there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub curves: BTreeMap<String, Curve>,
    /// Of a harness's run: what it wrote for each cell. A bundle has these in place of the run; see `rows::unfold`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rows: Vec<Sample>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Curve {
    /// What its steps are called, such as `epoch`.
    pub axis: String,
    /// Step and value.
    pub points: Vec<[f64; 2]>,
    /// The step from which the log has no number for it, but a word such as `nan`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lost_from: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SampleKind {
    #[default]
    Trial,
    /// Kept, and part of no figure.
    WarmUp,
    /// `values` has the seconds of each fixed kernel, by the kernel's name.
    Calibration,
    /// A trial in the parent bundle's world, run in the same round as this bundle's own.
    Control,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: FailureCause,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureCause {
    Timeout,
    OutOfMemory,
    /// The server ended early or never became ready.
    Server,
    /// It could not be started, or its harness reported an error.
    Error,
    /// It made a request that the recording has no reply to.
    Miss,
    /// Stopped from outside, as by Ctrl-C or pre-emption. It says nothing about the subject, and may be run again.
    Interrupted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReportedSpread {
    #[serde(default, skip_serializing_if = "is_default")]
    pub count: Option<u64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub standard_deviation: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub standard_error: Option<f64>,
}

impl Sample {
    /// The recorded output has the numbers that are the same in every run.
    pub fn keep_what_varies(samples: &mut [Self]) {
        let mut printed = samples.iter().map(|sample| &sample.printed).filter(|printed| !printed.is_empty());
        let mut steady = printed.next().cloned().unwrap_or_default();
        printed.for_each(|other| steady.retain(|key, number| other.get(key) == Some(number)));
        samples.iter_mut().for_each(|sample| sample.printed.retain(|key, _| !steady.contains_key(key)));
    }

    /// Why its values are no measurement of the subject, if they are not.
    pub fn fault(&self) -> Option<String> {
        match (&self.failure, self.exit) {
            (Some(failure), _) => Some(failure.detail.clone()),
            (None, None | Some(Exit::Code(0))) => None,
            (None, Some(exit)) => Some(format!("exit {exit}")),
        }
    }

    /// Lets `change` rewrite every text that may quote a run.
    pub fn rewrite(&mut self, change: &dyn Fn(&str) -> String) {
        for text in self.notes.iter_mut().chain(self.failure.as_mut().map(|failure| &mut failure.detail)) {
            *text = change(text);
        }
        for row in &mut self.rows {
            row.rewrite(change);
        }
    }

    pub fn failed_by(&self, cause: FailureCause) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.cause == cause)
    }
}
