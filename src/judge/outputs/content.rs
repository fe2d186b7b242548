//! Opens the versions of one output, and compares them as text, as an array, as an archive or as bytes.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytes;

use super::arrays::{self, Element};
use super::findings::{Change, Findings, within};
use super::packed::{self, Format};
use super::setting::Setting;
use super::sides::Sides;
use super::text;
use crate::error::{Error, Result};
use crate::model::Blob;

const HEAD: u64 = 8 << 10;
const BLOCK: u64 = 64 << 10;
const MAX_DEPTH: usize = 8;
/// An output may unpack to this many bytes, and to `MAX_RATIO` times its size beyond that.
/// The fuzzer would take the full amount for a hang.
const MAX_UNPACKED: u64 = if cfg!(fuzzing) { 1 << 20 } else { 1 << 30 };
const MAX_RATIO: u64 = 200;

pub type Input<'a> = Box<dyn BufRead + 'a>;

/// Where the content lies: in an output, or in a member of it.
#[derive(Clone, Copy)]
pub struct Location<'a> {
    pub name: &'a [u8],
    pub place: &'a str,
    pub depth: usize,
    pub setting: &'a Setting<'a>,
    /// The bytes that may still be unpacked, for all sides together.
    pub allowance: &'a Cell<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Bytes,
    Array(Element),
    Packed(Format),
}

pub fn examine(blobs: Sides<Blob>, name: &[u8], setting: &Setting, mut findings: Findings) -> Result<Findings> {
    if blobs.agree() {
        return Ok(findings);
    }
    findings.bytes_differ = blobs.changed().is_some();
    let blobs = blobs.distinct();
    let limits = blobs.iter().map(|blob| blob.size.saturating_mul(MAX_RATIO).saturating_add(MAX_UNPACKED));
    let allowance = Cell::new(limits.fold(0, u64::saturating_add));
    let at = Location { name, place: "", depth: 0, setting, allowance: &allowance };
    let failure = RefCell::new(None);
    let open = || {
        blobs.clone().try_map(|blob| -> Result<Input> {
            Ok(Box::new(BufReader::new(Watched { inner: (setting.open)(blob)?, failure: &failure })))
        })
    };

    let mut found = findings.clone();
    let result = compare(open()?, None, at, &mut found);
    match (failure.take(), result) {
        (Some(error), _) => Err(error),
        (None, Ok(())) => Ok(found),
        (None, Err(_)) if allowance.get() == 0 => {
            found.unfinished = Some("differs, and unpacks to more than can be compared".into());
            Ok(found)
        }
        // It is damaged, or only began like an archive.
        (None, Err(_)) => {
            let inputs = open()?;
            findings.of_one_value(|findings| compare_bytes(inputs, "", findings))?;
            Ok(findings)
        }
    }
}

/// Keeps a failure of the store apart from a failure to unpack.
struct Watched<'a> {
    inner: Box<dyn Read + Send>,
    failure: &'a RefCell<Option<Error>>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).map_err(|error| {
            if error.kind() == io::ErrorKind::Interrupted {
                return error;
            }
            io::Error::other(self.failure.borrow_mut().insert(error.into()).clone())
        })
    }
}

/// Without a `kind`, the content tells.
pub fn compare(inputs: Sides<Input>, kind: Option<Kind>, at: Location, findings: &mut Findings) -> io::Result<()> {
    let mut kinds = Vec::new();
    let inputs = inputs.try_map(|mut input| -> io::Result<Input> {
        if kind.is_none() && matches!(input.fill_buf()?, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            input = Box::new(BufReader::new(DecodeReaderBytes::new(input)));
        }
        let head = read_up_to(&mut input, HEAD)?;
        kinds.extend((!head.is_empty()).then(|| kind_of(&head, at)));
        Ok(Box::new(Cursor::new(head).chain(input)))
    })?;
    kinds.dedup();
    match kind.unwrap_or(if let [kind] = kinds[..] { kind } else { Kind::Bytes }) {
        Kind::Text => text::compare(inputs, at, findings),
        Kind::Bytes => findings.of_one_value(|findings| compare_bytes(inputs, at.place, findings)),
        Kind::Array(element) => findings.of_one_value(|findings| arrays::compare(inputs, element, at.place, findings)),
        Kind::Packed(format) => packed::compare(inputs, format, at, findings),
    }
}

fn kind_of(head: &[u8], at: Location) -> Kind {
    let is_control = |byte: &&u8| matches!(byte, 1..=6 | 0x10..=0x1a | 0x1c..=0x1f);
    match Format::of(head, at.name) {
        Some(format) if at.depth < MAX_DEPTH => Kind::Packed(format),
        None if !head.contains(&0) && head.iter().filter(is_control).count() <= head.len() / 50 => Kind::Text,
        _ => Kind::Bytes,
    }
}

pub fn read_up_to(input: &mut dyn Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(limit.min(BLOCK) as usize);
    input.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn compare_bytes(inputs: Sides<Input>, place: &str, findings: &mut Findings) -> io::Result<()> {
    let mut sides = inputs.into_map(|input| (input, Vec::new()));
    let mut offset = 0;
    while sides.can_tell_more(findings) {
        for (input, block) in sides.iter_mut() {
            *block = read_up_to(input, BLOCK)?;
        }
        sides.align(findings, |(_, a), (_, b)| {
            (a != b).then(|| {
                let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
                let show = |block: &[u8]| match &block[same..block.len().min(same + 8)] {
                    [] => "the end".into(),
                    bytes => hex::encode(bytes),
                };
                Change::new(within(place, format_args!("offset {}", offset + same as u64)), "", show(a), show(b))
            })
        });
        if sides.first().1.is_empty() {
            break;
        }
        offset += BLOCK;
    }
    Ok(())
}
