//! Reads a bundle file that anyone may have made. No member is read before its name and size are accounted for.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek};

use bstr::BString;

use super::{
    GUIDE, GUIDE_TEXT, LISTING, MANIFEST, OBJECTS, SIGNATURES, THIN, TRAILER_START, ZSTD_MAGIC, listing, member_name,
    thin, trailer,
};
use crate::error::{Context, Error, Result};
use crate::model::manifest::Manifest;
use crate::model::{Blob, Digest, Hashed, cbor};
use crate::store::pack::Range;
use crate::store::reader::hash;
use crate::store::staging::Meter;
use crate::store::{Found, Signatures, Signed, Staging, signatures};

/// The most that stock zstd accepts unasked: 128 MiB.
const MAX_WINDOW_LOG: u32 = 27;
/// tar fills its last record with zeros.
const MAX_PADDING: u64 = 1 << 20;

pub enum Fault {
    /// The file is not a sound bundle.
    Damaged(Error),
    /// That could not be told.
    Failed(Error),
}

/// What a sound bundle file says.
pub struct Archive {
    pub found: Found,
    pub signed: Signed,
    pub left_out: HashSet<Blob>,
}

/// Takes in the content of an object, and returns what it proved to be.
type Sink<'a> = &'a mut dyn FnMut(Blob, &mut dyn Read) -> Result<Blob>;

impl Staging {
    /// Verifies a bundle file, and stages each object of which the store has no sound copy.
    pub fn stage_file(&self, file: &File) -> Result<Found> {
        let mut stage = |blob: Blob, content: &mut dyn Read| {
            let is_sound = self.has(blob)? && self.damage_of(blob, &mut Meter::default())?.is_none();
            if is_sound { Ok(hash(content, blob.size)?) } else { self.put_stream(content, blob.size) }
        };
        let Archive { found, signed, left_out } = read(file, self.meter(file.metadata()?.len()), &mut stage)
            .map_err(|(Fault::Damaged(error) | Fault::Failed(error))| error)?;
        self.state().signatures.entry(found.id).or_default().extend(signed.signatures);
        self.state().left_out.entry(found.id).or_insert(left_out);
        Ok(found)
    }
}

pub fn read(file: &File, mut meter: Meter, sink: Sink) -> Result<Archive, Fault> {
    let mut file = meter.watch(file);
    let mut start = Vec::new();
    file.by_ref().take(4).read_to_end(&mut start)?;
    if start != ZSTD_MAGIC {
        let cause = if start.is_empty() { "it is empty" } else { "it does not begin as a zstd file does" };
        return Err(Fault::Damaged(Error::new(format!("not an evarc bundle: {cause}")).with_hint(
            "a bundle is written by `evarc record -o` or `evarc export`, and `evarc import` makes one of results; \
             a download may have saved a web page or a Git LFS pointer instead",
        )));
    }
    let input = Hashed::new(BufReader::with_capacity(128 << 10, start.as_slice().chain(file)));
    let mut decoder = zstd::Decoder::with_buffer(input)?.single_frame();
    decoder.window_log_max(MAX_WINDOW_LOG)?;

    let mut tar = tar::Archive::new(decoder);
    // Raw, since the crate would read a long name or a pax header of any size into memory.
    let archive = Members { entries: tar.entries()?.raw(true), ahead: None, sink }.read_bundle()?;

    let mut decoder = tar.into_inner();
    let mut padding = Vec::new();
    decoder.by_ref().take(MAX_PADDING).read_to_end(&mut padding)?;
    if padding.len() as u64 == MAX_PADDING || padding.iter().any(|byte| *byte != 0) {
        return Err(damaged("there is trailing data after the last member"));
    }
    check_trailer(decoder.into_inner())?;
    Ok(archive)
}

/// The id of the bundle whose file begins so. Nothing after its manifest is read.
pub fn id_in(file: impl Read) -> Option<Digest> {
    let mut tar = tar::Archive::new(zstd::Decoder::new(file).ok()?);
    let mut member =
        tar.entries().ok()?.raw(true).next()?.ok().filter(|it| *it.path_bytes() == *MANIFEST.as_bytes())?;
    let size = member.size();
    Manifest::check_size(size).ok()?;
    Some(hash(&mut member, size).ok()?.digest)
}

/// What a bundle file lacks, without staging what it holds. `None` if it is damaged.
pub fn left_out_of_file(mut file: &File) -> Result<Option<HashSet<Blob>>> {
    file.rewind()?;
    match read(file, Meter::default(), &mut |blob, content| Ok(hash(content, blob.size)?)) {
        Ok(archive) => Ok(Some(archive.left_out)),
        Err(Fault::Damaged(_)) => Ok(None),
        Err(Fault::Failed(error)) => Err(error),
    }
}

