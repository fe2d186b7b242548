//! The file that `-o` names. It replaces only a file of its own kind, and never at the cost of a bundle.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use bstr::ByteSlice;
use tempfile::TempDir;

use super::{csv, numbers, prov, report, ro_crate};
use crate::error::{Context, Error, Result};
use crate::formats::pdf::{self, Pdf};
use crate::model::{Digest, Exit};
use crate::session::Workspace;
use crate::store::{self, Found};

/// The label of an image that has the id of its bundle.
pub const IMAGE_REVISION: &str = "org.opencontainers.image.revision";

/// Every kind of file shows in so many bytes that evarc wrote it.
const HEAD: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Bundle,
    Csv,
    Image,
    Prov,
    Crate,
    Report,
    Numbers,
    /// A PDF with a bundle attached.
    Paper,
}

impl Kind {
    /// `None` for a file that evarc did not write.
    fn of(file: &Path) -> Result<Option<Self>> {
        let head = head_of(file)?;
        let is_named_bundle = file.extension().is_some_and(|ending| ending == "evarc");
        Ok(Some(match () {
            () if store::id_in(&head[..]).is_some() || is_named_bundle && store::looks_like_bundle(file) => {
                Self::Bundle
            }
            () if pdf::is_at(file) => {
                return Ok(Pdf::read(file).ok().filter(|it| !it.bundles().is_empty()).map(|_| Self::Paper));
            }
            () if csv::is_export(&head) => Self::Csv,
            () if id_in_image(&head).is_some() => Self::Image,
            () if ro_crate::id_in(File::open(file)?).is_some() => Self::Crate,
            () if prov::is_export(BufReader::new(File::open(file)?)) => Self::Prov,
            () if report::is_page(&head) => Self::Report,
            () if numbers::is_written(&head) => Self::Numbers,
            () => return Ok(None),
        }))
    }

    fn name(self) -> &'static str {
        match self {
            Self::Bundle => "a bundle",
            Self::Csv => "a table of samples",
            Self::Image => "an image",
            Self::Prov => "a PROV document",
            Self::Crate => "an RO-Crate",
            Self::Report => "a report",
            Self::Numbers => "a file of numbers",
            Self::Paper => "a paper",
        }
    }
}

fn head_of(file: &Path) -> Result<Vec<u8>> {
    let mut head = Vec::new();
    File::open(file)
        .and_then(|it| it.take(HEAD).read_to_end(&mut head))
        .with_context(|| format!("cannot read {}", file.display()))?;
    Ok(head)
}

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

/// Whether a file of this kind may be written there: nothing is there, or an empty file, or one of the same kind.
pub fn check(file: &Path, kind: Kind) -> Result<()> {
    check_writable(file)?;
    if !file.exists() || head_of(file)?.trim().is_empty() {
        return Ok(());
    }
    let (found, is_pdf) = (Kind::of(file)?, pdf::is_at(file));
    let what = match found {
        Some(found) if found == kind => return Ok(()),
        Some(found) => found.name(),
        None if is_pdf && kind == Kind::Paper => "another paper",
        None if is_pdf || file.extension().is_some_and(|ending| ending == "tex") => "a paper",
        None => "not a file that evarc wrote",
    };
    let hint = match kind {
        Kind::Bundle if is_pdf => "give -o a file such as run.evarc; `evarc attach` adds a bundle to a PDF",
        _ => "give -o another file, or remove this one first",
    };
    Err(would_be_lost(file, what).with_hint(hint))
}

/// The same, and that the bundle which the file holds may give way to `new`. That is `None` before it is recorded.
pub fn check_for(workspace: &Workspace, file: &Path, kind: Kind, new: Option<&Found>) -> Result<()> {
    check(file, kind)?;
    if !file.exists() {
        return Ok(());
    }
    match kind {
        Kind::Bundle => check_bundle(workspace, &File::open(file)?, file, new),
        Kind::Image => id_in_image(&head_of(file)?).map_or(Ok(()), |old| check_kept(workspace, old, file, new)),
        Kind::Crate => ro_crate::id_in(File::open(file)?).map_or(Ok(()), |old| check_kept(workspace, old, file, new)),
        Kind::Csv | Kind::Prov | Kind::Report | Kind::Numbers | Kind::Paper => Ok(()),
    }
}

