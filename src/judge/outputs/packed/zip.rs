//! The members of a zip archive, read from the front.
//!
//! The `zip` crate needs to seek where sizes follow the data, as they do in jars and PyTorch checkpoints,
//! and the store hands out streams.

use std::collections::VecDeque;
use std::io::{self, BufRead, Cursor, Read};

use bstr::ByteSlice;
use bytes::Bytes;
use flate2::bufread::DeflateDecoder;

use super::pickle::Storages;
use super::{Input, Kind, MAX_DOCUMENT, MAX_HELD, Member, Members, damaged, executable, read_array, read_up_to, skip};

const DESCRIPTOR: &[u8; 4] = b"PK\x07\x08";
/// With 64-bit sizes, and the signature that follows it.
const MAX_DESCRIPTOR: usize = 28;
const MOST_EARLY: usize = 10_000;
const BUFFER: u64 = 64 << 10;

pub struct Zip<'a> {
    /// It owns the input, and is reset for each member.
    decoder: DeflateDecoder<Lookahead<'a>>,
    body: Body,
    has_descriptor: bool,
    ended: bool,
    /// Empty unless this is a PyTorch checkpoint.
    storages: Storages,
    /// TorchScript writes its tensors before the pickle that gives their types, so they wait for it here.
    early: VecDeque<(Header, Vec<u8>)>,
}

struct Header {
    name: Vec<u8>,
    stamps: Vec<(&'static str, String)>,
}

enum Body {
    Deflated,
    Stored {
        left: u64,
    },
    /// It ends at a descriptor that states the size read so far.
    StoredUnsized {
        read: u64,
    },
}

impl<'a> Zip<'a> {
    pub fn new(input: Input<'a>) -> Self {
        let decoder = DeflateDecoder::new(Lookahead { input, buffer: Vec::new(), start: 0 });
        Self {
            decoder,
            body: Body::Stored { left: 0 },
            has_descriptor: false,
            ended: false,
            storages: Storages::default(),
            early: VecDeque::new(),
        }
    }

    fn skip_descriptor(&mut self) -> io::Result<()> {
        let input = self.decoder.get_mut();
        let ahead = input.fill_buf()?;
        let lengths = if ahead.starts_with(DESCRIPTOR) { [16, 24] } else { [12, 20] };
        let ends_here = |&length: &usize| matches!(ahead.get(length..length + 4), Some(b"PK\x03\x04" | b"PK\x01\x02"));
        let length = lengths.into_iter().find(ends_here).ok_or_else(damaged)?;
        input.consume(length);
        Ok(())
    }

    fn header(&mut self) -> io::Result<Header> {
        let input = self.decoder.get_mut();
        let header: [u8; 26] = read_array(input)?;
        let (flags, method, time) = (number(&header[2..4]), number(&header[4..6]), number(&header[6..10]));
        let name = read_up_to(input, number(&header[22..24]))?;
        let extra = read_up_to(input, number(&header[24..26]))?;
        let size = match number(&header[14..18]) {
            0xffff_ffff => extra_field(&extra, 1).and_then(|sizes| sizes.get(8..16)).map(number).ok_or_else(damaged)?,
            size => size,
        };
        self.has_descriptor = flags & 8 != 0;
        let is_encrypted = flags & 1 != 0;
        self.body = match method {
            8 if !is_encrypted => Body::Deflated,
            _ if self.has_descriptor => Body::StoredUnsized { read: 0 },
            _ => Body::Stored { left: size },
        };
        self.decoder.reset_data();
        let (year, month, day) = (1980 + (time >> 25), time >> 21 & 15, time >> 16 & 31);
        let time =
            format!("{year}-{month:02}-{day:02} {:02}:{:02}:{:02}", time >> 11 & 31, time >> 5 & 63, (time & 31) * 2);
        Ok(Header { name, stamps: vec![("time", time), ("extra fields", hex::encode(extra))] })
    }

    /// Whether it may be a tensor whose pickle is yet to come.
    fn is_early(&self, name: &[u8]) -> bool {
        let Some((folder, key)) = name.rsplit_once_str("/") else { return false };
        let is_key = !key.is_empty() && key.iter().all(u8::is_ascii_digit);
        is_key && has_tensors(folder) && !self.storages.has(name) && self.early.len() < MOST_EARLY
    }

    fn file(&mut self, Header { name, stamps }: Header) -> io::Result<Member<'_>> {
        // PyTorch draws this id anew for each checkpoint.
        if name.ends_with(b"/.data/serialization_id") {
            let id = crate::model::path::text(&read_up_to(self, 64)?);
            return Ok(Member { stamps: vec![("id", id)], ..Member::new(name, io::empty()) });
        }
        if let Some(folder) = name.strip_suffix(b".pkl").filter(|folder| has_tensors(folder)) {
            let pickle = Bytes::from(read_up_to(self, MAX_DOCUMENT)?);
            self.storages = Storages::of_checkpoint(folder, pickle.clone());
            return Ok(Member { stamps, ..Member::new(name, Cursor::new(pickle).chain(self)) });
        }
        if let Some(storage) = self.storages.take(&name) {
            return Ok(Member { stamps, ..storage.member(self) });
        }
        Ok(Member { stamps, ..Member::new(name, self) })
    }