/// A file that was compressed anew by stock tools has no trailer, and its content has been verified all the same.
fn check_trailer(input: Hashed<impl Read>) -> Result<(), Fault> {
    let (input, before) = input.finish();
    let expected = trailer(before.digest);
    let mut rest = Vec::new();
    input.take(expected.len() as u64 + 1).read_to_end(&mut rest)?;
    match () {
        () if rest.is_empty() || rest == expected => Ok(()),
        () if expected.starts_with(&rest) => Err(truncated()),
        () if rest.len() == expected.len() => Err(wrong_checksum()),
        () => Err(damaged("there is trailing data after the archive")),
    }
}

/// Checks the trailer alone, if there is one. That tells a newer format from a damaged format number.
pub fn check_checksum(file: &File) -> Result<(), Fault> {
    let end = file.metadata()?.len().saturating_sub(TRAILER_START.len() as u64 + 32);
    let mut trailer = Vec::new();
    Range::new(file, end, u64::MAX).read_to_end(&mut trailer)?;
    match trailer.strip_prefix(&TRAILER_START) {
        Some(sum) if hash(&mut Range::new(file, 0, end), end)?.digest.0 != sum => Err(wrong_checksum()),
        _ => Ok(()),
    }
}

struct Members<'a, R: Read> {
    entries: tar::Entries<'a, R>,
    /// A member that was looked at and left for later.
    ahead: Option<(BString, tar::Entry<'a, R>)>,
    sink: Sink<'a>,
}

impl<'a, R: Read> Members<'a, R> {
    fn read_bundle(mut self) -> Result<Archive, Fault> {
        let mut member = self.expect(MANIFEST)?;
        Manifest::check_size(member.size()).map_err(invalid)?;
        let bytes = read_all(&mut member)?;
        Manifest::refuse_newer(&bytes).map_err(Fault::Failed)?;
        let manifest = Manifest::decode(&bytes).map_err(invalid)?;
        let head = Blob::of(&bytes);
        (self.sink)(head, &mut bytes.as_slice()).map_err(Fault::Failed)?;
        self.expect_text(GUIDE, GUIDE_TEXT)?;

        let mut parts = HashMap::new();
        let mut awaited = by_name(manifest.parts())?;
        while let Some((blob, mut member)) = self.next_object(&mut awaited)? {
            let bytes = read_all(&mut member)?;
            self.take(blob, &mut bytes.as_slice())?;
            // At once, so that padding is refused before a gigabyte of it has piled up.
            cbor::check_limits(&bytes).context("a part of the manifest is not valid").map_err(invalid)?;
            parts.insert(blob, bytes);
        }
        let bundle =
            manifest.assemble(&mut |part| Ok(parts.get(&part).cloned().unwrap_or_default())).map_err(invalid)?;
        let found = Found { id: head.digest, bundle };
        let mut awaited = by_name(found.bundle.blobs().into_iter().filter(|blob| !parts.contains_key(blob)))?;
        drop(parts);
        self.expect_text(LISTING, &listing::of(&found))?;
        let left_out = self.left_out(&found, &awaited)?;
        awaited.retain(|_, blob| !left_out.contains(blob));

        while let Some((blob, mut member)) = self.next_object(&mut awaited)? {
            self.take(blob, &mut member)?;
        }
        Ok(Archive { found, left_out, signed: Signed { manifest: bytes, signatures: self.read_signatures()? } })
    }

    fn left_out(&mut self, found: &Found, awaited: &HashMap<Digest, Blob>) -> Result<HashSet<Blob>, Fault> {
        self.ahead = self.next()?;
        let Some((_, mut member)) = self.ahead.take_if(|(name, _)| *name == THIN) else { return Ok(HashSet::new()) };
        let mut omissible = found.bundle.omissible();
        omissible.retain(|blob| awaited.contains_key(&blob.digest));
        let text = if member.size() <= thin::largest_size(&omissible) { read_all(&mut member)? } else { Vec::new() };
        thin::parse(&text, &omissible).ok_or_else(|| damaged(format!("{THIN} is not a list of the bundle's inputs")))
    }

    /// Nothing else may follow the objects.
    fn read_signatures(&mut self) -> Result<Signatures, Fault> {
        let mut all = Signatures::new();
        while let Some((name, mut member)) = self.next()? {
            let digest =
                str::from_utf8(&name).ok().and_then(|name| signatures::digest_in(name.strip_prefix(SIGNATURES)?));
            let digest = digest.filter(|digest| !all.contains_key(digest)).ok_or_else(|| unexpected(&name))?;
            signatures::check_limits(all.len() + 1, member.size()).map_err(invalid)?;
            let signature = read_all(&mut member)?;
            if Digest::of(&signature) != digest {
                return Err(damaged(format!("the signature {name} is damaged: it does not match its digest")));
            }
            all.insert(digest, signature);
        }
        Ok(all)
    }

