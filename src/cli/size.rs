//! What a bundle lacks, what takes its space and what gives its author away, in words.

use std::collections::BTreeSet;

use serde::Serialize;

use super::output::{BOLD, DOUBTFUL, Page};
use crate::error::Result;
use crate::model::thin::Lack;
use crate::privacy::identity::{self, Finding, Identity, SEARCHED};
use crate::session::Workspace;
use crate::session::thin::Space;
use crate::store::{Found, Signatures};
use crate::text::{count, size, some_of, word};

/// `record -o` says what takes the space in a file above this size.
const WORTH_EXPLAINING: u64 = 20_000_000;

/// Labels and their lines.
pub fn lacks(lacks: &[Lack]) -> Vec<(&'static str, String)> {
    let named = |lack: &&Lack| format!("{} ({})", lack.file(), size(lack.size));
    let (digest_only, left_out): (Vec<_>, Vec<_>) = lacks.iter().partition(|lack| lack.digest_only);
    let (owned, data): (Vec<&Lack>, Vec<_>) = left_out.into_iter().partition(|lack| lack.package.is_some());
    let mut rows = Vec::new();
    if !owned.is_empty() {
        let packages = Vec::from_iter(owned.iter().filter_map(|it| it.package.as_ref()).collect::<BTreeSet<_>>());
        let bytes = owned.iter().fold(0u64, |sum, lack| sum.saturating_add(lack.size));
        let (files, of) = (count(owned.len(), "file"), count(packages.len(), "package"));
        rows.push(("thin", format!("lacks {files} ({}) of {of}: {}", size(bytes), some_of(&packages, 4))));
    }
    for (label, lead, files) in [("thin", "lacks ", data), ("digest only", "", digest_only)] {
        let names: Vec<_> = files.iter().map(named).collect();
        rows.extend((!names.is_empty()).then(|| (label, format!("{lead}{}", some_of(&names, 6)))));
    }
    rows
}

/// What an author should know of a bundle file before sending it.
#[derive(Serialize)]
pub struct Contents {
    lacking: Vec<Lack>,
    space: Space,
    #[serde(flatten)]
    identity: Identity,
}

impl Contents {
    /// `signatures` are those that the file holds.
    pub fn of(workspace: &Workspace, found: &Found, signatures: &Signatures) -> Result<Self> {
        workspace.watcher.step("looking for the author's names");
        let (bundle, left_out) = (&found.bundle, workspace.staging.left_out(found.id));
        let identity = identity::search(bundle, &left_out, signatures, &workspace.staging)?;
        Ok(Self { lacking: bundle.lacks(&left_out), space: Space::of(bundle, &left_out), identity })
    }

    pub fn write(&self, page: &mut Page) {
        lacks(&self.lacking).iter().for_each(|(label, line)| page.row(BOLD, label, line));
        if !self.space.largest.is_empty() {
            page.row(BOLD, "holds", self.totals());
            page.row(BOLD, "largest", self.largest(5));
        }
        let Identity { findings, partly_searched } = &self.identity;
        findings.iter().for_each(|finding| page.row(DOUBTFUL, "identifies", located(finding, 4)));
        if !partly_searched.is_empty() {
            let files = some_of(partly_searched, 3);
            page.row(
                DOUBTFUL,
                "unsearched",
                format!("names may also lie past the first {} of {files}", size(SEARCHED)),
            );
        }
        if !findings.is_empty() {
            page.row(BOLD, "hint", "for double-blind review, --anonymous takes these out");
        }
    }

    /// Labels and their lines, for a file of this size.
    pub fn in_short(&self, bytes: u64) -> Vec<(&'static str, String)> {
        let mut lines = lacks(&self.lacking);
        lines.extend((bytes > WORTH_EXPLAINING).then(|| ("largest", self.largest(3))));
        let findings: Vec<_> = self.identity.findings.iter().map(|finding| located(finding, 1)).collect();
        lines.extend((!findings.is_empty()).then(|| ("identifies its author", some_of(&findings, 6))));
        lines
    }

    fn totals(&self) -> String {
        let totals = self.space.totals.iter().map(|(kind, bytes)| format!("{} {}", word(kind), size(*bytes)));
        format!("{}, before compression", totals.collect::<Vec<_>>().join(", "))
    }

    fn largest(&self, most: usize) -> String {
        let items = self.space.largest.iter().take(most).map(|item| format!("{} {}", item.name, size(item.size)));
        items.collect::<Vec<_>>().join(", ")
    }
}

fn located(finding: &Finding, most_places: usize) -> String {
    let shown = &finding.places[..finding.places.len().min(most_places)];
    let more = Some(finding.count - shown.len()).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    format!("{} {} (in {}{})", word(finding.kind), finding.text, shown.join(", "), more.unwrap_or_default())
}
