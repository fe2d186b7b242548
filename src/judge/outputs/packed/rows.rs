//! Writes tables as text with tabs between the cells, so that each cell is judged like a field of any other text.

use std::io::{self, Cursor, Read};

use bstr::ByteSlice;

use crate::model::Digest;

/// Binary data up to this length is written out. It holds a UUID or a digest.
const MAX_SPELLED: usize = 32;

/// Content that is made as it is read. `next` gives the next piece, or `None` at the end.
pub fn lazily<F: FnMut() -> io::Result<Option<Vec<u8>>>>(next: F) -> Pieces<F> {
    Pieces { next: Some(next), piece: Cursor::default() }
}

pub struct Pieces<F> {
    /// `None` once it has ended.
    next: Option<F>,
    piece: Cursor<Vec<u8>>,
}

impl<F: FnMut() -> io::Result<Option<Vec<u8>>>> Read for Pieces<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let Some(next) = &mut self.next else { break };
            match next()? {
                Some(piece) => self.piece = Cursor::new(piece),
                None => self.next = None,
            }
        }
        self.piece.read(buffer)
    }
}

/// The line of headings, and then each line that `next` gives.
pub fn table<H: AsRef<[u8]>, F: FnMut() -> io::Result<Option<Vec<u8>>>>(
    headings: impl IntoIterator<Item = H>,
    next: F,
) -> io::Chain<Cursor<Vec<u8>>, Pieces<F>> {
    Cursor::new(line(headings.into_iter().map(text))).chain(lazily(next))
}

pub fn line<T: AsRef<str>>(cells: impl IntoIterator<Item = T>) -> Vec<u8> {
    let mut line = Vec::new();
    for cell in cells {
        line.extend_from_slice(cell.as_ref().as_bytes());
        line.push(b'\t');
    }
    line.pop();
    line.push(b'\n');
    line
}

/// A cell for any text. Different texts give different cells, and none holds a control character.
pub fn text(bytes: impl AsRef<[u8]>) -> String {
    let mut cell = String::new();
    for chunk in ByteSlice::utf8_chunks(bytes.as_ref()) {
        for character in chunk.valid().chars() {
            if character.is_control() || character == '\\' {
                cell.extend(character.escape_default());
            } else {
                cell.push(character);
            }
        }
        cell.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    cell
}

/// A cell for binary data. The checksum is decimal, so that data which varies is not taken for a random id.
pub fn binary(bytes: &[u8]) -> String {
    if bytes.len() <= MAX_SPELLED {
        return hex::encode(bytes);
    }
    let digest = Digest::of(bytes);
    let checksum = digest.as_ref().iter().take(6).fold(0, |sum, &byte| sum << 8 | u64::from(byte));
    format!("{} bytes with checksum {checksum}", bytes.len())
}
