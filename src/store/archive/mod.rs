//! The bundle file: one zstd frame around a tar, then a checksum of that frame.

mod listing;
mod read;
#[cfg(test)]
mod tests;
mod thin;
mod write;

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub use read::{Archive, Fault, check_checksum, id_in, left_out_of_file, read};
pub use write::append;

use crate::model::Digest;

pub const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
/// The header of a skippable frame of 32 bytes.
const TRAILER_START: [u8; 8] = [0x5e, 0x2a, 0x4d, 0x18, 32, 0, 0, 0];
const MANIFEST: &str = "manifest.cbor";
const GUIDE: &str = "README.txt";
const LISTING: &str = "index.txt";
const THIN: &str = "thin.txt";
const OBJECTS: &str = "objects/";
const SIGNATURES: &str = "signatures/";

/// Part of format 1, and compared on reading, so that a stranger cannot put other commands in it. Never edit it.
const GUIDE_TEXT: &str = include_str!("guide.txt");

/// A pipe is not looked into, since that would use up its beginning.
pub fn looks_like_bundle(path: &Path) -> bool {
    let mut start = [0; 4];
    path.is_file() && File::open(path).and_then(|file| file.read_exact_at(&mut start, 0)).is_ok() && start == ZSTD_MAGIC
}

fn member_name(digest: Digest) -> String {
    format!("{OBJECTS}{digest}")
}

/// A frame that zstd skips, with the digest of the compressed bytes before it. zstd's own checksum misses changes that
/// leave the content whole.
fn trailer(before: Digest) -> Vec<u8> {
    [&TRAILER_START, &before.0[..]].concat()
}

/// As `verify` reads a file, without a store.
#[cfg(any(test, fuzzing))]
pub fn is_sound(file: &File) -> bool {
    read(file, Default::default(), &mut |blob, content| Ok(super::reader::hash(content, blob.size)?)).is_ok()
}
