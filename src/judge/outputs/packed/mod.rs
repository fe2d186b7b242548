//! Formats that hold members and stamps: archives, compressed streams, images, documents and files of results.

mod ar;
mod compressed;
mod datatype;
mod guard;
mod hdf5;
mod netcdf;
mod notebook;
mod npy;
mod order;
mod parquet;
mod pdf;
mod pickle;
mod png;
mod rows;
mod safetensors;
mod sqlite;
mod tar;
mod tensorboard;
mod zip;

use std::cell::Cell;
use std::io::{self, BufReader, Cursor, Read};

use bstr::{BString, ByteSlice};
use bytes::Bytes;

use super::content::{self, Input, Kind, Location, read_up_to};
use super::findings::{Change, Findings, Form, within};
use super::sides::Sides;
use super::{pictures, text};
use crate::model::path;

/// The size up to which a document is taken apart in memory.
const MAX_DOCUMENT: u64 = 32 << 20;
/// The size up to which a file of results that cannot be read from the front is held in memory.
const MAX_HELD: u64 = 1 << 30;
/// What a member costs of the allowance, so that empty ones are bounded too.
const MEMBER_COST: u64 = 512;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Compressed(compressed::Method),
    Tar,
    Zip,
    Ar,
    Png,
    Pdf,
    Notebook,
    Npy,
    Pickle,
    Safetensors,
    TensorBoard,
    Sqlite,
    Parquet,
    Hdf5,
    NetCdf,
}

impl Format {
    pub fn of(head: &[u8], name: &[u8]) -> Option<Self> {
        let magic = [
            (&b"PK\x03\x04"[..], Self::Zip),
            (ar::MAGIC, Self::Ar),
            (png::MAGIC, Self::Png),
            (b"%PDF-", Self::Pdf),
            (npy::MAGIC, Self::Npy),
            (sqlite::MAGIC, Self::Sqlite),
            (parquet::MAGIC, Self::Parquet),
        ];
        // Those that begin with a length come first, since a length can look like any short signature.
        let tests = [
            (tensorboard::begins as fn(&[u8]) -> bool, Self::TensorBoard),
            (safetensors::begins, Self::Safetensors),
            (hdf5::begins, Self::Hdf5),
            (netcdf::begins, Self::NetCdf),
            (pickle::begins, Self::Pickle),
        ];
        if head.get(257..262) == Some(b"ustar") && head.contains(&0) {
            Some(Self::Tar)
        } else if path::extension(name) == "ipynb" || notebook::begins(head) {
            Some(Self::Notebook)
        } else {
            let known = magic.into_iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, format)| format);
            let tested = || tests.into_iter().find(|(begins, _)| begins(head)).map(|(_, format)| format);
            known.or_else(tested).or_else(|| compressed::Method::of(head).map(Self::Compressed))
        }
    }
}

struct Member<'a> {
    /// Empty for the only content of a compressed stream or a document.
    name: BString,
    /// What counts besides name and content: the type, the executable bit, a link's target, an array's shape.
    facts: BString,
    /// What does not count, by name.
    stamps: Vec<(&'static str, String)>,
    kind: Option<Kind>,
    /// The content is text with tabs between its cells, under a line of headings.
    is_table: bool,
    content: Box<dyn Read + 'a>,
}

impl<'a> Member<'a> {
    fn new(name: impl Into<BString>, content: impl Read + 'a) -> Self {
        Self {
            name: name.into(),
            facts: BString::default(),
            stamps: Vec::new(),
            kind: None,
            is_table: false,
            content: Box::new(content),
        }
    }

    fn bytes(name: impl Into<BString>, content: impl Read + 'a) -> Self {
        Self { kind: Some(Kind::Bytes), ..Self::new(name, content) }
    }

    fn table(name: impl Into<BString>, content: impl Read + 'a) -> Self {
        Self { kind: Some(Kind::Text), is_table: true, ..Self::new(name, content) }
    }

    fn is_array(&self) -> bool {
        matches!(self.kind, Some(Kind::Array(_)))
    }
}

