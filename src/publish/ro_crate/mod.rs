//! A bundle as a Process Run Crate: a zip of the bundle, its report, and the project's inputs and outputs.

mod credit;
mod metadata;

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

pub use credit::Credit;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::naming::file_name;
use super::report;
use super::target::drafts_folder;
use crate::engine::show;
use crate::error::{Error, Result};
use crate::model::flow::{Item, Via};
use crate::model::{Blob, Bundle, Digest};
use crate::session::Workspace;
use crate::store::{Found, write_atomically};

const METADATA: &str = "ro-crate-metadata.json";
const REPORT: &str = "report.html";
/// With room below 4 GiB for content that grows when it is deflated.
const NEEDS_ZIP64: u64 = 3 << 30;

/// An input or output, and where it lies in the zip.
struct Member {
    place: String,
    item: Item,
}

/// All but the metadata.
struct Contents {
    archive: (String, Blob),
    report: Blob,
    members: Vec<Member>,
}

pub fn write(workspace: &Workspace, found: &Found, credit: &Credit, file: &Path) -> Result<()> {
    let Workspace { staging, watcher, .. } = workspace;
    let (summary, report) = (show::summarise(found)?, report::page(workspace, found)?);
    watcher.step(&format!("writing {}", file.display()));
    let drafts = drafts_folder(file)?;
    let packed = drafts.path().join("bundle");
    staging.export(found, &packed)?;
    let archive = (file_name(&found.bundle.name), staging.blob_of(&packed)?);
    let contents =
        Contents { archive, report: Blob::of(&report), members: members(&found.bundle, &staging.left_out(found.id)) };
    let metadata = format!("{:#}\n", metadata::of(&summary, &found.bundle, credit, &contents));
    write_atomically(file, |file| {
        let mut zip = ZipWriter::new(BufWriter::new(file));
        let mut add = |place: &str, size: u64, options: SimpleFileOptions, content: &mut dyn Read| {
            zip.start_file(place, options.large_file(size >= NEEDS_ZIP64)).map_err(failed)?;
            Ok::<_, Error>(io::copy(content, &mut zip).map(drop)?)
        };
        let plain =
            SimpleFileOptions::default().compression_method(CompressionMethod::Deflated).unix_permissions(0o644);
        add(METADATA, metadata.len() as u64, plain, &mut metadata.as_bytes())?;
        add(REPORT, contents.report.size, plain, &mut report.as_bytes())?;
        let (name, archive) = &contents.archive;
        add(name, archive.size, plain.compression_method(CompressionMethod::Stored), &mut File::open(&packed)?)?;
        for Member { place, item } in &contents.members {
            let is_program = matches!(item.via, Via::File { mode, .. } if mode & 0o100 != 0);
            let options = if is_program { plain.unix_permissions(0o755) } else { plain };
            add(place, item.blob.size, options, &mut staging.open(item.blob)?)?;
        }
        Ok(zip.finish().map_err(failed)?.flush()?)
    })
}

/// The bundle in this crate, if evarc wrote it.
pub fn id_in(file: File) -> Option<Digest> {
    let mut zip = zip::ZipArchive::new(file).ok()?;
    [METADATA, REPORT].iter().zip(0..).all(|(name, place)| zip.index_for_name(name) == Some(place)).then_some(())?;
    crate::store::id_in(zip.by_index(2).ok()?)
}

fn failed(error: zip::result::ZipError) -> Error {
    io::Error::from(error).into()
}

/// What lies outside the project is only in the bundle, and an input that the bundle lacks is not beside it either.
fn members(bundle: &Bundle, left_out: &HashSet<Blob>) -> Vec<Member> {
    let mut flow = bundle.flow();
    let lacking: HashSet<_> = bundle.lacks(left_out).into_iter().map(|lack| lack.path).collect();
    flow.read.retain(|item| item.path().is_none_or(|path| !lacking.contains(path)));
    let mut taken = HashSet::new();
    let mut member = |item: Item| {
        let folder = match (item.run, item.path()) {
            (_, None) => "streams".into(),
            (None, _) => "inputs".into(),
            (Some(run), _) => bundle.outcome_name("outputs", bundle.runs[run].cell).replace('/', "_"),
        };
        let name = if item.path().is_some() { item.name.clone() } else { item.name.replace('/', "_") };
        // Some programs that unpack a zip take a backslash for a slash.
        let wanted = format!("{folder}/{name}").replace(|c: char| c == '\\' || c.is_control(), "_");
        let mut places = [wanted.clone()].into_iter().chain((2..).map(|number| format!("{wanted}~{number}")));
        Member { place: places.find(|place| taken.insert(place.clone())).unwrap_or_default(), item }
    };
    flow.read.into_iter().chain(flow.made).filter(|item| !item.name.starts_with('/')).map(&mut member).collect()
}
