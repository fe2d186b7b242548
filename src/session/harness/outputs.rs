//! What a run wrote, as the readers of results see it. A file that was there before is an old result, and is not seen.

use std::io::Read;

use bstr::BString;

use super::{STDOUT, shown};
use crate::error::{Error, Result};
use crate::formats::results::{self, Files, Results};
use crate::model::{Blob, Node, Run, TableLayout, World, path};
use crate::store::Staging;

pub struct Outputs<'a> {
    /// As it was before the run.
    pub world: &'a World,
    /// Its secrets must be masked: names and errors quote its results.
    pub run: &'a Run,
    pub staging: &'a Staging,
}

/// Its `..` are left for the links to settle.
pub fn whole_path(world: &World, file: &[u8]) -> BString {
    if file.starts_with(b"/") { file.into() } else { path::join(&world.process.cwd, file) }
}

impl Outputs<'_> {
    pub fn results(&self, file: &str, layout: &TableLayout) -> Result<Results> {
        if !self.has(file) {
            return Err(self.absence(file));
        }
        let name = if file == STDOUT { "/dev/stdout" } else { file };
        let mut results = results::read(self, name.as_bytes(), layout)?;
        if self.was_added_to(file)? {
            results.notes.push(format!("the run added to {file}, and what it held before counts as results too"));
        }
        Ok(results)
    }

    /// Whether the run wrote it, or a file below it.
    pub fn has(&self, file: &str) -> bool {
        file == STDOUT || self.content(file.as_bytes()).is_some() || self.files_below(file.as_bytes()).next().is_some()
    }

    /// The way to it may lead through a link that the run made.
    pub fn place(&self, file: impl AsRef<[u8]>) -> BString {
        let whole = whole_path(self.world, file.as_ref());
        let resolved = match self.run.outputs.values().any(|entry| matches!(entry.node, Node::Link(_))) {
            true => {
                let mut after = self.world.clone();
                after.files.extend(self.run.outputs.clone());
                after.resolve(&whole)
            }
            false => self.world.resolve(&whole),
        };
        resolved.unwrap_or(whole)
    }

    pub fn content(&self, file: &[u8]) -> Option<Blob> {
        match file {
            b"/dev/stdout" => Some(self.run.stdout),
            _ => self.run.outputs.get(&self.place(file))?.content(),
        }
    }

    fn files_below(&self, folder: &[u8]) -> impl Iterator<Item = &BString> + use<'_> {
        let below = path::range_below(&self.run.outputs, &self.place(folder));
        below.filter(|(_, entry)| entry.content().is_some()).map(|(file, _)| file)
    }

    /// Only more than a header counts.
    fn was_added_to(&self, file: &str) -> Result<bool> {
        let before = self.world.files.get(&self.place(file)).and_then(|entry| entry.held_content());
        let Some((before, after)) = before.zip(self.content(file.as_bytes())).filter(|(a, b)| a.size < b.size) else {
            return Ok(false);
        };
        let (before, mut start) = (self.staging.read(before)?, Vec::new());
        self.staging.open(after)?.take(before.len() as u64).read_to_end(&mut start)?;
        Ok(start == before && before.trim_ascii().contains(&b'\n'))
    }

    fn absence(&self, file: &str) -> Error {
        let (place, World { project, process, .. }) = (self.place(file), self.world);
        if self.run.outputs.get(&place).is_some_and(|entry| entry.node == Node::Withheld) {
            return Error::new(format!("{file} is withheld as a secret, and so its results are not read"))
                .with_hint("--reveal overrules this");
        }
        let written = self.files_below(project).filter(|it| !path::has_component(it, &["__pycache__"]));
        let names = written.map(|it| path::shown(it, &process.cwd));
        let hint = match names.min_by_key(|name| strsim::damerau_levenshtein(name, file)) {
            Some(nearest) => format!("it did write {nearest}; a file from an earlier run does not count"),
            None => "a file from an earlier run does not count; `--read -` reads what the command prints".into(),
        };
        Error::new(format!("the run did not write {}", shown(file))).with_hint(hint)
    }
}

impl Files for Outputs<'_> {
    fn read(&self, file: &[u8]) -> Result<Option<Vec<u8>>> {
        let read = |content: Blob| results::check_size(content.size).and_then(|()| self.staging.read(content));
        self.content(file).map(read).transpose()
    }

    fn below(&self, folder: &[u8]) -> Result<Vec<BString>> {
        Ok(self.files_below(folder).cloned().collect())
    }
}
