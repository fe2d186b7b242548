//! Replaces parts of a text, in memory or as it streams by.

use std::io::{self, Read, Write};
use std::ops::Range;

use crate::error::Result;
use crate::model::Blob;
use crate::store::Staging;

const CHUNK: u64 = 1 << 20;

pub struct Edit {
    pub range: Range<usize>,
    pub replacement: Vec<u8>,
}

pub trait Editor: Sync {
    /// In order of their start, the longer first. They may overlap.
    fn edits(&self, text: &[u8]) -> Vec<Edit>;

    /// The most bytes that one edit depends on.
    fn reach(&self) -> usize;

    /// `None` if there is nothing to change.
    fn text(&self, text: &[u8]) -> Option<Vec<u8>> {
        let edits = Some(self.edits(text)).filter(|edits| !edits.is_empty())?;
        let mut edited = Vec::with_capacity(text.len());
        apply(text, &edits, 0..text.len(), &mut edited);
        Some(edited)
    }

    /// `None` if there is nothing to change; then nothing has been written.
    fn blob(&self, blob: Blob, staging: &Staging) -> Result<Option<Blob>> {
        if blob.size == 0 || !self.stream(staging.open(blob)?, CHUNK, None)? {
            return Ok(None);
        }
        let mut writer = staging.writer()?;
        self.stream(staging.open(blob)?, CHUNK, Some(&mut writer))?;
        writer.finish().map(Some)
    }

    /// Whether there was anything to change. Without a writer it stops as soon as it knows.
    fn stream(&self, mut reader: impl Read, chunk: u64, mut writer: Option<&mut dyn Write>) -> io::Result<bool> {
        let (mut window, mut edited) = (Vec::new(), Vec::new());
        let (mut done, mut changed) = (0, false);
        loop {
            let is_last = (reader.by_ref().take(chunk).read_to_end(&mut window)? as u64) < chunk;
            // What starts in the last bytes may go on in the next chunk.
            let settled = if is_last { window.len() } else { window.len().saturating_sub(self.reach()) };
            let edits = self.edits(&window);
            changed |= edits.iter().any(|edit| edit.range.start < settled && edit.range.end > done);
            match &mut writer {
                Some(writer) => {
                    edited.clear();
                    done = apply(&window, &edits, done..settled, &mut edited);
                    writer.write_all(&edited)?;
                }
                None if changed => return Ok(true),
                None => done = done.max(settled),
            }
            if is_last {
                return Ok(changed);
            }
            let spent = done.saturating_sub(self.reach());
            window.drain(..spent);
            done -= spent;
        }
    }
}

/// Writes `part` of the text with the edits that start in it, and returns how far that reached.
fn apply(text: &[u8], edits: &[Edit], part: Range<usize>, edited: &mut Vec<u8>) -> usize {
    let mut done = part.start;
    for edit in edits.iter().take_while(|edit| edit.range.start < part.end) {
        if edit.range.end > done {
            edited.extend_from_slice(&text[done..edit.range.start.max(done)]);
            edited.extend_from_slice(&edit.replacement);
            done = edit.range.end;
        }
    }
    edited.extend_from_slice(&text[done..part.end.max(done)]);
    done.max(part.end)
}
