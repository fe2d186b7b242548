//! Writes a bundle file. Its bytes depend on the bundle and on this release alone.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use zstd::stream::raw::CParameter;

use super::{GUIDE, GUIDE_TEXT, LISTING, MANIFEST, SIGNATURES, THIN, listing, member_name, thin, trailer};
use crate::error::Result;
use crate::model::{Blob, Hashed};
use crate::store::{Found, Staging, signatures, workers, write_atomically};

/// Up to this size, harder compression takes a fraction of a second.
const SLIGHT: u64 = 32 << 20;
/// Up to this size, distant repeats are looked for; a larger bundle is mostly data, where that gains little.
const MOSTLY_SOFTWARE: u64 = 512 << 20;
const WINDOW_LOG: u32 = 25;

impl Staging {
    /// The file appears whole or not at all, and is thin if the bundle is. Returns its size.
    pub fn export(&self, found: &Found, path: &Path) -> Result<u64> {
        write_atomically(path, |file| self.write_archive(found, file))
    }

    fn write_archive(&self, found: &Found, file: &File) -> Result<u64> {
        let (head, manifest) = self.manifest(found.id)?;
        let parts = manifest.parts();
        let is_part: HashSet<&Blob> = parts.iter().collect();
        let mut content = found.bundle.blobs();
        let mut left_out = self.left_out(found.id);
        left_out.retain(|blob| !is_part.contains(blob));
        content.retain(|blob| !is_part.contains(blob) && !left_out.contains(blob));
        let total = parts.iter().chain(&content).fold(0u64, |sum, blob| sum.saturating_add(blob.size));

        let mut meter = self.meter(total);
        let encoder = encoder(Hashed::new(file), total)?;
        let mut tar = tar::Builder::new(BufWriter::with_capacity(256 << 10, encoder));
        let mut append_objects = |tar: &mut _, blobs: &[Blob]| {
            blobs.iter().try_for_each(|blob| {
                append(tar, &member_name(blob.digest), blob.size, meter.watch(self.reader(*blob)?))
            })
        };
        let listing = listing::of(found);
        append(&mut tar, MANIFEST, head.size, self.reader(head)?)?;
        append(&mut tar, GUIDE, GUIDE_TEXT.len() as u64, GUIDE_TEXT.as_bytes())?;
        append_objects(&mut tar, &parts)?;
        append(&mut tar, LISTING, listing.len() as u64, listing.as_bytes())?;
        if !left_out.is_empty() {
            let text = thin::text(&left_out);
            append(&mut tar, THIN, text.len() as u64, text.as_bytes())?;
        }
        append_objects(&mut tar, &content)?;
        for (digest, signature) in self.signatures(found.id)? {
            let name = format!("{SIGNATURES}{}", signatures::file_name(digest));
            append(&mut tar, &name, signature.len() as u64, signature.as_slice())?;
        }

        let mut output = tar.into_inner()?.into_inner().map_err(|failed| failed.into_error())?.finish()?;
        output.write_all(&trailer(output.blob().digest))?;
        Ok(output.blob().size)
    }
}

/// With one worker or more, zstd writes the same bytes however many there are.
fn encoder<W: Write>(output: W, total: u64) -> io::Result<zstd::Encoder<'static, W>> {
    let mut encoder = zstd::Encoder::new(output, if total <= SLIGHT { 6 } else { 3 })?;
    encoder.multithread(workers() as u32)?;
    encoder.set_parameter(CParameter::JobSize(4 << 20))?;
    encoder.include_checksum(true)?;
    if total <= MOSTLY_SOFTWARE {
        encoder.long_distance_matching(true)?;
        encoder.window_log(WINDOW_LOG)?;
    }
    Ok(encoder)
}

/// A member that is the same on every machine and day.
pub fn append<W: Write>(tar: &mut tar::Builder<W>, name: &str, size: u64, content: impl Read) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(size);
    header.set_mode(0o644);
    header.set_uid(0);
    header.set_gid(0);
    // Not zero, of which some versions of tar warn.
    header.set_mtime(1_000_000_000);
    tar.append_data(&mut header, name, content)
}