trait Members {
    /// Skips what was left unread of the member before.
    fn next(&mut self) -> io::Result<Option<Member<'_>>>;
}

impl<'a> Members for std::vec::IntoIter<Member<'a>> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        Ok(Iterator::next(self))
    }
}

pub fn compare(inputs: Sides<Input>, format: Format, at: Location, findings: &mut Findings) -> io::Result<()> {
    match format {
        Format::Compressed(method) => walk(inputs.try_map(|input| compressed::open(input, method))?, at, findings),
        Format::Tar => {
            let mut archives = inputs.into_map(::tar::Archive::new);
            walk(archives.as_mut().try_map(|archive| archive.entries())?, at, findings)
        }
        Format::Zip => walk(inputs.into_map(zip::Zip::new), at, findings),
        Format::Ar => walk(inputs.into_map(ar::Ar::new), at, findings),
        Format::Png => hold(inputs, at, findings, Ok, |files, findings| {
            let decoded = files.map(|file| file).try_map(|file| pictures::Picture::decode(file).ok_or(())).ok();
            let chunks = files.try_map(|file| png::open(file, decoded.is_some()))?;
            if let Some(decoded) = decoded {
                findings.of_one_value(|findings| pictures::compare(decoded, at.place, findings));
            }
            walk(chunks, at, findings)
        }),
        Format::Pdf => walk(inputs.try_map(pdf::open)?, at, findings),
        Format::Notebook => walk(inputs.try_map(notebook::open)?, at, findings),
        Format::Npy => walk(inputs.into_map(npy::Npy::new), at, findings),
        Format::Pickle => walk_held(inputs, at, findings, pickle::open),
        Format::Safetensors => walk(inputs.try_map(safetensors::open)?, at, findings),
        Format::TensorBoard => walk_held(inputs, at, findings, tensorboard::open),
        Format::Sqlite => hold(inputs, at, findings, sqlite::open, |databases, findings| {
            walk(databases.map(sqlite::Tables::new), at, findings)
        }),
        Format::Parquet => walk_held(inputs, at, findings, parquet::open),
        Format::Hdf5 => walk_held(inputs, at, findings, hdf5::open),
        Format::NetCdf => walk_held(inputs, at, findings, netcdf::open),
    }
}

/// Reads each side into memory and opens it. If one is too large or does not open, all are compared as bytes, and
/// the archive around them is still compared by its members.
fn hold<T>(
    inputs: Sides<Input>,
    at: Location,
    findings: &mut Findings,
    open: fn(Bytes) -> io::Result<T>,
    compare: impl FnOnce(Sides<T>, &mut Findings) -> io::Result<()>,
) -> io::Result<()> {
    let held = inputs.try_map(|mut input| read_up_to(&mut input, MAX_HELD).map(|start| (Bytes::from(start), input)))?;
    let open_whole = |file: Bytes| if (file.len() as u64) < MAX_HELD { open(file) } else { Err(too_large()) };
    match held.map(|(start, _)| start.clone()).try_map(open_whole) {
        Ok(opened) => {
            drop(held);
            compare(opened, findings)
        }
        Err(_) => {
            let inputs = held.into_map(|(start, rest)| -> Input { Box::new(Cursor::new(start).chain(rest)) });
            content::compare(inputs, Some(Kind::Bytes), at, findings)
        }
    }
}

fn walk_held<T: Members>(
    inputs: Sides<Input>,
    at: Location,
    findings: &mut Findings,
    open: fn(Bytes) -> io::Result<T>,
) -> io::Result<()> {
    hold(inputs, at, findings, open, |opened, findings| walk(opened, at, findings))
}

fn walk(mut archives: Sides<impl Members>, at: Location, findings: &mut Findings) -> io::Result<()> {
    let are_namesakes = |members: &Sides<Member>| members.iter().all(|member| member.name == members.first().name);
    let Some(mut held) = walk_while(&mut archives, at, findings, are_namesakes)? else { return Ok(()) };
    for (held, archive) in held.iter_mut().zip(archives.iter_mut()) {
        held.add_rest(archive, at)?;
    }
    walk_while(&mut order::paired(held), at, findings, |_| true).map(drop)
}

