//! Searches all that evarc has written for a text. It shares no code with evarc's own search.

use std::io::Read;
use std::path::Path;

use flate2::read::{DeflateDecoder, GzDecoder, ZlibDecoder};
use memchr::memmem::find_iter;
use sha2::{Digest, Sha256};

use super::{Lab, strings};

/// Searches the store's files and the export of every bundle, for each text and for its digest.
#[track_caller]
pub fn assert_nowhere(lab: &Lab, secrets: &[&str]) {
    let digests = secrets.iter().flat_map(|secret| [Sha256::digest(secret), Sha256::digest(format!("{secret}\n"))]);
    let digests = digests.flat_map(|digest| [digest.to_vec(), hex::encode(digest).into_bytes()]);
    let texts: Vec<Vec<u8>> = secrets.iter().map(|secret| secret.as_bytes().to_vec()).chain(digests).collect();
    // What was unpacked for a replay is in the bundles too, and is not unpacked again here.
    for file in lab.sh("find ../store -type f").stdout.lines() {
        assert_absent(&lab.path(file), &texts, usize::from(!file.contains("/cache/")));
    }
    for id in strings(&lab.json(&["log"]), "id") {
        lab.evarc(&["export", &id, "-o", &format!("../{id}.evarc")]).succeeded();
        assert_absent(&lab.beside(format!("{id}.evarc")), &texts, 2);
    }
}

#[track_caller]
pub fn assert_not_in(file: &Path, texts: &[&str]) {
    assert_absent(file, &Vec::from_iter(texts.iter().map(|text| text.as_bytes().to_vec())), 2);
}

#[track_caller]
fn assert_absent(file: &Path, texts: &[Vec<u8>], depth: usize) {
    let finder = aho_corasick::AhoCorasick::new(texts).unwrap();
    let mut waiting = vec![(std::fs::read(file).unwrap_or_default(), depth)];
    while let Some((content, depth)) = waiting.pop() {
        if let Some(found) = finder.find(&content) {
            let around = &content[found.start().saturating_sub(60)..content.len().min(found.end() + 60)];
            panic!("{} is in {}: {}", texts[found.pattern()].escape_ascii(), file.display(), around.escape_ascii());
        }
        if depth > 0 {
            waiting.extend(members(&content).map(|member| (member, depth - 1)));
        }
    }
}

/// Whatever unpacks from each place that looks like the start of zstd, gzip, zlib or a zip's member.
fn members(content: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let starts = |mark: &'static [u8]| find_iter(content, mark).map(|start| &content[start..]);
    let zstd = starts(b"\x28\xb5\x2f\xfd").map(|rest| {
        let mut frame = zstd::Decoder::with_buffer(rest).unwrap().single_frame();
        frame.window_log_max(31).unwrap();
        unpacked(frame)
    });
    let zip = starts(b"PK\x03\x04").filter_map(|rest| {
        let length = |at: usize| Some(usize::from(u16::from_le_bytes(*rest.get(at..)?.first_chunk()?)));
        Some(unpacked(DeflateDecoder::new(rest.get(30 + length(26)? + length(28)?..)?)))
    });
    let zlib = starts(b"\x78\x01").chain(starts(b"\x78\x9c")).map(|rest| unpacked(ZlibDecoder::new(rest)));
    zstd.chain(zip).chain(zlib).chain(starts(b"\x1f\x8b\x08").map(|rest| unpacked(GzDecoder::new(rest))))
}

fn unpacked(mut stream: impl Read) -> Vec<u8> {
    let mut content = Vec::new();
    let _ = stream.read_to_end(&mut content);
    content
}
