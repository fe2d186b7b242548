//! Formats that hold members and stamps: archives, compressed streams, images and documents.

mod ar;
mod compressed;
mod notebook;
mod pdf;
mod png;
mod tar;
mod zip;

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use bstr::{BString, ByteSlice};

use super::content::{self, Input, Kind, Location, read_up_to};
use super::findings::{Change, Findings, Form, within};
use super::sides::Sides;
use super::text;
use crate::model::path;

/// The size up to which a document is taken apart in memory.
const MAX_DOCUMENT: u64 = 32 << 20;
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
}

impl Format {
    pub fn of(head: &[u8], name: &[u8]) -> Option<Self> {
        let magic =
            [(&b"PK\x03\x04"[..], Self::Zip), (ar::MAGIC, Self::Ar), (png::MAGIC, Self::Png), (b"%PDF-", Self::Pdf)];
        if head.get(257..262) == Some(b"ustar") && head.contains(&0) {
            Some(Self::Tar)
        } else if path::extension(name) == "ipynb" || notebook::begins(head) {
            Some(Self::Notebook)
        } else {
            let known = magic.into_iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, format)| format);
            known.or_else(|| compressed::Method::of(head).map(Self::Compressed))
        }
    }
}

struct Member<'a> {
    /// Empty for the only content of a compressed stream or a document.
    name: BString,
    /// What counts besides name and content: the type, the executable bit, a link's target.
    facts: BString,
    /// What does not count, by name.
    stamps: Vec<(&'static str, String)>,
    kind: Option<Kind>,
    content: Box<dyn Read + 'a>,
}

impl<'a> Member<'a> {
    fn new(name: impl Into<BString>, content: impl Read + 'a) -> Self {
        Self {
            name: name.into(),
            facts: BString::default(),
            stamps: Vec::new(),
            kind: None,
            content: Box::new(content),
        }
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
        Format::Png => walk(inputs.into_map(png::Png::new), at, findings),
        Format::Pdf => walk(inputs.try_map(pdf::open)?, at, findings),
        Format::Notebook => walk(inputs.try_map(notebook::open)?, at, findings),
    }
}

fn walk(mut archives: Sides<impl Members>, at: Location, findings: &mut Findings) -> io::Result<()> {
    while archives.can_tell_more(findings) {
        spend(at.allowance, MEMBER_COST)?;
        let mut members = archives.as_mut().try_map(|archive| archive.next())?;
        members.align(findings, |a, b| {
            let name = |member: &Option<Member>| member.as_ref().map_or("none".into(), |one| path::text(&one.name));
            (a.is_some() != b.is_some()).then(|| Change::new(at.place, "member", name(a), name(b)))
        });
        let Some(members) = members.filter_map(|member| member) else { break };
        compare_member(members, at, findings)?;
    }
    Ok(())
}

fn compare_member(members: Sides<Member>, at: Location, findings: &mut Findings) -> io::Result<()> {
    let (name, kind) = (members.first().name.clone(), members.first().kind);
    let place = if name.is_empty() { at.place.to_owned() } else { within(at.place, path::text(&name)) };
    text::compare_names(&members.map(|member| &member.name[..]), &within(at.place, "member"), at.setting, findings);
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
    if allowance.get() == 0 { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(()) }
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

fn executable(mode: u32) -> &'static str {
    if mode & 0o100 == 0 { "not executable" } else { "executable" }
}
