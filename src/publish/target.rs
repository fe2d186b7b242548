//! The file that `-o` names. A slip there must cost neither a paper nor a bundle.

use std::path::Path;

use tempfile::TempDir;

use super::text_file::is_placeholder;
use crate::error::{Context, Error, Result};
use crate::formats::pdf;
use crate::store::looks_like_bundle;

/// Before any long work is done. The file is replaced by a rename, which would also replace a device.
pub fn check_writable(file: &Path) -> Result<()> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
    let fault = match rustix::fs::access(folder, rustix::fs::Access::WRITE_OK) {
        _ if file == Path::new("-") => "-o takes a file, and not standard output".into(),
        _ if file.exists() && !file.is_file() => "it is not a regular file".into(),
        Err(errno) => format!("{}: {errno}", folder.display()),
        Ok(()) => return Ok(()),
    };
    Err(Error::new(format!("cannot write {}: {fault}", file.display()))
        .with_hint("give -o a file in a folder that you can write to"))
}

/// Before a bundle file is written there.
pub fn check_for_bundle(file: &Path) -> Result<()> {
    check_no_paper(file, "give -o a file such as run.evarc; `evarc attach` adds a bundle to a PDF")
}

/// Before a report, a table or another export is written there.
pub fn check_for_document(file: &Path) -> Result<()> {
    let hint = "give -o another file, or remove this one first";
    let is_bundle = ends_in(file, "evarc") && looks_like_bundle(file);
    if is_bundle { Err(would_be_lost(file, "a bundle").with_hint(hint)) } else { check_no_paper(file, hint) }
}

/// Before a PDF is written there.
pub fn check_for_paper(file: &Path) -> Result<()> {
    match pdf::is_at(file) || is_placeholder(file) {
        true => Ok(()),
        false => Err(would_be_lost(file, "not a PDF").with_hint("give -o a PDF, which may be the paper itself")),
    }
}

/// For the parts of an export. It lies beside the file, where there is room for them.
pub(super) fn drafts_folder(file: &Path) -> Result<TempDir> {
    let folder = std::path::absolute(file)?.with_file_name("");
    let drafts = tempfile::Builder::new().prefix(".evarc-").tempdir_in(folder);
    drafts.with_context(|| format!("cannot write {}", file.display()))
}

fn check_no_paper(file: &Path, hint: &str) -> Result<()> {
    match pdf::is_at(file) || ends_in(file, "tex") && !is_placeholder(file) {
        true => Err(would_be_lost(file, "a paper").with_hint(hint)),
        false => Ok(()),
    }
}

fn ends_in(file: &Path, ending: &str) -> bool {
    file.is_file() && file.extension().is_some_and(|own| own == ending)
}

fn would_be_lost(file: &Path, what: &str) -> Error {
    Error::new(format!("{} is {what}, and would be lost", file.display()))
}
