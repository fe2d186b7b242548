//! Content codings, such as gzip.

use std::io::{self, Read};

use flate2::read::{MultiGzDecoder, ZlibDecoder};

use crate::model::http::Headers;

/// The codings that a message declares, the innermost first.
pub fn codings(headers: &Headers) -> Vec<String> {
    headers.list("content-encoding").into_iter().filter(|coding| coding != "identity").collect()
}

/// `None` for a coding that is not known.
pub fn decoded<'a>(body: impl Read + 'a, headers: &Headers) -> Option<Box<dyn Read + 'a>> {
    const MOST_CODINGS: usize = 4;
    let decode = |inner: Box<dyn Read + 'a>, coding: &String| -> Option<Box<dyn Read + 'a>> {
        Some(match coding.as_str() {
            "gzip" | "x-gzip" => Box::new(MultiGzDecoder::new(inner)),
            "deflate" => Box::new(ZlibDecoder::new(inner)),
            "zstd" => Box::new(zstd::Decoder::new(inner).ok()?),
            "br" => Box::new(brotli_decompressor::Decompressor::new(inner, 1 << 16)),
            _ => return None,
        })
    };
    let codings = Some(codings(headers)).filter(|codings| codings.len() <= MOST_CODINGS)?;
    codings.iter().rev().try_fold(Box::new(body) as _, decode)
}

/// The whole content, unless it is longer than this or cannot be decoded.
pub fn read_up_to(longest: u64, body: impl Read, headers: &Headers) -> Option<Vec<u8>> {
    let mut content = Vec::new();
    io::copy(&mut decoded(body, headers)?.take(longest + 1), &mut content).ok().filter(|length| *length <= longest)?;
    Some(content)
}
