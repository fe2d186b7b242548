//! Bundles as the embedded files of a PDF.

mod budget;
mod edit;
mod printed;
mod soundness;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;
use lopdf::{Dictionary, Document, Object, ObjectId};

use crate::error::{Error, Result};

/// Many viewers keep offsets in 31 bits.
const MAX_SIZE: u64 = 2_000_000_000;
pub const ENDING: &str = ".evarc";
/// Viewers look this far for the header, and for the closing mark.
const SLACK: usize = 1024;

pub struct Pdf {
    document: Document,
    is_complete: bool,
}

/// An embedded file whose name ends in `.evarc`.
#[derive(Clone)]
pub struct Attachment {
    pub name: String,
    pub description: String,
    stream: ObjectId,
}

/// Only a regular file is looked into, so that a pipe loses nothing.
pub fn is_at(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(SLACK as u64).read_to_end(&mut start)).is_ok()
        && start.find("%PDF-").is_some_and(|header| start[..header].is_utf8() && !start[..header].contains(&0))
}

/// `paper.pdf#table2` chooses one of several attached bundles.
pub fn split_choice(path: &Path) -> (&Path, Option<&str>) {
    let choice = path.as_os_str().as_bytes().rsplit_once_str("#").and_then(|(file, name)| {
        let file = Path::new(OsStr::from_bytes(file));
        let is_choice = !path.exists() && is_at(file);
        Some((file, Some(name.to_str().ok().filter(|_| is_choice)?)))
    });
    choice.unwrap_or((path, None))
}

impl Pdf {
    /// It gets past what damage it can: a bundle vouches for itself.
    pub fn read(path: &Path) -> Result<Self> {
        if path.metadata()?.len() > MAX_SIZE {
            return Err(too_large("the PDF"));
        }
        if !is_at(path) {
            File::open(path)?;
            return Err(Error::new("it is not a PDF").with_hint("name the typeset paper, such as paper.pdf"));
        }
        let bytes = std::fs::read(path)?;
        let document = budget::load(&bytes)?;
        if document.trailer.has(b"Encrypt") {
            return Err(encrypted());
        }
        document.catalog().map_err(|_| damaged("its catalog is missing"))?;
        Ok(Self { document, is_complete: bytes[bytes.len().saturating_sub(SLACK)..].contains_str("%%EOF") })
    }

    /// By name, whether they hang in the document's list or on a page.
    pub fn bundles(&self) -> Vec<Attachment> {
        let mut found = BTreeMap::new();
        self.visit(|object| found.extend(self.bundle_in(object).map(|bundle| (bundle.stream, bundle))));
        let mut bundles: Vec<Attachment> = found.into_values().collect();
        bundles.sort_by(|one, other| one.name.cmp(&other.name));
        bundles
    }

    /// The bundle of this name, with or without its ending, or else the only one.
    pub fn choose(&self, name: Option<&str>) -> Result<Attachment> {
        let all = self.bundles();
        let stem = |bundle: &Attachment| bundle.name[..bundle.name.len() - ENDING.len()].to_owned();
        let is_meant = |bundle: &&Attachment| name.is_none_or(|name| name == bundle.name || name == stem(bundle));
        let names = all.iter().take(20).map(|bundle| format!("{:?}", stem(bundle))).collect::<Vec<_>>().join(", ");
        match (&all.iter().filter(is_meant).collect::<Vec<_>>()[..], name) {
            ([only], _) => Ok((*only).clone()),
            _ if all.is_empty() => {
                self.check_structure()?;
                Err(Error::new("the PDF has no bundle attached").with_hint(
                    "arXiv and some publishers drop attachments: look for an ancillary file, or for the id or a \
                     DOI in the paper; an author adds a bundle with `evarc attach`",
                ))
            }
            ([], Some(name)) => {
                Err(Error::new(format!("the PDF has no bundle named {name:?}")).with_hint(format!("it has {names}")))
            }
            (several, _) => Err(Error::new(format!("the PDF has {} bundles attached: {names}", several.len()))
                .with_hint("choose one by writing #NAME after the file's name, as in paper.pdf#table2")),
        }
    }

    pub fn extract(&self, bundle: &Attachment, output: &mut impl Write) -> Result<()> {
        let stream = self.document.get_object(bundle.stream).and_then(Object::as_stream);
        let stream = stream.map_err(|_| damaged(format!("the content of {:?} is missing", bundle.name)))?;
        if !stream.dict.has(b"Filter") {
            return Ok(output.write_all(&stream.content)?);
        }
        // A bundle is compressed already, so one that swells much is none.
        match stream.decompress_to_writer(output, 16 * stream.content.len() + (16 << 20)) {
            Ok(_) => Ok(()),
            Err(lopdf::Error::IO(error)) if error.raw_os_error().is_some() => Err(error.into()),
            Err(error) => Err(damaged(format!("{:?} cannot be unpacked: {error}", bundle.name))),
        }
    }

    /// The bundle that a file specification embeds.
    fn bundle_in(&self, object: &Object) -> Option<Attachment> {
        let specification = self.dictionary(object)?;
        let files = self.dictionary(specification.get(b"EF").ok()?)?;
        let keys = [&b"UF"[..], b"F"];
        let stream = keys.iter().find_map(|key| files.get(key).and_then(Object::as_reference).ok())?;
        let text = |key: &&[u8]| lopdf::decode_text_string(specification.get_deref(key, &self.document).ok()?).ok();
        let name = keys.iter().find_map(text).filter(|name| name.to_ascii_lowercase().ends_with(ENDING))?;
        Some(Attachment { name, description: text(&&b"Desc"[..]).unwrap_or_default(), stream })
    }

    fn dictionary<'a>(&'a self, object: &'a Object) -> Option<&'a Dictionary> {
        self.document.dereference(object).ok()?.1.as_dict().ok()
    }

    /// Every object that the trailer leads to, nested ones and references too.
    fn visit<'a>(&'a self, mut see: impl FnMut(&'a Object)) {
        let mut seen = std::collections::HashSet::new();
        let mut waiting: Vec<&Object> = self.document.trailer.iter().map(|(_, value)| value).collect();
        while let Some(object) = waiting.pop() {
            see(object);
            match object {
                Object::Reference(id) if seen.insert(*id) => waiting.extend(self.document.objects.get(id)),
                _ => waiting.extend(children(object)),
            }
        }
    }
}

fn children(object: &Object) -> impl Iterator<Item = &Object> {
    let (items, entries) = match object {
        Object::Array(items) => (&items[..], None),
        Object::Dictionary(entries) | Object::Stream(lopdf::Stream { dict: entries, .. }) => (&[][..], Some(entries)),
        _ => (&[][..], None),
    };
    items.iter().chain(entries.into_iter().flat_map(|entries| entries.iter().map(|(_, value)| value)))
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the PDF is damaged: {cause}"))
        .with_hint("typeset or download it again; `qpdf IN.pdf OUT.pdf` repairs some damage")
}

fn encrypted() -> Error {
    Error::new("the PDF is encrypted")
        .with_hint("`qpdf --decrypt --password=PASSWORD IN.pdf OUT.pdf` writes a plain copy")
}

fn too_large(what: &str) -> Error {
    Error::new(format!("{what} is larger than the {} GB that a PDF can hold", MAX_SIZE / 1_000_000_000)).with_hint(
        "make the bundle smaller with `evarc export --thin`, or deposit it in an archive and print its id in the paper",
    )
}
