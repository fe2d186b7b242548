//! Compares the final states of one output path.

use std::ffi::OsStr;
use std::fmt;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;

use bstr::{BStr, ByteSlice};

use super::decide::Examined;
use super::findings::{Change, Leniency};
use super::pairing::Row;
use super::places::{self, Place};
use super::setting::Setting;
use super::{Side, content, text};
use crate::error::{Context, Result};
use crate::model::{Blob, Entry, Hashed, Node, OutcomeId, path};

#[derive(Clone, Copy, PartialEq)]
enum State<'a> {
    Missing,
    Deleted,
    /// An old copy lies where the recording wrote something new.
    NotWritten,
    File {
        content: Blob,
        executable: bool,
        holes: &'a [(u64, u64)],
    },
    /// A file of this size whose content is not in the bundle.
    Unread(Option<u64>),
    Link(&'a BStr),
    Other(&'static str),
}

impl<'a> State<'a> {
    fn of(entry: Option<&'a Entry>) -> Self {
        let Some(entry) = entry else { return Self::Missing };
        let executable = entry.mode & 0o100 != 0;
        match &entry.node {
            Node::File(content) => Self::File { content: *content, executable, holes: &[] },
            Node::Sparse(sparse) => Self::File { content: sparse.data, executable, holes: &sparse.holes },
            Node::Outline(size) => Self::Unread(Some(*size)),
            Node::Withheld => Self::Unread(None),
            Node::Link(target) => Self::Link(target.as_bstr()),
            Node::Dir => Self::Other("a folder"),
            Node::Fifo => Self::Other("a FIFO"),
            Node::Socket => Self::Other("a socket"),
            Node::Device => Self::Other("a device"),
            Node::Absent => Self::Missing,
        }
    }

    /// Before the run, and after it if the run changed the path.
    fn history(side: Side<'a>, name: &BStr) -> (Self, Option<Self>) {
        let path = path::absolute(&side.world.project, name);
        (Self::of(side.world.files.get(&path)), side.run.outputs.get(&path).map(|entry| Self::of(Some(entry))))
    }

    /// A bundle of format 1 holds a sparse file whole. If this is that file, the result is in that form too.
    fn as_whole(self, recorded: Self, setting: &Setting) -> Result<Self> {
        let (Self::File { content, executable, holes: holes @ [_, ..] }, Self::File { content: whole, holes: [], .. }) =
            (self, recorded)
        else {
            return Ok(self);
        };
        if holes.iter().try_fold(content.size, |size, hole| size.checked_add(hole.1)) != Some(whole.size) {
            return Ok(self);
        }
        let (mut data, mut hashed) = ((setting.open)(content)?, Hashed::new(io::sink()));
        for &(before, length) in holes.iter().chain([&(content.size, 0)]) {
            io::copy(&mut (&mut data).take(before).chain(io::repeat(0).take(length)), &mut hashed)?;
        }
        Ok(if hashed.blob() == whole { Self::File { content: whole, executable, holes: &[] } } else { self })
    }

    /// Whether the two are one kind of thing, whatever they hold.
    fn is_like(self, other: Self) -> bool {
        match (self, other) {
            (Self::Missing | Self::Deleted, Self::Missing | Self::Deleted) | (Self::Link(_), Self::Link(_)) => true,
            (Self::File { executable: a, holes, .. }, Self::File { executable: b, holes: others, .. }) => {
                a == b && holes == others
            }
            (Self::Unread(size), Self::File { content, holes, .. })
            | (Self::File { content, holes, .. }, Self::Unread(size)) => {
                size.is_none_or(|size| size == content.size || !holes.is_empty())
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for State<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = |size: u64| format!("{size} byte{}", if size == 1 { "" } else { "s" });
        match self {
            Self::Missing => f.write_str("missing"),
            Self::Deleted => f.write_str("deleted"),
            Self::NotWritten => f.write_str("not written"),
            Self::File { content, holes: [(start, length), ..], .. } => {
                write!(
                    f,
                    "a sparse file with {} of data, and a first hole of {} at {start}",
                    bytes(content.size),
                    bytes(*length)
                )
            }
            Self::File { executable: true, content, .. } => write!(f, "an executable file of {}", bytes(content.size)),
            Self::File { content: Blob { size, .. }, .. } | Self::Unread(Some(size)) => {
                write!(f, "a file of {}", bytes(*size))
            }
            Self::Unread(None) => f.write_str("a withheld file"),
            Self::Link(target) => write!(f, "a link to {}", path::text(target)),
            Self::Other(kind) => f.write_str(kind),
        }
    }
}

/// Unless the run `has_results` elsewhere, a file counts even in a place for caches.
pub fn examine(row: Row, setting: &Setting, has_results: bool) -> Result<Examined> {
    let Row { name, paths, mut findings } = row;
    let outcome = OutcomeId::File(path::text(name));
    let histories = paths.map(|&(side, name)| State::history(side, name));
    let must_be_written =
        histories.recorded().is_some_and(|&(_, after)| after.is_some_and(|after| after != State::Missing));
    let place = paths.iter().map(|&(side, name)| places::of(side, name)).max().unwrap_or(Place::Result);
    let mut states = histories.map(|&history| match history {
        (State::Missing, None | Some(State::Missing)) => State::Missing,
        (_, Some(State::Missing)) => State::Deleted,
        (_, Some(after)) => after,
        (_, None) if must_be_written => State::NotWritten,
        (before, None) => before,
    });

    if let Some(recorded) = states.recorded().copied() {
        states = states.try_map(|state| state.as_whole(recorded, setting))?;
    }

    if !(states.agree() && paths.map(|path| path.1).agree()) {
        if setting.ignored_files.is_match(OsStr::from_bytes(name)) {
            return Ok(Examined::unjudged(outcome, "differs; ignored"));
        }
        if place == Place::Bookkeeping || place == Place::Cache && has_results {
            return Ok(Examined::unjudged(outcome, "differs; a cache or a tool's bookkeeping"));
        }
    }
    if place == Place::TrackerLog {
        findings.leniency = Leniency::RandomNames;
    }
    states.align(&mut findings, |a, b| (!a.is_like(*b)).then(|| Change::new("", "", a, b)));
    let unread = states.iter().any(|state| matches!(state, State::Unread(_)));
    if unread && findings.difference.is_none() && findings.variation.is_none() {
        if has_results || !setting.evidence.world_changed {
            return Ok(Examined::unjudged(outcome, "its content is not in the bundle"));
        }
        findings.unfinished = Some("is the run's only result, and its content is not in the bundle".into());
    }
    let targets =
        states.clone().filter_map(|state| if let State::Link(target) = state { Some(&**target) } else { None });
    if let Some(targets) = targets {
        text::compare_names(&targets, "link target", setting, &mut findings);
    }
    let contents =
        states.filter_map(|state| if let State::File { content, .. } = state { Some(content) } else { None });
    if let Some(contents) = contents {
        findings = content::examine(contents, name, setting, findings).context(format!("cannot compare {outcome}"))?;
    }
    let examined =
        Examined::new(outcome.clone(), findings, setting).replayed_as(OutcomeId::File(path::text(paths.first().1)));
    let is_scratch = place == Place::Cache && examined.varies();
    Ok(if is_scratch { Examined::unjudged(outcome, "differs; a cache or a tool's bookkeeping") } else { examined })
}
