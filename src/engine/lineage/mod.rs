//! Walks from a file or a bundle back through the bundles that made its inputs.

mod producer;
mod report;
mod stale;
mod walk;

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use bstr::BString;
use producer::{Catalogue, Sought};
pub use report::{Input, Lineage, State, Step, Subject};
use walk::Graph;

use crate::error::{Context, Error, Result};
use crate::formats::pdf::{self, Pdf};
use crate::model::flow::{Item, Via};
use crate::model::{Layer, nanoseconds, path};
use crate::session::Workspace;
use crate::store::Found;

/// `what` is a file that a bundle made, else a bundle, else any other file. The steps are checked against the disk.
pub fn trace(workspace: &Workspace, what: &OsStr) -> Result<Lineage> {
    let mut catalogue = Catalogue::open(workspace)?;
    let file = Path::new(what);
    let item = file.is_file().then(|| item_of(workspace, file)).transpose()?;
    if let Some(item) = &item
        && let Some((node, made)) = catalogue.producer(&Sought::on_disk(item), &[])?
    {
        let graph = Graph::behind(&mut catalogue, node)?;
        let mut lineage = graph.describe();
        stale::check(&mut catalogue, &graph, Some((item, &made)), &mut lineage)?;
        let subject = Subject { made_as: Some(made.name), ..Subject::new(file, Some(item)) };
        return Ok(Lineage { file: Some(subject), notes: catalogue.notes, ..lineage });
    }
    match workspace.resolve(what) {
        Ok(found) => {
            let node = catalogue.add(&found);
            let graph = Graph::behind(&mut catalogue, node)?;
            let mut lineage = graph.describe();
            stale::check(&mut catalogue, &graph, None, &mut lineage)?;
            Ok(Lineage { notes: catalogue.notes, ..lineage })
        }
        Err(error) if holds_a_bundle(file) => Err(error),
        Err(error) => {
            let writer = catalogue.last_writer(&place_of(file)?)?.map(|(node, _)| Step::of(&node));
            match (&item, &writer) {
                (None, None) if file.is_dir() => Err(Error::new(format!("{} is a folder", file.display()))
                    .with_hint("name a file in it, or the bundle that made it")),
                (None, None) if what.as_encoded_bytes().contains(&b'/') => {
                    Err(Error::new(format!("{} is no file, and no bundle of the store wrote it", file.display())))
                }
                (None, None) => Err(error),
                _ => {
                    let subject = Subject { once_written_by: writer, ..Subject::new(file, item.as_ref()) };
                    Ok(Lineage { file: Some(subject), notes: catalogue.notes, ..Lineage::default() })
                }
            }
        }
    }
}

/// From the store alone, for those who will read it on another machine. No step is stale.
pub fn ancestry(workspace: &Workspace, found: &Found) -> Result<Lineage> {
    let mut catalogue = Catalogue::open(workspace)?;
    let node = catalogue.add(found);
    let lineage = Graph::behind(&mut catalogue, node)?.describe();
    Ok(Lineage { notes: catalogue.notes, ..lineage })
}

/// One that cannot be read is no figure that nobody made.
fn holds_a_bundle(file: &Path) -> bool {
    let (file, _) = pdf::split_choice(file);
    file.extension().is_some_and(|ending| ending == "evarc")
        || pdf::is_at(file) && Pdf::read(file).is_ok_and(|paper| !paper.bundles().is_empty())
}

fn item_of(workspace: &Workspace, file: &Path) -> Result<Item> {
    workspace.watcher.step(&format!("reading {}", file.display()));
    let read = || {
        let (via, blob) = (via(place_of(file)?, &file.metadata()?), workspace.staging.blob_of(file)?);
        let name = path::text(path::of(file.strip_prefix(".").unwrap_or(file)));
        Ok::<_, Error>(Item { name, blob, via, layer: Layer::Instance, run: None })
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}

fn via(path: BString, found: &Metadata) -> Via {
    let mtime = nanoseconds(found.mtime(), found.mtime_nsec());
    Via::File { path, mtime, mode: found.mode(), masked: false }
}

/// As a recording would name it: absolute, with its links resolved. The file need not exist.
fn place_of(file: &Path) -> Result<BString> {
    let whole = std::path::absolute(file)?;
    let in_real_folder = || Some(whole.parent()?.canonicalize().ok()?.join(whole.file_name()?));
    let real = whole.canonicalize().ok().or_else(in_real_folder);
    Ok(path::absolute(b"/", path::of(real.as_ref().unwrap_or(&whole))))
}
