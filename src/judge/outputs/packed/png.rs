//! The chunks of a PNG image.

use std::io::{self, Cursor};

use bstr::ByteSlice;
use bytes::Bytes;

use super::{Kind, Member, damaged, too_large};
use crate::model::path;

pub const MAGIC: &[u8] = b"\x89PNG\r\n\x1a\n";
const CHECKSUM: usize = 4;
/// Holds the keyword of a text chunk, and enough of its value to show.
const TEXT_HEAD: usize = 256;
const MAX_CHUNKS: usize = 1 << 20;

/// Once the pixels are compared, only the texts are left: all other chunks say how the pixels are stored or shown.
pub(super) fn open(file: Bytes, only_texts: bool) -> io::Result<std::vec::IntoIter<Member<'static>>> {
    let (mut members, mut stamps) = (Vec::new(), Vec::new());
    let mut rest = file.strip_prefix(MAGIC).ok_or_else(damaged)?;
    while let Some((&[a, b, c, d, ref chunk @ ..], after)) = rest.split_first_chunk::<8>() {
        let (data, after) = after.split_at_checked(u32::from_be_bytes([a, b, c, d]) as usize).ok_or_else(damaged)?;
        rest = after.get(CHECKSUM..).ok_or_else(damaged)?;
        if let Some(stamp) = stamp(chunk, data) {
            stamps.push(("stamp", stamp));
        } else if !only_texts || matches!(chunk, b"tEXt" | b"iTXt" | b"zTXt") {
            let kind = Some(if matches!(chunk, b"tEXt" | b"iTXt") { Kind::Text } else { Kind::Bytes });
            let name = format!("{} chunk", path::text(chunk));
            members.push(Member { kind, ..Member::new(name, Cursor::new(file.slice_ref(data))) });
        }
        if members.len() + stamps.len() > MAX_CHUNKS {
            return Err(too_large());
        }
        if chunk == b"IEND" {
            break;
        }
    }
    members.push(Member { stamps, ..Member::bytes("", Cursor::new(file.slice_ref(rest))) });
    Ok(members.into_iter())
}

fn stamp(chunk: &[u8; 4], data: &[u8]) -> Option<String> {
    let head = &data[..data.len().min(TEXT_HEAD)];
    let (keyword, value) = head.split_once_str("\0").unwrap_or_default();
    let is_stamp = ["date", "time", "software"].iter().any(|word| keyword.to_ascii_lowercase().contains_str(word));
    match (chunk, head) {
        (b"tIME", &[high, low, month, day, hour, minute, second]) => {
            let year = u16::from_be_bytes([high, low]);
            Some(format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}"))
        }
        (b"tEXt" | b"iTXt" | b"zTXt", _) if is_stamp => Some(path::text(value.trim_start_with(|c| c == '\0'))),
        _ => None,
    }
}
