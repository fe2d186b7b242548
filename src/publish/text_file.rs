//! A text file that an author keeps.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Context, Error, Result};
use crate::text::decode_lines;

const MAX_SIZE: u64 = 64 << 20;

/// Lines end in `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_SIZE + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(Error::new(format!("it is larger than {} MiB", MAX_SIZE >> 20)));
        }
        decode_lines(bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
