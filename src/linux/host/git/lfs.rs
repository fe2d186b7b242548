//! Git LFS keeps a pointer in the index and the content in the work tree. Its filter would tell
//! whether they agree, but writes to the repository.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::Path;

use bstr::ByteSlice;

use crate::model::Hashed;

/// Set by the LFS specification.
pub const MAX_POINTER: usize = 1024;

pub fn points_to(pointer: &[u8], file: &Path) -> bool {
    let value = |key: &str| ByteSlice::lines(pointer).find_map(|line| line.strip_prefix(key.as_bytes())?.to_str().ok());
    let size = file.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| it.len().to_string());
    pointer.starts_with(b"version https://")
        && size.is_some_and(|size| value("size ") == Some(&size))
        && digest(file).is_some_and(|digest| value("oid sha256:") == Some(&digest))
}

fn digest(file: &Path) -> Option<String> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(file).ok()?);
    let mut hashed = Hashed::new(io::sink());
    io::copy(&mut reader, &mut hashed).ok()?;
    Some(hashed.blob().digest.to_string())
}