    fn next(&mut self) -> Result<Option<(BString, tar::Entry<'a, R>)>, Fault> {
        if self.ahead.is_some() {
            return Ok(self.ahead.take());
        }
        let Some(member) = self.entries.next().transpose()? else { return Ok(None) };
        let name = BString::from(member.path_bytes().into_owned());
        if !member.header().entry_type().is_file() {
            return Err(damaged(format!(
                "the member {name:?} is a link, a folder or a special entry, not a plain file"
            )));
        }
        Ok(Some((name, member)))
    }

    fn expect(&mut self, expected: &str) -> Result<tar::Entry<'a, R>, Fault> {
        match self.next()? {
            Some((name, member)) if name == expected => Ok(member),
            Some((name, _)) => Err(damaged(format!("it has the member {name:?} where a bundle has {expected}"))),
            None => Err(damaged(format!("it lacks the member {expected}"))),
        }
    }

    fn expect_text(&mut self, name: &str, text: &str) -> Result<(), Fault> {
        let mut member = self.expect(name)?;
        if member.size() != text.len() as u64 || read_all(&mut member)? != text.as_bytes() {
            return Err(damaged(format!("{name} does not match the manifest: one of them was changed")));
        }
        Ok(())
    }

    /// `None` once no object is awaited.
    fn next_object(&mut self, awaited: &mut HashMap<Digest, Blob>) -> Result<Option<(Blob, tar::Entry<'a, R>)>, Fault> {
        if awaited.is_empty() {
            return Ok(None);
        }
        let Some((name, member)) = self.next()?.filter(|(name, _)| name != LISTING) else {
            let first = awaited.keys().min().map(|digest| member_name(*digest)).unwrap_or_default();
            return Err(damaged(format!("it lacks {} of its objects, such as {first}", awaited.len())));
        };
        let digest = str::from_utf8(&name).ok().and_then(|name| Digest::from_hex(name.strip_prefix(OBJECTS)?));
        let blob = digest.and_then(|digest| awaited.remove(&digest)).ok_or_else(|| unexpected(&name))?;
        if member.size() != blob.size {
            return Err(damaged(format!(
                "{name} has a size of {} bytes, where the manifest states {}",
                member.size(),
                blob.size
            )));
        }
        Ok(Some((blob, member)))
    }

    fn take(&mut self, blob: Blob, content: &mut dyn Read) -> Result<(), Fault> {
        let mut content = Blamed { content, fault: None };
        match (self.sink)(blob, &mut content) {
            Ok(got) if got == blob => Ok(()),
            Ok(got) if got.size < blob.size => Err(truncated()),
            Ok(_) => Err(damaged(format!("object {} is damaged: its content does not match its digest", blob.digest))),
            Err(error) => Err(content.fault.unwrap_or(Fault::Failed(error))),
        }
    }
}

/// Remembers that it was the file that failed, and not the sink.
struct Blamed<'a> {
    content: &'a mut dyn Read,
    fault: Option<Fault>,
}

impl Read for Blamed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.content.read(buffer).map_err(|error| {
            let kind = error.kind();
            self.fault = Some(error.into());
            kind.into()
        })
    }
}

fn by_name(blobs: impl IntoIterator<Item = Blob>) -> Result<HashMap<Digest, Blob>, Fault> {
    let mut named = HashMap::new();
    match blobs.into_iter().find_map(|blob| named.insert(blob.digest, blob)) {
        Some(twice) => Err(damaged(format!("object {} has two sizes", twice.digest.short()))),
        None => Ok(named),
    }
}

fn read_all(member: &mut tar::Entry<impl Read>) -> Result<Vec<u8>, Fault> {
    let mut bytes = Vec::new();
    member.read_to_end(&mut bytes)?;
    if bytes.len() as u64 == member.size() { Ok(bytes) } else { Err(truncated()) }
}

/// Only an error of the system leaves the file's soundness open; zstd's and tar's are about its bytes.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            _ if error.raw_os_error().is_some() => Self::Failed(error.into()),
            ErrorKind::UnexpectedEof => truncated(),
            _ => damaged(format!("the file is damaged: {}", error.to_string().escape_debug())),
        }
    }
}

fn invalid(error: Error) -> Fault {
    Fault::Damaged(error.with_hint("download the file again, or ask its author for a good copy"))
}

fn damaged(cause: impl Into<String>) -> Fault {
    invalid(Error::new(cause))
}

fn wrong_checksum() -> Fault {
    damaged("the file is damaged: its checksum is wrong")
}

fn truncated() -> Fault {
    damaged("the file is truncated")
}

fn unexpected(name: &BString) -> Fault {
    damaged(format!("the member {name:?} is unknown to the manifest, repeated or out of place"))
}
