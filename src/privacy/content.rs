//! Reads content of any size in pieces, with all that is compressed inside it.
//!
//! No format is parsed. Wherever binary content holds the start of a compressed stream, that stream is unpacked and
//! read in the same way. One loop so covers gzip and zip, and the streams inside PDF, HDF5, Parquet, R's data files and
//! git's objects.

use std::cell::{Cell, RefCell};
use std::io::{self, BufRead, Read};
use std::sync::LazyLock;

use bstr::ByteSlice;
use encoding_rs::Encoding;
use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};
use regex::bytes::Regex;

use super::pattern;
use crate::error::Result;

const PIECE: usize = 1 << 20;
/// What is no longer than this, such as a private key, is whole in at least one piece.
const OVERLAP: usize = 16 << 10;
/// Enough to tell a compressed stream from two bytes that look like its start.
const LOOKAHEAD: usize = 4 << 10;
const DEEPEST: usize = 8;
/// Content may unpack to this many bytes, and to `MOST_PER_BYTE` times its size beyond that.
const MOST_UNPACKED: u64 = 1 << 30;
const MOST_PER_BYTE: u64 = 2000;
const MOST_XZ_KIB: u32 = 128 << 10;

pub struct Piece<'a> {
    pub bytes: &'a [u8],
    pub is_text: bool,
    /// It was unpacked or decoded, so it cannot be edited where it lies.
    pub is_packed: bool,
}

/// How content can be edited and still load.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Text,
    /// It holds lengths or offsets and no checksum, so an edit must keep the length.
    Sized,
    /// It may hold checksums.
    Opaque,
    /// It nests or unpacks past the limits, so part of it was not read.
    Unread,
}

/// Whether to go on into binary content.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Text,
    /// Its own bytes, without what is compressed in it.
    Surface,
    All,
}

pub fn read(mut input: impl Read, reach: Reach, mut visit: impl FnMut(&Piece)) -> Result<Form> {
    let walk = Walk {
        visit: RefCell::new(&mut visit),
        reach,
        form: Cell::new(Form::Text),
        allowance: Cell::new(MOST_UNPACKED),
        failure: RefCell::default(),
    };
    walk.stream(&mut input, 0);
    walk.failure.take().map_or(Ok(walk.form.get()), |error| Err(error.into()))
}

struct Walk<'a> {
    visit: RefCell<&'a mut dyn FnMut(&Piece)>,
    reach: Reach,
    form: Cell<Form>,
    allowance: Cell<u64>,
    /// Of the outermost input. A stream inside it that is damaged just ends.
    failure: RefCell<Option<io::Error>>,
}

impl Walk<'_> {
    fn stream(&self, input: &mut dyn Read, depth: usize) {
        // An empty buffer would grow by doubling, with a read for each step.
        let buffer = Vec::with_capacity(OVERLAP);
        let mut source = Source { walk: self, input, depth, buffer, taken: 0, shown: 0, kind: None, has_ended: false };
        while !source.window().is_empty() {
            let is_searched = self.reach == Reach::All && !source.kind.is_some_and(|kind| kind.is_text);
            let (has_ended, window) = (source.has_ended, &source.buffer[source.taken..]);
            match STREAM_START.find(window).filter(|_| is_searched).map(|start| start.start()) {
                None if has_ended || !is_searched => source.taken += window.len(),
                None => source.taken += window.len() - 16,
                Some(0) => self.embedded(&mut source, depth),
                Some(start) => source.taken += start,
            }
        }
    }

    fn embedded(&self, source: &mut Source, depth: usize) {
        let window = &source.buffer[source.taken..];
        let Some((method, header)) = Method::at(&window[..window.len().min(LOOKAHEAD)]) else {
            source.taken += if window.starts_with(b"IDAT") { 5 } else { 1 };
            return;
        };
        if depth == DEEPEST {
            self.form.set(Form::Unread);
            source.taken += 1;
            return;
        }
        let _ = io::copy(&mut source.by_ref().take(header), &mut io::sink());
        // The first byte is taken here, so that the search moves on whatever the decoder does.
        let mut first = [0];
        if source.read_exact(&mut first).is_ok()
            && let Ok(mut member) = method.open(first.as_slice().chain(source))
        {
            self.stream(&mut member, depth + 1);
        }
    }
}

#[derive(Clone, Copy)]
struct Kind {
    is_text: bool,
    has_no_checksum: bool,
    /// UTF-16, as Windows saves text.
    wide: Option<&'static Encoding>,
}

impl Kind {
    fn of(start: &[u8]) -> Self {
        static NO_CHECKSUM: LazyLock<Regex> = LazyLock::new(|| {
            // Programs, static libraries, pickles, Python's bytecode, SQLite, npy and safetensors.
            pattern(
                r#"(?s)^(?:\x7fELF|!<arch>\n|\x80[\x02-\x05]|.[\x0a-\x0f]\r\n[\x00-\x03]\x00{3}|SQLite format 3\x00|\x93NUMPY|....\x00{4}\{")"#,
            )
        });
        let head = &start[..start.len().min(8192)];
        let has_no_checksum = NO_CHECKSUM.is_match(head);
        let is_packed = head.starts_with(b"%PDF-") || Method::at(head).is_some();
        let wide = Encoding::for_bom(head).map(|(encoding, _)| encoding).filter(|it| *it != encoding_rs::UTF_8);
        Self { is_text: !has_no_checksum && !is_packed && !head.contains(&0), has_no_checksum, wide }
    }
}

/// Shows each byte to the visitor as it is loaded, whether the search or a decoder goes on to take it.
struct Source<'a, 'w> {
    walk: &'a Walk<'w>,
    input: &'a mut dyn Read,
    depth: usize,
    buffer: Vec<u8>,
    taken: usize,
    /// Where the next piece begins.
    shown: usize,
    kind: Option<Kind>,
    has_ended: bool,
}

