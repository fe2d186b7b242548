//! A compressed stream, as an archive of one member.

use std::io::{self, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::{Input, Member, pickle, read_array};
use crate::model::path;

/// Twice what `xz -9` needs.
const MAX_XZ_KIB: u32 = 128 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Gzip,
    Zstd,
    Bzip2,
    Xz,
    Zlib,
}

impl Method {
    pub fn of(head: &[u8]) -> Option<Self> {
        match head {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Some(Self::Bzip2),
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Some(Self::Xz),
            // Text can begin like a zlib stream, so only joblib's are taken: those that hold a pickle.
            [0x78, ..] => {
                let start = read_array::<3>(&mut ZlibDecoder::new(head)).ok()?;
                pickle::begins(&start).then_some(Self::Zlib)
            }
            _ => None,
        }
    }
}

pub(super) fn open(input: Input, method: Method) -> io::Result<std::vec::IntoIter<Member>> {
    let mut stamps = Vec::new();
    let content: Box<dyn Read> = match method {
        Method::Gzip => {
            let decoder = MultiGzDecoder::new(input);
            if let Some(header) = decoder.header() {
                stamps.push(("gzip time", header.mtime().to_string()));
                stamps.push(("gzip name", path::text(header.filename().unwrap_or_default())));
            }
            Box::new(decoder)
        }
        Method::Zlib => Box::new(ZlibDecoder::new(input)),
        Method::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        Method::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        Method::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, MAX_XZ_KIB)),
    };
    Ok(vec![Member { stamps, ..Member::new("", content) }].into_iter())
}
