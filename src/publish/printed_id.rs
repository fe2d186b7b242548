//! Whether a paper prints the id of another bundle than the one that it carries.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::error::Result;
use crate::formats::pdf::{self, Pdf};
use crate::model::Digest;
use crate::model::notice::Notice;
use crate::session::Workspace;

/// A paper may also print the digest of its data, or a commit, so the words before an id have to say what it is.
/// The text has no spaces, and the letters `a` to `f` may run on into the id.
const ANNOUNCED: &str = r"(?i:bundle|evarc)[^.;]{0,100}?(?:\.\d[^.;]{0,30}?){0,3}?([0-9a-f]{64})(?:[^0-9a-f]|$)|(?i:bundle|evarc)(?i:id)?[:(]?([0-9a-f]{8})(?:[^0-9a-f]|$)";

static PRINTED: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(ANNOUNCED));

/// `None` if the paper prints this id, no id, or only those of other bundles that it carries.
pub fn mismatch(workspace: &Workspace, paper: &Pdf, id: Digest, keeps_others: bool) -> Result<Option<Notice>> {
    let text = paper.printed_text();
    if text.contains(&id.short()) {
        return Ok(None);
    }
    let announced = PRINTED.iter().flat_map(|pattern| pattern.captures_iter(&text));
    let announced = announced.filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()[..8].to_owned()));
    let known = workspace.store.log()?.into_iter().map(|logged| logged.id.short());
    let mut printed: Vec<String> = announced.chain(known.filter(|short| text.contains(short))).collect();
    // `attach` writes the id into the description of each attachment.
    let others = paper.bundles().into_iter().filter(|_| keeps_others);
    let others = Vec::from_iter(others.filter(|other| !other.description.contains(&id.to_string())));
    printed.retain(|short| !others.iter().any(|other| other.description.contains(short)));
    Ok(printed.into_iter().next().map(|printed| Notice::PaperPrintsOther { printed, attached: id.short() }))
}

/// For what a user has typed in place of a bundle, if that is a paper.
pub fn mismatch_in(workspace: &Workspace, typed: &Path, id: Digest) -> Result<Option<Notice>> {
    let (file, _) = pdf::split_choice(typed);
    if pdf::is_at(file) { mismatch(workspace, &Pdf::read(file)?, id, true) } else { Ok(None) }
}
