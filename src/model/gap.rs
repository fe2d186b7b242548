//! What a run used and capture could not see.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How format 1 marks, in a gap's one sentence, the two things that decisions rest on.
const OF_PREPARE: &str = "prepare: ";
const OPENED_DEVICE: &str = "opened the device ";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Gap {
    pub kind: GapKind,
    /// What `prepare` made is in the bundle, so trials do not need what it used.
    pub is_of_prepare: bool,
    missed: Missed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Missed {
    /// Its path.
    Device(String),
    /// For people only.
    Described(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum GapKind {
    /// A peer outside the process tree, on this machine or another.
    Network,
    /// A process that outlived the command.
    Daemon,
    Device,
    /// Someone else changed an input during the run.
    ChangedInput,
    /// A file that the run could use and evarc could not read.
    Unreadable,
    IoUring,
    /// A process whose system calls could not be read, or that needed what tracing forbids.
    Untraced,
    /// Data that passed through a terminal, FIFO or inherited descriptor unseen.
    Stream,
    /// A signal from outside, which a replay cannot send at quite the same point.
    Interrupted,
    /// Packages or git state that could not be looked up.
    Metadata,
}

impl Gap {
    pub fn new(kind: GapKind, description: impl Into<String>) -> Self {
        Self { kind, is_of_prepare: false, missed: Missed::Described(description.into()) }
    }

    pub fn of_device(path: String) -> Self {
        Self { kind: GapKind::Device, is_of_prepare: false, missed: Missed::Device(path) }
    }

    pub fn of_prepare(self) -> Self {
        Self { is_of_prepare: true, ..self }
    }

    pub fn device(&self) -> Option<&str> {
        if let Missed::Device(path) = &self.missed { Some(path) } else { None }
    }

    /// All in it that may quote the run.
    pub fn text_mut(&mut self) -> &mut String {
        let (Missed::Device(text) | Missed::Described(text)) = &mut self.missed;
        text
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let stage = if self.is_of_prepare { OF_PREPARE } else { "" };
        match &self.missed {
            Missed::Device(path) => write!(f, "{stage}{OPENED_DEVICE}{path}"),
            Missed::Described(text) => write!(f, "{stage}{text}"),
        }
    }
}

/// A gap as format 1 and `show --json` have it.
#[derive(Serialize, Deserialize)]
struct Stored {
    kind: GapKind,
    detail: String,
}

impl From<Gap> for Stored {
    fn from(gap: Gap) -> Self {
        Self { kind: gap.kind, detail: gap.to_string() }
    }
}

impl From<Stored> for Gap {
    fn from(Stored { kind, detail }: Stored) -> Self {
        let of_prepare = detail.strip_prefix(OF_PREPARE);
        let text = of_prepare.unwrap_or(&detail);
        let missed = match text.strip_prefix(OPENED_DEVICE) {
            Some(path) if kind == GapKind::Device => Missed::Device(path.into()),
            _ => Missed::Described(text.into()),
        };
        Self { kind, is_of_prepare: of_prepare.is_some(), missed }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_sentences_of_format_1_are_read_into_facts_and_written_as_they_were() {
        for (kind, detail, is_of_prepare, device) in [
            ("device", "opened the device /dev/nvidia0", false, Some("/dev/nvidia0")),
            ("device", "prepare: opened the device /dev/kfd", true, Some("/dev/kfd")),
            ("network", "prepare: connected to 10.0.0.1:80, which is outside the run", true, None),
            ("daemon", "opened the device outlived the command", false, None),
        ] {
            let stored = json!({ "kind": kind, "detail": detail });
            let gap: Gap = serde_json::from_value(stored.clone()).unwrap();
            assert_eq!((gap.is_of_prepare, gap.device(), json!(gap)), (is_of_prepare, device, stored));
        }
    }
}