impl Source<'_, '_> {
    fn window(&mut self) -> &[u8] {
        if self.buffer.len() - self.taken < LOOKAHEAD && !self.has_ended {
            self.load();
        }
        &self.buffer[self.taken..]
    }

    fn load(&mut self) {
        // An even number, so that UTF-16 stays aligned.
        let spent = self.taken.min(self.shown) & !1;
        self.buffer.drain(..spent);
        (self.taken, self.shown) = (self.taken - spent, self.shown - spent);
        let (walk, before) = (self.walk, self.buffer.len());
        let result = self.input.take(PIECE as u64).read_to_end(&mut self.buffer);
        let loaded = self.buffer.len() - before;
        self.has_ended = loaded < PIECE;
        if self.depth == 0 {
            walk.allowance.update(|left| left.saturating_add(loaded as u64 * MOST_PER_BYTE));
            walk.failure.replace(result.err());
        } else if let Some(left) = walk.allowance.get().checked_sub(loaded as u64) {
            walk.allowance.set(left);
        } else {
            walk.form.set(Form::Unread);
            self.has_ended = true;
        }
        let kind = *self.kind.get_or_insert_with(|| Kind::of(&self.buffer));
        if walk.reach == Reach::Text && !kind.is_text && kind.wide.is_none() {
            walk.form.set(Form::Opaque);
            self.has_ended = true;
        } else {
            self.show(kind);
        }
    }

    /// A piece ends with a line where it can, and the next one repeats its last lines.
    fn show(&mut self, kind: Kind) {
        let (walk, rest) = (self.walk, &self.buffer[self.shown..]);
        let tail = rest.len().saturating_sub(OVERLAP);
        let end = rest[tail..].rfind_byte(b'\n').filter(|_| !self.has_ended).map_or(rest.len(), |at| tail + at + 1);
        let bytes = &rest[..end];
        let is_text = kind.is_text && !bytes.contains(&0);
        let mut visit = walk.visit.borrow_mut();
        visit(&Piece { bytes, is_text, is_packed: self.depth > 0 });
        if let Some(encoding) = kind.wide {
            let text = encoding.decode_without_bom_handling(&bytes[self.shown & 1..]).0;
            visit(&Piece { bytes: text.as_bytes(), is_text: true, is_packed: true });
        }
        if self.depth == 0 {
            let form = match is_text {
                true if is_plain(bytes) => Form::Text,
                true => Form::Sized,
                false if kind.has_no_checksum => Form::Sized,
                false => Form::Opaque,
            };
            walk.form.set(walk.form.get().max(form));
        }
        let again = end.saturating_sub(2 * OVERLAP);
        self.shown += again + bytes[again..end.min(again + OVERLAP)].find_byte(b'\n').map_or(0, |at| at + 1);
    }
}

/// Without a NUL, other bytes may still be a length in MessagePack or protobuf. A piece may cut a letter in two.
fn is_plain(text: &[u8]) -> bool {
    let is_binary = |byte: &u8| matches!(byte, 1..=6 | 0x0e..=0x1a | 0x1c..=0x1f);
    let cut_letter = |bytes: &mut dyn Iterator<Item = &u8>| bytes.take(3).take_while(|byte| **byte >= 0x80).count();
    let inner = if text.len() < OVERLAP { text } else { &text[cut_letter(&mut text.iter())..] };
    let is_utf8 = std::str::from_utf8(inner).map_or_else(|error| error.error_len().is_none(), |_| true);
    is_utf8 && !text.iter().fold(false, |found, byte| found | is_binary(byte))
}

impl BufRead for Source<'_, '_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.window())
    }

    fn consume(&mut self, count: usize) {
        self.taken += count;
    }
}

impl Read for Source<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.window().read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

/// `IDAT` is matched to be passed over: the pixels of a PNG are not worth unpacking.
static STREAM_START: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]|\x28\xb5\x2f\xfd|BZh[1-9]1AY&SY|\xfd7zXZ\x00|PK\x03\x04|IDAT\x78")
});

#[derive(Clone, Copy)]
enum Method {
    Gzip,
    Zlib,
    Deflate,
    Zstd,
    Bzip2,
    Xz,
}

impl Method {
    /// With the length of the header that comes before the stream.
    fn at(start: &[u8]) -> Option<(Self, u64)> {
        let number = |at: usize| Some(u64::from(u16::from_le_bytes(*start.get(at..)?.first_chunk()?)));
        let method = match start {
            [b'P', b'K', 3, 4, ..] if number(8)? == 8 => return Some((Self::Deflate, 30 + number(26)? + number(28)?)),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => return Some((Self::Zstd, 0)),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => return Some((Self::Bzip2, 0)),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => return Some((Self::Xz, 0)),
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Self::Zlib,
            _ => return None,
        };
        // These two marks are short enough to occur by chance.
        let tried = io::copy(&mut method.open(start).ok()?.take(LOOKAHEAD as u64), &mut io::sink());
        let is_cut = |error: io::Error| error.kind() == io::ErrorKind::UnexpectedEof && start.len() >= LOOKAHEAD;
        tried.map_or_else(is_cut, |unpacked| unpacked > 0).then_some((method, 0))
    }

    fn open<'a>(self, input: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(GzDecoder::new(input)),
            Self::Zlib => Box::new(ZlibDecoder::new(input)),
            Self::Deflate => Box::new(DeflateDecoder::new(input)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(input)?.single_frame()),
            Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(input, false, MOST_XZ_KIB)),
        })
    }
}
