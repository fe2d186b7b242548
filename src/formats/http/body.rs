//! A message's body, passed on piece by piece in the frames that it came in.

use std::io::{self, BufRead, Read, Write};

use bstr::ByteSlice;

use super::{Head, LONGEST_HEAD, malformed};

const LONGEST_CHUNK_LINE: u64 = 4096;
/// The lengths of later chunks are not kept.
const MOST_CHUNKS: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

impl Framing {
    pub fn of_request(head: &Head) -> io::Result<Self> {
        match Self::declared(head)? {
            Some(Self::UntilClose) => Err(malformed("its Transfer-Encoding does not end in `chunked`")),
            declared => Ok(declared.unwrap_or(Self::Length(0))),
        }
    }

    pub fn of_reply(head: &Head, method: &str) -> io::Result<Self> {
        if method == "HEAD" || matches!(head.status(), 100..200 | 204 | 304) {
            return Ok(Self::Length(0));
        }
        Ok(Self::declared(head)?.unwrap_or(Self::UntilClose))
    }

    fn declared(head: &Head) -> io::Result<Option<Self>> {
        if let Some(last) = head.headers.list("transfer-encoding").last() {
            return Ok(Some(if last == "chunked" { Self::Chunked } else { Self::UntilClose }));
        }
        let lengths = head.headers.list("content-length");
        let Some(first) = lengths.first() else { return Ok(None) };
        let length = first.parse().ok().filter(|_| lengths.iter().all(|other| other == first));
        Ok(Some(Self::Length(length.ok_or_else(|| malformed("its Content-Length is not one number"))?)))
    }
}

pub struct Body {
    framing: Framing,
    /// Of the body, or of the current chunk.
    left: u64,
    /// The line break after a chunk is still to come.
    is_in_chunk: bool,
    pub has_ended: bool,
    pub chunks: Vec<u32>,
}

impl Body {
    pub fn new(framing: Framing) -> Self {
        let left = match framing {
            Framing::Length(length) => length,
            Framing::Chunked => 0,
            Framing::UntilClose => u64::MAX,
        };
        Self { framing, left, is_in_chunk: false, has_ended: framing == Framing::Length(0), chunks: Vec::new() }
    }

    pub fn closes(&self) -> bool {
        self.framing == Framing::UntilClose
    }

    /// Takes one piece of content or one frame. `wire` gets it as it came, and `content` gets what it holds.
    pub fn step(
        &mut self,
        input: &mut impl BufRead,
        wire: &mut impl Write,
        content: &mut impl Write,
    ) -> io::Result<()> {
        if self.left == 0 {
            return self.frame(input, wire);
        }
        let piece = input.fill_buf()?;
        let piece = &piece[..piece.len().min(self.left.try_into().unwrap_or(usize::MAX))];
        if piece.is_empty() && self.framing != Framing::UntilClose {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (length, sent) = (piece.len(), wire.write_all(piece));
        content.write_all(piece)?;
        input.consume(length);
        self.left -= length as u64;
        self.has_ended = length == 0 || self.left == 0 && !self.is_in_chunk;
        sent
    }

    fn frame(&mut self, input: &mut impl BufRead, wire: &mut impl Write) -> io::Result<()> {
        let mut frame = line(input, LONGEST_CHUNK_LINE)?;
        if std::mem::take(&mut self.is_in_chunk) {
            if !frame.trim_ascii().is_empty() {
                return Err(malformed("a chunk is longer than it says"));
            }
            return wire.write_all(&frame);
        }
        let digits = frame.split_str(";").next().unwrap_or_default().trim_ascii().to_str().unwrap_or_default();
        self.left = u64::from_str_radix(digits, 16).map_err(|_| malformed("a chunk has no valid length"))?;
        (self.is_in_chunk, self.has_ended) = (self.left > 0, self.left == 0);
        if self.is_in_chunk && self.chunks.len() < MOST_CHUNKS {
            self.chunks.push(self.left.try_into().unwrap_or(u32::MAX));
        }
        while self.has_ended && !(frame.ends_with(b"\n\r\n") || frame.ends_with(b"\n\n")) {
            frame.extend(line(input, LONGEST_HEAD.saturating_sub(frame.len() as u64))?);
        }
        wire.write_all(&frame)
    }
}

fn line(input: &mut impl BufRead, longest: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    match input.take(longest).read_until(b'\n', &mut line)? as u64 {
        _ if line.ends_with(b"\n") => Ok(line),
        length if length == longest => Err(malformed("the frame of a chunk does not end")),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
