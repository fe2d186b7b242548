//! What a command has to tell its reader, as data. `cli/notes.rs` turns each into the `Note` that a report holds.

use super::component::Key;
use super::http::Miss;
use super::{Exit, Failure, Gap, Outcome, Reading};
use crate::error::Error;

pub enum Notice {
    // What a replay lacks, or could not do.
    /// What the recorded command used.
    WithoutGpu(String),
    Gap(Gap),
    /// A file, a stream or a line of evarc.toml.
    SecretTakenFrom(Key),
    /// With the name under which it can be supplied.
    Withheld(Key, String),
    StillWithheld(Vec<String>),
    /// What a run tried, and could have done in the full sandbox.
    Refused(String),
    NoProc,
    OrderNotRestored(Key),
    TimedOut {
        seconds: f64,
    },
    Failed(Failure),
    NeedsInstructions(Vec<String>),
    LacksInstructions(Vec<String>),
    /// With its name. It is a suspect where results differ.
    Emulated {
        emulator: String,
        is_suspect: bool,
    },
    ReadPlaceholder(String),
    /// Of this git folder.
    WantedHistory(String),
    WantedFiles(Vec<String>),
    UnusedFile {
        given: String,
        nearest: Option<String>,
    },
    NotExplained(Error),
    /// A variable whose time zone or locale is not to be had.
    CannotApply(Key),
    /// What the run read in /proc and /sys.
    ReadKernelFiles(Vec<String>),
    /// The last lines of a run that ended otherwise than the recorded one.
    LastWords(String),

    // What a verdict rests on.
    RecordingFailed(Exit),
    LeftToDaemon(Gap, Typed),
    /// With the number of runs that have not settled it.
    Open(Box<Outcome>, usize),
    ReaderChose(Vec<String>),
    NotRepeated {
        seconds: f64,
    },
    /// Too few runs were made to be sure of the kind of some fields in these outputs.
    Guessed(Vec<String>),
    FilesByChance(Vec<String>),
    /// With the label of a number that varies.
    PrintedByChance {
        label: Option<String>,
        command: Typed,
    },

    /// In an evaluation that the reader has edited.
    NewCells(Vec<String>),

    // Of a run that is judged as it goes.
    SoFar {
        reach: Reach,
        agrees: bool,
    },
    EndedInAgreement,
    EndedAtDifference {
        reach: Reach,
        is_settled: bool,
    },
    /// Within this budget.
    NothingSoFar(std::time::Duration),

    // Of the network.
    /// While a run is recorded without its HTTP exchanges.
    FirstPeer(String),
    /// With the command line of its client.
    ContainerDaemon(Vec<String>),
    /// A client has, for this host.
    RefusedCertificate(String),
    /// Before a replay.
    PeerOutOfReach(Gap),
    /// Each method and address, with how often the recording sent it.
    RepeatsWrites(Vec<(String, usize)>),
    Missed {
        miss: Miss,
        lacks_entropy: bool,
    },
    LookedUpName,
    /// With their number.
    RecordedReplies(usize),
    LiveReplies(usize),

    // Of the recorded chance.
    /// With the number of the clock's readings that were served.
    NeededChance {
        outcomes: Vec<String>,
        pins: usize,
    },
    /// It was served to a run too long to try without.
    HadChance,
    ChanceNotHeld(Unheld),
    /// The numbers that vary by chance.
    AmongFresh(Vec<Placing>),

    // Of `prepare`.
    PrepareNotRepeated,
    /// One of the files.
    PreparedByChance(String),
    PreparedWithout(Gap),

    // Of trials. Rounds count from 0.
    /// What the recorded command used.
    NoTrials(String),
    NotPaired(Error),
    RoundFails {
        round: u32,
        why: String,
    },
    MoreTrials {
        done: u32,
        more: u32,
        has_budget: bool,
        is_over_budget: bool,
    },
    RoundsNotJudged {
        first: u32,
        last: u32,
        why: NotJudged,
    },
    MixedMachines {
        whose: Whose,
        mixture: String,
    },
    /// What a run or its harness has noted.
    FromRun(String),
    NoFigureJudged {
        file: String,
        was_run_once: bool,
    },
    QuickRunsAll {
        why: String,
    },
    Subset {
        instances: Vec<String>,
        of: usize,
        unjudged: Vec<String>,
    },

    // Of a comparison.
    SameSubject,
    SameWorlds,
    WithheldConfounders(Vec<String>),
    OtherWork(Key),
    TwoSittings {
        has_confounders: bool,
        has_subject: bool,
    },
    /// The fact that tells them apart.
    OtherMachines(Key),
    ImportsSayLittle {
        know_machine: bool,
    },
    NothingInCommon,
    HarnessHidesDrift,
    /// Outcomes, each with its change.
    ControlUnlikeRecording(Vec<(String, String)>),

    /// Both are short ids.
    PaperPrintsOther {
        printed: String,
        attached: String,
    },

    // Of a search for what a result is fragile to.
    BaseUnlikeRecording,
}

/// How far a run has come, beside the recorded one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Reach {
    pub done: usize,
    pub of: usize,
    /// Such as `epoch` or `line`.
    pub unit: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NotJudged {
    EarlierDiverged,
    OverBudget,
    OnlyFirstIsHeld,
    NotInBothWorlds,
}

/// Why the recorded chance has not made a run repeat.
#[derive(Clone, Copy)]
pub enum Unheld {
    Withheld,
    Network,
    NoTracer,
    Ids,
    Addresses,
    OtherDraws,
    Timers,
    /// It is shown where runs on one CPU agree.
    Scheduling {
        is_shown: bool,
    },
    OtherSource,
}

#[derive(Clone, Copy)]
pub enum Whose {
    Recorded,
    Replayed,
    A,
    B,
}

/// Where a recorded number lies among those of fresh runs.
pub struct Placing {
    pub name: String,
    pub recorded: f64,
    pub range: [f64; 2],
    /// How many of the runs gave less.
    pub lower: usize,
    pub runs: usize,
}

impl Placing {
    pub fn of(Reading { change, recorded, range, rank: [lower, runs], .. }: &Reading) -> Option<Self> {
        let name = if change.label.is_empty() { format!("{}:", change.place) } else { change.label.clone() };
        Some(Self { name, recorded: (*recorded)?, range: *range, lower: *lower, runs: *runs })
    }

    /// Otherwise the fresh runs agree with each other.
    pub fn varies(&self) -> bool {
        self.range[0] < self.range[1]
    }
}

/// What the author gave to `record`.
#[derive(Clone, Debug, PartialEq)]
pub struct Typed {
    pub image: Option<String>,
    pub words: Vec<String>,
}