    /// The directory at the end repeats each name, and is the only place that has its mode.
    fn directory_entry(&mut self) -> io::Result<Member<'_>> {
        let input = self.decoder.get_mut();
        let header: [u8; 42] = read_array(input)?;
        let name = read_up_to(input, number(&header[24..26]))?;
        read_up_to(input, number(&header[26..28]))?;
        let comment = read_up_to(input, number(&header[28..30]))?;
        let mode = number(&header[36..38]) as u32;
        let is_link = mode & 0o170_000 == 0o120_000;
        let facts = if is_link { "link" } else { executable(mode) };
        Ok(Member { facts: facts.into(), ..Member::new(name, Cursor::new(comment)) })
    }
}

impl Members for Zip<'_> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        while !self.ended {
            skip(self)?;
            self.body = Body::Stored { left: 0 };
            if std::mem::take(&mut self.has_descriptor) {
                self.skip_descriptor()?;
            }
            let input = self.decoder.get_mut();
            let is_last = !input.fill_buf()?.starts_with(b"PK\x03\x04");
            let is_due = self.early.front().is_some_and(|(early, _)| is_last || self.storages.has(&early.name));
            if let Some((Header { name, stamps }, content)) = is_due.then(|| self.early.pop_front()).flatten() {
                let member = match self.storages.take(&name) {
                    Some(storage) => storage.member(Cursor::new(content)),
                    None => Member::new(name, Cursor::new(content)),
                };
                return Ok(Some(Member { stamps, ..member }));
            }
            let length = match &read_array(input)? {
                b"PK\x03\x04" => {
                    let header = self.header()?;
                    if !self.is_early(&header.name) {
                        return self.file(header).map(Some);
                    }
                    let room = MAX_HELD - self.early.iter().map(|(_, content)| content.len() as u64).sum::<u64>();
                    let content = read_up_to(self, room)?;
                    if content.len() as u64 == room {
                        return Ok(Some(Member {
                            stamps: header.stamps,
                            ..Member::new(header.name, Cursor::new(content).chain(self))
                        }));
                    }
                    self.early.push_back((header, content));
                    continue;
                }
                b"PK\x01\x02" => return self.directory_entry().map(Some),
                b"PK\x06\x06" => u64::from_le_bytes(read_array(input)?),
                b"PK\x06\x07" => 16,
                b"PK\x05\x06" => {
                    read_array::<18>(input)?;
                    self.ended = true;
                    let comment = Member::new("comment", self.decoder.get_mut());
                    return Ok(Some(Member { kind: Some(Kind::Text), ..comment }));
                }
                _ => return Err(damaged()),
            };
            skip(&mut input.take(length))?;
        }
        Ok(None)
    }
}

impl Read for Zip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.body {
            Body::Deflated => self.decoder.read(buffer),
            Body::Stored { left } => {
                let count = self.decoder.get_mut().take(*left).read(buffer)?;
                *left -= count as u64;
                Ok(count)
            }
            Body::StoredUnsized { read } => {
                let input = self.decoder.get_mut();
                let ahead = input.fill_buf()?;
                let ahead = &ahead[..ahead.len().min(buffer.len() + MAX_DESCRIPTOR)];
                let states_size =
                    |&at: &usize| ahead.get(at + 8..at + 12).map(number) == Some((*read + at as u64) & 0xffff_ffff);
                let end = memchr::memmem::find_iter(ahead, DESCRIPTOR).find(states_size);
                let safe = end.or(ahead.len().checked_sub(MAX_DESCRIPTOR)).ok_or_else(damaged)?;
                let count = input.take(safe as u64).read(buffer)?;
                *read += count as u64;
                Ok(count)
            }
        }
    }
}

/// As `model/data` has, whose pickle is `model/data.pkl`.
fn has_tensors(folder: &[u8]) -> bool {
    folder.ends_with(b"/data") || folder.ends_with(b"/constants")
}

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

fn extra_field(mut extra: &[u8], id: u64) -> Option<&[u8]> {
    loop {
        let (header, rest) = extra.split_at_checked(4)?;
        let (data, rest) = rest.split_at_checked(number(&header[2..]) as usize)?;
        if number(&header[..2]) == id {
            return Some(data);
        }
        extra = rest;
    }
}

/// Always shows more than a descriptor's length, unless the input ends first.
struct Lookahead<'a> {
    input: Input<'a>,
    buffer: Vec<u8>,
    start: usize,
}

impl BufRead for Lookahead<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffer.len() - self.start <= MAX_DESCRIPTOR {
            self.buffer.drain(..std::mem::take(&mut self.start));
            (&mut self.input).take(BUFFER).read_to_end(&mut self.buffer)?;
        }
        Ok(&self.buffer[self.start..])
    }

    fn consume(&mut self, count: usize) {
        self.start += count;
    }
}

impl Read for Lookahead<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
