//! What `export` and `attach` do and say for `--anonymous`.

use std::path::Path;

use serde::Serialize;

use super::output::{BOLD, DOUBTFUL, Page};
use crate::error::Result;
use crate::model::Verdict;
use crate::publish::anonymous::{self, Check, Draft};
use crate::publish::target::drafts_folder;
use crate::session::Workspace;
use crate::session::thin::Whereabouts;
use crate::store::Found;
use crate::text::{short_id, some_of, word};

#[derive(Serialize)]
pub struct Anonymity {
    /// The id of the bundle that names its author.
    original: String,
    rewritten: Vec<String>,
    #[serde(flatten)]
    check: Check,
}

/// `output` is the file that it is meant for.
pub fn make(workspace: &Workspace, original: &Found, with: &Whereabouts, output: &Path) -> Result<(Found, Anonymity)> {
    let draft = anonymous::draft(workspace, original, with)?;
    let check = anonymous::check(workspace, original, &draft, drafts_folder(output)?.path())?;
    let Draft { found, rewritten } = draft;
    Ok((found, Anonymity { original: original.id.to_string(), rewritten, check }))
}

impl Anonymity {
    pub fn write(&self, page: &mut Page) {
        page.row(
            BOLD,
            "anonymous",
            format!("made from {}; `evarc latex --anonymous` prints its new id", short_id(&self.original)),
        );
        if !self.rewritten.is_empty() {
            page.row(BOLD, "rewritten", some_of(&self.rewritten, 6));
        }
        match &self.check {
            Check::Replayed(verdict) if *verdict < Verdict::Inconclusive => {
                page.row(BOLD, "checked", format!("its outputs replay {}", word(verdict)));
            }
            Check::Replayed(verdict) => {
                page.row(
                    DOUBTFUL,
                    "unchecked",
                    format!("its replay is {}, and the original's is no better", word(verdict)),
                );
            }
            Check::NotReplayed(reason) => page.row(DOUBTFUL, "unchecked", format!("it was not replayed: {reason}")),
        }
    }
}
