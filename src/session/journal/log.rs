//! One process's notes. Each has a length and a checksum, so that a torn one ends the log.

use std::cell::{LazyCell, RefCell};
use std::fs::File;
use std::io::{BufReader, ErrorKind, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Checkpoint, Condition, Journal, Machine, damaged, encode};
use crate::error::{Context, Error, Result};
use crate::model::{Digest, Sample};
use crate::privacy::Secrets;

/// A kill loses nothing that was written. Syncing is for a power cut, and quick trials share one.
const BETWEEN_SYNCS: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
pub enum Note {
    /// Where the samples that follow were taken, if on a node of a cluster.
    Machine(Machine),
    /// How a replay's world differs from the recorded one.
    Condition(Condition),
    /// Each trial has a control.
    Paired,
    Checkpoint(Box<Checkpoint>),
    /// Every cell is traced, and the trials can begin.
    Surveyed,
    Sample(Sample),
    /// Why some measurements are not there.
    Problem(Problem),
}

/// An error on its way from one process to another.
#[derive(Clone, Serialize, Deserialize)]
pub struct Problem {
    message: String,
    hint: Option<String>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        Self { message: error.to_string(), hint: error.hint().map(String::from) }
    }
}

impl From<Problem> for Error {
    fn from(Problem { message, hint }: Problem) -> Self {
        hint.into_iter().fold(Self::new(message), Self::with_hint)
    }
}

pub struct Log {
    pub name: String,
    path: PathBuf,
    secrets: Arc<Secrets>,
    /// They are written with the first other note: a run that did nothing leaves nothing to resume.
    heading: RefCell<Vec<Note>>,
    /// With the time of its last sync.
    file: RefCell<Option<(File, Option<Instant>)>>,
}

impl Log {
    pub fn new(journal: &Journal, name: String, secrets: Arc<Secrets>) -> Self {
        Self { path: journal.path(&name, "log"), name, secrets, heading: RefCell::default(), file: RefCell::default() }
    }

    pub fn begin_with(&self, note: Note) {
        self.heading.borrow_mut().push(note);
    }

    pub fn add_samples(&self, samples: &[Sample]) -> Result<()> {
        self.add(samples.iter().cloned().map(Note::Sample))
    }

    pub fn add(&self, notes: impl IntoIterator<Item = Note>) -> Result<()> {
        let mut bytes = Vec::new();
        let mask = LazyCell::new(|| self.secrets.text_masker());
        for mut note in self.heading.take().into_iter().chain(notes) {
            match &mut note {
                Note::Sample(sample) => sample.rewrite(&|text| mask(text)),
                Note::Problem(problem) => *problem = (&self.secrets.mask_error(&problem.clone().into())).into(),
                // A checkpoint is made of a sealed bundle, and the others quote nothing.
                Note::Checkpoint(_) | Note::Machine(_) | Note::Condition(_) | Note::Paired | Note::Surveyed => {}
            }
            let body = encode(&note)?;
            let length = u32::try_from(body.len()).map_err(|_| Error::new("a note is too long for the journal"))?;
            bytes.extend([&length.to_le_bytes()[..], &Digest::of(&body).0[..4], &body].concat());
        }
        self.append(&bytes).context("cannot write the journal")
    }

    fn append(&self, bytes: &[u8]) -> std::io::Result<()> {
        let mut open = self.file.borrow_mut();
        let (file, synced) = match &mut *open {
            Some(open) => open,
            none => none.insert((File::options().append(true).create(true).mode(0o600).open(&self.path)?, None)),
        };
        file.write_all(bytes)?;
        if synced.is_none_or(|synced| synced.elapsed() >= BETWEEN_SYNCS) {
            file.sync_data()?;
            *synced = Some(Instant::now());
        }
        Ok(())
    }
}

impl Journal {
    /// A task that never started has no log.
    pub fn read_log(&self, name: &str, mut take: impl FnMut(Note)) -> Result<()> {
        let path = self.path(name, "log");
        let mut file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            opened => BufReader::new(opened.with_context(|| format!("cannot read {}", path.display()))?),
        };
        loop {
            let (mut head, mut body) = ([[0; 4]; 2], Vec::new());
            match file.read_exact(head.as_flattened_mut()) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
                read => read?,
            }
            file.by_ref().take(u32::from_le_bytes(head[0]).into()).read_to_end(&mut body)?;
            if !Digest::of(&body).0.starts_with(&head[1]) {
                return Ok(());
            }
            take(ciborium::from_reader(&body[..]).map_err(|_| damaged(&path))?);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_that_is_cut_anywhere_gives_the_notes_that_are_whole() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal::visit(folder.path());
        let log = Log::new(&journal, "0".into(), Arc::default());
        let mut ends = Vec::new();
        for round in 0..3 {
            log.add_samples(&[Sample { round, ..Sample::default() }]).unwrap();
            ends.push(std::fs::metadata(&log.path).unwrap().len() as usize);
        }
        let whole = std::fs::read(&log.path).unwrap();
        for (cut, padding) in (0..=whole.len()).flat_map(|cut| [(cut, 0), (cut, 64)]) {
            std::fs::write(&log.path, [&whole[..cut], &vec![0; padding]].concat()).unwrap();
            let mut notes = 0;
            journal.read_log("0", |_| notes += 1).unwrap();
            assert_eq!(notes, ends.iter().filter(|end| **end <= cut).count(), "{cut} and {padding}");
        }
    }
}
