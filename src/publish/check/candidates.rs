//! The bundles that a paper can draw on: those that were named, those beside it, and those in the store.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::Report;
use super::paper::Paper;
use crate::error::Result;
use crate::formats::pdf::split_choice;
use crate::model::{Bundle, Kind, path};
use crate::publish::numbers::origin::{Header, Source};
use crate::session::Workspace;
use crate::store::Found;

/// arXiv keeps a submission's ancillary files here.
const ANCILLARY: &str = "anc";

pub struct Candidates<'a> {
    pub workspace: &'a Workspace,
    pub named: Vec<Found>,
    pub beside: Vec<Found>,
}

impl<'a> Candidates<'a> {
    pub fn new(workspace: &'a Workspace, paper: &Paper, named: &[OsString], report: &mut Report) -> Result<Self> {
        let named = named.iter().map(|bundle| workspace.resolve(bundle)).collect::<Result<_>>()?;
        let folders = paper.numbers_files.iter().filter_map(|(file, _)| file.parent().map(PathBuf::from));
        let folders: BTreeSet<_> = folders.chain([paper.folder.clone(), paper.folder.join(ANCILLARY)]).collect();
        let files =
            folders.iter().filter_map(|folder| fs::read_dir(Path::new(".").join(folder)).ok()).flatten().flatten();
        let is_bundle = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "evarc") && path.is_file();
        let files: BTreeSet<_> = files.map(|entry| entry.path()).filter(is_bundle).collect();
        let read =
            |file: &PathBuf| workspace.resolve(file.as_os_str()).map_err(|error| report.note(error.to_string())).ok();
        Ok(Self { workspace, named, beside: files.iter().filter_map(read).collect() })
    }

    /// The bundle that the numbers of this file ought to be from today.
    pub fn current(&self, file: &Path, header: &Header, is_only_file: bool) -> Result<Option<Found>> {
        let found = self.recording(file, header, is_only_file)?;
        found.map(|found| header.origin.as_published(self.workspace, found)).transpose()
    }

    fn recording(&self, file: &Path, header: &Header, is_only_file: bool) -> Result<Option<Found>> {
        let id = header.origin.anonymous_of.as_ref().unwrap_or(&header.id);
        let is_same = |found: &&Found| found.id.to_string() == *id;
        let is_namesake = |found: &&Found| found.bundle.name == header.name && found.bundle.kind != Kind::Replay;
        let only = self.named.first().filter(|_| is_only_file && self.named.len() == 1);
        if let Some(named) = self.named.iter().find(is_same).or_else(|| self.named.iter().find(is_namesake)) {
            return Ok(Some(named.clone()));
        }
        let kept =
            |text: &str| self.workspace.store.find(text).ok().map(|id| self.workspace.resolve(id.to_string().as_ref()));
        let same = || self.beside.iter().find(is_same).cloned().map(Ok).or_else(|| kept(id)).transpose();
        let (original, name) = match &header.origin.source {
            Source::Id => return Ok(same()?.or(only.cloned())),
            Source::Name(name) => (same()?, name),
            Source::File(path) => {
                let path = Path::new(".").join(file.parent().unwrap_or(file)).join(path);
                let is_there = split_choice(&path).0.is_file();
                (if is_there { Some(self.workspace.resolve(path.as_os_str())?) } else { same()? }, &header.name)
            }
        };
        // A file was chosen over the others beside it; only the store can know of a later recording.
        let is_chosen = matches!(header.origin.source, Source::File(_)) && original.is_some();
        let follows = |found: &Found| original.as_ref().is_none_or(|it| is_same_experiment(&it.bundle, &found.bundle));
        let mut later: Vec<Found> =
            self.beside.iter().filter(is_namesake).filter(|it| !is_chosen && follows(it)).cloned().collect();
        for logged in self.workspace.store.log()?.iter().filter(|it| it.name == *name && it.kind != Kind::Replay) {
            if let Some(found) = kept(&logged.id.to_string()).transpose()?.filter(follows) {
                later.push(found);
                break;
            }
        }
        Ok(later.into_iter().chain(original).max_by_key(|found| found.bundle.created).or(only.cloned()))
    }
}

/// A name that the author chose says so. But `python3` is the name of every script that was given none.
fn is_same_experiment(one: &Bundle, other: &Bundle) -> bool {
    fn args(bundle: &Bundle) -> &[BString] {
        bundle.world.as_ref().map_or(&[], |world| &world.process.args)
    }
    let metrics = |bundle: &Bundle| {
        let own = bundle.evaluation.as_ref()?.quantities.iter().filter(|quantity| !quantity.source.is_usage());
        Some(own.map(|quantity| quantity.name.clone()).collect::<BTreeSet<_>>())
    };
    let is_unnamed = args(other).first().is_some_and(|program| path::text(path::name(program)) == other.name);
    let measures_alike =
        metrics(one).zip(metrics(other)).is_some_and(|(one, other)| one == other || !one.is_disjoint(&other));
    !is_unnamed || args(one) == args(other) || measures_alike
}
