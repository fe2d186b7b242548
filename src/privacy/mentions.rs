//! Which of some names a run's command, files or outputs spell out.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use bstr::{BString, ByteSlice};

use super::content::{self, Reach};
use super::scans::{File, Purpose, Scans};
use super::vault::command_line;
use crate::error::{Error, Result};
use crate::model::layer::is_software;
use crate::model::{Blob, Run, World};
use crate::store::Staging;

/// Compilers pack strings with nothing between them, so in binary content a name this long needs no boundary.
const UNMISTAKABLE: usize = 8;

pub type Names = BTreeSet<BString>;

#[derive(Clone, Copy)]
pub struct Mentions<'a> {
    pub scans: &'a Scans,
    pub staging: &'a Staging,
}

impl Mentions<'_> {
    pub fn in_command(self, names: &Names, world: &World) -> Result<Names> {
        let finder = Finder::new(names)?;
        Ok(finder.names(finder.find(&command_line(&world.process.args), true)))
    }

    /// Also in what it read from its streams.
    pub fn in_own_files(self, names: &Names, world: &World) -> Result<Names> {
        let own =
            world.files.iter().filter(|(file, entry)| entry.package.is_none() && !is_software(file, &world.project));
        let streams = world.process.streams.iter().filter_map(|stream| stream.input).map(stream);
        self.in_files(names, own.filter_map(|(file, entry)| File::of(file, entry)).chain(streams), Reach::Surface)
    }

    pub fn in_outputs(self, names: &Names, runs: &[Run]) -> Result<Names> {
        let files = runs.iter().flat_map(|run| &run.outputs).filter_map(|(file, entry)| File::of(file, entry));
        let streams = runs.iter().flat_map(|run| [run.stdout, run.stderr]).map(stream);
        self.in_files(names, files.chain(streams), Reach::All)
    }

    pub fn in_files<'f>(self, names: &Names, files: impl Iterator<Item = File<'f>>, reach: Reach) -> Result<Names> {
        if names.is_empty() {
            return Ok(Names::new());
        }
        let finder = Finder::new(names)?;
        // Outputs are new each time, and what is looked for in them is private.
        let purpose =
            Purpose::new(if reach == Reach::All { "outputs" } else { "names" }, names).stored_if(reach != Reach::All);
        let found = self.scans.search(&purpose, files, self.staging, |file| {
            let mut found = BTreeSet::new();
            let visit = |piece: &content::Piece| found.extend(finder.find(piece.bytes, piece.is_text));
            content::read(self.staging.open(file.blob)?, reach, visit)?;
            Ok(found.into_iter().collect())
        })?;
        Ok(finder.names(found.into_iter().flat_map(|(_, found)| found)))
    }
}

fn stream<'a>(blob: Blob) -> File<'a> {
    File { path: b"/".as_bstr(), blob, package: None }
}

struct Finder<'a> {
    names: Vec<&'a BString>,
    automaton: AhoCorasick,
}

impl<'a> Finder<'a> {
    fn new(names: &'a Names) -> Result<Self> {
        let names: Vec<_> = names.iter().filter(|name| !name.is_empty()).collect();
        let automaton = AhoCorasick::new(&names).map_err(|error| Error::new(format!("too many names: {error}")))?;
        Ok(Self { names, automaton })
    }

    fn find(&self, text: &[u8], is_text: bool) -> impl Iterator<Item = usize> {
        let in_word = |byte: Option<&u8>| byte.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        // After `\n` in JSON and after a colour's `[34m`, a new word begins.
        let starts_word = move |at: usize| {
            let before = &text[at.saturating_sub(2)..at];
            !in_word(text.get(at))
                || !in_word(before.last())
                || matches!(before, [b'\\', _] | [b'0'..=b'9' | b'[', b'm'])
        };
        let ends_word = move |at: usize| !in_word(text.get(at - 1)) || !in_word(text.get(at));
        let hits = self.automaton.find_overlapping_iter(text);
        hits.filter(move |hit| {
            !is_text && hit.len() >= UNMISTAKABLE || starts_word(hit.start()) && ends_word(hit.end())
        })
        .map(|hit| hit.pattern().as_usize())
    }

    fn names(&self, found: impl Iterator<Item = usize>) -> Names {
        found.filter_map(|index| self.names.get(index).copied().cloned()).collect()
    }
}
