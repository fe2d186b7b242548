//! Whether a LaTeX paper still says what its bundles do.

mod candidates;
mod figures;
mod folders;
mod macros;
mod numbers;
mod paper;
mod source;

use std::ffi::OsString;
use std::fmt;
use std::path::Path;

use globset::{Glob, GlobSetBuilder};
use serde::Serialize;

use super::numbers::Language;
use crate::error::{Error, Result};
use crate::session::Workspace;

#[derive(Default, Serialize)]
pub struct Report {
    pub ok: bool,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    /// How many uses of numbers and figures were checked.
    pub numbers: usize,
    pub figures: usize,
    pub exempt: usize,
    /// The ids of those that the numbers were compared with.
    pub bundles: Vec<String>,
}

#[derive(Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub at: Place,
    pub rule: Problem,
    pub detail: String,
}

#[derive(Clone, PartialEq, Serialize)]
pub struct Place {
    pub file: String,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    Gone,
    Stale,
    Edited,
    Ambiguous,
    NoBundle,
    Figure,
    MissingFile,
}

/// `ignored` are globs for figures that no experiment makes.
pub fn check(workspace: &Workspace, file: &Path, bundles: &[OsString], ignored: &[Glob]) -> Result<Report> {
    if Language::of(file) != Language::Latex || crate::formats::pdf::is_at(file) {
        return Err(
            Error::new(format!("{} is not LaTeX source", file.display())).with_hint("name the paper's main .tex file")
        );
    }
    let ignored = ignored.iter().cloned().fold(&mut GlobSetBuilder::new(), |set, glob| set.add(glob)).build();
    let ignored = ignored.map_err(|error| Error::new(error.to_string()))?;
    let mut paper = paper::read(file)?;
    let mut report = std::mem::take(&mut paper.report);
    let candidates = candidates::Candidates::new(workspace, &paper, bundles, &mut report)?;
    let current = numbers::check(&paper, &candidates, &mut report)?;
    figures::check(&paper, &candidates, &current, &ignored, &mut report)?;
    for named in
        candidates.named.iter().filter(|named| !current.is_empty() && current.iter().all(|it| it.id != named.id))
    {
        let (name, id) = (&named.bundle.name, named.id.short());
        report.note(format!("none of the paper's numbers is from {name} ({id}), which --bundle names"));
    }
    if report.numbers + report.figures == 0 {
        report.note("the paper uses no \\evarc number and no figure, so nothing was compared".into());
    }
    let bundles = current.iter().map(|found| found.id.to_string()).collect();
    Ok(Report { ok: report.findings.is_empty(), bundles, ..report })
}

impl Report {
    fn find(&mut self, at: Place, rule: Problem, detail: String) {
        if self.findings.last().is_none_or(|last| last.at != at || last.detail != detail) {
            self.findings.push(Finding { at, rule, detail });
        }
    }

    fn note(&mut self, note: String) {
        self.notes.push(note);
    }
}

impl Problem {
    pub fn hint(self) -> &'static str {
        match self {
            Self::Gone | Self::Stale | Self::Edited => {
                "`evarc latex BUNDLE -o FILE` writes the numbers anew, and lists their names"
            }
            Self::Ambiguous => "write BUNDLE:NAME, or give one bundle's numbers a --prefix",
            Self::NoBundle => "put the bundle's file beside the paper, or name it with --bundle",
            Self::Figure => {
                "record the command that draws the figure; exempt a drawing or a logo \
                 with `% evarc: ignore` on its line, or with --ignore"
            }
            Self::MissingFile => {
                "paths count from the main file's folder; `% evarc: ignore` exempts a file that comes with TeX"
            }
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}
