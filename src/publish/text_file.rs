//! A text file that an author keeps.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::error::{Context, Error, Result};

const MAX_SIZE: u64 = 64 << 20;

/// Lines end in `\n`. Bytes that are not UTF-8, as in an old paper's accents, become replacement marks.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_SIZE + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_SIZE {
            return Err(Error::new(format!("it is larger than {} MiB", MAX_SIZE >> 20)));
        }
        // A byte-order mark overrules UTF-8.
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        match text.contains('\0') {
            true => Err(Error::new("it is not text").with_hint("save the file as UTF-8")),
            false => Ok(text.replace("\r\n", "\n").replace('\r', "\n")),
        }
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}
