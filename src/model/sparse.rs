//! A file that is nearly all zeros, as a database's map of a terabyte is. To hash it whole would take minutes.

use serde::{Deserialize, Serialize};

use super::{Blob, Digest};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sparse {
    /// The file without its holes.
    pub data: Blob,
    /// For each hole, in order: how many bytes of data lie between it and the one before, and its length.
    pub holes: Vec<(u64, u64)>,
}

impl Sparse {
    /// Holes are whole blocks of zeros, whatever the file system makes of them. So equal files have equal holes.
    pub const BLOCK: u64 = 16 << 20;
    /// A file with fewer zeros in such blocks is kept whole.
    pub const LEAST: u64 = 4 << 30;

    pub fn size(&self) -> u64 {
        self.holes.iter().fold(self.data.size, |size, (_, length)| size.saturating_add(*length))
    }

    pub fn digest(&self) -> Digest {
        let holes =
            Vec::from_iter(self.holes.iter().flat_map(|(data, length)| [data, length]).flat_map(|it| it.to_le_bytes()));
        Digest::of_parts([&self.data.digest.0[..], &holes])
    }
}
