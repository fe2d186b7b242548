//! The chunks of a PNG image.

use std::io::{self, BufRead, Cursor, Read, Take};

use bstr::ByteSlice;

use super::{Input, Kind, Member, Members, read_array, read_up_to, skip};
use crate::model::path;

pub const MAGIC: &[u8] = b"\x89PNG\r\n\x1a\n";
const CHECKSUM: u64 = 4;
/// Holds the keyword of a text chunk, and enough of its value to show.
const TEXT_HEAD: u64 = 256;

pub struct Png<'a> {
    input: Take<Input<'a>>,
    /// What lies between the end of this chunk's data and the next chunk.
    gap: u64,
}

impl<'a> Png<'a> {
    pub fn new(input: Input<'a>) -> Self {
        Self { input: input.take(0), gap: MAGIC.len() as u64 }
    }
}

impl Members for Png<'_> {
    fn next(&mut self) -> io::Result<Option<Member<'_>>> {
        self.input.set_limit(self.input.limit() + self.gap);
        skip(&mut self.input)?;
        if self.input.get_mut().fill_buf()?.is_empty() {
            return Ok(None);
        }
        let size = u32::from_be_bytes(read_array(self.input.get_mut())?);
        let chunk: [u8; 4] = read_array(self.input.get_mut())?;
        self.input.set_limit(size.into());
        self.gap = CHECKSUM;
        let name = format!("{} chunk", path::text(&chunk));
        let head = read_up_to(&mut self.input, TEXT_HEAD)?;
        let (keyword, value) = head.split_once_str("\0").unwrap_or_default();
        let is_stamp = ["date", "time", "software"].iter().any(|word| keyword.to_ascii_lowercase().contains_str(word));
        let stamp = match (&chunk, &head[..]) {
            (b"tIME", &[high, low, month, day, hour, minute, second]) => {
                let year = u16::from_be_bytes([high, low]);
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
            }
            (b"tEXt" | b"iTXt" | b"zTXt", _) if is_stamp => path::text(value.trim_start_with(|c| c == '\0')),
            _ => {
                let kind = Some(if matches!(&chunk, b"tEXt" | b"iTXt") { Kind::Text } else { Kind::Bytes });
                return Ok(Some(Member { kind, ..Member::new(name, Cursor::new(head).chain(&mut self.input)) }));
            }
        };
        Ok(Some(Member { stamps: vec![("stamp", stamp)], ..Member::new(name, io::empty()) }))
    }
}
