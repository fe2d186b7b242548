//! What holds for all outcomes of a case: the author's rules, and when and where the runs took place.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;

use bstr::BString;
use globset::{Glob, GlobSet, GlobSetBuilder};
use regex::bytes::Regex;

use super::decide::Evidence;
use super::findings::Form;
use super::sides::Sides;
use super::text::Window;
use super::{Case, Side};
use crate::error::{Error, Result};
use crate::model::{Blob, Rules, path};

pub struct Setting<'a> {
    pub open: &'a dyn Fn(Blob) -> Result<Box<dyn Read + Send>>,
    /// Text that is a stamp outright.
    pub masks: Vec<(Form, Regex)>,
    pub ignored_files: GlobSet,
    /// Of the recording and of the first replay.
    pub windows: [Window; 2],
    pub evidence: Evidence,
    /// The recorded and the replayed pid or random id of each output that has one in its name.
    pub ids: HashSet<[BString; 2]>,
    /// The last part of the name of each file that the first replay wrote, and that is not ignored.
    pub written: HashSet<BString>,
    /// Those of each replay.
    pub known_pids: Vec<&'a [u32]>,
}

impl<'a> Setting<'a> {
    pub fn new(case: &Case<'a>, sides: &Sides<Side>) -> Result<Self> {
        let ignored = Ignored::new(case.rules)?;
        let masks = ignored.text.into_iter().map(|regex| (Form::Ignored, regex));
        let Side { run, world } = *sides.first();
        let is_judged = |file: &&BString| !ignored.files.is_match(path::text(path::portable(file, &world.project)));
        let files = run.outputs.iter().filter(|(_, entry)| entry.content().is_some()).map(|(file, _)| file);
        let written = files.filter(is_judged).map(|file| path::name(file).into()).collect();
        Ok(Self {
            open: case.open,
            masks: masks.chain(projects(sides).map(|regex| (Form::Project, regex))).collect(),
            ignored_files: ignored.files,
            windows: [case.recorded, *sides.first()].map(|side| Window::of(side.run)),
            evidence: Evidence::of(case),
            written,
            ids: HashSet::new(),
            known_pids: case.replays.iter().map(|replay| replay.pids).collect(),
        })
    }
}

/// Matches any side's project folder, if they are not all the same.
fn projects(sides: &Sides<Side>) -> Option<Regex> {
    let folders: BTreeSet<_> = sides.iter().map(|side| &side.world.project).filter(|folder| folder.len() > 1).collect();
    let longest_first: Vec<_> = folders.iter().rev().map(|folder| regex::escape(&path::text(folder))).collect();
    (folders.len() > 1).then(|| Regex::new(&format!(r"(?:{})(?-u:\b)", longest_first.join("|"))).ok())?
}

pub struct Ignored {
    text: Vec<Regex>,
    files: GlobSet,
}

impl Ignored {
    pub fn new(rules: &Rules) -> Result<Self> {
        let regex = |pattern: &String| {
            Regex::new(pattern).map_err(|error| {
                Error::new(format!("the text to ignore, `{pattern}`, is not a regular expression: {error}"))
                    .with_hint("put a backslash before a character that stands for itself, as in `\\(`")
            })
        };
        let bad_glob = |error: globset::Error| {
            Error::new(format!("the files to ignore are not a valid pattern: {error}"))
                .with_hint("write patterns such as `*.log` or `logs/**`")
        };
        let mut files = GlobSetBuilder::new();
        for pattern in &rules.ignore_files {
            let pattern = pattern.strip_prefix("file:").unwrap_or(pattern);
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            files.add(Glob::new(pattern).map_err(bad_glob)?);
            files.add(Glob::new(&format!("{pattern}/**")).map_err(bad_glob)?);
        }
        let text = rules.ignore_text.iter().map(regex).collect::<Result<_>>()?;
        Ok(Self { text, files: files.build().map_err(bad_glob)? })
    }
}