/// For a bundle file that is about to be replaced. `holder` is the file that the user knows it by.
pub(super) fn check_bundle(workspace: &Workspace, old: &File, holder: &Path, new: Option<&Found>) -> Result<()> {
    let Some(id) = store::id_in(old) else { return Ok(()) };
    let lacked_by_store = workspace.store.left_out_of(id)?;
    if lacked_by_store.as_ref().is_none_or(|lacked| !lacked.is_empty()) {
        // A damaged file is no copy.
        let Some(lacked) = store::left_out_of_file(old)? else { return Ok(()) };
        let lacked_by_new = new.filter(|new| new.id == id).map(|new| workspace.staging.left_out(new.id));
        if !lacked_by_store.into_iter().chain(lacked_by_new).any(|other| other.is_subset(&lacked)) {
            return Err(only_copy(holder, id));
        }
    }
    check_not_worse(workspace, id, holder, new)
}

/// For a bundle inside an image or a crate.
fn check_kept(workspace: &Workspace, old: Digest, holder: &Path, new: Option<&Found>) -> Result<()> {
    let is_written_again = new.is_some_and(|new| new.id == old && workspace.staging.left_out(old).is_empty());
    if is_written_again || workspace.store.left_out_of(old)?.is_some_and(|lacked| lacked.is_empty()) {
        return check_not_worse(workspace, old, holder, new);
    }
    Err(only_copy(holder, old).with_hint("give -o another file, or remove this one first"))
}

fn check_not_worse(workspace: &Workspace, old: Digest, holder: &Path, new: Option<&Found>) -> Result<()> {
    let Some(new) = new.filter(|new| new.id != old && new.bundle.exit() != Exit::Code(0)) else { return Ok(()) };
    if !is_good(workspace, old) {
        return Ok(());
    }
    Err(Error::new(format!(
        "{} keeps its run, which ended well: this one ended with {}",
        holder.display(),
        new.bundle.exit()
    ))
    .with_hint("give -o another file, or remove this one first"))
}

/// Whether the bundle file there is that of a kept run which ended well.
pub fn holds_good_run(workspace: &Workspace, file: &Path) -> bool {
    File::open(file).ok().and_then(store::id_in).is_some_and(|id| is_good(workspace, id))
}

fn is_good(workspace: &Workspace, id: Digest) -> bool {
    workspace.resolve(id.to_string().as_ref()).is_ok_and(|found| found.bundle.exit() == Exit::Code(0))
}

/// For the parts of an export. It lies beside the file, where there is room for them.
pub fn drafts_folder(file: &Path) -> Result<TempDir> {
    let folder = std::path::absolute(file)?.with_file_name("");
    let drafts = tempfile::Builder::new().prefix(".evarc-").tempdir_in(folder);
    drafts.with_context(|| format!("cannot write {}", file.display()))
}

fn only_copy(file: &Path, id: Digest) -> Error {
    would_be_lost(file, &format!("the only full copy of bundle {}", id.short()))
        .with_hint(format!("keep it with `evarc import {}`, give -o another file, or remove this one", file.display()))
}

fn would_be_lost(file: &Path, what: &str) -> Error {
    Error::new(format!("{} is {what}, and would be lost", file.display()))
}

/// The bundle in the image that begins so, if evarc wrote it. Its configuration comes before its layers.
fn id_in_image(head: &[u8]) -> Option<Digest> {
    let is_ours = head.starts_with(b"blobs/") && head.contains_str("/.evarc/evarc");
    let (_, rest) = head.split_once_str(&format!("\"{IMAGE_REVISION}\":\"")).filter(|_| is_ours)?;
    Digest::from_hex(rest.get(..64)?.to_str().ok()?)
}