/// Returns the first members that are not in step, if there are any.
fn walk_while(
    archives: &mut Sides<impl Members>,
    at: Location,
    findings: &mut Findings,
    are_in_step: fn(&Sides<Member>) -> bool,
) -> io::Result<Option<Sides<order::Held>>> {
    while archives.can_tell_more(findings) {
        spend(at.allowance, MEMBER_COST)?;
        let sides = archives.iter().count();
        let mut members = archives.as_mut().try_map(|archive| archive.next())?;
        members.align(findings, |a, b| {
            let name = |member: &Option<Member>| member.as_ref().map_or("none".into(), |one| path::text(&one.name));
            (a.is_some() != b.is_some()).then(|| Change::new(at.place, "member", name(a), name(b)))
        });
        let Some(members) = members.filter_map(|member| member) else { break };
        if members.iter().count() == sides && !are_in_step(&members) {
            let hold = |member| {
                let mut held = order::Held::default();
                held.add(member, at).map(|()| held)
            };
            return members.try_map(hold).map(Some);
        }
        compare_member(members, at, findings)?;
    }
    Ok(None)
}

fn compare_member(mut members: Sides<Member>, at: Location, findings: &mut Findings) -> io::Result<()> {
    let (name, kind) = (members.first().name.clone(), members.first().kind);
    let place = if name.is_empty() { at.place.to_owned() } else { within(at.place, path::text(&name)) };
    text::compare_names(&members.map(|member| &member.name[..]), &within(at.place, "member"), at.setting, findings);
    // Elements of another type, or in another shape, cannot be paired.
    members.align(findings, |a, b| {
        let are_unlike = (a.is_array() || b.is_array()) && (a.kind != b.kind || a.facts != b.facts);
        are_unlike.then(|| Change::new(&place, "array", &a.facts, &b.facts))
    });
    text::compare_names(&members.map(|member| &member.facts[..]), &place, at.setting, findings);
    if let Some((recorded, replayed)) = members.map(|member| &member.stamps).changed() {
        for index in 0..recorded.len().max(replayed.len()) {
            let (a, b) = (recorded.get(index), replayed.get(index));
            if let Some((label, _)) = a.or(b).filter(|_| a != b) {
                let [a, b] = [a, b].map(|stamp| stamp.map_or("none", |stamp| &stamp.1));
                findings.list_volatile(Form::Stamp, || Change::new(&place, label, a, b));
            }
        }
    }
    // `scores.csv.gz` holds `scores.csv`.
    let name = if name.is_empty() { at.name.rsplit_once_str(".").map_or(at.name, |(stem, _)| stem) } else { &name };
    let name = if members.first().is_table { b"table.tsv" } else { name };
    let mut inputs = members.into_map(|member| -> Input {
        Box::new(BufReader::new(Metered { inner: member.content, allowance: at.allowance }))
    });
    let borrowed = inputs.as_mut().into_map(|input| -> Input { Box::new(input) });
    content::compare(borrowed, kind, Location { name, place: &place, depth: at.depth + 1, ..at }, findings)?;
    if inputs.can_tell_more(findings) {
        inputs.iter_mut().try_for_each(|input| skip(input))?;
    }
    Ok(())
}

struct Metered<'a> {
    inner: Box<dyn Read + 'a>,
    allowance: &'a Cell<u64>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        spend(self.allowance, count as u64).map(|()| count)
    }
}

fn spend(allowance: &Cell<u64>, bytes: u64) -> io::Result<()> {
    allowance.set(allowance.get().saturating_sub(bytes));
    if allowance.get() == 0 { Err(too_large()) } else { Ok(()) }
}

fn skip(input: &mut dyn Read) -> io::Result<()> {
    io::copy(input, &mut io::sink()).map(drop)
}

fn read_array<const N: usize>(input: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}

fn damaged() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

fn too_large() -> io::Error {
    io::ErrorKind::FileTooLarge.into()
}

fn executable(mode: u32) -> &'static str {
    if mode & 0o100 == 0 { "not executable" } else { "executable" }
}
